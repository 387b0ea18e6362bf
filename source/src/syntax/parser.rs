//! The parser's state: its place in the tokens, and the names that are in scope there.

use super::tree::{Declarator, SyntaxTree, Variable, VariableId, VariableScope};
use super::types::{Qualified, TypeId, TypeTable};
use crate::interned_tokens::{Symbol, SymbolTable, Token};
use crate::lexer::TokenKind;
use crate::limits::{Budget, NESTING, STEPS};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The tokens are not the C that this crate knows, or are past a limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unreadable;

pub(crate) type Parsed<T> = Result<T, Unreadable>;

pub(crate) struct Parser<'a> {
    pub tokens: &'a [Token],
    pub names: &'a SymbolTable,
    pub types: TypeTable,
    /// The index of the next token.
    pub at: usize,
    pub depth: usize,
    pub steps: Budget<Unreadable>,
    /// What has been parsed so far.
    pub tree: SyntaxTree,
    /// The variable that each name stands for here.
    pub visible: FxHashMap<Symbol, VariableId>,
    /// What each name stood for before it was declared, the latest last.
    hidden_variables: Vec<(Symbol, Option<VariableId>)>,
    pub hidden_typedefs: Vec<(Symbol, Option<Qualified>)>,
    /// The result and the parameters of each declaration of a function.
    pub prototypes: FxHashMap<Symbol, Vec<(TypeId, Vec<TypeId>)>>,
    /// What the current top-level declaration has defined so far.
    pub tags_and_enumerators: Vec<Symbol>,
    pub fields: Vec<Range<usize>>,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: &'a [Token], names: &'a SymbolTable, types: TypeTable) -> Self {
        Self {
            tokens,
            names,
            types,
            at: 0,
            depth: 0,
            steps: Budget::new(STEPS, Unreadable),
            tree: SyntaxTree::default(),
            visible: FxHashMap::default(),
            hidden_variables: Vec::new(),
            hidden_typedefs: Vec::new(),
            prototypes: FxHashMap::default(),
            tags_and_enumerators: Vec::new(),
            fields: Vec::new(),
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

    pub fn advance(&mut self) -> Parsed<Token> {
        self.steps.spend(1 + self.peek().len() / 32)?;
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

    /// Makes a name stand for a new variable, until its scope ends.
    pub fn declare(&mut self, declarator: &Declarator, scope: VariableScope) -> VariableId {
        let id = VariableId(self.tree.variables.len());
        self.tree.variables.push(Variable { of: declarator.of, scope, position: declarator.position, initial: 0..0 });
        if let Some(name) = declarator.name {
            self.hidden_variables.push((name, self.visible.insert(name, id)));
        }
        id
    }

    /// Afterwards, the names that `parse` declared mean what they did before.
    pub fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        let (variables, typedefs) = (self.hidden_variables.len(), self.hidden_typedefs.len());
        let parsed = parse(self);
        for (name, before) in self.hidden_variables.drain(variables..).rev() {
            self.visible.remove(&name);
            self.visible.extend(before.map(|before| (name, before)));
        }
        for (name, before) in self.hidden_typedefs.drain(typedefs..).rev() {
            self.types.typedefs.remove(&name);
            self.types.typedefs.extend(before.map(|before| (name, before)));
        }
        parsed
    }

    pub fn note_prototype(&mut self, function: &Declarator) {
        if let Some(name) = function.name {
            let types = function.parameters.iter().flatten().map(|parameter| parameter.of.id).collect();
            self.prototypes.entry(name).or_default().push((function.of.id, types));
        }
    }
}
