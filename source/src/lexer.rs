//! Splits source text into preprocessing tokens that keep their place in it.

use std::borrow::Cow;
use std::ops::Range;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The class of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TokenKind {
    /// A name or a keyword.
    Identifier,
    /// An integer or floating-point literal.
    Number,
    /// A string or character literal, with its quotes.
    Quoted,
    /// An operator, a bracket, or a byte that starts no other token.
    Punctuator,
}

/// A token as it stands in the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lexeme {
    /// Its class.
    pub(crate) kind: TokenKind,
    /// Its bytes, with any line splices inside it.
    pub span: Range<usize>,
    /// The physical line that it starts on, from 1.
    pub line: u32,
    /// Whether it is first on its logical line. A `#` there starts a directive, which runs to the next such token.
    pub starts_line: bool,
    /// Whether white space or a comment precedes it.
    pub spaced: bool,
}

impl Lexeme {
    /// Its text without line splices. `text` is what was given to [`lex`].
    pub fn spelling<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let raw = text.get(self.span.clone()).unwrap_or_default();
        if !raw.contains(&b'\\') {
            return raw.into();
        }
        let mut lexer = Lexer::new(raw, 0);
        std::iter::from_fn(|| lexer.bump()).collect()
    }
}

/// The tokens of `text`, without comments. A byte order mark is skipped, and lines may end in LF, CRLF or CR.
pub fn lex(text: &[u8]) -> Lexer<'_> {
    Lexer::new(text, if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 })
}

/// The iterator that [`lex`] returns.
#[derive(Clone, Debug)]
pub struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    line: u32,
    starts_line: bool,
    spaced: bool,
}

impl<'a> Lexer<'a> {
    fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at, line: 1, starts_line: true, spaced: false }
    }

    /// The offset and physical line reached.
    pub(crate) fn reached(&self) -> (usize, u32) {
        (self.at, self.line)
    }

    /// The next token of this logical line. After `None`, the position is that of the line break.
    pub(crate) fn next_on_line(&mut self) -> Option<Lexeme> {
        self.skip_blanks();
        let (start, line) = self.reached();
        let first = self.peek().filter(|byte| !matches!(byte, b'\n' | b'\r'))?;
        self.bump();
        let kind = self.finish_token(first);
        let (starts_line, spaced) = (std::mem::take(&mut self.starts_line), std::mem::take(&mut self.spaced));
        Some(Lexeme { kind, span: start..self.at, line, starts_line, spaced })
    }

    /// Takes `<name>` whole if it comes next, since comments and quotes mean nothing inside a header's name.
    pub(crate) fn angled_name(&mut self) -> Option<&'a [u8]> {
        self.skip_blanks();
        let rest = self.text[self.at..].strip_prefix(b"<")?;
        let length = rest.iter().position(|byte| matches!(byte, b'>' | b'\n' | b'\r')).filter(|&n| rest[n] == b'>')?;
        self.at += length + 2;
        Some(&rest[..length])
    }

    /// The length of the line splice at `at`. Compilers allow blanks between the backslash and the line break.
    fn splice(&self, at: usize) -> Option<usize> {
        let rest = self.text.get(at..)?.strip_prefix(b"\\")?;
        let blanks = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        match rest[blanks..] {
            [b'\r', b'\n', ..] => Some(blanks + 3),
            [b'\n' | b'\r', ..] => Some(blanks + 2),
            _ => None,
        }
    }

    fn peek(&self) -> Option<u8> {
        match *self.text.get(self.at)? {
            b'\\' => self.clone().bump(),
            byte => Some(byte),
        }
    }

    fn skip_splices(&mut self) {
        while self.text.get(self.at) == Some(&b'\\')
            && let Some(length) = self.splice(self.at)
        {
            self.at += length;
            self.line = self.line.saturating_add(1);
        }
    }

    fn bump(&mut self) -> Option<u8> {
        self.skip_splices();
        let byte = *self.text.get(self.at)?;
        self.at += 1;
        if byte == b'\n' || (byte == b'\r' && self.text.get(self.at) != Some(&b'\n')) {
            self.line = self.line.saturating_add(1);
        }
        Some(byte)
    }

    fn take_if(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        self.peek().filter(|&byte| wanted(byte))?;
        self.bump()
    }

    fn eat(&mut self, wanted: u8) -> bool {
        self.take_if(|byte| byte == wanted).is_some()
    }

    fn skip_blanks(&mut self) {
        loop {
            self.skip_splices();
            match self.peek() {
                Some(b' ' | b'\t' | 0 | 0x0B | 0x0C) => self.at += 1,
                Some(b'/') if self.skip_comment() => {}
                _ => return,
            }
            self.spaced = true;
        }
    }

    fn skip_comment(&mut self) -> bool {
        let mut inside = self.clone();
        inside.at += 1;
        if inside.eat(b'/') {
            while inside.take_if(|byte| !matches!(byte, b'\n' | b'\r')).is_some() {}
        } else if inside.eat(b'*') {
            while inside.bump().is_some_and(|byte| byte != b'*' || !inside.eat(b'/')) {}
        } else {
            return false;
        }
        *self = inside;
        true
    }

    fn finish_token(&mut self, first: u8) -> TokenKind {
        let in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..);
        if first.is_ascii_digit() || (first == b'.' && self.peek().is_some_and(|byte| byte.is_ascii_digit())) {
            while let Some(byte) = self.take_if(|byte| in_name(byte) || byte == b'.') {
                if matches!(byte, b'e' | b'E' | b'p' | b'P') {
                    self.take_if(|byte| matches!(byte, b'+' | b'-'));
                }
            }
            return TokenKind::Number;
        }
        if in_name(first) {
            while self.take_if(in_name).is_some() {}
            return TokenKind::Identifier;
        }
        if matches!(first, b'"' | b'\'') {
            // An open literal ends with its line, as an apostrophe under `#if 0` must.
            let on_line = |byte| !matches!(byte, b'\n' | b'\r');
            while let Some(byte) = self.take_if(on_line).filter(|&byte| byte != first) {
                if byte == b'\\' {
                    self.take_if(on_line);
                }
            }
            return TokenKind::Quoted;
        }
        let doubled = b"<>+-&|#".contains(&first) && self.eat(first);
        let arrow = first == b'-' && !doubled && self.eat(b'>');
        if !arrow && b"<>+-&|*/%^=!".contains(&first) && (!doubled || matches!(first, b'<' | b'>')) {
            self.eat(b'=');
        }
        if first == b'.' && self.text[self.at..].starts_with(b"..") {
            self.at += 2;
        }
        TokenKind::Punctuator
    }
}

impl Iterator for Lexer<'_> {
    type Item = Lexeme;

    fn next(&mut self) -> Option<Lexeme> {
        loop {
            if let Some(lexeme) = self.next_on_line() {
                return Some(lexeme);
            }
            self.bump()?;
            (self.starts_line, self.spaced) = (true, true);
        }
    }
}
