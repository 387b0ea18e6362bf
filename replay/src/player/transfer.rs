//! Plays the calls that move bytes between the app and an object.
//!
//! Each is waited for at once. Run order makes that safe, and the app's side of it then lives no longer than the call.

use super::objects::Attachment;
use super::{Player, Result};
use crate::driver::Word;
use crate::platform::HostMemory;
use clreplay_format::{Access, Blob, Call, Key, Kind, Layout, Place, Role, Transfer, Value};
use clreplay_model::portability::{host_end, initial_host_memory};
use clreplay_model::reasons::Unplayable;
use opencl_sys as cl;
use std::borrow::Cow;
use std::rc::Rc;

/// The bytes that a read or map gave. A map's must be dropped before an unmap or the release of any memory.
pub(crate) struct ReadBack {
    /// Where they come from.
    pub access: Access,
    address: Word,
    layout: Layout,
    /// What keeps the address valid: a read's memory, or a copy of the player's `map_readers`.
    _keep_alive: Rc<dyn std::any::Any>,
}

impl ReadBack {
    /// Bytes that the player has read itself, with their rows packed.
    pub(super) fn of_packed(access: Access, bytes: Vec<u8>) -> Result<Self, Unplayable> {
        let layout = Layout::linear(0, bytes.len() as u64).ok_or(Unplayable::OutOfBounds)?;
        Ok(Self { access, address: bytes.as_ptr() as Word, layout, _keep_alive: Rc::new(bytes) })
    }
}

/// Memory for the app's side of a transfer. Where a refused call's size is too large, it is only a guard page.
fn host_memory(call: &Call, size: Option<u64>, address: u64) -> Result<HostMemory, Unplayable> {
    let memory = size.and_then(|size| HostMemory::new(size, address));
    memory.or_else(|| HostMemory::new(0, 0).filter(|_| !call.succeeded())).ok_or(Unplayable::InvalidHostSize)
}

