//! The vocabulary in which the table of calls is written.

use super::{Function, Key};
use crate::names::Family;
use serde::{Deserialize, Serialize};

/// The index of a parameter in its function's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(pub u8);

impl Position {
    /// The position as an index into parameters or arguments.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// What brought a function into OpenCL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// A loader exports it since this major and minor version.
    Core(u8, u8),
    /// Apps look it up by name, where a platform has this extension.
    Extension(&'static str),
}

pub(super) const GL: Provider = Provider::Extension("cl_khr_gl_sharing");
pub(super) const D3D10: Provider = Provider::Extension("cl_khr_d3d10_sharing");
pub(super) const D3D11: Provider = Provider::Extension("cl_khr_d3d11_sharing");
pub(super) const DX9: Provider = Provider::Extension("cl_khr_dx9_media_sharing");
pub(super) const NV_D3D9: Provider = Provider::Extension("cl_nv_d3d9_sharing");
pub(super) const NV_D3D10: Provider = Provider::Extension("cl_nv_d3d10_sharing");
pub(super) const NV_D3D11: Provider = Provider::Extension("cl_nv_d3d11_sharing");
pub(super) const INTEL_DX9: Provider = Provider::Extension("cl_intel_dx9_media_sharing");
pub(super) const USM: Provider = Provider::Extension("cl_intel_unified_shared_memory");
pub(super) const COMMAND_BUFFER: Provider = Provider::Extension("cl_khr_command_buffer");
pub(super) const VA_API: Provider = Provider::Extension("cl_intel_va_api_media_sharing");
pub(super) const SEMAPHORE: Provider = Provider::Extension("cl_khr_semaphore");

/// A kind of object that has an id in a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// `cl_platform_id`.
    Platform,
    /// `cl_device_id`.
    Device,
    /// `cl_context`.
    Context,
    /// `cl_command_queue`.
    Queue,
    /// `cl_mem`.
    Mem,
    /// `cl_sampler`.
    Sampler,
    /// `cl_program`.
    Program,
    /// `cl_kernel`.
    Kernel,
    /// `cl_event`.
    Event,
    /// `cl_command_buffer_khr`.
    CommandBuffer,
    /// The pointer that one map returned. Nested maps may share an address, but never an id.
    Mapping,
    /// An SVM or USM allocation.
    Allocation,
    /// `cl_semaphore_khr`.
    Semaphore,
}

impl Kind {
    /// The status of a call that is given a bad handle of this kind.
    pub const fn invalid_status(self) -> i32 {
        use opencl_sys as cl;
        match self {
            Self::Platform => cl::CL_INVALID_PLATFORM,
            Self::Device => cl::CL_INVALID_DEVICE,
            Self::Context => cl::CL_INVALID_CONTEXT,
            Self::Queue => cl::CL_INVALID_COMMAND_QUEUE,
            Self::Mem => cl::CL_INVALID_MEM_OBJECT,
            Self::Sampler => cl::CL_INVALID_SAMPLER,
            Self::Program => cl::CL_INVALID_PROGRAM,
            Self::Kernel => cl::CL_INVALID_KERNEL,
            Self::Event => cl::CL_INVALID_EVENT,
            Self::CommandBuffer => cl::CL_INVALID_COMMAND_BUFFER_KHR,
            Self::Semaphore => cl::CL_INVALID_SEMAPHORE_KHR,
            Self::Mapping | Self::Allocation => cl::CL_INVALID_VALUE,
        }
    }

    /// A short lower-case name, fit for a variable in C.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Platform => "platform",
            Self::Device => "device",
            Self::Context => "context",
            Self::Queue => "queue",
            Self::Mem => "mem",
            Self::Sampler => "sampler",
            Self::Program => "program",
            Self::Kernel => "kernel",
            Self::Event => "event",
            Self::CommandBuffer => "commands",
            Self::Mapping => "map",
            Self::Allocation => "svm",
            Self::Semaphore => "semaphore",
        }
    }
}

