//! Remembers which blocks the recorder has.

use crate::connection;
use clreplay_channel::{Digest, ShimNote, WindowNote};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::sync::Mutex;

/// Beyond this many blocks (about 14 GiB) the shim forgets which it has sent.
const MAX_REMEMBERED: usize = 450_000;

/// The blocks that this process has sent.
pub struct SentBlocks {
    current: FxHashSet<Digest>,
    /// Those of the window's previous segment, which the recorder drops unless it is asked to keep them.
    previous: FxHashSet<Digest>,
}

pub static SENT: Mutex<SentBlocks> = Mutex::new(SentBlocks {
    current: FxHashSet::with_hasher(FxBuildHasher),
    previous: FxHashSet::with_hasher(FxBuildHasher),
});

/// Whether the recorder has a block. Any thread may ask.
pub fn was_sent(digest: Digest) -> bool {
    let mut sent = connection::lock(&SENT);
    if sent.current.contains(&digest) {
        return true;
    }
    let is_previous = sent.previous.remove(&digest);
    drop(sent);
    // A thread without a ring cannot ask, and sends the block again.
    let keep = ShimNote::Window(WindowNote::KeepBlock(digest));
    is_previous && connection::with_sender(|sender| sender.note(&keep)).map(|()| note_sent(digest)).is_some()
}

/// Notes a block that is in a ring, and so comes before whatever any thread sends from now on.
pub fn note_sent(digest: Digest) {
    let sent = &mut connection::lock(&SENT).current;
    if sent.len() >= MAX_REMEMBERED {
        sent.clear();
    }
    sent.insert(digest);
}

/// A new segment of the window begins. The recorder may still have the last one's blocks.
pub fn begin_segment(has_previous: bool) {
    let SentBlocks { current, previous } = &mut *connection::lock(&SENT);
    std::mem::swap(current, previous);
    current.clear();
    if !has_previous {
        previous.clear();
    }
}
