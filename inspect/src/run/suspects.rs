//! Names the earlier commands that may have caused what a later call noticed.

use clreplay_format::{Action, Call, CallIndex, Damage, Kind, ObjectId, Trace};
use clreplay_model::SeekIndex;
use clreplay_replay::{Finding, Runner, SeenIn, Suspect, Verdict, recorded_failure};
use opencl_sys as cl;
use std::collections::VecDeque;

/// The most suspects that are named. The latest are kept.
const MOST: usize = 64;

/// The statuses by which drivers report an earlier command's failure. NVIDIA's has no name.
const LATE: [i32; 6] = [
    cl::CL_OUT_OF_RESOURCES,
    cl::CL_INVALID_COMMAND_QUEUE,
    cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
    cl::CL_MEM_OBJECT_ALLOCATION_FAILURE,
    cl::CL_INVALID_CONTEXT,
    -9999,
];

fn can_come_late(finding: &Finding) -> bool {
    finding.verdict != Verdict::Error || finding.code.is_some_and(|code| LATE.contains(&code))
}

fn runs_kernels(call: &Call) -> bool {
    call.succeeded() && (call.is_launch() || call.function.action == Action::RunCommands)
}

fn shows_completion(call: &Call) -> bool {
    call.failure().is_none() && call.succeeded() && (call.is_blocking() || call.function.action == Action::Finish)
}

/// The calls before `before` that can have spoilt an owner: any launch after `after`, and from `after` on whatever
/// gave it the app's bytes or migrated it.
pub(super) fn between(
    trace: &Trace,
    after: CallIndex,
    before: CallIndex,
    owner: ObjectId,
) -> Result<Vec<Suspect>, Damage> {
    let (mut cursor, mut suspects) = (SeekIndex::open(trace).seek(after)?, VecDeque::new());
    while let Some(call) = cursor.next().transpose()?.filter(|call| call.index != before) {
        let state = cursor.state();
        let reaches = || call.result() == Some(owner) || state.accesses(&call).iter().any(|it| it.owner == owner);
        let moves = call.succeeded() && (call.upload().is_some() || call.function.action == Action::Migrate);
        if cursor.runs() && after < before && ((call.index != after && runs_kernels(&call)) || (moves && reaches())) {
            suspects.push_back(Suspect::from(&*call));
            suspects.drain(..suspects.len().saturating_sub(MOST));
        }
    }
    Ok(suspects.into())
}

/// Adds to a failure the launches that were not known to be complete when it showed.
pub(crate) fn name_unfinished(trace: &Trace, finding: &mut Finding) -> Result<(), Damage> {
    let Some(failing) = trace.call(finding.call)?.filter(|_| can_come_late(finding)) else { return Ok(()) };
    if failing.is_build() {
        return Ok(());
    }
    let mut open: VecDeque<Call> = VecDeque::new();
    for call in trace.calls(CallIndex(0)).take(finding.call.0 as usize) {
        let call = call?;
        let awaited =
            open.iter().rfind(|launch| launch.event().is_some_and(|event| call.completed_events().contains(&event)));
        let done = match awaited.filter(|launch| call.succeeded() && launch.failure().is_none()) {
            Some(launch) => Some((launch.handle(Kind::Queue), launch.index)),
            None => shows_completion(&call).then(|| (call.handle(Kind::Queue), call.index)),
        };
        open.retain(|launch| {
            done.is_none_or(|(queue, last)| launch.handle(Kind::Queue) != queue || launch.index > last)
        });
        if runs_kernels(&call) && call.process == failing.process {
            open.push_back(call);
            open.drain(..open.len().saturating_sub(MOST));
        }
    }
    finding.suspects = open.iter().map(Suspect::from).collect();
    Ok(())
}

/// A launch that fails here failed in a `host` recording too, if the app's next wait went wrong in the same way.
pub(super) fn match_late_failure(trace: &Trace, runner: &Runner, finding: &mut Finding) -> Result<(), Damage> {
    for call in trace.calls(finding.call) {
        let call = call?;
        let recorded = recorded_failure(&call, trace.summary(), runner.settings.timeout).filter(can_come_late);
        if recorded.is_some_and(|recorded| recorded.verdict == finding.verdict) {
            finding.seen_in = Some(SeenIn::Both);
        }
        if finding.seen_in == Some(SeenIn::Both) || shows_completion(&call) {
            break;
        }
    }
    Ok(())
}
