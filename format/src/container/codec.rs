//! Turns values into bytes and back. Nothing else knows that bincode does it.
//!
//! Numbers and the commonest arguments take a fast path to the same bytes, since every call has several.

use super::error::Flaw;
use super::limits;
use crate::{ObjectId, Text, Value};
use bincode::config;
use bincode::error::DecodeError;
use serde::{Deserialize, Serialize};

const MALFORMED: Flaw = Flaw::Malformed("a record does not have the fields of its kind");

/// The first bytes of numbers that go on for two, four and eight more. A lower one is the number itself.
const TWO: u8 = 251;
const FOUR: u8 = 252;
const EIGHT: u8 = 253;

/// The tags of the commonest kinds of [`Value`].
pub const NUMBER: u8 = 2;
pub const OBJECT: u8 = 3;
pub const BYTES: u8 = 4;

/// The tag of [`Value::Numbers`]. Each launch has short lists of them.
const NUMBERS: u8 = 5;

/// Numbers below this take one byte.
pub const ONE_BYTE: usize = TWO as usize;

/// Appends anything.
pub fn put(out: &mut Vec<u8>, value: &impl Serialize) {
    bincode::serde::encode_into_std_write(value, out, config::standard()).expect("every record can be encoded");
}

/// Takes anything off the front of `bytes`.
pub fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T, Flaw> {
    let config = config::standard().with_limit::<{ limits::RECORD_DECODED }>();
    let (value, used) = bincode::serde::borrow_decode_from_slice(bytes, config).map_err(|error| match error {
        DecodeError::LimitExceeded => Flaw::Limit("the decoded size of a record"),
        _ => MALFORMED,
    })?;
    *bytes = &bytes[used..];
    Ok(value)
}

/// The fields of a value in order, each little-endian and at its full width.
pub fn to_fixed_width(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, config::legacy()).expect("every header can be encoded")
}

/// Reads such fields from the front of `bytes`.
pub fn from_fixed_width<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Flaw> {
    bincode::serde::borrow_decode_from_slice(bytes, config::legacy()).map(|it| it.0).map_err(|_| Flaw::Cut)
}

/// Appends an unsigned number.
#[inline(always)]
pub fn put_number(out: &mut Vec<u8>, number: u64) {
    let [a, b, c, d, e, f, g, h] = number.to_le_bytes();
    match number {
        0..251 => out.push(a),
        251..=0xFFFF => out.extend_from_slice(&[TWO, a, b]),
        0x1_0000..=0xFFFF_FFFF => out.extend_from_slice(&[FOUR, a, b, c, d]),
        _ => out.extend_from_slice(&[EIGHT, a, b, c, d, e, f, g, h]),
    }
}

/// Room at the end of a body for a few short records, which are then written with no check of its capacity.
pub struct ShortRecords<'a> {
    room: &'a mut [u8],
    /// Where the room begins in the body.
    start: usize,
    used: usize,
}

impl<'a> ShortRecords<'a> {
    const ROOM: usize = 64;

    /// The caller must cut the body at [`Self::end`] afterwards.
    #[inline(always)]
    pub fn after(body: &'a mut Vec<u8>) -> Self {
        let start = body.len();
        body.extend_from_slice(&[0; Self::ROOM]);
        Self { room: &mut body[start..][..Self::ROOM], start, used: 0 }
    }

    #[inline(always)]
    pub fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.room[self.used..][..N].copy_from_slice(&bytes);
        self.used += N;
    }

    /// As [`put_number`].
    #[inline(always)]
    pub fn put_number(&mut self, number: u64) {
        let [a, b, c, d, e, f, g, h] = number.to_le_bytes();
        match number {
            0..251 => self.put([a]),
            251..=0xFFFF => self.put([TWO, a, b]),
            0x1_0000..=0xFFFF_FFFF => self.put([FOUR, a, b, c, d]),
            _ => self.put([EIGHT, a, b, c, d, e, f, g, h]),
        }
    }

    /// Sets the byte at this place in the room to the count of those after it.
    #[inline(always)]
    pub fn set_size_at(&mut self, at: usize) {
        self.room[at] = (self.used - at - 1) as u8;
    }

    #[inline(always)]
    pub fn end(self) -> usize {
        self.start + self.used
    }
}

/// Takes an unsigned number off the front of `bytes`.
#[inline]
pub fn take_number<T: TryFrom<u64>>(bytes: &mut &[u8]) -> Result<T, Flaw> {
    let (number, rest) = match **bytes {
        [short @ ..TWO, ref rest @ ..] => (short.into(), rest),
        [TWO, a, b, ref rest @ ..] => (u16::from_le_bytes([a, b]).into(), rest),
        [FOUR, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]).into(), rest),
        [EIGHT, a, b, c, d, e, f, g, h, ref rest @ ..] => (u64::from_le_bytes([a, b, c, d, e, f, g, h]), rest),
        _ => return Err(MALFORMED),
    };
    *bytes = rest;
    number.try_into().map_err(|_| MALFORMED)
}

