//! One call, reduced to what another run of the app should repeat.

use crate::describe;
use clreplay_format::{
    Action, Blob, Call, CallIndex, Damage, Function, Ranges, Role, Text, ThreadId, Trace, block_hash,
};
use clreplay_replay::compare::{BufferType, KernelTypes};
use clreplay_replay::suppress::CallOrArgument;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// Arguments by name, as they are shown.
pub(super) type Arguments = Vec<(String, String)>;

/// Some bytes of a blob.
#[derive(Clone)]
pub(super) struct Slice {
    blob: Blob,
    range: Range<u64>,
    /// Equal hashes mean equal bytes, in either trace.
    pub hash: u128,
}

impl Slice {
    pub fn new(trace: &Trace, blob: &Blob, range: Range<u64>) -> Result<Self, Damage> {
        let mut parts = [range.start, range.end].map(u64::to_le_bytes).concat();
        if let Blob::Inline(bytes) = blob {
            parts.extend(bytes);
        }
        let size = Blob::BLOCK_SIZE as u64;
        for block in blob.blocks().take(range.end.div_ceil(size) as usize).skip((range.start / size) as usize) {
            parts.extend(trace.hash_of(block)?.to_le_bytes());
        }
        Ok(Self { blob: blob.clone(), range, hash: block_hash(&parts) })
    }

    pub fn whole(trace: &Trace, blob: &Blob) -> Result<Self, Damage> {
        Self::new(trace, blob, 0..blob.len())
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn read(&self, trace: &Trace) -> Result<Vec<u8>, Damage> {
        trace.read_part(&self.blob, self.range.clone())
    }
}

/// Memory that a call takes or leaves, or a kernel's scalar argument.
#[derive(Clone)]
pub(super) struct Content {
    /// The kernel's argument, with its name.
    pub arg: Option<(u32, Option<Text>)>,
    pub subject: BufferType,
    /// Where the bytes begin in their object.
    pub offset: u64,
    pub data: Slice,
    /// What was there before.
    pub before: Option<Slice>,
    /// The bytes of the object that nothing had written.
    pub unwritten: Ranges,
    /// For bytes that are read or copied, the launch that wrote all of them.
    pub writer: Option<Rc<Writer>>,
}

/// The argument of a launch through which some bytes were written.
pub(super) struct Writer {
    pub call: CallIndex,
    pub function: &'static Function,
    pub kernel: Option<Text>,
    pub arg: Option<(u32, Option<Text>)>,
}

impl Writer {
    pub fn place(&self) -> CallOrArgument<'_> {
        let arg = self.arg.as_ref().map(|(index, name)| (*index, name.as_deref()));
        CallOrArgument { call: self.call, function: self.function.name, kernel: self.kernel.as_deref(), arg }
    }
}

impl Content {
    pub fn new(subject: BufferType, data: Slice) -> Self {
        Self { arg: None, subject, offset: 0, data, before: None, unwritten: Ranges::default(), writer: None }
    }
}

pub(super) struct Step {
    pub index: CallIndex,
    pub thread: ThreadId,
    pub function: &'static Function,
    /// The kernel that it launches, or the first that is made of the program that it makes or builds.
    pub kernel: Option<Text>,
    /// How it ended; `None` if the trace stops too early to tell.
    pub status: Option<String>,
    pub arguments: Rc<Arguments>,
    /// A program's text or binary, or the files that a build includes, by name.
    pub texts: Vec<(Text, Text)>,
    pub scalars: Vec<Content>,
    /// The memory that a command reads.
    pub inputs: Vec<Content>,
    pub outputs: Vec<Content>,
    /// What a launch printed, if that was recorded, with its kernel.
    pub printed: Option<(Text, Option<Arc<KernelTypes>>)>,
    /// The call that made each object which it reaches, with the kernel's argument.
    pub objects: Vec<(Option<u32>, CallIndex)>,
    /// Whether another command may have written to its outputs meanwhile.
    pub is_overlapped: bool,
}

impl Step {
    pub fn is_launch(&self) -> bool {
        self.function.action == Action::Launch
    }

    pub fn place(&self) -> CallOrArgument<'_> {
        CallOrArgument { call: self.index, function: self.function.name, kernel: self.kernel.as_deref(), arg: None }
    }

    /// What two steps must share to stand for each other.
    pub fn key(&self) -> u64 {
        FxBuildHasher.hash_one((
            self.function.stands_for.filter(|_| !self.function.batches).unwrap_or(self.function).id,
            &self.kernel,
        ))
    }

    /// What two steps share if nothing about them differs.
    pub fn fingerprint(&self) -> u64 {
        let contents = self.scalars.iter().chain(&self.inputs).chain(&self.outputs);
        let hashes: Vec<_> = contents.map(|content| content.data.hash).collect();
        FxBuildHasher.hash_one((self.key(), &self.status, &self.arguments, &self.texts, hashes))
    }
}

/// The call's arguments, without handles, addresses, events and answers.
pub(super) fn plain_arguments(call: &Call) -> Arguments {
    if matches!(call.function.action, Action::MakeContext | Action::MakeShared | Action::MakeProgram | Action::Wait) {
        return Vec::new();
    }
    let shown = describe::arguments(call).into_iter().zip(call.function.params).zip(&call.args);
    let plain = shown.filter_map(|(((name, shown), param), value)| {
        let text = match param.role {
            _ if name.starts_with("num_") || name == "options" => return None,
            Role::ImageDesc => format!("{:?}", value.numbers().get(..9)?),
            Role::Pointer => format!("{} bytes into an allocation", value.pointers().first()?.offset),
            Role::Uint
            | Role::Int
            | Role::Size
            | Role::Bool
            | Role::Blocking
            | Role::Enum(_)
            | Role::Flags(_)
            | Role::Sizes(_)
            | Role::Triple
            | Role::Properties
            | Role::Partition
            | Role::Name
            | Role::Data(_)
            | Role::Color
            | Role::ImageFormat
            | Role::Region => format!("{shown:#}"),
            _ => return None,
        };
        Some((format!("`{name}`"), text))
    });
    plain.collect()
}
