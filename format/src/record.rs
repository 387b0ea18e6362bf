//! The records of which a trace consists.
//!
//! Their encoding follows from the order of fields and variants here. Once released, neither may change: what is new
//! becomes a new record or fact.

use crate::Ending;
use crate::{Blob, CallIndex, FunctionId, ImageShape, ObjectId, Status, Text, Value};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A process's number, from 0, in the order in which processes first called OpenCL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessId(pub u32);

/// A thread's number, from 0 across the file, in the order in which threads first called OpenCL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ThreadId(pub u32);

/// Microseconds since the capture began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

/// One record, in the order in which things happened in the app.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// Where the trace comes from. It is the first record.
    Origin(Origin),
    /// A process, before its first call.
    Process(Process),
    /// A device, before the first record that names it.
    Device(Device),
    /// A call, before the driver sees it. Its number is the count of earlier entries.
    Enter(Enter),
    /// That call's result.
    Return(CallIndex, Return),
    /// Something more about that call, however much later it became known.
    Fact(CallIndex, Fact),
    /// Something that the trace lacks.
    Limitation(Limitation),
    /// The end of a process.
    ProcessEnd(ProcessId, ProcessEnd),
    /// The end of the capture. It is the last record.
    End(End),
}

/// Which memory a trace holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contents {
    /// Also the memory before and after each launch, copy and fill.
    #[default]
    Full,
    /// Only the bytes that are transferred between host and device.
    Host,
}

/// Where a trace comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The version of clreplay that wrote it.
    pub tool: Text,
    /// Which memory it holds.
    pub contents: Contents,
    /// The captured command line.
    pub command: Vec<Text>,
    /// The operating system, kernel and processor architecture.
    pub system: Text,
    /// When the capture began, in seconds since 1970.
    pub started: u64,
    /// The variables known to affect OpenCL, with their values. They are shown, never applied.
    pub environment: Vec<(Text, Text)>,
    /// How the trace was made from another, step by step; empty for a capture.
    pub derivation: Vec<Text>,
}

impl Origin {
    /// Whether the app ran on Windows, or under Wine.
    pub fn is_windows(&self) -> bool {
        self.system.starts_with(b"Windows")
    }
}

/// A process that called OpenCL. One that replaces itself by `exec` counts as two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// Its number in the trace.
    pub id: ProcessId,
    /// Its number in the operating system.
    pub pid: u32,
    /// The process whose objects it inherited by `fork`.
    pub forked_from: Option<ProcessId>,
    /// Its command line.
    pub command: Vec<Text>,
    /// The path of the OpenCL loader that it used.
    pub loader: Text,
}

/// Answers to `clGet*Info`: each name with the bytes that the driver gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Info(pub Vec<(u32, Text)>);

impl Info {
    /// The bytes of an answer.
    pub fn get(&self, name: u32) -> Option<&[u8]> {
        self.0.iter().find(|answer| answer.0 == name).map(|answer| &*answer.1)
    }

    /// An answer that is a string; empty if there is none.
    pub fn text(&self, name: u32) -> Text {
        Text::until_zero(self.get(name).unwrap_or_default())
    }

    /// An answer that is one integer, of 32 or 64 bits.
    pub fn number(&self, name: u32) -> Option<u64> {
        let bytes = self.get(name)?;
        let narrow = || bytes.try_into().ok().map(u32::from_le_bytes).map(u64::from);
        bytes.try_into().ok().map(u64::from_le_bytes).or_else(narrow)
    }

    /// An answer that is an array of `size_t`.
    pub fn sizes(&self, name: u32) -> Vec<u64> {
        self.get(name).unwrap_or_default().as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
    }
}

/// A device, with all that its driver says of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// Its id.
    pub id: ObjectId,
    /// Its platform's id.
    pub platform_id: ObjectId,
    /// Its platform's info.
    pub platform: Info,
    /// Its own info, without the answers that are handles.
    pub info: Info,
}

