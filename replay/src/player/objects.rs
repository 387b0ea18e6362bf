//! Maps the trace's object ids to the driver's objects.

use super::{Player, Result};
use crate::driver::{Handle, Word};
use crate::platform::HostMemory;
use clreplay_format::functions as f;
use clreplay_format::{Call, Kind, Layout, ObjectId, Pointer, ProcessId};
use clreplay_model::portability::CHOSEN_DEVICE;
use clreplay_model::reasons::Unplayable;
use std::cell::OnceCell;
use std::rc::Rc;

/// The fields are dropped in this order, so the object is released before the memory that it uses.
pub(super) struct DriverObject {
    /// Of a context: the queue for the player's own transfers.
    internal_queue: OnceCell<Handle>,
    pub handle: Handle,
    pub attachment: Attachment,
}

/// What the player keeps beside an object's handle.
pub(super) enum Attachment {
    None,
    /// The memory behind `CL_MEM_USE_HOST_PTR`.
    HostMemory(#[allow(dead_code, reason = "the driver uses it")] HostMemory),
    /// The sub-buffer is really a separate buffer.
    EmulatedSubBuffer,
    /// The image really has a wider format.
    WiderImage(Box<super::wider_images::WiderImage>),
    /// Where a map's rows lie behind its pointer.
    MapLayout(Layout),
    Allocation {
        context: Word,
        is_usm: bool,
    },
    /// The program's or kernel's source mentions `printf`.
    Prints,
}

impl DriverObject {
    pub fn new(handle: Handle, attachment: Attachment) -> Self {
        Self { internal_queue: OnceCell::new(), handle, attachment }
    }
}

impl Player<'_> {
    /// The driver's object for an id, which must be of this kind if one is given.
    pub(super) fn handle(&self, kind: Option<Kind>, id: ObjectId) -> Result<&Handle, Unplayable> {
        if self.state.object(id).ok_or(Unplayable::DeadObject).map(|it| kind.is_some_and(|kind| kind != it.kind))? {
            return Err(Unplayable::WrongKind);
        }
        self.objects.get(&id).map(|object| &object.handle).ok_or(Unplayable::ObjectNotCreated)
    }

    /// The same as an argument. The chosen device and its platform replace every recorded one.
    pub(super) fn word(&self, kind: Option<Kind>, id: ObjectId) -> Result<Word, Unplayable> {
        let actual = || self.state.object(id).map(|object| object.kind);
        let is_device = || id == CHOSEN_DEVICE || self.trace.summary().device(id).is_some();
        match kind {
            _ if id == ObjectId::NULL => Ok(0),
            Some(Kind::Platform) if actual().is_none() && !is_device() => Ok(self.driver.platform()),
            Some(Kind::Device) if actual() == kind || is_device() => Ok(self.driver.device()),
            _ => self.handle(kind, id).map(Handle::word),
        }
    }

    pub(super) fn pointer(&self, Pointer { allocation, offset }: Pointer) -> Result<Word, Unplayable> {
        let size = self.state.memory(allocation).map_or(0, |memory| memory.size());
        let of_buffer = self.buffer_addresses.get(&allocation).map(|buffer| Ok(buffer.address));
        Ok(of_buffer.unwrap_or_else(|| self.word(Some(Kind::Allocation), allocation))? + offset.min(size))
    }

    pub(super) fn context_of(&self, object: ObjectId) -> ObjectId {
        self.state.object(object).map(|object| object.context).unwrap_or_default()
    }

    /// An object's context, and the player's own queue in it. A context is its own context.
    pub(super) fn context_and_queue(&self, object: ObjectId) -> Result<(&Handle, &Handle)> {
        let id = self.context_of(object);
        let (context, cell) = (self.handle(Some(Kind::Context), id)?, &self.objects[&id].internal_queue);
        if let Some(queue) = cell.get() {
            return Ok((context, queue));
        }
        // SAFETY: the device is valid, and there are no properties.
        let queue = unsafe { context.create(&f::clCreateCommandQueue, &[self.driver.device(), 0]) }?;
        Ok((context, cell.get_or_init(|| queue)))
    }

    pub(super) fn attach(&mut self, id: Option<ObjectId>, attachment: Attachment) {
        if let Some(object) = id.and_then(|id| self.objects.get_mut(&id)) {
            object.attachment = attachment;
        }
    }

    pub(super) fn attachment(&self, id: ObjectId) -> &Attachment {
        self.objects.get(&id).map_or(&Attachment::None, |object| &object.attachment)
    }

    /// Whether the program or kernel may print.
    pub(crate) fn prints(&self, id: ObjectId) -> bool {
        matches!(self.attachment(id), Attachment::Prints)
    }

    /// Whether the object exists on this device.
    pub(crate) fn exists(&self, id: ObjectId) -> bool {
        self.objects.contains_key(&id)
    }

    /// Applies a call to the state, whether or not it was played. Gives the objects whose life it ended.
    pub(crate) fn apply(&mut self, call: &Call) -> Vec<ObjectId> {
        let ended = self.state.apply(call);
        if let Some(id) = call.result()
            && let Some((memory, object)) = self.state.memory(id).zip(self.objects.get(&id))
            && let Some(recorded) = memory.address()
        {
            let here = self.buffer_addresses.get(&id).map_or(object.handle.word(), |buffer| buffer.address);
            self.relocations.add(recorded, here, memory.size());
            self.relocations.name(recorded, memory.size(), id);
        }
        ended.iter().for_each(|id| self.release_object(*id));
        ended
    }

    /// The allocations that these bytes seem to point into.
    pub(crate) fn pointees(&self, bytes: &[u8]) -> Vec<ObjectId> {
        self.relocations.pointees(bytes).into_iter().filter(|id| self.objects.contains_key(id)).collect()
    }

    /// Releases all that a process created.
    pub(crate) fn end_process(&mut self, process: ProcessId) -> Vec<ObjectId> {
        let ended = self.state.end_process(process);
        ended.iter().for_each(|id| self.release_object(*id));
        ended
    }

    /// Releases an object. Calls that need it can no longer be made.
    pub(crate) fn release_object(&mut self, id: ObjectId) {
        let Some(object) = self.objects.get(&id).filter(|_| !self.kept_contexts.contains(&id)) else { return };
        self.releases += 1;
        if matches!(object.handle.kind(), Kind::Mem | Kind::Allocation) {
            self.assert_no_map_is_read();
        }
        // A driver keeps its own objects alive for the commands in flight, but not the player's memory.
        match object.attachment {
            Attachment::HostMemory(_) | Attachment::Allocation { .. } => _ = self.finish_all(),
            _ if self.busy_queues.contains(&id) => _ = self.finish(id),
            _ => {}
        }
        self.scanners.remove(&id).flatten().into_iter().for_each(|scanner| scanner.close(self.driver));
        if let Some(DriverObject { handle, attachment: Attachment::Allocation { context, is_usm }, .. }) =
            &self.objects.remove(&id)
        {
            let free = if *is_usm { &f::clMemFreeINTEL } else { &f::clSVMFree };
            // SAFETY: the allocation is this context's, which it kept alive, and no command is in flight.
            _ = unsafe { self.driver.call(free, &[*context, handle.word()]) };
        }
        self.forget_device_address(id);
    }

    /// Mapped memory must not go away while a `ReadBack` points into it.
    pub(super) fn assert_no_map_is_read(&self) {
        assert_eq!(Rc::strong_count(&self.map_readers), 1, "a map is still being read");
    }
}
