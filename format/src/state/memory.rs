//! Memory objects: whose bytes they are, and which of those hold a defined value.

use super::{Access, Detail, State};
use crate::{Action, Attribute, Call, Fact, ImageShape, Key, Kind, MipLevels, Moment, ObjectId};
use crate::{Place, Ranges, Shape, Transfer, Value};
use opencl_sys as cl;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const INITIALISING: u64 = cl::CL_MEM_COPY_HOST_PTR | cl::CL_MEM_USE_HOST_PTR;

/// What sort of memory an object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    /// A buffer or sub-buffer.
    Buffer,
    /// An image. Its pitches are 0 unless it is a view of a buffer.
    Image(ImageShape),
    /// A pipe, whose contents no call can see.
    Pipe,
    /// SVM or USM, at this address in the app.
    Allocation(u64),
}

/// A buffer, image, pipe or allocation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    /// What sort it is.
    pub storage: Storage,
    /// The flags that it was made with. USM that the app can touch, and imported memory, have `CL_MEM_SVM_FINE_GRAIN_BUFFER`.
    pub flags: u64,
    /// The object that owns its bytes: itself, unless it is a view.
    pub owner: ObjectId,
    /// Where its bytes lie in the owner. It is empty where they cannot be known.
    pub range: Range<u64>,
    /// Whether it is shared with another API, from which it has to be acquired.
    pub shared: bool,
    /// Of an owner: the bytes that no command could have written.
    pub untouched: Ranges,
    /// Of an owner: the bytes that nothing is known to have written. A launch alone takes none away.
    pub unconfirmed: Ranges,
    maps: u64,
    num_mip_levels: u32,
    device_address: Option<u64>,
}

impl Memory {
    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Its shape, if it is an image.
    pub fn image(&self) -> Option<ImageShape> {
        if let Storage::Image(shape) = self.storage { Some(shape) } else { None }
    }

    /// Its levels, if it is an image. [`Self::image`] is the shape of the first.
    pub fn levels(&self) -> Option<MipLevels> {
        Some(MipLevels::new(self.image()?, self.num_mip_levels))
    }

    /// The least range that holds these bytes and can be read or written: of an image, whole levels.
    pub fn movable_range(&self, range: Range<u64>) -> Range<u64> {
        self.levels().map_or(range.clone(), |levels| levels.covering(range))
    }

    /// Where it lay in the app, if kernels can reach it through a pointer: an allocation, or a buffer with a device address.
    pub fn address(&self) -> Option<u64> {
        if let Storage::Allocation(address) = self.storage { Some(address) } else { self.device_address }
    }

    /// Whether it was made with the app's bytes in it.
    pub fn is_initialised(&self) -> bool {
        self.flags & INITIALISING != 0
    }

    fn masks(&mut self) -> [&mut Ranges; 2] {
        [&mut self.untouched, &mut self.unconfirmed]
    }
}

/// A map that has not been unmapped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mapping {
    /// The bytes that are mapped.
    pub access: Access,
    /// The `cl_map_flags`.
    pub flags: u64,
}

impl Mapping {
    /// Whether the app may write through it.
    pub fn is_writable(&self) -> bool {
        self.flags != cl::CL_MAP_READ
    }
}

impl State {
    /// The buffer, image, pipe or allocation.
    pub fn memory(&self, id: ObjectId) -> Option<&Memory> {
        if let Detail::Memory(memory) = self.detail(id) { Some(memory) } else { None }
    }

    /// The object, if it owns its bytes and this range of them can be moved. An image moves in whole levels.
    pub fn owner_of_range(&self, id: ObjectId, range: &Range<u64>) -> Option<&Memory> {
        let fits = |it: &&Memory| range.end <= it.range.end && it.movable_range(range.clone()) == *range;
        self.memory(id).filter(|memory| memory.owner == id).filter(fits)
    }

    fn memory_mut(&mut self, id: ObjectId) -> Option<&mut Memory> {
        if let Detail::Memory(memory) = self.detail_mut(Some(id))? { Some(memory) } else { None }
    }

    /// The pipes among a launch's arguments.
    pub fn pipes(&self, launch: &Call) -> impl Iterator<Item = ObjectId> {
        let is_pipe = |id: &ObjectId| self.memory(*id).is_some_and(|memory| memory.storage == Storage::Pipe);
        self.kernel_of(launch).into_iter().flat_map(|kernel| kernel.objects()).filter(is_pipe)
    }

