//! `use-after-release`: a call names a released object, or launches a kernel that has one as an argument.

use super::violations::parameter;
use super::{CheckReport, CheckedCall, Rule};
use crate::describe::Printable;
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

    pub fn check(&mut self, current: &CheckedCall, report: &mut CheckReport) {
        let call = current.call;
        if *call.by_role(|role| matches!(role, Role::Callback(_))) != Value::Null {
            self.called_back.extend(call.args.first().and_then(Value::object));
        }
        let end = |id| self.ended.get(&id).filter(|(_, process)| *process == call.process).map(|(end, _)| *end);
        let is_in_callback = |id| call.function.action == Action::Query && self.called_back.contains(&id);
        let may_be_number = matches!(call.get(Key::arg_value), Value::Either(..));
        let mut uses = call.uses().filter(|(kind, id)| !is_in_callback(*id) && (kind.is_some() || !may_be_number));
        if let Some((kind, id, end)) = uses.find_map(|(kind, id)| Some((kind.unwrap_or(Kind::Mem), id, end(id)?))) {
            let (object, verb) = (Printable::object(kind, id), release_verb(kind));
            let message = match matches!(call.function.action, Action::Release | Action::Free) || kind == Kind::Mapping
            {
                true => format!("{object} was already {verb} by call {end}"),
                false => format!("this call uses {object}, which was {verb} by call {end}"),
            };
            return report.add(true, Rule::UseAfterRelease, call, message, Some(end));
        }
        let Some(kernel) = current.kernel.filter(|_| call.function.action == Action::Launch) else { return };
        for (index, argument) in kernel.arguments().filter(|(_, it)| !matches!(it.value, Value::Either(..))) {
            let Some(end) = argument.object().and_then(end) else { continue };
            let (label, set_by) = (parameter(kernel, current.signature, index).label, argument.set_by);
            let message = format!(
                "{label}, set by call {set_by}, was released by call {end}; a kernel does not retain its arguments"
            );
            report.add(true, Rule::UseAfterRelease, call, message, Some(end));
        }
    }
}

fn release_verb(kind: Kind) -> &'static str {
    match kind {
        Kind::Mapping => "unmapped",
        Kind::Allocation => "freed",
        _ => "released",
    }
}
