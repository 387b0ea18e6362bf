//! Asks one installed driver for its devices and, if it gives none, finds out whether the sandbox is the cause.

use super::Problem;
use super::diagnosis::{as_seen, fault_of};
use crate::platform::Entry;
use crate::remote::requests::{Listed, Request};
use crate::target::DriverFiles;
use crate::worker::{Lister, Listing, configuration_files};
use crate::{Error, Host};
use clreplay_format::Device;
use clreplay_model::portability::is_same_driver;
use clreplay_model::reasons::SetupFault;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// One `.icd` file or registry value, or one library that a variable names.
#[derive(Debug)]
#[non_exhaustive]
pub struct InstalledDriver {
    /// The file, or the variable with the library.
    pub subject: String,
    /// Its library, as a path or a name to search for.
    pub library: Option<PathBuf>,
    /// The devices that it gives a worker.
    pub devices: Vec<Device>,
    /// Why it gives none, or what else is wrong with it.
    pub fault: Option<SetupFault>,
    lister: Lister,
    /// The devices that it gives only outside the sandbox, once that was asked.
    shut_out: OnceLock<Vec<Device>>,
    /// Present if it is on another machine.
    on_host: Option<(Host, Listed)>,
}

/// What a host tells of one of its drivers.
#[derive(Serialize, Deserialize)]
pub(crate) struct DriverAnswer {
    subject: String,
    library: Option<PathBuf>,
    devices: Vec<Device>,
    fault: Option<SetupFault>,
    files: Option<DriverFiles>,
    shut_out: Option<Vec<Device>>,
}

impl InstalledDriver {
    /// Without a library or a fault, the entry stands for the loader, which then chooses the drivers.
    pub(super) fn ask(Entry { subject, library, fault }: Entry, lister: Lister) -> Result<Self, Error> {
        let mut driver =
            Self { subject, library, devices: Vec::new(), fault, lister, shut_out: OnceLock::new(), on_host: None };
        if driver.library.is_some() || driver.fault.is_none() {
            match driver.lister.list(driver.library.as_deref())? {
                Listing::Devices(devices) => driver.devices = devices,
                failed => driver.fault = driver.why_no_device(&failed)?,
            }
        }
        Ok(driver)
    }

    pub(crate) fn answer(&self) -> DriverAnswer {
        DriverAnswer {
            subject: self.subject.clone(),
            library: self.library.clone(),
            devices: self.devices.clone(),
            fault: self.fault.clone(),
            files: self.files().cloned(),
            shut_out: self.shut_out.get().cloned(),
        }
    }

    pub(super) fn on_host(place: (Host, Listed), answer: DriverAnswer, lister: &Lister) -> Self {
        let DriverAnswer { subject, library, devices, fault, files, shut_out } = answer;
        let (lister, shut_out) = (lister.with_files(files), shut_out.map(OnceLock::from).unwrap_or_default());
        Self { subject, library, devices, fault, lister, shut_out, on_host: Some(place) }
    }

    /// The path by which the user named it, unless it is installed.
    pub fn path(&self) -> Option<&Path> {
        self.files().map(|files| files.given.as_path())
    }

    pub(super) fn files(&self) -> Option<&DriverFiles> {
        self.lister.files.as_ref()
    }

    /// Asks again with one condition changed at a time.
    fn why_no_device(&mut self, failed: &Listing) -> Result<Option<SetupFault>, Error> {
        let library = self.library.as_deref();
        let files = configuration_files();
        if !files.is_empty() && matches!(self.lister.unconfigured().list(library)?, Listing::Devices(_)) {
            return Ok(Some(SetupFault::Configuration(files.join(" and "))));
        }
        let outside = self.lister.is_confined().then(|| self.lister.unconfined().list(library)).transpose()?;
        if let Some(Listing::Devices(devices)) = outside {
            // A driver that is slow to start from a cold disk, or that crashes now and then, fails only by chance.
            if let Listing::Devices(devices) = self.lister.list(library)? {
                self.devices = devices;
                return Ok(self.fault.take());
            }
            let fault = shut_out_fault(&devices, failed);
            _ = self.shut_out.set(devices);
            return Ok(Some(fault));
        }
        // What it does with all the user's rights is what it does in an app.
        Ok(match (library, outside.as_ref().unwrap_or(failed)) {
            (None, Listing::Empty(_)) => None,
            (_, listing) => {
                let own_folders = self.files().map_or(&[][..], |files| &files.library_folders);
                fault_of(library.unwrap_or(Path::new(crate::platform::LOADER)), own_folders, listing)
            }
        })
    }

    /// The devices that it gives only outside the sandbox, as far as that has been asked.
    pub(super) fn known_shut_out(&self) -> &[Device] {
        self.shut_out.get().map_or(&[], Vec::as_slice)
    }

    /// Whether the sandbox keeps a driver that gives some devices from giving others. It costs another worker.
    pub fn check_for_shut_out_devices(&self) -> Option<Problem> {
        if self.devices.is_empty() || !self.lister.is_confined() {
            return None;
        }
        let shut_out = self.shut_out();
        let fault = shut_out_fault(shut_out, &Listing::Devices(Vec::new()));
        (!shut_out.is_empty()).then(|| Problem::new(&self.subject, &fault))
    }

    pub(crate) fn shut_out(&self) -> &[Device] {
        self.shut_out.get_or_init(|| {
            if let Some((host, driver)) = &self.on_host {
                return host.ask(&Request::ShutOut(*driver)).unwrap_or_default();
            }
            let Ok(Listing::Devices(mut all)) = self.lister.unconfined().list(self.library.as_deref()) else {
                return Vec::new();
            };
            all.retain(|device| !self.devices.iter().any(|inside| is_same_driver(inside, device)));
            all
        })
    }

    /// Its fault, as it is shown.
    pub fn problem(&self) -> Option<Problem> {
        self.fault.as_ref().map(|fault| Problem::new(&self.subject, fault))
    }
}

fn shut_out_fault(devices: &[Device], inside: &Listing) -> SetupFault {
    let names: Vec<_> = devices.iter().map(Device::to_string).collect();
    SetupFault::ShutOut(names.join(" and "), as_seen(inside))
}
