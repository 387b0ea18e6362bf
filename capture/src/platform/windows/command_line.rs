//! Splits a command line into words, as the C runtime does.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;

fn is_blank(unit: u16) -> bool {
    unit == u16::from(b' ') || unit == u16::from(b'\t')
}

/// Each word, with where it begins in the line.
pub fn split(line: &[u16]) -> Vec<(usize, OsString)> {
    let (mut words, mut at) = (Vec::new(), 0);
    while let Some(start) = (at..line.len()).find(|at| !is_blank(line[*at])) {
        // In the program's name, a backslash is only a separator.
        let (word, length) = first_word(&line[start..], !words.is_empty());
        words.push((start, OsString::from_wide(&word)));
        at = start + length;
    }
    words
}

fn first_word(text: &[u16], has_escapes: bool) -> (Vec<u16>, usize) {
    let (mut word, mut rest, mut is_quoted) = (Vec::new(), text, false);
    loop {
        let backslashes = rest.iter().take_while(|unit| has_escapes && **unit == BACKSLASH).count();
        rest = match rest {
            _ if backslashes > 0 && rest.get(backslashes) == Some(&QUOTE) => {
                word.extend(&rest[..backslashes / 2]);
                word.extend((backslashes % 2 == 1).then_some(QUOTE));
                &rest[backslashes + backslashes % 2..]
            }
            [QUOTE, QUOTE, after @ ..] if is_quoted && has_escapes => {
                word.push(QUOTE);
                after
            }
            [QUOTE, after @ ..] => {
                is_quoted = !is_quoted;
                after
            }
            [unit, after @ ..] if is_quoted || !is_blank(*unit) => {
                word.push(*unit);
                after
            }
            _ => return (word, text.len() - rest.len()),
        };
    }
}

#[cfg(test)]
mod tests {
    fn split(line: &str) -> Vec<(usize, String)> {
        let words = super::split(&line.encode_utf16().collect::<Vec<_>>());
        words.into_iter().map(|(start, word)| (start, word.into_string().unwrap())).collect()
    }

    #[test]
    fn words_are_those_that_a_c_program_gets() {
        let words = |line| split(line).into_iter().map(|it| it.1).collect::<Vec<_>>();
        assert_eq!(words(r#""C:\a b\"app  "" a"b c"d"#), [r"C:\a b\app", "", "ab cd"]);
        assert_eq!(
            words(r#"app a\\\b a\\\"b "c\\" "d""e" "f g"#),
            ["app", r"a\\\b", r#"a\"b"#, r"c\", r#"d"e"#, "f g"]
        );
        assert_eq!(split("app\t \"é é\" b "), [(0, "app".into()), (5, "é é".into()), (11, "b".into())]);
    }
}
