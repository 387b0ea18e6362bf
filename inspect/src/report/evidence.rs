//! Chooses the values that a reproducer expects: those of the side that the evidence favours.

use super::expected::{Expected, ExpectedRun, TraceWithCall, driver_name, unoptimised};
use super::{Error, FailureAnalysis, votes};
use crate::copy;
use crate::explain::{Cause, FoundCause, SUB_GROUP_SIZES, cached_and_fresh, relaxes};
use crate::isolated::{self, Experiment, IsolatedLaunch, Placement};
use crate::probed::Build;
use crate::run::{rerecord, rerecord_for};
use crate::trim::trim;
use clreplay_format::{Blob, CallIndex, Contents, Damage, Fact, Ranges, Text, Trace, try_for_each_blob};
use clreplay_model::reasons::ExpectedFrom;
use clreplay_replay::{Runner, Verdict};

const STEP: &str = "trimmed for a report";

/// `given` holds sources from outside the trace, for kernels that the app loaded from binaries.
pub(super) fn expected(analysis: &FailureAnalysis, given: &[Text]) -> Result<Expected, Error> {
    let Some((runner, focus)) = analysis.runner.zip(analysis.focus()) else { return Ok(Expected::recorded()) };
    let (trace, finding) = (analysis.trace, analysis.finding.as_ref());
    if finding.is_some_and(|finding| finding.verdict != Verdict::Differs) || analysis.host_mistake().is_some() {
        return Ok(Expected::recorded());
    }
    if let Some(reference) = analysis.reference.filter(|_| finding.is_some()) {
        let from = ExpectedFrom::Reference(driver_name(reference));
        let values = Some(TraceWithCall { trace: rerecord(trace, reference, &mut |_| ())?.0, call: focus });
        return Ok(Expected { from, values, run: Some(ExpectedRun::on(reference)), ..Expected::recorded() });
    }

    let is_sample = finding.is_some_and(|it| it.kernel.is_some() && isolated::is_sample(trace, it.call));
    let is_full = trace.summary().origin.contents == Contents::Full || is_sample;
    let cause = analysis.explanation.causes.first();
    if let Some(found) = cause.filter(|found| found.cause == Cause::StaleBinary) {
        return of_fresh_build(analysis, runner, given, found);
    }
    let launch = cause.map_or(Ok(None), |found| launch_alone(trace, runner, found.call))?;
    // A `full` trace is replayed with the recorded bytes in never-written memory, so they explain no difference.
    let may_be_unwritten = finding.is_none() || !is_full;
    match cause.map(|found| found.cause).zip(launch.as_ref()) {
        Some((Cause::Optimiser, launch)) => {
            return Expected::computed(ExpectedFrom::Unoptimised, unoptimised(runner), &launch.trace, launch.call);
        }
        Some((Cause::FastMath, launch)) => {
            let strict = ExpectedRun::with_options(runner, |options| options.retain(|it| !relaxes(it)));
            return Expected::computed(ExpectedFrom::Strict, strict, &launch.trace, launch.call);
        }
        // A recording that differs is evidence of its own, which gets a vote.
        Some((cause @ (Cause::SubGroupSize | Cause::NativePrecision), launch)) if finding.is_none() => {
            if let Some(expected) = of_changed_source(runner, cause, launch)? {
                return Ok(expected);
            }
        }
        Some((Cause::UnwrittenOutput | Cause::Uninitialised, launch)) if may_be_unwritten => {
            if let Some(zeroed) = with_zeros_where_unwritten(&launch.trace)? {
                return Expected::computed(ExpectedFrom::Zeros, ExpectedRun::on(runner), &zeroed, launch.call);
            }
        }
        _ => {}
    }
    match finding {
        None => launch.map_or(Ok(Expected::recorded()), |it| votes::count(analysis, &it.trace, it.call)),
        // Only a command that is wrong by itself can be cut out.
        Some(finding) if !is_full || finding.damaged.is_some() || !finding.suspects.is_empty() => {
            votes::count(analysis, trace, focus)
        }
        Some(_) => match launch_alone(trace, runner, focus)? {
            Some(alone) => votes::count(analysis, &alone.trace, alone.call),
            None => Ok(Expected::recorded()),
        },
    }
}

