//! The parent's side of the worker that reruns commands with noise.

use super::Runner;
use super::process::{Heard, Process};
use crate::job::Message;
use crate::rerun::{Reply, Request, RerunTarget};
use crate::{Error, Event, Job, Mode, ObservedBytes};
use clreplay_compare::{Rerun, Unmeasured, Variation};
use clreplay_format::{CallIndex, Device, Trace};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// Noise can keep a loop from ending. A run counts as hung after this long, plus a few times what the last took.
const LEAST_TIMEOUT: Duration = Duration::from_secs(10);

/// How many bytes of later reads one pass over a trace keeps.
const MOST_READ_AHEAD: u64 = 32 << 20;

/// Where in a file the bytes of each read are, and how many.
type Places = FxHashMap<CallIndex, (u64, usize)>;

/// What passes over a trace have read back. One pass with each variation serves all the reads in its range of calls.
struct Passes {
    calls: RangeInclusive<CallIndex>,
    file: File,
    /// How each pass ended, and what it read.
    done: FxHashMap<Variation, (Reply, Places)>,
}

/// Reruns the commands of one trace with noise. Its worker starts with the first rerun, and is replaced if it dies.
pub struct NoiseRunner {
    runner: Runner,
    judged: Device,
    worker: Option<Process>,
    /// The last command that this worker ran with noise, whether subnormal numbers varied, and how long that took.
    last: Option<(CallIndex, bool, Duration)>,
    passes: Option<Passes>,
}

impl Runner {
    /// For measuring how far a trace's results on this device may differ. It runs on the reference, if there is one.
    pub fn noise_runner(&self) -> NoiseRunner {
        let runner = self.reference.as_deref().unwrap_or(self).clone();
        NoiseRunner { runner, judged: self.target.device.clone(), worker: None, last: None, passes: None }
    }
}

fn failed(why: impl ToString) -> Unmeasured {
    Unmeasured::Failed(why.to_string())
}

impl NoiseRunner {
    /// One rerun. The trace, and the number of its exact reads, must be the same each time.
    pub fn run(&mut self, trace: &Trace, results: &RerunTarget, variation: Variation) -> Result<Rerun, Unmeasured> {
        match *results {
            RerunTarget::ReadBack { call, exact_reads } => {
                self.read_back(trace, call, exact_reads, variation).map_err(failed)?
            }
            RerunTarget::Memory(until, _) | RerunTarget::Printed(until) => {
                let mut arrays = Vec::new();
                let request = Request { results: results.clone(), until, variation };
                let basis = self.ask(trace, &request, &mut |seen| arrays.push(seen.bytes))?;
                Ok(Rerun { arrays, basis })
            }
        }
    }

    fn read_back(
        &mut self,
        trace: &Trace,
        call: CallIndex,
        exact_reads: u64,
        variation: Variation,
    ) -> io::Result<Result<Rerun, Unmeasured>> {
        let mut passes = match self.passes.take().filter(|passes| passes.calls.contains(&call)) {
            Some(passes) => passes,
            None => Passes {
                calls: call..=Self::read_ahead(trace, call),
                file: tempfile::tempfile()?,
                done: FxHashMap::default(),
            },
        };
        if !passes.done.contains_key(&variation) {
            let (mut places, mut written) = (FxHashMap::default(), Ok(()));
            let results = RerunTarget::ReadBack { call: *passes.calls.start(), exact_reads };
            let reply = self.ask(trace, &Request { results, until: *passes.calls.end(), variation }, &mut |seen| {
                let stored = passes.file.seek(SeekFrom::End(0)).and_then(|at| {
                    places.insert(seen.call, (at, seen.bytes.len()));
                    passes.file.write_all(&seen.bytes)
                });
                written = std::mem::replace(&mut written, Ok(())).and(stored);
            });
            written?;
            passes.done.insert(variation, (reply, places));
        }
        let Passes { file, done, .. } = self.passes.insert(passes);
        let (basis, (at, len)) = match (&done[&variation].0, done[&variation].1.get(&call)) {
            (Ok(basis), Some(place)) => (basis.clone(), *place),
            (Ok(_), None) => return Ok(Err(failed("a run with noise did not get as far"))),
            (Err(unmeasured), _) => return Ok(Err(unmeasured.clone())),
        };
        let mut bytes = vec![0; len];
        file.seek(SeekFrom::Start(at)).and_then(|_| file.read_exact(&mut bytes))?;
        Ok(Ok(Rerun { arrays: vec![bytes], basis }))
    }

    /// The last read that a pass for this one goes on to. Passes that double in length cost little more than the last.
    fn read_ahead(trace: &Trace, call: CallIndex) -> CallIndex {
        let later = trace.calls(call).take(call.0.saturating_add(1) as usize).map_while(Result::ok);
        let reads = later.filter_map(|call| Some((call.index, call.download()?.len())));
        let kept = reads.scan(0u64, |bytes, (index, len)| {
            *bytes = bytes.saturating_add(len);
            (*bytes <= MOST_READ_AHEAD).then_some(index)
        });
        kept.last().unwrap_or(call)
    }

    fn ask(&mut self, trace: &Trace, request: &Request, see: &mut dyn FnMut(ObservedBytes)) -> Reply {
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => self.runner.start_with(trace, &Job::new(Mode::ReadBack), Some(&self.judged)).map_err(failed)?,
        };
        // The first run of a command includes its build.
        let (started, near_zero, usual) = (Instant::now(), request.variation.near_zero, self.runner.settings.timeout);
        let took = self.last.take().filter(|last| (last.0, last.1) == (request.until, near_zero)).map(|last| last.2);
        worker.set_timeout(took.map_or(usual.max(LEAST_TIMEOUT), |took| LEAST_TIMEOUT + 8 * took));
        worker.request(request);
        loop {
            match worker.listen().map_err(|error: Error| failed(error))? {
                Heard::Message(Message::Event(Event::Memory(seen), _)) => see(seen),
                Heard::Message(Message::Reran(reply)) => {
                    (self.worker, self.last) = (Some(worker), Some((request.until, near_zero, started.elapsed())));
                    return reply;
                }
                Heard::Message(Message::Done) => return Err(failed("the worker for reruns ended")),
                Heard::Message(_) => {}
                Heard::Death(death) => return Err(failed(format_args!("in a rerun with noise the driver {death}"))),
            }
        }
    }
}
