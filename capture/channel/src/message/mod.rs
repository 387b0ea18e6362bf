//! The messages that the shim sends to the recorder.
//!
//! An entry is the time, if the function is timed, then each parameter's word. A pointer that is not null is followed
//! by the bytes that it points to, where its role has any. A return is the status, the result, the time likewise,
//! then a position and bytes for each output. Handles are sent as addresses, also where a type says `ObjectId`.

pub(crate) mod note_encoding;

use crate::window::Segment;
use clreplay_format::{Blob, Device, Fact, FunctionId, Kind, Moment, Status, Text, device_address};
use opencl_sys as cl;
use serde::{Deserialize, Serialize};

pub(crate) const ENTER: u32 = 1 << 16;
pub(crate) const RETURN: u32 = 0;
pub(crate) const BLOCK: u32 = 1;
pub(crate) const NOTE: u32 = 2;
pub(crate) const HASHED_BLOCK: u32 = 3;
pub(crate) const COMMAND_TIME: u32 = 4;

/// Stands for a length where there are no bytes.
const ABSENT: u64 = u64::MAX;

/// A process, from its first call until it ends or calls `exec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessKey(pub u32);

/// The shim's name for a call or a memory object, which holds even after addresses have been reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallToken(pub u64);

/// A block's 128-bit XXH3 hash.
pub type Digest = u128;

/// Bytes of any length.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bytes {
    /// A few bytes.
    Inline(#[serde(with = "serde_bytes")] Vec<u8>),
    /// This many bytes, in blocks that have been sent.
    Blocks(u64, Vec<Digest>),
    /// Likewise, by changing the list of blocks in one of the thread's slots. It spares large snapshots their digests.
    Edited {
        /// The slot, which is below [`SLOTS`].
        slot: u8,
        /// The number of bytes, to which the list is cut or grown.
        len: u64,
        /// Places in the list, with their new blocks.
        edits: Vec<(u32, Digest)>,
    },
}

/// How many lists of blocks the recorder keeps for each thread.
pub const SLOTS: usize = 13;

/// Anything but a call or a block.
#[derive(Debug, Serialize, Deserialize)]
pub enum ShimNote {
    /// A process's first message.
    Process {
        /// Its key.
        key: ProcessKey,
        /// Its number in its own namespace.
        pid: u32,
        /// The process whose objects it inherited.
        forked_from: Option<ProcessKey>,
        /// The path of its loader.
        loader: Text,
    },
    /// The ring now belongs to a new thread of this process.
    Thread(ProcessKey),
    /// The thread called `exit` with this status.
    Exit(i32),
    /// A device that no message has named yet.
    Device(Box<Device>),
    /// The token now names the thread's innermost call.
    NameCall(CallToken),
    /// The token now names the memory object at this address or, if so marked, the allocation.
    NameMemory(CallToken, u64, bool),
    /// The token will not be used again.
    Forget(CallToken),
    /// A fact without bulk bytes.
    Fact(CallToken, Fact),
    /// The app's bytes that a call took.
    Upload(CallToken, Bytes),
    /// The bytes that a call gave the app.
    Download(CallToken, Bytes),
    /// Memory before or after a command.
    Snapshot {
        /// The command.
        call: CallToken,
        /// The object that owns the bytes.
        object: CallToken,
        /// Where in it they begin.
        offset: u64,
        /// When.
        moment: Moment,
        /// The bytes.
        bytes: Bytes,
    },
    /// The command ended with this status, at this time.
    Completed(CallToken, Status, u64),
    /// The app learned that the event at this address failed.
    Failed(u64, Status),
    /// The link is about to show its callback the program at this address, perhaps before it returns.
    Linked(CallToken, u64),
    /// The innermost call is a build in this working directory. The thread waits while its includes are read.
    Building(Text),
    /// The message that the driver passed to a context callback.
    Said(Text),
    /// The thread waits until all that it has sent is on disk.
    Sync,
    /// A limitation: work that affects the results was not recorded.
    Lacks(String),
    /// The cache files of the app with this place in the table were redirected.
    Redirected(usize),
    /// The thread waits to be told whether the program at this address can print.
    AskPrintf(u64),
    /// The call made a buffer that has an address on the device.
    DeviceAddress {
        /// The call.
        call: CallToken,
        /// The buffer's handle.
        buffer: u64,
        /// Its addresses.
        range: std::ops::Range<u64>,
    },
    /// The fingerprint of some bytes just after a launch.
    Fingerprint {
        /// The launch.
        call: CallToken,
        /// The object that owns the bytes.
        object: CallToken,
        /// Where they lie in it.
        range: std::ops::Range<u64>,
        /// The fingerprint.
        value: u64,
    },
    /// Something about the window.
    Window(WindowNote),
    /// The process's exit had ended its other threads before the call that was just entered.
    DuringExit,
    /// The Windows exception with this code has left the thread's innermost call.
    Unwound(u32),
}

