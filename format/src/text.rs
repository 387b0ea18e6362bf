//! Bytes that are usually text.

use serde::{Deserialize, Serialize};
use std::fmt::{self, Write};

/// A name, path, option string or log, as the app or driver gave it: not necessarily UTF-8.
///
/// It displays safely on one line of a terminal: control characters, direction overrides and bytes that are not UTF-8
/// come out as escapes.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Text(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl Text {
    /// The bytes up to the first zero, as in a query's answer.
    pub fn until_zero(bytes: &[u8]) -> Self {
        Self::from(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
    }

    /// The text unescaped, for JSON and other outputs that do their own escaping.
    pub fn lossy(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }

    /// Its lines, without their endings.
    pub fn lines(&self) -> impl Iterator<Item = Text> {
        self.0.split_inclusive(|&byte| byte == b'\n').map(|line| Self::from(line.trim_ascii_end()))
    }
}

impl std::ops::Deref for Text {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                if (c.is_control() && c != '\t') || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}') {
                    write!(f, "{}", c.escape_default())?;
                } else {
                    f.write_char(c)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_stay_text() {
        let text = Text(b"a\x1b[2J\xff\n\xc2\x9b\xd0\xb6".to_vec());
        assert_eq!(text.to_string(), "a\\u{1b}[2J\\xff\\n\\u{9b}ж");
    }
}
