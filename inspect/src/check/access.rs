//! The memory that a command uses, as the rules see it.

use crate::describe::Printable;
use clreplay_compare::KernelTypes;
use clreplay_format::{Access, Action, Call, Kernel, Key, Kind, Ranges, State, Text, Trace, Value};
use clreplay_model::{Certainty, MemoryUse, argument_label, changes, parameter_name};
use std::ops::Range;

/// Rectangles that interleave for more rows than this count as separate.
const MAX_ROWS: usize = 1 << 16;

/// Some memory, with what a command does to it.
#[derive(Clone)]
pub(super) struct CheckedAccess {
    pub access: Access,
    pub usage: MemoryUse,
    kind: Kind,
    /// The name of the kernel's parameter.
    name: Option<Text>,
}

/// What an accepted command uses, without the arguments that its kernel ignores.
pub(super) fn of(
    call: &Call,
    state: &State,
    kernel: Option<&Kernel>,
    types: Option<&KernelTypes>,
) -> Vec<CheckedAccess> {
    let global = call.function.position_of(Key::global_work_size).map(|at| call.at(at));
    let is_empty = global.is_some_and(|global| *global == Value::Null || global.numbers().contains(&0));
    if !call.function.enqueues || !call.succeeded() || call.function.action == Action::Migrate || is_empty {
        return Vec::new();
    }
    let maps_to_write = state.new_mapping(call).is_some_and(|mapping| mapping.is_writable());
    let all = state.accesses(call).into_iter().map(|access| {
        let mut usage = MemoryUse::new(call, &access, types);
        let was_changed = || changes::pairs(call, access.owner).any(|(before, after)| before.data != after.data);
        if maps_to_write || (usage.may_write() && was_changed()) {
            usage.writes = Certainty::Yes;
        }
        let kind = state.object(access.object).map_or(Kind::Mem, |object| object.kind);
        CheckedAccess { access, usage, kind, name: access.arg.and_then(|index| parameter_name(kernel?, index, types)) }
    });
    all.filter(|used| used.usage.may_read() || used.usage.may_write()).collect()
}

impl CheckedAccess {
    /// "mem5", or "mem5 (arg 1 `dst`)".
    pub fn label(&self) -> String {
        let argument = self.access.arg.map(|index| format!(" ({})", argument_label(index, self.name.as_ref())));
        format!("{}{}", Printable::object(self.kind, self.access.object), argument.unwrap_or_default())
    }

    pub fn verb(&self) -> &'static str {
        match (self.usage.writes, self.usage.reads) {
            (Certainty::Yes, _) => "writes",
            (Certainty::No, Certainty::Yes) => "reads",
            (Certainty::No, _) => "may read",
            _ => "may write",
        }
    }

    /// The bytes of it that the call changed, if it has snapshots that tell.
    pub fn changed(&self, trace: &Trace, call: &Call) -> Option<Ranges> {
        let (owner, span) = (self.access.owner, self.access.layout.span());
        changes::pairs(call, owner).next().filter(|_| !call.is_overlapped())?;
        let changed = changes::changed(trace, call, owner, 1, &span.clone().into()).ok()?;
        Some(changed.within(span).collect())
    }
}

pub(super) fn rows(access: &Access) -> impl Iterator<Item = Range<u64>> {
    access.layout.rows().take(MAX_ROWS)
}

/// Whether two accesses share a byte.
pub(super) fn overlap(a: &Access, b: &Access) -> bool {
    let (of_a, of_b) = (a.layout.span(), b.layout.span());
    let mut rows_b = rows(b).peekable();
    let overlaps_row_of_b = |row: Range<u64>| {
        while rows_b.next_if(|other| other.end <= row.start).is_some() {}
        rows_b.peek().is_some_and(|other| other.start < row.end)
    };
    let spans_overlap = a.owner == b.owner && of_b.start < of_a.end && of_a.start < of_b.end;
    spans_overlap && rows(a).take_while(|row| row.start < of_b.end).any(overlaps_row_of_b)
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::{Layout, ObjectId};

    #[test]
    fn rectangles_overlap_only_if_they_share_a_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [a, b] = [(); 2].map(|()| {
                let (origin, extent) = ([random.u64(..30), 0, 0], [random.u64(1..4), random.u64(1..5), 1]);
                let layout = Layout::boxed(origin, extent, random.u64(3..9), 0).unwrap();
                Access { object: ObjectId(1), owner: ObjectId(1), layout, writes: true, arg: None }
            });
            let share_a_byte = rows(&a).flatten().any(|byte| rows(&b).any(|row| row.contains(&byte)));
            assert_eq!(overlap(&a, &b), share_a_byte, "{a:?} {b:?}");
        }
    }
}
