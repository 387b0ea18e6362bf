//! Updates the shim's table of the app's objects at each call.
//!
//! An object leaves the table before the driver frees it, and enters after the driver has made it, so that an address
//! which another thread gets next is never mistaken for it.

use crate::app_call::AppCall;
use crate::app_memory::kernel_releases;
use crate::app_queue::AppQueue;
use crate::command::transfer_plan::CommandPlan;
use crate::command::{completion, destructors, device_times, pending, reference_counts, semaphores, stray_writes};
use crate::connection::{self, ThreadMode};
use crate::device_memory::MemoryOwner;
use crate::kernel_args::{self, KernelArg};
use crate::objects::{self, AppCommandBuffer, AppContext, AppMem, objects};
use crate::{block_sender, device_address, fingerprints, imported_memory, new_memory, platform, printf, small_reads};
use clreplay_channel::{Printf, ShimNote, is_pointer_list};
use clreplay_format::{Action, Key, Kind, Returns};
use opencl_sys::CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

#[inline]
pub fn before(call: &mut AppCall) {
    let first = call.args()[0];
    match call.function.action {
        Action::Release => release(call.first_kind(), first),
        // With a function of the app's, it is that function which frees, if it chooses to.
        Action::Free if call.arg(Key::pfn_free_func) == 0 => {
            for address in call.pointers() {
                let freed = objects().remove_allocation(address);
                call.freed.extend(freed.inspect(|owner| wait_for_readers(owner)));
            }
            completion::before_free(call);
        }
        Action::Build | Action::Compile => {
            objects().programs.remove(&first);
            let directory = std::env::current_dir().unwrap_or_default();
            connection::request(&ShimNote::Building(directory.as_os_str().as_encoded_bytes().into()));
        }
        Action::SetUserEvent => completion::before_set_user_event(first, call.arg(Key::execution_status) as i32),
        Action::Finish => call.sequence = pending::next_sequence(),
        _ => {}
    }
}

pub fn retain(kind: Option<Kind>, handle: u64) {
    match kind {
        Some(Kind::Mem) => _ = objects().mems.entry(handle).and_modify(|mem| mem.retain(handle)),
        Some(Kind::Event) => {
            reference_counts::count_app_reference(handle, 1);
            pending::is_busy().then(|| pending::change_user_events(|events| events.retain(handle)));
        }
        Some(kind @ (Kind::Context | Kind::Queue | Kind::CommandBuffer)) => {
            *objects().references.entry((kind, handle)).or_default() += 1
        }
        _ => {}
    }
}

fn release(kind: Option<Kind>, handle: u64) {
    match kind {
        Some(Kind::Mem) => {
            release_mem(handle).inspect(|owner| wait_for_readers(owner));
            destructors::before_release();
        }
        Some(Kind::Event) => {
            reference_counts::count_app_reference(handle, -1);
            pending::is_busy().then(|| pending::change_user_events(|events| events.release(handle)));
        }
        // The app is entitled to free what its finished reads wrote to.
        Some(Kind::Queue) if count_down(Kind::Queue, handle) => {
            completion::complete_ended();
            device_times::release_events(|queue| queue == handle);
        }
        Some(Kind::Context) if count_down(Kind::Context, handle) => {
            completion::complete_ended();
            fingerprints::close(handle);
            drop(small_reads::take_spaces(handle));
        }
        Some(Kind::CommandBuffer) if count_down(Kind::CommandBuffer, handle) => {
            _ = objects().command_buffers.remove(&handle)
        }
        Some(Kind::Program) => _ = objects().programs.remove(&handle),
        Some(Kind::Kernel) => _ = kernel_releases(handle).fetch_add(1, SeqCst),
        _ => {}
    }
}

/// Drops one reference, and says whether none is left.
fn count_down(kind: Kind, handle: u64) -> bool {
    let mut objects = objects();
    let is_last = objects.drop_spare_reference(kind, handle).is_none();
    if is_last {
        objects.references.remove(&(kind, handle));
    }
    is_last
}

/// Gives the owner of the object's bytes, if this was the app's last reference to the object.
fn release_mem(handle: u64) -> Option<Arc<MemoryOwner>> {
    let mut objects = objects();
    let mem = objects.mems.get_mut(&handle)?;
    mem.references = mem.references.checked_sub(1)?;
    let owner = mem.held.take_if(|_| mem.references == 0)?;
    owner.is_released.fetch_or(owner.handle == handle, SeqCst);
    objects.forget_address_unless_held(&owner);
    if Arc::strong_count(&owner) == 1 {
        objects.mems.remove(&handle);
    }
    Some(owner)
}

fn wait_for_readers(owner: &MemoryOwner) {
    // They may be waiting for this very thread if it is the driver's, but then the driver holds the object for them.
    let max_tries = if ThreadMode::current().in_callback { 1_000 } else { 100_000 };
    for _ in (0..max_tries).take_while(|_| owner.readers.load(SeqCst) > 0) {
        platform::sleep(Duration::from_micros(50));
    }
}

