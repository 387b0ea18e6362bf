//! Tokens with interned text, as the preprocessor passes them to the parser.

use crate::lexer::{Lexeme, TokenKind};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A token's text, interned in [`SymbolTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Symbol(u32);

/// The text of every token met in one build.
#[derive(Debug, Default)]
pub(crate) struct SymbolTable {
    symbols: FxHashMap<Arc<[u8]>, Symbol>,
    texts: Vec<Arc<[u8]>>,
}

impl SymbolTable {
    pub fn intern(&mut self, text: &[u8]) -> Symbol {
        self.find(text).unwrap_or_else(|| {
            // The limits on text and expansion keep the count far below 2^32.
            let symbol = Symbol(self.texts.len() as u32);
            let text: Arc<[u8]> = text.into();
            self.texts.push(text.clone());
            self.symbols.insert(text, symbol);
            symbol
        })
    }

    pub fn find(&self, text: &[u8]) -> Option<Symbol> {
        self.symbols.get(text).copied()
    }

    pub fn text(&self, symbol: Symbol) -> &[u8] {
        &self.texts[symbol.0 as usize]
    }

    /// The token for a lexeme of `text`.
    pub fn token(&mut self, lexeme: &Lexeme, text: &[u8], origin: TokenOrigin) -> Token {
        let symbol = self.intern(&lexeme.spelling(text));
        let origin = TokenOrigin { bytes: [lexeme.span.start as u32, lexeme.span.end as u32], ..origin };
        Token { kind: lexeme.kind, symbol, origin, spaced: lexeme.spaced, no_expand: false }
    }

    /// The tokens written out, with one space wherever the source had any.
    pub fn join(&self, tokens: &[Token]) -> Vec<u8> {
        let mut text = Vec::new();
        for token in tokens {
            if token.spaced && !text.is_empty() {
                text.push(b' ');
            }
            text.extend_from_slice(self.text(token.symbol));
        }
        text
    }

    pub fn location(&self, origin: TokenOrigin) -> Location<'_> {
        Location { file: self.text(origin.file), line: origin.line }
    }
}

/// A file and line as a compiler would report them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The file's path, a name given by `#line`, or [`MAIN_FILE`](crate::MAIN_FILE).
    pub file: &'a [u8],
    /// The line, from 1. What a macro produces is on the line of its call.
    pub line: u32,
}

/// A [`Location`] with its file interned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TokenOrigin {
    pub file: Symbol,
    pub line: u32,
    /// Where its bytes start and end in its file. What a macro produces has those of the macro's whole call.
    pub bytes: [u32; 2],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub kind: TokenKind,
    pub symbol: Symbol,
    pub origin: TokenOrigin,
    pub spaced: bool,
    /// It named a macro inside that macro's own expansion, and so is never expanded.
    pub no_expand: bool,
}

/// A `#pragma` that can change what a program means.
#[derive(Clone, Debug)]
pub(crate) struct Pragma {
    /// The index of the token that follows it.
    pub before: usize,
    /// What follows the word `pragma`.
    pub text: Vec<u8>,
}

/// Whether `name` is in a list of words that are separated by spaces.
pub(crate) fn is_among(words: &str, name: impl AsRef<[u8]>) -> bool {
    words.split(' ').any(|word| word.as_bytes() == name.as_ref())
}
