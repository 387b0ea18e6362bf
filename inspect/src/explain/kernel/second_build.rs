//! Confirms an access out of bounds or a race with a second build. A compiler that gets an index wrong, in the kernel
//! or in the checks of its copy, makes a correct kernel look guilty.

use super::{access_checks, fill_patterns};
use crate::explain::compiler::other_devices::OtherDevices;
use crate::explain::explanation::Diagnosis;
use crate::explain::{Cause, Error, Options};
use crate::isolated::{Area, Experiment, RunResult};
use crate::probed::Build;
use clreplay_model::reasons::ExperimentRemark;
use clreplay_replay::Verdict;

const CAUSES: [Cause; 2] = [Cause::OutOfBounds, Cause::Race];

/// Turns those causes into remarks if another build, which must make the same accesses, has neither. Says whether it did.
/// `shows_unchecked` is whether the kernel itself, and not only its checked copy, has gone out of bounds.
pub(in crate::explain) fn withdraw_unconfirmed(
    experiment: &Experiment,
    (baseline, shows_unchecked): (&RunResult, bool),
    options: Options,
    diagnosis: &mut Diagnosis,
) -> Result<bool, Error> {
    let launch = experiment.launch;
    let tokens = |experiment: &Experiment| -> Option<Vec<Vec<u8>>> {
        let program = launch.unit.as_ref()?.read(&experiment.runner.target.device, "").ok()?;
        Some(program.kernel_tokens(&launch.kernel.info.name).into_iter().map(<[u8]>::to_vec).collect())
    };
    if !CAUSES.into_iter().any(|cause| diagnosis.has(cause)) || matches!(baseline, RunResult::Failed(Verdict::Hang, _))
    {
        return Ok(false);
    }
    // Another build may divide the work-items otherwise, and so make other accesses.
    let uses_sub_groups = |word: &Vec<u8>| String::from_utf8_lossy(word).contains("sub_group");
    let own = tokens(experiment).filter(|own| !own.iter().any(uses_sub_groups) && !launch.leaves_group_size_open());
    if own.is_none() {
        return Ok(false);
    }
    let unoptimised = Build::new(experiment.with_options("-cl-opt-disable"), "with -cl-opt-disable");
    let mut clean = is_clean(&unoptimised.experiment)?.then_some(unoptimised.how);

    // On another device, rounding may lead to other indexes.
    let may_round = (shows_unchecked || baseline.memory().is_none()) && launch.may(|kernel| kernel.floats);
    let is_as_recorded = |results| launch.recorded.as_ref().is_none_or(|recorded| launch.agree(recorded, results));
    let has_other_side = options.reference.is_some() || baseline.memory().is_some_and(|here| !is_as_recorded(here));
    if clean.is_none() && has_other_side && !may_round {
        let others = OtherDevices::new(experiment, options, None);
        let other = others.all()?.find(|it| is_as_recorded(&it.results) && tokens(&it.build.experiment) == own);
        if let Some(Build { experiment, how, .. }) = other.map(|it| &it.build) {
            clean = is_clean(experiment)?.then(|| how.clone());
        }
    }
    let Some(how) = clean else { return Ok(false) };
    for found in CAUSES.map(|cause| diagnosis.withdraw(cause)).into_iter().flatten() {
        let first = found.evidence.lines().next().unwrap_or_default();
        diagnosis.remark(ExperimentRemark::OnlyInThisBuild(first.into(), how.clone()));
    }
    Ok(true)
}

/// Whether the checked copy finishes and finds nothing, and the guard zones show nothing either.
fn is_clean(experiment: &Experiment) -> Result<bool, Error> {
    if !access_checks::finds_nothing(experiment)? {
        return Ok(false);
    }
    let runs = experiment.run(&fill_patterns::round(Area::GuardZones))?;
    let stays_inside = runs.iter().all(|run| matches!(run, RunResult::Finished(_, writes) if writes.is_empty()));
    Ok(stays_inside && fill_patterns::change(experiment.launch, Area::GuardZones, &runs).is_none())
}
