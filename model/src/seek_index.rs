//! Seeks to any call of a trace, through saved checkpoints and lists of each object's writers.
//!
//! The index is derived from the calls, so every trace gets one. It grows only as far as someone has sought.

use crate::cursor::Cursor;
use crate::index_file::IndexFile;
use clreplay_format::{Action, Call, CallIndex, Damage, Disposition, ObjectId, RunPosition, Trace};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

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

    /// The writers of the `wanted` owners, that come before this call in run order.
    pub fn writers(&mut self, target: CallIndex, wanted: impl Fn(ObjectId) -> bool) -> Result<Writers, Damage> {
        let mut all = Writers::default();
        let (mut cursor, passed, mut latest) = self.walk(target)?;
        // If the target waits for a user event, calls with higher numbers and other deferred ones come first.
        while let Some(call) = cursor.next().transpose()?
            && (call.index != target || *cursor.disposition() == Disposition::Restore)
        {
            add_writer(&mut latest, &call, &cursor);
        }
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
        let mut cursor = Cursor::replayed(self.trace);
        let mut latest = SavedCheckpoint::default();
        if let Some(last) = passed.checked_sub(1) {
            let Some(((position, checkpoint), size)) = self.file.checkpoint(last) else {
                self.file.clear();
                return self.walk(target);
            };
            let call = RunPosition::next_call(&position);
            cursor = Cursor::resume(self.trace, position, checkpoint);
            latest = SavedCheckpoint::new(call, size, &cursor);
        }
        let (mut writers, extends) = (Writers::default(), passed == self.file.len());
        while let Some(call) = cursor.next().transpose()? {
            if call.index >= target {
                cursor.repeat();
                break;
            }
            add_writer(&mut writers, &call, &cursor);
            cursor.apply();
            // A checkpoint from which the target could not be reached is of no use, and would hide writers from it.
            let is_due =
                |at: &&RunPosition| extends && at.next_call() <= target && latest.is_next_due(at.next_call(), &cursor);
            if let Some(position) = cursor.position().filter(is_due) {
                let size = self.file.push(position.next_call(), &(position, cursor.checkpoint()), &writers);
                latest = SavedCheckpoint::new(position.next_call(), size, &cursor);
                if self.file.len() > passed {
                    (passed, writers) = (passed + 1, Writers::default());
                }
            }
        }
        self.file.save(self.trace);
        Ok((cursor, passed, writers))
    }
}

/// Where a checkpoint lies, with its size in bytes and in objects.
#[derive(Default)]
struct SavedCheckpoint {
    call: CallIndex,
    size: u64,
    objects: usize,
}

fn object_count(cursor: &Cursor) -> usize {
    cursor.state().objects().size_hint().0
}

impl SavedCheckpoint {
    fn new(call: CallIndex, size: u64, cursor: &Cursor) -> Self {
        Self { call, size, objects: object_count(cursor) }
    }

    /// Once most of its objects are gone, the next is cheap to save, and spares later seeks loading this one.
    fn is_next_due(&self, call: CallIndex, cursor: &Cursor) -> bool {
        let calls = call.0.saturating_sub(self.call.0);
        calls >= MIN_SPACING && (calls >= self.size / BYTES_PER_CALL || object_count(cursor) < self.objects / 4)
    }
}

