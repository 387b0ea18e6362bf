//! Finds the entries of a suppressions file that match something in a trace.

use crate::kernel_types::Types;
use clreplay_format::{Call, CallIndex, RunOrder, State, Trace};
use clreplay_replay::suppress::{Place, Suppressions};
use std::collections::BTreeSet;

/// The lines of the entries that pick some call or argument of the trace, whether or not that goes wrong.
///
/// It reads the trace and runs nothing, so the answer does not depend on the device, or on where a run stops.
pub fn matched_entries(trace: &Trace, suppressions: &Suppressions) -> BTreeSet<usize> {
    let (mut state, mut types, mut matched) = (State::default(), Types::new(trace), BTreeSet::new());
    let mut order = RunOrder::new(trace.calls(CallIndex(0)), trace.summary().highest_id);
    let all = suppressions.lines().collect::<BTreeSet<_>>();
    while matched != all
        && let Some(Ok(step)) = order.next(&state)
    {
        matched.extend(of_call(&step.call, &state, &mut types, suppressions));
        for call in step.calls() {
            matched.extend(of_call(call, &state, &mut types, suppressions));
            state.apply(call);
        }
    }
    matched
}

fn of_call(call: &Call, state: &State, types: &mut Types, suppressions: &Suppressions) -> Vec<usize> {
    let place = Place::from(call);
    let mut lines: Vec<_> = suppressions.matching(place).map(|entry| entry.line).collect();
    if let Some(kernel) = state.kernel_of(call).filter(|_| call.is_launch() && suppressions.may_match(place)) {
        for (index, _) in kernel.arguments() {
            let name = types.name(kernel, index);
            lines.extend(suppressions.matching(place.argument(index, name.as_deref())).map(|entry| entry.line));
        }
    }
    lines
}
