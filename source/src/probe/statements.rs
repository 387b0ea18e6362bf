//! Walks a function's statements, and puts each probe where C allows it.

use super::expressions::INT;
use super::sequence::Sequence;
use super::{ProbeRole, Prober};
use crate::syntax::{AddressSpace, Expr, ExprKind, Stmt, StmtKind, VariableId};
use std::ops::Range;

impl<'a> Prober<'a> {
    pub(super) fn statement(&mut self, statement: &'a Stmt) {
        let StmtKind::Block(all) = &statement.kind else { return self.statements_of_one_call(&[statement], true) };
        let mut run = Vec::new();
        for statement in all {
            run.push(statement);
            if self.text.is_boundary(statement.tokens.end) {
                self.statements_of_one_call(&std::mem::take(&mut run), false);
            }
        }
        self.statements_of_one_call(&run, false);
    }

    /// The first token of a statement after its labels.
    fn after_labels(&self, statement: &Stmt) -> usize {
        let (mut at, is_colon) = (statement.tokens.start, |at: &usize| self.program.text(*at) == b":");
        while self.program.text(at) == b"case" || is_colon(&(at + 1)) {
            let Some(colon) = (at..statement.tokens.end - 1).find(is_colon) else { break };
            at = colon + 1;
        }
        at
    }

    /// One statement, or several that one macro call makes. Only a statement in a block can be followed by another.
    fn statements_of_one_call(&mut self, run: &[&'a Stmt], needs_braces: bool) {
        let (Some(first), Some(last)) = (run.first(), run.last()) else { return };
        let tokens = self.after_labels(first)..last.tokens.end;
        let is_open = |it: &Stmt| it.children().iter().any(|child| self.text.can_wrap(&child.tokens));
        let (before, after) = match (&first.kind, run.len()) {
            (StmtKind::Return(Some(value)), 1) if self.text.can_wrap(&value.tokens) => {
                return self.result(value, &tokens);
            }
            (StmtKind::Block(_), 1) if is_open(first) => return self.statement(first),
            (StmtKind::If(..) | StmtKind::Switch(..) | StmtKind::Loop { .. }, 1) if is_open(first) => {
                return self.control(first);
            }
            (StmtKind::Declaration(variables), 1) if self.text.can_wrap(&tokens) => {
                self.declaration(variables, &tokens)
            }
            _ => self.sequence(run, &tokens),
        };
        let [before, after] = [before, after].map(|all| String::from_iter(all.iter().map(|it| format!(" {it};"))));
        if !(before.is_empty() && after.is_empty()) {
            let [open, close] = if needs_braces { ["{", " }"] } else { ["", ""] };
            self.text.wrap(&tokens, format!("{open}{before} "), &format!("{after}{close}"));
        }
    }

    fn control(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            StmtKind::If(branches, _) => branches.iter().for_each(|(it, _)| self.condition(it, true)),
            StmtKind::Switch(value, _) => self.condition(value, false),
            StmtKind::Loop { start, condition, step, .. } => {
                match start.as_ref().map(|start| &start.kind) {
                    Some(StmtKind::Declaration(all)) => all.iter().for_each(|(id, it)| self.counter(*id, it.as_ref())),
                    Some(StmtKind::Expression(start)) => self.loop_expression(start),
                    _ => {}
                }
                condition.iter().for_each(|condition| self.condition(condition, true));
                step.iter().for_each(|step| self.loop_expression(step));
            }
            _ => {}
        }
        statement.children().into_iter().for_each(|child| self.statement(child));
    }

