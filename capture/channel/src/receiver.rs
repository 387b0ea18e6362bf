//! The recorder's end of all the rings.

use crate::message::{COMMAND_TIME, HASHED_BLOCK, parse_hashed_block};
use crate::rings::{RINGS, Ring};
use crate::shared_memory::{CONTINUED, PADDING};
use crate::{
    CallToken, Channel, CommandTime, Delivery, HashedBlock, Message, ProcessKey, Received, RingId, SmallArg,
    SmallArgRun,
};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::time::Duration;

struct RingCursor {
    ring: Ring,
    read: u64,
    /// How far the ring was published when this drain began.
    limit: u64,
    /// The first packets of a long message.
    partial: Vec<u64>,
}

/// Merges the rings, so that a message comes after every message that happened before it.
pub struct Receiver {
    channel: Channel,
    cursors: Vec<RingCursor>,
}

impl Receiver {
    /// The one receiver of a channel. A second would let senders overwrite what the first is reading, so it panics.
    pub fn new(channel: Channel) -> Self {
        assert!(!channel.header.has_receiver.swap(true, SeqCst), "a channel has one receiver");
        Self { channel, cursors: Vec::new() }
    }

    /// Hands over every message that was published before now, and says whether there was any.
    pub fn drain<E>(&mut self, mut handle: impl FnMut(RingId, Message) -> Result<(), E>) -> Result<bool, E> {
        self.receive(|ring, received| match received {
            Received::Message(message) => handle(ring, message),
            Received::Blocks(blocks) => blocks.iter().try_for_each(|(_, block)| handle(ring, Message::Block(block))),
            Received::SetArgs(run) => {
                run.calls().try_for_each(|call| call.as_messages(|message| handle(ring, message)))
            }
        })
    }

    /// The same, but blocks come in batches, and with their digests.
    pub fn receive<E>(&mut self, mut handle: impl FnMut(RingId, Received) -> Result<(), E>) -> Result<bool, E> {
        self.deliver(|ring, delivery| if let Delivery::Common(it) = delivery { handle(ring, it) } else { Ok(()) })
    }

    /// The same, with the times of commands too.
    pub fn deliver<E>(&mut self, mut handle: impl FnMut(RingId, Delivery) -> Result<(), E>) -> Result<bool, E> {
        let header = self.channel.header;
        // Whatever happened before a message with a lower sequence number than this is published by now. Later messages
        // must wait for the next drain, since their causes may be in a ring that has already been looked at.
        let cutoff = header.next_sequence();
        self.map_new_rings();
        let mut next = BinaryHeap::new();
        for index in 0..self.cursors.len() {
            let control = &header.controls[index];
            let released = control.released.load(Acquire);
            // A sender may have only read the sequence number, which orders nothing before `cutoff`. So this load must
            // not pass the store of `cutoff`, as on Arm an acquiring one may.
            self.cursors[index].limit = control.written.0.load(SeqCst);
            match self.cursors[index].peek(&self.channel) {
                Some((sequence, ..)) if sequence < cutoff => next.push(Reverse((sequence, index))),
                None if released => self.free(index),
                _ => {}
            }
        }
        let any = !next.is_empty();
        while let Some(Reverse((_, index))) = next.pop() {
            let until = next.peek().map_or(cutoff, |Reverse((sequence, _))| *sequence);
            let mut acknowledged = self.cursors[index].read;
            while let Some((sequence, tag, body)) = self.cursors[index].peek(&self.channel) {
                if sequence > until || sequence >= cutoff {
                    next.extend((sequence < cutoff).then_some(Reverse((sequence, index))));
                    break;
                }
                if tag == HASHED_BLOCK {
                    let mut rings: Vec<_> = next.drain().map(|Reverse((_, other))| other).collect();
                    rings.push(index);
                    self.receive_blocks(&rings, sequence..cutoff, |blocks| {
                        handle(RingId(index), Delivery::Common(Received::Blocks(blocks)))
                    })?;
                    let head = |ring: usize| Some((self.cursors[ring].peek(&self.channel)?.0, ring));
                    next.extend(rings.into_iter().filter_map(head).filter(|head| head.0 < cutoff).map(Reverse));
                    break;
                }
                let (cursor, mut words) = (&mut self.cursors[index], body.len() + 2);
                if tag == CONTINUED || !cursor.partial.is_empty() {
                    cursor.partial.extend_from_slice(body);
                }
                if let Some(call) = SmallArg::parse(tag, body) {
                    let run = SmallArgRun::at_start_of(cursor.published(), sequence);
                    match run.words() {
                        0 => {
                            call.as_entry(|entry| handle(RingId(index), Delivery::Common(Received::Message(entry))))?
                        }
                        _ => handle(RingId(index), Delivery::Common(Received::SetArgs(run)))?,
                    }
                    words = words.max(run.words());
                } else if let (COMMAND_TIME, &[call, queued, start, end]) = (tag, body) {
                    let time = CommandTime { call: CallToken(call), queued, start, end };
                    handle(RingId(index), Delivery::CommandTime(time))?;
                } else if tag != CONTINUED {
                    match Message::parse(tag, if cursor.partial.is_empty() { body } else { &cursor.partial }) {
                        Some(message) => handle(RingId(index), Delivery::Common(Received::Message(message)))?,
                        None => self.channel.report_loss(),
                    }
                    if !cursor.partial.is_empty() {
                        cursor.partial = Vec::new();
                    }
                }
                cursor.read += words as u64;
                if cursor.read - acknowledged >= cursor.ring.words as u64 / 4 {
                    acknowledged = cursor.read;
                    self.acknowledge(index);
                }
            }
            self.acknowledge(index);
        }
        Ok(any)
    }

