//! Moves through a program's tokens within the limits on depth and time.

use super::tree::{Variable, VariableId};
use super::types::{Qualified, TypeId, Types};
use crate::constant::{Term, evaluate};
use crate::lexer::TokenKind;
use crate::limits::{NESTING, STEPS};
use crate::tokens::{Names, Symbol, Token};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The tokens are not the C that this crate knows, or are past a limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unreadable;

pub(crate) type Parsed<T> = Result<T, Unreadable>;

pub(crate) struct Parser<'a> {
    pub tokens: &'a [Token],
    pub names: &'a Names,
    pub types: Types,
    /// The index of the next token.
    pub at: usize,
    pub depth: usize,
    steps: usize,
    pub variables: Vec<Variable>,
    /// The variable that each name stands for here.
    pub visible: FxHashMap<Symbol, VariableId>,
    /// What each name stood for before it was declared, the latest last.
    pub hidden_variables: Vec<(Symbol, Option<VariableId>)>,
    pub hidden_typedefs: Vec<(Symbol, Option<Qualified>)>,
    /// The result and the parameters of each declaration of a function.
    pub prototypes: FxHashMap<Symbol, Vec<(TypeId, Vec<TypeId>)>>,
    /// The first token of each call of a built-in.
    pub built_in_calls: FxHashSet<usize>,
    /// What the top-level declaration in hand has defined so far.
    pub tags_and_enumerators: Vec<Symbol>,
    pub fields: Vec<Range<usize>>,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: &'a [Token], names: &'a Names, types: Types) -> Self {
        let (variables, visible, hidden_variables, hidden_typedefs, prototypes, tags_and_enumerators, fields) =
            Default::default();
        Self {
            tokens,
            names,
            types,
            at: 0,
            depth: 0,
            steps: 0,
            variables,
            visible,
            hidden_variables,
            hidden_typedefs,
            prototypes,
            built_in_calls: FxHashSet::default(),
            tags_and_enumerators,
            fields,
        }
    }

    /// The text of the token `ahead` places on; empty at the end.
    pub fn peek_at(&self, ahead: usize) -> &'a [u8] {
        self.tokens.get(self.at + ahead).map_or(b"", |token| self.names.text(token.symbol))
    }

    pub fn peek(&self) -> &'a [u8] {
        self.peek_at(0)
    }

    /// The token `ahead` places on, if it is a name or a keyword.
    pub fn name_at(&self, ahead: usize) -> Option<Symbol> {
        self.tokens.get(self.at + ahead).filter(|token| token.kind == TokenKind::Identifier).map(|token| token.symbol)
    }

    pub fn spend(&mut self, steps: usize) -> Parsed<()> {
        self.steps += steps;
        if self.steps <= STEPS { Ok(()) } else { Err(Unreadable) }
    }

    pub fn advance(&mut self) -> Parsed<Token> {
        self.spend(1 + self.peek().len() / 32)?;
        let token = *self.tokens.get(self.at).ok_or(Unreadable)?;
        self.at += 1;
        Ok(token)
    }

    pub fn eat(&mut self, text: &[u8]) -> bool {
        self.peek() == text && self.advance().is_ok()
    }

    pub fn expect(&mut self, text: &[u8]) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(Unreadable) }
    }

    pub fn eat_name(&mut self) -> Option<Symbol> {
        self.name_at(0).filter(|_| self.advance().is_ok())
    }

    /// Goes one level deeper. A failure abandons every open level, and whoever recovers restores the depth.
    pub fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth <= NESTING { Ok(()) } else { Err(Unreadable) }
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// Skips one token, or all of the group that it opens.
    pub fn skip(&mut self) -> Parsed<()> {
        let mut open = 0;
        loop {
            let token = self.advance()?;
            match self.names.text(token.symbol) {
                b"(" | b"[" | b"{" => open += 1,
                b")" | b"]" | b"}" => open -= 1,
                _ => {}
            }
            if open <= 0 {
                return Ok(());
            }
        }
    }

    /// Passes an expression, and gives its value if it is an integer constant.
    pub fn constant(&mut self) -> Parsed<Option<i64>> {
        self.descend()?;
        let (mut terms, mut open) = (Vec::new(), 0);
        loop {
            let value = match self.peek() {
                b"," | b";" | b")" | b"]" | b"}" if open == 0 => break,
                b"(" if self.starts_type(1) => {
                    self.bracketed_type()?;
                    continue;
                }
                b"sizeof" if self.peek_at(1) == b"(" && self.starts_type(2) => {
                    self.advance()?;
                    let id = self.bracketed_type()?;
                    self.types.layout(id).map(|layout| layout.size() as i64)
                }
                b"{" | b"[" => self.skip().map(|()| None)?,
                text => {
                    open += i32::from(text == b"(") - i32::from(text == b")");
                    let token = self.advance()?;
                    let Some(&value) = self.types.constants.get(&token.symbol) else {
                        terms.push(Term::new(token.kind, text));
                        continue;
                    };
                    value
                }
            };
            terms.push(Term::Value(value.map(Into::into)));
        }
        self.ascend();
        Ok(evaluate(&terms).map(|integer| integer.value))
    }
}
