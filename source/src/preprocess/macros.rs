//! The macros in force, including those that depend on a branch that only some devices take.

use crate::interned_tokens::{Symbol, SymbolTable, Token, TokenOrigin};
use crate::lexer::TokenKind;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// More possible definitions of one macro than this are forgotten.
const MAX_MEANINGS: usize = 16;

#[derive(Debug)]
pub(super) struct Macro {
    /// The position of each parameter; `None` for an object-like macro.
    pub parameters: Option<FxHashMap<Symbol, usize>>,
    pub variadic: bool,
    pub body: Vec<Token>,
    /// The line break after its `#define`: the offset in the flattened text, and the next line. `None` for `-D`.
    pub site: Option<(usize, TokenOrigin)>,
}

impl Macro {
    /// The name and the macro, from the tokens after `#define`.
    pub fn parse(
        tokens: &[Token],
        names: &mut SymbolTable,
        site: Option<(usize, TokenOrigin)>,
    ) -> Option<(Symbol, Self)> {
        let (name, rest) = tokens.split_first().filter(|(name, _)| name.kind == TokenKind::Identifier)?;
        if rest.first().is_none_or(|open| open.spaced || names.text(open.symbol) != b"(") {
            return Some((name.symbol, Self { parameters: None, variadic: false, body: rest.to_vec(), site }));
        }
        let close = rest.iter().position(|token| names.text(token.symbol) == b")")?;
        let named = rest[..close].iter().filter(|token| token.kind == TokenKind::Identifier);
        let mut parameters: FxHashMap<_, _> = named.map(|token| token.symbol).zip(0..).collect();
        let variadic = names.text(rest[close - 1].symbol) == b"...";
        if variadic && rest[close - 2].kind != TokenKind::Identifier {
            parameters.insert(names.intern(b"__VA_ARGS__"), parameters.len());
        }
        Some((name.symbol, Self { parameters: Some(parameters), variadic, body: rest[close + 1..].to_vec(), site }))
    }
}

/// One thing that a name may stand for.
#[derive(Clone, Debug)]
pub(super) enum Meaning {
    /// The source has said nothing of it, so it is whatever the device makes it.
    Untouched,
    Undefined,
    Defined(Rc<Macro>),
}

/// The meanings of the names that a branch changed: those from before it, or those that it left.
pub(super) type Changes = FxHashMap<Symbol, Vec<Meaning>>;

#[derive(Debug, Default)]
pub(super) struct Macros {
    table: FxHashMap<Symbol, Vec<Meaning>>,
    /// For each open branch that only some devices take, what it has overwritten.
    journals: Vec<Changes>,
}

impl Macros {
    /// All that `name` may stand for; never empty.
    pub fn meanings(&self, name: Symbol) -> &[Meaning] {
        self.table.get(&name).map_or(&[Meaning::Untouched], Vec::as_slice)
    }

    pub fn set(&mut self, name: Symbol, meanings: Vec<Meaning>) {
        let before = self.table.insert(name, meanings);
        if let Some(journal) = self.journals.last_mut() {
            journal.entry(name).or_insert_with(|| before.unwrap_or_else(|| vec![Meaning::Untouched]));
        }
    }

    /// Starts a branch that only some devices take.
    pub fn enter_branch(&mut self) {
        self.journals.push(Changes::default());
    }

    /// Undoes that branch, and returns what it left.
    pub fn leave_branch(&mut self) -> Changes {
        let journal = self.journals.pop().unwrap_or_default();
        journal.into_iter().filter_map(|(name, before)| Some((name, self.table.insert(name, before)?))).collect()
    }

    /// Continues after a conditional that took exactly one of `branches`.
    pub fn merge(&mut self, branches: Vec<Changes>) {
        let count = branches.len();
        let mut merged: FxHashMap<Symbol, (usize, Vec<Meaning>)> = FxHashMap::default();
        for (name, meanings) in branches.into_iter().flatten() {
            let (changed_in, all) = merged.entry(name).or_default();
            *changed_in += 1;
            add(all, &meanings);
        }
        for (name, (changed_in, mut all)) in merged {
            if changed_in < count {
                add(&mut all, self.meanings(name));
            }
            self.set(name, all);
        }
    }
}

fn add(all: &mut Vec<Meaning>, more: &[Meaning]) {
    for meaning in more {
        let known = all.iter().any(|other| match (other, meaning) {
            (Meaning::Defined(a), Meaning::Defined(b)) => Rc::ptr_eq(a, b),
            _ => std::mem::discriminant(other) == std::mem::discriminant(meaning),
        });
        if !known && (all.len() < MAX_MEANINGS || !matches!(meaning, Meaning::Defined(_))) {
            all.push(meaning.clone());
        }
    }
}
