//! Chooses which of the app's build options this device's compiler gets.
//!
//! Another vendor's compiler gets only the options that OpenCL defines: it may crash on the others, or give them
//! another meaning. The recording vendor's gets them all, since one of them may be what shows the bug. Any compiler
//! then loses what it refuses even for an empty kernel, which tells a refused option from a fault that an option causes.

use super::Player;
use crate::driver::input;
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Key, Kind, Status};
use clreplay_source::{BuildOption, BuildOptions};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

pub(super) const INVALID_OPTIONS: [i32; 3] =
    [cl::CL_INVALID_BUILD_OPTIONS, cl::CL_INVALID_COMPILER_OPTIONS, cl::CL_INVALID_LINKER_OPTIONS];

/// For each option that was tested, and whether that was for a link, whether the driver refuses it.
#[derive(Default)]
pub(super) struct RefusedOptions(FxHashMap<(Vec<u8>, bool), bool>);

fn key(call: &Call, option: &BuildOption) -> (Vec<u8>, bool) {
    (option.text.clone(), call.function.action == Action::Link)
}

impl Player<'_> {
    /// Those of a call's options that the compiler must not get.
    pub(super) fn unwanted_options(&mut self, call: &Call) -> Vec<BuildOption> {
        let recorded = BuildOptions::parse(call.get(Key::options).bytes());
        recorded.iter().filter(|option| self.is_unwanted(call, option)).cloned().collect()
    }

    fn is_unwanted(&mut self, call: &Call, option: &BuildOption) -> bool {
        if option.is_nonstandard() && !self.target.is_same_vendor() {
            return true;
        }
        // rusticl crashes on the argument of an option that it does not know, so such a name is tested alone and first.
        let name = option.text.split(u8::is_ascii_whitespace).next().filter(|name| name.len() < option.text.len());
        if let Some(name) = name.filter(|_| call.succeeded() && self.target.is_other_vendors(option))
            && !self.refused_options.0.contains_key(&key(call, option))
        {
            let is_refused = self.refuses(call, name);
            self.refused_options.0.insert(key(call, option), is_refused);
        }
        call.succeeded() && self.refused_options.0.get(&key(call, option)) == Some(&true)
    }

    /// Whether a build that succeeded in the recording has been made without this option.
    pub(super) fn is_left_out(&self, option: &BuildOption) -> bool {
        let is_refused = self.refused_options.0.get(&(option.text.clone(), false)) == Some(&true);
        is_refused || (option.is_nonstandard() && !self.target.is_same_vendor())
    }

    /// After a build has failed with this status, tests the options that it could do without. Says whether one more
    /// of them has proved unwanted.
    pub(super) fn finds_refused_option(&mut self, call: &Call, status: Status) -> bool {
        let (recorded, mut found) = (BuildOptions::parse(call.get(Key::options).bytes()), false);
        for option in recorded.iter().filter(|it| call.succeeded() && (it.is_nonstandard() || it.is_hint())) {
            if self.is_unwanted(call, option) {
                continue;
            }
            let is_refused = match call.function.action {
                Action::Link => INVALID_OPTIONS.contains(&status.0),
                _ => self.refuses(call, &option.text),
            };
            self.refused_options.0.insert(key(call, option), is_refused);
            found |= is_refused;
        }
        found
    }

    /// Whether the compiler refuses one of a call's options that OpenCL defines, such as its `-cl-std`.
    pub(super) fn refuses_standard_option(&self, call: &Call) -> bool {
        let recorded = BuildOptions::parse(call.get(Key::options).bytes());
        let mut standard = recorded.iter().filter(|it| it.text.starts_with(b"-cl-") && !it.is_nonstandard());
        standard.any(|option| !self.is_left_out(option) && self.refuses(call, &option.text))
    }

    /// Whether an empty kernel builds without this option, and not with it.
    fn refuses(&self, call: &Call, option: &[u8]) -> bool {
        let context = call.handle(Kind::Context).or_else(|| Some(self.context_of(call.handle(Kind::Program)?)));
        let Ok(context) = self.handle(Some(Kind::Context), context.unwrap_or_default()) else { return false };
        let builds_with = |option: &[u8]| {
            let (program, options) =
                (context.create_program(b"kernel void clreplay_empty() {}"), [option, b"\0"].concat());
            // SAFETY: the program is valid, and the options are terminated.
            program
                .and_then(|it| unsafe { self.driver.run(&f::clBuildProgram, &[it.word(), 0, 0, input(&options[..])]) })
                .is_ok()
        };
        !builds_with(option) && builds_with(b"")
    }
}
