//! Follows what each memory object holds, as far as the records up to some call say.

use crate::samples;
use clreplay_format::{Access, Action, Blob, Call, Contents, Damage, ObjectId, State, Trace};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// A blob, with where in an object its first byte would lie. That may be before the object's start, so it wraps.
#[derive(Clone, Serialize, Deserialize)]
struct PlacedBlob(Arc<Blob>, u64);

/// The map joins neighbours that are equal, which is not worth comparing blobs for.
impl PartialEq for PlacedBlob {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) && self.1 == other.1
    }
}

/// Consecutive bytes of an object, which are part of a blob.
pub struct BlobSlice<'a> {
    /// Where they lie in the object.
    pub range: Range<u64>,
    blob: &'a Blob,
    /// Where they begin in the blob.
    skipped: u64,
}

impl BlobSlice<'_> {
    /// Fills `out` with its bytes from the object's byte `at` on.
    pub fn read_into(&self, trace: &Trace, at: u64, out: &mut [u8]) -> Result<(), Damage> {
        trace.read_into(self.blob, self.skipped + (at - self.range.start), out)
    }

    /// Its bytes as blobs, each with where it begins in the object. Only the parts of blocks at its ends are read.
    pub fn blobs(&self, trace: &Trace) -> Result<Vec<(u64, Blob)>, Damage> {
        const BLOCK: u64 = Blob::BLOCK_SIZE as u64;
        let Range { start, end } = self.range;
        if end - start == self.blob.len() {
            return Ok(vec![(start, self.blob.clone())]);
        }
        let (first, last) = (self.skipped.div_ceil(BLOCK), (self.skipped + (end - start)) / BLOCK);
        let (mut blobs, mut middle) = (Vec::new(), end..end);
        if first < last && matches!(self.blob, Blob::Blocks { .. }) {
            middle = start + (first * BLOCK - self.skipped)..start + (last * BLOCK - self.skipped);
            let blocks = self.blob.blocks().take(last as usize).skip(first as usize);
            blobs.push((middle.start, Blob::from_blocks(middle.end - middle.start, blocks)));
        }
        for edge in [start..middle.start, middle.end..end].into_iter().filter(|edge| !edge.is_empty()) {
            let mut bytes = vec![0; (edge.end - edge.start) as usize];
            self.read_into(trace, edge.start, &mut bytes)?;
            blobs.push((edge.start, Blob::Inline(bytes)));
        }
        Ok(blobs)
    }
}

/// The known bytes of every owner. It refers to blobs, and reads none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KnownBytes(
    FxHashMap<ObjectId, RangeMap<u64, PlacedBlob>>,
    /// The owners whose bytes a sample has shown, and that a later launch may reach through a stored pointer.
    Vec<ObjectId>,
);