impl Device {
    /// `CL_DEVICE_NAME`.
    pub fn name(&self) -> Text {
        self.info.text(opencl_sys::CL_DEVICE_NAME)
    }

    /// `CL_PLATFORM_NAME`.
    pub fn platform_name(&self) -> Text {
        self.platform.text(opencl_sys::CL_PLATFORM_NAME)
    }

    /// `CL_DRIVER_VERSION`.
    pub fn driver(&self) -> Text {
        self.info.text(opencl_sys::CL_DRIVER_VERSION)
    }

    /// Whether it offers this extension.
    pub fn has_extension(&self, name: &str) -> bool {
        self.info.text(opencl_sys::CL_DEVICE_EXTENSIONS).split(|&byte| byte == b' ').any(|had| had == name.as_bytes())
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}, driver {})", self.name(), self.platform_name(), self.driver())
    }
}

/// A call's entry, with the app's own arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enter {
    /// The function.
    pub function: FunctionId,
    /// The calling process.
    pub process: ProcessId,
    /// The calling thread.
    pub thread: ThreadId,
    /// When, if the function is timed.
    pub time: Option<Time>,
    /// One value for each parameter.
    pub args: Vec<Value>,
    /// On a launch, the kernel's name, so that a reader can show it without reading what came before.
    pub kernel: Option<Text>,
}

/// A call's return.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Return {
    /// The status, whether or not the app asked for it.
    pub status: Status,
    /// When, if the function is timed.
    pub time: Option<Time>,
    /// The object or address returned.
    pub result: Value,
    /// What the driver wrote through output parameters, by their positions.
    pub outputs: Vec<(u8, Value)>,
}

/// Something known about a call beyond its arguments and result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    /// The app's bytes that the call took, rows packed: a write's, a new object's, or the whole region of a write map,
    /// at its unmap. A call that failed has none.
    Upload(Blob),
    /// The bytes that the app got, rows packed: a read's, or a map's unless it invalidates its region.
    Download(Blob),
    /// Memory before or after a command.
    Snapshot(Snapshot),
    /// Another command may have written to the snapshots' memory while this one ran, so they cannot verify it.
    Overlapped,
    /// In a trimmed trace: which bytes of a `Given` object nothing had written.
    Unwritten(Unwritten),
    /// The command ended with this status, as capture saw at this time. A `full` trace has it for every launch, copy
    /// and fill, and counts a failed snapshot as the command's. Any trace has it for failures that the app saw.
    Completed(Status, Time),
    /// The devices of a context that was made from a type.
    Devices(Vec<ObjectId>),
    /// A kernel that the call made.
    Kernel(KernelInfo),
    /// The files that a build can read, known before the driver sees the call.
    Includes(Includes),
    /// How a build, compile or link went on one device.
    Built(Built),
    /// The address of a new allocation, by which pointers stored in memory are recognised; or of the memory that an
    /// object made with `CL_MEM_USE_HOST_PTR` uses, whose alignment replay keeps.
    Address(u64),
    /// The shape of an object that is shared with another API.
    Shared(Shape),
    /// The callback that the call registered ran: for an event, with this status.
    CalledBack(Status),
    /// What a context callback was told during this call, or after it and before its process's next.
    Message(Text),
    /// All that a launch or a command buffer printed with `printf`, which may be nothing. It is an optional record.
    Printed(Text),
    /// The app changed or freed the source of this non-blocking write before it could know that the write was
    /// complete. It is an optional record.
    Reused(Reuse),
    /// The address by which kernels can reach a new buffer, under `cl_ext_buffer_device_address`.
    DeviceAddress(u64),
    /// The shape of an object whose memory another API, a device or the app can change with no call. Each command that
    /// uses it has a `Given` snapshot of it.
    Imported(Shape),
    /// This wait for an external semaphore had not been seen to end when the latest call before this record was entered.
    Waiting,
    /// The call was made after the process's exit had ended its other threads, when the driver may have been shut down.
    /// Only Windows has such calls. It is an optional record.
    DuringExit,
    /// The Windows exception with this code came out of the call, and the app may have caught it. It is an optional record.
    Unwound(u32),
}

