//! Finds out why a call goes wrong, by running it alone with one thing varied at a time.

mod builds;
mod earlier;
mod explanation;
mod fills;
mod launch;
mod limits;
mod oclgrind;
mod options;

pub use crate::compat::explain::*;
pub use crate::isolated::Error;
pub use explanation::{Cause, Explanation, FoundCause, NotTried};
pub(crate) use oclgrind::{MISSING as OCLGRIND_MISSING, Oclgrind};

use crate::isolated::{self, IsolatedLaunch};
use crate::run::{self, Scope, Watcher};
use clreplay_format::{CallIndex, Code, Damage, Trace};
use clreplay_model::{Cursor, SeekIndex};
use clreplay_replay::suppress::CallOrArgument;
use clreplay_replay::{Event, Finding, Runner, SeenIn, Suspect, Verdict};
use explanation::Diagnosis;
use rustc_hash::FxHashSet;
use std::time::Duration;

/// How long Oclgrind may take over one launch, unless the user says otherwise.
pub const OCLGRIND_SECONDS: u64 = 20;

/// The most launches that are looked into for one question.
const MOST_LAUNCHES: usize = 100;

/// What to explain.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// This call, whether or not it goes wrong.
    Call(CallIndex),
    /// The call of a finding, or the launches that it leads back to. After a failure that the app handled, also the
    /// first launch of each kernel, as if nothing had been found.
    Finding(&'a Finding),
    /// The first launch of each kernel.
    Everything,
}

/// Runs the experiments that suit the subject. `budget` is Oclgrind's time for each launch.
pub fn explain(
    trace: &Trace,
    runner: &Runner,
    subject: Selection,
    budget: Duration,
    watcher: Watcher,
) -> Result<Explanation, Error> {
    let mut inquiry = Inquiry { trace, runner, budget, oclgrind: Default::default() };
    let mut explanation = Explanation::default();
    let mut launches = match subject {
        Selection::Everything => first_launches(trace, CallIndex(u64::MAX))?,
        Selection::Finding(finding) => inquiry.follow(finding.call, Some(finding), &mut explanation, watcher)?,
        Selection::Call(call) => inquiry.follow(call, None, &mut explanation, watcher)?,
    };
    if matches!(subject, Selection::Finding(finding) if finding.handled) {
        let mut others = first_launches(trace, CallIndex(u64::MAX))?;
        others.retain(|launch| !launches.contains(launch));
        launches.extend(others);
    }
    let Some(last) = launches.iter().max_by_key(|launch| launch.call) else { return Ok(explanation) };
    let full = isolated::with_contents(trace, runner, watcher)?;
    let stopped = full.as_ref().and_then(|(_, stopped)| stopped.as_ref()).filter(|stopped| stopped.call < last.call);
    // A launch at which the new recording stops is looked into with the others.
    let obstacle = stopped.map(|it| inquiry.follow(it.call, Some(it), &mut explanation, watcher)).transpose()?;
    let obstacle = obstacle.into_iter().flatten().filter(|it| launches.iter().all(|asked| asked.call != it.call));
    inquiry.trace = full.as_ref().map_or(trace, |(full, _)| full);
    for (count, launch) in obstacle.chain(launches.iter().cloned()).enumerate() {
        watcher(&Event::Progress(launch.call));
        let diagnosis = &mut Diagnosis::open(&mut explanation, launch);
        let Suspect { call, function, kernel } = &diagnosis.subject;
        let place = CallOrArgument { call: *call, function, kernel: kernel.as_deref().map(str::as_bytes), arg: None };
        if let Some(entry) = runner.suppressions().ignoring(place) {
            diagnosis.not_tried(EVERYTHING, format!("line {} of the suppressions ignores the launch", entry.line));
            continue;
        }
        match stopped.filter(|stopped| stopped.call < diagnosis.subject.call) {
            Some(Finding { call, .. }) => {
                let why = format!("the trace does not hold the launch's inputs, and this device stops at call {call}");
                diagnosis.never_ran(&why);
                diagnosis.not_tried(EVERYTHING, why);
            }
            None if count >= MOST_LAUNCHES => diagnosis.not_tried(EVERYTHING, "there are too many; ask with --call"),
            None => inquiry.examine(diagnosis)?,
        }
    }
    Ok(explanation)
}

const EVERYTHING: &str = "every experiment";

struct Inquiry<'a> {
    trace: &'a Trace,
    runner: &'a Runner,
    budget: Duration,
    oclgrind: std::cell::OnceCell<Option<Oclgrind>>,
}

