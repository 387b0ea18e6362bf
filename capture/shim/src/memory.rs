//! The memory that commands reach: who owns which bytes, and what the shim last saw in them.

use crate::contents::Contents;
use crate::driver::Entry;
use crate::link::{self, Name};
use clreplay_format::ImageShape;
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, MutexGuard};

/// An owner up to this size is taken whole, which shows writes that stray from a view.
const SMALL: u64 = 256 << 10;
/// How many ranges of one owner keep their last contents.
const MOST_SEEN: usize = 16;

/// What kind of object owns some bytes.
#[derive(Clone, Copy)]
pub enum Storage {
    Buffer,
    /// An image with storage of its own, whose rows count as packed.
    Image(ImageShape),
    /// SVM or USM, with the function that copies from it.
    Allocation(Option<Entry>),
}

/// How the app can reach an owner's bytes without a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Exposure {
    None,
    /// `CL_MEM_USE_HOST_PTR`, which a device with memory of its own may copy.
    HostPointer {
        unified: bool,
    },
    /// Fine-grained SVM, and host or shared USM.
    Shared,
    /// Another API writes to it.
    Foreign,
}

/// An object that owns bytes.
pub struct Owner {
    pub name: Name,
    /// Its handle, or the address of an allocation.
    pub handle: u64,
    pub context: u64,
    pub size: u64,
    pub storage: Storage,
    pub exposure: Exposure,
    /// The addresses at which the app can reach it; empty if there are none.
    pub host: Range<u64>,
    /// Whether the host may not read it.
    pub hidden: bool,
    /// How many commands of the shim's are reading it unasked. Its release waits for them.
    pub onlookers: AtomicU32,
    pub knowledge: Mutex<Knowledge>,
}

/// What the shim knows of an owner's bytes.
#[derive(Default)]
pub struct Knowledge {
    seen: Vec<Seen>,
    /// The allocations into which it has ever been seen to point.
    pub pointees: FxHashSet<u64>,
    /// How many maps of it are open for writing.
    pub write_maps: u32,
    /// Whether it was allocated for the app and a running kernel to talk through.
    pub has_atomics: bool,
}

/// Contents that no recorded command has written to since they were read.
struct Seen {
    range: Range<u64>,
    contents: Arc<Contents>,
    /// How many launches, copies and fills had begun by then. A later one may have written out of bounds.
    era: u64,
}

impl Owner {
    pub fn knowledge(&self) -> MutexGuard<'_, Knowledge> {
        link::lock(&self.knowledge)
    }

    /// Whether its bytes can change with no call.
    pub fn is_exposed(&self) -> bool {
        match self.exposure {
            Exposure::Shared => true,
            Exposure::HostPointer { unified } if unified => true,
            Exposure::HostPointer { .. } => link::settings().full,
            Exposure::None | Exposure::Foreign => link::settings().full && self.knowledge().write_maps > 0,
        }
    }
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Consecutive bytes of one owner.
#[derive(Clone)]
pub struct Extent {
    pub owner: Arc<Owner>,
    pub range: Range<u64>,
}

impl Extent {
    pub fn whole(owner: Arc<Owner>) -> Self {
        Self { range: 0..owner.size, owner }
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Some of its bytes, counted from its start, if it has them all.
    pub fn part(&self, part: Range<u64>) -> Option<Self> {
        let range = self.range.start.checked_add(part.start)?..self.range.start.checked_add(part.end)?;
        (range.end <= self.range.end && !range.is_empty()).then(|| Self { owner: self.owner.clone(), range })
    }

    /// What a snapshot of it covers.
    pub fn widened(&self) -> Self {
        if self.owner.size <= SMALL { Self::whole(self.owner.clone()) } else { self.smallest_snapshot() }
    }

    /// The least that a snapshot of it can cover.
    pub fn smallest_snapshot(&self) -> Self {
        if let Storage::Image(_) = self.owner.storage { Self::whole(self.owner.clone()) } else { self.clone() }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.owner, &other.owner) && overlap(&self.range, &other.range)
    }

    /// What it last held, and in which era.
    pub fn recall(&self) -> Option<(Arc<Contents>, u64)> {
        let knowledge = self.owner.knowledge();
        knowledge.seen.iter().find(|seen| seen.range == self.range).map(|seen| (seen.contents.clone(), seen.era))
    }

    pub fn remember(&self, contents: Arc<Contents>, era: u64) {
        self.forget();
        let seen = &mut self.owner.knowledge().seen;
        seen.truncate(MOST_SEEN - 1);
        seen.insert(0, Seen { range: self.range.clone(), contents, era });
    }

    pub fn forget(&self) {
        self.owner.knowledge().seen.retain(|seen| !overlap(&seen.range, &self.range));
    }

    /// Notes the pointers in bytes that it holds or is about to.
    pub fn learn_pointers(&self, contents: &Contents) {
        self.owner.knowledge().pointees.extend(&contents.pointees);
    }
}

/// The same bytes, with those that overlap joined.
pub fn joined(mut extents: Vec<Extent>) -> Vec<Extent> {
    extents.sort_by_key(|extent| (extent.owner.name.0, extent.range.start));
    extents.dedup_by(|next, kept| {
        let joins = kept.overlaps(next);
        if joins {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        joins
    });
    extents
}
