//! The released names that the rest of the crate no longer uses.

use crate::{Blob, Call, Family, Function, Key, Kind, ObjectId, Position, Ranges, Value};

#[cfg(feature = "file")]
#[deprecated = "renamed to `Disposition`"]
pub use crate::order::Disposition as Fate;

/// The most parameters that any function has.
#[deprecated = "renamed to `MAX_PARAMS`"]
pub const MOST_PARAMS: usize = crate::MAX_PARAMS;

impl Family {
    /// The value as a C expression.
    #[deprecated = "renamed to `name_of`"]
    pub fn spell(self, value: u64) -> String {
        self.name_of(value)
    }
}

impl Blob {
    /// The most bytes that are kept inline.
    #[deprecated = "renamed to `MAX_INLINE`"]
    pub const MOST_INLINE: usize = Self::MAX_INLINE;
}

impl Ranges {
    /// Whether it shares a byte with `bounds`.
    #[deprecated = "renamed to `overlaps`"]
    pub fn meets(&self, bounds: std::ops::Range<u64>) -> bool {
        self.overlaps(bounds)
    }
}

#[cfg(feature = "file")]
impl crate::Access {
    /// The bytes of a mask of the owner that lie in this access, counted along its packed rows.
    #[deprecated = "use `Layout::pack`"]
    pub fn pack(&self, mask: &Ranges) -> Ranges {
        self.layout.pack(mask)
    }
}

#[cfg(feature = "file")]
impl crate::Program {
    /// The calls that make and build it under `id`.
    #[deprecated = "renamed to `calls_to_build`"]
    pub fn recipe(&self, id: ObjectId, context: ObjectId, state: &crate::State, next_id: &mut ObjectId) -> Vec<Call> {
        self.calls_to_build(id, context, state, next_id)
    }
}

fn key(function: &Function, name: &str) -> Option<Key> {
    function.params.iter().find(|param| param.name == name).map(|param| param.key)
}

impl Function {
    /// Where the parameter of this name stands.
    #[deprecated = "use `position_of`"]
    pub fn position(&self, name: &str) -> Option<Position> {
        self.position_of(key(self, name)?)
    }
}

impl Call {
    /// Whether it returned an error.
    #[deprecated = "renamed to `returned_error`"]
    pub fn was_refused(&self) -> bool {
        self.returned_error()
    }

    /// The events that the app learnt through it to be complete.
    #[deprecated = "renamed to `completed_events`"]
    pub fn awaits(&self) -> &[ObjectId] {
        self.completed_events()
    }

    /// Every object that it made.
    #[deprecated = "renamed to `created`"]
    pub fn makes(&self) -> impl Iterator<Item = (Kind, ObjectId)> {
        self.created()
    }

    /// A successful call that no app made, with the named arguments.
    #[deprecated = "use `synthetic`"]
    pub fn invent<'a>(function: &'static Function, args: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::synthetic(function, args.into_iter().filter_map(|(name, value)| Some((key(function, name)?, value))))
    }

    /// The same call to another function.
    #[deprecated = "renamed to `with_function`"]
    pub fn recast(&self, function: &'static Function) -> Self {
        self.with_function(function)
    }

    /// The argument of this name; `Null` if the function has none.
    #[deprecated = "use `get`"]
    pub fn arg(&self, name: &str) -> &Value {
        key(self.function, name).map_or(&Value::Null, |key| self.get(key))
    }

    /// Replaces the argument of this name, if the function has one.
    #[deprecated = "use `put`"]
    pub fn set(&mut self, name: &str, value: Value) {
        if let Some(key) = key(self.function, name) {
            self.put(key, value);
        }
    }
}
