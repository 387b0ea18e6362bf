//! A thread's end of its ring.

use crate::message::{BLOCK, COMMAND_TIME, ENTER, HASHED_BLOCK, NOTE, RETURN, note_encoding};
use crate::rings::Ring;
use crate::shared_memory::{CONTINUED, PACKET_WORDS, PADDING, RingControl, SHARED};
use crate::{Bytes, Channel, CommandTime, Digest, Packer, Printf, ProcessKey, SLOTS, ShimNote, SmallArg, clock};
use clreplay_format::FunctionId;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

/// How long to wait for the recorder before asking whether it still lives.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);

/// The ring that last sent a cheap call on each object. Objects that share a place only lose some speed.
static LAST_USERS: [AtomicPtr<u64>; 1024] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 1024];

/// Sends one thread's messages. It waits while the recorder lags, and drops them once the recorder is gone.
pub struct Sender {
    channel: Channel,
    control: &'static RingControl,
    ring: *mut u64,
    words: usize,
    written: u64,
    /// What the recorder had read when last asked. Asking costs a cache miss.
    read: u64,
    /// When `written` passes this, the recorder is woken.
    next_wake: u64,
    sequence: u64,
    recorder_lives: fn() -> bool,
    packer: Packer,
    /// The digests that the recorder holds in each of this thread's slots.
    slots: [Vec<Digest>; SLOTS],
}

// SAFETY: a ring has one sender at a time, whichever thread holds that.
unsafe impl Send for Sender {}

impl Sender {
    /// Claims a free ring, if there is one and the process has address space for it.
    pub fn claim(channel: Channel, process: ProcessKey, recorder_lives: fn() -> bool) -> Option<Self> {
        let take = |control: &RingControl| control.owner.compare_exchange(0, process.0, SeqCst, Relaxed).is_ok();
        let index = channel.header.controls.iter().position(take)?;
        let control = &channel.header.controls[index];
        let Some(Ring { start: ring, words }) = channel.ring(index) else {
            control.owner.store(0, SeqCst);
            return None;
        };
        channel.header.rings_used.fetch_max(index as u32 + 1, SeqCst);
        let written = control.written.0.load(Acquire);
        let (read, next_wake, packer) = (written, written, Packer::default());
        let (sequence, slots) = (u64::MAX - 1, Default::default());
        Some(Self { channel, control, ring, words, written, read, next_wake, sequence, recorder_lives, packer, slots })
    }

    /// Gives the ring back, once the recorder has emptied it.
    pub fn release(self) {
        self.control.released.store(true, Release);
    }

    /// Sends a call's entry.
    #[inline]
    pub fn enter(&mut self, function: FunctionId, pack: impl FnOnce(&mut Packer)) {
        self.send(ENTER | u32::from(function.0), pack);
    }

    /// Sends the return of the thread's innermost call.
    #[inline]
    pub fn leave(&mut self, pack: impl FnOnce(&mut Packer)) {
        self.send(RETURN, pack);
    }

    /// Sends the entry of a call that changes only the object at this address, already packed. Such calls on different
    /// objects commute, so threads that make them need not agree on their order.
    #[inline]
    pub fn enter_cheap<const N: usize>(&mut self, function: FunctionId, object: u64, words: [u64; N]) {
        self.send_words(ENTER | u32::from(function.0), words, self.was_last_user(object));
    }

    /// The same in fewer words, for the commonest such call.
    #[inline(always)]
    pub fn enter_set_arg(&mut self, call: SmallArg) {
        let (tag, words) = call.packet();
        self.send_words(tag, words, self.was_last_user(call.kernel()));
    }

    /// Whether this thread sent the last cheap call on an object. From now on it has.
    #[inline(always)]
    fn was_last_user(&self, object: u64) -> bool {
        let last_user = &LAST_USERS[(object >> 4) as usize % LAST_USERS.len()];
        let commutes = last_user.load(Relaxed) == self.ring;
        if !commutes {
            last_user.store(self.ring, Relaxed);
        }
        commutes
    }

    /// Sends the return of that call.
    #[inline(always)]
    pub fn leave_cheap(&mut self, status: i32) {
        if status == 0 { self.send_words(RETURN, [], true) } else { self.send_words(RETURN, [status as u64], true) }
    }

