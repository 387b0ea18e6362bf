//! Runs jobs on one device, each in a worker process. This is the parent's side.

mod process;
mod reruns;

pub use reruns::NoiseRunner;

use crate::job::Message;
use crate::suppress::Suppressions;
use crate::{
    Error, Event, Finding, Job, JobCounts, Mode, SeenIn, Settings, Target, Verdict, platform, recorded_failure,
};
use clreplay_format::{CallIndex, Device, Text, Trace};
use clreplay_model::Reason;
use process::{Death, Heard, Launch, Process};
use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use tempfile::TempDir;

/// A device, with all that a worker needs to run on it. Its clones share one scratch folder, and so the driver's cache.
#[derive(Clone, Debug)]
pub struct Runner {
    /// The device.
    pub target: Target,
    /// The user's choices.
    pub settings: Settings,
    /// Variables to set for the driver.
    pub environment: Vec<(OsString, OsString)>,
    /// If set, the worker has the user's terminal and no timeout, and runs under this command, which may be empty.
    pub debugger: Option<Vec<OsString>>,
    /// Pipes that stand in for that terminal: the worker's input, and its output.
    pub console: Option<Arc<(PipeReader, PipeWriter)>>,
    suppressions: Suppressions,
    /// The device on which rounding is measured, if not this one.
    reference: Option<Arc<Runner>>,
    scratch: Arc<TempDir>,
}

/// Setting this flag, as a signal handler may, ends every job with [`Error::Interrupted`], so that scratch folders are
/// cleared away. A worker that has the terminal goes on.
pub fn interruption() -> &'static Arc<AtomicBool> {
    static FLAG: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
    &FLAG
}

/// How a job ended.
#[derive(Clone, Debug, Default)]
pub struct JobEnd {
    /// How much was done.
    pub tally: JobCounts,
    /// The crash or hang that ended the worker, if one did.
    pub death: Option<Finding>,
}

/// The folder in scratch that shows the loader one driver. A folder is the one form that all loaders take, and
/// CUDA's needs the slash.
const VENDORS: &str = "vendors/";

fn scratch(driver: Option<&Path>) -> Result<TempDir, Error> {
    let scratch = tempfile::Builder::new().prefix("clreplay-").tempdir()?;
    if let Some(driver) = driver {
        let vendors = scratch.path().join(VENDORS);
        std::fs::create_dir(&vendors)?;
        std::fs::write(vendors.join("driver.icd"), [&text_of(driver)[..], b"\n"].concat())?;
    }
    Ok(scratch)
}

impl Runner {
    /// Sets up for this device.
    pub fn new(target: Target, settings: Settings) -> Result<Self, Error> {
        let scratch = Arc::new(scratch(target.driver.as_deref())?);
        let suppressions = Suppressions::default();
        Ok(Self {
            target,
            settings,
            environment: Vec::new(),
            debugger: None,
            console: None,
            suppressions,
            reference: None,
            scratch,
        })
    }

    /// The same, with these suppressions for every job that compares.
    pub fn with_suppressions(self, suppressions: Suppressions) -> Self {
        Self { suppressions, ..self }
    }

    /// The same, with rounding measured on another device, so that a faulty one cannot widen its own allowance.
    pub fn measuring_on(self, reference: &Runner) -> Self {
        Self { reference: Some(Arc::new(Self { reference: None, ..reference.clone() })), ..self }
    }

    /// Its suppressions.
    pub fn suppressions(&self) -> &Suppressions {
        &self.suppressions
    }

