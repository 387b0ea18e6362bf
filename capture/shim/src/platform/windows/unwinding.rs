//! Notices an exception that leaves an OpenCL call.
//!
//! A program may catch even an access violation, as Python's `ctypes` does. Windows then unwinds the shim's frames without
//! running their destructors, so the thread would seem to be inside that call for ever, and its later calls would be lost.

use crate::connection::{self, ThreadMode, contain_panic};
use clreplay_channel::ShimNote;
use std::ffi::c_void;
use windows_sys::Win32::System::Diagnostics::Debug::EXCEPTION_RECORD;

// A frame with a handler for unwinding. It calls its second argument with its first, and keeps its third for the handler.
std::arch::global_asm!(
    ".globl clreplay_call_with_handler",
    ".seh_proc clreplay_call_with_handler",
    "clreplay_call_with_handler:",
    ".seh_handler {handler}, @unwind",
    "sub rsp, 40",
    ".seh_stackalloc 40",
    ".seh_endprologue",
    "mov [rsp + 32], r8",
    "call rdx",
    // Windows runs no handler for a return address that is an epilogue's.
    "nop",
    "add rsp, 40",
    "ret",
    ".seh_endproc",
    handler = sym on_unwind,
);

/// That frame, from its stack pointer on.
#[repr(C)]
struct Frame {
    for_callee: [u64; 4],
    outer_mode: *const ThreadMode,
}

unsafe extern "C-unwind" {
    fn clreplay_call_with_handler(
        work: *mut c_void,
        run: unsafe extern "C-unwind" fn(*mut c_void) -> u64,
        outer_mode: *const c_void,
    ) -> u64;
}

/// Does the work of a recorded call. If an exception leaves it, the recorder is told, and the thread gets this mode back.
#[inline(always)]
pub fn noticing_exceptions<F: Fn() -> u64>(outer_mode: ThreadMode, mut work: F) -> u64 {
    unsafe extern "C-unwind" fn run<F: Fn() -> u64>(work: *mut c_void) -> u64 {
        // SAFETY: it is the pointer below.
        unsafe { (*work.cast::<F>())() }
    }
    // SAFETY: both pointers outlive the call.
    unsafe { clreplay_call_with_handler((&raw mut work).cast(), run::<F>, (&raw const outer_mode).cast()) }
}

unsafe extern "system" fn on_unwind(exception: *const EXCEPTION_RECORD, frame: *const Frame) -> i32 {
    const CONTINUE_SEARCH: i32 = 1;
    // SAFETY: Windows passes the exception, and the frame whose handler this is. The stack is still whole.
    let (code, outer_mode) = unsafe { ((*exception).ExceptionCode, *(*frame).outer_mode) };
    contain_panic(|| {
        std::mem::forget(outer_mode.enter());
        connection::note(&ShimNote::Unwound(code as u32));
    });
    CONTINUE_SEARCH
}
