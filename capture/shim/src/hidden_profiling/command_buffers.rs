//! Keeps a command buffer from running on a queue that it fits only because of the hidden flag.

use super::tables::tables;
use crate::app_memory::AppMemory;
use crate::connection::ThreadMode;
use crate::driver::{self, ArgWords, Route, function_at, word};
use crate::typed_handles::{AppHandle, OwnedObject};
use clreplay_format::functions::*;
use clreplay_format::{Function, Kind};
use opencl_sys as cl;
use std::ffi::CString;

const INCOMPATIBLE_QUEUE: i32 = -1140;

/// The list of queues that is the first two arguments, each with whether its profiling is hidden.
fn listed_queues(words: &ArgWords) -> Vec<(u64, bool)> {
    let queues = AppMemory::default().words(words[1], u64::from(words[0] as u32)).unwrap_or_default();
    let tables = tables();
    queues.into_iter().map(|queue| (queue, tables.hidden_on(queue).is_some())).collect()
}

/// Notes the command buffer that a call has made, if any.
pub fn note_new(function: &Function, words: &ArgWords, result: u64) {
    if function.id == clCreateCommandBufferKHR.id && result != 0 {
        let queues = listed_queues(words);
        tables().command_buffers.insert(result, queues);
    }
}

/// Answers a `clEnqueueCommandBufferKHR` that the driver would refuse, since only one of two queues has profiling.
///
/// # Safety
/// The words must be the app's arguments to the route's function, which must be that one.
pub unsafe fn refuse_other_queue(route: &Route, words: &ArgWords) -> Option<u64> {
    let made_for = tables().command_buffers.get(&words[2]).filter(|it| it.len() == words[0] as u32 as usize)?.clone();
    let mut pairs = made_for.into_iter().zip(listed_queues(words));
    let ((first, is_hidden), (second, _)) = pairs.find(|(made_for, listed)| made_for.1 != listed.1)?;
    let _quiet = ThreadMode::expecting_errors();
    // SAFETY: the command buffer keeps the first queue alive, and the app is passing the second to the driver.
    unsafe {
        let own = AppHandle::new(route.driver, Kind::Queue, if is_hidden { second } else { first })?;
        let has_flag = own.number(cl::CL_QUEUE_PROPERTIES)? & cl::CL_QUEUE_PROFILING_ENABLE != 0;
        let flags = if is_hidden { [0, cl::CL_QUEUE_PROFILING_ENABLE] } else { [cl::CL_QUEUE_PROFILING_ENABLE, 0] };
        let context = own.parent(cl::CL_QUEUE_CONTEXT).filter(|_| has_flag)?;
        let status = context.run_experiment(|| try_queues(route, context, own, flags));
        status.filter(|status| *status as i32 == INCOMPATIBLE_QUEUE)
    }
}

/// Whether the flags must match depends on the driver. This gives its status for an empty command buffer that is made for
/// a queue with the first properties, and enqueued on one with the second.
unsafe fn try_queues(route: &Route, context: AppHandle, like: AppHandle, properties: [u64; 2]) -> Option<u64> {
    let device = like.parent(cl::CL_QUEUE_DEVICE)?;
    let platform = device.parent(cl::CL_DEVICE_PLATFORM)?;
    // SAFETY: each function is found by its name, and gets objects that are made here.
    unsafe {
        let call = |function: &Function, args: &[u64]| {
            let name = CString::new(function.name).ok()?;
            let found =
                route.driver.inject(&clGetExtensionFunctionAddressForPlatform, &[platform.word(), word(name.as_ptr())]);
            driver::inject(function_at(found?), [args])
        };
        let [first, second] =
            properties.map(|it| OwnedObject::new(context, &clCreateCommandQueue, &[device.word(), it]));
        let queues = [first.as_ref()?.word(), second.as_ref()?.word()];
        let commands = call(&clCreateCommandBufferKHR, &[1, word(&queues[0])]).filter(|made| *made != 0)?;
        call(&clFinalizeCommandBufferKHR, &[commands]);
        let status = call(&clEnqueueCommandBufferKHR, &[1, word(&queues[1]), commands]);
        route.driver.inject(&clFinish, &[queues[1]]);
        call(&clReleaseCommandBufferKHR, &[commands]);
        status
    }
}
