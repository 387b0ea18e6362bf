//! Builds the kernels that replace the app's, in a worker that reruns commands with noise.

use super::build::build_log;
use super::simplified_builds::{MAX_BUILD_ATTEMPTS, add_macros_from_log};
use super::{Player, Result};
use crate::driver::{Handle, input};
use clreplay_format::functions as f;
use clreplay_format::{CallIndex, Kernel, Kind, ObjectId, Text};
use clreplay_model::reasons::Unplayable;
use clreplay_source::{BuildOptions, Noise, Rewritten};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

/// One of the app's programs: its context, and the calls that created and built it.
pub(super) type ProgramOrigin = (ObjectId, CallIndex, Option<CallIndex>);

pub(super) fn program_origin(context: ObjectId, kernel: &Kernel) -> ProgramOrigin {
    (context, kernel.program.made_by, kernel.program.build.as_ref().map(|build| build.call))
}

/// What is launched for one of the app's kernels.
#[derive(Clone)]
pub(super) enum KernelVariant {
    /// The kernel itself, whose results OpenCL defines exactly.
    Exact,
    /// The kernel with noise, which takes the seeds at this index.
    Rewritten(Rc<Handle>, u32),
    /// The kernel itself with noise in its inputs, since it could not be rewritten for this reason.
    NoisyInputs(String),
}

/// One of the app's programs, built as it is.
struct OriginalProgram {
    kernels: FxHashMap<Text, Handle>,
    handle: Handle,
    /// Whether a kernel that was launched uses variables that outlast the launch.
    has_variables: bool,
}

#[derive(Default)]
pub(super) struct NoiseKernels {
    /// The kernels with noise, by their context, source and options.
    rewritten: FxHashMap<(ObjectId, Vec<u8>, Vec<u8>), Rc<Handle>>,
    originals: FxHashMap<ProgramOrigin, OriginalProgram>,
    /// What the device's compiler defines beyond its extensions, as far as sources have asked.
    macros: String,
    /// How many ids the originals have taken, from the upper half of all.
    ids: u64,
}

impl NoiseKernels {
    pub fn clear(&mut self) {
        self.rewritten.clear();
        self.originals.clear();
    }

    /// Lets the next run start with each program's variables as they were at first.
    pub fn reset_variables(&mut self) {
        self.originals.retain(|_, program| !program.has_variables);
    }

    /// The kernel with noise, or why there is none.
    pub fn rewritten(
        &mut self,
        player: &mut Player,
        context: ObjectId,
        kernel: &Kernel,
        noise: &Noise,
    ) -> KernelVariant {
        let name = clreplay_model::readable_kernel_name(&kernel.info.name.lossy()).into_owned();
        let not_rewritten = |why: &str| KernelVariant::NoisyInputs(format!("`{name}` cannot be rewritten: {why}"));
        let types = player.kernel_cache.of(kernel);
        match types.as_ref().and_then(|types| types.behaviour.as_ref()) {
            Some(it) if !it.floats && !it.atomics => return KernelVariant::Exact,
            Some(it) if it.program_variables => return not_rewritten("it uses program-scope variables"),
            _ => {}
        }
        let Some(mut unit) = player.kernel_cache.unit(kernel) else {
            return KernelVariant::NoisyInputs(format!("the trace has no source for `{name}`"));
        };
        if noise.mixed_constants {
            unit.options =
                BuildOptions::parse(&[&unit.options.to_bytes()[..], b" -cl-single-precision-constant"].concat());
        }
        let mut log = String::new();
        for _ in 0..MAX_BUILD_ATTEMPTS {
            unit = player.kernel_without_double(kernel, &self.macros).unwrap_or(unit);
            let parsed = unit.read(&player.target.device, &self.macros).map_err(|error| error.to_string());
            let noisy = parsed.and_then(|program| {
                let noisy = program.with_noise(&kernel.info.name, &unit.options, noise).map_err(|it| it.to_string())?;
                Ok((noisy, program.signature(&kernel.info.name).map_or(0, |it| it.parameters.len() as u32)))
            });
            log = match noisy {
                Ok((noisy, _)) if noisy.operations == 0 && !noisy.permutes => return KernelVariant::Exact,
                Ok((noisy, index)) => match self.build(player, context, noisy.program) {
                    Ok(handle) => return KernelVariant::Rewritten(handle, index),
                    Err(log) => log,
                },
                Err(why) => return not_rewritten(&why),
            };
            if !add_macros_from_log(&mut self.macros, &log) {
                break;
            }
        }
        let error = log.lines().find(|line| line.to_lowercase().contains("error")).or(log.trim().lines().last());
        not_rewritten(&format!("it does not build with noise ({})", error.unwrap_or("no log").trim()))
    }

    /// The kernel, or the build's log.
    fn build(&mut self, player: &mut Player, context: ObjectId, source: Rewritten) -> Result<Rc<Handle>, String> {
        let key = (context, source.text, [&source.options.to_bytes()[..], b"\0"].concat());
        if let Some(kernel) = self.rewritten.get(&key) {
            return Ok(kernel.clone());
        }
        player.kept_contexts.insert(context);
        let context = player.handle(Some(Kind::Context), context).map_err(|_| String::new())?;
        let program = context.create_program(&key.1).map_err(|status| format!("error {status}"))?;
        // SAFETY: the program is valid, and the options are terminated.
        let built = unsafe { player.driver.run(&f::clBuildProgram, &[program.word(), 0, 0, input(&key.2[..])]) };
        let kernel = built.and_then(|()| program.create_kernel(&source.kernel));
        let kernel = kernel.map_err(|status| build_log(&program).unwrap_or_else(|| format!("error {status}")))?;
        Ok(self.rewritten.entry(key).or_insert(Rc::new(kernel)).clone())
    }

    /// The kernel as the app built it.
    pub fn original(&mut self, player: &mut Player, context: ObjectId, kernel: &Kernel) -> Result<&Handle> {
        let program = match self.originals.entry(program_origin(context, kernel)) {
            Entry::Occupied(built) => built.into_mut(),
            Entry::Vacant(missing) => {
                player.kept_contexts.insert(context);
                let id = ObjectId((1 << 63) + self.ids);
                let mut next = ObjectId(id.0 + 1);
                for call in kernel.program.calls_to_build(id, context, &player.state, &mut next) {
                    let outcome = player.play(&call, false);
                    player.apply(&call);
                    outcome?;
                }
                self.ids = next.0 - (1 << 63);
                let handle = player.objects.remove(&id).ok_or(Unplayable::ProgramNotBuilt)?.handle;
                missing.insert(OriginalProgram { handle, kernels: FxHashMap::default(), has_variables: false })
            }
        };
        program.has_variables |= player.kernel_cache.has_variables(kernel);
        Ok(match program.kernels.entry(kernel.info.name.clone()) {
            Entry::Occupied(created) => created.into_mut(),
            Entry::Vacant(missing) => missing.insert(program.handle.create_kernel(&kernel.info.name)?),
        })
    }
}