    /// The map that an unmap ends.
    pub fn mapping_of(&self, unmap: &Call) -> Option<&Mapping> {
        match (unmap.get(Key::svm_ptr), self.detail(unmap.handle(Kind::Mapping).unwrap_or_default())) {
            (Value::Pointer(pointer), _) => self.svm_maps.get(pointer)?.last(),
            (_, Detail::Mapping(mapping)) => Some(mapping),
            _ => None,
        }
    }

    /// Every map that has not been unmapped.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        let of_objects = self.objects.values().filter_map(|object| match &object.detail {
            Detail::Mapping(mapping) => Some(mapping),
            _ => None,
        });
        of_objects.chain(self.svm_maps.values().flatten())
    }

    /// Whether any bytes of an owner are mapped.
    pub fn is_mapped(&self, owner: ObjectId) -> bool {
        self.memory(owner).is_some_and(|memory| memory.maps > 0)
    }

    /// Notes that these bytes of an owner are known to hold a defined value.
    pub fn confirm(&mut self, owner: ObjectId, range: Range<u64>) {
        self.memory_mut(owner).into_iter().flat_map(Memory::masks).for_each(|mask| mask.remove(range.clone()));
    }

    /// Notes that these bytes of an owner no longer hold a defined value.
    pub fn discard(&mut self, owner: ObjectId, range: Range<u64>) {
        self.memory_mut(owner).into_iter().flat_map(Memory::masks).for_each(|mask| mask.insert(range.clone()));
    }

    /// The object that a call would make, under this id.
    pub fn new_memory(&self, call: &Call, id: ObjectId) -> Option<Memory> {
        let flags = call.get(Key::flags).number() | if call.is_import() { cl::CL_MEM_SVM_FINE_GRAIN_BUFFER } else { 0 };
        let is_of_other_api =
            call.function.action == Action::MakeShared || (call.has_external_handle() && call.is_import());
        let shared = is_of_other_api && !call.function.has(Attribute::NeedsNoAcquire);
        let owning = |storage, size| {
            let untouched = Ranges::from(0..if flags & INITIALISING == 0 { size } else { 0 });
            let unconfirmed = untouched.clone();
            let device_address = call.device_address();
            Memory {
                storage,
                flags,
                owner: id,
                range: 0..size,
                shared,
                untouched,
                unconfirmed,
                maps: 0,
                num_mip_levels: 0,
                device_address,
            }
        };
        let view = |storage, parent: &Memory, offset: u64, size: u64| {
            let start = parent.range.start.checked_add(offset)?;
            let range = start..start.checked_add(size).filter(|end| *end <= parent.range.end)?;
            Some(Memory { owner: parent.owner, range, shared: parent.shared, ..owning(storage, 0) })
        };
        // Where an image has the app's bytes in it, only its first level is recorded.
        let num_mip_levels = if flags & INITIALISING == 0 { call.num_mip_levels() } else { 0 };
        let image = |shape: ImageShape| {
            let size = MipLevels::new(shape.packed(), num_mip_levels).size();
            Memory { num_mip_levels, ..owning(Storage::Image(shape.packed()), size) }
        };
        let size = call.get(Key::size).number();
        match call.shared_shape() {
            Some(Shape::Buffer(size)) => return Some(owning(Storage::Buffer, size)),
            Some(Shape::Image(shape)) => return Some(image(shape)),
            None => {}
        }
        match call.function.action {
            Action::MakeBuffer => match call.get(Key::host_ptr) {
                // A buffer that uses an allocation's memory is a view of it.
                Value::Pointer(at) if flags & cl::CL_MEM_USE_HOST_PTR != 0 => {
                    view(Storage::Buffer, self.memory(at.allocation)?, at.offset, size)
                }
                _ => Some(owning(Storage::Buffer, size)),
            },
            Action::MakeSubBuffer => {
                let &[offset, size] = call.get(Key::buffer_create_info).numbers() else { return None };
                view(Storage::Buffer, self.memory(call.handle(Kind::Mem)?)?, offset, size)
            }
            Action::MakeImage => {
                let shape = call.image_shape()?;
                let Some((_, parent)) = call.uses().find(|(kind, _)| *kind == Some(Kind::Mem)) else {
                    return Some(image(shape));
                };
                let parent = self.memory(parent)?;
                let shape = parent.image().map_or(shape, |of| ImageShape { channel_order: shape.channel_order, ..of });
                let num_mip_levels = num_mip_levels.min(parent.num_mip_levels);
                let size = MipLevels::new(shape, num_mip_levels).size();
                Some(Memory { num_mip_levels, ..view(Storage::Image(shape), parent, 0, size)? })
            }
            Action::MakePipe => Some(owning(Storage::Pipe, 0)),
            Action::Allocate => {
                let is_visible = call.function.has(Attribute::HostVisible);
                let flags = flags | if is_visible { cl::CL_MEM_SVM_FINE_GRAIN_BUFFER } else { 0 };
                Some(Memory { flags, ..owning(Storage::Allocation(call.address()), size) })
            }
            _ => None,
        }
    }

    /// The map that a call would make.
    pub fn new_mapping(&self, call: &Call) -> Option<Mapping> {
        let Action::Transfer(transfer @ Transfer { to: Place::Mapped, .. }) = call.function.action else { return None };
        Some(Mapping { access: self.locate(call, &transfer, transfer.from)?, flags: call.get(Key::map_flags).number() })
    }

    /// Applies a command to the open maps, and to the masks of unwritten bytes.
    pub(super) fn note_command(&mut self, call: &Call) {
        self.note_snapshots(call, Moment::Given);
        for fact in call.facts() {
            if let Fact::Unwritten(masks) = fact
                && let Some(memory) = self.memory_mut(masks.object)
            {
                memory.untouched = masks.untouched.iter().cloned().collect();
                memory.unconfirmed = masks.unconfirmed.iter().cloned().collect();
            }
        }
        let accesses = self.accesses(call);
        let written = accesses.iter().filter(|access| access.writes);
        if let Some(owner) = accesses.first().and_then(|access| self.memory_mut(access.owner)) {
            match call.function.action {
                Action::Transfer(Transfer { to: Place::Mapped, .. }) => owner.maps += 1,
                Action::Unmap => owner.maps = owner.maps.saturating_sub(1),
                _ => {}
            }
        }
        match (call.function.action, accesses.as_slice()) {
            (Action::Transfer(Transfer { to: Place::Mapped, .. }), _) => {
                if let (Value::Pointer(pointer), Some(mapping)) = (call.get(Key::svm_ptr), self.new_mapping(call)) {
                    self.svm_maps.entry(*pointer).or_default().push(mapping);
                }
            }
            (Action::Transfer(_), [from, to]) => self.note_copy(from, to),
            (Action::Transfer(_) | Action::Unmap, _) => written.for_each(|access| self.note_write(access)),
            (Action::Migrate, _) => written.for_each(|access| self.discard(access.owner, access.layout.span())),
            _ => written.for_each(|Access { owner, layout, .. }| {
                self.memory_mut(*owner).into_iter().for_each(|owner| owner.untouched.remove(layout.span()));
            }),
        }
        if let (Action::Unmap, Value::Pointer(pointer)) = (call.function.action, call.get(Key::svm_ptr))
            && self.svm_maps.get_mut(pointer).is_some_and(|maps| maps.pop().is_none() || maps.is_empty())
        {
            self.svm_maps.remove(pointer);
        }
        self.note_snapshots(call, Moment::Effect);
    }

    fn note_snapshots(&mut self, call: &Call, moment: Moment) {
        for snapshot in call.snapshots().filter(|snapshot| snapshot.moment == moment) {
            self.confirm(snapshot.object, snapshot.range());
        }
    }

    fn note_write(&mut self, access: &Access) {
        let (owner, layout) = (access.owner, access.layout);
        if !self.memory(owner).is_some_and(|memory| memory.unconfirmed.overlaps(layout.span())) {
            return;
        }
        match layout.tracked_rows() {
            Some(rows) => rows.for_each(|(_, row)| self.confirm(owner, row)),
            None => self.confirm(owner, layout.span()),
        }
    }

    /// A copy of bytes that hold no defined value defines nothing.
    fn note_copy(&mut self, from: &Access, to: &Access) {
        let Some(source) = self.memory(from.owner) else { return };
        let undefined = [&source.untouched, &source.unconfirmed].map(|mask| from.layout.pack(mask));
        self.note_write(to);
        for (mask, packed) in self.memory_mut(to.owner).into_iter().flat_map(Memory::masks).zip(undefined) {
            mask.extend(to.layout.unpack(&packed).iter());
        }
    }
}
