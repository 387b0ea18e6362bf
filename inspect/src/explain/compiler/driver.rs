//! Finds the statement that this device computes otherwise than the reference or the recorded device does.

use super::other_devices::{OtherDevices, OtherResults, short_name};
use super::own_faults;
use crate::explain::explanation::Diagnosis;
use crate::explain::statements::{self, Search, Side, Variation};
use crate::explain::{Cause, Error};
use crate::isolated::{Experiment, IsolatedLaunch, RegionBytes};
use crate::probed::Build;
use clreplay_model::reasons::{ExperimentRemark, Unprobed};

/// Which of two results that differ a third agrees with.
fn agreement(launch: &IsolatedLaunch, third: &RegionBytes, two: [&RegionBytes; 2]) -> [bool; 2] {
    match two.map(|it| launch.agree(third, it)) {
        // A device that miscompiles the kernel may have measured the rounding of other values than the right ones.
        [false, false] => two.map(|it| launch.estimated_difference([third, it], &[]).is_none()),
        agreement => agreement,
    }
}

/// For a launch that has no other cause, and whose results `here` differ from the `recorded` ones.
pub(in crate::explain) fn blame(
    experiment: &Experiment,
    [recorded, here]: [&RegionBytes; 2],
    others: &OtherDevices,
    diagnosis: &mut Diagnosis,
) -> Result<(), Error> {
    let launch = experiment.launch;
    let (mut with_recording, mut with_here) = (Vec::new(), Vec::new());
    for other in others.all()? {
        match agreement(launch, &other.results, [recorded, here]) {
            [true, false] => with_recording.push(other),
            [false, true] => with_here.push(other),
            _ => {}
        }
    }
    let why = match with_recording.first() {
        Some(other) => {
            let device = short_name(&experiment.runner.target.device, other.build.device());
            let build = Build::new(experiment.clone(), format!("on {device}"));
            let expected = Side { build: &other.build, results: &other.results };
            let search = Search { expected, actual: Side { build: &build, results: here }, variation: Variation::None };
            let blamed = search.run()?;
            if own_faults::excuse_compiler(&search, blamed.as_ref().ok(), diagnosis)? {
                return Ok(());
            }
            match blamed {
                Ok(blamed) => {
                    let cause = blamed.cause(Cause::Driver);
                    search.add_evidence(blamed, cause, diagnosis);
                    if cause == Cause::Driver {
                        diagnosis.blame(cause, which_is_wrong(&build, &with_recording, &with_here));
                    }
                    return Ok(());
                }
                Err(why) => why,
            }
        }
        None => Unprobed::NoSecondDevice.into(),
    };
    diagnosis.not_tried(statements::EXPERIMENT, why);
    let has_oclgrind =
        |others: &[&OtherResults]| others.iter().any(|it| it.build.experiment.runner.target.is_oclgrind());
    if has_oclgrind(&with_recording) {
        diagnosis.remark(ExperimentRemark::SuspectThisDriver);
    } else if has_oclgrind(&with_here) {
        diagnosis.remark(ExperimentRemark::SuspectRecordedDriver);
    }
    if launch.source_may(|kernel| kernel.approximate) {
        diagnosis.remark(ExperimentRemark::ApproximateFunctions);
    }
    Ok(())
}

/// What the other devices say of the two that were compared, of which the second is the first of `with_recording`.
fn which_is_wrong(here: &Build, with_recording: &[&OtherResults], with_here: &[&OtherResults]) -> String {
    let listed = |others: &[&OtherResults]| Vec::from_iter(others.iter().map(|it| it.build.how.as_str())).join(" and ");
    let (this, other) = (&here.how, &with_recording[0].build.how);
    match (&with_recording[1..], with_here) {
        ([], []) => {
            "no undefined behaviour was found, so one of the two drivers is wrong; a third device would say which"
                .into()
        }
        (more, []) => {
            format!("the results {} agree with those {other}, so the result {this} is the wrong one", listed(more))
        }
        ([], more) => {
            format!("the results {} agree with those {this}, so the result {other} is the wrong one", listed(more))
        }
        (first, second) => format!(
            "the results {} agree with those {other}, but the results {} with those {this}, so neither is shown to be wrong",
            listed(first),
            listed(second)
        ),
    }
}
