//! Calls the OpenCL functions beneath the shim, with raw words as arguments.

use crate::connection;
use clreplay_format::{DISPATCH_SLOTS, Function, FunctionId, MAX_PARAMS, Status, Text};
use opencl_sys as cl;

/// A call's arguments.
pub type ArgWords = [u64; MAX_PARAMS];

/// Any OpenCL function.
pub type ClFunction =
    unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// Calls a function with these arguments, and zeros after them.
///
/// # Safety
/// The words must be what the function expects.
#[inline(always)]
pub unsafe fn invoke(function: ClFunction, words: &[u64]) -> u64 {
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = std::array::from_fn(|at| *words.get(at).unwrap_or(&0));
    // SAFETY: the caller's promise. A function ignores the words after its own.
    unsafe { function(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) }
}

/// As [`invoke`], for a call of the shim's own that the app must not see. `None` if there is no such function.
#[inline(always)]
pub unsafe fn inject<const N: usize>(function: Option<ClFunction>, args: [&[u64]; N]) -> Option<u64> {
    let (mut words, mut count) = (ArgWords::default(), 0);
    for part in args {
        words[count..][..part.len()].copy_from_slice(part);
        count += part.len();
    }
    // SAFETY: the caller's promise.
    function.map(|function| unsafe { invoke_unseen(function, &words) })
}

#[inline(never)]
unsafe fn invoke_unseen(function: ClFunction, words: &ArgWords) -> u64 {
    // SAFETY: the caller's promise.
    connection::while_injecting(|| unsafe { invoke(function, words) })
}

/// The function at an address that a lookup returned.
pub fn function_at(address: u64) -> Option<ClFunction> {
    // SAFETY: an optional function pointer is null or an address, and calling it is unsafe.
    unsafe { std::mem::transmute::<usize, Option<ClFunction>>(address as usize) }
}

/// The address of an output or an array, as an argument.
pub fn word<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.cast::<u8>().expose_provenance() as u64
}

/// The status in a function's result, as an error unless it is success.
pub fn checked(result: Option<u64>) -> Result<(), Status> {
    let status = Status(result.map_or(cl::CL_INVALID_OPERATION, |word| word as i32));
    if status.is_success() { Ok(()) } else { Err(status) }
}

/// The core functions of one loader.
pub struct LoaderTable {
    /// The loader's path.
    pub loader: Text,
    functions: [Option<ClFunction>; DISPATCH_SLOTS],
}

impl LoaderTable {
    /// # Safety
    /// `find` must give the function that it is asked for, or none.
    pub unsafe fn new(loader: Text, find: impl Fn(&Function) -> Option<ClFunction>) -> &'static Self {
        let functions = std::array::from_fn(|slot| find(Function::by_id(FunctionId(slot as u16))?));
        Box::leak(Box::new(Self { loader, functions }))
    }

    pub fn get(&self, function: &Function) -> Option<ClFunction> {
        *self.functions.get(usize::from(function.id.0))?
    }

    /// As [`inject`].
    #[inline]
    pub unsafe fn inject(&self, function: &Function, args: &[u64]) -> Option<u64> {
        // SAFETY: the caller's promise is the same.
        unsafe { inject(self.get(function), [args]) }
    }
}

impl clreplay_fingerprint::KernelDriver for LoaderTable {
    unsafe fn call(&self, function: &'static Function, words: &[u64]) -> Result<u64, Status> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.inject(function, words) }.ok_or(Status(cl::CL_INVALID_OPERATION))
    }
}

/// What stands behind a function pointer that the shim gives the app.
pub struct Route {
    pub callee: Callee,
    /// The real function.
    pub target: ClFunction,
    /// Where the shim's own calls go.
    pub driver: &'static LoaderTable,
}

/// What a function is.
#[derive(PartialEq)]
pub enum Callee {
    Known(&'static Function),
    /// A command-buffer function from before it had `properties`.
    WithoutProperties(&'static Function),
    /// An extension function of this name, which the table lacks.
    Unknown(String),
}
