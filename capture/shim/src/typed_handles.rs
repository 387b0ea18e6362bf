//! Typed OpenCL handles, through which the shim can query objects and hold events safely.

use crate::connection::ThreadMode;
use crate::driver::{self, LoaderTable, checked, word};
use crate::polling;
use clreplay_channel::{answer_kind, words_in};
use clreplay_format::functions::*;
use clreplay_format::{Function, Info, Kind, Returns, Status, Text};
use opencl_sys as cl;
use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Some drivers keep a reference for good, as a queue does to its last command.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(200);

/// An object of the app's. It holds no reference, since the app could notice one.
#[derive(Clone, Copy)]
pub struct AppHandle {
    driver: &'static LoaderTable,
    kind: Kind,
    word: u64,
}

/// Which of an object's queries to use.
#[derive(Clone, Copy)]
pub enum InfoQuery {
    Object,
    KernelArg(u64),
    /// A kernel's work-group info, or a program's build info.
    OnDevice(AppHandle),
}

impl AppHandle {
    /// # Safety
    /// The driver must have given or been given the word as an object of this kind. The handle may be used only while the
    /// app holds that object, or is itself passing it to the driver.
    pub unsafe fn new(driver: &'static LoaderTable, kind: Kind, word: u64) -> Option<Self> {
        (word != 0).then_some(Self { driver, kind, word })
    }

    pub fn word(self) -> u64 {
        self.word
    }

