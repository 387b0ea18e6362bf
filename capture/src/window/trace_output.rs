//! Writes the records and the synthetic calls of a window, with their blobs.

use super::block_store::BlockStore;
use super::entry::Caller;
use clreplay_format::{Blob, Call, CallIndex, Fact, Value, Writer, try_for_each_blob};
use std::io;
use std::ops::Range;

/// A writer, with the store that holds the blocks of the blobs that it is given. Without one they are its own.
pub struct TraceOutput<'a> {
    pub writer: &'a mut Writer,
    pub store: Option<&'a mut BlockStore>,
}

impl TraceOutput<'_> {
    /// Programs come as inline blobs of any length.
    fn adopt(&mut self, blob: &mut Blob) -> io::Result<()> {
        match (&*blob, &mut self.store) {
            (Blob::Inline(bytes), _) if bytes.len() > Blob::MAX_INLINE => *blob = self.writer.blob(bytes)?,
            (Blob::Blocks { len, .. }, Some(store)) => {
                let copy = |id| {
                    let digest = store.digest(id)?;
                    self.writer
                        .known_block(digest)
                        .map_or_else(|| self.writer.hashed_block(digest, &store.read(id)?), Ok)
                };
                *blob = Blob::from_blocks(*len, blob.blocks().map(copy).collect::<io::Result<Vec<_>>>()?);
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes the blobs among some values the writer's.
    pub fn adopt_values<'v>(&mut self, values: impl IntoIterator<Item = &'v mut Value>) -> io::Result<()> {
        let lists =
            values.into_iter().filter_map(|value| if let Value::Blobs(blobs) = value { Some(blobs) } else { None });
        lists.flatten().flatten().try_for_each(|blob| self.adopt(blob))
    }

    /// Likewise for a fact.
    pub fn adopt_fact(&mut self, fact: &mut Fact) -> io::Result<()> {
        match fact {
            Fact::Upload(blob) | Fact::Download(blob) => self.adopt(blob),
            Fact::Snapshot(snapshot) => self.adopt(&mut snapshot.data),
            Fact::Includes(includes) => includes.files.iter_mut().try_for_each(|(_, blob)| self.adopt(blob)),
            _ => Ok(()),
        }
    }

    /// Some of a blob's bytes, as a blob of the writer's. `None` for a part of a blob that is the writer's already.
    pub fn part(&mut self, blob: &Blob, part: Range<u64>) -> io::Result<Option<Blob>> {
        let (len, mut whole) = (part.end - part.start, blob.clone());
        let store = match (blob, &mut self.store) {
            _ if len == blob.len() => return self.adopt(&mut whole).map(|()| Some(whole)),
            (Blob::Inline(bytes), _) => {
                return self.writer.blob(&bytes[part.start as usize..part.end as usize]).map(Some);
            }
            (_, Some(store)) => store,
            (_, None) => return Ok(None),
        };
        let (mut blocks, mut inline) = (Vec::new(), Vec::new());
        store.read_part(blob, part, |piece| match len <= Blob::MAX_INLINE as u64 {
            true => io::Write::write_all(&mut inline, piece),
            false => self.writer.block(piece).map(|id| blocks.push(id)),
        })?;
        Ok(Some(if blocks.is_empty() { Blob::Inline(inline) } else { Blob::from_blocks(len, blocks) }))
    }

    /// So many zeros, as a blob of the writer's.
    pub fn zeros(&mut self, len: u64) -> io::Result<Blob> {
        const BLOCK: u64 = Blob::BLOCK_SIZE as u64;
        if len <= BLOCK {
            return self.writer.blob(&vec![0; len as usize]);
        }
        let [whole, last] = [BLOCK, (len - 1) % BLOCK + 1].map(|size| self.writer.block(&vec![0; size as usize]));
        Ok(Blob::from_blocks(len, std::iter::repeat_n(whole?, ((len - 1) / BLOCK) as usize).chain([last?])))
    }

    /// Appends a call that the app did not make here. Its blobs of memory must be the writer's.
    pub fn add_synthetic(&mut self, mut call: Call, caller: Caller) -> io::Result<CallIndex> {
        try_for_each_blob(&mut call, |blob, is_program| if is_program { self.adopt(blob) } else { Ok(()) })?;
        (call.index, call.process, call.thread, call.time) = (CallIndex(0), caller.process, caller.thread, None);
        call.outcome.iter_mut().for_each(|outcome| (outcome.before, outcome.time) = (CallIndex(0), None));
        call.facts.iter_mut().for_each(|(before, _)| *before = CallIndex(0));
        self.writer.call(&call)
    }
}
