//! Picks a device for a command, and tells the user of whatever narrowed that choice.

use crate::message::{say, warn};
use crate::output::quoted;
use crate::platform::catch_interruptions;
use anyhow::bail;
use clreplay_format::Device;
use clreplay_inspect::describe;
use clreplay_model::portability::{is_same_driver, is_same_model};
use clreplay_model::reasons::{SetupFault, StandIn};
use clreplay_replay::{Devices, Drivers, Error, Host, InstalledDriver, Problem, Settings, Target};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

pub struct DeviceChoice {
    pub drivers: Drivers,
    /// The machine that they are on, unless that is this one.
    host: Option<Host>,
    /// A command with many traces says each thing once.
    said: Mutex<BTreeSet<String>>,
}

impl DeviceChoice {
    /// Asks the drivers, and warns of the broken ones. Most machines also have a sound driver for hardware that they
    /// lack. That is told only when a wanted device is missing.
    pub fn new(host: Option<&Host>, sandbox: bool, paths: &[PathBuf]) -> anyhow::Result<Self> {
        catch_interruptions()?;
        let settings = &Settings { sandbox, ..Settings::default() };
        let drivers = match host {
            Some(host) => Drivers::find_on(host, settings, paths)?,
            None => Drivers::find_with(settings, paths)?,
        };
        if let Some(host) = host.filter(|_| sandbox)
            && let Some(gap) = &host.machine().sandbox_gap
        {
            warn(format_args!("the worker on {host} is not fully confined: {gap}"));
        }
        let choice = Self { drivers, host: host.cloned(), said: Mutex::default() };
        let is_broken = |driver: &&InstalledDriver| match (driver.path(), &driver.fault) {
            (_, Some(SetupFault::PathLeft(_))) => true,
            // That is an error, which `of_driver` gives.
            (Some(path), _) if choice.of_driver(path).is_err() => false,
            (_, fault) => driver.devices.is_empty() && !fault.as_ref().is_some_and(SetupFault::is_idle_driver),
        };
        let broken = choice.drivers.installed.iter().filter(is_broken);
        broken.filter_map(InstalledDriver::problem).for_each(|problem| choice.warn_of(&problem));
        Ok(choice)
    }

    fn is_new(&self, message: &str) -> bool {
        self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(message.to_owned())
    }

    /// The start of a message about this machine's drivers.
    fn place(&self) -> String {
        self.host.as_ref().map(|host| format!("on {host}: ")).unwrap_or_default()
    }

    fn warn_of(&self, Problem { subject, message, advice, .. }: &Problem) {
        let text = format!("{}{subject}: {message}\n  next: {advice}", self.place());
        if self.is_new(&text) {
            warn(text);
        }
    }

    pub fn warn_of_every_driver(&self) {
        self.drivers.installed.iter().filter_map(InstalledDriver::problem).for_each(|problem| self.warn_of(&problem));
    }

    /// The devices, of which there is at least one.
    pub fn devices(&self) -> anyhow::Result<&Devices> {
        if self.drivers.devices.targets.is_empty() {
            self.warn_of_every_driver();
            bail!(Error::NoDevice(self.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default()));
        }
        Ok(&self.drivers.devices)
    }

    /// The devices of a driver that the user named by its path, of which there is at least one.
    pub fn of_driver(&self, path: &Path) -> anyhow::Result<Vec<&Target>> {
        let targets = Vec::from_iter(self.drivers.devices.targets.iter().filter(|it| it.driver_path() == Some(path)));
        if targets.is_empty() {
            let drivers = self.drivers.installed.iter().filter(|driver| driver.path() == Some(path));
            let problems = drivers.filter_map(InstalledDriver::problem);
            let told = problems.map(|it| format!("\n  {}: {}\n  next: {}", it.subject, it.message, it.advice));
            bail!("{}--driver {} gives no device{}", self.place(), quoted(path), String::from_iter(told));
        }
        Ok(targets)
    }

