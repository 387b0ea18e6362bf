//! Puts noise into the operators of a kernel's statements.

use super::Instrumenter;
use super::accuracy;
use super::functions::{Float, Operation, Perturbation};
use super::uses::Next;
use crate::layout::Scalar;
use crate::rewrite::RewriteError;
use crate::syntax::{AddressSpace, Expr, ExprKind, Link, Operator, Stmt, StmtKind, Type, TypeId};
use std::ops::Range;

/// Compilers let brackets nest 256 deep, so only the last operators of a longer chain get noise.
const LONGEST_CHAIN: usize = 128;

/// Whether a compiler works it out, and so rounds it correctly.
fn is_constant(expression: &Expr) -> bool {
    match expression.kind {
        ExprKind::Constant => true,
        ExprKind::Unary(_) | ExprKind::Chain(..) | ExprKind::Cast(_) | ExprKind::List(_) => {
            expression.operands().into_iter().all(is_constant)
        }
        _ => false,
    }
}

fn is_product(expression: &Expr) -> bool {
    match &expression.kind {
        ExprKind::Unary(inner) => is_product(inner),
        ExprKind::Chain(_, links) => links.last().is_some_and(|link| link.operator == Operator::Multiply),
        _ => false,
    }
}

/// The last addition of a chain that has several, and a product. Intel's compiler regroups such a sum as it fuses it.
fn last_of_a_fused_sum(first: &Expr, links: &[Link]) -> Option<usize> {
    let is_product =
        is_product(first) || links.iter().any(|it| it.operator == Operator::Multiply || is_product(&it.right));
    let sums = links.iter().enumerate().filter(|(_, link)| matches!(link.operator, Operator::Add | Operator::Subtract));
    sums.skip(1).last().map(|(at, _)| at).filter(|_| is_product)
}

/// What gives an operator more freedom than its kind has.
#[derive(Clone, Copy)]
struct Freedom {
    /// Only one of the devices computes it in `double`.
    is_promoted: bool,
    is_regrouped: bool,
}

