//! Walks a source line by line, acting on its directives.

use super::condition::Conditional;
use super::device::{Device, predefined};
use super::expand::Expander;
use super::flatten::Flattened;
use super::macros::{Macro, Macros, Meaning};
use super::search::{Header, HeaderName, Search};
use super::{Build, Includes, MAIN_FILE, ReadFile};
use crate::constant::literal;
use crate::lexer::{Lexeme, Lexer, TokenKind, lex};
use crate::limits::{Budget, Error, STEPS, TEXT};
use crate::options::OptionKind;
use crate::tokens::{Location, Names, Origin, Pragma, Symbol, Token};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

const START: Location = Location { file: MAIN_FILE.as_bytes(), line: 1 };

pub(super) struct Preprocessor<'a, 'r> {
    /// Whether it runs for all devices at once, in which case it yields no tokens.
    pub any_device: bool,
    pub names: Names,
    pub macros: Macros,
    pub search: Search<'a, 'r>,
    pub flattened: Flattened,
    pub missing: BTreeSet<Vec<u8>>,
    /// Tokens not yet expanded. They wait until the macros change, since a call's arguments may span conditionals.
    pending: Vec<Token>,
    pub output: Vec<Token>,
    pub pragmas: Vec<Pragma>,
    /// The names that a condition took to be undefined, though the device's compiler may define them.
    pub assumed_undefined: RefCell<BTreeSet<Vec<u8>>>,
    /// The line of an `#error` that no conditional skips.
    pub error_directive: Option<u32>,
    /// Whether the source has `#pragma pack`.
    pub packs: bool,
    pub steps: Budget,
    bytes: Budget,
}

/// A place in one file.
pub(super) struct Cursor<'t> {
    pub text: &'t [u8],
    /// `None` in the program's own source.
    pub header: Option<&'t Header>,
    /// How many includes enclose the file.
    pub depth: usize,
    pub lexer: Lexer<'t>,
    /// How much of the text has been dealt with in the flattened text.
    pub copied: usize,
    pub conditionals: Vec<Conditional>,
    /// The file's name, and what to add to a physical line, as `#line` last set them.
    file: Symbol,
    line_shift: u32,
}

impl Cursor<'_> {
    fn origin(&self, physical_line: u32) -> Origin {
        Origin { file: self.file, line: physical_line.wrapping_add(self.line_shift), bytes: [0; 2] }
    }

    /// The line after the directive that has just been read.
    pub fn next_line(&self) -> Origin {
        self.origin(self.lexer.reached().1.wrapping_add(1))
    }

    pub fn is_live(&self) -> bool {
        self.conditionals.last().is_none_or(Conditional::is_live)
    }

    pub fn rest_of_line(&mut self) -> Vec<Lexeme> {
        std::iter::from_fn(|| self.lexer.next_on_line()).take(STEPS / 16).collect()
    }
}

impl<'a, 'r> Preprocessor<'a, 'r> {
    pub fn run(build: &'a Build<'a>, device: Option<&Device>, read: &'a mut ReadFile<'r>) -> Result<Self, Error> {
        let mut this = Self {
            any_device: device.is_none(),
            names: Names::default(),
            macros: Macros::default(),
            search: Search::new(build, read)?,
            flattened: Flattened::new(),
            missing: BTreeSet::new(),
            pending: Vec::new(),
            output: Vec::new(),
            pragmas: Vec::new(),
            assumed_undefined: RefCell::default(),
            error_directive: None,
            packs: false,
            steps: Budget::new(STEPS, Error::Expansion),
            bytes: Budget::new(TEXT, Error::Text),
        };
        for definition in predefined(device, build.options) {
            this.define_option(&definition);
        }
        for option in build.options.iter() {
            match &option.kind {
                OptionKind::Define(definition) => this.define_option(definition),
                OptionKind::Undefine(name) => this.macros.set(this.names.intern(name), vec![Meaning::Undefined]),
                _ => {}
            }
        }
        for option in build.options.iter() {
            let OptionKind::Include(name) = &option.kind else { continue };
            match this.find(&HeaderName { name: name.clone(), angled: false }, None)? {
                Some(header) => this.enter(&header, 0)?,
                // The option is dropped with the flattened text, so the text must keep the compiler's error.
                None => this.flattened.write([b"\n#include \"", &name[..], b"\""].concat())?,
            }
            this.flattened.resume_at(START)?;
            this.flattened.write("\n")?;
        }
        this.walk(build.source, None, 0)?;
        this.expand_pending()?;
        Ok(this)
    }

    pub fn into_includes(self, source: &[u8]) -> Includes {
        let flattened = if self.flattened.edits == 0 { source.to_vec() } else { self.flattened.finish(START) };
        Includes { files: self.search.into_files(), flattened, missing: self.missing.into_iter().collect() }
    }

    pub fn walk(&mut self, text: &[u8], header: Option<&Header>, depth: usize) -> Result<(), Error> {
        self.bytes.spend(text.len())?;
        let file = self.names.intern(header.map_or(START.file, |header| &header.path));
        let lexer = lex(text);
        let copied = lexer.reached().0;
        let mut at = Cursor { text, header, depth, lexer, copied, conditionals: Vec::new(), file, line_shift: 0 };
        while let Some(lexeme) = at.lexer.next() {
            if lexeme.starts_line && text[lexeme.span.clone()] == *b"#" {
                self.directive(&mut at, lexeme.span.start)?;
            } else if !self.any_device && at.is_live() {
                self.steps.spend(1)?;
                self.pending.push(self.names.token(&lexeme, text, at.origin(lexeme.line)));
            }
        }
        while !at.conditionals.is_empty() {
            self.end_conditional(&mut at)?;
        }
        self.copy_until(&mut at, text.len())
    }

