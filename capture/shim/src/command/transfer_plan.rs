//! Works out from a command's arguments which bytes it moves, on the device and in the app.
//!
//! A trace's reader has its own copy of this rule, `State::accesses`, which needs a decoded call and the trace's
//! objects. This one works on the app's words. `tests/shim_agrees.rs` tests the two against each other.

use crate::app_call::AppCall;
use crate::app_memory::HostRegion;
use crate::block_sender;
use crate::device_memory::{Extent, MemoryOwner, joined, overlap};
use crate::kernel_args::KernelArg;
use crate::objects::{AppContext, AppMapping, AppObjects, objects};
use crate::shared_usm;
use clreplay_format::{Action, Arguments, ImageShape, Key, Kind, Layout, Place, Position, Role, Transfer};
use opencl_sys as cl;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// What a command does with memory. An invalid one has as much of it as makes sense.
#[derive(Default)]
pub struct CommandPlan {
    pub reads: Vec<Extent>,
    pub writes: Vec<Extent>,
    /// The app's bytes that it takes.
    pub upload: Option<HostRegion>,
    /// The app's bytes that it writes. A map's are known only once it has returned.
    pub download: Option<HostRegion>,
    /// For a transfer between the app and the device: where its bytes lie in their owner.
    pub on_device: Option<Layout>,
    /// The map that it ends.
    pub unmaps: Option<AppMapping>,
    pub kind: CommandKind,
    /// Whether it runs a function of the app's, which may write to any of the app's memory.
    pub is_native: bool,
    /// Whether its kernels may have been allowed to use shared USM that they do not name.
    pub reaches_shared_usm: bool,
}

/// How a trace accounts for what a command writes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CommandKind {
    /// It writes nothing, or the app's own bytes.
    #[default]
    HostTransfer,
    /// Replay runs it, and verifies it against its snapshots: a launch, copy or fill.
    Compute,
    /// Replay cannot run it, and takes its effect from snapshots.
    External,
}

/// Notes the pointers that the app may have stored in shared memory with no call, if the host has that memory.
pub fn scan_for_pointers(extent: &Extent) {
    if let Some(shared) = extent.shared() {
        shared.read(|bytes| extent.add_pointees(&block_sender::pointees_in(bytes)));
    }
}

struct LiveArguments<'a>(&'a AppCall<'a>, &'a AppObjects);

impl Arguments for LiveArguments<'_> {
    fn number(&self, at: Position) -> u64 {
        self.0.at(at)
    }

    fn triple(&self, at: Position) -> Option<[u64; 3]> {
        self.0.memory.words(self.0.at(at), self.0.triple_length(at, self.1))?.try_into().ok()
    }

    fn image(&self, at: Position) -> Option<ImageShape> {
        Some(self.1.mems.get(&self.0.at(at))?.image?.first())
    }

    fn pixels(&self, image: Position, origin: Position, region: [u64; 3]) -> Option<Layout> {
        let origin = self.0.memory.words(self.0.at(origin), self.0.triple_length(origin, self.1))?;
        self.1.mems.get(&self.0.at(image))?.image?.region(&origin, region)
    }
}

