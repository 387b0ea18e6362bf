//! Runs one timed pass in a worker.

use super::process::WorkerProcess;
use super::received::Received;
use super::supervise::unexpected_request;
use super::{JobEnd, Runner};
use crate::protocol::WorkerMessage;
use crate::timing::{Report, Timing};
use crate::{Error, Event, Job, Mode};
use clreplay_format::Trace;

impl Runner {
    /// Plays a trace up to its first failure, and times it. Nothing is compared.
    pub fn run_timed(
        &self,
        trace: &Trace,
        timing: Timing,
        on_event: &mut dyn FnMut(Event),
        on_report: &mut dyn FnMut(Report),
    ) -> Result<JobEnd, Error> {
        // Where the trace does not hold what new memory held, zeros are what the app most likely found there.
        let (runner, job) = (Self { timing: Some(timing), ..self.clone() }, Job { fill: 0, ..Job::new(Mode::Free) });
        let mut worker = WorkerProcess::start(&runner, Some((trace, &job)), None)?;
        let death = loop {
            match worker.receive()? {
                Received::Event(event) => on_event(event),
                Received::Message(WorkerMessage::Timed(report)) => on_report(report),
                Received::Message(WorkerMessage::Done) => break None,
                Received::Message(_) => return Err(unexpected_request()),
                Received::Death(death) => break Some(runner.finding_of(trace, &job, &worker, death)?),
            }
        };
        Ok(JobEnd { tally: worker.heartbeat.counts(), death })
    }
}
