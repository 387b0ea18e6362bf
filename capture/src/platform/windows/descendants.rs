//! Knows the processes that the command has started, by a job object that sets them no limit.

use super::process_watch::ProcessWatch;
use clreplay_channel::Peer;
use clreplay_sandbox::is_named_as_loader;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, HandleOrNull, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
};

/// An app that asks for a child outside the job gets one, as it would without a capture.
static JOB: LazyLock<Option<OwnedHandle>> = LazyLock::new(|| {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    // SAFETY: the handle is new, and the structure has the size given.
    unsafe {
        let job = OwnedHandle::try_from(HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null()))).ok()?;
        let (place, size) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
        (SetInformationJobObject(job.as_raw_handle(), JobObjectExtendedLimitInformation, place, size) != 0)
            .then_some(job)
    }
});

/// Puts a process that has not run yet into the job. If that is refused, the recording ends with that process.
pub fn follow(process: BorrowedHandle) {
    // SAFETY: both handles are open.
    JOB.as_ref().map(|job| unsafe { AssignProcessToJobObject(job.as_raw_handle(), process.as_raw_handle()) });
}

/// The ids of those that run, or of the first thousand, without the system's helpers.
pub fn running() -> Vec<u32> {
    #[repr(C)]
    struct IdList {
        assigned: u32,
        listed: u32,
        ids: [usize; 1000],
    }
    let mut list = IdList { assigned: 0, listed: 0, ids: [0; _] };
    let (place, size) = ((&raw mut list).cast(), size_of::<IdList>() as u32);
    // SAFETY: the structure is a `JOBOBJECT_BASIC_PROCESS_ID_LIST` of the size given.
    let ask = |job: &OwnedHandle| unsafe {
        QueryInformationJobObject(job.as_raw_handle(), JobObjectBasicProcessIdList, place, size, null_mut())
    };
    JOB.as_ref().map(ask);
    list.ids
        .iter()
        .take(list.listed as usize)
        .map(|id| *id as u32)
        .filter(|id| !ProcessWatch::new(*id).is_system_helper())
        .collect()
}

/// Any of the user's processes may use the channel, since one may have left the job.
pub fn admits(peer: Peer, _came_by_file: bool) -> bool {
    peer.is_same_user_or_root()
}

/// A process has the same id wherever it is seen from.
pub fn find_by_inner_pid(inner: u32) -> Option<u32> {
    Some(inner)
}

/// The name of a program that has an OpenCL loader, if any has.
pub fn any_with_loader() -> Option<String> {
    let has_loader = |process: &ProcessWatch| process.modules().iter().any(|path| is_named_as_loader(path));
    running().into_iter().map(ProcessWatch::new).find(has_loader)?.program()
}
