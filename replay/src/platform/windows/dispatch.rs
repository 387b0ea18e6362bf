//! Passes calls to one driver as a loader does, by the rules of `cl_khr_icd`.
//!
//! Nothing keeps Windows' loader from loading every registered driver, and one that crashes would take the others with
//! it. So a worker does without the loader, and also needs none to be installed.

use super::libraries::open_library;
use crate::platform::types::DispatchTable;
use clreplay_format::{Function, FunctionId, Kind, MAX_PARAMS, Provider, Returns, Role, functions as f};
use opencl_sys as cl;
use std::ffi::c_char;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

type Word = usize;
type Words = [Word; MAX_PARAMS];
#[rustfmt::skip]
type AnyFunction = unsafe extern "C" fn(
    Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
) -> Word;
type GetAddress = unsafe extern "C" fn(*const c_char) -> Word;
type GetPlatforms = unsafe extern "C" fn(u32, *mut Word, *mut u32) -> i32;

static LIBRARY: OnceLock<PathBuf> = OnceLock::new();

/// It is loaded by the first call, so that the worker counts as being in the driver meanwhile.
static DRIVER: LazyLock<Option<Icd>> = LazyLock::new(|| Icd::load(LIBRARY.get()?));

struct Icd {
    get_address: GetAddress,
    /// At least one.
    platforms: Vec<Word>,
}

/// The functions that reach this driver without the loader. If it cannot be loaded, they list no platform.
pub(crate) fn load_alone(driver: &Path) -> Option<DispatchTable> {
    macro_rules! by_slot {
        ($($tens:literal)*) => { [$(by_slot!(@ten $tens: 0 1 2 3 4 5 6 7 8 9)),*] };
        (@ten $tens:literal: $($ones:literal)*) => { [$(entry::<{ $tens * 10 + $ones }> as AnyFunction),*] };
    }
    LIBRARY.set(driver.to_owned()).ok()?;
    let entries = by_slot!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    let is_core =
        |slot: u16| Function::by_id(FunctionId(slot)).is_some_and(|it| matches!(it.provider, Provider::Core(..)));
    Some(std::array::from_fn(|slot| if is_core(slot as u16) { entries.as_flattened()[slot] as usize } else { 0 }))
}

/// Stands for the function in this slot. Every parameter is one word, and the caller clears the stack. So words beyond
/// the function's own are read from the caller's frame, and the driver never looks at them.
#[rustfmt::skip]
unsafe extern "C" fn entry<const SLOT: u16>(
    a: Word, b: Word, c: Word, d: Word, e: Word, f: Word, g: Word, h: Word,
    i: Word, j: Word, k: Word, l: Word, m: Word, n: Word, o: Word, p: Word,
) -> Word {
    let function = Function::by_id(FunctionId(SLOT)).expect("only functions get an entry");
    // SAFETY: the caller gives what the function's parameters take.
    unsafe { dispatch(function, [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p]) }
}

/// # Safety
/// The words must be what the function's parameters take.
unsafe fn dispatch(function: &'static Function, words: Words) -> Word {
    // SAFETY: the caller vouches for the words. Each object of a driver begins with the address of its dispatch table.
    unsafe {
        let driver = DRIVER.as_ref();
        if *function == f::clGetPlatformIDs {
            return list_platforms(driver.map_or(&[], |driver| &driver.platforms), words) as Word;
        }
        let Some(driver) = driver else { return failure(function, words, cl::CL_INVALID_PLATFORM) };
        if *function == f::clUnloadCompiler {
            return cl::CL_SUCCESS as Word;
        }
        if *function == f::clGetExtensionFunctionAddress {
            return if words[0] == 0 { 0 } else { (driver.get_address)(words[0] as *const c_char) };
        }
        let (object, words) = match driver.dispatching_object(function, words) {
            Ok(found) => found,
            Err(status) => return failure(function, words, status),
        };
        let table = *(object as *const *const Option<AnyFunction>);
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = words;
        match *table.add(function.id.0.into()) {
            Some(entry) => entry(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p),
            None => failure(function, words, cl::CL_INVALID_OPERATION),
        }
    }
}

