//! `failed-call` and `harmless-failure`: a call failed, and why.

use super::{Report, Rule, Seen, violations};
use crate::logs;
use clreplay_format::{Call, Device, Fact, Key, Kind, Text};
use clreplay_replay::{Settings, recorded_failure};
use opencl_sys as cl;
use std::sync::LazyLock;
use std::time::Duration;

static TIMEOUT: LazyLock<Duration> = LazyLock::new(|| Settings::default().timeout);

pub(super) fn check(seen: &Seen, report: &mut Report) {
    let call = seen.call;
    let Some(status) = call.failure() else {
        let death = recorded_failure(call, seen.trace.summary(), *TIMEOUT);
        let Some(reason) = death.and_then(|finding| finding.reason) else { return };
        let cause = reasons(seen).map(|reasons| format!(": {reasons}")).unwrap_or_default();
        return report.add(true, Rule::FailedCall, call, format!("{reason}{cause}"), None);
    };
    let when = if call.succeeded() { "it was accepted, but ended with " } else { "" };
    let cause = logged(call).or_else(|| reasons(seen)).or_else(|| told(call)).or_else(|| usual_cause(seen, status.0));
    let message = format!("{when}{status}{}", cause.map(|cause| format!(": {cause}")).unwrap_or_default());
    let is_harmless = call.function.fails_harmlessly();
    report.add(!is_harmless, if is_harmless { Rule::HarmlessFailure } else { Rule::FailedCall }, call, message, None);
}

/// The rules that the call breaks: those for which its status stands, or else all.
fn reasons(seen: &Seen) -> Option<String> {
    let device = device(seen);
    let kernel = seen.state.kernel_of(seen.call).into_iter().flat_map(|kernel| &kernel.info.limits);
    let limits =
        kernel.into_iter().find(|(id, _)| Some(*id) == device.map(|device| device.id)).map(|(_, limits)| limits);
    let mut found = violations(seen.call, seen.state, device.unwrap_or(&Device::default()), limits, seen.signature);
    if found.iter().any(|violation| Some(violation.status) == seen.call.status()) {
        found.retain(|violation| Some(violation.status) == seen.call.status());
    }
    let messages: Vec<_> = found.into_iter().map(|violation| violation.message).collect();
    (!messages.is_empty()).then(|| messages.join("; "))
}

/// The device that the call is for, or else the first of its context.
fn device<'a>(seen: &Seen<'a>) -> Option<&'a Device> {
    let (call, state) = (seen.call, seen.state);
    let of_queue = state.queue_of(call).and_then(|queue| state.queue(queue)).map(|queue| queue.device);
    let of_context = || state.devices(call.uses().find_map(|(_, id)| state.object(id))?.context).first().copied();
    seen.trace.summary().device(of_queue.or(call.handle(Kind::Device)).or_else(of_context)?)
}

/// The line of a failed build's log that says most.
fn logged(call: &Call) -> Option<String> {
    let log = call
        .facts()
        .find_map(|fact| if let Fact::Built(built) = fact { (!built.succeeded).then_some(&built.log) } else { None })?;
    let log = log.lossy();
    let line = logs::errors(&log).next().or_else(|| log.lines().find(|line| !line.trim().is_empty()))?;
    Some(Text::from(line.trim_end()).to_string())
}

fn told(call: &Call) -> Option<String> {
    call.facts().find_map(|fact| {
        if let Fact::Message(text) = fact { Some(format!("the driver said \"{text}\"")) } else { None }
    })
}

fn usual_cause(seen: &Seen, status: i32) -> Option<String> {
    let cause = match status {
        cl::CL_OUT_OF_RESOURCES if seen.call.function.is_timed() => {
            "no argument breaks a limit, so a kernel may have gone out of bounds; `clreplay bisect` names it"
        }
        cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => "a command that it waits for failed",
        cl::CL_DEVICE_NOT_FOUND => "the platform has no device of that type",
        cl::CL_PROFILING_INFO_NOT_AVAILABLE => {
            "the command is not complete, or its queue lacks CL_QUEUE_PROFILING_ENABLE"
        }
        cl::CL_KERNEL_ARG_INFO_NOT_AVAILABLE => "the program was not built from source with -cl-kernel-arg-info",
        cl::CL_IMAGE_FORMAT_NOT_SUPPORTED => {
            "the device lacks this format; clGetSupportedImageFormats lists those it has"
        }
        cl::CL_INVALID_BINARY => "the binary is damaged, or is for another device or driver",
        cl::CL_INVALID_PROPERTY => "`properties` has a name or value that the driver does not know, or a name twice",
        cl::CL_INVALID_BUILD_OPTIONS | cl::CL_INVALID_COMPILER_OPTIONS | cl::CL_INVALID_LINKER_OPTIONS => {
            return Some(format!("the driver refuses `{}`", Text::from(seen.call.get(Key::options).bytes())));
        }
        cl::CL_INVALID_KERNEL_NAME => {
            return Some(format!(
                "the program has no kernel `{}`",
                Text::from(seen.call.get(Key::kernel_name).bytes())
            ));
        }
        cl::CL_INVALID_PROGRAM_EXECUTABLE => "the program has not been built for this device, or its build failed",
        cl::CL_INVALID_VALUE if seen.call.function.position_of(Key::param_value).is_some() => {
            let name = clreplay_format::Family::Constant.spell(seen.call.get(Key::param_name).number());
            let room = seen.call.get(Key::param_value_size).number();
            return Some(format!("the driver does not know {name} here, or its answer needs more than {room} bytes"));
        }
        _ => return None,
    };
    Some(cause.into())
}
