//! Runs the call that differs again, to get all the values that it leaves on the device.

use super::FailureAnalysis;
use super::pictures::{Grid, Pictures};
use crate::extract::{CallState, Side, Values};
use crate::run::rerecord;
use clreplay_format::{CallIndex, Key, Trace, Value};
use clreplay_replay::Runner;
use clreplay_replay::compare::{Difference, Number};
use clreplay_source::Scalar;
use serde::Serialize;
use std::ops::Range;
use std::time::{Duration, Instant};

const MOST_DIFFERENCES: usize = 4;
const MOST_BARS: usize = 128;

/// How often the call runs in each attempt. No further attempt is made once the repeats take longer than `PATIENCE`.
const ROUNDS: [usize; 4] = [1, 8, 48, 256];
const PATIENCE: Duration = Duration::from_secs(4);

/// How a value compares.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    Equal,
    Rounded,
    Wrong,
}

/// One object that differs.
#[derive(Serialize)]
pub(super) struct Compared {
    heading: String,
    summary: String,
    /// The index, the expected value and the actual one.
    samples: Vec<[String; 3]>,
    inferred: Vec<String>,
    plot: Option<Plot>,
    pictures: Option<Pictures>,
}

/// For each stretch of the indexes, the percentages of its values that are wrong and that are only rounded.
#[derive(Serialize)]
struct Plot {
    bars: Vec<[f64; 2]>,
    /// The highest sum of the two.
    top: f64,
    last_index: usize,
    values_in_a_bar: usize,
}

/// Both versions of an object.
pub(super) struct Pair {
    pub expected: Values,
    pub actual: Vec<u8>,
    pub scalar: Scalar,
    pub marks: Vec<Mark>,
}

pub(super) fn gather(analysis: &FailureAnalysis) -> Vec<Compared> {
    let Some(finding) = analysis.finding.as_ref().filter(|finding| !finding.differences.is_empty()) else {
        return Vec::new();
    };
    let differences = &finding.differences[..finding.differences.len().min(MOST_DIFFERENCES)];
    let mut pairs = observe(analysis, finding.call, differences).unwrap_or_default().into_iter();
    differences.iter().map(|difference| Compared::new(difference, pairs.next().flatten())).collect()
}

fn record(trace: &Trace, runner: &Runner) -> Option<Trace> {
    rerecord(trace, runner, &mut |_| ()).ok().map(|(recorded, _)| recorded)
}

type Seen = Option<(Option<Grid>, Pair)>;

/// The call runs alone from the recorded inputs, more and more often, since a race may be rare. If it still does no
/// wrong, it runs after all that came before it.
fn observe(analysis: &FailureAnalysis, call: CallIndex, differences: &[Difference]) -> Option<Vec<Seen>> {
    let by_reference = analysis.reference.map(|reference| record(analysis.trace, reference));
    let right = by_reference.as_ref().map_or(Some(analysis.trace), Option::as_ref)?;
    let expected = CallState::at(right, call).ok()?;
    let run = |trace: &Trace, calls: Range<u64>| {
        let recorded = record(trace, analysis.runner?)?;
        calls.into_iter().find_map(|call| {
            let actual = CallState::at(&recorded, CallIndex(call)).ok()?;
            let pairs = differences.iter().map(|difference| Pair::new(&expected, &actual, difference));
            let seen: Vec<_> = pairs.map(|pair| pair.map(|pair| (Grid::of(&pair, &expected), pair))).collect();
            seen.iter().any(Option::is_some).then_some(seen)
        })
    };
    let alone = || {
        let (trimmed, mut once) = (crate::trim::trim(right, &[call].into()).ok()?, None);
        let at = *trimmed.chosen.last()?;
        let mut again = trimmed.calls.get(at)?.clone();
        again.put(Key::event, Value::Null);
        for rounds in ROUNDS {
            let (mut repeated, started) = (trimmed.clone(), Instant::now());
            repeated.calls.splice(at..=at, vec![again.clone(); rounds]);
            let seen = run(&repeated.to_trace(right, "trimmed for a report").ok()?, at as u64..(at + rounds) as u64);
            let took = started.elapsed();
            if seen.is_some() || took > *once.get_or_insert(took) + PATIENCE || took > 4 * PATIENCE {
                return seen;
            }
        }
        None
    };
    alone().or_else(|| run(right, call.0..call.0 + 1))
}

