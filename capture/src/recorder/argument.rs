//! Records `clSetKernelArg`, the commonest call by far, in a record that is reused.

use super::Recorder;
use super::decode::Decoder;
use super::ids::Ids;
use clreplay_channel::{Fields, RingId};
use clreplay_format::functions::clSetKernelArg;
use clreplay_format::{CallIndex, Enter, FunctionId, Kind, ObjectId, Return, Status, Value};
use std::io;

/// A thread's last `clSetKernelArg`.
pub struct Argument {
    enter: Enter,
    /// Until it returns: its number, and how many other calls the thread was in.
    open: Option<(CallIndex, usize)>,
}

impl Argument {
    pub fn new() -> Self {
        let args = vec![Value::Object(ObjectId::NULL), Value::Number(0), Value::Number(0), Value::Null];
        let (process, thread, time, kernel) = Default::default();
        Self { enter: Enter { function: clSetKernelArg.id, process, thread, time, args, kernel }, open: None }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }
}

impl Recorder {
    /// `None` for another function, and for an unusual call of this one, which are recorded as the table says.
    #[inline]
    pub(super) fn enter_argument(
        &mut self,
        ring: RingId,
        id: FunctionId,
        mut fields: Fields,
    ) -> Option<io::Result<()>> {
        let thread =
            self.threads.get_mut(ring.0)?.as_mut().filter(|it| id == clSetKernelArg.id && !it.argument.is_open())?;
        let [kernel, index, size, _address] = std::array::from_fn(|_| fields.word());
        let bytes = fields.bytes().filter(|_| kernel != 0)?;
        let (process, enter) = (&mut self.processes[thread.process], &mut thread.argument.enter);
        (enter.process, enter.thread) = (process.id, thread.id?);
        let [Value::Object(kernel_arg), Value::Number(index_arg), Value::Number(size_arg), value] = &mut enter.args[..]
        else {
            return None;
        };
        let mut ids = Ids { objects: &mut process.objects, last: &mut self.last_id };
        (*kernel_arg, *index_arg, *size_arg) = (ids.of(Kind::Kernel, kernel), u64::from(index as u32), size);
        match value {
            // Only eight bytes can be a handle.
            Value::Bytes(held) if held.len() == bytes.len() && bytes.len() != 8 => held.0.copy_from_slice(bytes),
            _ => {
                let mut decoder = Decoder { ids, writer: &mut self.writer, function: &clSetKernelArg };
                *value = decoder.kernel_argument(kernel, index, bytes);
            }
        }
        Some(self.writer.enter(enter).map(|call| {
            (thread.argument.open, process.last_call) = (Some((call, thread.depth)), Some(call));
        }))
    }

    /// `None` unless the return is of a call that [`Self::enter_argument`] recorded.
    #[inline]
    pub(super) fn leave_argument(&mut self, ring: RingId, mut fields: Fields) -> Option<io::Result<()>> {
        let thread = self.threads.get_mut(ring.0)?.as_mut()?;
        let (call, _) = thread.argument.open.take_if(|(_, depth)| *depth == thread.depth)?;
        Some(self.writer.returned(call, &Return { status: Status(fields.word() as i32), ..Return::default() }))
    }
}
