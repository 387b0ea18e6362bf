//! Finds out whether earlier launches wrote bytes that look unchanged. A snapshot cannot tell a store of the value that
//! was already there from no store, so those launches are run again on memory that is filled with patterns.

use super::fill_patterns;
use crate::explain::Error;
use crate::isolated::{Area, Experiment, IsolatedLaunch, RunResult, relative_to};
use clreplay_format::{Fact, Ranges};
use clreplay_model::{SeekIndex, WriteKind};

/// The most earlier launches that are run again for one object.
const MAX_LAUNCHES: usize = 8;

/// The unconfirmed bytes of a region that no earlier command wrote; `None` if that cannot be found out.
pub(in crate::explain) fn never_written(experiment: &Experiment, region: usize) -> Result<Option<Ranges>, Error> {
    let (trace, last, region) =
        (experiment.launch.trace, experiment.launch.call.index, &experiment.launch.regions[region]);
    let mut writers =
        SeekIndex::open(trace).writers(last, |owner| owner == region.owner)?.remove(&region.owner).unwrap_or_default();
    writers.retain(|writer| writer.kind != WriteKind::Host);
    // A trimmed trace notes which bytes the launches that it lacks could have written. They cannot be run again.
    let mut lacks_writers = writers.is_empty();
    for call in writers.iter().map(|writer| writer.call).take(MAX_LAUNCHES) {
        let is_noted = |fact: &Fact| matches!(fact, Fact::Unwritten(it) if it.object == region.owner && it.untouched != it.unconfirmed);
        lacks_writers |= trace.call(call)?.is_some_and(|call| call.facts().any(is_noted));
    }
    if lacks_writers || writers.len() > MAX_LAUNCHES || writers.iter().any(|writer| writer.kind != WriteKind::Launch) {
        return Ok(None);
    }
    let in_owner = |ranges: &Ranges, start| Vec::from_iter(ranges.iter().map(|it| it.start + start..it.end + start));
    let mut unwritten = Ranges::from_iter(in_owner(&region.unconfirmed, region.range.start));
    for writer in writers {
        let Ok(mut earlier) = IsolatedLaunch::at(trace, writer.call, &experiment.runner.settings)? else {
            return Ok(None);
        };
        for it in &mut earlier.regions {
            it.unconfirmed =
                if it.owner == region.owner { relative_to(&unwritten, &it.range) } else { Ranges::default() };
        }
        let runs =
            Experiment { launch: &earlier, ..experiment.clone() }.run(&fill_patterns::round(Area::Unconfirmed))?;
        let Some(runs) = runs.iter().map(RunResult::memory).collect::<Option<Vec<_>>>() else { return Ok(None) };
        for (at, it) in earlier.regions.iter().enumerate() {
            let mut written = it.unconfirmed.clone();
            fill_patterns::pattern_bytes([0, 1, 2].map(|run| &runs[run][at][..]))
                .iter()
                .for_each(|kept| written.remove(kept));
            in_owner(&written, it.range.start).into_iter().for_each(|range| unwritten.remove(range));
        }
        if unwritten.is_empty() {
            break;
        }
    }
    Ok(Some(relative_to(&unwritten, &region.range)))
}
