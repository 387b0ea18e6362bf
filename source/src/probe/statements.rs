//! Puts probes for their results into a function's statements.

use super::expressions::{INT, POINTER, unbracketed, walk};
use super::{ProbeRole, Prober};
use crate::syntax::{AddressSpace, Expr, ExprKind, Operator, Stmt, StmtKind, Type, TypeId, VariableId};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// Expressions that are evaluated one after another, with no room for a probe between them: those of one statement,
/// or of all that one macro call makes.
#[derive(Default)]
pub(super) struct Sequence<'e> {
    /// Each, and whether it is evaluated exactly once.
    pub expressions: Vec<(&'e Expr, bool)>,
    /// The variables that they declare, and whether each is still in scope afterwards.
    pub declared: Vec<(VariableId, bool)>,
    /// The variables that they declare or may change before their last assignment.
    pub changing: FxHashSet<VariableId>,
}

/// The place that an expression itself writes to.
fn written_place(expression: &Expr) -> Option<&Expr> {
    match &expression.kind {
        ExprKind::Assign(place, _) | ExprKind::CompoundAssign(place, _) | ExprKind::Increment(place) => Some(place),
        _ => None,
    }
}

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

    fn one_expression(&mut self, expression: &'a Expr) -> Sequence<'a> {
        let mut sequence = Sequence { expressions: vec![(expression, true)], ..Sequence::default() };
        let whole = unbracketed(self.program, expression);
        let inside = if written_place(whole).is_some() { whole.operands() } else { vec![whole] };
        inside.into_iter().for_each(|part| self.note_changes(part, &mut sequence));
        sequence
    }

    /// An array that is used without an index is an address, through which anything may write it.
    fn untrack_arrays(&mut self, expression: &Expr, is_indexed: bool) {
        let expression = unbracketed(self.program, expression);
        if !is_indexed && matches!(self.program.types.get(expression.of), Type::Array(..)) {
            self.untracked.extend(self.variable_of(expression));
        }
        let indexes = matches!(expression.kind, ExprKind::Index(..));
        expression.operands().into_iter().for_each(|operand| self.untrack_arrays(operand, indexes));
    }

    fn note_changes(&mut self, expression: &Expr, sequence: &mut Sequence) {
        self.untrack_arrays(expression, false);
        walk(expression, &mut |it| match &it.kind {
            ExprKind::Address(place) => {
                sequence.changing.extend(self.variable_of(place));
                self.untracked.extend(self.variable_of(place));
            }
            ExprKind::Block(_) => self.untracked.extend(&self.unset),
            _ => sequence.changing.extend(written_place(it).and_then(|place| self.variable_of(place))),
        });
    }

    /// Adds a statement of a macro, given whether it runs exactly once and whether its variables stay in scope. Says
    /// whether the next one runs exactly once.
    fn gather(&mut self, statement: &'a Stmt, [once, in_scope]: [bool; 2], sequence: &mut Sequence<'a>) -> bool {
        let is_loop = matches!(statement.kind, StmtKind::Loop { .. });
        for expression in statement.expressions() {
            let is_first = sequence.expressions.last().is_none_or(|last| last.0.tokens.end <= statement.tokens.start);
            let may_be_skipped = is_loop || (matches!(statement.kind, StmtKind::If(..)) && !is_first);
            sequence.expressions.push((expression, once && !may_be_skipped));
            self.note_changes(expression, sequence);
        }
        let runs_once = match &statement.kind {
            StmtKind::Declaration(all) => {
                sequence.changing.extend(all.iter().map(|it| it.0));
                sequence.declared.extend(all.iter().map(|(id, initial)| (*id, in_scope && initial.is_some())));
                return once;
            }
            StmtKind::Unreadable => {
                self.untracked.extend(&self.unset);
                return false;
            }
            StmtKind::Jump | StmtKind::Return(_) => return false,
            StmtKind::Loop { start: Some(start), .. } => {
                self.gather(start, [once, false], sequence);
                false
            }
            StmtKind::Loop { condition: Some(condition), body, .. } => {
                condition.tokens.start > body.tokens.start && self.text.code(&condition.tokens) == "0"
            }
            kind => matches!(kind, StmtKind::Block(_)),
        };
        statement.children().into_iter().fold(runs_once && once, |once, it| self.gather(it, [once, false], sequence));
        let may_jump = |word| self.program.mentions(statement.tokens.clone(), word);
        once && !["break", "continue"].into_iter().any(may_jump)
    }

    fn untrack_writes(&mut self, sequence: &Sequence) {
        let places = sequence.expressions.iter().filter_map(|it| written_place(unbracketed(self.program, it.0)));
        let variables: Vec<_> = places.filter_map(|place| self.variable_of(place)).collect();
        self.untracked.extend(sequence.changing.iter().chain(&variables));
    }

    /// Logs the computed arguments of calls whose work a result does not show: the source's own functions, and the
    /// built-ins that write memory.
    fn log_arguments(&mut self, expression: &'a Expr) {
        expression.operands().into_iter().for_each(|operand| self.log_arguments(operand));
        let ExprKind::Call(_, arguments) = &expression.kind else { return };
        let writes = |name: &str| ["write_image", "vstore", "atom"].iter().any(|start| name.starts_with(start));
        let is_read_again = self.stored_lanes(expression).is_some() && arguments[1..].iter().all(|it| self.is_pure(it));
        if is_read_again || !self.built_in(expression).is_none_or(writes) {
            return;
        }
        let computed: Vec<_> = arguments.iter().filter(|it| !self.is_plain(it) && !self.is_constant(it)).collect();
        for argument in computed {
            self.log_in_place(argument, argument.of, &self.text.shown(&argument.tokens), None);
        }
    }

    /// The `n` of a call of `vstoren`.
    fn stored_lanes(&self, call: &Expr) -> Option<u8> {
        self.built_in(call)?.strip_prefix("vstore")?.parse().ok().filter(|_| call.operands().len() == 3)
    }

    /// The probes that follow a sequence. They read again each place that it has written.
    fn results(&mut self, sequence: &Sequence<'a>) -> Vec<String> {
        let mut results = Vec::new();
        for (expression, once) in &sequence.expressions {
            self.read_again(expression, *once, sequence, &mut results);
        }
        for (id, _) in sequence.declared.iter().filter(|(_, is_visible)| *is_visible) {
            let variable = self.program.variable(*id);
            self.log_place(&(variable.position..variable.position + 1), variable.of.id, Some(*id), &mut results);
        }
        results
    }

    fn log_place(&mut self, place: &Range<usize>, of: TypeId, id: Option<VariableId>, to: &mut Vec<String>) {
        let (text, code) = (self.text.shown(place), self.text.code(place));
        let variable = id.filter(|id| self.program.variable(*id).of.space == AddressSpace::Private).map(|id| id.0);
        for (member, of) in self.members(of) {
            to.extend(self.log(ProbeRole::Result, of, &format!("{text}{member}"), &format!("({code}){member}")));
            self.last_probe().variable = variable;
        }
    }

    /// Whether an expression has the same value before and after a sequence.
    fn is_unchanged(&self, expression: &Expr, sequence: &Sequence) -> bool {
        // A store to an element changes its array, but not where the element is.
        let is_array = |id| matches!(self.program.types.get(self.program.variable(id).of.id), Type::Array(..));
        let is_declared = |id| sequence.declared.iter().any(|it| it.0 == id);
        let changes = |id| is_declared(id) || (sequence.changing.contains(&id) && !is_array(id));
        self.is_pure(expression) && !self.mentions(expression, changes)
    }

    fn read_again(&mut self, expression: &'a Expr, once: bool, sequence: &Sequence, results: &mut Vec<String>) {
        let may_skip = match &expression.kind {
            ExprKind::Chain(_, links) => links.iter().any(|link| link.operator == Operator::Logical),
            kind => matches!(kind, ExprKind::Ternary(_)),
        };
        for (at, operand) in expression.operands().into_iter().enumerate() {
            self.read_again(operand, once && !(may_skip && at > 0), sequence, results);
        }
        let is_local_to_it = |id| sequence.declared.iter().any(|it| it.0 == id);
        if let Some(place) = written_place(expression) {
            let id = self.variable_of(place);
            if self.is_plain(place) && !id.is_some_and(is_local_to_it) {
                // After a store that may be skipped, a variable may still have no value.
                let may_be_unset = !once && id.is_some_and(|id| self.unset.contains(&id));
                self.untracked.extend(id.filter(|_| may_be_unset));
                self.log_place(&place.tokens, place.of, id, results);
            } else if once && self.is_unchanged(place, sequence) {
                self.log_place(&place.tokens, place.of, id, results);
            } else if !matches!(expression.kind, ExprKind::Increment(_)) {
                self.log_in_place(expression, place.of, &self.text.shown(&place.tokens), None);
                self.untracked.extend(id);
            }
        }
        let (Some(name), ExprKind::Call(_, arguments)) = (self.built_in(expression), &expression.kind) else { return };
        match (self.stored_lanes(expression), &arguments[..]) {
            (Some(lanes), [value, offset, pointer]) => {
                let is_known = once && [offset, pointer].iter().all(|it| self.is_unchanged(it, sequence));
                let Some(of) = self.value_type(value.of).filter(|_| is_known) else { return };
                let place = offset.tokens.start..pointer.tokens.end;
                let [text, code] =
                    [self.text.shown(&place), self.text.code(&place)].map(|it| format!("vload{lanes}({it})"));
                results.extend(self.log(ProbeRole::Result, of, &text, &code));
            }
            (_, [.., Expr { kind: ExprKind::Address(place), .. }]) if !name.starts_with("atom") => {
                let id = self.variable_of(place).filter(|id| self.is_plain(place) && !is_local_to_it(*id));
                id.into_iter().for_each(|id| self.log_place(&place.tokens, place.of, Some(id), results));
            }
            _ => {}
        }
    }

    /// The probes for where a statement stores in global memory. That is a statement of its own, with its own operands.
    fn address(&mut self, store: &'a Expr, sequence: &Sequence, tokens: &Range<usize>) -> Option<Vec<String>> {
        let mut place = unbracketed(self.program, written_place(unbracketed(self.program, store))?);
        // A vector's lane has no address.
        while let ExprKind::Member(whole, _) = &place.kind {
            place = unbracketed(self.program, whole);
        }
        if place.space != AddressSpace::Global || !self.is_unchanged(place, sequence) || self.is_plain(place) {
            return None;
        }
        let (text, code) = match &place.kind {
            ExprKind::Dereference(pointer) => (self.text.shown(&pointer.tokens), self.text.code(&pointer.tokens)),
            _ => (format!("&{}", self.text.shown(&place.tokens)), format!("&({})", self.text.code(&place.tokens))),
        };
        let statement = self.begin_statement(tokens);
        (statement.is_approximate, statement.uses_sub_groups, statement.depends_on_others) = (false, false, false);
        let expressions = place.operands().into_iter().map(|it| (it, true)).collect();
        let mut probes = self.operands(&Sequence { expressions, ..Sequence::default() });
        probes.extend(self.log(ProbeRole::Address, POINTER, &text, &code));
        Some(probes)
    }
}
