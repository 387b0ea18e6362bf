//! Decides whether Windows would let a new process load the shim and reach the recorder.

use std::os::windows::io::{AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle};
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, PROCESSINFOCLASS};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Security::{
    GetLengthSid, GetTokenInformation, IsTokenRestricted, PSID, TOKEN_INFORMATION_CLASS, TOKEN_QUERY,
    TokenIntegrityLevel, TokenUser,
};
use windows_sys::Win32::System::SystemInformation::IMAGE_FILE_MACHINE_ARM64;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetProcessMitigationPolicy, OpenProcessToken, PROCESS_MITIGATION_POLICY,
    ProcessControlFlowGuardPolicy, ProcessDynamicCodePolicy, ProcessSignaturePolicy, ProcessUserShadowStackPolicy,
};

/// The bits of each mitigation policy that keep the shim or its hooks out.
const FORBIDDING: [(PROCESS_MITIGATION_POLICY, u32); 4] = [
    // MicrosoftSignedOnly, StoreSignedOnly and MitigationOptIn.
    (ProcessSignaturePolicy, 0b111),
    // ProhibitDynamicCode.
    (ProcessDynamicCodePolicy, 1),
    // StrictMode.
    (ProcessControlFlowGuardPolicy, 1 << 2),
    // BlockNonCetBinaries.
    (ProcessUserShadowStackPolicy, 1 << 5),
];

pub(super) fn could_load_shim(process: BorrowedHandle) -> bool {
    // SAFETY: the call takes nothing.
    let (process, own) = (process.as_raw_handle(), unsafe { GetCurrentProcess() });
    let allows = |(policy, forbidding)| {
        let mut bits = 0u32;
        // SAFETY: the handle is open, and the output has the size given. Where Windows cannot answer, it stays zero.
        unsafe { GetProcessMitigationPolicy(process, policy, (&raw mut bits).cast(), size_of_val(&bits)) };
        bits & forbidding == 0
    };
    FORBIDDING.into_iter().all(allows)
        && !is_for_arm(process)
        && Rights::of(process).is_some_and(|rights| Some(rights) == Rights::of(own))
}

/// Windows on Arm runs clreplay in emulation, beside programs of its own.
fn is_for_arm(process: HANDLE) -> bool {
    const IMAGE_INFORMATION: PROCESSINFOCLASS = 37;
    #[repr(C)]
    #[derive(Default)]
    struct SectionImageInformation {
        before: [u64; 6],
        machine: u16,
        after: [u16; 7],
    }
    let mut image = SectionImageInformation::default();
    let (place, size) = ((&raw mut image).cast(), size_of_val(&image) as u32);
    // SAFETY: the structure has the size given.
    unsafe { NtQueryInformationProcess(process, IMAGE_INFORMATION, place, size, std::ptr::null_mut()) };
    image.machine == IMAGE_FILE_MACHINE_ARM64
}

/// What decides which files and kernel objects a process may open. An AppContainer has a low integrity level.
#[derive(PartialEq)]
struct Rights {
    user: Vec<u8>,
    integrity_level: Vec<u8>,
    is_restricted: bool,
}

impl Rights {
    fn of(process: HANDLE) -> Option<Self> {
        let mut token = std::ptr::null_mut();
        // SAFETY: the pointer outlives the call, and the handle that it gives is new.
        let token = unsafe {
            (OpenProcessToken(process, TOKEN_QUERY, &raw mut token) != 0)
                .then(|| OwnedHandle::from_raw_handle(token))?
        };
        // SAFETY: the handle is open.
        let is_restricted = unsafe { IsTokenRestricted(token.as_raw_handle()) } != 0;
        Some(Self { user: sid(&token, TokenUser)?, integrity_level: sid(&token, TokenIntegrityLevel)?, is_restricted })
    }
}

/// The answer to a question whose structure begins with a pointer to a SID.
fn sid(token: &OwnedHandle, question: TOKEN_INFORMATION_CLASS) -> Option<Vec<u8>> {
    let (mut answer, mut length): ([PSID; 16], _) = ([std::ptr::null_mut(); 16], 0);
    // SAFETY: the buffer has the size given, which holds any SID. The pointer leads into that buffer.
    unsafe {
        let (place, size) = (answer.as_mut_ptr().cast(), size_of_val(&answer) as u32);
        (GetTokenInformation(token.as_raw_handle(), question, place, size, &raw mut length) != 0)
            .then(|| std::slice::from_raw_parts(answer[0].cast(), GetLengthSid(answer[0]) as usize).to_vec())
    }
}
