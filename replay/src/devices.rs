//! Finds the machine's devices, asking each driver in a process of its own, since drivers clash in one.

use crate::worker::list_devices;
use crate::{Error, Settings, Target, platform};
use clreplay_format::Device;
use clreplay_model::portability::{is_same_driver, is_same_model};
use std::path::{Path, PathBuf};

/// The devices that the user's environment shows.
#[derive(Debug)]
pub struct Devices {
    /// The devices, by index.
    pub targets: Vec<Target>,
    /// For each driver that could not be asked, why.
    pub problems: Vec<String>,
}

impl Devices {
    /// Asks every installed driver.
    pub fn find(settings: &Settings) -> Result<Self, Error> {
        Self::of(&drivers(), settings)
    }

    /// Oclgrind, if it is installed, whether or not it is registered as a driver.
    pub fn oclgrind(settings: &Settings) -> Option<Target> {
        Self::of(&[Some(platform::oclgrind_library()?)], settings).ok()?.targets.pop()
    }

    fn of(drivers: &[Option<PathBuf>], settings: &Settings) -> Result<Self, Error> {
        let answers: Vec<_> = std::thread::scope(|scope| {
            let asking: Vec<_> =
                drivers.iter().map(|driver| scope.spawn(|| list_devices(driver.as_deref(), settings))).collect();
            asking.into_iter().map(|thread| thread.join().expect("a probe does not panic")).collect()
        });
        let mut found = Self { targets: Vec::new(), problems: Vec::new() };
        for (driver, answer) in drivers.iter().zip(answers) {
            let is_known = |device: &Device| found.targets.iter().any(|it| is_same_driver(&it.device, device));
            match answer? {
                // One library can be listed under two names.
                Ok(devices) if !devices.is_empty() && devices.iter().all(is_known) => {}
                Ok(devices) => {
                    for (slot, device) in devices.into_iter().enumerate() {
                        found.targets.push(Target { index: found.targets.len(), device, driver: driver.clone(), slot });
                    }
                }
                Err(how) => {
                    let name = driver.as_deref().unwrap_or(Path::new("the OpenCL loader"));
                    found.problems.push(format!("cannot list the devices of {}: {how}", name.display()));
                }
            }
        }
        if found.targets.is_empty() {
            return Err(Error::NoDevice(found.problems.iter().map(|problem| format!("; {problem}")).collect()));
        }
        Ok(found)
    }

    /// The device with this index, or with this text in its platform's name, or else in its own.
    pub fn named(&self, wanted: &str) -> Result<&Target, Error> {
        if let Some(target) = wanted.parse().ok().and_then(|index: usize| self.targets.get(index)) {
            return Ok(target);
        }
        // A small number is a mistyped index, where a larger one may be part of a name, as in "RTX 4090".
        let is_index = wanted.parse::<u64>().is_ok_and(|index| index < 100);
        let text = wanted.to_lowercase();
        let fit = |target: &Target| NameMatch::of(&target.device, &text).filter(|_| !is_index);
        let best = self.targets.iter().filter_map(fit).min();
        match &Vec::from_iter(self.targets.iter().filter(|target| best.is_some() && fit(target) == best))[..] {
            [only] => Ok(only),
            [] => Err(Error::UnknownDevice(wanted.to_owned(), list(&self.targets))),
            several => Err(Error::AmbiguousDevice(wanted.to_owned(), list(several.iter().copied()))),
        }
    }

    /// The recorded device, else the first GPU, else the first device, but never Oclgrind.
    pub fn default_for(&self, recorded: Option<&Device>) -> Result<&Target, Error> {
        let real = || self.targets.iter().filter(|target| !target.is_oclgrind());
        let alike = || real().filter(|target| recorded.is_some_and(|recorded| is_same_model(recorded, &target.device)));
        let exact = alike().find(|target| Some(target.device.driver()) == recorded.map(Device::driver));
        let chosen = exact.or(alike().next()).or(real().find(|target| target.is_gpu())).or(real().next());
        chosen.ok_or_else(|| Error::NoDevice(" but Oclgrind, which runs only with `--device oclgrind`".to_owned()))
    }
}

