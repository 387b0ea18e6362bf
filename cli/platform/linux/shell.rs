//! Writes commands for a POSIX shell.

use clreplay_format::Text;
use std::path::PathBuf;

/// What stands between a suggested command and the advice that follows it.
pub const BEFORE_ADVICE: &str = " # ";

/// The command that unpacks the zip file that is named after it.
pub const UNZIP: &str = "unzip";

/// How a device is chosen in the command of [`run_exported`].
pub const CHOOSING_DEVICE: &str = "add `DEVICE=name`";

/// The command that builds and runs the exported program in a folder.
pub fn run_exported(folder: &[u8]) -> String {
    format!("make -C {} run", shell_word(folder))
}

/// The files that these arguments stand for. The shell has expanded their wildcards.
pub fn expanded(arguments: &[PathBuf]) -> Vec<PathBuf> {
    arguments.into()
}

/// One word of a command, whatever it holds.
pub fn shell_word(word: &[u8]) -> String {
    let shown = Text::from(word).to_string();
    if shown.as_bytes() != word {
        format!("$'{}'", word.escape_ascii())
    } else if !shown.is_empty() && shown.chars().all(|c| c.is_alphanumeric() || "%+,-./:=@_".contains(c)) {
        shown
    } else {
        format!("'{}'", shown.replace('\'', r"'\''"))
    }
}
