//! Gives the memory before and after one call, as typed values.

mod npy;
mod picture;
mod shape_guess;
mod typed_memory;
mod values;

pub use crate::compat::extract::*;
pub use clreplay_model::argument_label;
pub use npy::{NpyWriter, write_npy};
pub use picture::{Picture, PictureError, picture};
pub use typed_memory::{NoSuchObject, TypedMemory};
pub use values::{ScalarValue, Statistics, Values, type_named};

use clreplay_format::{
    Access, Argument, Call, CallIndex, Contents, Damage, ImageShape, Kernel, Key, Moment, State, Text, Trace, Value,
};
use clreplay_model::{KernelCache, KnownBytes, SeekIndex};
use clreplay_replay::compare::{BufferType, KernelTypes};
use std::sync::Arc;

/// Why there are no values to give.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The trace is shorter.
    #[error("{}", crate::NoSuchCall(*.0, *.1))]
    NoSuchCall(CallIndex, u64),
    /// The call is neither a launch nor a transfer.
    #[error("call {0} is {1}, which has no memory to show; find the launches with `clreplay dump --kernel NAME`")]
    NoMemory(CallIndex, &'static str),
    /// The kernel has no such argument.
    #[error("there is no argument `{0}`; the kernel has {1}")]
    NoSuchArgument(Text, String),
    /// The argument is local memory, a sampler, a pipe or a null pointer.
    #[error("argument {0} has no contents: it is {1}")]
    NoContents(u32, &'static str),
    /// The launch did not complete.
    #[error("call {0} did not complete, so there is no memory after it; use --before for the memory before it")]
    Unfinished(CallIndex),
    /// The trace lacks some of the bytes.
    #[error(
        "the trace does not hold that memory at call {0}; if it is a `host` trace, `clreplay trim --call {0}` makes a full one on a device"
    )]
    NotRecorded(CallIndex),
    /// There is no room for them.
    #[error("this machine has too little memory for the {0} bytes to extract")]
    TooLarge(u64),
    /// The trace cannot be read as far as is needed.
    #[error(transparent)]
    Damage(#[from] Damage),
}

/// Whether the memory before or after a command is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before it.
    Before,
    /// After it.
    After,
}

/// A launch or a transfer, with the memory before and after it.
pub struct CallState<'a> {
    trace: &'a Trace,
    /// The call.
    pub call: Call,
    /// The objects before it.
    pub state: State,
    /// The launch's arguments that are set, each with its name where that is known.
    pub arguments: Vec<(u32, Option<Text>)>,
    types: Option<Arc<KernelTypes>>,
    before: KnownBytes,
    after: KnownBytes,
}

impl<'a> CallState<'a> {
    /// Seeks to the call.
    pub fn at(trace: &'a Trace, index: CallIndex) -> Result<Self, Error> {
        let mut cursor = SeekIndex::open(trace).seek(index)?;
        let Some(call) = cursor.advance_to(index)?.map(|call| Call::clone(&call)) else {
            let damage = trace.damage().filter(Damage::loses_records);
            return Err(damage.map_or(Error::NoSuchCall(index, trace.summary().calls), Error::Damage));
        };
        let (state, before) = (cursor.state().clone(), cursor.checkpoint().bytes.clone());
        let mut after = before.clone();
        after.apply_outputs(&call, &state, trace.summary().origin.contents);
        let (mut kernels, kernel) = (KernelCache::recorded(trace), state.kernel_of(&call).filter(|_| call.is_launch()));
        let named = |kernel: &Kernel| kernel.arguments().map(|(at, _)| (at, kernels.name(kernel, at))).collect();
        let arguments = kernel.map(named).unwrap_or_default();
        let types = kernel.and_then(|kernel| kernels.of(kernel));
        Ok(Self { trace, call, state, arguments, types, before, after })
    }

    /// The argument that has this index or name.
    pub fn find(&self, wanted: &str) -> Result<u32, Error> {
        let is_wanted = |(index, name): &&(u32, Option<Text>)| {
            wanted.parse() == Ok(*index) || name.as_deref() == Some(wanted.as_bytes())
        };
        self.arguments.iter().find(is_wanted).map(|(index, _)| *index).ok_or_else(|| self.no_argument(wanted))
    }

    /// The values of an argument: all of a buffer or image, an allocation from the pointer on, or a scalar. The levels
    /// of a mipmapped image follow one another in one flat array.
    pub fn argument(&self, index: u32, side: Side) -> Result<Values, Error> {
        match self.argument_memory(index)? {
            Some(memory) => self.all_levels(&memory, side),
            None => self.scalar(index, self.set_argument(index)?),
        }
    }

