//! Supplies the host's side of the calls that move bytes.

use super::arguments::Overrides;
use super::file_contents::FileContents;
use super::syntax::unsigned;
use super::{TranslateError, Translator};
use clreplay_format::{Action, Blob, Call, Fact, Key, Kind, Layout, ObjectId, Place, Role, Transfer, Value};
use clreplay_model::portability::{host_end, initial_host_memory};
use clreplay_model::reasons::Unplayable;
use opencl_sys as cl;
use std::ops::Range;

const PAGE: u64 = 4096;

/// A call that was refused gets no more memory than this.
const MAX_BYTES_FOR_REFUSED: u64 = 1 << 30;

/// A `struct rows` for the bytes that a call moves; `None` if they are consecutive and come first.
fn rows(call: &Call, layout: &Layout) -> Option<String> {
    let [_, height, depth] = call.image_shape().map_or_else(|| region(call), |shape| shape.extent);
    let (start, width) = (layout.span().start, layout.size() / height.saturating_mul(depth).max(1));
    if layout.is_packed() || width == 0 {
        return (start > 0).then(|| format!("ROWS(.start = {start})"));
    }
    let pitch = |count, packed| if count > 1 { layout.locate(packed) - start } else { 0 };
    let (row_pitch, slice_pitch) = (pitch(height, width), pitch(depth, width * height));
    Some(format!("ROWS({start}, {width}, {height}, {depth}, {row_pitch}, {slice_pitch})"))
}

fn region(call: &Call) -> [u64; 3] {
    call.get(Key::region).numbers().try_into().unwrap_or([1; 3])
}

fn host_size(call: &Call, size: Option<u64>) -> Result<String, Unplayable> {
    let size = if call.returned_error() { Some(size.unwrap_or(0).min(MAX_BYTES_FOR_REFUSED)) } else { size };
    size.map(unsigned).ok_or(Unplayable::InvalidHostSize)
}

/// For a non-blocking write from the app's own memory: the bytes of its upload among which the app changed some too early.
pub(crate) fn reused_bytes(call: &Call) -> Option<Range<u64>> {
    let reuse = call.facts().find_map(|fact| if let Fact::Reused(reuse) = fact { Some(reuse) } else { None })?;
    let is_write = matches!(call.function.action, Action::Transfer(it) if host_end(call, &it) == Some(it.from));
    let is_non_blocking = call.by_role(|role| role == Role::Blocking).number() == 0;
    let is_inside = !reuse.bytes.is_empty() && reuse.bytes.end <= call.upload()?.len();
    (is_write && is_non_blocking && is_inside && call.succeeded()).then(|| reuse.bytes.clone())
}

