//! Says when runs of a launch died after the first had finished, since an experiment that lacks a run shows nothing.

use crate::explain::explanation::Diagnosis;
use crate::isolated::RunResult;
use clreplay_model::reasons::ExperimentRemark;

/// `repeats` started from the same inputs. Each three of the `filled` runs are one experiment.
///
/// Gives whether any of the repeats died. If so, a death after a fill is no evidence that the fill matters.
pub(in crate::explain) fn note((repeats, filled): (&[RunResult], &[RunResult]), diagnosis: &mut Diagnosis) -> bool {
    let died: Vec<_> = repeats.iter().filter_map(RunResult::failure).collect();
    let Some(why) = died.first() else { return false };
    let remark = ExperimentRemark::RunsDied(died.len(), repeats.len(), why.clone());
    if filled.chunks(3).all(|round| round.iter().any(|run| run.failure().is_some())) {
        diagnosis.no_experiment_finished(&remark);
    }
    diagnosis.remark(remark);
    true
}
