//! Follows the bytes of a launch's output that may be unwritten to the first command that gives them to the app.

use crate::isolated::{IsolatedLaunch, MemoryArg};
use clreplay_format::{Access, Action, Call, CallIndex, Damage, Kernel, Key, ObjectId, Ranges, State};
use clreplay_model::{KernelCache, SeekIndex, changes};
use clreplay_replay::Suspect;
use std::ops::Range;

/// How many calls after a launch are searched for a read.
pub(in crate::explain) const MAX_CALLS: usize = 200_000;

/// A read or map that gives the app bytes of an argument which may be unwritten.
pub(in crate::explain) struct ReadBack {
    pub call: Suspect,
    /// Those bytes, from the argument's start. Only an experiment shows which of them a launch wrote.
    pub bytes: Ranges,
    /// The last launch before it that may have written them, if that is a later one which is no mere repeat.
    pub last_launch: Option<CallIndex>,
}

/// Bytes of the argument that no transfer has written, in its own object or in a copy.
#[derive(Clone)]
struct Followed {
    owner: ObjectId,
    /// What to add, with wrap-around, to an offset in the owner to get the one in the argument.
    shift: u64,
    bytes: Ranges,
    /// Those of them that no launch has changed either.
    unchanged: Ranges,
    last_launch: Option<CallIndex>,
}

/// An argument's owner, and its bytes there.
pub(in crate::explain) fn place(launch: &IsolatedLaunch, arg: &MemoryArg) -> (ObjectId, Range<u64>) {
    let region = &launch.regions[arg.region];
    (region.owner, region.range.start + arg.range.start as u64..region.range.start + arg.range.end as u64)
}

/// The parts of `ranges` within `from`, moved so that `from` begins at `to`.
fn moved(ranges: &Ranges, from: Range<u64>, to: u64) -> Ranges {
    ranges.within(from.clone()).map(|it| it.start - from.start + to..it.end - from.start + to).collect()
}

fn within(ranges: &Ranges, access: &Access) -> Ranges {
    access.layout.unpack(&access.layout.pack(ranges))
}

/// The argument's elements have `size` bytes. This needs no device.
pub(in crate::explain) fn find(
    launch: &IsolatedLaunch,
    arg: &MemoryArg,
    size: u64,
) -> Result<Option<ReadBack>, Damage> {
    let (trace, region, (owner, span)) = (launch.trace, &launch.regions[arg.region], place(launch, arg));
    let undefined = region.unwritten.iter().chain(region.unconfirmed.iter()).collect();
    let bytes = moved(&undefined, arg.range.start as u64..arg.range.end as u64, span.start);
    if bytes.is_empty() {
        return Ok(None);
    }
    let shift = span.start.wrapping_neg();
    let mut followed = vec![Followed { owner, shift, unchanged: bytes.clone(), bytes, last_launch: None }];
    let (mut cursor, mut kernels) = (SeekIndex::open(trace).seek(launch.call.index)?, KernelCache::recorded(trace));
    for _ in 0..MAX_CALLS {
        let Some(call) = cursor.next().transpose()?.filter(|_| !followed.is_empty()) else { break };
        let state = cursor.state();
        let accesses = if call.function.enqueues && call.succeeded() { state.accesses(&call) } else { Vec::new() };
        let mut copies = Vec::new();
        for access in &accesses {
            for it in followed.iter_mut().filter(|it| it.owner == access.owner) {
                match (call.function.action, &accesses[..]) {
                    (Action::Launch, _) if kernels.argument(&call, access, state).1 => {
                        it.note_launch(launch, &call, state, size)?;
                    }
                    (Action::Launch, _) => {}
                    (Action::Transfer(_) | Action::Unmap, _) if access.writes => it.note_write(access),
                    (Action::Transfer(_), [_, to]) => copies.extend(it.copied(access, to)),
                    (Action::Transfer(_), _) if is_read(&call) && !within(&it.unchanged, access).is_empty() => {
                        return Ok(Some(it.read_by(&call, access)));
                    }
                    _ if access.writes => it.unchanged = Ranges::default(),
                    _ => {}
                }
            }
        }
        followed.extend(copies);
        followed.retain(|it| !it.unchanged.is_empty() && state.memory(it.owner).is_some());
    }
    Ok(None)
}

/// An app that maps memory only to write it is about to fill it.
fn is_read(call: &Call) -> bool {
    let maps_to_read = call.get(Key::map_flags).number() & opencl_sys::CL_MAP_READ != 0;
    call.download().is_some() && (maps_to_read || !call.function.takes(Key::map_flags))
}

/// Whether a call launches the same kernel over the same range, with the same scalars.
fn is_repeat(launch: &IsolatedLaunch, call: &Call, state: &State) -> bool {
    let scalars = |kernel: &Kernel| Vec::from_iter(kernel.arguments().map(|(_, it)| it.value.bytes().to_vec()));
    let is_same =
        |kernel: &Kernel| kernel.info.name == launch.kernel.info.name && scalars(kernel) == scalars(&launch.kernel);
    let has_range =
        [Key::global_work_offset, Key::global_work_size].iter().all(|key| call.get(*key) == launch.call.get(*key));
    has_range && state.kernel_of(call).is_some_and(is_same)
}

impl Followed {
    fn note_launch(&mut self, first: &IsolatedLaunch, call: &Call, state: &State, size: u64) -> Result<(), Damage> {
        let changed = changes::changed(first.trace, call, self.owner, size, &self.unchanged)?;
        let fills_gaps = changed.iter().any(|range| self.unchanged.overlaps(range));
        changed.iter().for_each(|range| self.unchanged.remove(range));
        let only_repeats = self.last_launch.is_none() && !fills_gaps && is_repeat(first, call, state);
        if call.index != first.call.index && !only_repeats {
            self.last_launch = Some(call.index);
        }
        Ok(())
    }

    fn note_write(&mut self, access: &Access) {
        for range in within(&self.bytes, access).iter() {
            self.bytes.remove(range.clone());
            self.unchanged.remove(range);
        }
    }

    fn copied(&self, from: &Access, to: &Access) -> Option<Self> {
        let (source, start) = (from.layout.span(), to.layout.span().start);
        let shift = self.shift.wrapping_add(source.start).wrapping_sub(start);
        let [bytes, unchanged] = [&self.bytes, &self.unchanged].map(|ranges| moved(ranges, source.clone(), start));
        (from.layout.is_packed() && to.layout.is_packed()).then_some(Self {
            owner: to.owner,
            shift,
            bytes,
            unchanged,
            ..*self
        })
    }

    fn read_by(&self, call: &Call, access: &Access) -> ReadBack {
        let in_argument = |range: Range<u64>| range.start.wrapping_add(self.shift)..range.end.wrapping_add(self.shift);
        let bytes = within(&self.bytes, access).iter().map(in_argument).collect();
        ReadBack { call: Suspect::from(call), bytes, last_launch: self.last_launch }
    }
}
