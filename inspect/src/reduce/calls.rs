//! Removes the calls that a failure does not need.

use super::halving::keep_needed;
use super::oracle::{Halt, Oracle};
use crate::run;
use crate::trim::{self, Trimmed};
use clreplay_format::{Action, CallIndex, End, Record, Trace, Writer};
use std::time::Instant;

/// The trace as it is, without the calls after `last`.
pub(super) fn up_to(trace: &Trace, last: CallIndex) -> Result<Trace, run::Error> {
    let (file, summary) = (tempfile::tempfile()?, trace.summary());
    let mut writer = Writer::derive(file.try_clone()?, trace, &format!("cut after call {last}"))?;
    let mut unset_events = 0i64;
    // A command behind a user event runs only once a later call has set it.
    for call in trace.calls(CallIndex(0)) {
        let call = call?;
        if call.index > last && unset_events <= 0 {
            break;
        }
        match call.function.action {
            Action::MakeUserEvent if call.succeeded() => unset_events += 1,
            Action::SetUserEvent if call.succeeded() => unset_events -= 1,
            _ => {}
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

/// The failing call alone, or with the fewest earlier commands and builds with which it still fails.
pub(super) fn cut(oracle: &mut Oracle) -> Result<Option<Trimmed>, Halt> {
    let (base, failing) = (oracle.base, oracle.failure.last_call());
    let mut kept = None;
    let mut fails_after = |oracle: &mut Oracle, earlier: &[CallIndex]| {
        let candidate = trim::trim(base, &earlier.iter().copied().chain([failing]).collect())?;
        let started = Instant::now();
        let fails = oracle.accepts(&candidate)?;
        if fails && kept.replace(candidate).is_none() {
            oracle.limit_calls_to(started.elapsed());
        }
        Ok::<_, Halt>(fails)
    };
    if fails_after(oracle, &[])? {
        oracle.calibrate()?;
        return Ok(kept);
    }
    oracle.calibrate()?;
    let mut work = Vec::new();
    for call in base.calls(CallIndex(0)).take(failing.0 as usize) {
        let call = call.map_err(trim::Error::from)?;
        if call.function.enqueues || call.is_build() {
            work.push(call.index);
        }
    }
    // What a failure needs usually lies close before it.
    let mut reach = 1;
    while !fails_after(oracle, &work[work.len().saturating_sub(reach)..])? {
        if reach >= work.len() {
            return Ok(None);
        }
        reach *= 4;
    }
    keep_needed(work.split_off(work.len().saturating_sub(reach)), |earlier| fails_after(oracle, earlier))?;
    Ok(kept)
}
