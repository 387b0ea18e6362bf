//! Follows values through a kernel's statements and expressions, and into the functions that it calls.

use super::flow::{Analysis, CallFrame, Flow, StorageId, Taint, TypedValue};
use super::{Behaviour, Usage};
use crate::layout::Scalar;
use crate::syntax::{
    AddressSpace, BinaryOp, Declarator, Expr, ExprKind, FunctionDef, Operator, Parsed, Stmt, StmtKind,
};
use crate::syntax::{Type, TypeId, Unreadable, VariableId, VariableScope};

const LINEAR_FILTER: &str = "CLK_FILTER_LINEAR";

/// A function of up to this many tokens gets separate variables for each place that calls it, so that an accessor
/// used on both input and output does not mix them up.
const SHORT_FUNCTION: usize = 400;

impl Analysis<'_> {
    /// Reads the kernel once, and says whether it must be read again.
    pub fn pass(&mut self, kernel: &FunctionDef) -> Parsed<bool> {
        let parameters = kernel.parameters();
        self.steps.spend(self.memory.len())?;
        self.found = Behaviour { parameters: vec![Usage::default(); parameters.len()], ..Behaviour::default() };
        self.visited.clear();
        self.memory.iter_mut().for_each(|object| object.is_read = false);
        let argument = |(index, parameter): (usize, &Declarator)| {
            let memory = !matches!(self.types.get(parameter.of.id), Type::Number(..) | Type::Record(_));
            let targets = memory.then_some(StorageId(index)).into_iter().collect();
            TypedValue::value(Flow { targets, taint: Taint::empty() }, parameter.of.id)
        };
        let arguments: Vec<_> = parameters.iter().enumerate().map(argument).collect();
        self.call(kernel, &arguments, 0)?;
        Ok(std::mem::take(&mut self.stale))
    }

    /// Passes `arguments` to `function` from the token `site`, and gives its result.
    fn call(&mut self, function: &FunctionDef, arguments: &[TypedValue], site: usize) -> Parsed<TypedValue> {
        let Declarator { position, of, .. } = function.declarator;
        let context = if function.body.tokens.len() <= SHORT_FUNCTION { site } else { 0 };
        let result = TypedValue::variable(self.object(context, position), of.id);
        let caller = std::mem::replace(&mut self.frame, CallFrame { context, result, ..CallFrame::default() });
        for (parameter, argument) in function.variables.iter().zip(arguments) {
            let variable = self.declare(*parameter);
            self.store(&variable, &argument.flow)?;
        }
        if self.visited.insert((context, position)) {
            self.statement(&function.body)?;
        } else {
            // The body was followed under other conditions.
            self.jump();
        }
        let result = std::mem::replace(&mut self.frame, caller).result;
        self.load(result)
    }

    fn statement(&mut self, statement: &Stmt) -> Parsed<()> {
        let outside = (self.is_optional, self.is_ordered);
        self.nested(|analysis| analysis.statement_kind(&statement.kind))?;
        (self.is_optional, self.is_ordered) = outside;
        Ok(())
    }

    fn statement_kind(&mut self, kind: &StmtKind) -> Parsed<()> {
        match kind {
            StmtKind::Block(all) => all.iter().try_for_each(|it| self.statement(it)),
            StmtKind::Declaration(all) => all.iter().try_for_each(|(id, value)| self.define(*id, value.as_ref())),
            // It may be defined in another program.
            StmtKind::Prototype(declarator) => {
                declarator.name.and_then(|name| self.program.tree.functions.get(&name)).map(drop).ok_or(Unreadable)
            }
            StmtKind::Expression(expression) => self.value(expression).map(|value| self.frame.last = value),
            StmtKind::If(branches, otherwise) => {
                branches.iter().try_for_each(|(condition, body)| self.branch(condition, body))?;
                otherwise.iter().try_for_each(|body| self.statement(body))
            }
            StmtKind::Switch(condition, body) => self.branch(condition, body),
            StmtKind::Loop { start, condition, step, body } => {
                start.iter().try_for_each(|start| self.statement(start))?;
                self.repeat(condition.as_ref(), step.as_ref(), body)
            }
            StmtKind::Return(value) => {
                self.jump();
                let value = value.as_ref().map(|value| self.value(value)).transpose()?.unwrap_or_default();
                self.store(&self.frame.result.clone(), &value.flow)
            }
            StmtKind::Jump => {
                self.jump();
                Ok(())
            }
            StmtKind::Unreadable => Err(Unreadable),
        }
    }

    fn repeat(&mut self, condition: Option<&Expr>, step: Option<&Expr>, body: &Stmt) -> Parsed<()> {
        let (jumps, calls, is_optional) = (self.ordered_jumps, self.counter_calls, self.is_optional);
        let condition = condition.map(|condition| self.value(condition)).transpose()?.unwrap_or_default();
        self.branch_on(&condition);
        // A loop is taken to run, whatever its bounds.
        self.is_optional = is_optional;
        self.statement(body)?;
        step.into_iter().try_for_each(|step| self.value(step).map(drop))?;
        let ends_by_order = condition.flow.taint.intersects(Taint::ORDER) || self.ordered_jumps > jumps;
        self.has_work_queue |= ends_by_order && self.counter_calls > calls;
        Ok(())
    }

    fn branch(&mut self, condition: &Expr, body: &Stmt) -> Parsed<()> {
        let condition = self.value(condition)?;
        self.branch_on(&condition);
        self.statement(body)
    }

    fn define(&mut self, id: VariableId, initial: Option<&Expr>) -> Parsed<()> {
        let (of, variable) = (self.program.variable(id).of, self.declare(id));
        // In a function, only a static variable can be global.
        self.found.program_variables |= of.space == AddressSpace::Global && !of.constant;
        let Some(initial) = initial else { return Ok(()) };
        let value = self.value(initial)?;
        self.store(&variable, &value.flow)
    }

    fn declare(&mut self, id: VariableId) -> TypedValue {
        let variable = self.program.variable(id);
        self.note_space(variable);
        TypedValue::variable(self.object(self.frame.context, variable.position), variable.of.id)
    }

    /// The value of an expression.
    fn value(&mut self, expression: &Expr) -> Parsed<TypedValue> {
        let operand = self.operand(expression)?;
        let mut value = self.load(operand)?;
        value.flow.taint |= Taint::ADDRESS.when(self.is_pointer(&value));
        Ok(value)
    }

    /// The same, or the place that it names.
    fn operand(&mut self, expression: &Expr) -> Parsed<TypedValue> {
        self.nested(|analysis| match &expression.kind {
            ExprKind::Constant => Ok(analysis.constant(expression)),
            ExprKind::Variable(id) => Ok(analysis.variable(*id)),
            ExprKind::Unary(inner) if analysis.program.text(expression.tokens.start) == b"(" => analysis.operand(inner),
            ExprKind::Unary(inner) => analysis.value(inner),
            ExprKind::Address(inner) => analysis.address(inner),
            ExprKind::Dereference(pointer) => analysis.value(pointer).map(|pointer| analysis.dereference(pointer)),
            ExprKind::Increment(place) => analysis.assign(place, Self::load),
            ExprKind::Chain(first, links) => analysis.chain(first, links),
            ExprKind::Assign(place, value) => analysis.assign(place, |analysis, _| analysis.value(value)),
            ExprKind::CompoundAssign(place, link) => analysis.assign(place, |analysis, old| analysis.link(old, link)),
            ExprKind::Ternary(parts) => analysis.choice(parts),
            ExprKind::Cast(_) | ExprKind::List(_) => analysis.converted(expression),
            ExprKind::Index(base, index) => analysis.element(base, index),
            ExprKind::Member(whole, name) => {
                if matches!(analysis.program.names.text(*name), b"hi" | b"odd") {
                    analysis.note_undefined_lane(whole, expression);
                }
                analysis.member(whole, expression.of)
            }
            ExprKind::Call(_, arguments) => analysis.invoke(expression, arguments),
            ExprKind::Block(block) => analysis.statement(block).map(|()| std::mem::take(&mut analysis.frame.last)),
        })
    }

    fn constant(&mut self, constant: &Expr) -> TypedValue {
        self.found.linear_filter |= self.program.text(constant.tokens.start) == LINEAR_FILTER.as_bytes();
        if self.types.float(constant.of).is_none() {
            return TypedValue::value(Flow::default(), constant.of);
        }
        // A literal leaves the precision to the values that it meets.
        self.found.floats = true;
        TypedValue::value(Flow::number(Taint::FLOAT), TypeId::UNKNOWN)
    }

    fn variable(&mut self, id: VariableId) -> TypedValue {
        let variable = self.program.variable(id);
        let is_sampler = self.types.get(variable.of.id) == Type::Sampler;
        if variable.scope == VariableScope::Program {
            self.found.program_variables |= !variable.of.is_constant() && !is_sampler;
            let is_integer = matches!(self.types.get(variable.of.id), Type::Number(scalar, 1) if !scalar.is_float());
            self.found.linear_filter |=
                (is_sampler || is_integer) && self.program.mentions(variable.initial.clone(), LINEAR_FILTER);
        }
        // A sampler is set from a number, and takes no part in any flow.
        if is_sampler {
            return TypedValue::default();
        }
        let context = if variable.scope == VariableScope::Program { 0 } else { self.frame.context };
        TypedValue::variable(self.object(context, variable.position), variable.of.id)
    }

    fn address(&mut self, place: &Expr) -> Parsed<TypedValue> {
        let place = self.operand(place)?;
        Ok(TypedValue { of: self.types.pointer_to(place.of), place: false, ..place })
    }

    /// Stores in a place what `new` makes of it.
    fn assign(
        &mut self,
        place: &Expr,
        new: impl FnOnce(&mut Self, TypedValue) -> Parsed<TypedValue>,
    ) -> Parsed<TypedValue> {
        let place = self.operand(place)?;
        let value = new(self, place.clone())?;
        self.store(&place, &value.flow)?;
        Ok(self.typed(value.flow, place.of))
    }

    fn choice(&mut self, [condition, yes, no]: &[Expr; 3]) -> Parsed<TypedValue> {
        let (condition, outside) = (self.value(condition)?, (self.is_optional, self.is_ordered));
        self.branch_on(&condition);
        let (yes, no) = (self.value(yes)?, self.value(no)?);
        (self.is_optional, self.is_ordered) = outside;
        let mut result = self.either(yes, no);
        result.flow.taint |= condition.flow.taint - (Taint::COUNTER_VALUE | Taint::BITS);
        Ok(result)
    }

    /// A value that comes from both, with the type that C's conversions would favour.
    fn either(&self, mut a: TypedValue, b: TypedValue) -> TypedValue {
        let rank = |of| match self.types.get(of) {
            Type::Pointer(_) => 100,
            Type::Number(scalar, _) if scalar.is_float() => scalar.size(),
            Type::Number(..) => 0,
            _ => 1,
        };
        a.flow.join(&b.flow);
        TypedValue::value(a.flow, if rank(b.of) > rank(a.of) { b.of } else { a.of })
    }

    fn chain(&mut self, first: &Expr, links: &[BinaryOp]) -> Parsed<TypedValue> {
        let first = self.value(first)?;
        links.iter().try_fold(first, |left, link| self.link(left, link))
    }

    fn link(&mut self, left: TypedValue, link: &BinaryOp) -> Parsed<TypedValue> {
        let (left, right) = (self.load(left)?, self.value(&link.right)?);
        let mut result = self.combine(left, link.operator, right)?;
        result.flow.taint |= Taint::SHIFTED.when(self.program.text(link.at).starts_with(b"<<"));
        Ok(result)
    }

    fn is_pointer(&self, operand: &TypedValue) -> bool {
        matches!(self.types.get(operand.of), Type::Pointer(_))
    }

    fn combine(&mut self, left: TypedValue, operator: Operator, right: TypedValue) -> Parsed<TypedValue> {
        self.steps.spend(left.flow.targets.len() + right.flow.targets.len())?;
        let taint = left.flow.taint | right.flow.taint;
        let int = self.types.number(Scalar::Int, 1);
        let number = |taint| TypedValue::value(Flow::number(taint), int);
        let mut result = match (operator, self.is_pointer(&left), self.is_pointer(&right)) {
            (Operator::Comma, ..) => return Ok(right),
            (Operator::Compare | Operator::Logical, ..) => {
                return Ok(number(taint - (Taint::COUNTER_VALUE | Taint::BITS)));
            }
            (_, true, true) => number(Taint::empty()),
            (_, true, false) => left,
            (_, false, true) => right,
            (_, false, false) => self.either(left, right),
        };
        result.flow.taint |= taint;
        if matches!(operator, Operator::Multiply | Operator::Shift) && taint.intersects(Taint::COUNTER_VALUE) {
            result.flow.taint |= Taint::SCALED;
        }
        if matches!(self.types.get(result.of), Type::Unknown) || self.types.float(result.of).is_some() {
            self.note_arithmetic(&mut result, matches!(operator, Operator::Add | Operator::Subtract));
        }
        Ok(result)
    }

    /// A cast or a list, which has all of its operands' values under its own type.
    fn converted(&mut self, expression: &Expr) -> Parsed<TypedValue> {
        let mut all = Flow::default();
        for operand in expression.operands() {
            all.join(&self.value(operand)?.flow);
            self.steps.spend(all.targets.len())?;
        }
        Ok(self.typed(all, expression.of))
    }

    fn element(&mut self, base: &Expr, index: &Expr) -> Parsed<TypedValue> {
        let (base, index) = (self.operand(base)?, self.value(index)?);
        if let Type::Number(_, 2..) = self.types.get(base.of) {
            return Ok(base);
        }
        // An array of a struct that is a value has no address to go through.
        if !base.place && matches!(self.types.get(base.of), Type::Array(..)) {
            return Ok(TypedValue { of: TypeId::UNKNOWN, ..base });
        }
        let pointer = self.load(base).and_then(|base| self.combine(base, Operator::Integer, index))?;
        Ok(self.dereference(pointer))
    }

    pub fn note_undefined_lane(&mut self, vector: &Expr, result: &Expr) {
        self.found.floats |= self.program.types.with_undefined_lane(vector.of, result.of).is_some();
    }

    fn member(&mut self, whole: &Expr, of: TypeId) -> Parsed<TypedValue> {
        let whole = self.operand(whole)?;
        Ok(if whole.place { TypedValue { of, ..whole } } else { self.typed(whole.flow, of) })
    }

    fn invoke(&mut self, call: &Expr, arguments: &[Expr]) -> Parsed<TypedValue> {
        let arguments = arguments.iter().map(|argument| self.value(argument)).collect::<Parsed<Vec<_>>>()?;
        // Paid here for the callees, which join the arguments one by one.
        self.steps.spend(arguments.len() * arguments.iter().map(|it| it.flow.targets.len()).sum::<usize>())?;
        let Some(definitions) = self.program.tree.callees(call) else {
            return self.built_in(call, &arguments);
        };
        self.steps.spend(definitions.len())?;
        let mut result: Option<TypedValue> = None;
        for function in definitions.iter().filter(|function| function.parameters().len() == arguments.len()) {
            let value = self.call(function, &arguments, call.tokens.start)?;
            result = Some(if let Some(other) = result { self.either(other, value) } else { value });
        }
        result.ok_or(Unreadable)
    }
}
