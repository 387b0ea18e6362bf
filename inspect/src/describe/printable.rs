//! A value in the terms of an OpenCL programmer, for a terminal or for JSON.

use clreplay_format::{Kind, ObjectId, Text};
use serde::ser::{Serialize, Serializer};
use std::fmt::{self, Display, Write};

/// How much of a long value is displayed, unless the alternate form (`{:#}`) asks for all of it.
const MAX_TEXT: usize = 120;
const MAX_BYTES: usize = 32;
const MAX_ITEMS: usize = 16;

/// A value as a programmer would write it. It displays safely on one line of a terminal.
#[derive(Clone, Debug, PartialEq)]
pub enum Printable {
    /// A null pointer or handle.
    Null,
    /// An integer.
    Integer(i128),
    /// A floating-point number.
    Float(f64),
    /// A name that this crate made: a constant, flags, an object.
    Word(String),
    /// Text from the trace.
    Text(Text),
    /// Bytes of no known type.
    Bytes(Vec<u8>),
    /// This many bytes, which are not shown.
    Size(u64),
    /// An array.
    List(Vec<Printable>),
    /// A structure or a property list.
    Fields(Vec<(String, Printable)>),
}

impl Printable {
    /// An object's name, such as `queue3`.
    pub fn object(kind: Kind, id: ObjectId) -> Self {
        id.non_null().map_or(Self::Null, |id| Self::Word(format!("{}{id}", kind.name())))
    }

    pub(super) fn list<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> Self) -> Self {
        Self::List(items.into_iter().map(show).collect())
    }

    pub(super) fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Fields(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    pub(super) fn boolean(value: u64) -> Self {
        match value {
            0 => "CL_FALSE".into(),
            1 => "CL_TRUE".into(),
            other => other.into(),
        }
    }
}

/// The object that [`Printable::object`] gives this name. Its number alone will do.
pub fn object_named(name: &str) -> Option<ObjectId> {
    name.trim_start_matches(|c: char| c.is_ascii_lowercase()).parse().ok().map(ObjectId)
}

impl From<u64> for Printable {
    fn from(number: u64) -> Self {
        Self::Integer(number.into())
    }
}

impl From<&str> for Printable {
    fn from(word: &str) -> Self {
        Self::Word(word.to_owned())
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

impl Display for Printable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = f.alternate();
        let kept = |count: usize, max| if whole { count } else { count.min(max) };
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Word(word) => f.write_str(word),
            Self::Size(size) => write!(f, "<{size} bytes>"),
            Self::Text(text) => {
                let is_inside_character = |at: usize| text.get(at).is_some_and(|byte| byte & 0xC0 == 0x80);
                let end = (0..=kept(text.len(), MAX_TEXT)).rfind(|&at| !is_inside_character(at)).unwrap_or(0);
                let quoted = Text::from(&text[..end]).to_string().replace('"', "\\\"").replace('\t', "\\t");
                write!(f, "\"{quoted}\"")?;
                if end < text.len() { write!(f, "... ({} bytes)", text.len()) } else { Ok(()) }
            }
            Self::Bytes(bytes) => match kept(bytes.len(), MAX_BYTES) {
                all if all == bytes.len() => write!(f, "<{}>", hex(bytes)),
                some => write!(f, "<{} ... ({} bytes)>", hex(&bytes[..some]), bytes.len()),
            },
            Self::List(items) => {
                f.write_char('[')?;
                let kept = kept(items.len(), MAX_ITEMS);
                for (at, item) in items[..kept].iter().enumerate() {
                    f.write_str(if at == 0 { "" } else { ", " })?;
                    item.fmt(f)?;
                }
                if kept < items.len() { write!(f, ", ... ({} in all)]", items.len()) } else { f.write_char(']') }
            }
            Self::Fields(fields) => {
                f.write_char('{')?;
                for (at, (name, value)) in fields.iter().enumerate() {
                    write!(f, "{}{name}=", if at == 0 { "" } else { ", " })?;
                    value.fmt(f)?;
                }
                f.write_char('}')
            }
        }
    }
}

impl Serialize for Printable {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_none(),
            Self::Integer(number) if number.abs() <= 1 << 53 => to.serialize_i64(*number as i64),
            Self::Float(number) if number.is_finite() => to.serialize_f64(*number),
            Self::Integer(_) | Self::Float(_) | Self::Word(_) => to.collect_str(self),
            Self::Text(text) => to.serialize_str(&text.lossy()),
            Self::Bytes(bytes) => to.collect_map([("hex", hex(bytes))]),
            Self::Size(size) => to.collect_map([("bytes", size)]),
            Self::List(items) => to.collect_seq(items),
            Self::Fields(fields) => to.collect_map(fields.iter().map(|(name, value)| (name, value))),
        }
    }
}
