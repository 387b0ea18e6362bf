//! Names the earlier commands that may have caused what a later call noticed.

use clreplay_format::{Action, Call, CallIndex, Damage, Disposition, ObjectId, Trace};
use clreplay_model::samples::{is_sample, is_sampled};
use clreplay_model::{CommandId, Cursor, Dependencies, SeekIndex};
use clreplay_replay::{Finding, Runner, SeenIn, Suspect, Verdict, recorded_failure};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::Arc;

/// The most suspects that are each looked into.
pub(crate) const MAX_SUSPECTS: usize = 64;

/// The statuses by which drivers report an earlier command's failure. NVIDIA's has no name.
pub(super) const LATE_STATUSES: [i32; 6] = [
    cl::CL_OUT_OF_RESOURCES,
    cl::CL_INVALID_COMMAND_QUEUE,
    cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
    cl::CL_MEM_OBJECT_ALLOCATION_FAILURE,
    cl::CL_INVALID_CONTEXT,
    -9999,
];

fn can_come_late(finding: &Finding) -> bool {
    finding.verdict != Verdict::Error || finding.code.is_some_and(|code| LATE_STATUSES.contains(&code))
}

fn runs_kernels(call: &Call) -> bool {
    call.succeeded() && (call.is_launch() || call.function.action == Action::RunCommands)
}

pub(super) fn shows_completion(call: &Call) -> bool {
    call.failure().is_none() && call.succeeded() && call.blocks_on_queue()
}

/// The calls before `before` that can have damaged an owner: any launch after `after`, and from `after` on whatever
/// gave it the app's bytes or migrated it.
pub(super) fn between(
    trace: &Trace,
    after: CallIndex,
    before: CallIndex,
    owner: ObjectId,
) -> Result<Vec<Suspect>, Damage> {
    let (mut cursor, mut suspects) = (SeekIndex::open(trace).seek(after)?, Vec::new());
    // Where `after` waited for a user event, the seek stops short of it.
    let mut has_begun = false;
    while let Some(call) = cursor.next().transpose()?.filter(|call| after < before && call.index != before) {
        has_begun |= call.index == after && *cursor.disposition() != Disposition::Restore;
        let state = cursor.state();
        let reaches = || call.result() == Some(owner) || state.accesses(&call).iter().any(|it| it.owner == owner);
        let moves = call.succeeded() && (call.upload().is_some() || call.function.action == Action::Migrate);
        if has_begun && cursor.runs() && ((call.index != after && runs_kernels(&call)) || (moves && reaches())) {
            suspects.push(Suspect::from(&*call));
        }
    }
    Ok(suspects)
}

/// Adds to a failure the launches that were not known to be complete when it showed.
pub(crate) fn name_unfinished(trace: &Trace, finding: &mut Finding) -> Result<(), Damage> {
    let failing = trace.call(finding.call)?.filter(|call| can_come_late(finding) && !call.is_build());
    let Some(failing) = failing else { return Ok(()) };
    let (mut cursor, mut dependencies) = (Cursor::recorded(trace), Dependencies::default());
    let mut pending = VecDeque::<(CommandId, Arc<Call>)>::new();
    // Those before the latest, by their queue. A long run has millions, which no wait may have to go through.
    let mut earlier = FxHashMap::<Option<ObjectId>, VecDeque<(CommandId, Suspect)>>::default();
    let mut failed_events = FxHashSet::default();
    for _ in 0..=failing.index.0 {
        let Some(call) = cursor.next().transpose()? else { break };
        // A wait that failed, or that was for a launch which failed, does not show that anything completed.
        let awaited = call.completed_events();
        let awaits_failure = awaited.iter().any(|event| failed_events.contains(event));
        let is_reliable =
            (call.failure().is_none() && !awaits_failure) || runs_kernels(&call) || call.index == failing.index;
        let command = is_reliable.then(|| dependencies.advance(&call, cursor.state())).flatten();
        pending.retain(|(id, _)| !dependencies.is_complete(*id));
        earlier.retain(|_, launches| {
            let complete = launches.iter().take_while(|(id, _)| dependencies.is_complete(*id)).count();
            launches.drain(..complete);
            !launches.is_empty()
        });
        let is_in_order = || call.queue().and_then(|id| cursor.state().queue(id)).is_some_and(|it| it.is_in_order());
        if is_sampled(trace) && is_sample(&call) && call.completion().is_some() && call.failure().is_none() {
            pending.retain(|(_, launch)| launch.queue() != call.queue() || !is_in_order());
            earlier.retain(|queue, _| *queue != call.queue() || !is_in_order());
        } else if runs_kernels(&call) && call.process == failing.process && call.index < failing.index {
            failed_events.extend(call.event().filter(|_| call.failure().is_some()));
            pending.extend(command.map(|command| (command.id, call)));
            for (id, launch) in pending.drain(..pending.len().saturating_sub(MAX_SUSPECTS)) {
                earlier.entry(launch.queue()).or_default().push_back((id, Suspect::from(&*launch)));
            }
        }
    }
    let earlier = earlier.into_values().flatten().filter(|(id, _)| !dependencies.is_complete(*id));
    let latest = pending.iter().map(|(_, launch)| Suspect::from(&**launch));
    finding.suspects = earlier.map(|(_, launch)| launch).chain(latest).collect();
    finding.suspects.sort_by_key(|suspect| suspect.call);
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
