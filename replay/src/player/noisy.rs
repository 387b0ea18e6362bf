//! Launches a kernel with noise in place of each of the app's.
//!
//! The app's programs are not built. Each kernel is rewritten and built when it is first launched, and is kept from
//! run to run.

use super::objects::{Extra, Live};
use super::{Played, Player, Stop};
use crate::driver::{Word, input};
use clreplay_compare::{Array, Basis, BufferType, Variation};
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, CallIndex, Device, Kernel, Key, Kind, ObjectId, Storage, Text, Value};
use clreplay_source::{Noise, Sampling};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

/// How many kernels are kept.
const MOST_KERNELS: usize = 1024;

/// A kernel of the app's: its context, the calls that made and built its program, and its name.
type Original = (ObjectId, CallIndex, Option<CallIndex>, Text);

/// What is launched for a kernel.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum StandIn {
    /// The kernel itself, in which nothing is left open.
    Exact,
    /// The kernel with noise, which takes the seeds at this index.
    Rewritten(Word, u32),
    /// The kernel itself with noise in its inputs, since it could not be rewritten for this reason.
    Unchanged(String),
}

#[derive(Default)]
pub(super) struct Noisy {
    variation: Variation,
    /// What holds for every kernel.
    noise: Noise,
    stand_ins: FxHashMap<(Original, Noise), StandIn>,
    /// The work-group size that a kernel with noise had to be built for, since it was too large for the usual one.
    group_sizes: FxHashMap<Original, [u64; 3]>,
    pub builds: super::noisy_builds::Builds,
    /// How the noise of this variation has got in so far.
    basis: Option<Basis>,
}

fn original(kernel: &Kernel, context: ObjectId) -> Original {
    (context, kernel.program.made_by, kernel.program.build.as_ref().map(|build| build.call), kernel.info.name.clone())
}

