//! The shim's entry points as a layer of the OpenCL loader.

use crate::connection::contain_panic;
use crate::driver::{Callee, ClFunction, LoaderTable, Route};
use crate::{platform, stubs};
use clreplay_format::{DISPATCH_SLOTS, Function, FunctionId};
use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100, CL_LAYER_NAME};
use opencl_sys::{CL_INVALID_VALUE, CL_SUCCESS};
use std::ffi::c_void;

type TableSlot = Option<ClFunction>;

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(name: u32, room: usize, value: *mut u8, size: *mut usize) -> i32 {
    let answer: &[u8] = match name {
        CL_LAYER_API_VERSION => &CL_LAYER_API_VERSION_100.to_ne_bytes(),
        CL_LAYER_NAME => b"clreplay\0",
        _ => return CL_INVALID_VALUE,
    };
    if !value.is_null() && room < answer.len() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the loader gives `room` bytes at `value`, and one size, or null pointers.
    unsafe {
        if !value.is_null() {
            value.copy_from(answer.as_ptr(), answer.len());
        }
        if let Some(size) = size.as_mut() {
            *size = answer.len();
        }
    }
    CL_SUCCESS
}

type StartLayer = unsafe extern "C" fn(u32, *const TableSlot, *mut u32, *mut *const TableSlot, *const u64) -> i32;

/// Defines the two ways to start a layer, of which the older never sees the last argument.
macro_rules! export_starts {
    ($($name:ident $text:literal)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            count: u32, below: *const TableSlot, count_ret: *mut u32, table_ret: *mut *const TableSlot, properties: *const u64,
        ) -> i32 {
            // SAFETY: these are the caller's own arguments, and a function of this name has this contract.
            unsafe {
                let as_init = |address| std::mem::transmute::<*mut c_void, StartLayer>(address);
                match contain_panic(|| platform::other_layers_function($text)).flatten().map(as_init) {
                    Some(other) => other(count, below, count_ret, table_ret, properties),
                    None => contain_panic(|| start(count, below, count_ret, table_ret)).unwrap_or(CL_INVALID_VALUE),
                }
            }
        }
    )*};
}

// `clDeinitLayer` is optional, and would displace that of other layers.
export_starts!(clInitLayer c"clInitLayer" clInitLayerWithProperties c"clInitLayerWithProperties");

/// Each loader in the process gets a table of its own, which leads back to that loader.
unsafe fn start(count: u32, below: *const TableSlot, count_ret: *mut u32, table_ret: *mut *const TableSlot) -> i32 {
    if below.is_null() || count_ret.is_null() || table_ret.is_null() {
        return CL_INVALID_VALUE;
    }
    platform::restore_layer_list();
    // SAFETY: the loader's table has `count` slots.
    let below = unsafe { std::slice::from_raw_parts(below, (count as usize).min(DISPATCH_SLOTS)) };
    // SAFETY: a function's number is its slot.
    let driver =
        unsafe { LoaderTable::new(platform::loader_path(), |function| *below.get(usize::from(function.id.0))?) };
    let hooked = below.iter().enumerate().map(|(slot, &target)| match Function::by_id(FunctionId(slot as u16)) {
        Some(function) => Some(stubs::for_route(Route { callee: Callee::Known(function), target: target?, driver })),
        None => target,
    });
    // SAFETY: neither pointer is null, and the table is never freed.
    unsafe { (*count_ret, *table_ret) = (below.len() as u32, hooked.collect::<Vec<_>>().leak().as_ptr()) };
    CL_SUCCESS
}
