//! Finds in a recording's times the launches that had run for long when the device failed.

use super::suspects;
use clreplay_format::{Call, CallIndex, Damage, Device, Status, Trace};
use clreplay_model::{reasons::Failure, recorded_device};
use clreplay_replay::{Finding, SeenIn, Suspect, Verdict, recorded_failure};
use opencl_sys as cl;
use std::time::Duration;

/// A watchdog is not suspected of ending a shorter launch. Windows allows 2 s by default.
pub(crate) const SHORTEST_WATCHDOG: Duration = Duration::from_secs(1);

/// How long Windows lets a GPU be busy, by default, before it resets it: Timeout Detection and Recovery.
pub(crate) const TDR_DELAY: Duration = Duration::from_secs(2);

/// A launch that may have outlasted a watchdog.
#[derive(Clone, Debug)]
pub(crate) struct LongLaunch {
    pub launch: Suspect,
    /// From its enqueue until it was seen to end. That includes any wait for earlier commands, and the time that a CPU
    /// driver takes to compile a kernel at its first launch, so the launch itself may have been quick.
    pub time: Duration,
    /// The call that failed, which may be the launch.
    pub failed: Suspect,
    /// Its status; `None` if the process died in it.
    pub status: Option<Status>,
}

/// Whether the trace comes from a GPU on Windows.
pub(crate) fn is_recorded_under_tdr(trace: &Trace) -> bool {
    let summary = trace.summary();
    summary.origin.is_windows() && recorded_device(summary).is_some_and(is_gpu)
}

pub(crate) fn is_gpu(device: &Device) -> bool {
    device.info.number(cl::CL_DEVICE_TYPE).unwrap_or(0) & cl::CL_DEVICE_TYPE_GPU != 0
}

impl From<&LongLaunch> for Failure {
    fn from(LongLaunch { launch, time, .. }: &LongLaunch) -> Self {
        Self::LongLaunch(launch.call, *time)
    }
}

/// Whether a driver can give this status for a device that it has reset.
pub(crate) fn means_lost_device(status: i32) -> bool {
    let is_late = suspects::LATE_STATUSES.contains(&status) && status != cl::CL_MEM_OBJECT_ALLOCATION_FAILURE;
    is_late || [cl::CL_DEVICE_NOT_AVAILABLE, cl::CL_DEVICE_NOT_FOUND].contains(&status)
}

/// The long launches before the failure that shows at this call or, in a `host` trace, at the app's next wait.
pub(crate) fn at(trace: &Trace, index: CallIndex) -> Result<Vec<LongLaunch>, Damage> {
    let Some((failed, status)) = next_failure(trace, index)? else { return Ok(Vec::new()) };
    let mut finding =
        status.map_or(Finding::new(Verdict::Crash, &failed), |it| Finding::error(&failed, it, SeenIn::Recording));
    suspects::name_unfinished(trace, &mut finding)?;
    let mut launches = Vec::new();
    for suspect in &finding.suspects[finding.suspects.len().saturating_sub(suspects::MAX_SUSPECTS)..] {
        launches.extend(trace.call(suspect.call)?);
    }
    launches.extend((failed.is_launch() && !failed.returned_error()).then(|| failed.clone()));
    // A launch did not lose the device if another was seen to complete after it.
    let last_completed = launches.iter().rposition(|it| it.completion().is_some() && it.failure().is_none());
    let is_followed = last_completed.is_some_and(|at| at + 1 < launches.len());
    launches.drain(..last_completed.unwrap_or(0) + usize::from(is_followed));

    let noticed = match status {
        Some(_) => failed.completion().or(failed.outcome.as_ref().and_then(|outcome| outcome.time)),
        None => trace.summary().process(failed.process).and_then(|process| Some(process.end?.time)),
    };
    let timed = launches.iter().filter_map(|launch| {
        let time = Duration::from_micros(launch.completion().or(noticed)?.0.checked_sub(launch.time?.0)?);
        Some(LongLaunch { launch: launch.into(), time, failed: (&failed).into(), status })
    });
    let shortest = if is_recorded_under_tdr(trace) { TDR_DELAY } else { SHORTEST_WATCHDOG };
    Ok(timed.filter(|it| it.time >= shortest).collect())
}

/// The first call of one process, from `index` on, that shows a lost device before any wait has succeeded.
fn next_failure(trace: &Trace, index: CallIndex) -> Result<Option<(Call, Option<Status>)>, Damage> {
    let mut process = None;
    for call in trace.calls(index) {
        let call = call?;
        if *process.get_or_insert(call.process) != call.process {
            continue;
        }
        // Any negative status of an event means that its command was ended.
        let was_ended = |status: &Status| call.is_launch() && call.succeeded() && !is_allocation_failure(*status);
        if let Some(status) = call.failure().filter(|status| means_lost_device(status.0) || was_ended(status)) {
            return Ok(Some((call, Some(status))));
        }
        // After a reset by Windows, some drivers end the process that waits for them.
        let died =
            || recorded_failure(&call, trace.summary(), Duration::MAX).is_some_and(|it| it.verdict == Verdict::Crash);
        if is_recorded_under_tdr(trace) && call.function.is_timed() && died() {
            return Ok(Some((call, None)));
        }
        if suspects::shows_completion(&call) || (call.index != index && call.completion().is_some()) {
            break;
        }
    }
    Ok(None)
}

fn is_allocation_failure(status: Status) -> bool {
    [cl::CL_MEM_OBJECT_ALLOCATION_FAILURE, cl::CL_OUT_OF_HOST_MEMORY].contains(&status.0)
}

/// How long a launch took that completed without an error, if Windows may have reset the GPU in that time.
pub(crate) fn time_past_tdr(trace: &Trace, launch: &Call) -> Option<Duration> {
    let time = Duration::from_micros(launch.completion()?.0.checked_sub(launch.time?.0)?);
    let seems_sound = launch.is_launch() && launch.failure().is_none();
    (seems_sound && time >= TDR_DELAY && is_recorded_under_tdr(trace)).then_some(time)
}
