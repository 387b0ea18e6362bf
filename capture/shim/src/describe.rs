//! Asks the driver what a trace must say of devices, kernels, builds and extension functions.

use crate::call::Call;
use crate::driver::{Driver, entry_at};
use crate::link::{self, Name};
use crate::route::{Callee, Route};
use crate::{app_memory, objects};
use clreplay_channel::Note;
use clreplay_format::functions::*;
use clreplay_format::{Action, Built, Device, Fact, Function, Info, KernelInfo, Key, Kind, ObjectId, Role, Text};
use opencl_sys as cl;
use std::cell::Cell;

thread_local! {
    static ASKING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the thread is putting questions that the driver may well refuse, so that its complaints mean nothing.
pub fn is_asking() -> bool {
    ASKING.get()
}

fn answers(driver: &Driver, function: &Function, about: &[u64], names: impl IntoIterator<Item = u32>) -> Info {
    ASKING.set(true);
    let info = names.into_iter().filter_map(|name| Some((name, Text(driver.info(function, about, name)?)))).collect();
    ASKING.set(false);
    Info(info)
}

/// Describes the devices that a call is about to name for the first time.
#[inline]
pub fn before_return(call: &mut Call) {
    let gives_devices = |role| matches!(role, Role::OutHandles(Kind::Device, _));
    match call.function.action {
        Action::Query | Action::SplitDevice if call.succeeded() && call.function.find(gives_devices).is_some() => {
            devices(call.driver, &call.made(), call.function.action == Action::SplitDevice);
        }
        Action::MakeContext if call.succeeded() => {
            let members = call.driver.numbers(&clGetContextInfo, &[call.result], cl::CL_CONTEXT_DEVICES);
            devices(call.driver, &members, false);
            if call.list(Kind::Device).is_none() {
                call.name().fact(Fact::Devices(members.into_iter().map(ObjectId).collect()));
            }
        }
        Action::Lookup => call.result = extension_function(call).unwrap_or(call.result),
        // These have facts that follow the return.
        Action::MakeKernels | Action::CloneKernel | Action::Build | Action::Compile | Action::Link => _ = call.name(),
        Action::MakeShared => _ = call.name(),
        Action::MakeBuffer | Action::MakeImage if call.arg(Key::host_ptr) != 0 => _ = call.name(),
        _ => {}
    }
}

/// Describes what a call made.
#[inline]
pub fn after_return(call: &Call) {
    match call.function.action {
        Action::MakeKernels | Action::CloneKernel if call.succeeded() => {
            let made = if *call.function == clCreateKernelsInProgram { call.made() } else { vec![call.result] };
            made.into_iter().for_each(|made| call.name().fact(Fact::Kernel(kernel(call.driver, made))));
        }
        Action::Build | Action::Compile | Action::Link => {
            let failures = [cl::CL_BUILD_PROGRAM_FAILURE, cl::CL_COMPILE_PROGRAM_FAILURE, cl::CL_LINK_PROGRAM_FAILURE];
            let program = if call.function.action == Action::Link { call.result } else { call.args[0] };
            if call.succeeded() && call.arg(Key::pfn_notify) == 0 || failures.contains(&call.status.0) {
                build_ended(call.driver, call.name(), program, &call.handles(Kind::Device).unwrap_or_default());
            }
        }
        _ => {}
    }
}

fn devices(driver: &Driver, devices: &[u64], are_new: bool) {
    const HANDLES: [u32; 2] = [cl::CL_DEVICE_PLATFORM, cl::CL_DEVICE_PARENT_DEVICE];
    const KHR: [u32; 5] = [0x1073, 0x1074, 0x1075, 0x2031, 0x12A9];
    for &device in devices {
        if !are_new && objects::state().devices.contains(&device) {
            continue;
        }
        let platform_id = driver.number(&clGetDeviceInfo, &[device], cl::CL_DEVICE_PLATFORM).unwrap_or(0);
        let platform = answers(driver, &clGetPlatformInfo, &[platform_id], cl::CL_PLATFORM_PROFILE..=0x0907);
        let names =
            (cl::CL_DEVICE_TYPE..=0x1072).chain(KHR).chain(0x4190..=0x4194).filter(|name| !HANDLES.contains(name));
        let info = answers(driver, &clGetDeviceInfo, &[device], names);
        let (id, platform_id) = (ObjectId(device), ObjectId(platform_id));
        link::note(&Note::Device(Box::new(Device { id, platform_id, platform, info })));
        objects::state().devices.insert(device);
    }
}

/// Whether a device's platform has the functions of OpenCL 1.2. A loader calls them in a driver that lacks them too.
pub fn has_1_2(driver: &Driver, device: u64) -> bool {
    let platform = driver.number(&clGetDeviceInfo, &[device], cl::CL_DEVICE_PLATFORM);
    let version = platform.and_then(|platform| driver.info(&clGetPlatformInfo, &[platform], cl::CL_PLATFORM_VERSION));
    !version.is_some_and(|version| version.starts_with(b"OpenCL 1.0") || version.starts_with(b"OpenCL 1.1"))
}

fn kernel(driver: &Driver, kernel: u64) -> KernelInfo {
    let name =
        Text::until_zero(&driver.info(&clGetKernelInfo, &[kernel], cl::CL_KERNEL_FUNCTION_NAME).unwrap_or_default());
    let count = driver.number(&clGetKernelInfo, &[kernel], cl::CL_KERNEL_NUM_ARGS).unwrap_or(0);
    let program = driver.number(&clGetKernelInfo, &[kernel], cl::CL_KERNEL_PROGRAM);
    let devices = program.map(|program| driver.numbers(&clGetProgramInfo, &[program], cl::CL_PROGRAM_DEVICES));
    let can_tell = devices.iter().flatten().all(|device| has_1_2(driver, *device));
    let questions = (cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER..=cl::CL_KERNEL_ARG_NAME).filter(|_| can_tell);
    let params =
        (0..count).map(|index| answers(driver, &clGetKernelArgInfo, &[kernel, index], questions.clone())).collect();
    let questions = cl::CL_KERNEL_WORK_GROUP_SIZE..=cl::CL_KERNEL_PRIVATE_MEM_SIZE;
    let limits =
        |device| (ObjectId(device), answers(driver, &clGetKernelWorkGroupInfo, &[kernel, device], questions.clone()));
    KernelInfo { id: ObjectId(kernel), name, params, limits: devices.into_iter().flatten().map(limits).collect() }
}

/// Says how a build went on each device on which it has ended. The recorder drops repeats.
pub fn build_ended(driver: &Driver, call: &Name, program: u64, chosen: &[u64]) {
    if program == 0 {
        return;
    }
    let all = driver.numbers(&clGetProgramInfo, &[program], cl::CL_PROGRAM_DEVICES);
    for device in all.into_iter().filter(|device| chosen.is_empty() || chosen.contains(device)) {
        let questions = [cl::CL_PROGRAM_BUILD_STATUS, cl::CL_PROGRAM_BUILD_LOG];
        let info = answers(driver, &clGetProgramBuildInfo, &[program, device], questions);
        if let Some(status @ (cl::CL_BUILD_SUCCESS | cl::CL_BUILD_ERROR)) =
            info.number(questions[0]).map(|word| word as i32)
        {
            let (device, succeeded) = (ObjectId(device), status == cl::CL_BUILD_SUCCESS);
            call.fact(Fact::Built(Built { device, succeeded, log: info.text(questions[1]) }));
        }
    }
}

/// The address to give the app for the extension function that it looked up.
fn extension_function(call: &Call) -> Option<u64> {
    let target = entry_at(call.result)?;
    let name = String::from_utf8_lossy(app_memory::text(call.arg(Key::func_name))?);
    let callee = match Function::by_name(&name) {
        Some(function) if function.batches && function.action != Action::Launch && has_old_command_buffers(call) => {
            Callee::WithoutProperties(function)
        }
        Some(function) => Callee::Known(function),
        None if ["clGet", "clIcd"].iter().any(|query| name.starts_with(query)) => return None,
        None => Callee::Unknown(name.into_owned()),
    };
    Some(Route { callee, target, driver: call.driver }.into_entry() as usize as u64)
}

/// Whether the platform's `cl_khr_command_buffer` is older than 0.9.5.
fn has_old_command_buffers(call: &Call) -> bool {
    let mut device = 0u64;
    let args = [call.arg(Key::platform), cl::CL_DEVICE_TYPE_ALL, 1, crate::driver::word(&raw mut device), 0];
    // SAFETY: there is room for the one device asked for.
    unsafe { Driver::inject(call.driver.entry(&clGetDeviceIDs), &[&args]) };
    let listed = answers(
        call.driver,
        &clGetDeviceInfo,
        &[device],
        (device != 0).then_some(cl::CL_DEVICE_EXTENSIONS_WITH_VERSION),
    );
    let mut extensions = listed.0.iter().flat_map(|(_, list)| list.chunks_exact(size_of::<cl::cl_name_version>()));
    let found = extensions.find(|extension| extension[4..].starts_with(b"cl_khr_command_buffer\0"));
    found
        .and_then(|extension| extension.first_chunk())
        .is_some_and(|version| u32::from_le_bytes(*version) < 9 << 12 | 5)
}
