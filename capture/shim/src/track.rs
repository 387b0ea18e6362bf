//! Keeps the shim's picture of the app's objects in step with its calls.
//!
//! An object leaves the picture before the driver frees it, and enters after the driver has made it, so that an address
//! which another thread gets next is never mistaken for it.

use crate::call::Call;
use crate::contents::Contents;
use crate::link::{self, Name};
use crate::memory::Owner;
use crate::objects::{self, Argument, CommandBuffer, Queue, state};
use crate::{app_memory, command, describe, linux, making, printing};
use clreplay_channel::{Note, Printf, is_pointer_list};
use clreplay_format::functions::*;
use clreplay_format::{Action, Key, Kind, Returns, Role};
use opencl_sys as cl;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// `CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT`.
const DEVICE_POINTERS: u64 = 0x5002;

/// The memory object and the address that an unmap names.
pub fn unmapped(call: &Call) -> (u64, u64) {
    (call.by_role(Role::Handle(Kind::Mem)), call.by_role(Role::Handle(Kind::Mapping)) | call.by_role(Role::Pointer))
}

/// What stands for the mapping that an unmap ends.
pub fn mapping_to_end(call: &Call) -> u64 {
    let (mem, address) = unmapped(call);
    state().mapping_to_end(mem, address).map_or(address, |mapping| mapping.key)
}

#[inline]
pub fn before(call: &mut Call) {
    match (call.function.action, call.function.params.first().map(|param| param.role)) {
        (Action::Release, Some(Role::Handle(Kind::Mem))) => release_mem(call.args[0]),
        (Action::Release, Some(Role::Handle(Kind::CommandBuffer))) => {
            let buffers = &mut state().command_buffers;
            if let Some(buffer) = buffers.get_mut(&call.args[0]) {
                buffer.references -= 1;
                buffers.retain(|_, buffer| buffer.references > 0);
            }
        }
        (Action::Release, Some(Role::Handle(Kind::Program))) => _ = state().programs.remove(&call.args[0]),
        (Action::Release, Some(Role::Handle(Kind::Event))) => command::count_event(call.args[0], false),
        // The app is entitled to free what its finished reads wrote to.
        (Action::Release, Some(Role::Handle(Kind::Context))) => command::settle(None),
        (Action::Release, Some(Role::Handle(Kind::Queue))) => {
            command::settle(None);
            release_queue(call.args[0]);
        }
        // With a function of the app's, it is that function which frees, if it chooses to.
        (Action::Free, _) if call.arg(Key::pfn_free_func) == 0 => {
            let listed = app_memory::words(call.arg(Key::svm_pointers), call.arg(Key::num_svm_pointers));
            for address in listed.unwrap_or_default().into_iter().chain([call.by_role(Role::Pointer)]) {
                let freed = state().remove_allocation(address);
                call.freed.extend(freed.inspect(|owner| wait_for_onlookers(owner)));
            }
            command::before_free(call);
        }
        (Action::Build | Action::Compile, _) => {
            state().programs.remove(&call.args[0]);
            let directory = std::env::current_dir().unwrap_or_default();
            link::request(&Note::Building(directory.as_os_str().as_bytes().into()));
        }
        (Action::SetUserEvent, _) => command::open_gate(call.args[0], call.args[1] as i32),
        (Action::Finish, _) => call.mark = command::mark(),
        _ => {}
    }
}

fn release_queue(handle: u64) {
    let held = &mut state().queue_references;
    if let Some(references @ 2..) = held.remove(&handle) {
        held.insert(handle, references - 1);
    }
}

fn release_mem(handle: u64) {
    let mut state = state();
    let Some(mem) = state.mems.get_mut(&handle).filter(|mem| mem.references > 0) else { return };
    mem.references -= 1;
    if let Some(owner) = mem.held.take_if(|_| mem.references == 0) {
        if Arc::strong_count(&owner) == 1 {
            state.mems.remove(&handle);
        }
        drop(state);
        wait_for_onlookers(&owner);
    }
}

fn wait_for_onlookers(owner: &Owner) {
    // They may be waiting for this very thread if it is the driver's, but then the driver holds the object for them.
    let patience = if link::Mode::current().in_callback { 1_000 } else { 100_000 };
    for _ in (0..patience).take_while(|_| owner.onlookers.load(SeqCst) > 0) {
        linux::sleep(Duration::from_micros(50));
    }
}

#[inline]
pub fn argument(call: &Call) {
    if objects::watches_launches() && call.succeeded() {
        let argument = match (call.function.params.len(), call.args[2]) {
            (3, pointer) => Argument::Pointer(pointer),
            (_, 8) => app_memory::word(call.args[3]).map_or(Argument::Other, Argument::Word),
            (_, size @ 16..) if call.args[3] != 0 => {
                let inside = app_memory::bytes(call.args[3], size).map(Contents::pointees_in);
                Argument::Structure(inside.into_iter().flatten().collect())
            }
            _ => Argument::Other,
        };
        let (mut state, index) = (state(), usize::from(call.args[1] as u16));
        let arguments = &mut state.kernels.entry(call.args[0]).or_default().arguments;
        arguments.resize(arguments.len().max(index + 1), Argument::Other);
        arguments[index] = argument;
    }
}

