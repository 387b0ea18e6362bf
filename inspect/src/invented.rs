//! Fills in the calls that clreplay makes up.

use clreplay_format::{Blob, Call, ObjectId, Value};

/// The call, with this object as its result.
pub(crate) fn making(id: ObjectId, mut call: Call) -> Call {
    call.outcome.iter_mut().for_each(|outcome| outcome.result = Value::Object(id));
    call
}

/// Makes this text the one string of a `clCreateProgramWithSource`.
pub(crate) fn set_source(call: &mut Call, text: &[u8]) {
    call.set("count", Value::Number(1));
    call.set("strings", Value::Blobs(vec![Some(Blob::Inline(text.to_vec()))]));
    call.set("lengths", Value::Numbers(vec![text.len() as u64]));
}
