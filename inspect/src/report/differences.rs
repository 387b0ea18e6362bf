//! Describes each object whose values differ: a summary, samples, a plot and pictures.

use super::pictures::Pictures;
use super::values;
use super::{FailureAnalysis, wording::sentence};
use crate::extract::CallState;
use crate::run::{Agreement, ValuePair};
use clreplay_replay::compare::Difference;
use serde::Serialize;

const MAX_DIFFERENCES: usize = 4;
const MAX_BARS: usize = 128;

/// One object that differs.
#[derive(Serialize)]
pub(super) struct DifferenceView {
    heading: String,
    summary: String,
    /// The index, the expected value and the actual one.
    samples: Vec<[String; 3]>,
    inferred: Vec<String>,
    plot: Option<Plot>,
    pub pictures: Option<Pictures>,
}

/// For each range of indexes, the percentages of its values that are wrong and that are only rounded.
#[derive(Serialize)]
struct Plot {
    bars: Vec<[f64; 2]>,
    /// The highest sum of the two.
    top: f64,
    last_index: usize,
    values_in_a_bar: usize,
}

/// `at_call` is the state at the finding's call.
pub(super) fn describe(analysis: &FailureAnalysis, at_call: Option<&CallState>) -> Vec<DifferenceView> {
    let Some(finding) = analysis.finding.as_ref().filter(|it| !it.differences.is_empty()) else { return Vec::new() };
    let differences = &finding.differences[..finding.differences.len().min(MAX_DIFFERENCES)];
    let mut pairs = values::rerun(analysis, finding.call, differences).unwrap_or_default().into_iter();
    differences.iter().map(|difference| DifferenceView::new(difference, pairs.next().flatten(), at_call)).collect()
}

impl DifferenceView {
    fn new(difference: &Difference, pair: Option<ValuePair>, at_call: Option<&CallState>) -> Self {
        let Difference { arg, name, scalar, count, total, first_index, element, .. } = difference;
        let name = name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
        let element = element.as_ref().map(|element| format!(", which is {element}")).unwrap_or_default();
        let differ = if *count == 1 { "differs, at" } else { "differ, from" };
        let largest = difference.largest_error_note().map(|it| format!(" {}", sentence(&it))).unwrap_or_default();
        let samples =
            difference.samples.iter().map(|it| [it.index.to_string(), it.expected.to_string(), it.actual.to_string()]);
        Self {
            heading: match arg {
                Some(arg) => format!("Argument {arg}{name}"),
                None if difference.is_printed() => "Output of `printf`".into(),
                None => "Memory".into(),
            },
            summary: format!("{count} of {total} `{scalar}` values {differ} index {first_index}{element}.{largest}"),
            samples: samples.collect(),
            inferred: difference.inferred.iter().map(|clause| sentence(clause)).collect(),
            plot: pair.as_ref().map(|pair| Plot::new(&pair.agreements)),
            pictures: pair.and_then(|pair| Pictures::new(&pair, difference.arg, at_call?)),
        }
    }
}

impl Plot {
    fn new(agreements: &[Agreement]) -> Self {
        let values_in_a_bar = agreements.len().div_ceil(MAX_BARS).max(1);
        let share = |bar: &[Agreement], wanted| {
            100.0 * bar.iter().filter(|it| **it == wanted).count() as f64 / bar.len() as f64
        };
        let bar = |bar| [Agreement::Wrong, Agreement::Rounded].map(|wanted| share(bar, wanted));
        let bars: Vec<_> = agreements.chunks(values_in_a_bar).map(bar).collect();
        let top = bars.iter().map(|[wrong, rounded]| wrong + rounded).fold(0.0, f64::max);
        Self { bars, top, last_index: agreements.len().saturating_sub(1), values_in_a_bar }
    }
}