    /// Brings the flattened text up to `offset` in this file.
    pub fn copy_until(&mut self, at: &mut Cursor, offset: usize) -> Result<(), Error> {
        let start = std::mem::replace(&mut at.copied, offset);
        self.flattened.copy(&at.text[start..offset])
    }

    /// Drops from the flattened text the directive that starts at `start` and has just been read.
    pub fn cut_directive(&mut self, at: &mut Cursor, start: usize) -> Result<(), Error> {
        self.copy_until(at, start)?;
        at.copied = at.lexer.reached().0;
        Ok(())
    }

    /// Restores the numbering of the flattened text's lines, after a directive that has just been read.
    pub fn resume(&mut self, at: &mut Cursor) -> Result<(), Error> {
        self.copy_until(at, at.lexer.reached().0)?;
        self.flattened.resume_at(self.names.location(at.next_line()))
    }

    pub fn tokens(&mut self, at: &Cursor, lexemes: &[Lexeme]) -> Result<Vec<Token>, Error> {
        self.steps.spend(lexemes.len())?;
        Ok(lexemes.iter().map(|lexeme| self.names.token(lexeme, at.text, at.origin(lexeme.line))).collect())
    }

    pub fn expander(&mut self) -> Expander<'_> {
        Expander::new(&self.macros, &mut self.names, &mut self.steps)
    }

    fn expand_pending(&mut self) -> Result<(), Error> {
        let pending = std::mem::take(&mut self.pending);
        Expander::new(&self.macros, &mut self.names, &mut self.steps).expand(&pending, &mut self.output, 0)
    }

    fn directive(&mut self, at: &mut Cursor, start: usize) -> Result<(), Error> {
        let Some(word) = at.lexer.next_on_line() else { return Ok(()) };
        let name = word.spelling(at.text);
        if matches!(&*name, b"include" | b"include_next") && at.is_live() {
            return self.include(at, start, name.ends_with(b"next"));
        }
        let mut operands = at.rest_of_line();
        let first = operands.first().map(|first| first.spelling(at.text)).unwrap_or_default();
        match &*name {
            b"if" | b"ifdef" | b"ifndef" | b"elif" | b"elifdef" | b"elifndef" | b"else" | b"endif" => {
                self.conditional(at, &name, &operands)?;
            }
            _ if !at.is_live() => {}
            b"define" => {
                self.expand_pending()?;
                self.copy_until(at, at.lexer.reached().0)?;
                let tokens = self.tokens(at, &operands)?;
                self.define(&tokens, Some((self.flattened.offset(), at.next_line())));
            }
            b"undef" => {
                self.expand_pending()?;
                self.macros.set(self.names.intern(&first), vec![Meaning::Undefined]);
            }
            b"pragma" => {
                self.packs |= *first == *b"pack";
                if !self.any_device && matches!(&*first, b"pack" | b"OPENCL" | b"STDC") {
                    self.expand_pending()?;
                    let words = self.tokens(at, &operands)?;
                    self.pragmas.push(Pragma { before: self.output.len(), text: self.names.spell(&words) });
                }
                if let Some(once) = at.header.and_then(|header| header.once.as_ref()).filter(|_| *first == *b"once") {
                    self.define_option(once.as_bytes());
                    self.cut_directive(at, start)?;
                    self.flattened.write(format!("#define {once}"))?;
                }
            }
            b"error" => self.error_directive = Some(at.origin(word.line).line),
            b"line" => self.renumber(at, &operands)?,
            _ if word.kind == TokenKind::Number => {
                operands.insert(0, word.clone());
                self.renumber(at, &operands)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn renumber(&mut self, at: &mut Cursor, operands: &[Lexeme]) -> Result<(), Error> {
        let (tokens, mut expanded) = (self.tokens(at, operands)?, Vec::new());
        self.expander().expand(&tokens, &mut expanded, 0)?;
        if let Some(line) = expanded.first().and_then(|number| literal(self.names.text(number.symbol))) {
            at.line_shift = (line.value as u32).wrapping_sub(at.lexer.reached().1).wrapping_sub(1);
            if let Some(file) = HeaderName::from_tokens(&expanded[1..], &self.names) {
                at.file = self.names.intern(&file.name);
            }
        }
        Ok(())
    }

    fn define(&mut self, tokens: &[Token], site: Option<(usize, Origin)>) {
        if let Some((name, definition)) = Macro::parse(tokens, &mut self.names, site) {
            self.macros.set(name, vec![Meaning::Defined(Rc::new(definition))]);
        }
    }

    /// Defines `NAME` or `NAME=body`.
    fn define_option(&mut self, definition: &[u8]) {
        let mut parts = definition.splitn(2, |&byte| byte == b'=');
        let text = [parts.next().unwrap_or_default(), parts.next().unwrap_or(b"1")].join(&b' ');
        let origin = Origin { file: self.names.intern(START.file), line: START.line, bytes: [0; 2] };
        let tokens: Vec<_> = lex(&text).map(|lexeme| self.names.token(&lexeme, &text, origin)).collect();
        self.define(&tokens, None);
    }
}
