//! Asks Windows about the process's memory.

use super::memory_copy::copy_unless_protected;
use std::ops::Range;
use std::sync::OnceLock;
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_FREE, MEMORY_BASIC_INFORMATION, PAGE_EXECUTE, PAGE_EXECUTE_READ, PAGE_EXECUTE_READWRITE,
    PAGE_EXECUTE_WRITECOPY, PAGE_GUARD, PAGE_NOACCESS, VirtualQuery,
};
use windows_sys::Win32::System::ProcessStatus::{K32QueryWorkingSetEx, PSAPI_WORKING_SET_EX_INFORMATION};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetCurrentThreadStackLimits};

fn region_at(address: u64) -> MEMORY_BASIC_INFORMATION {
    let mut region = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: the structure has the size given. After a failure it stays zero.
    unsafe { VirtualQuery(address as _, &raw mut region, size_of_val(&region)) };
    region
}

/// A page's protection, if it is in the working set. Unlike [`region_at`], this does not walk the pages after it.
fn resident_protection(address: u64) -> Option<u32> {
    let mut page = PSAPI_WORKING_SET_EX_INFORMATION { VirtualAddress: address as _, ..Default::default() };
    // SAFETY: the structure has the size given, and any bits are valid for its flags.
    let flags = unsafe {
        K32QueryWorkingSetEx(GetCurrentProcess(), (&raw mut page).cast(), size_of_val(&page) as u32);
        page.VirtualAttributes.Flags as u32
    };
    (flags & 1 != 0).then_some(flags >> 4 & 0x7ff)
}

/// Whether the page of this address can be read.
pub fn is_readable(address: u64) -> bool {
    let allows = |protection| protection != 0 && protection & (PAGE_NOACCESS | PAGE_EXECUTE | PAGE_GUARD) == 0;
    resident_protection(address).is_some_and(allows)
        || match region_at(address) {
            // Wine knows nothing of the memory that a Linux driver gives out.
            MEMORY_BASIC_INFORMATION { State: MEM_FREE, .. } => copy_unless_protected(address, &mut [0]),
            region => region.State == MEM_COMMIT && allows(region.Protect),
        }
}

/// Whether an address lies in code.
pub(super) fn is_executable(address: u64) -> bool {
    region_at(address).Protect & (PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY)
        != 0
}

/// Whether all of a range is committed.
pub fn is_mapped(Range { mut start, end }: Range<u64>) -> bool {
    while start < end {
        let region = region_at(start);
        if region.State != MEM_COMMIT {
            return false;
        }
        start = region.BaseAddress as u64 + region.RegionSize as u64;
    }
    true
}

/// Fills `out` from these ranges of the process's memory, and says whether it could.
pub fn copy_memory(ranges: &[Range<u64>], mut out: &mut [u8]) -> bool {
    ranges.iter().all(|Range { start, end }| {
        out.split_off_mut(..(end - start) as usize).is_some_and(|part| copy_unless_protected(*start, part))
    })
}

/// Whether an address lies in the frame of a caller, on the thread's own stack. That takes no system call to know.
#[inline(never)]
pub fn is_on_stack(address: u64) -> bool {
    let (here, mut bottom, mut top) = (&raw const address as u64, 0, 0);
    // SAFETY: the pointers outlive the call.
    unsafe { GetCurrentThreadStackLimits(&raw mut bottom, &raw mut top) };
    // On a coroutine's stack that is no fiber's, `here` lies outside these bounds.
    bottom as u64 <= here && here <= address && address < top as u64
}

/// The machine's memory, in bytes.
pub fn physical_memory() -> u64 {
    static BYTES: OnceLock<u64> = OnceLock::new();
    *BYTES.get_or_init(|| {
        let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
        // SAFETY: the structure has its size in it.
        unsafe { GlobalMemoryStatusEx(&raw mut status) };
        status.ullTotalPhys
    })
}
