//! Plays the calls that move bytes between the app and an object.
//!
//! Each is waited for at once. Run order makes that safe, and the app's side of it then lives no longer than the call.

use super::objects::Extra;
use super::{Played, Player, Stop};
use crate::driver::Word;
use crate::platform::HostMemory;
use clreplay_format::functions as f;
use clreplay_format::{Access, Blob, Call, Key, Kind, Layout, ObjectId, Place, Role, Transfer, Value};
use opencl_sys as cl;
use std::borrow::Cow;

/// The bytes that a read or map gave. A map's are valid until the next call is played.
pub(crate) struct ReadBack {
    /// Where they come from.
    pub access: Access,
    address: Word,
    layout: Layout,
    _memory: Option<HostMemory>,
}

/// Memory for the app's side of a transfer. Where a refused call's size is absurd, any touch of it faults.
fn host_memory(call: &Call, layout: Option<Layout>, address: u64) -> Result<HostMemory, Stop> {
    let memory = layout.and_then(|layout| HostMemory::new(layout.span().end, address));
    let memory = memory.or_else(|| HostMemory::new(0, 0).filter(|_| !call.succeeded()));
    memory.ok_or_else(|| Stop::Impossible("its size is absurd, or its image format is unknown".into()))
}

impl Player<'_> {
    /// Makes a buffer or an image.
    pub(super) fn make_memory(&mut self, call: &Call) -> Result<Played, Stop> {
        if *call.get(Key::host_ptr) != Value::Present {
            return self.issue(call, self.nowhere, false).map(|_| Played::Accepted);
        }
        let shape = call.image_shape();
        let layout = shape.map_or_else(|| Layout::linear(0, call.get(Key::size).number()), |shape| shape.pitched());
        // Drivers take the last row and slice at their full pitch.
        let padded = layout.zip(shape).and_then(|(layout, shape)| {
            Layout::linear(0, layout.span().end.checked_add(shape.row_pitch)?.checked_add(shape.slice_pitch)?)
        });
        let mut memory = host_memory(call, padded.or(layout), call.address())?;
        if let Some((upload, layout)) = call.upload().zip(layout).filter(|_| call.succeeded()) {
            self.spread(upload, layout, memory.bytes(), shape.is_none().then_some(0))?;
        }
        self.issue(call, memory.address(), false)?;
        if call.get(Key::flags).number() & cl::CL_MEM_USE_HOST_PTR != 0 {
            self.set_extra(call.result(), Extra::Backed(memory));
        }
        Ok(Played::Accepted)
    }

    /// Lays recorded bytes out in memory. If they can hold pointers, `offset` is where they go in their object.
    fn spread(&self, bytes: &Blob, layout: Layout, memory: &mut [u8], offset: Option<u64>) -> Result<(), Stop> {
        if bytes.len() != layout.size() {
            return Err(Stop::Impossible("its recorded bytes do not fit its size".into()));
        }
        for (at, row) in layout.packed_rows() {
            let row = &mut memory[row.start as usize..row.end as usize];
            self.trace.read_into(bytes, at, row)?;
            offset.into_iter().for_each(|offset| self.relocations.to_here.apply(row, offset + at));
        }
        Ok(())
    }

    fn pointer_offset(&self, access: &Access) -> Option<u64> {
        self.state.memory(access.object)?.image().is_none().then(|| access.layout.span().start)
    }

    pub(super) fn transfer(&mut self, call: &Call, transfer: &Transfer, wait: bool) -> Result<Played, Stop> {
        let is_host = |end: &Place| end.holder().is_some_and(|at| *call.at(at) == Value::Present);
        let ends = [transfer.from, transfer.to];
        let objects = ends.iter().filter(|end| end.holder().is_some() && !is_host(end)).count();
        let accesses = self.state.accesses(call);
        if call.succeeded() && (objects == 0 || *call.at(transfer.extent) == Value::Number(0)) {
            // Nothing on the device takes part, so all that is left is the command's place in its queue.
            return self.issue(&call.with_function(&f::clEnqueueMarkerWithWaitList), 0, wait).map(|_| Played::Passed);
        }
        // A driver checks a transfer against a buffer's size, but has only our word for what lies behind a pointer.
        let has_pointer = call.args.iter().any(|value| matches!(value, Value::Pointer(_)));
        let is_empty = *call.at(transfer.extent) == Value::Number(0);
        if (call.succeeded() || (has_pointer && !is_empty)) && accesses.len() != objects {
            self.words(call, 0)?;
            return Err(Stop::Impossible("it reaches outside its object, or the object's format is unknown".into()));
        }
        if transfer.to == Place::Mapped {
            return self.map(call, accesses.first().copied());
        }
        let Some(host) = ends.into_iter().find(is_host) else {
            return self.issue(call, self.nowhere, wait).map(|_| Played::Accepted);
        };
        let layout = self.state.layout(call, transfer, host);
        let mut memory = host_memory(call, layout, 0)?;
        let moved = accesses.first().copied().zip(layout).filter(|_| call.succeeded());
        if let Some(((access, layout), upload)) = moved.zip(call.upload()).filter(|_| host == transfer.from) {
            self.spread(upload, layout, memory.bytes(), self.pointer_offset(&access))?;
        }
        let address = memory.address();
        self.issue(call, address, true)?;
        let read = |(access, layout)| Played::Read(ReadBack { access, address, layout, _memory: Some(memory) });
        Ok(moved.filter(|_| host == transfer.to).map_or(Played::Accepted, read))
    }

    fn map(&mut self, call: &Call, access: Option<Access>) -> Result<Played, Stop> {
        let mut call = Cow::Borrowed(call);
        if !call.returned_error() {
            call.to_mut().put(Key::image_slice_pitch, Value::Present);
        }
        let words = self.issue(&call, self.nowhere, true)?;
        let Some(access) = access.filter(|_| call.succeeded()) else { return Ok(Played::Accepted) };
        let pitch = |name| call.function.position_of(name).and_then(|at| words.array(at).first().copied()).unwrap_or(0);
        let shape = self.state.memory(access.object).and_then(|memory| memory.image());
        let layout = match shape.zip(call.get(Key::region).numbers().try_into().ok()) {
            Some((shape, region)) => shape.in_host(region, pitch(Key::image_row_pitch), pitch(Key::image_slice_pitch)),
            None => Layout::linear(0, access.layout.size()),
        };
        let layout = layout.ok_or_else(|| Stop::Impossible("the driver gave the map pitches that overlap".into()))?;
        let address = match call.get(Key::svm_ptr) {
            Value::Pointer(pointer) => self.pointer(*pointer)?,
            _ => self.handle_made(call.result())?,
        };
        self.set_extra(call.result(), Extra::Mapped(layout));
        Ok(Played::Read(ReadBack { access, address, layout, _memory: None }))
    }

    fn handle_made(&self, id: Option<ObjectId>) -> Result<Word, Stop> {
        let made = id.and_then(|id| self.live.get(&id)).map(|live| live.handle);
        made.ok_or_else(|| Stop::Impossible("the map gave no pointer".into()))
    }

    /// The map was compared when it was made, so the whole region can now be as the app left it. Writing only the
    /// bytes that changed would mix the bytes of two roundings of one float.
    pub(super) fn unmap(&mut self, call: &Call) -> Result<Played, Stop> {
        if let Some((upload, mapping)) = call.upload().zip(self.state.mapping_of(call)) {
            let id = call.handle(Kind::Mapping).unwrap_or_default();
            let place = match (call.by_role(|role| role == Role::Pointer), self.extra(id)) {
                (Value::Pointer(pointer), _) => {
                    Some(self.pointer(*pointer)?).zip(Layout::linear(0, mapping.access.layout.size()))
                }
                (_, Extra::Mapped(layout)) => Some((self.handle(Some(Kind::Mapping), id)?, *layout)),
                _ => None,
            };
            if let Some((address, layout)) = place.filter(|_| mapping.is_writable()) {
                // SAFETY: the driver mapped these bytes for writing, and they have not been unmapped.
                let memory = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, layout.span().end as usize) };
                self.spread(upload, layout, memory, self.pointer_offset(&mapping.access))?;
            }
        }
        self.issue(call, self.nowhere, true).map(|_| Played::Accepted)
    }

    /// The bytes of a read-back, rows packed, with pointers as the app would have seen them.
    pub(crate) fn bytes_of<'r>(&self, read: &'r ReadBack) -> Cow<'r, [u8]> {
        // SAFETY: the address is that of the read's own memory, or of a complete map that nothing has unmapped since.
        let memory = unsafe { std::slice::from_raw_parts(read.address as *const u8, read.layout.span().end as usize) };
        let mut rows = read.layout.rows().map(|row| &memory[row.start as usize..row.end as usize]);
        let mut bytes = match read.layout.is_packed() {
            true => Cow::Borrowed(rows.next().unwrap_or_default()),
            false => Cow::Owned(rows.collect::<Vec<_>>().concat()),
        };
        if let Some(offset) = self.pointer_offset(&read.access).filter(|_| !self.relocations.to_recorded.is_empty()) {
            self.relocations.to_recorded.apply(bytes.to_mut(), offset);
        }
        bytes
    }
}
