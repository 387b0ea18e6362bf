//! All that the server knows of its trace.

use crate::cache::lock;
use crate::checked::Checked;
use crate::commands::Commands;
use crate::edits::Edits;
use crate::index::SharedIndex;
use crate::request::Cancellation;
use crate::{calls, jobs, memory};
use clreplay_format::{Call, CallIndex, Damage, Trace};
use clreplay_inspect::describe::{Describer, Description};
use clreplay_model::SeekIndex;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

/// As much as the main thread has, since sources are parsed by recursion.
pub const STACK_SIZE: usize = 8 << 20;

/// The second pass over a trace begins when the first is here. On two cores, that leaves one for the browser to start on.
const HEAD_START: CallIndex = CallIndex(1 << 20);

/// A trace, with what only the command line knows of it.
pub struct ViewedTrace {
    /// The trace.
    pub trace: Trace,
    /// Its file, as the user named it.
    pub path: PathBuf,
    /// What `clreplay info` prints: each label with its lines.
    pub about: Vec<(&'static str, Vec<String>)>,
    /// Quotes one word of a command for the user's shell.
    pub shell_word: fn(&[u8]) -> String,
}

pub struct Viewer {
    /// It is never dropped, so that what borrows it can be kept between requests.
    pub trace: &'static Arc<Trace>,
    pub about: Vec<(&'static str, Vec<String>)>,
    pub commands: Commands,
    pub index: SharedIndex,
    /// Set once that and the checkpoints are complete, from when any jump is quick.
    pub indexed: OnceLock<()>,
    /// What a check of every byte of the file has found, once that is done: any damage, with the launches before it.
    verified: OnceLock<Option<(Damage, u64)>>,
    pub checked: OnceLock<Checked>,
    /// It keeps the sources that it has parsed.
    describer: Mutex<Describer<'static>>,
    pub selections: calls::Selections,
    pub memory: memory::Caches,
    pub edits: Edits,
    pub jobs: jobs::Jobs,
}

impl Viewer {
    pub fn new(ViewedTrace { trace, path, about, shell_word }: ViewedTrace) -> io::Result<Self> {
        let trace: &Arc<Trace> = Box::leak(Box::new(Arc::new(trace)));
        let (index, indexed, verified, checked, selections, memory, edits) = Default::default();
        let (describer, jobs) = (Mutex::new(Describer::new(trace)), jobs::Jobs::new(&path)?);
        Ok(Self {
            trace,
            about,
            commands: Commands { path, shell_word },
            index,
            indexed,
            verified,
            checked,
            describer,
            selections,
            memory,
            edits,
            jobs,
        })
    }

    /// Starts all that takes a pass over the trace. The first screen waits for none of it.
    pub fn start_reading(self: &Arc<Self>) -> io::Result<()> {
        let (viewer, thread) = (self.clone(), || std::thread::Builder::new().stack_size(STACK_SIZE));
        let checkpoints = thread().spawn(move || {
            drop(viewer.index.covering(HEAD_START, &Cancellation::default()));
            // A seek saves checkpoints on its way, which later seeks start from.
            _ = SeekIndex::open(viewer.trace).seek(CallIndex(viewer.trace.summary().calls));
        })?;
        let viewer = self.clone();
        thread().spawn(move || {
            viewer.index.build(viewer.trace);
            viewer.indexed.get_or_init(|| _ = checkpoints.join());
            viewer.verified.get_or_init(|| {
                let mut copy = Trace::from_file(viewer.trace.file().try_clone().ok()?).ok()?;
                copy.verify();
                Some((copy.damage()?, copy.summary().launches))
            });
            viewer.checked.get_or_init(|| Checked::new(viewer.trace));
        })?;
        Ok(())
    }

    /// The earliest damage that is known so far.
    pub fn damage(&self) -> Option<Damage> {
        let found =
            self.verified.get().copied().flatten().map(|(damage, _)| damage).into_iter().chain(self.trace.damage());
        found.min_by_key(|damage| (!damage.loses_records(), damage.offset))
    }

    /// How many calls come before any damage.
    pub fn calls(&self) -> u64 {
        let end = self.damage().filter(Damage::loses_records).map(|damage| damage.call.0);
        end.unwrap_or(u64::MAX).min(self.trace.summary().calls)
    }

    /// How many of those are launches.
    pub fn launches(&self) -> u64 {
        self.verified.get().copied().flatten().map_or(self.trace.summary().launches, |(_, launches)| launches)
    }

    /// A call's arguments by name. Those of a kernel have their names and types once the index has reached that kernel.
    pub fn describe<'c>(&self, call: &'c Call) -> Description<'c> {
        let kernel = self.index.read().kernel_objects.like(call).cloned();
        lock(&self.describer).describe_alone(call, kernel.as_ref())
    }
}
