//! Follows one process that has called OpenCL: its command line, its libraries, its files and its end.

use super::command_line;
use clreplay_format::{Ending, Text};
use clreplay_sandbox::{file_name, is_system_helper, path_from, program_path};
use std::ffi::{OsString, c_void};
use std::fs::File;
use std::io::Read;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, HandleOrNull, OwnedHandle};
use std::path::PathBuf;
use std::ptr::null_mut;
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{HANDLE, WAIT_OBJECT_0};
use windows_sys::Win32::Globalization::{CP_ACP, MultiByteToWideChar};
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::ProcessStatus::{K32EnumProcessModulesEx, K32GetModuleFileNameExW, LIST_MODULES_ALL};
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, OpenProcess, PROCESS_BASIC_INFORMATION, PROCESS_QUERY_INFORMATION,
    PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, PROCESS_VM_READ, WaitForSingleObject,
};

/// How a process ended, if it has.
pub fn ending(process: BorrowedHandle) -> Option<Ending> {
    let (process, mut code) = (process.as_raw_handle(), 0);
    // SAFETY: the handle is open, and the pointer outlives the call.
    unsafe { WaitForSingleObject(process, 0) == WAIT_OBJECT_0 && GetExitCodeProcess(process, &raw mut code) != 0 }
        .then(|| Ending::of_windows_status(code))
}

/// A process that need not be the recorder's child. While this lasts, no other gets its id.
pub struct ProcessWatch {
    pub pid: u32,
    handle: Option<OwnedHandle>,
}

impl ProcessWatch {
    /// A process that forbids reading its memory can still be waited for.
    pub fn new(pid: u32) -> Self {
        // SAFETY: the call takes no pointer, and the handle is new.
        let open = |access| unsafe { HandleOrNull::from_raw_handle(OpenProcess(access | PROCESS_SYNCHRONIZE, 0, pid)) };
        let accesses = [PROCESS_QUERY_INFORMATION | PROCESS_VM_READ, PROCESS_QUERY_LIMITED_INFORMATION];
        Self { pid, handle: accesses.into_iter().find_map(|access| open(access).try_into().ok()) }
    }

    fn raw(&self) -> HANDLE {
        self.handle.as_ref().map_or(null_mut(), AsRawHandle::as_raw_handle)
    }

    /// The name of its executable.
    pub(super) fn program(&self) -> Option<String> {
        Some(file_name(&program_path(self.handle.as_ref()?.as_handle())?).to_owned())
    }

    pub(super) fn is_system_helper(&self) -> bool {
        self.handle.as_ref().is_some_and(|handle| is_system_helper(handle.as_handle()))
    }

    pub fn command(&self) -> Vec<Text> {
        let words = command_line::split(&self.command_line().unwrap_or_default());
        words.into_iter().map(|(_, word)| Text(word.into_encoded_bytes())).collect()
    }

    fn command_line(&self) -> Option<Vec<u16>> {
        let mut basic = PROCESS_BASIC_INFORMATION::default();
        // SAFETY: the structure has the size given. Any bytes are valid for what is read, which is numbers and pointers.
        unsafe {
            let (place, size) = ((&raw mut basic).cast(), size_of_val(&basic) as u32);
            NtQueryInformationProcess(self.raw(), ProcessBasicInformation, place, size, null_mut());
            let parameters = self.read(basic.PebBaseAddress, 1)?[0].ProcessParameters;
            let line = self.read(parameters, 1)?[0].CommandLine;
            self.read(line.Buffer, usize::from(line.Length) / 2)
        }
    }

    /// # Safety
    /// Any bytes must be valid for the type.
    unsafe fn read<T: Clone + Default>(&self, address: *const T, count: usize) -> Option<Vec<T>> {
        let mut values = vec![T::default(); count];
        let (place, size) = (values.as_mut_ptr().cast::<c_void>(), size_of_val(&values[..]));
        // SAFETY: there is room for that many bytes, and the caller's promise.
        (unsafe { ReadProcessMemory(self.raw(), address.cast(), place, size, null_mut()) } != 0).then_some(values)
    }

    /// The paths of its executable and its DLLs.
    pub(super) fn modules(&self) -> Vec<String> {
        let (mut modules, mut used) = (vec![null_mut(); 4096], 0);
        let size = size_of_val(&modules[..]) as u32;
        // SAFETY: the array has the size given.
        unsafe { K32EnumProcessModulesEx(self.raw(), modules.as_mut_ptr(), size, &raw mut used, LIST_MODULES_ALL) };
        modules.truncate(used as usize / size_of::<HANDLE>());
        // SAFETY: the call writes no more than the room that it is given.
        let path = |module| path_from(|path, room| unsafe { K32GetModuleFileNameExW(self.raw(), module, path, room) });
        modules.into_iter().filter_map(path).collect()
    }

    /// The list of those, in lower case and with `/` between the names.
    pub fn libraries(&self) -> String {
        self.modules().join("\n").replace('\\', "/").to_lowercase()
    }

    /// `None` while it lives; then how it ended, if Windows tells.
    pub fn end(&self) -> Option<Option<Ending>> {
        ending(self.handle.as_ref()?.as_handle()).map(Some)
    }

    /// The files that it sees, given its working directory.
    pub fn files(&self, directory: &[u8]) -> Option<ProcessFiles> {
        Some(ProcessFiles(String::from_utf8_lossy(directory).into_owned().into()))
    }
}

/// The file system as seen from one working directory.
pub struct ProcessFiles(PathBuf);

impl ProcessFiles {
    /// A regular file's bytes. Compilers take a path as UTF-8, or in the system's code page.
    pub fn read(&self, path: &[u8]) -> Option<Vec<u8>> {
        const LARGEST: u64 = 256 << 20;
        let readings = [str::from_utf8(path).ok().map(OsString::from), Some(in_code_page(path))];
        let path = readings.into_iter().flatten().map(|path| self.0.join(path)).find(|path| path.is_file())?;
        let mut text = Vec::new();
        File::open(path).ok()?.take(LARGEST).read_to_end(&mut text).ok().map(|_| text)
    }
}

fn in_code_page(bytes: &[u8]) -> OsString {
    let (mut units, length) = (vec![0; bytes.len()], bytes.len() as i32);
    // SAFETY: both arrays have that length.
    let count = unsafe { MultiByteToWideChar(CP_ACP, 0, bytes.as_ptr(), length, units.as_mut_ptr(), length) };
    OsString::from_wide(&units[..count as usize])
}
