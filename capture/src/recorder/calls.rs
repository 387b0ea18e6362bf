//! Records calls' entries and returns.

use super::Recorder;
use super::argument::Argument;
use super::decode::{Decoder, Kept, Words};
use super::ids::{Detail, Ids};
use clreplay_channel::{Fields, RingId, SLOTS};
use clreplay_format::functions::{clCreateContextFromType, clGetPlatformIDs};
use clreplay_format::{
    Action, CallIndex, Enter, Fact, Function, FunctionId, Key, Kind, ObjectId, Return, Returns, Role,
};
use clreplay_format::{BlockId, Status, Summary, Text, ThreadId, Value};
use std::io;

pub struct Thread {
    /// Its process's place in the recorder's list.
    pub process: usize,
    /// Its number, once it has made a call.
    pub id: Option<ThreadId>,
    /// The calls that it is in are the first `depth`. Those beyond are kept for their memory.
    calls: Vec<Open>,
    pub depth: usize,
    pub argument: Argument,
    /// The lists of blocks that its large snapshots edit. `None` is a block that never arrived.
    pub slots: [Vec<Option<BlockId>>; SLOTS],
}

/// A call that has not returned.
pub struct Open {
    pub index: CallIndex,
    pub function: &'static Function,
    pub raw: Words,
    pub args: Vec<Value>,
    pub kept: Kept,
    /// The allocations that it frees, by address.
    freed: Vec<(u64, (ObjectId, u64))>,
    /// The id of its result, if a callback has already been shown it.
    pub shown: Option<ObjectId>,
}

impl Open {
    pub fn arg(&self, name: Key) -> &Value {
        self.function.position_of(name).map_or(&Value::Null, |at| &self.args[at.index()])
    }
}

impl Thread {
    pub fn new(process: usize) -> Self {
        Self { process, id: None, calls: Vec::new(), depth: 0, argument: Argument::new(), slots: Default::default() }
    }

    pub fn is_in_call(&self) -> bool {
        self.depth > 0 || self.argument.is_open()
    }

    pub fn open(&mut self) -> &mut [Open] {
        &mut self.calls[..self.depth]
    }
}

