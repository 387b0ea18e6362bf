//! Defines anew libc's functions that start a program, or that may cut a process off from the recorder.

use super::libraries::SymbolScope;
use super::new_program::{Strings, before_shell, before_start, environ, strings};
use super::{keeping_errno, recorder};
use crate::connection::{self, contain_panic};
use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// A function's arguments. None of these has more.
type Words = [usize; 6];

/// Defines each function as the expression beside it, in which the two names stand for libc's own and the arguments.
macro_rules! interposing {
    ($next:ident, $words:ident; $($name:ident => $body:expr;)*) => {
        const NAMES: &[&str] = &[$(concat!(stringify!($name), "\0")),*];
        #[derive(Clone, Copy)]
        enum Libc { $(#[allow(non_camel_case_types)] $name),* }
        $(
            // A thread may be cancelled in `system`, which unwinds.
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                let ($next, $words) = (Libc::$name, [a, b, c, d, e, f]);
                // SAFETY: these are the caller's own arguments, and the expression knows their places.
                unsafe { $body }
            }
        )*
    };
}

interposing! {
    next, words;
    execv => start_with_own_variables(next, Libc::execve, words);
    execvp => start_with_own_variables(next, Libc::execvpe, words);
    execve => start(next, words, words[0] as _, 1);
    execvpe => start(next, words, words[0] as _, 1);
    fexecve => start_descriptor(next, words);
    posix_spawn => start(next, words, words[1] as _, 4);
    posix_spawnp => start(next, words, words[1] as _, 4);
    system => start_shell(next, words);
    popen => start_shell(next, words);
    unshare => isolate(next, words, words[0] as i32 & libc::CLONE_NEWNET != 0);
    setns => isolate(next, words, true);
    chroot => isolate(next, words, true);
}

static NEXT: [AtomicPtr<c_void>; NAMES.len()] = [const { AtomicPtr::new(std::ptr::null_mut()) }; NAMES.len()];

/// Looks libc's functions up ahead of their use, since that takes a lock.
pub fn find_libc_functions() {
    for (next, name) in NEXT.iter().zip(NAMES) {
        let name = CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default();
        next.store(SymbolScope::AFTER_SHIM.symbol(name), Relaxed);
    }
}

impl Libc {
    unsafe fn call(self, [a, b, c, d, e, f]: Words) -> usize {
        type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;
        if NEXT[self as usize].load(Relaxed).is_null() {
            find_libc_functions();
        }
        // SAFETY: the caller passes the function's own arguments, and every glibc has it.
        unsafe { std::mem::transmute::<*mut c_void, Function>(NEXT[self as usize].load(Relaxed))(a, b, c, d, e, f) }
    }
}

/// Runs work of the shim's so that the app notices nothing of it.
fn unnoticed<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    contain_panic(|| keeping_errno(work)).flatten()
}

/// `arguments` is the place of the program's arguments, which its variables follow.
unsafe fn start(function: Libc, mut words: Words, program: *const c_char, arguments: usize) -> usize {
    // SAFETY: the function takes these as `execve` does.
    unsafe {
        let changed = unnoticed(|| before_start(program, words[arguments] as _, words[arguments + 1] as _));
        if let Some(variables) = &changed {
            words[arguments + 1] = variables.pointers.as_ptr() as usize;
        }
        function.call(words)
    }
}

unsafe fn start_with_own_variables(function: Libc, with_variables: Libc, words: Words) -> usize {
    let [program, arguments, ..] = words;
    // SAFETY: both functions take these first.
    unsafe {
        match &unnoticed(|| before_start(program as _, arguments as _, environ)) {
            Some(variables) => with_variables.call([program, arguments, variables.pointers.as_ptr() as usize, 0, 0, 0]),
            None => function.call(words),
        }
    }
}

unsafe fn start_descriptor(function: Libc, words: Words) -> usize {
    let mut path = [0; 32];
    _ = write!(&mut path[..], "/proc/self/fd/{}", words[0] as i32);
    // SAFETY: zeros follow the path.
    unsafe { start(function, words, path.as_ptr().cast(), 1) }
}

unsafe fn start_shell(function: Libc, words: Words) -> usize {
    // SAFETY: the function takes a command first.
    unsafe {
        unnoticed(|| before_shell(words[0] as _));
        function.call(words)
    }
}

unsafe fn isolate(function: Libc, words: Words, may_lose_socket: bool) -> usize {
    if may_lose_socket && connection::channel().is_none() {
        unnoticed(|| recorder::link()?.join_early());
    }
    // SAFETY: these are the caller's own arguments.
    unsafe { function.call(words) }
}

/// Defines a function that takes a program and any number of words, to call one that takes those as an array.
/// The words that came in registers are put just below those that came on the stack.
macro_rules! with_array {
    ($($name:ident => $handler:ident;)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "pop r11", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "mov rsi, rsp", "push r11",
                "call {}", "pop r11", "add rsp, 40", "push r11", "ret", sym $handler
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "stp x30, x1, [sp, #-64]!", "stp x2, x3, [sp, #16]", "stp x4, x5, [sp, #32]", "stp x6, x7, [sp, #48]",
                "add x1, sp, #8", "bl {}", "ldr x30, [sp], #64", "ret", sym $handler
            );
        }
    )*};
}

with_array! {
    execl => execl_array;
    execlp => execlp_array;
    execle => execle_array;
}

unsafe extern "C" fn execl_array(program: usize, arguments: usize) -> usize {
    // SAFETY: these are as `execv` takes them.
    unsafe { start_with_own_variables(Libc::execv, Libc::execve, [program, arguments, 0, 0, 0, 0]) }
}

unsafe extern "C" fn execlp_array(program: usize, arguments: usize) -> usize {
    // SAFETY: these are as `execvp` takes them.
    unsafe { start_with_own_variables(Libc::execvp, Libc::execvpe, [program, arguments, 0, 0, 0, 0]) }
}

unsafe extern "C" fn execle_array(program: *const c_char, arguments: Strings) -> usize {
    // SAFETY: the variables follow the null pointer that ends the arguments.
    unsafe {
        let variables = *arguments.add(strings(arguments).count() + 1);
        start(Libc::execve, [program as usize, arguments as usize, variables as usize, 0, 0, 0], program, 1)
    }
}
