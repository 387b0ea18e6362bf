//! Finds the statement that makes a NaN or an infinity from finite operands.

use super::explanation::Diagnosis;
use super::statements::{self, listed};
use super::{Cause, Error, Operand};
use crate::isolated::{Experiment, IsolatedLaunch, MemoryArg, RegionBytes};
use crate::probed::{Build, LOG_WORDS, ProbedRun, ProbedSource, StepAt, Stop, WorkItems, because, split};
use clreplay_compare::Number;
use clreplay_model::reasons::Unprobed;
use clreplay_source::{ProbePlan, ProbeRole};
use std::collections::BTreeSet;
use std::ops::Range;

/// The most steps of other work-items whose operands are logged.
const MAX_CANDIDATES: usize = 8;

/// Gives the launch's cause `nan` its line. `results` are those of this device.
pub(super) fn locate(experiment: &Experiment, results: &RegionBytes, diagnosis: &mut Diagnosis) -> Result<(), Error> {
    if let Err(why) = split(add_line(experiment, results, diagnosis))? {
        diagnosis.not_tried(statements::EXPERIMENT, why);
    }
    Ok(())
}

/// The first float that was finite before the launch, or never written, and is not afterwards.
fn new_value<'l>(launch: &'l IsolatedLaunch, results: &RegionBytes) -> Option<(&'l MemoryArg, Range<usize>)> {
    let values = launch.args.iter().filter(|arg| arg.is_compared).flat_map(|arg| {
        let [before, after] = [&launch.before, results].map(|memory| &memory[arg.region][arg.range.clone()]);
        let places = (0..after.len())
            .step_by(2)
            .filter_map(|at| arg.buffer_type.element().scalar_at(at as u64).filter(|it| it.offset == at as u64));
        places.filter(|place| place.scalar.is_float()).filter_map(move |place| {
            let bytes = place.offset as usize..place.offset as usize + place.scalar.size();
            let (old, new) = (before.get(bytes.clone())?, after.get(bytes.clone())?);
            let value = Number::real(place.scalar, new);
            (old != new && !value.is_finite()).then_some((value.is_nan(), arg, bytes))
        })
    });
    // An infinity is more often meant than a NaN is.
    let mut first = None;
    for (is_nan, arg, bytes) in values {
        if is_nan {
            return Some((arg, bytes));
        }
        first.get_or_insert((arg, bytes));
    }
    first
}

fn is_finite(run: &ProbedRun, at: StepAt) -> bool {
    run.numbers(at).iter().all(|number| !matches!(number, Number::Float(value) if !value.is_finite()))
}

/// Whether a step is a result that is not finite, of a statement that does more than assign a constant.
fn is_suspect(run: &ProbedRun, at: StepAt) -> bool {
    run.probe(at).role == ProbeRole::Result && !is_finite(run, at) && !run.statement(at).reads.is_empty()
}

/// The steps through which the work-item's last value that is not finite came to be, the earliest first. A NaN that the
/// kernel makes and then discards is not among them.
fn origins(run: &ProbedRun, store_line: u32) -> Vec<StepAt> {
    let suspects = run.steps(run.work_items.chosen()).rev().filter(|at| is_suspect(run, *at));
    let mut stores = suspects.clone().filter(|at| run.statement(*at).line == store_line).chain(suspects);
    let Some(store) = stores.next() else { return Vec::new() };
    let (mut found, mut wanted) = (vec![store], BTreeSet::from_iter(run.statement(store).reads.clone()));
    for at in run.before(store).filter(|at| run.probe(*at).role == ProbeRole::Result) {
        let probe = run.probe(at);
        if !probe.variable.is_none_or(|variable| wanted.contains(&variable)) {
            continue;
        }
        // A store to one lane or element leaves the others as they were.
        if !probe.text.contains(['.', '[']) {
            probe.variable.iter().for_each(|variable| _ = wanted.remove(variable));
        }
        if is_suspect(run, at) {
            wanted.extend(&run.statement(at).reads);
            found.push(at);
        }
    }
    found.reverse();
    found
}

fn add_line(experiment: &Experiment, results: &RegionBytes, diagnosis: &mut Diagnosis) -> Result<(), Stop> {
    let (launch, build) = (experiment.launch, Build::new(experiment.clone(), "on this device"));
    let (arg, bytes) = new_value(launch, results).ok_or(because(Unprobed::NoNan))?;
    let writer = experiment.writer_of(arg, bytes)?.map_err(Stop::Because)?.ok_or(because(Unprobed::NoNan))?;
    let written = ProbedSource::new(&[&build])?;
    let source = written.expanded(&[&build]).unwrap_or(written);
    let work_items = WorkItems::around(launch, writer.work_item);
    let mut run = source.run(&build, &ProbePlan::default(), work_items, LOG_WORDS[0])?;
    if run.is_full() {
        run = source.run(&build, &ProbePlan::default(), work_items, LOG_WORDS[1])?;
    }

    // The value may have come from another work-item, through local memory.
    let mut others: Vec<_> = run.all_steps().filter(|at| is_suspect(&run, *at)).collect();
    others.sort_by_key(|at| run.order(*at));
    let (mut candidates, mut detailed) =
        (Vec::from_iter(origins(&run, writer.line.line).first().copied()), BTreeSet::new());
    candidates.extend(others.into_iter().take(MAX_CANDIDATES));
    detailed.extend(candidates.iter().map(|at| run.probe(*at).statement));
    let (plan, words) =
        (ProbePlan { detailed, ..ProbePlan::default() }, run.words_with_operands(candidates.iter().copied()));
    let run_with_operands = source.run(&build, &plan, work_items, words)?;
    let steps = candidates.iter().filter_map(|at| run.find_in(*at, &run_with_operands));
    let run = &run_with_operands;

    let is_operand = |at: &StepAt| matches!(run.probe(*at).role, ProbeRole::Operand | ProbeRole::Input);
    let is_origin = |at: &StepAt| run.details(*at).iter().filter(|it| is_operand(it)).all(|it| is_finite(run, *it));
    let at = steps.clone().find(is_origin).or(steps.clone().next());
    let at = at.ok_or(because(if run.is_full() { Unprobed::TooManySteps } else { Unprobed::NoNan }))?;
    let (details, statement, [x, y, z]) = (run.details(at), run.statement(at), work_items.id(at.item));
    let operand = |at: StepAt| Operand { text: run.probe(at).text.clone(), value: run.shown(at) };
    let operands: Vec<_> = details.iter().copied().filter(is_operand).map(operand).collect();
    let part =
        details.iter().find(|it| run.probe(**it).role == ProbeRole::Part && !is_finite(run, **it)).unwrap_or(&at);
    let Operand { text, value } = operand(*part);

    diagnosis.tried(statements::EXPERIMENT);
    diagnosis.blame(
        Cause::Nan,
        format!("in work-item ({x},{y},{z}) it begins in `{}`, where `{text}` is {value}", statement.text),
    );
    let found = diagnosis.blame(Cause::Nan, format!("operands: {}", listed(&operands)));
    (found.work_item, found.operands, found.actual) = (Some([x, y, z]), operands, Some(run.shown(at)));
    found.place(Some(source.line(run.probe(at).statement, run.probe(*part).line)));
    Ok(())
}
