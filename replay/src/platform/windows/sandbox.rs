//! Makes the restricted token of a worker. docs/security.md says what that does and does not protect.

use super::{checked, wide};
use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use windows_sys::Win32::Foundation::{GENERIC_ALL, LUID, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1, SE_FILE_OBJECT, SetSecurityInfo,
};
use windows_sys::Win32::Security::*;
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, FILE_GENERIC_READ, WRITE_DAC, WRITE_OWNER};
use windows_sys::Win32::System::SystemServices::SE_GROUP_INTEGRITY;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// Room for a SID, or for a small structure that holds some, aligned for the pointers in it.
type Buffer = [u64; 32];

/// What this system cannot keep a worker from doing, of what the sandbox is meant to. Every Windows can do it all.
pub fn sandbox_gaps() -> Option<&'static str> {
    None
}

/// A worker may read whatever its user may, so no file has to be granted.
pub(crate) fn grants(_libraries: Vec<PathBuf>) -> Vec<PathBuf> {
    Vec::new()
}

/// A worker was confined as it started, by [`restricted_token`] and its job.
pub(crate) fn confine(_read: &[&Path], _write: &[&Path], _home: Option<&Path>, _on_terminal: bool) -> io::Result<()> {
    Ok(())
}

fn well_known(kind: WELL_KNOWN_SID_TYPE) -> io::Result<Buffer> {
    let (mut sid, mut size) = (Buffer::default(), size_of::<Buffer>() as u32);
    // SAFETY: the buffer is as large as the call is told.
    checked(unsafe { CreateWellKnownSid(kind, null_mut(), sid.as_mut_ptr().cast(), &mut size) }).map(|()| sid)
}

/// This process's token at low integrity, without its privileges and without the rights of an administrator.
pub(super) fn restricted_token() -> io::Result<OwnedHandle> {
    let [mut administrators, mut low] = [well_known(WinBuiltinAdministratorsSid)?, well_known(WinLowLabelSid)?];
    let disabled = SID_AND_ATTRIBUTES { Sid: administrators.as_mut_ptr().cast(), Attributes: 0 };
    let access = TOKEN_DUPLICATE | TOKEN_QUERY | TOKEN_ASSIGN_PRIMARY | TOKEN_ADJUST_DEFAULT;
    let (mut own, mut restricted) = (null_mut(), null_mut());
    // SAFETY: each call fills its handle if it succeeds, and nothing else owns that. The lists outlive the call.
    let token = unsafe {
        checked(OpenProcessToken(GetCurrentProcess(), access, &mut own))?;
        let own = OwnedHandle::from_raw_handle(own);
        let removed = removable_privileges(&own)?;
        let (count, list) = (removed.len() as u32, removed.as_ptr());
        checked(CreateRestrictedToken(own.as_raw_handle(), 0, 1, &disabled, count, list, 0, null(), &mut restricted))?;
        OwnedHandle::from_raw_handle(restricted)
    };
    give_new_objects_to_user(&token)?;
    let label = SID_AND_ATTRIBUTES { Sid: low.as_mut_ptr().cast(), Attributes: SE_GROUP_INTEGRITY as u32 };
    set(&token, TokenIntegrityLevel, &TOKEN_MANDATORY_LABEL { Label: label }).map(|()| token)
}

/// All of a token's privileges but the one that everybody has, to pass through folders that they may not list.
fn removable_privileges(token: &OwnedHandle) -> io::Result<Vec<LUID_AND_ATTRIBUTES>> {
    let (mut answer, mut kept) = ([0u32; 1024], LUID::default());
    let (size, list) = (size_of_val(&answer) as u32, answer.as_mut_ptr().cast::<TOKEN_PRIVILEGES>());
    // SAFETY: the buffer is as large as the call is told, and then holds as many privileges as it says.
    let all = unsafe {
        checked(LookupPrivilegeValueW(null(), SE_CHANGE_NOTIFY_NAME, &mut kept))?;
        checked(GetTokenInformation(token.as_raw_handle(), TokenPrivileges, list.cast(), size, &mut 0))?;
        let first = (&raw const (*list).Privileges).cast::<LUID_AND_ATTRIBUTES>();
        std::slice::from_raw_parts(first, (*list).PrivilegeCount as usize)
    };
    Ok(all.iter().filter(|it| it.Luid.LowPart != kept.LowPart).copied().collect())
}

