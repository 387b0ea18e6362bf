//! Ranges of device memory: which object owns the bytes, and what the shim last read from them.

use crate::app_memory::HostRegion;
use crate::app_queue::AppQueue;
use crate::connection::{self, OwnedToken};
use crate::driver::ClFunction;
use crate::typed_handles::OwnedEvent;
use clreplay_channel::{Bytes, Segment};
use clreplay_format::{Layout, MipLevels, Ranges};
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

/// A snapshot covers all of an owner up to this size, which shows writes that stray from a sub-buffer.
const SMALL: u64 = 256 << 10;
/// How many ranges of one owner keep their last contents.
const MAX_CACHED: usize = 16;

pub const NO_HOST_READS: u64 = opencl_sys::CL_MEM_HOST_NO_ACCESS | opencl_sys::CL_MEM_HOST_WRITE_ONLY;

/// Bytes that the recorder has.
#[derive(Clone, PartialEq)]
pub struct SentData {
    pub bytes: Bytes,
    /// The addresses of the allocations into which they seem to point.
    pub pointees: FxHashSet<u64>,
}

#[derive(Clone, Copy)]
pub enum OwnerKind {
    Buffer,
    /// An image with storage of its own, whose rows count as packed.
    Image(MipLevels),
    Svm,
    /// With the function that copies from it.
    Usm(Option<ClFunction>),
}

/// How an owner's bytes can be written without an OpenCL call.
#[derive(Clone, Copy, PartialEq)]
pub enum DirectAccess {
    None,
    /// `CL_MEM_USE_HOST_PTR`, and whether kernels may work on the app's memory itself. If not, they work on a copy.
    HostPointer(bool),
    /// Fine-grained SVM, host or shared USM, and a CPU's device USM.
    Shared,
    /// Another API writes to it.
    OtherApi,
    /// It is imported, and may change between any two commands. Only commands may read it.
    Imported,
}

/// A buffer, image or allocation that has bytes of its own, unlike a sub-buffer.
pub struct MemoryOwner {
    pub token: OwnedToken,
    /// Its handle, or the address of an allocation.
    pub handle: u64,
    pub context: u64,
    pub size: u64,
    pub kind: OwnerKind,
    pub access: DirectAccess,
    /// The addresses at which the app can reach it; empty if there are none.
    pub host: Range<u64>,
    /// Whether it is shared USM, which the driver may move between the host and the device.
    pub migrates: bool,
    /// The flags that it was made with.
    pub flags: u64,
    /// How many maps of it are open for writing.
    pub write_maps: AtomicU32,
    /// How many stray-write checks are reading it, and maps of the shim's are open. Its release waits for them.
    pub readers: AtomicU32,
    /// Whether the app has released its handle, so that it lives on only through its views.
    pub is_released: AtomicBool,
    pub state: Mutex<OwnerState>,
}

/// What the shim knows of an owner's bytes.
#[derive(Default)]
pub struct OwnerState {
    /// Ranges that no recorded command has written to since they were read.
    cache: Vec<(Range<u64>, CachedRead)>,
    /// The allocations into which it has ever been seen to point.
    pub pointees: FxHashSet<u64>,
    /// The address by which kernels can reach a buffer, if it has one.
    pub device_address: Option<u64>,
    /// Whether a launch, copy or fill has been seen to use it. By then the device has made any copy of a `host_ptr`.
    pub was_used: bool,
    /// How many commands have taken it from the host to the device, if it migrates.
    pub migrations: u64,
    /// The app's last command on it.
    pub last_command: Option<LastCommand>,
    /// The shim's last read of it, if that came after.
    pub last_read: Option<LastRead>,
    latest_use: (Segment, SegmentUse),
}

/// What one segment of a window has done with an owner.
#[derive(Default)]
pub struct SegmentUse {
    /// The bytes that a trace which began with the segment would know.
    pub recorded: Ranges,
    pub is_used: bool,
    /// Whether a launch, copy or fill may have written to it.
    pub is_written: bool,
}

