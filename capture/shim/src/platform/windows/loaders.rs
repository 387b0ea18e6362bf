//! Hooks each OpenCL loader as it is loaded, whatever its name and its age.
//!
//! A loader is known by its exports. A driver is never hooked, since the calls that reach it are a loader's.

use super::exports::Exports;
use super::hooks::{self, Original};
use super::recorder::{self, module_path};
use crate::connection::{self, ThreadMode, contain_panic, lock};
use crate::driver::{Callee, ClFunction, LoaderTable, Route};
use crate::stubs::UnroutedStub;
use clreplay_channel::{LossCause, Request};
use clreplay_format::{Action, DISPATCH_SLOTS, Function, FunctionId, Provider, Text};
use clreplay_sandbox::is_named_as_loader;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;
use windows_sys::Win32::Foundation::{HMODULE, NTSTATUS, UNICODE_STRING};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

const LDR_DLL_NOTIFICATION_REASON_LOADED: u32 = 1;

/// The start of an `LDR_DLL_LOADED_NOTIFICATION_DATA`.
#[repr(C)]
struct LoadedDll {
    flags: u32,
    names: [*const UNICODE_STRING; 2],
    module: HMODULE,
}

type Notify = unsafe extern "system" fn(u32, *const LoadedDll, *mut c_void);

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn LdrRegisterDllNotification(flags: u32, notify: Notify, data: *mut c_void, cookie: *mut *mut c_void) -> NTSTATUS;
}

/// The address and path of each loader that has been hooked.
static HOOKED: Mutex<Vec<(usize, String)>> = Mutex::new(Vec::new());

/// The path of the newest loader in the process.
pub fn loader_path() -> Text {
    lock(&HOOKED).last().map(|(_, path)| path.as_bytes().into()).unwrap_or_default()
}

/// Hooks the loaders that the app imports, and from now on any other. Says whether it can.
///
/// # Safety
/// The process must be starting.
pub(super) unsafe fn start() -> bool {
    let (mut modules, mut used, mut cookie) = (vec![null_mut(); 4096], 0, null_mut());
    // SAFETY: the array has the size given, and the shim is never unloaded. No code of the app's has run yet.
    unsafe {
        K32EnumProcessModules(
            GetCurrentProcess(),
            modules.as_mut_ptr(),
            size_of_val(&modules[..]) as u32,
            &raw mut used,
        );
        modules.into_iter().take(used as usize / size_of::<HMODULE>()).for_each(|module| _ = examine(module));
        LdrRegisterDllNotification(0, notified, null_mut(), &raw mut cookie) == 0
    }
}

unsafe extern "system" fn notified(reason: u32, dll: *const LoadedDll, _: *mut c_void) {
    if reason == LDR_DLL_NOTIFICATION_REASON_LOADED {
        // SAFETY: Windows tells of a DLL that it has mapped and not yet started.
        contain_panic(|| unsafe { examine((*dll).module) });
    }
}

/// # Safety
/// The module must be loaded, and none of its code may be running.
unsafe fn examine(module: HMODULE) -> Option<()> {
    // SAFETY: the caller's promise.
    let exports = unsafe { Exports::of(module) }?;
    let has = |name| exports.function(name).is_some();
    let path = (has("clGetPlatformIDs") || has("clGetExtensionFunctionAddress")).then(|| module_path(module))??;
    // What is loaded within a call is a driver, or a part of one.
    if !is_named_as_loader(&path) && (ThreadMode::current().inside || is_driver(&path)) {
        if connection::CHANNEL.get().is_none() {
            recorder::send(&Request::LoadsDriver(recorder::program()));
        }
    } else if serves_shim(&exports) && lock(&HOOKED).iter().all(|(hooked, _)| *hooked != module.addr()) {
        lock(&HOOKED).push((module.addr(), path.clone()));
        // SAFETY: the caller's promise. Pinned, the loader outlives the shim's own calls to it.
        if recorder::pin(module).and_then(|_| unsafe { hook(&exports, &path) }).is_none() {
            recorder::send(&Request::Lost(recorder::program(), LossCause::Protected));
        }
    }
    Some(())
}

fn core_functions() -> impl Iterator<Item = &'static Function> {
    (0..DISPATCH_SLOTS).filter_map(|slot| Function::by_id(FunctionId(slot as u16)))
}

/// Whether it has what the shim's own calls need. A wrapper for some functions does not, and leads to a loader that does.
fn serves_shim(exports: &Exports) -> bool {
    let is_needed = |it: &&Function| {
        it.provider == Provider::Core(1, 0) && matches!(it.action, Action::Query | Action::Retain | Action::Transfer(_))
    };
    core_functions().filter(is_needed).all(|function| exports.function(function.name).is_some())
}

/// Some drivers export all that a loader does. Both have the name of the function that links them, but only a loader has
/// that of the registry key which lists the drivers.
fn is_driver(path: &str) -> bool {
    let bytes = std::fs::read(path).unwrap_or_default();
    let has = |name: &str| bytes.windows(name.len()).any(|text| text == name.as_bytes());
    has("clIcdGetPlatformIDsKHR") && !has(r"Khronos\OpenCL\Vendors")
}

/// # Safety
/// The exports must be a loader's that stays loaded, and none of its code may be running.
unsafe fn hook(exports: &Exports, path: &str) -> Option<()> {
    let found: Vec<_> =
        core_functions().filter_map(|function| Some((function, exports.function(function.name)?))).collect();
    let originals: Vec<_> = found.iter().map(|(function, address)| (*function, Original::at(*address))).collect();
    // A linker gives one address to functions with the same code. Those reach no driver, and could not be told apart.
    let is_distinct = |at: &usize| found.iter().filter(|other| other.1 == found[*at].1).count() == 1;
    let stubs = (0..found.len()).filter(is_distinct).map(|at| Some((&originals[at], UnroutedStub::take()?)));
    let stubs = stubs.collect::<Option<Vec<_>>>()?;
    // SAFETY: the caller's promise. A stub has any OpenCL function's signature, and each original has its function's name.
    unsafe {
        hooks::attach(stubs.iter().map(|((_, original), stub)| (original, stub.address() as *const ())))
            .then_some(())?;
        let find =
            |function: &Function| originals.iter().find(|it| it.0 == function).map(|it| it.1.get::<ClFunction>());
        let driver = LoaderTable::new(path.as_bytes().into(), find);
        for ((function, original), stub) in stubs {
            stub.route(Route { callee: Callee::Known(function), target: original.get(), driver });
        }
    }
    Some(())
}
