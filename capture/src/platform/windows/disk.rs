//! Asks a file's disk for its free space, and sets some of it aside.

use super::checked;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::windows::io::AsRawHandle;
use windows_sys::Wdk::Storage::FileSystem::{FileFsSizeInformation, NtQueryVolumeInformationFile};
use windows_sys::Wdk::System::SystemServices::FILE_FS_SIZE_INFORMATION;
use windows_sys::Win32::Storage::FileSystem::{FILE_ALLOCATION_INFO, FileAllocationInfo, SetFileInformationByHandle};
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;

/// The bytes that this user may still write. `None` for a pipe, a device, or a file system that does not say.
pub fn free_bytes(file: &File) -> Option<u64> {
    let (mut status, mut disk) = (IO_STATUS_BLOCK::default(), FILE_FS_SIZE_INFORMATION::default());
    let (place, size) = ((&raw mut disk).cast(), size_of_val(&disk) as u32);
    // SAFETY: the structure has the size given. After a failure it stays zero.
    unsafe { NtQueryVolumeInformationFile(file.as_raw_handle(), &raw mut status, place, size, FileFsSizeInformation) };
    let unit = u64::from(disk.SectorsPerAllocationUnit) * u64::from(disk.BytesPerSector);
    (disk.TotalAllocationUnits > 0).then(|| (disk.AvailableAllocationUnits as u64).saturating_mul(unit))
}

/// Gives the file the disk's blocks up to the end of these bytes, which must lie beyond its own. Closing it frees them.
pub fn allocate(file: &File, bytes: Range<u64>) -> io::Result<()> {
    let wanted = FILE_ALLOCATION_INFO { AllocationSize: bytes.end as i64 };
    let (place, size) = ((&raw const wanted).cast(), size_of_val(&wanted) as u32);
    // SAFETY: the structure has the size given.
    checked(unsafe { SetFileInformationByHandle(file.as_raw_handle(), FileAllocationInfo, place, size) })
}
