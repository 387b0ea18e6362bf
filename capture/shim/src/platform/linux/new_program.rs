//! Looks at the programs that start beneath the command, so that none leaves the capture unnoticed.
//!
//! One that makes a sandbox is started anew with the arguments that let the shim in. Of one that will be without the
//! shim, the recorder is told.

use super::recorder;
use clreplay_channel::{LossCause, Request};
use clreplay_sandbox::{
    Adapted, ShimAccess, adapt, foresee, is_32_bit, is_launcher, makes_sandbox, with_shim_before_opencl, without_shim,
};
use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// An array of C strings that ends with a null pointer. It may be null itself.
pub type Strings = *const *const c_char;

unsafe extern "C" {
    pub static environ: Strings;
}

/// # Safety
/// The array and its strings must last as long as the result is used.
pub unsafe fn strings<'a>(array: Strings) -> impl Iterator<Item = &'a OsStr> + Clone {
    // SAFETY: the caller's promise. Nothing past the null pointer is read.
    let string = move |index| unsafe {
        (!array.is_null() && !(*array.add(index)).is_null()).then(|| CStr::from_ptr(*array.add(index)))
    };
    (0..).map_while(string).map(|string| OsStr::from_bytes(string.to_bytes()))
}

/// Such an array, with its strings.
pub struct OwnedStrings {
    pub pointers: Vec<*const c_char>,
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
    let folder = link.folder()?;
    match adapt(&command, &folder, &|name| std::env::var_os(name)) {
        Adapted::Unchanged => {}
        Adapted::Advice(advice) => link.send(&Request::Advice(advice)),
        // Under two captures, each shim would put itself in the other's place for ever.
        Adapted::Command(_) if folder.has_inner_capture(&std::env::var_os("LD_PRELOAD").unwrap_or_default()) => {
            link.send(&Request::Lost("a sandbox under a second capture".into(), LossCause::HiddenShim));
        }
        Adapted::Command(words) => {
            let words = OwnedStrings::new(words)?;
            // SAFETY: the path is a C string, and both arrays are as the call needs them.
            unsafe { libc::syscall(libc::SYS_execve, file.as_ptr(), words.pointers.as_ptr(), environ) };
        }
    }
    None
}

const PRELOAD: &[u8] = b"LD_PRELOAD=";

/// The value that `LD_PRELOAD` must have instead, if any. ld.so prints an error about a shim that is not there, as after
/// `chroot` or once the capture has ended.
fn changed_preload<'a>(mut variables: impl Iterator<Item = &'a OsStr>, access: ShimAccess) -> Option<OsString> {
    let list = variables.find_map(|entry| entry.as_bytes().strip_prefix(PRELOAD))?;
    if access == ShimAccess::Hidden {
        Some(without_shim(OsStr::from_bytes(list)))
    } else {
        with_shim_before_opencl(list)
    }
}

fn shim_access<'a>(variables: impl Iterator<Item = &'a OsStr> + Clone) -> ShimAccess {
    let value = |start: &[u8]| variables.clone().find_map(|it| it.as_bytes().strip_prefix(start)).unwrap_or_default();
    // SAFETY: the path is a C string. Opening the file would fail in a process that has no descriptor left.
    let exists = |path: &CStr| unsafe { libc::access(path.as_ptr(), libc::F_OK) } == 0;
    ShimAccess::of(value(PRELOAD), value(b"OPENCL_LAYERS="), exists)
}

/// Gives the variables to start the program with, if they must change. A sandbox can be entered only from inside `bwrap`
/// or its like, and scripts often start those with `env -i`.
///
/// It may run in a signal handler or after `vfork`, so for an ordinary program it neither allocates nor locks.
///
/// # Safety
/// These must be as `execve` takes them.
pub unsafe fn before_start(program: *const c_char, arguments: Strings, variables: Strings) -> Option<OwnedStrings> {
    let link = recorder::link().filter(|link| link.has_folder() && !program.is_null())?;
    // SAFETY: the caller's promise.
    let (program, arguments, variables) =
        unsafe { (OsStr::from_bytes(CStr::from_ptr(program).to_bytes()), strings(arguments), strings(variables)) };
    let access = shim_access(variables.clone());
    if access != ShimAccess::Preloaded
        && makes_sandbox(program)
        && let Some(folder) = link.folder().filter(|folder| folder.0.exists())
    {
        return OwnedStrings::new(folder.added_to(variables));
    }
    if access != ShimAccess::Preloaded
        || is_launcher(program)
        || program.as_bytes().contains(&b'/') && is_32_bit(program)
    {
        let arguments: Vec<_> = arguments.skip(1).map(OsString::from).collect();
        foresee(program, &arguments, access, &link.folder()?).iter().for_each(|request| link.send(request));
    }
    let others = variables.clone().filter(|entry| !entry.as_bytes().starts_with(PRELOAD)).map(OsString::from);
    let preload = OsString::from_vec([PRELOAD, changed_preload(variables.clone(), access)?.as_bytes()].concat());
    OwnedStrings::new(others.chain([preload]).collect())
}

/// The same before `system` or `popen`. A shell that has the shim looks at its programs itself.
///
/// # Safety
/// The command must be a C string, or null.
pub unsafe fn before_shell(command: *const c_char) -> Option<()> {
    let link = recorder::link().filter(|link| link.has_folder() && !command.is_null())?;
    // SAFETY: the caller's promise.
    let (command, variables) = unsafe { (CStr::from_ptr(command), strings(environ)) };
    let access = shim_access(variables.clone());
    if access == ShimAccess::Preloaded {
        return None;
    }
    let first_word = command.to_bytes().trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    let foreseen = foresee(OsStr::from_bytes(first_word), &[], access, &link.folder()?);
    foreseen.iter().chain([&Request::StartsWithoutShim]).for_each(|request| link.send(request));
    let preload = changed_preload(variables, access)?;
    // SAFETY: the variable exists, so glibc replaces one pointer and frees nothing that another thread may be reading.
    unsafe { std::env::set_var("LD_PRELOAD", preload) };
    None
}
