//! Runs the call that differs again, to get all of its values and not only the few samples in the finding.

use super::FailureAnalysis;
use crate::extract::{CallState, Side, Values};
use crate::run::rerecord;
use clreplay_format::{CallIndex, Key, Trace, Value};
use clreplay_replay::Runner;
use clreplay_replay::compare::{Difference, Number};
use clreplay_source::Scalar;
use std::ops::Range;
use std::time::{Duration, Instant};

/// How often the call runs in each attempt. Attempts stop once the repeats take longer than `REPEAT_TIME`.
const REPEATS: [usize; 4] = [1, 8, 48, 256];
const REPEAT_TIME: Duration = Duration::from_secs(4);

/// How an actual value compares with the expected one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Agreement {
    Equal,
    Rounded,
    Wrong,
}

/// The expected and actual values of one object.
pub(super) struct ValuePair {
    pub expected: Values,
    pub actual: Vec<u8>,
    pub scalar: Scalar,
    pub agreements: Vec<Agreement>,
}

fn record(trace: &Trace, runner: &Runner) -> Option<Trace> {
    rerecord(trace, runner, &mut |_| ()).ok().map(|(recorded, _)| recorded)
}

/// The call runs alone from the recorded inputs, more and more often, since a race may be rare. If its values are still
/// right, it runs after all the calls before it. Gives a pair for each difference that shows.
pub(super) fn rerun(
    analysis: &FailureAnalysis,
    call: CallIndex,
    differences: &[Difference],
) -> Option<Vec<Option<ValuePair>>> {
    let computed = analysis.expected.values.as_ref().filter(|_| !analysis.expected.blames_recording);
    let (right, call) = computed.map_or((analysis.trace, call), |expected| (&expected.trace, expected.call));
    let expected = CallState::at(right, call).ok()?;
    let run = |trace: &Trace, calls: Range<u64>| {
        let recorded = record(trace, analysis.runner?)?;
        calls.into_iter().find_map(|call| {
            let actual = CallState::at(&recorded, CallIndex(call)).ok()?;
            let pairs = Vec::from_iter(differences.iter().map(|it| ValuePair::new(&expected, &actual, it)));
            pairs.iter().any(Option::is_some).then_some(pairs)
        })
    };
    let alone = || {
        let (trimmed, mut once) = (crate::trim::trim(right, &[call].into()).ok()?, None);
        let at = *trimmed.chosen.last()?;
        let mut again = trimmed.calls.get(at)?.clone();
        again.put(Key::event, Value::Null);
        for repeats in REPEATS {
            let (mut repeated, started) = (trimmed.clone(), Instant::now());
            repeated.calls.splice(at..=at, vec![again.clone(); repeats]);
            let pairs = run(&repeated.to_trace(right, "trimmed for a report").ok()?, at as u64..(at + repeats) as u64);
            let took = started.elapsed();
            if pairs.is_some() || took > *once.get_or_insert(took) + REPEAT_TIME || took > 4 * REPEAT_TIME {
                return pairs;
            }
        }
        None
    };
    alone().or_else(|| run(right, call.0..call.0 + 1))
}

impl ValuePair {
    /// `None` unless some value is wrong.
    fn new(expected: &CallState, actual: &CallState, difference: &Difference) -> Option<Self> {
        let values = |at_call: &CallState| {
            difference.arg.map_or_else(|| at_call.transferred(Side::After), |arg| at_call.argument(arg, Side::After))
        };
        let (expected, actual) = (values(expected).ok()?, values(actual).ok()?.bytes);
        let ((scalar, _), bound) = (Scalar::parse_vector(difference.scalar.as_bytes())?, difference.bound);
        let is_padding = |index: usize| expected.element.scalar_at((index * scalar.size()) as u64).is_none();
        let compare = |(index, (right, found)): (usize, (&[u8], &[u8]))| {
            if right == found || is_padding(index) {
                return Agreement::Equal;
            }
            let [right, found] = [right, found].map(|bytes| Number::real(scalar, bytes));
            let is_close = (found - right).abs() <= bound.atol + bound.rtol * right.abs() && right.is_finite();
            if is_close || (right.is_nan() && found.is_nan()) { Agreement::Rounded } else { Agreement::Wrong }
        };
        let pairs = expected.bytes.chunks_exact(scalar.size()).zip(actual.chunks_exact(scalar.size()));
        let agreements: Vec<_> = pairs.enumerate().map(compare).collect();
        let differs = agreements.contains(&Agreement::Wrong) && actual.len() == expected.bytes.len();
        differs.then_some(Self { expected, actual, scalar, agreements })
    }
}
