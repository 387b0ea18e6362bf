//! Reads a compiler's log, to tell a feature that the device lacks from a fault.

use super::built_ins;
use crate::device_features::{claims, has_language};
use crate::reasons::MissingFeature;
use clreplay_format::Device;
use clreplay_source::BuildOptions;
use opencl_sys as cl;

/// Parts of the messages by which compilers and linkers say that they do not know a name.
const UNKNOWN_NAME: [&str; 12] = [
    "undeclared",
    "implicit declaration",
    "unknown type name",
    "unknown builtin",
    "is undefined",
    "undefined symbol",
    "undefined hidden symbol",
    "undefined reference",
    "cannot find symbol",
    "symbols not found",
    "unresolved",
    "unimplemented function",
];

/// Parts of the messages by which clang refuses what an optional feature would allow, with that feature.
const REFUSED_CONSTRUCTS: [(&str, &str); 9] = [
    ("changes address space of", "__opencl_c_generic_address_space"),
    ("'generic' type qualifier", "__opencl_c_generic_address_space"),
    ("'__generic' type qualifier", "__opencl_c_generic_address_space"),
    ("cannot pass pointer to address space", "__opencl_c_generic_address_space"),
    ("must reside in constant address space", "__opencl_c_program_scope_global_variables"),
    ("access qualifier 'read_write'", "__opencl_c_read_write_images"),
    ("access qualifier '__read_write'", "__opencl_c_read_write_images"),
    ("'pipe' type qualifier", "__opencl_c_pipes"),
    ("blocks support disabled", "__opencl_c_device_enqueue"),
];

/// The starts of built-in functions' names, with an extension that lets them take more types.
const OVERLOADS: [(&str, &str); 6] = [
    ("atom_", "cl_khr_int64_base_atomics"),
    ("atom_", "cl_khr_int64_extended_atomics"),
    ("atomic_fetch_", "cl_ext_float_atomics"),
    ("sub_group_", "cl_khr_subgroup_extended_types"),
    ("intel_sub_group_block_", "cl_intel_subgroup_local_block_io"),
    ("write_image", "cl_khr_3d_image_writes"),
];

/// A build that succeeded in the recording, and fails on this device.
pub struct FailedBuild<'a> {
    /// The device on which it fails.
    pub device: &'a Device,
    /// The device on which it succeeded.
    pub recorded: &'a Device,
    /// Its options, as recorded.
    pub options: &'a BuildOptions,
    /// Whether the program's source has this name. One that it lacks is the compiler's own doing.
    pub mentions: &'a dyn Fn(&str) -> bool,
    /// Whether the program, as the recorded device read it, calls a function of this name and does not define it.
    pub calls_undefined: &'a dyn Fn(&str) -> bool,
}

