//! Blames a cached binary, where it is all that sets two captures with different results apart.

use super::align::Alignment;
use super::call::{DiffCall, KernelCode};
use super::divergence::{CallPair, divergence};
use super::normalize::DiffTrace;
use super::store::Position;
use super::{Aspect, Divergence, Error};
use clreplay_format::{Action, CallIndex, Contents};
use clreplay_model::{reasons::DiffReason, recorded_device};
use std::collections::BTreeSet;

/// Puts the binary first among the divergences, if the first results that differ come from its kernel.
pub(super) fn blame(
    traces: &[DiffTrace; 2],
    alignment: &Alignment,
    divergences: &mut Vec<Divergence>,
) -> Result<(), Error> {
    let [a, b] = traces.each_ref().map(|it| recorded_device(it.trace.summary()).map(ToString::to_string));
    let first = divergences.iter().find(|it| matches!(it.aspect, Aspect::Contents | Aspect::Arguments));
    let Some(first) = first.filter(|it| it.aspect == Aspect::Contents && a == b) else { return Ok(()) };
    let Some(at) = traces[0].calls.find(first.finding.call)? else { return Ok(()) };
    let Some(differing) = pair_at(traces, alignment, at)? else { return Ok(()) };

    // A `host` trace shows a launch's results only when they are read, after other launches may have changed them.
    let are_full = traces.iter().all(|it| it.trace.summary().origin.contents == Contents::Full);
    let writer = match differing[0].outputs.first().and_then(|output| output.writer.as_ref()) {
        _ if differing[0].is_launch() => Some(at),
        Some(writer) if !are_full => traces[0].calls.find(writer.call)?,
        _ => None,
    };
    let (mut binaries, mut last) = (BTreeSet::new(), None);
    for at in writer.into_iter().flat_map(|writer| if are_full { writer } else { 0 }..=writer) {
        if let Some(pair) = pair_at(traces, alignment, at)?
            && let Some(binary) = cached_side(pair.each_ref())
        {
            binaries.insert(binary);
            last = Some((binary, pair));
        }
    }
    let Some(((side, loaded_by), launches)) = last else { return Ok(()) };

    let (own, other) = (&traces[side].calls, &traces[1 - side].calls);
    let Some(loading) = own.find(loaded_by)?.map(|at| own.get(at)).transpose()? else { return Ok(()) };
    let creates = |at: &Position| {
        other.class(*at).function.action == Action::MakeProgram && other.class(*at).kernel == loading.kernel
    };
    let creating = (0..other.len()).find(creates).map(|at| other.get(at)).transpose()?;
    let creating = creating.as_ref().unwrap_or(&launches[1 - side]);
    let kernel = launches[side].kernel.clone().unwrap_or_default();
    let reason = DiffReason::StaleBinary(["first", "second"][side], kernel, differing[side].index, binaries.len() - 1);
    let calls = if side == 0 { [&loading, creating] } else { [creating, &loading] };
    let mut found = divergence(calls, Aspect::Source, reason, None);
    found.finding.differences = first.finding.differences.clone();
    // It stands for the other way of creating the program, and for the results.
    let replaced = [(Aspect::Calls, found.finding.call), (Aspect::Contents, first.finding.call)];
    divergences.retain(|it| !replaced.contains(&(it.aspect, it.finding.call)));
    divergences.insert(0, found);
    Ok(())
}

/// A call of the first capture with its counterpart, if it has one.
fn pair_at(traces: &[DiffTrace; 2], alignment: &Alignment, at: Position) -> Result<Option<[DiffCall; 2]>, Error> {
    alignment.counterpart(at).map(|other| Ok([traces[0].calls.get(at)?, traces[1].calls.get(other)?])).transpose()
}

/// The capture in which a launch runs a cached binary while the other runs a fresh build, and the call that loaded it.
fn cached_side([a, b]: CallPair) -> Option<(usize, CallIndex)> {
    match (a.code?, b.code?) {
        (KernelCode::Cached(call), KernelCode::Fresh) => Some((0, call)),
        (KernelCode::Fresh, KernelCode::Cached(call)) => Some((1, call)),
        _ => None,
    }
}