/// What a function returns when it fails with this status.
///
/// # Safety
/// As for [`dispatch`].
unsafe fn failure(function: &Function, words: Words, status: i32) -> Word {
    let place = function.params.iter().position(|param| param.role == Role::OutStatus);
    // SAFETY: that parameter is null, or the address of a status.
    if let Some(output) = place.and_then(|at| unsafe { (words[at] as *mut i32).as_mut() }) {
        *output = status;
    }
    if function.returns == Returns::Status { status as Word } else { 0 }
}

/// # Safety
/// The words must be those of `clGetPlatformIDs`.
unsafe fn list_platforms(platforms: &[Word], [room, list, count, ..]: Words) -> i32 {
    let (room, list) = (room as u32 as usize, list as *mut Word);
    if if list.is_null() { count == 0 } else { room == 0 } {
        return cl::CL_INVALID_VALUE;
    }
    // SAFETY: each output is null, or as large as the caller says.
    unsafe {
        (count as *mut u32).as_mut().into_iter().for_each(|count| *count = platforms.len() as u32);
        if !list.is_null() {
            list.copy_from(platforms.as_ptr(), room.min(platforms.len()));
        }
    }
    if platforms.is_empty() { cl::CL_PLATFORM_NOT_FOUND_KHR } else { cl::CL_SUCCESS }
}

impl Icd {
    fn load(path: &Path) -> Option<Self> {
        // SAFETY: running this driver is the process's purpose, and it is never unloaded. These are the signatures that
        // `cl_khr_icd` gives the names, and the list is as long as the call is told.
        unsafe {
            let library = Box::leak(Box::new(open_library(path).ok()?));
            let get_address = *library.get::<GetAddress>("clGetExtensionFunctionAddress").ok()?;
            let get_platforms: Option<GetPlatforms> =
                std::mem::transmute(get_address(c"clIcdGetPlatformIDsKHR".as_ptr()));
            let (get_platforms, mut count) = (get_platforms?, 0);
            (get_platforms(0, std::ptr::null_mut(), &mut count) == 0 && count > 0).then_some(())?;
            let mut platforms = vec![0; count as usize];
            (get_platforms(count, platforms.as_mut_ptr(), std::ptr::null_mut()) == 0).then_some(())?;
            platforms.retain(|platform| *platform != 0);
            (!platforms.is_empty()).then_some(Self { get_address, platforms })
        }
    }

    /// The object whose table has the function, with the words to pass; or the status for a call that names none.
    ///
    /// # Safety
    /// As for [`dispatch`].
    unsafe fn dispatching_object(&self, function: &Function, mut words: Words) -> Result<(Word, Words), i32> {
        let role = |param: &clreplay_format::Param| matches!(param.role, Role::Handle(_) | Role::Handles(..));
        let Some(at) = function.params.iter().position(role) else {
            // SAFETY: `clCreateContextFromType` alone has no handle, and begins with its properties.
            return Ok((unsafe { platform_in(words[0] as *const Word) }.unwrap_or(self.platforms[0]), words));
        };
        let (kind, object) = match function.params[at].role {
            Role::Handles(_, count) if words[at] == 0 || words[count.index()] as u32 == 0 => {
                return Err(cl::CL_INVALID_VALUE);
            }
            // SAFETY: the list has at least one handle.
            Role::Handles(kind, _) => (kind, unsafe { *(words[at] as *const Word) }),
            Role::Handle(Kind::Platform) if words[at] == 0 => {
                words[at] = self.platforms[0];
                (Kind::Platform, words[at])
            }
            Role::Handle(kind) => (kind, words[at]),
            _ => unreachable!("the parameter was chosen for its role"),
        };
        if object == 0 { Err(kind.invalid_status()) } else { Ok((object, words)) }
    }
}

/// # Safety
/// `properties` must be null, or pairs of words that end in a zero.
unsafe fn platform_in(mut properties: *const Word) -> Option<Word> {
    // SAFETY: the caller vouches for the list.
    unsafe {
        while *properties.as_ref()? != cl::CL_CONTEXT_PLATFORM as Word {
            properties = (*properties != 0).then(|| properties.add(2))?;
        }
        Some(*properties.add(1)).filter(|platform| *platform != 0)
    }
}