    /// Whether this text fits any device here, even one that the sandbox shuts out.
    pub fn knows(&self, wanted: &str) -> bool {
        !matches!(self.drivers.devices.named(wanted), Err(Error::UnknownDevice(..)))
            || self.drivers.shut_out(|devices| devices.named(wanted)).is_some()
    }

    /// The device of this machine that the user named. `taken` are those that the command has already.
    pub fn named(&self, wanted: &str, taken: &[&Target]) -> anyhow::Result<&Target> {
        // An index counts only the devices that are listed.
        if wanted.parse::<usize>().is_err() {
            self.refuse_if_shut_out(|devices| devices.named_beside(wanted, taken))?;
        }
        Ok(self.devices()?.named_beside(wanted, taken).inspect_err(|_| self.warn_of_every_driver())?)
    }

    /// The device for a trace, where the user named none.
    pub fn default_for(&self, recorded: Option<&Device>) -> anyhow::Result<&Target> {
        if self.drivers.installed.iter().any(|driver| driver.path().is_some()) {
            return Ok(self.devices()?.default_for(recorded)?);
        }
        let is_listed =
            |recorded: &Device| self.drivers.devices.targets.iter().any(|it| is_same_model(&it.device, recorded));
        if let Some(recorded) = recorded.filter(|recorded| !is_listed(recorded)) {
            // One platform can have a device that works in the sandbox and one that does not.
            let has_platform = |device: &Device| device.platform_name() == recorded.platform_name();
            let drivers = self.drivers.installed.iter().filter(|driver| driver.devices.iter().any(has_platform));
            drivers.filter_map(InstalledDriver::check_for_shut_out_devices).for_each(|problem| self.warn_of(&problem));
        }
        self.refuse_if_shut_out(|devices| devices.default_for(recorded))?;
        let target = self.devices()?.default_for(recorded).inspect_err(|_| self.warn_of_every_driver())?;
        if let Some(reason) = recorded.and_then(|recorded| stand_in(recorded, &target.device)) {
            self.warn_of_every_driver();
            if self.is_new(&reason.to_string()) {
                say(reason);
            }
        }
        Ok(target)
    }

    /// The sandbox must never be what decides on which device a trace runs.
    fn refuse_if_shut_out(&self, choose: impl Fn(&Devices) -> Result<&Target, Error>) -> anyhow::Result<()> {
        match self.drivers.shut_out(choose) {
            Some(device) => bail!(
                "the trace would run on {device}, but its driver does not offer it in clreplay's sandbox\n\
                 next: choose another device with --device, or use --no-sandbox if you trust the trace"
            ),
            None => Ok(()),
        }
    }

    /// Adds `unusable_drivers` and `stand_in` to a command's JSON. `recorded` is the device that the command wanted.
    pub fn add_fields(&self, line: &mut Value, recorded: Option<&Device>) {
        let unusable = self.drivers.installed.iter().filter(|driver| driver.devices.is_empty());
        line["unusable_drivers"] = json!(unusable.filter_map(InstalledDriver::problem).collect::<Vec<_>>());
        let is_refused = self.drivers.shut_out(|devices| devices.default_for(recorded)).is_some();
        let chosen = self.drivers.devices.default_for(recorded).ok();
        let chosen = chosen.filter(|target| !is_refused && target.driver_path().is_none());
        line["stand_in"] = json!(recorded.zip(chosen).and_then(|(recorded, Target { device, .. })| {
            let reason = stand_in(recorded, device)?;
            let (recorded, device) = (describe::device(recorded), describe::device(device));
            Some(json!({"recorded": recorded, "device": device, "reason": reason.to_string(), "code": reason.code()}))
        }));
    }
}

fn stand_in(recorded: &Device, device: &Device) -> Option<StandIn> {
    match (is_same_driver(recorded, device), is_same_model(recorded, device)) {
        (true, _) => None,
        (_, true) => Some(StandIn::OtherDriver(recorded.driver().to_string(), device.to_string())),
        _ => Some(StandIn::OtherDevice(recorded.to_string(), device.to_string())),
    }
}
