//! Passes one call to the driver, and takes over the objects that it creates.

use super::arguments::DriverArguments;
use super::objects::{Attachment, DriverObject};
use super::{Player, Result, Timer};
use crate::driver::{Handle, Word, checked, output};
use clreplay_format::functions as f;
use clreplay_format::{Access, Action, Call, Fact, Kind, ObjectId, Returns, Role, Status, Storage, Text};
use opencl_sys as cl;
use std::time::Instant;

impl Player<'_> {
    /// Makes a call that needs none of the app's memory. With `wait`, a command is complete on return.
    pub(super) fn submit(&mut self, call: &Call, wait: bool) -> Result<()> {
        // SAFETY: any access to the guard page faults.
        unsafe { self.submit_with_host(call, self.guard_page, wait) }.map(|words| self.keep_prepared(call, words))
    }

    /// Makes a call in which `host` replaces the pointer to the app's memory.
    ///
    /// # Safety
    /// `host` must be a guard page, or memory that covers what the call accesses for as long as the driver uses it.
    pub(super) unsafe fn submit_with_host(&mut self, call: &Call, host: Word, wait: bool) -> Result<DriverArguments> {
        let (function, mut arguments) = (call.function, self.arguments(call, host)?);
        let timer = self.timer.clone().filter(|_| Timer::subject(call).is_some());
        let wait = wait || timer.as_ref().is_some_and(|timer| timer.borrow().timing.waits);
        if timer.is_some() {
            let queue = self.state.queue_of(call);
            self.finish_other_queues(queue)?;
            // The first launch after a wait found the device idle in the app too.
            if let Some(queue) = queue.filter(|it| call.is_launch() && !wait && self.busy_queues.contains(it)) {
                let context = self.handle(Some(Kind::Context), self.context_of(queue))?;
                self.driver.hold_next_launch(context, self.handle(Some(Kind::Queue), queue)?);
            }
        }
        // Only a command's event tells how it ended, and when.
        let event_at = function.find(|role| role == Role::OutHandle(Kind::Event));
        let needs_event = timer.is_some() || (wait && !call.returned_error());
        event_at.filter(|_| needs_event).into_iter().for_each(|at| arguments.set_array(at, vec![0]));
        let timer = timer.map(|timer| (timer, Instant::now()));
        // SAFETY: each handle is valid, each other pointer is to memory in `arguments` or is `host`, and each count is
        // cut to fit.
        let result = self.refusal.take().unwrap_or_else(|| unsafe { self.driver.call(function, &arguments.words) })?;
        let status = match (function.returns, function.find(|role| role == Role::OutStatus)) {
            (Returns::Status, _) => result as i32,
            (_, Some(at)) => arguments.array(at)[0] as i32,
            (Returns::New(_), None) if result == 0 => cl::CL_OUT_OF_RESOURCES,
            _ => 0,
        };
        let driver = self.driver;
        // SAFETY: a word that the driver returned or wrote for a new object is one new reference, and is taken once.
        let take = move |kind, word| (word != 0).then(|| unsafe { Handle::new(driver, kind, word) });
        if let (Returns::New(kind), Some(id)) = (function.returns, call.result()) {
            take(kind, result).into_iter().for_each(|handle| self.add_object(call, id, handle));
        }
        if let Some(at) = function.find(|role| matches!(role, Role::OutHandles(Kind::Kernel, _))) {
            let kernels = arguments.array(at).iter().filter_map(|word| take(Kind::Kernel, *word));
            kernels.for_each(|kernel| self.add_kernel_by_name(call, kernel));
        }
        let event = event_at.and_then(|at| take(Kind::Event, *arguments.array(at).first()?));
        let ended = checked(status).and_then(|()| self.note_enqueued(call, event.as_ref(), wait));
        if let Some((timer, started)) = timer.filter(|_| ended.is_ok()) {
            let on_host = started.elapsed();
            timer.borrow_mut().add(call, self.bytes_moved(call), on_host, event.as_ref(), wait);
        }
        event.zip(call.event()).into_iter().for_each(|(event, id)| self.add_object(call, id, event));
        Ok(ended.map(|()| arguments)?)
    }

    /// Waits for every queue but this one, so that the next call has the device to itself.
    fn finish_other_queues(&mut self, own: Option<ObjectId>) -> Result<(), Status> {
        while let Some(&queue) = self.busy_queues.iter().find(|queue| Some(**queue) != own) {
            self.finish(queue)?;
        }
        Ok(())
    }

    /// How many bytes a transfer moves, or an unmap gives back.
    fn bytes_moved(&self, call: &Call) -> u64 {
        match call.function.action {
            Action::Transfer(_) => self.state.accesses(call).first().map_or(0, |access| access.layout.size()),
            Action::Unmap => self.state.mapping_of(call).map_or(0, |mapping| mapping.access.layout.size()),
            _ => 0,
        }
    }

    /// Makes a release that never returned in the recording. It takes a reference that the state still counts, so the
    /// player either adds one first or gives the object up.
    pub(super) fn submit_release(&mut self, call: &Call) -> Result<()> {
        let id = call.args[0].object().unwrap_or_default();
        let is_last = self.state.holders(id) == 0 && self.state.object(id).is_some_and(|it| it.references <= 1);
        std::mem::forget(self.objects.get(&id).filter(|_| !is_last).map(|object| object.handle.clone()));
        self.submit(call, false).map(|()| std::mem::forget(is_last.then(|| self.objects.remove(&id))))
    }

    fn add_object(&mut self, call: &Call, id: ObjectId, handle: Handle) {
        let attachment = match handle.kind() {
            Kind::Allocation => {
                let context = self.handle(Some(Kind::Context), call.handle(Kind::Context).unwrap_or_default());
                Attachment::Allocation { context: context.map_or(0, Handle::word), is_usm: call.function.is_usm() }
            }
            Kind::Kernel | Kind::Program if call.uses().any(|(_, parent)| self.prints(parent)) => Attachment::Prints,
            _ => Attachment::None,
        };
        self.objects.insert(id, DriverObject::new(handle, attachment));
    }

    /// Drivers list a program's kernels in different orders.
    fn add_kernel_by_name(&mut self, call: &Call, kernel: Handle) {
        let name = Text::until_zero(&kernel.info(&f::clGetKernelInfo, cl::CL_KERNEL_FUNCTION_NAME).unwrap_or_default());
        if let Some(Fact::Kernel(info)) = call.facts().find(|it| matches!(it, Fact::Kernel(info) if info.name == name))
        {
            self.add_object(call, info.id, kernel);
        }
    }

    /// Marks a command's queue as busy or, with `wait`, gives how the command ended.
    fn note_enqueued(&mut self, call: &Call, event: Option<&Handle>, wait: bool) -> Result<(), Status> {
        let Some(queue) = call.function.enqueues.then(|| self.state.queue_of(call)).flatten() else { return Ok(()) };
        if !wait {
            self.busy_queues.insert(queue);
            self.unflushed_queues.insert(queue);
            return Ok(());
        }
        let finished = self.finish(queue);
        let answer = event.and_then(|event| event.info(&f::clGetEventInfo, cl::CL_EVENT_COMMAND_EXECUTION_STATUS));
        let ended = checked(answer.and_then(|status| status.try_into().ok()).map_or(0, i32::from_le_bytes).min(0));
        finished.and(ended).map_err(|status| self.status_of_read_after(call, queue).unwrap_or(status))
    }

    /// After a kernel faults, NVIDIA's wait gives `CL_INVALID_COMMAND_QUEUE` and its event a number without a name.
    /// Only a read gives the status that apps see.
    fn status_of_read_after(&self, launch: &Call, queue: ObjectId) -> Option<Status> {
        let is_buffer = |it: &&Access| self.state.memory(it.object).is_some_and(|it| it.storage == Storage::Buffer);
        let buffer = self.state.accesses(launch).iter().find(is_buffer).filter(|_| launch.is_launch())?.object;
        let (queue, buffer, mut byte) = (self.word(None, queue).ok()?, self.word(None, buffer).ok()?, 0u8);
        // SAFETY: both handles are valid, and the read of one byte blocks.
        let read = unsafe { self.driver.run(&f::clEnqueueReadBuffer, &[queue, buffer, 1, 0, 1, output(&mut byte)]) };
        read.err().filter(|status| status.0 == cl::CL_OUT_OF_RESOURCES)
    }
}
