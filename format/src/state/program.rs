//! Programs, with all that is needed to build them again.

use super::{Detail, State};
use crate::table::functions as f;
use crate::{Action, Blob, Call, CallIndex, Fact, Includes, Key, Kind, ObjectId, Text, Value};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The most programs that may go into one, through links and binaries. Past that, its inputs count as unknown.
const MAX_PARTS: usize = 1024;

/// What a program is made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Code {
    /// Source strings, to be joined.
    Source(Vec<Blob>),
    /// SPIR-V or another intermediate language.
    Il(Blob),
    /// Binaries, with the program that gave them, if that is in the trace.
    Binaries(Vec<Blob>, Option<Arc<Program>>),
    /// The names of built-in kernels.
    BuiltIn(Text),
    /// Compiled programs and libraries.
    Linked(Vec<Arc<Program>>),
}

/// How far a build goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// `clCompileProgram`.
    Compile,
    /// `clBuildProgram`.
    Build,
    /// `clLinkProgram`.
    Link,
}

/// One build, compile or link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    /// The call that did it.
    pub call: CallIndex,
    /// Which of the three it is.
    pub stage: Stage,
    /// Its options.
    pub options: Text,
    /// The files that it can read.
    pub includes: Includes,
    /// The headers that it was given by name, each with its source strings.
    pub headers: Vec<(Text, Vec<Blob>)>,
}

/// A program at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The call that made it.
    pub made_by: CallIndex,
    /// What it is made of.
    pub code: Code,
    /// Its latest build.
    pub build: Option<Build>,
    constants: Vec<Call>,
    parts: usize,
}

impl Program {
    /// The programs made from source that went into it, through links and binaries.
    pub fn sources(&self) -> Vec<&Program> {
        match &self.code {
            Code::Source(_) => vec![self],
            Code::Binaries(_, Some(original)) => original.sources(),
            Code::Linked(inputs) => inputs.iter().flat_map(|input| input.sources()).collect(),
            _ => Vec::new(),
        }
    }

    /// The calls that make and build it under `id`, for all devices of the context, from source where that is known.
    /// Its inputs get ids from `next_id` on, and are released again.
    pub fn calls_to_build(&self, id: ObjectId, context: ObjectId, state: &State, next_id: &mut ObjectId) -> Vec<Call> {
        let mut build = BuildCalls { context, devices: state.devices(context), next_id, calls: Vec::new() };
        build.add(self, id);
        build.calls
    }

    fn new(made_by: CallIndex, code: Code) -> Self {
        let inputs = match &code {
            Code::Binaries(_, original) => original.as_slice(),
            Code::Linked(inputs) => inputs,
            _ => &[],
        };
        let parts = 1 + inputs.iter().map(|input| input.parts).sum::<usize>();
        let (code, parts) = if parts > MAX_PARTS { (Code::Linked(Vec::new()), 1) } else { (code, parts) };
        Self { made_by, code, build: None, constants: Vec::new(), parts }
    }
}

struct BuildCalls<'a> {
    context: ObjectId,
    devices: &'a [ObjectId],
    next_id: &'a mut ObjectId,
    calls: Vec<Call>,
}

fn count(items: usize) -> Value {
    Value::Number(items as u64)
}

/// Sources, binaries or IL under `key`, with their sizes under each name that some function has for those.
fn blob_arguments(key: Key, blobs: &[Blob]) -> Vec<(Key, Value)> {
    vec![
        (key, Value::Blobs(blobs.iter().cloned().map(Some).collect())),
        (Key::count, count(blobs.len())),
        (Key::lengths, Value::Numbers(blobs.iter().map(Blob::len).collect())),
        (Key::length, Value::Number(blobs.first().map_or(0, Blob::len))),
    ]
}

