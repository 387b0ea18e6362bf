//! Compares what a call asks for with the limits of the recorded device and of this one.

use super::Cause;
use super::explanation::Diagnosis;
use crate::check::{Violation, violations};
use clreplay_format::{Call, Device, Family, Info, State, Trace};
use clreplay_model::reasons::ExperimentRemark;
use clreplay_model::{KernelCache, limits, recorded_device};
use clreplay_replay::{Finding, Runner, SeenIn, Verdict};
use opencl_sys as cl;

/// Finds the limits that a call breaks. `finding` says how it ends on this device.
pub(super) fn compare(
    call: &Call,
    state: &State,
    trace: &Trace,
    runner: &Runner,
    finding: Option<&Finding>,
    diagnosis: &mut Diagnosis,
) {
    diagnosis.tried("device limits");
    let (recorded, here) = (recorded_device(trace.summary()).cloned().unwrap_or_default(), &runner.target.device);
    let kernel = state.kernel_of(call).and_then(|kernel| kernel.info.limits.iter().find(|it| it.0 == recorded.id));
    let kernel = kernel.map(|(_, limits)| limits);
    // What a call breaks on a device without limits, it breaks everywhere.
    let required = kernel.iter().flat_map(|it| &it.0).filter(|it| it.0 == cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
    let types =
        state.kernel_of(call).and_then(|kernel| KernelCache::new(trace, &runner.settings, recorded.clone()).of(kernel));
    let signature = types.as_ref().map(|types| &types.signature);
    let broken_on = |device: &Device, kernel: Option<&Info>| violations(call, state, device, kernel, signature);
    let misuses = broken_on(&Device::default(), Some(&Info(required.cloned().collect())));
    let beyond = |device, kernel| -> Vec<Violation> {
        broken_on(device, kernel).into_iter().filter(|violation| !misuses.contains(violation)).collect()
    };
    let failed_here = finding.is_some_and(|it| it.verdict != Verdict::Differs && it.seen_in != Some(SeenIn::Recording));
    if call.failure().is_some() {
        for Violation { message, .. } in beyond(&recorded, kernel) {
            diagnosis.blame(Cause::DeviceLimit, format!("on the recorded device: {message}"));
        }
    }
    // Replay may change a work-group size to fit, but the driver would refuse the app.
    let is_refused = |violation: &Violation| failed_here || violation.status.0 != cl::CL_OUT_OF_RESOURCES;
    let (found_here, unenforced): (Vec<_>, Vec<_>) = beyond(here, None).into_iter().partition(is_refused);
    for Violation { message, .. } in unenforced {
        diagnosis.remark(ExperimentRemark::LimitNotEnforced(message));
    }
    for Violation { message, .. } in &found_here {
        diagnosis.blame(Cause::DeviceLimit, format!("on this device: {message}"));
    }
    if let Some(lack) = finding.filter(|it| it.verdict == Verdict::Unsupported && found_here.is_empty()) {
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
        misuses.into_iter().for_each(|it| diagnosis.remark(ExperimentRemark::InvalidOnAnyDevice(it.message)));
    }
}
