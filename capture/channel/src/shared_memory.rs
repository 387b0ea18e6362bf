//! The layout of the shared memory.

use crate::linux::{self, Address};
use crate::message::{CallToken, Printf, ProcessKey};
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// The most threads that can be recorded at once. A ring costs memory only once it is used.
pub(crate) const RINGS: usize = 2048;
/// The first rings are large, since few apps have more threads than this.
const LARGE_RINGS: usize = 16;
const LARGE_WORDS: usize = (2 << 20) / 8;
const SMALL_WORDS: usize = (128 << 10) / 8;
const SIZE: usize = size_of::<ChannelHeader>() + 8 * (LARGE_RINGS * LARGE_WORDS + (RINGS - LARGE_RINGS) * SMALL_WORDS);

/// A packet is a word with its length and tag, a word with its sequence number, and at most this many more.
pub(crate) const PACKET_WORDS: usize = (40 << 10) / 8;
/// The tag of a packet that only fills the end of a ring.
pub(crate) const PADDING: u32 = u32::MAX;
/// The tag of a packet whose message goes on in the next.
pub(crate) const CONTINUED: u32 = u32::MAX - 1;

/// Marks a sequence number that any thread's messages may share, if they commute. Others belong to one thread each.
pub(crate) const SHARED: u64 = 1;

/// A ring. It stands for one thread from that thread's first note until the ring is claimed again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingId(pub usize);

/// What the user asked of a capture, as far as the shim must know.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ChannelSettings {
    /// Whether to take snapshots before and after every command.
    pub full: bool,
    /// Whether each launch must be on disk before the driver sees it.
    pub sync: bool,
}

/// A value on cache lines of its own.
#[repr(C, align(128))]
pub(crate) struct CacheAligned<T>(pub T);

#[repr(C)]
pub(crate) struct RingControl {
    /// Words ever published.
    pub written: CacheAligned<AtomicU64>,
    /// Words ever handled.
    pub read: CacheAligned<AtomicU64>,
    /// The key of the process that has it; 0 if it is free.
    pub owner: AtomicU32,
    /// Whether its thread has ended.
    pub released: AtomicBool,
    /// 1 while its thread sleeps until the recorder has read on.
    pub waiting: AtomicU32,
    /// The recorder's answer to its thread's last question.
    pub answer: AtomicU32,
}

#[repr(C)]
pub(crate) struct ChannelHeader {
    settings: ChannelSettings,
    closed: AtomicBool,
    lost: AtomicBool,
    pub has_receiver: AtomicBool,
    /// One past the highest ring ever claimed.
    pub rings_used: AtomicU32,
    /// Orders messages across threads. It rises whenever another thread than the last one sends.
    pub sequence: CacheAligned<AtomicU64>,
    /// 1 if a sender wants the recorder awake.
    pub wake_flag: CacheAligned<AtomicU32>,
    processes: AtomicU32,
    tokens: AtomicU64,
    pub controls: [RingControl; RINGS],
}

impl ChannelHeader {
    /// Takes a sequence number that is higher than all so far, and not shared.
    pub fn next_sequence(&self) -> u64 {
        let next = |sequence| (sequence | SHARED) + 1;
        let (Ok(last) | Err(last)) = self.sequence.0.fetch_update(SeqCst, SeqCst, |sequence| Some(next(sequence)));
        next(last)
    }
}

/// One process's view of the shared memory. It stays mapped for the life of the process.
#[derive(Clone, Copy)]
pub struct Channel {
    pub(crate) header: &'static ChannelHeader,
    rings: *mut u64,
}

// SAFETY: the header is atomic or constant, and each ring's counters say who may touch which of its words.
unsafe impl Send for Channel {}
// SAFETY: as for `Send`.
unsafe impl Sync for Channel {}

impl Channel {
    /// Makes a channel.
    pub fn create(settings: ChannelSettings) -> io::Result<(Self, Address)> {
        let (address, memory) = linux::create(SIZE)?;
        // SAFETY: the segment has `SIZE` bytes, nobody else knows of it yet, and the settings are its first field.
        unsafe {
            memory.cast::<ChannelSettings>().write(settings);
            Ok((Self::over(memory), address))
        }
    }

    /// Joins the channel that a recorder made.
    pub fn attach(address: Address) -> io::Result<Self> {
        // SAFETY: `attach` checks the size, and only `create` makes an `Address`.
        linux::attach(address, SIZE).map(|memory| unsafe { Self::over(memory) })
    }

    unsafe fn over(memory: *mut u8) -> Self {
        // SAFETY: the caller passes a channel's segment, which is never unmapped. Zeros are a valid header.
        unsafe { Self { header: &*memory.cast(), rings: memory.add(size_of::<ChannelHeader>()).cast() } }
    }

    /// A ring's first word and its length, which is a power of two.
    #[inline]
    pub(crate) fn ring(&self, index: usize) -> (*mut u64, usize) {
        let large = index.min(LARGE_RINGS);
        let start = self.rings.wrapping_add(large * LARGE_WORDS + (index - large) * SMALL_WORDS);
        (start, if index < LARGE_RINGS { LARGE_WORDS } else { SMALL_WORDS })
    }

    /// What the user asked for.
    #[inline]
    pub fn settings(&self) -> ChannelSettings {
        self.header.settings
    }

    /// Ends the recording: from now on the shim passes calls through.
    pub fn close(&self) {
        self.header.closed.store(true, SeqCst);
    }

    /// Whether the recording has ended.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.header.closed.load(Relaxed)
    }

    /// Wakes the recorder, or cancels its next sleep. It is safe in a signal handler.
    pub fn wake_recorder(&self) {
        if self.header.wake_flag.0.swap(1, SeqCst) == 0 {
            linux::wake(&self.header.wake_flag.0);
        }
    }

    /// Answers the [`ShimNote::AskPrintf`](crate::ShimNote::AskPrintf) that is being handled.
    pub fn answer_printf(&self, ring: RingId, answer: Printf) {
        self.header.controls[ring.0].answer.store(answer as u32, SeqCst);
    }

    /// Says that a call went unrecorded.
    pub fn report_loss(&self) {
        self.header.lost.store(true, SeqCst);
    }

    /// Whether any call went unrecorded.
    pub fn has_lost(&self) -> bool {
        self.header.lost.load(SeqCst)
    }

    /// A key that no other process has.
    pub fn new_process(&self) -> ProcessKey {
        ProcessKey(self.header.processes.fetch_add(1, Relaxed) + 1)
    }

    /// A token that nothing else has.
    pub fn new_token(&self) -> CallToken {
        CallToken(self.header.tokens.fetch_add(1, Relaxed))
    }
}
