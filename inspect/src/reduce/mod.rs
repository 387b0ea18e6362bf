//! Finds the smallest trace, and source, that fail in the same way.

mod calls;
mod cvise;
mod data;
mod goal;
mod kernel_checks;
mod minimise;
mod reducer;
mod removable_parts;
mod source;
mod unreachable;

use crate::isolated::{self, is_seen_here};
use crate::run::{self, rerecord};
use crate::trim;
use clreplay_format::{CallIndex, Contents, Trace};
use clreplay_model::reasons::ReduceNote;
use clreplay_replay::{Finding, Runner, Verdict};
use reducer::{EarlyEnd, Reducer};
use std::time::{Duration, Instant};

/// Why there is no reduced trace.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no failure to keep.
    #[error(
        "the trace does not fail on this device (`{0}` in {1} runs), so there is nothing to reduce; try another --device"
    )]
    DoesNotFail(Verdict, usize),
    /// It could not be run.
    #[error(transparent)]
    Run(#[from] run::Error),
    /// It could not be trimmed.
    #[error(transparent)]
    Trim(#[from] trim::Error),
    /// A candidate could not be written.
    #[error("cannot write a temporary trace")]
    Io(#[from] std::io::Error),
}

impl From<isolated::Error> for Error {
    fn from(error: isolated::Error) -> Self {
        match error {
            isolated::Error::Trim(error) => error.into(),
            isolated::Error::Run(error) => error.into(),
            isolated::Error::Replay(error) => run::Error::from(error).into(),
            isolated::Error::Damage(error) => run::Error::from(error).into(),
            error => std::io::Error::other(error).into(),
        }
    }
}

/// How to reduce.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// The device on which the trace fails.
    pub rig: &'a Runner,
    /// A device that runs the trace correctly. Without one, a build with optimisation off stands in where it can.
    pub reference: Option<&'a Runner>,
    /// No new candidate is tried after this long.
    pub budget: Duration,
    /// Whether to go on with C-Vise.
    pub cvise: bool,
}

/// How large a reproducer is.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Size {
    /// Its calls.
    pub calls: u64,
    /// Its launches.
    pub launches: u64,
    /// The lines of its sources and includes.
    pub lines: u64,
    /// The bytes of its file.
    pub bytes: u64,
}

impl Size {
    /// Measures a trace.
    pub fn of(trace: &Trace) -> Self {
        let (summary, sources) =
            (trace.summary(), crate::sources::gather(trace).map(|all| all.texts).unwrap_or_default());
        let lines = sources.iter().map(|source| source.text.lines().count() as u64).sum();
        Self { calls: summary.calls, launches: summary.launches, lines, bytes: summary.sizes.file }
    }
}

/// How far a reduction has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// What is being reduced.
    pub stage: &'static str,
    /// How many candidates have been tried.
    pub tried: u64,
    /// The best so far.
    pub best: Size,
}

/// The result.
pub struct Reduced {
    /// The smallest trace that was found, in a temporary file.
    pub trace: Trace,
    /// The failure, under its number in that trace. Its verdict is `same` if only undefined behaviour was kept.
    pub finding: Finding,
    /// How many candidates were tried.
    pub tried: u64,
    /// Whether it was reduced as far as it can be, rather than stopped.
    pub finished: bool,
    /// What was left as it is, and why.
    pub notes: Vec<String>,
    /// The stable name of each note.
    pub note_codes: Vec<&'static str>,
}

impl Reduced {
    fn new(trace: Trace, finding: Finding, notes: &[ReduceNote]) -> Self {
        let (notes, note_codes) = notes.iter().map(|note| (note.to_string(), note.code())).unzip();
        Self { trace, finding, tried: 0, finished: true, notes, note_codes }
    }
}

