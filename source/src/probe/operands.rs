//! Makes the probes that log what goes into a statement, and the values of the parts of its expression.
//!
//! They run before the statement, and evaluate copies of its pure parts, each after its own operands. So the first of
//! them that differs between two builds is the smallest expression that is computed differently.

use super::expressions::{INT, ValueType, unbracketed, walk};
use super::sequence::Sequence;
use super::{ProbeRole, Prober};
use crate::noise::is_approximate;
use crate::syntax::{AddressSpace, BinaryOp, Expr, ExprKind, FunctionDef, Operator, Type, TypeId, VariableScope};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// Each part is a copy of its tokens. Past this many in all, only variables are logged.
const MAX_COPIED_TOKENS: usize = 8192;

/// The probes of one statement so far.
pub(super) struct Details<'s> {
    sequence: &'s Sequence<'s>,
    /// The conditions under which the expression at hand is evaluated.
    guards: Vec<String>,
    probes: Vec<String>,
    /// The code that is logged already, with its guards.
    seen: FxHashSet<String>,
    copied: usize,
}

impl<'a> Prober<'a> {
    /// Notes what the current statement reads. Gives the probes that precede it, if it is detailed.
    pub(super) fn operands(&mut self, sequence: &Sequence) -> Vec<String> {
        let probes = Vec::from_iter(self.log(ProbeRole::Operands, INT, "", "0"));
        let mut details = Details { sequence, guards: Vec::new(), probes, seen: FxHashSet::default(), copied: 0 };
        for (expression, once) in &sequence.expressions {
            let whole = unbracketed(self.program, expression);
            let read = match &whole.kind {
                // Where a value goes makes no difference to it, unless finding the place has results too.
                ExprKind::Assign(place, value) if self.is_pure(place) => &**value,
                _ => whole,
            };
            self.note_reads(read);
            if *once {
                self.detail(read, &mut details);
                self.undefined_assignment(whole, &mut details);
            } else {
                self.current().has_all_operands = false;
                walk(read, &mut |it| self.variable(it, &mut details));
            }
        }
        details.probes
    }

    fn note_reads(&mut self, expression: &Expr) {
        walk(expression, &mut |it| {
            let callees = self.program.tree.callees(it);
            let result = |it: &[FunctionDef]| self.probed_functions.get(&it.first()?.declarator.position);
            let read = match it.kind {
                ExprKind::Variable(id) => Some(id.0),
                _ => callees.and_then(result).copied(),
            };
            let statement = self.current();
            statement.hides_statements |=
                (callees.is_some() && read.is_none()) || matches!(it.kind, ExprKind::Block(_));
            statement.reads.extend(read);
        });
    }

    pub(super) fn is_constant(&self, expression: &Expr) -> bool {
        let mut is_constant = true;
        walk(expression, &mut |it| is_constant &= !matches!(it.kind, ExprKind::Variable(_) | ExprKind::Call(..)));
        is_constant
    }

    /// Whether a copy of an expression, before its statement, has the value that it has in the statement.
    pub(super) fn can_copy(&self, expression: &Expr, details: &Details) -> bool {
        details.copied < MAX_COPIED_TOKENS
            && self.is_pure(expression)
            && !self.mentions(expression, |id| details.sequence.changing.contains(&id))
    }

    /// Adds a probe that runs only where the expression at hand is evaluated.
    pub(super) fn add_detail(
        &mut self,
        role: ProbeRole,
        of: ValueType,
        [text, code]: [&str; 2],
        details: &mut Details,
    ) {
        let guards = details.guards.join(" && ");
        if !details.seen.contains(code) && details.seen.insert(format!("{guards}{code}")) {
            let guarded = |probe| if guards.is_empty() { probe } else { format!("({guards} ? ({probe}, 0) : 0)") };
            details.probes.extend(self.log(role, of, text, code).map(guarded));
        }
    }

