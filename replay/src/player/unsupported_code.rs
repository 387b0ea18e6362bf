//! Finds what the device lacks for a program or a kernel: a built-in function, a feature of the language, or room for
//! its constants.

use super::build::COMPILER_ERRORS;
use super::{DriverError, Player};
use crate::driver::output;
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, CallIndex, Kernel, Key, Kind, Program, Text};
use clreplay_model::limits::{self, KernelResources};
use clreplay_model::portability::{self, FailedBuild};
use clreplay_model::reasons::MissingFeature;
use clreplay_model::{Reason, TranslationUnit, argument_label, parameter_name, recorded_device};
use clreplay_source::{AddressSpace, BuildOptions, ParameterKind, ParsedProgram, Signature};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

/// The kernels that cannot be compared on this device, by the calls that created and built their program.
pub(super) type UnsupportedKernels = FxHashMap<(CallIndex, Option<CallIndex>), Vec<(Text, MissingFeature)>>;

/// The indexes of a kernel's parameters that point to constant memory.
fn constant_parameters(signature: &Signature) -> impl Iterator<Item = u32> {
    let kinds = (0..).zip(&signature.parameters);
    kinds.filter(|(_, it)| it.kind == ParameterKind::Pointer(AddressSpace::Constant)).map(|(index, _)| index)
}

