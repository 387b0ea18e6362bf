//! Finds what becomes of the values in a kernel's variables, and which samplers and images they hold.

use super::Sampling;
use crate::program::Program;
use crate::syntax::{Expr, ExprKind, Function, Operator, Scope, Stmt, StmtKind, Type, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Built-in functions that give one of their arguments, or its negative.
const SELECTING: &str = "fabs fmin fmax min max clamp select copysign minmag maxmag shuffle shuffle2";

/// The starts of the names of functions that take their argument as it was rounded.
const CONSUMING: [&str; 12] =
    ["convert_", "as_", "vstore", "write_image", "printf", "is", "floor", "ceil", "trunc", "rint", "atom", "sign"];

/// What happens next to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// It is stored, compared or converted, so it must be rounded.
    Rounded,
    /// It may take part in more arithmetic, with which a compiler may fuse its computation.
    Arithmetic,
}

#[derive(Default)]
pub(super) struct Uses {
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
        ExprKind::Call(..) | ExprKind::Choice(_) => None,
        _ => root(place.operands().first()?),
    }
}

impl Uses {
    pub fn find(program: &Program, kernel: &Function, functions: &[&Function], given: &[(usize, Sampling)]) -> Self {
        let mut uses = Self { parameters: kernel.variables.clone(), ..Self::default() };
        uses.samplers.extend(given.iter().filter_map(|(at, sampler)| Some((*kernel.variables.get(*at)?, *sampler))));
        functions.iter().for_each(|function| uses.statement(program, &function.body));
        // A sampler or an image is handed down through a few calls at most, and each round follows one.
        for _ in 0..functions.len().min(crate::limits::NESTING) {
            for (to, from) in uses.copies.clone() {
                uses.add_sampler(to, uses.sampler_in(program, from));
            }
        }
        uses
    }

    /// What the sampler or image that an expression gives may be.
    pub fn sampler(&self, program: &Program, sampler: &Expr) -> Sampling {
        let named = Sampling::named_by(program, sampler.tokens.clone());
        root(sampler).map_or(named, |id| named.or(self.sampler_in(program, id)))
    }

    /// What happens next to a value that is put into this variable.
    pub fn after_assigning(&self, program: &Program, id: VariableId) -> Next {
        let variable = &program.unit.variables[id.0];
        let is_pointer = matches!(program.types.get(variable.of.id), Type::Pointer(_));
        let has_one_name = variable.scope != Scope::Program && (!is_pointer || self.parameters.contains(&id));
        if has_one_name && !self.operands.contains(&id) { Next::Rounded } else { Next::Arithmetic }
    }

