//! The shim as a stand-in for `libOpenCL.so.1`, for loaders that have no layers.
//!
//! Being preloaded, its exports come before those of any loader that the app links. Its `dlsym` catches loaders that
//! are opened later, by name or by path. The app's own loader is still loaded, and checked for symbol versions, as ever.

use super::{library_of, own_path};
use crate::driver::{Driver, Entry, Words, entry_at};
use crate::link::{self, Mode};
use crate::route::{Callee, Route, entry_point};
use clreplay_format::{DISPATCH_SLOTS, Function, Returns, Text, functions};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

pub(super) type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// Libc's `dlsym`. Sanitisers and allocators need it before anything is initialised, so this takes no lock or memory.
fn libc_dlsym() -> Dlsym {
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    const OLDEST: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    // SAFETY: both names are C strings, and every glibc has that version of that function.
    unsafe {
        if FOUND.load(Relaxed).is_null() {
            FOUND.store(libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), OLDEST.as_ptr()), Relaxed);
        }
        std::mem::transmute::<*mut c_void, Dlsym>(FOUND.load(Relaxed))
    }
}

/// A symbol as libc finds it. `RTLD_NEXT` means after the shim.
pub(super) fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the handle is a library's or a special one. The result is used so that the call is no tail call.
    std::hint::black_box(unsafe { libc_dlsym()(library, name.as_ptr()) })
}

/// Defines a function that passes its call on to the `dlsym` that `$choose` returns for the same arguments.
/// Libc's `dlsym` looks at its return address, so it must be jumped to rather than called.
macro_rules! dlsym_through {
    ($(#[$attribute:meta])* $name:ident, $choose:ident) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name(library: *mut c_void, name: *const c_char) -> *mut c_void {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "push rdi", "push rsi", "push rsi", "call {}", "pop rsi", "pop rsi", "pop rdi", "jmp rax", sym $choose
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]", "bl {}", "mov x16, x0",
                "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32", "br x16", sym $choose
            );
        }
    };
}
pub(super) use dlsym_through;

dlsym_through!(
    #[unsafe(no_mangle)]
    dlsym,
    choose_dlsym
);

fn core_function(name: &CStr) -> Option<&'static Function> {
    let name = str::from_utf8(name.to_bytes()).ok().filter(|name| name.starts_with("cl"))?;
    Function::by_name(name).filter(|function| usize::from(function.id.0) < DISPATCH_SLOTS)
}

thread_local! {
    /// The layer that a loader is about to start.
    static STARTING: Cell<*mut c_void> = const { Cell::new(std::ptr::null_mut()) };
}

/// Another layer's function of this name, if it is that layer which is starting; else null. One that calls its own
/// exports reaches the shim's instead, since those come first.
pub fn displaced(name: &CStr) -> *mut c_void {
    let found = Some(STARTING.take()).filter(|library| !library.is_null()).map(|library| symbol(library, name));
    found.filter(|found| library_of(*found) != own_path()).unwrap_or(std::ptr::null_mut())
}

unsafe extern "C" fn choose_dlsym(library: *mut c_void, name: *const c_char) -> Dlsym {
    if library == libc::RTLD_NEXT || name.is_null() {
        return libc_dlsym();
    }
    // SAFETY: `dlsym` takes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    if name.to_bytes().starts_with(b"clInitLayer") {
        STARTING.set(library);
    }
    if core_function(name).is_some() && !Mode::current().inside { find_opencl_function } else { libc_dlsym() }
}

unsafe extern "C" fn find_opencl_function(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: `dlsym` takes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    let mut found = symbol(library, name);
    if !found.is_null() && library_of(found) == own_path() {
        // An app that probes for OpenCL must find only what it would have found without the shim.
        let in_plug_in = core_function(name).filter(|_| library == libc::RTLD_DEFAULT).and_then(linked);
        found = in_plug_in.map_or_else(|| symbol(libc::RTLD_NEXT, name), |(entry, _)| entry as *mut c_void);
    }
    // Loaders look up these two in drivers, which must stay as they are.
    let is_ambiguous = [c"clGetExtensionFunctionAddress", c"clGetPlatformInfo"].contains(&name);
    let hooked = || {
        let (target, path) =
            (entry_at(found as u64)?, library_of(found).filter(|path| !is_ambiguous || is_loader(path))?);
        Some(Route { callee: Callee::Known(core_function(name)?), target, driver: driver_of(path)? }.into_entry())
    };
    hooked().map_or(found, |entry| entry as *mut c_void)
}