impl Player<'_> {
    /// From now on, launches have noise. What is left open depends on this device, the recorded one and `judged`.
    pub(crate) fn add_noise(&mut self, judged: &Device) {
        let devices = [&self.device, judged, clreplay_model::recorded_device(self.trace.summary()).unwrap_or(judged)];
        let keeps = |it: &&Device| it.info.number(cl::CL_DEVICE_SINGLE_FP_CONFIG).unwrap_or(0) & cl::CL_FP_DENORM != 0;
        let doubles = devices.map(|device| device.has_extension("cl_khr_fp64"));
        let mixed_constants = doubles.contains(&true) && doubles.contains(&false);
        let concurrent = self.device.info.number(cl::CL_DEVICE_TYPE).is_some_and(|it| it & cl::CL_DEVICE_TYPE_CPU == 0);
        let noise = Noise { flushes: !devices.iter().all(keeps), mixed_constants, concurrent, ..Noise::default() };
        self.noisy = Some(Box::new(Noisy { noise, ..Noisy::default() }));
    }

    /// Sets the noise of the next launches.
    pub(crate) fn vary(&mut self, variation: Variation) {
        if let Some(noisy) = &mut self.noisy {
            (noisy.variation, noisy.basis) = (variation, None);
        }
    }

    /// How those launches got their noise; `None` if it could have no effect on any.
    pub(crate) fn noise_basis(&self) -> Option<Basis> {
        self.noisy.as_ref()?.basis.clone()
    }

    /// Releases every object but the contexts, for which the kernels were built.
    pub(crate) fn start_again(&mut self) {
        _ = self.settle();
        let mut objects: Vec<_> = self.live.keys().copied().collect();
        objects.sort_by(|a, b| b.cmp(a));
        objects.into_iter().for_each(|id| self.lose(id));
        self.state = Default::default();
        self.with_noisy(|player, noisy| noisy.builds.forget_variables(player));
    }

    /// Inside `work`, calls are played as they are.
    fn with_noisy<T>(&mut self, work: impl FnOnce(&mut Self, &mut Noisy) -> T) -> Option<T> {
        let mut noisy = self.noisy.take()?;
        let result = work(self, &mut noisy);
        self.noisy = Some(noisy);
        Some(result)
    }

    /// Plays a call that noise makes a difference to.
    pub(super) fn play_noisy(&mut self, call: &Call, wait: bool) -> Option<Result<Played, Stop>> {
        use Action::{
            Build, CloneKernel, Compile, Link, MakeKernels, MakeProgram, Query, SetArg, SetExecInfo, Specialize,
        };
        self.noisy.as_ref()?;
        match call.function.action {
            Action::MakeContext if call.result().is_some_and(|id| self.has(id)) => Some(Ok(Played::Passed)),
            Action::Launch if call.is_launch() && !call.returned_error() => {
                self.with_noisy(|player, noisy| player.launch_noisy(noisy, call, wait))
            }
            MakeProgram
            | Build
            | Compile
            | Link
            | Specialize
            | MakeKernels
            | CloneKernel
            | SetArg
            | SetExecInfo
            | Query
            | Action::Launch => Some(Ok(Played::Passed)),
            _ => None,
        }
    }

    /// Builds what a launch that runs alone needs. It says whether the noise would have any effect on it.
    pub(crate) fn prepare_noisy(&mut self, launch: &Call) -> Result<bool, Stop> {
        let kernel = self.state.kernel_of(launch).cloned().ok_or_else(no_kernel)?;
        let mut memories = kernel.arguments().filter_map(|(_, argument)| self.state.memory(argument.object()?));
        if memories.any(|memory| memory.storage == Storage::Pipe) || self.has_variables(&kernel) {
            return Err(Stop::Impossible("the kernel keeps values from one launch to the next".into()));
        }
        let found = self.with_noisy(|player, noisy| player.stand_in(noisy, launch, &kernel));
        Ok(found.is_some_and(|(_, has_effect)| has_effect))
    }

    pub(super) fn has_variables(&mut self, kernel: &Kernel) -> bool {
        self.kernel_cache
            .of(kernel)
            .is_some_and(|types| types.behaviour.as_ref().is_some_and(|it| it.program_variables))
    }

    /// What to launch for a kernel, and whether the noise in hand has any effect on that.
    fn stand_in(&mut self, noisy: &mut Noisy, launch: &Call, kernel: &Kernel) -> (StandIn, bool) {
        let original = original(kernel, self.context_of(launch.handle(Kind::Kernel).unwrap_or_default()));
        let images = kernel.arguments().filter_map(|(at, it)| Some((at as usize, self.sampling(it.object()?)?)));
        let group_size = noisy.group_sizes.get(&original).copied();
        let noise = Noise { images: images.collect(), group_size, ..noisy.noise.clone() };
        if noisy.stand_ins.len() >= MOST_KERNELS {
            noisy.stand_ins.clear();
            noisy.builds.release(self);
        }
        let mut with = |near_zero| {
            let key = (original.clone(), Noise { near_zero, ..noise.clone() });
            let entry = noisy.stand_ins.entry(key);
            entry
                .or_insert_with_key(|(original, noise)| noisy.builds.rewritten(self, original.0, kernel, noise))
                .clone()
        };
        let usual = with(false);
        if !noisy.variation.near_zero || matches!(usual, StandIn::Unchanged(_)) {
            return (usual.clone(), usual != StandIn::Exact && !noisy.variation.near_zero);
        }
        match with(true) {
            wider @ StandIn::Rewritten(..) => (wider.clone(), wider != usual),
            _ => (usual, false),
        }
    }

    /// What matters of an object, if it is an image or a sampler.
    fn sampling(&self, id: ObjectId) -> Option<Sampling> {
        if let Some(shape) = self.state.memory(id).and_then(|memory| memory.image()) {
            let (half, srgb) =
                (shape.channel_type == cl::CL_HALF_FLOAT, (cl::CL_sRGB..=cl::CL_sBGRA).contains(&shape.channel_order));
            return Some(Sampling { levels: BufferType::image(&shape).levels(), srgb, half, ..Sampling::default() });
        }
        let sampler = self.handle(Some(Kind::Sampler), id).ok()?;
        // SAFETY: the sampler is live.
        let ask = |name| unsafe { self.driver.ask(&f::clGetSamplerInfo, &[sampler], name) };
        let linear = ask(cl::CL_SAMPLER_FILTER_MODE)? == cl::CL_FILTER_LINEAR.to_le_bytes();
        let normalised = ask(cl::CL_SAMPLER_NORMALIZED_COORDS)?.iter().any(|byte| *byte != 0);
        Some(Sampling { linear, normalised, ..Sampling::default() })
    }

    fn launch_noisy(&mut self, noisy: &mut Noisy, call: &Call, wait: bool) -> Result<Played, Stop> {
        let (kernel, id) = self.state.kernel_of(call).cloned().zip(call.handle(Kind::Kernel)).ok_or_else(no_kernel)?;
        let (context, (stand_in, has_effect)) = (self.context_of(id), self.stand_in(noisy, call, &kernel));
        let handle = match stand_in {
            StandIn::Rewritten(handle, _) => handle,
            _ => noisy.builds.original(self, context, &kernel)?,
        };
        self.live.insert(id, Live { handle, kind: Kind::Kernel, extra: Extra::None });
        let played = self.launch_stand_in(call, &kernel, &stand_in, noisy.variation, wait);
        self.live.remove(&id);
        match (&played, &stand_in) {
            // With noise a kernel needs more registers, so fewer work-items may fit a work-group.
            (Err(Stop::Unsupported(_)), StandIn::Rewritten(..)) => {
                let local = call.get(Key::local_work_size).numbers();
                let size = std::array::from_fn(|at| local.get(at).copied().unwrap_or(1));
                if noisy.group_sizes.insert(original(&kernel, context), size) != Some(size) {
                    return self.launch_noisy(noisy, call, wait);
                }
            }
            (_, StandIn::Unchanged(why)) if has_effect => noisy.basis = Some(Basis::Inputs(why.clone())),
            _ if has_effect => _ = noisy.basis.get_or_insert(Basis::Operations),
            _ => {}
        }
        played
    }

    fn launch_stand_in(
        &mut self,
        call: &Call,
        kernel: &Kernel,
        stand_in: &StandIn,
        variation: Variation,
        wait: bool,
    ) -> Result<Played, Stop> {
        let (id, seeds, types) =
            (call.handle(Kind::Kernel).unwrap_or_default(), variation.seeds(), self.kernel_cache.of(kernel));
        let perturbs = matches!(stand_in, StandIn::Unchanged(_)) && seeds.rounding != 0;
        for mut setting in kernel.setup(id) {
            if let Value::Bytes(bytes) = setting.get(Key::arg_value).clone()
                && perturbs
            {
                let subject =
                    BufferType::argument(types.as_deref(), setting.get(Key::arg_index).number() as usize, None);
                let mut bytes = bytes.0;
                Array { buffer_type: subject, offset: 0, len: bytes.len() }.perturb(&mut bytes, seeds.rounding, None);
                setting.put(Key::arg_value, Value::Bytes(Text(bytes)));
            }
            // An argument that cannot be set fails the launch, if the kernel needs it.
            _ = self.play(&setting, false);
        }
        if let &StandIn::Rewritten(handle, index) = stand_in {
            let argument = seeds.argument();
            // SAFETY: the kernel is live, and its parameter at this index is a `uint4`.
            unsafe { self.driver.run(&f::clSetKernelArg, &[handle, index.into(), 16, input(&argument)]) }?;
        }
        if perturbs { self.launch_perturbed(call, kernel, seeds.rounding) } else { self.play(call, wait) }
    }

    /// Launches a kernel with noise in the floats that it reads, and adds as much to those that it changes.
    fn launch_perturbed(&mut self, call: &Call, kernel: &Kernel, seed: u32) -> Result<Played, Stop> {
        let (types, mut inputs) = (self.kernel_cache.of(kernel), Vec::new());
        for access in self.state.accesses(call) {
            let image = self.state.memory(access.object).and_then(|memory| memory.image());
            let subject =
                BufferType::argument(types.as_deref(), access.arg.unwrap_or(u32::MAX) as usize, image.as_ref());
            let (span, mut original) = (access.layout.span(), Vec::new());
            self.peek(access.owner, span.clone(), &mut original)?;
            let (array, mut perturbed) =
                (Array { buffer_type: subject, offset: 0, len: original.len() }, original.clone());
            array.perturb(&mut perturbed, seed, None);
            self.poke(access.owner, span.start, &mut perturbed.clone())?;
            inputs.push((access.owner, span, array, original, perturbed));
        }
        let played = self.play(call, true)?;
        // Arguments may overlap, so the last change is undone first.
        for (owner, span, array, original, perturbed) in inputs.into_iter().rev() {
            let mut bytes = Vec::new();
            self.peek(owner, span.clone(), &mut bytes)?;
            array.unperturb(&mut bytes, &original, &perturbed);
            array.perturb(&mut bytes, !seed, Some(&original));
            self.poke(owner, span.start, &mut bytes)?;
        }
        Ok(played)
    }
}

fn no_kernel() -> Stop {
    Stop::Impossible("the trace does not hold its kernel".into())
}
