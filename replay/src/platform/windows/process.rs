//! Starts and ends processes.
//!
//! `std` can give a process neither a token nor a job, and passes on every handle that can be inherited.

use super::command_line::{command_line, environment};
use super::job::Job;
use super::{checked, crashes, printed, sandbox, wide};
use crate::platform::types::{Activity, Start, Stream};
use clreplay_format::Ending;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle, RawHandle};
use std::os::windows::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};
use windows_sys::Win32::Foundation::{FILETIME, HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_FAILED, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::*;

/// A process that is ended, with all that it started, when this is dropped.
pub(crate) struct Process {
    process: OwnedHandle,
    main_thread: OwnedHandle,
    job: Job,
}

impl Process {
    pub fn start(mut command: Command, start: Start) -> io::Result<Self> {
        crashes::silence_errors();
        let files = start.files.iter().map(|file| inheritable(file.as_handle())).collect::<io::Result<Vec<_>>>()?;
        command.args(files.iter().map(|file| (file.as_raw_handle() as usize).to_string()));
        let streams = standard_handles(&start.streams)?;
        let token = start.writable.as_deref().map(confinement).transpose()?;
        let job = Job::new(token.is_some())?;
        let flags = match (start.on_terminal, &token) {
            (true, _) => 0,
            // A restricted process may not be able to make a console.
            (false, Some(_)) => DETACHED_PROCESS,
            (false, None) => CREATE_NO_WINDOW,
        };
        let inherited = Vec::from_iter(streams.iter().chain(&files).map(AsRawHandle::as_raw_handle));
        let [process, main_thread] = create(&command, token.as_ref(), flags | CREATE_SUSPENDED, &inherited, &job)?;
        if token.is_some() {
            // Windows may refuse this for a job within another. Low integrity still shields other processes' windows.
            _ = job.restrict_user_interface();
        }
        // SAFETY: the call takes no pointer.
        checked((unsafe { ResumeThread(main_thread.as_raw_handle()) } != u32::MAX).into())?;
        Ok(Self { process, main_thread, job })
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.wait_for(0)
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.wait_for(INFINITE)?.ok_or(io::ErrorKind::TimedOut.into())
    }

    /// What the process has started does not outlive it.
    fn wait_for(&self, milliseconds: u32) -> io::Result<Option<ExitStatus>> {
        let (process, mut code) = (self.process.as_raw_handle(), 0);
        // SAFETY: the call takes no pointer.
        match unsafe { WaitForSingleObject(process, milliseconds) } {
            WAIT_TIMEOUT => return Ok(None),
            WAIT_FAILED => return Err(io::Error::last_os_error()),
            // SAFETY: the code outlives the call.
            _ => checked(unsafe { GetExitCodeProcess(process, &mut code) })?,
        }
        self.job.end();
        Ok(Some(ExitStatus::from_raw(code)))
    }

    /// Windows has no gentler way than to end it, with all that it started.
    pub fn ask_to_end(&mut self) {
        self.job.end();
    }

    /// Windows has no plain call for a thread's state. It gives even a starved thread some time every few seconds, so
    /// one that uses none is asleep. A worker does all its own work on its main thread.
    pub fn activity(&self) -> Option<Activity> {
        let [mut created, mut ended, mut kernel, mut user] = [FILETIME::default(); 4];
        let thread = self.main_thread.as_raw_handle();
        // SAFETY: the times outlive the call.
        checked(unsafe { GetThreadTimes(thread, &mut created, &mut ended, &mut kernel, &mut user) }).ok()?;
        let ticks = |time: FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
        Some(Activity { is_asleep: true, processor_time: ticks(kernel) + ticks(user) })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        const MAX_WAIT_MS: u32 = 10_000;
        self.job.end();
        // A process leaves its job before it has closed its files.
        _ = self.wait_for(MAX_WAIT_MS);
    }
}

/// The token of a process that may write only in these folders.
fn confinement(writable: &[std::path::PathBuf]) -> io::Result<OwnedHandle> {
    let token = writable.iter().try_for_each(|it| sandbox::allow_writes(it)).and_then(|()| sandbox::restricted_token());
    let advice = "set TMP to a folder on an NTFS drive, or run it unconfined with --no-sandbox";
    token.map_err(|error| io::Error::other(format!("cannot confine the worker ({error}); {advice}")))
}

fn inheritable(handle: BorrowedHandle) -> io::Result<OwnedHandle> {
    let copy = handle.try_clone_to_owned()?;
    // SAFETY: the call takes no pointer.
    checked(unsafe { SetHandleInformation(copy.as_raw_handle(), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) })?;
    Ok(copy)
}

fn standard_handles(streams: &[Stream; 3]) -> io::Result<Vec<OwnedHandle>> {
    let own = (io::stdin(), io::stdout(), io::stderr());
    let own = [own.0.as_handle(), own.1.as_handle(), own.2.as_handle()];
    let handle = |(stream, own): (&Stream, _)| match stream {
        Stream::Inherited => inheritable(own),
        Stream::Null => inheritable(File::options().read(true).write(true).open(r"\\.\NUL")?.as_handle()),
        Stream::File(file) => inheritable(file.as_handle()),
        Stream::Reader(pipe) => inheritable(pipe.as_handle()),
        Stream::Writer(pipe) => inheritable(pipe.as_handle()),
    };
    streams.iter().zip(own).map(handle).collect()
}

/// Makes a process that is in `job` from its start, and gives it with its main thread. It inherits only `handles`, of
/// which the first three are its standard streams.
fn create(
    command: &Command,
    token: Option<&OwnedHandle>,
    flags: u32,
    handles: &[RawHandle],
    job: &Job,
) -> io::Result<[OwnedHandle; 2]> {
    let (program, mut line, variables) = (wide(command.get_program()), command_line(command), environment(command));
    let folder = command.get_current_dir().map(wide);
    let (mut attributes, jobs) = ([0usize; 32], [job.handle()]);
    let (mut start, mut created) = (STARTUPINFOEXW::default(), PROCESS_INFORMATION::default());
    let info = &mut start.StartupInfo;
    (info.cb, info.dwFlags) = (size_of::<STARTUPINFOEXW>() as u32, STARTF_USESTDHANDLES);
    (info.hStdInput, info.hStdOutput, info.hStdError) = (handles[0], handles[1], handles[2]);
    start.lpAttributeList = attributes.as_mut_ptr().cast();
    // SAFETY: each list is as large as its call is told, each text ends in a zero, and all outlive the last call. The
    // new handles have no other owner.
    unsafe {
        checked(InitializeProcThreadAttributeList(start.lpAttributeList, 2, 0, &mut size_of_val(&attributes)))?;
        for (kind, list) in [(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, handles), (PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs)] {
            let (kind, size, list) = (kind as usize, size_of_val(list), list.as_ptr().cast());
            checked(UpdateProcThreadAttribute(start.lpAttributeList, 0, kind, list, size, null_mut(), null()))?;
        }
        let outcome = checked(CreateProcessAsUserW(
            token.map_or(null_mut(), AsRawHandle::as_raw_handle),
            program.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            1,
            flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
            variables.as_ptr().cast(),
            folder.as_ref().map_or(null(), |folder| folder.as_ptr()),
            (&raw const start).cast(),
            &mut created,
        ));
        DeleteProcThreadAttributeList(start.lpAttributeList);
        outcome.map(|()| [created.hProcess, created.hThread].map(|handle| OwnedHandle::from_raw_handle(handle)))
    }
}

/// Takes over a file that [`Process::start`] passed on, and keeps it from the programs that a driver starts.
pub(crate) fn inherited(number: i32) -> io::Result<File> {
    let handle = number as RawHandle;
    // SAFETY: the first call fails unless the handle is open, and each number on a worker's command line is taken once.
    unsafe { checked(SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0)).map(|()| File::from_raw_handle(handle)) }
}

