//! Rewrites a recorded call for another device, where that keeps its meaning.

mod build_log;
mod built_ins;
mod hints;
mod kernel_needs;
mod mipmaps;
mod options;
mod vendors;

pub use build_log::{FailedBuild, repeats_error};
pub use hints::{STANDARD_MEMORY_FLAGS, WithoutHints, without_refused_hints};
pub use kernel_needs::{foreign_assembly, missing_built_in, unsupported_kernels};
pub use mipmaps::needs_mipmaps;
pub use options::{drop_options, drop_vendor_options, undefine_in_source};

use crate::device_features::version;
use crate::limits::unsupported_svm_flags;
use crate::reasons::{Adaptation, MissingFeature, Unplayable};
use clreplay_format::functions as f;
use clreplay_format::{
    Action, Attribute, Call, Device, Fact, Function, Key, Kind, Layout, ObjectId, Place, Property, Provider, Transfer,
    Value,
};
use opencl_sys as cl;
use std::borrow::Cow;
use std::ops::RangeInclusive;

/// In a rewritten call, the id of the one device that replaces every recorded device.
pub const CHOSEN_DEVICE: ObjectId = ObjectId(u64::MAX);

/// The `clSetKernelExecInfo` names by which an app lets a kernel follow stored pointers to USM.
pub const USM_EXEC_INFO: RangeInclusive<u32> =
    cl::CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL..=cl::CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL;

/// The most items that a replayed call's output has room for, whatever count the trace gives.
pub const MAX_OUTPUTS: u64 = 1 << 20;

/// The alignment of `long16`, which is the most that `clSVMAlloc` must accept.
const MAX_SVM_ALIGNMENT: u64 = 128;