/// How a text names a device, best first. A platform goes before a device, since a CPU's name holds its vendor's
/// whichever driver runs it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NameMatch {
    Platform,
    Device,
    PartOfPlatform,
    PartOfDevice,
}

impl NameMatch {
    /// `text` is in lower case.
    fn of(device: &Device, text: &str) -> Option<Self> {
        let [name, platform] = [device.name(), device.platform_name()].map(|name| name.lossy().to_lowercase());
        // Nobody calls it by its full name.
        let short = if platform == "portable computing language" { "pocl" } else { &platform };
        match () {
            () if platform == text || short == text => Some(Self::Platform),
            () if name == text => Some(Self::Device),
            () if platform.contains(text) || short.contains(text) => Some(Self::PartOfPlatform),
            () => name.contains(text).then_some(Self::PartOfDevice),
        }
    }
}

fn list<'a>(targets: impl IntoIterator<Item = &'a Target>) -> String {
    targets.into_iter().map(|target| format!("\n  {}  {}", target.index, target.device)).collect()
}

/// The drivers' libraries, found as the loaders find them.
fn drivers() -> Vec<Option<PathBuf>> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let system = variable("OPENCL_VENDOR_PATH").map_or(platform::VENDORS.into(), PathBuf::from);
    let is_icd = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "icd");
    let library = |icd: PathBuf| std::fs::read(icd).ok().map(|text| platform::path(text.trim_ascii()).to_owned());
    let chosen = variable("OCL_ICD_VENDORS").map(PathBuf::from);
    let mut libraries: Vec<PathBuf> = match chosen.clone().unwrap_or(system.clone()) {
        folder if folder.is_dir() => {
            let mut files: Vec<_> =
                folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
            files.sort();
            files.into_iter().filter(is_icd).filter_map(library).collect()
        }
        file if is_icd(&file) => library(system.join(&file)).or_else(|| library(file)).into_iter().collect(),
        file => chosen.iter().map(|_| file.clone()).collect(),
    };
    if chosen.is_none() {
        libraries.extend(variable("OCL_ICD_FILENAMES").iter().flat_map(std::env::split_paths));
    }
    // A relative path must still hold in the worker's own folder.
    let absolute = |library: &PathBuf| library.components().nth(1).and_then(|_| std::path::absolute(library).ok());
    let mut drivers = Vec::new();
    for library in libraries.into_iter().map(|library| Some(absolute(&library).unwrap_or(library))) {
        if !drivers.contains(&library) {
            drivers.push(library);
        }
    }
    if drivers.is_empty() && chosen.is_none() {
        // Some embedded systems ship a `libOpenCL` that is itself the driver.
        drivers.push(None);
    }
    drivers
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::Info;
    use opencl_sys as cl;

    #[test]
    fn a_platforms_name_goes_before_a_devices() {
        let installed = [
            ("Portable Computing Language", "pthread-skylake-Intel(R) Core(TM) i7"),
            ("Intel(R) OpenCL", "Intel(R) Core(TM) i7"),
            ("NVIDIA CUDA", "NVIDIA RTX 4090"),
            ("NVIDIA CUDA", "NVIDIA T4"),
        ];
        let target = |(index, (platform, name)): (usize, (&str, &str))| {
            let platform = Info(vec![(cl::CL_PLATFORM_NAME, platform.into())]);
            let device = Device { platform, info: Info(vec![(cl::CL_DEVICE_NAME, name.into())]), ..Device::default() };
            Target { index, device, driver: None, slot: 0 }
        };
        let devices =
            Devices { targets: installed.into_iter().enumerate().map(target).collect(), problems: Vec::new() };
        let named = |wanted| devices.named(wanted).map(|target| target.index);
        let found = ["intel", "PoCL", "skylake", "Intel(R) Core(TM) i7", "4090", "3"].map(|it| named(it).unwrap());
        assert_eq!(found, [1, 0, 0, 1, 2, 3]);
        assert!(matches!(
            ["nvidia", "i7"].map(named),
            [Err(Error::AmbiguousDevice(..)), Err(Error::AmbiguousDevice(..))]
        ));
        assert!(matches!(["amd", "7"].map(named), [Err(Error::UnknownDevice(..)), Err(Error::UnknownDevice(..))]));
    }
}
