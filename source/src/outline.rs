//! Finds where a program's declarations and statements lie in its source.

use crate::interned_tokens::Symbol;
use crate::lexer::TokenKind;
use crate::program::ParsedProgram;
use crate::syntax::{Stmt, StmtKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;

/// A declaration or a statement, by its bytes in a source that includes no file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutlineNode {
    /// Its bytes. Of a macro that produces any part of it, it has the whole call.
    pub span: Range<usize>,
    /// How many pairs of braces lie around it.
    pub depth: usize,
    /// What lies between its first braces.
    pub body: Option<Range<usize>>,
}

impl ParsedProgram {
    /// Every declaration, field and statement, in order.
    pub fn outline(&self) -> Vec<OutlineNode> {
        let mut nodes = Vec::new();
        for item in &self.tree.items {
            let body = self.tree.function_of(item).map(|function| &function.body);
            nodes.push(self.node(&item.tokens, 0, body));
            nodes.extend(item.fields.iter().map(|field| self.node(field, 1, None)));
            body.into_iter().for_each(|body| self.outline_inside(body, 0, &mut nodes));
        }
        nodes.sort_by_key(|node| node.span.start);
        nodes.dedup_by_key(|node| node.span.clone());
        nodes
    }

    /// Whether the device takes each branch of the conditionals, by the offset of its `#if`, `#elif` or `#else`.
    pub fn branches(&self) -> &BTreeMap<usize, bool> {
        &self.branches
    }

    /// The bytes of the top-level declarations that none of these kernels needs.
    pub fn unused_by(&self, kernels: &[&[u8]]) -> Vec<Range<usize>> {
        let needed = self.needed(kernels.iter().filter_map(|name| self.names.find(name)));
        let spans = self.tree.items.iter().map(|item| self.bytes(&item.tokens));
        // One call of a macro can produce several, which go or stay together.
        let mut runs: Vec<(Range<usize>, bool)> = Vec::new();
        for (span, is_needed) in spans.zip(needed) {
            match runs.last_mut().filter(|last| span.start < last.0.end) {
                Some(last) => *last = (last.0.start..last.0.end.max(span.end), last.1 || is_needed),
                None => runs.push((span, is_needed)),
            }
        }
        runs.into_iter().filter(|run| !run.1).map(|run| run.0).collect()
    }

    /// For each top-level item, whether these names lead to it. One that declares no name is always needed.
    pub(crate) fn needed(&self, roots: impl Iterator<Item = Symbol>) -> Vec<bool> {
        let items = &self.tree.items;
        let mut declaring: FxHashMap<Symbol, Vec<usize>> = FxHashMap::default();
        for (at, item) in items.iter().enumerate() {
            item.names.iter().for_each(|name| declaring.entry(*name).or_default().push(at));
        }
        // A variable or parameter may have the name of a function that is not called.
        let variables: FxHashSet<_> = self.tree.variables.iter().map(|variable| variable.position).collect();
        let is_use = |at: &usize| {
            let is_function = self.tree.functions.contains_key(&self.tokens[*at].symbol);
            self.tokens[*at].kind == TokenKind::Identifier
                && !variables.contains(at)
                && (!is_function || matches!(self.text(at + 1), b"(" | b")"))
        };
        let mut needed = vec![false; items.len()];
        let mut open: Vec<_> = (0..items.len()).filter(|at| items[*at].names.is_empty()).collect();
        open.extend(roots.filter_map(|name| declaring.remove(&name)).flatten());
        while let Some(at) = open.pop() {
            if !std::mem::replace(&mut needed[at], true) {
                let names = items[at].tokens.clone().filter(is_use).map(|at| self.tokens[at].symbol);
                open.extend(names.filter_map(|name| declaring.remove(&name)).flatten());
            }
        }
        needed
    }

    fn outline_inside(&self, statement: &Stmt, depth: usize, nodes: &mut Vec<OutlineNode>) {
        let is_block = |statement: &Stmt| matches!(statement.kind, StmtKind::Block(_));
        let depth = depth + usize::from(is_block(statement));
        for child in statement.children() {
            if is_block(statement) {
                let body = [child].into_iter().chain(child.children()).find(|it| is_block(it));
                nodes.push(self.node(&child.tokens, depth, body));
            }
            self.outline_inside(child, depth, nodes);
        }
    }

    fn node(&self, tokens: &Range<usize>, depth: usize, block: Option<&Stmt>) -> OutlineNode {
        let inside = block.and_then(|block| {
            let opening = block.tokens.clone().find(|at| self.text(*at) == b"{")?;
            Some(self.bytes(&(opening..opening + 1)).end..self.bytes(&(block.tokens.end - 1..block.tokens.end)).start)
        });
        let span = self.bytes(tokens);
        let body = inside.filter(|it| span.start <= it.start && it.start <= it.end && it.end <= span.end);
        OutlineNode { span, depth, body }
    }

    fn bytes(&self, tokens: &Range<usize>) -> Range<usize> {
        let tokens = &self.tokens[tokens.clone()];
        let start = tokens.first().map_or(0, |first| first.origin.bytes[0]);
        start as usize..tokens.last().map_or(0, |last| last.origin.bytes[1]).max(start) as usize
    }
}