impl FailedBuild<'_> {
    /// What the options ask for that the device does not claim.
    pub fn missing_for_options(&self) -> Option<MissingFeature> {
        const CXX: &str = "cl_ext_cxx_for_opencl";
        let asks_for = |start: &[u8]| self.options.iter().any(|option| option.text.starts_with(start));
        let single = self.device.info.number(cl::CL_DEVICE_SINGLE_FP_CONFIG).unwrap_or(!0);
        if asks_for(b"-cl-std=CLC++") {
            return (!self.device.has_extension(CXX)).then(|| MissingFeature::Extension(CXX.into()));
        }
        match self.options.language_version() {
            Some((major, minor)) if !has_language(self.device, (major, minor)) => {
                Some(MissingFeature::LanguageVersion(major, minor))
            }
            _ if asks_for(b"-cl-fp32-correctly-rounded") && single & cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT == 0 => {
                Some(MissingFeature::CorrectRounding)
            }
            _ => None,
        }
    }

    /// What the log shows the device to lack.
    ///
    /// The first error decides, since later ones may only follow from it. If that is about an unknown name which
    /// tells nothing, such as a constant of some extension, the next one decides.
    pub fn missing_in_log(&self, log: &str) -> Option<MissingFeature> {
        for error in errors(log) {
            let missing = self.missing_for_error(&error, log);
            if missing.is_some() || !is_about_unknown_name(&error) {
                return missing;
            }
        }
        None
    }

    /// Whether the recorded device claimed an extension or feature, and this one does not.
    fn is_lost(&self, feature: &str) -> bool {
        (feature.starts_with("cl") || feature.starts_with("__opencl_c_"))
            && claims(self.recorded, feature)
            && !claims(self.device, feature)
    }

    fn missing_for_error(&self, error: &str, log: &str) -> Option<MissingFeature> {
        let lacks_overload = error.contains("no matching function") || error.contains("is ambiguous");
        let is_about_name = lacks_overload || is_about_unknown_name(error) || error.contains("needs target feature");
        let may_be_built_in = |name: &&str| {
            if built_ins::is_guessed(name) { (self.calls_undefined)(name) } else { (self.mentions)(name) }
        };
        let names: Vec<_> = names(error).filter(|name| is_about_name && may_be_built_in(name)).collect();

        let of_types = quoted(error).flat_map(words).filter_map(built_ins::extension_of_type);
        let is_version_2 = self.options.language_version().is_some_and(|version| version >= (2, 0));
        let of_constructs = REFUSED_CONSTRUCTS.iter().filter(|(message, _)| is_version_2 && error.contains(message));
        let mut implied = of_types.chain(of_constructs.map(|(_, feature)| *feature));
        let named = words(error).find(|word| self.is_lost(word));
        if let Some(feature) = named.or(implied.find(|feature| self.is_lost(feature))) {
            return Some(MissingFeature::named(feature));
        }
        if let Some(missing) = names.iter().find_map(|name| built_ins::missing(name, self.device, self.recorded)) {
            return Some(missing);
        }
        // What is left is a name that an extension may add or overload. A compiler warns of a pragma that enables an
        // extension which it lacks. Many sources enable `double` and `half` without using them, and their use shows above.
        let of_overloads =
            OVERLOADS.iter().filter(|(start, _)| lacks_overload && names.iter().any(|it| it.starts_with(start)));
        let warnings =
            log.lines().filter(|line| !names.is_empty() && line.contains("warning") && line.contains("extension"));
        let enabled = warnings.flat_map(words).filter(|name| !name.starts_with("cl_khr_fp") && *name != "cl_amd_fp64");
        let mut possible = enabled.chain(of_overloads.map(|(_, extension)| *extension));
        possible.find(|extension| self.is_lost(extension)).map(MissingFeature::named)
    }
}

/// The parts of a message that are in quotes.
fn quoted(message: &str) -> impl Iterator<Item = &str> {
    message.split('\'').skip(1).step_by(2)
}

fn is_about_unknown_name(message: &str) -> bool {
    let message = message.to_lowercase();
    UNKNOWN_NAME.iter().any(|part| message.contains(part))
}

/// The errors in a log, in order, each with the notes that follow it. Warnings, quoted source, headings and counts
/// are none.
fn errors(log: &str) -> Vec<String> {
    let (mut errors, mut is_open) = (Vec::<String>::new(), false);
    for line in log.lines().filter(|line| !line.starts_with(char::is_whitespace)) {
        // A compiler's guess at what was meant is not what the source says.
        let line = line.split("; did you mean").next().unwrap_or(line);
        let lowercase = line.to_lowercase();
        if lowercase.contains("note:") {
            errors.last_mut().filter(|_| is_open).into_iter().for_each(|error| *error += line);
        } else if lowercase.contains("warning:") && !lowercase.contains("error:") {
            // A call of an unknown function is only a warning in some compilers, and then the link fails.
            is_open = false;
        } else if lowercase.contains("error:") || is_about_unknown_name(line) {
            errors.push(line.into());
            is_open = true;
        }
    }
    errors
}

