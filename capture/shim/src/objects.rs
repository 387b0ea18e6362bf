//! The table of the app's objects, as far as the shim must know them to find the bytes that a command moves.

use crate::app_memory::HostRegion;
use crate::app_queue::AppQueue;
use crate::connection::{self, OwnedToken};
use crate::device_memory::{Extent, MemoryOwner, View};
use crate::driver::LoaderTable;
use crate::kernel_args::KernelArgs;
use crate::pointee_ranges::{Addresses, PointeeRanges};
use crate::read_space::ReadSpace;
use crate::shared_usm;
use clreplay_channel::{CallToken, Digest, KernelEdges, Printf, Segment};
use clreplay_fingerprint::{LaunchLog, Scanner};
use clreplay_format::{FunctionId, Kind, Layout, MipLevels, StrayWriteCredit};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Weak};

/// A buffer or an image.
#[derive(Clone)]
pub struct AppMem {
    owner: Weak<MemoryOwner>,
    /// Keeps the owner while the app holds this handle. A released parent lives on through its views.
    pub held: Option<Arc<MemoryOwner>>,
    pub references: u32,
    range: Range<u64>,
    /// Its levels, with pitches only if it is a view of a buffer.
    pub image: Option<MipLevels>,
    /// How to read its bytes without their owner, if it is a view that allows that.
    pub view: Option<Arc<View>>,
    /// Whether kernels may not write to it.
    pub read_only: bool,
    /// Whether its origins have a fourth element, as those of a 3D image or a 2D array with mipmaps do. That holds even
    /// if only its first level is recorded.
    pub has_long_origins: bool,
    /// The latest segment of a window that has recorded all its bytes for a launch.
    pub launched_in: Segment,
}

impl AppMem {
    pub fn new(Extent { owner, range, .. }: Extent, image: Option<MipLevels>, read_only: bool) -> Self {
        let (owner, held) = (Arc::downgrade(&owner), Some(owner));
        Self {
            owner,
            held,
            references: 1,
            range,
            image,
            view: None,
            read_only,
            has_long_origins: false,
            launched_in: Segment::BEFORE,
        }
    }

    pub fn retain(&mut self, handle: u64) {
        (self.references, self.held) = (self.references + 1, self.owner.upgrade());
        self.held.iter().filter(|owner| owner.handle == handle).for_each(|it| it.is_released.store(false, Relaxed));
    }

    pub fn extent(&self) -> Option<Extent> {
        let owner = self.owner.upgrade()?;
        let through = self.view.clone().filter(|_| owner.is_released.load(Relaxed));
        Some(Extent { owner, range: self.range.clone(), through })
    }
}

pub struct AppContext {
    pub driver: &'static LoaderTable,
    /// By device. `None` stands for one that has failed, or that a thread is using.
    pub scanners: BTreeMap<u64, Option<Scanner<Digest>>>,
    pub logged_launches: Option<LoggedLaunches>,
    /// Whether such a log has been made, which is done only once.
    pub has_tried_log: bool,
    /// By device. `None` stands for one that a thread is using.
    pub read_spaces: BTreeMap<u64, Option<ReadSpace>>,
    /// Whether its device has faulted for good. Commands of the shim's would only add to the app's errors.
    pub has_faulted: bool,
    /// Whether it has a destructor callback.
    pub has_destructor: bool,
    /// Whether `CL_MEM_USE_HOST_PTR` may be zero-copy, by the access flags and the size for which that was tested.
    pub zero_copy: FxHashMap<(u64, u64), bool>,
    /// Whether a command takes shared USM to the device, for each way of reaching it that has been seen.
    pub takes_shared_usm: FxHashMap<UsmReach, bool>,
    /// What its driver holds for a command, once that has been measured.
    pub command_references: Option<CommandReferences>,
}

/// The fingerprints of one queue's launches that are still on the device, in a sampled capture.
pub struct LoggedLaunches {
    pub log: LaunchLog,
    pub queue: u64,
    pub entries: Vec<LoggedBytes>,
}

/// What one fingerprint is of.
pub struct LoggedBytes {
    pub call: Arc<OwnedToken>,
    pub object: CallToken,
    pub range: Range<u64>,
}

/// How a command relates to an allocation of shared USM.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum UsmReach {
    /// A call of this function names it.
    Named(FunctionId),
    /// A launch does not name it, and may or may not have been allowed to use any shared USM.
    Unnamed(bool),
}

/// The references that a driver takes for one unfinished command, as the counts that it reports show them.
#[derive(Clone, Copy)]
pub struct CommandReferences {
    pub context: i64,
    pub queue: i64,
    pub mem: i64,
    pub awaited_event: i64,
    /// Those that a buffer has to its context.
    pub context_of_buffer: i64,
    /// Those that a queue has to its context.
    pub context_of_queue: i64,
    /// Whether a memory object keeps the event of its last command, finished or not.
    pub keeps_last_event: bool,
}

