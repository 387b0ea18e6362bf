//! Makes a function pointer of the shim's for each one of a loader's or a driver's.
//!
//! Every OpenCL parameter is an integer or a pointer, and the caller removes what it pushed. So one signature of
//! sixteen words serves for all functions, known or not: the words that a function lacks are arbitrary and unused.

use crate::app_memory::AppMemory;
use crate::command::{device_times, last_launch};
use crate::connection::{self, contain_panic};
use crate::driver::{self, ArgWords, Callee, ClFunction, Route, function_at, word};
use crate::typed_handles::{AppHandle, InfoQuery};
use crate::{hidden_profiling, hook, platform, process_exit};
use clreplay_format::{Action, Function, Key, Kind, functions::clGetDeviceIDs};
use opencl_sys as cl;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const CAPACITY: usize = 1024;
static ROUTES: [OnceLock<Route>; CAPACITY] = [const { OnceLock::new() }; CAPACITY];
static USED: AtomicUsize = AtomicUsize::new(0);

/// Defines a C function that passes its words to an expression.
macro_rules! entry_point {
    ($(#[$attribute:meta])* $name:ident $(<$index:ident>)? |$words:ident| $body:expr) => {
        $(#[$attribute])*
        unsafe extern "C-unwind" fn $name $(<const $index: usize>)? (
            a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64,
            i: u64, j: u64, k: u64, l: u64, m: u64, n: u64, o: u64, p: u64,
        ) -> u64 {
            let $words = &[a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p];
            $body
        }
    };
}
#[allow(unused_imports, reason = "only Linux has more entry points")]
pub(crate) use entry_point;

entry_point!(stub<INDEX> |words| {
    // SAFETY: the app called the stub as the function that it replaces.
    unsafe { dispatch(route(INDEX), words) }
});

#[inline(never)]
fn route(index: usize) -> &'static Route {
    ROUTES[index % CAPACITY].wait()
}

macro_rules! stubs {
    ($($high:literal)*) => { [$(stubs!(@row $high: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
        16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)),*] };
    (@row $high:literal: $($low:literal)*) => { [$(stub::<{ $high * 32 + $low }>),*] };
}

static STUBS: [[ClFunction; 32]; CAPACITY / 32] =
    stubs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

/// A function pointer that takes this route; the same one each time.
pub fn for_route(new: Route) -> ClFunction {
    let same = |route: &Route| route.target as usize == new.target as usize && route.callee == new.callee;
    let known = ROUTES.iter().take(USED.load(SeqCst)).position(|route| route.get().is_some_and(same));
    let Some(stub) = known.map(UnroutedStub).or_else(UnroutedStub::take) else {
        connection::channel().inspect(|channel| channel.report_loss());
        return new.target;
    };
    stub.route(new)
}

/// A stub whose address is needed before its route is known. A call to it waits until then.
pub struct UnroutedStub(usize);

impl UnroutedStub {
    /// `None` if all are in use.
    pub fn take() -> Option<Self> {
        Some(USED.fetch_add(1, SeqCst)).filter(|index| *index < CAPACITY).map(Self)
    }

    pub fn address(&self) -> ClFunction {
        STUBS[self.0 / 32][self.0 % 32]
    }

    pub fn route(self, route: Route) -> ClFunction {
        ROUTES[self.0].get_or_init(|| route);
        self.address()
    }
}

/// Runs a call of the app's, and records it unless that is being done already.
///
/// # Safety
/// The words must be the app's arguments to the route's function.
#[inline(never)]
pub unsafe fn dispatch(route: &Route, words: &ArgWords) -> u64 {
    let recording =
        contain_panic(|| connection::begin_call(platform::join_recorder()?, &route.driver.loader)).flatten();
    // SAFETY: the caller's promise.
    unsafe {
        match &recording {
            None => {
                contain_panic(last_launch::before_unrecorded_call);
                if !hidden_profiling::outlasts_recording() {
                    return driver::invoke(route.target, words);
                }
                contain_panic(device_times::abandon);
                with_stub(route, words, || hidden_profiling::invoke_unrecorded(route, words))
            }
            Some(_) if platform::are_other_threads_ended() => process_exit::run(route, words),
            Some(outer) => {
                platform::noticing_exceptions(outer.0, || with_stub(route, words, || hook::run(route, words)))
            }
        }
    }
}

/// Runs a call. If it looks up a function, the app gets a stub for that.
///
/// # Safety
/// As for [`dispatch`].
#[inline(always)]
unsafe fn with_stub(route: &Route, words: &ArgWords, run: impl FnOnce() -> u64) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match route.callee {
            Callee::Known(lookup) if matches!(lookup.action, Action::Lookup) => {
                let found = run();
                contain_panic(|| for_extension(route, lookup, words, function_at(found)?)).flatten().unwrap_or(found)
            }
            _ => run(),
        }
    }
}

/// The address to give the app for the extension function that it looked up, with these arguments.
unsafe fn for_extension(route: &Route, lookup: &Function, words: &ArgWords, target: ClFunction) -> Option<u64> {
    let (arg, driver) = (|name| lookup.position_of(name).map_or(0, |at| words[at.index()]), route.driver);
    let name = String::from_utf8_lossy(AppMemory::default().text(arg(Key::func_name))?).into_owned();
    // SAFETY: the driver has just accepted the platform, and there is room for the one device asked for.
    let device = || unsafe {
        let mut device = 0;
        driver.inject(&clGetDeviceIDs, &[arg(Key::platform), cl::CL_DEVICE_TYPE_ALL, 1, word(&raw mut device)]);
        AppHandle::new(driver, Kind::Device, device)
    };
    let callee = match Function::by_name(&name) {
        Some(function)
            if function.batches
                && function.action != Action::Launch
                && device().is_some_and(has_old_command_buffers) =>
        {
            Callee::WithoutProperties(function)
        }
        Some(function) => Callee::Known(function),
        None if ["clGet", "clIcd"].iter().any(|query| name.starts_with(query)) => return None,
        None => Callee::Unknown(name),
    };
    Some(for_route(Route { callee, target, driver }) as usize as u64)
}

/// Whether a device's `cl_khr_command_buffer` is older than 0.9.5.
fn has_old_command_buffers(device: AppHandle) -> bool {
    let listed = device.answers(InfoQuery::Object, [cl::CL_DEVICE_EXTENSIONS_WITH_VERSION]);
    let extensions = listed.0.iter().flat_map(|(_, list)| list.chunks_exact(size_of::<cl::cl_name_version>()));
    let mut versions = extensions.filter_map(<[u8]>::split_first_chunk);
    versions.any(|(version, name)| {
        name.starts_with(b"cl_khr_command_buffer\0") && u32::from_le_bytes(*version) < 9 << 12 | 5
    })
}
