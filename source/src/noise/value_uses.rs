//! Finds what becomes of the values in a kernel's variables, and which samplers and images they hold.

use super::Sampling;
use crate::interned_tokens::is_among;
use crate::program::ParsedProgram;
use crate::syntax::{Expr, ExprKind, FunctionDef, Operator, Stmt, StmtKind, Type, VariableId, VariableScope};
use rustc_hash::{FxHashMap, FxHashSet};

/// Built-in functions that give one of their arguments, or its negative.
const SELECTING: &str = "fabs fmin fmax min max clamp select copysign minmag maxmag shuffle shuffle2";

/// The starts of the names of functions that take their argument as it was rounded.
const CONSUMING: [&str; 12] =
    ["convert_", "as_", "vstore", "write_image", "printf", "is", "floor", "ceil", "trunc", "rint", "atom", "sign"];

/// What happens next to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NextUse {
    /// It is stored, compared or converted, so it must be rounded.
    Rounded,
    /// It may take part in more arithmetic, with which a compiler may fuse its computation.
    Arithmetic,
}

pub(super) struct VariableUses<'a> {
    program: &'a ParsedProgram,
    /// The variables whose values, or the values that they point to, may take part in arithmetic.
    operands: FxHashSet<VariableId>,
    /// The kernel's parameters. Any other pointer may lead to memory that is read under another name.
    parameters: Vec<VariableId>,
    samplers: FxHashMap<VariableId, Sampling>,
    /// Each variable that is given the value of another.
    copies: Vec<(VariableId, VariableId)>,
}

/// The variable that a place is, or is reached from.
fn root(place: &Expr) -> Option<VariableId> {
    match &place.kind {
        ExprKind::Variable(id) => Some(*id),
        ExprKind::Call(..) | ExprKind::Ternary(_) => None,
        _ => root(place.operands().first()?),
    }
}

impl<'a> VariableUses<'a> {
    pub fn find(
        program: &'a ParsedProgram,
        kernel: &FunctionDef,
        functions: &[&FunctionDef],
        given: &[(usize, Sampling)],
    ) -> Self {
        let samplers = given.iter().filter_map(|&(at, sampler)| Some((*kernel.variables.get(at)?, sampler))).collect();
        let parameters = kernel.variables.clone();
        let mut uses = Self { program, operands: FxHashSet::default(), parameters, samplers, copies: Vec::new() };
        functions.iter().for_each(|function| uses.statement(&function.body));
        // A sampler or an image is passed down through a few calls at most, and each pass follows one.
        for _ in 0..functions.len().min(crate::limits::NESTING) {
            for (to, from) in uses.copies.clone() {
                uses.add_sampler(to, uses.sampler_in(from));
            }
        }
        uses
    }

    /// What the sampler or image that an expression gives may be.
    pub fn sampler(&self, sampler: &Expr) -> Sampling {
        let named = Sampling::named_by(self.program, sampler.tokens.clone());
        root(sampler).map_or(named, |id| named.or(self.sampler_in(id)))
    }

    /// What happens next to a value that is put into this variable.
    pub fn after_assigning(&self, id: VariableId) -> NextUse {
        let variable = self.program.variable(id);
        let is_pointer = matches!(self.program.types.get(variable.of.id), Type::Pointer(_));
        let has_one_name = variable.scope != VariableScope::Program && (!is_pointer || self.parameters.contains(&id));
        if has_one_name && !self.operands.contains(&id) { NextUse::Rounded } else { NextUse::Arithmetic }
    }

