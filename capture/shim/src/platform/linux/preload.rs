//! The shim as a preloaded replacement for `libOpenCL.so.1`, for loaders that have no layers.
//!
//! Being preloaded, its exports come before those of any loader that the app links. Its `dlsym` catches loaders that
//! are opened later, by name or by path. The app's own loader is still loaded, and checked for symbol versions, as ever.

use super::libraries::{self, Dlsym, SymbolScope, dlsym_through, is_named, libc_dlsym, own_path, path_of};
use crate::connection::{self, ThreadMode, contain_panic};
use crate::driver::{ArgWords, Callee, ClFunction, LoaderTable, Route, function_at};
use crate::stubs::{self, entry_point};
use clreplay_format::{DISPATCH_SLOTS, Function, Returns, Text, functions};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{Mutex, OnceLock};

dlsym_through! { #[unsafe(no_mangle)] dlsym, choose_dlsym }

fn core_function(name: &CStr) -> Option<&'static Function> {
    let name = str::from_utf8(name.to_bytes()).ok().filter(|name| name.starts_with("cl"))?;
    Function::by_name(name)
        .filter(|function| usize::from(function.id.0) < DISPATCH_SLOTS || **function == functions::clImportMemoryARM)
}

thread_local! {
    /// The layer that a loader is about to start.
    static STARTING: Cell<Option<SymbolScope>> = const { Cell::new(None) };
}

/// Another layer's function of this name, if it is that layer which is starting. One that calls its own exports reaches
/// the shim's instead, since those come first.
pub fn other_layers_function(name: &CStr) -> Option<*mut c_void> {
    Some(STARTING.take()?.symbol(name)).filter(|found| !found.is_null() && path_of(*found) != own_path())
}

unsafe extern "C" fn choose_dlsym(library: *mut c_void, name: *const c_char) -> Dlsym {
    let is_for_opencl = || {
        // SAFETY: these are `dlsym`'s arguments. A loader starts a layer before it could close it.
        let (library, name) = unsafe { (SymbolScope::new(library), CStr::from_ptr(name)) };
        if name.to_bytes().starts_with(b"clInitLayer") && library.is_library() {
            STARTING.set(Some(library));
        }
        core_function(name).is_some() && !ThreadMode::current().inside
    };
    let is_ours = library != libc::RTLD_NEXT && !name.is_null() && contain_panic(is_for_opencl) == Some(true);
    if is_ours { opencl_dlsym } else { libc_dlsym() }
}

unsafe extern "C" fn opencl_dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are `dlsym`'s arguments.
    let (library, name) = unsafe { (SymbolScope::new(library), CStr::from_ptr(name)) };
    let found = library.symbol(name);
    contain_panic(|| stub_for(&library, name, found)).unwrap_or(found)
}

/// What to give the app for an OpenCL function that libc found at this address.
fn stub_for(library: &SymbolScope, name: &CStr, mut found: *mut c_void) -> *mut c_void {
    if !found.is_null() && path_of(found) == own_path() {
        // An app that probes for OpenCL must find only what it would have found without the shim.
        let in_plug_in = core_function(name).filter(|_| !library.is_library()).and_then(linked);
        found = in_plug_in.map_or_else(|| SymbolScope::AFTER_SHIM.symbol(name), |(target, _)| target as *mut c_void);
    }
    // Loaders look up these two in drivers, which must stay as they are.
    let is_ambiguous = [c"clGetExtensionFunctionAddress", c"clGetPlatformInfo"].contains(&name);
    let stub = || {
        let (target, path) = (function_at(found as u64)?, path_of(found).filter(|it| !is_ambiguous || is_loader(it))?);
        Some(stubs::for_route(Route { callee: Callee::Known(core_function(name)?), target, driver: driver_of(&path)? }))
    };
    stub().map_or(found, |stub| stub as *mut c_void)
}

