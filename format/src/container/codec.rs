//! Turns values into bytes and back. Nothing else knows that bincode does it.

use super::error::Flaw;
use bincode::config;
use bincode::error::{DecodeError, EncodeError};
use serde::{Deserialize, Serialize};

const MALFORMED: Flaw = Flaw::Malformed("a record does not have the fields of its kind");

/// The first byte of a number is the number itself if it is below this.
const LONG: u8 = 251;

struct Append<'a>(&'a mut Vec<u8>);

impl bincode::enc::write::Writer for Append<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// Appends a value.
#[inline]
pub fn put(out: &mut Vec<u8>, value: &impl Serialize) {
    bincode::serde::encode_into_writer(value, Append(out), config::standard()).expect("every record can be encoded");
}

/// Appends an unsigned number.
#[inline]
pub fn put_number(out: &mut Vec<u8>, number: u64) {
    if number < u64::from(LONG) { out.push(number as u8) } else { put(out, &number) }
}

/// Takes a value off the front of `bytes`.
#[inline]
pub fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T, Flaw> {
    let config = config::standard().with_limit::<{ super::limits::RECORD_DECODED }>();
    let (value, used) = bincode::serde::borrow_decode_from_slice(bytes, config).map_err(|error| match error {
        DecodeError::LimitExceeded => Flaw::Limit("the size of a record"),
        _ => MALFORMED,
    })?;
    *bytes = &bytes[used..];
    Ok(value)
}

/// Takes an unsigned number off the front of `bytes`.
#[inline]
pub fn take_number(bytes: &mut &[u8]) -> Result<u64, Flaw> {
    match bytes.split_first() {
        Some((&short, rest)) if short < LONG => {
            *bytes = rest;
            Ok(short.into())
        }
        _ => take(bytes),
    }
}

/// Takes a list that may hold no more than `most` items.
pub fn take_few<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8], most: usize) -> Result<Vec<T>, Flaw> {
    if take_number(&mut { *bytes })? > most as u64 { Err(MALFORMED) } else { take(bytes) }
}