    /// Hands over the blocks with which these rings go on, as far as no other message comes before them.
    ///
    /// Among themselves blocks need no order, so each thread's stay together, and neighbours remain so in the trace.
    #[inline(never)]
    fn receive_blocks<E>(
        &mut self,
        rings: &[usize],
        Range { start: first, end: cutoff }: Range<u64>,
        handle: impl FnOnce(&[HashedBlock]) -> Result<(), E>,
    ) -> Result<(), E> {
        let channel = self.channel;
        let until = rings.iter().filter_map(|ring| self.cursors[*ring].after_blocks(&channel)).fold(cutoff, u64::min);
        let mut blocks = Vec::new();
        for ring in rings {
            let cursor = &mut self.cursors[*ring];
            // The sender fills one half of its ring while the other is handled.
            let end = cursor.read + cursor.ring.words as u64 / 2;
            while let Some((sequence, HASHED_BLOCK, body)) = cursor.peek(&channel)
                && sequence <= until.max(first)
                && sequence < cutoff
            {
                match parse_hashed_block(body) {
                    Some(block) => blocks.push(block),
                    None => channel.report_loss(),
                }
                cursor.read += body.len() as u64 + 2;
                if cursor.read >= end {
                    break;
                }
            }
        }
        handle(&blocks)?;
        rings.iter().for_each(|ring| self.acknowledge(*ring));
        Ok(())
    }

    fn map_new_rings(&mut self) {
        for index in self.cursors.len()..(self.channel.header.rings_used.load(SeqCst) as usize).min(RINGS) {
            let Some(ring) = self.channel.ring(index) else {
                // Its sender would wait for ever.
                self.channel.report_loss();
                return self.channel.close();
            };
            self.cursors.push(RingCursor { ring, read: 0, limit: 0, partial: Vec::new() });
        }
    }

    /// Sleeps for `limit`, unless woken since the last sleep.
    pub fn sleep(&self, limit: Duration) {
        let wake_flag = &self.channel.header.wake_flag.0;
        if wake_flag.load(SeqCst) == 0 {
            self.channel.waits().wait(wake_flag, 0, limit);
        }
        wake_flag.store(0, SeqCst);
    }

    /// Wakes every sender that waits, so that it sees that the channel is closed.
    pub fn release_senders(&self) {
        (0..self.cursors.len()).for_each(|index| self.acknowledge(index));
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
        self.cursors[index].partial = Vec::new();
        control.released.store(false, Release);
        control.owner.store(0, Release);
    }

