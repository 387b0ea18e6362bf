//! Launches a kernel with rounding noise in place of each of the app's.
//!
//! The app's programs are not built. Each kernel is rewritten and built when it is first launched, and is kept from
//! run to run.

use super::noise_kernels::{KernelVariant, NoiseKernels, ProgramOrigin, program_origin};
use super::objects::{Attachment, DriverObject};
use super::{PlayError, PlayOutcome, Player, Result};
use crate::driver::{Handle, input};
use clreplay_compare::{Array, Basis, BufferType, Variation};
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Detail, Device, Kernel, Key, Kind, ObjectId, Text, Value};
use clreplay_model::reasons::Unplayable;
use clreplay_model::recorded_device;
use clreplay_source::{Noise, Sampling};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// How many kernels are kept.
const MAX_KERNELS: usize = 1024;

/// One of the app's kernels: its program and its name.
type KernelOrigin = (ProgramOrigin, Text);

#[derive(Default)]
pub(super) struct NoiseState {
    variation: Variation,
    /// What holds for every kernel.
    noise: Noise,
    variants: FxHashMap<(KernelOrigin, Noise), KernelVariant>,
    /// The work-group size that a kernel with noise had to be built for, since it was too large for the usual one.
    group_sizes: FxHashMap<KernelOrigin, [u64; 3]>,
    kernels: NoiseKernels,
    /// How the noise of this variation has been added so far.
    basis: Option<Basis>,
}

