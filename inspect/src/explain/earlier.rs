//! Settles which doubtful bytes earlier launches wrote. A snapshot cannot tell a store of the value that was there
//! from no store, so those launches are run again over patterns.

use super::{Error, fills};
use crate::isolated::{self, Area, Bench, IsolatedLaunch, Trial};
use clreplay_format::{Ranges, Trace};
use clreplay_model::{SeekIndex, WriteKind};

/// The most earlier launches that are run again for one object.
const MOST_LAUNCHES: usize = 8;

/// The doubtful bytes of a region that no earlier command wrote; `None` if that cannot be settled.
pub(super) fn never_written(trace: &Trace, bench: &Bench, region: usize) -> Result<Option<Ranges>, Error> {
    let (region, last) = (&bench.specimen.regions[region], bench.specimen.launch.index);
    let mut writers = Vec::new();
    for writer in SeekIndex::open(trace).writers(last, |owner| owner == region.owner)?.into_values().flatten() {
        match writer.kind {
            WriteKind::Launch if writers.len() < MOST_LAUNCHES => writers.push(writer.call),
            WriteKind::Host => {}
            _ => return Ok(None),
        }
    }
    let shifted = |ranges: &Ranges, from: u64, to: u64| -> Ranges {
        let placed = ranges.iter().map(|range| range.start + from..range.end + from);
        placed.map(|range| range.start.saturating_sub(to)..range.end.saturating_sub(to)).collect()
    };
    let mut open = region.doubtful.clone();
    for writer in writers {
        let mut earlier = match IsolatedLaunch::new(trace, &isolated::isolate(trace, writer)?, &bench.runner.settings) {
            Err(Error::Unfit(_)) => return Ok(None),
            earlier => earlier?,
        };
        for it in &mut earlier.regions {
            let asked = shifted(&open, region.range.start, it.range.start);
            it.doubtful = asked.within(0..it.range.end - it.range.start).filter(|_| it.owner == region.owner).collect();
        }
        let trials = Bench { specimen: &earlier, ..bench.clone() }.run(&fills::round(Area::Doubtful, None))?;
        let Some(runs) = trials.iter().map(Trial::memory).collect::<Option<Vec<_>>>() else { return Ok(None) };
        for (at, it) in earlier.regions.iter().enumerate() {
            let mut written = it.doubtful.clone();
            let left = fills::pattern_bytes(std::array::from_fn(|run| &runs[run][at][..]));
            left.iter().for_each(|range| written.remove(range));
            shifted(&written, it.range.start, region.range.start).iter().for_each(|range| open.remove(range));
        }
        if open.is_empty() {
            break;
        }
    }
    Ok(Some(open))
}