    /// Tells a ring's sender how far it has been read.
    fn acknowledge(&self, index: usize) {
        let control = &self.channel.header.controls[index];
        let read = self.cursors[index].read;
        control.read.0.store(read, SeqCst);
        let is_satisfied = || read >= control.awaited.load(SeqCst) || self.channel.is_closed();
        if control.waiting.load(SeqCst) == 1 && is_satisfied() && control.waiting.swap(0, SeqCst) == 1 {
            self.channel.waits().wake(&control.waiting);
        }
    }
}

impl RingCursor {
    /// The sequence number of the ring's first packet that is no block.
    fn after_blocks(&self, channel: &Channel) -> Option<u64> {
        let mut ahead = Self { partial: Vec::new(), ..*self };
        loop {
            let (sequence, tag, body) = ahead.peek(channel)?;
            if tag != HASHED_BLOCK {
                return Some(sequence);
            }
            ahead.read += body.len() as u64 + 2;
        }
    }

    /// The words that are left to read, up to the ring's end. They must not be used once they are acknowledged.
    fn published(&self) -> &[u64] {
        let at = self.read as usize & (self.ring.words - 1);
        let len = (self.limit.saturating_sub(self.read) as usize).min(self.ring.words - at);
        // SAFETY: the words lie in the ring, and their sender leaves them alone until they are acknowledged.
        unsafe { std::slice::from_raw_parts(self.ring.start.add(at), len) }
    }

    /// The sequence number, tag and body of the ring's next packet. The body must not be used once it is acknowledged.
    #[inline(always)]
    fn peek<'a>(&mut self, channel: &'a Channel) -> Option<(u64, u32, &'a [u64])> {
        let Ring { start: ring, words } = self.ring;
        while self.read < self.limit {
            let at = self.read as usize & (words - 1);
            // SAFETY: the word lies in the ring, and is published.
            let head = unsafe { ring.add(at).read() };
            let (tag, len) = ((head >> 32) as u32, head as u32 as usize);
            if tag == PADDING {
                self.read += (words - at) as u64;
            } else if at + 2 + len <= words {
                // SAFETY: the packet lies in the ring, and its sender leaves it alone until it is acknowledged.
                return Some(unsafe {
                    (ring.add(at + 1).read(), tag, std::slice::from_raw_parts(ring.add(at + 2), len))
                });
            } else {
                // The app wrote over the ring.
                channel.report_loss();
                self.read = self.limit;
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
    fn blocks_overtake_other_blocks_but_no_other_message() {
        let (channel, _) = Channel::create(ChannelSettings { full: true, sync: false }).unwrap();
        let mut senders = [(); 2].map(|()| Sender::claim(channel, ProcessKey(1), || true).unwrap());
        for number in 0..8u8 {
            let sender = &mut senders[usize::from(number % 2)];
            match number {
                5 => sender.note(&ShimNote::Sync),
                _ => _ = sender.hashed_block(&[number; 3], |bytes| u128::from(bytes[0]) << 100 | 9),
            }
        }
        let mut order = Vec::new();
        let take = |_, received: Received| {
            match received {
                Received::Blocks(blocks) => {
                    assert!(blocks.iter().all(|(digest, bytes)| *digest == u128::from(bytes[2]) << 100 | 9));
                    order.push(blocks.iter().map(|(_, bytes)| bytes[0]).collect());
                }
                Received::Message(Message::Note(_)) => order.push(vec![5]),
                _ => return Err(()),
            }
            Ok(())
        };
        Receiver::new(channel).receive(take).unwrap();
        assert_eq!(order, [vec![1, 3, 0, 2, 4], vec![5], vec![7, 6]]);
    }

    #[test]
    fn messages_arrive_whole_and_in_the_order_of_their_causes() {
        const EACH: u64 = 5000;
        let (channel, _) = Channel::create(ChannelSettings { full: false, sync: false }).unwrap();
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
                    sender.release();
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
                    receiver.sleep(std::time::Duration::from_millis(1));
                }
            }
            assert_eq!(wrong, 0);
        });
    }
}