/// The driver has accepted an SVM or USM pointer, or a device address, as a kernel's argument.
fn pointer_arg(call: &AppCall) {
    if objects::knows_arguments() {
        let (kernel, index) = (call.arg(Key::kernel), call.arg(Key::arg_index) as u32);
        set_kernel_arg(kernel, index, KernelArg::Pointers(vec![call.arg(Key::arg_value)]));
    }
}

/// The driver has accepted these bytes as a kernel's argument.
#[inline(always)]
pub fn kernel_arg(kernel: u64, index: u32, value: &[u8]) {
    // A structure can hold no pointer until there is memory for one to point to.
    if value.len() >= 16 && objects::tracks_launches() {
        return structure_arg(kernel, index, value);
    }
    let word = value.try_into().map_or(0, u64::from_le_bytes);
    if !kernel_args::try_set_word(kernel, index, word) {
        set_kernel_arg(kernel, index, KernelArg::Word(word));
    }
}

#[inline(never)]
fn structure_arg(kernel: u64, index: u32, value: &[u8]) {
    set_kernel_arg(kernel, index, KernelArg::Pointers(block_sender::pointees_in(value).into_iter().collect()));
}

#[inline(never)]
fn set_kernel_arg(kernel: u64, index: u32, arg: KernelArg) {
    objects().kernels.entry(kernel).or_default().args.set(kernel, index, arg);
}

#[inline]
pub fn after(call: &mut AppCall) {
    if !call.succeeded() {
        return call.freed.drain(..).for_each(|owner| objects().add_allocation(owner));
    }
    let (first, result) = (call.args()[0], call.result());
    if let Returns::New(kind @ (Kind::Context | Kind::Queue | Kind::CommandBuffer)) = call.function.returns {
        objects().references.insert((kind, result), 1);
    }
    match call.function.action {
        Action::SetArg => pointer_arg(call),
        Action::MakeContext => _ = objects().contexts.insert(result, AppContext::new(call.driver())),
        Action::Subscribe if call.first_kind() == Some(Kind::Context) => {
            objects().contexts.entry(first).and_modify(|context| context.has_destructor = true);
        }
        Action::Subscribe if call.first_kind() == Some(Kind::Mem) => destructors::note_callback(),
        Action::MakeQueue | Action::SetQueueProperty => {
            let queue = call.made().pop().or(call.handle(Kind::Queue)).and_then(AppQueue::new);
            objects().queues.extend(queue.map(|queue| (queue.word(), queue)));
        }
        Action::MakeBuffer | Action::MakeImage | Action::MakeSubBuffer | Action::MakeShared | Action::MakePipe => {
            let made =
                if imported_memory::is_made_by(call) { imported_memory::mem(call) } else { new_memory::mem(call) };
            stray_writes::note_use(&made.as_ref().and_then(|mem| mem.extent()));
            made.iter().filter_map(AppMem::extent).for_each(|bytes| device_address::note_new_buffer(call, bytes));
            objects().mems.remove(&result);
            objects().mems.extend(made.map(|mem| (result, mem)));
        }
        Action::Allocate => {
            let owner = new_memory::allocation(call);
            objects().add_allocation(owner);
        }
        Action::Build | Action::Link => stray_writes::note_build(),
        Action::MakeKernels => {
            let printf = if connection::settings().full { printf::of_program(first) } else { Printf::Absent };
            call.made().into_iter().for_each(|made| _ = objects().add_kernel(made.word(), printf));
        }
        Action::CloneKernel => objects().clone_kernel(first, result),
        Action::SetExecInfo if is_pointer_list(call.arg(Key::param_name)) => {
            let pointers = call.memory.words(call.arg(Key::param_value), call.arg(Key::param_value_size) / 8);
            let kernels = &mut objects().kernels;
            kernels.entry(first).or_default().indirect.insert(call.arg(Key::param_name), pointers.unwrap_or_default());
        }
        Action::SetExecInfo if call.arg(Key::param_name) == CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL.into() => {
            let is_allowed = call.memory.bytes(call.arg(Key::param_value), 1) != Some(&[0]);
            objects().kernels.entry(first).or_default().reaches_shared_usm = is_allowed;
        }
        Action::MakeUserEvent => pending::change_user_events(|events| events.add(result)),
        _ if matches!(call.function.returns, Returns::New(Kind::Semaphore)) => {
            let is_internal = semaphores::is_internal(call);
            pending::pending().semaphores.add(result, is_internal);
        }
        _ if call.function.batches => {
            let (plan, printf) = (CommandPlan::of(call), printf::of_launch(call));
            if let Some(buffer) = objects().command_buffers.get_mut(&first) {
                buffer.printf = buffer.printf.max(printf);
                buffer.reads.extend(plan.reads);
                buffer.writes.extend(plan.writes);
            }
        }
        _ if matches!(call.function.returns, Returns::New(Kind::CommandBuffer)) => {
            let queue = call.handles(Kind::Queue).and_then(|queues| Some(queues.first()?.word())).unwrap_or(0);
            objects().command_buffers.insert(result, AppCommandBuffer { queue, ..Default::default() });
        }
        _ => {}
    }
}
