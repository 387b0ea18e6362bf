//! Ways in which a call is changed to suit a device.

use super::Reason;
use super::exceeded_limit::constant_name;
use clreplay_format::{Family, ImageShape, Text};

clreplay_format::coded_enum! {
    /// A change to a call that keeps its meaning.
    Adaptation {
        "one-device" OneDevice(count: usize) => "one device is used in place of the context's {count} devices";
        "whole-device" WholeDevice => "the whole device is used in place of its sub-devices";
        "queue-properties-dropped" QueueProperties(flags: u64)
            => "the queue is created without {}, which this device lacks", Family::QueueProperties.name_of(*flags);
        "queue-hints-dropped" QueueHints => "the queue is created without the hints that the recorded driver got";
        "coarse-grained-svm" CoarseGrainedSvm
            => "coarse-grained SVM replaces fine-grained SVM, and what the app wrote to it is copied in";
        "svm-for-usm" SvmForUsm => "coarse-grained SVM replaces Intel's unified shared memory";
        "svm-for-device-address" SvmForDeviceAddress
            => "the buffer is created over coarse-grained SVM, since this device lacks cl_ext_buffer_device_address";
        "nv-buffer-flags-dropped" NvBufferFlags(flags: u64)
            => "clCreateBuffer replaces clCreateBufferNV, whose flags ({flags:#x}) only say where the memory lies";
        "empty-launch" EmptyLaunch => "a marker replaces a launch with no work-items, which this device does not accept";
        "empty-local-argument" EmptyLocalArgument
            => "a local memory argument of size 0 gets 1 byte, since size 0 needs OpenCL 3.1";
        "argument-assumed-handle" AssumedHandle
            => "a kernel argument has the same bytes as a handle and its type is unknown, so it is passed as a handle";
        "work-group-size-dropped" WorkGroupSize(cause: Reason)
            => "the driver chooses the work-group size, since the kernel does not depend on it: {cause}";
        "sub-buffer-copied" SubBufferCopied(alignment: u64)
            => "a separate buffer replaces the sub-buffer, since this device aligns sub-buffers to {alignment} bytes";
        "wider-image-format" WiderImageFormat(recorded: ImageShape, wider: ImageShape)
            => "an image of {}, {} replaces one of {}, {}, and its pixels are converted",
            constant_name(wider.channel_order), constant_name(wider.channel_type),
            constant_name(recorded.channel_order), constant_name(recorded.channel_type);
        "vendor-option-dropped" VendorOption(option: Text)
            => "the build option {} is left out, since it is for another vendor's compiler", option.lossy();
        "hint-option-dropped" HintOption(option: Text)
            => "the build option {} is left out, since it is only a hint and this compiler refuses it", option.lossy();
        "undefined-in-source" UndefinedInSource(option: Text)
            => "`#undef` replaces the build option {}, which OpenCL does not define", option.lossy();
        "memory-flags-dropped" MemoryFlags(flags: u64)
            => "the memory flags {flags:#x} are left out, since they are hints for another driver";
        "memory-property-dropped" MemoryProperty(name: u64)
            => "the memory property {name:#x} is left out, since it is for another driver or process";
        "kernel-hint-dropped" KernelHint(name: u32)
            => "the kernel setting {name:#x} is left out, since it is a hint for another driver";
        "unused-kernels-dropped" UnusedKernels(cause: Reason)
            => "the program is built without the kernels that the app never launches, since {cause}";
        "double-emulated" DoubleEmulated(cause: Reason)
            => "`double` arithmetic is emulated with integers, correctly rounded, since {cause}";
        "source-for-binary" SourceForBinary => "the program is built from its source, in place of the recorded binary";
        "plain-for-shared" PlainForShared => "a plain memory object replaces one that was shared with another API";
        "markers-for-semaphore" MarkersForSemaphore => "markers and their events replace the semaphore, and keep its order";
        "native-kernel-effect" NativeKernelEffect => "a native kernel cannot be replayed, so its recorded results are copied in";
        "separate-commands" SeparateCommands => "the command buffer's commands are enqueued one by one";
        "host-memory-changed" HostMemoryChanged =>
            "the app changed the host memory that a memory object uses, and the change is copied in";
        "rounding-replaced" RoundingReplaced =>
            "this sample and later ones go on from the recorded values, where this device rounded otherwise";
        "zeros-assumed" ZerosAssumed =>
            "the values that this call reads were computed from uninitialised memory, and agree if that holds zeros";
        "include-found" IncludeFound => "the recorded driver could not find an included file, but the trace holds it";
        "transfers-by-maps" TransfersByMaps =>
            "this device's reads, writes or copies change the bytes, so clreplay accesses memory through maps";
    }
}
