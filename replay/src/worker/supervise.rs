//! Runs one job in a worker: passes its events on, answers its requests, and makes a finding of its death.

use super::Runner;
use super::noise::NoiseRunner;
use super::process::{WorkerProcess, spec_for};
use super::received::{DriverDeath, Received};
use crate::heartbeat::Counter;
use crate::job::{Event, Job, Mode};
use crate::protocol::{self, WorkerMessage};
use crate::remote::requests::ExtraSpecs;
use crate::{Error, Finding, Host, JobCounts, SeenIn, Verdict, interruption, recorded_failure};
use clreplay_compare::{Basis, Rerun, Unmeasured};
use clreplay_format::{CallIndex, Trace, is_fault, signal_name};
use clreplay_model::reasons::Unverified;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering;

/// How a job ended.
#[derive(Clone, Debug, Default)]
pub struct JobEnd {
    /// How much was done.
    pub tally: JobCounts,
    /// The crash or hang that ended the worker, if one did. It is `incomplete` if no call of the trace caused it.
    pub death: Option<Finding>,
}

/// The other runs whose results a verifying worker can ask for. Each starts when it is first needed.
pub struct ExtraWorkers {
    /// The same job again.
    pub repeated: ReadBackRunner,
    /// The job with zeros in new memory.
    pub zero_filled: ReadBackRunner,
    /// The job with unoptimised programs.
    pub unoptimised: ReadBackRunner,
    /// Reruns with noise.
    pub noise: NoiseRunner,
}

/// Tells what the app reads back in another run. Its worker waits at the last read that was asked for, so all the
/// requests of a job cost one run.
pub struct ReadBackRunner {
    unstarted: Option<(Runner, Job)>,
    worker: Option<WorkerProcess>,
    /// The last answer. It is asked for again for each input of a sample.
    last: Option<(CallIndex, Vec<u8>)>,
}

impl ReadBackRunner {
    /// For a run of the same calls as `job`.
    pub fn new(runner: Runner, job: Job) -> Self {
        Self { unstarted: Some((runner, Job { mode: Mode::ReadBack, all: true, ..job })), worker: None, last: None }
    }

    /// The bytes of a later read; no array if the worker ends first.
    pub(super) fn answer(&mut self, trace: &Trace, call: CallIndex) -> Result<Rerun, Error> {
        if let Some((runner, job)) = self.unstarted.take() {
            self.worker = Some(WorkerProcess::start(&runner, Some((trace, &job)), None)?);
        }
        self.last.take_if(|(answered, _)| *answered != call);
        while let Some(worker) = self.worker.as_mut().filter(|_| self.last.is_none()) {
            match worker.receive()? {
                Received::Event(Event::Memory(read)) if read.call == call => self.last = Some((call, read.bytes)),
                Received::Event(_) => {}
                _ => self.worker = None,
            }
        }
        Ok(Rerun { arrays: self.last.iter().map(|(_, bytes)| bytes.clone()).collect(), basis: Basis::default() })
    }
}

impl Runner {
    /// Runs a job, and hands each event to `on_event`, which may end the job early. Progress comes several times a
    /// second. A job that compares needs `extra` workers.
    pub fn run_job(
        &self,
        trace: &Trace,
        job: &Job,
        mut extra: Option<ExtraWorkers>,
        on_event: &mut dyn FnMut(Event) -> ControlFlow<()>,
    ) -> Result<JobEnd, Error> {
        let on_host = |host: &Host| extra.as_ref().map(|extra| extra.specs_for(self, host)).unwrap_or_default();
        let mut worker = WorkerProcess::start_with(self, Some((trace, job)), None, on_host)?;
        let death = loop {
            match (worker.receive()?, &mut extra) {
                (Received::Event(event), _) => {
                    if on_event(event).is_break() {
                        break None;
                    }
                }
                (Received::Message(WorkerMessage::Done), _) => break None,
                (Received::Message(request), Some(extra)) => {
                    let answer = extra.answer(trace, request)?;
                    if interruption().load(Ordering::Relaxed) && self.debugger.is_none() {
                        return Err(Error::Interrupted);
                    }
                    _ = protocol::send_answer(worker.input(), &answer);
                }
                (Received::Message(_), None) => return Err(unexpected_request()),
                (Received::Death(death), _) => break Some(self.finding_of(trace, job, &worker, death)?),
            }
        };
        Ok(JobEnd { tally: worker.heartbeat.counts(), death })
    }

