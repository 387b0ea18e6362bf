//! Removes the calls that a failure does not need.

use super::minimise::keep_needed;
use super::reducer::{EarlyEnd, Reducer};
use crate::{run, trim};
use clreplay_format::{Action, Attribute, CallIndex, End, Kind, ObjectId, Record, Trace, Writer};
use rustc_hash::FxHashMap;
use std::time::Instant;

/// The trace as it is, without the calls after `last`.
pub(super) fn up_to(trace: &Trace, last: CallIndex) -> Result<Trace, run::Error> {
    let (file, summary) = (tempfile::tempfile()?, trace.summary());
    let mut writer = Writer::derive(file.try_clone()?, trace, &format!("cut after call {last}"))?;
    let (mut unset_events, mut unsignalled_waits) = (0i64, FxHashMap::<ObjectId, i64>::default());
    // A command behind a user event or a semaphore runs only once a later call has set or signalled that.
    for call in trace.calls(CallIndex(0)) {
        let call = call?;
        if call.index > last && unset_events <= 0 && unsignalled_waits.values().all(|waits| *waits <= 0) {
            break;
        }
        match call.function.action {
            Action::MakeUserEvent if call.succeeded() => unset_events += 1,
            Action::SetUserEvent if call.succeeded() => unset_events -= 1,
            _ => {}
        }
        for semaphore in call.handles(Kind::Semaphore).iter().filter(|_| call.succeeded()) {
            let is_wait = call.function.has(Attribute::WaitsForSemaphores);
            *unsignalled_waits.entry(*semaphore).or_default() += if is_wait { 1 } else { -1 };
        }
        writer.copy_call(trace, &call)?;
    }
    let limitations = summary.limitations.iter().filter(|limitation| limitation.call.is_none_or(|call| call <= last));
    limitations.cloned().try_for_each(|limitation| writer.record(&Record::Limitation(limitation)))?;
    for (process, end) in summary.processes.iter().filter_map(|it| Some((it.process.id, it.end?))) {
        writer.record(&Record::ProcessEnd(process, end))?;
    }
    writer.finish(summary.end.unwrap_or(End { ending: None, complete: false, time: Default::default() }))?;
    Ok(Trace::from_file(file)?)
}

/// Keeps the failing call with the fewest earlier commands and builds that it needs. Gives whether that still fails.
pub(super) fn reduce(reducer: &mut Reducer) -> Result<bool, EarlyEnd> {
    let (base, failing) = (reducer.base, reducer.failure.last_call());
    let fails_after = |reducer: &mut Reducer, earlier: &[CallIndex]| {
        let candidate = trim::trim(base, &earlier.iter().copied().chain([failing]).collect())?;
        let (is_first, started) = (reducer.kept.calls.is_empty(), Instant::now());
        let fails = reducer.try_candidate(candidate)?;
        if fails && is_first && reducer.cause.is_none() {
            reducer.shorten_timeout(started.elapsed());
        }
        Ok::<_, EarlyEnd>(fails)
    };
    let fails_alone = fails_after(reducer, &[])?;
    if reducer.cause.is_some() {
        return Ok(fails_alone);
    }
    reducer.check_repeatability()?;
    if fails_alone {
        return Ok(true);
    }
    let mut work = Vec::new();
    for call in base.calls(CallIndex(0)).take(failing.0 as usize) {
        let call = call.map_err(trim::Error::from)?;
        work.extend((call.function.enqueues || call.is_build()).then_some(call.index));
    }
    // What a failure needs usually lies close before it.
    let mut count = 1;
    while !fails_after(reducer, &work[work.len().saturating_sub(count)..])? {
        if count >= work.len() {
            return Ok(false);
        }
        count *= 4;
    }
    keep_needed(work.split_off(work.len().saturating_sub(count)), |earlier| fails_after(reducer, earlier)).map(|_| true)
}
