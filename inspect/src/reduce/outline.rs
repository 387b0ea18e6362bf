//! Finds the pieces of a source that can go without unbalancing it.

use clreplay_source::{Lexeme, lex};
use std::ops::Range;

/// Blocks nest no deeper than this in the outline. What is deeper goes with the block that holds it.
const DEEPEST: usize = 32;

/// A declaration, statement, directive or conditional group.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Piece {
    pub span: Range<usize>,
    /// How many blocks lie round it.
    pub depth: usize,
    /// What lies between its braces, or between `#if` and `#endif`.
    pub body: Option<Range<usize>>,
}

/// A piece whose end has not come yet.
#[derive(Default)]
struct Open {
    start: Option<usize>,
    body: Option<Range<usize>>,
    parentheses: usize,
}

/// The source without its comments and empty lines.
pub(super) fn without_comments(text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    let (mut line, mut in_directive) = (0, false);
    for token in lex(text) {
        in_directive = if token.starts_line { &text[token.span.clone()] == b"#" } else { in_directive };
        if token.starts_line || (token.line != line && !in_directive) {
            let before = text[..token.span.start].iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t'));
            plain.extend((!plain.is_empty()).then_some(b'\n').iter().chain(before));
        } else if token.spaced {
            plain.push(b' ');
        }
        plain.extend(&*token.spelling(text));
        line = token.line;
    }
    plain.push(b'\n');
    plain
}

/// The source without these spans, and without the lines that this leaves empty.
pub(super) fn without(text: &[u8], spans: impl IntoIterator<Item = Range<usize>>) -> Vec<u8> {
    let mut gone = vec![false; text.len()];
    spans.into_iter().for_each(|span| gone[span].fill(true));
    let left: Vec<u8> =
        text.iter().zip(gone).filter(|(byte, gone)| !gone || **byte == b'\n').map(|(byte, _)| *byte).collect();
    left.split_inclusive(|byte| *byte == b'\n')
        .filter(|line| !line.trim_ascii().is_empty())
        .flatten()
        .copied()
        .collect()
}

pub(super) fn lines(text: &[u8]) -> Vec<Range<usize>> {
    let lengths = text.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::len);
    lengths.scan(0, |start, len| Some(std::mem::replace(start, *start + len)..*start)).collect()
}

/// Every piece, at every depth.
pub(super) fn pieces(text: &[u8]) -> Vec<Piece> {
    let tokens: Vec<Lexeme> = lex(text).collect();
    let word = |at: usize| tokens.get(at).map_or(&b""[..], |token| &text[token.span.clone()]);
    let (mut pieces, mut open, mut conditions, mut at) = (Vec::new(), vec![Open::default()], Vec::new(), 0);
    while at < tokens.len() {
        let (span, depth) = (tokens[at].span.clone(), open.len() - 1);
        if tokens[at].starts_line && word(at) == b"#" {
            let name = word(at + 1);
            at += 1 + tokens[at + 1..].iter().take_while(|token| !token.starts_line).count();
            let line = span.start..tokens[at - 1].span.end;
            match name {
                b"if" | b"ifdef" | b"ifndef" => conditions.push(line),
                b"endif" => pieces.extend(conditions.pop().map(|first| Piece {
                    span: first.start..line.end,
                    depth,
                    body: Some(first.end..line.start),
                })),
                b"else" | b"elif" => {}
                _ => pieces.push(Piece { span: line, depth, body: None }),
            }
            continue;
        }
        let closes = word(at) == b"}" && depth > 0;
        open.truncate(open.len() - usize::from(closes));
        let depth = open.len() - 1;
        let current = &mut open[depth];
        let start = *current.start.get_or_insert(span.start);
        let ends = match word(at) {
            b"(" => {
                current.parentheses += 1;
                false
            }
            b")" => {
                current.parentheses = current.parentheses.saturating_sub(1);
                false
            }
            b"{" => {
                current.body.get_or_insert(span.end..span.end);
                false
            }
            b"}" => {
                current.body.iter_mut().filter(|body| body.start == body.end).for_each(|body| body.end = span.start);
                // A type, an initialiser or a `do` goes on to its semicolon.
                let goes_on = [&b"struct"[..], b"typedef", b"union", b"enum", b"do "]
                    .iter()
                    .any(|lead| text[start..].starts_with(lead));
                !goes_on && !matches!(word(at + 1), b";" | b",")
            }
            word => word == b";",
        };
        if ends && current.parentheses == 0 && word(at + 1) != b"else" {
            pieces.extend((depth < DEEPEST).then(|| Piece {
                span: start..span.end,
                depth,
                body: current.body.clone(),
            }));
            *current = Open::default();
        }
        if word(at) == b"{" {
            open.push(Open::default());
        }
        at += 1;
    }
    pieces.sort_by_key(|piece| piece.span.start);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outlines_declarations_and_statements() {
        let text = b"#define N 2\ntypedef struct { int a; } S;\nvoid f() { for (;;) { g(); } if (a) b(); else c(); }\n";
        let at = |depth| {
            pieces(text)
                .into_iter()
                .filter(move |it| it.depth == depth)
                .map(|it| str::from_utf8(&text[it.span]).unwrap())
        };
        assert_eq!(at(0).map(|it| &it[..7]).collect::<Vec<_>>(), ["#define", "typedef", "void f("]);
        assert_eq!(at(1).collect::<Vec<_>>(), ["int a;", "for (;;) { g(); }", "if (a) b(); else c();"]);
    }

    #[test]
    fn drops_comments_but_keeps_directives_whole() {
        let text = b"/* a */\r\n#define A(x) \\\r\n  (x) // b\r\n\r\n  int y = A(1);\r\n";
        assert_eq!(without_comments(text), b"#define A(x) (x)\n  int y = A(1);\n");
    }
}
