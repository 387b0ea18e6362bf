//! The layout of the shared memory.

use crate::message::{CallToken, Printf, ProcessKey};
use crate::platform::{Address, RecorderLife, RingLayout, RingMappings, SharedFiles, Waits};
use crate::rings::{RINGS, Ring};
use crate::selection::SharedSelection;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, PoisonError};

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
    /// The value of `read` for which it waits. It is set before `waiting`.
    pub awaited: AtomicU64,
    /// The recorder's answer to its thread's last question.
    pub answer: AtomicU32,
}

#[repr(C)]
pub(crate) struct ChannelHeader {
    settings: ChannelSettings,
    layout: RingLayout,
    selection: CacheAligned<SharedSelection>,
    /// Held for as long as the recorder lives.
    pub recorder: RecorderLife,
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
    local: &'static LocalState,
}

/// What each process has of its own.
struct LocalState {
    rings: Mutex<RingMappings>,
    waits: Waits,
}

// A panic leaves the header's mutex as it was, since only libc touches it.
impl std::panic::RefUnwindSafe for ChannelHeader {}

impl Channel {
    /// Makes a channel, and the files by which other processes can join it.
    pub(crate) fn with_files(settings: ChannelSettings, address: Address) -> io::Result<(Self, SharedFiles)> {
        let layout = RingLayout::new();
        let files = layout.create_files(address, size_of::<ChannelHeader>())?;
        let header = files.map_header(size_of::<ChannelHeader>())?.cast::<ChannelHeader>();
        // SAFETY: nobody else knows of the header yet, zeros are valid for the rest of it, and it is never unmapped.
        let header = unsafe {
            ((*header).settings, (*header).layout) = (settings, layout);
            &*header
        };
        Ok((Self::with_rings(header, &files)?, files))
    }

    /// Joins the channel whose files a recorder has sent.
    pub(crate) fn over(files: &SharedFiles) -> io::Result<Self> {
        // SAFETY: the recorder has made a header there, which is never unmapped.
        Self::with_rings(unsafe { &*files.map_header(size_of::<ChannelHeader>())?.cast() }, files)
    }

    fn with_rings(header: &'static ChannelHeader, files: &SharedFiles) -> io::Result<Self> {
        let rings = RingMappings::new(header.layout, files).inspect_err(|_| header.lost.store(true, SeqCst))?;
        let start = std::ptr::from_ref(header).addr();
        let waits = Waits::new(files, start..start + size_of_val(header));
        Ok(Self { header, local: Box::leak(Box::new(LocalState { rings: Mutex::new(rings), waits })) })
    }

    pub(crate) fn waits(&self) -> &Waits {
        &self.local.waits
    }

    /// Maps a ring, unless there is no address space for it. It takes a lock, so no thread may fork meanwhile.
    pub(crate) fn ring(&self, index: usize) -> Option<Ring> {
        self.local.rings.lock().unwrap_or_else(PoisonError::into_inner).get(index)
    }

    /// Whether the process that made the channel still runs.
    pub fn recorder_lives(&self) -> bool {
        self.header.recorder.is_held()
    }

    /// What the user asked for.
    #[inline]
    pub fn settings(&self) -> ChannelSettings {
        self.header.settings
    }

    /// Which part of the run is recorded.
    #[inline]
    pub fn selection(&self) -> &'static SharedSelection {
        &self.header.selection.0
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
            self.waits().wake(&self.header.wake_flag.0);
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
