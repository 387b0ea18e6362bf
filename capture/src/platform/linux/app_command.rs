//! Makes the command that starts the app, with the shim in it and in any sandbox that it makes.

use super::{inherited, shim_files::ShimFiles};
use crate::environment::{cache_switches, extended};
use crate::options::CaptureOptions;
use clreplay_channel::Request;
use clreplay_sandbox::{ASAN_SETTING, Adapted, ShimAccess, adapt, foresee, with_shim_before_opencl};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

/// What to set for the app, given the shim's entry in each of its variables.
fn variables(shim: &[(&'static str, OsString)], keep_caches: bool) -> Vec<(&'static str, OsString)> {
    let in_order = |list: OsString| with_shim_before_opencl(list.as_bytes()).unwrap_or(list);
    let with_shim = shim.iter().map(|(name, entry)| (*name, in_order(extended(name, entry))));
    with_shim
        .chain([(ASAN_SETTING.0, extended(ASAN_SETTING.0, ASAN_SETTING.1))])
        .chain(cache_switches(keep_caches))
        .collect()
}

/// The command, and what is known already of calls that will not be recorded.
pub fn prepare(options: &CaptureOptions, shim: &ShimFiles) -> (Command, Vec<Request>) {
    let variables = variables(&shim.variables, options.keep_caches);
    let value = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.clone());
    let (mut words, mut foreseen) = (options.command.clone(), Vec::new());
    match &shim.folder {
        Some(folder) => {
            foreseen = foresee(&words[0], &words[1..], ShimAccess::Preloaded, folder);
            match adapt(&words, folder, &value) {
                Adapted::Unchanged => {}
                Adapted::Command(adapted) => words = adapted,
                Adapted::Advice(advice) => foreseen.push(Request::Advice(advice)),
            }
        }
        None if clreplay_sandbox::makes_sandbox(&words[0]) => foreseen.push(Request::Advice(
            "OpenCL calls inside a sandbox are not recorded, since /tmp, /var/tmp and /dev/shm are all full or forbid \
             execution: run `clreplay capture` inside the sandbox instead"
                .into(),
        )),
        None => {}
    }
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables);
    inherited::pass_on(&mut command);
    (command, foreseen)
}
