//! What a command really does with the memory that it can reach.

use crate::describe::Shown;
use clreplay_format::{Access, Action, Call, Key, Kind, ObjectId, Ranges, State, Storage, Text, Trace, Value};
use clreplay_model::{KernelCache, argument_label, changes};

/// What is known of whether a command does something.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Does {
    No,
    /// Nothing forbids it, and there is no source to tell.
    Perhaps,
    /// The kernel's source has a statement that does it, which its scalar arguments may switch off.
    Optionally,
    /// The command is of that sort, or the kernel's source has a statement that does it.
    Yes,
}

#[derive(Clone)]
pub(super) struct Reach {
    pub access: Access,
    pub reads: Does,
    pub writes: Does,
    /// Whether it updates the memory with atomic functions.
    pub is_atomic: bool,
    /// Whether it may use only some of the bytes, as a kernel does.
    pub is_vague: bool,
    kind: Kind,
    name: Option<Text>,
}

/// What an accepted command reaches, without the arguments that its kernel ignores.
pub(super) fn of(call: &Call, state: &State, types: &mut KernelCache) -> Vec<Reach> {
    let action = call.function.action;
    let global = call.function.position_of(Key::global_work_size).map(|at| call.at(at));
    let is_empty = global.is_some_and(|global| *global == Value::Null || global.numbers().contains(&0));
    if !call.function.enqueues || !call.succeeded() || action == Action::Migrate || is_empty {
        return Vec::new();
    }
    let kernel = state.kernel_of(call);
    let declared = kernel.and_then(|kernel| types.of(kernel));
    let is_vague = matches!(action, Action::Launch | Action::RunCommands | Action::RunNative);
    let maps_to_write = state.new_mapping(call).is_some_and(|mapping| mapping.is_writable());
    let reaches = state.accesses(call).into_iter().map(|access| {
        let usage = declared.as_ref().and_then(|types| types.behaviour.as_ref()?.parameters.get(access.arg? as usize));
        let surely = |does| if does { Does::Yes } else { Does::No };
        let was_changed = changes::pairs(call, access.owner).any(|(before, after)| before.data != after.data);
        let (reads, writes) = match usage {
            Some(usage) => {
                let does = |may: bool, must: bool| if may && !must { Does::Optionally } else { surely(may) };
                (does(usage.read, usage.surely_read), does(usage.written, usage.surely_written || was_changed))
            }
            None if is_vague && access.writes && was_changed => (Does::Perhaps, Does::Yes),
            None if is_vague => (Does::Perhaps, if access.writes { Does::Perhaps } else { Does::No }),
            None => (surely(!access.writes), surely(access.writes || maps_to_write)),
        };
        let name = access.arg.and_then(|index| types.name(kernel?, index));
        let is_atomic = usage.is_some_and(|usage| usage.atomic);
        Reach { access, reads, writes, is_atomic, is_vague, kind: kind(state, access.object), name }
    });
    reaches.filter(|reach| reach.reads.max(reach.writes) > Does::No).collect()
}

fn kind(state: &State, id: ObjectId) -> Kind {
    let is_allocation = state.memory(id).is_some_and(|memory| matches!(memory.storage, Storage::Allocation(_)));
    if is_allocation { Kind::Allocation } else { Kind::Mem }
}

impl Reach {
    /// "mem5", or "mem5 (arg 1 `dst`)".
    pub fn label(&self) -> String {
        let object = Shown::object(self.kind, self.access.object);
        self.access
            .arg
            .map_or(object.to_string(), |index| format!("{object} ({})", argument_label(index, self.name.as_ref())))
    }

    pub fn verb(&self) -> &'static str {
        match (self.writes, self.reads) {
            (Does::Yes, _) => "writes",
            (Does::Perhaps | Does::Optionally, _) => "may write",
            (_, Does::Yes) => "reads",
            _ => "may read",
        }
    }

    /// The bytes of its reach that the call changed, if it has snapshots that tell.
    pub fn changed(&self, trace: &Trace, call: &Call) -> Option<Ranges> {
        let (owner, span) = (self.access.owner, self.access.layout.span());
        changes::pairs(call, owner).next().filter(|_| !call.is_overlapped())?;
        let changed = changes::changed(trace, call, owner, 1, &span.clone().into()).ok()?;
        Some(changed.within(span).collect())
    }
}

/// Whether two accesses share a byte.
pub(super) fn overlap(a: &Access, b: &Access) -> bool {
    /// Boxes that interleave for more rows than this count as apart.
    const MOST_ROWS: usize = 1 << 16;
    let (of_a, of_b) = (a.layout.span(), b.layout.span());
    if a.owner != b.owner || of_a.end <= of_b.start || of_b.end <= of_a.start {
        return false;
    }
    let (mut rows_a, mut rows_b) =
        (a.layout.rows().take(MOST_ROWS).peekable(), b.layout.rows().take(MOST_ROWS).peekable());
    while let Some((row_a, row_b)) = rows_a.peek().zip(rows_b.peek()) {
        match (row_a.end <= row_b.start, row_b.end <= row_a.start) {
            (true, _) => rows_a.next(),
            (_, true) => rows_b.next(),
            _ => return true,
        };
    }
    false
}
