//! Asks the driver what a trace must say of devices, kernels and builds.

use crate::app_call::AppCall;
use crate::connection::{self, OwnedToken};
use crate::imported_memory;
use crate::objects::objects;
use crate::typed_handles::{AppHandle, InfoQuery};
use clreplay_channel::ShimNote;
use clreplay_format::{Action, Built, Device, Fact, KernelInfo, Key, Kind, ObjectId};
use opencl_sys as cl;

/// Describes the devices that a call is about to give the app for the first time.
#[inline]
pub fn before_return(call: &AppCall) {
    match call.function.action {
        Action::Query if call.function.takes(Key::devices) => call.made().into_iter().for_each(device_if_new),
        // A sub-device may have the address of a released one.
        Action::SplitDevice => call.made().into_iter().for_each(device),
        Action::MakeContext if call.succeeded() => {
            let devices: Vec<_> = call.made().into_iter().flat_map(AppHandle::devices).collect();
            devices.iter().copied().for_each(device_if_new);
            if call.list(Kind::Device).is_none() {
                call.token().fact(Fact::Devices(devices.into_iter().map(id).collect()));
            }
        }
        // These have facts that follow the return.
        Action::MakeKernels | Action::CloneKernel | Action::Build | Action::Compile | Action::Link => _ = call.token(),
        Action::MakeBuffer if call.arg(Key::properties) != 0 => _ = call.token(),
        Action::MakeShared => _ = call.token(),
        Action::MakeBuffer | Action::MakeImage if imported_memory::is_made_by(call) => _ = call.token(),
        Action::MakeBuffer | Action::MakeImage if call.arg(Key::host_ptr) != 0 => _ = call.token(),
        _ => {}
    }
}

/// Describes what a call made.
#[inline]
pub fn after_return(call: &AppCall) {
    match call.function.action {
        Action::MakeKernels | Action::CloneKernel => {
            call.made().into_iter().for_each(|made| call.token().fact(Fact::Kernel(kernel(made))));
        }
        Action::Build | Action::Compile | Action::Link => {
            let failures = [cl::CL_BUILD_PROGRAM_FAILURE, cl::CL_COMPILE_PROGRAM_FAILURE, cl::CL_LINK_PROGRAM_FAILURE];
            if call.succeeded() && call.arg(Key::pfn_notify) == 0 || failures.contains(&call.status.0) {
                let program = call.made().pop().or(call.handle(Kind::Program));
                build_ended(call.token(), program, &call.handles(Kind::Device).unwrap_or_default());
            }
        }
        _ => {}
    }
}

/// The recorder replaces the address with the trace's id.
fn id(handle: AppHandle) -> ObjectId {
    ObjectId(handle.word())
}

fn device_if_new(handle: AppHandle) {
    if !objects().devices.contains(&handle.word()) {
        device(handle);
    }
}

fn device(device: AppHandle) {
    const HANDLES: [u32; 2] = [cl::CL_DEVICE_PLATFORM, cl::CL_DEVICE_PARENT_DEVICE];
    const KHR: [u32; 5] = [0x1073, 0x1074, 0x1075, 0x2031, 0x12A9];
    let describe =
        |platform: AppHandle| (id(platform), platform.answers(InfoQuery::Object, cl::CL_PLATFORM_PROFILE..=0x0907));
    let (platform_id, platform) = device.parent(cl::CL_DEVICE_PLATFORM).map(describe).unwrap_or_default();
    let names = (cl::CL_DEVICE_TYPE..=0x1072).chain(KHR).chain(0x4190..=0x4194).filter(|name| !HANDLES.contains(name));
    let info = device.answers(InfoQuery::Object, names);
    connection::note(&ShimNote::Device(Box::new(Device { id: id(device), platform_id, platform, info })));
    objects().devices.insert(device.word());
}

fn kernel(kernel: AppHandle) -> KernelInfo {
    let (name, count) = (kernel.text(cl::CL_KERNEL_FUNCTION_NAME), kernel.number(cl::CL_KERNEL_NUM_ARGS).unwrap_or(0));
    let devices = kernel.parent(cl::CL_KERNEL_PROGRAM).map(AppHandle::devices).unwrap_or_default();
    let has_arg_info = devices.iter().all(|device| device.has_1_2());
    let names = (cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER..=cl::CL_KERNEL_ARG_NAME).filter(|_| has_arg_info);
    let params = (0..count).map(|index| kernel.answers(InfoQuery::KernelArg(index), names.clone())).collect();
    let names = cl::CL_KERNEL_WORK_GROUP_SIZE..=cl::CL_KERNEL_PRIVATE_MEM_SIZE;
    let limits = |device| (id(device), kernel.answers(InfoQuery::OnDevice(device), names.clone()));
    KernelInfo { id: id(kernel), name, params, limits: devices.into_iter().map(limits).collect() }
}

/// Says how a build went on each device on which it has ended. The recorder drops repeats.
pub fn build_ended(call: &OwnedToken, program: Option<AppHandle>, chosen: &[AppHandle]) {
    let Some(program) = program else { return };
    let is_chosen =
        |device: &AppHandle| chosen.is_empty() || chosen.iter().any(|chosen| chosen.word() == device.word());
    for device in program.devices().into_iter().filter(is_chosen) {
        let info =
            program.answers(InfoQuery::OnDevice(device), [cl::CL_PROGRAM_BUILD_STATUS, cl::CL_PROGRAM_BUILD_LOG]);
        let status = info.number(cl::CL_PROGRAM_BUILD_STATUS).map(|status| status as i32);
        if matches!(status, Some(cl::CL_BUILD_SUCCESS | cl::CL_BUILD_ERROR)) {
            let (succeeded, log) = (status == Some(cl::CL_BUILD_SUCCESS), info.text(cl::CL_PROGRAM_BUILD_LOG));
            call.fact(Fact::Built(Built { device: id(device), succeeded, log }));
        }
    }
}
