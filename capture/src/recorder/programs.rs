//! Follows programs from source to kernels, for the files that builds read and for kernels' signatures.

use super::calls::Open;
use super::ids::{Detail, Objects};
use clreplay_channel::Printf;
use clreplay_format::functions::{clCreateProgramWithBinary, clGetProgramInfo};
use clreplay_format::{Action, Blob, Info, Key, Kind, Return, Text, Value};
use clreplay_source::{self as source, AddressSpace, Build, Options, ParameterKind, ReadFile};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// One text that a compiler read, with its includes put in.
pub struct Unit {
    text: Vec<u8>,
    options: Options,
    /// The parameters of each of its kernels. Reading a large source is slow, so it waits until it is needed.
    kernels: OnceCell<FxHashMap<Vec<u8>, Vec<Parameter>>>,
}

#[derive(Default)]
pub struct Program {
    source: Vec<u8>,
    /// What it was last built from.
    units: RefCell<Vec<Rc<Unit>>>,
}

/// What a kernel's parameter takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Parameter {
    Scalar,
    Handle(Kind),
    Unknown,
}

pub struct Kernel {
    pub name: Text,
    units: Vec<Rc<Unit>>,
    /// As the driver describes them.
    told: Vec<Parameter>,
    read: OnceCell<Vec<Parameter>>,
}

impl Program {
    /// Whether it can print, as it was last built.
    pub fn printf(&self) -> Printf {
        let (units, mentions) = (self.units.borrow(), |text: &[u8]| text.windows(6).any(|word| word == b"printf"));
        if units.iter().any(|unit| mentions(&unit.text)) {
            Printf::Present
        } else if units.is_empty() || units.iter().any(|unit| mentions(&unit.options.to_bytes())) {
            Printf::Unknown
        } else {
            Printf::Absent
        }
    }
}

impl Unit {
    fn parameters(&self, kernel: &[u8]) -> Option<&Vec<Parameter>> {
        let read = || {
            let Ok(program) = source::Program::parse(&self.text, &self.options) else { return FxHashMap::default() };
            let kinds = |name: &[u8]| {
                Some(program.signature(name)?.parameters.iter().map(|param| declared(param.kind)).collect())
            };
            program.kernels().into_iter().filter_map(|name| Some((name.to_vec(), kinds(name)?))).collect()
        };
        self.kernels.get_or_init(read).get(kernel)
    }
}

fn declared(kind: ParameterKind) -> Parameter {
    match kind {
        ParameterKind::Value | ParameterKind::Pointer(AddressSpace::Local) => Parameter::Scalar,
        ParameterKind::Pointer(_) | ParameterKind::Image | ParameterKind::Pipe => Parameter::Handle(Kind::Mem),
        ParameterKind::Sampler => Parameter::Handle(Kind::Sampler),
        ParameterKind::Queue => Parameter::Handle(Kind::Queue),
        ParameterKind::Unknown => Parameter::Unknown,
    }
}

/// A private parameter whose type has a name of the app's may still be a sampler, so only the source can tell.
fn described(info: &Info) -> Parameter {
    let name = info.text(cl::CL_KERNEL_ARG_TYPE_NAME);
    match (info.number(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER).map(|space| space as u32), &*name) {
        (_, b"sampler_t") => Parameter::Handle(Kind::Sampler),
        (_, b"queue_t") => Parameter::Handle(Kind::Queue),
        (Some(cl::CL_KERNEL_ARG_ADDRESS_GLOBAL | cl::CL_KERNEL_ARG_ADDRESS_CONSTANT), _) => {
            Parameter::Handle(Kind::Mem)
        }
        (Some(_), name) if source::Scalar::parse_vector(name).is_some() => Parameter::Scalar,
        _ => Parameter::Unknown,
    }
}

impl Kernel {
    /// The same kernel, as the driver described it.
    pub fn described(&self, name: Text, params: &[Info]) -> Self {
        Self { name, units: self.units.clone(), told: params.iter().map(described).collect(), read: OnceCell::new() }
    }