/// The device that calls are rewritten for.
pub struct Capabilities {
    /// What its driver says of it.
    pub device: Device,
    /// Whether the trace was recorded on the same model and driver.
    pub is_recorded: bool,
    is_same_vendor: bool,
    /// The version of OpenCL whose rules it follows: its own, which may be older than its platform's.
    version: (u8, u8),
    /// The version whose functions can be called on it.
    function_version: (u8, u8),
    has_entry_point: Box<dyn Fn(&'static Function) -> bool>,
}

impl Capabilities {
    /// `has_entry_point` tells whether the loader or the platform gives an address for a function.
    pub fn new(
        device: Device,
        recorded: Option<&Device>,
        has_entry_point: impl Fn(&'static Function) -> bool + 'static,
    ) -> Self {
        let is_recorded = recorded.is_none_or(|recorded| is_same_driver(recorded, &device));
        let is_same_vendor = recorded.is_none_or(|recorded| vendors::is_same_vendor(recorded, &device));
        let version = device_version(&device);
        // ROCm, for one, offers its platform's functions on older devices too. A trace can show that only for its
        // own vendor, and for devices that are no older than its own.
        let is_shown = is_same_vendor && recorded.is_some_and(|recorded| device_version(recorded) <= version);
        let function_version = if is_shown { platform_version(&device) } else { version };
        Self {
            device,
            is_recorded,
            is_same_vendor,
            version,
            function_version,
            has_entry_point: Box::new(has_entry_point),
        }
    }

    /// Whether the trace was recorded on a driver from the same vendor.
    pub fn is_same_vendor(&self) -> bool {
        self.is_same_vendor
    }

    /// Whether the device has the function. A loader exports functions that an older driver leaves null.
    pub fn offers(&self, function: &'static Function) -> bool {
        let is_claimed = match function.provider {
            Provider::Core(major, minor) => (major, minor) <= self.function_version,
            Provider::Extension(name) => self.device.has_extension(name),
        };
        is_claimed && (self.has_entry_point)(function)
    }

    /// One of the device's numeric limits; 0 if it states none.
    pub fn limit(&self, name: u32) -> u64 {
        self.device.info.number(name).unwrap_or(0)
    }

    /// Whether the call may have killed this very driver by asking for what it lacks. It is then made unchanged.
    pub fn may_crash_again(&self, call: &Call) -> bool {
        call.outcome.is_none() && self.is_recorded
    }
}

fn platform_version(device: &Device) -> (u8, u8) {
    version(&device.platform.text(cl::CL_PLATFORM_VERSION))
}

fn device_version(device: &Device) -> (u8, u8) {
    let of_platform = platform_version(device);
    device.info.get(cl::CL_DEVICE_VERSION).map_or(of_platform, |own| version(own).min(of_platform))
}

/// Whether two devices have one name on one platform.
pub fn is_same_model(a: &Device, b: &Device) -> bool {
    a.name() == b.name() && a.platform_name() == b.platform_name()
}

/// Whether they also have one version of the driver.
pub fn is_same_driver(a: &Device, b: &Device) -> bool {
    is_same_model(a, b) && a.driver() == b.driver()
}

/// A changed call; `None` if it needs no change.
type Changed = Result<Option<Call>, MissingFeature>;

/// The call to make in place of a recorded one; `None` if none is needed. `changes` gets what the user should know.
///
/// Without a `target`, the call is for a program that may run on any device.
pub fn rewrite<'c>(
    call: &'c Call,
    target: Option<&Capabilities>,
    changes: &mut Vec<Adaptation>,
) -> Result<Option<Cow<'c, Call>>, MissingFeature> {
    if is_unneeded(call, target) {
        let splits = call.function.action == Action::SplitDevice && call.created().next().is_some();
        changes.extend(splits.then_some(Adaptation::WholeDevice));
        return Ok(None);
    }
    let keeps_hints = target.is_some_and(|it| it.is_same_vendor && it.offers(call.function));
    if let Some(name) = hints::kernel_hint(call).filter(|_| !keeps_hints && call.succeeded()) {
        changes.push(Adaptation::KernelHint(name));
        return Ok(None);
    }
    let core = call.function.stands_for.filter(|_| target.is_none_or(|it| !it.offers(call.function)));
    if core.is_some() && call.function.takes(Key::flags_NV) {
        // It may have been refused for the flags that `clCreateBuffer` cannot be given.
        match (call.returned_error(), call.get(Key::flags_NV).number()) {
            (true, 0) => {}
            (true, _) => return Ok(None),
            (false, flags) => changes.push(Adaptation::NvBufferFlags(flags)),
        }
    }
    let mut call = core.map_or(Cow::Borrowed(call), |core| Cow::Owned(call.with_function(core)));
    // A refused call keeps its arguments, so that it is refused for the same reason.
    if !call.returned_error()
        && let Some(changed) = hints::without_memory_hints(&call, keeps_hints, changes)
    {
        call = Cow::Owned(changed);
    }
    if !call.returned_error()
        && let Some(changed) = change_arguments(&call, target, changes)?
    {
        call = Cow::Owned(changed);
    }
    let Some(target) = target else {
        let is_recent = call.function.provider == Provider::Core(3, 0) && !call.returned_error();
        return Ok(Some(fallback(&call).filter(|_| is_recent).map_or(call, Cow::Owned)));
    };
    if target.offers(call.function) {
        return Ok(Some(call));
    }
    let older = fallback(&call);
    changes.extend((older.is_some() && call.function.action == Action::Allocate).then_some(Adaptation::SvmForUsm));
    match (older.filter(|older| target.offers(older.function)), call.function.provider) {
        (Some(older), _) => Ok(Some(Cow::Owned(older))),
        _ if call.returned_error() || call.function.fails_harmlessly() => Ok(None),
        (_, Provider::Core(major, minor)) => Err(MissingFeature::Version(major, minor, call.function.name)),
        (_, Provider::Extension(name)) => Err(MissingFeature::Extension(name.into())),
    }
}

/// Whoever plays a trace holds one reference to each object, and frees memory when the app's last reference goes. A
/// call that never returned is still needed, since it may be the one that crashes.
fn is_unneeded(call: &Call, target: Option<&Capabilities>) -> bool {
    let (name, has_returned) = (|| call.get(Key::param_name).number() as u32, call.outcome.is_some());
    match (call.function.action, target) {
        _ if call.function.is_of_command_buffers() || call.function.is_interop() => true,
        (Action::Retain | Action::Release, _) | (Action::Query, None) => has_returned,
        (Action::Query, Some(_)) if name() == cl::CL_PROGRAM_BINARIES || asks_about_direct3d(name()) => true,
        // Another device's answers are its own, and some drivers exit on a query that they do not know.
        (Action::Query, Some(it)) => has_returned && (!it.is_recorded || name() == cl::CL_PROGRAM_BINARY_SIZES),
        (Action::Lookup, _) => true,
        (Action::Subscribe | Action::SplitDevice, _) => call.succeeded(),
        (Action::Free, _) => !call.function.enqueues,
        // Where SVM replaces USM, the player lists the allocations at each launch instead.
        (Action::SetExecInfo, Some(it)) => {
            !call.returned_error() && USM_EXEC_INFO.contains(&name()) && !it.offers(&f::clMemFreeINTEL)
        }
        _ => false,
    }
}

/// Whether a query of this name asks for an object's Direct3D resource, subresource, face, level or plane, or how a
/// context shares them. The plain objects of a replay have none, and a driver need not check that.
fn asks_about_direct3d(name: u32) -> bool {
    matches!(name, 0x2028..=0x202A | 0x4015 | 0x4016 | 0x401E | 0x401F | 0x402C | 0x402D)
        || matches!(name, 0x4027..=0x4029 | 0x4074 | 0x4075)
}