impl AppContext {
    pub fn new(driver: &'static LoaderTable) -> Self {
        let (scanners, read_spaces, has_faulted, has_destructor, zero_copy, takes_shared_usm, command_references) =
            Default::default();
        Self {
            driver,
            scanners,
            logged_launches: None,
            has_tried_log: false,
            read_spaces,
            has_faulted,
            has_destructor,
            zero_copy,
            takes_shared_usm,
            command_references,
        }
    }
}

#[derive(Default)]
pub struct AppKernel {
    pub args: KernelArgs,
    /// The pointers given to `clSetKernelExecInfo`, under each name.
    pub indirect: BTreeMap<u64, Vec<u64>>,
    /// Whether the app has allowed it to use shared USM that it does not name.
    pub reaches_shared_usm: bool,
    /// Whether its program can print. Only a `full` capture finds that out.
    pub printf: Printf,
}

/// A map that has not been unmapped.
#[derive(Clone)]
pub struct AppMapping {
    /// The address, with bits set that tell nested maps of it apart.
    pub key: u64,
    /// The memory object, or 0 for SVM.
    pub mem: u64,
    pub host: HostRegion,
    pub extent: Extent,
    /// Where its bytes lie in their owner.
    pub on_device: Layout,
    pub writable: bool,
}

#[derive(Default)]
pub struct AppCommandBuffer {
    pub queue: u64,
    pub reads: Vec<Extent>,
    pub writes: Vec<Extent>,
    pub printf: Printf,
}

/// What decides which launches are checked for stray writes.
#[derive(Default)]
pub struct StrayWriteSchedule {
    pub credit: StrayWriteCredit,
    /// The sizes of the reads for which the credit was last not enough. No objects are chosen until it is.
    pub awaited_reads: Vec<u64>,
    /// Whether any launch has gone unchecked for lack of credit.
    pub has_skipped: bool,
}

#[derive(Default)]
pub struct AppObjects {
    /// The devices that the recorder knows.
    pub devices: FxHashSet<u64>,
    pub contexts: FxHashMap<u64, AppContext>,
    pub queues: FxHashMap<u64, AppQueue>,
    /// How many references the app holds to each context, queue and command buffer, if any.
    pub references: FxHashMap<(Kind, u64), u32>,
    pub mems: FxHashMap<u64, AppMem>,
    /// The NV12 images, which are not among those.
    pub planar_images: FxHashSet<u64>,
    /// Whether programs can print, until they are built again or released.
    pub programs: FxHashMap<u64, Printf>,
    pub kernels: FxHashMap<u64, AppKernel>,
    pub command_buffers: FxHashMap<u64, AppCommandBuffer>,
    pub mappings: FxHashMap<u64, Vec<AppMapping>>,
    /// The events that the app holds of commands on memory: each command's number, and the app's references.
    pub command_events: FxHashMap<u64, (u64, u32)>,
    /// The owners that commands used last, newest first.
    pub recent: VecDeque<Weak<MemoryOwner>>,
    pub stray_write_checks: StrayWriteSchedule,
    /// For each kernel and command buffer, the edges of the window that name it.
    pub kernel_edges: FxHashMap<u64, KernelEdges>,
    /// In a capture that has a window, the queues that have had commands since the shim last waited for all of them.
    pub busy_queues: FxHashSet<u64>,
    /// The owners that the current segment of the window has used.
    pub used_in_segment: FxHashMap<u64, Weak<MemoryOwner>>,
    allocations: BTreeMap<u64, Arc<MemoryOwner>>,
    /// The buffers that have device addresses, by those.
    addressed_buffers: BTreeMap<u64, Arc<MemoryOwner>>,
    pointee_ranges: PointeeRanges,
}

/// The lock is never held across a call to the driver.
pub fn objects() -> MutexGuard<'static, AppObjects> {
    static OBJECTS: LazyLock<Mutex<AppObjects>> = LazyLock::new(Mutex::default);
    connection::lock(&OBJECTS)
}

static HAS_UNKNOWN_CALLS: AtomicBool = AtomicBool::new(false);

/// Whether the app has called an unknown extension function, which may write memory unseen.
pub fn has_unknown_calls() -> bool {
    HAS_UNKNOWN_CALLS.load(SeqCst)
}

pub fn note_unknown_call() {
    HAS_UNKNOWN_CALLS.store(true, SeqCst);
}

static ANY_HOST_WRITABLE: AtomicBool = AtomicBool::new(false);

/// Whether it matters for every launch which memory it reaches.
#[inline]
pub fn tracks_launches() -> bool {
    ANY_HOST_WRITABLE.load(Relaxed) || connection::settings().full
}

/// Whether it may matter for some launch. Until it does, no argument can be memory that matters.
#[inline]
pub fn knows_arguments() -> bool {
    tracks_launches() || connection::is_sampled() || connection::window().is_some()
}

pub fn start_tracking_launches() {
    ANY_HOST_WRITABLE.store(true, Relaxed);
}