    #[inline]
    pub fn parameter(&self, index: usize) -> Parameter {
        let from_source = || {
            let found = self.units.iter().find_map(|unit| unit.parameters(&self.name));
            found.filter(|found| found.len() == self.told.len()).cloned().unwrap_or_default()
        };
        match self.told.get(index) {
            Some(Parameter::Unknown) => {
                self.read.get_or_init(from_source).get(index).copied().unwrap_or(Parameter::Unknown)
            }
            told => told.copied().unwrap_or(Parameter::Unknown),
        }
    }
}

/// A program was made from a binary that no build in the trace gave.
pub struct UnknownBinary;

/// The binaries that the app has fetched, in any process, with what they were built from.
#[derive(Default)]
pub struct Programs(FxHashMap<Blob, Vec<Rc<Unit>>>);

impl Programs {
    /// Notes what a call that has returned did to programs and kernels.
    pub fn follow(
        &mut self,
        objects: &mut Objects,
        call: &mut Open,
        result: u64,
        kernels: &[u64],
        returned: &Return,
    ) -> Result<(), UnknownBinary> {
        let units_of = |objects: &Objects, address| {
            objects.program(address).map(|program| program.units.borrow().clone()).unwrap_or_default()
        };
        let source = std::mem::take(&mut call.kept.source);
        match call.function.action {
            Action::MakeProgram if result != 0 => {
                let origins: Vec<_> = call.arg(Key::binaries).blobs().map(|binary| self.0.get(binary)).collect();
                let units = origins.iter().copied().flatten().next().cloned().unwrap_or_default();
                set(objects, result, Detail::Program(Rc::new(Program { source, units: units.into() })));
                if *call.function == clCreateProgramWithBinary && origins.iter().any(Option::is_none) {
                    return Err(UnknownBinary);
                }
            }
            Action::Link => link(objects, call, result),
            Action::MakeKernels | Action::CloneKernel => {
                let units = objects
                    .kernel(call.raw[0])
                    .map_or_else(|| units_of(objects, call.raw[0]), |kernel| kernel.units.clone());
                let kernel = Rc::new(Kernel { name: Text::default(), units, told: Vec::new(), read: OnceCell::new() });
                kernels.iter().for_each(|made| set(objects, *made, Detail::Kernel(kernel.clone())));
            }
            Action::Query if *call.function == clGetProgramInfo => {
                for binary in returned.outputs.iter().flat_map(|(_, output)| output.blobs()) {
                    self.0.entry(binary.clone()).or_insert_with(|| units_of(objects, call.raw[0]));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn set(objects: &mut Objects, address: u64, detail: Detail) {
    if let Some(slot) = objects.detail_mut(address) {
        *slot = detail;
    }
}

/// Notes the program that a link made.
pub fn link(objects: &mut Objects, call: &Open, linked: u64) {
    let inputs = call.kept.listed.iter().filter_map(|input| objects.program(*input));
    let units: Vec<_> = inputs.flat_map(|input| input.units.borrow().clone()).collect();
    set(objects, linked, Detail::Program(Rc::new(Program { source: Vec::new(), units: units.into() })));
}

/// Finds the files that a build or compile can read, and remembers what its program is built from.
pub fn build(
    objects: &Objects,
    call: &Open,
    working_directory: &[u8],
    read: &mut ReadFile,
) -> Result<Vec<source::File>, source::Error> {
    let Some(program) = objects.program(call.raw[0]).filter(|program| !program.source.is_empty()) else {
        return Ok(Vec::new());
    };
    let names = if let Value::Texts(names) = call.arg(Key::header_include_names) { names.as_slice() } else { &[] };
    let headers: Vec<_> = names
        .iter()
        .zip(&call.kept.listed)
        .filter_map(|(name, header)| Some((name.as_ref()?, objects.program(*header)?)))
        .collect();
    let headers: Vec<_> = headers.iter().map(|(name, header)| (&name[..], &header.source[..])).collect();
    let options = Options::parse(call.arg(Key::options).bytes());
    let includes =
        Build { source: &program.source, options: &options, working_directory, headers: &headers }.includes(read)?;
    let unit = Unit { text: includes.flattened, options: options.without_includes(), kernels: OnceCell::new() };
    program.units.replace(vec![Rc::new(unit)]);
    Ok(includes.files)
}