/// The call with arguments that the target accepts.
fn change_arguments(call: &Call, target: Option<&Capabilities>, changes: &mut Vec<Adaptation>) -> Changed {
    let predates = |version| target.is_some_and(|it| it.version < version);
    let is_other_device = || target.is_some_and(|it| !it.is_recorded);
    let svm_capabilities = || target.map_or(0, |it| it.limit(cl::CL_DEVICE_SVM_CAPABILITIES));
    let is_empty_local = || (call.get(Key::arg_size), call.get(Key::arg_value)) == (&Value::Number(0), &Value::Null);
    let marker = || call.with_function(&f::clEnqueueMarkerWithWaitList);
    Ok(Some(match call.function.action {
        Action::MakeContext => return one_device_context(call, target, changes),
        Action::MakeQueue if !target.is_some_and(|it| it.may_crash_again(call)) => return queue(call, target, changes),
        Action::Free => marker(),
        Action::Transfer(_) if is_empty_transfer(call) => marker(),
        Action::Launch if predates((2, 1)) && is_empty_launch(call) => {
            changes.push(Adaptation::EmptyLaunch);
            marker()
        }
        // PoCL, for one, exits in the deprecated `clEnqueueWaitForEvents`.
        Action::Barrier if is_other_device() => return Ok(fallback(call)),
        Action::SetArg if is_empty_local() && is_other_device() && predates((3, 1)) => {
            changes.push(Adaptation::EmptyLocalArgument);
            with(call.clone(), [(Key::arg_size, 1)])
        }
        Action::Allocate if unsupported_svm_flags(call, svm_capabilities()).next().is_some() => {
            changes.push(Adaptation::CoarseGrainedSvm);
            let fine_grain = cl::CL_MEM_SVM_FINE_GRAIN_BUFFER | cl::CL_MEM_SVM_ATOMICS;
            with(call.clone(), [(Key::flags, call.get(Key::flags).number() & !fine_grain)])
        }
        _ => return Ok(None),
    }))
}

fn with(mut call: Call, numbers: impl IntoIterator<Item = (Key, u64)>) -> Call {
    numbers.into_iter().for_each(|(key, number)| call.put(key, Value::Number(number)));
    call
}

/// Fails for a call whose meaning no rewrite can keep.
pub fn check_replayable(call: &Call) -> Result<(), Unplayable> {
    // Only a context that was refused keeps its properties.
    let is_refused_context = call.function.action == Action::MakeContext && call.returned_error();
    let holds_handle =
        || Property::all(call.get(Key::properties).numbers()).any(|it| Property::holds_app_handle(it.key));
    if call.has_external_handle() || (is_refused_context && holds_handle()) {
        return Err(Unplayable::ExternalProperty);
    }
    let is_host_pointer = call.function.action == Action::SetArg && *call.get(Key::arg_value) == Value::Present;
    if is_host_pointer && call.succeeded() { Err(Unplayable::HostPointerArgument) } else { Ok(()) }
}

/// Whether a launch succeeded with no work-items. All that is left is its place in its queue.
pub fn is_empty_launch(call: &Call) -> bool {
    let is_empty = || call.get(Key::global_work_size).numbers().iter().min().is_none_or(|size| *size == 0);
    call.function.action == Action::Launch && call.succeeded() && call.function.takes(Key::work_dim) && is_empty()
}

/// Whether a transfer succeeded without touching the device's memory. All that is left is its place in its queue.
pub fn is_empty_transfer(call: &Call) -> bool {
    let Action::Transfer(transfer) = call.function.action else { return false };
    let mut ends = [transfer.from, transfer.to].into_iter().filter_map(|end| end.holder());
    let is_host_only = ends.all(|at| matches!(call.at(at), Value::Present | Value::Null));
    call.succeeded() && (is_host_only || *call.at(transfer.extent) == Value::Number(0))
}

fn one_device_context(call: &Call, target: Option<&Capabilities>, changes: &mut Vec<Adaptation>) -> Changed {
    const EXTENSION: &str = "cl_khr_initialize_memory";
    let found = call.facts().find_map(|fact| if let Fact::Devices(ids) = fact { Some(ids.len()) } else { None });
    let count = found.unwrap_or(call.handles(Kind::Device).len());
    changes.extend((count > 1).then_some(Adaptation::OneDevice(count)));
    let mut properties = vec![cl::CL_CONTEXT_PLATFORM as u64, 1];
    // Of the other properties, only this one changes what kernels compute.
    let initialize = cl::CL_CONTEXT_MEMORY_INITIALIZE_KHR as u64;
    if let (Some(target), Some(spaces @ 1..)) = (target, call.get(Key::properties).property(initialize)) {
        if !target.device.has_extension(EXTENSION) {
            return Err(MissingFeature::Extension(EXTENSION.into()));
        }
        properties.extend([initialize, spaces]);
    }
    let mut context = with(call.with_function(&f::clCreateContext), [(Key::num_devices, 1)]);
    context.put(Key::properties, Value::Numbers(properties));
    context.put(Key::devices, Value::Objects(vec![CHOSEN_DEVICE]));
    Ok(Some(context))
}

