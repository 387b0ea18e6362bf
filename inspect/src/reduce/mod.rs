//! Finds the smallest trace, and source, that fail in the same way.

mod calls;
mod cvise;
mod data;
mod minimise;
mod reducer;
mod removable_parts;
mod source;

use crate::run::{self, Scope, rerecord};
use crate::{isolated::is_seen_here, trim};
use clreplay_format::{CallIndex, Contents, Trace};
use clreplay_model::reasons::ReduceNote;
use clreplay_replay::{Finding, Runner, Verdict};
use reducer::{EarlyEnd, Reducer};
use std::time::{Duration, Instant};

/// A trace that does not fail is tried again, in case it fails only sometimes: this often, within this time.
const FIRST_TRIES: (usize, Duration) = (20, Duration::from_secs(10));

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

/// How to reduce.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// The device on which the trace fails.
    pub rig: &'a Runner,
    /// A device that runs the trace correctly.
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
    /// The failure, under its number in that trace.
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
    let (finding, runs) = first_failure(trace, plan)?;
    let mut notes = Vec::from_iter(plan.rig.suppressions().has_call_numbers().then_some(ReduceNote::CallNumbers));
    let (is_host, is_wrong_result) =
        (trace.summary().origin.contents == Contents::Host, finding.verdict == Verdict::Differs);
    // Only a reference can tell whether the results of a changed launch are wrong.
    let can_change = !is_wrong_result || plan.reference.is_some();
    if is_host && !(can_change && is_seen_here(&finding)) {
        notes.push(ReduceNote::HostTrace);
        return Ok(Reduced::new(calls::up_to(trace, finding.last_call())?, finding, &notes));
    }
    // Trimming needs the memory before and after each command: the reference's, if results are compared with it.
    let recorder = plan.reference.filter(|_| is_wrong_result).or(is_host.then_some(plan.rig));
    let recorded = recorder.map(|runner| rerecord(trace, runner, &mut |_| ())).transpose()?;
    let base = recorded.as_ref().map_or(trace, |(recorded, _)| recorded);
    if !is_seen_here(&finding) {
        notes.push(ReduceNote::NotReproduced);
        let trimmed = trim::trim(base, &[finding.call].into())?;
        let call = CallIndex(trimmed.chosen.last().copied().unwrap_or_default() as u64);
        return Ok(Reduced::new(trimmed.to_trace(base, "reduced")?, Finding { call, ..finding }, &notes));
    }
    let best = (calls::up_to(base, finding.last_call())?, finding);
    let plan = Plan { budget: plan.budget.saturating_sub(started.elapsed()), ..plan };
    let mut reducer = Reducer::new(base, plan, best, runs, &mut notes, show);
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

fn run_stages(reducer: &mut Reducer, can_change: bool, with_cvise: bool) -> Result<(), EarlyEnd> {
    let is_trimmed = calls::reduce(reducer)?;
    if !is_trimmed || !can_change {
        reducer.notes.push(if is_trimmed { ReduceNote::NeedsReference } else { ReduceNote::NotWhenTrimmed });
        return Ok(());
    }
    reducer.begin_changes()?;
    // Oclgrind is slow, so it starts once the work sizes are small. Fewer work-groups add no undefined behaviour.
    data::shrink_work_sizes(reducer)?;
    reducer.start_oclgrind()?;
    data::shrink_buffers(reducer)?;
    source::reduce(reducer, with_cvise)?;
    data::shrink_work_sizes(reducer)?;
    data::shrink_buffers(reducer)
}

/// The failure to keep, and how many runs it took to show. One from the recording gets a few runs to show here too.
fn first_failure(trace: &Trace, plan: Plan) -> Result<(Finding, usize), Error> {
    let (started, (max_runs, time), mut runs) = (Instant::now(), FIRST_TRIES, 0);
    let scope = Scope { reference: plan.reference, ..Scope::default() };
    loop {
        let outcome = run::bisect(trace, plan.rig, scope, &mut |_| ())?;
        runs += 1;
        let is_last =
            runs >= max_runs || started.elapsed() >= time.min(plan.budget) || outcome.verdict == Verdict::Unsupported;
        match [outcome.unhandled(), outcome.first()].into_iter().flatten().find(|it| it.verdict.is_finding()) {
            Some(found) if is_seen_here(found) || is_last || runs >= max_runs / 4 => return Ok((found.clone(), runs)),
            None if is_last => return Err(Error::DoesNotFail(outcome.verdict, runs)),
            _ => {}
        }
    }
}