/// Runs a program with this process's token, job and streams, and ends as it does. It returns only if that fails.
pub(crate) fn replace_process(command: &mut Command) -> io::Error {
    match command.creation_flags(DETACHED_PROCESS).status() {
        Ok(status) => terminate(status.code().unwrap_or_default() as u32),
        Err(error) => error,
    }
}

/// Has this process killed when its parent ends. Its job sees to that.
pub(crate) fn end_with_parent() {}

/// Ends the process without running the driver's exit handlers, in which some drivers crash or hang.
pub(crate) fn exit_now() -> ! {
    printed::flush_c_streams();
    terminate(0)
}

fn terminate(code: u32) -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { TerminateProcess(GetCurrentProcess(), code) };
    std::process::abort()
}

/// The signal that ended a process, if one did. On Windows that is the code of an exception.
pub fn signal_of(status: ExitStatus) -> Option<i32> {
    if let Ending::Signal(code) = Ending::of_windows_status(status.code()? as u32) { Some(code) } else { None }
}

/// The status of a process that ended so.
pub(crate) fn exit_status(ending: Ending) -> ExitStatus {
    let (Ending::Exit(code) | Ending::Signal(code)) = ending;
    ExitStatus::from_raw(code as u32)
}

/// The jobs that [`start_group`] has made, by the id of their first process.
static GROUPS: Mutex<BTreeMap<u32, Job>> = Mutex::new(BTreeMap::new());

/// Starts a program in a process group of its own, which the terminal's Ctrl-C does not reach.
pub fn start_group(command: &mut Command) -> io::Result<Child> {
    let (job, mut child) = (Job::new(false)?, command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()?);
    job.add(child.as_raw_handle()).inspect_err(|_| _ = child.kill())?;
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner).insert(child.id(), job);
    Ok(child)
}

/// Ends a process that leads its group, with all that it started, unless it has ended already.
pub fn end_group(worker: &mut Child) {
    let job = GROUPS.lock().unwrap_or_else(PoisonError::into_inner).remove(&worker.id());
    job.iter().for_each(Job::end);
    _ = worker.kill();
    _ = worker.wait();
}