    /// Logs a copy of some tokens. `at` is the token whose line it is said to be on.
    fn copy(&mut self, role: ProbeRole, tokens: Range<usize>, of: TypeId, at: usize, details: &mut Details) {
        // A part is copied as it was written, so that the compiler is given the same text.
        let written = self.text.written(&tokens).filter(|_| role != ProbeRole::Operand).map(String::from);
        let (text, code) = (self.text.shown(&tokens), written.unwrap_or_else(|| self.text.code(&tokens)));
        details.copied += tokens.len();
        let known = self.probes.len();
        for (member, of) in self.members(of) {
            self.add_detail(role, of, [&format!("{text}{member}"), &format!("({code}){member}")], details);
        }
        self.probes[known..].iter_mut().for_each(|probe| probe.line = self.program.line(at));
    }

    /// Logs an expression if it is a variable that has a value before the statement.
    fn variable(&mut self, expression: &Expr, details: &mut Details) {
        let ExprKind::Variable(id) = expression.kind else { return };
        let is_declared = details.sequence.declared.iter().any(|it| it.0 == id);
        let is_earlier = self.program.variable(id).position < details.sequence.expressions[0].0.tokens.start;
        if !is_declared && is_earlier && !self.program.types.is_address(expression.of) {
            self.copy(ProbeRole::Operand, expression.tokens.clone(), expression.of, expression.tokens.start, details);
        }
    }

    /// What a load gives, given where it reads.
    fn load_role(&self, pointer: &Expr) -> ProbeRole {
        let element = self.program.types.element(pointer);
        let is_input =
            element.space == AddressSpace::Constant || (element.constant && element.space == AddressSpace::Global);
        if is_input { ProbeRole::Input } else { ProbeRole::Operand }
    }

    /// Logs what a place is found from, but not its value.
    fn detail_of_place(&mut self, place: &Expr, details: &mut Details) {
        match &unbracketed(self.program, place).kind {
            ExprKind::Variable(_) => {}
            ExprKind::Member(whole, _) => self.detail_of_place(whole, details),
            ExprKind::Index(whole, index) if !matches!(self.program.types.get(whole.of), Type::Pointer(_)) => {
                self.detail_of_place(whole, details);
                self.detail(index, details);
            }
            ExprKind::Index(..) | ExprKind::Dereference(_) => {
                unbracketed(self.program, place).operands().into_iter().for_each(|it| self.detail(it, details))
            }
            _ => self.detail(place, details),
        }
    }

    /// Logs the operands of an expression, then its value if that can be copied.
    fn detail(&mut self, expression: &Expr, details: &mut Details) {
        let expression = unbracketed(self.program, expression);
        if self.is_constant(expression) {
            return;
        }
        let role = match &expression.kind {
            ExprKind::Variable(_) | ExprKind::Member(..) | ExprKind::Index(..) | ExprKind::Dereference(_) => {
                return self.read(expression, details);
            }
            ExprKind::Address(place) => return self.detail_of_place(place, details),
            ExprKind::Chain(first, links) => return self.chain(first, links, details),
            ExprKind::Assign(place, value) => {
                self.detail_of_place(place, details);
                return self.detail(value, details);
            }
            ExprKind::Ternary(parts) => {
                let [condition, yes, no] = &**parts;
                self.detail(condition, details);
                self.detail_if(&condition.tokens, condition.of, self.can_copy(condition, details), ("", yes), details);
                self.detail_if(&condition.tokens, condition.of, self.can_copy(condition, details), ("!", no), details);
                ProbeRole::Part
            }
            _ => {
                expression.operands().into_iter().for_each(|operand| self.detail(operand, details));
                match (self.built_in(expression), expression.operands().last()) {
                    (Some(name), Some(pointer)) if name.starts_with("vload") => self.load_role(pointer),
                    (Some(name), _) if name.starts_with("read_image") => ProbeRole::Input,
                    (Some(name), _) if name.starts_with("get_") => ProbeRole::Operand,
                    _ => ProbeRole::Part,
                }
            }
        };
        self.undefined(expression, details);
        if self.can_copy(expression, details) {
            let (known, is_approximate) = (self.probes.len(), self.built_in(expression).is_some_and(is_approximate));
            self.copy(role, expression.tokens.clone(), expression.of, expression.tokens.start, details);
            self.probes[known..].iter_mut().for_each(|probe| probe.is_approximate = is_approximate);
        } else if role != ProbeRole::Part || self.program.tree.callees(expression).is_some() {
            self.current().has_all_operands = false;
        }
    }

