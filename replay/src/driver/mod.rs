//! Calls into one OpenCL driver, by the table's entries and rows of machine words.

mod handle;
mod hold;
mod layers;
mod no_devices;

pub(crate) use handle::Handle;
pub(crate) use no_devices::NoDevices;

use crate::heartbeat::{Counter, Heartbeat};
use crate::platform::{self, DispatchTable, LOADER, LOADER_ADVICE};
use clreplay_format::functions as f;
use clreplay_format::{DISPATCH_SLOTS, Device, Family, Function, Info, MAX_PARAMS, Provider, Status};
use libloading::Library;
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::ops::Range;
use std::path::Path;

/// A handle, pointer or integer, as a driver takes it.
pub(crate) type Word = u64;

/// The address of something that the driver reads.
pub(crate) fn input<T: ?Sized>(value: &T) -> Word {
    std::ptr::from_ref(value).cast::<u8>() as Word
}

/// The address of something that the driver writes.
pub(crate) fn output<T: ?Sized>(value: &mut T) -> Word {
    std::ptr::from_mut(value).cast::<u8>() as Word
}

pub(crate) fn checked(status: i32) -> Result<(), Status> {
    if status == 0 { Ok(()) } else { Err(Status(status)) }
}

/// A device that the driver listed, with its platform.
#[derive(Clone, Copy, Default)]
pub(crate) struct DeviceHandle {
    platform: Word,
    device: Word,
}

/// The loader with the user's layers on top, and one chosen device.
pub(crate) struct Driver {
    table: &'static DispatchTable,
    extensions: RefCell<FxHashMap<&'static str, usize>>,
    pub heartbeat: Heartbeat,
    chosen: DeviceHandle,
    pub has_layers: bool,
    /// The user event behind which launches are held, with their number.
    held: Cell<Option<(Word, u32)>>,
}

/// The functions of the system's loader.
fn load_loader() -> Result<DispatchTable, String> {
    // SAFETY: running the system's loader is this process's purpose. It is never unloaded.
    let loader = unsafe { Library::new(LOADER) }.map(|loader| &*Box::leak(Box::new(loader)));
    let loader = loader.map_err(|_| format!("OpenCL is not installed ({LOADER} cannot be loaded): {LOADER_ADVICE}"))?;
    let mut table = [0; DISPATCH_SLOTS];
    for function in Function::ALL.iter().filter(|function| matches!(function.provider, Provider::Core(..))) {
        // SAFETY: only the address is taken.
        table[usize::from(function.id.0)] = unsafe { loader.get::<usize>(function.name) }.map_or(0, |symbol| *symbol);
    }
    Ok(table)
}

impl Driver {
    /// `driver` is the only one that the process is to use, if its parent has chosen one.
    pub(crate) fn load(driver: Option<&Path>, layers: &[&Path], heartbeat: Heartbeat) -> Result<Self, String> {
        let table = driver.and_then(platform::load_alone).map_or_else(load_loader, Ok)?;
        let table = layers.iter().try_fold(&*Box::leak(Box::new(table)), |below, layer| layers::load(layer, below))?;
        let (extensions, chosen, held) = Default::default();
        Ok(Self { table, extensions, heartbeat, chosen, has_layers: !layers.is_empty(), held })
    }

    pub(crate) fn platform(&self) -> Word {
        self.chosen.platform
    }

    pub(crate) fn device(&self) -> Word {
        self.chosen.device
    }

    fn address(&self, function: &'static Function) -> usize {
        if let Provider::Core(..) = function.provider {
            return self.table[usize::from(function.id.0)];
        }
        *self.extensions.borrow_mut().entry(function.name).or_insert_with(|| {
            let name = CString::new(function.name).expect("names in the table hold no zero");
            // SAFETY: the platform is valid, and the name is terminated.
            let found = unsafe {
                self.call(&f::clGetExtensionFunctionAddressForPlatform, &[self.platform(), name.as_ptr() as Word])
            };
            found.unwrap_or(0) as usize
        })
    }

    /// Whether the loader, or for an extension the platform, has the function.
    pub(crate) fn has(&self, function: &'static Function) -> bool {
        self.address(function) != 0
    }