    pub fn driver(self) -> &'static LoaderTable {
        self.driver
    }

    /// Asks `clGet*Info` for an answer of at most the room given, and gives its size.
    #[inline]
    fn ask(self, query: InfoQuery, name: u32, room: &mut [u8]) -> Result<usize, Status> {
        let (function, detail) = match (self.kind, query) {
            (Kind::Kernel, InfoQuery::KernelArg(index)) => (&clGetKernelArgInfo, Some(index)),
            (Kind::Kernel, InfoQuery::OnDevice(device)) => (&clGetKernelWorkGroupInfo, Some(device.word)),
            (Kind::Program, InfoQuery::OnDevice(device)) => (&clGetProgramBuildInfo, Some(device.word)),
            (Kind::Platform, _) => (&clGetPlatformInfo, None),
            (Kind::Device, _) => (&clGetDeviceInfo, None),
            (Kind::Context, _) => (&clGetContextInfo, None),
            (Kind::Queue, _) => (&clGetCommandQueueInfo, None),
            (Kind::Mem, _) if (cl::CL_IMAGE_FORMAT..=cl::CL_IMAGE_NUM_SAMPLES).contains(&name) => {
                (&clGetImageInfo, None)
            }
            (Kind::Mem, _) => (&clGetMemObjectInfo, None),
            (Kind::Program, _) => (&clGetProgramInfo, None),
            (Kind::Kernel, _) => (&clGetKernelInfo, None),
            (Kind::Event, _) => (&clGetEventInfo, None),
            _ => return Err(Status(cl::CL_INVALID_VALUE)),
        };
        let (mut size, value) = (0usize, if room.is_empty() { 0 } else { word(room.as_mut_ptr()) });
        let rest = [name.into(), room.len() as u64, value, word(&raw mut size)];
        // SAFETY: the function is for this kind of handle, and ends with these four parameters. The pointers outlive it.
        checked(unsafe { driver::inject(self.driver.get(function), [&[self.word], detail.as_slice(), &rest]) })?;
        Ok(size)
    }

    /// The answer to a query.
    pub fn info(self, query: InfoQuery, name: u32) -> Option<Vec<u8>> {
        // Wine's OpenCL.dll writes this answer even where only its size is asked for.
        let room: &mut [u8] = if name == cl::CL_DEVICE_EXECUTION_CAPABILITIES { &mut [0; 8] } else { &mut [] };
        let mut answer = vec![0; self.ask(query, name, room).ok().filter(|size| *size < 1 << 28)?];
        (answer.is_empty() || self.ask(query, name, &mut answer).is_ok()).then_some(answer)
    }

    /// The answers to those of these queries that the driver knows.
    pub fn answers(self, query: InfoQuery, names: impl IntoIterator<Item = u32>) -> Info {
        let _quiet = ThreadMode::expecting_errors();
        Info(names.into_iter().filter_map(|name| Some((name, Text(self.info(query, name)?)))).collect())
    }

    /// An answer that is a string; empty if there is none.
    pub fn text(self, name: u32) -> Text {
        Text::until_zero(&self.info(InfoQuery::Object, name).unwrap_or_default())
    }

    /// An answer that is one integer.
    pub fn number(self, name: u32) -> Option<u64> {
        let mut answer = [0; 8];
        self.ask(InfoQuery::Object, name, &mut answer).ok().map(|_| u64::from_le_bytes(answer))
    }

    /// An answer that is an array of integers.
    pub fn numbers(self, name: u32) -> Vec<u64> {
        words_in(&self.info(InfoQuery::Object, name).unwrap_or_default()).collect()
    }

    /// An answer that is one object, which this one keeps alive.
    pub fn parent(self, name: u32) -> Option<Self> {
        Some(Self { kind: answer_kind(name)?, word: self.number(name).filter(|word| *word != 0)?, ..self })
    }

    /// The devices of a context or a program.
    pub fn devices(self) -> Vec<Self> {
        let name = if self.kind == Kind::Program { cl::CL_PROGRAM_DEVICES } else { cl::CL_CONTEXT_DEVICES };
        self.numbers(name).into_iter().map(|word| Self { kind: Kind::Device, word, ..self }).collect()
    }

    /// Whether a device and its platform have the functions of OpenCL 1.2. A loader calls them in a driver that lacks
    /// them too.
    pub fn has_1_2(self) -> bool {
        let of_platform = self.parent(cl::CL_DEVICE_PLATFORM).map(|platform| platform.text(cl::CL_PLATFORM_VERSION));
        let mut versions = of_platform.into_iter().chain([self.text(cl::CL_DEVICE_VERSION)]);
        !versions.any(|version| version.starts_with(b"OpenCL 1.0") || version.starts_with(b"OpenCL 1.1"))
    }

    /// Waits until the driver holds no reference to a buffer, queue or event of the shim's, so that the shim's release frees it
    /// at once. A driver's thread may drop its references a little after the wait for a command has returned.
    pub fn wait_for_driver_to_release(self) {
        let name = match self.kind {
            Kind::Mem => cl::CL_MEM_REFERENCE_COUNT,
            Kind::Queue => cl::CL_QUEUE_REFERENCE_COUNT,
            _ => cl::CL_EVENT_REFERENCE_COUNT,
        };
        polling::wait_until(Instant::now() + RELEASE_TIMEOUT, || self.number(name).is_none_or(|count| count <= 1));
    }

    /// Runs an experiment on objects that it makes and releases in this context, and returns only once the context's
    /// reference count no longer includes them.
    pub fn run_experiment<T>(self, experiment: impl FnOnce() -> T) -> T {
        let references = || self.number(cl::CL_CONTEXT_REFERENCE_COUNT);
        let (before, result) = (references(), experiment());
        polling::wait_until(Instant::now() + RELEASE_TIMEOUT, || references() <= before);
        result
    }

    /// How an event's command ended, if it has. A query that fails counts as the command's failure.
    pub fn final_status(self) -> Option<Status> {
        if let Some((_, status)) = REPORTED.get().filter(|(event, _)| *event == self.word) {
            return Some(status).filter(|status| status.0 <= cl::CL_COMPLETE);
        }
        let mut answer = [0; 4];
        let asked = self.ask(InfoQuery::Object, cl::CL_EVENT_COMMAND_EXECUTION_STATUS, &mut answer);
        Some(asked.err().unwrap_or(Status(i32::from_le_bytes(answer)))).filter(|status| status.0 <= cl::CL_COMPLETE)
    }
}

thread_local! {
    /// The event whose callback is running on this thread, with its status. The driver may hold its lock meanwhile.
    static REPORTED: Cell<Option<(u64, Status)>> = const { Cell::new(None) };
}

