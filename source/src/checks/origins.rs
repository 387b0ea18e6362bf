//! Finds the arguments and variables into which each pointer may point.
//!
//! The order of statements is ignored, so a pointer has every origin that any assignment or call gives it. An origin is
//! never missed: a pointer that is loaded from memory, or made from an integer, has [`Origin::Unknown`].

use super::accesses::{Target, bracketed, function_name, is_vector};
use crate::interned_tokens::Symbol;
use crate::program::ParsedProgram;
use crate::syntax::{Expr, ExprKind, FunctionDef, Operator, Stmt, StmtKind, Type, VariableScope};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// After this many passes over the assignments, a pointer that still gains origins is taken to have any.
const MAX_PASSES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Origin {
    /// The memory or image that is passed for this parameter of the kernel.
    Argument(usize),
    /// The variable with this id.
    Variable(usize),
    Unknown,
}

pub(super) type OriginSet = BTreeSet<Origin>;

/// What can hold a pointer or an image.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Variable(usize),
    /// The result of the functions of this name.
    Result(Symbol),
}

pub(super) struct Origins<'a> {
    program: &'a ParsedProgram,
    held: FxHashMap<Holder, OriginSet>,
    assignments: Vec<(Holder, &'a Expr)>,
    /// Whether the passes ended before the origins were complete.
    gave_up: bool,
}