fn is_loader(path: &CStr) -> bool {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(b"libOpenCL"))
}

/// A handle to a library that is loaded already. It is never closed, since routes will lead into the library.
pub(super) fn pin(path: &CStr) -> Option<*mut c_void> {
    // SAFETY: the path is a C string, and nothing new is loaded.
    Some(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }).filter(|handle| !handle.is_null())
}

/// Forgets failures of the shim's own lookups, which the app would take for its own.
fn clear_error() {
    // SAFETY: it takes nothing, and its result is not used.
    unsafe { libc::dlerror() };
}

fn driver_of(path: &CStr) -> Option<&'static Driver> {
    static DRIVERS: Mutex<Vec<&'static Driver>> = Mutex::new(Vec::new());
    let known = link::lock(&DRIVERS).iter().copied().find(|driver| *driver.loader == *path.to_bytes());
    known.or_else(|| {
        let library = pin(path)?;
        let find = |function: &Function| entry_at(symbol(library, &CString::new(function.name).ok()?) as u64);
        let driver = Driver::new(path.to_bytes().into(), find);
        clear_error();
        link::lock(&DRIVERS).push(driver);
        Some(driver)
    })
}

pub(super) fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> i32 {
        // SAFETY: libc passes a valid description, and the vector given below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: the vector outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths
}

/// The path of the newest loader in the process.
pub fn loader_path() -> Text {
    loaded_libraries().iter().rfind(|path| is_loader(path)).map(|path| path.to_bytes().into()).unwrap_or_default()
}

/// The function that a call to one of the shim's exports would have reached without the shim.
fn linked(function: &Function) -> Option<(Entry, &'static CStr)> {
    let name = CString::new(function.name).ok()?;
    let defined = |library| {
        let found = symbol(library, &name);
        Some((entry_at(found as u64)?, library_of(found).filter(|path| Some(*path) != own_path())?))
    };
    // A plug-in's loader is not in the global scope. One that another library depends on beats one opened by hand.
    let found = defined(libc::RTLD_NEXT).or_else(|| {
        let in_scope = |path: &CString| {
            let library = pin(path)?;
            let found = defined(library);
            // SAFETY: this gives back the reference just taken.
            unsafe { libc::dlclose(library) };
            found.map(|found| (found, found.1 == path.as_c_str()))
        };
        loaded_libraries().iter().filter_map(in_scope).min_by_key(|(_, is_itself)| *is_itself).map(|(found, _)| found)
    });
    clear_error();
    found
}

#[inline(never)]
fn exported(function: &'static Function, route: &OnceLock<Route>, words: &Words) -> u64 {
    let resolve = || {
        let (target, path) = linked(function)?;
        let driver = driver_of(path)?;
        Some(route.get_or_init(|| Route { callee: Callee::Known(function), target, driver }))
    };
    const PLATFORM_NOT_FOUND: i32 = -1001;
    match route.get().or_else(resolve) {
        Some(route) => crate::hook::run(route, words),
        None if function.returns == Returns::Status => PLATFORM_NOT_FOUND as u64,
        None => 0,
    }
}

macro_rules! export_core_functions {
    ($($number:literal $name:ident [$provider:ident $($rest:tt)*] $params:tt -> $returns:expr => $action:expr;)*) => {
        $(export_core_functions!(@one $provider $name);)*
    };
    (@one Core $name:ident) => {
        entry_point!(#[unsafe(no_mangle)] $name |words| {
            static ROUTE: OnceLock<Route> = OnceLock::new();
            exported(&functions::$name, &ROUTE, words)
        });
    };
    (@one $extension:ident $name:ident) => {};
}

clreplay_format::with_table_of_calls!(export_core_functions);
