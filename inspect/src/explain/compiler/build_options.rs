//! Builds a kernel that shows no undefined behaviour in safer ways, to see whether the compiler is the cause.

use super::own_faults;
use super::sub_groups::SubGroups;
use crate::explain::explanation::Diagnosis;
use crate::explain::kernel::unset_values;
use crate::explain::statements::{self, Search, Side, Variation};
use crate::explain::{Cause, Error};
use crate::isolated::{Experiment, RegionBytes, RunResult};
use crate::probed::Build;
use clreplay_model::reasons::{ExperimentRemark, Untried};
use clreplay_source::{BuildOption, OptionKind};

pub(in crate::explain) const EXPERIMENT: &str = "build options";

const RELAXED: &str = "-cl-fast-relaxed-math -cl-denorms-are-zero";

pub(crate) fn relaxes(option: &BuildOption) -> bool {
    option.kind == OptionKind::FastMath || [&b"-cl-mad-enable"[..], b"-cl-denorms-are-zero"].contains(&&*option.text)
}

/// A launch as its own options build it.
pub(in crate::explain) struct Baseline<'a> {
    pub experiment: &'a Experiment<'a>,
    pub result: &'a RunResult,
    /// What Oclgrind computes, with no optimiser and no relaxed arithmetic.
    pub simulated: Option<&'a RegionBytes>,
    pub sub_groups: SubGroups,
    /// What to call the launch's recorded results, which may be those of a reference.
    pub recording: &'a str,
}

/// A build that leaves the compiler less freedom, and the cause that it shows if it changes the results.
struct SaferBuild<'a> {
    build: Build<'a>,
    cause: Cause,
    variation: Variation,
}

impl<'a> Baseline<'a> {
    /// Blames the first safer build that changes the results. With `must_fix`, they must then be the recorded ones.
    pub fn try_safer_builds(&self, must_fix: bool, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        if self.experiment.launch.unit.is_none() {
            diagnosis.not_tried(EXPERIMENT, Untried::NoSource);
            return Ok(());
        }
        diagnosis.tried(EXPERIMENT);
        for safer in self.safer_builds() {
            if self.compare_with(&safer, must_fix, diagnosis)? {
                break;
            }
        }
        Ok(())
    }

    /// Where the results are not the recorded ones, the recorded device may have relaxed its arithmetic unasked.
    pub fn try_relaxed_build(&self, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        let (launch, relaxed) = (self.experiment.launch, self.experiment.with_options(RELAXED));
        if launch.source_may(|kernel| kernel.floats) && self.matches_recording(&relaxed.run_once()?) {
            let evidence = format!("this device matches {}, whose device therefore used fast math", self.recording);
            diagnosis.blame(Cause::FastMath, format!("with {RELAXED} {evidence}"));
        }
        Ok(())
    }

