//! The rules for reads, writes, copies, fills and maps.

use super::Validator;
use crate::check::access::overlap;
use crate::describe::Printable;
use clreplay_format::{Action, Call, Family, Key, Kind, Mapping, Place, Position, Role, State, Transfer, Value};
use clreplay_model::limits::format_sizes;
use opencl_sys as cl;

impl Validator<'_> {
    pub(super) fn transfer(&mut self, transfer: &Transfer) {
        [transfer.from, transfer.to].into_iter().for_each(|place| self.end(transfer, place));
        if let [from, to] = &self.state.accesses(self.call)[..]
            && overlap(from, to)
        {
            let [from, to] = [from, to].map(|end| format!("bytes {:?}", end.layout.span()));
            self.add(cl::CL_MEM_COPY_OVERLAP, format!("the source, {from}, overlaps the destination, {to}"));
        }
        if let Some(message) = host_access(self.call, self.state) {
            self.add(cl::CL_INVALID_OPERATION, message);
        }
        if let Some(mapping) = self.state.new_mapping(self.call) {
            self.map(&mapping);
        }
        let formats = [transfer.from, transfer.to].map(|end| {
            let image = self.state.memory(self.call.at(end.holder()?).object()?)?.image()?;
            Some([image.channel_order, image.channel_type].map(|name| Family::Constant.name_of(name.into())).join(" "))
        });
        if let [Some(from), Some(to)] = formats
            && from != to
        {
            self.add(cl::CL_IMAGE_FORMAT_MISMATCH, format!("the source is {from}, but the destination is {to}"));
        }
        if self.call.function.takes(Key::pattern_size) {
            let pattern = self.number(Key::pattern_size);
            if !pattern.is_power_of_two() || pattern > 128 {
                return self.invalid_value(format!("`pattern_size` is {pattern}, not a power of two up to 128"));
            }
            for (name, bytes) in [Key::offset, Key::size].map(|name| (name, self.number(name))) {
                if !bytes.is_multiple_of(pattern) {
                    self.invalid_value(format!("`{name:?}` is {bytes}, not a multiple of `pattern_size`, {pattern}"));
                }
            }
        }
    }

    fn map(&mut self, new: &Mapping) {
        if new.flags & cl::CL_MAP_WRITE_INVALIDATE_REGION != 0 && new.flags & (cl::CL_MAP_READ | cl::CL_MAP_WRITE) != 0
        {
            let names = Family::MapFlags.name_of(new.flags);
            self.invalid_value(format!("`map_flags` has {names}, which exclude each other"));
        }
        if new.is_writable()
            && self.state.mappings().any(|open| open.is_writable() && overlap(&open.access, &new.access))
        {
            self.add(cl::CL_INVALID_OPERATION, "some of these bytes are mapped for writing already");
        }
    }

    fn pitches(&mut self, row: Position, slice: Position, region: &[u64]) {
        let (call, &[width, height, _]) = (self.call, region) else { return };
        let ([row_name, slice_name], slice) =
            ([row, slice].map(|at| call.function.params[at.index()].name), call.at(slice).number());
        let row = Some(call.at(row).number()).filter(|row| *row != 0).unwrap_or(width);
        if row < width {
            self.invalid_value(format!("`{row_name}` is {row}, but the region is {width} bytes wide"));
        } else if slice != 0 && (slice < row.saturating_mul(height) || !slice.is_multiple_of(row)) {
            self.invalid_value(format!("`{slice_name}` is {slice}, not {height} or more whole rows of {row} bytes"));
        }
    }

    fn end(&mut self, transfer: &Transfer, place: Place) {
        let call = self.call;
        let Some(holder) = place.holder() else { return };
        if let Place::Rect(.., row, slice) | Place::HostRect(.., row, slice) = place {
            self.pitches(row, slice, call.at(transfer.extent).numbers());
        }
        let (name, value) = (call.function.params[holder.index()].name, call.at(holder));
        let pointer = value.pointers().first();
        let Some(memory) = value.object().or(pointer.map(|at| at.allocation)).and_then(|id| self.state.memory(id))
        else {
            if *value == Value::Null && matches!(place, Place::At(_) | Place::HostRect(..) | Place::HostPixels(..)) {
                self.invalid_value(format!("`{name}` is null"));
            }
            return;
        };
        if memory.image().is_some() != matches!(place, Place::Pixels(..)) {
            let found = if memory.image().is_some() { "an image, not a buffer" } else { "a buffer, not an image" };
            return self.add(cl::CL_INVALID_MEM_OBJECT, format!("`{name}` is {found}"));
        }
        let mut arguments = call.function.params.iter().zip(&call.args);
        let lacks_triple = arguments.any(|(param, value)| param.role == Role::Triple && *value == Value::Null);
        if lacks_triple || self.state.locate(call, transfer, place).is_some() {
            return;
        }
        let (extent, is_empty) = (call.at(transfer.extent), *call.at(transfer.extent) == Value::Number(0));
        let region = format_sizes(extent.numbers());
        let message = match (place, memory.levels(), self.state.layout(call, transfer, place)) {
            (Place::Pixels(_, origin), Some(levels), _) => {
                let (origin, size) = (call.at(origin).numbers(), format_sizes(&levels.first().extent));
                let count = if levels.count() > 1 { format!(" and {} levels", levels.count()) } else { String::new() };
                format!("region {region} at {origin:?} does not lie in `{name}`, of {size} pixels{count}")
            }
            (.., Some(layout)) => {
                let span = layout.span();
                let start = span.start.saturating_add(pointer.map_or(0, |at| at.offset));
                let (size, end) = (span.end - span.start, start.saturating_add(span.end - span.start));
                format!("offset {start} + size {size} = {end}, but `{name}` has {} bytes", memory.size())
            }
            (Place::Rect(..), ..) if extent.numbers().contains(&0) => format!("region {region} is empty"),
            (Place::Rect(..), ..) => format!("region {region} does not fit `{name}`"),
            // Only a map must have bytes, but older drivers want them of any transfer.
            _ if is_empty && transfer.to != Place::Mapped && !self.refused_with(cl::CL_INVALID_VALUE) => return,
            _ if is_empty => "`size` is 0".into(),
            _ => format!("the offset and size exceed the {} bytes of `{name}`", memory.size()),
        };
        self.invalid_value(message);
    }
}

