//! Runs an experiment on its device, and collects the result of each run.

use super::experiment::{Area, Experiment, ExperimentTrace, PlacedRegion, RunInput};
use super::{Error, RegionBytes};
use clreplay_format::{Moment, ObjectId};
use clreplay_model::reasons::Untried;
use clreplay_model::{Note, Reason};
use clreplay_replay::{Event, Finding, Job, Mode, ObservedBytes, SeenIn, Verdict};
use std::ops::ControlFlow;
use std::rc::Rc;

/// Sees each event, and can give a reason to stop.
type RunWatcher<'a> = &'a mut dyn FnMut(&Event) -> Option<Untried>;

/// Bytes that a worker sent, with their owner and offset.
type WorkerBytes = (ObjectId, u64, Vec<u8>);

#[derive(Clone)]
pub(crate) enum RunResult {
    /// The regions after the launch, and its writes to guard zones: each a region, with the first and last byte
    /// counted from the region's start.
    Finished(RegionBytes, Vec<(usize, i64, i64)>),
    /// The launch failed, crashed or hung.
    Failed(Verdict, Reason),
    /// The launch was not reached, or was stopped.
    NotRun(Reason),
}

impl RunResult {
    pub fn memory(&self) -> Option<&RegionBytes> {
        if let Self::Finished(memory, _) = self { Some(memory) } else { None }
    }

    /// Why the run did not finish.
    pub fn failure(&self) -> Option<Reason> {
        if let Self::Failed(_, reason) | Self::NotRun(reason) = self { Some(reason.clone()) } else { None }
    }
}

/// Whether a finding shows on this device, and not only in the recording.
pub(crate) fn is_seen_here(finding: &Finding) -> bool {
    finding.seen_in != Some(SeenIn::Recording)
}

/// What went wrong in a finding, with the first error of its log.
pub(crate) fn failure_reason(finding @ Finding { reason, reason_code, log, .. }: &Finding) -> Reason {
    let mut reason = match reason.clone() {
        Some(reason) => Reason::from(Note { call: None, reason, code: reason_code.clone().unwrap_or_default() }),
        None => finding.status_note().into(),
    };
    let error = log.as_ref().and_then(|log| crate::logs::errors(log).next());
    reason.sentence.extend(error.map(|error| format!(" ({})", error.trim())));
    reason
}

impl Experiment<'_> {
    /// One run from the recorded memory.
    pub fn run_once(&self) -> Result<RunResult, Error> {
        Ok(self.run(&[RunInput::Recorded])?.remove(0))
    }

    /// One run for each input.
    pub fn run(&self, inputs: &[RunInput]) -> Result<Vec<RunResult>, Error> {
        self.run_watched(inputs, &mut |_| None)
    }

    /// The same, with a watcher. A worker that dies is replaced, but nothing is run after a hang.
    pub fn run_watched(&self, inputs: &[RunInput], watcher: RunWatcher) -> Result<Vec<RunResult>, Error> {
        let mut results = Vec::new();
        while results.len() < inputs.len() {
            self.run_worker(inputs, &mut results, watcher)?;
            match results.last().cloned() {
                Some(not_run @ RunResult::NotRun(_)) => results.resize(inputs.len(), not_run),
                Some(RunResult::Failed(Verdict::Hang, _)) => {
                    results.resize(inputs.len(), RunResult::NotRun(Untried::AfterHang.into()))
                }
                _ => {}
            }
        }
        Ok(results)
    }

    /// Gives one worker the inputs that have no result yet. Adds the results up to the run at which it stops.
    fn run_worker(&self, inputs: &[RunInput], results: &mut Vec<RunResult>, watcher: RunWatcher) -> Result<(), Error> {
        let first = results.len();
        let ExperimentTrace { trace, regions, runs } = ExperimentTrace::new(self, &inputs[first..])?;
        let mut runner = self.runner.clone();
        runner.settings.build_options = self.kept_options(&runner.settings.build_options);
        let (mut sent, mut finding, mut stop) = (Vec::new(), None, None);
        // A run's bytes are all there once a later run sends some, or the worker has ended.
        let mut finish_runs_before = |call: Option<_>, sent: &mut Vec<_>| {
            while runs.get(results.len() - first).is_some_and(|run| call.is_none_or(|call| call > run.last)) {
                results.push(self.assemble(&regions, inputs[results.len()], &std::mem::take(sent), results));
            }
            runs.get(results.len() - first)
        };
        let end = runner.run_job(&trace, &Job::new(Mode::Observe), None, &mut |event| {
            stop = watcher(&event).map(Reason::from);
            match event {
                Event::Memory(ObservedBytes { call, place, bytes }) => {
                    let run = finish_runs_before(Some(call), &mut sent);
                    let after = place.filter(|it| it.2 == Moment::After && run.is_some_and(|run| run.launch == call));
                    let read = run.and_then(|run| run.reads.iter().find(|read| read.0 == call));
                    let place = after.map(|it| (it.0, it.1)).or(read.map(|read| (read.1, read.2)));
                    sent.extend(place.map(|(owner, offset)| (owner, offset, bytes)));
                }
                Event::Finding(found) => finding = Some(*found),
                Event::Lacking(note) => stop = Some(note.into()),
                _ => {}
            }
            if stop.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let unfinished = stop.map(RunResult::NotRun).or_else(|| {
            let finding = end.death.or(finding);
            let run = finish_runs_before(finding.as_ref().map(|finding| finding.call), &mut sent)?;
            finding.map(|finding| match finding.call >= run.launch && finding.verdict.is_finding() {
                true => RunResult::Failed(finding.verdict, failure_reason(&finding)),
                false => RunResult::NotRun(failure_reason(&finding)),
            })
        });
        results.extend(unfinished);
        Ok(())
    }

    /// Puts a run's bytes together. To save memory, a region that equals its input or an earlier result shares those.
    fn assemble(
        &self,
        regions: &[PlacedRegion],
        input: RunInput,
        sent: &[WorkerBytes],
        earlier: &[RunResult],
    ) -> RunResult {
        let (mut memory, mut guard_writes) = (Vec::new(), Vec::new());
        for (region, (placed, before)) in regions.iter().zip(&self.launch.before).enumerate() {
            let (guard, fill) = (placed.guard as usize, input.fill(Area::GuardZones, region).unwrap_or(0));
            let mut bytes = vec![fill; before.len() + 2 * guard];
            for (_, offset, part) in sent.iter().filter(|sent| sent.0 == placed.owner) {
                let start = offset.checked_sub(placed.start).map(|start| start as usize);
                if let Some(target) = start.and_then(|start| bytes.get_mut(start..start.checked_add(part.len())?)) {
                    target.copy_from_slice(part);
                }
            }
            // Comparing whole zones first is much faster than the search.
            for start in [0, guard + before.len()].into_iter().filter(|at| bytes[*at..][..guard] != vec![fill; guard]) {
                let (zone, is_changed) = (&bytes[start..][..guard], |byte: &u8| *byte != fill);
                let ends = [zone.iter().position(is_changed), zone.iter().rposition(is_changed)];
                let [first, last] = ends.map(|at| (start + at.unwrap_or(0)) as i64 - guard as i64);
                guard_writes.push((region, first, last));
            }
            let inside = &bytes[guard..][..before.len()];
            let known = earlier.iter().filter_map(RunResult::memory).map(|memory| &memory[region]);
            let same = known.chain([before]).rfind(|known| ***known == *inside);
            memory.push(same.cloned().unwrap_or_else(|| Rc::new(inside.to_vec())));
        }
        RunResult::Finished(memory, guard_writes)
    }
}
