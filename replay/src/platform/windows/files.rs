//! Opens and identifies files in ways that a worker cannot mislead.

use super::checked;
use std::fs::{self, File};
use std::io;
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use windows_sys::Win32::Storage::FileSystem::*;

pub(crate) use clreplay_format::is_portable_file_name as is_plain_name;

/// How many folders deep drivers keep their files, with room to spare.
const MAX_DEPTH: usize = 16;

fn information(file: &File) -> io::Result<BY_HANDLE_FILE_INFORMATION> {
    let mut about = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the structure outlives the call.
    checked(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut about) }).map(|()| about)
}

/// Which file this is, for as long as it stays open.
pub(crate) fn identity(file: &File) -> io::Result<[u64; 2]> {
    let about = information(file)?;
    Ok([about.dwVolumeSerialNumber.into(), u64::from(about.nFileIndexHigh) << 32 | u64::from(about.nFileIndexLow)])
}

/// Which file this is, and which version of it. Copying or unpacking a file does not restore its time of last change.
pub(crate) fn version(file: &File) -> io::Result<[u64; 5]> {
    let (mut times, [volume, index]) = (FILE_BASIC_INFO::default(), identity(file)?);
    let (pointer, size) = ((&raw mut times).cast(), size_of::<FILE_BASIC_INFO>() as u32);
    // SAFETY: the structure is as large as the call is told.
    checked(unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, pointer, size) })?;
    Ok([volume, index, file.metadata()?.len(), times.ChangeTime as u64, times.LastWriteTime as u64])
}

/// The same, if a regular file is at this path.
pub(crate) fn version_at(path: &Path) -> Option<[u64; 5]> {
    version(&File::options().access_mode(FILE_READ_ATTRIBUTES).open(path.is_file().then_some(path)?).ok()?).ok()
}

/// Whether the file is in some folder to stay, as a temporary one is not.
pub(crate) fn has_name(file: &File) -> io::Result<bool> {
    information(file).map(|about| about.nNumberOfLinks > 0 && about.dwFileAttributes & FILE_ATTRIBUTE_TEMPORARY == 0)
}

/// Fills `bytes` without depending on the file's position, which workers share.
pub(crate) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_read(&mut bytes[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => done += len,
        }
    }
    Ok(())
}

/// Makes a folder, and any above it. Within the user's profile, only this user can enter it.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Opens a file or a folder, but not what a link or a junction at `path` leads to. It gives `None` for those.
fn open_unlinked(path: &Path, access: u32, sharing: u32) -> io::Result<Option<File>> {
    let flags = FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS;
    let file = File::options().access_mode(access).share_mode(sharing).custom_flags(flags).open(path)?;
    Ok((file.metadata()?.file_attributes() & FILE_ATTRIBUTE_REPARSE_POINT == 0).then_some(file))
}

/// Opens a regular file in one of the user's folders, such that its times can be set and it can be replaced.
pub(crate) fn open_own(path: &Path) -> io::Result<File> {
    let open = |access| open_unlinked(path, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);
    let file = open(FILE_GENERIC_READ | FILE_WRITE_ATTRIBUTES).or_else(|_| open(FILE_GENERIC_READ))?;
    file.filter(|file| file.metadata().is_ok_and(|about| about.is_file())).ok_or(io::ErrorKind::InvalidData.into())
}

/// Takes a file's path within the folder that is walked, the file, and its length.
type FileVisitor<'a> = &'a mut dyn FnMut(&Path, File, u64) -> io::Result<()>;

/// Visits the regular files in a folder that workers have written to. It is an error if it has over `max_entries`.
///
/// A worker may still be changing the folder. So each folder is held open, which keeps it from being replaced, and what
/// was opened is looked at again. Links of every kind, and names of devices, are passed over.
pub(crate) fn for_each_regular(folder: &Path, mut max_entries: usize, visit: FileVisitor) -> io::Result<()> {
    walk(folder, Path::new(""), &mut max_entries, visit)
}

fn walk(folder: &Path, path: &Path, entries_left: &mut usize, visit: FileVisitor) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        *entries_left = entries_left.checked_sub(1).ok_or(io::ErrorKind::QuotaExceeded)?;
        if !is_plain_name(entry.file_name().as_encoded_bytes()) {
            continue;
        }
        let opened = open_unlinked(&entry.path(), FILE_GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE)?;
        let Some(opened) = opened else { continue };
        let (about, path) = (opened.metadata()?, path.join(entry.file_name()));
        if about.is_dir() && path.components().count() < MAX_DEPTH {
            walk(&entry.path(), &path, entries_left, visit)?;
        } else if about.is_file() && information(&opened)?.nNumberOfLinks == 1 {
            visit(&path, opened, about.len())?;
        }
    }
    Ok(())
}