    /// The same bytes, as their difference from the last ones under this key. The result must be sent next.
    pub fn as_delta(&mut self, key: u64, bytes: &Bytes) -> Bytes {
        const FEW: usize = 64;
        let (len, digests) = match bytes {
            Bytes::Blocks(len, digests) if digests.len() > FEW => (*len, digests),
            _ => return bytes.clone(),
        };
        let (slot, mut edits) = (key as usize % SLOTS, Vec::new());
        let held = &mut self.slots[slot];
        held.resize(digests.len(), 0);
        for (at, (held, digest)) in held.iter_mut().zip(digests).enumerate().filter(|(_, (held, new))| **held != **new)
        {
            *held = *digest;
            edits.push((at as u32, *digest));
        }
        Bytes::Edited { slot: slot as u8, len, edits }
    }

    /// Sends a note.
    pub fn note(&mut self, note: &ShimNote) {
        self.send(NOTE, |packer| note_encoding::pack(note, packer));
    }

    /// Sends when a command ran.
    pub fn command_time(&mut self, CommandTime { call, queued, start, end }: CommandTime) {
        self.send(COMMAND_TIME, |packer| packer.0.extend([call.0, queued, start, end]));
    }

    /// Sends a block, and gives what `inspect` makes of the very bytes that were sent.
    pub fn block<T>(&mut self, bytes: &[u8], inspect: impl FnOnce(&[u8]) -> T) -> Option<T> {
        self.send_bytes(BLOCK, bytes, |copy| (inspect(copy), []))
    }

    /// Sends a block with its digest, which spares the recorder hashing it. `hash` gets the very bytes that are sent.
    pub fn hashed_block(&mut self, bytes: &[u8], hash: impl FnOnce(&[u8]) -> Digest) -> Option<Digest> {
        self.send_bytes(HASHED_BLOCK, bytes, |copy| {
            let digest = hash(copy);
            (digest, [digest as u64, (digest >> 64) as u64])
        })
    }

    /// Sends a packet of the words that `inspect` gives for a copy of the bytes, and then that copy.
    fn send_bytes<T, const N: usize>(
        &mut self,
        tag: u32,
        bytes: &[u8],
        inspect: impl FnOnce(&[u8]) -> (T, [u64; N]),
    ) -> Option<T> {
        let words = N + 1 + bytes.len().div_ceil(8);
        assert!(words <= PACKET_WORDS);
        let body = self.reserve(words)?;
        // SAFETY: `reserve` gave this thread `words` words.
        let seen = unsafe {
            body.add(N).write(bytes.len() as u64);
            let copy = body.add(N + 1).cast::<u8>();
            copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            let (seen, first_words) = inspect(std::slice::from_raw_parts(copy, bytes.len()));
            body.cast::<[u64; N]>().write(first_words);
            seen
        };
        self.publish(tag, words, false);
        Some(seen)
    }

    /// Asks the recorder whether the program at this address can print.
    pub fn ask_printf(&mut self, program: u64) -> Printf {
        self.control.answer.store(Printf::Unknown as u32, SeqCst);
        self.note(&ShimNote::AskPrintf(program));
        self.drain();
        let answer = self.control.answer.load(SeqCst);
        [Printf::Absent, Printf::Present].into_iter().find(|it| *it as u32 == answer).unwrap_or(Printf::Unknown)
    }

    /// Waits until the recorder has acted on all that this thread has sent.
    pub fn drain(&mut self) {
        self.wait_until_read(self.written);
    }

    #[inline]
    fn send(&mut self, tag: u32, pack: impl FnOnce(&mut Packer)) {
        self.packer.0.clear();
        pack(&mut self.packer);
        let (mut at, total) = (0, self.packer.0.len());
        loop {
            let words = (total - at).min(PACKET_WORDS);
            let Some(body) = self.reserve(words) else { return };
            // SAFETY: `reserve` gave this thread `words` words, and the packer has as many from `at`.
            unsafe { body.copy_from_nonoverlapping(self.packer.0.as_ptr().add(at), words) };
            at += words;
            self.publish(if at == total { tag } else { CONTINUED }, words, false);
            self.prefetch(words + 2);
            if at == total {
                break;
            }
        }
        if total > PACKET_WORDS {
            self.packer = Packer::default();
        }
    }

