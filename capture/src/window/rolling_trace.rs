//! Keeps the last launches of a run in the trace file, which is written anew each time.

use super::entry::Entry;
use super::last_segments::LastSegments;
use super::trace_output::TraceOutput;
use super::window_trace::WindowTrace;
use crate::trace_file;
use clreplay_format::{End, Origin, Selection, Summary, Writer};
use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::time::{Duration, Instant};

/// The file is rewritten at most this often while the app runs, in case clreplay itself is killed.
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// After that it is left alone for so many times as long as it took.
const PAUSE_FACTOR: u32 = 50;

pub struct RollingTrace {
    pub segments: LastSegments,
    file: File,
    /// A pipe or a device is written once, at the end.
    can_rewrite: bool,
    origin: Origin,
    selection: Selection,
    /// The trace in the file, while it is to have each entry at once and no segment has been dropped from it.
    synced: Option<(Writer, WindowTrace)>,
    next_save: Instant,
    has_changed: bool,
}

impl RollingTrace {
    pub fn new(file: File, path: &Path, origin: Origin, selection: Selection) -> io::Result<Self> {
        let can_rewrite = file.metadata()?.is_file();
        let beside = path.canonicalize().ok().and_then(|path| Some(path.parent()?.to_owned()));
        let folder = beside.filter(|folder| can_rewrite && tempfile::tempfile_in(folder).is_ok());
        let segments = LastSegments::new(&folder.unwrap_or_else(std::env::temp_dir));
        let next_save = Instant::now();
        let mut this =
            Self { segments, file, can_rewrite, origin, selection, synced: None, next_save, has_changed: true };
        this.save().map(|()| this)
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) -> io::Result<()> {
        let (oldest, copy) = (self.segments.oldest(), self.synced.as_ref().map(|_| entry.clone()));
        self.segments.push(entry)?;
        self.has_changed = true;
        match (&mut self.synced, copy) {
            // Just after a segment has been dropped, there is least to write.
            _ if self.segments.oldest() != oldest => {
                self.synced = None;
                if Instant::now() >= self.next_save { self.save() } else { Ok(()) }
            }
            (Some((writer, trace)), Some(entry)) => {
                trace.take(entry, &mut TraceOutput { writer, store: Some(&mut self.segments.store) })
            }
            _ => Ok(()),
        }
    }

    /// Brings the file up to date, unless that was done lately or a new segment may soon do it.
    pub fn flush(&mut self) -> io::Result<()> {
        match &mut self.synced {
            Some((writer, _)) => writer.flush(),
            None if self.has_changed && Instant::now() >= self.next_save + SAVE_EVERY => self.save(),
            None => Ok(()),
        }
    }

    /// Puts all that is held on the disk. The commands of earlier segments have ended, so none can freeze the machine
    /// while the file is rewritten for a new one.
    pub fn sync(&mut self) -> io::Result<()> {
        if self.synced.is_none() && self.can_rewrite {
            self.synced = Some(self.rewrite()?);
        }
        self.synced.as_mut().map_or(Ok(()), |(writer, _)| writer.sync())
    }

    pub fn finish(mut self, end: End) -> io::Result<Summary> {
        self.synced = None;
        let (mut writer, mut trace) = self.rewrite()?;
        trace.finish(&mut TraceOutput { writer: &mut writer, store: Some(&mut self.segments.store) })?;
        writer.finish(end)
    }

    fn save(&mut self) -> io::Result<()> {
        let began = Instant::now();
        if self.can_rewrite {
            self.rewrite()?.0.flush()?;
        }
        (self.next_save, self.has_changed) = (began + SAVE_EVERY.max(began.elapsed() * PAUSE_FACTOR), false);
        Ok(())
    }

    /// It writes in place, since a second copy would double the disk that a long run needs.
    fn rewrite(&mut self) -> io::Result<(Writer, WindowTrace)> {
        if self.can_rewrite {
            self.file.set_len(0)?;
            self.file.rewind()?;
        }
        let mut writer = trace_file::begin(self.file.try_clone()?, self.origin.clone(), self.selection)?;
        self.segments.write(&mut writer, self.selection).map(|trace| (writer, trace))
    }
}