impl Pair {
    /// `None` unless some value is wrong.
    fn new(expected: &CallState, actual: &CallState, difference: &Difference) -> Option<Self> {
        let values = |at_call: &CallState| {
            difference.arg.map_or_else(|| at_call.transferred(Side::After), |arg| at_call.argument(arg, Side::After))
        };
        let (expected, actual) = (values(expected).ok()?, values(actual).ok()?.bytes);
        let ((scalar, _), bound) = (Scalar::parse_vector(difference.scalar.as_bytes())?, difference.bound);
        let is_padding = |index: usize| expected.element.scalar_at((index * scalar.size()) as u64).is_none();
        let mark = |(index, (right, found)): (usize, (&[u8], &[u8]))| {
            if right == found || is_padding(index) {
                return Mark::Equal;
            }
            let [right, found] = [right, found].map(|bytes| Number::real(scalar, bytes));
            let is_close = (found - right).abs() <= bound.atol + bound.rtol * right.abs() && right.is_finite();
            if is_close || (right.is_nan() && found.is_nan()) { Mark::Rounded } else { Mark::Wrong }
        };
        let pairs = expected.bytes.chunks_exact(scalar.size()).zip(actual.chunks_exact(scalar.size()));
        let marks: Vec<_> = pairs.enumerate().map(mark).collect();
        (marks.contains(&Mark::Wrong) && actual.len() == expected.bytes.len()).then_some(Self {
            expected,
            actual,
            scalar,
            marks,
        })
    }
}

impl Compared {
    fn new(difference: &Difference, seen: Seen) -> Self {
        let Difference { arg, name, scalar, count, total, first_index, element, .. } = difference;
        let name = name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
        let element = element.as_ref().map(|element| format!(", which is {element}")).unwrap_or_default();
        let differ = if *count == 1 { "differs, at" } else { "differ, from" };
        let worst =
            difference.largest_error_note().map(|worst| format!(" {}", super::sentence(&worst))).unwrap_or_default();
        let samples =
            difference.samples.iter().map(|it| [it.index.to_string(), it.expected.to_string(), it.actual.to_string()]);
        Self {
            heading: match arg {
                Some(arg) => format!("Argument {arg}{name}"),
                None if difference.is_printed() => "Output of `printf`".into(),
                None => "Memory".into(),
            },
            summary: format!("{count} of {total} `{scalar}` values {differ} index {first_index}{element}.{worst}"),
            samples: samples.collect(),
            inferred: difference.inferred.iter().map(|clause| super::sentence(clause)).collect(),
            plot: seen.as_ref().map(|(_, pair)| Plot::new(&pair.marks)),
            pictures: seen.and_then(|(grid, pair)| Pictures::new(&pair, &grid?)),
        }
    }
}

impl Plot {
    fn new(marks: &[Mark]) -> Self {
        let values_in_a_bar = marks.len().div_ceil(MOST_BARS).max(1);
        let share = |marks: &[Mark], wanted| {
            100.0 * marks.iter().filter(|mark| **mark == wanted).count() as f64 / marks.len() as f64
        };
        let bars = marks.chunks(values_in_a_bar).map(|marks| [share(marks, Mark::Wrong), share(marks, Mark::Rounded)]);
        let bars: Vec<_> = bars.collect();
        let top = bars.iter().map(|[wrong, rounded]| wrong + rounded).fold(0.0, f64::max);
        Self { bars, top, last_index: marks.len().saturating_sub(1), values_in_a_bar }
    }
}
