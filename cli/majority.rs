//! Turns `--reference majority` into the devices that it stands for.

use crate::finding::{named, shown};
use crate::run_flags::Running;
use crate::{matrix_devices, message};
use anyhow::bail;
use clreplay_format::{CallIndex, Trace};
use clreplay_inspect::matrix::{Disagreement, Matrix};
use clreplay_replay::Target;

const MAJORITY: &str = "majority";

/// A device of the majority, other than the one under test. The simulator is too slow to be a reference, unless the
/// recording cannot be one either.
pub fn reference<'a>(of: &Disagreement, targets: &[&'a Target], tested: Option<&Target>) -> Option<&'a Target> {
    let others = of.references().iter().map(|at| targets[*at]);
    let others = others.filter(|it| tested.is_none_or(|tested| !tested.is(it)));
    others.min_by_key(|it| it.is_oclgrind()).filter(|it| !it.is_oclgrind() || of.is_recording_outlier())
}

fn at(matrix: &Matrix, call: Option<CallIndex>) -> Option<&Disagreement> {
    match call {
        Some(call) => matrix.disagreements.iter().find(|it| it.calls.binary_search(&call).is_ok()),
        None => matrix.preferred(),
    }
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
    let all = Vec::from_iter(&running.devices()?.targets);
    let mut targets = Vec::from_iter(all.iter().copied().filter(|it| !it.is_oclgrind()));
    let mut matrix = matrix_devices::run(running, &targets, trace)?.0;
    // The simulator is slow, so it runs only if its vote is needed.
    if targets.len() < all.len() && at(&matrix, call).is_none_or(|it| !it.has_majority()) {
        targets = all;
        matrix = matrix_devices::run(running, &targets, trace)?.0;
    }
    for (target, outcome) in targets.iter().zip(&matrix.outcomes) {
        outcome.as_ref().err().inspect(|error| message::warn(format_args!("{target} has no vote: {error}")));
    }
    let Some(disagreement) = at(&matrix, call) else {
        message::say("no device disagrees with the recording there, so that is the reference");
        *wanted = None;
        return Ok(());
    };
    let place = named(call.unwrap_or(disagreement.call), &disagreement.function, disagreement.kernel.as_deref());
    if !disagreement.has_majority() {
        bail!("the drivers have no majority at {place}; see `clreplay matrix`, and name a --reference");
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