/// An in-order queue gives one of the orders that an out-of-order queue may, and profiling and hints change no result.
fn queue(call: &Call, target: Option<&Capabilities>, changes: &mut Vec<Adaptation>) -> Changed {
    let wanted = call.queue_properties();
    if wanted & cl::CL_QUEUE_ON_DEVICE != 0 {
        let is_missing = target.is_some_and(|it| it.limit(cl::CL_DEVICE_MAX_ON_DEVICE_QUEUES) == 0);
        return if is_missing { Err(MissingFeature::DeviceQueues) } else { Ok(None) };
    }
    let dropped = target.map_or(0, |it| wanted & !it.limit(cl::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES));
    let mut pairs = call.get(Key::properties).numbers().chunks_exact(2);
    let has_hints = pairs.any(|pair| pair[0] != u64::from(cl::CL_QUEUE_PROPERTIES));
    if dropped == 0 && target.is_some_and(|it| (it.is_recorded || !has_hints) && it.offers(call.function)) {
        return Ok(None);
    }
    changes.extend((dropped != 0).then_some(Adaptation::QueueProperties(dropped)));
    changes.extend(has_hints.then_some(Adaptation::QueueHints));
    Ok(Some(with(call.with_function(&f::clCreateCommandQueue), [(Key::properties, wanted & !dropped)])))
}

/// The same call to the function that the table gives as its fallback, if that can take its arguments.
fn fallback(call: &Call) -> Option<Call> {
    let function = call.function;
    let is_expressible =
        if function.is_usm() { !call.returned_error() } else { call.get(Key::properties).numbers().len() < 2 };
    let mut older = call.with_function(function.fallback().filter(|_| is_expressible)?);
    for attribute in function.attributes {
        if let Attribute::Renames(old, new) = *attribute {
            older.put(new, call.get(old).clone());
        }
    }
    if function.takes(Key::value) {
        older.put(Key::pattern, Value::Bytes([call.get(Key::value).number() as u8][..].into()));
        older.put(Key::pattern_size, Value::Number(1));
    }
    // Each of these is set only if the fallback has such a parameter.
    let sampler =
        |key: u32, default: u32| call.get(Key::sampler_properties).property(key.into()).unwrap_or(default.into());
    let converted = [
        (Key::alignment, call.get(Key::alignment).number().min(MAX_SVM_ALIGNMENT)),
        (Key::normalized_coords, sampler(cl::CL_SAMPLER_NORMALIZED_COORDS, cl::CL_TRUE)),
        (Key::addressing_mode, sampler(cl::CL_SAMPLER_ADDRESSING_MODE, cl::CL_ADDRESS_CLAMP)),
        (Key::filter_mode, sampler(cl::CL_SAMPLER_FILTER_MODE, cl::CL_FILTER_NEAREST)),
    ];
    Some(with(older, converted))
}

/// Takes the headers out of a compile whose source now has them in place.
pub fn drop_headers(call: &mut Call) {
    let keys = [Key::num_input_headers, Key::input_headers, Key::header_include_names];
    keys.into_iter().for_each(|key| call.put(key, Value::Null));
}

/// The end of a transfer that is the app's own memory, which whoever makes the call must supply.
pub fn host_end(call: &Call, transfer: &Transfer) -> Option<Place> {
    [transfer.from, transfer.to].into_iter().find(|end| end.holder().is_some_and(|at| *call.at(at) == Value::Present))
}

/// Where a new buffer's or image's bytes lie behind `host_ptr`, and how many bytes a driver may read there.
pub fn initial_host_memory(call: &Call) -> Option<(Layout, u64)> {
    let shape = call.image_shape();
    let layout = shape.map_or_else(|| Layout::linear(0, call.get(Key::size).number()), |shape| shape.pitched())?;
    // Drivers take the last row and slice at their full pitch.
    let padding = shape.map_or(0, |shape| shape.row_pitch.saturating_add(shape.slice_pitch));
    Some((layout, layout.span().end.checked_add(padding).unwrap_or(layout.span().end)))
}

#[cfg(test)]
mod tests;
