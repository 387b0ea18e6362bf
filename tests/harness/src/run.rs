//! One command, from its set-up until it ends.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::compile::cache;
use crate::driver::vendors;
use crate::system::System;
use crate::{Driver, Outcome, layer, platform, windows};

/// A command that has not started. It sees PoCL alone unless told otherwise, or Intel's driver if it is for Windows.
#[must_use = "nothing runs until `run`, `succeeds`, `exits`, `reports` or `spawn`"]
pub struct Run {
    system: System,
    command: Command,
    layers: Vec<PathBuf>,
    faults: Vec<String>,
    timeout: Duration,
}

impl Run {
    pub(crate) fn new(system: System, program: &OsStr, folder: &Path) -> Self {
        let mut command = match system {
            System::Linux => Command::new(program),
            System::Windows => windows::command(program),
        };
        command.current_dir(folder).stdin(Stdio::null());
        platform::start_own_group(&mut command);
        // Kernel builds take most of a test's time, so all tests share the drivers' caches.
        command.env("POCL_CACHE_DIR", cache("pocl")).env("MESA_SHADER_CACHE_DIR", cache("mesa"));
        // No test may fill the user's cache folder, or be served by what another test left in clreplay's own cache.
        command.env("XDG_CACHE_HOME", cache("user")).env("CLREPLAY_NO_BUILD_CACHE", "1");
        command.env("RUSTICL_ENABLE", "llvmpipe");
        for inherited in ["OPENCL_LAYERS", "TEST_OPENCL_LAYERS", "OCL_ICD_FILENAMES", "CLFAULT"] {
            if env::var_os(inherited).is_some() {
                command.env_remove(inherited);
            }
        }
        let run = Self { system, command, layers: Vec::new(), faults: Vec::new(), timeout: Duration::from_secs(180) };
        if system == System::Linux { run.on(Driver::Pocl) } else { run }
    }

    /// Adds one argument as it is.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    /// Adds arguments, split at spaces.
    pub fn args(mut self, words: &str) -> Self {
        self.command.args(words.split_whitespace());
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Makes this the only driver in sight.
    pub fn on(self, driver: Driver) -> Self {
        self.seeing(&[driver])
    }

    /// Makes these the drivers in sight. With none, the machine seems to have no OpenCL driver.
    pub fn seeing(self, drivers: &[Driver]) -> Self {
        assert!(self.system == System::Linux, "a Windows program sees the drivers in the registry");
        self.env("OCL_ICD_VENDORS", vendors(drivers))
    }

    /// Loads the layer in `tests/layers/NAME`, nearer the app than those added before.
    pub fn layer(mut self, name: &str) -> Self {
        self.layers.push(if self.system == System::Linux { layer(name) } else { windows::layer(name) });
        self
    }

    /// Makes the driver bad, as `tests/layers/README.md` describes. Faults add up.
    pub fn fault(mut self, fault: &str) -> Self {
        self.faults.push(fault.to_owned());
        if self.faults.len() == 1 { self.layer("fault") } else { self }
    }

    /// Changes how long the command may take before it is killed and the test fails.
    pub fn timeout(self, seconds: u64) -> Self {
        Self { timeout: Duration::from_secs(seconds), ..self }
    }

    /// Gives the command this text as its standard input.
    pub fn stdin(mut self, text: impl AsRef<[u8]>) -> Self {
        let file = NamedTempFile::new().expect("the temporary folder is writable");
        fs::write(&file, text).expect("the temporary folder is writable");
        self.command.stdin(File::open(&file).expect("it was just written"));
        self
    }

    /// The command as it would be started, in a process group of its own, for tests that need more control.
    pub fn into_command(mut self) -> Command {
        if self.system == System::Windows && !self.layers.is_empty() {
            // A worker puts on layers by itself. An app gets them through `tests/harness/c/layer_list.c`.
            let words = Vec::from_iter(self.command.get_args().map(OsStr::to_string_lossy));
            let runs_workers = words.windows(2).any(|it| it[0].ends_with("clreplay.exe") && it[1] != "capture");
            let variable = if runs_workers { "OPENCL_LAYERS" } else { "TEST_OPENCL_LAYERS" };
            self.command.env(variable, Vec::from_iter(self.layers.iter().map(windows::path)).join(";"));
        } else if !self.layers.is_empty() {
            self.command.env("OPENCL_LAYERS", env::join_paths(&self.layers).expect("no colon in the target folder"));
        }
        if !self.faults.is_empty() {
            self.command.env("CLFAULT", self.faults.join("; "));
        }
        self.command
    }

    /// Starts the command.
    #[track_caller]
    pub fn spawn(self) -> Running {
        let deadline = Instant::now() + self.timeout;
        let temporary_file = || NamedTempFile::new().expect("the temporary folder is writable");
        let whole_code = (self.system == System::Windows).then(temporary_file);
        let mut command = self.into_command();
        // Files, not pipes: a process that outlives the command must not keep the test waiting.
        let [stdout, stderr] = [temporary_file(), temporary_file()];
        let append = |file| File::options().append(true).open(file).expect("it was just made");
        command.stdout(append(&stdout)).stderr(append(&stderr));
        let shown = format!("{command:?}");
        command.envs(whole_code.iter().map(|file| ("EXIT_CODE_FILE", windows::path(file.path()))));
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {shown}: {error}"));
        Running { child, shown, stdout, stderr, whole_code, deadline }
    }

    /// Runs the command to its end, whatever its exit status.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    /// Runs the command, which must exit with 0.
    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.exits(0)
    }