impl LiveArguments<'_> {
    /// Adds one end of a transfer to the plan, if it is valid.
    fn add_end(&self, plan: &mut CommandPlan, transfer: Transfer, place: Place, is_source: bool) -> Option<()> {
        let (holder, layout) = (self.0.at(place.holder()?), transfer.layout(place, self)?);
        let is_pointer = self.0.function.params[place.holder()?.index()].role == Role::Pointer;
        let within = match place {
            Place::Span(..) | Place::Rect(..) | Place::Pixels(..) => Some(self.1.extent(holder)?),
            _ => self.1.allocation_from(holder).filter(|_| is_pointer),
        };
        let (extents, host) =
            if is_source { (&mut plan.reads, &mut plan.upload) } else { (&mut plan.writes, &mut plan.download) };
        match within {
            Some(all) => (*extents, plan.on_device) = (vec![all.part(layout.span())?], layout.shifted(all.range.start)),
            // SAFETY: a transfer's bytes are recorded only once the driver has accepted it.
            None => *host = unsafe { HostRegion::new(holder, layout) },
        }
        Some(())
    }

    fn transfer(&self, transfer: Transfer) -> CommandPlan {
        let mut plan = CommandPlan::default();
        self.add_end(&mut plan, transfer, transfer.from, true);
        self.add_end(&mut plan, transfer, transfer.to, false);
        if plan.upload.is_none() && !plan.writes.is_empty() {
            plan.kind = CommandKind::Compute;
        }
        plan
    }

    fn launch(&self, kernel: u64) -> CommandPlan {
        let (objects, mut plan) = (self.1, CommandPlan { kind: CommandKind::Compute, ..Default::default() });
        let Some(kernel) = objects.kernels.get(&kernel) else { return plan };
        plan.reaches_shared_usm = kernel.reaches_shared_usm;
        let mut pointers: Vec<u64> = kernel.indirect.values().flatten().copied().collect();
        for (_, argument) in kernel.args.iter() {
            match argument {
                KernelArg::Pointers(inside) => pointers.extend(inside),
                KernelArg::Word(word) => match objects.mems.get(&word) {
                    Some(mem) if mem.read_only => plan.reads.extend(mem.extent()),
                    Some(mem) => plan.writes.extend(mem.extent()),
                    None => pointers.push(word),
                },
            }
        }
        plan.writes.extend(pointers.into_iter().filter_map(|pointer| objects.pointee(pointer)).map(Extent::whole));
        plan
    }

    fn listed(&self) -> Vec<Extent> {
        self.0.handles(Kind::Mem).into_iter().flatten().filter_map(|mem| self.1.extent(mem.word())).collect()
    }
}

impl CommandPlan {
    pub fn of(call: &AppCall) -> Self {
        let objects = objects();
        let args = LiveArguments(call, &objects);
        let writing = |writes, kind| Self { writes, kind, ..Self::default() };
        match call.function.action {
            Action::Transfer(transfer) => args.transfer(transfer),
            Action::Launch => args.launch(call.arg(Key::kernel)),
            Action::RunCommands => {
                let buffer = objects.command_buffers.get(&call.arg(Key::command_buffer));
                let (reads, writes) = buffer.map(|it| (it.reads.clone(), it.writes.clone())).unwrap_or_default();
                Self { reads, reaches_shared_usm: true, ..writing(writes, CommandKind::Compute) }
            }
            Action::RunNative => Self { is_native: true, ..writing(args.listed(), CommandKind::External) },
            Action::Acquire => writing(args.listed(), CommandKind::External),
            Action::Relinquish => writing(args.listed(), CommandKind::HostTransfer),
            // Even one that should keep the contents moves them, and a driver may get that wrong.
            Action::Migrate => {
                let allocations = call.pointers().filter_map(|pointer| objects.allocation_from(pointer));
                writing(allocations.chain(args.listed()).collect(), CommandKind::HostTransfer)
            }
            Action::Unmap => {
                let unmaps = call.mapping_to_end(&objects).cloned();
                let written = unmaps.as_ref().filter(|mapping| mapping.writable);
                let plan = writing(written.iter().map(|it| it.extent.clone()).collect(), CommandKind::HostTransfer);
                let (upload, on_device) = written.map(|mapping| (mapping.host, mapping.on_device)).unzip();
                Self { upload, on_device, unmaps, ..plan }
            }
            _ => Self::default(),
        }
    }

