//! Works out from a command's arguments which bytes it moves, on the device and in the app.

use crate::app_memory::{self, HostBox};
use crate::call::Call;
use crate::contents::Contents;
use crate::memory::{Exposure, Extent, joined};
use crate::objects::{Argument, Mapping, Reach, State, state};
use crate::track;
use clreplay_format::{Action, Arguments, ImageShape, Key, Kind, Layout, Place, Position, Transfer};
use opencl_sys as cl;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// What a command does with memory. An invalid one has as much of it as makes sense.
#[derive(Default)]
pub struct Plan {
    pub reach: Reach,
    /// The app's bytes that it takes.
    pub upload: Option<HostBox>,
    /// The app's bytes that it writes. A map's are known only once it has returned.
    pub download: Option<HostBox>,
    /// For a transfer between the app and the device: where its bytes lie in their owner.
    pub on_device: Option<Layout>,
    /// The map that it ends.
    pub unmaps: Option<Mapping>,
    pub kind: Work,
    /// Whether it runs a function of the app's, which may write to any of the app's memory.
    pub is_native: bool,
}

/// How a trace accounts for what a command writes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Work {
    /// It writes nothing, or the app's own bytes.
    #[default]
    Carries,
    /// Replay runs it, and judges it by its snapshots: a launch, copy or fill.
    Computes,
    /// Replay cannot run it, and takes its effect from snapshots.
    Foreign,
}

struct View<'a>(&'a Call<'a>, &'a State);

impl Arguments for View<'_> {
    fn number(&self, at: Position) -> u64 {
        self.0.at(at)
    }

    fn triple(&self, at: Position) -> Option<[u64; 3]> {
        app_memory::words(self.0.at(at), self.0.triple_length(at, self.1))?.try_into().ok()
    }

    fn image(&self, at: Position) -> Option<ImageShape> {
        self.1.mems.get(&self.0.at(at))?.image
    }
}

enum End {
    Device(Extent, Option<Layout>),
    Host(HostBox),
}

impl View<'_> {
    fn end(&self, transfer: Transfer, place: Place) -> Option<End> {
        let (holder, layout) = (self.0.at(place.holder()?), transfer.layout(place, self)?);
        let is_pointer = self.0.function.params[place.holder()?.index()].role == clreplay_format::Role::Pointer;
        let within = match place {
            Place::Span(..) | Place::Rect(..) | Place::Pixels(..) => Some(self.1.extent(holder)?),
            _ => self.1.allocation_from(holder).filter(|_| is_pointer),
        };
        match within {
            Some(extent) => Some(End::Device(extent.part(layout.span())?, layout.shifted(extent.range.start))),
            None => HostBox::new(holder, layout).map(End::Host),
        }
    }

    fn transfer(&self, transfer: Transfer) -> Plan {
        let mut plan = Plan::default();
        match self.end(transfer, transfer.from) {
            Some(End::Device(extent, layout)) => (plan.reach.reads, plan.on_device) = (vec![extent], layout),
            Some(End::Host(host)) => plan.upload = Some(host),
            None => {}
        }
        match self.end(transfer, transfer.to) {
            Some(End::Device(extent, layout)) => (plan.reach.writes, plan.on_device) = (vec![extent], layout),
            Some(End::Host(host)) => plan.download = Some(host),
            None => {}
        }
        if plan.upload.is_none() && !plan.reach.writes.is_empty() {
            plan.kind = Work::Computes;
        }
        plan
    }

    fn launch(&self, kernel: u64) -> Reach {
        let (state, mut reach) = (self.1, Reach::default());
        let Some(kernel) = state.kernels.get(&kernel) else { return reach };
        let mut pointers: Vec<u64> = kernel.indirect.values().flatten().copied().collect();
        for argument in &kernel.arguments {
            match *argument {
                Argument::Structure(ref inside) => pointers.extend(inside),
                Argument::Word(word) if state.mems.contains_key(&word) => {
                    let list = if state.mems[&word].read_only { &mut reach.reads } else { &mut reach.writes };
                    list.extend(state.extent(word));
                }
                Argument::Word(pointer) | Argument::Pointer(pointer) => pointers.push(pointer),
                Argument::Other => {}
            }
        }
        let allocations = pointers.into_iter().filter_map(|pointer| state.allocation_from(pointer));
        reach.writes.extend(allocations.map(|allocation| Extent::whole(allocation.owner)));
        reach
    }

    fn listed(&self) -> Vec<Extent> {
        self.0.handles(Kind::Mem).unwrap_or_default().into_iter().filter_map(|mem| self.1.extent(mem)).collect()
    }
}

/// The memory that a call which adds to a command buffer will reach.
pub fn reach_of(call: &Call) -> Reach {
    Plan::of(call).reach
}

