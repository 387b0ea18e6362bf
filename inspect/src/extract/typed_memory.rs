//! Finds where the values of an argument or an object lie, without reading them.

use super::{CallState, Error};
use clreplay_format::{Access, CallIndex, ImageShape, Layout, Memory, MipLevels, ObjectId};
use clreplay_replay::compare::BufferType;
use clreplay_source::{ParameterKind, TypeLayout};

/// An object is no memory at a call.
#[derive(Debug, thiserror::Error)]
#[error("object {0} is no buffer, image or allocation that is alive at call {1}; `clreplay dump` shows their names")]
pub struct NoSuchObject(ObjectId, CallIndex);

/// All of a buffer or of one level of an image, or an allocation from a pointer on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TypedMemory {
    /// Its bytes.
    pub access: Access,
    /// The type of an element, which for an image is one channel.
    pub element: TypeLayout,
    /// The image that it is.
    pub image: Option<ImageShape>,
    /// That image's levels.
    pub levels: Option<MipLevels>,
    /// All the bytes of the object.
    pub whole: Access,
}

impl TypedMemory {
    /// `element` gives the type from the shape of the image, if it is one.
    fn new(
        object: ObjectId,
        memory: &Memory,
        skipped: u64,
        element: impl FnOnce(Option<&ImageShape>) -> BufferType,
    ) -> Option<Self> {
        let (levels, start) = (memory.levels(), memory.range.start);
        let (image, layout) = (levels.map(|levels| levels.first()), Layout::linear(start, memory.size())?);
        let whole = Access { object, owner: memory.owner, layout, writes: false, arg: None };
        let layout = match image {
            Some(shape) => shape.pitched(),
            None => Layout::linear(skipped, memory.size().saturating_sub(skipped)),
        };
        let access = Access { layout: layout?.shifted(start)?, ..whole };
        Some(Self { access, element: element(image.as_ref()).element().clone(), image, levels, whole })
    }

    /// Another level of the same image, if it has one with this number.
    pub fn level(&self, number: u32) -> Option<Self> {
        let level = self.levels?.iter().nth(number as usize)?;
        let layout = level.shape.pitched()?.shifted(level.range.start)?.shifted(self.whole.layout.span().start)?;
        Some(Self { access: Access { layout, ..self.whole }, image: Some(level.shape), ..self.clone() })
    }
}

impl CallState<'_> {
    /// The memory that an argument names; `None` if it is passed by value, or is local memory or a null pointer.
    pub fn argument_memory(&self, index: u32) -> Result<Option<TypedMemory>, Error> {
        let (argument, types) = (self.set_argument(index)?, self.types.as_deref());
        let parameter = types.and_then(|types| types.signature.parameters.get(index as usize));
        let is_value = parameter.is_some_and(|found| found.kind == ParameterKind::Value);
        let Some(object) = argument.object().filter(|_| !is_value) else { return Ok(None) };
        let skipped = argument.value.pointers().first().map_or(0, |pointer| pointer.offset);
        let element = |image: Option<&ImageShape>| BufferType::argument(types, index as usize, image);
        let found = self.state.memory(object).and_then(|memory| TypedMemory::new(object, memory, skipped, element));
        found.map(Some).ok_or(Error::NoContents(index, "a sampler, a pipe, a queue or a released object"))
    }

    /// A buffer, image or allocation that is alive at the call, or that it creates. Only an image has a type.
    pub fn object_memory(&self, object: ObjectId) -> Result<TypedMemory, NoSuchObject> {
        let created = || self.state.new_memory(&self.call, object).filter(|_| self.call.result() == Some(object));
        let memory = self.state.memory(object).cloned().or_else(created);
        let element = |image: Option<&ImageShape>| BufferType::argument(None, 0, image);
        memory.and_then(|it| TypedMemory::new(object, &it, 0, element)).ok_or(NoSuchObject(object, self.call.index))
    }
}