/// Whether the first error of a `later` log is among those of an `earlier` one. Each build may name its file anew.
pub fn repeats_error(later: &str, earlier: &str) -> bool {
    let first = errors(later).into_iter().next().unwrap_or_default();
    first.rsplit(": ").next().is_some_and(|message| !message.is_empty() && earlier.contains(message))
}

fn words(message: &str) -> impl Iterator<Item = &str> {
    message
        .split(|it: char| !it.is_ascii_alphanumeric() && !matches!(it, '_' | '.'))
        .filter(|word| (1..200).contains(&word.len()))
}

/// The names that a message may be about. A compiler quotes them; a linker does not, and gives them mangled.
fn names(message: &str) -> impl Iterator<Item = &str> {
    words(quoted(message).next().unwrap_or(message)).map(|word| {
        let name = word.strip_prefix("_Z").and_then(|mangled| {
            let rest = mangled.trim_start_matches(|it: char| it.is_ascii_digit());
            rest.get(..mangled[..mangled.len() - rest.len()].parse().ok()?)
        });
        // PoCL renames built-in functions.
        name.unwrap_or(word).trim_start_matches("_cl_")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::Info;

    fn missing(log: &str, extensions: &str) -> Option<&'static str> {
        let with =
            |names: &str| Device { info: Info(vec![(cl::CL_DEVICE_EXTENSIONS, names.into())]), ..Device::default() };
        let (device, recorded, options) = (&with(extensions), &with("cl_khr_fp16"), &BuildOptions::default());
        let (mentions, calls_undefined) = (&|name: &str| name != "amd_sad", &|name: &str| name == "qcom_dot");
        let build = FailedBuild { device, recorded, options, mentions, calls_undefined };
        build.missing_in_log(log).map(|feature| feature.code())
    }

    #[test]
    fn compilers_and_linkers_name_what_is_missing() {
        for log in [
            "1 error generated.\nerror: /tmp/a.cl:1:7: use of undeclared identifier 'amd_bfe'",
            "<kernel>:1:7: error: implicit declaration of function 'amd_bfe' is invalid in OpenCL",
            "Error(s) while linking: \nCannot find symbol _Z7amd_bfejjj in kernel library",
            "JIT session error: Symbols not found: [ _Z7amd_bfejjj ]",
            "ptxas fatal   : Unresolved extern function 'amd_bfe'",
            "a:1:1: error: use of undeclared identifier 'MODE'\na:1:2: error: use of undeclared identifier 'amd_bfe'",
        ] {
            assert_eq!(missing(log, ""), Some("missing-built-in"), "{log}");
            assert_eq!(missing(log, "cl_amd_media_ops2"), None, "{log}");
        }
    }

    #[test]
    fn a_vendors_prefix_counts_only_for_a_function_that_the_program_lacks() {
        let of = |name| missing(&format!("a:1:1: error: use of undeclared identifier '{name}'"), "");
        assert_eq!([of("qcom_dot"), of("img_width")], [Some("missing-vendor-built-in"), None]);
    }

    #[test]
    fn a_type_shows_its_extension() {
        let log = "a:2:1: error: declaring variable of type '__private half' is not allowed";
        assert_eq!([missing(log, ""), missing(log, "cl_khr_fp16")], [Some("missing-extension"), None]);
    }

    #[test]
    fn a_real_error_is_not_excused() {
        for log in [
            "a:1:1: warning: unsupported OpenCL extension 'cl_khr_fp16' - ignoring\na:2:1: error: expected ';'",
            "a:2:1: error: expected ';'\n    2 | amd_bfe(undeclared, 1, 2) // cl_khr_fp16",
            "a:1:1: error: use of undeclared identifier 'bfe'; did you mean 'amd_bfe'?",
            "a:1:1: error: use of undeclared identifier 'amd_sad'",
            "a:1:1: error: expected ';'\na:1:2: error: use of undeclared identifier 'amd_bfe'",
        ] {
            assert_eq!(missing(log, ""), None, "{log}");
        }
    }
}
