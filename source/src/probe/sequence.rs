//! Finds out what the expressions between two probes may change.

use super::Prober;
use super::expressions::{unbracketed, walk};
use crate::syntax::{Expr, ExprKind, Stmt, StmtKind, Type, VariableId};
use rustc_hash::FxHashSet;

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
pub(super) fn written_place(expression: &Expr) -> Option<&Expr> {
    match &expression.kind {
        ExprKind::Assign(place, _) | ExprKind::CompoundAssign(place, _) | ExprKind::Increment(place) => Some(place),
        _ => None,
    }
}

impl<'a> Prober<'a> {
    pub(super) fn one_expression(&mut self, expression: &'a Expr) -> Sequence<'a> {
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
    pub(super) fn gather(
        &mut self,
        statement: &'a Stmt,
        [once, in_scope]: [bool; 2],
        sequence: &mut Sequence<'a>,
    ) -> bool {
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

    pub(super) fn untrack_writes(&mut self, sequence: &Sequence) {
        let places = sequence.expressions.iter().filter_map(|it| written_place(unbracketed(self.program, it.0)));
        let variables: Vec<_> = places.filter_map(|place| self.variable_of(place)).collect();
        self.untracked.extend(sequence.changing.iter().chain(&variables));
    }

    /// Whether an expression has the same value before and after a sequence.
    pub(super) fn is_unchanged(&self, expression: &Expr, sequence: &Sequence) -> bool {
        // A store to an element changes its array, but not where the element is.
        let is_array = |id| matches!(self.program.types.get(self.program.variable(id).of.id), Type::Array(..));
        let is_declared = |id| sequence.declared.iter().any(|it| it.0 == id);
        let changes = |id| is_declared(id) || (sequence.changing.contains(&id) && !is_array(id));
        self.is_pure(expression) && !self.mentions(expression, changes)
    }
}