fn set<T>(token: &OwnedHandle, class: TOKEN_INFORMATION_CLASS, value: &T) -> io::Result<()> {
    let (pointer, size) = (std::ptr::from_ref(value).cast(), size_of::<T>() as u32);
    // SAFETY: the value is as large as the call is told, and what it points to outlives the call.
    checked(unsafe { SetTokenInformation(token.as_raw_handle(), class, pointer, size) })
}

/// An elevated process gives its new objects to the administrators, so a worker could not open even its own threads.
fn give_new_objects_to_user(token: &OwnedHandle) -> io::Result<()> {
    let (mut user, mut list, mut system) = (Buffer::default(), Buffer::default(), well_known(WinLocalSystemSid)?);
    let (list, size) = (list.as_mut_ptr().cast::<ACL>(), size_of::<Buffer>() as u32);
    // SAFETY: each buffer is as large as its call is told, and the first then holds a `TOKEN_USER` with its SID.
    unsafe {
        checked(GetTokenInformation(token.as_raw_handle(), TokenUser, user.as_mut_ptr().cast(), size, &mut 0))?;
        checked(InitializeAcl(list, size, ACL_REVISION))?;
        for sid in [(*user.as_ptr().cast::<TOKEN_USER>()).User.Sid, system.as_mut_ptr().cast()] {
            checked(AddAccessAllowedAce(list, ACL_REVISION, GENERIC_ALL, sid))?;
        }
    }
    set(token, TokenDefaultDacl, &TOKEN_DEFAULT_DACL { DefaultDacl: list })
}

/// Lets processes at low integrity write in a folder, and in all that it holds.
pub(super) fn allow_writes(folder: &Path) -> io::Result<()> {
    let label = || set_security(folder, WRITE_OWNER, LABEL_SECURITY_INFORMATION, "S:(ML;OICI;NW;;;LW)");
    match label() {
        // Outside the user's profile, a new folder's owner lacks the right to label it, but may grant it to itself.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let part = DACL_SECURITY_INFORMATION | UNPROTECTED_DACL_SECURITY_INFORMATION;
            set_security(folder, WRITE_DAC, part, "D:(A;OICI;FA;;;OW)").and_then(|()| label())
        }
        labelled => labelled,
    }
}

/// Sets one part of a folder's security descriptor, which takes this access, from its text.
fn set_security(folder: &Path, access: u32, part: OBJECT_SECURITY_INFORMATION, text: &str) -> io::Result<()> {
    let access = FILE_GENERIC_READ | access;
    let folder = File::options().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder)?;
    let (text, mut descriptor, mut rights, mut label) = (wide(text), null_mut::<c_void>(), null_mut(), null_mut());
    // SAFETY: the text ends in a zero. Both lists lie in the descriptor, which is freed after their last use.
    let status = unsafe {
        let parse = ConvertStringSecurityDescriptorToSecurityDescriptorW;
        checked(parse(text.as_ptr(), SDDL_REVISION_1, &mut descriptor, null_mut()))?;
        GetSecurityDescriptorDacl(descriptor, &mut 0, &mut rights, &mut 0);
        GetSecurityDescriptorSacl(descriptor, &mut 0, &mut label, &mut 0);
        let status =
            SetSecurityInfo(folder.as_raw_handle(), SE_FILE_OBJECT, part, null_mut(), null_mut(), rights, label);
        LocalFree(descriptor);
        status
    };
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status as i32)) }
}