/// The results with precise functions, or with the widest sub-groups that give other results than this device's own.
fn of_changed_source(runner: &Runner, cause: Cause, alone: &TraceWithCall) -> Result<Option<Expected>, Error> {
    let Ok(Ok(launch)) = IsolatedLaunch::at(&alone.trace, alone.call, &runner.settings) else { return Ok(None) };
    let usual = Experiment::new(&launch, runner, Placement::Recorded);
    let with_size = |size| (ExpectedFrom::SubGroupSize(size), Build::with_sub_group_size(&usual, size));
    let builds = match cause {
        Cause::SubGroupSize => SUB_GROUP_SIZES.into_iter().rev().map(with_size).collect(),
        _ => vec![(ExpectedFrom::Precise, Build::with_precise_functions(&usual))],
    };
    for (from, build) in builds {
        let run = ExpectedRun::with_sources(runner, &alone.trace, |text| build.edited(text))?;
        let expected = Expected::computed(from, run, &alone.trace, alone.call)?;
        if expected.difference_on(runner)?.is_some() {
            return Ok(Some(expected));
        }
    }
    Ok(None)
}

/// A launch that loads the stale binary, with the results of a fresh build.
fn of_fresh_build(
    analysis: &FailureAnalysis,
    runner: &Runner,
    given: &[Text],
    found: &FoundCause,
) -> Result<Expected, Error> {
    let trace = analysis.trace;
    for mut launch in cached_and_fresh(trace, runner, given, (&analysis.explanation, found)).unwrap_or_default() {
        let [at_cached, at_fresh] =
            [&launch.cached, &launch.fresh].map(|it| it.chosen.last().copied().unwrap_or_default());
        let Some(recorded) = ExpectedRun::on(runner).record(&launch.fresh.to_trace(trace, STEP)?)? else { continue };
        let Some(mut fresh) = recorded.call(CallIndex(at_fresh as u64))? else { continue };
        try_for_each_blob(&mut fresh, |blob, _| recorded.read(blob).map(|bytes| *blob = Blob::Inline(bytes)))?;
        launch.cached.calls[at_cached].facts = fresh.facts;
        let values =
            Some(TraceWithCall { trace: launch.cached.to_trace(trace, STEP)?, call: CallIndex(at_cached as u64) });
        let expected =
            Expected { from: ExpectedFrom::FreshBuild, values, launch: Some(launch.call), ..Expected::recorded() };
        if expected.difference_on(runner)?.is_some() {
            return Ok(expected);
        }
    }
    Ok(Expected::recorded())
}

/// One call with its inputs, which for a `host` trace are those that this device computes.
fn launch_alone(trace: &Trace, runner: &Runner, call: CallIndex) -> Result<Option<TraceWithCall>, Error> {
    let is_host = trace.summary().origin.contents == Contents::Host && !isolated::is_sample(trace, call);
    let full = is_host.then(|| rerecord_for(trace, runner, call, &mut |_| ())).transpose()?;
    let full = full.as_ref().map_or(trace, |(full, _)| full);
    let Ok(trimmed) = trim(full, &[call].into()) else { return Ok(None) };
    let call = CallIndex(trimmed.chosen.last().copied().unwrap_or_default() as u64);
    Ok(Some(TraceWithCall { trace: trimmed.to_trace(full, STEP)?, call }))
}

/// A trimmed trace whose never-written bytes hold zeros; `None` if it has no such bytes.
fn with_zeros_where_unwritten(trace: &Trace) -> Result<Option<Trace>, Error> {
    let mut has_any = false;
    let zeroed = copy::changed(trace, trace.summary(), |call| -> Result<(), Damage> {
        let masks = crate::export::never_written(call);
        for (_, fact) in &mut call.facts {
            let Fact::Snapshot(snapshot) = fact else { continue };
            let has_bytes = |mask: &&Ranges| snapshot.moment.is_input() && mask.overlaps(snapshot.range());
            let Some(mask) = masks.get(&snapshot.object).filter(has_bytes) else { continue };
            let mut bytes = trace.read(&snapshot.data)?;
            for range in crate::isolated::relative_to(mask, &snapshot.range()).iter() {
                bytes[range.start as usize..range.end as usize].fill(0);
            }
            (snapshot.data, has_any) = (Blob::Inline(bytes), true);
        }
        Ok(())
    })?;
    Ok(has_any.then_some(zeroed))
}