    /// Each operand of an expression, with what happens to its value, given what happens to the expression's.
    pub fn of_operands<'e>(&self, program: &Program, expression: &'e Expr, next: Next) -> Vec<(&'e Expr, Next)> {
        let all = |next| expression.operands().into_iter().map(|operand| (operand, next)).collect();
        match &expression.kind {
            ExprKind::Assign(place, value) => {
                let stored = root(place).map_or(Next::Arithmetic, |id| self.after_assigning(program, id));
                vec![(place, Next::Rounded), (value, if next == Next::Rounded { stored } else { next })]
            }
            ExprKind::Chain(first, links) => {
                let mut operands: Vec<_> = links.iter().map(|it| (&it.right, Next::by(program, it, next))).collect();
                operands.insert(0, (first, Next::by(program, &links[0], next)));
                operands
            }
            ExprKind::Choice(parts) => vec![(&parts[0], Next::Rounded), (&parts[1], next), (&parts[2], next)],
            ExprKind::Cast(inner) if program.types.float(inner.of).is_some() && inner.of != expression.of => {
                all(Next::Rounded)
            }
            ExprKind::Call(name, _) if program.unit.callees(expression).is_none() => {
                let name = str::from_utf8(program.names.text(*name)).unwrap_or_default();
                match name {
                    _ if name.starts_with("vload") || SELECTING.split(' ').any(|it| it == name) => all(next),
                    // What `vstore` writes may be read again.
                    _ if name.starts_with("vstore") && !name.contains("half") => {
                        let operands = expression.operands();
                        let target = operands.last().and_then(|pointer| root(pointer));
                        let stored = target.map_or(Next::Arithmetic, |id| self.after_assigning(program, id));
                        operands.into_iter().zip([stored].into_iter().chain([Next::Rounded; 2])).collect()
                    }
                    _ if CONSUMING.iter().any(|start| name.starts_with(start)) => all(Next::Rounded),
                    _ => all(Next::Arithmetic),
                }
            }
            ExprKind::Call(..) | ExprKind::Update(..) | ExprKind::Step(_) | ExprKind::Address(_) => {
                all(Next::Arithmetic)
            }
            _ => all(next),
        }
    }

    fn sampler_in(&self, program: &Program, id: VariableId) -> Sampling {
        let variable = &program.unit.variables[id.0];
        let is_scalar = matches!(program.types.get(variable.of.id), Type::Sampler | Type::Number(_, 1));
        let named = Sampling::named_by(program, if is_scalar { variable.initial.clone() } else { 0..0 });
        named.or(self.samplers.get(&id).copied().unwrap_or_default())
    }

    fn add_sampler(&mut self, id: VariableId, sampler: Sampling) {
        let known = self.samplers.entry(id).or_default();
        *known = known.or(sampler);
    }

    fn note_copy(&mut self, program: &Program, to: VariableId, value: &Expr) {
        if matches!(program.types.get(program.unit.variables[to.0].of.id), Type::Sampler | Type::Image(_)) {
            self.add_sampler(to, Sampling::named_by(program, value.tokens.clone()));
            self.copies.extend(root(value).map(|from| (to, from)));
        }
    }

    fn statement(&mut self, program: &Program, statement: &Stmt) {
        let next = match &statement.kind {
            StmtKind::Declaration(all) => {
                let initialised = all.iter().filter_map(|(id, value)| Some((*id, value.as_ref()?)));
                initialised.for_each(|(id, value)| self.note_copy(program, id, value));
                Next::Arithmetic
            }
            StmtKind::Return(_) => Next::Arithmetic,
            StmtKind::Loop { start: Some(start), .. } => {
                self.statement(program, start);
                Next::Rounded
            }
            _ => Next::Rounded,
        };
        statement.expressions().into_iter().for_each(|expression| self.expression(program, expression, next));
        statement.children().into_iter().for_each(|child| self.statement(program, child));
    }

    /// A value that moves on to another variable counts as an operand, so one walk is enough.
    fn expression(&mut self, program: &Program, expression: &Expr, next: Next) {
        match &expression.kind {
            ExprKind::Variable(id) if next == Next::Arithmetic => _ = self.operands.insert(*id),
            ExprKind::Block(block) => self.statement(program, block),
            ExprKind::Assign(place, value) if matches!(place.kind, ExprKind::Variable(_)) => {
                return self.expression(program, value, Next::Arithmetic);
            }
            ExprKind::Call(_, arguments) => {
                for function in program.unit.callees(expression).into_iter().flatten() {
                    function
                        .variables
                        .iter()
                        .zip(arguments)
                        .for_each(|(to, value)| self.note_copy(program, *to, value));
                }
            }
            _ => {}
        }
        for (operand, next) in self.of_operands(program, expression, next) {
            self.expression(program, operand, next);
        }
    }
}

impl Next {
    /// What happens to the operands of an operator, given what happens to the value of its whole expression.
    pub(super) fn by(program: &Program, link: &crate::syntax::Link, next: Self) -> Self {
        match link.operator {
            Operator::Compare | Operator::Logical => Self::Rounded,
            _ if link.operator != Operator::Comma && program.types.float(link.of).is_some() => Self::Arithmetic,
            _ => next,
        }
    }
}

impl Sampling {
    fn named_by(program: &Program, tokens: std::ops::Range<usize>) -> Self {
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
