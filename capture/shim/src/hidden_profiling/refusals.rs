//! Measures what a driver answers when it is asked for the times of a command that it did not profile.
//!
//! Drivers differ in which mistake they name first, and some give times whether or not the queue has the flag.

use super::tables::{Refusal, Refusals, tables};
use crate::app_queue::AppQueue;
use crate::driver::word;
use crate::typed_handles::{AppHandle, InfoQuery, OwnedObject};
use clreplay_format::functions::{clCreateCommandQueue, clFlush, clGetEventProfilingInfo};
use opencl_sys as cl;
use std::time::{Duration, Instant};

const FIRST_NAME: u32 = cl::CL_PROFILING_COMMAND_QUEUED;
const TIME_SIZE: u64 = 8;
/// No driver writes this as the size of an answer.
pub const UNWRITTEN: u64 = u64::MAX;

/// How long a marker in an empty queue may take.
const MARKER_TIMEOUT: Duration = Duration::from_secs(2);

/// The answer for these arguments.
pub fn find(refusals: &Refusals, name: u32, room: u64, value: u64) -> Refusal {
    let of_name = refusals[(name.wrapping_sub(FIRST_NAME) as usize).min(refusals.len() - 1)];
    of_name[if value == 0 { 0 } else { 1 + usize::from(room >= TIME_SIZE) }]
}

/// Whether the queues of this one's device need the flag, and it can be hidden. The first use for a device measures that.
pub fn can_hide(queue: &AppQueue) -> bool {
    let known = tables().devices.get(&queue.device.word()).map(Option::is_some);
    known.unwrap_or_else(|| {
        let context = queue.handle.parent(cl::CL_QUEUE_CONTEXT);
        let Some(refusals) = context.and_then(|it| it.run_experiment(|| measure(it, queue))) else { return false };
        let needs_flag = find(&refusals, cl::CL_PROFILING_COMMAND_END, TIME_SIZE, 1).status != cl::CL_SUCCESS;
        let can_hide = needs_flag && !command_buffers_need_flag(queue.device);
        tables().devices.insert(queue.device.word(), can_hide.then_some(refusals));
        can_hide
    })
}

/// There, the flag would let the app make a command buffer that the driver should refuse.
fn command_buffers_need_flag(device: AppHandle) -> bool {
    const REQUIRED_QUEUE_PROPERTIES: u32 = 0x12AA;
    let required = device.answers(InfoQuery::Object, [REQUIRED_QUEUE_PROPERTIES]).number(REQUIRED_QUEUE_PROPERTIES);
    required.unwrap_or(0) & cl::CL_QUEUE_PROFILING_ENABLE != 0
}

fn measure(context: AppHandle, like: &AppQueue) -> Option<Refusals> {
    // SAFETY: the app's queue keeps its context and device alive. The outputs outlive each query.
    unsafe {
        let queue = OwnedObject::new(context, &clCreateCommandQueue, &[like.device.word()])?;
        let marker = AppQueue { handle: queue.0, ..*like }.marker().ok()?;
        context.driver().inject(&clFlush, &[queue.word()]);
        marker.poll_until(Instant::now() + MARKER_TIMEOUT).filter(|status| status.is_success())?;
        let mut time = 0u64;
        let value = word(&raw mut time);
        Some(std::array::from_fn(|at| {
            [(0, 0), (TIME_SIZE - 1, value), (TIME_SIZE, value)].map(|(room, value)| {
                let mut size = UNWRITTEN;
                let args = [marker.word(), u64::from(FIRST_NAME) + at as u64, room, value, word(&raw mut size)];
                let status = context.driver().inject(&clGetEventProfilingInfo, &args);
                let status = status.map_or(cl::CL_PROFILING_INFO_NOT_AVAILABLE, |status| status as i32);
                Refusal { status, size: Some(size).filter(|size| *size != UNWRITTEN) }
            })
        }))
    }
}
