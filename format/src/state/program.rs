//! Programs, with all that is needed to build them again.

use super::{Detail, State};
use crate::table::functions as f;
use crate::{Action, Blob, Call, CallIndex, Fact, Includes, Kind, ObjectId, Text, Value};
use std::sync::Arc;

/// The most programs that may go into one, through links and binaries. Past that, its inputs count as unknown.
const MOST_PARTS: usize = 1024;

/// What a program is made of.
#[derive(Clone, Debug)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// `clCompileProgram`.
    Compile,
    /// `clBuildProgram`.
    Build,
    /// `clLinkProgram`.
    Link,
}

/// One build, compile or link.
#[derive(Clone, Debug)]
pub struct Build {
    /// The call that did it.
    pub call: CallIndex,
    /// Which of the three it is.
    pub stage: Stage,
    /// Its options.
    pub options: Text,
    /// The files that it can read.
    pub includes: Includes,
    /// The headers that it was handed by name, each with its source strings.
    pub headers: Vec<(Text, Vec<Blob>)>,
}

/// A program at one moment.
#[derive(Clone, Debug)]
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
            Code::Binaries(_, Some(behind)) => behind.sources(),
            Code::Linked(inputs) => inputs.iter().flat_map(|input| input.sources()).collect(),
            _ => Vec::new(),
        }
    }

    /// The calls that make and build it under `id`, for all devices of the context, from source where that is known.
    /// Its inputs get ids from `next_id` on, and are released again.
    pub fn recipe(&self, id: ObjectId, context: ObjectId, state: &State, next_id: &mut ObjectId) -> Vec<Call> {
        let mut recipe = Recipe { context, devices: state.devices(context), next_id, calls: Vec::new() };
        recipe.add(self, id);
        recipe.calls
    }
}

struct Recipe<'a> {
    context: ObjectId,
    devices: &'a [ObjectId],
    next_id: &'a mut ObjectId,
    calls: Vec<Call>,
}

fn count(items: usize) -> Value {
    Value::Number(items as u64)
}

fn blobs(blobs: &[Blob]) -> Value {
    Value::Blobs(blobs.iter().cloned().map(Some).collect())
}

fn lengths(blobs: &[Blob]) -> Value {
    Value::Numbers(blobs.iter().map(Blob::len).collect())
}

impl Recipe<'_> {
    fn add_input(&mut self, program: &Program) -> ObjectId {
        let id = *self.next_id;
        self.next_id.0 = id.0.wrapping_add(1);
        self.add(program, id);
        id
    }

    fn add(&mut self, program: &Program, id: ObjectId) {
        let mut inputs = Vec::new();
        let options = Value::Bytes(program.build.as_ref().map(|build| build.options.clone()).unwrap_or_default());
        let mut make = match &program.code {
            Code::Binaries(_, Some(behind)) => return self.add(behind, id),
            Code::Source(strings) => {
                let args =
                    [("count", count(strings.len())), ("strings", blobs(strings)), ("lengths", lengths(strings))];
                Call::invent(&f::clCreateProgramWithSource, args)
            }
            Code::Il(il) => {
                let args = [("il", blobs(std::slice::from_ref(il))), ("length", Value::Number(il.len()))];
                Call::invent(&f::clCreateProgramWithIL, args)
            }
            Code::Binaries(binaries, None) => Call::invent(
                &f::clCreateProgramWithBinary,
                [("binaries", blobs(binaries)), ("lengths", lengths(binaries))],
            ),
            Code::BuiltIn(names) => {
                Call::invent(&f::clCreateProgramWithBuiltInKernels, [("kernel_names", Value::Bytes(names.clone()))])
            }
            Code::Linked(programs) => {
                inputs = programs.iter().map(|input| self.add_input(input)).collect();
                let list =
                    [("num_input_programs", count(inputs.len())), ("input_programs", Value::Objects(inputs.clone()))];
                Call::invent(&f::clLinkProgram, list.into_iter().chain([("options", options.clone())]))
            }
        };
        let devices = &self.devices[..make.arg("lengths").numbers().len().max(1).min(self.devices.len())];
        if !matches!(program.code, Code::Linked(_)) {
            make.set("num_devices", count(devices.len()));
            make.set("device_list", Value::Objects(devices.to_vec()));
        }
        make.set("context", Value::Object(self.context));
        make.outcome.iter_mut().for_each(|outcome| outcome.result = Value::Object(id));
        self.calls.push(Call { index: program.made_by, ..make });
        let mut steps = program.constants.clone();
        if let Some(build) = program.build.as_ref().filter(|build| build.stage != Stage::Link) {
            for (_, strings) in &build.headers {
                inputs.push(self.add_input(&Program::new(program.made_by, Code::Source(strings.clone()))));
            }
            let function = if build.stage == Stage::Compile { &f::clCompileProgram } else { &f::clBuildProgram };
            let mut step = Call { index: build.call, ..Call::invent(function, [("options", options)]) };
            if !build.headers.is_empty() {
                step.set("num_input_headers", count(inputs.len()));
                step.set("input_headers", Value::Objects(inputs.clone()));
                let names = build.headers.iter().map(|(name, _)| Some(name.clone()));
                step.set("header_include_names", Value::Texts(names.collect()));
            }
            if !build.includes.files.is_empty() {
                step.facts.push((build.call, Fact::Includes(build.includes.clone())));
            }
            steps.push(step);
        }
        steps.iter_mut().for_each(|step| step.set("program", Value::Object(id)));
        self.calls.extend(steps);
        let release = |input| Call::invent(&f::clReleaseProgram, [("program", Value::Object(input))]);
        self.calls.extend(inputs.into_iter().map(|input| Call { index: program.made_by, ..release(input) }));
    }
}

