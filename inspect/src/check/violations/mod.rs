//! Finds the rules of the specification, and the limits of a device, that a call violates.

mod handles;
mod kernel;
mod memory;
mod parameters;
mod transfer;

pub(super) use parameters::parameter;
pub(super) use transfer::host_access;

use clreplay_format::{Action, Call, Device, Family, Info, Key, Kind, State, Status};
use clreplay_model::limits::{self, KernelResources};
use clreplay_source::Signature;
use opencl_sys as cl;

/// One rule or limit that a call breaks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Violation {
    /// The status that a driver should give for it.
    pub status: Status,
    /// Which argument breaks what, with both figures. It is safe to print.
    pub message: String,
}

struct Validator<'a> {
    call: &'a Call,
    state: &'a State,
    device: &'a Device,
    signature: Option<&'a Signature>,
    found: Vec<Violation>,
}

/// What the call breaks on `device`, given the objects before it. A limit that is not known is not broken.
///
/// `kernel_limits` holds that device's answers to `clGetKernelWorkGroupInfo` for the kernel that the call launches.
/// `signature` is what the kernel's source says of its parameters, of which many drivers say nothing.
pub(crate) fn violations(
    call: &Call,
    state: &State,
    device: &Device,
    kernel_limits: Option<&Info>,
    signature: Option<&Signature>,
) -> Vec<Violation> {
    let mut validator = Validator { call, state, device, signature, found: Vec::new() };
    let mut resources = KernelResources::default();
    validator.handles();
    match call.function.action {
        Action::Launch => resources = validator.launch(kernel_limits.unwrap_or(&Info::default())),
        Action::SetArg => validator.argument(),
        Action::MakeBuffer => validator.buffer(),
        Action::Allocate => validator.allocation(),
        Action::MakeSubBuffer => validator.sub_buffer(),
        Action::MakeImage => validator.image(),
        Action::Build | Action::Compile => validator.rebuild(),
        Action::MakeQueue => validator.queue(),
        Action::Transfer(transfer) => validator.transfer(&transfer),
        _ => {}
    }
    for limit in limits::exceeded(call, device, &resources) {
        validator.add(limit.status().0, limit.to_string());
    }
    validator.found
}

impl Validator<'_> {
    fn add(&mut self, status: i32, message: impl Into<String>) {
        self.found.push(Violation { status: Status(status), message: message.into() });
    }

    fn invalid_value(&mut self, message: impl Into<String>) {
        self.add(cl::CL_INVALID_VALUE, message);
    }

    fn number(&self, name: Key) -> u64 {
        self.call.get(name).number()
    }

    /// Whether the device is one that has refused the call with this status.
    fn refused_with(&self, status: i32) -> bool {
        self.device.id.non_null().is_some() && self.call.status() == Some(Status(status))
    }

    fn predates(&self, version: &str) -> bool {
        let named = self.device.info.text(cl::CL_DEVICE_VERSION);
        named.strip_prefix(b"OpenCL ").is_some_and(|own| own < version.as_bytes())
    }

    /// Notes a violation of a rule that OpenCL dropped in this version, if the device still has it.
    fn add_before(&mut self, version: &str, status: i32, message: String) {
        if self.predates(version) || self.refused_with(status) {
            self.add(status, format!("{message}, which only OpenCL {version} and later allow"));
        }
    }

    fn rebuild(&mut self) {
        let program = self.call.handle(Kind::Program);
        let kernels = self.state.objects().filter_map(|(id, _)| self.state.kernel(id));
        if let Some(name) = kernels.filter(|it| Some(it.program_id) == program).map(|it| &it.info.name).min() {
            let name = clreplay_model::shown_kernel_name(name);
            self.add(cl::CL_INVALID_OPERATION, format!("the program's kernel `{name}` has not been released"));
        }
    }

    fn queue(&mut self) {
        let wanted = self.call.queue_properties();
        let on_device = wanted & cl::CL_QUEUE_ON_DEVICE != 0;
        if on_device && wanted & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0 {
            self.invalid_value("a queue on the device must be out of order");
        }
        let name =
            if on_device { cl::CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES } else { cl::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES };
        let Some(offered) = self.device.info.number(name) else { return };
        let implied =
            if on_device && offered != 0 { cl::CL_QUEUE_ON_DEVICE | cl::CL_QUEUE_ON_DEVICE_DEFAULT } else { 0 };
        if let lacking @ 1.. = wanted & !offered & !implied {
            let names = Family::QueueProperties.name_of(lacking);
            let message = format!("`properties` has {names}, which the device does not offer");
            self.add(cl::CL_INVALID_QUEUE_PROPERTIES, message);
        }
    }
}