    /// Starts a statement that is one expression, and logs its operands where it stands.
    fn begin_expression(&mut self, expression: &'a Expr, tokens: &Range<usize>) -> Sequence<'a> {
        let sequence = self.one_expression(expression);
        self.begin_statement(tokens);
        let operands = self.operands(&sequence);
        self.log_arguments(expression);
        if !operands.is_empty() && self.text.can_wrap(&expression.tokens) {
            self.text.wrap(&expression.tokens, format!("({}, ", operands.join(", ")), ")");
        }
        sequence
    }

    fn condition(&mut self, condition: &'a Expr, is_boolean: bool) {
        if self.is_constant(condition) {
            return;
        }
        let sequence = self.begin_expression(condition, &condition.tokens);
        self.untrack_writes(&sequence);
        let of = if is_boolean { Some(INT) } else { self.value_type(condition.of) };
        let (text, of) = (self.text.shown(&condition.tokens), of.filter(|_| self.text.can_wrap(&condition.tokens)));
        if let Some(call) = of.and_then(|of| self.probe(ProbeRole::Condition, of, &text)) {
            self.text.wrap(&condition.tokens, call + if is_boolean { "!!(" } else { "(" }, "))");
        }
    }

    fn result(&mut self, value: &'a Expr, tokens: &Range<usize>) {
        self.begin_expression(value, tokens);
        let function = &self.function.declarator;
        let name = self.text.shown(&(function.position..function.position + 1));
        let result = self.probed_functions.get(&function.position).copied();
        self.log_in_place(value, function.of.id, &format!("{name}()"), result);
    }

    /// A variable that the head of a `for` declares.
    fn counter(&mut self, id: VariableId, initial: Option<&'a Expr>) {
        let (variable, Some(initial)) = (self.program.variable(id), initial) else { return };
        if !matches!(initial.kind, ExprKind::List(_)) || initial.of == variable.of.id {
            self.begin_expression(initial, &(variable.position..initial.tokens.end));
            let name = self.text.shown(&(variable.position..variable.position + 1));
            self.log_in_place(initial, variable.of.id, &name, Some(id.0));
        }
    }

    /// The first or last part of the head of a `for`.
    fn loop_expression(&mut self, expression: &'a Expr) {
        let sequence = self.begin_expression(expression, &expression.tokens);
        if !self.text.can_wrap(&expression.tokens) {
            return self.untrack_writes(&sequence);
        }
        let results = String::from_iter(self.results(&sequence).iter().map(|it| format!(", {it}")));
        self.text.wrap(&expression.tokens, String::new(), &results);
    }

    /// The probes that precede a declaration, and those that follow it.
    fn declaration(
        &mut self,
        all: &'a [(VariableId, Option<Expr>)],
        tokens: &Range<usize>,
    ) -> (Vec<String>, Vec<String>) {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (at, (id, initial)) in all.iter().enumerate() {
            let variable = self.program.variable(*id);
            // Other variables get their values before the kernel runs.
            let Some(initial) = initial.as_ref().filter(|_| variable.of.space == AddressSpace::Private) else {
                self.unset.extend((initial.is_none() && variable.of.space == AddressSpace::Private).then_some(*id));
                continue;
            };
            let own = if all.len() == 1 { tokens.clone() } else { variable.position..initial.tokens.end };
            let is_in_braces = self.program.text(initial.tokens.start) == b"{";
            let mut sequence = self.one_expression(initial);
            if at > 0 && !is_in_braces {
                self.begin_expression(initial, &own);
            } else {
                sequence.changing.extend(all.iter().map(|it| it.0));
                self.begin_statement(&own);
                before.extend(self.operands(&sequence));
                self.log_arguments(initial);
            }
            sequence.declared.push((*id, true));
            after.extend(self.results(&sequence));
        }
        (before, after)
    }

    /// The probes that precede statements which have no room for any inside them, and those that follow.
    fn sequence(&mut self, run: &[&'a Stmt], tokens: &Range<usize>) -> (Vec<String>, Vec<String>) {
        let mut sequence = Sequence::default();
        let single = match (&run[0].kind, run.len()) {
            (StmtKind::Expression(expression), 1) => Some(expression),
            _ => None,
        };
        match single {
            Some(expression) => sequence = self.one_expression(expression),
            None => _ = run.iter().fold(true, |once, it| self.gather(it, [once, true], &mut sequence)),
        }
        if sequence.expressions.is_empty() {
            return Default::default();
        }
        self.begin_statement(tokens).hides_statements = single.is_none();
        if !self.text.can_wrap(tokens) {
            self.untrack_writes(&sequence);
            return Default::default();
        }
        let before = self.operands(&sequence);
        single.into_iter().for_each(|expression| self.log_arguments(expression));
        let mut after = self.results(&sequence);
        let barriers = sequence.expressions.iter().filter(|(it, once)| *once && self.is_barrier(it));
        (0..barriers.count()).for_each(|_| after.extend(self.log(ProbeRole::Barrier, INT, "", "0")));
        after.extend(single.and_then(|expression| self.address(expression, &sequence, tokens)).into_iter().flatten());
        (before, after)
    }
}
