//! Finds the values that a launch is known to have written, because it changed them.

use clreplay_format::{Blob, Call, Damage, Moment, ObjectId, Snapshot, State, Trace};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// After this many runs of changed values in one snapshot, short gaps count as written, so that masks stay small.
const MOST_RUNS: usize = 1 << 16;
const SHORT_GAP: u64 = 4096;

/// Tells how many bytes a kernel stores at once. A value may change in only some of its bytes.
pub(super) struct Granules;

impl Granules {
    pub fn new(_: &Trace) -> Self {
        Self
    }

    fn of(&mut self, call: &Call, owner: ObjectId, state: &State) -> u64 {
        let written = state.accesses(call).into_iter().filter(|access| access.owner == owner && access.writes);
        let sizes = written.filter_map(|access| state.memory(access.object)?.image()?.pixel_size());
        sizes.max().unwrap_or(4)
    }
}

/// Confirms what the call changed in the `watched` owners. Copies are left to the state, which knows their sources.
pub(super) fn changed_values(
    trace: &Trace,
    call: &Call,
    state: &mut State,
    watched: &FxHashSet<ObjectId>,
    granules: &mut Granules,
) -> Result<(), Damage> {
    if matches!(call.function.action, clreplay_format::Action::Transfer(_)) {
        return Ok(());
    }
    for after in
        call.snapshots().filter(|snapshot| snapshot.moment == Moment::After && watched.contains(&snapshot.object))
    {
        let is_pair = |before: &&Snapshot| {
            before.moment.is_input() && before.object == after.object && before.range() == after.range()
        };
        let Some(before) = call.snapshots().find(is_pair).filter(|before| before.data != after.data) else { continue };
        let granule = granules.of(call, after.object, state);
        let mut runs: Vec<Range<u64>> = Vec::new();
        let Some(memory) = state.memory(after.object) else { continue };
        for at in changed_blocks(&before.data, &after.data) {
            let len = (after.data.len() - at).min(Blob::BLOCK_SIZE as u64);
            let start = after.offset.saturating_add(at);
            if !memory.unconfirmed.meets(start..start.saturating_add(len)) {
                continue;
            }
            let (mut old, mut new) = (vec![0; len as usize], vec![0; len as usize]);
            trace.read_into(&before.data, at, &mut old)?;
            trace.read_into(&after.data, at, &mut new)?;
            let mut byte = 0;
            while let Some(same) = old[byte..].iter().zip(&new[byte..]).position(|(old, new)| old != new) {
                let changed = at + (byte + same) as u64;
                let value = changed / granule * granule..(changed / granule + 1) * granule;
                byte = (value.end - at).min(len) as usize;
                let gap = if runs.len() < MOST_RUNS { 0 } else { SHORT_GAP };
                match runs.last_mut() {
                    Some(run) if value.start <= run.end + gap => run.end = value.end,
                    _ => runs.push(value),
                }
            }
        }
        for run in runs {
            state.confirm(after.object, after.offset.saturating_add(run.start)..after.offset.saturating_add(run.end));
        }
    }
    Ok(())
}

/// Where the blocks begin that may differ between two blobs of one length.
fn changed_blocks<'a>(a: &'a Blob, b: &'a Blob) -> impl Iterator<Item = u64> + 'a {
    let (mut of_a, mut of_b) = (a.blocks(), b.blocks());
    (0..a.len()).step_by(Blob::BLOCK_SIZE).filter(move |_| of_a.next().zip(of_b.next()).is_none_or(|(a, b)| a != b))
}
