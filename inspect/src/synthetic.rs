//! Fills in synthetic calls: those that clreplay adds to a trace, and the app never made.

use clreplay_format::{Blob, Call, Key, Value};

/// Makes this text the one string of a `clCreateProgramWithSource`.
pub(crate) fn set_source(call: &mut Call, text: &[u8]) {
    call.put(Key::count, Value::Number(1));
    call.put(Key::strings, Value::Blobs(vec![Some(Blob::Inline(text.to_vec()))]));
    call.put(Key::lengths, Value::Numbers(vec![text.len() as u64]));
}