impl Player<'_> {
    /// What the device lacks for the kernel that a call launches or gives an argument, though its program was built.
    pub(super) fn missing_for_kernel(&mut self, call: &Call) -> Option<MissingFeature> {
        let kernel = self.state.kernel_of(call).filter(|_| !self.target.is_recorded && call.failure().is_none())?;
        let key = (kernel.program.made_by, kernel.program.build.as_ref().map(|build| build.call));
        if !self.unsupported_kernels.contains_key(&key) {
            let (units, recorded) = (self.units(&kernel.program), recorded_device(self.trace.summary())?);
            let of_unit = |unit| portability::unsupported_kernels(unit, &self.target.device, recorded);
            let kernels = units.iter().flat_map(of_unit).collect();
            self.unsupported_kernels.insert(key, kernels);
        }
        self.unsupported_kernels[&key].iter().find(|(name, _)| *name == kernel.info.name).map(|it| it.1.clone())
    }

    /// What the device lacks, if a driver that links a kernel only when it is created or launched has failed to.
    pub(super) fn missing_for_late_link(&self, call: &Call, error: &DriverError) -> Option<MissingFeature> {
        if !COMPILER_ERRORS.contains(&error.status.0) && error.status.0 != cl::CL_INVALID_PROGRAM_EXECUTABLE {
            return None;
        }
        let (program, name) = match self.state.kernel_of(call) {
            Some(kernel) => (&kernel.program, &kernel.info.name[..]),
            None => (self.state.program(call.handle(Kind::Program)?)?, call.get(Key::kernel_name).bytes()),
        };
        let (device, recorded) = (&self.target.device, recorded_device(self.trace.summary())?);
        self.units(program).iter().find_map(|unit| portability::missing_built_in(unit, name, device, recorded))
    }

    /// The sources that went into a program.
    fn units(&self, program: &Program) -> Vec<TranslationUnit> {
        let unit = |it: &Program| TranslationUnit::new(self.trace, it, it.build.as_ref()?, self.settings).ok()?;
        program.sources().into_iter().filter_map(unit).collect()
    }

    /// What the device lacks, if that is why a build, compile or link has failed.
    pub(super) fn missing_for_build(&self, call: &Call, error: &DriverError) -> Option<Reason> {
        // A rewritten kernel fails like this on purpose, and its log is needed to rewrite it again.
        if error.log.as_ref().is_some_and(|log| !clreplay_source::macros_in_log(log).is_empty()) {
            return None;
        }
        let units = match call.function.action {
            Action::Link => self.units(&self.state.new_program(call)),
            _ => Vec::from_iter(TranslationUnit::of_call(self.trace, call, &self.state, self.settings).ok()?),
        };
        let (device, options) = (&self.target.device, &BuildOptions::parse(call.get(Key::options).bytes()));
        let programs: Vec<_> = units.iter().filter_map(|unit| unit.read(device, "").ok()).collect();
        let mentions = &|name: &str| {
            let has_name = |word: &[u8]| word.strip_prefix(b"\"").unwrap_or(word).starts_with(name.as_bytes());
            // A source may hold the name under a macro that only the compiler knows to be defined.
            programs.is_empty()
                || programs.iter().any(|program| program.tokens().any(|(word, _)| has_name(word)))
                || units.iter().any(|unit| unit.text.windows(name.len().max(1)).any(has_name))
        };
        let recorded = recorded_device(self.trace.summary())?;
        let calls_undefined = &|name: &str| {
            let as_recorded: Result<Vec<_>, _> = units.iter().map(|unit| unit.read(recorded, "")).collect();
            match as_recorded {
                Ok(all) if !all.is_empty() => ParsedProgram::calls_undefined(&all, name.as_bytes()),
                _ => mentions(name),
            }
        };
        let build = FailedBuild { device, recorded, options, mentions, calls_undefined };
        // The recorded driver built this, whatever it claims. So what it does not claim explains no failure now.
        let may_be_cause = || !self.target.is_recorded || self.refuses_standard_option(call);
        if let Some(feature) = build.missing_for_options().filter(|_| may_be_cause()) {
            return Some(feature.into());
        }
        let log = error.log.as_deref().unwrap_or_default();
        let in_log = COMPILER_ERRORS.contains(&error.status.0).then(|| build.missing_in_log(log)).flatten();
        let assembly = || units.iter().find_map(|unit| portability::foreign_assembly(unit, device));
        let size = || programs.iter().find_map(|program| self.missing_sub_group_size(program));
        let is_about = |parts: &[&str]| parts.iter().any(|part| log.to_lowercase().contains(part));
        let feature = in_log
            .or_else(|| is_about(&["asm", "instruction"]).then(assembly).flatten())
            .or_else(|| is_about(&["sub_group", "subgroup", "sub-group", "sub group", "simd"]).then(size).flatten())
            .or_else(|| self.is_left_without_cxx(options).then_some(MissingFeature::Cxx));
        let is_about_constants = is_about(&["constant"]) || error.status.0 == cl::CL_OUT_OF_RESOURCES;
        let constants =
            || programs.iter().filter(|_| is_about_constants).find_map(|it| self.exceeded_by_program(call, it));
        feature.map(Reason::from).or_else(constants)
    }

    /// Whether the app asked for AMD's C++ kernel language with an option that this compiler does not get.
    fn is_left_without_cxx(&self, options: &BuildOptions) -> bool {
        let is_cxx = |text: &[u8]| text.starts_with(b"-x") && text.ends_with(b"clc++");
        options.iter().any(|option| is_cxx(&option.text) && self.is_left_out(option))
    }

    fn missing_sub_group_size(&self, program: &ParsedProgram) -> Option<MissingFeature> {
        let (mut offered, name) = ([0u64; 64], cl::CL_DEVICE_SUB_GROUP_SIZES_INTEL.into());
        if self.target.device.has_extension("cl_intel_required_subgroup_size") {
            let words = [self.driver.device(), name, size_of_val(&offered) as u64, output(&mut offered)];
            // SAFETY: the device is valid, and the answer has the size given.
            unsafe { self.driver.run(&f::clGetDeviceInfo, &words) }.ok()?;
        }
        let wanted = program.requirements(&program.kernels()).sub_group_sizes;
        wanted.into_iter().find(|size| !offered.contains(size)).map(MissingFeature::SubGroupSize)
    }

    /// A limit on constant memory that one of a program's kernels exceeds, whatever its arguments.
    fn exceeded_by_program(&self, call: &Call, program: &ParsedProgram) -> Option<Reason> {
        program.kernels().into_iter().find_map(|kernel| {
            let variables = program.requirements(&[kernel]).constants;
            // Compilers put a kernel's variables in one buffer.
            let names = variables.iter().map(|(name, _)| format!("`{name}`")).take(3).collect::<Vec<_>>().join(", ");
            let size = variables.iter().fold(0u64, |sum, (_, size)| sum.saturating_add(*size));
            let arguments =
                constant_parameters(&program.signature(kernel)?).map(|_| (String::new(), 0)).collect::<Vec<_>>();
            self.exceeded_by_constants(
                call,
                arguments.into_iter().chain((size > 0).then(|| (format!("data ({names})"), size))).collect(),
            )
        })
    }

    /// The same for the buffers that a launch gives its kernel, or for the one that a call sets.
    pub(super) fn exceeded_by_arguments(&mut self, call: &Call) -> Option<Reason> {
        let kernel = self.state.kernel_of(call)?;
        let types = self.kernel_cache.of(kernel)?;
        let object_at = |kernel: &Kernel, index: u32| match call.function.action {
            Action::SetArg => {
                call.get(Key::arg_value).object().filter(|_| call.get(Key::arg_index).number() == u64::from(index))
            }
            _ => kernel.arguments().find(|(at, _)| *at == index)?.1.object(),
        };
        let buffers = constant_parameters(&types.signature).map(|index| {
            let size = object_at(kernel, index).and_then(|id| self.state.memory(id)).map_or(0, |memory| memory.size());
            (argument_label(index, parameter_name(kernel, index, Some(&types)).as_ref()), size)
        });
        self.exceeded_by_constants(call, buffers.collect())
    }

    /// The same for a kernel that cannot be created.
    pub(super) fn exceeded_by_new_kernel(&self, call: &Call) -> Option<Reason> {
        let units = self.units(self.state.program(call.handle(Kind::Program)?)?);
        units.iter().find_map(|unit| self.exceeded_by_program(call, &unit.read(&self.target.device, "").ok()?))
    }

    /// A limit that the recorded driver stated too, and did not enforce, does not explain why it fails now.
    fn exceeded_by_constants(&self, call: &Call, constant_buffers: Vec<(String, u64)>) -> Option<Reason> {
        let kernel = KernelResources { constant_buffers, ..KernelResources::default() };
        let recorded = recorded_device(self.trace.summary()).filter(|_| self.target.is_recorded);
        let unenforced = recorded.map(|device| limits::exceeded(call, device, &kernel)).unwrap_or_default();
        let mut exceeded = limits::exceeded(call, &self.target.device, &kernel).into_iter();
        exceeded.find(|limit| limit.is_of_constants() && !unenforced.contains(limit)).map(Reason::from)
    }
}