impl Translator<'_> {
    /// The part of `host` that the program changes while this write waits.
    pub(super) fn reused_span(&self, call: &Call) -> Option<Range<u64>> {
        let bytes = reused_bytes(call).filter(|_| self.reuses_sources)?;
        let Action::Transfer(transfer) = call.function.action else { return None };
        let layout = self.state.layout(call, &transfer, transfer.from).filter(|it| bytes.end <= it.size())?;
        Some(layout.locate(bytes.start)..layout.locate(bytes.end - 1) + 1)
    }

    /// Gives a call the memory that replaces the app's, with the recorded bytes in it.
    pub(super) fn host_side(&mut self, call: &Call, overrides: &mut Overrides) -> Result<(), TranslateError> {
        match call.function.action {
            Action::MakeBuffer | Action::MakeImage if *call.get(Key::host_ptr) == Value::Present => {
                let (layout, size) = initial_host_memory(call).unzip();
                let memory = match call.get(Key::flags).number() & cl::CL_MEM_USE_HOST_PTR {
                    0 => format!("scratch({})", host_size(call, size)?),
                    _ => format!("permanent({}, {})", host_size(call, size)?, call.address() % PAGE),
                };
                overrides.insert(Key::host_ptr, self.with_upload(call, layout, memory)?);
            }
            Action::Transfer(Transfer { to: Place::Mapped, .. }) => self.declare_pitches(call, overrides),
            Action::Transfer(transfer) => {
                let Some((end, at)) = host_end(call, &transfer).and_then(|end| Some(end).zip(end.holder())) else {
                    return Ok(());
                };
                let layout = self.state.layout(call, &transfer, end);
                let memory = format!("scratch({})", host_size(call, layout.map(|layout| layout.span().end))?);
                let memory = if end == transfer.to {
                    format!("host = {memory}")
                } else if self.reused_span(call).is_some() {
                    format!("host = {}", self.with_upload(call, layout, memory)?)
                } else {
                    self.with_upload(call, layout, memory)?
                };
                overrides.insert(call.function.params[at.index()].key, memory);
            }
            Action::Unmap => {
                let size = self.state.mapping_of(call).filter(|it| it.is_writable()).map(|it| it.access.layout.size());
                let Some((upload, size)) = call.upload().zip(size) else { return Ok(()) };
                let (memory, rows) = self.mapped(call, call.handle(Kind::Mapping))?;
                let file = self.upload_file(call, upload, size)?;
                self.listing.add(&format!("fill_from({file}, {memory}, {});", rows.as_deref().unwrap_or("PACKED")));
            }
            _ => {}
        }
        Ok(())
    }

    /// Where the bytes of a read or a map lie once it is complete: a pointer, and any `struct rows`.
    pub(super) fn read_back(&self, call: &Call) -> Option<(String, Option<String>)> {
        match call.function.action {
            Action::Transfer(Transfer { to: Place::Mapped, .. }) => self.mapped(call, call.result()).ok(),
            Action::Transfer(it) => Some(("host".into(), rows(call, &self.state.layout(call, &it, it.to)?))),
            _ => None,
        }
    }

    /// An expression for `memory` with the bytes in it that the call took from the app.
    fn with_upload(&mut self, call: &Call, layout: Option<Layout>, memory: String) -> Result<String, TranslateError> {
        let Some((upload, layout)) = call.upload().zip(layout) else { return Ok(memory) };
        let file = self.upload_file(call, upload, layout.size())?;
        Ok(match rows(call, &layout) {
            None if memory == format!("scratch({})", upload.len()) && self.recorded_addresses.is_empty() => {
                format!("read_file({file})")
            }
            rows => format!("fill_from({file}, {memory}, {})", rows.as_deref().unwrap_or("PACKED")),
        })
    }

    fn upload_file(&mut self, call: &Call, bytes: &Blob, size: u64) -> Result<String, TranslateError> {
        let bytes = Some(bytes).filter(|bytes| bytes.len() == size).ok_or(Unplayable::DataSizeMismatch)?;
        let place = self.state.accesses(call).last().map(|to| (to.owner, to.layout.span().start));
        Ok(self.files.data(&format!("{}-input", call.index), "bin", place, FileContents::whole(bytes))?)
    }

    /// The pitches of an image's map are the driver's choice, so they are variables.
    fn declare_pitches(&mut self, call: &Call, overrides: &mut Overrides) {
        let shape = call.handle(Kind::Mem).and_then(|image| self.state.memory(image)?.image());
        let Some((id, shape)) = call.result().zip(shape).filter(|_| call.function.takes(Key::region)) else { return };
        let map = self.variables.name(Kind::Mapping, id);
        let [row, slice] = ["row", "slice"].map(|it| self.variables.declare("size_t", format!("{map}_{it}_pitch")));
        overrides.extend([(Key::image_row_pitch, format!("&{row}")), (Key::image_slice_pitch, format!("&{slice}"))]);
        let [width, height, depth] = region(call).map(|size| size.max(1));
        let width = width.saturating_mul(shape.pixel_size().unwrap_or(1));
        // The layers of a 1D array lie a slice pitch apart.
        let row = if shape.image_type == cl::CL_MEM_OBJECT_IMAGE1D_ARRAY { &slice } else { &row };
        self.map_rows.insert(id, format!("ROWS(0, {width}, {height}, {depth}, {row}, {slice})"));
    }

    fn mapped(&self, call: &Call, map: Option<ObjectId>) -> Result<(String, Option<String>), Unplayable> {
        if let Value::Pointer(pointer) = call.by_role(|role| role == Role::Pointer) {
            return Ok((self.pointer(*pointer)?, None));
        }
        let map = map.ok_or(Unplayable::MissingMapPointer)?;
        Ok((self.handle(Some(Kind::Mapping), map)?, self.map_rows.get(&map).cloned()))
    }
}