#[inline]
pub fn after(call: &mut Call) {
    if !call.succeeded() {
        return call.freed.drain(..).for_each(|owner| state().add_allocation(owner));
    }
    let first = call.args[0];
    match call.function.action {
        Action::Retain => retain(call),
        Action::MakeContext => {
            state().dead_contexts.remove(&call.result);
            state().awaited_contexts.remove(&call.result);
        }
        Action::Subscribe if *call.function == clSetContextDestructorCallback => {
            _ = state().awaited_contexts.insert(first)
        }
        Action::MakeQueue => {
            queue(call, call.result);
            state().queue_references.insert(call.result, 1);
        }
        Action::SetQueueProperty => queue(call, first),
        Action::MakeBuffer | Action::MakeImage | Action::MakeSubBuffer | Action::MakeShared | Action::MakePipe => {
            let made = making::mem(call, Name::of_memory(call.result, false));
            command::note_use(&made.as_ref().and_then(|mem| mem.extent()));
            state().mems.remove(&call.result);
            state().mems.extend(made.map(|mem| (call.result, mem)));
        }
        Action::Allocate => {
            let owner = making::allocation(call, Name::of_memory(call.result, true));
            state().add_allocation(owner);
        }
        Action::MakeKernels => {
            let printf = if link::settings().full { printing::of_program(first) } else { Printf::Absent };
            for made in call.made().into_iter().chain([call.result]).filter(|made| *made != 0) {
                match printf {
                    Printf::Absent => state().kernels.remove(&made),
                    _ => state().kernels.insert(made, objects::Kernel { printf, ..Default::default() }),
                };
            }
        }
        Action::CloneKernel => {
            let mut state = state();
            let copy = state.kernels.get(&first).cloned().unwrap_or_default();
            state.kernels.insert(call.result, copy);
        }
        Action::SetExecInfo if is_pointer_list(call.arg(Key::param_name)) => {
            let pointers = app_memory::words(call.arg(Key::param_value), call.arg(Key::param_value_size) / 8);
            state()
                .kernels
                .entry(first)
                .or_default()
                .indirect
                .insert(call.arg(Key::param_name), pointers.unwrap_or_default());
        }
        Action::SetExecInfo if call.arg(Key::param_name) == DEVICE_POINTERS => {
            link::note(&Note::Lacks(
                "a kernel reaches buffers by their addresses on the device, which are not recorded".into(),
            ));
        }
        Action::MakeUserEvent => command::add_gate(call.result),
        _ if call.function.batches => {
            let (reach, printf) = (command::reach_of(call), printing::of_launch(call));
            if let Some(buffer) = state().command_buffers.get_mut(&first) {
                buffer.printf = buffer.printf.max(printf);
                buffer.reach.reads.extend(reach.reads);
                buffer.reach.writes.extend(reach.writes);
            }
        }
        _ if matches!(call.function.returns, Returns::New(Kind::CommandBuffer)) => {
            let queue = call.handles(Kind::Queue).and_then(|queues| queues.first().copied()).unwrap_or(0);
            state().command_buffers.insert(call.result, CommandBuffer { queue, references: 1, ..Default::default() });
        }
        _ => {}
    }
}

fn retain(call: &Call) {
    match call.function.params[0].role {
        Role::Handle(Kind::Mem) => {
            if let Some(mem) = state().mems.get_mut(&call.args[0]) {
                mem.references += 1;
                mem.held = mem.extent().map(|extent| extent.owner);
            }
        }
        Role::Handle(Kind::Event) => command::count_event(call.args[0], true),
        Role::Handle(Kind::Queue) => *state().queue_references.entry(call.args[0]).or_default() += 1,
        Role::Handle(Kind::CommandBuffer) => {
            state().command_buffers.entry(call.args[0]).and_modify(|buffer| buffer.references += 1);
        }
        _ => {}
    }
}

fn queue(call: &Call, handle: u64) {
    let ask = |name| call.driver.number(&clGetCommandQueueInfo, &[handle], name).unwrap_or(0);
    let (context, device) = (ask(cl::CL_QUEUE_CONTEXT), ask(cl::CL_QUEUE_DEVICE));
    let in_order = ask(cl::CL_QUEUE_PROPERTIES) & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
    let device_type = call.driver.number(&clGetDeviceInfo, &[device], cl::CL_DEVICE_TYPE).unwrap_or(0);
    let has_1_2 = describe::has_1_2(call.driver, device);
    state().queues.insert(handle, Queue { handle, context, device, in_order, device_type, has_1_2 });
}
