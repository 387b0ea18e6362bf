//! `unordered-access`: two commands use the same bytes, one of them writes, and nothing orders them.

use super::access::{CheckedAccess, overlap, rows};
use super::{CheckReport, CheckedCall, Rule};
use crate::describe::Printable;
use clreplay_format::{Action, Attribute, Call, Key, Kind, ObjectId, Ranges, Trace, Value};
use clreplay_model::{Certainty, CommandId, Dependencies};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

/// How many pending uses of one object are remembered. Forgetting one can hide a race, but never adds one.
const MAX_PENDING: usize = 128;

/// One command's use of one object.
struct PendingUse {
    call: Arc<Call>,
    id: CommandId,
    memory: CheckedAccess,
    /// A hash of what tells a launch which part of the work is its own: its offset and its scalar arguments.
    work_hash: u64,
    changed: OnceCell<Option<Ranges>>,
}

impl PendingUse {
    fn changed(&self, trace: &Trace) -> Option<&Ranges> {
        self.changed.get_or_init(|| self.memory.changed(trace, &self.call)).as_ref().filter(|bytes| !bytes.is_empty())
    }

    fn covers(&self, other: &Self) -> bool {
        let (own, others) = (self.memory.access.layout, other.memory.access.layout);
        own == others
            || (own.is_packed() && own.span().start <= others.span().start && others.span().end <= own.span().end)
    }

    /// "call 12 (clEnqueueReadBuffer)", or with a launch's kernel.
    fn name(&self) -> String {
        let kernel =
            self.call.kernel.as_ref().map(|kernel| format!("kernel `{}`", clreplay_model::shown_kernel_name(kernel)));
        format!("call {} ({})", self.call.index, kernel.as_deref().unwrap_or(self.call.function.name))
    }
}

/// For each owner, the uses by commands that the host does not know to be complete.
#[derive(Default)]
pub(super) struct PendingUses(FxHashMap<ObjectId, VecDeque<PendingUse>>);

impl PendingUses {
    pub fn forget(&mut self, owner: ObjectId) {
        self.0.remove(&owner);
    }

    pub fn check(&mut self, current: &CheckedCall, order: &Dependencies, report: &mut CheckReport) {
        let call = current.call;
        if call.frees_memory() && !call.function.has(Attribute::Blocks) {
            self.check_free(current, order, report);
        }
        let Some(command) = &current.command else { return };
        // The first race that is certain, or else the first that is possible.
        let mut worst: Option<(bool, String, _)> = None;
        for memory in current.accesses.iter().cloned() {
            let uses = self.0.entry(memory.access.owner).or_default();
            let (id, work_hash) = (command.id, work_hash(current));
            let new = PendingUse { call: call.clone(), id, memory, work_hash, changed: OnceCell::new() };
            // Whatever would race with a use that the new one follows and covers also races with the new one.
            let replaces = |old: &PendingUse| {
                new.memory.usage.writes >= old.memory.usage.writes && new.covers(old) && order.precedes(old.id, command)
            };
            uses.retain(|old| !order.is_complete(old.id) && !replaces(old));
            for old in uses.iter().rev().filter(|old| !order.precedes(old.id, command)) {
                if worst.as_ref().is_some_and(|(is_certain, ..)| *is_certain) {
                    break;
                }
                if let Some(is_certain) = race(current.trace, old, &new).filter(|it| *it || worst.is_none()) {
                    worst = Some((is_certain, message(old, &new, is_certain), old.call.index));
                }
            }
            if uses.len() == MAX_PENDING {
                uses.pop_front();
            }
            uses.push_back(new);
        }
        if let Some((is_certain, message, other)) = worst {
            report.add(is_certain, Rule::UnorderedAccess, call, message, Some(other));
        }
    }

    /// Unlike a release, a free does not wait for the commands that use the memory.
    fn check_free(&self, current: &CheckedCall, order: &Dependencies, report: &mut CheckReport) {
        let freed = current.call.args.iter().flat_map(Value::pointers);
        let mut uses = freed.filter_map(|pointer| self.0.get(&pointer.allocation)).flatten();
        let is_complete = |id| current.command.as_ref().map_or(order.is_complete(id), |free| order.precedes(id, free));
        if let Some(old) = uses.find(|old| !is_complete(old.id) && old.call.function.action != Action::Unmap) {
            let (object, user) = (old.memory.label(), old.name());
            let message =
                format!("this call frees {object} while {user} may still use it; wait for that command first");
            report.add(true, Rule::UseAfterRelease, current.call, message, Some(old.call.index));
        }
    }
}

fn work_hash(current: &CheckedCall) -> u64 {
    let arguments = current.kernel.into_iter().flat_map(|kernel| kernel.arguments());
    let scalars = arguments.map(|(_, argument)| &argument.value).filter(|value| value.object().is_none());
    let offset = FxBuildHasher.hash_one(current.call.get(Key::global_work_offset));
    scalars.fold(offset, |hash, value| FxBuildHasher.hash_one((hash, value)))
}

/// `None` if two unordered uses cannot race, and otherwise whether it is certain that they do.
///
/// A kernel is given a whole object and may use only a part of it, as when each queue works on its own half.
fn race(trace: &Trace, old: &PendingUse, new: &PendingUse) -> Option<bool> {
    let (a, b) = (old.memory.usage, new.memory.usage);
    let writes = a.writes.max(b.writes);
    if writes == Certainty::No || (a.is_atomic && b.is_atomic) || !overlap(&old.memory.access, &new.memory.access) {
        return None;
    }
    let is_conditional = [a, b].iter().any(|usage| usage.reads.max(usage.writes) == Certainty::Conditional);
    let races_with_transfer = |launch: &PendingUse, transfer: &PendingUse| {
        let overlaps = |changed: &Ranges| rows(&transfer.memory.access).any(|row| changed.overlaps(row));
        transfer.covers(launch) || launch.changed(trace).is_some_and(overlaps)
    };
    Some(match (a.is_partial, b.is_partial) {
        _ if writes < Certainty::Yes || is_conditional => false,
        (false, false) => true,
        (true, false) => races_with_transfer(old, new),
        (false, true) => races_with_transfer(new, old),
        (true, true) if !a.may_write() || !b.may_write() => true,
        (true, true) => match old.changed(trace).zip(new.changed(trace)) {
            Some((by_old, by_new)) => by_old.iter().any(|range| by_new.overlaps(range)),
            None => old.call.kernel != new.call.kernel || old.work_hash == new.work_hash,
        },
    })
}

fn message(old: &PendingUse, new: &PendingUse, is_certain: bool) -> String {
    let place = if old.id.queue() == new.id.queue() { "on the out-of-order" } else { "on" };
    let other = format!("{} {place} {}", old.name(), Printable::object(Kind::Queue, old.id.queue()));
    let (old, new) = (&old.memory, &new.memory);
    let is_same_object = old.access.object == new.access.object;
    let same = if is_same_object { "it".into() } else { format!("the same bytes through {}", old.label()) };
    let advice =
        if is_certain { "wait for that command's event" } else { "this is safe only if they use different bytes" };
    let (verb, object, other_verb) = (new.verb(), new.label(), old.verb());
    format!("this command {verb} {object}, but does not wait for {other}, which {other_verb} {same}; {advice}")
}
