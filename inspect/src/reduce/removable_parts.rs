//! Finds and removes the parts of a source text that can go without unbalancing its braces.

use clreplay_source::{Lexeme, OutlineNode, ParsedProgram, lex};
use std::ops::Range;

/// What lies deeper than this goes with the block that holds it.
const MAX_DEPTH: usize = 32;

/// The source without its comments and empty lines.
pub(super) fn without_comments(text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    let (mut line, mut in_directive) = (0, false);
    // Some apps count a string's terminator in its length.
    for token in lex(text).filter(|token| text[token.span.clone()] != *b"\0") {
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
    let left = Vec::from_iter((0..text.len()).filter(|at| !gone[*at] || text[*at] == b'\n').map(|at| text[at]));
    let lines = left.split_inclusive(|byte| *byte == b'\n');
    lines.filter(|line| !line.trim_ascii().is_empty()).flatten().copied().collect()
}

/// The lines that can go alone: their brackets balance, and they do not end as the head of a loop or function does.
pub(super) fn whole_lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let lengths = text.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::len);
    lengths.scan(0, |start, len| Some(std::mem::replace(start, *start + len)..*start)).filter(|line| {
        let count = |wanted: u8| text[line.clone()].iter().filter(|byte| **byte == wanted).count();
        count(b'{') == count(b'}') && count(b'(') == count(b')') && !text[line.clone()].trim_ascii().ends_with(b")")
    })
}

/// Every declaration, statement, directive and conditional group, at every depth.
pub(super) fn pieces(text: &[u8], program: Option<&ParsedProgram>) -> Vec<OutlineNode> {
    let mut pieces = program.map(ParsedProgram::outline).unwrap_or_default();
    pieces.retain(|piece| !piece.span.is_empty() && piece.span.end <= text.len());
    let mut directives = directives(text);
    // A directive is one deeper than the innermost piece that holds it, which is sought within its top-level item.
    for directive in &mut directives {
        let earlier = pieces[..pieces.partition_point(|it| it.span.start < directive.span.start)].iter().rev();
        let mut within_item =
            earlier.scan(false, |is_past, it| (!std::mem::replace(is_past, it.depth == 0)).then_some(it));
        directive.depth = within_item.find(|it| directive.span.end <= it.span.end).map_or(0, |outer| outer.depth + 1);
    }
    pieces.append(&mut directives);
    pieces.retain(|piece| piece.depth < MAX_DEPTH);
    pieces.sort_by_key(|piece| piece.span.start);
    pieces
}

/// The directives, which the syntax tree does not have. A conditional group's body lies between `#if` and `#endif`.
fn directives(text: &[u8]) -> Vec<OutlineNode> {
    let (tokens, mut pieces, mut conditions) = (lex(text).collect::<Vec<Lexeme>>(), Vec::new(), Vec::new());
    for line in tokens.chunk_by(|_, next| !next.starts_line).filter(|line| text[line[0].span.clone()] == *b"#") {
        let span = line[0].span.start..line[line.len() - 1].span.end;
        match line.get(1).map_or(&b""[..], |name| &text[name.span.clone()]) {
            b"if" | b"ifdef" | b"ifndef" => conditions.push(span),
            b"endif" => {
                let Some(first) = conditions.pop() else { continue };
                pieces.push(OutlineNode { span: first.start..span.end, depth: 0, body: Some(first.end..span.start) });
            }
            b"else" | b"elif" => {}
            _ => pieces.push(OutlineNode { span, depth: 0, body: None }),
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed_pieces(text: &[u8]) -> Vec<OutlineNode> {
        pieces(text, ParsedProgram::parse(text, &Default::default()).ok().as_ref())
    }

    #[test]
    fn outlines_declarations_and_statements() {
        let text = b"#define N 2\ntypedef struct { int a; } S;\nvoid f() { for (;;) { g(); } if (a) b(); else c(); }\n";
        let at = |depth| {
            parsed_pieces(text)
                .into_iter()
                .filter(move |it| it.depth == depth)
                .map(|it| str::from_utf8(&text[it.span]).unwrap())
        };
        assert_eq!(at(0).map(|it| &it[..7]).collect::<Vec<_>>(), ["#define", "typedef", "void f("]);
        assert_eq!(at(1).collect::<Vec<_>>(), ["int a;", "for (;;) { g(); }", "if (a) b(); else c();"]);
    }

    #[test]
    fn outlines_macros_and_statements_that_do_not_compile() {
        let text = b"#define TWICE(x) x; x\nvoid f() {\n#define A 1\nTWICE(g(A)); what ? ; h();\n}\n";
        let inside = parsed_pieces(text).into_iter().filter(|it| it.depth == 1);
        let inside: Vec<_> = inside.map(|it| str::from_utf8(&text[it.span]).unwrap()).collect();
        assert_eq!(inside, ["#define A 1", "TWICE(g(A))", "TWICE(g(A));", "what ? ;", "h();"]);
    }

    #[test]
    fn drops_comments_but_keeps_directives_whole() {
        let text = b"/* a */\r\n#define A(x) \\\r\n  (x) // b\r\n\r\n  int y = A(1);\r\n";
        assert_eq!(without_comments(text), b"#define A(x) (x)\n  int y = A(1);\n");
    }
}