    /// Runs the command, which must exit with this status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        let outcome = self.run();
        assert!(outcome.code == code, "expected exit status {code}\n{outcome}");
        outcome
    }

    /// Runs a clreplay command with `--json`, and returns its output. That must hold `expected`, as in
    /// [`Outcome::holds`], and the exit status must be the one that goes with the verdict: 0 if there is none.
    #[track_caller]
    pub fn reports(self, expected: Value) -> Value {
        let outcome = self.arg("--json").run();
        let report = outcome.holds(expected).json();
        let code = match report["verdict"].as_str() {
            Some("same") | None => 0,
            Some("unsupported" | "incomplete") => 2,
            Some(_) => 1,
        };
        assert!(outcome.code == code, "this verdict goes with exit status {code}\n{outcome}");
        report
    }
}

/// A command that has started. Dropping it kills its process group, unless it has ended.
pub struct Running {
    child: Child,
    shown: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    /// Where `tests/harness/c/exit_code.c` writes the exit code of a Windows program.
    whole_code: Option<NamedTempFile>,
    deadline: Instant,
}

impl Running {
    /// The id of the process, which is also that of its group.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends Ctrl-C to the whole process group. On Windows itself, it is Ctrl-Break.
    pub fn interrupt(&self) {
        platform::interrupt_group(self);
    }

    /// Waits until the command has printed this text on stdout or stderr, and returns its stdout so far.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        loop {
            let ended = self.poll();
            let so_far = self.outcome(ended.unwrap_or(-1));
            if so_far.stdout.contains(text) || so_far.stderr.contains(text) {
                return so_far.stdout;
            }
            assert!(ended.is_none(), "ended without printing {text:?}\n{so_far}");
        }
    }

    /// Waits for the command to end.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        loop {
            if let Some(code) = self.poll() {
                return self.outcome(code);
            }
        }
    }

    #[track_caller]
    fn poll(&mut self) -> Option<i32> {
        thread::sleep(Duration::from_millis(5));
        let status = self.child.try_wait().expect("the child is ours");
        assert!(status.is_some() || Instant::now() < self.deadline, "timed out\n{}", self.outcome(-1));
        let written = || fs::read_to_string(self.whole_code.as_ref()?).ok()?.parse().ok();
        status.map(|status| written().unwrap_or_else(|| platform::exit_code(status)))
    }

    fn outcome(&self, code: i32) -> Outcome {
        let text = |file| String::from_utf8_lossy(&fs::read(file).expect("the file is ours")).into_owned();
        Outcome { code, stdout: text(&self.stdout), stderr: text(&self.stderr), command: self.shown.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            platform::kill_group(self);
            let _ = self.child.wait();
        }
    }
}
