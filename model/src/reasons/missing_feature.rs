//! Features that a call needs and a device lacks.

use super::Reason;
use super::exceeded_limit::{constant_name, format_sizes};
use clreplay_format::ImageShape;

clreplay_format::coded_enum! {
    /// Why a call cannot be replayed on one device.
    MissingFeature {
        "missing-opencl-version" Version(major: u8, minor: u8, function: &'static str)
            => "the device lacks OpenCL {major}.{minor}, which {function} needs";
        "missing-opencl-c-version" LanguageVersion(major: u8, minor: u8) => "the device lacks OpenCL C {major}.{minor}";
        "missing-extension" Extension(name: String) => "the device lacks the extension {name}";
        "missing-language-feature" LanguageFeature(name: String) => "the device lacks the OpenCL C feature {name}";
        "missing-built-in" BuiltIn(name: String, provider: String)
            => "the device lacks the built-in `{name}`, which comes with {provider}";
        "missing-vendor-built-in" VendorBuiltIn(name: String, vendor: &'static str)
            => "the device lacks {vendor}'s built-in `{name}`";
        "missing-instruction-set" Assembly(set: &'static str) => "the device cannot run inline {set} assembly";
        "missing-cxx" Cxx => "the device's compiler lacks AMD's C++ kernel language (-x clc++)";
        "missing-correct-rounding" CorrectRounding
            => "the device lacks correctly rounded division and square root (-cl-fp32-correctly-rounded-divide-sqrt)";
        "missing-sub-group-size" SubGroupSize(size: u64)
            => "the device does not offer sub-groups of {size} work-items (intel_reqd_sub_group_size)";
        "missing-parameter-types" ParameterTypes(feature: String)
            => "the device lacks {feature}, without which the kernel's parameters have other types than the app's data";
        "other-parameter-types" OtherParameterTypes(feature: String)
            => "the recorded device lacked {feature}, with which the kernel's parameters have other types than the app's data";
        "missing-device-queues" DeviceQueues => "the device lacks device-side queues";
        "missing-images" Images => "the device does not support images";
        "missing-image-format" ImageFormat(shape: ImageShape) => "the device lacks the image format {}, {} for {}",
            constant_name(shape.channel_order), constant_name(shape.channel_type), constant_name(shape.image_type);
        "missing-image-pitch" ImagePitch(pixels: u64)
            => "the device cannot create a 2D image from a buffer with a row pitch of {pixels} pixels";
        "missing-pipes" Pipes => "the device does not support pipes";
        "missing-svm" Svm => "the device lacks shared virtual memory (SVM)";
        "missing-system-svm" SystemSvm => "the device lacks fine-grained system SVM";
        "missing-spirv" SpirV => "the device cannot load SPIR-V";
        "missing-built-in-kernel" BuiltInKernel(name: String) => "the device lacks the built-in kernel {name}";
        "missing-second-device" SecondDevice
            => "the app builds this program with different options for each device, but replay uses only one device";
        "binary-for-other-driver" Binary => "the program is a binary, which only the recorded driver can load";
        "missing-non-uniform-work-groups" NonUniformGroups(global: Vec<u64>, local: Vec<u64>)
            => "the device needs the global size {} to be a multiple of the local size {}",
            format_sizes(global), format_sizes(local);
        "work-group-size-required" WorkGroupSize(cause: Reason)
            => "{cause}; another size cannot be used, since the kernel's results may depend on it";
        "misaligned-sub-buffer-image" MisalignedImage
            => "the image is created from a sub-buffer whose origin is not aligned for this device";
        "misaligned-svm-sub-buffer" MisalignedSvm(alignment: u64)
            => "the sub-buffer lies in SVM, and its origin is not aligned to the {alignment} bytes this device needs";
        "misaligned-sub-buffers-overlap" MisalignedOverlap(alignment: u64)
            => "the command uses overlapping buffers, and one is not aligned to {alignment} bytes for this device";
    }
}

impl MissingFeature {
    /// The lack of an extension, or of an optional feature of OpenCL C by the name of its macro.
    pub(crate) fn named(name: &str) -> Self {
        if name.starts_with("__") { Self::LanguageFeature(name.into()) } else { Self::Extension(name.into()) }
    }
}
