//! Packs a driver's cache folder into one file, and unpacks it.
//!
//! The file is a zstd frame with a checksum. In it are lines of JSON: a [`Header`], then the path and length of each
//! file, followed by its bytes, then `null`. So it can describe nothing but regular files.

use super::key::Key;
use crate::platform::{self, files};
use crate::protocol::{receive, send};
use clreplay_format::Text;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

/// A folder with more files and folders, or more bytes, is not kept.
const MAX_ENTRIES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    /// The name under which the file was written, so that it serves no other key if it is renamed.
    name: String,
    results: Vec<String>,
}

/// What an entry holds.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Contents {
    pub results: Vec<String>,
    /// Each file's path within the folder.
    pub files: BTreeSet<PathBuf>,
}

/// Empty files hold no build, and PoCL leaves new ones at every run.
fn for_each_kept(folder: &Path, mut visit: impl FnMut(&Path, File, u64) -> io::Result<()>) -> io::Result<()> {
    let mut bytes_left = MAX_BYTES;
    files::for_each_regular(folder, MAX_ENTRIES, &mut |path, file, len| {
        bytes_left = bytes_left.checked_sub(len).ok_or(ErrorKind::QuotaExceeded)?;
        if len > 0 { visit(path, file, len) } else { Ok(()) }
    })
}

/// The files that [`pack`] would take.
pub(super) fn files_in(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    let add = |path: &Path, _, _| {
        paths.insert(path.to_owned());
        Ok(())
    };
    for_each_kept(folder, add).map(|()| paths)
}

fn copy_exactly(from: impl Read, len: u64, to: &mut impl Write) -> io::Result<()> {
    if io::copy(&mut from.take(len), to)? == len { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

pub(super) fn pack(to: impl Write, key: &Key, results: Vec<String>, folder: &Path) -> io::Result<()> {
    let mut to = zstd::Encoder::new(to, 1)?;
    to.include_checksum(true)?;
    send(&mut to, &Header { name: key.file_name(), results })?;
    for_each_kept(folder, |path, file, len| {
        send(&mut to, &(Text::from(path.as_os_str().as_encoded_bytes()), len))?;
        copy_exactly(file, len, &mut to)
    })?;
    send(&mut to, &())?;
    to.finish().map(drop)
}

/// `folder` must be new, and out of every worker's reach. After an error, what is in it must not be used.
pub(super) fn unpack(from: impl Read, key: &Key, folder: &Path) -> io::Result<Contents> {
    let mut from = BufReader::new(zstd::Decoder::new(from)?);
    let Header { name, results } = receive(&mut from)?;
    if name != key.file_name() {
        return Err(ErrorKind::InvalidData.into());
    }
    let (mut files, mut bytes_left) = (BTreeSet::new(), MAX_BYTES);
    while let Some((path, len)) = receive::<Option<(Text, u64)>>(&mut from)? {
        let is_plain = path.split(|byte| std::path::is_separator(*byte as char)).all(files::is_plain_name);
        let path = platform::path(&path);
        bytes_left = bytes_left.checked_sub(len).ok_or(ErrorKind::InvalidData)?;
        if files.len() >= MAX_ENTRIES || !is_plain {
            return Err(ErrorKind::InvalidData.into());
        }
        fs::create_dir_all(folder.join(path.parent().ok_or(ErrorKind::InvalidData)?))?;
        copy_exactly(&mut from, len, &mut File::create_new(folder.join(path))?)?;
        files.insert(path.to_owned());
    }
    // The checksum is compared only at the end of the frame.
    if from.read(&mut [0])? == 0 { Ok(Contents { results, files }) } else { Err(ErrorKind::InvalidData.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tempfile::tempdir;

    fn packed(folder: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        pack(&mut bytes, &Key::numbered(1, 1), vec!["same".into()], folder).map(|()| bytes)
    }

    fn with_one_build() -> tempfile::TempDir {
        let folder = tempdir().unwrap();
        fs::create_dir(folder.path().join("a b")).unwrap();
        fs::write(folder.path().join("a b/程序.so"), "built").unwrap();
        fs::write(folder.path().join("empty"), "").unwrap();
        folder
    }

    #[test]
    fn an_entry_serves_only_its_own_key() {
        let (bytes, copy) = (packed(with_one_build().path()).unwrap(), tempdir().unwrap());
        assert!(unpack(&bytes[..], &Key::numbered(2, 1), copy.path()).is_err());
        let contents = unpack(&bytes[..], &Key::numbered(1, 1), copy.path()).unwrap();
        assert_eq!(contents, Contents { results: vec!["same".into()], files: ["a b/程序.so".into()].into() });
        assert_eq!(fs::read(copy.path().join("a b/程序.so")).unwrap(), b"built");
    }

    #[test]
    fn no_cut_or_changed_entry_gives_other_bytes() {
        let bytes = packed(with_one_build().path()).unwrap();
        for at in 0..bytes.len() {
            assert!(unpack(&bytes[..at], &Key::numbered(1, 1), tempdir().unwrap().path()).is_err(), "cut at {at}");
            let (mut changed, copy) = (bytes.clone(), tempdir().unwrap());
            changed[at] ^= 1;
            if unpack(&changed[..], &Key::numbered(1, 1), copy.path()).is_ok() {
                assert_eq!(fs::read(copy.path().join("a b/程序.so")).unwrap(), b"built", "changed at {at}");
            }
        }
    }

    #[test]
    fn a_path_cannot_lead_out_of_the_folder() {
        let outer = tempdir().unwrap();
        let (inner, outside) = (outer.path().join("inner"), outer.path().join("outside"));
        fs::create_dir(&inner).unwrap();
        for path in ["../outside", outside.to_str().unwrap(), ""] {
            let mut lines = Vec::new();
            send(&mut lines, &Header { name: Key::numbered(1, 1).file_name(), results: Vec::new() }).unwrap();
            send(&mut lines, &(Text::from(path), 0)).and_then(|()| send(&mut lines, &())).unwrap();
            assert!(unpack(&zstd::encode_all(&lines[..], 1).unwrap()[..], &Key::numbered(1, 1), &inner).is_err());
            assert!(!outside.exists());
        }
    }

    #[test]
    fn a_folder_that_is_too_large_is_not_packed() {
        let folder = with_one_build();
        File::create(folder.path().join("sparse")).unwrap().set_len(MAX_BYTES + 1).unwrap();
        assert_eq!(packed(folder.path()).unwrap_err().kind(), ErrorKind::QuotaExceeded);
    }
}
