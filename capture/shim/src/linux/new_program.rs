//! Looks at the programs that start beneath the command, so that none leaves the capture unnoticed.
//!
//! One that makes a sandbox is started anew with the arguments that let the shim in. Of one that will be without the
//! shim, the recorder is told.

use super::libraries::SymbolScope;
use super::{keeping_errno, recorder};
use crate::connection::contain_panic;
use clreplay_channel::Request;
use clreplay_sandbox::{Adapted, ShimAccess, adapt, foresee, is_32_bit, is_launcher, makes_sandbox};
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// An array of C strings that ends with a null pointer. It may be null itself.
pub type Strings = *const *const c_char;

unsafe extern "C" {
    static environ: Strings;
}

/// # Safety
/// The array and its strings must last as long as the result is used.
unsafe fn strings<'a>(array: Strings) -> impl Iterator<Item = &'a OsStr> + Clone {
    // SAFETY: the caller's promise. Nothing past the null pointer is read.
    let string = move |index| unsafe {
        (!array.is_null() && !(*array.add(index)).is_null()).then(|| CStr::from_ptr(*array.add(index)))
    };
    (0..).map_while(string).map(|string| OsStr::from_bytes(string.to_bytes()))
}

/// Such an array, with its strings.
struct OwnedStrings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl OwnedStrings {
    fn new(words: Vec<OsString>) -> Option<Self> {
        let strings: Vec<_> =
            words.into_iter().map(|word| CString::new(word.into_vec()).ok()).collect::<Option<_>>()?;
        Some(Self {
            pointers: strings.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect(),
            _strings: strings,
        })
    }
}

/// If this process is about to make a sandbox that the shim would not get into, this starts it anew and never returns.
///
/// # Safety
/// These must be the process's own arguments.
pub unsafe fn enter_sandbox(arguments: Strings) -> Option<()> {
    // SAFETY: the caller's promise.
    let arguments = unsafe { strings(arguments) };
    let program = arguments.clone().next().filter(|program| makes_sandbox(program))?;
    // SAFETY: the kernel gives every process the path that it was started by, as a C string.
    let file = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const c_char) };
    if Path::new(OsStr::from_bytes(file.to_bytes())).file_name() != Path::new(program).file_name() {
        return None;
    }
    let (link, command) = (recorder::link()?, arguments.map(OsString::from).collect::<Vec<_>>());
    match adapt(&command, &link.folder()?, &|name| std::env::var_os(name)) {
        Adapted::Unchanged => {}
        Adapted::Advice(advice) => link.send(&Request::Advice(advice)),
        Adapted::Command(words) => {
            let words = OwnedStrings::new(words)?;
            // SAFETY: the path is a C string, and both arrays are as the call needs them.
            unsafe { libc::syscall(libc::SYS_execve, file.as_ptr(), words.pointers.as_ptr(), environ) };
        }
    }
    None
}

/// Gives the variables to start the program with, if they must change: a sandbox can be entered only from inside `bwrap`
/// or its like, and scripts often start those with `env -i`.
///
/// It may run in a signal handler or after `vfork`, so for an ordinary program it neither allocates nor locks.
///
/// # Safety
/// These must be as `execve` takes them.
unsafe fn before_start(program: *const c_char, arguments: Strings, variables: Strings) -> Option<OwnedStrings> {
    let link = recorder::link().filter(|link| link.has_folder() && !program.is_null())?;
    // SAFETY: the caller's promise.
    let (program, arguments, variables) =
        unsafe { (OsStr::from_bytes(CStr::from_ptr(program).to_bytes()), strings(arguments), strings(variables)) };
    let value = |start: &[u8]| variables.clone().find_map(|it| it.as_bytes().strip_prefix(start)).unwrap_or_default();
    let exists = |path: &CStr| std::fs::File::open(OsStr::from_bytes(path.to_bytes())).is_ok();
    let access = ShimAccess::of(value(b"LD_PRELOAD="), value(b"OPENCL_LAYERS="), exists);
    if access != ShimAccess::Preloaded && makes_sandbox(program) {
        return OwnedStrings::new(link.folder()?.added_to(variables));
    }
    if access != ShimAccess::Preloaded
        || is_launcher(program)
        || program.as_bytes().contains(&b'/') && is_32_bit(program)
    {
        let arguments: Vec<_> = arguments.skip(1).map(OsString::from).collect();
        foresee(program, &arguments, access, &link.folder()?).iter().for_each(|request| link.send(request));
    }
    None
}

/// Defines libc's functions anew, given which of their arguments is the program and which its arguments, which its
/// variables follow. One that takes no variables names the function that does.
macro_rules! starting {
    ($($name:ident: $program:literal, $arguments:literal, $with_variables:ident;)*) => {
        const NAMES: &[&str] = &[$(concat!(stringify!($name), "\0")),*];
        #[derive(Clone, Copy, PartialEq)]
        enum Start { $(#[allow(non_camel_case_types)] $name),* }
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> i32 {
                // SAFETY: these are the caller's own arguments.
                unsafe { forward(Start::$name, Start::$with_variables, [a, b, c, d, e, f], $program, $arguments) }
            }
        )*
    };
}

starting! {
    execv: 0, 1, execve;
    execvp: 0, 1, execvpe;
    execve: 0, 1, execve;
    execvpe: 0, 1, execvpe;
    posix_spawn: 1, 4, posix_spawn;
    posix_spawnp: 1, 4, posix_spawnp;
}

static NEXT: [AtomicPtr<c_void>; NAMES.len()] = [const { AtomicPtr::new(std::ptr::null_mut()) }; NAMES.len()];

/// Looks libc's functions up ahead of their use, since that takes a lock.
pub fn find_libc_functions() {
    for (next, name) in NEXT.iter().zip(NAMES) {
        next.store(
            SymbolScope::AFTER_SHIM.symbol(CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default()),
            Relaxed,
        );
    }
}

unsafe fn forward(
    mut start: Start,
    with_variables: Start,
    mut words: [usize; 6],
    program: usize,
    arguments: usize,
) -> i32 {
    if NEXT[start as usize].load(Relaxed).is_null() {
        find_libc_functions();
    }
    type LibcFunction = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> i32;
    // SAFETY: the function takes these kinds of arguments at these places, and at most six. Every glibc has it.
    unsafe {
        let variables = if start == with_variables { words[arguments + 1] as Strings } else { environ };
        let look = || before_start(words[program] as _, words[arguments] as _, variables);
        let new_variables = contain_panic(|| keeping_errno(look)).flatten();
        if let Some(variables) = &new_variables {
            (start, words[arguments + 1]) = (with_variables, variables.pointers.as_ptr() as usize);
        }
        let [a, b, c, d, e, f] = words;
        std::mem::transmute::<*mut c_void, LibcFunction>(NEXT[start as usize].load(Relaxed))(a, b, c, d, e, f)
    }
}
