//! Text that is inserted between the tokens of a source, which otherwise stays byte for byte as it is.

use crate::program::ParsedProgram;
use std::collections::BTreeMap;
use std::ops::Range;

/// The longest text that is kept to show a statement or an operand.
const MAX_SHOWN: usize = 240;

/// What is inserted between two tokens.
#[derive(Default)]
struct Gap {
    /// What follows the first token, each with the number of tokens that it goes around.
    after: Vec<(usize, String)>,
    /// What precedes the second, likewise.
    before: Vec<(usize, String)>,
}

pub(super) struct Insertions<'a> {
    program: &'a ParsedProgram,
    source: &'a [u8],
    /// By the index of the token that follows the gap.
    gaps: BTreeMap<usize, Gap>,
}

impl<'a> Insertions<'a> {
    pub fn new(program: &'a ParsedProgram, source: &'a [u8]) -> Self {
        Self { program, source, gaps: BTreeMap::new() }
    }

    /// The bytes between a token and the one before it, unless one macro call makes both.
    fn gap(&self, token: usize) -> Option<Range<usize>> {
        let bytes = |at: usize| self.program.tokens.get(at).map(|it| it.origin.bytes.map(|byte| byte as usize));
        let start = token.checked_sub(1).and_then(bytes).map_or(0, |previous| previous[1]);
        let end = bytes(token).map_or(self.source.len(), |next| next[0]);
        (start <= end && end <= self.source.len()).then_some(start..end)
    }

    /// Whether text can be inserted before this token.
    pub fn is_boundary(&self, token: usize) -> bool {
        self.gap(token).is_some()
    }

    pub fn can_wrap(&self, tokens: &Range<usize>) -> bool {
        self.is_boundary(tokens.start) && self.is_boundary(tokens.end)
    }

    /// Inserts text before a token, and before whatever was inserted there earlier.
    pub fn before(&mut self, token: usize, text: String) {
        self.gaps.entry(token).or_default().before.push((usize::MAX, text));
    }

    /// Puts text around some tokens, and around whatever was put around the same ones before.
    pub fn wrap(&mut self, tokens: &Range<usize>, before: String, after: &str) {
        self.gaps.entry(tokens.start).or_default().before.push((tokens.len(), before));
        self.gaps.entry(tokens.end).or_default().after.push((tokens.len(), after.into()));
    }

    /// Some tokens as code that needs no macro.
    pub fn code(&self, tokens: &Range<usize>) -> String {
        Vec::from_iter(tokens.clone().map(|at| String::from_utf8_lossy(self.program.text(at)))).join(" ")
    }

    /// Some tokens as the app wrote them, if that text makes just those tokens and holds no directive.
    pub fn written(&self, tokens: &Range<usize>) -> Option<&'a str> {
        let bytes = self.source.get(self.gap(tokens.start)?.end..self.gap(tokens.end)?.start)?;
        str::from_utf8(bytes).ok().filter(|text| !text.contains('#'))
    }

    /// Some tokens for people to read: on one line, with no comments, and with the macros that the app wrote.
    pub fn shown(&self, tokens: &Range<usize>) -> String {
        let words: Vec<_> = match self.written(tokens).map(str::as_bytes) {
            Some(text) => crate::lex(text).map(|word| (word.spelling(text).into_owned(), word.spaced)).collect(),
            None => tokens.clone().map(|at| (self.program.text(at).to_vec(), self.program.tokens[at].spaced)).collect(),
        };
        let mut text = Vec::new();
        for (word, spaced) in words.into_iter().take(MAX_SHOWN) {
            text.extend((spaced && !text.is_empty()).then_some(b' '));
            text.extend(word);
        }
        let text = String::from_utf8_lossy(&text);
        text.char_indices().nth(MAX_SHOWN).map_or(text.to_string(), |(end, _)| format!("{} …", &text[..end]))
    }

    /// The source with all insertions.
    pub fn finish(mut self) -> Vec<u8> {
        let (mut text, mut copied) = (Vec::new(), 0);
        // Only a byte order mark at the very start of a source is skipped by compilers.
        if self.source.starts_with(b"\xEF\xBB\xBF") {
            copied = 3;
        }
        for (token, Gap { mut after, mut before }) in std::mem::take(&mut self.gaps) {
            [&mut after, &mut before].into_iter().for_each(|texts| texts.sort_by_key(|(around, _)| *around));
            let Some(gap) = self.gap(token).filter(|gap| gap.start >= copied) else { continue };
            // `#pragma unroll` must stay next to its loop, but other pragmas at the start of their block.
            let is_loop = matches!(self.program.text(token), b"for" | b"while" | b"do" | b"_Pragma" | b"__attribute__");
            let split = if is_loop { gap.start } else { gap.end };
            text.extend(&self.source[copied..gap.start]);
            text.extend(after.iter().flat_map(|it| it.1.bytes()));
            text.extend(&self.source[gap.start..split]);
            text.extend(before.iter().rev().flat_map(|it| it.1.bytes()));
            copied = split;
        }
        text.extend(&self.source[copied..]);
        text
    }
}
