//! The commands that rows compare, and the folder in which they run.

use crate::Options;
use crate::measure::{self, Subject};
use crate::table::Table;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;
pub const HOST: &str = "--keep-caches --contents host";
pub const SAMPLED: &str = "--keep-caches --contents sampled";
pub const FULL: &str = "--keep-caches --contents full";

/// Outside the sandbox a worker finds its programs in the driver's cache, as the app does. That puts builds aside.
pub const REPLAY: &str = "replay --no-sandbox";
pub const BISECT: &str = "bisect --no-sandbox";

/// They are inside the executable so that it can be taken to a machine without the checkout.
const SOURCES: [(&str, &str); 6] = [
    ("tests/benchmarks/speed/app.c", include_str!("app.c")),
    ("tests/benchmarks/speed/shapes.c", include_str!("shapes.c")),
    ("tests/benchmarks/speed/device.h", include_str!("device.h")),
    ("samples/sample.h", include_str!("../../../samples/sample.h")),
    ("pipeline.py", include_str!("pipeline.py")),
    ("molecules.py", include_str!("molecules.py")),
];

/// The command line of something that uses OpenCL.
pub type App = Vec<OsString>;

pub struct Bench {
    /// For the apps and the drivers' caches.
    folder: TempDir,
    /// For what the subjects write.
    outputs: TempDir,
    clreplay: PathBuf,
    released: Option<PathBuf>,
    python: PathBuf,
    /// The peer's library, and the loader that it passes calls to.
    peer: Option<(PathBuf, PathBuf)>,
    device: &'static str,
    shapes: Vec<String>,
    timeout: Duration,
    scale: f64,
    runs: u16,
}

