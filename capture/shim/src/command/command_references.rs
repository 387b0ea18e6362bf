//! Measures which references a driver takes for a command, on objects of the shim's own.
//!
//! OpenCL leaves that open. Intel's CPU runtime reports none of its own, while PoCL and rusticl count them with the app's.

use crate::driver::{checked, word};
use crate::objects::{CommandReferences, objects};
use crate::typed_handles::{AppHandle, OwnedEvent, OwnedObject, SharedEvent};
use clreplay_format::functions::*;
use opencl_sys as cl;

/// The answer for a context. It is measured once, if the thread `may_block`.
pub fn of_context(context: AppHandle, may_block: bool) -> Option<CommandReferences> {
    let known = objects().contexts.get(&context.word())?.command_references;
    known.or_else(|| {
        let measured = may_block.then(|| context.run_experiment(|| measure(context)))??;
        objects().contexts.get_mut(&context.word())?.command_references = Some(measured);
        Some(measured)
    })
}

/// Whether a count is higher after `work` than before, as 0 or 1.
fn rise<T>(count: impl Fn() -> Option<u64>, work: impl FnOnce() -> Option<T>) -> Option<(i64, T)> {
    let (before, made) = (count()?, work()?);
    Some(((count()? > before).into(), made))
}

/// The commands wait behind a user event, so the counts hold still.
fn measure(context: AppHandle) -> Option<CommandReferences> {
    let (driver, device) = (context.driver(), context.devices().into_iter().next()?);
    let of_context = || context.number(cl::CL_CONTEXT_REFERENCE_COUNT);
    let of_event = |event: AppHandle| event.number(cl::CL_EVENT_REFERENCE_COUNT);
    let mut destination = 0u64;
    // SAFETY: the context is live and has the device. The destination outlives the reads, which are waited for.
    unsafe {
        let (context_of_queue, queue) =
            rise(of_context, || OwnedObject::new(context, &clCreateCommandQueue, &[device.word()]))?;
        let (context_of_buffer, buffer) =
            rise(of_context, || OwnedObject::new(context, &clCreateBuffer, &[cl::CL_MEM_READ_WRITE, 8]))?;
        let user_event = OwnedObject::new(context, &clCreateUserEvent, &[])?;
        let (to, wait_list) = (word(&raw mut destination), [user_event.word()]);
        let read = || -> Option<SharedEvent> {
            let mut event = 0;
            let args = [queue.word(), buffer.word(), 0, 0, 8, to, 1, word(&wait_list), word(&raw mut event)];
            checked(driver.inject(&clEnqueueReadBuffer, &args)).ok().map(|()| OwnedEvent::adopt(driver, event))
        };
        let counts = || {
            let [of_queue, of_mem] = [(&queue, cl::CL_QUEUE_REFERENCE_COUNT), (&buffer, cl::CL_MEM_REFERENCE_COUNT)];
            let own = [of_queue, of_mem].map(|(object, name)| object.0.number(name));
            [of_context(), own[0], own[1], of_event(user_event.0)]
        };
        let (before, first, after) = (counts(), read(), counts());
        let [context, queue_count, mem, awaited_event] = std::array::from_fn(|at| (after[at] > before[at]).into());
        // The second read takes the first one's place as the buffer's last command.
        let of_first = || of_event(first.as_ref()?.handle());
        let (as_last, _second, as_replaced) = (of_first(), read(), of_first());
        driver.inject(&clSetUserEventStatus, &[user_event.word(), cl::CL_COMPLETE as u64]);
        driver.inject(&clFinish, &[queue.word()]);
        Some(CommandReferences {
            context,
            queue: queue_count,
            mem,
            awaited_event,
            context_of_buffer,
            context_of_queue,
            keeps_last_event: as_replaced? < as_last?,
        })
    }
}
