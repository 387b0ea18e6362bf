//! Finds where two captures of one app differ. docs/diff.md says what counts.

mod align;
mod call;
mod divergence;
mod listing;
mod normalize;
mod stale_binary;
mod store;
mod values;

pub use crate::compat::diff::*;
pub use listing::{Lists, Unlisted};

use align::Aligned;
use clreplay_compare::Tolerance;
use clreplay_format::{Action, CallIndex, Contents, Damage, Flaw, Text, Trace};
use clreplay_model::reasons::{DiffReason, Note, Reason};
use clreplay_replay::suppress::Suppressions;
use clreplay_replay::{Finding, Verdict};
use listing::Listing;
use normalize::DiffTrace;
use serde::Serialize;
use std::collections::BTreeSet;
use std::io;

/// Why two captures were not compared.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A trace cannot be read.
    #[error(transparent)]
    Damage(#[from] Damage),
    /// The temporary file that holds the calls cannot be written or read.
    #[error("cannot keep the calls in a temporary file (TMPDIR chooses its folder, or TMP on Windows)")]
    TemporaryFile(#[from] io::Error),
    /// A trace has more calls that count than can be numbered.
    #[error("a trace has more than {} calls to compare; use `clreplay trim` first", store::Position::MAX)]
    TooManyCalls,
}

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

/// One place where the captures differ.
#[derive(Clone, Debug, Serialize)]
pub struct Divergence {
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
#[derive(Clone, Debug, Default)]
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
    /// What the suppressions kept from being a divergence.
    pub suppressed: Vec<Note>,
    /// Whether any byte of memory was compared.
    pub compared_memory: bool,
    /// The divergences, in the first capture's order.
    pub partings: Vec<Divergence>,
    /// For each capture, the kernels that only it launches.
    pub own_kernels: [Vec<Text>; 2],
}

impl Diff {
    /// The divergence that shows a cached binary to behave otherwise than a fresh build, if there is one.
    pub fn stale_binary(&self) -> Option<&Divergence> {
        self.partings.iter().find(|it| it.finding.reason_code.as_deref() == Some("stale-binary"))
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
    let unreadable = |kind| Damage { offset: 0, call: CallIndex(0), flaw: Flaw::Unreadable(kind) };
    match diff_listing(traces, tolerance, suppressions, Lists { all_divergences: true, all_inferred: true }) {
        Ok((diff, _)) => Ok(diff),
        Err(Error::Damage(damage)) => Err(damage),
        Err(Error::TemporaryFile(error)) => Err(unreadable(error.kind())),
        Err(Error::TooManyCalls) => Err(unreadable(io::ErrorKind::FileTooLarge)),
    }
}

/// The same, with only the lists in full that the caller needs.
pub fn diff_listing(
    traces: [&Trace; 2],
    tolerance: &Tolerance,
    suppressions: &Suppressions,
    lists: Lists,
) -> Result<(Diff, Unlisted), Error> {
    let mut normalized = [DiffTrace::of(traces[0])?, DiffTrace::of(traces[1])?];
    // A trace may be cut between a program and the kernel that would have named it.
    let is_cut = !traces.iter().all(|trace| trace.is_complete());
    for DiffTrace { calls, .. } in normalized.iter_mut().filter(|_| is_cut) {
        for at in 0..calls.len() {
            if calls.class(at).function.action != Action::Launch {
                calls.set_kernel(at, None);
            }
        }
    }
    let kernels = normalized.each_ref().map(|trace| -> BTreeSet<_> {
        let launches = trace.calls.classes().iter().filter(|class| class.function.action == Action::Launch);
        launches.filter_map(|class| class.kernel.as_ref()).collect()
    });
    let gaps = traces.into_iter().zip(["in the first trace", "in the second trace"]).flat_map(|(trace, side)| {
        clreplay_model::gaps::of(trace).into_iter().map(move |gap| Note::new(None, Reason::from(gap).about(side)))
    });
    let gaps: Vec<_> = gaps.collect();
    let diff = Diff {
        verdict: if gaps.is_empty() { Verdict::Same } else { Verdict::Incomplete },
        skipped: gaps.into_iter().chain(not_compared(traces).map(|reason| Note::new(None, reason))).collect(),
        own_kernels: [0, 1].map(|side| kernels[side].difference(&kernels[1 - side]).copied().cloned().collect()),
        ..Diff::default()
    };
    let (alignment, listing) = (&align::align(&normalized)?, Listing::new(traces, diff, lists));
    let mut differ = divergence::Differ { traces: &normalized, tolerance, suppressions, alignment, listing };
    for aligned in alignment.iter() {
        match aligned {
            Aligned::Both([a, b]) => differ.compare([&normalized[0].calls.get(a)?, &normalized[1].calls.get(b)?])?,
            Aligned::Unmatched(unmatched) => differ.add_unmatched(unmatched)?,
        }
    }
    let Listing { mut diff, unlisted, .. } = differ.listing;
    stale_binary::blame(&normalized, alignment, &mut diff.partings)?;
    if !diff.partings.is_empty() {
        diff.verdict = Verdict::Differs;
    }
    Ok((diff, unlisted))
}

/// What is left out of the comparison without changing its verdict.
fn not_compared(traces: [&Trace; 2]) -> impl Iterator<Item = DiffReason> {
    let [a, b] = traces.map(|trace| trace.summary().end.and_then(|end| end.ending));
    let endings = a.zip(b).filter(|(a, b)| a != b).map(|(a, b)| DiffReason::AppEnding(a, b));
    let lacking = traces.into_iter().filter(|trace| trace.summary().origin.contents == Contents::Host);
    let all_are_sampled = lacking.map(|trace| trace.selection().is_sampled).min();
    endings
        .into_iter()
        .chain(all_are_sampled.map(|it| if it { DiffReason::SampledTrace } else { DiffReason::HostTrace }))
}
