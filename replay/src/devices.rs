//! Chooses among the machine's devices.

use crate::{Error, Target};
use clreplay_format::Device;
use clreplay_model::portability::is_same_model;

/// The devices that the user's environment shows.
#[derive(Debug)]
pub struct Devices {
    /// The devices, by index.
    pub targets: Vec<Target>,
    /// For each driver that gives no device, why.
    pub problems: Vec<String>,
}

impl Devices {
    /// The device with this index, or with this text in its platform's name, or else in its own. A driver that was named
    /// by a path is also known by that, and goes before an installed one.
    pub fn named(&self, wanted: &str) -> Result<&Target, Error> {
        self.named_beside(wanted, &[])
    }

    /// The same, for a further device: of several that fit equally well, those that are `taken` are not meant.
    pub fn named_beside(&self, wanted: &str, taken: &[&Target]) -> Result<&Target, Error> {
        if let Some(target) = wanted.parse().ok().and_then(|index: usize| self.targets.get(index)) {
            return Ok(target);
        }
        // A small number is a mistyped index, where a larger one may be part of a name, as in "RTX 4090".
        let is_index = wanted.parse::<u64>().is_ok_and(|index| index < 100);
        let text = wanted.to_lowercase();
        let fit = |target: &Target| {
            let by_path = (target.driver_path() == Some(wanted.as_ref())).then_some(NameMatch::DriverPath);
            let name_match = by_path.or_else(|| NameMatch::of(&target.device, &text).filter(|_| !is_index))?;
            Some((name_match, taken.iter().any(|taken| taken.is(target)), target.files.is_none()))
        };
        let best = self.targets.iter().filter_map(fit).min();
        match &Vec::from_iter(self.targets.iter().filter(|target| best.is_some() && fit(target) == best))[..] {
            [only] => Ok(only),
            [] => Err(Error::UnknownDevice(wanted.to_owned(), list(&self.targets))),
            several => Err(Error::AmbiguousDevice(wanted.to_owned(), list(several.iter().copied()))),
        }
    }

    /// The recorded device, else the first GPU, else the first device, but never Oclgrind. If drivers were named by their
    /// paths, the choice is among the devices of the first.
    pub fn default_for(&self, recorded: Option<&Device>) -> Result<&Target, Error> {
        let given = self.targets.iter().find_map(Target::driver_path);
        let is_meant = |target: &&Target| target.driver_path() == given && (given.is_some() || !target.is_oclgrind());
        let real = || self.targets.iter().filter(is_meant);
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
    DriverPath,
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
    targets.into_iter().map(|target| format!("\n  {}  {target}", target.index)).collect()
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
            Target { index, device, driver: None, slot: 0, files: None, on_host: None }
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
