//! The parent's side of the worker that reruns commands with noise.

use super::Runner;
use super::process::{Received, WorkerProcess};
use crate::job::{Event, Job, Mode, ObservedBytes, RerunTarget};
use crate::protocol::{self, RerunEnd, RerunRequest, WorkerMessage};
use clreplay_compare::{Rerun, Unmeasured, Variation};
use clreplay_format::{Blob, CallIndex, Device, Moment, Trace};
use clreplay_model::samples;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// Noise can keep a loop from ending. A run counts as hung after this long, plus a few times what the last took.
const MIN_TIMEOUT: Duration = Duration::from_secs(10);

/// How many bytes of later reads one pass over a trace keeps.
const MAX_READ_AHEAD: u64 = 32 << 20;

/// Where in a file the bytes of each read are, and how many.
type ReadOffsets = FxHashMap<CallIndex, (u64, usize)>;

/// What passes over a trace have read back. One pass with each variation serves all the reads in its range of calls.
struct ReadCache {
    calls: RangeInclusive<CallIndex>,
    file: File,
    /// How each pass ended, and what it read.
    passes: FxHashMap<Variation, (RerunEnd, ReadOffsets)>,
}

/// Reruns the commands of one trace with noise. Its worker starts with the first rerun, and is replaced if it dies.
pub struct NoiseRunner {
    pub(super) runner: Runner,
    pub(super) verified: Device,
    worker: Option<WorkerProcess>,
    /// The last command that this worker ran with noise, whether subnormal numbers varied, and how long that took.
    last: Option<(CallIndex, bool, Duration)>,
    reads: Option<ReadCache>,
}

impl Runner {
    /// For measuring how far a trace's results on this device may differ. It runs on the reference, if there is one.
    pub fn noise_runner(&self) -> NoiseRunner {
        let mut runner = self.reference.as_deref().unwrap_or(self).clone();
        runner.debugger = None;
        NoiseRunner { runner, verified: self.target.device.clone(), worker: None, last: None, reads: None }
    }
}

fn failed(why: impl ToString) -> Unmeasured {
    Unmeasured::Failed(why.to_string())
}

impl NoiseRunner {
    /// One rerun. The trace, and the number of its exact reads, must be the same each time.
    pub fn run(&mut self, trace: &Trace, target: &RerunTarget, variation: Variation) -> Result<Rerun, Unmeasured> {
        match *target {
            RerunTarget::ReadBack { call, exact_reads } => self.read_back(trace, call, exact_reads, variation),
            RerunTarget::Memory(until, _) | RerunTarget::Printed(until) => {
                let (request, mut arrays) = (RerunRequest { target: target.clone(), until, variation }, Vec::new());
                let basis = self.request(trace, &request, &mut |result| arrays.push(result.bytes))?;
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
    ) -> Result<Rerun, Unmeasured> {
        let mut reads = match self.reads.take().filter(|reads| reads.calls.contains(&call)) {
            Some(reads) => reads,
            None => {
                let file = tempfile::tempfile().map_err(failed)?;
                ReadCache { calls: call..=read_ahead(trace, call), file, passes: FxHashMap::default() }
            }
        };
        if !reads.passes.contains_key(&variation) {
            let (mut offsets, mut error) = (ReadOffsets::default(), None);
            let target = RerunTarget::ReadBack { call: *reads.calls.start(), exact_reads };
            let end =
                self.request(trace, &RerunRequest { target, until: *reads.calls.end(), variation }, &mut |read| {
                    let at =
                        reads.file.seek(SeekFrom::End(0)).and_then(|at| reads.file.write_all(&read.bytes).map(|()| at));
                    offsets.extend(at.map_err(|it| error = Some(it)).map(|at| (read.call, (at, read.bytes.len()))));
                });
            error.map_or(Ok(()), |error| Err(failed(error)))?;
            reads.passes.insert(variation, (end, offsets));
        }
        let ReadCache { file, passes, .. } = self.reads.insert(reads);
        let basis = passes[&variation].0.clone()?;
        let (at, len) =
            *passes[&variation].1.get(&call).ok_or_else(|| failed("a run with noise ended before this read"))?;
        let mut bytes = vec![0; len];
        file.seek(SeekFrom::Start(at)).and_then(|_| file.read_exact(&mut bytes)).map_err(failed)?;
        Ok(Rerun { arrays: vec![bytes], basis })
    }

    fn request(&mut self, trace: &Trace, request: &RerunRequest, on_result: &mut dyn FnMut(ObservedBytes)) -> RerunEnd {
        let start =
            || WorkerProcess::start(&self.runner, Some((trace, &Job::new(Mode::ReadBack))), Some(&self.verified));
        let mut worker = self.worker.take().map_or_else(start, Ok).map_err(failed)?;
        // The first run of a command includes its build.
        let (started, near_zero, usual) = (Instant::now(), request.variation.near_zero, self.runner.settings.timeout);
        let took = self.last.take().filter(|last| (last.0, last.1) == (request.until, near_zero)).map(|last| last.2);
        worker.timeout = Some(took.map_or(usual.max(MIN_TIMEOUT), |took| MIN_TIMEOUT + 8 * took));
        _ = protocol::send(worker.input(), request);
        loop {
            match worker.receive().map_err(failed)? {
                Received::Event(Event::Memory(result)) => on_result(result),
                Received::Message(WorkerMessage::RerunEnded(end)) => {
                    (self.worker, self.last) = (Some(worker), Some((request.until, near_zero, started.elapsed())));
                    return end;
                }
                Received::Message(WorkerMessage::Done) => {
                    return Err(failed("the worker that reruns kernels with noise stopped early"));
                }
                Received::Death(death) => return Err(failed(format_args!("{} in a rerun with noise", death.reason))),
                _ => {}
            }
        }
    }
}

/// The last read that a pass for this one goes on to. Passes that double in length cost little more than the last.
fn read_ahead(trace: &Trace, call: CallIndex) -> CallIndex {
    let later = trace.calls(call).take(call.0.saturating_add(1) as usize).map_while(Result::ok);
    let reads = later.filter_map(|call| {
        let is_given = |owner| call.snapshots().any(|it| it.object == owner && it.moment == Moment::Given);
        let shared = call.snapshots().filter(|it| it.moment == Moment::After && is_given(it.object));
        let inputs = samples::inputs(&call).filter(|_| samples::is_sampled(trace));
        let blobs = call.download().into_iter().chain(shared.chain(inputs).map(|snapshot| &snapshot.data));
        Some((call.index, blobs.map(Blob::len).reduce(u64::saturating_add)?))
    });
    let kept = reads.scan(0u64, |bytes, (index, len)| {
        *bytes = bytes.saturating_add(len);
        (*bytes <= MAX_READ_AHEAD).then_some(index)
    });
    kept.last().unwrap_or(call)
}
