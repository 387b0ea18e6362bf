//! Finds the types of a kernel's parameters from its source, which is parsed once for each program.

use crate::memory_use::MemoryUse;
use crate::translation_unit::{SourceEdits, TranslationUnit};
use clreplay_compare::{BufferType, KernelTypes};
use clreplay_format::{Access, Call, CallIndex, Code, Device, Kernel, Memory, Program, State, Summary, Text, Trace};
use clreplay_source::{AddressSpace, BuildOptions, ParameterKind, ParsedProgram, SpirvModule};
use lru::LruCache;
use opencl_sys as cl;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::num::NonZero;
use std::sync::Arc;

/// The calls that made and built a program.
type ProgramKey = (CallIndex, Option<CallIndex>);

/// How many programs' kernels are remembered.
const MAX_PROGRAMS: NonZero<usize> = NonZero::new(1024).unwrap();

/// Reads the sources of a trace's kernels, as one device's compiler would.
pub struct KernelCache<'a> {
    trace: &'a Trace,
    edits: &'a dyn SourceEdits,
    device: Device,
    kernels: LruCache<ProgramKey, FxHashMap<Text, Option<Arc<KernelTypes>>>, FxBuildHasher>,
    /// The programs read last, whose other kernels are likely to be asked for. They can be large.
    recent: Vec<(ProgramKey, ParsedProgram, BuildOptions)>,
}

impl<'a> KernelCache<'a> {
    /// Nothing is read until it is asked for.
    pub fn new(trace: &'a Trace, edits: &'a dyn SourceEdits, device: Device) -> Self {
        Self { trace, edits, device, kernels: LruCache::with_hasher(MAX_PROGRAMS, FxBuildHasher), recent: Vec::new() }
    }

    /// Reads the unedited sources, as the recorded device did.
    pub fn recorded(trace: &'a Trace) -> Self {
        Self::new(trace, &(), recorded_device(trace.summary()).cloned().unwrap_or_default())
    }

    /// The name of a kernel's parameter, from the driver or else from the source, which is read only then.
    pub fn name(&mut self, kernel: &Kernel, index: u32) -> Option<Text> {
        kernel.param_name(index).or_else(|| parameter_name(kernel, index, self.of(kernel).as_deref()))
    }

    /// The text that defines a kernel.
    pub fn unit(&self, kernel: &Kernel) -> Option<TranslationUnit> {
        match kernel.program.sources()[..] {
            [only] => TranslationUnit::new(self.trace, only, only.build.as_ref()?, self.edits).ok()?,
            _ => TranslationUnit::defining(self.trace, kernel, self.edits, &self.device).map(|(unit, _)| unit),
        }
    }

    /// The kernel's signature and behaviour; `None` if neither its source, its module nor the recorded driver tells them.
    pub fn of(&mut self, kernel: &Kernel) -> Option<Arc<KernelTypes>> {
        let mut types = self.of_source(kernel)?;
        if kernel.arguments().any(|(_, argument)| argument.filters) {
            Arc::make_mut(&mut types).behaviour.iter_mut().for_each(|behaviour| behaviour.linear_filter = true);
        }
        Some(types)
    }

    /// Whether the kernel's source uses program-scope variables.
    pub fn has_variables(&mut self, kernel: &Kernel) -> bool {
        self.of(kernel).is_some_and(|it| it.behaviour.as_ref().is_some_and(|it| it.program_variables))
    }

    /// What a launch's argument holds, with whether the kernel can write it.
    pub fn argument(&mut self, call: &Call, access: &Access, state: &State) -> (BufferType, bool) {
        let (Some(kernel), Some(index)) = (state.kernel_of(call), access.arg) else {
            return (BufferType::bytes(), access.writes);
        };
        let types = self.of(kernel);
        let image = state.memory(access.object).and_then(Memory::image);
        let writes = MemoryUse::new(call, access, types.as_deref()).may_write();
        // Pointers to shared memory are translated, and so must be as recorded.
        let usage = types.as_ref().and_then(|types| types.behaviour.as_ref()?.parameters.get(index as usize));
        let is_shared = |at: &&usize| {
            let object =
                kernel.arguments().find(|it| it.0 as usize == **at).and_then(|it| state.memory(it.1.object()?));
            let kind = types.as_ref().and_then(|types| Some(types.signature.parameters.get(**at)?.kind));
            kind != Some(ParameterKind::Pointer(AddressSpace::Local))
                && object.is_none_or(|memory| memory.address().is_some())
        };
        let shared = usage.map_or(0, |usage| usage.addresses.iter().flatten().filter(is_shared).count());
        (BufferType::argument(types.as_deref(), index as usize, image.as_ref()).with_fixed_addresses(shared), writes)
    }