    /// Each operand of an expression, with what happens to its value, given what happens to the expression's.
    pub fn of_operands<'e>(&self, expression: &'e Expr, next: NextUse) -> Vec<(&'e Expr, NextUse)> {
        let all = |next| expression.operands().into_iter().map(|operand| (operand, next)).collect();
        match &expression.kind {
            ExprKind::Assign(place, value) => {
                let stored = root(place).map_or(NextUse::Arithmetic, |id| self.after_assigning(id));
                vec![(place, NextUse::Rounded), (value, if next == NextUse::Rounded { stored } else { next })]
            }
            ExprKind::Chain(first, links) => {
                let mut operands: Vec<_> =
                    links.iter().map(|it| (&it.right, NextUse::by(self.program, it, next))).collect();
                operands.insert(0, (first, NextUse::by(self.program, &links[0], next)));
                operands
            }
            ExprKind::Ternary(parts) => vec![(&parts[0], NextUse::Rounded), (&parts[1], next), (&parts[2], next)],
            ExprKind::Cast(inner) if self.program.types.float(inner.of).is_some() && inner.of != expression.of => {
                all(NextUse::Rounded)
            }
            ExprKind::Call(name, _) if self.program.tree.callees(expression).is_none() => {
                let name = str::from_utf8(self.program.names.text(*name)).unwrap_or_default();
                match name {
                    _ if name.starts_with("vload") || is_among(SELECTING, name) => all(next),
                    // What `vstore` writes may be read again.
                    _ if name.starts_with("vstore") && !name.contains("half") => {
                        let operands = expression.operands();
                        let target = operands.last().and_then(|pointer| root(pointer));
                        let stored = target.map_or(NextUse::Arithmetic, |id| self.after_assigning(id));
                        operands.into_iter().zip([stored].into_iter().chain([NextUse::Rounded; 2])).collect()
                    }
                    _ if CONSUMING.iter().any(|start| name.starts_with(start)) => all(NextUse::Rounded),
                    _ => all(NextUse::Arithmetic),
                }
            }
            ExprKind::Call(..) | ExprKind::CompoundAssign(..) | ExprKind::Increment(_) | ExprKind::Address(_) => {
                all(NextUse::Arithmetic)
            }
            _ => all(next),
        }
    }

    fn sampler_in(&self, id: VariableId) -> Sampling {
        let variable = self.program.variable(id);
        let is_scalar = matches!(self.program.types.get(variable.of.id), Type::Sampler | Type::Number(_, 1));
        let named = Sampling::named_by(self.program, if is_scalar { variable.initial.clone() } else { 0..0 });
        named.or(self.samplers.get(&id).copied().unwrap_or_default())
    }

    fn add_sampler(&mut self, id: VariableId, sampler: Sampling) {
        let known = self.samplers.entry(id).or_default();
        *known = known.or(sampler);
    }

    fn note_copy(&mut self, to: VariableId, value: &Expr) {
        if matches!(self.program.types.get(self.program.tree.variables[to.0].of.id), Type::Sampler | Type::Image(_)) {
            self.add_sampler(to, Sampling::named_by(self.program, value.tokens.clone()));
            self.copies.extend(root(value).map(|from| (to, from)));
        }
    }

    fn statement(&mut self, statement: &Stmt) {
        let next = match &statement.kind {
            StmtKind::Declaration(all) => {
                let initialised = all.iter().filter_map(|(id, value)| Some((*id, value.as_ref()?)));
                initialised.for_each(|(id, value)| self.note_copy(id, value));
                NextUse::Arithmetic
            }
            StmtKind::Return(_) => NextUse::Arithmetic,
            StmtKind::Loop { start: Some(start), .. } => {
                self.statement(start);
                NextUse::Rounded
            }
            _ => NextUse::Rounded,
        };
        statement.expressions().into_iter().for_each(|expression| self.expression(expression, next));
        statement.children().into_iter().for_each(|child| self.statement(child));
    }

    /// A value that moves on to another variable counts as an operand, so one walk is enough.
    fn expression(&mut self, expression: &Expr, next: NextUse) {
        match &expression.kind {
            ExprKind::Variable(id) if next == NextUse::Arithmetic => _ = self.operands.insert(*id),
            ExprKind::Block(block) => self.statement(block),
            ExprKind::Assign(place, value) if matches!(place.kind, ExprKind::Variable(_)) => {
                return self.expression(value, NextUse::Arithmetic);
            }
            ExprKind::Call(_, arguments) => {
                let callees = self.program.tree.callees(expression).into_iter().flatten();
                callees
                    .flat_map(|it| it.variables.iter().zip(arguments))
                    .for_each(|(to, from)| self.note_copy(*to, from));
            }
            _ => {}
        }
        for (operand, next) in self.of_operands(expression, next) {
            self.expression(operand, next);
        }
    }
}

impl NextUse {
    /// What happens to the operands of an operator, given what happens to the value of its whole expression.
    pub(super) fn by(program: &ParsedProgram, link: &crate::syntax::BinaryOp, next: Self) -> Self {
        match link.operator {
            Operator::Compare | Operator::Logical => Self::Rounded,
            _ if link.operator != Operator::Comma && program.types.float(link.of).is_some() => Self::Arithmetic,
            _ => next,
        }
    }
}

impl Sampling {
    fn named_by(program: &ParsedProgram, tokens: std::ops::Range<usize>) -> Self {
        Self {
            linear: program.mentions(tokens.clone(), "CLK_FILTER_LINEAR"),
            normalised: program.mentions(tokens, "CLK_NORMALIZED_COORDS_TRUE"),
            ..Self::default()
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            linear: self.linear || other.linear,
            normalised: self.normalised || other.normalised,
            levels: self.levels.into_iter().chain(other.levels).min(),
            srgb: self.srgb || other.srgb,
            half: self.half || other.half,
        }
    }
}