impl Recorder {
    #[inline(never)]
    pub(super) fn enter(&mut self, ring: RingId, id: FunctionId, mut fields: Fields) -> io::Result<()> {
        let (Some(function), Some(Some(thread))) = (Function::by_id(id), self.threads.get_mut(ring.0)) else {
            return Ok(());
        };
        let process = &mut self.processes[thread.process];
        let thread_id = *thread.id.get_or_insert_with(|| (ThreadId(self.thread_count), self.thread_count += 1).0);
        if thread.depth == thread.calls.len() {
            let (index, raw, args, kept, freed) = Default::default();
            thread.calls.push(Open { index, function, raw, args, kept, freed, shown: None });
        }
        let open = &mut thread.calls[thread.depth];
        thread.depth += 1;
        (open.function, open.shown, open.index) = (function, None, CallIndex(u64::MAX));
        open.args.clear();
        open.kept.listed.clear();
        let time = function.is_timed().then(|| clreplay_format::Time(fields.word().saturating_sub(self.began)));
        let ids = Ids { objects: &mut process.objects, last: &mut self.last_id };
        Decoder { ids, writer: &mut self.writer, function }.arguments(
            &mut fields,
            &mut open.raw,
            &mut open.args,
            &mut open.kept,
        )?;

        let mut kernel: Option<Text> = None;
        match function.action {
            Action::Launch => {
                let launched =
                    function.find(|role| matches!(role, Role::Handle(Kind::Kernel))).map(|at| open.raw[at.index()]);
                kernel = launched.and_then(|address| process.objects.kernel(address)).map(|kernel| kernel.name.clone());
            }
            // Another thread may get the same address before this call's return is recorded. A function of the app's
            // frees by a call of its own, if at all.
            Action::Free if *open.arg(Key::pfn_free_func) == Value::Null => {
                let single = function.find(|role| role == Role::Pointer).map(|at| open.raw[at.index()]);
                let addresses = open.kept.listed.iter().copied().chain(single);
                open.freed =
                    addresses.filter_map(|address| process.objects.allocations.remove_entry(&address)).collect();
            }
            _ => {}
        }
        let enter = Enter {
            function: id,
            process: process.id,
            thread: thread_id,
            time,
            args: std::mem::take(&mut open.args),
            kernel,
        };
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
        let time = function.is_timed().then(|| clreplay_format::Time(fields.word().saturating_sub(self.began)));
        let mut ids = Ids { objects: &mut process.objects, last: &mut self.last_id };
        let result = match function.returns {
            Returns::Status | Returns::Nothing => Value::Null,
            _ if word == 0 => Value::Null,
            Returns::Address => Value::Present,
            Returns::New(Kind::Allocation) => {
                let id = ids.fresh();
                ids.objects.allocations.insert(word, (id, open.arg(Key::size).number()));
                Value::Object(id)
            }
            Returns::New(kind) => Value::Object(open.shown.unwrap_or_else(|| ids.made(kind, word, Detail::None))),
        };
        let mut returned = Return { status, time, result, outputs: Vec::new() };
        let mut decoder = Decoder { ids, writer: &mut self.writer, function };
        let mut made_kernels = Vec::new();
        while let Some((at, param)) =
            (!fields.is_empty()).then(|| fields.word() as usize).and_then(|at| Some((at, function.params.get(at)?)))
        {
            if let Role::OutHandles(Kind::Kernel, _) = param.role {
                made_kernels.extend(super::decode::words(fields.clone().bytes().unwrap_or_default()));
            }
            returned.outputs.push((at as u8, decoder.output(param.role, index, &open.raw, &mut fields)?));
        }
        self.writer.returned(index, &returned)?;

        match function.action {
            Action::Launch | Action::Transfer(_) | Action::Retain | Action::Release => Ok(()),
            Action::SetArg if !matches!(open.args[2], Value::Present) => Ok(()),
            Action::SetArg | Action::SetExecInfo if status.is_success() => {
                let strays =
                    open.kept.listed.iter().any(|address| *address != 0 && process.objects.pointer(*address).is_none());
                if function.action == Action::SetExecInfo && !strays {
                    return Ok(());
                }
                self.limit(Some(index), true, "a kernel was given a pointer to the app's own memory (system SVM), whose contents are not recorded")
            }
            Action::Free => {
                process.objects.allocations.extend(open.freed.drain(..).filter(|_| !status.is_success()));
                Ok(())
            }
            Action::Query | Action::MakeContext if found_no_device(function, status, self.writer.summary()) => {
                self.missing_device_types.insert(open.arg(Key::device_type).number());
                Ok(())
            }
            Action::Allocate if word != 0 => self.fact(index, Fact::Address(word)),
            Action::Query if *function == clGetPlatformIDs => {
                *(if status.is_success() { &mut self.platform_queries.1 } else { &mut self.platform_queries.0 }) = true;
                Ok(())
            }
            _ => {
                made_kernels.extend(matches!(function.returns, Returns::New(Kind::Kernel)).then_some(word));
                match self.programs.follow(&mut process.objects, open, word, &made_kernels, &returned) {
                    Ok(()) => Ok(()),
                    Err(super::programs::UnknownBinary) => self.unknown_binary(index),
                }
            }
        }
    }

    fn unknown_binary(&mut self, call: CallIndex) -> io::Result<()> {
        let advice = if self.keep_caches {
            "without --keep-caches"
        } else {
            "with the app's program cache emptied or turned off"
        };
        let lack =
            "a program was loaded from a binary whose source is unknown, so it replays only on the recorded driver";
        self.limit(Some(call), false, &format!("{lack}: capture again {advice}"))
    }
}

/// Whether a call asked for a type of device and got none. PoCL then makes a context without devices.
fn found_no_device(function: &Function, status: Status, summary: &Summary) -> bool {
    let made_empty_context = *function == clCreateContextFromType && status.is_success() && summary.devices.is_empty();
    made_empty_context
        || status.0 == opencl_sys::CL_DEVICE_NOT_FOUND && function.position_of(Key::device_type).is_some()
}
