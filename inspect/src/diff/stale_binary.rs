//! Blames a cached binary, where it is all that sets two captures with different results apart.

use super::align::Aligned;
use super::call::{DiffCall, KernelCode};
use super::divergence::{CallPair, divergence};
use super::normalize::DiffTrace;
use super::{Aspect, Divergence};
use clreplay_format::{Action, CallIndex, Contents};
use clreplay_model::{reasons::DiffReason, recorded_device};
use std::collections::BTreeSet;

/// Puts the binary first among the divergences, if the first results that differ come from its kernel.
pub(super) fn blame(traces: &[DiffTrace; 2], aligned: &[Aligned], divergences: &mut Vec<Divergence>) -> Option<()> {
    let [a, b] = traces.each_ref().map(|it| recorded_device(it.trace.summary()).map(ToString::to_string));
    let first = divergences.iter().find(|it| matches!(it.aspect, Aspect::Contents | Aspect::Arguments));
    let first = first.filter(|it| it.aspect == Aspect::Contents && a == b)?;
    let pairs = aligned.iter().filter_map(|it| if let Aligned::Both(a, b) = it { Some([*a, *b]) } else { None });
    let differing = pairs.clone().find(|[a, _]| a.index == first.finding.call)?;

    // A `host` trace shows a launch's results only when they are read, after other launches may have changed them.
    let are_full = traces.iter().all(|it| it.trace.summary().origin.contents == Contents::Full);
    let writer = match differing[0].outputs.first().and_then(|output| output.writer.as_ref()) {
        _ if differing[0].is_launch() => differing[0].index,
        Some(writer) if !are_full => writer.call,
        _ => return None,
    };
    let may_be_cause = |[a, _]: &CallPair| a.index == writer || (!are_full && a.index < writer);
    let suspects: Vec<_> = pairs.filter(may_be_cause).filter_map(|pair| Some((cached_side(pair)?, pair))).collect();
    let &((side, loaded_by), launches) = suspects.last()?;
    let others = suspects.iter().map(|it| it.0).collect::<BTreeSet<_>>().len() - 1;

    let loading = traces[side].calls.iter().find(|call| call.index == loaded_by)?;
    let creates = |call: &&DiffCall| call.function.action == Action::MakeProgram && call.kernel == loading.kernel;
    let creating = traces[1 - side].calls.iter().find(creates).unwrap_or(launches[1 - side]);
    let kernel = launches[side].kernel.clone().unwrap_or_default();
    let reason = DiffReason::StaleBinary(["first", "second"][side], kernel, differing[side].index, others);
    let calls = if side == 0 { [loading, creating] } else { [creating, loading] };
    let mut found = divergence(calls, Aspect::Source, reason, None);
    found.finding.differences = first.finding.differences.clone();
    // It stands for the other way of creating the program, and for the results.
    let replaced = [(Aspect::Calls, found.finding.call), (Aspect::Contents, first.finding.call)];
    divergences.retain(|it| !replaced.contains(&(it.aspect, it.finding.call)));
    divergences.insert(0, found);
    Some(())
}

/// The capture in which a launch runs a cached binary while the other runs a fresh build, and the call that loaded it.
fn cached_side([a, b]: CallPair) -> Option<(usize, CallIndex)> {
    match (a.code?, b.code?) {
        (KernelCode::Cached(call), KernelCode::Fresh) => Some((0, call)),
        (KernelCode::Fresh, KernelCode::Cached(call)) => Some((1, call)),
        _ => None,
    }
}
