//! Builds the kernels that stand in for the app's, in a worker that reruns commands with noise.

use super::macros::{MOST_READINGS, learn};
use super::noisy::StandIn;
use super::{Player, Stop};
use crate::driver::{Word, input};
use clreplay_format::functions as f;
use clreplay_format::{CallIndex, Kernel, Kind, ObjectId, Text};
use clreplay_source::{Noise, Options, Rewritten};
use rustc_hash::FxHashMap;

/// One of the app's programs, built as it is.
struct Program {
    handle: Word,
    kernels: FxHashMap<Text, Word>,
    /// Whether a kernel that was launched uses variables that outlast the launch.
    has_variables: bool,
}

#[derive(Default)]
pub(super) struct Builds {
    /// The kernels with noise, by their context, source and options.
    rewritten: FxHashMap<(ObjectId, Vec<u8>, Vec<u8>), Word>,
    /// By their context, and the calls that made and built them.
    originals: FxHashMap<(ObjectId, CallIndex, Option<CallIndex>), Program>,
    /// What the device's compiler defines beyond its extensions, as far as sources have asked.
    macros: String,
    /// How many ids the originals have taken, from the upper half of all.
    ids: u64,
}

impl Program {
    fn release(&self, player: &Player) {
        self.kernels.values().for_each(|kernel| player.release(Kind::Kernel, *kernel));
        player.release(Kind::Program, self.handle);
    }
}

impl Builds {
    pub fn release(&mut self, player: &Player) {
        self.rewritten.drain().for_each(|(_, kernel)| player.release(Kind::Kernel, kernel));
        self.originals.drain().for_each(|(_, program)| program.release(player));
    }

    /// Lets the next run start with each program's variables as they were at first.
    pub fn forget_variables(&mut self, player: &Player) {
        self.originals.extract_if(|_, program| program.has_variables).for_each(|(_, program)| program.release(player));
    }

    /// The kernel with noise, or why there is none.
    pub fn rewritten(&mut self, player: &mut Player, context: ObjectId, kernel: &Kernel, noise: &Noise) -> StandIn {
        let name = kernel.info.name.lossy();
        let unchanged =
            |why: &dyn std::fmt::Display| StandIn::Unchanged(format!("`{name}` cannot be rewritten: {why}"));
        let types = player.kernel_cache.of(kernel);
        let behaviour = types.as_ref().and_then(|types| types.behaviour.as_ref());
        if behaviour.is_some_and(|it| !it.floats && !it.atomics) {
            return StandIn::Exact;
        }
        if player.has_variables(kernel) {
            return unchanged(&"it shares variables with its program");
        }
        let Some(mut unit) = player.kernel_cache.unit(kernel) else {
            return StandIn::Unchanged(format!("the trace has no source for `{name}`"));
        };
        if noise.mixed_constants {
            unit.options = Options::parse(&[&unit.options.to_bytes()[..], b" -cl-single-precision-constant"].concat());
        }
        let mut log = String::new();
        for _ in 0..MOST_READINGS {
            unit = player.emulated_unit(kernel, &self.macros).unwrap_or(unit);
            let read = unit.read(&player.device, &self.macros).map_err(|error| error.to_string());
            let noisy = read.and_then(|program| {
                let noisy = program.with_noise(&kernel.info.name, &unit.options, noise).map_err(|it| it.to_string())?;
                Ok((noisy, program.signature(&kernel.info.name).map_or(0, |it| it.parameters.len() as u32)))
            });
            let (noisy, index) = match noisy {
                Ok((noisy, _)) if noisy.operations == 0 && !noisy.permutes => return StandIn::Exact,
                Ok(noisy) => noisy,
                Err(why) => return unchanged(&why),
            };
            log = match self.build(player, context, noisy.program) {
                Ok(handle) => return StandIn::Rewritten(handle, index),
                Err(log) => log,
            };
            if !learn(&mut self.macros, &log) {
                break;
            }
        }
        let error = log.lines().find(|line| line.to_lowercase().contains("error")).or(log.trim().lines().last());
        unchanged(&format_args!("it does not build with noise ({})", error.unwrap_or("no log").trim()))
    }

    /// The kernel, or the build's log.
    fn build(&mut self, player: &mut Player, context: ObjectId, program: Rewritten) -> Result<Word, String> {
        let terminated = |text: &[u8]| [text, b"\0"].concat();
        let key = (context, terminated(&program.text), terminated(&program.options.to_bytes()));
        if let Some(kernel) = self.rewritten.get(&key) {
            return Ok(*kernel);
        }
        let context = player.keep_context(context).map_err(|_| String::new())?;
        let (driver, name) = (&player.driver, terminated(&program.kernel));
        // SAFETY: the context is live and is for this device, and each string is terminated.
        let kernel = unsafe {
            let strings = [input(&key.1[..])];
            let program = driver.make(&f::clCreateProgramWithSource, &[context, 1, input(&strings), 0]);
            let program = program.map_err(|status| format!("error {status}"))?;
            let built = driver.run(&f::clBuildProgram, &[program, 0, 0, input(&key.2[..])]);
            let kernel = built.and_then(|()| driver.make(&f::clCreateKernel, &[program, input(&name[..])]));
            let kernel = kernel.map_err(|status| player.log(program).unwrap_or_else(|| format!("error {status}")));
            player.release(Kind::Program, program);
            kernel?
        };
        Ok(*self.rewritten.entry(key).or_insert(kernel))
    }

    /// The kernel as the app built it.
    pub fn original(&mut self, player: &mut Player, context: ObjectId, kernel: &Kernel) -> Result<Word, Stop> {
        let key = (context, kernel.program.made_by, kernel.program.build.as_ref().map(|build| build.call));
        if !self.originals.contains_key(&key) {
            player.keep_context(context)?;
            let id = ObjectId((1 << 63) + self.ids);
            let mut next = ObjectId(id.0 + 1);
            for call in kernel.program.calls_to_build(id, context, &player.state, &mut next) {
                let played = player.play(&call, false);
                player.apply(&call);
                played?;
            }
            self.ids = next.0 - (1 << 63);
            let handle = player.live.remove(&id).ok_or(Stop::Impossible("its program cannot be built".into()))?.handle;
            self.originals.insert(key, Program { handle, kernels: FxHashMap::default(), has_variables: false });
        }
        let program = self.originals.get_mut(&key).expect("it was just put there");
        program.has_variables |= player.has_variables(kernel);
        if !program.kernels.contains_key(&kernel.info.name) {
            let name = [&kernel.info.name[..], b"\0"].concat();
            // SAFETY: the program is live, and the name is terminated.
            let made = unsafe { player.driver.make(&f::clCreateKernel, &[program.handle, input(&name[..])]) }?;
            program.kernels.insert(kernel.info.name.clone(), made);
        }
        Ok(program.kernels[&kernel.info.name])
    }
}

impl Player<'_> {
    /// A context's handle, which from now on lasts as long as the worker.
    fn keep_context(&mut self, context: ObjectId) -> Result<Word, Stop> {
        self.kept_contexts.insert(context);
        self.handle(Some(Kind::Context), context)
    }
}
