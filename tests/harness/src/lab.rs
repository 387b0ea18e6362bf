//! One test's folder, in which its commands run.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use serde_json::Value;
use tempfile::TempDir;

use crate::system::System;
use crate::{Run, executable, windows};

/// The file that [`Lab::capture`] writes, and that [`Lab::bisect`] and its like read.
pub const TRACE: &str = "app.cltrace";

/// A temporary folder, which is kept if the test fails.
pub struct Lab {
    folder: Arc<TempDir>,
    system: System,
}

impl Lab {
    /// An empty folder.
    pub fn new() -> Self {
        let folder = TempDir::with_prefix("clreplay-test-").expect("the temporary folder is writable");
        Self { folder: Arc::new(folder), system: System::Linux }
    }

    /// An empty folder whose commands are Windows programs on Intel's driver, with `clreplay.exe` for `clreplay`.
    pub fn windows() -> Self {
        Self { folder: Self::new().folder.clone(), system: System::Windows }
    }

    /// The same folder, with Linux programs for its commands. The test must have `linux` in its name or in that of its
    /// module, by which `scripts/test-windows.sh` leaves it out on Windows itself.
    #[track_caller]
    pub fn linux(&self) -> Self {
        let named = thread::current().name().is_none_or(|test| test.contains("linux"));
        assert!(named, "put `linux` in the name of this test");
        Self { folder: self.folder.clone(), system: System::Linux }
    }

    /// Copies a Windows program into a folder of the lab that holds the old `OpenCL.dll`, which it then loads.
    /// That loader takes no layer of the tests, so no fault can be planted beneath it.
    pub fn beside_old_loader(&self, program: impl AsRef<Path>) -> PathBuf {
        let copy = |file: &Path| {
            self.write(Path::new("old-loader").join(file.file_name().expect("it is a file")), self.read(file))
        };
        copy(&windows::old_loader());
        copy(program.as_ref())
    }

    /// The folder itself.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The full path of a file in the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder().join(name)
    }

    /// Writes a file, making the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("it is inside the lab")).expect("the lab is writable");
        fs::write(&path, contents).expect("the lab is writable");
        path
    }

    /// A file's bytes.
    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(name);
        fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Any program, without clreplay.
    pub fn bare(&self, program: impl AsRef<OsStr>) -> Run {
        Run::new(self.system, program.as_ref(), self.folder())
    }

    /// `clreplay WORDS`, split at spaces.
    pub fn clreplay(&self, words: &str) -> Run {
        match self.system {
            System::Linux => self.bare(executable()).args(words),
            System::Windows => self.bare(windows::executable()).args(words),
        }
    }

    /// `clreplay capture -o app.cltrace -- APP`. Further arguments go to the app.
    pub fn capture(&self, app: impl AsRef<OsStr>) -> Run {
        self.capture_with("", app)
    }

    /// The same with options for `capture`, among which `-o` names another file.
    pub fn capture_with(&self, options: &str, app: impl AsRef<OsStr>) -> Run {
        let mut run = self.clreplay("capture").args(options);
        if !options.split_whitespace().any(|word| word == "-o") {
            run = run.arg("-o").arg(TRACE);
        }
        match self.system {
            System::Linux => run.arg("--").arg(app),
            System::Windows => run.arg("--").arg(windows::path(app)),
        }
    }

    /// `clreplay replay app.cltrace`.
    pub fn replay(&self) -> Run {
        self.clreplay("replay").arg(TRACE)
    }

    /// `clreplay bisect app.cltrace`.
    pub fn bisect(&self) -> Run {
        self.clreplay("bisect").arg(TRACE)
    }

    /// What `info --json` says of `app.cltrace`.
    #[track_caller]
    pub fn info(&self) -> Value {
        self.clreplay("info --json").arg(TRACE).succeeds().json()
    }

    /// The calls in `app.cltrace`, from `dump --json`.
    #[track_caller]
    pub fn calls(&self) -> Vec<Value> {
        let mut lines = self.clreplay("dump --json").arg(TRACE).succeeds().json_lines();
        lines.retain(|line| line["function"].is_string());
        lines
    }

    /// The numbers of the calls of this function, or of the launches of this kernel, in `app.cltrace`.
    #[track_caller]
    pub fn calls_of(&self, name: &str) -> Vec<u64> {
        let is_launch = |call: &Value| call["function"].as_str().is_some_and(|name| name.starts_with("clEnqueue"));
        let calls = self.calls();
        let chosen = calls.iter().filter(|call| call["function"] == name || call["kernel"] == name && is_launch(call));
        chosen.map(|call| call["call"].as_u64().expect("calls are numbered")).collect()
    }
}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if let Some(folder) = Arc::get_mut(&mut self.folder) {
            folder.disable_cleanup(thread::panicking());
        }
    }
}