impl Instrumenter<'_> {
    pub(super) fn float(&self, of: TypeId) -> Option<Float> {
        self.program.types.float(of).map(|(scalar, lanes)| Float { scalar, lanes })
    }

    pub(super) fn statement(&mut self, statement: &Stmt) -> Result<(), RewriteError> {
        self.pass_pragmas(statement.tokens.start);
        let (outside, program) = (self.contracts, self.program);
        match &statement.kind {
            StmtKind::Declaration(all) => {
                for (id, value) in all.iter().filter_map(|(id, value)| Some((*id, value.as_ref()?))) {
                    // Other variables get their values before the kernel runs.
                    if program.unit.variables[id.0].of.space == AddressSpace::Private {
                        self.expression(value, self.uses.after_assigning(program, id))?;
                    }
                }
                return Ok(());
            }
            StmtKind::Return(Some(value)) => return self.expression(value, Next::Arithmetic),
            StmtKind::Loop { start: Some(start), .. } => self.statement(start)?,
            _ => {}
        }
        statement.expressions().into_iter().try_for_each(|it| self.expression(it, Next::Rounded))?;
        statement.children().into_iter().try_for_each(|child| self.statement(child))?;
        self.contracts = outside;
        Ok(())
    }

    fn expression(&mut self, expression: &Expr, next: Next) -> Result<(), RewriteError> {
        self.value_or_place(expression, next, false)
    }

    /// Operands come first, since each edit goes round the earlier ones. No call may go round a place.
    fn value_or_place(&mut self, expression: &Expr, next: Next, is_place: bool) -> Result<(), RewriteError> {
        if is_constant(expression) {
            return self.constant(expression);
        }
        let starts_with_place = match expression.kind {
            ExprKind::Assign(..) | ExprKind::Update(..) | ExprKind::Step(_) | ExprKind::Address(_) => true,
            ExprKind::Unary(_) | ExprKind::Member(..) | ExprKind::Index(..) => is_place,
            _ => false,
        };
        for (at, (operand, next)) in self.uses.of_operands(self.program, expression, next).into_iter().enumerate() {
            self.value_or_place(operand, next, starts_with_place && at == 0)?;
        }
        match &expression.kind {
            ExprKind::Chain(first, links) => self.chain(first, links, next),
            ExprKind::Update(place, link) => self.update(place, link),
            ExprKind::Call(_, arguments) if self.program.unit.callees(expression).is_none() => {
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
            ExprKind::Call(..) if self.program.unit.callees(expression).is_some() => false,
            ExprKind::Unary(_) | ExprKind::Chain(..) | ExprKind::Choice(_) | ExprKind::Call(..) => {
                expression.operands().into_iter().any(|operand| self.is_promoted(operand))
            }
            _ => false,
        }
    }

    /// A constant such as `0.1` is closer to its true value on a device that has `double`.
    fn constant(&mut self, constant: &Expr) -> Result<(), RewriteError> {
        let text = |token| str::from_utf8(self.program.text(token)).unwrap_or_default();
        let is_exact = |token| text(token).parse().is_ok_and(|value: f64| f64::from(value as f32) == value);
        let is_exact = constant.operands().len() < 2 && is_exact(constant.tokens.end - 1);
        match self.float(constant.of).filter(|_| !is_exact && self.is_promoted(constant)) {
            Some(float) => self.wrap(constant.tokens.clone(), &Operation::identity(float, accuracy::ulps(1.0))),
            None => Ok(()),
        }
    }

    /// Passes the value of some tokens through an operation that has one operand.
    pub(super) fn wrap(&mut self, tokens: Range<usize>, operation: &Operation) -> Result<(), RewriteError> {
        let function = self.functions.operation(operation);
        self.opening(&function).map(|opening| self.rewriter.edits.wrap(tokens, opening, ")"))
    }

    /// Whether a subnormal number of this type may be taken for zero.
    pub(super) fn flushes(&self, float: Float) -> bool {
        let by_device = float.scalar == Scalar::Half || (float.scalar == Scalar::Float && self.noise.flushes);
        self.noise.near_zero && (by_device || self.relaxed.denorms)
    }

    /// An operation without noise, but for what it may do near zero.
    pub(super) fn exact(&self, float: Float, operands: Vec<String>, formula: String) -> Operation {
        let loses_sign = self.noise.near_zero && self.relaxed.signed_zeros;
        Operation { flushes: self.flushes(float), loses_sign, ..Operation::new(float, operands, formula) }
    }

    /// Lets the operand of an exact operation be flushed.
    pub(super) fn flush(&mut self, operand: &Expr) -> Result<(), RewriteError> {
        let Some(float) = self.float(operand.of).filter(|_| !is_constant(operand)) else { return Ok(()) };
        let operation = self.exact(float, vec![float.name()], "a".into());
        if operation.is_exact() { Ok(()) } else { self.wrap(operand.tokens.clone(), &operation) }
    }

    /// What an operator does, unless every device computes it alike.
    fn operation(
        &self,
        left: TypeId,
        link: &Link,
        next: Next,
        freedom: Freedom,
    ) -> Result<Option<Operation>, RewriteError> {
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
            return if is_unknown && meets_float {
                Err(RewriteError::UnknownType(self.rewriter.line(link.at)))
            } else {
                Ok(None)
            };
        };
        let relaxed = self.relaxed;
        let may_fuse = next == Next::Arithmetic && (self.contracts || relaxed.mad);
        let perturbation = match sign {
            '+' | '-' if relaxed.unsafe_math || freedom.is_regrouped => Perturbation::Reordered,
            '*' if relaxed.unsafe_math || may_fuse => Perturbation::Unrounded { may_truncate: relaxed.mad },
            '/' => accuracy::division(float.scalar, relaxed),
            _ => Perturbation::None,
        };
        let perturbation =
            if freedom.is_promoted && sign != '/' && !relaxed.unsafe_math { accuracy::ulps(1.0) } else { perturbation };
        let operation = Operation { perturbation, ..self.exact(float, vec![float.name(); 2], format!("a {sign} b")) };
        Ok(Some(operation).filter(|it| !it.is_exact()))
    }

    fn chain(&mut self, first: &Expr, links: &[Link], next: Next) -> Result<(), RewriteError> {
        let (mut left, mut is_known, mut calls) = (first.of, is_constant(first), Vec::new());
        let mut is_promoted = self.is_promoted(first);
        let regrouped = last_of_a_fused_sum(first, links).filter(|_| self.contracts);
        for (at, link) in links.iter().enumerate() {
            is_promoted |= self.is_promoted(&link.right);
            let freedom = Freedom { is_promoted, is_regrouped: regrouped == Some(at) };
            is_known &= is_constant(&link.right);
            let next = links.get(at + 1).map_or(next, |following| Next::by(self.program, following, next));
            calls.extend(
                self.operation(left, link, next, freedom)?.filter(|_| !is_known).map(|operation| (link, operation)),
            );
            if link.operator == Operator::Compare {
                [first].into_iter().filter(|_| at == 0).chain([&link.right]).try_for_each(|it| self.flush(it))?;
            }
            left = link.of;
        }
        for (link, operation) in &calls[calls.len().saturating_sub(LONGEST_CHAIN)..] {
            self.wrap(first.tokens.start..link.right.tokens.end, operation)?;
            self.rewriter.edits.replace(link.at, ",");
        }
        Ok(())
    }

    /// `x *= y` becomes `x = multiply(y, x)`, since `y` may change `x`. Where finding `x` has an effect, the noise goes into `y`.
    fn update(&mut self, place: &Expr, link: &Link) -> Result<(), RewriteError> {
        let freedom = Freedom { is_promoted: self.is_promoted(&link.right), is_regrouped: false };
        let Some(operation) = self.operation(place.of, link, Next::Arithmetic, freedom)? else {
            return Ok(());
        };
        if self.has_effect(place) {
            let is_rounded = !matches!(operation.perturbation, Perturbation::None);
            let stand_in = Operation::identity(operation.result, accuracy::ulps(2.5));
            return if is_rounded { self.wrap(link.right.tokens.clone(), &stand_in) } else { Ok(()) };
        }
        let function = self.functions.operation(&Operation { takes_b_first: true, ..operation });
        let (opening, closing) = (self.opening(&function)?, format!(", {})", self.spelling(place)));
        self.rewriter.edits.replace(link.at, "=");
        self.rewriter.edits.wrap(link.right.tokens.clone(), opening, &closing);
        Ok(())
    }

    fn has_effect(&self, expression: &Expr) -> bool {
        let own = match &expression.kind {
            ExprKind::Step(_) | ExprKind::Assign(..) | ExprKind::Update(..) | ExprKind::Block(_) => true,
            ExprKind::Call(name, arguments) => {
                let (name, types) = (self.program.names.text(*name), &self.program.types);
                // Built-ins such as `sincos` write through a pointer.
                let writes = !name.starts_with(b"vload") && arguments.iter().any(|it| types.is_address(it.of));
                writes || name.starts_with(b"atom") || self.program.unit.callees(expression).is_some()
            }
            _ => false,
        };
        own || expression.operands().into_iter().any(|operand| self.has_effect(operand))
    }
}
