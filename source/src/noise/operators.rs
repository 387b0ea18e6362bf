//! Puts noise into the operators of a kernel's statements.

use super::generated_functions::{Operation, Perturbation};
use super::value_uses::NextUse;
use super::{Instrumenter, accuracy, is_constant};
use crate::rewrite::{Rewrite, RewriteError};
use crate::syntax::{AddressSpace, BinaryOp, Expr, ExprKind, Operator, Stmt, StmtKind, Type, TypeId};

/// Compilers let brackets nest 256 deep, so only the last operators of a longer chain get noise.
const MAX_CHAIN_LENGTH: usize = 128;

fn is_product(expression: &Expr) -> bool {
    match &expression.kind {
        ExprKind::Unary(inner) => is_product(inner),
        ExprKind::Chain(_, links) => links.last().is_some_and(|link| link.operator == Operator::Multiply),
        _ => false,
    }
}

/// The last addition of a chain that has several, and a product. Intel's compiler regroups such a sum as it fuses it.
fn last_of_a_fused_sum(first: &Expr, links: &[BinaryOp]) -> Option<usize> {
    let is_product =
        is_product(first) || links.iter().any(|it| it.operator == Operator::Multiply || is_product(&it.right));
    let sums = links.iter().enumerate().filter(|(_, link)| matches!(link.operator, Operator::Add | Operator::Subtract));
    sums.skip(1).last().map(|(at, _)| at).filter(|_| is_product)
}

/// What decides an operator's error, apart from its kind and its type.
#[derive(Clone, Copy)]
struct OperatorContext {
    next: NextUse,
    /// Only one of the devices computes it in `double`.
    is_promoted: bool,
    is_regrouped: bool,
}

