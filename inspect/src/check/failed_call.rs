//! `failed-call` and `harmless-failure`: a call failed, and why.

use super::{CheckReport, CheckedCall, Rule, violations};
use crate::{logs, run::long_launch};
use clreplay_format::{Call, Device, Fact, Key, Kind, Text};
use clreplay_model::reasons::Failure;
use clreplay_replay::{Settings, recorded_failure};
use opencl_sys as cl;
use std::cell::OnceCell;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(Settings::TIMEOUT_SECONDS);

const DURING_EXIT: &str = "a DLL made this call while the app was exiting, when Windows has ended the driver's threads and \
    may have unloaded it; release OpenCL objects before `main` returns, or not at all";

/// `long_launch` keeps what [`watchdog`] finds.
pub(super) fn check(current: &CheckedCall, long_launch: &OnceCell<Option<String>>, report: &mut CheckReport) {
    let call = current.call;
    let Some(status) = call.failure() else {
        let crash = recorded_failure(call, current.trace.summary(), TIMEOUT);
        let Some(reason) = crash.and_then(|finding| finding.reason) else { return };
        let cause = broken_rules(current).map(|rules| format!(": {rules}")).unwrap_or_default();
        report.add(true, Rule::FailedCall, call, format!("{reason}{cause}"), None);
        report.findings.last_mut().into_iter().for_each(|finding| finding.breaks_rule = call.is_during_exit());
        return;
    };
    let when = if call.succeeded() { "the call returned CL_SUCCESS, but failed later with " } else { "" };
    let cause = build_log_line(call)
        .or_else(|| broken_rules(current))
        .or_else(|| watchdog(current, long_launch, status.0))
        .or_else(|| driver_message(call))
        .or_else(|| usual_cause(call, status.0));
    let message = format!("{when}{status}{}", cause.map(|cause| format!(": {cause}")).unwrap_or_default());
    let is_harmless = call.fails_harmlessly();
    report.add(!is_harmless, if is_harmless { Rule::HarmlessFailure } else { Rule::FailedCall }, call, message, None);
    if let Some(finding) = report.findings.last_mut().filter(|_| !is_harmless) {
        finding.breaks_rule = broken_rules(current).is_some();
    }
}

/// The rules that the call breaks: those that give its status, or else all.
fn broken_rules(current: &CheckedCall) -> Option<String> {
    if current.call.is_during_exit() {
        return Some(DURING_EXIT.into());
    }
    let device = device(current);
    let mut kernel = current.kernel.into_iter().flat_map(|kernel| &kernel.info.limits);
    let limits = kernel.find(|(id, _)| Some(*id) == device.map(|device| device.id)).map(|(_, limits)| limits);
    let mut found =
        violations(current.call, current.state, device.unwrap_or(&Device::default()), limits, current.signature);
    if found.iter().any(|violation| Some(violation.status) == current.call.status()) {
        found.retain(|violation| Some(violation.status) == current.call.status());
    }
    let messages: Vec<_> = found.into_iter().map(|violation| violation.message).collect();
    (!messages.is_empty()).then(|| messages.join("; "))
}

/// The device that the call is for, or else the first of its context.
fn device<'a>(current: &CheckedCall<'a>) -> Option<&'a Device> {
    let (call, state) = (current.call, current.state);
    let of_queue = state.queue_of(call).and_then(|queue| state.queue(queue)).map(|queue| queue.device);
    let of_context = || state.devices(call.uses().find_map(|(_, id)| state.object(id))?.context).first().copied();
    current.trace.summary().device(of_queue.or(call.handle(Kind::Device)).or_else(of_context)?)
}

/// The line of a failed build's log that best explains it.
fn build_log_line(call: &Call) -> Option<String> {
    let mut builds = call.facts().filter_map(|fact| if let Fact::Built(built) = fact { Some(built) } else { None });
    let log = builds.find(|built| !built.succeeded)?.log.lossy();
    let line = logs::errors(&log).next().or_else(|| log.lines().find(|line| !line.trim().is_empty()))?;
    Some(Text::from(line.trim_end()).to_string())
}

/// The launch that had run for long when the device was lost. All later failures follow from the first.
fn watchdog(current: &CheckedCall, found: &OnceCell<Option<String>>, status: i32) -> Option<String> {
    let find = || Some(Failure::from(long_launch::at(current.trace, current.call.index).ok()?.last()?).to_string());
    (current.call.function.is_timed() && long_launch::means_lost_device(status))
        .then(|| found.get_or_init(find).clone())?
}

fn driver_message(call: &Call) -> Option<String> {
    let text = call.facts().find_map(|fact| if let Fact::Message(text) = fact { Some(text) } else { None })?;
    Some(format!("the driver said \"{text}\""))
}

fn usual_cause(call: &Call, status: i32) -> Option<String> {
    let text = |key| Text::from(call.get(key).bytes());
    let cause = match status {
        cl::CL_OUT_OF_RESOURCES if call.function.is_timed() => {
            "no argument exceeds a limit, so an earlier kernel may have gone out of bounds; `clreplay bisect` finds it"
        }
        cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => "a command that this call waits for has failed",
        cl::CL_DEVICE_NOT_FOUND => "the platform has no device of that type",
        cl::CL_PROFILING_INFO_NOT_AVAILABLE => {
            "the command is not complete, or its queue lacks CL_QUEUE_PROFILING_ENABLE"
        }
        cl::CL_KERNEL_ARG_INFO_NOT_AVAILABLE => {
            "argument info needs a program that was built from source with -cl-kernel-arg-info"
        }
        cl::CL_IMAGE_FORMAT_NOT_SUPPORTED => "the device does not support this format; see clGetSupportedImageFormats",
        cl::CL_INVALID_BINARY => "the binary is damaged, or is for another device or driver",
        cl::CL_INVALID_PROPERTY => "`properties` has a name or value that the driver does not know, or a name twice",
        cl::CL_INVALID_BUILD_OPTIONS | cl::CL_INVALID_COMPILER_OPTIONS | cl::CL_INVALID_LINKER_OPTIONS => {
            &format!("the driver rejects the options `{}`", text(Key::options))
        }
        cl::CL_INVALID_KERNEL_NAME => &format!("the program has no kernel `{}`", text(Key::kernel_name)),
        cl::CL_INVALID_PROGRAM_EXECUTABLE => "the program has not been built for this device, or its build failed",
        cl::CL_INVALID_VALUE if call.function.takes(Key::param_value) => {
            let name = clreplay_format::Family::Constant.name_of(call.get(Key::param_name).number());
            let size = call.get(Key::param_value_size).number();
            &format!("the driver does not support {name} in this query, or its value needs more than {size} bytes")
        }
        _ => return None,
    };
    Some(cause.into())
}
