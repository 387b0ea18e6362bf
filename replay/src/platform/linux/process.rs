//! Starts and ends processes.

use crate::platform::types::{Activity, Start, Stream};
use clreplay_format::Ending;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

/// A process that is ended, with all that it started, when this is dropped.
pub(crate) struct Process(Child);

impl Process {
    pub fn start(mut command: Command, start: Start) -> io::Result<Self> {
        let [input, output, errors] = start.streams.map(|stream| match stream {
            Stream::Inherited => Stdio::inherit(),
            Stream::Null => Stdio::null(),
            Stream::File(file) => file.into(),
            Stream::Reader(pipe) => pipe.into(),
            Stream::Writer(pipe) => pipe.into(),
        });
        spawn(command.stdin(input).stdout(output).stderr(errors), &start.files, start.on_terminal).map(Self)
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.try_wait()
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait()
    }

    /// Sends it SIGTERM, unless it has ended.
    pub fn ask_to_end(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            // SAFETY: the call takes no pointer. The id is still this process's, since it has not been waited for.
            unsafe { libc::kill(self.0.id() as i32, libc::SIGTERM) };
        }
    }

    pub fn activity(&self) -> Option<Activity> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0.id())).ok()?;
        // After the name come the state and, ten fields later, the times in user and kernel mode. See proc_pid_stat(5).
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        let is_asleep = fields.next()? == "S";
        let processor_time = fields.skip(10).take(2).filter_map(|it| it.parse::<u64>().ok()).sum();
        Some(Activity { is_asleep, processor_time })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end_group(&mut self.0);
    }
}

/// Makes this process another program. It returns only if that fails.
pub(crate) fn replace_process(command: &mut Command) -> io::Error {
    command.exec()
}

/// The signal that ended a process, if one did.
pub fn signal_of(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// The status of a process that ended so.
pub(crate) fn exit_status(ending: Ending) -> ExitStatus {
    ExitStatus::from_raw(match ending {
        Ending::Exit(code) => libc::W_EXITCODE(code & 0xFF, 0),
        Ending::Signal(signal) => libc::W_EXITCODE(0, signal & 0x7F),
    })
}

/// Starts a worker that inherits these files, whose numbers become its last arguments. Unless it is to use the
/// terminal, it gets a session of its own. It never outlives the thread that started it.
fn spawn(command: &mut Command, files: &[&File], on_terminal: bool) -> io::Result<Child> {
    let numbers: Vec<RawFd> = files.iter().map(|file| file.as_raw_fd()).collect();
    command.args(numbers.iter().map(RawFd::to_string));
    let prepare = move || {
        // SAFETY: these calls take no pointer, and are safe between `fork` and `exec`.
        unsafe {
            numbers.iter().for_each(|&number| _ = libc::fcntl(number, libc::F_SETFD, 0));
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if !on_terminal {
                libc::setsid();
            }
        }
        Ok(())
    };
    // SAFETY: `prepare` neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// Has this process killed when its parent ends, whichever process group it is in.
pub(crate) fn end_with_parent() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}

/// Ends a process that leads its group, with all that it started, unless it has ended already.
pub fn end_group(worker: &mut Child) {
    if !matches!(worker.try_wait(), Ok(None)) {
        return;
    }
    // SAFETY: the call takes no pointer. The id is still the worker's, so the group is its own or does not exist.
    unsafe { libc::kill(-(worker.id() as i32), libc::SIGKILL) };
    _ = worker.kill();
    _ = worker.wait();
}

/// Takes over a file that [`Process::start`] passed on, and keeps it from the programs that a driver starts.
pub(crate) fn inherited(number: i32) -> io::Result<File> {
    // SAFETY: the call takes no pointer.
    if unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the file is open, and each number on a worker's command line is taken once.
    Ok(unsafe { File::from_raw_fd(number) })
}

/// Starts a program in a process group of its own, which the terminal's Ctrl-C does not reach.
pub fn start_group(command: &mut Command) -> io::Result<Child> {
    spawn(command, &[], false)
}
