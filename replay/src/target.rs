//! Identifies one device of one installed driver.

use crate::remote::requests::{Listed, Request};
use crate::{Error, Host};
use clreplay_format::{Device, Text};
use opencl_sys as cl;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A device that a trace can run on.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its number in `clreplay devices`.
    pub index: usize,
    /// What its driver says of it.
    pub device: Device,
    /// The driver's library, as an `.icd` file names it; `None` to leave the choice to the loader.
    pub(crate) driver: Option<PathBuf>,
    /// Its place among that driver's devices.
    pub(crate) slot: usize,
    /// Present if the user named the driver by a path.
    pub(crate) files: Option<DriverFiles>,
    /// Present if it is on another machine, which alone knows its driver.
    pub(crate) on_host: Option<(Host, Listed)>,
}

/// Where the files of a driver lie that need not be installed.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct DriverFiles {
    /// The path, as the user gave it.
    pub given: PathBuf,
    /// The folder that holds the whole driver, if that is known.
    pub root: Option<PathBuf>,
    /// The folders in which its libraries are searched for, ahead of the system's.
    pub library_folders: Vec<PathBuf>,
}

impl Target {
    /// The machine that it is on, unless that is this one.
    pub fn host(&self) -> Option<&Host> {
        self.on_host.as_ref().map(|(host, _)| host)
    }

    /// Whether both are one device of one machine. Each machine numbers its own.
    pub fn is(&self, other: &Target) -> bool {
        self.index == other.index && self.host() == other.host()
    }

    /// Whether `OPENCL_LAYERS` puts a layer on its driver.
    pub fn has_layers(&self) -> bool {
        const NAME: &str = "OPENCL_LAYERS";
        match self.host() {
            Some(host) => host.machine().variables.iter().any(|it| it.0[..] == *NAME.as_bytes() && !it.1.is_empty()),
            None => std::env::var_os(NAME).is_some_and(|layers| !layers.is_empty()),
        }
    }

    /// For a device on another machine: what [`HostChecks::compiler_shut_out`](crate::HostChecks::compiler_shut_out)
    /// gives there.
    pub fn compiler_shut_out_on_host(&self, timeout: Duration) -> Option<Result<Option<String>, Error>> {
        self.on_host.as_ref().map(|(host, target)| host.ask(&Request::Compiler(*target, timeout)))
    }

    /// The path by which the user named its driver, unless that is an installed one.
    pub fn driver_path(&self) -> Option<&Path> {
        self.files.as_ref().map(|files| files.given.as_path())
    }

    /// Whether it is Oclgrind's simulator.
    pub fn is_oclgrind(&self) -> bool {
        self.device.platform_name().starts_with(b"Oclgrind")
    }

    /// Whether it calls itself a GPU.
    pub fn is_gpu(&self) -> bool {
        self.device.info.number(cl::CL_DEVICE_TYPE).unwrap_or(0) & cl::CL_DEVICE_TYPE_GPU != 0
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.device)?;
        let path = self.driver_path().map(|path| Text::from(path.as_os_str().as_encoded_bytes()));
        path.map_or(Ok(()), |path| write!(f, " from {path}"))?;
        self.host().map_or(Ok(()), |host| write!(f, " on {host}"))
    }
}
