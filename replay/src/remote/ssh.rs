//! Runs the user's `ssh`, with `sh` at its far end.

use super::connection::POLL_INTERVAL;
use crate::platform::{Process, Start, Stream};
use clreplay_format::Text;
use std::env::{self, consts::EXE_SUFFIX};
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// How long `ssh` gets to end by itself, which it does once the host has cleared up; and again after it is told to.
const EXIT_TIME: Duration = Duration::from_secs(2);
const MAX_LINE: u64 = 4096;

/// It is ended when this is dropped, and never outlives this process.
pub(super) struct Ssh {
    process: Process,
    /// It closes once all that `ssh` has said was passed on.
    said_all: Receiver<()>,
    /// A process ends with the thread that started it, so that thread waits until this closes.
    _keeps_thread: Sender<()>,
}

impl Ssh {
    /// Gives the shell's input and output too. `say` gets each line of standard error at once, since it may tell the
    /// user how to log in. `ssh` asks for passwords on the terminal itself.
    pub fn start(host: &str, say: impl Fn(Text) + Send + 'static) -> io::Result<(Self, PipeWriter, PipeReader)> {
        let folders = env::var_os("PATH").unwrap_or_default();
        let mut programs = env::split_paths(&folders).map(|folder| folder.join(format!("ssh{EXE_SUFFIX}")));
        let missing = || io::Error::other("there is no `ssh` on the PATH; install OpenSSH's client");
        let mut command = Command::new(programs.find(|program| program.is_file()).ok_or_else(missing)?);
        // Every login shell reads this command alike. The name is never an option, and reaches no shell of ours.
        command.args(["-T", "-o", "RemoteCommand=none", "--", host, "exec sh"]);

        let ((its_input, input), (output, its_output), (errors, its_errors)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let streams = [Stream::Reader(its_input), Stream::Writer(its_output), Stream::Writer(its_errors)];
        let ((started, process), (saying, said_all)) = (mpsc::channel(), mpsc::channel());
        let (_keeps_thread, kept) = mpsc::channel();
        thread::spawn(move || {
            let start = Start { streams, files: Vec::new(), on_terminal: true, writable: None };
            _ = started.send(Process::start(command, start));
            let mut errors = BufReader::new(errors);
            std::iter::from_fn(|| read_line(&mut errors)).filter(|line| !line.is_empty()).for_each(say);
            drop(saying);
            _ = kept.recv();
        });
        let process = process.recv().map_err(io::Error::other)??;
        Ok((Self { process, said_all, _keeps_thread }, input, output))
    }

    /// Waits a little for the last lines of an `ssh` that is ending, which say why.
    pub fn await_last_lines(&self) {
        _ = self.said_all.recv_timeout(EXIT_TIME / 4);
    }

    fn ends_soon(&mut self) -> bool {
        let start = Instant::now();
        while matches!(self.process.try_wait(), Ok(None)) {
            if start.elapsed() > EXIT_TIME {
                return false;
            }
            thread::sleep(POLL_INTERVAL / 10);
        }
        true
    }
}

impl Drop for Ssh {
    /// An `ssh` that is killed outright leaves its `ProxyCommand` running, and a password prompt's echo off.
    fn drop(&mut self) {
        if !self.ends_soon() {
            self.process.ask_to_end();
            self.ends_soon();
        }
    }
}

/// The next line without its end, or the next part of a very long one.
pub(super) fn read_line(from: &mut impl BufRead) -> Option<Text> {
    let mut line = Vec::new();
    from.take(MAX_LINE).read_until(b'\n', &mut line).ok().filter(|len| *len > 0)?;
    Some(Text::from(line.trim_ascii_end()))
}
