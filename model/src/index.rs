//! Seeks to any call of a trace, through saved checkpoints and lists of each object's writers.
//!
//! The index is derived from the calls, so every trace gets one. It grows only as far as someone has sought.

use crate::checkpoint::Checkpoint;
use crate::cursor::Cursor;
use crate::index_file::IndexFile;
use clreplay_format::{Action, Call, CallIndex, Damage, ObjectId, RunPosition, State, Trace};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The fewest calls between two checkpoints. Following this many takes about as long as starting a process.
const MIN_SPACING: u64 = 4096;

/// Large checkpoints lie further apart, so that saving them costs no more than this for each call of the trace.
const BYTES_PER_CALL: u64 = 64;

/// A command that may have written to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemoryWrite {
    /// The command.
    pub call: CallIndex,
    /// Where its bytes came from.
    pub kind: WriteKind,
}

/// Where the bytes that a command wrote came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WriteKind {
    /// A kernel.
    Launch,
    /// The commands of a command buffer.
    CommandBuffer,
    /// The app: a write, a fill or an unmap.
    Host,
    /// This owner of memory.
    Copy(ObjectId),
    /// A native kernel, another API, or a migration that discards the contents.
    Other,
}

/// For each owner of memory, its writers in run order.
type Writers = FxHashMap<ObjectId, Vec<MemoryWrite>>;

/// The way to any call of a trace.
pub struct SeekIndex<'a> {
    trace: &'a Trace,
    file: IndexFile,
}

impl<'a> SeekIndex<'a> {
    /// Finds what earlier uses of this trace have left in the user's cache folder.
    pub fn open(trace: &'a Trace) -> Self {
        Self { trace, file: IndexFile::open(trace) }
    }

    /// A [replayed](Cursor::replayed) cursor whose next call is the first, in run order, with this number or a higher.
    pub fn seek(&mut self, target: CallIndex) -> Result<Cursor<'a>, Damage> {
        Ok(self.walk(target)?.0)
    }

    /// The writers of the `wanted` owners, in run order, up to where [`Self::seek`] would stop.
    pub fn writers(&mut self, target: CallIndex, wanted: impl Fn(ObjectId) -> bool) -> Result<Writers, Damage> {
        let mut all = Writers::default();
        let (_, passed, latest) = self.walk(target)?;
        for writers in (0..passed).map(|segment| self.file.writers(segment)).chain([Some(latest)]) {
            let Some(writers) = writers else {
                self.file.clear();
                return self.writers(target, wanted);
            };
            for (owner, mut more) in writers.into_iter().filter(|(owner, _)| wanted(*owner)) {
                all.entry(owner).or_default().append(&mut more);
            }
        }
        Ok(all)
    }

    /// Starts at the last checkpoint before the target, and saves new ones on the way. Gives the cursor, the number of
    /// segments behind it, and the writers since those.
    fn walk(&mut self, target: CallIndex) -> Result<(Cursor<'a>, usize, Writers), Damage> {
        let mut passed = self.file.ending_by(target);
        let (mut cursor, mut due) = (Cursor::replayed(self.trace), MIN_SPACING);
        if let Some(last) = passed.checked_sub(1) {
            let Some((position, checkpoint, size)) = self.restore(last) else {
                self.file.clear();
                return self.walk(target);
            };
            due = next_due(&position, size);
            cursor = Cursor::resume(self.trace, position, checkpoint);
        }
        let (mut writers, extends) = (Writers::default(), passed == self.file.len());
        while let Some(call) = cursor.next().transpose()? {
            if call.index >= target {
                cursor.repeat();
                break;
            }
            if let Some(recorded) = cursor.recorded_call().filter(|_| call.function.enqueues && cursor.runs()) {
                add_writer(&mut writers, recorded, cursor.state());
            }
            cursor.apply();
            // A checkpoint from which the target could not be reached is of no use, and would hide writers from it.
            let is_due = |position: &&RunPosition| extends && (due..=target.0).contains(&position.next_call().0);
            if let Some(position) = cursor.position().filter(is_due) {
                let size = self.file.push(position.next_call(), &(position, cursor.checkpoint()), &writers);
                due = next_due(position, size);
                if self.file.len() > passed {
                    (passed, writers) = (passed + 1, Writers::default());
                }
            }
        }
        self.file.save(self.trace);
        Ok((cursor, passed, writers))
    }

    fn restore(&self, segment: usize) -> Option<(RunPosition, Checkpoint, u64)> {
        let ((position, checkpoint), size) = self.file.checkpoint(segment)?;
        Some((position, checkpoint, size))
    }
}

/// The call at which a checkpoint should follow one of `size` bytes.
fn next_due(position: &RunPosition, size: u64) -> u64 {
    position.next_call().0 + MIN_SPACING.max(size / BYTES_PER_CALL)
}

fn add_writer(writers: &mut Writers, call: &Call, state: &State) {
    let accesses = if call.succeeded() { state.accesses(call) } else { Vec::new() };
    let kind = match (call.function.action, &accesses[..]) {
        (Action::Launch, _) => WriteKind::Launch,
        (Action::RunCommands, _) => WriteKind::CommandBuffer,
        (Action::Transfer(_), [from, _]) => WriteKind::Copy(from.owner),
        (Action::Transfer(_) | Action::Unmap, _) => WriteKind::Host,
        _ => WriteKind::Other,
    };
    let writer = MemoryWrite { call: call.index, kind };
    for access in accesses.iter().filter(|access| access.writes) {
        let earlier = writers.entry(access.owner).or_default();
        earlier.extend((earlier.last() != Some(&writer)).then_some(writer));
    }
}
