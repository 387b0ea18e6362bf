//! Prepares the source that a debugger builds and shows: one file, with no renumbered lines.

use clreplay_source::{Lexeme, lex};
use std::ops::Range;

/// A flattened source without its `#line` directives. A source with no includes keeps its own numbers.
pub(super) fn of(text: &[u8]) -> Vec<u8> {
    let is_directive = |line: &&[u8]| {
        let words: Vec<_> = lex(line).take(2).map(|word| word.spelling(line)).collect();
        words == [&b"#"[..], b"line"]
    };
    text.split_inclusive(|byte| *byte == b'\n').filter(|line| !is_directive(line)).flatten().copied().collect()
}

/// Where a function's body begins.
pub(super) struct FunctionBody {
    pub brace: Lexeme,
    /// The lines from the function's name up to its first statement.
    pub head: Range<u32>,
}

/// Each definition of a function. There can be several under conditions, and none if a macro defines it.
pub(super) fn bodies(text: &[u8], name: &[u8]) -> Vec<FunctionBody> {
    let words: Vec<_> = lex(text).collect();
    let is = |at: usize, wanted: &[u8]| words.get(at).is_some_and(|word| *word.spelling(text) == *wanted);
    let after_parameters = |at: usize| {
        let mut depth = 0;
        (at + 1..words.len()).find(|&next| {
            depth += i64::from(is(next, b"(")) - i64::from(is(next, b")"));
            depth <= 0
        })
    };
    let body = |at: usize| {
        let close = after_parameters(at).filter(|close| is(close + 1, b"{"))?;
        let is_in_directive = is(words[..=close].iter().rposition(|word| word.starts_line)?, b"#");
        let head = words[at].line..words.get(close + 2)?.line;
        (!is_in_directive).then(|| FunctionBody { brace: words[close + 1].clone(), head })
    };
    (0..words.len()).filter(|at| is(*at, name) && is(at + 1, b"(")).filter_map(body).collect()
}