impl Plan {
    pub fn of(call: &Call) -> Self {
        let state = state();
        let view = View(call, &state);
        let writing = |writes, kind| Self { reach: Reach { reads: Vec::new(), writes }, kind, ..Self::default() };
        let computing = |reach| Self { reach, kind: Work::Computes, ..Self::default() };
        match call.function.action {
            Action::Transfer(transfer) => view.transfer(transfer),
            Action::Launch => computing(view.launch(call.arg(Key::kernel))),
            Action::RunCommands => computing(
                state
                    .command_buffers
                    .get(&call.arg(Key::command_buffer))
                    .map(|buffer| buffer.reach.clone())
                    .unwrap_or_default(),
            ),
            Action::RunNative => Self { is_native: true, ..writing(view.listed(), Work::Foreign) },
            Action::Acquire => writing(view.listed(), Work::Foreign),
            Action::Relinquish => writing(view.listed(), Work::Carries),
            // Even one that should keep the contents moves them, and a driver may get that wrong.
            Action::Migrate => {
                let listed = app_memory::words(call.arg(Key::svm_pointers), call.arg(Key::num_svm_pointers));
                let pointers = listed.unwrap_or_default().into_iter().chain([call.arg(Key::ptr)]);
                let allocations = pointers.filter_map(|pointer| state.allocation_from(pointer));
                writing(allocations.chain(view.listed()).collect(), Work::Carries)
            }
            Action::Unmap => {
                let (mem, address) = track::unmapped(call);
                let unmaps = state.mapping_to_end(mem, address).cloned();
                let written = unmaps.iter().filter(|mapping| mapping.writable);
                let plan = writing(written.clone().map(|mapping| mapping.extent.clone()).collect(), Work::Carries);
                let (upload, on_device) = written.map(|mapping| (mapping.host, mapping.on_device)).next().unzip();
                Self { upload, on_device, unmaps, ..plan }
            }
            _ => Self::default(),
        }
    }

    /// Adds the allocations that a kernel can reach through stored pointers.
    pub fn follow_pointers(&mut self) {
        let mut frontier: Vec<_> = self.reach.reads.iter().chain(&self.reach.writes).cloned().collect();
        let mut known: FxHashSet<_> = frontier.iter().map(|extent| extent.owner.handle).collect();
        while let Some(extent) = frontier.pop() {
            learn_stored_pointers(&extent);
            let pointees: Vec<_> = extent.owner.knowledge().pointees.iter().copied().collect();
            let found = pointees.into_iter().filter_map(|address| state().allocation_from(address));
            for owner in found.map(|found| found.owner).filter(|owner| owner.context == extent.owner.context) {
                if known.insert(owner.handle) {
                    frontier.push(Extent::whole(owner.clone()));
                    self.reach.writes.push(Extent::whole(owner));
                }
            }
        }
    }

    /// The addresses at which the app sees what the command writes, other than as one end of a transfer.
    pub fn exposed_writes(&self) -> impl Iterator<Item = Range<u64>> {
        let of_objects = self.reach.writes.iter().map(|extent| extent.owner.host.clone());
        self.is_native.then_some(0..u64::MAX).into_iter().chain(of_objects.filter(|host| !host.is_empty()))
    }

    /// The memory of which the trace must have snapshots.
    pub fn watched(&self, full: bool) -> Vec<Extent> {
        let Reach { reads, writes } = &self.reach;
        let widened = reads.iter().chain(writes).map(Extent::widened);
        joined(match self.kind {
            Work::Computes => widened.filter(|extent| full || extent.owner.is_exposed()).collect(),
            Work::Foreign => writes.iter().map(|extent| extent.smallest_snapshot()).collect(),
            Work::Carries => reads.iter().filter(|extent| extent.owner.is_exposed()).map(Extent::widened).collect(),
        })
    }

    /// For a map that has returned: the mapping that it made.
    pub fn mapping(&self, call: &Call) -> Option<Mapping> {
        let Action::Transfer(transfer @ Transfer { to: Place::Mapped, .. }) = call.function.action else { return None };
        let state = state();
        let (view, holder) = (View(call, &state), transfer.from.holder()?);
        let layout = match transfer.from {
            Place::Pixels(..) => {
                let pitch = |name| app_memory::word(call.arg(name)).unwrap_or(0);
                view.image(holder)?.in_host(
                    view.triple(transfer.extent)?,
                    pitch(Key::image_row_pitch),
                    pitch(Key::image_slice_pitch),
                )
            }
            _ => transfer.layout(Place::Mapped, &view),
        };
        let (mem, address) =
            if let Place::At(_) = transfer.from { (0, call.at(holder)) } else { (call.at(holder), call.result) };
        let taken =
            |key: &u64| state.mappings.get(&address).is_some_and(|open| open.iter().any(|other| other.key == *key));
        Some(Mapping {
            key: (0..1 << 12).map(|depth| address ^ depth << 52).find(|key| !taken(key)).unwrap_or(address),
            mem,
            host: HostBox::new(address, layout?)?,
            extent: self.reach.reads.first()?.clone(),
            on_device: self.on_device?,
            writable: call.arg(Key::map_flags) != cl::CL_MAP_READ,
        })
    }
}

/// Finds the pointers that the app has stored in shared memory with no call.
fn learn_stored_pointers(extent: &Extent) {
    if extent.owner.exposure == Exposure::Shared {
        let whole = app_memory::bytes(extent.owner.handle, extent.owner.size);
        let pointees = whole.map(Contents::pointees_in).unwrap_or_default();
        extent.owner.knowledge().pointees.extend(pointees);
    }
}