fn is_loader(path: &CStr) -> bool {
    is_named(path, "libOpenCL")
}

/// Forgets failures of the shim's own lookups, which the app would take for its own.
fn clear_error() {
    // SAFETY: it takes nothing, and its result is not used.
    unsafe { libc::dlerror() };
}

fn driver_of(path: &CStr) -> Option<&'static LoaderTable> {
    static DRIVERS: Mutex<Vec<&'static LoaderTable>> = Mutex::new(Vec::new());
    let known = connection::lock(&DRIVERS).iter().copied().find(|driver| *driver.loader == *path.to_bytes());
    known.or_else(|| {
        let library = SymbolScope::pin(path)?;
        let find = |function: &Function| function_at(library.symbol(&CString::new(function.name).ok()?) as u64);
        // SAFETY: each function is looked up by its name, in a library that stays loaded.
        let driver = unsafe { LoaderTable::new(path.to_bytes().into(), find) };
        clear_error();
        connection::lock(&DRIVERS).push(driver);
        Some(driver)
    })
}

/// The path of the newest loader in the process.
pub fn loader_path() -> Text {
    libraries::loaded().iter().rfind(|it| is_loader(&it.0)).map(|it| it.0.to_bytes().into()).unwrap_or_default()
}

/// The function that a call to one of the shim's exports would have reached without the shim, and its library.
fn linked(function: &Function) -> Option<(ClFunction, CString)> {
    let name = CString::new(function.name).ok()?;
    let defined = |library: &SymbolScope| {
        let found = library.symbol(&name);
        Some((function_at(found as u64)?, path_of(found).filter(|path| Some(path) != own_path().as_ref())?))
    };
    // A plug-in's loader is not in the global scope. One that another library depends on beats one opened by hand.
    let found = defined(&SymbolScope::AFTER_SHIM).or_else(|| {
        let in_scope =
            |(path, _): (CString, _)| SymbolScope::hold(&path, defined).map(|found| (found.1 == path, found));
        libraries::loaded().into_iter().filter_map(in_scope).min_by_key(|(is_itself, _)| *is_itself).map(|it| it.1)
    });
    clear_error();
    found
}

/// # Safety
/// The words must be the app's arguments to the function.
#[inline(never)]
unsafe fn exported(function: &'static Function, route: &OnceLock<Route>, words: &ArgWords) -> u64 {
    let resolve = || {
        let (target, path) = linked(function)?;
        let driver = driver_of(&path)?;
        Some(route.get_or_init(|| Route { callee: Callee::Known(function), target, driver }))
    };
    const PLATFORM_NOT_FOUND: i32 = -1001;
    // SAFETY: the caller's promise.
    unsafe {
        match route.get().or_else(|| contain_panic(resolve)?) {
            Some(route) => stubs::dispatch(route, words),
            None => match contain_panic(|| linked(function)).flatten() {
                Some((target, _)) => crate::driver::invoke(target, words),
                None if function.returns == Returns::Status => PLATFORM_NOT_FOUND as u64,
                None => 0,
            },
        }
    }
}

macro_rules! export_core_functions {
    ($($number:literal $name:ident [$provider:ident $($rest:tt)*] $params:tt -> $returns:expr => $action:expr;)*) => {
        $(export_core_functions!(@one $provider $name);)*
    };
    (@one Core $name:ident) => {
        entry_point!(#[unsafe(no_mangle)] $name |words| {
            static ROUTE: OnceLock<Route> = OnceLock::new();
            // SAFETY: the app called the export as the function of that name.
            unsafe { exported(&functions::$name, &ROUTE, words) }
        });
    };
    // Arm's `libOpenCL.so` exports this too, and FFmpeg links to it.
    (@one Extension clImportMemoryARM) => {
        export_core_functions!(@one Core clImportMemoryARM);
    };
    (@one $extension:ident $name:ident) => {};
}

clreplay_format::with_table_of_calls!(export_core_functions);
