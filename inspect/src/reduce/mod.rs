//! Finds the smallest trace, and source, that fail in the same way.

mod calls;
mod cvise;
mod data;
mod halving;
mod oracle;
mod outline;
mod source;

use crate::run::{self, Scope, rerecord};
use crate::trim::{self, Trimmed};
use clreplay_format::{Contents, Trace};
use clreplay_replay::{Finding, Runner, SeenIn, Verdict};
use oracle::{Halt, Oracle};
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
    /// It could not be cut.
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
    /// A device that gets it right.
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
    /// What is being cut.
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
    /// Whether it was cut as far as it can be, rather than stopped.
    pub finished: bool,
    /// What was left as it is, and why.
    pub notes: Vec<String>,
}

/// Reduces a trace. An interruption after the failure was found ends it early, with the best trace so far.
pub fn reduce(trace: &Trace, plan: Plan, show: &mut dyn FnMut(Progress)) -> Result<Reduced, Error> {
    let started = Instant::now();
    let (finding, runs) = first_failure(trace, plan)?;
    let mut notes = Vec::new();
    if plan.rig.suppressions().has_call_numbers() {
        notes.push("the suppressions pick by `call`, and those numbers may be other calls in the reduced trace".into());
    }
    let is_host = trace.summary().origin.contents == Contents::Host;
    let is_wrong_result = finding.verdict == Verdict::Differs;
    let is_recorded_only = finding.seen_in == Some(SeenIn::Recording);
    if is_host && (is_recorded_only || (is_wrong_result && plan.reference.is_none())) {
        notes.push("only the calls after the failure are gone: a `host` trace does not hold what each launch should leave, so give --reference DEVICE, or capture with --contents full".into());
        let trace = calls::up_to(trace, finding.last_call())?;
        return Ok(Reduced { trace, finding, tried: 0, finished: true, notes });
    }
    // Cutting needs the memory round each command: the reference's if results are compared with it.
    let recorder = plan.reference.filter(|_| is_wrong_result).or(is_host.then_some(plan.rig));
    let recorded = recorder.map(|runner| rerecord(trace, runner, &mut |_| ())).transpose()?.map(|(trace, _)| trace);
    let base = recorded.as_ref().unwrap_or(trace);
    if is_recorded_only {
        notes.push(format!(
            "the source is whole, and nothing was tried: the {} shows only in the recording, not on this device",
            finding.verdict
        ));
        let trimmed = trim::trim(base, &[finding.call].into())?;
        let call = clreplay_format::CallIndex(trimmed.chosen.last().copied().unwrap_or_default() as u64);
        return Ok(Reduced {
            trace: trimmed.to_trace(base, "reduced")?,
            finding: Finding { call, ..finding },
            tried: 0,
            finished: true,
            notes,
        });
    }
    let is_live = !is_wrong_result || plan.reference.is_some();
    let mut oracle =
        Oracle::new(base, plan, finding, runs, started + plan.budget.min(Duration::from_secs(1 << 30)), show)?;
    let halt = cut(&mut oracle, plan, is_live, &mut notes).err();
    let finished = halt.is_none();
    notes.extend(match halt {
        Some(Halt::Failed(error)) => return Err(error),
        Some(Halt::OutOfTime) => Some("the time ran out: a larger --budget may cut more".into()),
        Some(Halt::Interrupted) => Some("interrupted: this is the best trace so far".into()),
        None => None,
    });
    let tried = oracle.tried();
    let (trace, finding) = oracle.finish(&mut notes)?;
    Ok(Reduced { trace, finding, tried, finished, notes })
}

fn cut(oracle: &mut Oracle, plan: Plan, is_live: bool, notes: &mut Vec<String>) -> Result<(), Halt> {
    let Some(mut kept) = calls::cut(oracle)? else {
        notes.push("only the calls after the failure are gone: it does not show in any trimmed trace".into());
        return Ok(());
    };
    if !is_live {
        notes.push("the source, range and data are whole, since recorded outputs say nothing about a changed launch: give --reference DEVICE to cut them".into());
        return Ok(());
    }
    oracle.begin_changes(&mut kept, notes)?;
    // Oclgrind is slow, so it joins once the ranges are small. Fewer work-groups can do nothing that all did not.
    data::shrink_ranges(oracle, &mut kept)?;
    oracle.call_referee(&kept, notes)?;
    data::shrink_buffers(oracle, &mut kept)?;
    source::cut(oracle, &mut kept, plan.cvise, notes)?;
    data::shrink_ranges(oracle, &mut kept)?;
    data::shrink_buffers(oracle, &mut kept)
}

fn first_failure(trace: &Trace, plan: Plan) -> Result<(Finding, usize), Error> {
    let (started, (most, time)) = (Instant::now(), FIRST_TRIES);
    let mut runs = 0;
    loop {
        let outcome =
            run::bisect(trace, plan.rig, Scope { reference: plan.reference, ..Scope::default() }, &mut |_| ())?;
        runs += 1;
        let may_show_yet =
            runs < most && started.elapsed() < time.min(plan.budget) && outcome.verdict != Verdict::Unsupported;
        let fault = outcome.unhandled().filter(|finding| finding.verdict.is_finding());
        match fault.or(outcome.first()).filter(|finding| finding.verdict.is_finding()) {
            Some(finding) if finding.seen_in != Some(SeenIn::Recording) || !may_show_yet || runs >= most / 4 => {
                return Ok((finding.clone(), runs));
            }
            None if !may_show_yet => return Err(Error::DoesNotFail(outcome.verdict, runs)),
            _ => {}
        }
    }
}

/// Tries a changed copy of the calls, and keeps it if it still fails.
fn attempt(oracle: &mut Oracle, kept: &mut Trimmed, change: impl FnOnce(&mut Trimmed)) -> Result<bool, Halt> {
    let mut candidate = kept.clone();
    change(&mut candidate);
    let fails = candidate.calls != kept.calls && oracle.accepts(&candidate)?;
    if fails {
        *kept = candidate;
    }
    Ok(fails)
}