impl Bench {
    pub fn new(options: &Options) -> Result<Self> {
        let folder = TempDir::with_prefix("clreplay-speed-")?;
        for (name, text) in SOURCES {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().context("a source has a folder")?)?;
            fs::write(path, text)?;
        }
        let cc = |words: &[&str]| output_of(Command::new("cc").current_dir(&folder).args(words));
        for app in ["app", "shapes"] {
            cc(&["-O2", "-pthread", "-o", app, &format!("tests/benchmarks/speed/{app}.c"), "-l:libOpenCL.so.1"])?;
        }
        let given = |path: &Option<PathBuf>| {
            let found = |path: &PathBuf| path.canonicalize().with_context(|| format!("cannot find {}", path.display()));
            path.as_ref().map(found).transpose()
        };
        let loader = cc(&["-print-file-name=libOpenCL.so.1"])?.trim().into();
        let traces = given(&options.folder)?.unwrap_or_else(|| folder.path().to_owned());
        Ok(Self {
            outputs: TempDir::with_prefix_in("clreplay-speed-", traces)?,
            folder,
            clreplay: given(&options.clreplay)?.unwrap_or_else(clreplay_harness::executable),
            released: given(&options.released)?,
            python: options.python.clone(),
            peer: given(&options.peer)?.map(|library| (library, loader)),
            device: if options.gpu { "gpu" } else { "cpu" },
            shapes: options.shapes.clone(),
            timeout: Duration::from_secs(options.timeout),
            scale: options.scale,
            runs: options.runs,
        })
    }

    pub fn clreplay(&self) -> &Path {
        &self.clreplay
    }

    pub fn runs(&self) -> u16 {
        self.runs
    }

    pub fn is_on_gpu(&self) -> bool {
        self.device == "gpu"
    }

    /// Whether the row `growth` is to measure this shape.
    pub fn has_chosen(&self, shape: &str) -> bool {
        self.shapes.is_empty() || self.shapes.iter().any(|chosen| chosen == shape)
    }

    pub fn device_name(&self) -> Result<String> {
        let printed = output_of(&mut self.command(&self.app("calls", 1, 1)))?;
        Ok(printed.lines().next().unwrap_or_default().to_owned())
    }

    /// Begins a row, with none of the last one's files.
    pub fn start(&mut self, scale: f64, runs: u16) -> Result<()> {
        (self.scale, self.runs) = (scale, runs);
        self.clear_outputs()
    }

    pub fn clear_outputs(&self) -> Result<()> {
        measure::remove(&self.output(""))?;
        Ok(fs::create_dir(self.output(""))?)
    }

    /// An amount of work, at the chosen scale.
    pub fn scaled(&self, count: u64) -> u64 {
        (count as f64 * self.scale).ceil() as u64
    }

    /// A case of `app.c`.
    pub fn app(&self, case: &str, count: u64, size: u64) -> App {
        vec![self.folder.path().join("app").into(), case.into(), count.to_string().into(), size.to_string().into()]
    }

    /// An app of `shapes.c`.
    pub fn shape(&self, shape: &str, count: u64) -> App {
        vec![self.folder.path().join("shapes").into(), shape.into(), count.to_string().into()]
    }

    pub fn pipeline(&self, frames: u64) -> App {
        self.script("pipeline.py", frames)
    }

    pub fn molecules(&self, steps: u64) -> App {
        self.script("molecules.py", steps)
    }

    fn script(&self, name: &str, count: u64) -> App {
        vec![self.python.clone().into(), self.folder.path().join(name).into(), count.to_string().into()]
    }

    pub fn bare(&self, label: &str, app: &App) -> Subject {
        Subject::new(label, self.command(app), self.timeout)
    }

    /// The app of `app.c`, writing one unbuffered line a call.
    pub fn logged(&self, label: &str, app: &App) -> Subject {
        let mut subject = self.bare(label, app).writing(self.output(label));
        subject.command.env("SPEED_LOG", self.output(label));
        subject
    }

    /// `clreplay capture`, to a trace that is named by the label.
    pub fn captured(&self, label: &str, options: &str, app: &App) -> Subject {
        self.captured_by(&self.clreplay, label, options, app)
    }

    /// A `full` capture by the earlier release, if one was given.
    pub fn captured_by_release(&self, label: &str, app: &App) -> Option<Subject> {
        Some(self.captured_by(self.released.as_ref()?, label, FULL, app))
    }

    fn captured_by(&self, clreplay: &Path, label: &str, options: &str, app: &App) -> Subject {
        let mut subject = self.bare(label, &vec![clreplay.into(), "capture".into()]).writing(self.output(label));
        subject.command.args(options.split_whitespace()).arg("-o").arg(self.output(label)).arg("--").args(app);
        subject
    }

    /// The numbers of those two calls, in the trace with this label.
    pub fn first_and_last_launch(&self, label: &str) -> Result<[u64; 2]> {
        let trace = clreplay_format::Trace::open(&self.output(label))?;
        let mut launches = trace.calls(Default::default()).flatten().filter(|call| call.is_launch());
        let first = launches.next().context("the app made no launch")?.index.0;
        Ok([first, launches.last().map_or(first, |call| call.index.0)])
    }

    /// `clreplay WORDS TRACE`, which must find nothing.
    pub fn on_trace(&self, label: &str, words: &str, trace: &str) -> Subject {
        let mut subject = self.bare(label, &vec![self.clreplay.clone().into()]);
        subject.command.args(words.split_whitespace()).arg(self.output(trace));
        subject
    }

    /// The same command on a machine that seems to have no OpenCL driver.
    pub fn without_drivers(&self, mut subject: Subject) -> Result<Subject> {
        let empty = self.folder.path().join("no-drivers/");
        fs::create_dir_all(&empty)?;
        subject.command.env("OCL_ICD_VENDORS", empty).env_remove("OCL_ICD_FILENAMES");
        Ok(subject)
    }

    /// The app under the peer, if there is one, with these of its controls on.
    pub fn intercepted(&self, label: &str, controls: &[&str], app: &App) -> Option<Subject> {
        let (library, loader) = self.peer.as_ref()?;
        let mut subject = self.bare(label, app).writing(self.output(label));
        subject.command.env("LD_PRELOAD", library).env("OPENCV_OPENCL_RUNTIME", library);
        subject.command.env("CLI_OpenCLFileName", loader).env("CLI_DumpDir", self.output(label));
        subject.command.envs(["CallLogging", "LogToFile"].iter().chain(controls).map(|it| (format!("CLI_{it}"), "1")));
        Some(subject)
    }

    /// Runs the subjects in turn, again and again. Times are shown as ratios to the first's.
    pub fn compare(&self, title: String, subjects: impl IntoIterator<Item = Subject>) -> Result<Table> {
        let mut subjects: Vec<_> = subjects.into_iter().map(|subject| (subject, Vec::new())).collect();
        for run in 0..self.runs {
            for (subject, samples) in subjects.iter_mut().filter(|(subject, _)| run == 0 || !subject.runs_once) {
                samples.push(subject.run()?);
            }
        }
        Ok(Table::new(title, subjects.into_iter().map(|(subject, samples)| (subject.label, samples))))
    }

    /// Where the subject with this label writes.
    pub fn output(&self, label: &str) -> PathBuf {
        self.outputs.path().join("out").join(label)
    }

    fn command(&self, words: &App) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&self.folder).env("SPEED_DEVICE", self.device);
        command.env("OPENCV_OPENCL_DEVICE", format!(":{}:0", self.device.to_uppercase()));
        for cache in ["POCL_CACHE_DIR", "OPENCV_OPENCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"] {
            command.env(cache, self.folder.path().join(cache));
        }
        command
    }
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
