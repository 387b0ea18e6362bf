//! Asks one driver for its devices, in a worker that gets no trace.

use super::Runner;
use super::process::{Received, WorkerProcess};
use crate::driver::NoDevices;
use crate::protocol::WorkerMessage;
use crate::target::DriverFiles;
use crate::{Error, Settings, Target, platform};
use clreplay_format::Device;
use clreplay_model::portability::is_same_driver;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A driver's answer.
pub(crate) enum Listing {
    /// At least one.
    Devices(Vec<Device>),
    Empty(NoDevices),
    /// How it crashed or hung, with its last lines of output.
    Died(String),
}

/// The conditions under which drivers are asked.
#[derive(Clone, Debug)]
pub(crate) struct Lister {
    is_confined: bool,
    /// Whether the driver gets the configuration files in the user's working folder.
    is_configured: bool,
    /// Whether it writes to the user's own caches.
    uses_real_caches: bool,
    timeout: Duration,
    /// Those of a driver that the user named by a path.
    pub files: Option<DriverFiles>,
}

impl Lister {
    /// The conditions of a worker with these settings.
    pub fn new(settings: &Settings, timeout: Duration) -> Self {
        let is_confined = settings.sandbox;
        Self { is_confined, is_configured: true, uses_real_caches: !is_confined, timeout, files: None }
    }

    pub fn with_files(&self, files: Option<DriverFiles>) -> Self {
        Self { files, ..self.clone() }
    }

    pub fn is_confined(&self) -> bool {
        self.is_confined
    }

    pub fn unconfigured(&self) -> Self {
        Self { is_configured: false, ..self.clone() }
    }

    /// The working folder may hold a stranger's files, and a driver's configuration can name a file to overwrite. So
    /// only `--no-sandbox` lets an unconfined driver read it.
    pub fn unconfined(&self) -> Self {
        Self { is_confined: false, ..self.unconfigured() }
    }

    /// Without a `driver`, the loader chooses.
    pub fn list(&self, driver: Option<&Path>) -> Result<Listing, Error> {
        self.list_with(driver, &[])
    }

    fn list_with(&self, driver: Option<&Path>, loader_variables: &[(&str, PathBuf)]) -> Result<Listing, Error> {
        let (driver, files) = (driver.map(Into::into), self.files.clone());
        let target = Target { index: 0, device: Device::default(), driver, slot: 0, files, on_host: None };
        let mut runner = Runner::unconfigured(target, Settings { sandbox: self.is_confined, ..Settings::default() })?;
        if self.is_configured {
            super::configuration::copy_to(runner.scratch())?;
        }
        if !self.uses_real_caches {
            let caches = platform::CACHE_VARIABLES.into_iter().filter(|name| *name != "HOME");
            runner.environment = caches.map(|name| (name.into(), runner.scratch().into())).collect();
        }
        runner.environment.extend(loader_variables.iter().map(|(name, value)| (name.into(), value.into())));
        let mut worker = WorkerProcess::start(&runner, None, None)?;
        worker.end_after(self.timeout);
        loop {
            match worker.receive()? {
                Received::Message(WorkerMessage::Devices(devices)) => return Ok(Listing::Devices(devices)),
                Received::Message(WorkerMessage::NoDevices(why)) => return Ok(Listing::Empty(why)),
                Received::Message(_) => return Ok(Listing::Died("the driver ended the worker".into())),
                Received::Death(death) => {
                    return Ok(Listing::Died(format!("{}{}", death.reason, worker.indented_stderr())));
                }
                Received::Event(_) => {}
            }
        }
    }
}

impl Runner {
    /// The device's place among those that the loader gives a program of this runner, confined or not.
    pub(super) fn slot_in_loader(&self, is_confined: bool) -> Result<usize, Error> {
        if platform::LOADER_SHOWS_ONE_DRIVER || self.target.driver.is_none() {
            return Ok(self.target.slot);
        }
        let settings = Settings { sandbox: is_confined, ..Settings::default() };
        let lister = Lister::new(&settings, settings.timeout).with_files(self.target.files.clone());
        let unreached =
            |why: &str| Error::Worker(format!("an app cannot reach this device through {}: {why}", platform::LOADER));
        let devices = match lister.list_with(None, &self.loader_variables)? {
            Listing::Devices(devices) => devices,
            Listing::Empty(_) => Vec::new(),
            Listing::Died(how) => return Err(unreached(&how)),
        };
        // Of several devices of one model, any serves.
        let slot = devices.iter().position(|device| is_same_driver(device, &self.target.device));
        slot.ok_or_else(|| unreached("it does not list the device"))
    }
}
