//! Builds a kernel that shows no undefined behaviour with other options, to see whether the compiler is the cause.

use super::explanation::Diagnosis;
use super::{Cause, Error};
use crate::isolated::{Experiment, IsolatedLaunch, RegionBytes, RunInput, RunResult};
use clreplay_model::reasons::{ExperimentRemark, Untried};
use clreplay_source::{BuildOption, OptionKind};

pub(super) const EXPERIMENT: &str = "build options";

const RELAXED: &str = "-cl-fast-relaxed-math -cl-denorms-are-zero";

pub(crate) fn relaxes(option: &BuildOption) -> bool {
    option.kind == OptionKind::FastMath || [&b"-cl-mad-enable"[..], b"-cl-denorms-are-zero"].contains(&&*option.text)
}

/// A launch as its own options build it.
pub(super) struct Baseline<'a> {
    pub launch: &'a IsolatedLaunch<'a>,
    pub experiment: &'a Experiment<'a>,
    pub result: &'a RunResult,
    /// What Oclgrind computes, with no optimiser and no relaxed arithmetic.
    pub simulated: Option<&'a RegionBytes>,
}

impl Baseline<'_> {
    pub fn try_other_options(&self, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        let Some(unit) = &self.launch.unit else {
            diagnosis.not_tried(EXPERIMENT, Untried::NoSource);
            return Ok(());
        };
        diagnosis.tried(EXPERIMENT);
        let relaxed =
            Vec::from_iter(unit.options.iter().filter(|it| relaxes(it)).map(|it| String::from_utf8_lossy(&it.text)));
        if !relaxed.is_empty() {
            let strict = Experiment { drops_option: relaxes, ..self.experiment.clone() };
            self.compare_with(&strict, Cause::FastMath, &format!("without {}", relaxed.join(" ")), diagnosis)?;
        }
        if !diagnosis.has(Cause::FastMath) && !unit.options.has("-cl-opt-disable") {
            let unoptimised = self.experiment.with_options("-cl-opt-disable");
            self.compare_with(&unoptimised, Cause::Optimiser, "with -cl-opt-disable", diagnosis)?;
        }
        if !diagnosis.has(Cause::FastMath)
            && !diagnosis.has(Cause::Optimiser)
            && self.matches_recording(self.result) == Some(false)
            && self.launch.may(|kernel| kernel.floats)
            && self.matches_recording(&self.experiment.with_options(RELAXED).run_once()?) == Some(true)
        {
            let evidence = "this device matches the recording, so the recorded device used fast math";
            diagnosis.blame(Cause::FastMath, format!("with {RELAXED} {evidence}"));
        }
        Ok(())
    }

    fn matches_recording(&self, result: &RunResult) -> Option<bool> {
        Some(self.launch.agree(self.launch.recorded.as_ref()?, result.memory()?))
    }

    /// Whether the two builds still differ when neither may fuse a product with a sum, so that both round alike.
    fn differs_unfused(&self, safer: &Experiment) -> Result<bool, Error> {
        let text = self.launch.unit.as_ref().map_or(&[][..], |unit| &unit.text);
        let unfused = [b"#pragma OPENCL FP_CONTRACT OFF\n", text].concat();
        let run =
            |it: &Experiment| Experiment { source: Some(&unfused), drops_option: relaxes, ..it.clone() }.run_once();
        let (usual, safer) = (run(self.experiment)?, run(safer)?);
        Ok(usual.memory().zip(safer.memory()).is_some_and(|(usual, safer)| !self.launch.agree(usual, safer)))
    }

    /// Blames `cause` if the safer build, which `how` describes, behaves differently and is the one that is right.
    fn compare_with(
        &self,
        safer: &Experiment,
        cause: Cause,
        how: &str,
        diagnosis: &mut Diagnosis,
    ) -> Result<(), Error> {
        let (launch, runs) = (self.launch, safer.run(&[RunInput::Recorded; 2])?);
        let (Some(usual), Some(first), Some(second)) = (self.result.memory(), runs[0].memory(), runs[1].memory())
        else {
            match (self.result.failure(), runs.iter().find_map(RunResult::failure)) {
                (Some(why), None) => _ = diagnosis.blame(cause, format!("{how} the launch succeeds; otherwise {why}")),
                (None, Some(why)) => diagnosis.not_tried(EXPERIMENT, why.about(how)),
                _ => {}
            }
            return Ok(());
        };
        let change = match cause {
            Cause::FastMath => launch.estimated_difference([usual, first], &[]),
            _ => launch.difference(usual, first),
        };
        let Some(change) = change else { return Ok(()) };
        let matches_oclgrind = |memory| self.simulated.is_some_and(|simulated| launch.agree(simulated, memory));
        let confirmations = [
            ("the recording", self.matches_recording(&runs[0]) == Some(true)),
            ("Oclgrind's", matches_oclgrind(first)),
        ];
        let is_right = match () {
            () if !launch.agree(first, second) => false,
            () if confirmations.iter().any(|(_, agrees)| *agrees) => true,
            // Another order of work-items, or another rounding, can change the results of a correct kernel.
            () if matches_oclgrind(usual) || launch.may(|kernel| kernel.atomics) => false,
            () => cause != Cause::Optimiser || !launch.may(|kernel| kernel.floats) || self.differs_unfused(safer)?,
        };
        if !is_right {
            diagnosis.remark(ExperimentRemark::BuildChangesResults(how.into(), change.to_string()));
            return Ok(());
        }
        diagnosis.blame(cause, format!("building {how} changes {change}"));
        for (other, _) in confirmations.iter().filter(|(_, agrees)| *agrees) {
            diagnosis.blame(cause, format!("the results then agree with {other}"));
        }
        Ok(())
    }
}
