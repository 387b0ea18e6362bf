//! Copies the regular files of a folder over a stream.

use crate::platform::{self, files};
use crate::protocol;
use crate::remote::Stream;
use clreplay_format::Text;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path};

/// For each file a line with the parts of its path and its length, then its bytes; and `null` after the last.
pub(super) fn send(mut stream: &Stream, folder: &Path) -> io::Result<()> {
    files::for_each_regular(folder, usize::MAX, &mut |path, file, len| {
        let parts = Vec::from_iter(path.iter().map(|part| Text::from(part.as_encoded_bytes())));
        protocol::send(stream, &(parts, len))?;
        io::copy(&mut file.take(len), &mut stream).map(drop)
    })?;
    protocol::send(stream, &())
}

/// Any of the files can then be run.
pub(super) fn receive(stream: &mut Stream, folder: &Path) -> io::Result<()> {
    while let Some((parts, len)) = protocol::receive::<Option<(Vec<Text>, u64)>>(stream)? {
        let within: std::path::PathBuf = parts.iter().map(|part| platform::path(part)).collect();
        if !within.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let path = folder.join(within);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        platform::write_script(&path, "")?;
        io::copy(&mut Read::take(&mut *stream, len), &mut File::create(path)?)?;
    }
    Ok(())
}
