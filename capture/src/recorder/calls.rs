//! Records calls' entries and returns.

use super::Recorder;
use super::argument_decoding::ArgDecoder;
use super::ids::{HandleDetail, IdSource};
use clreplay_channel::{Fields, RingId, words_in};
use clreplay_format::{Action, CallIndex, Enter, Fact, Function, FunctionId, Key, Kind, Return, Returns, Role};
use clreplay_format::{Status, Summary, ThreadId, Time, Value};
use std::io;

impl Recorder {
    #[inline(never)]
    pub(super) fn enter(&mut self, ring: RingId, id: FunctionId, mut fields: Fields) -> io::Result<()> {
        let (Some(function), Some(Some(thread))) = (Function::by_id(id), self.threads.get_mut(ring.0)) else {
            return Ok(());
        };
        let process = &mut self.processes[thread.process];
        let thread_id = *thread.id.get_or_insert_with(|| (ThreadId(self.thread_count), self.thread_count += 1).0);
        let open = thread.push(function);
        let time = function.is_timed().then(|| Time(fields.word().saturating_sub(self.began)));
        let ids = IdSource { objects: &mut process.objects, last: &mut self.last_id };
        ArgDecoder { ids, writer: &mut self.writer }.arguments(&mut fields, open)?;

        let raw = |wanted| function.find(|role| role == wanted).map(|at| open.raw[at.index()]);
        let launched = if function.action == Action::Launch { raw(Role::Handle(Kind::Kernel)) } else { None };
        let kernel = launched.and_then(|address| process.objects.kernel(address)).map(|kernel| kernel.name.clone());
        // Another thread may get the same address before this call's return is recorded. A function of the app's
        // frees by a call of its own, if at all.
        if function.action == Action::Free && *open.arg(Key::pfn_free_func) == Value::Null {
            let addresses = open.listed.iter().copied().chain(raw(Role::Pointer));
            open.freed = addresses.filter_map(|address| process.objects.allocations.remove_entry(&address)).collect();
        }
        let args = std::mem::take(&mut open.args);
        let enter = Enter { function: id, process: process.id, thread: thread_id, time, args, kernel };
        let entered = self.writer.enter(&enter);
        open.args = enter.args;
        open.index = entered?;
        process.last_call = Some(open.index);
        Ok(())
    }

    #[inline(never)]
    pub(super) fn leave(&mut self, ring: RingId, mut fields: Fields) -> io::Result<()> {
        let Some(thread) = self.threads.get_mut(ring.0).and_then(Option::as_mut).filter(|thread| thread.depth > 0)
        else {
            return Ok(());
        };
        thread.depth -= 1;
        let (open, process) = (&mut thread.calls[thread.depth], &mut self.processes[thread.process]);
        let (function, index) = (open.function, open.index);
        if index.0 == u64::MAX {
            return Ok(());
        }
        let (status, word) = (Status(fields.word() as i32), fields.word());
        let time = function.is_timed().then(|| Time(fields.word().saturating_sub(self.began)));
        let mut ids = IdSource { objects: &mut process.objects, last: &mut self.last_id };
        let result = match function.returns {
            Returns::Status | Returns::Nothing => Value::Null,
            _ if word == 0 => Value::Null,
            Returns::Address => Value::Present,
            Returns::New(Kind::Allocation) => {
                let id = ids.fresh();
                ids.objects.allocations.insert(word, (id, open.arg(Key::size).number()));
                Value::Object(id)
            }
            Returns::New(kind) => {
                Value::Object(open.early_id.unwrap_or_else(|| ids.made(kind, word, HandleDetail::None)))
            }
        };
        let mut returned = Return { status, time, result, outputs: Vec::new() };
        let mut decoder = ArgDecoder { ids, writer: &mut self.writer };
        let mut made = Vec::new();
        while let Some((at, param)) =
            (!fields.is_empty()).then(|| fields.word() as usize).and_then(|at| Some((at, function.params.get(at)?)))
        {
            if let Role::OutHandles(Kind::Kernel, _) = param.role {
                made.extend(words_in(fields.clone().bytes().unwrap_or_default()));
            }
            returned.outputs.push((at as u8, decoder.output(param.role, open, &mut fields)?));
        }
        self.writer.returned(index, &returned)?;

        match function.action {
            Action::Launch | Action::Transfer(_) | Action::Retain | Action::Release => Ok(()),
            Action::SetArg if !matches!(open.args[2], Value::Present) => Ok(()),
            Action::SetArg | Action::SetExecInfo if status.is_success() => {
                let is_system = |address: &u64| *address != 0 && process.objects.pointer(*address).is_none();
                if function.action == Action::SetExecInfo && !open.listed.iter().any(is_system) {
                    return Ok(());
                }
                self.limitation(Some(index), true, "a kernel was given a pointer to the app's own memory (system SVM), whose contents are not recorded")
            }
            Action::Free => {
                process.objects.allocations.extend(open.freed.drain(..).filter(|_| !status.is_success()));
                Ok(())
            }
            Action::Query | Action::MakeContext if found_no_device(function, status, self.writer.summary()) => {
                self.findings.missing_device_types.insert(open.arg(Key::device_type).number());
                Ok(())
            }
            Action::Allocate if word != 0 => self.fact(index, Fact::Address(word)),
            Action::Query if function.takes(Key::platforms) => {
                self.findings.has_platform = self.findings.has_platform.max(Some(status.is_success()));
                Ok(())
            }
            _ => {
                made.extend(matches!(function.returns, Returns::New(Kind::Kernel | Kind::Program)).then_some(word));
                let is_unknown = self.binaries.follow(&mut process.objects, open, &made, &returned);
                if is_unknown { self.unknown_binary(index) } else { Ok(()) }
            }
        }
    }

    fn unknown_binary(&mut self, call: CallIndex) -> io::Result<()> {
        let advice = match self.options.keep_caches {
            true => "without --keep-caches",
            false => "with the app's program cache emptied or turned off",
        };
        self.limitation(Some(call), false, &format!("a program was loaded from a binary whose source is unknown, so it replays only on the recorded driver: capture again {advice}"))
    }
}

/// Whether a call asked for a type of device and got none. PoCL then makes a context without devices.
fn found_no_device(function: &Function, status: Status, summary: &Summary) -> bool {
    let made_empty_context =
        function.action == Action::MakeContext && status.is_success() && summary.devices.is_empty();
    (made_empty_context || status.0 == opencl_sys::CL_DEVICE_NOT_FOUND) && function.takes(Key::device_type)
}
