//! Reduces a trace to the calls that another run of the app should repeat.

use super::Error;
use super::call::{DiffCall, HashedBytes, KernelCode, NamedArguments, Operand, Texts, WritingLaunch, plain_arguments};
use super::store::{CallStore, Position};
use clreplay_compare::BufferType;
use clreplay_format::{Access, Action, Blob, Call, CallIndex, Code, Contents, Damage, Kernel, Kind, Memory, ObjectId};
use clreplay_format::{State, Text, ThreadId, Trace, Value};
use clreplay_model::{Cursor, KernelCache, MemoryUse, argument_label, changes, gaps};
use clreplay_source::BuildOptions;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// The name under which a build has its options among its arguments.
pub(super) const OPTIONS: &str = "the options";

pub(super) struct DiffTrace<'a> {
    pub trace: &'a Trace,
    pub calls: CallStore,
    /// The calls of each thread.
    pub threads: BTreeMap<ThreadId, Vec<Position>>,
    /// The size of each SVM or USM allocation, by its address.
    pub allocations: BTreeMap<u64, u64>,
}

/// What the calls so far say of an owner of memory, or of a map.
#[derive(Default)]
struct MemoryHistory {
    /// The positions of the uploads that no launch has yet given a type.
    untyped_uploads: Vec<Position>,
    /// What the latest launch left in it.
    buffer_type: Option<BufferType>,
    /// The bytes that were written last, if they come from a launch, with that launch.
    writer: Option<(Range<u64>, Rc<WritingLaunch>)>,
    /// What a map showed the app.
    mapped: Option<HashedBytes>,
}

struct Normalizer<'a> {
    trace: &'a Trace,
    calls: CallStore,
    kernels: KernelCache<'a>,
    threads: BTreeMap<ThreadId, Vec<Position>>,
    /// The positions of the calls that made and built each program, until a kernel is made of it.
    unnamed: FxHashMap<CallIndex, Vec<Position>>,
    memory: FxHashMap<ObjectId, MemoryHistory>,
}

impl<'a> DiffTrace<'a> {
    pub fn of(trace: &'a Trace) -> Result<Self, Error> {
        let (kernels, (threads, unnamed, memory)) = (KernelCache::recorded(trace), Default::default());
        let mut normalizer = Normalizer { trace, calls: CallStore::new(), kernels, threads, unnamed, memory };
        let (mut cursor, mut allocations) = (Cursor::recorded(trace), BTreeMap::new());
        // The trace remembers the damage at which its calls end.
        while let Some(Ok(call)) = &cursor.next() {
            if normalizer.is_repeatable(call) {
                normalizer.add(call, cursor.state())?;
            }
            cursor.apply().iter().for_each(|id| _ = normalizer.memory.remove(id));
            changes::confirm(trace, call, cursor.state_mut(), &mut normalizer.kernels, |_| true)?;
            for memory in call.created().filter_map(|(_, id)| cursor.state().memory(id)) {
                if let Some(address) = memory.address() {
                    allocations.insert(address, memory.size());
                }
            }
            normalizer.name_programs(call, cursor.state());
        }
        Ok(Self { trace, calls: normalizer.calls, threads: normalizer.threads, allocations })
    }
}

/// Where an access begins in the object that it names.
fn offset(access: &Access, state: &State) -> u64 {
    access.layout.span().start - state.memory(access.object).map_or(0, |memory| memory.range.start)
}

/// An image's pixels, or else bytes.
fn type_by_format(memory: Option<&Memory>) -> BufferType {
    BufferType::argument(None, 0, memory.and_then(Memory::image).as_ref())
}