/// The C signature of a callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallbackKind {
    /// `(errinfo, private_info, cb, user_data)`.
    ContextMessage,
    /// `(program, user_data)`, when a build is done.
    Built,
    /// `(event, status, user_data)`.
    EventStatus,
    /// `(object, user_data)`, when the object is destroyed.
    Destroyed,
    /// `(queue, num_svm_pointers, svm_pointers, user_data)`.
    SvmFree,
    /// `(args)`: a native kernel.
    NativeKernel,
}

/// What one parameter's word means, and so which `Value` stands for it in a record.
///
/// A null pointer is always `Null`. A pointer that was not followed, because the driver would not have followed it
/// either, is `Present`. An output is `Null` or `Present` on entry, and gets its value in the return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A `cl_uint`: `Number`.
    Uint,
    /// A `cl_int`: `Number`, holding its 32 bits.
    Int,
    /// A `size_t`: `Number`.
    Size,
    /// A `cl_bool`: `Number`.
    Bool,
    /// The `cl_bool` that makes a command block: `Number`.
    Blocking,
    /// A 32-bit constant: `Number`.
    Enum(Family),
    /// A 64-bit bit field: `Number`.
    Flags(Family),
    /// A handle: `Object`.
    Handle(Kind),
    /// As many handles as the given parameter counts: `Objects`.
    Handles(Kind, Position),
    /// As many `size_t` as the given parameter counts: `Numbers`.
    Sizes(Position),
    /// As many `cl_uint` as the given parameter counts: `Numbers`.
    Uints(Position),
    /// Three `size_t`, an origin or a region: `Numbers`. An origin has a fourth only if that is a mipmap level above 0.
    Triple,
    /// Keys with their values, up to a zero key: `Numbers`, with the terminators. Platforms and listed devices are ids.
    Properties,
    /// A device partition list: `Numbers`, with its terminators.
    Partition,
    /// A C string: `Bytes`, without the terminator.
    Name,
    /// As many C strings as the given parameter counts: `Texts`.
    Names(Position),
    /// Source strings, by count and lengths: `Blobs`, without terminators.
    Sources(Position, Position),
    /// Program binaries, by count and lengths: `Blobs`.
    Binaries(Position, Position),
    /// As many bytes as the given parameter says: `Bytes`.
    Data(Position),
    /// As many bytes as the given parameter says, often very many: `Blobs`, holding one.
    Bulk(Position),
    /// A fill colour, of 16 bytes (4 for a depth image): `Bytes`.
    Color,
    /// A `cl_image_format`: `Numbers`, its two fields.
    ImageFormat,
    /// A `cl_image_desc`: `Numbers`, its ten fields, of which the last is an id.
    ImageDesc,
    /// A `cl_buffer_region`: `Numbers`, its two fields.
    Region,
    /// The app's memory, whose bytes are in an `Upload` or `Download` fact: `Present`.
    Host,
    /// A pointer: `Pointer` if it lies in an SVM or USM allocation, else as for `Host`, as is one that a new buffer copies.
    /// A device address is a `Pointer` into its buffer, or else a `Number`.
    Pointer,
    /// As many such pointers as the given parameter counts: `Pointers`.
    Pointers(Position),
    /// A kernel argument of the given size: `Bytes` for a scalar, `Object` for a handle (id 0 for a null one), and
    /// `Either` where the bytes equal a handle but the kernel's signature is unknown.
    ArgValue(Position),
    /// `clSetKernelExecInfo`'s value, of the given size: `Pointers` for a list of them, else `Bytes`.
    ExecInfo(Position),
    /// A function of the app's: `Present`.
    Callback(CallbackKind),
    /// A word that means nothing outside the app, such as user data: `Present`.
    Opaque,
    /// Output: `errcode_ret`. It stays `Present`, since the return holds the status.
    OutStatus,
    /// Output: one new handle: `Object`.
    OutHandle(Kind),
    /// Output: at most as many handles as the given parameter counts: `Objects`.
    OutHandles(Kind, Position),
    /// Output: a query's answer, of at most the given size: `Bytes`; `Objects` for handles; `Blobs` for binaries.
    OutInfo(Position),
    /// Output: at most as many image formats as the given parameter counts: `Numbers`, in pairs.
    OutFormats(Position),
    /// Output: as many `cl_int` as the given parameter counts: `Numbers`.
    OutInts(Position),
    /// Output: as many `size_t` as the given parameter counts: `Numbers`.
    OutSizes(Position),
    /// Output: one `cl_uint`: `Number`.
    OutUint,
    /// Output: one `size_t` or `cl_ulong`: `Number`.
    OutSize,
}

