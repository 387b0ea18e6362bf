//! The rules for reads, writes, copies, fills and maps.

use super::{Validator, crossed};
use crate::check::access::overlap;
use crate::describe::Shown;
use clreplay_format::{Action, Call, Family, Key, Kind, Mapping, Place, Position, Role, State, Transfer, Value};
use opencl_sys as cl;

impl Validator<'_> {
    pub(super) fn transfer(&mut self, transfer: &Transfer) {
        [transfer.from, transfer.to].into_iter().for_each(|place| self.end(transfer, place));
        if let [from, to] = &self.state.accesses(self.call)[..]
            && overlap(from, to)
        {
            let (from, to) = (from.layout.span(), to.layout.span());
            self.add(
                cl::CL_MEM_COPY_OVERLAP,
                format!("the source, bytes {from:?}, overlaps the destination, bytes {to:?}"),
            );
        }
        if let Some(message) = host_access(self.call, self.state) {
            self.add(cl::CL_INVALID_OPERATION, message);
        }
        if let Some(mapping) = self.state.new_mapping(self.call) {
            self.map(&mapping);
        }
        let formats = [transfer.from, transfer.to].map(|end| {
            let image = self.state.memory(self.call.at(end.holder()?).object()?)?.image()?;
            Some([image.channel_order, image.channel_type].map(|name| Family::Constant.spell(name.into())).join(" "))
        });
        if let [Some(from), Some(to)] = formats
            && from != to
        {
            self.add(cl::CL_IMAGE_FORMAT_MISMATCH, format!("the source is {from}, but the destination is {to}"));
        }
        if self.call.function.position_of(Key::pattern_size).is_some() {
            let pattern = self.number(Key::pattern_size);
            if !pattern.is_power_of_two() || pattern > 128 {
                return self
                    .add(cl::CL_INVALID_VALUE, format!("`pattern_size` is {pattern}, not a power of two up to 128"));
            }
            for (name, bytes) in [Key::offset, Key::size].map(|name| (name, self.number(name))) {
                if !bytes.is_multiple_of(pattern) {
                    self.add(
                        cl::CL_INVALID_VALUE,
                        format!("`{name:?}` is {bytes}, not a multiple of `pattern_size`, {pattern}"),
                    );
                }
            }
        }
    }

    fn map(&mut self, new: &Mapping) {
        if new.flags & cl::CL_MAP_WRITE_INVALIDATE_REGION != 0 && new.flags & (cl::CL_MAP_READ | cl::CL_MAP_WRITE) != 0
        {
            let names = Family::MapFlags.spell(new.flags);
            self.add(cl::CL_INVALID_VALUE, format!("`map_flags` has {names}, which exclude each other"));
        }
        if new.is_writable()
            && self.state.mappings().any(|open| open.is_writable() && overlap(&open.access, &new.access))
        {
            self.add(cl::CL_INVALID_OPERATION, "some of these bytes are mapped for writing already".into());
        }
    }

    fn pitches(&mut self, row: Position, slice: Position, region: &[u64]) {
        let (call, &[width, height, _]) = (self.call, region) else { return };
        let ([row_name, slice_name], slice) =
            ([row, slice].map(|at| call.function.params[at.index()].name), call.at(slice).number());
        let row = Some(call.at(row).number()).filter(|row| *row != 0).unwrap_or(width);
        if row < width {
            self.add(cl::CL_INVALID_VALUE, format!("`{row_name}` is {row}, but the region is {width} bytes wide"));
        } else if slice != 0 && (slice < row.saturating_mul(height) || !slice.is_multiple_of(row)) {
            self.add(
                cl::CL_INVALID_VALUE,
                format!("`{slice_name}` is {slice}, not {height} or more whole rows of {row} bytes"),
            );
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
                self.add(cl::CL_INVALID_VALUE, format!("`{name}` is null"));
            }
            return;
        };
        if memory.image().is_some() != matches!(place, Place::Pixels(..)) {
            let found = if memory.image().is_some() { "an image, not a buffer" } else { "a buffer, not an image" };
            return self.add(cl::CL_INVALID_MEM_OBJECT, format!("`{name}` is {found}"));
        }
        let lacks_triple = call
            .function
            .params
            .iter()
            .zip(&call.args)
            .any(|(param, value)| param.role == Role::Triple && *value == Value::Null);
        if lacks_triple || self.state.locate(call, transfer, place).is_some() {
            return;
        }
        let extent = call.at(transfer.extent);
        let message = match (place, memory.image(), self.state.layout(call, transfer, place)) {
            (Place::Pixels(_, origin), Some(shape), _) => {
                let (region, origin, size) =
                    (crossed(extent.numbers()), call.at(origin).numbers(), crossed(&shape.extent));
                format!("region {region} at {origin:?} does not lie in `{name}`, of {size} pixels")
            }
            (.., Some(layout)) => {
                let span = layout.span();
                let start = span.start.saturating_add(pointer.map_or(0, |at| at.offset));
                let (size, end) = (span.end - span.start, start.saturating_add(span.end - span.start));
                format!("offset {start} + size {size} = {end}, but `{name}` has {} bytes", memory.size())
            }
            (Place::Rect(..), ..) if extent.numbers().contains(&0) => {
                format!("region {} is empty", crossed(extent.numbers()))
            }
            (Place::Rect(..), ..) => format!("region {} does not fit `{name}`", crossed(extent.numbers())),
            // Only a map must have bytes, but older drivers want them of any transfer.
            _ if *extent == Value::Number(0)
                && transfer.to != Place::Mapped
                && !self.refused_with(cl::CL_INVALID_VALUE) =>
            {
                return;
            }
            _ if *extent == Value::Number(0) => "`size` is 0".into(),
            _ => format!("the offset and size pass the {} bytes of `{name}`", memory.size()),
        };
        self.add(cl::CL_INVALID_VALUE, message);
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
    let (verb, flag) = match (
        flags & (cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_WRITE_ONLY),
        flags & (cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_READ_ONLY),
    ) {
        (flag @ 1.., _) if reads => ("reads", flag),
        (_, flag @ 1..) if writes => ("writes", flag),
        _ => return None,
    };
    Some(format!(
        "the host {verb} {}, which was made with {}",
        Shown::object(Kind::Mem, id),
        Family::MemFlags.spell(flag)
    ))
}
