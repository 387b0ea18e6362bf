//! Changes to a program's tokens, which are kept apart from them until it is printed.

use crate::lexer::lex;
use crate::program::ParsedProgram;
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Default)]
struct Edit {
    /// What is written before the token, the outermost last.
    before: Vec<Vec<u8>>,
    text: Option<Vec<u8>>,
    after: Vec<u8>,
}

pub(crate) struct TokenEdits<'a> {
    program: &'a ParsedProgram,
    by_token: FxHashMap<usize, Edit>,
    /// How many bytes were added.
    pub size: usize,
    keeps_spacing: bool,
}

impl<'a> TokenEdits<'a> {
    pub fn new(program: &'a ParsedProgram) -> Self {
        Self { program, by_token: FxHashMap::default(), size: 0, keeps_spacing: false }
    }

    pub fn replace(&mut self, token: usize, text: impl Into<Vec<u8>>) {
        self.size += self.by_token.entry(token).or_default().text.insert(text.into()).len();
    }

    pub fn is_replaced(&self, token: usize) -> bool {
        self.by_token.get(&token).is_some_and(|edit| edit.text.is_some())
    }

    pub fn rename(&mut self, token: usize, prefix: &str) {
        self.replace(token, [prefix.as_bytes(), self.program.text(token)].concat());
    }

    /// Puts text around some tokens, and around whatever was put around any of them before.
    pub fn wrap(&mut self, tokens: Range<usize>, before: impl Into<Vec<u8>>, after: &str) {
        let before = before.into();
        self.size += before.len() + after.len();
        self.by_token.entry(tokens.start).or_default().before.push(before);
        self.by_token.entry(tokens.end - 1).or_default().after.extend(after.bytes());
    }

    /// Takes out each space that the source does not have, unless the tokens round it would join.
    pub fn keep_spacing(&mut self) {
        self.keeps_spacing = true;
    }

    fn needs_space_after(&self, token: usize) -> bool {
        let is_spaced = self.program.tokens.get(token + 1).is_none_or(|next| next.spaced);
        let joins = || {
            let (first, second) = (self.program.text(token), self.program.text(token + 1));
            lex(&[first, second].concat()).next().is_none_or(|word| word.span != (0..first.len()))
        };
        !self.keeps_spacing || is_spaced || joins()
    }

    /// Appends one token as it now reads.
    pub fn write(&self, token: usize, to: &mut Vec<u8>) {
        let (edit, original) = (self.by_token.get(&token), self.program.text(token));
        to.extend(edit.iter().flat_map(|edit| edit.before.iter().rev().flatten()));
        to.extend(edit.and_then(|edit| edit.text.as_deref()).unwrap_or(original));
        to.extend(edit.iter().flat_map(|edit| &edit.after));
        to.extend(self.needs_space_after(token).then_some(b' '));
    }

    /// Some tokens as they now read, on one line.
    pub fn text(&self, tokens: Range<usize>) -> Vec<u8> {
        let mut text = Vec::new();
        tokens.for_each(|token| self.write(token, &mut text));
        text
    }
}