impl Instrumenter<'_> {
    pub(super) fn statement(&mut self, statement: &Stmt) -> Rewrite {
        self.apply_pragmas(statement.tokens.start);
        let (outside, program) = (self.contracts, self.program);
        match &statement.kind {
            StmtKind::Declaration(all) => {
                for (id, value) in all.iter().filter_map(|(id, value)| Some((*id, value.as_ref()?))) {
                    // Other variables get their values before the kernel runs.
                    if program.variable(id).of.space == AddressSpace::Private {
                        self.expression(value, self.uses.after_assigning(id), false)?;
                    }
                }
                return Ok(());
            }
            StmtKind::Return(Some(value)) => return self.expression(value, NextUse::Arithmetic, false),
            StmtKind::Loop { start: Some(start), .. } => self.statement(start)?,
            _ => {}
        }
        statement.expressions().into_iter().try_for_each(|it| self.expression(it, NextUse::Rounded, false))?;
        statement.children().into_iter().try_for_each(|child| self.statement(child))?;
        self.contracts = outside;
        Ok(())
    }

    /// Operands come first, since each edit goes around the earlier ones. A place, or lvalue, must
    /// not be wrapped in a call.
    fn expression(&mut self, expression: &Expr, next: NextUse, is_place: bool) -> Rewrite {
        if is_constant(expression) {
            return self.constant(expression);
        }
        let starts_with_place = match expression.kind {
            ExprKind::Assign(..) | ExprKind::CompoundAssign(..) | ExprKind::Increment(_) | ExprKind::Address(_) => true,
            ExprKind::Unary(_) | ExprKind::Member(..) | ExprKind::Index(..) => is_place,
            _ => false,
        };
        for (at, (operand, next)) in self.uses.of_operands(expression, next).into_iter().enumerate() {
            self.expression(operand, next, starts_with_place && at == 0)?;
        }
        match &expression.kind {
            ExprKind::Chain(first, links) => self.chain(first, links, next),
            ExprKind::CompoundAssign(place, link) => self.update(place, link),
            ExprKind::Call(_, arguments) if self.program.tree.callees(expression).is_none() => {
                self.built_in(expression, arguments)
            }
            ExprKind::Cast(inner) if inner.of != expression.of && self.float(inner.of).is_some() => {
                self.flush(inner).and_then(|()| self.flush(expression))
            }
            ExprKind::Member(whole, name) if !is_place && matches!(self.program.names.text(*name), b"hi" | b"odd") => {
                self.fourth_lane(whole, expression)
            }
            ExprKind::Block(block) => self.statement(block),
            _ => Ok(()),
        }
    }

    /// Whether only one of the devices computes it in `double`, since a constant such as `0.5` takes part in it.
    fn is_promoted(&self, expression: &Expr) -> bool {
        if !self.noise.mixed_constants || self.float(expression.of).is_none() {
            return false;
        }
        match &expression.kind {
            ExprKind::Constant => {
                let text = self.program.text(expression.tokens.start);
                !matches!(text.last(), Some(b'f' | b'F' | b'h' | b'H'))
                    && (text.starts_with(b"M_") || !text[0].is_ascii_alphabetic())
            }
            ExprKind::Call(..) if self.program.tree.callees(expression).is_some() => false,
            ExprKind::Unary(_) | ExprKind::Chain(..) | ExprKind::Ternary(_) | ExprKind::Call(..) => {
                expression.operands().into_iter().any(|operand| self.is_promoted(operand))
            }
            _ => false,
        }
    }

    /// A constant such as `0.1` is closer to its true value on a device that has `double`.
    fn constant(&mut self, constant: &Expr) -> Rewrite {
        let text = |token| str::from_utf8(self.program.text(token)).unwrap_or_default();
        let is_exact = |token| text(token).parse().is_ok_and(|value: f64| f64::from(value as f32) == value);
        let is_exact = constant.operands().len() < 2 && is_exact(constant.tokens.end - 1);
        match self.float(constant.of).filter(|_| !is_exact && self.is_promoted(constant)) {
            Some(float) => self.wrap(constant.tokens.clone(), &Operation::identity(float, accuracy::ulps(1.0))),
            None => Ok(()),
        }
    }

    /// What an operator does, unless every device computes it alike.
    fn operation(&self, left: TypeId, link: &BinaryOp, context: OperatorContext) -> Rewrite<Option<Operation>> {
        let OperatorContext { next, is_promoted, is_regrouped } = context;
        let sign = match link.operator {
            Operator::Add => '+',
            Operator::Subtract => '-',
            Operator::Multiply => '*',
            Operator::Divide => '/',
            _ => return Ok(None),
        };
        let Some(float) = self.float(link.of) else {
            let is_unknown = self.program.types.get(link.of) == Type::Unknown;
            let meets_float = self.float(left).or(self.float(link.right.of)).is_some();
            let error = RewriteError::UnknownType(self.program.line(link.at));
            return if is_unknown && meets_float { Err(error) } else { Ok(None) };
        };
        let relaxed = self.relaxed;
        let may_fuse = next == NextUse::Arithmetic && (self.contracts || relaxed.mad);
        let perturbation = match sign {
            '+' | '-' if relaxed.unsafe_math || is_regrouped => Perturbation::Reordered,
            '*' if relaxed.unsafe_math || may_fuse => Perturbation::Unrounded { may_truncate: relaxed.mad },
            '/' => accuracy::division(float.scalar, relaxed),
            _ => Perturbation::None,
        };
        let perturbation =
            if is_promoted && sign != '/' && !relaxed.unsafe_math { accuracy::ulps(1.0) } else { perturbation };
        let operation = Operation { perturbation, ..self.exact(float, vec![float.name(); 2], format!("a {sign} b")) };
        Ok(Some(operation).filter(|it| !it.is_exact()))
    }

    fn chain(&mut self, first: &Expr, links: &[BinaryOp], next: NextUse) -> Rewrite {
        let (mut left, mut is_known, mut calls) = (first.of, is_constant(first), Vec::new());
        let mut is_promoted = self.is_promoted(first);
        let regrouped = last_of_a_fused_sum(first, links).filter(|_| self.contracts);
        for (at, link) in links.iter().enumerate() {
            is_promoted |= self.is_promoted(&link.right);
            is_known &= is_constant(&link.right);
            let next = links.get(at + 1).map_or(next, |following| NextUse::by(self.program, following, next));
            let context = OperatorContext { next, is_promoted, is_regrouped: regrouped == Some(at) };
            calls.extend(self.operation(left, link, context)?.filter(|_| !is_known).map(|it| (link, it)));
            if link.operator == Operator::Compare {
                [first].into_iter().filter(|_| at == 0).chain([&link.right]).try_for_each(|it| self.flush(it))?;
            }
            left = link.of;
        }
        for (link, operation) in &calls[calls.len().saturating_sub(MAX_CHAIN_LENGTH)..] {
            self.wrap(first.tokens.start..link.right.tokens.end, operation)?;
            self.rewriter.edits.replace(link.at, ",");
        }
        Ok(())
    }

    /// `x *= y` becomes `x = multiply(y, x)`, since `y` may change `x`. If evaluating `x` has an effect, the
    /// noise goes into `y`.
    fn update(&mut self, place: &Expr, link: &BinaryOp) -> Rewrite {
        let is_promoted = self.is_promoted(&link.right);
        let context = OperatorContext { next: NextUse::Arithmetic, is_promoted, is_regrouped: false };
        let Some(operation) = self.operation(place.of, link, context)? else { return Ok(()) };
        let program = self.program;
        let is_impure = |call: &Expr, name| {
            let name = program.names.text(name);
            // Built-ins such as `sincos` write through a pointer.
            let writes =
                !name.starts_with(b"vload") && call.operands().iter().any(|it| program.types.is_address(it.of));
            writes || name.starts_with(b"atom") || program.tree.callees(call).is_some()
        };
        if place.has_effect(&is_impure) {
            let is_rounded = !matches!(operation.perturbation, Perturbation::None);
            let on_operand = Operation::identity(operation.result, accuracy::ulps(2.5));
            return if is_rounded { self.wrap(link.right.tokens.clone(), &on_operand) } else { Ok(()) };
        }
        let prefix = self.operation_prefix(&Operation { takes_b_first: true, ..operation })?;
        let closing = format!(", {})", self.source_text(place));
        self.rewriter.edits.replace(link.at, "=");
        self.rewriter.edits.wrap(link.right.tokens.clone(), prefix, &closing);
        Ok(())
    }
}
