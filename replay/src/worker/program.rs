//! Runs a program that was made from a trace, with one driver in sight and confined as a worker is.

use super::process::{command, config, layers, writable};
use super::{Runner, interruption};
use crate::platform::{Channel, Process, Start, Stream};
use crate::protocol::{self, WorkerMessage};
use crate::{Error, heartbeat::Heartbeat};
use clreplay_format::Text;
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
    ///
    /// Gives how it ended, or `None` if it ran out of time, and the end of its output.
    pub fn run_exported(&self, program: &Path, timeout: Duration) -> Result<(Option<ExitStatus>, Text), Error> {
        let text = |path: &Path| Text::from(path.as_os_str().as_encoded_bytes());
        let (folder, mut config) = (program.parent().unwrap_or(program), config(self, None, None));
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