    /// The workers' working folder, which is the only one that they may write in.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    fn start(&self, trace: &Trace, job: &Job) -> Result<Process, Error> {
        self.start_with(trace, job, None)
    }

    /// A worker that makes `reruns_for` a device is never on the terminal.
    fn start_with(&self, trace: &Trace, job: &Job, reruns_for: Option<&Device>) -> Result<Process, Error> {
        Process::start(&Launch {
            reruns_for,
            driver: self.target.driver.as_deref(),
            settings: &self.settings,
            suppressions: &self.suppressions,
            scratch: self.scratch(),
            environment: &self.environment,
            debugger: self.debugger.as_deref().filter(|_| reruns_for.is_none()),
            console: self.console.as_deref(),
            work: Some((trace, self.target.slot, job)),
        })
    }

    /// Runs a job, handing each event to `on_event`, which may end the job early. Progress is heard several times a second.
    pub fn run(
        &self,
        trace: &Trace,
        job: &Job,
        on_event: &mut dyn FnMut(Event) -> ControlFlow<()>,
    ) -> Result<JobEnd, Error> {
        let mut worker = self.start(trace, job)?;
        let (mut twins, mut unoptimised, mut noise_runner) = (Vec::new(), Vec::new(), self.noise_runner());
        let death = loop {
            let flow = match worker.listen()? {
                Heard::Message(Message::Event(event, _)) => on_event(event),
                Heard::Message(Message::SecondOpinion(call, fill)) => {
                    worker.answer(&self.second_opinion(&mut twins, trace, Job { fill, ..job.clone() }, call)?);
                    ControlFlow::Continue(())
                }
                Heard::Message(Message::Unoptimised(call)) => {
                    let mut runner = self.clone();
                    runner.settings.build_options.0.extend(b" -cl-opt-disable");
                    worker.answer(&runner.second_opinion(&mut unoptimised, trace, job.clone(), call)?);
                    ControlFlow::Continue(())
                }
                Heard::Message(Message::Rerun(results, variation)) => {
                    let rerun = noise_runner.run(trace, &results, variation);
                    if interruption().load(Ordering::Relaxed) && self.debugger.is_none() {
                        return Err(Error::Interrupted);
                    }
                    worker.answer_rerun(&rerun);
                    ControlFlow::Continue(())
                }
                Heard::Message(_) => break None,
                Heard::Death(death) => break Some(self.blame(trace, &worker, death)?),
            };
            if flow.is_break() {
                break None;
            }
        };
        Ok(JobEnd { tally: worker.heartbeat().counts(), death })
    }

    /// What `call` reads back in a twin of the worker; nothing if the twin dies first. A twin waits where it was last
    /// asked, so all the questions of a job cost one more run for each fill.
    fn second_opinion(
        &self,
        twins: &mut Vec<(u8, Option<Process>)>,
        trace: &Trace,
        job: Job,
        call: CallIndex,
    ) -> Result<Vec<u8>, Error> {
        let fill = job.fill;
        if twins.iter().all(|twin| twin.0 != fill) {
            twins.push((fill, Some(self.start(trace, &Job { mode: Mode::ReadBack, all: true, ..job })?)));
        }
        for (_, twin) in twins.iter_mut().filter(|twin| twin.0 == fill) {
            while let Some(process) = twin {
                match process.listen()? {
                    Heard::Message(Message::Event(Event::Memory(seen), _)) if seen.call == call => {
                        return Ok(seen.bytes);
                    }
                    Heard::Message(Message::Event(..)) => {}
                    _ => *twin = None,
                }
            }
        }
        Ok(Vec::new())
    }

    fn blame(&self, trace: &Trace, worker: &Process, death: Death) -> Result<Finding, Error> {
        let Some(call) = worker.heartbeat().call().and_then(|index| trace.calls(index).next()?.ok()) else {
            return Err(Error::Worker(format!(
                "the driver {death} before the first call{}",
                worker.last_words_below()
            )));
        };
        let (verdict, signal) = match death {
            Death::Ended(status) => (Verdict::Crash, platform::signal_of(status)),
            Death::Hung(_) => (Verdict::Hang, None),
        };
        if let Some(signal) = signal.filter(|signal| !platform::is_fault(*signal)) {
            let signal = platform::signal_name(signal);
            return Err(Error::Worker(format!(
                "the worker was killed by {signal} at call {}; is memory short?",
                call.index
            )));
        }
        let recorded = recorded_failure(&call, trace.summary(), self.settings.timeout);
        Ok(Finding {
            signal,
            seen_in: Some(if recorded.is_some_and(|it| it.verdict == verdict) { SeenIn::Both } else { SeenIn::Replay }),
            launch: call.is_launch().then(|| worker.heartbeat().counts().launches),
            log: Some(worker.last_words()).filter(|words| !words.is_empty()),
            ..Finding::new(verdict, &call).with_reason(Reason::todo(format!("the driver {death}")))
        })
    }
}

/// Asks one driver for its devices. The inner error says how the driver died.
pub(crate) fn probe(driver: Option<&Path>, settings: &Settings) -> Result<Result<Vec<Device>, String>, Error> {
    let scratch = scratch(driver)?;
    // A short timeout is meant for the trace's calls, not for a driver's start.
    let timeout = Settings::default().timeout;
    let settings = &Settings { timeout, sandbox: settings.sandbox, ..Settings::default() };
    let launch = Launch {
        driver,
        settings,
        suppressions: &Suppressions::default(),
        reruns_for: None,
        scratch: scratch.path(),
        environment: &[],
        debugger: None,
        console: None,
        work: None,
    };
    let mut worker = Process::start(&launch)?;
    loop {
        match worker.listen()? {
            Heard::Message(Message::Devices(devices)) => return Ok(Ok(devices)),
            Heard::Message(_) => {}
            Heard::Death(death) => return Ok(Err(format!("{death}{}", worker.last_words_below()))),
        }
    }
}

fn text_of(path: impl AsRef<Path>) -> Text {
    path.as_ref().as_os_str().as_encoded_bytes().into()
}