/// Appends a signed number, given as its 64 bits.
#[inline]
pub fn put_signed(out: &mut Vec<u8>, bits: u64) {
    put_number(out, bits << 1 ^ (bits >> 63).wrapping_neg());
}

/// Takes a signed number off the front of `bytes`, as its 64 bits.
#[inline]
pub fn take_signed(bytes: &mut &[u8]) -> Result<u64, Flaw> {
    take_number(bytes).map(|number: u64| number >> 1 ^ (number & 1).wrapping_neg())
}

#[inline(always)]
fn put_text(out: &mut Vec<u8>, text: &Text) {
    put_number(out, text.len() as u64);
    match text[..] {
        // An `int` or a `float` is not worth a call to `memcpy`.
        [a, b, c, d] => out.extend_from_slice(&[a, b, c, d]),
        _ => out.extend_from_slice(text),
    }
}

#[inline]
fn take_text(bytes: &mut &[u8]) -> Result<Text, Flaw> {
    let size: usize = take_number(bytes)?;
    bytes.split_off(..size).map(Text::from).ok_or(MALFORMED)
}

/// Appends a name that may be absent.
#[inline]
pub fn put_name(out: &mut Vec<u8>, name: Option<&Text>) {
    out.push(name.is_some().into());
    name.inspect(|name| put_text(out, name));
}

/// Takes a name that may be absent off the front of `bytes`.
#[inline]
pub fn take_name(bytes: &mut &[u8]) -> Result<Option<Text>, Flaw> {
    match bytes.split_off_first() {
        Some(0) => Ok(None),
        Some(1) => take_text(bytes).map(Some),
        _ => Err(MALFORMED),
    }
}

/// Appends an argument or a result.
#[inline(always)]
pub fn put_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => out.push(0),
        Value::Present => out.push(1),
        Value::Number(number) => {
            out.push(NUMBER);
            put_number(out, *number);
        }
        Value::Object(id) => {
            out.push(OBJECT);
            put_number(out, id.0);
        }
        Value::Bytes(text) => {
            out.push(BYTES);
            put_text(out, text);
        }
        Value::Numbers(numbers) => {
            out.push(NUMBERS);
            put_number(out, numbers.len() as u64);
            numbers.iter().for_each(|number| put_number(out, *number));
        }
        _ => put(out, value),
    }
}

/// Takes an argument or a result off the front of `bytes`.
#[inline]
pub fn take_value(bytes: &mut &[u8]) -> Result<Value, Flaw> {
    let whole = *bytes;
    Ok(match bytes.split_off_first() {
        Some(0) => Value::Null,
        Some(1) => Value::Present,
        Some(2) => Value::Number(take_number(bytes)?),
        Some(3) => Value::Object(ObjectId(take_number(bytes)?)),
        Some(4) => Value::Bytes(take_text(bytes)?),
        Some(&NUMBERS) if bytes.first().is_some_and(|count| *count <= 3) => {
            Value::Numbers(take_list(bytes, 3, take_number)?)
        }
        _ => {
            *bytes = whole;
            take_rare_value(bytes)?
        }
    })
}

/// An absent string takes one byte in a file and dozens in memory, so their number has a limit of its own.
fn take_rare_value(bytes: &mut &[u8]) -> Result<Value, Flaw> {
    let too_many = Err(Flaw::Limit("the strings of an argument"));
    match take(bytes)? {
        Value::Texts(texts) if texts.len() > limits::STRINGS => too_many,
        Value::Blobs(blobs) if blobs.len() > limits::STRINGS => too_many,
        value => Ok(value),
    }
}

/// Takes a list that may hold no more than `max_count` items off the front of `bytes`.
#[inline]
pub fn take_list<T>(
    bytes: &mut &[u8],
    max_count: usize,
    take_item: impl Fn(&mut &[u8]) -> Result<T, Flaw>,
) -> Result<Vec<T>, Flaw> {
    let count = Some(take_number(bytes)?).filter(|&count| count <= max_count).ok_or(MALFORMED)?;
    let mut items = Vec::with_capacity(count);
    for _ in 0..count {
        items.push(take_item(bytes)?);
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_paths_give_the_same_bytes() {
        for number in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([250, 251, u64::MAX]) {
            let text = Text(vec![7; number as usize % 300]);
            let values = [
                Value::Null,
                Value::Present,
                Value::Number(number),
                Value::Object(ObjectId(number)),
                Value::Bytes(text),
                Value::Numbers(vec![number; number as usize % 5]),
            ];
            let (name, mut short, mut long) = ((number % 2 == 0).then(|| "blur".into()), Vec::new(), Vec::new());
            put_signed(&mut short, number);
            put_name(&mut short, name.as_ref());
            values.iter().for_each(|value| put_value(&mut short, value));
            put(&mut long, &(number as i64, &name, &values));
            assert_eq!(short, long);

            let bytes = &mut long.as_slice();
            assert_eq!((take_signed(bytes), take_name(bytes)), (Ok(number), Ok(name)));
            assert!(values.into_iter().all(|value| take_value(bytes) == Ok(value)));
        }
    }
}
