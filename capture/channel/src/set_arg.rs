//! The short message for a `clSetKernelArg` whose value has at most one word, which is the commonest call by far.
//!
//! Its tag holds the index and the size, and its body the kernel and the value. A return without a body is a success.

use crate::message::{Fields, Message, RETURN};
use clreplay_format::functions::clSetKernelArg;

const SET_ARG: u32 = 1 << 17;
const SIZE_SHIFT: u32 = 12;
const INDEX_BITS: u32 = (1 << SIZE_SHIFT) - 1;
const SIZE_BITS: u32 = 0xF << SIZE_SHIFT;

/// The words of an entry and of its return, each with the two that every packet has.
const PAIR_WORDS: usize = 6;
/// The most calls in a run, so that the recorder sees to its limits often enough.
const MAX_RUN: usize = 256;

/// A `clSetKernelArg` with a small value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SmallArg {
    kernel: u64,
    value: u64,
    tag: u32,
}

impl SmallArg {
    /// `None` if the index is too high, or the value is empty or longer than a word.
    #[inline(always)]
    pub fn new(kernel: u64, index: u32, bytes: &[u8]) -> Option<Self> {
        let value = match *bytes {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            _ if (1..8).contains(&bytes.len()) => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
            _ => return None,
        };
        (index <= INDEX_BITS).then_some(Self {
            kernel,
            value,
            tag: SET_ARG | (bytes.len() as u32) << SIZE_SHIFT | index,
        })
    }

    /// The kernel's handle.
    #[inline]
    pub fn kernel(&self) -> u64 {
        self.kernel
    }

    /// Which argument it sets.
    #[inline]
    pub fn index(&self) -> u32 {
        self.tag & INDEX_BITS
    }

    /// How many bytes the value has.
    #[inline]
    pub fn size(&self) -> usize {
        (((self.tag & SIZE_BITS) >> SIZE_SHIFT) as usize).min(8)
    }

    /// Those bytes, as a little-endian number.
    #[inline]
    pub fn value(&self) -> u64 {
        self.value
    }

    /// Passes on the message that any other call would have for its entry.
    #[inline]
    pub fn as_entry<T>(&self, take: impl FnOnce(Message) -> T) -> T {
        let (size, some_address) = (self.size() as u64, 1);
        let words = [self.kernel, self.index().into(), size, some_address, size, self.value];
        take(Message::Enter(clSetKernelArg.id, Fields(&words)))
    }

    /// Likewise for the entry and then the return, of a call that succeeded.
    #[inline]
    pub fn as_messages<E>(&self, mut take: impl FnMut(Message) -> Result<(), E>) -> Result<(), E> {
        self.as_entry(&mut take)?;
        take(Message::Return(Fields(&[])))
    }

    #[inline(always)]
    pub(crate) fn packet(&self) -> (u32, [u64; 2]) {
        (self.tag, [self.kernel, self.value])
    }

    #[inline(always)]
    pub(crate) fn parse(tag: u32, body: &[u64]) -> Option<Self> {
        let &[kernel, value] = body else { return None };
        (tag & !(SIZE_BITS | INDEX_BITS) == SET_ARG).then_some(Self { kernel, value, tag })
    }
}

/// Such calls that one thread made in a row, all of which have succeeded.
#[derive(Clone, Copy)]
pub struct SmallArgRun<'a>(&'a [[u64; PAIR_WORDS]]);

impl<'a> SmallArgRun<'a> {
    /// Those at the start of some published packets that have this sequence number.
    #[inline]
    pub(crate) fn at_start_of(words: &'a [u64], sequence: u64) -> Self {
        let is_whole = |&&[head, entered, kernel, value, return_head, returned]: &&[u64; PAIR_WORDS]| {
            let is_entry = head as u32 == 2 && SmallArg::parse((head >> 32) as u32, &[kernel, value]).is_some();
            is_entry && return_head == u64::from(RETURN) << 32 && entered == sequence && returned == sequence
        };
        let (pairs, _) = words.as_chunks();
        Self(&pairs[..pairs.iter().take(MAX_RUN).take_while(is_whole).count()])
    }

    /// How many words of the ring they take.
    pub(crate) fn words(&self) -> usize {
        self.0.len() * PAIR_WORDS
    }

    /// Each call, in order.
    #[inline]
    pub fn calls(self) -> impl Iterator<Item = SmallArg> {
        self.0.iter().map(|&[head, _, kernel, value, ..]| SmallArg { kernel, value, tag: (head >> 32) as u32 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Channel, ChannelSettings, ProcessKey, Receiver, Sender};

    #[test]
    fn every_call_arrives_with_its_status_in_or_out_of_a_run() {
        let (channel, _) = Channel::create(ChannelSettings { full: false, sync: false }).unwrap();
        let (mut sender, mut receiver) =
            (Sender::claim(channel, ProcessKey(1), || true).unwrap(), Receiver::new(channel));
        let bytes = |number: u64| number.to_le_bytes()[..=number as usize % 8].to_vec();
        let status = |number: u64| -i32::from(number % 700 == 3);
        let (mut entered, mut returned) = (0, 0);
        let mut check = |_, message: Message| {
            match message {
                Message::Enter(_, mut fields) => {
                    let ([kernel, index, size, _], value) = ([(); 4].map(|()| fields.word()), bytes(entered));
                    assert_eq!((kernel, index, size), (entered, entered % 4096, value.len() as u64));
                    assert_eq!((fields.bytes(), entered), (Some(&value[..]), returned));
                    entered += 1;
                }
                Message::Return(mut fields) => {
                    assert_eq!(fields.word() as i32, status(returned));
                    returned += 1;
                }
                _ => return Err(()),
            }
            Ok(())
        };
        // These go round the ring twice, and some drains come between an entry and its return.
        for number in 0..100_000 {
            sender.enter_set_arg(SmallArg::new(number, number as u32 % 4096, &bytes(number)).unwrap());
            if number % 9001 == 0 {
                receiver.drain(&mut check).unwrap();
            }
            sender.leave_cheap(status(number));
        }
        receiver.drain(&mut check).unwrap();
        assert_eq!((entered, returned), (100_000, 100_000));
        assert_eq!([SmallArg::new(1, 4096, &[1]), SmallArg::new(1, 0, &[]), SmallArg::new(1, 0, &[1; 9])], [None; 3]);
    }
}
