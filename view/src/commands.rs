//! Writes the commands that give the same answers as the page.

use std::path::PathBuf;

pub struct Commands {
    /// The trace's file, as the user named it.
    pub path: PathBuf,
    pub shell_word: fn(&[u8]) -> String,
}

impl Commands {
    pub fn quoted(&self, word: &str) -> String {
        (self.shell_word)(word.as_bytes())
    }

    /// The command line that runs a subcommand on this trace.
    pub fn line(&self, subcommand: &str, words: &[String]) -> String {
        let path = self.path.as_os_str().as_encoded_bytes();
        let path = [if path.starts_with(b"-") { &b"./"[..] } else { b"" }, path].concat();
        let words = [&path[..]].into_iter().chain(words.iter().map(|word| word.as_bytes()));
        format!("clreplay {subcommand} {}", Vec::from_iter(words.map(self.shell_word)).join(" "))
    }
}

/// A flag with its value, if there is one.
pub fn flag(name: &str, value: Option<impl ToString>) -> Vec<String> {
    value.map(|value| vec![name.into(), value.to_string()]).unwrap_or_default()
}