    fn of_source(&mut self, kernel: &Kernel) -> Option<Arc<KernelTypes>> {
        let (key, name) =
            ((kernel.program.made_by, kernel.program.build.as_ref().map(|build| build.call)), &kernel.info.name);
        if let Some(known) = self.kernels.get(&key).and_then(|kernels| kernels.get(name)) {
            return known.clone();
        }
        let read = |recent: &[(ProgramKey, ParsedProgram, BuildOptions)]| {
            let mut of_program = recent.iter().filter(|it| it.0 == key);
            of_program.find_map(|(_, program, options)| KernelTypes::new(program, name, options))
        };
        let types = read(&self.recent).or_else(|| {
            let (unit, program) = TranslationUnit::defining(self.trace, kernel, self.edits, &self.device)?;
            self.recent.truncate(3);
            self.recent.insert(0, (key, program, unit.options));
            read(&self.recent)
        });
        let types = types.or_else(|| self.of_module(&kernel.program, name)).or_else(|| declared(kernel)).map(Arc::new);
        self.kernels.get_or_insert_mut(key, FxHashMap::default).insert(name.clone(), types.clone());
        types
    }

    /// The kernel's types from the SPIR-V module that defines it, through links and binaries.
    fn of_module(&self, program: &Program, kernel: &[u8]) -> Option<KernelTypes> {
        match &program.code {
            Code::Il(module) => {
                let options = program.build.as_ref().map(|build| BuildOptions::parse(&build.options));
                let module = SpirvModule::parse(&self.trace.read(module).ok()?)?;
                KernelTypes::of_module(&module, kernel, &options.unwrap_or_default())
            }
            Code::Binaries(_, Some(original)) => self.of_module(original, kernel),
            Code::Linked(inputs) => inputs.iter().find_map(|input| self.of_module(input, kernel)),
            _ => None,
        }
    }
}

/// For a binary, the recorded driver may still have named the parameters' types.
fn declared(kernel: &Kernel) -> Option<KernelTypes> {
    let params = kernel.info.params.iter().enumerate().map(|(index, param)| {
        let type_name = param.text(cl::CL_KERNEL_ARG_TYPE_NAME);
        let space = match param.number(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER)? as u32 {
            _ if type_name.starts_with(b"image") && kernel.may_write(index as u32) => "write_only",
            _ if !type_name.ends_with(b"*") => "",
            cl::CL_KERNEL_ARG_ADDRESS_LOCAL => "local",
            _ if kernel.may_write(index as u32) => "global",
            _ => "global const",
        };
        Some(format!("{space} {type_name} arg{index}"))
    });
    let text = format!("kernel void k({}) {{}}", params.collect::<Option<Vec<_>>>()?.join(", "));
    let options = BuildOptions::parse(&kernel.program.build.as_ref()?.options);
    let mut types = KernelTypes::new(&ParsedProgram::parse(text.as_bytes(), &options).ok()?, b"k", &options)?;
    types.behaviour = None;
    (!kernel.info.params.is_empty()).then_some(types)
}

/// The device on which a trace's work ran; the first, if there were several.
pub fn recorded_device(summary: &Summary) -> Option<&Device> {
    summary.used_devices.iter().find_map(|id| summary.device(*id))
}

/// A parameter's name, from the driver or else from the source.
pub fn parameter_name(kernel: &Kernel, index: u32, types: Option<&KernelTypes>) -> Option<Text> {
    let declared = || Some(Text(types?.signature.parameters.get(index as usize)?.name.clone()));
    kernel.param_name(index).or_else(declared).filter(|name| !name.is_empty())
}

/// "arg 1", with its name if it has one.
pub fn argument_label(index: u32, name: Option<&Text>) -> String {
    name.map_or_else(|| format!("arg {index}"), |name| format!("arg {index} `{name}`"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::{Fact, Info, KernelInfo, Key, ObjectId, Value, functions as f};

    #[test]
    fn a_kernel_without_source_may_write_its_write_only_image() {
        let image = |access: u32| {
            Info(vec![
                (cl::CL_KERNEL_ARG_TYPE_NAME, "image2d_t".into()),
                (cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER, cl::CL_KERNEL_ARG_ADDRESS_GLOBAL.to_le_bytes()[..].into()),
                (cl::CL_KERNEL_ARG_ACCESS_QUALIFIER, access.to_le_bytes()[..].into()),
            ])
        };
        let params = [cl::CL_KERNEL_ARG_ACCESS_READ_ONLY, cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY].map(image).into();
        let info = KernelInfo { id: ObjectId(2), params, ..KernelInfo::default() };
        let mut state = State::default();
        for (function, result) in [(&f::clCreateProgramWithIL, 1), (&f::clBuildProgram, 0), (&f::clCreateKernel, 2)] {
            let mut call = Call::synthetic(function, [(Key::program, Value::Object(ObjectId(1)))]);
            call.outcome.as_mut().unwrap().result = Value::Object(ObjectId(result));
            call.facts.push((CallIndex(0), Fact::Kernel(info.clone())));
            state.apply(&call);
        }
        let types = declared(state.kernel(info.id).unwrap()).unwrap();
        assert_eq!([types.may_write(0), types.may_write(1)], [false, true]);
    }
}
