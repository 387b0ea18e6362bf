//! Gives the memory before and after one call, as typed values.

mod npy;
mod picture;
mod values;

pub use crate::compat::extract::*;
pub use clreplay_model::argument_label;
pub use npy::write_npy;
pub use picture::{Picture, PictureError, picture};
pub use values::{ScalarValue, Statistics, Values, type_named};

use clreplay_format::{
    Access, Argument, Call, CallIndex, Contents, Damage, ImageShape, Kernel, Key, Layout, Moment, State, Text, Trace,
    Value,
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
    pub(crate) state: State,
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
        let mut arguments = self.state.kernel_of(&self.call).into_iter().flat_map(Kernel::arguments);
        let (_, argument) =
            arguments.find(|(at, _)| *at == index).ok_or_else(|| self.no_argument(&index.to_string()))?;
        let parameter = self.types.as_ref().and_then(|types| types.signature.parameters.get(index as usize));
        let is_value = parameter.is_some_and(|found| found.kind == clreplay_source::ParameterKind::Value);
        let Some(object) = argument.object().filter(|_| !is_value) else { return self.scalar(index, argument) };
        let no_contents = || Error::NoContents(index, "a sampler, a pipe, a queue or a released object");
        let whole = self.state.whole(object, false).ok_or_else(no_contents)?;
        let levels = self.state.memory(object).and_then(|memory| memory.levels());
        let image = levels.map(|levels| levels.first());
        let skipped = argument.value.pointers().first().map_or(0, |pointer| pointer.offset);
        let layout = match image {
            Some(shape) => shape.pitched(),
            None => Layout::linear(skipped, whole.layout.size().saturating_sub(skipped)),
        };
        let layout = layout.and_then(|layout| layout.shifted(whole.layout.span().start)).ok_or_else(no_contents)?;
        let subject = BufferType::argument(self.types.as_deref(), index as usize, image.as_ref());
        // Older traces hold only the first level.
        let all_levels = levels.filter(|levels| levels.count() > 1).and_then(|_| self.bytes(&whole, side).ok());
        let bytes = all_levels.map_or_else(|| self.bytes(&Access { layout, ..whole }, side), Ok)?;
        Ok(Values::new(bytes, subject.element().clone(), image))
    }

    /// The values of one level of an argument that is an image; `None` if it has no such level.
    pub fn level(&self, index: u32, number: u32, side: Side) -> Result<Option<Values>, Error> {
        let found = || {
            let object = self.state.kernel_of(&self.call)?.arguments().find(|(at, _)| *at == index)?.1.object()?;
            let whole = self.state.whole(object, false)?;
            let level = self.state.memory(object)?.levels()?.iter().nth(number as usize)?;
            let layout = level.shape.pitched()?.shifted(level.range.start)?.shifted(whole.layout.span().start)?;
            Some((Access { layout, ..whole }, level.shape))
        };
        let Some((access, shape)) = found() else { return Ok(None) };
        Ok(Some(Values::new(self.bytes(&access, side)?, BufferType::image(&shape).element().clone(), Some(shape))))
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

    fn bytes(&self, access: &Access, side: Side) -> Result<Vec<u8>, Error> {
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
        let known = if side == Side::Before { &self.before } else { &self.after };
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
