//! Writes commands that both cmd and PowerShell take.

use clreplay_format::Text;
use std::path::PathBuf;

/// What stands between a suggested command and the advice that follows it. The two shells share no comment.
pub const BEFORE_ADVICE: &str = "\n      ";

/// The command that unpacks the zip file that is named after it.
pub const UNZIP: &str = "cmake -E tar xf";

/// How a device is chosen in the command of [`run_exported`].
pub const CHOOSING_DEVICE: &str = "put `-DDEVICE=name` before `-P`";

/// The command that builds and runs the exported program in a folder.
pub fn run_exported(folder: &[u8]) -> String {
    let slash: &[u8] = if folder.ends_with(b"\\") || folder.ends_with(b"/") { b"" } else { b"/" };
    format!("cmake -P {}", shell_word(&[folder, slash, b"run.cmake"].concat()))
}

/// The files that these arguments stand for. Neither shell expands wildcards, and no file's name holds one.
pub fn expanded(arguments: &[PathBuf]) -> Vec<PathBuf> {
    let options = glob::MatchOptions { case_sensitive: false, ..Default::default() };
    let matches = |argument: &PathBuf| {
        let pattern = argument.to_str().filter(|text| !argument.exists() && text.contains(['*', '?']))?;
        let files = Vec::from_iter(glob::glob_with(&pattern.replace('[', "[[]"), options).ok()?.flatten());
        (!files.is_empty()).then_some(files)
    };
    arguments.iter().flat_map(|argument| matches(argument).unwrap_or_else(|| vec![argument.clone()])).collect()
}

/// One word of a command, whatever it holds.
///
/// Double quotes are the only ones that both shells know, and they have no escape in common. So a character that either
/// would still obey becomes `?`, which no file's name holds.
pub fn shell_word(word: &[u8]) -> String {
    let shown = Text::from(word).to_string();
    let is_plain = |c: char| c.is_alphanumeric() || r"+-./:\_".contains(c);
    // PowerShell splits a word that begins with a dash at a dot or a colon.
    let is_split = shown.starts_with('-') && shown.contains(['.', ':']);
    if !shown.is_empty() && shown.chars().all(is_plain) && !is_split && shown != "--" {
        return shown;
    }
    let kept = shown.char_indices().map(|(at, c)| if is_obeyed(c, &shown[at + c.len_utf8()..]) { '?' } else { c });
    // Backslashes before the closing quote would escape it.
    let last_backslashes = &shown[shown.trim_end_matches('\\').len()..];
    format!("\"{}{last_backslashes}\"", String::from_iter(kept))
}

/// Whether a shell gives this character a meaning within double quotes, where `after` follows it.
fn is_obeyed(c: char, after: &str) -> bool {
    let next = after.chars().next().unwrap_or(' ');
    match c {
        '"' | '“' | '”' | '„' | '`' | '\t' => true,
        '$' | '!' => !matches!(next, ' ' | '.' | '\\'),
        // Such as `%20`, which at a prompt is no variable.
        '%' => !matches!(next, ' ' | '.' | '\\' | '0'..='9'),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::shell_word;

    #[test]
    fn a_word_stays_one_word_and_runs_nothing() {
        for (word, written) in [
            (r"C:\程序\a.cltrace", r"C:\程序\a.cltrace"),
            (r"a b & c's (1)\", r#""a b & c's (1)\\""#),
            ("-cl-std=CL2.0", r#""-cl-std=CL2.0""#),
            ("1,2,3", r#""1,2,3""#),
            (r"\\host\c$\100% a%20b!", r#""\\host\c$\100% a%20b!""#),
            ("\" & calc & ”$(calc)`%PATH%x !a!b\n", r#""? & calc & ??(calc)??PATH?x ?a?b\n""#),
        ] {
            assert_eq!(shell_word(word.as_bytes()), written);
        }
    }
}
