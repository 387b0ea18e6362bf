//! The preprocessor's state: its macros, its output so far, and its place in each open file.

use super::expand::Expander;
use super::include_search::{HeaderFile, HeaderName, IncludeSearch};
use super::inline_includes::Flattened;
use super::macros::{Changes, Macros};
use crate::interned_tokens::{Pragma, Symbol, SymbolTable, Token, TokenOrigin};
use crate::lexer::{Lexeme, Lexer};
use crate::limits::{Budget, Limited, STEPS};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

/// An `#if` whose `#endif` has not come yet.
pub(super) struct Conditional {
    /// Whether devices take the current branch; `None` if only some do.
    pub taken: Option<bool>,
    /// No device gets to a later branch.
    pub settled: bool,
    /// What each finished branch that only some devices take did to the macros.
    pub branches: Vec<Changes>,
    /// The flattened text's count of edits at the `#if`.
    pub edits: usize,
}

pub(super) struct Preprocessor<'a, 'r> {
    /// Whether it runs for all devices at once, in which case it yields no tokens.
    pub any_device: bool,
    pub names: SymbolTable,
    pub macros: Macros,
    pub search: IncludeSearch<'a, 'r>,
    pub flattened: Flattened,
    pub missing: BTreeSet<Vec<u8>>,
    /// Tokens not yet expanded. They wait until the macros change, since a call's arguments may span conditionals.
    pub pending: Vec<Token>,
    pub output: Vec<Token>,
    pub pragmas: Vec<Pragma>,
    /// The names that a condition took to be undefined, though the device's compiler may define them.
    pub assumed_undefined: RefCell<BTreeSet<Vec<u8>>>,
    /// The line of an `#error` that no conditional skips.
    pub error_directive: Option<u32>,
    /// Whether each branch of the source's own conditionals is taken, by the offset of its directive.
    pub branches: BTreeMap<usize, bool>,
    /// Whether the source has `#pragma pack`.
    pub packs: bool,
    pub steps: Budget,
    pub bytes: Budget,
}

/// A place in one file.
pub(super) struct FileCursor<'t> {
    pub text: &'t [u8],
    /// `None` in the program's own source.
    pub header: Option<&'t HeaderFile>,
    /// How many includes enclose the file.
    pub depth: usize,
    pub lexer: Lexer<'t>,
    /// How much of the text has been dealt with in the flattened text.
    pub copied: usize,
    pub conditionals: Vec<Conditional>,
    /// The file's name, and what to add to a physical line, as `#line` last set them.
    pub file: Symbol,
    pub line_shift: u32,
}

impl FileCursor<'_> {
    pub fn origin(&self, physical_line: u32) -> TokenOrigin {
        TokenOrigin { file: self.file, line: physical_line.wrapping_add(self.line_shift), bytes: [0; 2] }
    }

    /// The line after the directive that has just been read.
    pub fn next_line(&self) -> TokenOrigin {
        self.origin(self.lexer.reached().1.wrapping_add(1))
    }

    pub fn is_live(&self) -> bool {
        self.conditionals.last().is_none_or(|open| open.taken != Some(false))
    }

    pub fn rest_of_line(&mut self) -> Vec<Lexeme> {
        std::iter::from_fn(|| self.lexer.next_on_line()).take(STEPS / 16).collect()
    }
}

impl Preprocessor<'_, '_> {
    /// Brings the flattened text up to `offset` in this file.
    pub fn copy_until(&mut self, at: &mut FileCursor, offset: usize) -> Limited {
        let start = std::mem::replace(&mut at.copied, offset);
        self.flattened.copy(&at.text[start..offset])
    }

    /// Drops from the flattened text the directive that starts at `start` and has just been read.
    pub fn cut_directive(&mut self, at: &mut FileCursor, start: usize) -> Limited {
        self.copy_until(at, start)?;
        at.copied = at.lexer.reached().0;
        Ok(())
    }

    /// Restores the numbering of the flattened text's lines, after a directive that has just been read.
    pub fn resume(&mut self, at: &mut FileCursor) -> Limited {
        self.copy_until(at, at.lexer.reached().0)?;
        self.flattened.resume_at(self.names.location(at.next_line()))
    }

    pub fn tokens(&mut self, at: &FileCursor, lexemes: &[Lexeme]) -> Limited<Vec<Token>> {
        self.steps.spend(lexemes.len())?;
        Ok(lexemes.iter().map(|lexeme| self.names.token(lexeme, at.text, at.origin(lexeme.line))).collect())
    }

    pub fn expander(&mut self) -> Expander<'_> {
        Expander::new(&self.macros, &mut self.names, &mut self.steps)
    }

    /// The name that `operands` expand to, and the first macro in them that has several meanings, of which
    /// `choice` is taken.
    pub fn header_name(&mut self, operands: &[Token], choice: usize) -> Limited<(Option<HeaderName>, Option<Symbol>)> {
        let (mut expander, mut expanded) = (self.expander(), Vec::new());
        expander.choice = Some(choice);
        expander.expand(operands, &mut expanded, 0)?;
        let ambiguous = expander.ambiguous;
        Ok((HeaderName::from_tokens(&expanded, &self.names), ambiguous))
    }
}
