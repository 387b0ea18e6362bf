//! Fast paths for the commonest calls: `clSetKernelArg`, retains and releases.

use super::Recorder;
use super::argument_decoding::ArgDecoder;
use super::ids::IdSource;
use clreplay_channel::{Fields, RingId, SmallArg, SmallArgRun};
use clreplay_format::functions::clSetKernelArg;
use clreplay_format::{Action, Enter, Function, FunctionId, Kind, Param, Return, Role, Status, Value};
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

    /// Passes calls straight to the output, up to one that needs more, which it gives.
    fn write_plain_values(
        &mut self,
        ring: RingId,
        calls: &mut impl Iterator<Item = SmallArg>,
    ) -> io::Result<Option<SmallArg>> {
        let has_room = self.options.max_size.is_none() && !self.is_full();
        let caller = self.threads.get(ring.0).and_then(Option::as_ref).and_then(|it| Some((it.process, it.id?)));
        let (Some((process, thread)), true) = (caller, has_room) else { return Ok(calls.next()) };
        let process = &mut self.processes[process];
        for call in calls {
            // Eight bytes can be a handle.
            let Some(kernel) = process.objects.get(call.kernel()).filter(|_| call.size() < 8) else {
                return Ok(Some(call));
            };
            let value = &call.value().to_le_bytes()[..call.size()];
            process.last_call = Some(self.writer.set_kernel_arg(process.id, thread, kernel.id, call.index(), value)?);
        }
        Ok(None)
    }

    /// Reuses a record of the thread's. `None` for another function, and for an unusual call, which are recorded as the
    /// table says.
    #[inline]
    pub(super) fn enter_cheap(&mut self, ring: RingId, id: FunctionId, mut fields: Fields) -> Option<io::Result<()>> {
        let thread = self.threads.get_mut(ring.0)?.as_mut().filter(|thread| thread.open_cheap_call.is_none())?;
        let (process, thread_id) = (&mut self.processes[thread.process], thread.id?);
        let blank = |count| {
            let args = vec![Value::Null; count];
            Enter { function: id, process: process.id, thread: thread_id, time: None, args, kernel: None }
        };
        let mut ids = IdSource { objects: &mut process.objects, last: &mut self.last_id };
        let handle = Some(fields.word()).filter(|handle| *handle != 0)?;
        let enter = if id == clSetKernelArg.id {
            let [index, size, _address] = std::array::from_fn(|_| fields.word());
            let (bytes, enter) = (fields.bytes()?, thread.set_arg.get_or_insert_with(|| blank(4)));
            let [kernel_arg, index_arg, size_arg, value] = &mut enter.args[..] else { return None };
            *kernel_arg = Value::Object(ids.of(Kind::Kernel, handle));
            (*index_arg, *size_arg) = (Value::Number(u64::from(index as u32)), Value::Number(size));
            match value {
                // Only eight bytes can be a handle.
                Value::Bytes(held) if bytes.len() != 8 => bytes.clone_into(&mut held.0),
                _ => *value = ArgDecoder { ids, writer: &mut self.writer }.kernel_argument(handle, index, bytes),
            }
            enter
        } else {
            let (kind, enter) = (counted_kind(id)?, thread.count.get_or_insert_with(|| blank(1)));
            (enter.function, enter.args[0]) = (id, Value::Object(ids.of(kind, handle)));
            enter
        };
        Some(self.writer.enter(enter).map(|call| {
            (thread.open_cheap_call, process.last_call) = (Some((call, thread.depth)), Some(call));
        }))
    }

    /// `None` unless the return is of a call that [`Self::enter_cheap`] recorded.
    #[inline]
    pub(super) fn leave_cheap(&mut self, ring: RingId, mut fields: Fields) -> Option<io::Result<()>> {
        let thread = self.threads.get_mut(ring.0)?.as_mut()?;
        let (call, _) = thread.open_cheap_call.take_if(|(_, depth)| *depth == thread.depth)?;
        Some(self.writer.returned(call, &Return { status: Status(fields.word() as i32), ..Return::default() }))
    }
}

/// The kind of the object that a function retains or releases, if it does.
#[inline]
fn counted_kind(function: FunctionId) -> Option<Kind> {
    match Function::by_id(function)? {
        Function {
            action: Action::Retain | Action::Release, params: [Param { role: Role::Handle(kind), .. }], ..
        } => Some(*kind),
        _ => None,
    }
}