impl Player<'_> {
    /// From now on, launches have noise. What may vary depends on this device, the recorded one and `verified`.
    pub(crate) fn add_noise(&mut self, verified: &Device) {
        let devices = [&self.target.device, verified, recorded_device(self.trace.summary()).unwrap_or(verified)];
        let keeps = |it: &&Device| it.info.number(cl::CL_DEVICE_SINGLE_FP_CONFIG).unwrap_or(0) & cl::CL_FP_DENORM != 0;
        let doubles = devices.map(|device| device.has_extension("cl_khr_fp64"));
        let mixed_constants = doubles.contains(&true) && doubles.contains(&false);
        let concurrent = devices[0].info.number(cl::CL_DEVICE_TYPE).is_some_and(|it| it & cl::CL_DEVICE_TYPE_CPU == 0);
        let noise = Noise { flushes: !devices.iter().all(keeps), mixed_constants, concurrent, ..Noise::default() };
        self.noise = Some(Box::new(NoiseState { noise, ..NoiseState::default() }));
    }

    /// Sets the noise of the next launches.
    pub(crate) fn set_variation(&mut self, variation: Variation) {
        if let Some(state) = &mut self.noise {
            (state.variation, state.basis) = (variation, None);
        }
    }

    /// How those launches got their noise; `None` if it could have no effect on any.
    pub(crate) fn noise_basis(&self) -> Option<Basis> {
        self.noise.as_ref()?.basis.clone()
    }

    /// Releases every object but the contexts, for which the kernels were built.
    pub(crate) fn reset(&mut self) {
        _ = self.finish_all();
        let mut objects: Vec<_> = self.objects.keys().copied().collect();
        objects.sort_by(|a, b| b.cmp(a));
        objects.into_iter().for_each(|id| self.release_object(id));
        self.state = Default::default();
        self.noise.iter_mut().for_each(|state| state.kernels.reset_variables());
    }

    /// Inside `work`, calls are played as they are.
    fn with_noise_state<T>(&mut self, work: impl FnOnce(&mut Self, &mut NoiseState) -> T) -> Option<T> {
        let mut state = self.noise.take()?;
        let result = work(self, &mut state);
        self.noise = Some(state);
        Some(result)
    }

    /// Plays a call that noise makes a difference to.
    pub(super) fn play_with_noise(&mut self, call: &Call, wait: bool) -> Option<Result<PlayOutcome>> {
        use Action::{
            CloneKernel, Launch, MakeContext, MakeKernels, MakeProgram, Query, SetArg, SetExecInfo, Specialize,
        };
        self.noise.as_ref()?;
        let is_skipped = match call.function.action {
            Launch if call.is_launch() && !call.returned_error() => {
                return self.with_noise_state(|player, state| player.launch_with_noise(state, call, wait));
            }
            MakeContext => call.result().is_some_and(|id| self.exists(id)),
            MakeProgram | Specialize | MakeKernels | CloneKernel | SetArg | SetExecInfo | Query | Launch => true,
            _ => call.is_build(),
        };
        is_skipped.then_some(Ok(PlayOutcome::Skipped))
    }

    /// Builds what a launch that runs alone needs. It says whether the noise would have any effect on it.
    pub(crate) fn prepare_noise(&mut self, launch: &Call) -> Result<bool> {
        let kernel = self.state.kernel_of(launch).cloned().ok_or(Unplayable::MissingKernel)?;
        if self.state.pipes(launch).next().is_some() || self.kernel_cache.has_variables(&kernel) {
            return Err(Unplayable::KernelKeepsState.into());
        }
        let found = self.with_noise_state(|player, state| player.variant(state, launch, &kernel));
        Ok(found.is_some_and(|(_, has_effect)| has_effect))
    }

    /// What to launch for a kernel, and whether the current variation has any effect on that.
    fn variant(&mut self, state: &mut NoiseState, launch: &Call, kernel: &Kernel) -> (KernelVariant, bool) {
        use KernelVariant::{Exact, NoisyInputs, Rewritten};
        let context = self.context_of(launch.handle(Kind::Kernel).unwrap_or_default());
        let origin = (program_origin(context, kernel), kernel.info.name.clone());
        let images = kernel.arguments().filter_map(|(at, it)| Some((at as usize, self.sampling(it.object()?)?)));
        let noise = Noise {
            images: images.collect(),
            group_size: state.group_sizes.get(&origin).copied(),
            ..state.noise.clone()
        };
        if state.variants.len() >= MAX_KERNELS {
            state.variants.clear();
            state.kernels.clear();
        }
        let mut with = |near_zero| {
            let entry = state.variants.entry((origin.clone(), Noise { near_zero, ..noise.clone() }));
            entry.or_insert_with_key(|(_, noise)| state.kernels.rewritten(self, context, kernel, noise)).clone()
        };
        match (with(false), state.variation.near_zero) {
            (Exact, false) => (Exact, false),
            (usual, false) => (usual, true),
            (usual @ NoisyInputs(_), true) => (usual, false),
            (usual, true) => match (usual, with(true)) {
                (Rewritten(usual, index), Rewritten(wider, _)) if Rc::ptr_eq(&usual, &wider) => {
                    (Rewritten(usual, index), false)
                }
                (_, wider @ Rewritten(..)) => (wider, true),
                (usual, _) => (usual, false),
            },
        }
    }

    /// What affects the rounding of reads through an object, if it is an image or a sampler.
    fn sampling(&self, id: ObjectId) -> Option<Sampling> {
        if let Some(shape) = self.state.memory(id).and_then(|memory| memory.image()) {
            let (half, srgb) =
                (shape.channel_type == cl::CL_HALF_FLOAT, (cl::CL_sRGB..=cl::CL_sBGRA).contains(&shape.channel_order));
            return Some(Sampling { levels: BufferType::image(&shape).levels(), srgb, half, ..Sampling::default() });
        }
        let info = |name| self.handle(Some(Kind::Sampler), id).ok()?.info(&f::clGetSamplerInfo, name);
        let linear = matches!(self.state.object(id)?.detail, Detail::LinearSampler);
        let normalised = info(cl::CL_SAMPLER_NORMALIZED_COORDS)?.iter().any(|byte| *byte != 0);
        Some(Sampling { linear, normalised, ..Sampling::default() })
    }

    fn launch_with_noise(&mut self, state: &mut NoiseState, call: &Call, wait: bool) -> Result<PlayOutcome> {
        let kernel = self.state.kernel_of(call).cloned();
        let (kernel, id) = kernel.zip(call.handle(Kind::Kernel)).ok_or(Unplayable::MissingKernel)?;
        let (context, (variant, has_effect)) = (self.context_of(id), self.variant(state, call, &kernel));
        let handle = match &variant {
            KernelVariant::Rewritten(handle, _) => handle,
            _ => state.kernels.original(self, context, &kernel)?,
        };
        self.objects.insert(id, DriverObject::new(Handle::clone(handle), Attachment::None));
        let outcome = self.launch_variant(call, &kernel, &variant, state.variation, wait);
        self.objects.remove(&id);
        match (&outcome, variant) {
            // With noise a kernel needs more registers, so fewer work-items may fit a work-group.
            (Err(PlayError::Unsupported(_)), KernelVariant::Rewritten(..)) => {
                let local = call.get(Key::local_work_size).numbers();
                let size = std::array::from_fn(|at| local.get(at).copied().unwrap_or(1));
                let origin = (program_origin(context, &kernel), kernel.info.name.clone());
                if state.group_sizes.insert(origin, size) != Some(size) {
                    return self.launch_with_noise(state, call, wait);
                }
            }
            (_, KernelVariant::NoisyInputs(why)) if has_effect => state.basis = Some(Basis::Inputs(why)),
            _ if has_effect => _ = state.basis.get_or_insert(Basis::Operations),
            _ => {}
        }
        outcome
    }

    fn launch_variant(
        &mut self,
        call: &Call,
        kernel: &Kernel,
        variant: &KernelVariant,
        variation: Variation,
        wait: bool,
    ) -> Result<PlayOutcome> {
        let (seeds, types) = (variation.seeds(), self.kernel_cache.of(kernel));
        let perturbs = matches!(variant, KernelVariant::NoisyInputs(_)) && seeds.rounding != 0;
        for mut setting in kernel.setup(call.handle(Kind::Kernel).unwrap_or_default()) {
            if perturbs && let Value::Bytes(Text(mut bytes)) = setting.get(Key::arg_value).clone() {
                let buffer_type =
                    BufferType::argument(types.as_deref(), setting.get(Key::arg_index).number() as usize, None);
                Array { buffer_type, offset: 0, len: bytes.len() }.perturb(&mut bytes, seeds.rounding, None);
                setting.put(Key::arg_value, Value::Bytes(Text(bytes)));
            }
            // An argument that cannot be set fails the launch, if the kernel needs it.
            _ = self.play(&setting, false);
        }
        if let KernelVariant::Rewritten(handle, index) = variant {
            let argument = seeds.argument();
            // SAFETY: the kernel is valid, and its parameter at this index is a `uint4`.
            unsafe { self.driver.run(&f::clSetKernelArg, &[handle.word(), (*index).into(), 16, input(&argument)]) }?;
        }
        if perturbs { self.launch_perturbed(call, kernel, seeds.rounding) } else { self.play(call, wait) }
    }

    /// Launches a kernel with noise in the floats that it reads, and adds as much to those that it changes.
    fn launch_perturbed(&mut self, call: &Call, kernel: &Kernel, seed: u32) -> Result<PlayOutcome> {
        let (types, mut inputs) = (self.kernel_cache.of(kernel), Vec::new());
        for access in self.state.accesses(call) {
            let image = self.state.memory(access.object).and_then(|memory| memory.image());
            let buffer_type =
                BufferType::argument(types.as_deref(), access.arg.unwrap_or(u32::MAX) as usize, image.as_ref());
            let (span, mut original) = (access.layout.span(), Vec::new());
            self.read(access.owner, span.clone(), &mut original)?;
            let (array, mut perturbed) = (Array { buffer_type, offset: 0, len: original.len() }, original.clone());
            array.perturb(&mut perturbed, seed, None);
            self.write(access.owner, span.start, &mut perturbed.clone())?;
            inputs.push((access.owner, span, array, original, perturbed));
        }
        let outcome = self.play(call, true)?;
        // Arguments may overlap, so the last change is undone first.
        for (owner, span, array, original, perturbed) in inputs.into_iter().rev() {
            let mut bytes = Vec::new();
            self.read(owner, span.clone(), &mut bytes)?;
            array.unperturb(&mut bytes, &original, &perturbed);
            array.perturb(&mut bytes, !seed, Some(&original));
            self.write(owner, span.start, &mut bytes)?;
        }
        Ok(outcome)
    }
}