impl Program {
    fn new(made_by: CallIndex, code: Code) -> Self {
        let inputs = match &code {
            Code::Binaries(_, behind) => behind.as_slice(),
            Code::Linked(inputs) => inputs,
            _ => &[],
        };
        let parts = 1 + inputs.iter().map(|input| input.parts).sum::<usize>();
        let (code, parts) = if parts > MOST_PARTS { (Code::Linked(Vec::new()), 1) } else { (code, parts) };
        Self { made_by, code, build: None, constants: Vec::new(), parts }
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
        let given = |name| call.arg(name).blobs().cloned().collect::<Vec<_>>();
        let code = match call.function {
            function if *function == f::clCreateProgramWithSource => Code::Source(given("strings")),
            function if *function == f::clCreateProgramWithBinary => {
                let behind = call.arg("binaries").blobs().find_map(|binary| self.binaries.get(binary));
                Code::Binaries(given("binaries"), behind.cloned())
            }
            function if *function == f::clLinkProgram => {
                Code::Linked(call.handles(Kind::Program).iter().filter_map(|id| self.program(*id).cloned()).collect())
            }
            _ => given("il").pop().map_or_else(|| Code::BuiltIn(call.arg("kernel_names").bytes().into()), Code::Il),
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
        let names = if let Value::Texts(names) = call.arg("header_include_names") { &names[..] } else { &[] };
        let headers = names.iter().zip(call.arg("input_headers").objects()).filter_map(|(name, id)| {
            let Code::Source(strings) = &self.program(*id)?.code else { return None };
            Some((name.clone()?, strings.clone()))
        });
        let (options, includes) = (call.arg("options").bytes().into(), includes.cloned().unwrap_or_default());
        Some(Build { call: call.index, stage, options, includes, headers: headers.collect() })
    }

    /// A build that was refused leaves an earlier one standing.
    pub(super) fn note_build(&mut self, call: &Call) {
        let build = self.new_build(call);
        if let Some(program) = self.program_mut(call).filter(|program| call.succeeded() || program.build.is_none()) {
            program.build = build;
        }
    }

    pub(super) fn note_constant(&mut self, call: &Call) {
        if let Some(program) = self.program_mut(call) {
            program.constants.retain(|earlier| earlier.arg("spec_id") != call.arg("spec_id"));
            program.constants.push(call.clone());
        }
    }

    pub(super) fn note_binaries(&mut self, call: &Call) {
        let Some(program) = call.handle(Kind::Program).and_then(|id| self.program(id)).cloned() else { return };
        if !matches!(program.code, Code::Binaries(_, None)) {
            for binary in call.arg("param_value").blobs().filter(|binary| !binary.is_empty()) {
                self.binaries.insert(binary.clone(), program.clone());
            }
        }
    }
}