/// What had become of a write's host memory by the time that the app could know of the write's completion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reuse {
    /// The first block in which a change was seen, counted along the packed rows.
    pub bytes: Range<u64>,
    /// Whether the memory was no longer mapped.
    pub is_unmapped: bool,
}

impl Fact {
    /// Output of this many bytes or more gets no [`Fact::Printed`], since a part of it could not be compared.
    pub const PRINTED_LIMIT: usize = 1 << 20;
}

/// When a snapshot was taken, and whether replay should reproduce it or take it as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    /// Before the command: what earlier calls left.
    Before,
    /// Before the command: what no call accounts for, such as the app's stores into fine-grained SVM.
    Given,
    /// After the command: what it left. The memory need not be among its arguments.
    After,
    /// After a command that cannot be replayed elsewhere, such as a native kernel or an acquire from OpenGL.
    Effect,
}

impl Moment {
    /// Whether it precedes the command.
    pub fn is_input(self) -> bool {
        matches!(self, Self::Before | Self::Given)
    }
}

/// Consecutive bytes of one object at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The object that owns the bytes, never a view: a buffer, an allocation, or an image with storage of its own,
    /// which is taken whole with its rows packed, one mipmap level after another.
    pub object: ObjectId,
    /// Where in it they begin.
    pub offset: u64,
    /// When.
    pub moment: Moment,
    /// The bytes.
    pub data: Blob,
}

impl Snapshot {
    /// The bytes of the object that it covers.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.data.len())
    }
}

/// The bytes of an object that hold no defined value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unwritten {
    /// The object that owns the bytes.
    pub object: ObjectId,
    /// Bytes that no command could have written.
    pub untouched: Vec<Range<u64>>,
    /// Bytes that nothing is known to have written: those, and the ones that launches could write but did not change.
    pub unconfirmed: Vec<Range<u64>>,
}

/// A kernel, as the recorded driver described it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelInfo {
    /// Its id.
    pub id: ObjectId,
    /// Its function's name.
    pub name: Text,
    /// For each parameter, the answers of `clGetKernelArgInfo`; empty ones where the driver gave none.
    pub params: Vec<Info>,
    /// For each device, the answers of `clGetKernelWorkGroupInfo`.
    pub limits: Vec<(ObjectId, Info)>,
}

/// The files that a build can read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Includes {
    /// The app's working directory.
    pub directory: Text,
    /// Each file's path, as the preprocessor asked for it, with its contents.
    pub files: Vec<(Text, Blob)>,
}

/// How a build went on one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Built {
    /// The device.
    pub device: ObjectId,
    /// Whether it succeeded. A build with a callback can fail after its call returned `CL_SUCCESS`.
    pub succeeded: bool,
    /// The build log.
    pub log: Text,
}

/// The shape of a memory object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    /// A buffer of this many bytes.
    Buffer(u64),
    /// An image.
    Image(ImageShape),
}

/// Something that a trace lacks, or that will not replay elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limitation {
    /// The first call that it concerns.
    pub call: Option<CallIndex>,
    /// Whether work that affects the results went unrecorded, so that no replay can be `same`.
    pub shapes_results: bool,
    /// What is lacking, and what to do about it.
    pub message: Text,
}

/// The end of a process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessEnd {
    /// How, where that is known.
    pub ending: Option<Ending>,
    /// The thread that called `exit`, if one did. It is `u32::MAX` for a thread that never called OpenCL.
    pub exiting_thread: Option<ThreadId>,
    /// When.
    pub time: Time,
}

/// The end of a capture.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// How the captured command ended, where that is known.
    pub ending: Option<Ending>,
    /// Whether the recorder dropped nothing.
    pub complete: bool,
    /// When.
    pub time: Time,
}