    pub(super) fn finding_of(
        &self,
        trace: &Trace,
        job: &Job,
        worker: &WorkerProcess,
        death: DriverDeath,
    ) -> Result<Finding, Error> {
        let DriverDeath { verdict, signal, reason } = death;
        let Some(call) = worker.heartbeat.call().and_then(|index| trace.calls(index).next()?.ok()) else {
            return Err(Error::Worker(format!("{reason} before the first call{}", worker.indented_stderr())));
        };
        if let Some(signal) = signal.filter(|signal| !is_fault(*signal)).map(signal_name) {
            let at = call.index;
            return Err(Error::Worker(format!(
                "the worker was killed by {signal} at call {at}; memory may have run out"
            )));
        }
        if self.dies_by_own_transfer(trace, job, worker)? {
            let reason = Unverified::OwnTransferDied(reason.to_string());
            return Ok(Finding::new(Verdict::Incomplete, &call).with_reason(reason));
        }
        let recorded = recorded_failure(&call, trace.summary(), self.settings.timeout);
        Ok(Finding {
            seen_in: Some(if recorded.is_some_and(|it| it.verdict == verdict) { SeenIn::Both } else { SeenIn::Replay }),
            launch: call.is_launch().then(|| worker.heartbeat.counts().launches),
            log: Some(worker.stderr()).filter(|lines| !lines.is_empty()),
            ..Finding::new(verdict, &call).with_reason(reason).with_signal(signal)
        })
    }

    /// Whether a worker died in a transfer of its own, through no fault of the app's. On a CPU device, a kernel that
    /// writes out of bounds can kill the next transfer. So if any has run, another worker does the job without them.
    fn dies_by_own_transfer(&self, trace: &Trace, job: &Job, dead: &WorkerProcess) -> Result<bool, Error> {
        let is_in_own_transfer = |worker: &WorkerProcess| worker.heartbeat.get(Counter::OwnTransfers) > 0;
        if !is_in_own_transfer(dead) || dead.heartbeat.counts().launches == 0 || self.debugger.is_some() {
            return Ok(is_in_own_transfer(dead) && self.debugger.is_none());
        }
        let (runner, job) = (
            Self { skips_launches: true, timing: None, ..self.clone() },
            Job { until: dead.heartbeat.call(), ..job.clone() },
        );
        let mut worker = WorkerProcess::start(&runner, Some((trace, &job)), None)?;
        loop {
            match worker.receive()? {
                Received::Event(_) => {}
                Received::Message(_) => return Ok(false),
                Received::Death(_) => return Ok(is_in_own_transfer(&worker)),
            }
        }
    }
}

impl ExtraWorkers {
    fn answer(&mut self, trace: &Trace, request: WorkerMessage) -> Result<Result<Rerun, Unmeasured>, Error> {
        match request {
            WorkerMessage::Rerun(target, variation) => {
                let rerun = self.noise.run(trace, &target, variation);
                // A rerun that fails leaves values without an allowance, which a lost connection must not.
                self.noise.runner.target.host().map_or(Ok(()), Host::check).map(|()| rerun)
            }
            WorkerMessage::ReadBack(call, run) => [&mut self.repeated, &mut self.zero_filled, &mut self.unoptimised]
                [run as usize]
                .answer(trace, call)
                .map(Ok),
            _ => Err(unexpected_request()),
        }
    }

    /// Those that run on the host of the worker that they serve.
    fn specs_for(&self, served: &Runner, host: &Host) -> ExtraSpecs {
        let read_back = |it: &ReadBackRunner| {
            it.unstarted.as_ref().and_then(|(runner, job)| Some((spec_for(runner, host)?, job.clone())))
        };
        ExtraSpecs {
            noise: spec_for(&self.noise.runner, host).filter(|_| self.noise.verified == served.target.device),
            read_backs: [&self.repeated, &self.zero_filled, &self.unoptimised].map(read_back),
        }
    }
}

pub(super) fn unexpected_request() -> Error {
    Error::Worker("a worker sent a request that its job does not allow".into())
}
