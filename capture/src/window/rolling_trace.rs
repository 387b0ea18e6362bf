//! Keeps the last launches of a run in the trace file, which is replaced whole each time.

use super::entry::Entry;
use super::last_segments::LastSegments;
use super::trace_output::TraceOutput;
use super::window_trace::WindowTrace;
use clreplay_format::{End, Origin, Record, Selection, Summary, Writer};
use std::fs::{File, Permissions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The file is replaced at most this often while the app runs, in case clreplay itself is killed.
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// After that it is left alone for so many times as long as it took.
const PAUSE_FACTOR: u32 = 50;

/// Where the trace goes.
enum Target {
    /// A file, with its permissions.
    Replaced(PathBuf, Permissions),
    /// A pipe or a device, or a file in a folder that cannot be written. It is written once, at the end.
    Once(File),
}

pub struct RollingTrace {
    pub segments: LastSegments,
    target: Target,
    origin: Origin,
    selection: Selection,
    /// The file, while it is to have each entry at once and no segment has been dropped from it.
    synced: Option<(Writer, WindowTrace)>,
    next_save: Instant,
    has_changed: bool,
}

impl RollingTrace {
    pub fn new(file: File, path: &Path, origin: Origin, selection: Selection) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let path = path
            .canonicalize()
            .ok()
            .filter(|path| metadata.is_file() && tempfile::tempfile_in(folder_of(path)).is_ok());
        let segments =
            LastSegments::new(&path.as_deref().map_or_else(std::env::temp_dir, |path| folder_of(path).into()));
        let target = path.map_or(Target::Once(file), |path| Target::Replaced(path, metadata.permissions()));
        let mut this =
            Self { segments, target, origin, selection, synced: None, next_save: Instant::now(), has_changed: true };
        this.save_if_due().map(|()| this)
    }

    pub fn push(&mut self, entry: Entry) -> io::Result<()> {
        let oldest = self.segments.oldest();
        let copy = self.synced.as_ref().map(|_| entry.clone());
        self.segments.push(entry)?;
        self.has_changed = true;
        self.synced.take_if(|_| self.segments.oldest() != oldest);
        let (Some((writer, trace)), Some(entry)) = (&mut self.synced, copy) else { return Ok(()) };
        trace.take(entry, &mut TraceOutput { writer, store: Some(&mut self.segments.store) })
    }

    /// Brings the file up to date, unless that was done lately.
    pub fn save_if_due(&mut self) -> io::Result<()> {
        let began = Instant::now();
        if let Some((writer, _)) = &mut self.synced {
            writer.flush()?;
        } else if self.has_changed && began >= self.next_save && matches!(self.target, Target::Replaced(..)) {
            self.replace(|mut writer, _, _| writer.flush())?;
            (self.next_save, self.has_changed) = (began + SAVE_EVERY.max(began.elapsed() * PAUSE_FACTOR), false);
        }
        Ok(())
    }

    /// Puts all that is held on the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        match (&mut self.synced, &self.target) {
            (Some((writer, _)), _) => writer.sync(),
            (None, Target::Replaced(path, _)) => {
                let folder = File::open(folder_of(path))?;
                self.synced = Some(self.replace(|mut writer, trace, _| writer.sync().map(|()| (writer, trace)))?);
                folder.sync_all()
            }
            (None, Target::Once(_)) => Ok(()),
        }
    }

    pub fn finish(mut self, end: End) -> io::Result<Summary> {
        self.synced = None;
        self.replace(|mut writer, mut trace, segments| {
            trace.finish(&mut TraceOutput { writer: &mut writer, store: Some(&mut segments.store) })?;
            writer.finish(end)
        })
    }

    /// Writes a trace, which takes the old one's place only once `close` has succeeded.
    fn replace<T>(
        &mut self,
        close: impl FnOnce(Writer, WindowTrace, &mut LastSegments) -> io::Result<T>,
    ) -> io::Result<T> {
        let write = |file| {
            let mut writer = Writer::new(file)?;
            writer.allow_quick_compression();
            writer.record(&Record::Origin(self.origin.clone()))?;
            writer.select(self.selection)?;
            let trace = self.segments.write(&mut writer, self.selection)?;
            close(writer, trace, &mut self.segments)
        };
        match &self.target {
            Target::Once(file) => write(file.try_clone()?),
            Target::Replaced(path, permissions) => {
                let new = tempfile::Builder::new().prefix(".clreplay-").tempfile_in(folder_of(path))?;
                new.as_file().set_permissions(permissions.clone())?;
                let closed = write(new.as_file().try_clone()?)?;
                new.persist(path)?;
                Ok(closed)
            }
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