/// What some bytes of an object held when a segment began.
#[derive(Debug, Serialize, Deserialize)]
pub enum InitialBytes {
    /// These.
    Read(Bytes),
    /// It does not matter, since a command has overwritten them.
    Overwritten,
    /// The thread's innermost call will get a `Given` snapshot of them. If so marked, it would have had one anyway.
    InSnapshot(bool),
    /// They could not be read.
    Unavailable,
}

/// Where in its object a read begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ReadPlace {
    /// At this offset of a buffer.
    Buffer(u64),
    /// At this offset of an SVM allocation.
    Svm(u64),
    /// It is all of an image, of this size in pixels.
    Image([u64; 3]),
}

/// A message of the shim's about the window. Handles are addresses.
#[derive(Debug, Serialize, Deserialize)]
pub enum WindowNote {
    /// The process's calls belong to this segment from now on.
    Begin {
        /// The segment.
        segment: Segment,
        /// The earliest segment whose blocks it may name without sending them again.
        oldest_blocks: Segment,
        /// Whether an earlier command still waits for a semaphore.
        awaits_semaphore: bool,
    },
    /// The contents of memory that the segment is about to use for the first time.
    Initial {
        /// The queue of the command that uses it, with its context and device.
        queue: [u64; 3],
        /// Whether that queue has commands that wait for a user event.
        is_blocked: bool,
        /// Each object that owns bytes, with their place in it.
        parts: Vec<(CallToken, std::ops::Range<u64>, InitialBytes)>,
    },
    /// The contents of memory at the window's end.
    Final {
        /// The queues whose commands have all ended.
        queues: Vec<u64>,
        /// Each with its queue and its object.
        reads: Vec<(u64, CallToken, ReadPlace, Bytes)>,
    },
    /// The process may go on naming this block, which it sent in an earlier segment.
    KeepBlock(Digest),
    /// Nothing runs on this queue any more.
    QueueFailed(u64, Status),
}

/// Whether a program can call `printf`. Of several programs, the greatest answer holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Printf {
    /// Its source does not mention it.
    #[default]
    Absent,
    /// Its source mentions it.
    Present,
    /// Its source is unknown, or does not tell.
    Unknown,
}

/// When a command ran, in nanoseconds on its device's clock.
#[derive(Clone, Copy, Debug)]
pub struct CommandTime {
    /// The call that enqueued it.
    pub call: CallToken,
    /// `CL_PROFILING_COMMAND_QUEUED`.
    pub queued: u64,
    /// `CL_PROFILING_COMMAND_START`.
    pub start: u64,
    /// `CL_PROFILING_COMMAND_END`.
    pub end: u64,
}

/// One message.
pub enum Message<'a> {
    /// A call's entry.
    Enter(FunctionId, Fields<'a>),
    /// The return of the thread's innermost call.
    Return(Fields<'a>),
    /// A block that later notes name by its digest.
    Block(&'a [u8]),
    /// Anything else.
    Note(Box<ShimNote>),
}

/// A block, with the digest that its sender took of these very bytes.
pub type HashedBlock<'a> = (Digest, &'a [u8]);

pub(crate) fn parse_hashed_block(words: &[u64]) -> Option<HashedBlock<'_>> {
    let mut fields = Fields(words);
    let (low, high) = (fields.word(), fields.word());
    let block = fields.bytes().filter(|block| (1..=Blob::BLOCK_SIZE).contains(&block.len()))?;
    Some((u128::from(high) << 64 | u128::from(low), block))
}

