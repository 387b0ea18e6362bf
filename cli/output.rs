//! Writes results to standard output.

use serde::Serialize;
use serde_json::Value;
use std::io::{self, Write};

/// Writes one JSON value on one line. Integers that a double cannot hold become strings.
pub fn json(out: &mut impl Write, value: &impl Serialize) -> anyhow::Result<()> {
    let mut value = serde_json::to_value(value)?;
    quote_large_integers(&mut value);
    Ok(writeln!(out, "{value}")?)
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

/// A word of a command that the user may paste into a shell.
pub fn quoted(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = clreplay_format::Text::from(word.as_ref().as_encoded_bytes()).to_string();
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+./:=@,".contains(c));
    if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Whether the error only says that whatever read the output has had enough, as `head` does.
pub fn reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
