//! Finds where two captures of one app part ways. docs/diff.md says what counts.

mod align;
mod contents;
mod outline;
mod parting;
mod step;
mod suppressing;

use align::Aligned;
use clreplay_format::{CallIndex, Contents, Damage, Ending, Text, Trace};
use clreplay_model::Reason;
use clreplay_replay::compare::{Excuse, Tolerance};
use clreplay_replay::suppress::Suppressions;
use clreplay_replay::{Finding, Note, Verdict, recorded_failures};
use outline::Outline;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// What differs at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Aspect {
    /// One capture makes calls that the other does not.
    Calls,
    /// A program's source, included files or binary.
    Source,
    /// A build's options.
    Options,
    /// A call's arguments, or a kernel's.
    Arguments,
    /// How a call ended.
    Status,
    /// Memory.
    Contents,
}

/// One place where the captures part ways.
#[derive(Clone, Debug, Serialize)]
pub struct Parting {
    /// The call in the first capture. In its differences, `expected` is the first capture's and `actual` the second's.
    #[serde(flatten)]
    pub finding: Finding,
    /// What differs.
    pub aspect: Aspect,
    /// The call in the second capture.
    pub call_b: CallIndex,
    /// That call's kernel.
    kernel_b: Option<String>,
    /// What each capture has there, where that is text. It is safe to print.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sides: Option<[String; 2]>,
}

/// How two captures compare.
#[derive(Clone, Debug)]
pub struct Diff {
    /// `same`, `differs` or `incomplete`.
    pub verdict: Verdict,
    /// The commands whose memory was compared.
    pub judged: u64,
    /// How many of those differ only by rounding.
    pub rounded: u64,
    /// How many differ from inputs that differed already, and are not listed.
    pub consequences: u64,
    /// What could not be compared.
    pub skipped: Vec<Note>,
    /// What agreed only by the static rule, or by another inference.
    pub inferred: Vec<Note>,
    /// What the suppressions kept from being a place.
    pub suppressed: Vec<Note>,
    /// Whether any byte of memory was compared.
    pub compared_memory: bool,
    /// The places, in the first capture's order.
    pub partings: Vec<Parting>,
    /// For each capture, the kernels that only it launches.
    pub own_kernels: [Vec<Text>; 2],
}

impl Diff {
    fn note_inferred(&mut self, step: &step::Step, argument: Option<&Text>, excuse: Excuse) {
        let reasons = excuse.inferences.into_iter().map(Reason::from);
        let reasons = reasons.map(|reason| reason.about_argument(step.kernel.as_ref(), argument));
        self.inferred.extend(reasons.map(|reason| Note::new(step.index, reason)));
    }
}

/// Compares two captures.
pub fn diff(traces: [&Trace; 2], tolerance: &Tolerance) -> Result<Diff, Damage> {
    diff_suppressing(traces, tolerance, &Suppressions::default())
}

/// The same under the user's suppressions, whose call numbers are the first capture's.
pub fn diff_suppressing(
    traces: [&Trace; 2],
    tolerance: &Tolerance,
    suppressions: &Suppressions,
) -> Result<Diff, Damage> {
    let mut outlines = [Outline::of(traces[0])?, Outline::of(traces[1])?];
    // A trace may be cut between a program and the kernel that would have named it.
    if !traces.iter().all(|trace| trace.is_complete()) {
        let steps = outlines.iter_mut().flat_map(|outline| &mut outline.steps);
        steps.filter(|step| !step.is_launch()).for_each(|step| step.kernel = None);
    }
    let kernels = outlines.each_ref().map(|outline| -> BTreeSet<_> {
        outline.steps.iter().filter(|step| step.is_launch()).filter_map(|step| step.kernel.as_ref()).collect()
    });
    let own = |side: usize| kernels[side].difference(&kernels[1 - side]).copied().cloned().collect();
    let mut diff = Diff {
        verdict: Verdict::Same,
        judged: 0,
        rounded: 0,
        consequences: 0,
        skipped: Vec::new(),
        inferred: Vec::new(),
        suppressed: Vec::new(),
        compared_memory: false,
        partings: Vec::new(),
        own_kernels: [own(0), own(1)],
    };
    let is_whole = note_what_lacks(traces, &mut diff.skipped);
    let aligned = align::align(&outlines[0].steps, &outlines[1].steps);
    let twins =
        aligned.iter().filter_map(|it| if let Aligned::Both(a, b) = it { Some((a.index, b.index)) } else { None });
    let pair = parting::Pair { traces, outlines: &outlines, tolerance, suppressions, twins: &twins.collect() };
    for aligned in aligned {
        match aligned {
            Aligned::Both(a, b) => pair.compare([a, b], &mut diff)?,
            Aligned::Gap(gap) => pair.add_gap(&gap, &mut diff),
        }
    }
    mark_handled(traces, &mut diff.partings);
    diff.verdict = match (diff.partings.is_empty(), is_whole) {
        (false, _) => Verdict::Differs,
        (true, true) => Verdict::Same,
        (true, false) => Verdict::Incomplete,
    };
    Ok(diff)
}

/// Marks the calls that end differently, where the app went on to launch kernels in each capture in which they fail.
fn mark_handled(traces: [&Trace; 2], partings: &mut [Parting]) {
    if partings.iter().all(|parting| parting.aspect != Aspect::Status) {
        return;
    }
    let [of_a, of_b] = traces.map(|trace| -> BTreeMap<_, _> {
        recorded_failures(trace, Duration::ZERO).map_while(Result::ok).map(|it| (it.call, it.handled)).collect()
    });
    for parting in partings.iter_mut().filter(|parting| parting.aspect == Aspect::Status) {
        let sides = [of_a.get(&parting.finding.call), of_b.get(&parting.call_b)];
        parting.finding.handled = sides.contains(&Some(&true)) && !sides.contains(&Some(&false));
    }
}

/// Gives whether both captures hold all that their apps did.
fn note_what_lacks(traces: [&Trace; 2], skipped: &mut Vec<Note>) -> bool {
    for (trace, side) in traces.into_iter().zip(["first", "second"]) {
        let placed = |gap: Note| Note::new(None, Reason::todo(format!("in the {side} trace: {}", gap.reason)));
        skipped.extend(clreplay_model::gaps::of(trace).into_iter().map(placed));
    }
    let is_whole = skipped.is_empty();
    if let [Some(a), Some(b)] = traces.map(|trace| trace.summary().end.and_then(|end| end.ending))
        && a != b
    {
        let [a, b] = [a, b].map(|ending| match ending {
            Ending::Exit(status) => format!("exit status {status}"),
            Ending::Signal(signal) => format!("signal {signal}"),
        });
        skipped.push(Note::new(None, Reason::todo(format!("how the app ended: first with {a}, then with {b}"))));
    }
    if traces.iter().any(|trace| trace.summary().origin.contents == Contents::Host) {
        let reason = "what launches left is not compared, since a `host` trace holds only what the app read back";
        skipped.push(Note::new(None, Reason::todo(reason)));
    }
    is_whole
}
