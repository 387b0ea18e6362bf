//! The Windows calls behind the shim's threads. Its modules hold the rest of what is tied to Windows.

mod cache_redirect;
pub mod driver_output;
mod exports;
pub mod futex;
mod hooks;
mod joining;
mod loaders;
mod memory;
pub mod memory_copy;
mod new_program;
mod process;
pub mod recorder;
mod unwinding;
mod variables;

pub use joining::{join_recorder, restore_layer_list};
pub use loaders::loader_path;
pub use memory::{copy_memory, is_mapped, is_on_stack, is_readable, physical_memory};
pub use std::thread::sleep;
pub use unwinding::noticing_exceptions;

use clreplay_channel::Sender;
use std::ffi::{CStr, c_void};
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;
use windows_sys::Win32::Foundation::WAIT_OBJECT_0;
use windows_sys::Win32::System::Threading::{GetCurrentThreadId, OpenThread, THREAD_SYNCHRONIZE, WaitForSingleObject};

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// Whether the process's exit has ended its other threads, in whatever they were doing.
#[inline]
pub fn are_other_threads_ended() -> bool {
    RtlDllShutdownInProgress() != 0
}

/// Starts a thread. If it cannot, the work is dropped.
pub fn spawn_without_signals(work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    std::thread::Builder::new().name("clreplay".into()).stack_size(8 << 20).spawn(work).ok()
}

/// Leaves a thread that has no more work to end by itself. No thread starts or ends while a DLL does, and that DLL may be
/// the one that made the call.
pub fn join(thread: JoinHandle<()>) {
    drop(thread);
}

/// The cores on which a thread that this one starts may run.
pub fn cores_for_threads() -> usize {
    std::thread::available_parallelism().map_or(0, usize::from)
}

/// Frees this thread's new sender once the thread has ended.
///
/// A DLL may call OpenCL after any handler for a thread's exit has run, so the next new thread does it instead.
pub fn release_at_thread_exit(sender: *mut Sender, _: extern "C" fn(*mut c_void)) {
    static SENDERS: Mutex<Vec<(OwnedHandle, usize)>> = Mutex::new(Vec::new());
    let mut senders = SENDERS.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the handles are open, or new. Each sender is a leaked box, to which only its thread had a reference.
    unsafe {
        let ended =
            senders.extract_if(.., |(thread, _)| WaitForSingleObject(thread.as_raw_handle(), 0) == WAIT_OBJECT_0);
        ended.for_each(|(_, sender)| Box::from_raw(sender as *mut Sender).release());
        let thread = HandleOrNull::from_raw_handle(OpenThread(THREAD_SYNCHRONIZE, 0, GetCurrentThreadId()));
        senders.extend(thread.try_into().map(|thread| (thread, sender as usize)));
    }
}

/// Each DLL has its own exports, so another layer never reaches the shim's.
pub fn other_layers_function(_: &CStr) -> Option<*mut c_void> {
    None
}
