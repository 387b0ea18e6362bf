//! Gets the plain trace out of a gzip file, a zip file or a pipe.

use super::error::OpenError;
use super::frame::{self, PREAMBLE};
use super::limits;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

const OTHER_PACKERS: [(&[u8], &str); 5] = [
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ\0", "xz"),
    (b"BZh", "bzip2"),
    (b"7z\xbc\xaf\x27\x1c", "7-Zip"),
    (b"Rar!\x1a\x07", "RAR"),
];

/// Enough to reach the magic of a tar file.
const START: u64 = 262;

/// The file itself if it can be mapped as it is, or else a temporary one with the trace that it holds.
pub fn plain(mut file: File) -> Result<File, OpenError> {
    let mut start = Vec::new();
    (&file).take(START).read_to_end(&mut start)?;
    let (is_gzip, is_zip) = (start.starts_with(b"\x1f\x8b"), start.starts_with(b"PK"));
    if !is_gzip && !is_zip {
        recognise(&start)?;
    }
    if !file.metadata()?.is_file() {
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut start.chain(file), &mut copy)?;
        file = copy;
    }
    file.rewind()?;
    if is_gzip {
        extract("gzip", flate2::read::MultiGzDecoder::new(&file), &file)
    } else if is_zip {
        unzip(&file)
    } else {
        Ok(file)
    }
}

fn recognise(start: &[u8]) -> Result<(), OpenError> {
    let packer = OTHER_PACKERS.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, name)| *name);
    let packer = packer.or((start.get(257..) == Some(b"ustar")).then_some("tar"));
    frame::version(start).map(drop).map_err(|error| packer.map_or(error, OpenError::Packed))
}

fn unzip(file: &File) -> Result<File, OpenError> {
    let refuse = |problem| OpenError::Archive { kind: "zip", problem };
    let unreadable = |error| refuse(format!("it cannot be unpacked ({error}); unpack it yourself, or get it again"));
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(unreadable)?;
    // Traces are recognised by their first bytes, since archivers add files with similar names and users rename theirs.
    let holds_trace = |archive: &mut zip::ZipArchive<_>, at| {
        let mut start = [0; frame::MAGIC.len()];
        archive.by_index(at).map(|mut entry| entry.read_exact(&mut start).is_ok() && start == *frame::MAGIC)
    };
    let (mut traces, mut failure) = (Vec::new(), None);
    for at in 0..archive.len() {
        match holds_trace(&mut archive, at) {
            Ok(holds) => traces.extend(holds.then_some(at)),
            Err(error) => failure = Some(error),
        }
    }
    match (traces.as_slice(), failure) {
        (&[at], _) => extract("zip", archive.by_index(at).map_err(unreadable)?, file),
        ([], Some(error)) => Err(unreadable(error)),
        ([], None) => Err(refuse("it holds no trace; make one with `clreplay capture -- APP`".into())),
        (many, _) => Err(refuse(format!("it holds {} traces; unpack it and name one", many.len()))),
    }
}

/// What can be unpacked before an error is kept: the trace's own checksums tell how much of it is good.
fn extract(kind: &'static str, mut packed: impl Read, mut archive: &File) -> Result<File, OpenError> {
    let refuse = |problem| OpenError::Archive { kind, problem };
    let mut start = Vec::new();
    if let Err(error) = packed.by_ref().take(START).read_to_end(&mut start)
        && (start.len() as u64) < PREAMBLE
    {
        return Err(refuse(format!("it is damaged ({error}); get it again")));
    }
    recognise(&start).map_err(|error| refuse(format!("the file inside cannot be opened: {error}")))?;
    let no_space = |error| {
        refuse(format!(
            "it cannot be unpacked ({error}); set TMPDIR, or TMP on Windows, to a folder with more free space"
        ))
    };
    let mut plain = tempfile::tempfile().map_err(no_space)?;
    let (mut packed, mut buffer, mut size) = (start.chain(packed), vec![0; 1 << 16], 0);
    while let Ok(count @ 1..) = packed.read(&mut buffer) {
        size += count as u64;
        // Measuring against what has been read so far refuses a bomb at its start, not once it has filled a disk.
        if size > archive.stream_position()?.saturating_mul(limits::ARCHIVE_EXPANSION) {
            return Err(refuse("it exceeds clreplay's limit on expansion; if you trust it, unpack it yourself".into()));
        }
        plain.write_all(&buffer[..count]).map_err(no_space)?;
    }
    Ok(plain)
}
