//! Works out which of a kernel's parameters take handles, from the driver's answers or else from the source.

use clreplay_channel::Printf;
use clreplay_format::{Info, Kind, Text};
use clreplay_source::{self as source, AddressSpace, BuildOptions, ParameterKind};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// One text that a compiler read, with its includes put in.
pub struct CompiledSource {
    pub text: Vec<u8>,
    pub options: BuildOptions,
    /// The parameters of each of its kernels. Reading a large source is slow, so it waits until it is needed.
    pub kernels: OnceCell<FxHashMap<Vec<u8>, Vec<ParamClass>>>,
}

#[derive(Default)]
pub struct ProgramSources {
    pub source: Vec<u8>,
    /// What it was last built from.
    pub units: RefCell<Vec<Rc<CompiledSource>>>,
}

/// What a kernel's parameter takes.
#[derive(Clone, Copy, PartialEq)]
pub enum ParamClass {
    Scalar,
    Handle(Kind),
    Unknown,
}

#[derive(Default)]
pub struct KernelParams {
    pub name: Text,
    pub units: Vec<Rc<CompiledSource>>,
    pub from_driver: Vec<ParamClass>,
    pub from_source: OnceCell<Vec<ParamClass>>,
}

impl ProgramSources {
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

impl CompiledSource {
    fn parameters(&self, kernel: &[u8]) -> Option<&Vec<ParamClass>> {
        let read = || {
            let Ok(program) = source::ParsedProgram::parse(&self.text, &self.options) else {
                return FxHashMap::default();
            };
            let kinds = |name: &[u8]| {
                Some(program.signature(name)?.parameters.iter().map(|param| declared(param.kind)).collect())
            };
            program.kernels().into_iter().filter_map(|name| Some((name.to_vec(), kinds(name)?))).collect()
        };
        self.kernels.get_or_init(read).get(kernel)
    }
}

fn declared(kind: ParameterKind) -> ParamClass {
    match kind {
        ParameterKind::Value | ParameterKind::Pointer(AddressSpace::Local) => ParamClass::Scalar,
        ParameterKind::Pointer(_) | ParameterKind::Image | ParameterKind::Pipe => ParamClass::Handle(Kind::Mem),
        ParameterKind::Sampler => ParamClass::Handle(Kind::Sampler),
        ParameterKind::Queue => ParamClass::Handle(Kind::Queue),
        ParameterKind::Unknown => ParamClass::Unknown,
    }
}

/// A private parameter whose type has a name of the app's may still be a sampler, so only the source can tell.
fn described(info: &Info) -> ParamClass {
    let name = info.text(cl::CL_KERNEL_ARG_TYPE_NAME);
    match (info.number(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER).map(|space| space as u32), &*name) {
        (_, b"sampler_t") => ParamClass::Handle(Kind::Sampler),
        (_, b"queue_t") => ParamClass::Handle(Kind::Queue),
        (Some(cl::CL_KERNEL_ARG_ADDRESS_GLOBAL | cl::CL_KERNEL_ARG_ADDRESS_CONSTANT), _) => {
            ParamClass::Handle(Kind::Mem)
        }
        (Some(_), name) if source::Scalar::parse_vector(name).is_some() => ParamClass::Scalar,
        _ => ParamClass::Unknown,
    }
}

impl KernelParams {
    /// The same kernel, as the driver described it.
    pub fn described(&self, name: Text, params: &[Info]) -> Self {
        let from_driver = params.iter().map(described).collect();
        Self { name, units: self.units.clone(), from_driver, from_source: OnceCell::new() }
    }

    #[inline]
    pub fn parameter(&self, index: usize) -> ParamClass {
        let from_source = || {
            let found = self.units.iter().find_map(|unit| unit.parameters(&self.name));
            found.filter(|found| found.len() == self.from_driver.len()).cloned().unwrap_or_default()
        };
        match self.from_driver.get(index) {
            Some(ParamClass::Unknown) => {
                self.from_source.get_or_init(from_source).get(index).copied().unwrap_or(ParamClass::Unknown)
            }
            known => known.copied().unwrap_or(ParamClass::Unknown),
        }
    }
}