impl BuildCalls<'_> {
    fn add_input(&mut self, program: &Program) -> ObjectId {
        let id = *self.next_id;
        self.next_id.0 = id.0.wrapping_add(1);
        self.add(program, id);
        id
    }

    fn add(&mut self, program: &Program, id: ObjectId) {
        let mut inputs = Vec::new();
        let options = Value::Bytes(program.build.as_ref().map(|build| build.options.clone()).unwrap_or_default());
        let (function, args) = match &program.code {
            Code::Binaries(_, Some(original)) => return self.add(original, id),
            Code::Source(strings) => (&f::clCreateProgramWithSource, blob_arguments(Key::strings, strings)),
            Code::Il(il) => (&f::clCreateProgramWithIL, blob_arguments(Key::il, std::slice::from_ref(il))),
            Code::Binaries(binaries, None) => (&f::clCreateProgramWithBinary, blob_arguments(Key::binaries, binaries)),
            Code::BuiltIn(names) => {
                (&f::clCreateProgramWithBuiltInKernels, vec![(Key::kernel_names, Value::Bytes(names.clone()))])
            }
            Code::Linked(programs) => {
                inputs = programs.iter().map(|input| self.add_input(input)).collect();
                let (count, list) = (count(inputs.len()), Value::Objects(inputs.clone()));
                (&f::clLinkProgram, vec![(Key::num_input_programs, count), (Key::input_programs, list)])
            }
        };
        let mut make = Call::synthetic(function, args.into_iter().chain([(Key::options, options.clone())]));
        let devices = &self.devices[..make.get(Key::lengths).numbers().len().max(1).min(self.devices.len())];
        if !matches!(program.code, Code::Linked(_)) {
            make.put(Key::num_devices, count(devices.len()));
            make.put(Key::device_list, Value::Objects(devices.to_vec()));
        }
        make.put(Key::context, Value::Object(self.context));
        make.outcome.iter_mut().for_each(|outcome| outcome.result = Value::Object(id));
        self.calls.push(Call { index: program.made_by, ..make });
        let mut steps = program.constants.clone();
        if let Some(build) = program.build.as_ref().filter(|build| build.stage != Stage::Link) {
            for (_, strings) in &build.headers {
                inputs.push(self.add_input(&Program::new(program.made_by, Code::Source(strings.clone()))));
            }
            let function = if build.stage == Stage::Compile { &f::clCompileProgram } else { &f::clBuildProgram };
            let mut step = Call { index: build.call, ..Call::synthetic(function, [(Key::options, options)]) };
            if !build.headers.is_empty() {
                step.put(Key::num_input_headers, count(inputs.len()));
                step.put(Key::input_headers, Value::Objects(inputs.clone()));
                let names = build.headers.iter().map(|(name, _)| Some(name.clone()));
                step.put(Key::header_include_names, Value::Texts(names.collect()));
            }
            if !build.includes.files.is_empty() {
                step.facts.push((build.call, Fact::Includes(build.includes.clone())));
            }
            steps.push(step);
        }
        steps.iter_mut().for_each(|step| step.put(Key::program, Value::Object(id)));
        self.calls.extend(steps);
        let release = |input| Call::synthetic(&f::clReleaseProgram, [(Key::program, Value::Object(input))]);
        self.calls.extend(inputs.into_iter().map(|input| Call { index: program.made_by, ..release(input) }));
    }
}

impl State {
    /// The program.
    pub fn program(&self, id: ObjectId) -> Option<&Arc<Program>> {
        if let Detail::Program(program) = self.detail(id) { Some(program) } else { None }
    }

    fn program_mut(&mut self, call: &Call) -> Option<&mut Program> {
        let Detail::Program(program) = self.detail_mut(call.handle(Kind::Program))? else { return None };
        Some(Arc::make_mut(program))
    }

    /// The program that a call would make.
    pub fn new_program(&self, call: &Call) -> Program {
        let given = |name| call.get(name).blobs().cloned().collect::<Vec<_>>();
        let code = match call.function {
            function if function.takes(Key::strings) => Code::Source(given(Key::strings)),
            function if function.takes(Key::binaries) => {
                let original = call.get(Key::binaries).blobs().find_map(|binary| self.binaries.get(binary));
                Code::Binaries(given(Key::binaries), original.cloned())
            }
            function if function.action == Action::Link => {
                Code::Linked(call.handles(Kind::Program).iter().filter_map(|id| self.program(*id).cloned()).collect())
            }
            _ => given(Key::il).pop().map_or(Code::BuiltIn(call.get(Key::kernel_names).bytes().into()), Code::Il),
        };
        Program { build: self.new_build(call), ..Program::new(call.index, code) }
    }

    /// The build, compile or link that a call would do.
    pub fn new_build(&self, call: &Call) -> Option<Build> {
        let stage = match call.function.action {
            Action::Build => Stage::Build,
            Action::Compile => Stage::Compile,
            Action::Link => Stage::Link,
            _ => return None,
        };
        let includes = call.facts().find_map(|fact| if let Fact::Includes(files) = fact { Some(files) } else { None });
        let names = if let Value::Texts(names) = call.get(Key::header_include_names) { &names[..] } else { &[] };
        let headers = names.iter().zip(call.get(Key::input_headers).objects()).filter_map(|(name, id)| {
            let Code::Source(strings) = &self.program(*id)?.code else { return None };
            Some((name.clone()?, strings.clone()))
        });
        let (options, includes) = (call.get(Key::options).bytes().into(), includes.cloned().unwrap_or_default());
        Some(Build { call: call.index, stage, options, includes, headers: headers.collect() })
    }

    /// A build that returned an error leaves an earlier one in place.
    pub(super) fn note_build(&mut self, call: &Call) {
        let build = self.new_build(call);
        if let Some(program) = self.program_mut(call).filter(|program| call.succeeded() || program.build.is_none()) {
            program.build = build;
        }
    }

    pub(super) fn note_constant(&mut self, call: &Call) {
        if let Some(program) = self.program_mut(call) {
            program.constants.retain(|earlier| earlier.get(Key::spec_id) != call.get(Key::spec_id));
            program.constants.push(call.clone());
        }
    }

    pub(super) fn note_binaries(&mut self, call: &Call) {
        let Some(program) = call.handle(Kind::Program).and_then(|id| self.program(id)).cloned() else { return };
        if !matches!(program.code, Code::Binaries(_, None)) {
            for binary in call.get(Key::param_value).blobs().filter(|binary| !binary.is_empty()) {
                self.binaries.insert(binary.clone(), program.clone());
            }
        }
    }
}