    fn safer_builds(&self) -> Vec<SaferBuild<'a>> {
        let (usual, mut builds) = (self.experiment, Vec::new());
        let options = usual.launch.unit.iter().flat_map(|unit| unit.options.iter());
        let relaxed = Vec::from_iter(options.filter(|it| relaxes(it)).map(|it| String::from_utf8_lossy(&it.text)));
        if !relaxed.is_empty() {
            let strict = Experiment { drops_option: relaxes, ..usual.clone() };
            let build = Build::new(strict, format!("without {}", relaxed.join(" ")));
            builds.push(SaferBuild { build, cause: Cause::FastMath, variation: Variation::FastMath });
        }
        if usual.launch.source_may(|kernel| kernel.approximate) {
            let build = Build::with_precise_functions(usual);
            builds.push(SaferBuild { build, cause: Cause::NativePrecision, variation: Variation::Precision });
        }
        if usual.launch.unit.as_ref().is_some_and(|unit| !unit.options.has("-cl-opt-disable")) {
            let build = Build::new(usual.with_options("-cl-opt-disable"), "with -cl-opt-disable");
            builds.push(SaferBuild { build, cause: Cause::Optimiser, variation: Variation::None });
        }
        builds
    }

    fn matches_recording(&self, result: &RunResult) -> bool {
        let launch = self.experiment.launch;
        launch.recorded.as_ref().zip(result.memory()).is_some_and(|(recorded, memory)| launch.agree(recorded, memory))
    }

    /// Whether the two builds still differ when neither may fuse a product with a sum, so that both round alike.
    fn differs_unfused(&self, safer: &Experiment) -> Result<bool, Error> {
        let launch = self.experiment.launch;
        let text = launch.unit.as_ref().map_or(&[][..], |unit| &unit.text);
        let unfused = [b"#pragma OPENCL FP_CONTRACT OFF\n", text].concat();
        let run =
            |it: &Experiment| Experiment { source: Some(&unfused), drops_option: relaxes, ..it.clone() }.run_once();
        let (usual, safer) = (run(self.experiment)?, run(safer)?);
        Ok(usual.memory().zip(safer.memory()).is_some_and(|(usual, safer)| !launch.agree(usual, safer)))
    }

    /// Adds a cause if the safer build behaves differently and is the one that is right. Says whether it did.
    fn compare_with(&self, safer: &SaferBuild, must_fix: bool, diagnosis: &mut Diagnosis) -> Result<bool, Error> {
        let SaferBuild { build: build @ Build { how, .. }, cause, variation } = safer;
        let (launch, runs) = (self.experiment.launch, build.run(2)?);
        let (Some(usual), Some(first), Some(second)) = (self.result.memory(), runs[0].memory(), runs[1].memory())
        else {
            match (self.result.failure(), runs.iter().find_map(RunResult::failure)) {
                (Some(why), None) => _ = diagnosis.blame(*cause, format!("{how} the launch succeeds; otherwise {why}")),
                (None, Some(why)) => diagnosis.not_tried(EXPERIMENT, why.about(how)),
                _ => {}
            }
            return Ok(diagnosis.has(*cause));
        };
        let Some(change) = variation.difference(launch, [usual, first]) else { return Ok(false) };
        let matches_oclgrind = |memory| self.simulated.is_some_and(|simulated| launch.agree(simulated, memory));
        let confirmations =
            [(self.recording, self.matches_recording(&runs[0])), ("Oclgrind's", matches_oclgrind(first))];
        if must_fix && !confirmations[0].1 {
            return Ok(false);
        }
        let is_confirmed = confirmations.iter().any(|(_, agrees)| *agrees);
        let undecided = ExperimentRemark::BuildChangesResults(how.clone(), change.to_string());
        let varies = launch.difference(first, second);
        let seen = |values| format!("{how}, two runs from the same inputs disagree in {values}");
        if let Some(values) = &varies
            && unset_values::blame(&build.experiment, values, &seen(values), diagnosis)?
        {
            return Ok(true);
        }
        if varies.is_some() || (!is_confirmed && matches_oclgrind(usual)) {
            diagnosis.remark(undecided);
            return Ok(false);
        }

        let own = Build::new(self.experiment.clone(), "as the app builds it");
        let (expected, actual) = (Side { build, results: first }, Side { build: &own, results: usual });
        let search = Search { expected, actual, variation: *variation };
        let blamed = search.run()?;
        if *cause == Cause::Optimiser && own_faults::excuse_compiler(&search, blamed.as_ref().ok(), diagnosis)? {
            blamed.err().into_iter().for_each(|why| diagnosis.not_tried(statements::EXPERIMENT, why));
            return Ok(true);
        }
        // Without the statement, another order of work-items, size of sub-group or rounding may be all that differs.
        let is_shown = match () {
            () if blamed.is_ok() => true,
            () if self.sub_groups == SubGroups::Possible => false,
            () if is_confirmed => true,
            () if launch.may(|kernel| kernel.atomics) => false,
            () => {
                *cause != Cause::Optimiser || !launch.may(|it| it.floats) || self.differs_unfused(&build.experiment)?
            }
        };
        let cause = blamed.as_ref().map_or(*cause, |blamed| blamed.cause(*cause));
        if is_shown {
            diagnosis.blame(cause, format!("building {how} changes {change}"));
            for (other, _) in confirmations.iter().filter(|(_, agrees)| *agrees) {
                diagnosis.blame(cause, format!("the results then agree with {other}"));
            }
        } else {
            diagnosis.remark(undecided);
        }
        match blamed {
            Ok(blamed) => search.add_evidence(blamed, cause, diagnosis),
            Err(why) => diagnosis.not_tried(statements::EXPERIMENT, why),
        }
        Ok(is_shown)
    }
}
