//! Runs clreplay's own small OpenCL programs, unconfined, as the user's apps run.

use super::program::{streams_to, wait_for_output};
use super::{Runner, process};
use crate::Error;
use crate::platform::{self, Process, Start};
use clreplay_format::Text;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

impl Runner {
    /// Runs the test app on this device, in the scratch folder, under a command that may be empty. That is the running
    /// executable, whose arguments `test-app N` must lead to [`run_test_app`](crate::run_test_app).
    ///
    /// Gives how it ended, or `None` if it ran out of time, and the end of its output.
    pub fn run_test_app(&self, wrapper: &[OsString]) -> Result<(Option<ExitStatus>, Text), Error> {
        let mut command = self.test_app(wrapper)?;
        command.envs(platform::CACHE_VARIABLES.iter().filter(|name| **name != "HOME").map(|it| (it, self.scratch())));
        run_apart(command, self.scratch(), self.settings.timeout)
    }

    /// The same under no command, and with the driver's real cache, which the user's apps depend on.
    pub fn run_test_app_with_cache(&self) -> Result<(Option<ExitStatus>, Text), Error> {
        run_apart(self.test_app(&[])?, self.scratch(), self.settings.timeout)
    }

    fn test_app(&self, wrapper: &[OsString]) -> Result<Command, Error> {
        let app = [std::env::current_exe()?.into(), "test-app".into(), self.slot_in_loader(false)?.to_string().into()];
        let words = [wrapper, &app].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.scratch());
        process::choose_driver(self, &mut command)?;
        let layers = std::env::join_paths(process::layers()).map_err(std::io::Error::other)?;
        command.envs((!layers.is_empty()).then_some(("OPENCL_LAYERS", layers)));
        Ok(command)
    }
}

/// Runs a command in a process group of its own, which is ended if time runs out.
pub(crate) fn run_apart(
    command: Command,
    scratch: &Path,
    timeout: Duration,
) -> Result<(Option<ExitStatus>, Text), Error> {
    let output = tempfile::tempfile_in(scratch)?;
    let start = Start { streams: streams_to(&output)?, files: Vec::new(), on_terminal: false, writable: None };
    wait_for_output(Process::start(command, start)?, output, timeout)
}
