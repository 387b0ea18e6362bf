//! Puts a command into the forms that `CreateProcess` takes.

use super::wide;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::windows::ffi::OsStrExt;
use std::process::Command;

const BACKSLASH: u16 = b'\\' as u16;
const QUOTE: u16 = b'"' as u16;

/// The program and its arguments, quoted so that the C runtime splits them again.
pub(super) fn command_line(command: &Command) -> Vec<u16> {
    let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).map(quoted).collect();
    [words.join(&u16::from(b' ')), vec![0]].concat()
}

/// Backslashes count double before a quote, and only there.
fn quoted(word: &OsStr) -> Vec<u16> {
    let (mut units, mut backslashes) = (vec![QUOTE], 0);
    for unit in word.encode_wide() {
        if unit == QUOTE {
            units.extend(std::iter::repeat_n(BACKSLASH, backslashes + 1));
        }
        backslashes = if unit == BACKSLASH { backslashes + 1 } else { 0 };
        units.push(unit);
    }
    units.extend(std::iter::repeat_n(BACKSLASH, backslashes).chain([QUOTE]));
    units
}

/// This process's variables with the command's changes, sorted by name in any letter case.
pub(super) fn environment(command: &Command) -> Vec<u16> {
    let own = std::env::vars_os().map(|(name, value)| (name, Some(value)));
    let changes = command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsStr::to_owned)));
    let by_name: BTreeMap<_, _> = own.chain(changes).map(|it| (it.0.to_ascii_uppercase(), it)).collect();
    let settings = by_name.into_values().filter_map(|(name, value)| Some(wide([name, value?].join(OsStr::new("=")))));
    settings.flatten().chain([0]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backslash_or_a_quote_stays_in_its_word() {
        let line = command_line(Command::new(r"C:\a b\c.exe").args(["", r"d\", r#"e\"f"#]));
        assert_eq!(line, wide(r#""C:\a b\c.exe" "" "d\\" "e\\\"f""#));
    }
}