    /// The values of one level of an argument that is an image; `None` if it has no such level.
    pub fn level(&self, index: u32, number: u32, side: Side) -> Result<Option<Values>, Error> {
        let level = self.argument_memory(index).ok().flatten().and_then(|memory| memory.level(number));
        level.map(|level| self.values(&level, side)).transpose()
    }

    /// The values of a buffer, an allocation, or one level of an image.
    pub fn values(&self, memory: &TypedMemory, side: Side) -> Result<Values, Error> {
        Ok(Values::new(self.bytes(&memory.access, side)?, memory.element.clone(), memory.image))
    }

    fn all_levels(&self, memory: &TypedMemory, side: Side) -> Result<Values, Error> {
        // Older traces hold only the first level.
        match memory.levels.filter(|levels| levels.count() > 1).and_then(|_| self.bytes(&memory.whole, side).ok()) {
            Some(bytes) => Ok(Values::new(bytes, memory.element.clone(), memory.image)),
            None => self.values(memory, side),
        }
    }

    /// The bytes that a read, write, map, copy or fill moves, at its destination if that is an object.
    pub fn transferred(&self, side: Side) -> Result<Values, Error> {
        let access = self.state.accesses(&self.call).pop().filter(|_| !self.call.is_launch());
        let access = access.ok_or(Error::NoMemory(self.call.index, self.call.function.name))?;
        let region = self.call.get(Key::region).numbers().try_into().ok();
        let image = self.state.memory(access.object).and_then(|memory| memory.image());
        let image = image.zip(region).map(|(shape, extent)| ImageShape { extent, ..shape });
        let subject = BufferType::argument(None, 0, image.as_ref());
        Ok(Values::new(self.bytes(&access, side)?, subject.element().clone(), image))
    }

    fn set_argument(&self, index: u32) -> Result<&Argument, Error> {
        let argument = self.state.kernel_of(&self.call).and_then(|kernel| kernel.argument(index));
        argument.ok_or_else(|| self.no_argument(&index.to_string()))
    }

    fn no_argument(&self, wanted: &str) -> Error {
        if !self.call.is_launch() {
            return Error::NoMemory(self.call.index, self.call.function.name);
        }
        let labels: Vec<_> = self.arguments.iter().map(|(index, name)| argument_label(*index, name.as_ref())).collect();
        Error::NoSuchArgument(wanted.into(), if labels.is_empty() { "none".into() } else { labels.join(", ") })
    }

    fn scalar(&self, index: u32, argument: &Argument) -> Result<Values, Error> {
        let bytes = match &argument.value {
            Value::Bytes(bytes) => bytes.to_vec(),
            Value::Either(word, _) => word.to_le_bytes().to_vec(),
            Value::Null => return Err(Error::NoContents(index, "local memory or a null pointer")),
            _ => return Err(Error::NoContents(index, "a null pointer, or one into the app's own memory")),
        };
        let subject = BufferType::argument(self.types.as_deref(), index as usize, None);
        Ok(Values::new(bytes, subject.element().clone(), None))
    }

    /// What the trace holds of every object.
    pub fn known_bytes(&self, side: Side) -> Result<&KnownBytes, Error> {
        let has_results = self.call.snapshots().any(|snapshot| snapshot.moment == Moment::After);
        let has_failed =
            self.call.failure().is_some() || clreplay_model::gaps::is_unfinished(&self.call, self.trace.summary());
        if side == Side::After && has_failed && !has_results {
            return Err(Error::Unfinished(self.call.index));
        }
        let is_cut = !self.trace.is_complete() && self.trace.summary().origin.contents == Contents::Full;
        // A trace that was cut may have lost the launch's results, and the older bytes must not pass for them.
        if side == Side::After && self.call.is_launch() && !has_results && is_cut {
            return Err(Error::NotRecorded(self.call.index));
        }
        Ok(if side == Side::Before { &self.before } else { &self.after })
    }

    fn bytes(&self, access: &Access, side: Side) -> Result<Vec<u8>, Error> {
        let known = self.known_bytes(side)?;
        let (mut bytes, size) = (Vec::new(), access.layout.size());
        for row in access.layout.rows() {
            let pieces: Vec<_> = known.slices(access.owner, row.clone()).collect();
            if pieces.iter().map(|piece| piece.range.end - piece.range.start).sum::<u64>() != row.end - row.start {
                return Err(Error::NotRecorded(self.call.index));
            }
            bytes.try_reserve_exact(size as usize - bytes.len()).map_err(|_| Error::TooLarge(size))?;
            for piece in pieces {
                let start = bytes.len();
                bytes.resize(start + (piece.range.end - piece.range.start) as usize, 0);
                piece.read_into(self.trace, piece.range.start, &mut bytes[start..])?;
            }
        }
        Ok(bytes)
    }
}
