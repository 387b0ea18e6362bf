//! Finds out whether a kernel's results depend on the size of its sub-groups, which differs between devices and builds.

use super::own_faults;
use crate::explain::explanation::Diagnosis;
use crate::explain::statements::{self, Search, Side, Variation};
use crate::explain::{Cause, Error};
use crate::isolated::{Experiment, IsolatedLaunch};
use crate::probed::Build;
use clreplay_format::{CallIndex, Key};
use clreplay_model::reasons::{ExperimentRemark, Untried};
use opencl_sys as cl;

const EXPERIMENT: &str = "sub-group sizes";

/// Those of Intel's, NVIDIA's and AMD's GPUs.
pub(crate) const SIZES: [u32; 4] = [8, 16, 32, 64];

/// What the experiment showed.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::explain) enum SubGroups {
    /// Their size cannot be why results differ.
    RuledOut,
    /// Only the statement that differs can tell.
    Possible,
}

/// Whether the kernel calls sub-group functions, and leaves their size to the compiler.
fn leaves_size_open(experiment: &Experiment) -> bool {
    let (launch, device) = (experiment.launch, &experiment.runner.target.device);
    let Some(program) = launch.unit.as_ref().and_then(|unit| unit.read(device, "").ok()) else { return false };
    let tokens = program.kernel_tokens(&launch.kernel.info.name);
    let has = |part: &str| tokens.iter().any(|token| token.windows(part.len()).any(|it| it == part.as_bytes()));
    has("sub_group") && !has("reqd_sub_group_size")
}

/// Whether the app asked how a kernel is divided into sub-groups. It may then lay its data out to suit.
fn app_asks_for_size(launch: &IsolatedLaunch) -> bool {
    let asks = [cl::CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, cl::CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE].map(u64::from);
    let mut earlier =
        launch.trace.calls(CallIndex(0)).map_while(Result::ok).take_while(|it| it.index < launch.call.index);
    earlier.any(|call| asks.contains(&call.get(Key::param_name).number()))
}

/// Builds the kernel for each size that the device can be told to use.
pub(in crate::explain) fn blame(usual: &Experiment, diagnosis: &mut Diagnosis) -> Result<SubGroups, Error> {
    let launch = usual.launch;
    if !leaves_size_open(usual) {
        return Ok(SubGroups::RuledOut);
    }
    let mut runs = Vec::new();
    for size in
        SIZES.into_iter().filter(|_| usual.runner.target.device.has_extension("cl_intel_required_subgroup_size"))
    {
        let build = Build::with_sub_group_size(usual, size);
        runs.extend(build.run(1)?[0].memory().cloned().map(|results| (size, build, results)));
    }
    if runs.len() < 2 {
        diagnosis.not_tried(EXPERIMENT, Untried::FixedSubGroupSize);
        return Ok(SubGroups::Possible);
    }
    diagnosis.tried(EXPERIMENT);
    // A sum over a sub-group rounds by its size, and noise does not vary that.
    let change = |a, b| launch.estimated_difference([a, b], &[]).and_then(|_| launch.difference(a, b));
    let (widest, narrower) = runs.split_last().expect("there are several");
    let Some((other, change)) = narrower.iter().rev().find_map(|run| Some((run, change(&widest.2, &run.2)?))) else {
        return Ok(SubGroups::RuledOut);
    };
    let [expected, actual] = [widest, other].map(|(_, build, results)| Side { build, results });
    let search = Search { expected, actual, variation: Variation::None };
    let blamed = search.run()?;
    let evidence = format!("sub-groups of {} instead of {} work-items change {change}", other.0, widest.0);
    let cause = blamed.as_ref().map_or(Cause::SubGroupSize, |blamed| blamed.cause(Cause::Optimiser));
    if cause == Cause::Optimiser && own_faults::excuse_compiler(&search, blamed.as_ref().ok(), diagnosis)? {
        return Ok(SubGroups::Possible);
    }
    let is_as_recorded = |results| launch.recorded.as_ref().is_some_and(|recorded| launch.agree(recorded, results));
    if cause == Cause::SubGroupSize && app_asks_for_size(launch) {
        diagnosis.remark(ExperimentRemark::SubGroupSizeIsQueried(evidence));
        return Ok(SubGroups::Possible);
    }
    diagnosis.blame(cause, evidence);
    if let Some((size, ..)) = runs.iter().rfind(|run| is_as_recorded(&run.2)) {
        diagnosis.blame(cause, format!("the results are as recorded with sub-groups of {size}"));
    }
    match blamed {
        Ok(blamed) => search.add_evidence(blamed, cause, diagnosis),
        Err(why) => diagnosis.not_tried(statements::EXPERIMENT, why),
    }
    Ok(SubGroups::Possible)
}