impl Role {
    /// Whether the parameter is 32 bits wide, so that the upper half of its word is arbitrary.
    pub const fn is_narrow(self) -> bool {
        matches!(self, Self::Uint | Self::Int | Self::Bool | Self::Blocking | Self::Enum(_))
    }

    /// For an output that is a list, the parameter that says how many items it has room for.
    pub const fn output_count(self) -> Option<Position> {
        use Role::{OutFormats, OutHandles, OutInfo, OutInts, OutSizes};
        let (OutHandles(_, at) | OutInfo(at) | OutFormats(at) | OutInts(at) | OutSizes(at)) = self else { return None };
        Some(at)
    }

    /// Whether the driver writes through it.
    pub const fn is_output(self) -> bool {
        matches!(self, Self::OutStatus | Self::OutHandle(_) | Self::OutUint | Self::OutSize)
            || self.output_count().is_some()
    }
}

/// What a function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    /// A status.
    Status,
    /// A new object. The status is in `errcode_ret`; without one, a null result counts as `CL_OUT_OF_RESOURCES`.
    New(Kind),
    /// A function's address: `Present` or `Null`.
    Address,
    /// `void`.
    Nothing,
}

/// One end of a transfer, in terms of the call's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Consecutive bytes: the buffer and the offset.
    Span(Position, Position),
    /// A box of bytes: the buffer, origin, row pitch and slice pitch.
    Rect(Position, Position, Position, Position),
    /// A box of pixels: the image and the origin.
    Pixels(Position, Position),
    /// Consecutive bytes at a pointer, which is the app's memory unless it lies in an allocation.
    At(Position),
    /// A box of the app's bytes: the pointer, origin, row pitch and slice pitch.
    HostRect(Position, Position, Position, Position),
    /// A box of the app's pixels: the pointer, row pitch and slice pitch.
    HostPixels(Position, Position, Position),
    /// The pointer that a map returns.
    Mapped,
    /// A pattern or colour, repeated.
    Pattern,
}

impl Place {
    /// The parameter that holds the object or pointer.
    pub const fn holder(self) -> Option<Position> {
        match self {
            Self::Span(at, _) | Self::Rect(at, ..) | Self::Pixels(at, _) | Self::At(at) => Some(at),
            Self::HostRect(at, ..) | Self::HostPixels(at, ..) => Some(at),
            Self::Mapped | Self::Pattern => None,
        }
    }
}

/// A read, write, copy, fill or map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Where the bytes come from.
    pub from: Place,
    /// Where they go.
    pub to: Place,
    /// The parameter that says how much: a size in bytes, or a region (in pixels, if either end is an image).
    pub extent: Position,
}

pub(super) const fn transfer(from: Place, to: Place, extent: Position) -> Action {
    Action::Transfer(Transfer { from, to, extent })
}

pub(super) const fn fill(to: Place, extent: Position) -> Action {
    transfer(Place::Pattern, to, extent)
}