fn add_writer(writers: &mut Writers, current: &Call, cursor: &Cursor) {
    let has_effect = |call: &&Arc<Call>| current.function.enqueues && cursor.runs() && call.succeeded();
    let Some(call) = cursor.recorded_call().filter(has_effect) else { return };
    let accesses = cursor.state().accesses(call);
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

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::{Blob, End, Fact, Key, Origin, Record, Time, Value, Writer, functions as f};

    /// Random writes and copies among four buffers, some behind user events that are set much later.
    fn random_trace(random: &mut fastrand::Rng, calls: usize) -> Trace {
        let finish = |writer: Writer, file| {
            writer.finish(End { ending: None, complete: true, time: Time(0) }).unwrap();
            Trace::from_file(file).unwrap()
        };
        let file = tempfile::tempfile().unwrap();
        let mut writer = Writer::new(file.try_clone().unwrap()).unwrap();
        writer.record(&Record::Origin(Origin::default())).unwrap();
        let (empty, file) = (finish(writer, file), tempfile::tempfile().unwrap());
        let mut writer = Writer::derive(file.try_clone().unwrap(), &empty, "random").unwrap();
        let (object, number) = (|id| Value::Object(ObjectId(id)), Value::Number);
        let (mut unset, queue) = (Vec::new(), 5);
        for at in 0..calls as u64 {
            let (buffer, offset) = (object(random.u64(1..=4)), number(random.u64(0..56)));
            let waits = Value::Objects(unset.last().filter(|_| random.u32(..500) == 0).copied().into_iter().collect());
            let command = [(Key::command_queue, object(queue)), (Key::size, number(8)), (Key::event_wait_list, waits)];
            let with = |function, more: [_; 3]| Call::synthetic(function, command.iter().cloned().chain(more));
            let mut call = match (at, random.u32(..1000)) {
                (..4, _) => Call::synthetic(&f::clCreateBuffer, [(Key::size, number(64))]),
                (4, _) => Call::synthetic(&f::clCreateCommandQueue, []),
                (..10_000, 0) if unset.is_empty() => {
                    unset.push(ObjectId(at + 1));
                    Call::synthetic(&f::clCreateUserEvent, [])
                }
                (_, 1) if !unset.is_empty() => {
                    Call::synthetic(&f::clSetUserEventStatus, [(Key::event, Value::Object(unset.remove(0)))])
                }
                (_, ..900) => with(
                    &f::clEnqueueWriteBuffer,
                    [(Key::buffer, buffer), (Key::offset, offset), (Key::ptr, Value::Present)],
                ),
                _ => with(
                    &f::clEnqueueCopyBuffer,
                    [(Key::src_buffer, object(1)), (Key::dst_buffer, buffer), (Key::dst_offset, offset)],
                ),
            };
            call.outcome.as_mut().unwrap().result = object(at + 1);
            let upload = (CallIndex(0), Fact::Upload(Blob::Inline(at.to_le_bytes().into())));
            call.facts.extend(call.function.takes(Key::ptr).then_some(upload));
            writer.copy_call(&empty, &Call { index: CallIndex(at), ..call }).unwrap();
        }
        finish(writer, file)
    }

    /// The next call's number, the live objects, and each one's known bytes.
    fn observe(trace: &Trace, cursor: &Cursor, call: &Call) -> impl PartialEq + std::fmt::Debug + use<> {
        let contents = |id| cursor.checkpoint().bytes.slices(id, 0..64).flat_map(|it| it.blobs(trace).unwrap());
        let objects = cursor.state().objects().map(|(id, _)| (id, contents(id).collect::<Vec<_>>()));
        (call.index, objects.collect::<std::collections::BTreeMap<_, _>>())
    }

    #[test]
    fn a_seek_gives_what_reading_from_the_start_gives() {
        let mut random = fastrand::Rng::with_seed(1);
        let trace = &random_trace(&mut random, 5 * MIN_SPACING as usize);
        let mut index = SeekIndex { trace, file: IndexFile::default() };
        let edges = [MIN_SPACING - 1, MIN_SPACING, MIN_SPACING + 1, 4 * MIN_SPACING + 100, 0];
        for target in (0..8).map(|_| random.u64(..4 * MIN_SPACING)).chain(edges).map(CallIndex) {
            let (mut plain, mut writers) = (Cursor::replayed(trace), Writers::default());
            while let Some(call) = plain.next().map(Result::unwrap).filter(|call| call.index != target) {
                add_writer(&mut writers, &call, &plain);
            }
            let mut plain = Cursor::replayed(trace);
            let call = plain.by_ref().flatten().find(|call| call.index >= target).unwrap();
            let mut sought = index.seek(target).unwrap();
            let found = sought.next().unwrap().unwrap();
            assert_eq!(observe(trace, &sought, &found), observe(trace, &plain, &call));
            assert!(sought.take(3000).eq(plain.take(3000)), "the calls after {target}");
            assert!(index.writers(target, |_| true).unwrap() == writers, "the writers before {target}");
        }
        assert_eq!(index.walk(CallIndex(5 * MIN_SPACING - 1)).unwrap().1, 4, "it starts at the last checkpoint");
    }
}
