//! Runs a program that was made from a trace, with one driver in sight and confined as a worker is.

use super::process::{command, config, layers, spec_for, writable};
use super::{Runner, sent_folder};
use crate::platform::{self, Channel, Process, Start, Stream};
use crate::protocol::{self, WorkerMessage};
use crate::remote::{self, requests::Request};
use crate::{Error, heartbeat::Heartbeat, interruption};
use clreplay_format::{Ending, Text};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How much of the end of a program's output is kept.
const MAX_OUTPUT: u64 = 16 << 10;

impl Runner {
    /// Runs an exported program in its folder, which it may read but not write. Its one argument is this device's index.
    /// For a device on another machine, the folder is sent there.
    ///
    /// Gives how it ended, or `None` if it ran out of time, and the end of its output.
    pub fn run_exported(&self, program: &Path, timeout: Duration) -> Result<(Option<ExitStatus>, Text), Error> {
        let text = |path: &Path| Text::from(path.as_os_str().as_encoded_bytes());
        let folder = program.parent().unwrap_or(program);
        if let Some((host, spec)) = self.target.host().and_then(|host| Some((host, spec_for(self, host)?))) {
            let name = text(program.file_name().unwrap_or_default().as_ref());
            let mut stream = host.open(&Request::Exported(spec.into(), name, timeout));
            host.exchanged(sent_folder::send(&stream, folder))?;
            let (ending, output): (Option<Ending>, _) = host.answer(&mut stream)?;
            return Ok((ending.map(platform::exit_status), output));
        }
        let mut config = config(self, None, None);
        config.readable.push(text(folder));
        config.program = Some((text(program), self.slot_in_loader(self.settings.sandbox)?));

        let (mut command, output) = (command(self)?, tempfile::tempfile_in(self.scratch())?);
        command.current_dir(folder);
        // The program leaves layers to its loader.
        let layers = std::env::join_paths(layers()).map_err(io::Error::other)?;
        command.envs((!layers.is_empty()).then_some(("OPENCL_LAYERS", layers)));
        let ((channel, far_end), page) = (Channel::pair()?, tempfile::tempfile_in(self.scratch())?);
        Heartbeat::on(&page)?;
        let (streams, files) = (streams_to(&output)?, far_end.iter().chain([&page]).collect());
        let child = Process::start(command, Start { streams, files, on_terminal: false, writable: writable(self) })?;
        drop(far_end);
        _ = protocol::send(&channel, &config);

        let ended = wait_for_output(child, output, timeout)?;
        // The channel holds a message only if the worker could not become the program.
        channel.stop_receiving()?;
        match protocol::receive_message(&mut BufReader::new(channel)) {
            Ok(WorkerMessage::Failed(reason)) => Err(Error::Worker(reason)),
            _ => Ok(ended),
        }
    }

    /// On a host: the same for the program of this name, whose folder the stream brings.
    pub(crate) fn run_sent_program(
        &self,
        stream: &mut remote::Stream,
        name: &[u8],
        timeout: Duration,
    ) -> Result<(Option<Ending>, Text), Error> {
        let folder = tempfile::Builder::new().prefix("clreplay-").tempdir()?;
        sent_folder::receive(stream, folder.path())?;
        let (status, output) = self.run_exported(&folder.path().join(platform::path(name)), timeout)?;
        let ending = |it| platform::signal_of(it).map_or(Ending::Exit(it.code().unwrap_or_default()), Ending::Signal);
        Ok((status.map(ending), output))
    }
}

/// No input, and all output to this file.
pub(super) fn streams_to(output: &File) -> io::Result<[Stream; 3]> {
    Ok([Stream::Null, Stream::File(output.try_clone()?), Stream::File(output.try_clone()?)])
}

/// Gives how a program ended, or `None` if it ran out of time, and the end of the file that it wrote to.
pub(super) fn wait_for_output(
    mut child: Process,
    mut output: File,
    timeout: Duration,
) -> Result<(Option<ExitStatus>, Text), Error> {
    let (started, is_interrupted) = (Instant::now(), || interruption().load(Ordering::Relaxed));
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < timeout && !is_interrupted() {
        std::thread::sleep(POLL_INTERVAL);
    }
    let status = child.try_wait();
    drop(child);
    if is_interrupted() {
        return Err(Error::Interrupted);
    }
    let mut said = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(MAX_OUTPUT)))?;
    output.take(MAX_OUTPUT).read_to_end(&mut said)?;
    Ok((status?, Text(said)))
}
