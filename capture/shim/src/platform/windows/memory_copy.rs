//! Copies memory that may be protected at any moment, without ever raising an exception.

use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// Fills `out` from this address, and says whether it could.
pub fn copy_unless_protected(address: u64, out: &mut [u8]) -> bool {
    let (to, size) = (out.as_mut_ptr().cast(), out.len());
    // SAFETY: the kernel writes only to `out`, and checks the addresses that it reads.
    unsafe { ReadProcessMemory(GetCurrentProcess(), address as _, to, size, std::ptr::null_mut()) != 0 }
}
