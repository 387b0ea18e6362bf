//! Writes the statement that two builds compute differently into a cause.

use super::blamed::TwoValues;
use super::{BlamedStatement, Fault, Search};
use crate::explain::explanation::Diagnosis;
use crate::explain::{Cause, Operand};

/// The most operands that the evidence lists. The JSON has them all.
const MAX_OPERANDS: usize = 12;

/// "a = 1, b[i] = 2.5".
pub(in crate::explain) fn listed(operands: &[Operand]) -> String {
    let shown = Vec::from_iter(operands.iter().take(MAX_OPERANDS).map(|it| format!("{} = {}", it.text, it.value)));
    shown.join(", ") + if operands.len() > MAX_OPERANDS { ", …" } else { "" }
}

impl BlamedStatement {
    /// The cause that it shows, where a statement that is computed differently shows `computed`.
    pub fn cause(&self, computed: Cause) -> Cause {
        match self.fault {
            Fault::Computed if self.is_approximate && computed == Cause::Driver => Cause::NativePrecision,
            Fault::Computed | Fault::Unseen => computed,
            Fault::Unset(_) => Cause::Uninitialised,
            Fault::Undefined(_) => Cause::UndefinedBehaviour,
            Fault::SubGroups(_) => Cause::SubGroupSize,
        }
    }
}

impl Search<'_> {
    /// Adds the statement, its operands and both of its results to a cause.
    pub fn add_evidence(&self, blamed: BlamedStatement, cause: Cause, diagnosis: &mut Diagnosis) {
        let BlamedStatement {
            fault,
            work_item: [x, y, z],
            statement,
            earlier,
            operands,
            result,
            part,
            unseen_lines,
            ..
        } = &blamed;
        let (right, wrong) = (&self.expected.build.how, &self.actual.build.how);
        let again = if *earlier > 0 { format!(", in its execution number {}", earlier + 1) } else { String::new() };
        let how = match fault {
            Fault::Computed | Fault::Undefined(_) => "whose result differs while its operands agree",
            Fault::Unseen | Fault::Unset(_) | Fault::SubGroups(_) => "whose result differs",
        };
        let mut lines = vec![format!("in work-item ({x},{y},{z}), the first statement {how} is `{statement}`{again}")];
        lines.extend((!operands.is_empty()).then(|| format!("operands: {}", listed(operands))));
        let values = |TwoValues { text, expected, actual }: &TwoValues| {
            format!("`{text}` is {actual} {wrong}, but {expected} {right}")
        };
        lines.push(values(result));
        let is_whole = |part: &&TwoValues| {
            (&part.expected, &part.actual) == (&result.expected, &result.actual)
                && statement.trim_end_matches(';').ends_with(&format!("= {}", part.text))
        };
        lines.extend(part.iter().filter(|part| !is_whole(part)).map(|part| format!("within it, {}", values(part))));
        lines.extend(match fault {
            Fault::Computed => None,
            Fault::Unseen => {
                Some("a probe there makes the difference vanish, so it was seen in a later statement".into())
            }
            Fault::Unset(name) => Some(format!("it reads the private variable `{name}`, which nothing has written")),
            Fault::Undefined(what) => Some(format!("{what}; OpenCL defines no result for that")),
            Fault::SubGroups([expected, actual]) if !self.actual.build.sets_sub_group_size() => {
                Some(format!("sub-groups have {actual} work-items {wrong}, but {expected} {right}"))
            }
            Fault::SubGroups(_) => None,
        });
        if !unseen_lines.is_empty() {
            let numbers = Vec::from_iter(unseen_lines.iter().map(u32::to_string)).join(", ");
            let noun = if unseen_lines.len() == 1 { "line" } else { "lines" };
            lines
                .push(format!("a probe at {noun} {numbers} makes the difference vanish, so the fault may begin there"));
        }
        diagnosis.tried(super::EXPERIMENT);
        let found = diagnosis.blame(cause, lines.join("\n"));
        if found.line.is_none() {
            (found.work_item, found.operands) = (Some(blamed.work_item), blamed.operands);
            (found.expected, found.actual) = (Some(blamed.result.expected), Some(blamed.result.actual));
            found.place(Some(blamed.line));
        }
    }
}
