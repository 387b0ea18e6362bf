//! Follows values through the expressions of a function.

use super::flow::{Analysis, Flow, Operand, mark};
use crate::layout::Scalar;
use crate::syntax::{Expr, ExprKind, Link, Operator, Parsed, Scope, Type, TypeId, Unreadable, VariableId};

const LINEAR_FILTER: &str = "CLK_FILTER_LINEAR";

impl Analysis<'_> {
    /// The value of an expression.
    pub fn value(&mut self, expression: &Expr) -> Parsed<Operand> {
        let operand = self.operand(expression)?;
        let mut value = self.load(operand)?;
        value.flow.marks |= if self.is_pointer(&value) { mark::ADDRESS } else { 0 };
        Ok(value)
    }

    /// The same, or the place that it names.
    fn operand(&mut self, expression: &Expr) -> Parsed<Operand> {
        self.nested(|analysis| match &expression.kind {
            ExprKind::Constant => Ok(analysis.constant(expression)),
            ExprKind::Variable(id) => Ok(analysis.variable(*id)),
            ExprKind::Unary(inner) if analysis.program.text(expression.tokens.start) == b"(" => analysis.operand(inner),
            ExprKind::Unary(inner) => analysis.value(inner),
            ExprKind::Address(inner) => analysis.address(inner),
            ExprKind::Dereference(pointer) => analysis.value(pointer).map(|pointer| analysis.dereference(pointer)),
            ExprKind::Step(place) => analysis.assign(place, Self::load),
            ExprKind::Chain(first, links) => analysis.chain(first, links),
            ExprKind::Assign(place, value) => analysis.assign(place, |analysis, _| analysis.value(value)),
            ExprKind::Update(place, link) => analysis.assign(place, |analysis, old| analysis.link(old, link)),
            ExprKind::Choice(parts) => analysis.choice(parts),
            ExprKind::Cast(_) | ExprKind::List(_) => analysis.converted(expression),
            ExprKind::Index(base, index) => analysis.element(base, index),
            ExprKind::Member(whole, _) => analysis.member(whole, expression.of),
            ExprKind::Call(_, arguments) => analysis.invoke(expression, arguments),
            ExprKind::Block(block) => analysis.statement(block).map(|()| std::mem::take(&mut analysis.frame.last)),
        })
    }

    fn constant(&mut self, constant: &Expr) -> Operand {
        self.found.linear_filter |= self.program.text(constant.tokens.start) == LINEAR_FILTER.as_bytes();
        if self.types.float(constant.of).is_none() {
            return Operand::value(Flow::default(), constant.of);
        }
        // A literal leaves the precision to the values that it meets.
        self.found.floats = true;
        Operand::value(Flow { targets: Vec::new(), marks: mark::FLOAT }, TypeId::UNKNOWN)
    }

    fn variable(&mut self, id: VariableId) -> Operand {
        let variable = &self.program.unit.variables[id.0];
        let is_sampler = self.types.get(variable.of.id) == Type::Sampler;
        if variable.scope == Scope::Program {
            self.found.program_variables |= !variable.of.is_constant() && !is_sampler;
            self.found.linear_filter |=
                self.types.float(variable.of.id).is_none() && self.names_linear_filter(id, is_sampler);
        }
        // A sampler is set from a number, and takes no part in any flow.
        if is_sampler {
            return Operand::default();
        }
        let context = if variable.scope == Scope::Program { 0 } else { self.frame.context };
        Operand::variable(self.object(context, variable.position), variable.of.id)
    }

    fn names_linear_filter(&self, id: VariableId, is_sampler: bool) -> bool {
        let variable = &self.program.unit.variables[id.0];
        (is_sampler || matches!(self.types.get(variable.of.id), Type::Number(_, 1)))
            && self.program.mentions(variable.initial.clone(), LINEAR_FILTER)
    }

    fn address(&mut self, place: &Expr) -> Parsed<Operand> {
        let place = self.operand(place)?;
        Ok(Operand { of: self.types.pointer_to(place.of), place: false, ..place })
    }

    /// Stores in a place what `new` makes of it.
    fn assign(&mut self, place: &Expr, new: impl FnOnce(&mut Self, Operand) -> Parsed<Operand>) -> Parsed<Operand> {
        let place = self.operand(place)?;
        let value = new(self, place.clone())?;
        self.store(&place, &value.flow)?;
        Ok(self.typed(value.flow, place.of))
    }

    fn choice(&mut self, [condition, yes, no]: &[Expr; 3]) -> Parsed<Operand> {
        let (condition, outside) = (self.value(condition)?, (self.is_optional, self.is_ordered));
        self.branch_on(&condition);
        let (yes, no) = (self.value(yes)?, self.value(no)?);
        (self.is_optional, self.is_ordered) = outside;
        let mut result = self.either(yes, no);
        result.flow.marks |= condition.flow.marks & !(mark::TICKET | mark::BITS);
        Ok(result)
    }

    /// A value that comes from both, with the type that C's conversions would favour.
    fn either(&self, mut a: Operand, b: Operand) -> Operand {
        let rank = |of| match self.types.get(of) {
            Type::Pointer(_) => 100,
            Type::Number(scalar, _) if scalar.is_float() => scalar.size(),
            Type::Number(..) => 0,
            _ => 1,
        };
        a.flow.join(&b.flow);
        Operand::value(a.flow, if rank(b.of) > rank(a.of) { b.of } else { a.of })
    }

    fn chain(&mut self, first: &Expr, links: &[Link]) -> Parsed<Operand> {
        let first = self.value(first)?;
        links.iter().try_fold(first, |left, link| self.link(left, link))
    }

    fn link(&mut self, left: Operand, link: &Link) -> Parsed<Operand> {
        let (left, right) = (self.load(left)?, self.value(&link.right)?);
        let mut result = self.combine(left, link.operator, right)?;
        result.flow.marks |= if self.program.text(link.at).starts_with(b"<<") { mark::SHIFTED } else { 0 };
        Ok(result)
    }

    fn is_pointer(&self, operand: &Operand) -> bool {
        matches!(self.types.get(operand.of), Type::Pointer(_))
    }

    fn combine(&mut self, left: Operand, operator: Operator, right: Operand) -> Parsed<Operand> {
        self.spend(left.flow.targets.len() + right.flow.targets.len())?;
        let marks = left.flow.marks | right.flow.marks;
        let int = self.types.number(Scalar::Int, 1);
        let number = |marks| Operand::value(Flow { targets: Vec::new(), marks }, int);
        let mut result = match (operator, self.is_pointer(&left), self.is_pointer(&right)) {
            (Operator::Comma, ..) => return Ok(right),
            (Operator::Compare | Operator::Logical, ..) => return Ok(number(marks & !(mark::TICKET | mark::BITS))),
            (_, true, true) => number(0),
            (_, true, false) => left,
            (_, false, true) => right,
            (_, false, false) => self.either(left, right),
        };
        result.flow.marks |= marks;
        if matches!(operator, Operator::Multiply | Operator::Shift) && marks & mark::TICKET != 0 {
            result.flow.marks |= mark::SCALED;
        }
        if matches!(self.types.get(result.of), Type::Unknown) || self.types.float(result.of).is_some() {
            self.note_arithmetic(&mut result, matches!(operator, Operator::Add | Operator::Subtract));
        }
        Ok(result)
    }

    /// Marks the result of an operation, which `cancels` if it can give a small result from large operands.
    pub fn note_arithmetic(&self, result: &mut Operand, cancels: bool) {
        if result.flow.marks & mark::FLOAT != 0 {
            result.flow.marks &= !mark::BITS;
            result.flow.marks |= if cancels { mark::ROUNDED | mark::CANCELS } else { mark::ROUNDED };
        }
        if let Type::Number(Scalar::Half, _) = self.types.get(result.of) {
            result.flow.marks |= mark::HALF;
        }
    }

    /// A cast or a list, which has all of its operands' values under its own type.
    fn converted(&mut self, expression: &Expr) -> Parsed<Operand> {
        let mut all = Flow::default();
        for operand in expression.operands() {
            all.join(&self.value(operand)?.flow);
            self.spend(all.targets.len())?;
        }
        Ok(self.typed(all, expression.of))
    }

    fn element(&mut self, base: &Expr, index: &Expr) -> Parsed<Operand> {
        let (base, index) = (self.operand(base)?, self.value(index)?);
        if let Type::Number(_, 2..) = self.types.get(base.of) {
            return Ok(base);
        }
        // An array of a struct that is a value has no address to go through.
        if !base.place && matches!(self.types.get(base.of), Type::Array(..)) {
            return Ok(Operand { of: TypeId::UNKNOWN, ..base });
        }
        let pointer = self.load(base).and_then(|base| self.combine(base, Operator::Integer, index))?;
        Ok(self.dereference(pointer))
    }

    fn member(&mut self, whole: &Expr, of: TypeId) -> Parsed<Operand> {
        let whole = self.operand(whole)?;
        Ok(if whole.place { Operand { of, ..whole } } else { self.typed(whole.flow, of) })
    }

    fn invoke(&mut self, call: &Expr, arguments: &[Expr]) -> Parsed<Operand> {
        let arguments = arguments.iter().map(|argument| self.value(argument)).collect::<Parsed<Vec<_>>>()?;
        // Paid here for the callees, which join the arguments one by one.
        self.spend(arguments.len() * arguments.iter().map(|it| it.flow.targets.len()).sum::<usize>())?;
        let Some(definitions) = self.program.unit.callees(call) else {
            return self.built_in(call, &arguments);
        };
        self.spend(definitions.len())?;
        let mut result: Option<Operand> = None;
        for function in definitions.iter().filter(|function| function.parameters().len() == arguments.len()) {
            let value = self.call(function, &arguments, call.tokens.start)?;
            result = Some(if let Some(other) = result { self.either(other, value) } else { value });
        }
        result.ok_or(Unreadable)
    }
}
