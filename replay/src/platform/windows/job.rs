//! A job object, which ends a process together with all that it has started.

use super::checked;
use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// How long ended processes get to close their files. One that waits in a GPU's kernel driver can take longer.
const END_TIMEOUT: Duration = Duration::from_secs(10);

/// Its processes are ended when it is dropped, and when this process ends in any way.
pub(super) struct Job(OwnedHandle);

impl Job {
    /// With `limits_memory`, its processes together may commit nine tenths of what the machine can.
    pub fn new(limits_memory: bool) -> io::Result<Self> {
        // SAFETY: the call takes no attributes and no name, and nothing else owns the new handle.
        let handle = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = Self(handle.try_into().map_err(|_| io::Error::last_os_error())?);
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        let flags = &mut limits.BasicLimitInformation.LimitFlags;
        *flags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        if limits_memory {
            *flags |= JOB_OBJECT_LIMIT_JOB_MEMORY;
            limits.JobMemoryLimit = commit_limit()? / 10 * 9;
        }
        job.set(JobObjectExtendedLimitInformation, &limits).map(|()| job)
    }

    fn set<T>(&self, class: JOBOBJECTINFOCLASS, value: &T) -> io::Result<()> {
        let (pointer, size) = (std::ptr::from_ref(value).cast(), size_of::<T>() as u32);
        // SAFETY: the value is as large as the call is told.
        checked(unsafe { SetInformationJobObject(self.handle(), class, pointer, size) })
    }

    pub fn handle(&self) -> RawHandle {
        self.0.as_raw_handle()
    }

    pub fn add(&self, process: RawHandle) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        checked(unsafe { AssignProcessToJobObject(self.handle(), process) })
    }

    /// Keeps its processes from the clipboard, other processes' windows, and the settings of the system and the display.
    pub fn restrict_user_interface(&self) -> io::Result<()> {
        let all = JOB_OBJECT_UILIMIT_DESKTOP
            | JOB_OBJECT_UILIMIT_DISPLAYSETTINGS
            | JOB_OBJECT_UILIMIT_EXITWINDOWS
            | JOB_OBJECT_UILIMIT_GLOBALATOMS
            | JOB_OBJECT_UILIMIT_HANDLES
            | JOB_OBJECT_UILIMIT_READCLIPBOARD
            | JOB_OBJECT_UILIMIT_SYSTEMPARAMETERS
            | JOB_OBJECT_UILIMIT_WRITECLIPBOARD;
        self.set(JobObjectBasicUIRestrictions, &JOBOBJECT_BASIC_UI_RESTRICTIONS { UIRestrictionsClass: all })
    }

    /// Ends its processes, and waits for that: a folder cannot be deleted while one of them is in it.
    pub fn end(&self) {
        // SAFETY: the call takes no pointer.
        unsafe { TerminateJobObject(self.handle(), 1) };
        let started = Instant::now();
        while self.has_processes() && started.elapsed() < END_TIMEOUT {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn has_processes(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (class, size) = (JobObjectBasicAccountingInformation, size_of_val(&counts) as u32);
        // SAFETY: the structure is as large as the call is told.
        unsafe { QueryInformationJobObject(self.handle(), class, (&raw mut counts).cast(), size, null_mut()) };
        counts.ActiveProcesses > 0
    }
}

/// Memory and paging files together. Windows charges a GPU's memory to this too, so a share of RAM would be too little.
fn commit_limit() -> io::Result<usize> {
    let mut memory = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the structure states its size.
    checked(unsafe { GlobalMemoryStatusEx(&mut memory) }).map(|()| memory.ullTotalPageFile as usize)
}
