//! Writes warnings and errors to standard error.

use clreplay_format::Text;
use std::fmt::Display;
use std::io::{self, Write};

/// Writes a message after "clreplay:". Control characters in it are escaped.
pub fn say(message: impl Display) {
    pass_on(&format!("clreplay: {message}").into());
}

pub fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// Writes lines as they are, escaped. Standard error may be closed or broken, which must not stop the command.
pub fn pass_on(text: &Text) {
    let lines: Vec<_> = text.lines().map(|line| line.to_string()).collect();
    _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}
