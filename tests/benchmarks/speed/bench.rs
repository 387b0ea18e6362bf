//! The commands that rows compare, and the folder in which they run.

use crate::Options;
use crate::measure::{self, Subject};
use crate::table::Table;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

const APP: &str = "tests/benchmarks/speed/app.c";
const PIPELINE: &str = "pipeline.py";

/// They are inside the executable so that it can be taken to a machine without the checkout.
const SOURCES: [(&str, &str); 3] = [
    (APP, include_str!("app.c")),
    ("samples/sample.h", include_str!("../../../samples/sample.h")),
    (PIPELINE, include_str!("pipeline.py")),
];

/// The command line of something that uses OpenCL.
pub type App = Vec<OsString>;

pub struct Bench {
    folder: TempDir,
    clreplay: PathBuf,
    released: Option<PathBuf>,
    python: PathBuf,
    /// The peer's library, and the loader that it passes calls to.
    peer: Option<(PathBuf, PathBuf)>,
    device: &'static str,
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
        cc(&["-O2", "-pthread", "-o", "app", APP, "-l:libOpenCL.so.1"])?;
        let peer = options.peer.as_ref().map(|library| {
            let library = library.canonicalize().with_context(|| format!("no peer at {}", library.display()))?;
            anyhow::Ok((library, cc(&["-print-file-name=libOpenCL.so.1"])?.trim().into()))
        });
        Ok(Self {
            peer: peer.transpose()?,
            folder,
            clreplay: clreplay_harness::executable(),
            released: options.released.as_ref().map(|path| path.canonicalize()).transpose()?,
            python: options.python.clone(),
            device: if options.gpu { "gpu" } else { "cpu" },
            scale: options.scale,
            runs: options.runs,
        })
    }

    pub fn device_name(&self) -> Result<String> {
        let printed = output_of(&mut self.command(&self.app("calls", 1, 1)))?;
        Ok(printed.lines().next().unwrap_or_default().to_owned())
    }

    /// Begins a row, with none of the last one's files.
    pub fn start(&mut self, scale: f64, runs: u16) -> Result<()> {
        (self.scale, self.runs) = (scale, runs);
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

    pub fn pipeline(&self, frames: u64) -> App {
        vec![self.python.clone().into(), self.folder.path().join(PIPELINE).into(), frames.to_string().into()]
    }

    pub fn bare(&self, label: &str, app: &App) -> Subject {
        Subject { label: label.into(), command: self.command(app), output: None }
    }

    /// The app of `app.c`, writing one unbuffered line a call.
    pub fn logged(&self, label: &str, app: &App) -> Subject {
        let mut subject = Subject { output: Some(self.output(label)), ..self.bare(label, app) };
        subject.command.env("SPEED_LOG", self.output(label));
        subject
    }

    /// `clreplay capture`, to a trace that is named by the label.
    pub fn captured(&self, label: &str, options: &str, app: &App) -> Subject {
        let mut subject = self.on_trace(label, &format!("capture {options} -o"), label);
        subject.command.arg("--").args(app);
        Subject { output: Some(self.output(label)), ..subject }
    }

    /// Records a `full` trace with the earlier release, if one was given. Gives its first and last launch.
    pub fn record_released(&self, label: &str, app: &App) -> Result<[u64; 2]> {
        let mut capture = self.command(&vec![self.released.as_ref().unwrap_or(&self.clreplay).into()]);
        output_of(capture.args(["capture", "--keep-caches", "-o"]).arg(self.output(label)).arg("--").args(app))?;
        let trace = clreplay_format::Trace::open(&self.output(label))?;
        let mut launches = trace.calls(Default::default()).flatten().filter(|call| call.is_launch());
        let ends = launches.next().zip(launches.last()).context("the app made fewer than two launches")?;
        Ok([ends.0.index.0, ends.1.index.0])
    }

    /// `clreplay WORDS TRACE`, which must find nothing.
    pub fn on_trace(&self, label: &str, words: &str, trace: &str) -> Subject {
        let mut subject = self.bare(label, &vec![self.clreplay.clone().into()]);
        subject.command.args(words.split_whitespace()).arg(self.output(trace));
        subject
    }

    /// The app under the peer, if there is one, with these of its controls on.
    pub fn intercepted(&self, label: &str, controls: &[&str], app: &App) -> Option<Subject> {
        let (library, loader) = self.peer.as_ref()?;
        let mut subject = Subject { output: Some(self.output(label)), ..self.bare(label, app) };
        subject.command.env("LD_PRELOAD", library).env("OPENCV_OPENCL_RUNTIME", library);
        subject.command.env("CLI_OpenCLFileName", loader).env("CLI_DumpDir", self.output(label));
        subject.command.envs(["CallLogging", "LogToFile"].iter().chain(controls).map(|it| (format!("CLI_{it}"), "1")));
        Some(subject)
    }

    /// Runs the subjects in turn, again and again. Times are shown as ratios to the first's.
    pub fn compare(&self, title: String, subjects: impl IntoIterator<Item = Subject>) -> Result<Table> {
        let mut subjects: Vec<_> = subjects.into_iter().map(|subject| (subject, Vec::new())).collect();
        for _ in 0..self.runs {
            for (subject, samples) in &mut subjects {
                samples.push(subject.run().with_context(|| format!("`{}` failed", subject.label))?);
            }
        }
        Ok(Table::new(title, subjects.into_iter().map(|(subject, samples)| (subject.label, samples))))
    }

    /// Where the subject with this label writes.
    pub fn output(&self, label: &str) -> PathBuf {
        self.folder.path().join("out").join(label)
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
