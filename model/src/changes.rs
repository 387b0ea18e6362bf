//! Finds the values that a command changed, from its snapshots.

use crate::kernel_cache::KernelCache;
use crate::samples;
use clreplay_compare::BufferType;
use clreplay_format::{Access, Action, Blob, Call, Damage, Moment, ObjectId, Ranges, Snapshot, State, Trace};
use std::ops::Range;

/// After this many runs of changed values in one snapshot, short gaps count as changed, so that the result stays small.
const MAX_RUNS: usize = 1 << 16;
const SHORT_GAP: u64 = 4096;

/// The size of the values of a kernel whose source is not known.
const USUAL_SIZE: u64 = 4;

/// Each snapshot of `owner` before the command, with that of the same bytes after it.
pub fn pairs(call: &Call, owner: ObjectId) -> impl Iterator<Item = (&Snapshot, &Snapshot)> {
    let of_owner = move || call.snapshots().filter(move |snapshot| snapshot.object == owner);
    let before = move |after: &Snapshot| {
        of_owner().filter(|found| found.moment.is_input() && found.range() == after.range()).last()
    };
    let outputs = of_owner().filter(|snapshot| snapshot.moment == Moment::After);
    outputs.filter_map(move |after| Some((before(after)?, after)))
}

/// The snapshot that holds all of an access: before the command if `is_input`, else after it.
pub fn covering<'a>(call: &'a Call, access: &Access, is_input: bool) -> Option<&'a Snapshot> {
    let Range { start, end } = access.layout.span();
    let covers = |it: &&Snapshot| it.object == access.owner && it.offset <= start && end <= it.range().end;
    call.snapshots().filter(|snapshot| snapshot.moment.is_input() == is_input).find(covers)
}

/// The bytes of `owner` that lie in changed values of `size` bytes. Blocks that hold no byte `of_interest` are not read.
pub fn changed(trace: &Trace, call: &Call, owner: ObjectId, size: u64, of_interest: &Ranges) -> Result<Ranges, Damage> {
    let mut changed = Ranges::default();
    for (before, after) in pairs(call, owner).filter(|(before, after)| before.data != after.data) {
        let in_owner =
            |range: Range<u64>| after.offset.saturating_add(range.start)..after.offset.saturating_add(range.end);
        let mut runs: Vec<Range<u64>> = Vec::new();
        for block in
            differing_blocks(&before.data, &after.data).filter(|block| of_interest.overlaps(in_owner(block.clone())))
        {
            let len = (block.end - block.start) as usize;
            let (mut old, mut new, mut at) = (vec![0; len], vec![0; len], 0);
            trace.read_into(&before.data, block.start, &mut old)?;
            trace.read_into(&after.data, block.start, &mut new)?;
            while let Some(same) = old[at..].iter().zip(&new[at..]).position(|(old, new)| old != new) {
                let start = (block.start + (at + same) as u64) / size * size;
                let end = start.saturating_add(size).min(after.data.len());
                at = (end - block.start).min(len as u64) as usize;
                let gap = if runs.len() < MAX_RUNS { 0 } else { SHORT_GAP };
                match runs.last_mut() {
                    Some(run) if start <= run.end + gap => run.end = end,
                    _ => runs.push(start..end),
                }
            }
        }
        changed.extend(runs.into_iter().map(in_owner));
    }
    Ok(changed)
}

/// The blocks that may differ between two blobs of one length.
fn differing_blocks<'a>(a: &'a Blob, b: &'a Blob) -> impl Iterator<Item = Range<u64>> + 'a {
    let (mut of_a, mut of_b) = (a.blocks(), b.blocks());
    let starts = (0..a.len()).step_by(Blob::BLOCK_SIZE);
    let starts = starts.filter(move |_| of_a.next().zip(of_b.next()).is_none_or(|(a, b)| a != b));
    starts.map(|start| start..a.len().min(start + Blob::BLOCK_SIZE as u64))
}

/// Notes that what a launch changed in the watched owners is written. Copies are left to the state, which knows their sources.
pub fn confirm(
    trace: &Trace,
    call: &Call,
    state: &mut State,
    types: &mut KernelCache,
    is_watched: impl Fn(ObjectId) -> bool,
) -> Result<(), Damage> {
    if !matches!(call.function.action, Action::Launch | Action::RunCommands) {
        return Ok(());
    }
    let lacks_outputs = call.succeeded() && call.failure().is_none() && call.snapshots().all(|it| it.moment.is_input());
    for access in state.accesses(call).iter().filter(|access| access.writes && is_watched(access.owner)) {
        let Some(memory) = state.memory(access.owner).filter(|memory| !memory.unconfirmed.is_empty()) else { continue };
        // What a launch between two samples wrote is not known. It must not be taken for never written.
        if lacks_outputs && (samples::is_sampled(trace) || call.completion().is_some()) {
            state.confirm(access.owner, access.layout.span());
            continue;
        }
        let values = changed(trace, call, access.owner, value_size(call, access, state, types), &memory.unconfirmed)?;
        values.iter().for_each(|range| state.confirm(access.owner, range));
    }
    Ok(())
}

/// How many bytes the kernel stores at once. A value that is written may change in only some of its bytes.
fn value_size(call: &Call, access: &Access, state: &State, types: &mut KernelCache) -> u64 {
    let of_pixel = state.memory(access.object).and_then(|memory| memory.image()?.pixel_size());
    let of_element = || {
        let subject = BufferType::argument(Some(&*types.of(state.kernel_of(call)?)?), access.arg? as usize, None);
        let is_vector = matches!(subject.element().shape(), clreplay_source::TypeShape::Vector(..));
        is_vector.then(|| subject.element().size())
    };
    of_pixel.or_else(of_element).unwrap_or(USUAL_SIZE)
}
