//! Runs a launch on the other devices at hand, whose results can say which of two that disagree is right.

use crate::explain::oclgrind::Oclgrind;
use crate::explain::{Error, Options};
use crate::isolated::{Experiment, Placement, RegionBytes};
use crate::probed::Build;
use clreplay_format::Device;
use clreplay_replay::{Runner, Target};
use std::cell::OnceCell;

/// The most installed devices that are asked.
const MAX_DEVICES: usize = 4;

/// What another device computes.
pub(in crate::explain) struct OtherResults<'a> {
    pub build: Build<'a>,
    pub results: RegionBytes,
}

pub(in crate::explain) struct OtherDevices<'a> {
    experiment: &'a Experiment<'a>,
    options: Options<'a>,
    /// Oclgrind, if it has run the whole launch.
    simulated: Option<OtherResults<'a>>,
    installed: OnceCell<Vec<OtherResults<'a>>>,
}

/// A device's name in evidence. Its platform tells it from the others, unless they share that.
pub(in crate::explain) fn short_name(device: &Device, other: &Device) -> String {
    if device.platform_name() == other.platform_name() {
        device.to_string()
    } else {
        device.platform_name().lossy().into()
    }
}

impl<'a> OtherDevices<'a> {
    pub fn new(
        experiment: &'a Experiment<'a>,
        options: Options<'a>,
        simulated: Option<(&Oclgrind, &RegionBytes)>,
    ) -> Self {
        let simulated = simulated.map(|(oclgrind, results)| {
            let mut simulation = oclgrind.experiment(experiment.launch);
            simulation.runner.settings.timeout = experiment.runner.settings.timeout.max(options.oclgrind_time);
            let build = Build::new(simulation, "in Oclgrind");
            OtherResults { build, results: results.clone() }
        });
        Self { experiment, options, simulated, installed: OnceCell::new() }
    }

    /// The reference, then the other installed devices, then Oclgrind; each only if the launch finishes there.
    pub fn all(&self) -> Result<impl Iterator<Item = &OtherResults<'a>>, Error> {
        if self.installed.get().is_none() {
            _ = self.installed.set(self.run_installed()?);
        }
        Ok(self.installed.get().into_iter().flatten().chain(&self.simulated))
    }

    fn run_installed(&self) -> Result<Vec<OtherResults<'a>>, Error> {
        let (here, reference) = (&self.experiment.runner, self.options.reference);
        let is_taken = |target: &Target| [here].into_iter().chain(reference).any(|it| it.target.is(target));
        let others = self.options.devices.iter().filter(|it| !is_taken(it) && !it.is_oclgrind());
        let others =
            others.take(MAX_DEVICES).filter_map(|target| Runner::new(target.clone(), here.settings.clone()).ok());
        let mut found = Vec::new();
        for runner in reference.cloned().into_iter().chain(others) {
            let how = format!("on {}", short_name(&runner.target.device, &here.target.device));
            let build = Build::new(Experiment::new(self.experiment.launch, &runner, Placement::Guarded), how);
            // The user did not ask for this device, so its failure is no error.
            let runs = build.run(1).unwrap_or_default();
            found.extend(
                runs.first()
                    .and_then(|run| run.memory())
                    .map(|results| OtherResults { build, results: results.clone() }),
            );
        }
        Ok(found)
    }
}