/// Reduces a trace. An interruption after the failure was found ends it early, with the best trace so far.
pub fn reduce(trace: &Trace, plan: Plan, show: &mut dyn FnMut(Progress)) -> Result<Reduced, Error> {
    let started = Instant::now();
    let (goal, alone) = goal::find(trace, plan)?;
    let mut notes = Vec::from_iter(plan.rig.suppressions().has_call_numbers().then_some(ReduceNote::CallNumbers));
    let (trace, rig) = alone.as_ref().map_or((trace, plan.rig), |alone| (&alone.trace, &alone.runner));
    let (plan, finding) = (Plan { rig, ..plan }, goal.finding.clone());
    let (is_host, is_wrong_result) =
        (trace.summary().origin.contents == Contents::Host, finding.verdict == Verdict::Differs);
    // Only a reference can tell whether the results of a changed launch are wrong.
    let reference = goal.reference(plan).filter(|_| is_wrong_result);
    let can_change = !is_wrong_result || reference.is_some();
    if is_host && !(can_change && is_seen_here(&finding)) {
        notes.push(ReduceNote::HostTrace);
        return Ok(Reduced::new(calls::up_to(trace, finding.last_call())?, finding, &notes));
    }
    // Trimming needs the memory before and after each command: the reference's, if results are compared with it.
    let recorder = reference.as_ref().or(is_host.then_some(plan.rig));
    let recorded = recorder.map(|runner| rerecord(trace, runner, &mut |_| ())).transpose()?;
    let base = recorded.as_ref().map_or(trace, |(recorded, _)| recorded);
    if !is_seen_here(&finding) {
        notes.push(ReduceNote::NotReproduced);
        if comes_of_earlier_calls(&finding) {
            return Ok(Reduced::new(calls::up_to(base, finding.last_call())?, finding, &notes));
        }
        let trimmed = trim::trim(base, &[finding.call].into())?;
        let call = CallIndex(trimmed.chosen.last().copied().unwrap_or_default() as u64);
        return Ok(Reduced::new(trimmed.to_trace(base, "reduced")?, Finding { call, ..finding }, &notes));
    }
    notes.extend((is_wrong_result && goal.uses_unoptimised).then_some(ReduceNote::UnoptimisedReference));
    let plan = Plan { budget: plan.budget.saturating_sub(started.elapsed()), ..plan };
    let mut reducer = Reducer::new(base, plan, calls::up_to(base, finding.last_call())?, goal, &mut notes, show);
    let early_end = run_stages(&mut reducer, can_change, plan.cvise).err();
    let (finished, tried) = (early_end.is_none(), reducer.progress.tried);
    match early_end {
        Some(EarlyEnd::Failed(error)) => return Err(error),
        Some(EarlyEnd::Stopped(note)) => reducer.notes.push(note),
        None => {}
    }
    let (trace, finding) = reducer.finish();
    Ok(Reduced { tried, finished, ..Reduced::new(trace, finding, &notes) })
}

/// Whether the call would not fail by itself: it finds the memory used up, or reports what a launch did.
fn comes_of_earlier_calls(finding: &Finding) -> bool {
    let reports_launch = finding.kernel.is_none() && !finding.suspects.is_empty();
    reports_launch || finding.code == Some(opencl_sys::CL_MEM_OBJECT_ALLOCATION_FAILURE)
}

fn run_stages(reducer: &mut Reducer, can_change: bool, with_cvise: bool) -> Result<(), EarlyEnd> {
    if !calls::reduce(reducer)? {
        reducer.notes.push(ReduceNote::NotWhenTrimmed);
        return Ok(());
    }
    // This changes no result, so it needs no reference, and it makes every later build quicker.
    let programs = source::cut_unreachable(reducer)?;
    if !can_change {
        reducer.notes.push(ReduceNote::NeedsReference);
        return Ok(());
    }
    if reducer.cause.is_some() {
        reducer.start_checks()?;
        if reducer.checks.is_none() {
            reducer.notes.push(ReduceNote::CauseNotCheckable);
            return Ok(());
        }
    }
    reducer.begin_changes()?;
    // Checks are slow, so they start once the work sizes are small. Fewer work-groups add no undefined behaviour.
    data::shrink_work_sizes(reducer)?;
    match reducer.cause {
        Some(_) => reducer.fix_results()?,
        None => reducer.start_checks()?,
    }
    source::reduce(reducer, &programs, with_cvise)?;
    data::shrink_work_sizes(reducer)?;
    data::shrink_buffers(reducer)
}
