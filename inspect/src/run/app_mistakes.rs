//! Says so where a difference follows a mistake of the app's, after which a recording is no measure of a driver.

use crate::check::shared_kernels;
use clreplay_format::{CallIndex, Contents, Fact, Trace};
use clreplay_model::reasons::Failure;
use clreplay_replay::{Finding, Verdict};

pub(super) fn name(trace: &Trace, findings: &mut [Finding]) {
    let origin = &trace.summary().origin;
    let mut differing = findings.iter_mut().filter(|finding| finding.verdict == Verdict::Differs).peekable();
    // A derived trace has the results of one thread's calls, made one after the other.
    if differing.peek().is_none() || !origin.derivation.is_empty() {
        return;
    }
    let shared = shared_kernels(trace);
    // A `full` capture waits for each write, so the device got the recorded bytes.
    let reused = (origin.contents == Contents::Host).then(|| first_reuse(trace)).flatten();
    for finding in differing {
        let mut earlier = shared.iter().take_while(|remark| remark.call <= finding.call);
        let reason = match earlier.find(|remark| finding.kernel.is_none() || remark.kernel == finding.kernel) {
            Some(remark) => Some(Failure::KernelShared(remark.kernel.clone().unwrap_or_default(), remark.call)),
            None => reused.filter(|write| *write < finding.call).map(Failure::HostMemoryReused),
        };
        if let Some(reason) = reason {
            *finding = std::mem::take(finding).with_reason(reason);
        }
    }
}

fn first_reuse(trace: &Trace) -> Option<CallIndex> {
    let mut calls = trace.calls(CallIndex(0)).map_while(Result::ok);
    calls.find(|call| call.facts().any(|fact| matches!(fact, Fact::Reused(_)))).map(|call| call.index)
}