/// How a read, write or map breaks its object's `CL_MEM_HOST_*` flag, if it does.
pub(in crate::check) fn host_access(call: &Call, state: &State) -> Option<String> {
    let Action::Transfer(Transfer { from, to, .. }) = call.function.action else { return None };
    let is_host = |place| matches!(place, Place::At(_) | Place::HostRect(..) | Place::HostPixels(..));
    let maps = call.get(Key::map_flags).number();
    let (reads, writes) = (is_host(to) || maps & cl::CL_MAP_READ != 0, is_host(from) || maps & !cl::CL_MAP_READ != 0);
    let id = call.handle(Kind::Mem)?;
    let memory = state.memory(id)?;
    let flags = memory.flags | state.memory(memory.owner)?.flags;
    let forbidding =
        |is_done: bool, flag| Some(flags & (cl::CL_MEM_HOST_NO_ACCESS | flag)).filter(|it| is_done && *it != 0);
    let read = forbidding(reads, cl::CL_MEM_HOST_WRITE_ONLY).map(|flag| ("reads", flag));
    let (verb, flag) = read.or(forbidding(writes, cl::CL_MEM_HOST_READ_ONLY).map(|flag| ("writes", flag)))?;
    let (object, flag) = (Printable::object(Kind::Mem, id), Family::MemFlags.name_of(flag));
    Some(format!("the host {verb} {object}, which was made with {flag}"))
}
