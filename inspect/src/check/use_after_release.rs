//! `use-after-release`: a call names an object that has ended, or launches a kernel that has one as an argument.

use super::violations::parameter;
use super::{Report, Rule, Seen};
use crate::describe::Shown;
use clreplay_format::{Action, Call, CallIndex, Key, Kind, ObjectId, ProcessId, Role, Value};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(super) struct Released {
    /// The call that ended each object, with its process: a forked one ends only its own copy.
    ended: FxHashMap<ObjectId, (CallIndex, ProcessId)>,
    /// Objects that a driver keeps until it has handed them to a callback.
    called_back: FxHashSet<ObjectId>,
}

impl Released {
    pub fn note(&mut self, id: ObjectId, ended_by: &Call) {
        self.ended.insert(id, (ended_by.index, ended_by.process));
    }

    pub fn check(&mut self, seen: &Seen, report: &mut Report) {
        let call = seen.call;
        if *call.by_role(|role| matches!(role, Role::Callback(_))) != Value::Null {
            self.called_back.extend(call.args.first().and_then(Value::object));
        }
        let end = |id| self.ended.get(&id).filter(|(_, process)| *process == call.process).map(|(end, _)| *end);
        let is_lent = |id| call.function.action == Action::Query && self.called_back.contains(&id);
        let may_be_number = matches!(call.get(Key::arg_value), Value::Either(..));
        let mut uses = call.uses().filter(|(kind, id)| !is_lent(*id) && (kind.is_some() || !may_be_number));
        if let Some((kind, id, end)) = uses.find_map(|(kind, id)| Some((kind.unwrap_or(Kind::Mem), id, end(id)?))) {
            let (object, how) = (Shown::object(kind, id), ending(kind));
            let again = matches!(call.function.action, Action::Release | Action::Free) || kind == Kind::Mapping;
            let message = if again {
                format!("{object} was already {how} by call {end}")
            } else {
                format!("it uses {object}, which was {how} by call {end}")
            };
            return report.add(true, Rule::UseAfterRelease, call, message, Some(end));
        }
        let Some(kernel) = seen.state.kernel_of(call).filter(|_| call.function.action == Action::Launch) else {
            return;
        };
        for (index, argument) in kernel.arguments().filter(|(_, argument)| !matches!(argument.value, Value::Either(..)))
        {
            let Some(end) = argument.object().and_then(end) else { continue };
            let label = parameter(kernel, seen.signature, index).label;
            let message = format!(
                "{label}, set by call {}, was released by call {end}; a kernel does not keep its arguments alive",
                argument.set_by
            );
            report.add(true, Rule::UseAfterRelease, call, message, Some(end));
        }
    }
}

fn ending(kind: Kind) -> &'static str {
    match kind {
        Kind::Mapping => "unmapped",
        Kind::Allocation => "freed",
        _ => "released",
    }
}