impl Inquiry<'_> {
    /// Explains a call that is no launch. Gives the launches that are to be looked into for it.
    fn follow(
        &self,
        index: CallIndex,
        finding: Option<&Finding>,
        explanation: &mut Explanation,
        watcher: Watcher,
    ) -> Result<Vec<Suspect>, Error> {
        let missing = crate::trim::Error::NoSuchCall(index, self.trace.summary().calls);
        let call = self.trace.call(index)?.ok_or(missing)?;
        if call.is_launch() && finding.is_none_or(|finding| finding.suspects.is_empty()) {
            return Ok(vec![Suspect::from(&call)]);
        }
        let diagnosis = &mut Diagnosis::open(explanation, Suspect::from(&call));
        if call.is_build() {
            return self.examine(diagnosis).map(|()| Vec::new());
        }
        let scope = Scope { from: index, ..Scope::default() };
        let outcome = finding.is_none().then(|| run::bisect(self.trace, self.runner, scope, watcher)).transpose()?;
        let finding = finding.or(outcome.iter().flat_map(|it| &it.findings).find(|finding| finding.call == index));
        let Some(finding) = finding else {
            diagnosis.not_tried(EVERYTHING, "the call does not go wrong, and is neither a launch nor a build");
            return Ok(Vec::new());
        };
        let mut cursor = SeekIndex::open(self.trace).seek(index)?;
        cursor.advance_to(index)?;
        limits::compare(&call, cursor.state(), self.trace, self.runner, Some(finding), diagnosis);
        let mut launches: Vec<_> = finding.suspects.iter().filter(|it| it.kernel.is_some()).cloned().collect();
        launches.extend(call.is_launch().then(|| Suspect::from(&call)));
        if launches.is_empty() && finding.verdict == Verdict::Differs && call.download().is_some() {
            launches = first_launches(self.trace, index)?;
        }
        if launches.is_empty() && !diagnosis.has(Cause::DeviceLimit) {
            diagnosis.not_tried(EVERYTHING, "the call is neither a launch nor a build, and leads back to none");
            if matches!(finding.verdict, Verdict::Crash | Verdict::Hang) && finding.seen_in != Some(SeenIn::Recording) {
                diagnosis.never_ran(finding.reason.as_deref().unwrap_or_default());
            }
        }
        Ok(launches)
    }

    /// Runs a launch or a build alone, then makes the experiments that its outcome calls for.
    fn examine(&self, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        let isolated = isolated::isolate(self.trace, diagnosis.subject.call)?;
        let alone = isolated.to_trace(self.trace, "trimmed for an experiment")?;
        let started = std::time::Instant::now();
        let renumbered = run::renumbered(self.runner, &isolated);
        let outcome = run::bisect(&alone, &renumbered, Scope::default(), &mut |_| {})?;
        let own = isolated.chosen.last().copied().unwrap_or_default();
        let finding = outcome.preferred();
        let at = finding.map_or(own, |finding| (finding.call.0 as usize).min(own));
        let call = &isolated.calls[at];
        limits::compare(
            call,
            &isolated::state_after(&isolated.calls[..at]),
            self.trace,
            self.runner,
            finding,
            diagnosis,
        );
        if call.is_build() {
            builds::read_log(finding, &alone, &renumbered, diagnosis)?;
        }
        if !isolated.calls[own].is_launch() {
            return Ok(());
        }
        let specimen = match IsolatedLaunch::new(self.trace, &isolated, &self.runner.settings) {
            Err(Error::Unfit(reason)) => {
                diagnosis.not_tried(EVERYTHING, reason);
                return Ok(());
            }
            specimen => specimen?.suppressing(self.runner.suppressions()).measured_on(self.runner),
        };
        let oclgrind = self.oclgrind.get_or_init(|| Oclgrind::find(&self.runner.settings)).as_ref();
        let (trace, runner, budget, alone_took) = (self.trace, self.runner, self.budget, started.elapsed());
        launch::Case { trace, specimen: &specimen, runner, oclgrind, budget, finding, alone_took }.examine(diagnosis)
    }
}

/// The first launch of each kernel before a call. Kernels of one name, source and options count as one.
fn first_launches(trace: &Trace, before: CallIndex) -> Result<Vec<Suspect>, Damage> {
    let (mut cursor, mut seen, mut launches) = (Cursor::recorded(trace), FxHashSet::default(), Vec::new());
    while let Some(call) = cursor.next().transpose()?.filter(|call| call.index < before) {
        if let Some(kernel) = cursor.state().kernel_of(&call).filter(|_| call.is_launch() && !call.returned_error()) {
            let parts = kernel.program.sources().into_iter().map(|part| {
                let strings = if let Code::Source(strings) = &part.code { strings.clone() } else { Vec::new() };
                (strings, part.build.as_ref().map(|build| build.options.clone()))
            });
            if seen.insert((kernel.info.name.clone(), parts.collect::<Vec<_>>())) {
                launches.push(Suspect::from(&*call));
            }
        }
    }
    Ok(launches)
}
