//! One call, reduced to what another run of the app should repeat.

use crate::describe;
use clreplay_compare::{BufferType, KernelTypes};
use clreplay_format::{Action, Blob, Call, CallIndex, Damage, Function, Key, Ranges, Role, Text, ThreadId, Trace};
use clreplay_replay::suppress::CallOrArgument;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// Arguments by name, as they are shown.
pub(super) type NamedArguments = Vec<(String, String)>;

/// A program's text or binary, or the files that a build includes, by name.
pub(super) type Texts = Vec<(Text, Text)>;

/// Some bytes of a blob.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct HashedBytes {
    blob: Blob,
    range: Range<u64>,
    /// Equal hashes mean equal bytes, in either trace.
    pub hash: u128,
}

impl HashedBytes {
    pub fn new(trace: &Trace, blob: &Blob, range: Range<u64>) -> Result<Self, Damage> {
        let mut parts = [range.start, range.end].map(u64::to_le_bytes).concat();
        if let Blob::Inline(bytes) = blob {
            parts.extend(bytes);
        }
        let size = Blob::BLOCK_SIZE as u64;
        for block in blob.blocks().take(range.end.div_ceil(size) as usize).skip((range.start / size) as usize) {
            parts.extend(trace.hash_of(block)?.to_le_bytes());
        }
        Ok(Self { blob: blob.clone(), range, hash: clreplay_format::block_hash(&parts) })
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

/// Memory that a call reads or writes, or a kernel's scalar argument.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Operand {
    /// The kernel's argument, with its name.
    pub arg: Option<(u32, Option<Text>)>,
    #[serde(skip, default = "BufferType::bytes")]
    pub buffer_type: BufferType,
    /// Where the bytes begin in their object.
    pub offset: u64,
    pub data: HashedBytes,
    /// What was there before.
    pub before: Option<HashedBytes>,
    /// The bytes of the object that nothing had written.
    pub unwritten: Ranges,
    /// For bytes that are read or copied, the launch that wrote all of them.
    pub writer: Option<Rc<WritingLaunch>>,
}

/// The argument of a launch through which some bytes were written.
#[derive(Serialize, Deserialize)]
pub(super) struct WritingLaunch {
    pub call: CallIndex,
    #[serde(with = "by_id")]
    pub function: &'static Function,
    pub kernel: Option<Text>,
    pub arg: Option<(u32, Option<Text>)>,
}

impl WritingLaunch {
    pub fn place(&self) -> CallOrArgument<'_> {
        let arg = self.arg.as_ref().map(|(index, name)| (*index, name.as_deref()));
        CallOrArgument { call: self.call, function: self.function.name, kernel: self.kernel.as_deref(), arg }
    }
}

impl Operand {
    pub fn new(buffer_type: BufferType, data: HashedBytes) -> Self {
        Self { arg: None, buffer_type, offset: 0, data, before: None, unwritten: Ranges::default(), writer: None }
    }

    /// The bytes that nothing had written in either capture.
    pub fn unwritten_in_both(&self, other: &Self) -> Ranges {
        self.unwritten.iter().flat_map(|range| other.unwritten.within(range)).collect()
    }
}

/// The fields that are skipped, here and in an [`Operand`], are shared among calls. The store keeps them by number.
#[derive(Serialize, Deserialize)]
pub(super) struct DiffCall {
    pub index: CallIndex,
    pub thread: ThreadId,
    #[serde(with = "by_id")]
    pub function: &'static Function,
    /// The kernel that it launches, or the first that is made of the program that it makes or builds.
    pub kernel: Option<Text>,
    /// How it ended; `None` if the trace stops too early to tell.
    pub status: Option<String>,
    pub arguments: NamedArguments,
    pub texts: Texts,
    pub scalars: Vec<Operand>,
    /// The memory that a command reads.
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    /// What a launch printed, if that was recorded.
    pub printed: Option<Text>,
    /// The kernel that printed it, if its source is known.
    #[serde(skip)]
    pub printing_kernel: Option<Arc<KernelTypes>>,
    /// The call that made each object which it uses, with the kernel's argument.
    pub objects: Vec<(Option<u32>, CallIndex)>,
    /// Whether another command may have written to its outputs meanwhile.
    pub is_overlapped: bool,
    /// For a launch, where its kernel's code comes from.
    pub code: Option<KernelCode>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum KernelCode {
    /// A build within the capture, from source or IL.
    Fresh,
    /// A binary from outside the capture, which this call loaded.
    Cached(CallIndex),
}

impl DiffCall {
    pub fn is_launch(&self) -> bool {
        self.function.action == Action::Launch
    }

    pub fn place(&self) -> CallOrArgument<'_> {
        CallOrArgument { call: self.index, function: self.function.name, kernel: self.kernel.as_deref(), arg: None }
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        self.scalars.iter_mut().chain(&mut self.inputs).chain(&mut self.outputs)
    }

    /// What two calls share if nothing about them differs.
    pub fn fingerprint(&self) -> u64 {
        let operands = self.scalars.iter().chain(&self.inputs).chain(&self.outputs);
        let hashes: Vec<_> = operands.map(|operand| operand.data.hash).collect();
        FxBuildHasher.hash_one((
            pairing_key(self.function, &self.kernel),
            &self.status,
            &self.arguments,
            &self.texts,
            hashes,
        ))
    }
}

/// What two calls must share to be paired.
pub(super) fn pairing_key(function: &'static Function, kernel: &Option<Text>) -> u64 {
    let function = function.stands_for.filter(|_| !function.batches).unwrap_or(function);
    FxBuildHasher.hash_one((function.id, kernel))
}

/// Stores a function as its number.
mod by_id {
    use clreplay_format::{Function, FunctionId};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub fn serialize<S: Serializer>(function: &&Function, serializer: S) -> Result<S::Ok, S::Error> {
        function.id.serialize(serializer)
    }

    pub fn deserialize<'d, D: Deserializer<'d>>(deserializer: D) -> Result<&'static Function, D::Error> {
        Function::by_id(FunctionId::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("unknown function"))
    }
}

/// The call's arguments, without handles, addresses, events and answers.
pub(super) fn plain_arguments(call: &Call) -> NamedArguments {
    let has_other_handles =
        call.has_external_handle() || call.function.takes(Key::sema_props) || call.function.takes(Key::fd);
    if has_other_handles
        || matches!(call.function.action, Action::MakeContext | Action::MakeShared | Action::MakeProgram | Action::Wait)
    {
        return Vec::new();
    }
    let printable = describe::arguments(call).into_iter().zip(call.function.params).zip(&call.args);
    let plain = printable.filter_map(|(((name, printable), param), value)| {
        use Role::{Color, Data, Flags, ImageFormat, Name, Partition, Properties, Region, Size, Sizes, Triple};
        let is_numeric = param.role.is_narrow() || matches!(param.role, Size | Flags(_) | Sizes(_) | Triple | Region);
        let is_data = matches!(param.role, Properties | Partition | Name | Data(_) | Color | ImageFormat);
        let text = match param.role {
            _ if name.starts_with("num_") || param.key == Key::options => return None,
            Role::ImageDesc => format!("{:?}", value.numbers().get(..9)?),
            Role::Pointer => format!("{} bytes into an allocation", value.pointers().first()?.offset),
            _ => (is_numeric || is_data).then(|| format!("{printable:#}"))?,
        };
        Some((format!("`{name}`"), text))
    });
    plain.collect()
}
