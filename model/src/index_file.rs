//! Keeps a trace's index between runs, as one file in the user's cache folder.
//!
//! The file holds compressed segments, then a table of them, then that table's offset. It is replaced whole, never
//! changed, so commands may share it. It is only a copy of what the trace says: if it is missing, damaged or cannot be
//! written, the calls are read again, and the answer is the same.

use bincode::config::standard;
use clreplay_format::{CallIndex, Damage, Trace, block_hash};
use etcetera::BaseStrategy;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Past this size in all, the files that were used longest ago are deleted.
const MAX_FOLDER_BYTES: u64 = 256 << 20;

/// A larger checkpoint is left out. Kernels share programs, which a checkpoint repeats, so it can dwarf its trace.
const MAX_CHECKPOINT_BYTES: u64 = 256 << 20;

/// The calls between two checkpoints. Ranges are of the file, continued by the bytes that are not saved yet.
#[derive(Serialize, Deserialize)]
struct IndexSegment {
    /// The first call that had not been read at its checkpoint.
    end: CallIndex,
    checkpoint: Range<u64>,
    writers: Range<u64>,
}

/// One trace's segments, in order.
#[derive(Default)]
pub(crate) struct IndexFile {
    path: Option<PathBuf>,
    /// The damage that was known when the trace's name was computed.
    damage: Option<Damage>,
    table: Vec<IndexSegment>,
    /// The file, and how many of its bytes are segments.
    saved: Option<(File, u64)>,
    unsaved: Vec<u8>,
}

impl IndexFile {
    pub fn open(trace: &Trace) -> Self {
        let mut segments = Self { path: path(trace), damage: trace.damage(), ..Self::default() };
        if segments.load().is_none() {
            segments.clear();
        }
        segments
    }

    fn load(&mut self) -> Option<()> {
        let (mut file, mut offset) = (File::open(self.path.as_ref()?).ok()?, [0; 8]);
        let end = file.seek(SeekFrom::End(-8)).ok()?;
        file.read_exact(&mut offset).ok()?;
        _ = file.set_modified(SystemTime::now());
        let start = u64::from_le_bytes(offset);
        self.table = decode(&read(&file, start..end).ok()?)?.0;
        self.saved = Some((file, start));
        Some(())
    }

    pub fn clear(&mut self) {
        (self.table, self.saved, self.unsaved) = Default::default();
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// How many segments end at or before this call.
    pub fn ending_by(&self, call: CallIndex) -> usize {
        self.table.partition_point(|segment| segment.end <= call)
    }

    /// The checkpoint at a segment's end, with its size in bytes; `None` if the file is damaged.
    pub fn checkpoint<T: DeserializeOwned>(&self, segment: usize) -> Option<(T, u64)> {
        self.get(self.table[segment].checkpoint.clone())
    }

    /// A segment's writers; `None` if the file is damaged.
    pub fn writers<T: DeserializeOwned>(&self, segment: usize) -> Option<T> {
        Some(self.get(self.table[segment].writers.clone())?.0)
    }

    fn saved_size(&self) -> u64 {
        self.saved.as_ref().map_or(0, |(_, size)| *size)
    }

    fn get<T: DeserializeOwned>(&self, range: Range<u64>) -> Option<(T, u64)> {
        match range.start.checked_sub(self.saved_size()) {
            Some(start) => decode(self.unsaved.get(start as usize..(range.end - self.saved_size()) as usize)?),
            None => decode(&read(&self.saved.as_ref()?.0, range).ok()?),
        }
    }

    /// Adds a segment, unless its checkpoint is too large. Gives the checkpoint's size in bytes.
    pub fn push(&mut self, end: CallIndex, checkpoint: &impl Serialize, writers: &impl Serialize) -> u64 {
        let Ok(((checkpoint, size), (writers, _))) = encode(checkpoint).and_then(|it| Ok((it, encode(writers)?)))
        else {
            return MAX_CHECKPOINT_BYTES;
        };
        let [checkpoint, writers] = [checkpoint, writers].map(|bytes| {
            let start = self.saved_size() + self.unsaved.len() as u64;
            self.unsaved.extend(&bytes);
            start..start + bytes.len() as u64
        });
        self.table.push(IndexSegment { end, checkpoint, writers });
        size
    }

    /// Writes the file again, if there are new segments.
    ///
    /// Calls just before newly found damage may lack records. An intact copy of the trace has the same name, and must
    /// not get checkpoints that were made from those.
    pub fn save(&mut self, trace: &Trace) {
        if let Some(path) = self.path.as_ref().filter(|_| !self.unsaved.is_empty() && trace.damage() == self.damage)
            && let Ok(file) = self.write(path)
        {
            self.saved = Some((file, self.saved_size() + std::mem::take(&mut self.unsaved).len() as u64));
        }
    }

    fn write(&self, path: &Path) -> io::Result<File> {
        let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
        fs::create_dir_all(folder)?;
        delete_oldest(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Some((old, size)) = &self.saved {
            file.write_all(&read(old, 0..*size)?)?;
        }
        let start = self.saved_size() + self.unsaved.len() as u64;
        [&self.unsaved[..], &encode(&self.table)?.0, &start.to_le_bytes()]
            .iter()
            .try_for_each(|it| file.write_all(it))?;
        // Unlike `persist`, this replaces a file that is open on Windows too.
        let (file, temporary) = file.keep()?;
        fs::rename(&temporary, path).inspect_err(|_| _ = fs::remove_file(&temporary)).map(|()| file)
    }
}

/// The file is named by the trace's contents, so it follows a trace that is moved or packed. The executable is in the
/// name too, since a checkpoint is laid out as this build's types are.
fn path(trace: &Trace) -> Option<PathBuf> {
    let build = fs::metadata(std::env::current_exe().ok()?).ok()?;
    let name = block_hash(
        format!("{:?}", (trace.content_hash(), trace.damage(), build.len(), build.modified().ok()?)).as_bytes(),
    );
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("clreplay/index").join(format!("{name:032x}")))
}

fn delete_oldest(folder: &Path) -> io::Result<()> {
    let described = |entry: fs::DirEntry| {
        let about = entry.metadata().ok()?;
        Some((about.modified().ok()?, about.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(described).collect();
    files.sort_unstable();
    let mut total = 0;
    for (_, size, path) in files.into_iter().rev() {
        total += size;
        if total > MAX_FOLDER_BYTES {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}

fn read(mut file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end.saturating_sub(range.start)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Bytes that refuse to grow past the limit.
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let fits = (self.0.len() + bytes.len()) as u64 <= MAX_CHECKPOINT_BYTES;
        if fits { self.0.write(bytes) } else { Err(io::ErrorKind::FileTooLarge.into()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The value compressed, with a checksum, and its size before that.
fn encode(value: &impl Serialize) -> io::Result<(Vec<u8>, u64)> {
    let (mut plain, mut compressor) = (Bounded(Vec::new()), zstd::bulk::Compressor::new(1)?);
    bincode::serde::encode_into_std_write(value, &mut plain, standard()).map_err(io::Error::other)?;
    compressor.include_checksum(true)?;
    Ok((compressor.compress(&plain.0)?, plain.0.len() as u64))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, u64)> {
    let (value, size) = bincode::serde::decode_from_slice(&zstd::decode_all(bytes).ok()?, standard()).ok()?;
    Some((value, size as u64))
}
