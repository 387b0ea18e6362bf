//! Builds a kernel that shows no undefined behaviour with other options, to see whether the compiler is the cause.

use super::explanation::{Diagnosis, contrast};
use super::{Cause, Error};
use crate::isolated::{Bench, Memory, Staging, Trial, Variation};
use clreplay_format::Text;
use clreplay_source::{BuildOption, OptionKind, Options};

pub(super) const EXPERIMENT: &str = "build options";

fn relaxes(option: &BuildOption) -> bool {
    option.kind == OptionKind::FastMath || [&b"-cl-mad-enable"[..], b"-cl-denorms-are-zero"].contains(&&*option.text)
}

/// A launch as its own options build it.
pub(super) struct Baseline<'a> {
    pub bench: &'a Bench<'a>,
    pub trial: &'a Trial,
    /// What Oclgrind computes, with no optimiser and no relaxed arithmetic.
    pub simulated: Option<&'a Memory>,
}

impl Baseline<'_> {
    pub fn vary(&self, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        let specimen = self.bench.specimen;
        let Some(unit) = &specimen.unit else {
            diagnosis.not_tried(EXPERIMENT, "the kernel's source is not in the trace");
            return Ok(());
        };
        diagnosis.tried(EXPERIMENT);
        let mut relaxed: Options = unit.options.clone();
        relaxed.retain(relaxes);
        let relaxed = Text(relaxed.to_bytes());
        if !relaxed.is_empty() {
            let mut strict = self.bench.clone();
            strict.staging.drops = Some(relaxes);
            self.weigh(&strict, Cause::FastMath, &format!("without {}", relaxed.lossy()), diagnosis)?;
        }
        if !diagnosis.has(Cause::FastMath) && unit.options.iter().all(|option| option.text != b"-cl-opt-disable") {
            let plain = self.bench.with_options("-cl-opt-disable");
            self.weigh(&plain, Cause::Optimiser, "with -cl-opt-disable", diagnosis)?;
        }
        let is_open = !diagnosis.has(Cause::FastMath) && !diagnosis.has(Cause::Optimiser);
        if is_open && self.as_recorded(self.trial) == Some(false) && specimen.may(|kernel| kernel.floats) {
            const RELAXED: &str = "-cl-fast-relaxed-math -cl-denorms-are-zero";
            if self.as_recorded(&self.bench.with_options(RELAXED).once(Variation::AsRecorded)?) == Some(true) {
                let evidence = "the results agree with the recording, so the recorded device relaxed its arithmetic";
                diagnosis.blame(Cause::FastMath, format!("with {RELAXED} {evidence}"));
            }
        }
        Ok(())
    }

    fn agree(&self, first: &Memory, second: &Memory) -> bool {
        self.bench.specimen.difference([first, second], &self.bench.runner.settings).is_none()
    }

    fn as_recorded(&self, trial: &Trial) -> Option<bool> {
        Some(self.agree(self.bench.specimen.recorded.as_ref()?, trial.memory()?))
    }

    /// Whether the two builds still differ when neither may fuse a product with a sum, so that both round alike.
    fn differs_unfused(&self, cautious: &Bench) -> Result<bool, Error> {
        let text = self.bench.specimen.unit.as_ref().map_or(&[][..], |unit| &unit.text);
        let unfused = [b"#pragma OPENCL FP_CONTRACT OFF\n", text].concat();
        let run = |bench: &Bench| {
            let staging = Staging { source: Some(&unfused), drops: Some(relaxes), ..bench.staging };
            Bench { staging, ..bench.clone() }.once(Variation::AsRecorded)
        };
        let (usual, cautious) = (run(self.bench)?, run(cautious)?);
        Ok(usual.memory().zip(cautious.memory()).is_some_and(|(usual, cautious)| !self.agree(usual, cautious)))
    }

    /// Blames `cause` if the cautious build behaves otherwise, unless it is that build which is wrong.
    fn weigh(&self, cautious: &Bench, cause: Cause, how: &str, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        let trials = cautious.run(&[Variation::AsRecorded; 2])?;
        let [Trial::Ran(first), Trial::Ran(second)] = &trials[..] else {
            if let (Some(trouble), Trial::Ran(_)) = (trials.iter().find_map(Trial::trouble), self.trial) {
                diagnosis.not_tried(EXPERIMENT, format!("{how}, {trouble}"));
            }
            return Ok(());
        };
        let (specimen, settings) = (self.bench.specimen, &self.bench.runner.settings);
        let Some(usual) = self.trial.memory() else {
            let trouble = self.trial.trouble().unwrap_or_default();
            diagnosis.blame(cause, format!("{how} the launch succeeds, where otherwise {trouble}"));
            return Ok(());
        };
        let difference = match cause {
            Cause::FastMath => specimen.change([usual, &first.memory], &[], settings),
            _ => specimen.difference([usual, &first.memory], settings),
        };
        let Some(difference) = difference else { return Ok(()) };
        let change = format!("building {how} changes {}", contrast(&difference));
        let is_recorded = self.as_recorded(&trials[0]) == Some(true);
        let sides_with = |memory| self.simulated.is_some_and(|simulated| self.agree(simulated, memory));
        let is_sure = match () {
            () if !self.agree(&first.memory, &second.memory) => false,
            () if is_recorded || sides_with(&first.memory) => true,
            // Another order of work-items, or another rounding, can change the results of a correct kernel.
            () if sides_with(usual) || specimen.may(|kernel| kernel.atomics) => false,
            () if cause == Cause::Optimiser && specimen.may(|kernel| kernel.floats) => {
                self.differs_unfused(cautious)?
            }
            () => true,
        };
        if !is_sure {
            diagnosis.remark(format!("{change}, but nothing shows that those results are the right ones"));
            return Ok(());
        }
        diagnosis.blame(cause, change);
        if is_recorded {
            diagnosis.blame(cause, "the results then agree with the recording");
        }
        if sides_with(&first.memory) {
            diagnosis.blame(cause, "the results then agree with Oclgrind's");
        }
        Ok(())
    }
}
