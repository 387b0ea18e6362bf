//! Reduces a trace to the steps that another run of the app should repeat.

use super::step::{Arguments, Content, Slice, Step, Writer, plain_arguments};
use clreplay_format::{
    Access, Action, Blob, Call, CallIndex, Code, Contents, Damage, Kernel, Kind, ObjectId, State, Storage, Text,
    ThreadId, Trace, Value,
};
use clreplay_model::{KernelCache, argument_label, changes};
use clreplay_replay::compare::BufferType;
use clreplay_source::Options;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// The name under which a step holds its build's options.
pub(super) const OPTIONS: &str = "the options";

#[derive(Default)]
pub(super) struct Outline {
    pub steps: Vec<Step>,
    /// The size of each SVM or USM allocation, by its address.
    pub allocations: BTreeMap<u64, u64>,
}

struct Outliner<'a> {
    trace: &'a Trace,
    outline: Outline,
    state: State,
    types: KernelCache<'a>,
    /// The distinct lists of arguments, which most steps share.
    arguments: FxHashSet<Rc<Arguments>>,
    /// Each thread's latest step.
    latest: FxHashMap<ThreadId, usize>,
    /// The steps that made and built each program, until a kernel is made of it.
    unnamed: FxHashMap<CallIndex, Vec<usize>>,
    /// For each owner, the uploads that no launch has yet given a type.
    untyped: FxHashMap<ObjectId, Vec<usize>>,
    /// What the latest launch left in each owner.
    subjects: FxHashMap<ObjectId, BufferType>,
    /// The bytes of each owner that were written last, if they come from a launch, with that launch.
    writers: FxHashMap<ObjectId, (Range<u64>, Rc<Writer>)>,
    /// What each map showed the app.
    mapped: FxHashMap<ObjectId, Slice>,
}

impl Outline {
    pub fn of(trace: &Trace) -> Result<Self, Damage> {
        let mut outliner = Outliner {
            trace,
            outline: Self::default(),
            state: State::default(),
            types: KernelCache::recorded(trace),
            arguments: FxHashSet::default(),
            latest: FxHashMap::default(),
            unnamed: FxHashMap::default(),
            untyped: FxHashMap::default(),
            subjects: FxHashMap::default(),
            writers: FxHashMap::default(),
            mapped: FxHashMap::default(),
        };
        // The trace remembers the damage at which its calls end.
        trace.calls(CallIndex(0)).map_while(Result::ok).try_for_each(|call| outliner.take(&call))?;
        Ok(outliner.outline)
    }
}

