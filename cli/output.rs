//! Formats results for a terminal or for a script.

pub use crate::platform::shell::shell_word;

use clreplay_format::Text;
use serde::Serialize;
use serde_json::Value;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::Path;

/// Writes one JSON value on one line. Integers that a double cannot hold become strings.
pub fn json(out: &mut impl Write, value: &impl Serialize) -> anyhow::Result<()> {
    let mut value = serde_json::to_value(value)?;
    quote_large_integers(&mut value);
    Ok(writeln!(out, "{}", printable(value.to_string()))?)
}

/// JSON itself escapes only ASCII's control characters, and terminals obey others too.
fn printable(json: String) -> String {
    if json.is_ascii() {
        return json;
    }
    let escaped = |c: char| match c.is_ascii() || c.escape_debug().len() == 1 {
        true => c.to_string(),
        false => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    json.chars().map(escaped).collect()
}

fn quote_large_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.as_i128().is_some_and(|number| number.abs() > 1 << 53) => {
            *value = number.to_string().into();
        }
        Value::Array(items) => items.iter_mut().for_each(quote_large_integers),
        Value::Object(fields) => fields.values_mut().for_each(quote_large_integers),
        _ => {}
    }
}

/// A count with its noun: "1 launch", "2 launches".
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// A size, in the decimal units that `--max-size` takes.
pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// A path that is only named, fit for a terminal.
pub fn path(path: &Path) -> Text {
    path.as_os_str().as_encoded_bytes().into()
}

/// A word of a command that the user may paste into a shell.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    shell_word(word.as_ref().as_encoded_bytes())
}

/// The words, quoted for a shell.
pub fn command_line(words: &[Text]) -> String {
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

/// Whether the error only says that whatever read the output has closed the pipe, as `head` does.
pub fn reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