    pub fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.reads.iter().chain(&self.writes)
    }

    /// Adds the allocations and buffers that a kernel can reach through stored pointers.
    pub fn follow_pointers(&mut self) {
        let mut frontier: Vec<_> = self.extents().cloned().collect();
        let mut known: FxHashSet<_> = frontier.iter().map(|extent| extent.owner.handle).collect();
        while let Some(extent) = frontier.pop() {
            scan_for_pointers(&Extent::whole(extent.owner.clone()));
            let pointees: Vec<_> = extent.owner.state().pointees.iter().copied().collect();
            let found = pointees.into_iter().filter_map(|address| objects().pointee(address));
            for owner in found.filter(|owner| owner.context == extent.owner.context) {
                if known.insert(owner.handle) && !self.stays_on_host(&owner) {
                    frontier.push(Extent::whole(owner.clone()));
                    self.writes.push(Extent::whole(owner));
                }
            }
        }
    }

    /// Whether shared USM is out of the kernel's reach, whatever points to it. A snapshot would take it from the app.
    fn stays_on_host(&self, owner: &MemoryOwner) -> bool {
        let is_ever_taken = |context: &AppContext| context.takes_shared_usm.values().any(|takes| *takes);
        owner.migrates
            && !self.reaches_shared_usm
            && objects().contexts.get(&owner.context).is_some_and(is_ever_taken)
            && shared_usm::is_on_host(owner.handle)
    }

    /// The addresses at which the app sees what the command writes, other than as one end of a transfer.
    pub fn host_writes(&self) -> impl Iterator<Item = Range<u64>> {
        let of_objects = self.writes.iter().map(|extent| extent.owner.host.clone());
        self.is_native.then_some(0..u64::MAX).into_iter().chain(of_objects.filter(|host| !host.is_empty()))
    }

    /// The addresses whose bytes may change because of the command. Through SVM atomics a kernel can tell the app that
    /// it is running, after which the app may change any.
    pub fn host_changes(&self) -> impl Iterator<Item = Range<u64>> {
        let ends = self.download.iter().chain(self.unmaps.iter().map(|mapping| &mapping.host)).map(HostRegion::span);
        let can_signal = self.writes.iter().any(|extent| extent.owner.has_svm_atomics());
        // A map brings the app's memory up to date.
        let is_map = self.writes.is_empty() && self.download.is_none();
        let mapped = self.reads.iter().filter(move |_| is_map).map(|extent| extent.owner.host.clone());
        ends.chain(mapped).chain(self.host_writes()).chain(can_signal.then_some(0..u64::MAX))
    }

    /// For a write or a copy: its source, if the app can store to that without a call.
    pub fn host_source(&self, call: &AppCall) -> Option<HostRegion> {
        let is_write = matches!(call.function.action, Action::Transfer(_)) && !self.writes.is_empty();
        let shared = || self.reads.first().filter(|_| call.handle_word(Kind::Mem) == 0)?.shared();
        // A write to an object that uses the app's memory may change its own source.
        let is_apart = |source: &HostRegion| self.host_writes().all(|span| !overlap(&span, &source.span()));
        self.upload.or_else(shared).filter(|source| is_write && is_apart(source))
    }

    /// Whether the trace needs anything of it besides the snapshots of [`Self::watched`].
    pub fn has_records(&self, full: bool) -> bool {
        let has_host_end = self.upload.is_some() || self.download.is_some() || self.unmaps.is_some();
        match self.kind {
            CommandKind::HostTransfer => has_host_end || !self.reads.is_empty() || full && !self.writes.is_empty(),
            _ => full || self.is_native,
        }
    }

    /// The memory of which the trace must have snapshots.
    pub fn watched(&self, full: bool) -> Vec<Extent> {
        let is_host_writable = |extent: &&Extent| extent.owner.is_host_writable();
        joined(match self.kind {
            CommandKind::Compute => {
                self.extents().filter(|it| full || is_host_writable(it)).map(Extent::widened).collect()
            }
            CommandKind::External => self.writes.iter().map(Extent::smallest_snapshot).collect(),
            CommandKind::HostTransfer => self.reads.iter().filter(is_host_writable).map(Extent::widened).collect(),
        })
    }

    /// For a map that has returned: the mapping that it made.
    pub fn mapping(&self, call: &AppCall) -> Option<AppMapping> {
        let Action::Transfer(transfer @ Transfer { to: Place::Mapped, .. }) = call.function.action else { return None };
        let objects = objects();
        let (args, holder) = (LiveArguments(call, &objects), transfer.from.holder()?);
        let layout = match transfer.from {
            Place::Pixels(..) => {
                let pitch = |name| call.memory.word(call.arg(name)).unwrap_or(0);
                let (row_pitch, slice_pitch) = (pitch(Key::image_row_pitch), pitch(Key::image_slice_pitch));
                args.image(holder)?.in_host(args.triple(transfer.extent)?, row_pitch, slice_pitch)
            }
            _ => transfer.layout(Place::Mapped, &args),
        };
        let (mem, address) =
            if let Place::At(_) = transfer.from { (0, call.at(holder)) } else { (call.at(holder), call.result()) };
        let taken =
            |key: &u64| objects.mappings.get(&address).is_some_and(|open| open.iter().any(|other| other.key == *key));
        Some(AppMapping {
            key: (0..1 << 12).map(|depth| address ^ depth << 52).find(|key| !taken(key)).unwrap_or(address),
            mem,
            // SAFETY: the driver has returned this map.
            host: unsafe { HostRegion::new(address, layout?) }?,
            extent: self.reads.first()?.clone(),
            on_device: self.on_device?,
            writable: call.arg(Key::map_flags) != cl::CL_MAP_READ,
        })
    }
}