impl<'a> Message<'a> {
    #[inline(always)]
    pub(crate) fn parse(tag: u32, words: &'a [u64]) -> Option<Self> {
        let mut fields = Fields(words);
        Some(match tag {
            RETURN => Self::Return(fields),
            BLOCK => Self::Block(fields.bytes()?),
            NOTE => Self::Note(note_encoding::unpack(fields)?),
            _ => Self::Enter(FunctionId(tag.checked_sub(ENTER)?.try_into().ok()?), fields),
        })
    }
}

/// Puts a message together.
#[derive(Default)]
pub struct Packer(pub(crate) Vec<u64>, EncodedNote);

/// Kept from one note to the next, which saves an allocation.
type EncodedNote = Vec<u8>;

impl Packer {
    /// Adds a word.
    #[inline]
    pub fn word(&mut self, word: u64) {
        self.0.push(word);
    }

    /// Adds bytes, or says that there are none to be had.
    #[inline]
    pub fn bytes(&mut self, bytes: Option<&[u8]>) {
        let Some(bytes) = bytes else { return self.word(ABSENT) };
        self.word(bytes.len() as u64);
        let (whole, rest) = bytes.as_chunks();
        self.0.extend(whole.iter().copied().map(u64::from_le_bytes));
        if !rest.is_empty() {
            self.word(rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }
}

/// Takes a message apart. Past its end there are zeros and no bytes.
#[derive(Clone)]
pub struct Fields<'a>(pub(crate) &'a [u64]);

impl<'a> Fields<'a> {
    /// Whether all has been taken.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes a word.
    #[inline]
    pub fn word(&mut self) -> u64 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// Takes bytes.
    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.0.split_off_first().filter(|len| **len != ABSENT).map(|len| *len as usize)?;
        let words = self.0.split_off(..len.div_ceil(8))?;
        // SAFETY: the words hold at least `len` bytes, and any byte is valid.
        Some(unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), len) })
    }
}

/// Whether the value that `clSetKernelExecInfo` takes under this name is a list of SVM or USM pointers, or of device
/// addresses.
pub fn is_pointer_list(name: u64) -> bool {
    matches!(name, 0x11B6 | 0x4203 | device_address::EXEC_INFO)
}

/// The kind of the handles that a query gives under this name, if it gives any.
pub fn answer_kind(name: u32) -> Option<Kind> {
    const CURRENT_DEVICE_FOR_GL: u32 = 0x2006;
    const DEVICES_FOR_GL: u32 = 0x2007;
    const PARENT_DEVICE_EXT: u32 = 0x4054;
    const USM_DEVICE: u32 = 0x419D;
    const COMMAND_BUFFER_QUEUES: u32 = 0x1294;
    const COMMAND_BUFFER_CONTEXT: u32 = 0x1299;
    Some(match name {
        cl::CL_DEVICE_PLATFORM => Kind::Platform,
        cl::CL_DEVICE_PARENT_DEVICE | cl::CL_CONTEXT_DEVICES | cl::CL_QUEUE_DEVICE | cl::CL_PROGRAM_DEVICES => {
            Kind::Device
        }
        PARENT_DEVICE_EXT | USM_DEVICE | CURRENT_DEVICE_FOR_GL | DEVICES_FOR_GL => Kind::Device,
        cl::CL_QUEUE_CONTEXT | cl::CL_MEM_CONTEXT | cl::CL_SAMPLER_CONTEXT | cl::CL_PROGRAM_CONTEXT => Kind::Context,
        cl::CL_KERNEL_CONTEXT | cl::CL_EVENT_CONTEXT | COMMAND_BUFFER_CONTEXT => Kind::Context,
        cl::CL_SEMAPHORE_CONTEXT_KHR => Kind::Context,
        cl::CL_QUEUE_DEVICE_DEFAULT | cl::CL_EVENT_COMMAND_QUEUE | COMMAND_BUFFER_QUEUES => Kind::Queue,
        cl::CL_MEM_ASSOCIATED_MEMOBJECT | cl::CL_IMAGE_BUFFER => Kind::Mem,
        cl::CL_KERNEL_PROGRAM => Kind::Program,
        _ => return None,
    })
}

/// The handles, pointers or sizes in an array.
pub fn words_in(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}