impl KnownBytes {
    /// The known parts of `bounds`, in rising order.
    pub fn slices(&self, owner: ObjectId, bounds: Range<u64>) -> impl Iterator<Item = BlobSlice<'_>> {
        let known = self.0.get(&owner).filter(|_| !bounds.is_empty()).map(|known| known.overlapping(bounds.clone()));
        known.into_iter().flatten().map(move |(range, PlacedBlob(blob, origin))| {
            let range = range.start.max(bounds.start)..range.end.min(bounds.end);
            BlobSlice { skipped: range.start.wrapping_sub(*origin), range, blob }
        })
    }

    /// Takes in a command's snapshots: those before it if `is_input`, else those after it.
    pub(crate) fn apply_snapshots(&mut self, call: &Call, is_input: bool) {
        for snapshot in call.snapshots().filter(|snapshot| snapshot.moment.is_input() == is_input) {
            self.put(snapshot.object, snapshot.range(), Arc::new(snapshot.data.clone()), 0);
        }
    }

    /// Takes in what a call left, given the state before it.
    pub fn apply_outputs(&mut self, call: &Call, state: &State, contents: Contents) {
        if let (Some(blob), Some(id)) = (call.upload(), call.result())
            && let Some(memory) = state.new_memory(call, id)
        {
            self.put(memory.owner, memory.range, Arc::new(blob.clone()), 0);
        }
        let is_transfer = matches!(call.function.action, Action::Transfer(_) | Action::Unmap);
        for access in if call.function.enqueues && call.succeeded() { state.accesses(call) } else { Vec::new() } {
            match if access.writes { call.upload() } else { call.download() } {
                Some(blob) if is_transfer => self.put_rows(&access, blob),
                _ if access.writes && contents == Contents::Host => self.forget(access.owner, access.layout.span()),
                _ => {}
            }
        }
        if contents == Contents::Host && samples::runs_kernels(call) && call.succeeded() {
            self.forget_pointees(call, state);
        }
        self.apply_snapshots(call, false);
    }

    /// A launch without snapshots does not show which memory it wrote through pointers.
    fn forget_pointees(&mut self, launch: &Call, state: &State) {
        if samples::is_sample(launch) {
            let has_address = |id: &ObjectId| state.memory(*id).is_some_and(|memory| memory.address().is_some());
            let outputs = launch.snapshots().filter(|snapshot| !snapshot.moment.is_input());
            self.1.extend(outputs.map(|output| output.object).filter(has_address));
        } else {
            self.1.drain(..).for_each(|owner| drop(self.0.remove(&owner)));
        }
    }

    /// Drops an object that has ended.
    pub(crate) fn remove(&mut self, id: ObjectId) {
        self.0.remove(&id);
    }

    fn put_rows(&mut self, access: &Access, packed: &Blob) {
        if access.layout.tracked_rows().is_none() {
            return self.forget(access.owner, access.layout.span());
        }
        let blob = Arc::new(packed.clone());
        access.layout.packed_rows().for_each(|(at, row)| self.put(access.owner, row, blob.clone(), at));
    }

    fn put(&mut self, owner: ObjectId, range: Range<u64>, blob: Arc<Blob>, skipped: u64) {
        if range.is_empty() || range.end - range.start > blob.len().saturating_sub(skipped) {
            self.forget(owner, range);
        } else {
            self.0.entry(owner).or_default().insert(range.clone(), PlacedBlob(blob, range.start.wrapping_sub(skipped)));
        }
    }

    /// Drops some bytes.
    pub(crate) fn forget(&mut self, owner: ObjectId, range: Range<u64>) {
        if let Some(known) = self.0.get_mut(&owner).filter(|_| !range.is_empty()) {
            known.remove(range);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::{End, Origin, Record, Time, Writer};

    #[test]
    fn overlapping_writes_give_the_latest_bytes() {
        const SIZE: usize = 5 * Blob::BLOCK_SIZE + 100;
        let (mut random, file) = (fastrand::Rng::with_seed(1), tempfile::tempfile().unwrap());
        let mut writer = Writer::new(file.try_clone().unwrap()).unwrap();
        writer.record(&Record::Origin(Origin::default())).unwrap();
        let (mut known, mut memory, owner) = (KnownBytes::default(), vec![0; SIZE], ObjectId(1));
        for range in [0..SIZE, 70..3 * Blob::BLOCK_SIZE + 9, 5..80, 150_000..150_001] {
            random.fill(&mut memory[range.clone()]);
            let blob = Arc::new(writer.blob(&memory[range.clone()]).unwrap());
            known.put(owner, range.start as u64..range.end as u64, blob, 0);
        }
        writer.finish(End { ending: None, complete: true, time: Time(0) }).unwrap();
        let trace = Trace::from_file(file).unwrap();
        for _ in 0..20 {
            let (start, end) = (random.usize(..SIZE / 2), random.usize(SIZE / 2..=SIZE));
            let pieces = known.slices(owner, start as u64..end as u64);
            let mut blobs: Vec<_> = pieces.flat_map(|piece| piece.blobs(&trace).unwrap()).collect();
            blobs.sort_by_key(|(offset, _)| *offset);
            let bytes: Vec<_> = blobs.iter().flat_map(|(_, blob)| trace.read(blob).unwrap()).collect();
            assert!(bytes == memory[start..end] && blobs[0].0 == start as u64);
        }
    }
}