    /// Makes a call, and gives the word that it returned. Arguments that are left off are zero.
    ///
    /// # Safety
    /// The words must be what the function's parameters take, as far as the driver follows them.
    pub(crate) unsafe fn call(&self, function: &'static Function, words: &[Word]) -> Result<Word, Status> {
        type W = Word;
        type Any = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W) -> W;
        // SAFETY: every parameter is an integer or a pointer, each of which takes one word on the platforms that we
        // run on, where the caller clears the stack. So a function takes the words it needs and never sees the others.
        let entry = unsafe { std::mem::transmute::<usize, Option<Any>>(self.address(function)) };
        let entry = entry.ok_or(Status(cl::CL_INVALID_OPERATION))?;
        self.stop_holding_before(function);
        let mut all = [0; MAX_PARAMS];
        all[..words.len()].copy_from_slice(words);
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = all;
        self.heartbeat.count(Counter::DriverTransitions);
        // SAFETY: the caller vouches for the words.
        let result = unsafe { entry(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) };
        self.heartbeat.count(Counter::DriverTransitions);
        Ok(result)
    }

    /// Calls a function that returns a status.
    ///
    /// # Safety
    /// As for [`Self::call`].
    pub(crate) unsafe fn run(&self, function: &'static Function, words: &[Word]) -> Result<(), Status> {
        // SAFETY: the caller vouches for the words.
        checked(unsafe { self.call(function, words) }? as i32)
    }

    /// Calls a function that creates an object, given all its arguments but the last, `errcode_ret`.
    ///
    /// # Safety
    /// As for [`Self::call`].
    pub(crate) unsafe fn create(&self, function: &'static Function, words: &[Word]) -> Result<Word, Status> {
        let mut status = 0i32;
        // SAFETY: the caller vouches for the words, and the status outlives the call.
        let made = unsafe { self.call(function, &[words, &[output(&mut status)]].concat()) }?;
        checked(status).map(|()| made)
    }

    /// The answer of a `clGet*Info` function.
    ///
    /// # Safety
    /// `subject` must be the function's leading arguments.
    pub(crate) unsafe fn info(&self, function: &'static Function, subject: &[Word], name: u32) -> Option<Vec<u8>> {
        let mut size = 0usize;
        // SAFETY: the caller vouches for the subject, and each output is as large as the call is told.
        unsafe {
            self.run(function, &[subject, &[name.into(), 0, 0, output(&mut size)]].concat()).ok()?;
            let mut answer = vec![0u8; size];
            if size > 0 {
                self.run(function, &[subject, &[name.into(), size as Word, output(&mut answer[..])]].concat()).ok()?;
            }
            Some(answer)
        }
    }

    /// The answers of a `clGet*Info` function to all the named constants in a range.
    ///
    /// # Safety
    /// As for [`Self::info`].
    unsafe fn all_info(&self, function: &'static Function, subject: &[Word], names: Range<u32>) -> Info {
        let names = Family::Constant.members().iter().map(|member| member.0 as u32).filter(|name| names.contains(name));
        // SAFETY: the caller vouches for the subject.
        Info(names.filter_map(|name| Some((name, unsafe { self.info(function, subject, name) }?[..].into()))).collect())
    }

    /// The handles that `clGetPlatformIDs` or `clGetDeviceIDs` lists.
    ///
    /// # Safety
    /// As for [`Self::info`].
    unsafe fn list(&self, function: &'static Function, subject: &[Word]) -> Vec<Word> {
        let (mut handles, mut count) = (vec![0; 256], 0u32);
        let outputs = [handles.len() as Word, output(&mut handles[..]), output(&mut count)];
        // SAFETY: the caller vouches for the subject, and the list is as long as the call is told.
        let listed = unsafe { self.run(function, &[subject, &outputs].concat()) };
        handles.truncate(listed.map_or(0, |()| count as usize));
        handles
    }

    /// Every device, with its platform.
    pub(crate) fn devices(&self) -> Vec<DeviceHandle> {
        // SAFETY: the platforms come from the driver.
        let devices = |platform| unsafe { self.list(&f::clGetDeviceIDs, &[platform, cl::CL_DEVICE_TYPE_ALL]) };
        // SAFETY: the function has no subject.
        let platforms = unsafe { self.list(&f::clGetPlatformIDs, &[]) };
        let on = |platform| devices(platform).into_iter().map(move |device| DeviceHandle { platform, device });
        platforms.into_iter().flat_map(on).collect()
    }

    /// Chooses one of [`Self::devices`], and describes it.
    pub(crate) fn choose(&mut self, chosen @ DeviceHandle { platform, device }: DeviceHandle) -> Device {
        self.chosen = chosen;
        let names = [cl::CL_PLATFORM_PROFILE, cl::CL_DEVICE_TYPE, cl::CL_CONTEXT_REFERENCE_COUNT];
        // SAFETY: the platform comes from the driver, or is null.
        let platform = unsafe { self.all_info(&f::clGetPlatformInfo, &[platform], names[0]..names[1]) };
        // SAFETY: likewise the device.
        let info = unsafe { self.all_info(&f::clGetDeviceInfo, &[device], names[1]..names[2]) };
        Device { platform, info, ..Device::default() }
    }
}
