//! Calls as named values, in the terms of an OpenCL programmer.

mod argument;
mod chrome_trace;
mod command_times;
mod device_times;
mod fact;
mod kernel_parameters;
mod kernel_table;
mod printable;
mod query_result;

pub use crate::compat::describe::*;
pub(crate) use argument::arguments;
pub use argument::result;
pub use chrome_trace::Timeline;
pub use command_times::{CommandTimes, time_in_call};
pub use device_times::DeviceTimes;
pub use fact::fact;
pub use kernel_parameters::launch_arguments;
pub use kernel_table::{KernelRow, KernelTable};
pub use printable::{Printable, object_named};
pub use query_result::answer;

use argument::kernel_argument;
use clreplay_format::{Action, Blob, Call, CallIndex, Calls, Device, Fact, Kernel, Role, Text, Trace, Value};
use clreplay_model::shown_kernel_name;
use kernel_parameters::{KernelFinder, NamedParameter};
use std::fmt;
use std::sync::Arc;

/// Sources of more bytes than this in one call are shown by their sizes.
const MAX_SOURCE: u64 = 16 << 20;

/// A device, as every command's JSON names it.
pub fn device(device: &Device) -> serde_json::Value {
    let (platform, name, driver) = (device.platform_name(), device.name(), device.driver());
    serde_json::json!({"platform": platform.lossy(), "name": name.lossy(), "driver": driver.lossy()})
}

/// Whether a call failed, at once or later, never returned, or drew a message from the driver.
pub fn has_error(call: &Call) -> bool {
    call.outcome.is_none() || call.failure().is_some() || call.facts().any(|fact| matches!(fact, Fact::Message(_)))
}

/// A call with its arguments by name.
///
/// It displays on one line, as `function(name=value, ...) = result`, without empty optional arguments. The
/// alternate form (`{:#}`) has them all, and shortens none.
pub struct Description<'a> {
    call: &'a Call,
    /// Its arguments, outputs filled in.
    pub args: Vec<(&'static str, Printable)>,
    /// The name of the kernel's parameter that it sets, where that is known.
    pub parameter: Option<Text>,
}

impl<'a> Description<'a> {
    /// Describes a call by what it holds itself. A [`Describer`] knows more.
    pub(crate) fn of(call: &'a Call) -> Self {
        Self { call, args: arguments(call), parameter: None }
    }

    fn is_uninformative(&self, at: usize) -> bool {
        let (param, value) = (self.call.function.params[at], &self.call.args[at]);
        let is_optional = param.role.is_output() || matches!(param.role, Role::Callback(_) | Role::Opaque);
        param.role == Role::OutStatus
            || is_optional && *value == Value::Null
            || param.name.ends_with("_wait_list") && matches!(value, Value::Null | Value::Number(0))
    }
}

impl fmt::Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (call, whole) = (self.call, f.alternate());
        write!(f, "{}(", call.function.name)?;
        let kept = self.args.iter().enumerate().filter(|(at, _)| whole || !self.is_uninformative(*at));
        for (place, (_, (name, value))) in kept.enumerate() {
            write!(f, "{}{name}=", if place == 0 { "" } else { ", " })?;
            value.fmt(f)?;
            match (*name, &call.kernel, &self.parameter) {
                ("kernel", Some(name), _) => write!(f, " `{}`", shown_kernel_name(name))?,
                ("arg_index", _, Some(label)) => write!(f, " `{label}`")?,
                _ => {}
            }
        }
        match (call.status(), result(call)) {
            (None, _) => write!(f, ") never returned"),
            (Some(status), Some(result)) if status.is_success() => write!(f, ") = {result}"),
            (Some(status), None | Some(Printable::Null)) => write!(f, ") = {status}"),
            (Some(status), Some(result)) => write!(f, ") = {result}, {status}"),
        }
    }
}

/// Describes the calls of one trace, in any order, with their sources and with kernel arguments by name and type.
pub struct Describer<'a> {
    trace: &'a Trace,
    kernels: KernelFinder<'a>,
    /// Reads the calls that `kernels` has not reached, with the number of the next.
    ahead: Option<(CallIndex, Calls<'a>)>,
}

impl<'a> Describer<'a> {
    /// A describer that has read nothing yet.
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, kernels: KernelFinder::new(trace), ahead: None }
    }

    /// Reads a call and [follows](Self::follow) it. Consecutive calls are read fastest. `None` from any damage on.
    pub fn call(&mut self, index: CallIndex) -> Option<Arc<Call>> {
        if index == self.kernels.next {
            return self.kernels.advance();
        }
        self.ahead.take_if(|(next, _)| *next != index);
        let (next, calls) = self.ahead.get_or_insert_with(|| (index, self.trace.calls(index)));
        next.0 = index.0.wrapping_add(1);
        calls.next()?.ok().map(Arc::new)
    }

    /// Takes in a call that is not described. Kernels are known best if no call from the first on is left out.
    pub fn follow(&mut self, call: &Call) {
        if call.index == self.kernels.next {
            self.kernels.advance();
        }
    }

    /// The kernel arguments of the launch that was taken in last, if none before it was left out.
    pub fn launch_arguments(&mut self, launch: &Call) -> Option<Printable> {
        self.kernels.arguments(launch)
    }

    /// Describes one of the trace's calls.
    pub fn describe<'c>(&mut self, call: &'c Call) -> Description<'c> {
        self.follow(call);
        let parameter = if call.function.action == Action::SetArg { self.kernels.parameter(call) } else { None };
        self.with_parameter(call, parameter)
    }

    /// The same, whatever was described before, given the kernel that the call names.
    pub fn describe_alone<'c>(&mut self, call: &'c Call, kernel: Option<&Kernel>) -> Description<'c> {
        let kernel = kernel.filter(|_| call.function.action == Action::SetArg);
        let parameter = kernel.and_then(|kernel| self.kernels.parameter_of(kernel, call));
        self.with_parameter(call, parameter)
    }

    fn with_parameter<'c>(&self, call: &'c Call, parameter: Option<NamedParameter>) -> Description<'c> {
        let mut description = Description::of(call);
        for ((param, value), (_, shown)) in call.function.params.iter().zip(&call.args).zip(&mut description.args) {
            match (param.role, value, shown, &parameter) {
                (Role::ArgValue(_), _, shown, Some(parameter)) => *shown = kernel_argument(value, &parameter.type_name),
                (Role::Sources(..), Value::Blobs(blobs), Printable::List(items), _)
                    if value.blobs().map(Blob::len).sum::<u64>() <= MAX_SOURCE =>
                {
                    for (blob, item) in blobs.iter().zip(items) {
                        // The trace remembers any damage, and the size is shown instead.
                        if let Some(Ok(source)) = blob.as_ref().map(|blob| self.trace.read(blob)) {
                            *item = Printable::Text(Text(source));
                        }
                    }
                }
                _ => {}
            }
        }
        description.parameter = parameter.map(|parameter| parameter.name).filter(|name| !name.is_empty());
        description
    }
}
