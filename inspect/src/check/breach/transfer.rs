//! The rules for reads, writes, copies, fills and maps.

use super::{Audit, crossed};
use crate::check::reach::overlap;
use crate::describe::Shown;
use clreplay_format::{Action, Call, Family, Kind, Place, Role, State, Transfer, Value};
use opencl_sys as cl;

impl Audit<'_> {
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
        if self.call.function.position("pattern_size").is_some() {
            let pattern = self.number("pattern_size");
            if !pattern.is_power_of_two() || pattern > 128 {
                return self
                    .add(cl::CL_INVALID_VALUE, format!("`pattern_size` is {pattern}, not a power of two up to 128"));
            }
            for (name, bytes) in ["offset", "size"].map(|name| (name, self.number(name))) {
                if !bytes.is_multiple_of(pattern) {
                    self.add(
                        cl::CL_INVALID_VALUE,
                        format!("`{name}` is {bytes}, not a multiple of `pattern_size`, {pattern}"),
                    );
                }
            }
        }
    }

    fn end(&mut self, transfer: &Transfer, place: Place) {
        let call = self.call;
        let Some(holder) = place.holder() else { return };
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
            (Place::Rect(..), ..) => {
                format!("region {} is empty, or does not fit the pitches of `{name}`", crossed(extent.numbers()))
            }
            _ if *extent == Value::Number(0) => "`size` is 0".into(),
            _ => format!("the offset and size pass the {} bytes of `{name}`", memory.size()),
        };
        self.add(cl::CL_INVALID_VALUE, message);
    }
}

/// How a read, write or map breaks its object's `CL_MEM_HOST_*` flag, if it does.
pub fn host_access(call: &Call, state: &State) -> Option<String> {
    let Action::Transfer(Transfer { from, to, .. }) = call.function.action else { return None };
    let is_host = |place| matches!(place, Place::At(_) | Place::HostRect(..) | Place::HostPixels(..));
    let maps = call.arg("map_flags").number();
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