impl Normalizer<'_> {
    /// Queries, references and repeated waits depend on timing and on the device. Arguments count at their launch.
    fn is_repeatable(&self, call: &Call) -> bool {
        use Action::{CloneKernel, Finish, Flush, MakeKernels, Marker, SetArg, SetExecInfo, Subscribe, Wait};
        let previous = || Some(self.calls.class(*self.threads.get(&call.thread)?.last()?).function);
        match call.function.action {
            _ if call.fails_harmlessly() => call.outcome.is_none() && self.trace.is_complete(),
            _ if !call.succeeded() => true,
            CloneKernel | Flush | MakeKernels | SetArg | SetExecInfo | Subscribe => false,
            Finish | Marker | Wait => previous() != Some(call.function),
            _ => true,
        }
    }

    fn add(&mut self, call: &Call, state: &State) -> Result<(), Error> {
        let is_unfinished = gaps::is_unfinished(call, self.trace.summary());
        let status = match call.failure() {
            None if is_unfinished => self.trace.is_complete().then(|| "it never ended".into()),
            failure => Some(failure.unwrap_or_default().to_string()),
        };
        let mut arguments = plain_arguments(call);
        let texts = self.program_texts(call, state, &mut arguments)?;
        let kernel = state.kernel_of(call).filter(|_| call.function.action == Action::Launch);
        let scalars = kernel.map_or(Ok(Vec::new()), |kernel| self.scalars(kernel, state, &mut arguments))?;
        let printed = kernel.and(call.printed()).cloned();
        let printing_kernel = kernel.filter(|_| printed.is_some()).and_then(|kernel| self.kernels.of(kernel));
        let accesses = if call.function.enqueues { state.accesses(call) } else { Vec::new() };
        let objects = accesses.iter().filter_map(|it| Some((it.arg, state.object(it.owner)?.made_by))).collect();
        let [inputs, outputs] = match (call.upload(), call.download().zip(accesses.first())) {
            (Some(blob), _) => [Vec::new(), vec![self.upload(call, blob, accesses.last(), state)?]],
            (_, Some((blob, access))) => [Vec::new(), vec![self.download(call, blob, access, state)?]],
            _ => self.snapshots(call, &accesses, state)?,
        };
        self.threads.entry(call.thread).or_default().push(self.calls.len());
        self.calls.push(DiffCall {
            index: call.index,
            thread: call.thread,
            function: call.function,
            kernel: call.kernel.clone(),
            status,
            arguments,
            texts,
            scalars,
            inputs,
            outputs,
            printed,
            printing_kernel,
            objects,
            is_overlapped: call.is_overlapped(),
            code: kernel.map(|kernel| match kernel.program.code {
                Code::Binaries(_, None) => KernelCode::Cached(kernel.program.made_by),
                _ => KernelCode::Fresh,
            }),
        })
    }

    /// The code that a call creates a program from, or the files that its build includes. Adds a build's options.
    fn program_texts(&mut self, call: &Call, state: &State, all: &mut NamedArguments) -> Result<Texts, Damage> {
        let digest = |blobs: &[Blob]| {
            let bytes = self.trace.read_joined(blobs)?;
            Ok(format!("{} bytes with the hash {:032x}", bytes.len(), clreplay_format::block_hash(&bytes)).into())
        };
        let mut texts = Vec::new();
        if call.function.action == Action::MakeProgram {
            match state.new_program(call).code {
                Code::Source(strings) => {
                    texts.push(("the source".into(), with_line_feeds(&self.trace.read_joined(&strings)?)))
                }
                Code::Il(blob) => texts.push(("the intermediate language".into(), digest(&[blob])?)),
                Code::Binaries(blobs, None) => texts.push(("the binary".into(), digest(&blobs)?)),
                _ => {}
            }
        } else if let Some(build) = state.new_build(call) {
            // Include folders are often temporary, and what is found in them is compared instead.
            let options = BuildOptions::parse(&build.options).without_includes();
            all.push((OPTIONS.into(), Text(options.to_bytes()).to_string()));
            for (path, blob) in &build.includes.files {
                let name = Text::from(path.rsplit(|byte| matches!(byte, b'/' | b'\\')).next().unwrap_or_default());
                texts.push((format!("the included file {name}").into(), with_line_feeds(&self.trace.read(blob)?)));
            }
        } else {
            return Ok(texts);
        }
        let program = call.handle(Kind::Program).and_then(|id| state.program(id));
        self.unnamed.entry(program.map_or(call.index, |program| program.made_by)).or_default().push(self.calls.len());
        Ok(texts)
    }

    /// Gives the calls that made and built a program the name of its first kernel, by which they are paired.
    fn name_programs(&mut self, call: &Call, state: &State) {
        let kernels = call.created().filter_map(|(_, id)| state.kernel(id));
        // Drivers list a program's kernels in any order.
        let Some(kernel) = kernels.min_by_key(|kernel| &kernel.info.name) else { return };
        for program in kernel.program.sources().into_iter().chain([&*kernel.program]) {
            for at in self.unnamed.remove(&program.made_by).unwrap_or_default() {
                self.calls.set_kernel(at, Some(kernel.info.name.clone()));
            }
        }
    }

    /// The values of a kernel's scalar arguments. Adds every argument to `all`.
    fn scalars(&mut self, kernel: &Kernel, state: &State, all: &mut NamedArguments) -> Result<Vec<Operand>, Damage> {
        let (types, mut scalars) = (self.kernels.of(kernel), Vec::new());
        for (index, argument) in kernel.arguments() {
            let name = self.kernels.name(kernel, index);
            let label = argument_label(index, name.as_ref());
            let text = match (&argument.value, argument.object().and_then(|id| state.memory(id))) {
                (Value::Bytes(bytes), _) => {
                    let buffer_type = BufferType::argument(types.as_deref(), index as usize, None).with_rounding(true);
                    let data = HashedBytes::whole(self.trace, &Blob::Inline(bytes.to_vec()))?;
                    scalars.push(Operand { arg: Some((index, name)), ..Operand::new(buffer_type, data) });
                    format!("a value of {} bytes", bytes.len())
                }
                (Value::Null, _) => format!("{} bytes of local memory, or null", argument.size),
                (Value::Pointer(at), Some(svm)) => format!("byte {} of an allocation of {}", at.offset, svm.size()),
                (_, Some(memory)) => format!("{} bytes from byte {}", memory.size(), memory.range.start),
                (value, None) => if value.object().is_some() { "an object" } else { "null" }.into(),
            };
            all.push((label, text));
        }
        Ok(scalars)
    }

    fn upload(&mut self, call: &Call, blob: &Blob, access: Option<&Access>, state: &State) -> Result<Operand, Damage> {
        let created = call.result().and_then(|id| state.new_memory(call, id));
        let target = access.and_then(|access| state.memory(access.object)).or(created.as_ref());
        if let Some(history) = target.map(|memory| self.memory.entry(memory.owner).or_default()) {
            history.writer = None;
            history.untyped_uploads.push(self.calls.len());
        }
        let before = call.handle(Kind::Mapping).and_then(|id| self.memory.get(&id)?.mapped.clone());
        let offset = access.map_or(0, |access| offset(access, state));
        Ok(Operand { before, offset, ..Operand::new(type_by_format(target), HashedBytes::whole(self.trace, blob)?) })
    }

    fn download(&mut self, call: &Call, blob: &Blob, access: &Access, state: &State) -> Result<Operand, Damage> {
        let (offset, is_full) = (offset(access, state), self.trace.summary().origin.contents == Contents::Full);
        let mask = state.memory(access.owner).map(|owner| if is_full { &owner.unconfirmed } else { &owner.untouched });
        let packed = mask.map(|mask| access.layout.pack(mask)).unwrap_or_default();
        let unwritten = packed.iter().map(|part| part.start + offset..part.end + offset).collect();
        let data = HashedBytes::whole(self.trace, blob)?;
        call.result().into_iter().for_each(|map| self.memory.entry(map).or_default().mapped = Some(data.clone()));
        Ok(Operand {
            offset,
            unwritten,
            writer: self.writer(access),
            ..Operand::new(self.type_of(access, state), data)
        })
    }

    fn type_of(&self, access: &Access, state: &State) -> BufferType {
        let written = self.memory.get(&access.owner).and_then(|history| history.buffer_type.clone());
        written.unwrap_or_else(|| type_by_format(state.memory(access.object)))
    }

    fn writer(&self, access: &Access) -> Option<Rc<WritingLaunch>> {
        let ((written, writer), span) = (self.memory.get(&access.owner)?.writer.as_ref()?, access.layout.span());
        (written.start <= span.start && span.end <= written.end).then(|| writer.clone())
    }

    /// The inputs and the outputs of a launch, copy or fill.
    fn snapshots(&mut self, call: &Call, accesses: &[Access], state: &State) -> Result<[Vec<Operand>; 2], Damage> {
        let kernel = state.kernel_of(call);
        let types = kernel.and_then(|kernel| self.kernels.of(kernel));
        let (mut inputs, mut outputs, mut input_types, mut written) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let copied = accesses.first().filter(|from| kernel.is_none() && !from.writes).and_then(|it| self.writer(it));
        for access in accesses {
            let usage = MemoryUse::new(call, access, types.as_deref());
            // What a command buffer or a native kernel may write counts only as its output.
            let reads = usage.may_read() && (kernel.is_some() || !access.writes);
            let mut buffer_type = self.type_of(access, state);
            input_types.extend(reads.then(|| buffer_type.clone()));
            if let Some(index) = access.arg {
                let image = state.memory(access.object).and_then(Memory::image);
                buffer_type = BufferType::argument(types.as_deref(), index as usize, image.as_ref());
                self.type_uploads(access.owner, &buffer_type, reads);
            } else if let ([source], None) = (&input_types[..], kernel) {
                buffer_type = source.clone();
            }
            let arg = access.arg.zip(kernel).map(|(index, kernel)| (index, self.kernels.name(kernel, index)));
            let (before, after) = (self.snapshot(call, access, true)?, self.snapshot(call, access, false)?);
            let offset = offset(access, state);
            let operand = |data| Operand { arg: arg.clone(), offset, ..Operand::new(buffer_type.clone(), data) };
            inputs.extend(before.clone().filter(|_| reads).map(operand));
            outputs.extend(after.map(|after| Operand { before, writer: copied.clone(), ..operand(after) }));
            if usage.may_write() {
                let own = WritingLaunch { call: call.index, function: call.function, kernel: call.kernel.clone(), arg };
                let writer = kernel.map(|_| Rc::new(own)).or(copied.clone());
                self.memory.entry(access.owner).or_default().writer = writer.map(|it| (access.layout.span(), it));
                written.push((access.owner, buffer_type));
            }
        }
        // Neither capture ran from the other's inputs, so the rounding that those were allowed reaches the outputs.
        let downstream = |own: BufferType| input_types.iter().fold(own, BufferType::downstream_of);
        outputs.iter_mut().for_each(|output| output.buffer_type = downstream(output.buffer_type.clone()));
        for (owner, buffer_type) in written {
            self.memory.entry(owner).or_default().buffer_type = Some(downstream(buffer_type));
        }
        Ok([inputs, outputs])
    }

    /// An upload takes the type of the first argument that it becomes, and is dropped if the kernel does not read it.
    /// The app may have computed it from results that were rounded.
    fn type_uploads(&mut self, owner: ObjectId, buffer_type: &BufferType, is_read: bool) {
        for at in self.memory.entry(owner).or_default().untyped_uploads.drain(..) {
            self.calls.set_upload_type(at, is_read.then(|| buffer_type.clone().with_rounding(true)).as_ref());
        }
    }

    fn snapshot(&self, call: &Call, access: &Access, is_input: bool) -> Result<Option<HashedBytes>, Damage> {
        let Some(snapshot) = changes::covering(call, access, is_input) else { return Ok(None) };
        let Range { start, end } = access.layout.span();
        HashedBytes::new(self.trace, &snapshot.data, start - snapshot.offset..end - snapshot.offset).map(Some)
    }
}

/// A checkout on Windows often has CRLF where one on Linux has LF, and a compiler takes both alike.
fn with_line_feeds(source: &[u8]) -> Text {
    Text((0..source.len()).filter(|at| !source[*at..].starts_with(b"\r\n")).map(|at| source[at]).collect())
}