impl AppObjects {
    /// A context to which the app still holds a reference.
    pub fn live_context(&mut self, context: u64) -> Option<&mut AppContext> {
        self.contexts.get_mut(&context).filter(|_| self.references.contains_key(&(Kind::Context, context)))
    }

    /// Takes away a reference of the app's, if those of this kind are counted and it is not the last.
    pub fn drop_spare_reference(&mut self, kind: Kind, handle: u64) -> Option<()> {
        self.references.get_mut(&(kind, handle)).filter(|count| **count > 1).map(|count| *count -= 1)
    }

    /// Adds a kernel without arguments, in place of any that had its address.
    pub fn add_kernel(&mut self, handle: u64, printf: Printf) -> &mut AppKernel {
        let kernel = self.kernels.entry(handle).or_default();
        kernel.args.clear();
        *kernel = AppKernel { args: std::mem::take(&mut kernel.args), printf, ..Default::default() };
        kernel
    }

    pub fn clone_kernel(&mut self, original: u64, copy: u64) {
        let original = self.kernels.entry(original).or_default();
        let (args, indirect): (Vec<_>, _) = (original.args.iter().collect(), original.indirect.clone());
        let (reaches_shared_usm, printf) = (original.reaches_shared_usm, original.printf);
        let kernel = self.add_kernel(copy, printf);
        (kernel.indirect, kernel.reaches_shared_usm) = (indirect, reaches_shared_usm);
        args.into_iter().for_each(|(index, arg)| kernel.args.set(copy, index, arg));
    }

    pub fn extent(&self, mem: u64) -> Option<Extent> {
        self.mems.get(&mem)?.extent()
    }

    /// From an address to the end of the allocation that it lies in.
    pub fn allocation_from(&self, address: u64) -> Option<Extent> {
        let (start, owner) = self.allocations.range(..=address).next_back()?;
        Extent::whole(owner.clone()).part(address - start..owner.size)
    }

    pub fn add_allocation(&mut self, owner: Arc<MemoryOwner>) {
        if owner.migrates {
            shared_usm::add(&owner.host);
        }
        self.pointee_ranges.insert(Addresses::Allocation, owner.handle..owner.handle + owner.size);
        self.allocations.insert(owner.handle, owner);
    }

    pub fn remove_allocation(&mut self, address: u64) -> Option<Arc<MemoryOwner>> {
        self.pointee_ranges.remove(Addresses::Allocation, address);
        self.allocations.remove(&address).inspect(|_| _ = shared_usm::allocations().remove(&address))
    }

    pub fn allocations(&self) -> impl Iterator<Item = &Arc<MemoryOwner>> {
        self.allocations.values()
    }

    pub fn add_addressed_buffer(&mut self, address: u64, owner: Arc<MemoryOwner>) {
        owner.state().device_address = Some(address);
        self.pointee_ranges.insert(Addresses::Buffer, address..address + owner.size);
        self.addressed_buffers.insert(address, owner);
    }

    /// A buffer keeps its device address while the app holds it or a view of it.
    pub fn forget_address_unless_held(&mut self, owner: &Arc<MemoryOwner>) {
        let Some(address) = owner.state().device_address else { return };
        let is_held = |held: &Arc<MemoryOwner>| Arc::ptr_eq(held, owner);
        if !self.mems.values().flat_map(|it| &it.held).any(is_held) {
            self.addressed_buffers.remove(&address);
            self.pointee_ranges.remove(Addresses::Buffer, address);
        }
    }

    /// Whether a kernel can reach any memory through a pointer.
    pub fn has_pointees(&self) -> bool {
        !self.allocations.is_empty() || !self.addressed_buffers.is_empty()
    }

    /// The allocation or the buffer that a kernel can reach through this pointer.
    pub fn pointee(&self, address: u64) -> Option<Arc<MemoryOwner>> {
        [&self.allocations, &self.addressed_buffers].into_iter().find_map(|owners| {
            let (start, owner) = owners.range(..=address).next_back()?;
            (address - start < owner.size).then(|| owner.clone())
        })
    }

    /// The addresses of all those.
    pub fn pointee_ranges(&self) -> PointeeRanges {
        self.pointee_ranges.clone()
    }

    /// Whether the app itself still holds the owner.
    pub fn holds(&self, owner: &Arc<MemoryOwner>) -> bool {
        let of_mem = self.mems.get(&owner.handle).and_then(|mem| mem.held.as_ref());
        of_mem.or(self.allocations.get(&owner.handle)).is_some_and(|held| Arc::ptr_eq(held, owner))
    }

    pub fn end_mapping(&mut self, ended: &AppMapping) {
        let address = ended.host.span().start;
        let Some(open) = self.mappings.get_mut(&address) else { return };
        if open.extract_if(.., |mapping| mapping.key == ended.key).next().is_some() {
            ended.extent.owner.write_maps.fetch_sub(ended.writable.into(), SeqCst);
        }
        if open.is_empty() {
            self.mappings.remove(&address);
        }
    }
}
