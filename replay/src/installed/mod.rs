//! Finds the machine's drivers, asking each in a process of its own, since drivers clash in one.

mod diagnosis;
mod driver_path;
mod loaders;
mod one_driver;

pub use loaders::Loader;
pub use one_driver::InstalledDriver;

use crate::platform::Entry;
use crate::remote::requests::{Listed, Request};
use crate::worker::{Lister, Listing};
use crate::{Devices, Error, Host, Settings, Target, platform};
use clreplay_format::Device;
use clreplay_model::portability::is_same_driver;
use clreplay_model::reasons::SetupFault;
use std::path::PathBuf;
use std::time::Duration;

/// How long a driver may take to list its devices. The user's timeout is meant for the trace's calls.
const LISTING_TIMEOUT: Duration = Duration::from_secs(120);

/// Something that is wrong with OpenCL on this machine. It serialises to the JSON of `doctor`.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The file, device or part of the system that it concerns.
    pub subject: String,
    /// What is wrong.
    pub message: String,
    /// Its stable name.
    pub code: &'static str,
    /// What to do about it.
    pub advice: &'static str,
}

impl Problem {
    /// This fault of this subject.
    pub fn new(subject: impl ToString, fault: &SetupFault) -> Self {
        Self { subject: subject.to_string(), message: fault.to_string(), code: fault.code(), advice: fault.advice() }
    }
}

/// Every driver that the user's environment shows, whether or not it gives a device.
#[derive(Debug)]
#[non_exhaustive]
pub struct Drivers {
    /// The drivers, in the order of their devices.
    pub installed: Vec<InstalledDriver>,
    /// Their devices, of which there may be none.
    pub devices: Devices,
}

impl Drivers {
    /// Asks every installed driver.
    pub fn find(settings: &Settings) -> Result<Self, Error> {
        Self::find_within(settings, LISTING_TIMEOUT)
    }

    /// The same, where a driver that takes longer than `timeout` counts as hanging.
    pub fn find_within(settings: &Settings, timeout: Duration) -> Result<Self, Error> {
        Self::ask(settings, timeout, &[])
    }

    /// Asks the drivers at these paths, whose devices come first, and every installed one. A path is a library, an `.icd`
    /// file, or a folder that holds either at any depth.
    pub fn find_with(settings: &Settings, paths: &[PathBuf]) -> Result<Self, Error> {
        Self::ask(settings, LISTING_TIMEOUT, paths)
    }

    /// The same on another machine, whose paths these are.
    pub fn find_on(host: &Host, settings: &Settings, paths: &[PathBuf]) -> Result<Self, Error> {
        let paths = paths.iter().map(|path| path.as_os_str().as_encoded_bytes().into()).collect();
        let (listing, answers): (_, Vec<_>) = host.ask(&Request::Drivers { sandbox: settings.sandbox, paths })?;
        let (at, lister) = (|place| (host.clone(), Listed { listing, place }), Lister::new(settings, LISTING_TIMEOUT));
        let driver = |(place, answer)| InstalledDriver::on_host(at(place), answer, &lister);
        let mut drivers = Self::numbered(answers.into_iter().enumerate().map(driver).collect());
        for target in &mut drivers.devices.targets {
            (target.on_host, target.driver) = (Some(at(target.index)), None);
        }
        Ok(drivers)
    }

    fn ask(settings: &Settings, timeout: Duration, paths: &[PathBuf]) -> Result<Self, Error> {
        let mut entries = platform::entries();
        if entries.iter().all(|entry| entry.library.is_none()) && !platform::are_drivers_chosen() {
            // Some embedded systems ship a `libOpenCL` that is itself the driver.
            entries.push(Entry { subject: platform::LOADER.into(), library: None, fault: None });
        }
        let lister = Lister::new(settings, timeout);
        let given = paths.iter().enumerate().filter(|(at, path)| !paths[..*at].contains(path));
        let given = given.flat_map(|(_, path)| driver_path::entries(path)).map(|(entry, files)| (entry, Some(files)));
        let installed: Vec<_> = std::thread::scope(|scope| {
            let ask = |(entry, files)| {
                let lister = lister.with_files(files);
                scope.spawn(move || InstalledDriver::ask(entry, lister))
            };
            let asking: Vec<_> = given.chain(entries.into_iter().map(|entry| (entry, None))).map(ask).collect();
            asking.into_iter().map(|thread| thread.join().expect("asking does not panic")).collect::<Result<_, _>>()
        })?;
        Ok(Self::numbered(installed))
    }

    fn numbered(installed: Vec<InstalledDriver>) -> Self {
        let mut targets: Vec<Target> = Vec::new();
        for driver in &installed {
            // One installed library can be listed twice, or under two names. Builds at other paths can share a version.
            let installed = || targets.iter().filter(|target| target.files.is_none());
            let is_known = |device: &Device| installed().any(|target| is_same_driver(&target.device, device));
            if !driver.devices.iter().all(is_known) {
                for (slot, device) in driver.devices.iter().cloned().enumerate() {
                    let (library, files) = (driver.library.clone(), driver.files().cloned());
                    targets.push(Target { index: targets.len(), device, driver: library, slot, files, on_host: None });
                }
            }
        }
        let without_devices = installed.iter().filter(|driver| driver.devices.is_empty());
        let problems = without_devices.filter_map(InstalledDriver::problem);
        let problems = problems.map(|problem| format!("{}: {}", problem.subject, problem.message)).collect();
        Self { installed, devices: Devices { targets, problems } }
    }

    /// The device that a choice would fall on without the sandbox, if the sandbox keeps its driver from offering it.
    /// Only [`InstalledDriver::check_for_shut_out_devices`] finds those of a driver that offers others.
    pub fn shut_out(&self, choose: impl Fn(&Devices) -> Result<&Target, Error>) -> Option<Device> {
        let mut all = Devices { targets: self.devices.targets.clone(), problems: Vec::new() };
        for device in self.installed.iter().flat_map(InstalledDriver::known_shut_out).cloned() {
            all.targets.push(Target {
                index: all.targets.len(),
                device,
                driver: None,
                slot: 0,
                files: None,
                on_host: None,
            });
        }
        let chosen = choose(&all).ok()?;
        (chosen.index >= self.devices.targets.len()).then(|| chosen.device.clone())
    }

    /// The devices that an app gets, which loads all drivers at once through the loader; `None` if it dies in that.
    pub fn devices_in_one_process(timeout: Duration) -> Result<Option<Vec<Device>>, Error> {
        Ok(match Lister::new(&Settings::default(), timeout).unconfined().list(None)? {
            Listing::Devices(devices) => Some(devices),
            Listing::Empty(_) => Some(Vec::new()),
            Listing::Died(_) => None,
        })
    }
}

impl Devices {
    /// Asks every installed driver. It is an error if none gives a device.
    pub fn find(settings: &Settings) -> Result<Self, Error> {
        let found = Drivers::find(settings)?.devices;
        if found.targets.is_empty() {
            return Err(Error::NoDevice(found.problems.iter().map(|problem| format!("; {problem}")).collect()));
        }
        Ok(found)
    }

    /// Oclgrind, if it is installed, whether or not it is registered as a driver.
    pub fn oclgrind(settings: &Settings) -> Option<Target> {
        let driver = Some(platform::oclgrind_library()?);
        let Listing::Devices(devices) = Lister::new(settings, LISTING_TIMEOUT).list(driver.as_deref()).ok()? else {
            return None;
        };
        Some(Target { index: 0, device: devices.into_iter().next()?, driver, slot: 0, files: None, on_host: None })
    }
}
