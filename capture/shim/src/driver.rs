//! The shim's own calls to what lies beneath it.
//!
//! Handles are plain words here. Callers pass only those that the driver has returned or accepted, and that the app or
//! the shim still holds.

use crate::{link, linux};
use clreplay_format::functions::*;
use clreplay_format::{DISPATCH_SLOTS, Function, FunctionId, MAX_PARAMS, Status, Text};
use opencl_sys as cl;
use std::time::{Duration, Instant};

/// A call's arguments.
pub type Words = [u64; MAX_PARAMS];

/// Any OpenCL function.
pub type Entry =
    unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// Calls a function.
///
/// # Safety
/// The words must be what the function expects.
#[inline]
pub unsafe fn invoke(entry: Entry, words: &Words) -> u64 {
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = *words;
    // SAFETY: the caller's promise. A function ignores the words after its own.
    unsafe { entry(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) }
}

/// The function at an address that a lookup returned.
pub fn entry_at(address: u64) -> Option<Entry> {
    // SAFETY: an optional function pointer is null or an address, and calling it is unsafe.
    unsafe { std::mem::transmute::<usize, Option<Entry>>(address as usize) }
}

/// The address of an output or an array, as an argument.
pub fn word<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.cast::<u8>().expose_provenance() as u64
}

/// The core functions of one loader.
pub struct Driver {
    /// The loader's path.
    pub loader: Text,
    table: [Option<Entry>; DISPATCH_SLOTS],
}

impl Driver {
    pub fn new(loader: Text, find: impl Fn(&Function) -> Option<Entry>) -> &'static Self {
        let table = std::array::from_fn(|slot| find(Function::by_id(FunctionId(slot as u16))?));
        Box::leak(Box::new(Self { loader, table }))
    }

    pub fn entry(&self, function: &Function) -> Option<Entry> {
        *self.table.get(usize::from(function.id.0))?
    }

    /// Calls a function with the given runs of arguments, unseen by the app.
    ///
    /// # Safety
    /// The arguments must be what the function expects.
    pub unsafe fn inject(entry: Option<Entry>, args: &[&[u64]]) -> Option<u64> {
        let mut words = Words::default();
        words.iter_mut().zip(args.iter().copied().flatten()).for_each(|(word, arg)| *word = *arg);
        let _unseen = link::Mode::injecting();
        // SAFETY: the caller's promise.
        entry.map(|entry| unsafe { invoke(entry, &words) })
    }

    /// Calls a function whose arguments are all handles or integers, and gives the word that it returns.
    pub fn plain(&self, function: &Function, args: &[u64]) -> u64 {
        // SAFETY: no argument is followed as a pointer, and those left out are null.
        unsafe { Self::inject(self.entry(function), &[args]) }.unwrap_or(0)
    }

    /// Asks `clGet*Info` for an answer of at most the room given, and gives its size.
    fn ask(&self, function: &Function, about: &[u64], name: u32, room: &mut [u8]) -> Result<usize, Status> {
        let mut size = 0usize;
        let value = if room.is_empty() { 0 } else { word(room.as_mut_ptr()) };
        let rest = [name.into(), room.len() as u64, value, word(&raw mut size)];
        // SAFETY: every query ends with these four parameters, and both pointers outlive it.
        checked(unsafe { Self::inject(self.entry(function), &[about, &rest]) }).map(|()| size)
    }

    /// The answer to a query.
    pub fn info(&self, function: &Function, about: &[u64], name: u32) -> Option<Vec<u8>> {
        let mut answer = vec![0; self.ask(function, about, name, &mut []).ok().filter(|size| *size < 1 << 28)?];
        if !answer.is_empty() {
            self.ask(function, about, name, &mut answer).ok()?;
        }
        Some(answer)
    }

    /// An answer that is one integer or handle.
    pub fn number(&self, function: &Function, about: &[u64], name: u32) -> Option<u64> {
        let mut answer = [0; 8];
        self.ask(function, about, name, &mut answer).ok().map(|_| u64::from_le_bytes(answer))
    }

    /// An answer that is an array of handles or sizes.
    pub fn numbers(&self, function: &Function, about: &[u64], name: u32) -> Vec<u64> {
        let answer = self.info(function, about, name).unwrap_or_default();
        answer.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
    }

    /// How an event's command ended, if it has. A query that fails counts as the command's failure.
    pub fn ending(&self, event: u64) -> Option<Status> {
        let mut answer = [0; 4];
        let asked = self.ask(&clGetEventInfo, &[event], cl::CL_EVENT_COMMAND_EXECUTION_STATUS, &mut answer);
        Some(asked.err().unwrap_or(Status(i32::from_le_bytes(answer)))).filter(|status| status.0 <= cl::CL_COMPLETE)
    }

    /// Enqueues a command whose last three parameters are a wait list and an event.
    ///
    /// # Safety
    /// `args` must be its other arguments, and memory among them must outlive the command.
    pub unsafe fn enqueue(&'static self, entry: Option<Entry>, args: &[u64], waits: &[u64]) -> Result<Event, Status> {
        let mut handle = 0;
        let list = if waits.is_empty() { 0 } else { word(waits) };
        // SAFETY: the caller's promise. The list and the event outlive the call.
        checked(unsafe { Self::inject(entry, &[args, &[waits.len() as u64, list, word(&raw mut handle)]]) })?;
        Ok(Event { driver: self, handle })
    }
}

/// The status in a function's result, as an error unless it is success.
pub fn checked(result: Option<u64>) -> Result<(), Status> {
    match result.map_or(cl::CL_INVALID_OPERATION, |word| word as i32) {
        cl::CL_SUCCESS => Ok(()),
        status => Err(Status(status)),
    }
}

/// One reference of the shim's to an event.
pub struct Event {
    pub driver: &'static Driver,
    pub handle: u64,
}

impl Event {
    /// Takes a reference to an event of the app's.
    pub fn retain(driver: &'static Driver, handle: u64) -> Self {
        driver.plain(&clRetainEvent, &[handle]);
        Self { driver, handle }
    }

    /// How its command ended, if it has.
    pub fn ending(&self) -> Option<Status> {
        self.driver.ending(self.handle)
    }

    /// How its command ended, if it does by the deadline. It polls, because OpenCL has no wait that gives up.
    pub fn ending_by(&self, deadline: Instant) -> Option<Status> {
        let start = Instant::now();
        loop {
            let (ending, now) = (self.ending(), Instant::now());
            if ending.is_some() || now >= deadline {
                return ending;
            }
            match now - start {
                waited if waited < Duration::from_micros(200) => std::thread::yield_now(),
                waited => linux::sleep((waited / 32).min(Duration::from_millis(1))),
            }
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.driver.plain(&clReleaseEvent, &[self.handle]);
    }
}
