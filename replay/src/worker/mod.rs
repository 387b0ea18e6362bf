//! The parent's side of worker processes: it starts them, and takes in what they send.

mod apps;
mod cached_builds;
mod chatter;
mod configuration;
mod listing;
mod local;
mod noise;
mod on_host;
mod process;
mod program;
mod received;
pub(crate) mod relay;
mod sent_folder;
mod stall;
mod supervise;
mod timed;

pub(crate) use apps::run_apart;
pub use cached_builds::with_cached_builds;
pub(crate) use configuration::configuration_files;
pub(crate) use listing::{Lister, Listing};
pub use noise::NoiseRunner;
pub use supervise::{ExtraWorkers, JobEnd, ReadBackRunner};

use crate::protocol::WorkerConfig;
use crate::remote::requests::HostScratch;
use crate::suppress::Suppressions;
use crate::{Error, Settings, Target, platform};
use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;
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
    /// Pipes that replace that terminal: the worker's input, and its output.
    pub console: Option<Arc<(PipeReader, PipeWriter)>>,
    suppressions: Suppressions,
    /// The device on which rounding is measured, if not this one.
    reference: Option<Arc<Runner>>,
    /// Whether its workers leave out every launch, to show if a crash or a hang needs one.
    skips_launches: bool,
    keeps_own_rounding: bool,
    /// Present if its workers time their job.
    timing: Option<crate::timing::Timing>,
    /// The variables that show a loader its driver.
    loader_variables: Vec<(&'static str, PathBuf)>,
    scratch: Arc<TempDir>,
    /// Present if its builds may be kept for later commands.
    builds: Option<Arc<cached_builds::Builds>>,
    /// Present if the device is on another machine.
    host_scratch: Option<Arc<HostScratch>>,
    /// On a host: what the other machine's runner tells its workers.
    relayed: Option<Arc<WorkerConfig>>,
}

impl Runner {
    /// Sets up for this device.
    pub fn new(target: Target, settings: Settings) -> Result<Self, Error> {
        let runner = Self::unconfigured(target, settings)?;
        configuration::copy_to(runner.scratch())?;
        Ok(runner)
    }

    /// The same, without the drivers' configuration files in the user's working folder.
    fn unconfigured(target: Target, settings: Settings) -> Result<Self, Error> {
        let scratch = Arc::new(tempfile::Builder::new().prefix("clreplay-").tempdir()?);
        let show = |driver| platform::show_one_driver(Some(driver), scratch.path());
        let loader_variables = target.driver.as_deref().map(show).transpose()?.unwrap_or_default();
        let (environment, debugger, console, suppressions, reference, skips_launches, builds) = Default::default();
        Ok(Self {
            host_scratch: target.host().map(|host| Arc::new(HostScratch::new(host.clone()))),
            relayed: None,
            target,
            settings,
            environment,
            debugger,
            console,
            suppressions,
            reference,
            skips_launches,
            keeps_own_rounding: false,
            timing: None,
            loader_variables,
            scratch,
            builds,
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

    /// The same, but once integers have come from floats, the samples of a sampled trace restore nothing that was computed.
    pub fn keeping_own_rounding(self) -> Self {
        let reference = self.reference.as_deref().map(|it| Arc::new(it.clone().keeping_own_rounding()));
        Self { keeps_own_rounding: true, reference, ..self }
    }

    /// Its suppressions.
    pub fn suppressions(&self) -> &Suppressions {
        &self.suppressions
    }

    /// The workers' working folder. They may write nowhere else, but in a temporary copy of their cached builds. Those
    /// on another machine have a folder there in its place.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }
}
