//! The app's objects, as far as the shim must know them to find the bytes that a command moves.

use crate::app_memory::HostBox;
use crate::link;
use crate::memory::{Extent, Owner};
use clreplay_channel::Printf;
use clreplay_format::{ImageShape, Layout};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Weak};

/// A buffer or an image.
#[derive(Clone)]
pub struct Mem {
    owner: Weak<Owner>,
    /// Keeps the owner while the app holds this handle. A released parent lives on through its views.
    pub held: Option<Arc<Owner>>,
    pub references: u32,
    range: Range<u64>,
    /// Its shape, with pitches only if it is a view of a buffer.
    pub image: Option<ImageShape>,
    /// Whether kernels may not write to it.
    pub read_only: bool,
    /// Whether its origins have a fourth element, as those of a 3D image or a 2D array with mipmaps do.
    pub has_long_origins: bool,
}

impl Mem {
    pub fn new(Extent { owner, range }: Extent, image: Option<ImageShape>, read_only: bool) -> Self {
        let (owner, held) = (Arc::downgrade(&owner), Some(owner));
        Self { owner, held, references: 1, range, image, read_only, has_long_origins: false }
    }

    pub fn extent(&self) -> Option<Extent> {
        Some(Extent { owner: self.owner.upgrade()?, range: self.range.clone() })
    }
}

#[derive(Clone, Copy)]
pub struct Queue {
    pub handle: u64,
    pub context: u64,
    pub device: u64,
    pub in_order: bool,
    pub device_type: u64,
    /// Whether its platform has the functions of OpenCL 1.2.
    pub has_1_2: bool,
}

/// A kernel argument that may be memory. Whether it is shows at the launch, since arguments are not retained.
#[derive(Clone, Default)]
pub enum Argument {
    #[default]
    Other,
    Word(u64),
    Pointer(u64),
    /// A larger value, with the allocations into which it points.
    Structure(Vec<u64>),
}

#[derive(Clone, Default)]
pub struct Kernel {
    pub arguments: Vec<Argument>,
    /// The pointers given to `clSetKernelExecInfo`, under each name.
    pub indirect: BTreeMap<u64, Vec<u64>>,
    /// Whether its program can print. Only a `full` capture finds that out.
    pub printf: Printf,
}

/// A map that has not been unmapped.
#[derive(Clone)]
pub struct Mapping {
    /// The address, with bits set that tell nested maps of it apart.
    pub key: u64,
    /// The memory object, or 0 for SVM.
    pub mem: u64,
    pub host: HostBox,
    pub extent: Extent,
    /// Where its bytes lie in their owner.
    pub on_device: Layout,
    pub writable: bool,
}

/// The memory that a command reaches on the device.
#[derive(Clone, Default)]
pub struct Reach {
    pub reads: Vec<Extent>,
    pub writes: Vec<Extent>,
}

#[derive(Clone, Default)]
pub struct CommandBuffer {
    pub queue: u64,
    pub references: u32,
    pub reach: Reach,
    pub printf: Printf,
}

#[derive(Default)]
pub struct State {
    /// The devices that the recorder knows.
    pub devices: FxHashSet<u64>,
    /// The contexts to which the app holds a reference.
    pub contexts: FxHashMap<u64, crate::scan::Context>,
    /// The contexts whose device has faulted for good. Commands of the shim's would only add to the app's complaints.
    pub dead_contexts: FxHashSet<u64>,
    /// The contexts that have a destructor callback.
    pub awaited_contexts: FxHashSet<u64>,
    pub queues: FxHashMap<u64, Queue>,
    /// How many references the app holds to each queue, if any.
    pub queue_references: FxHashMap<u64, u32>,
    pub mems: FxHashMap<u64, Mem>,
    /// Whether programs can print, until they are built again or released.
    pub programs: FxHashMap<u64, Printf>,
    pub kernels: FxHashMap<u64, Kernel>,
    pub command_buffers: FxHashMap<u64, CommandBuffer>,
    pub mappings: FxHashMap<u64, Vec<Mapping>>,
    /// The owners that commands used last, newest first.
    pub recent: VecDeque<Weak<Owner>>,
    /// Whether the app has called a function that may write memory unseen.
    pub distrusted: bool,
    allocations: BTreeMap<u64, Arc<Owner>>,
    allocation_ranges: Option<Arc<[Range<u64>]>>,
}

/// The lock is never held across a call to the driver.
pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    link::lock(&STATE)
}

static ANY_EXPOSED: AtomicBool = AtomicBool::new(false);

/// Whether it matters which memory a launch reaches. Until it does, no argument can be memory that matters.
#[inline]
pub fn watches_launches() -> bool {
    ANY_EXPOSED.load(Relaxed) || link::settings().full
}

pub fn start_watching_launches() {
    ANY_EXPOSED.store(true, Relaxed);
}

pub fn is_depth_image(image: u64) -> bool {
    state().mems.get(&image).and_then(|mem| mem.image).is_some_and(|shape| shape.channel_order == opencl_sys::CL_DEPTH)
}

impl State {
    pub fn extent(&self, mem: u64) -> Option<Extent> {
        self.mems.get(&mem)?.extent()
    }

    /// From an address to the end of the allocation that it lies in.
    pub fn allocation_from(&self, address: u64) -> Option<Extent> {
        let (start, owner) = self.allocations.range(..=address).next_back()?;
        Extent::whole(owner.clone()).part(address - start..owner.size)
    }

    pub fn add_allocation(&mut self, owner: Arc<Owner>) {
        self.allocations.insert(owner.handle, owner);
        self.allocation_ranges = None;
    }

    pub fn remove_allocation(&mut self, address: u64) -> Option<Arc<Owner>> {
        self.allocation_ranges = None;
        self.allocations.remove(&address)
    }

    /// The addresses of all allocations, in rising order.
    pub fn allocation_ranges(&mut self) -> Arc<[Range<u64>]> {
        let ranges = || self.allocations.values().map(|owner| owner.handle..owner.handle + owner.size).collect();
        self.allocation_ranges.get_or_insert_with(ranges).clone()
    }

    /// Whether the app itself still holds the owner.
    pub fn holds(&self, owner: &Arc<Owner>) -> bool {
        let held =
            self.mems.get(&owner.handle).and_then(|mem| mem.held.as_ref()).or(self.allocations.get(&owner.handle));
        held.is_some_and(|held| Arc::ptr_eq(held, owner))
    }

    pub fn end_mapping(&mut self, ended: &Mapping) {
        let address = ended.host.span().start;
        let Some(open) = self.mappings.get_mut(&address) else { return };
        if open.extract_if(.., |mapping| mapping.key == ended.key).next().is_some() {
            ended.extent.owner.knowledge().write_maps -= u32::from(ended.writable);
        }
        if open.is_empty() {
            self.mappings.remove(&address);
        }
    }

    /// The map that an unmap of this address ends. The widest write map goes last, since the app may still be using it.
    pub fn mapping_to_end(&self, mem: u64, address: u64) -> Option<&Mapping> {
        let open = self.mappings.get(&address)?.iter().filter(|mapping| mapping.mem == mem);
        open.min_by_key(|mapping| (mapping.writable, mapping.host.0.size()))
    }
}
