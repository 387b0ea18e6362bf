//! Finds the work-item that skips an element of an output, and the condition that keeps it from its store.

use super::skipped_values::Output;
use crate::explain::Error;
use crate::isolated::{Experiment, MemoryArg};
use crate::probed::{Build, ProbedSource, Stop, WorkItems, split};
use clreplay_model::SourceLine;
use clreplay_source::{ProbePlan, ProbeRole};

/// The size of each work-item's log, in words.
const LOG_WORDS: usize = 1 << 18;

pub(in crate::explain) struct Skip {
    pub work_item: [u64; 3],
    /// The condition, with a sentence about it.
    pub guard: Option<(SourceLine, String)>,
}

/// `None` unless each element has a work-item of its own. The elements have `size` bytes.
pub(in crate::explain) fn find(
    experiment: &Experiment,
    arg: &MemoryArg,
    size: u64,
    output: &Output,
    skipped: u64,
) -> Result<Option<Skip>, Error> {
    let Some(written) = output.written.iter().last().map(|run| run.end - 1) else { return Ok(None) };
    let bytes = (written * size) as usize..((written + 1) * size) as usize;
    let Ok(Some(writer)) = experiment.writer_of(arg, bytes)? else { return Ok(None) };
    let Some(work_item) = owner_of(skipped, written, writer.work_item, &output.range) else { return Ok(None) };
    Ok(Some(Skip { work_item, guard: split(guard(experiment, work_item, writer.work_item))?.ok().flatten() }))
}

/// The work-item to which an index belongs, given that index `known` belongs to `writer`.
fn owner_of(index: u64, known: u64, writer @ [x, y, z]: [u64; 3], range: &[u64]) -> Option<[u64; 3]> {
    let size = |axis: usize| range.get(axis).copied().unwrap_or(1).max(1);
    // A range that is rounded up to whole work-groups is wider than the rows.
    let width = if y > 0 && z == 0 { (known.checked_sub(x)? / y).max(1) } else { size(0) };
    let id = |index: u64| [index % width, index / width % size(1), index / width / size(1)];
    Some(id(index)).filter(|item| id(known) == writer && (0..3).all(|axis| item[axis] < size(axis)))
}

/// The last condition that both work-items test, with an outcome in the skipping one that it never has in the other.
fn guard(experiment: &Experiment, skipping: [u64; 3], writing: [u64; 3]) -> Result<Option<(SourceLine, String)>, Stop> {
    let build = Build::new(experiment.clone(), "on this device");
    let source = ProbedSource::new(&[&build])?;
    let run = |id| source.run(&build, &ProbePlan::default(), WorkItems::one(experiment.launch, id), LOG_WORDS);
    let (skipper, writer) = (run(skipping)?, run(writing)?);
    let is_opposite = |at| {
        let mut same = writer.steps(0).filter(|other| writer.step(*other).probe == skipper.step(at).probe).peekable();
        same.peek().is_some() && same.all(|other| writer.value(other) != skipper.value(at))
    };
    let mut conditions = skipper.steps(0).rev().filter(|at| skipper.probe(*at).role == ProbeRole::Condition);
    let found = conditions.find(|at| is_opposite(*at)).filter(|_| !skipper.is_full() && !writer.is_full());
    Ok(found.map(|at| {
        let (probe, [x, y, z]) = (skipper.probe(at), skipping);
        let is_true = skipper.value(at).iter().any(|byte| *byte != 0);
        let sentence = format!("work-item ({x},{y},{z}) stores nothing there, since `{}` is {is_true}", probe.text);
        (source.line(probe.statement, probe.line), sentence)
    }))
}

#[cfg(test)]
mod tests {
    use super::owner_of;

    #[test]
    fn one_writer_shows_which_work_item_has_an_index() {
        assert_eq!(owner_of(5, 999, [999, 0, 0], &[1024]), Some([5, 0, 0]));
        assert_eq!(owner_of(59, 868, [28, 28, 0], &[32, 32]), Some([29, 1, 0]));
        assert_eq!(owner_of(21, 63, [3, 3, 3], &[4, 4, 4]), Some([1, 1, 1]));
        assert_eq!(owner_of(5, 399, [99, 0, 0], &[100]), None);
        assert_eq!(owner_of(960, 959, [959, 0, 0], &[960]), None);
    }
}