    #[inline(always)]
    fn send_words<const N: usize>(&mut self, tag: u32, words: [u64; N], commutes: bool) {
        let Some(body) = self.reserve(N) else { return };
        // SAFETY: `reserve` gave this thread `N` words.
        unsafe { body.cast::<[u64; N]>().write(words) };
        self.publish(tag, N, commutes);
        self.prefetch(N + 2);
    }

    /// Asks for the cache lines that come some messages after the last `words` words. The recorder has had them last, and
    /// the shim's next lock would otherwise wait for them.
    #[inline(always)]
    fn prefetch(&self, words: usize) {
        const AHEAD: usize = 128;
        const LINE: usize = 8;
        for back in (0..words.min(AHEAD)).step_by(LINE) {
            prefetch_for_writing(self.ring.wrapping_add((self.position() + AHEAD - back) & (self.words - 1)));
        }
    }

    #[inline]
    fn position(&self) -> usize {
        self.written as usize & (self.words - 1)
    }

    /// Room for the body of a packet, in one piece.
    #[inline(always)]
    fn reserve(&mut self, words: usize) -> Option<*mut u64> {
        let to_end = self.words - self.position();
        let padding = if to_end < words + 2 { to_end } else { 0 };
        let end = self.written + (padding + words + 2) as u64;
        // Waiting for more room than is needed saves being woken for every packet.
        if end - self.read > self.words as u64 {
            self.read = self.control.read.0.load(Acquire);
            let roomy = (end - self.words as u64 * 3 / 4).min(self.written);
            if end - self.read > self.words as u64 && !self.wait_until_read(roomy) {
                return None;
            }
        }
        if padding > 0 {
            // SAFETY: the word lies in the ring, and the recorder has read past it.
            unsafe { self.ring.add(self.position()).write(u64::from(PADDING) << 32) };
            self.written += padding as u64;
        }
        Some(self.ring.wrapping_add(self.position() + 2))
    }

    #[inline(always)]
    fn publish(&mut self, tag: u32, words: usize, commutes: bool) {
        // A message that happens after another thread's finds that the sequence number has moved, and takes a later one.
        let sequence = match self.channel.header.sequence.0.load(SeqCst) {
            sequence if sequence == self.sequence || commutes && sequence & SHARED != 0 => sequence,
            _ if commutes => self.channel.header.sequence.0.fetch_or(SHARED, SeqCst) | SHARED,
            _ => {
                self.sequence = self.channel.header.next_sequence();
                self.sequence
            }
        };
        // SAFETY: `reserve` left these two words before the body.
        unsafe {
            self.ring.add(self.position()).cast::<[u64; 2]>().write([u64::from(tag) << 32 | words as u64, sequence])
        };
        self.written += words as u64 + 2;
        self.control.written.0.store(self.written, Release);
        if self.written >= self.next_wake {
            self.wake_recorder();
        }
    }

    #[cold]
    fn wake_recorder(&mut self) {
        self.next_wake = self.written + self.words as u64 / 4;
        self.channel.wake_recorder();
    }

    #[cold]
    fn wait_until_read(&mut self, target: u64) -> bool {
        let mut asked = clock::now();
        self.control.awaited.store(target, SeqCst);
        loop {
            self.control.waiting.store(1, SeqCst);
            self.read = self.control.read.0.load(SeqCst);
            if self.read >= target || self.channel.is_closed() {
                self.control.waiting.store(0, Relaxed);
                return self.read >= target;
            }
            self.wake_recorder();
            self.channel.waits().wait(&self.control.waiting, 1, LIVENESS_INTERVAL);
            if clock::now() - asked >= LIVENESS_INTERVAL.as_micros() as u64 {
                asked = clock::now();
                if !(self.recorder_lives)() {
                    self.channel.report_loss();
                    self.channel.close();
                }
            }
        }
    }
}

#[inline(always)]
fn prefetch_for_writing(_word: *const u64) {
    // SAFETY: it is only a hint, for any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _word, options(nostack, preserves_flags, readonly));
    }
}
