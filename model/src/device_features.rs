//! Tells which versions and optional features of OpenCL C a device has.

use clreplay_format::{Device, Text};
use clreplay_source::BuildOptions;
use opencl_sys as cl;

/// Every compiler defines this one, for any version of the language, unless its device has the embedded profile.
const INT64: &str = "int64";

/// The features that are optional in OpenCL C 3.0 and part of 2.0. A compiler defines their macros for 2.0 too.
const OF_VERSION_2: [&str; 11] = [
    "atomic_order_acq_rel",
    "atomic_order_seq_cst",
    "atomic_scope_device",
    "atomic_scope_all_devices",
    "device_enqueue",
    "generic_address_space",
    "images",
    "pipes",
    "program_scope_global_variables",
    "read_write_images",
    "work_group_collective_functions",
];

/// Features that a device has if its answer to a query has any of these bits.
const BY_QUERY: [(&str, u32, u64); 12] = [
    ("atomic_order_acq_rel", cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, cl::CL_DEVICE_ATOMIC_ORDER_ACQ_REL),
    ("atomic_order_seq_cst", cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, cl::CL_DEVICE_ATOMIC_ORDER_SEQ_CST),
    ("atomic_scope_device", cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, cl::CL_DEVICE_ATOMIC_SCOPE_DEVICE),
    ("atomic_scope_all_devices", cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, cl::CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES),
    ("device_enqueue", cl::CL_DEVICE_MAX_ON_DEVICE_QUEUES, !0),
    ("generic_address_space", cl::CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT, !0),
    ("images", cl::CL_DEVICE_IMAGE_SUPPORT, !0),
    ("pipes", cl::CL_DEVICE_MAX_PIPE_ARGS, !0),
    ("program_scope_global_variables", cl::CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE, !0),
    ("read_write_images", cl::CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS, !0),
    ("subgroups", cl::CL_DEVICE_MAX_NUM_SUB_GROUPS, !0),
    ("work_group_collective_functions", cl::CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT, !0),
];

/// Features that an extension brings.
const BY_EXTENSION: [(&str, &str); 3] =
    [("fp64", "cl_khr_fp64"), ("3d_image_writes", "cl_khr_3d_image_writes"), ("subgroups", "cl_khr_subgroups")];

/// The first "major.minor" in a version string.
pub fn version(text: &[u8]) -> (u8, u8) {
    let is_version = |three: &&[u8]| three[0].is_ascii_digit() && three[1] == b'.' && three[2].is_ascii_digit();
    text.windows(3).find(is_version).map_or((1, 0), |three| (three[0] - b'0', three[2] - b'0'))
}

fn macro_name(feature: &str) -> String {
    format!("__opencl_c_{feature}")
}

/// The version and the name in each `cl_name_version` of an answer.
fn named_versions(answer: &[u8]) -> impl Iterator<Item = ((u32, u32), Text)> {
    answer.as_chunks::<{ size_of::<cl::cl_name_version>() }>().0.iter().map(|entry| {
        // The major version is in bits 22 to 31, and the minor in bits 12 to 21.
        let packed = u32::from_le_bytes([entry[0], entry[1], entry[2], entry[3]]);
        ((packed >> 22, packed >> 12 & 0x3FF), Text::until_zero(&entry[4..]))
    })
}

/// The macros of a device's features. Where it did not list them, as none does before OpenCL 3.0, they follow from its
/// other answers.
fn features(device: &Device) -> Vec<String> {
    if let Some(listed) = device.info.get(cl::CL_DEVICE_OPENCL_C_FEATURES).filter(|listed| !listed.is_empty()) {
        return named_versions(listed).map(|(_, name)| name.lossy().into()).collect();
    }
    let by_query = BY_QUERY.iter().filter(|(_, query, bits)| device.info.number(*query).unwrap_or(0) & bits != 0);
    let by_extension = BY_EXTENSION.iter().filter(|(_, extension)| device.has_extension(extension));
    let is_version_2 = version(&device.info.text(cl::CL_DEVICE_OPENCL_C_VERSION)) == (2, 0);
    let by_version = OF_VERSION_2.into_iter().filter(|_| is_version_2).chain(has_int64(device).then_some(INT64));
    by_query.map(|it| it.0).chain(by_extension.map(|it| it.0)).chain(by_version).map(macro_name).collect()
}

