//! Finds out whether two devices that both differ from the recording agree with each other.

use super::device_run::runs_alone;
use crate::run::{self, Error, Scope};
use crate::{copy, trim};
use clreplay_format::{Blob, CallIndex, Fact, Trace};
use clreplay_replay::{Event, Job, Mode, Runner, Verdict};
use std::ops::ControlFlow;

/// A trace in which one call has the values that one device gives it, from the inputs that it had in the recording.
pub(super) struct DeviceResults<'a> {
    trace: Trace,
    source: &'a Runner,
    /// The calls of the first trace that it is made of, unless it has them all.
    cut: Option<trim::Trimmed>,
    call: CallIndex,
}

impl<'a> DeviceResults<'a> {
    /// `None` if the call does not differ from the recording when it is run for this.
    pub fn of(trace: &Trace, call: CallIndex, source: &'a Runner) -> Result<Option<Self>, Error> {
        if runs_alone(trace, call) { Self::of_command(trace, call, source) } else { Self::of_read(trace, call, source) }
    }

    fn of_command(trace: &Trace, call: CallIndex, source: &'a Runner) -> Result<Option<Self>, Error> {
        let Ok(cut) = trim::trim(trace, &[call].into()) else { return Ok(None) };
        let (alone, runner) = (cut.to_trace(trace, "trimmed for a matrix")?, run::renumbered(source, &cut));
        if gives_results_of(&alone, &runner)? != Some(false) {
            return Ok(None);
        }
        let (trace, stopped) = run::rerecord(&alone, &runner, &mut |_| ())?;
        let call = CallIndex(cut.chosen.last().copied().unwrap_or_default() as u64);
        Ok(stopped.is_none().then_some(Self { trace, source, cut: Some(cut), call }))
    }

    /// Recording every launch again could take thousands of times the room of a `host` trace, so only the read is replaced.
    fn of_read(trace: &Trace, call: CallIndex, source: &'a Runner) -> Result<Option<Self>, Error> {
        let (job, mut read) = (Job { from: call, until: Some(call), all: true, ..Job::new(Mode::ReadBack) }, None);
        source.run_job(trace, &job, None, &mut |event| {
            if let Event::Memory(observed) = event {
                read = Some(observed.bytes).filter(|_| observed.call == call);
            }
            ControlFlow::Continue(())
        })?;
        let recorded = trace.call(call)?.and_then(|it| it.download().map(|blob| trace.read(blob))).transpose()?;
        let Some((read, _)) = read.zip(recorded).filter(|(read, recorded)| read != recorded) else { return Ok(None) };
        let trace = copy::changed(trace, trace.summary(), |it| {
            for (_, fact) in it.facts.iter_mut().filter(|_| it.index == call) {
                if let Fact::Download(blob) = fact {
                    *blob = Blob::Inline(read.clone());
                }
            }
            Ok(())
        })?;
        Ok(Some(Self { trace, source, cut: None, call }))
    }

    /// Whether another device gives these values too.
    pub fn are_given_by(&self, other: &Runner) -> Result<bool, Error> {
        let other = self.cut.as_ref().map_or_else(|| other.clone(), |cut| run::renumbered(other, cut));
        // A device must not measure its own allowance, and the simulator is too slow to measure another's.
        let other = if self.source.target.is_oclgrind() { other } else { other.measuring_on(self.source) };
        let outcome = run::bisect_all(&self.trace, &other, Some(self.call), &mut |_| ())?;
        let is_unstable = outcome.unstable.iter().any(|note| note.call == Some(self.call));
        let is_compared = outcome.compared_memory && !outcome.unverified.contains(&self.call) && !is_unstable;
        let is_earlier = |call| call < self.call && self.cut.is_none() && runs_alone(&self.trace, call);
        Ok(is_compared && outcome.findings.iter().all(|it| it.handled || is_earlier(it.call)))
    }
}

/// Whether a device gives a trace's values; `None` if it fails, varies or cannot be compared.
pub(crate) fn gives_results_of(trace: &Trace, runner: &Runner) -> Result<Option<bool>, Error> {
    let outcome = run::bisect(trace, runner, Scope::default(), &mut |_| ())?;
    Ok(match outcome.unhandled() {
        Some(found) => (found.verdict == Verdict::Differs && found.varies != Some(true)).then_some(false),
        None => (outcome.compared_memory && !outcome.is_lacking()).then_some(true),
    })
}

/// Whether a layer or an edit applies to every device. Unless one of them still gives the recorded results, that may be
/// all that they agree on.
pub(crate) fn shares_a_change(runner: &Runner) -> bool {
    runner.target.has_layers() || !runner.settings.edits.is_empty() || !runner.settings.build_options.is_empty()
}