impl OwnerState {
    pub fn use_in(&mut self, segment: Segment) -> &mut SegmentUse {
        if self.latest_use.0 != segment {
            self.latest_use = (segment, SegmentUse::default());
        }
        &mut self.latest_use.1
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LastCommand {
    /// No other command has it.
    pub number: u64,
    pub queue: u64,
    /// Its event, if the app asked for that, or else 0.
    pub event: u64,
}

#[derive(Clone)]
pub struct LastRead {
    pub queue: AppQueue,
    /// It is alive while the command that the read is for is pending.
    pub event: Weak<OwnedEvent>,
}

#[derive(Clone)]
pub struct CachedRead {
    pub contents: Arc<SentData>,
    /// How many launches, copies and fills had begun by then. A later one may have written out of bounds.
    pub epoch: u64,
}

impl MemoryOwner {
    pub fn state(&self) -> MutexGuard<'_, OwnerState> {
        connection::lock(&self.state)
    }

    /// Whether the app can change its bytes with no call, as far as this kind of capture cares.
    pub fn is_host_writable(&self) -> bool {
        match self.access {
            DirectAccess::Shared | DirectAccess::HostPointer(true) | DirectAccess::Imported => true,
            DirectAccess::HostPointer(false) => connection::settings().full || !self.state().was_used,
            DirectAccess::None | DirectAccess::OtherApi => connection::settings().full && self.is_mapped_for_writing(),
        }
    }

    pub fn is_mapped_for_writing(&self) -> bool {
        self.write_maps.load(SeqCst) > 0
    }

    /// Whether only a command can change its bytes.
    pub fn is_device_only(&self) -> bool {
        self.access == DirectAccess::None && !self.is_host_writable()
    }

    /// Whether it was allocated for the app and a running kernel to communicate through.
    pub fn has_svm_atomics(&self) -> bool {
        matches!(self.kind, OwnerKind::Svm) && self.flags & opencl_sys::CL_MEM_SVM_ATOMICS != 0
    }

    pub fn forbids_host_reads(&self) -> bool {
        self.flags & NO_HOST_READS != 0
    }
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// A sub-buffer, or an image whose rows are packed in a buffer.
pub struct View {
    pub handle: u64,
    /// Where it lies in its owner.
    pub range: Range<u64>,
    /// An image's size in pixels.
    pub region: Option<[u64; 3]>,
}

/// Consecutive bytes of one owner.
#[derive(Clone)]
pub struct Extent {
    pub owner: Arc<MemoryOwner>,
    pub range: Range<u64>,
    /// The view that holds the range, if the app has released the owner. Intel's runtime then refuses the owner's
    /// handle. Retaining that would let the app go on using it too.
    pub through: Option<Arc<View>>,
}

impl Extent {
    pub fn whole(owner: Arc<MemoryOwner>) -> Self {
        Self { range: 0..owner.size, owner, through: None }
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Some of its bytes, counted from its start, if it has them all.
    pub fn part(&self, part: Range<u64>) -> Option<Self> {
        let range = self.range.start.checked_add(part.start)?..self.range.start.checked_add(part.end)?;
        (range.end <= self.range.end && !range.is_empty()).then(|| Self { range, ..self.clone() })
    }

    /// What a snapshot of it covers.
    pub fn widened(&self) -> Self {
        // The rest of imported memory may be in use elsewhere.
        if self.owner.size <= SMALL && self.owner.access != DirectAccess::Imported && self.through.is_none() {
            Self::whole(self.owner.clone())
        } else {
            self.smallest_snapshot()
        }
    }

    /// The least that a snapshot of it can cover.
    pub fn smallest_snapshot(&self) -> Self {
        match (self.owner.kind, &self.through) {
            (OwnerKind::Image(_), _) => Self::whole(self.owner.clone()),
            (_, Some(view)) if view.region.is_some() => Self { range: view.range.clone(), ..self.clone() },
            _ => self.clone(),
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.owner, &other.owner) && overlap(&self.range, &other.range)
    }

    /// Where the host can read it in place, if it is shared memory.
    pub fn shared(&self) -> Option<HostRegion> {
        let layout =
            Layout::linear(self.range.start, self.len()).filter(|_| self.owner.access == DirectAccess::Shared)?;
        // SAFETY: the driver returned this memory for the host to use.
        unsafe { HostRegion::new(self.owner.handle, layout) }
    }

    /// Where the host can read it in place, if it was imported from the app's own memory.
    pub fn imported_from_host(&self) -> Option<HostRegion> {
        let is_hosts = self.owner.access == DirectAccess::Imported && !self.owner.host.is_empty();
        let layout = Layout::linear(self.range.start, self.len()).filter(|_| is_hosts)?;
        // SAFETY: the app keeps this memory for as long as commands use the object.
        unsafe { HostRegion::new(self.owner.host.start, layout) }
    }

    /// What it last held.
    pub fn cached(&self) -> Option<CachedRead> {
        self.owner.state().cache.iter().find(|(range, _)| *range == self.range).map(|(_, read)| read.clone())
    }

    pub fn cache(&self, contents: Arc<SentData>, epoch: u64) {
        let cache = &mut self.owner.state().cache;
        cache.retain(|(range, _)| !overlap(range, &self.range));
        cache.truncate(MAX_CACHED - 1);
        cache.insert(0, (self.range.clone(), CachedRead { contents, epoch }));
    }

    pub fn invalidate(&self) {
        self.owner.state().cache.retain(|(range, _)| !overlap(range, &self.range));
    }

    /// Notes the pointers in bytes that it holds or is about to.
    pub fn add_pointees(&self, pointees: &FxHashSet<u64>) {
        if !pointees.is_empty() {
            self.owner.state().pointees.extend(pointees);
        }
    }
}

/// The same bytes, with those that overlap joined.
pub fn joined(mut extents: Vec<Extent>) -> Vec<Extent> {
    extents.sort_by_key(|extent| (extent.owner.token.0, extent.range.start));
    extents.dedup_by(|next, kept| {
        let joins = kept.overlaps(next);
        if joins {
            kept.range.end = kept.range.end.max(next.range.end);
            let mut views = [kept.through.take(), next.through.take()].into_iter().flatten();
            kept.through = views.find(|it| it.range.start <= kept.range.start && kept.range.end <= it.range.end);
        }
        joins
    });
    extents
}
