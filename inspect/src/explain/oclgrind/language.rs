//! Builds a program for OpenCL C 2.0 or 3.0 in a version that Oclgrind can run.
//!
//! It cannot build 3.0, and cannot run a generic pointer, which in 2.0 most built-in functions take. So such a program
//! is built as 1.2, with macros for the newer built-ins; or as 2.0, which has program-scope variables.

use crate::explain::relaxes;
use crate::isolated::{Experiment, IsolatedLaunch};
use clreplay_source::{BuildOption, lex};

/// It takes the place of `__OPENCL_C_VERSION__` in the source, since Oclgrind's own header needs the true one.
const VERSION_MACRO: &str = "CLREPLAY_C_VERSION";

/// Options cannot hold spaces. Of the newer atomic functions only the relaxed ones are here, since Oclgrind would not
/// see the order that the others give, and would report races.
const NEWER_BUILT_INS: [&str; 19] = [
    "work_group_barrier(...)=barrier(CLREPLAY_FIRST(__VA_ARGS__,0))",
    "CLREPLAY_FIRST(a,...)=a",
    "get_enqueued_local_size=get_local_size",
    "get_local_linear_id()=(get_local_id(0)+get_local_size(0)*(get_local_id(1)+get_local_size(1)*get_local_id(2)))",
    "get_global_linear_id()=(CLREPLAY_ID(0)+get_global_size(0)*(CLREPLAY_ID(1)+get_global_size(1)*CLREPLAY_ID(2)))",
    "CLREPLAY_ID(d)=(get_global_id(d)-get_global_offset(d))",
    "atomic_int=int",
    "atomic_uint=uint",
    "CLREPLAY_memory_order_relaxed(call)=call",
    "atomic_init(p,v)=((void)(*(p)=(v)))",
    "atomic_load_explicit(p,o,...)=CLREPLAY_##o(atomic_or(p,0))",
    "atomic_store_explicit(p,v,o,...)=CLREPLAY_##o((void)atomic_xchg(p,v))",
    "atomic_exchange_explicit(p,v,o,...)=CLREPLAY_##o(atomic_xchg(p,v))",
    "atomic_fetch_add_explicit(p,v,o,...)=CLREPLAY_##o(atomic_add(p,v))",
    "atomic_fetch_sub_explicit(p,v,o,...)=CLREPLAY_##o(atomic_sub(p,v))",
    "atomic_fetch_min_explicit(p,v,o,...)=CLREPLAY_##o(atomic_min(p,v))",
    "atomic_fetch_max_explicit(p,v,o,...)=CLREPLAY_##o(atomic_max(p,v))",
    "atomic_fetch_or_explicit(p,v,o,...)=CLREPLAY_##o(atomic_or(p,v))",
    "atomic_fetch_and_explicit(p,v,o,...)=CLREPLAY_##o(atomic_and(p,v))",
];

/// What Oclgrind has of the optional features of 3.0.
const FEATURES: [&str; 3] = ["__opencl_c_fp64", "__opencl_c_int64", "__opencl_c_images"];

/// The version to build a program in. Each of the others holds the major version that the app asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Recorded,
    Version1(u8),
    Version2(u8),
}

fn major_version(option: &BuildOption) -> Option<u8> {
    match option.text.strip_prefix(b"-cl-std=CL")? {
        [digit @ b'1'..=b'9', ..] => Some(digit - b'0'),
        _ => None,
    }
}

impl Language {
    /// Those to try for a launch, the likeliest first. There is at least one.
    pub fn to_try(launch: &IsolatedLaunch) -> Vec<Self> {
        match launch.unit.iter().flat_map(|unit| unit.options.iter()).filter_map(major_version).last() {
            Some(asked @ 2..) if launch.source_may(|kernel| kernel.program_variables) => vec![Self::Version2(asked)],
            Some(asked @ 2..) => vec![Self::Version1(asked), Self::Version2(asked)],
            _ => vec![Self::Recorded],
        }
    }

    /// The experiment with its options changed. It also loses those of the optimiser, which would drop variables and
    /// move the very accesses that are undefined.
    pub fn options<'a>(self, experiment: &Experiment<'a>) -> Experiment<'a> {
        let (asked, mut macros) = match self {
            Self::Recorded => return Experiment { drops_option: changes_code, ..experiment.clone() },
            Self::Version1(asked) => (asked, NEWER_BUILT_INS.to_vec()),
            Self::Version2(asked) => (asked, Vec::new()),
        };
        let version = format!("{VERSION_MACRO}={asked}00");
        macros.extend(FEATURES.into_iter().filter(|_| asked >= 3).chain([&version[..]]));
        let mut changed = experiment.with_options(&Vec::from_iter(macros.iter().map(|it| format!("-D{it}"))).join(" "));
        if self == Self::Version1(asked) {
            changed.drops_option = |option| changes_code(option) || major_version(option).is_some();
            return changed;
        }
        changed.drops_option = |option| changes_code(option) || major_version(option).is_some_and(|major| major != 2);
        changed.with_options("-cl-std=CL2.0")
    }

    /// The source to build, whose lines keep their numbers.
    pub fn source(self, text: &[u8]) -> Vec<u8> {
        let (mut changed, mut copied) = (Vec::new(), 0);
        for word in
            lex(text).filter(|word| self != Self::Recorded && text[word.span.clone()] == *b"__OPENCL_C_VERSION__")
        {
            changed.extend([&text[copied..word.span.start], VERSION_MACRO.as_bytes()].concat());
            copied = word.span.end;
        }
        [&changed, &text[copied..]].concat()
    }
}

/// Whether an option turns the optimiser on, or relaxes arithmetic. Oclgrind's results are a witness only without those.
fn changes_code(option: &BuildOption) -> bool {
    option.text.starts_with(b"-O") || relaxes(option)
}
