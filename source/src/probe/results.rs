//! Makes the probes that log what a statement writes or passes on.

use super::expressions::{POINTER, unbracketed};
use super::sequence::{Sequence, written_place};
use super::{ProbeRole, Prober};
use crate::syntax::{AddressSpace, Expr, ExprKind, Operator, TypeId, VariableId};
use std::ops::Range;

impl<'a> Prober<'a> {
    /// The probes that follow a sequence. They read again each place that it has written.
    pub(super) fn results(&mut self, sequence: &Sequence<'a>) -> Vec<String> {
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

    /// Logs the computed arguments of calls whose work a result does not show: the source's own functions, and the
    /// built-ins that write memory.
    pub(super) fn log_arguments(&mut self, expression: &'a Expr) {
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

    fn log_place(&mut self, place: &Range<usize>, of: TypeId, id: Option<VariableId>, to: &mut Vec<String>) {
        let (text, code) = (self.text.shown(place), self.text.code(place));
        let variable = id.filter(|id| self.program.variable(*id).of.space == AddressSpace::Private).map(|id| id.0);
        for (member, of) in self.members(of) {
            to.extend(self.log(ProbeRole::Result, of, &format!("{text}{member}"), &format!("({code}){member}")));
            self.last_probe().variable = variable;
        }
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
    pub(super) fn address(
        &mut self,
        store: &'a Expr,
        sequence: &Sequence,
        tokens: &Range<usize>,
    ) -> Option<Vec<String>> {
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