    /// Logs the value of a place.
    fn read(&mut self, place: &Expr, details: &mut Details) {
        self.detail_of_place(place, details);
        let variable = self.variable_of(place);
        if let Some(id) = variable.filter(|id| self.unset.contains(id) && details.guards.is_empty()) {
            let position = self.program.variable(id).position;
            let name = self.text.shown(&(position..position + 1));
            self.current().reads_unset.push((id.0, name));
        }
        let is_parameter = |id| self.program.variable(id).scope == VariableScope::Parameter;
        let is_kernel_pointer = self.function.declarator.attributes.kernel && variable.is_some_and(is_parameter);
        let mut whole = place;
        while let ExprKind::Member(outer, _) = &whole.kind {
            whole = unbracketed(self.program, outer);
        }
        let role = match &whole.kind {
            ExprKind::Index(pointer, _) | ExprKind::Dereference(pointer) => self.load_role(pointer),
            ExprKind::Variable(_) => ProbeRole::Operand,
            _ => ProbeRole::Part,
        };
        let is_declared = variable.is_some_and(|id| details.sequence.declared.iter().any(|it| it.0 == id));
        match self.program.types.get(place.of) {
            Type::Array(..) => {}
            // Its name says as much as its value would.
            Type::Pointer(_) if is_kernel_pointer && self.is_plain(place) => {}
            // What `x += y` or `x++` reads is what `x` holds before the statement.
            _ if (self.is_plain(place) && !is_declared) || self.can_copy(place, details) => {
                self.copy(role, place.tokens.clone(), place.of, place.tokens.start, details)
            }
            _ => self.current().has_all_operands &= is_declared,
        }
    }

    /// Logs the operands of an expression that is evaluated only if a condition, after `sign`, holds.
    fn detail_if(
        &mut self,
        condition: &Range<usize>,
        of: TypeId,
        can_copy: bool,
        (sign, expression): (&str, &Expr),
        details: &mut Details,
    ) {
        match self.program.types.get(of) {
            // With a vector as the condition, both sides are evaluated.
            Type::Number(_, 2..) => self.detail(expression, details),
            Type::Number(..) | Type::Pointer(_) if can_copy => {
                details.copied += condition.len();
                details.guards.push(format!("{sign}({})", self.text.code(condition)));
                self.detail(expression, details);
                details.guards.pop();
            }
            _ => self.current().has_all_operands &= self.is_constant(expression),
        }
    }

    /// Each operator of a chain gives a part, which is said to be on that operator's line.
    fn chain(&mut self, first: &Expr, links: &[BinaryOp], details: &mut Details) {
        self.detail(first, details);
        let (mut left, mut of, mut can_copy) = (first.tokens.clone(), first.of, self.can_copy(first, details));
        for link in links {
            match (link.operator, self.program.text(link.at)) {
                (Operator::Logical, b"&&") => self.detail_if(&left, of, can_copy, ("", &link.right), details),
                (Operator::Logical, _) => self.detail_if(&left, of, can_copy, ("!", &link.right), details),
                _ => self.detail(&link.right, details),
            }
            can_copy &= self.can_copy(&link.right, details);
            if can_copy {
                self.undefined_operation((&left, of), link, details);
                self.copy(ProbeRole::Part, left.start..link.right.tokens.end, link.of, link.at, details);
            }
            (left.end, of) = (link.right.tokens.end, link.of);
        }
    }
}