fn has_int64(device: &Device) -> bool {
    !device.info.text(cl::CL_DEVICE_PROFILE).starts_with(b"EMBEDDED") || device.has_extension("cles_khr_int64")
}

/// Whether a device says that it has an extension, or a feature by the name of its macro.
pub(crate) fn claims(device: &Device, name: &str) -> bool {
    device.has_extension(name) || features(device).iter().any(|feature| feature == name)
}

/// Whether a device's compiler accepts this version of OpenCL C.
pub(crate) fn has_language(device: &Device, (major, minor): (u8, u8)) -> bool {
    let mut listed = named_versions(device.info.get(cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS).unwrap_or_default());
    (major, minor) <= version(&device.info.text(cl::CL_DEVICE_OPENCL_C_VERSION))
        || listed.any(|(listed, _)| listed == (major.into(), minor.into()))
}

/// The macros of extensions and features that a device's compiler defines for a build with these options.
pub(crate) fn macros(device: &Device, options: &BuildOptions) -> Vec<String> {
    // OpenCL makes 1.2 the default, but PoCL takes its device's own version.
    let is_pocl = device.platform_name().starts_with(b"Portable Computing Language");
    let default = if is_pocl { version(&device.info.text(cl::CL_DEVICE_VERSION)) } else { (1, 2) };
    let int64 = has_int64(device).then_some(INT64);
    let mut macros: Vec<_> = match options.language_version().unwrap_or(default) {
        (3.., _) => features(device),
        (2, _) => OF_VERSION_2.into_iter().chain(int64).map(macro_name).collect(),
        _ => int64.into_iter().map(macro_name).collect(),
    };
    macros.extend(device.info.text(cl::CL_DEVICE_EXTENSIONS).lossy().split_whitespace().map(String::from));
    macros
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::Info;

    fn defines(answers: &[(u32, &[u8])], options: &str, feature: &str) -> bool {
        let info = Info(answers.iter().map(|(name, bytes)| (*name, Text::from(*bytes))).collect());
        let device = Device { info, ..Device::default() };
        macros(&device, &BuildOptions::parse(options.as_bytes())).contains(&macro_name(feature))
    }

    #[test]
    fn listed_features_are_defined_from_version_3() {
        let mut entry = [0; size_of::<cl::cl_name_version>()];
        entry[4..19].copy_from_slice(b"__opencl_c_fp64");
        let listed = [(cl::CL_DEVICE_OPENCL_C_FEATURES, &entry[..])];
        let versions = ["", "-cl-std=CL1.2", "-cl-std=CL2.0", "-cl-std=CL3.0", "-cl-std=CLC++2021"];
        assert_eq!(versions.map(|it| defines(&listed, it, "fp64")), [false, false, false, true, true]);
        assert_eq!(versions.map(|it| defines(&listed, it, "pipes")), [false, false, true, false, false]);
    }

    #[test]
    fn unlisted_features_follow_from_other_answers() {
        let relaxed_and_acquire =
            (cl::CL_DEVICE_ATOMIC_ORDER_RELAXED | cl::CL_DEVICE_ATOMIC_ORDER_ACQ_REL).to_le_bytes();
        let answers = [
            (cl::CL_DEVICE_EXTENSIONS, &b"cl_khr_fp64"[..]),
            (cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, &relaxed_and_acquire),
        ];
        let features = ["fp64", "int64", "atomic_order_acq_rel", "atomic_order_seq_cst", "subgroups"];
        assert_eq!(features.map(|it| defines(&answers, "-cl-std=CL3.0", it)), [true, true, true, false, false]);
    }
}
