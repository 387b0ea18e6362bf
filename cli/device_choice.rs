//! Picks a device for a command, and tells the user of whatever narrowed that choice.

use crate::message::{say, warn};
use crate::platform::catch_interruptions;
use anyhow::bail;
use clreplay_format::Device;
use clreplay_inspect::describe;
use clreplay_model::portability::{is_same_driver, is_same_model};
use clreplay_model::reasons::{SetupFault, StandIn};
use clreplay_replay::{Devices, Drivers, Error, InstalledDriver, Problem, Settings, Target};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

pub struct DeviceChoice {
    pub drivers: Drivers,
    /// A command with many traces says each thing once.
    said: Mutex<BTreeSet<String>>,
}

impl DeviceChoice {
    /// Asks the drivers, and warns of the broken ones. Most machines also have a sound driver for hardware that they
    /// lack. That is told only when a wanted device is missing.
    pub fn new(sandbox: bool) -> anyhow::Result<Self> {
        catch_interruptions()?;
        let choice =
            Self { drivers: Drivers::find(&Settings { sandbox, ..Settings::default() })?, said: Mutex::default() };
        let is_broken = |driver: &&InstalledDriver| {
            driver.devices.is_empty() && !driver.fault.as_ref().is_some_and(SetupFault::is_idle_driver)
        };
        let broken = choice.drivers.installed.iter().filter(is_broken);
        broken.filter_map(InstalledDriver::problem).for_each(|problem| choice.warn_of(&problem));
        Ok(choice)
    }

    fn is_new(&self, message: &str) -> bool {
        self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(message.to_owned())
    }

    fn warn_of(&self, Problem { subject, message, advice, .. }: &Problem) {
        let text = format!("{subject}: {message}\n  next: {advice}");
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
            bail!(Error::NoDevice(String::new()));
        }
        Ok(&self.drivers.devices)
    }

    /// The device that the user named.
    pub fn named(&self, wanted: &str) -> anyhow::Result<&Target> {
        // An index counts only the devices that are listed.
        if wanted.parse::<usize>().is_err() {
            self.refuse_if_shut_out(|devices| devices.named(wanted))?;
        }
        Ok(self.devices()?.named(wanted).inspect_err(|_| self.warn_of_every_driver())?)
    }

    /// The device for a trace, where the user named none.
    pub fn default_for(&self, recorded: Option<&Device>) -> anyhow::Result<&Target> {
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
        let chosen = self.drivers.devices.default_for(recorded).ok().filter(|_| !is_refused);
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
