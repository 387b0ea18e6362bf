//! Runs a trace on a device, and comes to a verdict.

mod contradictions;
mod outcome;
mod printers;
mod rerecord;
pub(crate) mod suspects;

pub use outcome::{Outcome, Printed};
pub use rerecord::rerecord;

use clreplay_format::{CallIndex, Contents, Damage, ObjectId, Trace};
use clreplay_model::Reason;
use clreplay_model::reasons::Suppressed;
use clreplay_replay::suppress::{Suppression, Suppressions};
use clreplay_replay::{Event, Finding, Job, Mode, Note, Runner, SeenIn, Verdict, recorded_failure};
use std::ops::ControlFlow;

/// How many crashes and hangs `--all` starts a new worker after.
const MOST_DEATHS: usize = 64;

/// Why a run came to no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The device could not be used.
    #[error(transparent)]
    Replay(#[from] clreplay_replay::Error),
    /// The trace could not be read.
    #[error(transparent)]
    Damage(#[from] Damage),
    /// A new trace could not be written.
    #[error("cannot write a new recording")]
    Write(#[from] std::io::Error),
    /// A new trace could not be read.
    #[error("cannot read a new recording")]
    Reopen(#[from] clreplay_format::OpenError),
}

/// Sees progress, and what the driver says, as a run goes on.
pub type Watcher<'a> = &'a mut dyn FnMut(&Event);

/// Which findings [`bisect`] looks for.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// The first call to judge.
    pub from: CallIndex,
    /// Whether to go on after the first finding.
    pub all: bool,
    /// A device whose results count as right, in place of the recorded ones.
    pub reference: Option<&'a Runner>,
}

/// Runs the trace freely, and asks whether the device does what was recorded.
pub fn replay(trace: &Trace, runner: &Runner, watcher: Watcher) -> Result<Outcome, Error> {
    Ok(search(trace, runner, Job::new(Mode::Free), watcher)?.concluded(trace))
}

/// Finds the first call that fails, crashes, hangs or leaves other memory.
pub fn bisect(trace: &Trace, runner: &Runner, scope: Scope, watcher: Watcher) -> Result<Outcome, Error> {
    let job = Job { from: scope.from, all: scope.all, ..Job::new(Mode::Judge) };
    let Some(reference) = scope.reference else { return Ok(search(trace, runner, job, watcher)?.concluded(trace)) };
    let (by_reference, stopped) = rerecord(trace, reference, watcher)?;
    // The failures of the reference device are not this device's.
    let until = stopped.as_ref().map(|finding| CallIndex(finding.call.0.saturating_sub(1)));
    let mut outcome = search(&by_reference, &runner.clone().measuring_on(reference), Job { until, ..job }, watcher)?;
    for finding in outcome.findings.iter_mut().filter(|finding| finding.seen_in == Some(SeenIn::Replay)) {
        let call = trace.call(finding.call)?;
        let recorded = call.and_then(|call| recorded_failure(&call, trace.summary(), runner.settings.timeout));
        if recorded.is_some_and(|recorded| recorded.verdict == finding.verdict) {
            finding.seen_in = Some(SeenIn::Both);
        }
    }
    outcome.reference = Some(reference.target.device.clone());
    if let Some(Finding { verdict, call, reason, status, .. }) = stopped {
        let why = reason.or(status).unwrap_or_default();
        outcome.note_lacking(Note::new(
            call,
            Reason::todo(format!("the reference device gets no further ({verdict}): {why}")),
        ));
    }
    // What the reference device could not run is missing from its recording.
    clreplay_model::gaps::of(&by_reference).into_iter().for_each(|gap| outcome.note_lacking(gap));
    Ok(outcome.concluded(trace))
}

fn search(trace: &Trace, runner: &Runner, mut job: Job, watcher: Watcher) -> Result<Outcome, Error> {
    let mut outcome = Outcome::new(runner.target.device.clone(), &job);
    let isolates = job.mode == Mode::Judge && trace.summary().origin.contents == Contents::Full;
    let mut deaths = 0;
    loop {
        let (mut wrong_inputs, mut wrong_transfers, before) = (Vec::new(), None, outcome.clone());
        let ran = runner.run(trace, &job, &mut |event| {
            watcher(&event);
            match event {
                Event::WrongInput(finding, owner, verified) => wrong_inputs.push((*finding, owner, verified)),
                Event::WrongTransfers(call) => wrong_transfers = Some(call),
                event => outcome.add_event(event),
            }
            ControlFlow::Continue(())
        })?;
        if let Some(call) = wrong_transfers.filter(|_| !job.by_maps) {
            let reason = "this device's reads, writes or copies change the bytes, so clreplay works through maps";
            (outcome, job.by_maps) = (before, true);
            outcome.add_event(Event::Adapted(Note::new(call, Reason::todo(reason))));
            continue;
        }
        outcome.judged += ran.tally.judged;
        for (finding, owner, verified) in wrong_inputs {
            let finding = trace_back(trace, runner, &job, finding, (owner, verified))?;
            if let Some(entry) = runner.suppressions().ignoring((&finding).into()) {
                outcome.add_event(suppressed(entry, &finding));
                continue;
            }
            outcome.findings.push(finding);
            if !job.all {
                break;
            }
        }
        let Some(death) = ran.death else { break };
        let (call, is_wanted) = (death.call, death.call >= job.from);
        let ignoring = runner.suppressions().ignoring((&death).into());
        let is_found = !job.all && outcome.unhandled().is_some();
        let wants_more = ignoring.is_some() || ((job.all || !is_wanted) && isolates);
        let goes_on = wants_more && !is_found && !job.avoid.contains(&call) && deaths < MOST_DEATHS;
        if let Some(entry) = ignoring {
            outcome.add_event(suppressed(entry, &death));
            if goes_on {
                leave_out_later_launches(trace, runner.suppressions(), &death, &mut job, &mut outcome);
            }
        } else if is_wanted || !goes_on {
            outcome.findings.push(death);
        } else {
            outcome.note_lacking(Note::new(call, Reason::todo(death.reason.unwrap_or_default())));
        }
        if !goes_on {
            if job.all || ignoring.is_some() {
                outcome.note_lacking(Note::new(call, Reason::todo("nothing after it was run")));
            }
            break;
        }
        deaths += 1;
        job.avoid.push(call);
        job.from = job.from.max(CallIndex(call.0 + 1));
    }
    contradictions::blame_reads(trace, &mut outcome.findings)?;
    outcome.findings.sort_by_key(|finding| finding.call);
    outcome.findings.dedup_by_key(|finding| (finding.call, finding.verdict));
    let unhandled = outcome.unhandled().and_then(|found| outcome.findings.iter().position(|it| it == found));
    if let Some(last) = unhandled.filter(|_| !job.all) {
        outcome.findings.truncate(last + 1);
    }
    let shown = outcome.findings.iter_mut().enumerate().filter(|(at, _)| *at == 0 || Some(*at) == unhandled);
    for (_, first) in shown {
        match (first.seen_in, trace.summary().origin.contents) {
            (Some(SeenIn::Replay), Contents::Host) if first.kernel.is_some() => {
                suspects::match_late_failure(trace, runner, first)?
            }
            (Some(SeenIn::Recording), Contents::Host) => suspects::name_unfinished(trace, first)?,
            (Some(_), _) if job.mode == Mode::Free => suspects::name_unfinished(trace, first)?,
            _ => {}
        }
    }
    Ok(outcome)
}

/// A runner for the trace that these calls make, in which they have other numbers.
pub(crate) fn renumbered(runner: &Runner, trimmed: &crate::trim::Trimmed) -> Runner {
    runner.clone().with_suppressions(runner.suppressions().renumbered(trimmed.calls.iter().map(|call| call.index)))
}

fn suppressed(entry: Suppression, finding: &Finding) -> Event {
    Event::Suppressed(entry.of_finding(finding))
}

/// Keeps an ignored kernel that has killed one worker from killing another at each of its launches.
fn leave_out_later_launches(
    trace: &Trace,
    suppressions: &Suppressions,
    death: &Finding,
    job: &mut Job,
    outcome: &mut Outcome,
) {
    let Some(kernel) = &death.kernel else { return };
    for call in trace.calls(CallIndex(death.call.0 + 1)).map_while(Result::ok) {
        let is_alike = call.is_launch() && call.kernel.as_ref().is_some_and(|name| name.lossy() == *kernel);
        if let Some(entry) = suppressions.ignoring((&call).into()).filter(|_| is_alike) {
            let reason = Suppressed::NotLaunchedAgain(kernel.clone(), death.verdict.to_string(), entry.line);
            outcome.add_event(Event::Suppressed(Note::new(call.index, reason)));
            job.avoid.push(call.index);
        }
    }
}

/// Finds the command that damaged an object, which was last as recorded at call `verified`.
fn trace_back(
    trace: &Trace,
    runner: &Runner,
    job: &Job,
    noticed: Finding,
    (owner, verified): (ObjectId, CallIndex),
) -> Result<Finding, Error> {
    let suspects = suspects::between(trace, verified, noticed.call, owner)?;
    let mut culprit = None;
    if suspects.len() > 1 || suspects.iter().any(|suspect| suspect.kernel.is_some()) {
        let job = Job {
            from: CallIndex(verified.0 + 1),
            until: Some(noticed.call),
            all: true,
            watch: Some(owner),
            ..job.clone()
        };
        // The culprit has to be named even if it is ignored, or another command would be blamed.
        let runner = runner.clone().with_suppressions(Suppressions::default());
        runner.run(trace, &job, &mut |event| match event {
            Event::Finding(finding) if finding.verdict == Verdict::Differs && finding.damaged == Some(owner) => {
                culprit = Some(*finding);
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        })?;
    }
    let is_read = trace.call(noticed.call)?.is_some_and(|call| call.download().is_some());
    let noticer = noticed.call;
    Ok(match (culprit, &suspects[..]) {
        (Some(culprit), _) => culprit,
        (None, []) if is_read => noticed,
        (None, _) if is_read => Finding { suspects, ..noticed }
            .with_reason(Reason::todo("it read other bytes, unless an earlier command damaged them")),
        (None, [only]) => {
            let differences = noticed.differences.into_iter().map(|it| clreplay_replay::compare::Difference {
                arg: None,
                name: None,
                ..it
            });
            let (call, function, kernel) = (only.call, only.function.clone(), only.kernel.clone());
            Finding {
                call,
                function,
                kernel,
                differences: differences.collect(),
                varies: Some(false),
                damaged: Some(owner),
                noticed_at: Some(noticer),
                ..noticed
            }
            .with_reason(Reason::todo(format!(
                "mem{owner} is wrong by call {noticer}, and this is the only command that can have changed it"
            )))
        }
        (None, _) => Finding { suspects, varies: Some(false), damaged: Some(owner), ..noticed }
            .with_reason(Reason::todo("its inputs are already wrong, and no command was seen to damage them here")),
    })
}
