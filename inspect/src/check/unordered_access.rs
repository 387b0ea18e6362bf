//! `unordered-access`: two commands use the same bytes, one of them writes, and nothing orders them.

use super::order::{Command, Order, Stamp};
use super::reach::{Does, Reach, overlap};
use super::{Report, Rule, Seen, named};
use crate::describe::Shown;
use clreplay_format::{Action, Call, Key, Kind, ObjectId, Ranges, Trace, Value, functions};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::rc::Rc;

/// How many pending uses of one object are remembered. Forgetting one can hide a race, but never invents one.
const MOST_PENDING: usize = 128;

/// One command's use of one object.
struct Use {
    call: Rc<Call>,
    stamp: Stamp,
    reach: Reach,
    /// A hash of what tells a launch which part of the work is its own: its offset and its scalar arguments.
    part: u64,
    changed: OnceCell<Option<Ranges>>,
}

impl Use {
    fn changed(&self, trace: &Trace) -> Option<&Ranges> {
        self.changed.get_or_init(|| self.reach.changed(trace, &self.call)).as_ref().filter(|bytes| !bytes.is_empty())
    }

    fn covers(&self, other: &Self) -> bool {
        let (own, others) = (self.reach.access.layout, other.reach.access.layout);
        own == others
            || (own.is_packed() && own.span().start <= others.span().start && others.span().end <= own.span().end)
    }
}

/// The uses by commands that the host does not know to be complete.
#[derive(Default)]
pub(super) struct Pending(FxHashMap<ObjectId, VecDeque<Use>>);

impl Pending {
    pub fn forget(&mut self, owner: ObjectId) {
        self.0.remove(&owner);
    }

    pub fn check(&mut self, seen: &Seen, order: &Order, command: Option<&Command>, report: &mut Report) {
        // A function of the app's frees by a call of its own, if at all.
        let frees = seen.call.function.action == Action::Free && *seen.call.get(Key::pfn_free_func) == Value::Null;
        if frees && *seen.call.function != functions::clMemBlockingFreeINTEL {
            self.check_free(seen, order, command, report);
        }
        let Some(command) = command else { return };
        let mut worst: Option<(bool, String, _)> = None;
        for reach in seen.reaches {
            let (call, stamp) = (seen.call.clone(), command.stamp);
            let new = Use { call, stamp, reach: reach.clone(), part: part(seen), changed: OnceCell::new() };
            let uses = self.0.entry(reach.access.owner).or_default();
            // Whatever would clash with a use that the new one follows and stands for also clashes with the new one.
            let stands_for = |old: &Use| {
                new.reach.writes >= old.reach.writes && new.covers(old) && order.precedes(old.stamp, command)
            };
            uses.retain(|old| !order.is_done(old.stamp) && !stands_for(old));
            for old in uses.iter().rev().filter(|old| !order.precedes(old.stamp, command)) {
                if worst.as_ref().is_some_and(|(is_sure, ..)| *is_sure) {
                    break;
                }
                if let Some(is_sure) = clash(seen.trace, old, &new).filter(|is_sure| *is_sure || worst.is_none()) {
                    worst = Some((is_sure, message(old, &new, is_sure), old.call.index));
                }
            }
            if uses.len() == MOST_PENDING {
                uses.pop_front();
            }
            uses.push_back(new);
        }
        if let Some((is_sure, message, other)) = worst {
            report.add(is_sure, Rule::UnorderedAccess, seen.call, message, Some(other));
        }
    }

    /// Unlike a release, a free does not wait for the commands that use the memory.
    fn check_free(&self, seen: &Seen, order: &Order, command: Option<&Command>, report: &mut Report) {
        let freed =
            seen.call.args.iter().flat_map(Value::pointers).filter_map(|pointer| self.0.get(&pointer.allocation));
        let is_over =
            |old: &Use| command.map_or(order.is_done(old.stamp), |command| order.precedes(old.stamp, command));
        if let Some(old) = freed.flatten().find(|old| !is_over(old) && old.call.function.action != Action::Unmap) {
            let (object, user) = (old.reach.label(), named(&old.call));
            let message = format!("it frees {object} while {user} may still be using it; wait for that command first");
            report.add(true, Rule::UseAfterRelease, seen.call, message, Some(old.call.index));
        }
    }
}

fn part(seen: &Seen) -> u64 {
    let arguments = seen.state.kernel_of(seen.call).into_iter().flat_map(|kernel| kernel.arguments());
    let scalars = arguments.map(|(_, argument)| &argument.value).filter(|value| value.object().is_none());
    scalars.fold(FxBuildHasher.hash_one(seen.call.get(Key::global_work_offset)), |hash, value| {
        FxBuildHasher.hash_one((hash, value))
    })
}

/// Whether two unordered uses may clash, and then whether they surely do.
///
/// A kernel is handed a whole object and may keep to a part of it, as when each queue works on its own half.
fn clash(trace: &Trace, old: &Use, new: &Use) -> Option<bool> {
    let (a, b) = (&old.reach, &new.reach);
    let writes = a.writes.max(b.writes);
    if writes == Does::No || (a.is_atomic && b.is_atomic) || !overlap(&a.access, &b.access) {
        return None;
    }
    let hits = |by: &Use, other: &Use| {
        by.changed(trace)
            .is_some_and(|bytes| other.reach.access.layout.rows().take(1 << 16).any(|row| bytes.overlaps(row)))
    };
    let is_sure = match (a.is_vague, b.is_vague) {
        _ if writes < Does::Yes || [a, b].iter().any(|it| it.reads.max(it.writes) == Does::Optionally) => false,
        (false, false) => true,
        (true, false) => new.covers(old) || hits(old, new),
        (false, true) => old.covers(new) || hits(new, old),
        (true, true) if a.writes.min(b.writes) == Does::No => true,
        (true, true) => match old.changed(trace).zip(new.changed(trace)) {
            Some((by_old, by_new)) => by_old.iter().any(|range| by_new.overlaps(range)),
            None => old.call.kernel != new.call.kernel || old.part == new.part,
        },
    };
    Some(is_sure)
}

fn message(old: &Use, new: &Use, is_sure: bool) -> String {
    let [own, others] = [new, old].map(|of| Shown::object(Kind::Queue, of.stamp.queue()));
    let place = if own == others { format!("on the out-of-order {own}") } else { format!("on {others}") };
    let it = if old.reach.access.object == new.reach.access.object {
        "it".into()
    } else {
        format!("the same bytes through {}", old.reach.label())
    };
    let advice = if is_sure {
        "make it wait for that command's event"
    } else {
        "that is safe only if each keeps to its own bytes"
    };
    let (verb, object, other) = (new.reach.verb(), new.reach.label(), named(&old.call));
    format!(
        "it {verb} {object}, but nothing orders it after {other} {place}, which {} {it}; {advice}",
        old.reach.verb()
    )
}