impl Outliner<'_> {
    fn take(&mut self, call: &Call) -> Result<(), Damage> {
        if self.counts(call) {
            let step = self.step(call)?;
            self.latest.insert(call.thread, self.outline.steps.len());
            self.outline.steps.push(step);
        }
        for id in self.state.apply(call) {
            self.untyped.remove(&id);
            self.subjects.remove(&id);
            self.writers.remove(&id);
            self.mapped.remove(&id);
        }
        changes::confirm(self.trace, call, &mut self.state, &mut self.types, |_| true)?;
        for (_, id) in call.created() {
            if let Some((Storage::Allocation(at), size)) =
                self.state.memory(id).map(|memory| (memory.storage, memory.size()))
            {
                self.outline.allocations.insert(at, size);
            }
        }
        self.name_programs(call);
        Ok(())
    }

    /// Questions, references and repeated waits depend on timing and on the device. Arguments count at their launch.
    fn counts(&self, call: &Call) -> bool {
        use Action::{CloneKernel, Finish, Flush, MakeKernels, Marker, SetArg, SetExecInfo, Subscribe, Wait};
        let repeats =
            || self.latest.get(&call.thread).is_some_and(|at| self.outline.steps[*at].function == call.function);
        match call.function.action {
            _ if call.function.fails_harmlessly() => call.outcome.is_none() && self.trace.is_complete(),
            _ if !call.succeeded() => true,
            CloneKernel | Flush | MakeKernels | SetArg | SetExecInfo | Subscribe => false,
            Finish | Marker | Wait => !repeats(),
            _ => true,
        }
    }

    fn step(&mut self, call: &Call) -> Result<Step, Damage> {
        let status = match call.failure() {
            Some(status) => Some(status.to_string()),
            None if clreplay_model::gaps::is_unfinished(call, self.trace.summary()) => {
                self.trace.is_complete().then(|| "it never ended".into())
            }
            None => Some("CL_SUCCESS".into()),
        };
        let mut step = Step {
            index: call.index,
            thread: call.thread,
            function: call.function,
            kernel: call.kernel.clone(),
            status,
            arguments: Rc::default(),
            texts: Vec::new(),
            scalars: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            printed: None,
            objects: Vec::new(),
            is_overlapped: call.is_overlapped(),
        };
        let mut arguments = plain_arguments(call);
        self.add_program(call, &mut step, &mut arguments)?;
        if let Some(kernel) = self.state.kernel_of(call).filter(|_| step.is_launch()).cloned() {
            self.add_kernel_arguments(&kernel, &mut step, &mut arguments)?;
            step.printed = call.printed().map(|text| (text.clone(), self.types.of(&kernel)));
        }
        self.add_memory(call, &mut step)?;
        step.arguments = self.arguments.get(&arguments).cloned().unwrap_or_else(|| Rc::new(arguments));
        self.arguments.insert(step.arguments.clone());
        Ok(step)
    }

    fn add_program(&mut self, call: &Call, step: &mut Step, arguments: &mut Arguments) -> Result<(), Damage> {
        let mut made_by =
            call.handle(Kind::Program).and_then(|id| self.state.program(id)).map(|program| program.made_by);
        if call.function.action == Action::MakeProgram {
            made_by = Some(call.index);
            match &self.state.new_program(call).code {
                Code::Source(strings) => step.texts.push(("the source".into(), Text(self.trace.read_joined(strings)?))),
                Code::Il(blob) => {
                    step.texts.push(("the intermediate language".into(), self.digest(std::slice::from_ref(blob))?))
                }
                Code::Binaries(blobs, None) => step.texts.push(("the binary".into(), self.digest(blobs)?)),
                _ => {}
            }
        } else if let Some(build) = self.state.new_build(call) {
            // Include folders are often temporary, and what is found in them is compared instead.
            arguments
                .push((OPTIONS.into(), Text(Options::parse(&build.options).without_includes().to_bytes()).to_string()));
            for (path, blob) in &build.includes.files {
                let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
                step.texts
                    .push((format!("the included file {}", Text::from(name)).into(), Text(self.trace.read(blob)?)));
            }
        } else {
            return Ok(());
        }
        self.unnamed.entry(made_by.unwrap_or(call.index)).or_default().push(self.outline.steps.len());
        Ok(())
    }

    fn digest(&self, blobs: &[Blob]) -> Result<Text, Damage> {
        let bytes = self.trace.read_joined(blobs)?;
        Ok(format!("{} bytes with the hash {:032x}", bytes.len(), clreplay_format::block_hash(&bytes)).into())
    }

    fn name_programs(&mut self, call: &Call) {
        let kernels = call.created().filter_map(|(_, id)| self.state.kernel(id));
        // Drivers list a program's kernels in any order.
        let Some(kernel) = kernels.min_by_key(|kernel| &kernel.info.name) else { return };
        for program in kernel.program.sources().into_iter().chain([&*kernel.program]) {
            for at in self.unnamed.remove(&program.made_by).unwrap_or_default() {
                self.outline.steps[at].kernel = Some(kernel.info.name.clone());
            }
        }
    }

    fn add_kernel_arguments(
        &mut self,
        kernel: &Kernel,
        step: &mut Step,
        arguments: &mut Arguments,
    ) -> Result<(), Damage> {
        let types = self.types.of(kernel);
        for (index, argument) in kernel.arguments() {
            let name = self.types.name(kernel, index);
            let label = argument_label(index, name.as_ref());
            let memory = argument.object().and_then(|id| self.state.memory(id));
            let text = match (&argument.value, memory) {
                (Value::Bytes(bytes), _) => {
                    let subject = BufferType::argument(types.as_deref(), index as usize, None).with_rounding(true);
                    let data = Slice::whole(self.trace, &Blob::Inline(bytes.to_vec()))?;
                    step.scalars.push(Content { arg: Some((index, name)), ..Content::new(subject, data) });
                    format!("a value of {} bytes", bytes.len())
                }
                (Value::Null, _) => format!("{} bytes of local memory, or null", argument.size),
                (Value::Pointer(at), Some(memory)) => {
                    format!("byte {} of an allocation of {}", at.offset, memory.size())
                }
                (_, Some(memory)) => format!("{} bytes from byte {}", memory.size(), memory.range.start),
                (value, None) => if value.object().is_some() { "an object" } else { "null" }.into(),
            };
            arguments.push((label, text));
        }
        Ok(())
    }

    fn add_memory(&mut self, call: &Call, step: &mut Step) -> Result<(), Damage> {
        let accesses = if call.function.enqueues { self.state.accesses(call) } else { Vec::new() };
        let made_by = |access: &Access| Some((access.arg, self.state.object(access.owner)?.made_by));
        step.objects.extend(accesses.iter().filter_map(made_by));
        if let Some(blob) = call.upload() {
            let made = call.result().and_then(|id| self.state.new_memory(call, id));
            let target = accesses.last().and_then(|access| self.state.memory(access.object)).or(made.as_ref());
            let subject = BufferType::argument(None, 0, target.and_then(|memory| memory.image()).as_ref());
            let before = call.handle(Kind::Mapping).and_then(|id| self.mapped.get(&id)).cloned();
            let offset = accesses.last().map_or(0, |access| self.offset(access));
            step.outputs.push(Content { before, offset, ..Content::new(subject, Slice::whole(self.trace, blob)?) });
            if let Some(owner) = target.map(|memory| memory.owner) {
                self.writers.remove(&owner);
                self.untyped.entry(owner).or_default().push(self.outline.steps.len());
            }
        } else if let Some((blob, access)) = call.download().zip(accesses.first()) {
            let content = self.read_back(blob, access)?;
            self.mapped.extend(call.result().map(|id| (id, content.data.clone())));
            step.outputs.push(content);
        } else {
            self.add_snapshots(call, &accesses, step)?;
        }
        Ok(())
    }

    /// Where an access begins in the object that it names.
    fn offset(&self, access: &Access) -> u64 {
        access.layout.span().start - self.state.memory(access.object).map_or(0, |memory| memory.range.start)
    }

    fn subject(&self, access: &Access) -> BufferType {
        let by_format = || {
            BufferType::argument(None, 0, self.state.memory(access.object).and_then(|memory| memory.image()).as_ref())
        };
        self.subjects.get(&access.owner).cloned().unwrap_or_else(by_format)
    }

    fn writer(&self, access: &Access) -> Option<Rc<Writer>> {
        let ((written, writer), span) = (self.writers.get(&access.owner)?, access.layout.span());
        (written.start <= span.start && span.end <= written.end).then(|| writer.clone())
    }

    fn read_back(&self, blob: &Blob, access: &Access) -> Result<Content, Damage> {
        let (offset, is_full) = (self.offset(access), self.trace.summary().origin.contents == Contents::Full);
        let masks = self
            .state
            .memory(access.owner)
            .map(|owner| access.layout.pack(if is_full { &owner.unconfirmed } else { &owner.untouched }));
        let unwritten =
            masks.iter().flat_map(|mask| mask.iter()).map(|part| part.start + offset..part.end + offset).collect();
        let writer = self.writer(access);
        Ok(Content { offset, unwritten, writer, ..Content::new(self.subject(access), Slice::whole(self.trace, blob)?) })
    }

    fn add_snapshots(&mut self, call: &Call, accesses: &[Access], step: &mut Step) -> Result<(), Damage> {
        let kernel = self.state.kernel_of(call).cloned();
        let types = kernel.as_ref().and_then(|kernel| self.types.of(kernel));
        let (mut upstream, mut written) = (Vec::new(), Vec::new());
        let copied =
            accesses.first().filter(|from| kernel.is_none() && !from.writes).and_then(|from| self.writer(from));
        for access in accesses {
            let usage = access.arg.and_then(|index| types.as_ref()?.behaviour.as_ref()?.parameters.get(index as usize));
            let reads = usage.map_or(kernel.is_some() || !access.writes, |usage| usage.read);
            let mut subject = self.subject(access);
            upstream.extend(reads.then(|| subject.clone()));
            if let Some(index) = access.arg {
                let image = self.state.memory(access.object).and_then(|memory| memory.image());
                subject = BufferType::argument(types.as_deref(), index as usize, image.as_ref());
                self.type_uploads(access.owner, &subject, reads);
            } else if let ([source], None) = (&upstream[..], &kernel) {
                subject = source.clone();
            }
            let arg = access.arg.zip(kernel.as_ref()).map(|(index, kernel)| (index, self.types.name(kernel, index)));
            let [before, after] = [true, false].map(|is_input| self.snapshot(call, access, is_input));
            let (before, after, offset) = (before?, after?, self.offset(access));
            let content = |data| Content { arg: arg.clone(), offset, ..Content::new(subject.clone(), data) };
            step.inputs.extend(before.clone().filter(|_| reads).map(content));
            step.outputs.extend(after.map(|after| Content { before, writer: copied.clone(), ..content(after) }));
            if usage.map_or(access.writes, |usage| usage.written) {
                let own = Writer { call: call.index, function: call.function, kernel: call.kernel.clone(), arg };
                match kernel.as_ref().map(|_| Rc::new(own)).or(copied.clone()) {
                    Some(writer) => self.writers.insert(access.owner, (access.layout.span(), writer)),
                    None => self.writers.remove(&access.owner),
                };
                written.push((access.owner, subject));
            }
        }
        // Neither capture ran from the other's inputs, so the rounding that those were allowed reaches the outputs.
        let downstream = |subject: BufferType| upstream.iter().fold(subject, BufferType::downstream_of);
        step.outputs.iter_mut().for_each(|output| output.subject = downstream(output.subject.clone()));
        self.subjects.extend(written.into_iter().map(|(owner, subject)| (owner, downstream(subject))));
        Ok(())
    }

    /// An upload has the type of the first argument that it becomes. One that the kernel only overwrites does not count.
    /// The app may have computed it from results that were rounded.
    fn type_uploads(&mut self, owner: ObjectId, subject: &BufferType, is_read: bool) {
        for at in self.untyped.remove(&owner).unwrap_or_default() {
            let outputs = &mut self.outline.steps[at].outputs;
            outputs.retain(|_| is_read);
            outputs.iter_mut().for_each(|upload| upload.subject = subject.clone().with_rounding(true));
        }
    }

    fn snapshot(&self, call: &Call, access: &Access, is_input: bool) -> Result<Option<Slice>, Damage> {
        let span = access.layout.span();
        changes::covering(call, access, is_input)
            .map(|snapshot| {
                Slice::new(self.trace, &snapshot.data, span.start - snapshot.offset..span.end - snapshot.offset)
            })
            .transpose()
    }
}
