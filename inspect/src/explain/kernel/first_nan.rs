//! Finds the statement that makes a NaN or an infinity from finite operands.

use crate::explain::explanation::Diagnosis;
use crate::explain::statements::{self, listed};
use crate::explain::{Cause, Error, Operand};
use crate::isolated::{Experiment, IsolatedLaunch, MemoryArg, RegionBytes};
use crate::probed::{Build, LOG_WORDS, ProbedRun, ProbedSource, StepAt, Stop, WorkItems, because, split};
use clreplay_compare::Number;
use clreplay_model::reasons::Unprobed;
use clreplay_source::{ProbePlan, ProbeRole};
use std::collections::BTreeSet;
use std::iter::successors;
use std::mem::replace;
use std::ops::Range;

/// The most steps of the work-item, and of its work-group, whose operands are logged.
const MAX_CANDIDATES: usize = 8;

/// The most steps through which a value is followed back.
const MAX_FOLLOWED: usize = 1 << 12;

/// Gives the launch's cause `nan` its line. `results` are those of this device.
pub(in crate::explain) fn locate(
    experiment: &Experiment,
    results: &RegionBytes,
    diagnosis: &mut Diagnosis,
) -> Result<(), Error> {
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

/// The worst lane of a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Finite,
    Infinite,
    Nan,
}

fn class(run: &ProbedRun, at: StepAt) -> Class {
    let of_lane = |number| match number {
        Number::Float(value) if value.is_nan() => Class::Nan,
        Number::Float(value) if value.is_infinite() => Class::Infinite,
        _ => Class::Finite,
    };
    run.numbers(at).into_iter().map(of_lane).max().unwrap_or(Class::Finite)
}

/// Whether a step is a result that is not finite, of a statement that does more than assign a constant.
fn is_suspect(run: &ProbedRun, at: StepAt) -> bool {
    run.probe(at).role == ProbeRole::Result && class(run, at) != Class::Finite && !run.statement(at).reads.is_empty()
}

/// The step that gave a statement a variable which is not finite. A NaN may come of an infinity, but not the reverse.
fn source_of(run: &ProbedRun, at: StepAt) -> Option<StepAt> {
    let current_writes = |variable: &usize| {
        // A store to one lane, member or element leaves the others as they were.
        let (variable, mut seen, mut is_replaced) = (Some(*variable), BTreeSet::new(), false);
        let writes = run.before(at).filter(move |it| run.probe(*it).variable == variable);
        let since_whole =
            writes.take_while(move |it| !replace(&mut is_replaced, !run.probe(*it).text.contains(['.', '['])));
        since_whole.filter(move |it| run.probe(*it).text.contains('[') || seen.insert(&run.probe(*it).text))
    };
    let sources = run.statement(at).reads.iter().flat_map(current_writes);
    sources
        .filter(|it| is_suspect(run, *it) && class(run, *it) <= class(run, at))
        .max_by_key(|it| (class(run, *it), it.position))
}

/// The steps in which the stored value may have begun, the likeliest first. Following variables back passes over a NaN
/// that the kernel makes and then discards. But the value may also have come through a parameter or through memory.
fn candidates(run: &ProbedRun, store_line: u32) -> Vec<StepAt> {
    let suspects = run.steps(run.work_items.chosen()).rev().filter(|at| is_suspect(run, *at));
    let store = suspects.clone().filter(|at| run.statement(*at).line == store_line).chain(suspects).next();
    let origin = |store| successors(Some(store), |at| source_of(run, *at)).take(MAX_FOLLOWED).last();
    let earlier = |at: &StepAt| run.before(*at).find(|it| is_suspect(run, *it)).and_then(origin);
    let own = successors(store.and_then(origin), earlier).take(MAX_CANDIDATES);
    let mut in_group: Vec<_> = run.all_steps().filter(|at| is_suspect(run, *at)).collect();
    in_group.sort_by_key(|at| run.order(*at));
    own.chain(in_group.into_iter().take(MAX_CANDIDATES)).collect()
}

fn add_line(experiment: &Experiment, results: &RegionBytes, diagnosis: &mut Diagnosis) -> Result<(), Stop> {
    let (launch, build) = (experiment.launch, Build::new(experiment.clone(), "on this device"));
    let (arg, bytes) = new_value(launch, results).ok_or(because(Unprobed::NoNan))?;
    let writer = experiment.writer_of(arg, bytes)?.map_err(Stop::Because)?.ok_or(because(Unprobed::NoNan))?;
    let written = ProbedSource::new(&[&build])?;
    let source = written.expanded(&[&build]).unwrap_or(written);
    let work_items = WorkItems::around(launch, writer.work_item);
    let mut first = source.run(&build, &ProbePlan::default(), work_items, LOG_WORDS[0])?;
    if first.is_full() {
        first = source.run(&build, &ProbePlan::default(), work_items, LOG_WORDS[1])?;
    }
    let candidates = candidates(&first, writer.line.line);
    if candidates.is_empty() {
        return Err(because(if first.is_full() { Unprobed::TooManySteps } else { Unprobed::NoNan }));
    }

    let plan = ProbePlan {
        detailed: candidates.iter().map(|at| first.probe(*at).statement).collect(),
        ..ProbePlan::default()
    };
    let run = &source.run(&build, &plan, work_items, first.words_with_operands(candidates.iter().copied()))?;
    let is_operand = |at: &StepAt| matches!(run.probe(*at).role, ProbeRole::Operand | ProbeRole::Input);
    let is_origin =
        |at: &StepAt| run.details(*at).into_iter().filter(is_operand).all(|it| class(run, it) < class(run, *at));
    let at = candidates
        .iter()
        .filter_map(|at| first.find_in(*at, run))
        .find(is_origin)
        .ok_or(because(Unprobed::NanFromElsewhere))?;
    let (details, statement, [x, y, z]) = (run.details(at), run.statement(at), work_items.id(at.item));
    let operand = |at: StepAt| Operand { text: run.probe(at).text.clone(), value: run.shown(at) };
    let operands: Vec<_> = details.iter().copied().filter(is_operand).map(operand).collect();
    let part = details
        .iter()
        .find(|it| run.probe(**it).role == ProbeRole::Part && class(run, **it) == class(run, at))
        .unwrap_or(&at);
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
