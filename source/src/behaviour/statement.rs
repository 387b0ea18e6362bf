//! Follows the statements of a function.

use super::flow::{Analysis, Frame, Operand, mark};
use crate::syntax::{AddressSpace, Declarator, Expr, Function, Parsed, Stmt, StmtKind, Unreadable, VariableId};

/// A function of up to this many tokens gets separate variables for each place that calls it, so that an accessor
/// used on both input and output does not mix them up.
const SHORT_FUNCTION: usize = 400;

impl Analysis<'_> {
    /// Passes `arguments` to `function` from the token `site`, and gives its result.
    pub fn call(&mut self, function: &Function, arguments: &[Operand], site: usize) -> Parsed<Operand> {
        let Declarator { position, of, .. } = function.declarator;
        let context = if function.body.tokens.len() <= SHORT_FUNCTION { site } else { 0 };
        let result = Operand::variable(self.object(context, position), of.id);
        let caller = std::mem::replace(&mut self.frame, Frame { context, result, ..Frame::default() });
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

    pub fn statement(&mut self, statement: &Stmt) -> Parsed<()> {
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
                declarator.name.and_then(|name| self.program.unit.functions.get(&name)).map(drop).ok_or(Unreadable)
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
        let (before, is_optional) = (self.passed, self.is_optional);
        let condition = condition.map(|condition| self.value(condition)).transpose()?.unwrap_or_default();
        self.branch_on(&condition);
        // A loop is taken to run, whatever its bounds.
        self.is_optional = is_optional;
        self.statement(body)?;
        step.into_iter().try_for_each(|step| self.value(step).map(drop))?;
        let ends_by_order = condition.flow.marks & mark::ORDER != 0 || self.passed.1 > before.1;
        self.takes_work |= ends_by_order && self.passed.0 > before.0;
        Ok(())
    }

    fn branch(&mut self, condition: &Expr, body: &Stmt) -> Parsed<()> {
        let condition = self.value(condition)?;
        self.branch_on(&condition);
        self.statement(body)
    }

    fn define(&mut self, id: VariableId, initial: Option<&Expr>) -> Parsed<()> {
        let (of, variable) = (self.program.unit.variables[id.0].of, self.declare(id));
        // In a function, only a static variable can be global.
        self.found.program_variables |= of.space == AddressSpace::Global && !of.constant;
        let Some(initial) = initial else { return Ok(()) };
        let value = self.value(initial)?;
        self.store(&variable, &value.flow)
    }

    fn declare(&mut self, id: VariableId) -> Operand {
        let variable = &self.program.unit.variables[id.0];
        self.note_space(variable);
        Operand::variable(self.object(self.frame.context, variable.position), variable.of.id)
    }
}
