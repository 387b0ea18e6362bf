//! The released names that the rest of the crate no longer uses.

use crate::{Call, Function, Key, Position, Value};

#[cfg(feature = "file")]
#[deprecated = "renamed to `Disposition`"]
pub use crate::order::Disposition as Fate;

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