/// What sets a function apart from others with its [`Action`]. Code asks for these, never for a function by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attribute {
    /// A query that can give a program's binaries.
    AnswersBinaries,
    /// A query that can give an event's execution status.
    AnswersStatus,
    /// It waits for the commands that use the memory which it frees.
    Blocks,
    /// Its pointer is a buffer's address on the device, which need not mean anything on the host.
    DeviceAddress,
    /// Where a platform lacks it, this older or core function can do its work, given the arguments of the same names.
    FallsBackTo(&'static Function),
    /// It makes a command buffer ready to run.
    Finalizes,
    /// The app can read and write what it allocates without a map.
    HostVisible,
    /// It makes images of this type only.
    ImageType(u32),
    /// It makes an object of memory that can change with no call, and so gets a `Fact::Imported`.
    Imports,
    /// It concerns semaphores, or objects that are shared with another API. A replay has neither.
    Interop,
    /// It succeeds only once its event is complete.
    NeedsCompletion,
    /// It refuses a null pointer for its event.
    NeedsEvent,
    /// Commands may use the shared object that it makes without acquiring it.
    NeedsNoAcquire,
    /// It refuses an empty wait list.
    NeedsWaitList,
    /// Its parameter of the first name has the second name in the function that it [falls back to](Self::FallsBackTo).
    Renames(Key, Key),
    /// Its command signals the semaphores that it lists.
    SignalsSemaphores,
    /// Its command ends once each semaphore that it lists is signalled, and takes those signals.
    WaitsForSemaphores,
}

/// An action with the attributes that its entry adds.
pub(super) struct Attributed(pub Action, pub &'static [Attribute]);

impl Action {
    pub(super) const fn with(self, attributes: &'static [Attribute]) -> Attributed {
        Attributed(self, attributes)
    }
}

impl Attributed {
    /// The table ends every entry with this, so that those with attributes and those without have one type.
    pub(super) const fn with(self, _: &[Attribute; 0]) -> Self {
        self
    }
}

/// What a call does, as far as capture, replay or analysis must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing beyond what its roles say.
    Plain,
    /// Asks, and changes nothing.
    Query,
    /// Finds an extension function.
    Lookup,
    /// Takes a reference to its first argument.
    Retain,
    /// Drops a reference to its first argument.
    Release,
    /// Splits a device.
    SplitDevice,
    /// Makes a context.
    MakeContext,
    /// Makes a queue.
    MakeQueue,
    /// Changes a queue's properties.
    SetQueueProperty,
    /// Makes a buffer.
    MakeBuffer,
    /// Makes a view of part of a buffer.
    MakeSubBuffer,
    /// Makes an image, which may be a view of a buffer or of another image.
    MakeImage,
    /// Makes a pipe.
    MakePipe,
    /// Makes a memory object from one of another API, whose shape is in a fact.
    MakeShared,
    /// Allocates SVM or USM.
    Allocate,
    /// Frees SVM or USM, at once or in queue order.
    Free,
    /// Makes a program from source, IL, binaries or built-in kernels.
    MakeProgram,
    /// Sets a specialisation constant.
    Specialize,
    /// Builds a program.
    Build,
    /// Compiles a program.
    Compile,
    /// Links programs into a new one.
    Link,
    /// Makes one kernel, or all of a program's.
    MakeKernels,
    /// Copies a kernel with its arguments.
    CloneKernel,
    /// Sets a kernel argument.
    SetArg,
    /// Tells a kernel of memory that it uses through pointers.
    SetExecInfo,
    /// Runs a kernel.
    Launch,
    /// Runs a function of the app's, whose effect is in snapshots.
    RunNative,
    /// Moves bytes.
    Transfer(Transfer),
    /// Ends a map.
    Unmap,
    /// Moves memory between devices, and may discard its contents.
    Migrate,
    /// Takes over objects from another API, whose contents are in snapshots.
    Acquire,
    /// Hands objects back to another API.
    Relinquish,
    /// Completes after its wait list or, if that is empty, after all earlier commands of its queue.
    Marker,
    /// A marker that later commands of its queue wait for.
    Barrier,
    /// Waits for events.
    Wait,
    /// Waits for a queue.
    Finish,
    /// Submits a queue's commands.
    Flush,
    /// Makes a user event.
    MakeUserEvent,
    /// Makes an event from another API's fence.
    MakeSharedEvent,
    /// Completes or fails a user event.
    SetUserEvent,
    /// Registers a callback.
    Subscribe,
    /// Runs a command buffer.
    RunCommands,
}
