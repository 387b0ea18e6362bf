//! Opens and identifies files in ways that a worker, or another user, cannot mislead.

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags};
use std::fs::{DirBuilder, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;

/// How many folders deep drivers keep their files, with room to spare.
const MAX_DEPTH: usize = 16;

/// Which file this is, for as long as it stays open.
pub(crate) fn identity(file: &File) -> io::Result<[u64; 2]> {
    file.metadata().map(|file| [file.dev(), file.ino()])
}

/// Which file this is, and which version of it. The system sets the time of the last change, and no program can.
pub(crate) fn version(file: &File) -> io::Result<[u64; 5]> {
    file.metadata().map(version_in)
}

/// The same, if a regular file is at this path.
pub(crate) fn version_at(path: &Path) -> Option<[u64; 5]> {
    path.metadata().ok().filter(Metadata::is_file).map(version_in)
}

fn version_in(file: Metadata) -> [u64; 5] {
    [file.dev(), file.ino(), file.len(), file.ctime() as u64, file.ctime_nsec() as u64]
}

/// Whether the file is in some folder, as a temporary one is not.
pub(crate) fn has_name(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() > 0)
}

/// Fills `bytes` without using the file's position, which workers share.
pub(crate) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

/// Makes a folder, and any above it, that only this user can enter.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Follows no link at `name`, and does not wait for a pipe's writer.
fn open_at(folder: impl AsFd, name: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?.into())
}

/// Opens a regular file that belongs to this user.
pub(crate) fn open_own(path: &Path) -> io::Result<File> {
    let file = open_at(CWD, path)?;
    let about = file.metadata()?;
    // SAFETY: the call takes no pointer, and cannot fail.
    let is_own = about.uid() == unsafe { libc::geteuid() };
    if about.is_file() && is_own { Ok(file) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// Takes a file's path within the folder that is walked, the file, and its length.
type FileVisitor<'a> = &'a mut dyn FnMut(&Path, File, u64) -> io::Result<()>;

/// Visits the regular files in a folder that workers have written to. It is an error if it has over `max_entries`.
///
/// A process that a worker started may still be changing the folder. So each name is opened from its open parent, and
/// what was opened is looked at again. Links, of either kind, and special files are passed over.
pub(crate) fn for_each_regular(folder: &Path, mut max_entries: usize, visit: FileVisitor) -> io::Result<()> {
    walk(&open_at(CWD, folder)?, Path::new(""), &mut max_entries, visit)
}

fn walk(folder: &File, path: &Path, entries_left: &mut usize, visit: FileVisitor) -> io::Result<()> {
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name == b"." || name == b".." {
            continue;
        }
        *entries_left = entries_left.checked_sub(1).ok_or(io::ErrorKind::QuotaExceeded)?;
        let name = super::path(name);
        let kind = FileType::from_raw_mode(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
        if !matches!(kind, FileType::RegularFile | FileType::Directory) {
            continue;
        }
        let (opened, path) = (open_at(folder, name)?, path.join(name));
        let about = opened.metadata()?;
        if about.is_dir() && path.components().count() < MAX_DEPTH {
            walk(&opened, &path, entries_left, visit)?;
        } else if about.is_file() && about.nlink() == 1 {
            visit(&path, opened, about.len())?;
        }
    }
    Ok(())
}

/// Whether this name, in a folder, stands for a file in that folder.
pub(crate) fn is_plain_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_temporary_file_has_no_name() {
        assert!(!super::has_name(&tempfile::tempfile().unwrap()).unwrap());
    }
}
