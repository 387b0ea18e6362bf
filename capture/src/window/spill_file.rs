//! Bytes that are held in memory while they are few, and then in an unnamed file.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use tempfile::SpooledTempFile;

pub struct SpillFile {
    file: SpooledTempFile,
    len: u64,
}

impl SpillFile {
    pub fn new(in_memory: usize, folder: &Path) -> Self {
        Self { file: SpooledTempFile::new_in(in_memory, folder), len: 0 }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.write_all(bytes)?;
        self.len = self.len.max(offset + bytes.len() as u64);
        Ok(())
    }

    pub fn reader_at(&mut self, offset: u64) -> io::Result<impl Read> {
        self.file.seek(SeekFrom::Start(offset))?;
        Ok(&mut self.file)
    }
}
