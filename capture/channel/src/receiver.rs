//! The recorder's end of all the rings.

use crate::segment::{CONTINUED, PADDING, RINGS};
use crate::{Channel, Message, ProcessKey, linux};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::time::Duration;

/// A ring. It stands for one thread from that thread's first note until the ring is claimed again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingId(pub usize);

#[derive(Default)]
struct Cursor {
    read: u64,
    /// How far the ring was published when this round began.
    limit: u64,
    /// The first packets of a long message.
    begun: Vec<u64>,
}

/// Merges the rings, so that a message comes after every message that happened before it.
pub struct Receiver {
    channel: Channel,
    cursors: Vec<Cursor>,
}

impl Receiver {
    /// The one receiver of a channel.
    pub fn new(channel: Channel) -> Self {
        Self { channel, cursors: Vec::new() }
    }

    /// Hands over every message that was published before now, and says whether there was any.
    pub fn drain<E>(&mut self, mut handle: impl FnMut(RingId, Message) -> Result<(), E>) -> Result<bool, E> {
        let header = self.channel.header;
        // Whatever happened before a message of an earlier turn than this is published by now. Later turns must wait
        // for the next round, since their causes may be in a ring that has already been looked at.
        let horizon = header.take_turn();
        self.cursors.resize_with((header.rings_used.load(SeqCst) as usize).min(RINGS), Cursor::default);
        let mut next = BinaryHeap::new();
        for index in 0..self.cursors.len() {
            let control = &header.controls[index];
            let abandoned = control.abandoned.load(Acquire);
            self.cursors[index].limit = control.written.0.load(Acquire);
            match self.peek(index) {
                Some((turn, ..)) if turn < horizon => next.push(Reverse((turn, index))),
                None if abandoned => self.free(index),
                _ => {}
            }
        }
        let any = !next.is_empty();
        while let Some(Reverse((_, index))) = next.pop() {
            let until = next.peek().map_or(horizon, |Reverse((turn, _))| *turn);
            let mut reported = self.cursors[index].read;
            while let Some((turn, tag, body)) = self.peek(index) {
                if turn > until || turn >= horizon {
                    next.extend((turn < horizon).then_some(Reverse((turn, index))));
                    break;
                }
                let cursor = &mut self.cursors[index];
                if tag == CONTINUED || !cursor.begun.is_empty() {
                    cursor.begun.extend_from_slice(body);
                }
                if tag != CONTINUED {
                    match Message::parse(tag, if cursor.begun.is_empty() { body } else { &cursor.begun }) {
                        Some(message) => handle(RingId(index), message)?,
                        None => self.channel.report_loss(),
                    }
                    if !cursor.begun.is_empty() {
                        cursor.begun = Vec::new();
                    }
                }
                cursor.read += body.len() as u64 + 2;
                if cursor.read - reported >= self.channel.ring(index).1 as u64 / 4 {
                    reported = cursor.read;
                    self.report(index);
                }
            }
            self.report(index);
        }
        Ok(any)
    }

    /// Sleeps for `limit`, unless woken since the last rest.
    pub fn rest(&self, limit: Duration) {
        let bell = &self.channel.header.bell.0;
        if bell.load(SeqCst) == 0 {
            linux::wait(bell, 0, limit);
        }
        bell.store(0, SeqCst);
    }

    /// Wakes every sender that waits, so that it sees that the channel is closed.
    pub fn release_senders(&self) {
        (0..self.cursors.len()).for_each(|index| self.report(index));
    }

    /// Frees the rings of a process that had ended before the last drain began.
    pub fn forget(&mut self, process: ProcessKey) {
        for index in 0..self.cursors.len() {
            if self.channel.header.controls[index].owner.load(Acquire) == process.0 {
                self.free(index);
            }
        }
    }

    fn free(&mut self, index: usize) {
        let control = &self.channel.header.controls[index];
        self.cursors[index].begun = Vec::new();
        control.abandoned.store(false, Release);
        control.owner.store(0, Release);
    }

    fn report(&self, index: usize) {
        let control = &self.channel.header.controls[index];
        control.read.0.store(self.cursors[index].read, SeqCst);
        if control.waiting.load(SeqCst) == 1 && control.waiting.swap(0, SeqCst) == 1 {
            linux::wake(&control.waiting);
        }
    }

    /// The turn, tag and body of a ring's next packet, which stay valid until the cursor past it is reported.
    #[inline(always)]
    fn peek(&mut self, index: usize) -> Option<(u64, u32, &'static [u64])> {
        let (ring, words) = self.channel.ring(index);
        let cursor = &mut self.cursors[index];
        while cursor.read < cursor.limit {
            let at = cursor.read as usize & (words - 1);
            // SAFETY: the word lies in the ring, and is published.
            let head = unsafe { ring.add(at).read() };
            let (tag, len) = ((head >> 32) as u32, head as u32 as usize);
            if tag == PADDING {
                cursor.read += (words - at) as u64;
            } else if at + 2 + len <= words {
                // SAFETY: the packet lies in the ring, and its sender leaves it alone until it is reported as read.
                return Some(unsafe {
                    (ring.add(at + 1).read(), tag, std::slice::from_raw_parts(ring.add(at + 2), len))
                });
            } else {
                // The app wrote over the ring.
                self.channel.report_loss();
                cursor.read = cursor.limit;
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use crate::*;
    use clreplay_format::FunctionId;
    use std::sync::Mutex;

    #[test]
    fn messages_arrive_whole_and_in_the_order_of_their_causes() {
        const EACH: u64 = 5000;
        let (channel, _) = Channel::create(Settings { full: false, sync: false }).unwrap();
        let counter = Mutex::new(0);
        let filler = |count: u64| {
            vec![count as u8; if count.is_multiple_of(97) { 300_000 } else { (count as usize % 50).saturating_sub(25) }]
        };
        std::thread::scope(|scope| {
            for _ in 0..20 {
                scope.spawn(|| {
                    let mut sender = Sender::claim(channel, ProcessKey(1), || true).unwrap();
                    for _ in 0..EACH {
                        let mut count = counter.lock().unwrap();
                        match filler(*count).len() {
                            // Cheap calls on one object keep their order, among themselves and among the rest.
                            0 => sender.enter_cheap(FunctionId(0), 64, [*count, 0]),
                            _ => sender.enter(FunctionId(0), |packer| {
                                packer.word(*count);
                                packer.bytes(Some(&filler(*count)));
                            }),
                        }
                        *count += 1;
                    }
                    sender.abandon();
                });
            }
            let (mut receiver, mut expected, mut wrong) = (Receiver::new(channel), 0, 0);
            while expected < 20 * EACH {
                let check = |_, message: Message| {
                    let Message::Enter(_, mut fields) = message else { return Err(()) };
                    wrong += u32::from(fields.word() != expected || fields.bytes() != Some(&filler(expected)));
                    expected += 1;
                    Ok(())
                };
                if !receiver.drain(check).unwrap() {
                    receiver.rest(std::time::Duration::from_millis(1));
                }
            }
            assert_eq!(wrong, 0);
        });
    }
}
