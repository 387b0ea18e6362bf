//! Looks for the causes that remain once a launch's own faults are ruled out: its build, and then its driver.

pub(super) mod build_options;
mod driver;
pub(super) mod other_devices;
pub(super) mod own_faults;
pub(super) mod sub_groups;

use super::explanation::Diagnosis;
use super::oclgrind::Oclgrind;
use super::{Cause, Error, Options};
use crate::isolated::{Experiment, RegionBytes, RunResult, failure_reason};
use build_options::Baseline;
use clreplay_replay::Finding;
use other_devices::OtherDevices;

/// What the experiments on a launch without undefined behaviour start from.
pub(super) struct CompilerExperiments<'a> {
    pub experiment: &'a Experiment<'a>,
    /// Its run as it is.
    pub result: &'a RunResult,
    /// What goes wrong when it runs alone.
    pub finding: Option<&'a Finding>,
    /// Oclgrind and its results, if it ran the whole launch.
    pub simulated: Option<(&'a Oclgrind, &'a RegionBytes)>,
    pub options: Options<'a>,
}

/// Whether the call has a cause that can make two builds or two devices disagree. A NaN cannot, since it is made on
/// all, and nor can unwritten output, since each run starts from the same bytes.
fn is_explained(diagnosis: &Diagnosis) -> bool {
    diagnosis.causes().any(|cause| !matches!(cause, Cause::Nan | Cause::UnwrittenOutput | Cause::DeviceLimit))
}

impl CompilerExperiments<'_> {
    pub fn examine(&self, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        let Self { experiment, result, finding, simulated, options } = *self;
        let sub_groups = sub_groups::blame(experiment, diagnosis)?;
        if [Cause::SubGroupSize, Cause::Optimiser].into_iter().any(|cause| diagnosis.has(cause)) {
            return Ok(());
        }
        let recording = if options.reference.is_some() { "the reference" } else { "the recording" };
        let baseline = Baseline { experiment, result, simulated: simulated.map(|it| it.1), sub_groups, recording };
        let both = experiment.launch.recorded.as_ref().zip(result.memory());
        let Some((recorded, here)) = both.filter(|(recorded, here)| !experiment.launch.agree(recorded, here)) else {
            return baseline.try_safer_builds(false, diagnosis);
        };

        // A build that changes the results but leaves them wrong is the last thing to blame.
        baseline.try_safer_builds(true, diagnosis)?;
        if !is_explained(diagnosis) {
            baseline.try_relaxed_build(diagnosis)?;
        }
        match finding.filter(|finding| !finding.differences.is_empty() && finding.reason.is_some()) {
            _ if is_explained(diagnosis) => {}
            // `bisect` doubts the comparison itself.
            Some(finding) => diagnosis.remark(failure_reason(finding)),
            None => driver::blame(
                experiment,
                [recorded, here],
                &OtherDevices::new(experiment, options, simulated),
                diagnosis,
            )?,
        }
        if is_explained(diagnosis) { Ok(()) } else { baseline.try_safer_builds(false, diagnosis) }
    }
}
