//! Makes the command that starts the app, with the shim in it and in any sandbox that it makes.

use crate::environment;
use crate::linux::{ShimFiles, inherited};
use crate::options::CaptureOptions;
use clreplay_channel::Request;
use clreplay_sandbox::{Adapted, ShimAccess, adapt, foresee};
use std::process::Command;

/// The command, and what is known already of calls that will not be recorded.
pub fn prepare(options: &CaptureOptions, shim: &ShimFiles) -> (Command, Vec<Request>) {
    let variables = environment::for_app(&shim.variables, options.keep_caches);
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
