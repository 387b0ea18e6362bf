//! Follows the buffers that kernels can reach by their addresses, under `cl_ext_buffer_device_address`.

use crate::app_call::AppCall;
use crate::connection;
use crate::device_memory::Extent;
use crate::objects::{self, objects};
use clreplay_channel::ShimNote;
use clreplay_format::{Action, Key, device_address};

/// The keys and values of a call's property list.
fn properties<'c>(call: &'c AppCall) -> impl Iterator<Item = (u64, u64)> + 'c {
    let (list, word) = (call.arg(Key::properties), |address| call.memory.word(address));
    (list..).step_by(16).map_while(move |at| Some((word(at).filter(|key| *key != 0)?, word(at + 8)?)))
}

/// Whether a call has no properties but this extension's.
pub fn has_no_other_property(call: &AppCall) -> bool {
    properties(call).all(|(key, _)| key == device_address::PROPERTY)
}

/// Records the address of a new buffer, if the app asked for it to have one. `bytes` are the buffer's.
pub fn note_new_buffer(call: &AppCall, bytes: Extent) {
    let is_wanted = || properties(call).any(|(key, value)| key == device_address::PROPERTY && value != 0);
    let Some(buffer) = call.made().pop().filter(|_| call.function.action == Action::MakeBuffer && is_wanted()) else {
        return;
    };
    let addresses = buffer.numbers(device_address::QUERY);
    let Some(&start) = addresses.first().filter(|first| **first != 0) else {
        return connection::limitation("the driver did not give a buffer's device address");
    };
    if addresses.iter().any(|other| *other != start) {
        connection::limitation("a buffer has another address on each device, and only the first is recorded");
    }
    let range = start..start.saturating_add(bytes.len());
    connection::note(&ShimNote::DeviceAddress { call: call.token().0, buffer: buffer.word(), range });
    // A buffer over an allocation has that allocation's addresses, which are followed already.
    if bytes.owner.handle == buffer.word() {
        objects().add_addressed_buffer(start, bytes.owner);
    }
    objects::start_tracking_launches();
}