impl Player<'_> {
    /// Creates a buffer or an image.
    pub(super) fn create_memory(&mut self, call: &Call) -> Result<()> {
        if *call.get(Key::host_ptr) != Value::Present {
            return self.submit(call, false);
        }
        let (layout, size) = initial_host_memory(call).unzip();
        let mut memory = host_memory(call, size, call.address())?;
        if let Some((upload, layout)) = call.upload().zip(layout).filter(|_| call.succeeded()) {
            self.scatter(upload, layout, memory.bytes(), call.image_shape().is_none().then_some(0))?;
        }
        // SAFETY: the memory is sized for the call. If the object goes on using it, it is kept with the object.
        unsafe { self.submit_with_host(call, memory.address(), false) }?;
        if call.get(Key::flags).number() & cl::CL_MEM_USE_HOST_PTR != 0 {
            self.attach(call.result(), Attachment::HostMemory(memory));
        }
        Ok(())
    }

    /// Lays recorded bytes out in memory. If they can hold pointers, `offset` is where they go in their object.
    fn scatter(&self, bytes: &Blob, layout: Layout, memory: &mut [u8], offset: Option<u64>) -> Result<()> {
        if bytes.len() != layout.size() {
            return Err(Unplayable::DataSizeMismatch.into());
        }
        for (at, row) in layout.rows_in_slice(0) {
            self.trace.read_into(bytes, at, &mut memory[row.clone()])?;
            offset
                .into_iter()
                .for_each(|offset| self.relocations.to_replay.apply(&mut memory[row.clone()], offset + at));
        }
        Ok(())
    }

    fn pointer_offset(&self, access: &Access) -> Option<u64> {
        self.may_hold_pointers(access.object).then(|| access.layout.span().start)
    }

    /// Plays a read, write, copy, fill or map. Gives the bytes that the app got, if any.
    pub(super) fn transfer(&mut self, call: &Call, transfer: &Transfer, wait: bool) -> Result<Option<ReadBack>> {
        let holders = [transfer.from, transfer.to].into_iter().filter_map(|end| end.holder());
        let (objects, accesses) =
            (holders.filter(|at| *call.at(*at) != Value::Present).count(), self.state.accesses(call));
        // A driver checks a transfer against a buffer's size, but has only our word for what lies behind a pointer.
        let has_pointer = call.args.iter().any(|value| matches!(value, Value::Pointer(_)));
        let is_empty = *call.at(transfer.extent) == Value::Number(0);
        if (call.succeeded() || (has_pointer && !is_empty)) && accesses.len() != objects {
            // A missing object is the better reason.
            self.arguments(call, 0)?;
            return Err(Unplayable::OutOfBounds.into());
        }
        if transfer.to == Place::Mapped {
            return self.map(call, accesses.first().copied());
        }
        let Some(host) = host_end(call, transfer) else { return self.submit(call, wait).map(|()| None) };
        let layout = self.state.layout(call, transfer, host);
        let mut memory = host_memory(call, layout.map(|layout| layout.span().end), 0)?;
        let moved = accesses.first().copied().zip(layout).filter(|_| call.succeeded());
        if let Some(((access, layout), upload)) = moved.zip(call.upload()).filter(|_| host == transfer.from) {
            self.scatter(upload, layout, memory.bytes(), self.pointer_offset(&access))?;
        }
        let address = memory.address();
        // SAFETY: the memory is sized for the call, which is complete on return.
        unsafe { self.submit_with_host(call, address, true) }?;
        let read = |(access, layout)| ReadBack { access, address, layout, _keep_alive: Rc::new(memory) };
        Ok(moved.filter(|_| host == transfer.to).map(read))
    }

    fn map(&mut self, call: &Call, access: Option<Access>) -> Result<Option<ReadBack>> {
        let mut call = Cow::Borrowed(call);
        if !call.returned_error() {
            call.to_mut().put(Key::image_slice_pitch, Value::Present);
        }
        // SAFETY: any access to the guard page faults.
        let arguments = unsafe { self.submit_with_host(&call, self.guard_page, true) }?;
        let Some(access) = access.filter(|_| call.succeeded()) else { return Ok(None) };
        let pitch =
            |key| call.function.position_of(key).and_then(|at| arguments.array(at).first().copied()).unwrap_or(0);
        let shape = self.state.memory(access.object).and_then(|memory| memory.image());
        let layout = match shape.zip(call.get(Key::region).numbers().try_into().ok()) {
            Some((shape, region)) => shape.in_host(region, pitch(Key::image_row_pitch), pitch(Key::image_slice_pitch)),
            None => Layout::linear(0, access.layout.size()),
        };
        let layout = layout.ok_or(Unplayable::OverlappingMapPitches)?;
        let address = match call.get(Key::svm_ptr) {
            Value::Pointer(pointer) => self.pointer(*pointer)?,
            _ => call.result().and_then(|id| self.objects.get(&id)).ok_or(Unplayable::MissingMapPointer)?.handle.word(),
        };
        self.attach(call.result(), Attachment::MapLayout(layout));
        Ok(Some(ReadBack { access, address, layout, _keep_alive: self.map_readers.clone() }))
    }

    /// The map was compared when it was made, so the whole region can now be as the app left it. Writing only the
    /// bytes that changed would mix the bytes of two roundings of one float.
    pub(super) fn unmap(&mut self, call: &Call) -> Result<()> {
        self.assert_no_map_is_read();
        if let Some((upload, mapping)) = call.upload().zip(self.state.mapping_of(call)) {
            let id = call.handle(Kind::Mapping).unwrap_or_default();
            let place = match (call.by_role(|role| role == Role::Pointer), self.attachment(id)) {
                (Value::Pointer(at), _) => {
                    Some(self.pointer(*at)?).zip(Layout::linear(0, mapping.access.layout.size()))
                }
                (_, Attachment::MapLayout(layout)) => Some((self.word(Some(Kind::Mapping), id)?, *layout)),
                _ => None,
            };
            if let Some((address, layout)) = place.filter(|_| mapping.is_writable()) {
                // SAFETY: the driver mapped these bytes for writing, and they have not been unmapped.
                let memory = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, layout.span().end as usize) };
                self.scatter(upload, layout, memory, self.pointer_offset(&mapping.access))?;
            }
        }
        self.submit(call, true)
    }

    /// The bytes of a read-back, rows packed, with pointers as the app would have seen them.
    pub(crate) fn bytes_of<'r>(&self, read: &'r ReadBack) -> Cow<'r, [u8]> {
        // SAFETY: the address is the read's own memory, or a complete map that cannot end while `read` exists.
        let memory = unsafe { std::slice::from_raw_parts(read.address as *const u8, read.layout.span().end as usize) };
        let mut bytes = read.layout.gather(memory, 0).unwrap_or_default();
        if let Some(offset) = self.pointer_offset(&read.access).filter(|_| !self.relocations.to_recorded.is_empty()) {
            self.relocations.to_recorded.apply(bytes.to_mut(), offset);
        }
        bytes
    }
}
