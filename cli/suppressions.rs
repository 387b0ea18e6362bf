//! The file that `--suppressions` names.

use crate::finding::shown;
use crate::message::warn;
use crate::output;
use clreplay_format::Trace;
use clreplay_inspect::matched_entries;
use clreplay_replay::suppress::Suppressions;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A larger file is something else, such as a trace given by mistake.
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct SuppressionsFile {
    pub path: PathBuf,
    pub entries: Suppressions,
    /// The lines of the entries that have matched; `None` until a trace has been read.
    matched: Arc<Mutex<Option<BTreeSet<usize>>>>,
}

impl SuppressionsFile {
    /// The error is fit for a terminal.
    pub fn read(path: PathBuf) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| format!("cannot read the file: {error}"))? as u64 > MAX_BYTES {
            return Err("the file is larger than 1 MiB; give a TOML file of [[suppress]] entries".into());
        }
        let entries = Suppressions::parse(&bytes).map_err(|bad| shown(&bad.to_string()).to_string())?;
        Ok(Self { path, entries, matched: Arc::default() })
    }

    fn matched(&self) -> MutexGuard<'_, Option<BTreeSet<usize>>> {
        self.matched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes which entries match something in a trace.
    pub fn match_in(&self, trace: &Trace) {
        let lines = matched_entries(trace, &self.entries);
        self.matched().get_or_insert_default().extend(lines);
    }

    /// The same for the second trace of `diff`, to which call numbers do not refer.
    pub fn match_names_in(&self, trace: &Trace) {
        Self { entries: self.entries.renumbered(std::iter::empty()), ..self.clone() }.match_in(trace);
    }

    /// Warns of each entry that matched nothing in any of the traces.
    pub fn warn_of_unmatched(&self, traces: usize) {
        let Some(matched) = self.matched().clone() else { return };
        let (path, place) = (output::path(&self.path), if traces > 1 { "any of the traces" } else { "the trace" });
        for line in self.entries.lines().filter(|line| !matched.contains(line)) {
            warn(format_args!("{path}, line {line}: this entry matches nothing in {place}"));
        }
    }
}
