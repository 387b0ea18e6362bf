//! Compares what a call asks for with the limits of the recorded device and of this one.

use super::Cause;
use super::explanation::Diagnosis;
use crate::check::{Violation, violations};
use crate::isolated::is_seen_here;
use clreplay_format::{Call, Damage, Device, Family, Info, State, Status, Trace};
use clreplay_model::reasons::{ExperimentRemark, MissingFeature};
use clreplay_model::{KernelCache, limits, recorded_device};
use clreplay_replay::{Finding, Runner, Verdict};
use opencl_sys as cl;

/// A call, with its trace and the objects before it.
type CallInTrace<'a> = (&'a Trace, &'a Call, &'a State);

/// What a call breaks.
struct Broken {
    /// The rules that hold on any device.
    rules: Vec<Violation>,
    recorded_limits: Vec<Violation>,
    limits_here: Vec<Violation>,
}

impl Broken {
    fn by((trace, call, state): CallInTrace, recorded: &Device, runner: &Runner) -> Self {
        let kernel = state.kernel_of(call);
        let limits = kernel.and_then(|kernel| kernel.info.limits.iter().find(|it| it.0 == recorded.id)).map(|it| &it.1);
        let required = limits.iter().flat_map(|it| &it.0).filter(|it| it.0 == cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
        let types = kernel.and_then(|kernel| KernelCache::new(trace, &runner.settings, recorded.clone()).of(kernel));
        let signature = types.as_ref().map(|types| &types.signature);
        let broken_on = |device: &Device, kernel: Option<&Info>| violations(call, state, device, kernel, signature);
        // What a call breaks on a device without limits, it breaks everywhere.
        let rules = broken_on(&Device::default(), Some(&Info(required.cloned().collect())));
        let beyond = |device, kernel| broken_on(device, kernel).into_iter().filter(|it| !rules.contains(it)).collect();
        Self { recorded_limits: beyond(recorded, limits), limits_here: beyond(&runner.target.device, None), rules }
    }

    /// Whether a limit can be why the call failed with this status, rather than a rule that gives just that status.
    fn explains(&self, limit: &Violation, status: Status) -> bool {
        limit.status == status || self.rules.iter().all(|rule| rule.status != status)
    }

    fn is_nothing_where(&self, finding: &Finding) -> bool {
        self.rules.is_empty()
            && if is_seen_here(finding) { &self.limits_here } else { &self.recorded_limits }.is_empty()
    }
}

/// Whether a call is valid, and within the limits of the device on which it fails.
pub(super) fn are_kept(call: CallInTrace, runner: &Runner, finding: &Finding) -> bool {
    Broken::by(call, &recorded_device(call.0.summary()).cloned().unwrap_or_default(), runner).is_nothing_where(finding)
}

/// Blames the limits that a call breaks, and says whether they [are kept](are_kept). `finding` says how it ends on
/// this device, and the app's `original` trace how it ended on the recorded one.
pub(super) fn compare(
    subject @ (_, call, _): CallInTrace,
    original: &Trace,
    runner: &Runner,
    finding: Option<&Finding>,
    diagnosis: &mut Diagnosis,
) -> Result<bool, Damage> {
    diagnosis.tried("device limits");
    let (recorded, here) = (recorded_device(original.summary()).cloned().unwrap_or_default(), &runner.target.device);
    let broken = Broken::by(subject, &recorded, runner);
    let as_recorded = original.call(call.index)?.filter(|it| it.function == call.function);
    if let Some((status, was_refused)) = as_recorded.and_then(|it| Some((it.failure()?, it.returned_error()))) {
        // A driver that has accepted a command has checked it against all but the limits on its resources.
        let is_cause = |it: &&Violation| if was_refused { broken.explains(it, status) } else { it.status == status };
        for Violation { message, .. } in broken.recorded_limits.iter().filter(is_cause) {
            diagnosis.blame(Cause::DeviceLimit, format!("on the recorded device: {message}"));
        }
    }
    let failure = finding.filter(|it| it.verdict != Verdict::Differs && is_seen_here(it));
    let mut is_exceeded_here = false;
    for limit in &broken.limits_here {
        // Replay may change a work-group size to fit, but the driver would refuse the app.
        if failure.is_none() && limit.status.0 == cl::CL_OUT_OF_RESOURCES {
            diagnosis.remark(ExperimentRemark::LimitNotEnforced(limit.message.clone()));
        } else if failure.and_then(|it| it.code).is_none_or(|code| broken.explains(limit, Status(code))) {
            diagnosis.blame(Cause::DeviceLimit, format!("on this device: {}", limit.message));
            is_exceeded_here = true;
        }
    }
    if let Some(lack) = finding.filter(|it| is_lack_of_device(it) && !is_exceeded_here) {
        diagnosis.blame(Cause::DeviceLimit, lack.reason.clone().unwrap_or_default());
    }
    if diagnosis.has(Cause::DeviceLimit) {
        for name in limits::main_limits(call.function.action) {
            if let [Some(then), Some(now)] = [&recorded, here].map(|device| device.info.number(*name))
                && then != now
            {
                let message = format!("is {then} on the recorded device, and {now} on this one");
                diagnosis.blame(Cause::DeviceLimit, format!("{} {message}", Family::Constant.name_of((*name).into())));
            }
        }
    }
    if finding.is_some_and(|finding| finding.verdict == Verdict::Error) {
        broken.rules.iter().for_each(|it| diagnosis.remark(ExperimentRemark::InvalidOnAnyDevice(it.message.clone())));
    }
    Ok(!diagnosis.has(Cause::DeviceLimit) && finding.is_none_or(|finding| broken.is_nothing_where(finding)))
}

/// Whether the app itself would lack something on this device. It would build its own binaries there, and could use
/// several devices; only the replay cannot.
fn is_lack_of_device(finding: &Finding) -> bool {
    let of_replay = [MissingFeature::Binary, MissingFeature::SecondDevice].map(|lack| Some(lack.code()));
    finding.verdict == Verdict::Unsupported && !of_replay.contains(&finding.reason_code.as_deref())
}
