//! The host's side of a worker whose command runs on another machine.

use super::process::WorkerProcess;
use super::received::{Received, Relayed};
use super::{ReadBackRunner, Runner};
use crate::protocol::{self, WorkerMessage};
use crate::remote::Stream;
use crate::remote::requests::{ExtraSpecs, Resume, RunnerSpec};
use crate::{Error, platform};
use clreplay_format::{Text, Trace};
use std::sync::Arc;

impl Runner {
    /// The same device and scratch folder, with all else as the other machine has it.
    pub(crate) fn with_spec(self, RunnerSpec { environment, config, .. }: RunnerSpec) -> Self {
        let word = |text: &Text| platform::path(text).as_os_str().to_owned();
        let environment = environment.iter().map(|(name, value)| (word(name), word(value))).collect();
        Self { settings: config.settings.clone(), environment, relayed: Some(Arc::new(config)), ..self }
    }
}

/// Runs a worker until it ends or the stream is closed, and passes on whatever `extra` cannot answer.
pub(crate) fn run_worker(
    stream: &mut Stream,
    trace: &Trace,
    spec: RunnerSpec,
    extra: ExtraSpecs,
    runner_of: &dyn Fn(RunnerSpec) -> Result<Runner, Error>,
) -> Result<(), Error> {
    let (job, reruns_for) = (spec.config.job.clone().map(|(_, job)| job), spec.config.reruns_for.clone());
    let runner = runner_of(spec)?;
    let mut noise = extra.noise.map(runner_of).transpose()?.map(|on| runner.clone().measuring_on(&on).noise_runner());
    let read_back = |(spec, job)| runner_of(spec).map(|runner| ReadBackRunner::new(runner, job));
    let read_backs = extra.read_backs.into_iter().map(|spec| spec.map(read_back).transpose());
    let mut read_backs = read_backs.collect::<Result<Vec<_>, _>>()?;

    let mut worker = WorkerProcess::start(&runner, job.as_ref().map(|job| (trace, job)), reruns_for.as_ref())?;
    let mut is_paused = true;
    while !stream.is_closed() {
        if std::mem::take(&mut is_paused) {
            let Resume { timeout, input } = protocol::receive(stream)?;
            worker.timeout = timeout;
            _ = worker.input().write_all(&protocol::receive_bytes(stream, input)?);
        }
        let received = worker.receive()?;
        let answer = match (&received, &mut noise) {
            (Received::Message(WorkerMessage::Rerun(target, variation)), Some(noise)) => {
                Some(noise.run(trace, target, *variation))
            }
            (Received::Message(WorkerMessage::ReadBack(call, run)), _) => {
                read_backs[*run as usize].as_mut().map(|it| it.answer(trace, *call)).transpose()?.map(Ok)
            }
            _ => None,
        };
        if let Some(answer) = answer {
            _ = protocol::send_answer(worker.input(), &answer);
            continue;
        }
        let relay =
            |death| protocol::send(&*stream, &Ok::<_, String>(Relayed { heartbeat: worker.heartbeat.all(), death }));
        match received {
            Received::Death(death) => return Ok(relay(Some(death))?),
            Received::Event(event) => relay(None).and_then(|()| protocol::send_event(&*stream, event))?,
            Received::Message(message) => {
                relay(None).and_then(|()| protocol::send(&*stream, &message))?;
                is_paused = message.awaits_parent();
                if matches!(message, WorkerMessage::Done) {
                    break;
                }
            }
        }
    }
    Ok(())
}
