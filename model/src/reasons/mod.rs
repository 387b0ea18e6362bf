//! Every reason that clreplay gives for a result: its code, its data and its sentence.
//!
//! A code is part of the JSON, and never changes. A sentence may be reworded. Neither is escaped.

use clreplay_format::CallIndex;
use serde::{Deserialize, Serialize};

/// Defines an enum from lines of `"CODE" VARIANT(FIELD: TYPE, ...) => "SENTENCE", ARGUMENTS;`.
macro_rules! reasons {
    ($(#[$doc:meta])* $name:ident {
        $($code:literal $variant:ident $(($($field:ident: $type:ty),*))? => $sentence:literal $(, $argument:expr)*;)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum $name { $(#[doc = concat!("`", $code, "`.")] $variant $(($($type),*))?),* }

        impl $name {
            pub(super) const ALL: &[(&str, &str)] = &[$(($code, $sentence)),*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self { $(Self::$variant $(($($field),*))? => write!(f, $sentence $(, $argument)*)),* }
            }
        }

        impl From<$name> for super::Reason {
            fn from(reason: $name) -> Self {
                let code = match reason { $($name::$variant { .. } => $code),* };
                Self { code: code.into(), sentence: reason.to_string() }
            }
        }
    };
}

macro_rules! families {
    ($($module:ident::$name:ident,)*) => {
        $(pub use $module::$name;)*

        /// Every code, with the pattern of its sentence.
        pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
            [$($name::ALL),*].into_iter().flatten().copied()
        }
    };
}

mod gap;

families! {
    gap::Gap,
}

/// Any reason, as it crosses from a worker or goes into a result. Only the enums of this module make one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reason {
    /// Its stable name.
    pub code: String,
    /// What the user reads.
    #[serde(rename = "reason")]
    pub sentence: String,
}

impl Reason {
    /// TODO: each use of this becomes a variant of an enum.
    pub fn todo(sentence: impl Into<String>) -> Self {
        Self { code: "todo".into(), sentence: sentence.into() }
    }

    /// The same reason, about one part of its subject, such as an argument or one of two traces.
    pub fn about(self, part: impl std::fmt::Display) -> Self {
        Self { sentence: format!("{part}: {}", self.sentence), ..self }
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.sentence.fmt(f)
    }
}

/// Something that was not run, not compared, or changed to suit the device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// The first call that it concerns.
    pub call: Option<CallIndex>,
    /// What, and why.
    pub reason: String,
    /// The reason's stable name.
    #[serde(default)]
    pub code: String,
}

impl Note {
    /// A note on one call, or with `None` on the whole trace.
    pub fn new(call: impl Into<Option<CallIndex>>, reason: impl Into<Reason>) -> Self {
        let Reason { code, sentence } = reason.into();
        Self { call: call.into(), reason: sentence, code }
    }
}

impl From<Note> for Reason {
    fn from(note: Note) -> Self {
        Self { code: note.code, sentence: note.reason }
    }
}
