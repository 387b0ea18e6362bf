//! Turns `--reference majority` into the devices that it stands for.

use crate::finding::{named, shown};
use crate::run_flags::Running;
use crate::{matrix_devices, message};
use anyhow::bail;
use clreplay_format::{CallIndex, Trace};
use clreplay_inspect::matrix::Disagreement;
use clreplay_replay::Target;

const MAJORITY: &str = "majority";

/// A device of the majority, other than the one under test. The simulator is too slow to be a reference, unless the
/// recording cannot be one either.
pub fn reference<'a>(of: &Disagreement, targets: &[&'a Target], tested: Option<&Target>) -> Option<&'a Target> {
    let others = of.references().iter().map(|at| targets[*at]);
    let others = others.filter(|it| tested.is_none_or(|tested| !tested.is(it)));
    others.min_by_key(|it| it.is_oclgrind()).filter(|it| !it.is_oclgrind() || of.is_recording_outlier())
}

/// Runs the matrix on all devices. The reference becomes one of the majority at `call`, or at the first disagreement,
/// and the device becomes an outlier unless the user chose one.
pub fn resolve(
    wanted: &mut Option<String>,
    running: &mut Running,
    trace: &Trace,
    call: Option<CallIndex>,
) -> anyhow::Result<()> {
    if wanted.as_deref() != Some(MAJORITY) {
        return Ok(());
    }
    let chosen = running.names_a_device().then(|| running.runner(trace)).transpose()?;
    let targets = Vec::from_iter(&running.devices()?.targets);
    let (matrix, _) = matrix_devices::run(running, &targets, trace)?;
    for (target, outcome) in targets.iter().zip(&matrix.outcomes) {
        outcome.as_ref().err().inspect(|error| message::warn(format_args!("{target} has no vote: {error}")));
    }
    let kernel = call.map(|call| trace.call(call)).transpose()?.flatten().and_then(|call| call.kernel);
    let is_of_kernel =
        |it: &&Disagreement| kernel.as_ref().is_some_and(|name| it.kernel.as_deref() == Some(&name.lossy()));
    let at_call = matrix.disagreements.iter().filter(is_of_kernel).rfind(|it| Some(it.call) <= call);
    let Some(disagreement) = at_call.or(matrix.preferred()) else {
        message::say("no device disagrees with the recording, so that is the reference");
        *wanted = None;
        return Ok(());
    };
    let place = named(disagreement.call, &disagreement.function, disagreement.kernel.as_deref());
    if disagreement.references().is_empty() && (disagreement.is_recording_outlier() || !disagreement.has_majority()) {
        bail!("no majority of the drivers has results for {place}; see `clreplay matrix`, and name a --reference");
    }
    let outlier = disagreement.outliers().map(|at| targets[at]).min_by_key(|it| it.is_oclgrind());
    let Some(tested) = chosen.as_ref().map(|runner| &runner.target).or(outlier) else {
        bail!(
            "only the recording disagrees with the majority at {place}, and no device here does; leave out --reference"
        );
    };
    let reference = reference(disagreement, &targets, Some(tested));
    let name = reference.map_or("the recording".into(), Target::to_string);
    message::say(format_args!("running on {tested}, against {}, which is of the majority at {place}", shown(&name)));
    (*wanted, running.device) = (reference.map(|it| running.name_of(it)), Some(running.name_of(tested)));
    Ok(())
}
