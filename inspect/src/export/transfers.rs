//! Supplies the host's side of the calls that move bytes.

use super::arguments::Given;
use super::calls::{Stop, Translator};
use super::syntax::unsigned;
use clreplay_format::{Action, Blob, Call, Key, Kind, Layout, ObjectId, Place, Role, Transfer, Value};
use opencl_sys as cl;

const PAGE: u64 = 4096;

/// A call that was refused gets no more memory than this.
const MOST_FOR_REFUSED: u64 = 1 << 30;

/// A `struct rows` for a box of this many rows and slices; `None` if its bytes are simply the first.
fn rows(layout: &Layout, [_, height, depth]: [u64; 3]) -> Option<String> {
    let (start, width) = (layout.span().start, layout.size() / height.saturating_mul(depth).max(1));
    if layout.is_packed() || width == 0 {
        return (start > 0).then(|| format!("ROWS(.start = {start})"));
    }
    let pitch = |count, packed| if count > 1 { layout.locate(packed) - start } else { 0 };
    let (row, slice) = (pitch(height, width), pitch(depth, width * height));
    Some(format!("ROWS({start}, {width}, {height}, {depth}, {row}, {slice})"))
}

fn region(call: &Call) -> [u64; 3] {
    call.get(Key::region).numbers().try_into().unwrap_or([1; 3])
}

impl Translator<'_> {
    /// Gives a call the memory that stands for the app's, with the recorded bytes in it.
    pub(super) fn host_side(&mut self, call: &Call, given: &mut Given) -> Result<(), Stop> {
        match call.function.action {
            Action::MakeBuffer | Action::MakeImage if *call.get(Key::host_ptr) == Value::Present => {
                given.insert(Key::host_ptr, self.initial_contents(call)?);
            }
            Action::Transfer(Transfer { to: Place::Mapped, .. }) => self.note_map(call, given),
            Action::Transfer(transfer) => {
                let is_host = |end: &Place| end.holder().is_some_and(|at| *call.at(at) == Value::Present);
                let Some((end, at)) =
                    [transfer.from, transfer.to].into_iter().find(is_host).and_then(|end| Some((end, end.holder()?)))
                else {
                    return Ok(());
                };
                let layout = self.state.layout(call, &transfer, end);
                let room = format!("room({})", size_for(call, layout.map(|layout| layout.span().end))?);
                let memory = match call.upload().zip(layout) {
                    _ if end == transfer.to => format!("host = {room}"),
                    Some((upload, layout)) => self.filled(call, upload, &layout, region(call), room)?,
                    None => room,
                };
                given.insert(call.function.params[at.index()].key, memory);
            }
            Action::Unmap => self.write_through_map(call)?,
            _ => {}
        }
        Ok(())
    }

    /// Where the bytes of a read or a map lie once it is complete: a pointer, and any `struct rows`.
    pub(super) fn read_back(&self, call: &Call) -> Option<(String, Option<String>)> {
        match call.function.action {
            Action::Transfer(Transfer { to: Place::Mapped, .. }) => self.mapped(call, call.result()).ok(),
            Action::Transfer(transfer) => {
                Some(("host".into(), rows(&self.state.layout(call, &transfer, transfer.to)?, region(call))))
            }
            _ => None,
        }
    }

    fn initial_contents(&mut self, call: &Call) -> Result<String, Stop> {
        let shape = call.image_shape();
        let layout = shape.map_or_else(|| Layout::linear(0, call.get(Key::size).number()), |shape| shape.pitched());
        // Drivers take the last row and slice at their full pitch.
        let padding = shape.map_or(0, |shape| shape.row_pitch.saturating_add(shape.slice_pitch));
        let size = size_for(call, layout.and_then(|layout| layout.span().end.checked_add(padding)))?;
        let room = match call.get(Key::flags).number() & cl::CL_MEM_USE_HOST_PTR {
            0 => format!("room({size})"),
            _ => format!("lasting_room({size}, {})", call.address() % PAGE),
        };
        let Some((upload, layout)) = call.upload().zip(layout) else { return Ok(room) };
        self.filled(call, upload, &layout, shape.map_or([1; 3], |shape| shape.extent), room)
    }

    fn filled(
        &mut self,
        call: &Call,
        bytes: &Blob,
        layout: &Layout,
        extent: [u64; 3],
        room: String,
    ) -> Result<String, Stop> {
        let file = self.upload_file(call, bytes, layout.size())?;
        Ok(match rows(layout, extent) {
            None if room == format!("room({})", bytes.len()) && !self.held.has_allocations => {
                format!("read_file({file})")
            }
            rows => format!("fill_from({file}, {room}, {})", rows.as_deref().unwrap_or("PACKED")),
        })
    }

    fn upload_file(&mut self, call: &Call, bytes: &Blob, size: u64) -> Result<String, Stop> {
        if bytes.len() != size {
            return Err(Stop::Impossible("its recorded bytes do not fit its size"));
        }
        Ok(self.files.whole(&format!("{}-input", call.index), bytes)?)
    }

    /// The pitches of an image's map are the driver's choice, so they are variables.
    fn note_map(&mut self, call: &Call, given: &mut Given) {
        let shape = call.handle(Kind::Mem).and_then(|image| self.state.memory(image)?.image());
        let Some((id, shape)) = call.result().zip(shape).filter(|_| call.function.position_of(Key::region).is_some())
        else {
            return;
        };
        let map = self.variables.name(Kind::Mapping, id);
        let [row, slice] =
            ["row", "slice"].map(|pitch| self.variables.declare("size_t", format!("{map}_{pitch}_pitch")));
        given.extend([(Key::image_row_pitch, format!("&{row}")), (Key::image_slice_pitch, format!("&{slice}"))]);
        let [width, height, depth] = region(call).map(|size| size.max(1));
        let width = width.saturating_mul(shape.pixel_size().unwrap_or(1));
        // The layers of a 1D array lie a slice pitch apart.
        let row = if shape.image_type == cl::CL_MEM_OBJECT_IMAGE1D_ARRAY { &slice } else { &row };
        self.held.map_rows.insert(id, format!("ROWS(0, {width}, {height}, {depth}, {row}, {slice})"));
    }

    fn mapped(&self, call: &Call, map: Option<ObjectId>) -> Result<(String, Option<String>), Stop> {
        if let Value::Pointer(pointer) = call.by_role(|role| role == Role::Pointer) {
            return Ok((self.pointer(*pointer)?, None));
        }
        let map = map.ok_or(Stop::Impossible("it has no map"))?;
        Ok((self.handle(Some(Kind::Mapping), map)?, self.held.map_rows.get(&map).cloned()))
    }

    fn write_through_map(&mut self, call: &Call) -> Result<(), Stop> {
        let mapping = self.state.mapping_of(call).filter(|mapping| mapping.is_writable());
        let Some((upload, size)) = call.upload().zip(mapping.map(|mapping| mapping.access.layout.size())) else {
            return Ok(());
        };
        let ((memory, rows), file) =
            (self.mapped(call, call.handle(Kind::Mapping))?, self.upload_file(call, upload, size)?);
        self.listing.add(&format!("fill_from({file}, {memory}, {});", rows.as_deref().unwrap_or("PACKED")));
        Ok(())
    }
}

fn size_for(call: &Call, size: Option<u64>) -> Result<String, Stop> {
    match size {
        _ if call.returned_error() => Ok(size.unwrap_or(0).min(MOST_FOR_REFUSED).to_string()),
        Some(size) => Ok(unsigned(size)),
        None => Err(Stop::Impossible("its size is absurd, or its image format is unknown")),
    }
}