/// Runs the work of a callback. If that reports an event's status, the driver is not asked for it meanwhile.
pub fn while_reported(reported: Option<(u64, Status)>, work: impl FnOnce()) {
    let outer = REPORTED.replace(reported.or(REPORTED.get()));
    work();
    REPORTED.set(outer);
}

/// An object that the shim has made for itself.
pub struct OwnedObject(pub AppHandle);

impl OwnedObject {
    /// # Safety
    /// The function must make an object that has references, given `parent`, then `args`, then zeros.
    pub unsafe fn new(parent: AppHandle, function: &Function, args: &[u64]) -> Option<Self> {
        let Returns::New(kind) = function.returns else { return None };
        // SAFETY: the caller's promise.
        unsafe {
            let made = driver::inject(parent.driver.get(function), [&[parent.word], args])?;
            AppHandle::new(parent.driver, kind, made).map(Self)
        }
    }

    pub fn word(&self) -> u64 {
        self.0.word
    }
}

impl Drop for OwnedObject {
    fn drop(&mut self) {
        if let Some([_, release]) = Function::retain_and_release(self.0.kind) {
            // SAFETY: this gives back its own reference.
            unsafe { self.0.driver.inject(release, &[self.0.word]) };
        }
    }
}

/// A reference that the shim holds to an event.
pub struct OwnedEvent(AppHandle);

pub type SharedEvent = Arc<OwnedEvent>;

impl OwnedEvent {
    /// # Safety
    /// The caller must own a reference to this event, and gives it up.
    pub unsafe fn adopt(driver: &'static LoaderTable, word: u64) -> Arc<Self> {
        Arc::new(Self(AppHandle { driver, kind: Kind::Event, word }))
    }

    /// Takes a reference to an event of the app's.
    pub fn retain(event: AppHandle) -> Arc<Self> {
        assert!(event.kind == Kind::Event);
        // SAFETY: the handle is an event's.
        unsafe { event.driver.inject(&clRetainEvent, &[event.word]) };
        Arc::new(Self(event))
    }

    pub fn word(&self) -> u64 {
        self.0.word
    }

    pub fn handle(&self) -> AppHandle {
        self.0
    }

    pub fn final_status(&self) -> Option<Status> {
        self.0.final_status()
    }

    /// How its command ended, if it does by the deadline. It polls, because OpenCL has no wait with a timeout.
    pub fn poll_until(&self, deadline: Instant) -> Option<Status> {
        polling::poll_until(deadline, || self.final_status())
    }

    /// Blocks until its command has ended.
    pub fn wait(&self) -> Result<(), Status> {
        // SAFETY: the list holds one event.
        let waited = checked(unsafe { self.0.driver.inject(&clWaitForEvents, &[1, word(&self.0.word)]) });
        waited.map_err(|refusal| self.final_status().filter(|status| !status.is_success()).unwrap_or(refusal))
    }
}

impl Drop for OwnedEvent {
    fn drop(&mut self) {
        // SAFETY: this gives back its own reference.
        unsafe { self.0.driver.inject(&clReleaseEvent, &[self.0.word]) };
    }
}

/// The events that a command waits for: the app's, then the shim's.
#[derive(Default)]
pub struct WaitList {
    words: Vec<u64>,
    added: Vec<SharedEvent>,
}

impl WaitList {
    pub fn of_app(events: &[AppHandle]) -> Self {
        Self { words: events.iter().map(|event| event.word).collect(), added: Vec::new() }
    }

    pub fn of(event: &SharedEvent) -> Self {
        Self { words: vec![event.word()], added: vec![event.clone()] }
    }

    pub fn add(&mut self, events: Vec<SharedEvent>) {
        self.words.extend(events.iter().map(|event| event.word()));
        self.added.extend(events);
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// The shim's events in it.
    pub fn added(&self) -> &[SharedEvent] {
        &self.added
    }

    /// Its length and its address, as an enqueue takes them.
    pub fn args(&self) -> [u64; 2] {
        [self.words.len() as u64, if self.words.is_empty() { 0 } else { word(self.words.as_ptr()) }]
    }
}
