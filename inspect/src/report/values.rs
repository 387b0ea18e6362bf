//! Runs the call that differs again, to get all of its values.

use super::FailureAnalysis;
use crate::extract::CallState;
use crate::run::{ValuePair, find_in_repeats, rerecord};
use clreplay_format::{CallIndex, Trace};
use clreplay_replay::compare::Difference;
use std::io;
use std::ops::Range;

/// The call runs alone, repeatedly. If its values are still right, it runs after all the calls before it. Gives a pair
/// for each difference that shows.
pub(super) fn rerun(
    analysis: &FailureAnalysis,
    call: CallIndex,
    differences: &[Difference],
) -> Option<Vec<Option<ValuePair>>> {
    let computed = analysis.expected.values.as_ref().filter(|_| !analysis.expected.blames_recording);
    let (right, call) = computed.map_or((analysis.trace, call), |expected| (&expected.trace, expected.call));
    let expected = CallState::at(right, call).ok()?;
    let run = |trace: &Trace, calls: Range<u64>| {
        let (recorded, _) = rerecord(trace, analysis.runner?, &mut |_| ()).ok()?;
        calls.into_iter().find_map(|call| {
            let actual = CallState::at(&recorded, CallIndex(call)).ok()?;
            let pairs = Vec::from_iter(differences.iter().map(|it| ValuePair::new(&expected, &actual, it)));
            pairs.iter().any(Option::is_some).then_some(pairs)
        })
    };
    let alone = || {
        let trimmed = crate::trim::trim(right, &[call].into()).ok()?;
        find_in_repeats(right, &trimmed, |repeated, calls| io::Result::Ok(run(&repeated, calls))).ok()?
    };
    alone().or_else(|| run(right, call.0..call.0 + 1))
}
