//! Redirects the system calls with which known apps look for their program caches, whichever C runtime they use.

use super::hooks::{self, Original};
use crate::connection::contain_panic;
use crate::empty_cache;
use std::fs;
use std::mem::offset_of;
use std::os::windows::ffi::OsStrExt;
use std::ptr::null_mut;
use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Wdk::Storage::FileSystem::{FILE_RENAME_INFORMATION, FileRenameInformation, FileRenameInformationEx};
use windows_sys::Win32::Foundation::{NTSTATUS, UNICODE_STRING};

type Word = usize;

/// The kernel's path to use instead of this one, if it lies in a cache.
fn redirect(path: &[u16]) -> Option<Vec<u16>> {
    let path = String::from_utf16(path).ok()?.replace('\\', "/");
    let path = empty_cache::instead_of(path.trim_end_matches('/').as_bytes(), |folder| fs::create_dir_all(folder))?;
    let path = fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?);
    // What is `\\?\` to Win32 is `\??\` to the kernel.
    Some(r"\?".encode_utf16().chain(path.as_os_str().encode_wide().skip(2)).collect())
}

/// Makes a call with the app's attributes, or with a copy that has the path to use instead.
///
/// # Safety
/// The attributes must be valid, or null.
unsafe fn with_redirected(attributes: Word, call: impl FnOnce(Word) -> NTSTATUS) -> NTSTATUS {
    // SAFETY: the caller's promise.
    let find = || unsafe {
        let own = (attributes as *const OBJECT_ATTRIBUTES).as_ref()?;
        let name = own.ObjectName.as_ref().filter(|name| !name.Buffer.is_null())?;
        Some((own, redirect(std::slice::from_raw_parts(name.Buffer, usize::from(name.Length) / 2))?))
    };
    let Some((own, mut path)) = empty_cache::is_used().then(|| contain_panic(find)).flatten().flatten() else {
        return call(attributes);
    };
    let size = size_of_val(&path[..]) as u16;
    let name = UNICODE_STRING { Length: size, MaximumLength: size, Buffer: path.as_mut_ptr() };
    call(&OBJECT_ATTRIBUTES { RootDirectory: null_mut(), ObjectName: &raw const name, ..*own } as *const _ as Word)
}

/// Hooks functions of ntdll, given their parameters and which of those holds the path.
macro_rules! redirecting {
    ($($name:literal($($word:ident)*) $attributes:ident;)*) => {[$({
        static ORIGINAL: Original = Original::at(null_mut());
        unsafe extern "system" fn replacement($($word: Word),*) -> NTSTATUS {
            // SAFETY: these are the caller's own arguments, and the original has this signature.
            unsafe {
                let original = ORIGINAL.get::<unsafe extern "system" fn($($word: Word),*) -> NTSTATUS>();
                with_redirected($attributes, |$attributes| original($($word),*))
            }
        }
        ($name, &ORIGINAL, replacement as *const ())
    }),*]};
}

static SET_INFORMATION: Original = Original::at(null_mut());

/// A file that is renamed must stay in the empty folder.
unsafe extern "system" fn set_information(file: Word, status: Word, data: Word, size: u32, class: i32) -> NTSTATUS {
    const NAME: usize = offset_of!(FILE_RENAME_INFORMATION, FileName);
    // SAFETY: for these classes the caller passes this structure, with the name at its end. The copy has room for both.
    let copy = || unsafe {
        let own = (data as *const FILE_RENAME_INFORMATION).as_ref()?;
        let path = redirect(std::slice::from_raw_parts((data + NAME) as *const u16, own.FileNameLength as usize / 2))?;
        let length = size_of_val(&path[..]);
        let mut copy = vec![*own; 2 + length / size_of_val(own)];
        (copy[0].RootDirectory, copy[0].FileNameLength) = (null_mut(), length as u32);
        copy.as_mut_ptr().byte_add(NAME).cast::<u16>().copy_from(path.as_ptr(), path.len());
        Some(copy)
    };
    let renames = empty_cache::is_used() && [FileRenameInformation, FileRenameInformationEx].contains(&class);
    let copy = renames.then(|| contain_panic(copy)).flatten().flatten();
    let (data, size) =
        copy.as_ref().map_or((data, size), |copy| (copy.as_ptr() as Word, size_of_val(&copy[..]) as u32));
    // SAFETY: the original has this signature.
    unsafe {
        SET_INFORMATION.get::<unsafe extern "system" fn(Word, Word, Word, u32, i32) -> NTSTATUS>()(
            file, status, data, size, class,
        )
    }
}

/// Where this fails, apps keep their caches, and the trace says that it has binaries.
///
/// # Safety
/// The process must be starting.
pub(super) unsafe fn start() {
    let by_path = redirecting! {
        c"NtCreateFile"(a b path d e f g h i j k) path;
        c"NtOpenFile"(a b path d e f) path;
        c"NtQueryAttributesFile"(path b) path;
        c"NtQueryFullAttributesFile"(path b) path;
        c"NtQueryInformationByName"(path b c d e) path;
    };
    let rename = [(c"NtSetInformationFile", &SET_INFORMATION, set_information as *const ())];
    // SAFETY: the caller's promise, and the signatures agree.
    unsafe { hooks::attach_in(c"ntdll.dll", &[&by_path[..], &rename].concat()) };
}