impl<'a> Origins<'a> {
    pub fn find(program: &'a ParsedProgram, kernel: &FunctionDef, functions: &[&'a FunctionDef]) -> Self {
        let arguments = kernel.variables.iter().enumerate();
        let held = arguments.map(|(at, id)| (Holder::Variable(id.0), [Origin::Argument(at)].into())).collect();
        let mut origins = Self { program, held, assignments: Vec::new(), gave_up: false };
        functions.iter().for_each(|function| origins.statement(&function.body, function.declarator.name));
        origins.gave_up = (0..MAX_PASSES).all(|_| origins.propagate());
        origins
    }

    /// One pass over the assignments. It says whether anything gained an origin.
    fn propagate(&mut self) -> bool {
        let mut has_changed = false;
        for at in 0..self.assignments.len() {
            let (holder, value) = self.assignments[at];
            for origin in self.of_pointer(value) {
                has_changed |= self.held.entry(holder).or_default().insert(origin);
            }
        }
        has_changed
    }

    fn statement(&mut self, statement: &'a Stmt, function: Option<Symbol>) {
        match &statement.kind {
            StmtKind::Declaration(all) => {
                let initialised = all.iter().filter_map(|(id, value)| Some((id, value.as_ref()?)));
                initialised.for_each(|(id, value)| self.assign_variable(id.0, value));
            }
            StmtKind::Return(Some(value)) if self.program.types.is_address(value.of) => {
                self.assignments.extend(function.map(|name| (Holder::Result(name), value)));
            }
            StmtKind::Return(Some(value)) if self.program.types.get(value.of) == Type::Unknown => {
                function.into_iter().for_each(|name| self.lose(Holder::Result(name)));
            }
            StmtKind::Loop { start: Some(start), .. } => self.statement(start, function),
            _ => {}
        }
        statement.expressions().into_iter().for_each(|expression| self.expression(expression, function));
        statement.children().into_iter().for_each(|child| self.statement(child, function));
    }

    fn expression(&mut self, expression: &'a Expr, function: Option<Symbol>) {
        match &expression.kind {
            ExprKind::Assign(place, value) => {
                self.variable(place).into_iter().for_each(|id| self.assign_variable(id, value))
            }
            ExprKind::Address(place) => self.variable(place).into_iter().for_each(|id| self.lose(Holder::Variable(id))),
            ExprKind::Call(_, arguments) => {
                for callee in self.program.tree.callees(expression).into_iter().flatten() {
                    callee.variables.iter().zip(arguments).for_each(|(id, value)| self.assign_variable(id.0, value));
                }
            }
            ExprKind::Block(block) => self.statement(block, function),
            _ => {}
        }
        expression.operands().into_iter().for_each(|operand| self.expression(operand, function));
    }

    fn variable(&self, place: &Expr) -> Option<usize> {
        match place.kind {
            ExprKind::Variable(id) => Some(id.0),
            _ => self.variable(bracketed(self.program, place)?),
        }
    }

    fn assign_variable(&mut self, id: usize, value: &'a Expr) {
        if matches!(self.program.types.get(self.program.tree.variables[id].of.id), Type::Pointer(_) | Type::Image(_)) {
            self.assignments.push((Holder::Variable(id), value));
        }
    }

    /// Notes that something may be given a pointer that cannot be followed.
    fn lose(&mut self, holder: Holder) {
        self.held.entry(holder).or_default().insert(Origin::Unknown);
    }

    fn held_by(&self, holder: Holder) -> OriginSet {
        let known = self.held.get(&holder).into_iter().flatten().copied();
        known.chain(self.gave_up.then_some(Origin::Unknown)).collect()
    }

    /// Where an access may lie. It is empty for a part of a value that is not in memory, as in `f().x`.
    pub fn of_target(&self, target: Target) -> OriginSet {
        match target {
            Target::Place(place) => self.of_place(place),
            Target::Pointee(pointer) | Target::Vector { pointer, .. } | Target::Copied { pointer, .. } => {
                self.of_pointer(pointer)
            }
            Target::Pixel { image, .. } => self.of_pointer(image),
        }
    }

    fn of_place(&self, place: &Expr) -> OriginSet {
        match &place.kind {
            ExprKind::Variable(id) => [Origin::Variable(id.0)].into(),
            ExprKind::Dereference(pointer) => self.of_pointer(pointer),
            ExprKind::Member(whole, _) => self.of_place(whole),
            ExprKind::Index(whole, _) if is_vector(self.program, whole) => self.of_place(whole),
            ExprKind::Index(_, pointer) if self.program.types.is_address(pointer.of) => self.of_pointer(pointer),
            ExprKind::Index(pointer, _) => self.of_pointer(pointer),
            _ => bracketed(self.program, place).map(|inner| self.of_place(inner)).unwrap_or_default(),
        }
    }

    fn of_pointer(&self, pointer: &Expr) -> OriginSet {
        let (program, unknown) = (self.program, || [Origin::Unknown].into());
        let is_array = matches!(program.types.get(pointer.of), Type::Array(..));
        match &pointer.kind {
            // A null pointer points into nothing.
            ExprKind::Constant if matches!(program.text(pointer.tokens.start), b"0" | b"NULL") => OriginSet::new(),
            _ if matches!(program.types.get(pointer.of), Type::Unknown | Type::Number(..)) => unknown(),
            ExprKind::Variable(_) | ExprKind::Dereference(_) | ExprKind::Index(..) | ExprKind::Member(..)
                if is_array =>
            {
                Some(self.of_place(pointer)).filter(|origins| !origins.is_empty()).unwrap_or_else(unknown)
            }
            ExprKind::Variable(id) if program.variable(*id).scope != VariableScope::Program => {
                self.held_by(Holder::Variable(id.0))
            }
            ExprKind::Address(place) => Some(self.of_place(place)).filter(|it| !it.is_empty()).unwrap_or_else(unknown),
            ExprKind::Unary(inner)
            | ExprKind::Cast(inner)
            | ExprKind::Increment(inner)
            | ExprKind::CompoundAssign(inner, _)
            | ExprKind::Assign(_, inner) => self.of_pointer(inner),
            ExprKind::Ternary(parts) => &self.of_pointer(&parts[1]) | &self.of_pointer(&parts[2]),
            ExprKind::Chain(first, links) => {
                let gives_pointer = |link: &&crate::syntax::BinaryOp| {
                    link.operator == Operator::Comma || program.types.is_address(link.right.of)
                };
                self.of_pointer(links.iter().rfind(gives_pointer).map_or(first, |link| &link.right))
            }
            ExprKind::Call(name, _) if program.tree.callees(pointer).is_some() => self.held_by(Holder::Result(*name)),
            ExprKind::Call(_, arguments) if function_name(program, pointer).starts_with("to_") => {
                arguments.first().map_or_else(unknown, |argument| self.of_pointer(argument))
            }
            _ => unknown(),
        }
    }
}
