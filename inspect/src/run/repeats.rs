//! Runs one call alone from its recorded inputs, more and more often, since a race may be rare.

use crate::trim::Trimmed;
use clreplay_format::{Key, Trace, Value};
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

/// How often the call runs in each attempt. Attempts stop once the repeats take longer than `REPEAT_TIME`.
const REPEATS: [usize; 4] = [1, 8, 48, 256];
const REPEAT_TIME: Duration = Duration::from_secs(4);

/// The first thing that `attempt` finds. It is given traces that repeat the one call that `source` was `trimmed` to,
/// each with the numbers of those calls.
pub(crate) fn find_in_repeats<T, E: From<io::Error>>(
    source: &Trace,
    trimmed: &Trimmed,
    mut attempt: impl FnMut(Trace, Range<u64>) -> Result<Option<T>, E>,
) -> Result<Option<T>, E> {
    let Some(&at) = trimmed.chosen.last() else { return Ok(None) };
    let (mut again, mut once) = (trimmed.calls[at].clone(), None);
    again.put(Key::event, Value::Null);
    for repeats in REPEATS {
        let (mut repeated, started) = (trimmed.clone(), Instant::now());
        repeated.calls.splice(at..=at, vec![again.clone(); repeats]);
        let found = attempt(repeated.to_trace(source, "trimmed to one call")?, at as u64..(at + repeats) as u64)?;
        let took = started.elapsed();
        if found.is_some() || took > *once.get_or_insert(took) + REPEAT_TIME || took > 4 * REPEAT_TIME {
            return Ok(found);
        }
    }
    Ok(None)
}
