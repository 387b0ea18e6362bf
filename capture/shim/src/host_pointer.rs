//! Finds out by experiment whether kernels work on the memory behind `CL_MEM_USE_HOST_PTR`, or on a copy of it.
//!
//! No query tells: ROCm's discrete GPUs report no unified memory, and yet use it in place. The answer only saves work.
//! Snapshots are read through the driver, so they are right in both cases, and any doubt counts as zero-copy.

use crate::app_call::AppCall;
use crate::connection::{self, ThreadMode};
use crate::driver::{checked, word};
use crate::objects::objects;
use crate::typed_handles::{AppHandle, OwnedObject};
use clreplay_format::functions::*;
use clreplay_format::{KERNEL_ACCESS, Key, Kind};
use opencl_sys as cl;

const PAGE: u64 = 4096;
/// The largest pages that Arm has.
const ALIGNMENT: u64 = 64 << 10;
/// A driver may decide by the size, so the test buffer is about as large as the app's object, up to this.
const MAX_SIZE: u64 = 16 << 20;

/// Whether the app's stores to a new object of this size may reach kernels without a map.
pub fn may_be_zero_copy(call: &AppCall, size: u64) -> bool {
    // A `full` capture takes the snapshots in any case, and a callback must not block.
    let can_help = !connection::settings().full && !ThreadMode::current().in_callback;
    let Some(context) = call.handle(Kind::Context).filter(|_| can_help) else { return true };
    let access = call.arg(Key::flags) & KERNEL_ACCESS;
    let size = size.clamp(PAGE, MAX_SIZE).next_power_of_two();
    let known = objects().live_context(context.word()).and_then(|it| it.zero_copy.get(&(access, size)).copied());
    known.unwrap_or_else(|| {
        let shares_memory = |device: AppHandle| device.number(cl::CL_DEVICE_HOST_UNIFIED_MEMORY) == Some(1);
        let may_see_stores = |device| {
            shares_memory(device)
                || context.run_experiment(|| sees_stores(context, device, access, size)) != Some(false)
        };
        let found = context.devices().into_iter().any(may_see_stores);
        objects().live_context(context.word()).map(|it| it.zero_copy.insert((access, size), found));
        found
    })
}

/// Whether a device that has used a buffer sees a later store to the memory behind it. That is aligned to a page, as
/// the drivers require that copy only some buffers.
fn sees_stores(context: AppHandle, device: AppHandle, access: u64, size: u64) -> Option<bool> {
    let mut memory = vec![0u8; (size + ALIGNMENT) as usize];
    let start = word(memory.as_mut_ptr()).next_multiple_of(ALIGNMENT);
    // SAFETY: the app holds the context, which has the device. The memory outlives the buffers and their commands.
    unsafe {
        let queue = OwnedObject::new(context, &clCreateCommandQueue, &[device.word()])?;
        let tested = OwnedObject::new(context, &clCreateBuffer, &[access | cl::CL_MEM_USE_HOST_PTR, size, start])?;
        let plain = OwnedObject::new(context, &clCreateBuffer, &[cl::CL_MEM_READ_WRITE, PAGE])?;
        let run = |function, args: &[u64]| checked(context.driver().inject(function, args)).ok();
        // A read alone could be served from the host's side.
        let first_byte_on_device = || {
            let mut byte = 0u8;
            let read = run(&clEnqueueCopyBuffer, &[queue.word(), tested.word(), plain.word(), 0, 0, PAGE])
                .and_then(|()| run(&clEnqueueReadBuffer, &[queue.word(), plain.word(), 1, 0, 1, word(&raw mut byte)]));
            run(&clFinish, &[queue.word()]).and(read).map(|()| byte)
        };
        let before = first_byte_on_device()?;
        (start as *mut u8).write_volatile(!before);
        Some(first_byte_on_device()? != before)
    }
}
