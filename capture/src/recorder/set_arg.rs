//! Fast paths for `clSetKernelArg`, the commonest call by far.

use super::Recorder;
use super::argument_decoding::ArgDecoder;
use super::ids::IdSource;
use super::output::Output;
use clreplay_channel::{Fields, RingId, SmallArg, SmallArgRun};
use clreplay_format::functions::clSetKernelArg;
use clreplay_format::{Enter, FunctionId, Kind, ObjectId, Return, Status, Value};
use std::io;

impl Recorder {
    /// Records calls that have succeeded, in fewer steps than their messages would take.
    pub fn take_set_args(&mut self, ring: RingId, run: SmallArgRun) -> io::Result<()> {
        self.stop_without_room()?;
        let mut calls = run.calls();
        while let Some(other) = self.write_plain_values(ring, &mut calls)? {
            other.as_messages(|message| self.take(ring, message))?;
        }
        Ok(())
    }

    /// Writes calls straight to the trace, up to one that needs more, which it gives.
    fn write_plain_values(
        &mut self,
        ring: RingId,
        calls: &mut impl Iterator<Item = SmallArg>,
    ) -> io::Result<Option<SmallArg>> {
        let has_room = self.options.max_size.is_none() && !self.is_full();
        let caller = self.threads.get(ring.0).and_then(Option::as_ref).and_then(|it| Some((it.process, it.id?)));
        let (Output::Whole(writer), Some((process, thread)), true) = (&mut self.writer, caller, has_room) else {
            return Ok(calls.next());
        };
        let process = &mut self.processes[process];
        for call in calls {
            // Eight bytes can be a handle.
            let Some(kernel) = process.objects.get(call.kernel()).filter(|_| call.size() < 8) else {
                return Ok(Some(call));
            };
            let value = &call.value().to_le_bytes()[..call.size()];
            process.last_call = Some(writer.set_kernel_arg(process.id, thread, kernel.id, call.index(), value)?);
        }
        Ok(None)
    }

    /// Reuses one record for each thread. `None` for another function, and for an unusual call of this one, which are recorded as the table says.
    #[inline]
    pub(super) fn enter_set_arg(&mut self, ring: RingId, id: FunctionId, mut fields: Fields) -> Option<io::Result<()>> {
        (id == clSetKernelArg.id).then_some(())?;
        let thread = self.threads.get_mut(ring.0)?.as_mut().filter(|thread| thread.open_set_arg.is_none())?;
        let [kernel, index, size, _address] = std::array::from_fn(|_| fields.word());
        let bytes = fields.bytes().filter(|_| kernel != 0)?;
        let (process, thread_id) = (&mut self.processes[thread.process], thread.id?);
        let enter = thread.set_arg.get_or_insert_with(|| {
            let args = vec![Value::Object(ObjectId::NULL), Value::Number(0), Value::Number(0), Value::Null];
            Enter { function: id, process: process.id, thread: thread_id, time: None, args, kernel: None }
        });
        let [Value::Object(kernel_arg), Value::Number(index_arg), Value::Number(size_arg), value] = &mut enter.args[..]
        else {
            return None;
        };
        let mut ids = IdSource { objects: &mut process.objects, last: &mut self.last_id };
        (*kernel_arg, *index_arg, *size_arg) = (ids.of(Kind::Kernel, kernel), u64::from(index as u32), size);
        match value {
            // Only eight bytes can be a handle.
            Value::Bytes(held) if held.len() == bytes.len() && bytes.len() != 8 => held.0.copy_from_slice(bytes),
            _ => *value = ArgDecoder { ids, writer: &mut self.writer }.kernel_argument(kernel, index, bytes),
        }
        Some(self.writer.enter(enter).map(|call| {
            (thread.open_set_arg, process.last_call) = (Some((call, thread.depth)), Some(call));
        }))
    }

    /// `None` unless the return is of a call that [`Self::enter_set_arg`] recorded.
    #[inline]
    pub(super) fn leave_set_arg(&mut self, ring: RingId, mut fields: Fields) -> Option<io::Result<()>> {
        let thread = self.threads.get_mut(ring.0)?.as_mut()?;
        let (call, _) = thread.open_set_arg.take_if(|(_, depth)| *depth == thread.depth)?;
        Some(self.writer.returned(call, &Return { status: Status(fields.word() as i32), ..Return::default() }))
    }
}
