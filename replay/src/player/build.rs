//! Plays builds, compiles and links.

use super::objects::{Extra, Live};
use super::{Failure, Played, Player, Stop};
use crate::driver::{Word, input};
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Key, Kind, ObjectId, Storage, Text, Value};
use clreplay_model::TranslationUnit;
use clreplay_source::{OptionKind, Options};
use opencl_sys as cl;

/// The statuses that say that the compiler ran, and found fault.
pub(super) const REJECTED: [i32; 3] =
    [cl::CL_BUILD_PROGRAM_FAILURE, cl::CL_COMPILE_PROGRAM_FAILURE, cl::CL_LINK_PROGRAM_FAILURE];

fn had_bad_options(call: &Call) -> bool {
    [cl::CL_INVALID_BUILD_OPTIONS, cl::CL_INVALID_COMPILER_OPTIONS].contains(&call.status().unwrap_or_default().0)
}

impl Player<'_> {
    /// The text that a build or compile gives the compiler.
    pub(crate) fn unit_of(&self, call: &Call) -> Result<Option<TranslationUnit>, Stop> {
        let program = call.handle(Kind::Program).and_then(|id| self.state.program(id));
        let Some((program, build)) = program.zip(self.state.new_build(call)) else { return Ok(None) };
        Ok(TranslationUnit::new(self.trace, program, &build, self.settings)?)
    }

    pub(super) fn build(&mut self, call: &Call) -> Result<Played, Stop> {
        let status = call.status().unwrap_or_default().0;
        if status != cl::CL_SUCCESS && !had_bad_options(call) && !REJECTED.contains(&status) {
            return self.issue(call, self.nowhere, false).map(|_| Played::Accepted);
        }
        self.build_unit(call, self.unit_of(call)?)
    }

    /// Makes a build, compile or link, with this text for a program that has a source.
    pub(super) fn build_unit(&mut self, call: &Call, unit: Option<TranslationUnit>) -> Result<Played, Stop> {
        let (id, had_bad_options) = (call.handle(Kind::Program), had_bad_options(call));
        let recorded = Options::parse(call.get(Key::options).bytes());
        let mut options = unit.as_ref().map_or_else(|| recorded.clone(), |unit| unit.options.clone());
        self.drop_foreign(&mut options, &recorded);
        let mut call = call.clone();
        if options != recorded && !had_bad_options {
            call.put(Key::options, Value::Bytes(Text(options.to_bytes())));
        }
        if let Some((unit, id)) = unit.as_ref().zip(id) {
            if !unit.is_original {
                self.replace_source(id, &unit.text)?;
                [Key::num_input_headers, Key::input_headers, Key::header_include_names]
                    .into_iter()
                    .for_each(|name| call.put(name, Value::Null));
            }
            if unit.text.windows(6).any(|word| word == b"printf") {
                self.set_extra(Some(id), Extra::Prints);
            }
        }
        match self.issue(&call, self.nowhere, false) {
            Err(Stop::Failed(Failure { status, .. })) => {
                let built = if call.function.action == Action::Link { call.result() } else { id };
                let log = built.and_then(|id| self.live.get(&id)).and_then(|program| self.log(program.handle));
                let source = unit.zip(log.as_ref()).and_then(|(unit, log)| unit.first_error(log));
                Err(Stop::Failed(Failure { status, log, source }))
            }
            issued => issued.map(|_| Played::Accepted),
        }
    }

    /// Whether a launch can leave something that no snapshot holds: in a pipe, or in its program's variables.
    pub(crate) fn keeps_state(&self, launch: &Call) -> bool {
        let Some(kernel) = self.state.kernel_of(launch) else { return false };
        let mut memories = kernel.arguments().filter_map(|(_, argument)| self.state.memory(argument.object()?));
        let has_variables = |program: &Live| {
            let (subject, name) =
                ([program.handle, self.driver.device], cl::CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE);
            // SAFETY: the program is live.
            unsafe { self.driver.ask(&f::clGetProgramBuildInfo, &subject, name) }
                .is_some_and(|size| size.iter().any(|byte| *byte != 0))
        };
        memories.any(|memory| memory.storage == Storage::Pipe)
            || (self.limit(cl::CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE) > 0
                && self.live.get(&kernel.program_id).is_some_and(has_variables))
    }

    /// Options that tune one vendor's compiler mean nothing to another's, which rejects them.
    fn drop_foreign(&mut self, options: &mut Options, recorded: &Options) {
        let platform = clreplay_model::recorded_device(self.trace.summary()).map(|device| device.platform_name());
        if platform == Some(self.device.platform_name()) {
            return;
        }
        options.retain(|option| {
            let is_foreign = matches!(option.kind, OptionKind::Vendor(_)) && recorded.iter().any(|own| own == option);
            if is_foreign {
                self.adapted
                    .push(format!("the vendor's build option {} is left out", Text::from(&option.text[..]).lossy()));
            }
            !is_foreign
        });
    }

    /// A program's source is fixed when it is made, but only its build tells which files it includes.
    fn replace_source(&mut self, id: ObjectId, text: &[u8]) -> Result<(), Stop> {
        let (old, context) =
            (self.handle(Some(Kind::Program), id)?, self.state.object(id).map(|program| program.context));
        let context = self.handle(Some(Kind::Context), context.unwrap_or_default())?;
        let text = [text, b"\0"].concat();
        // SAFETY: the context is live, and the list holds one terminated string.
        let new =
            unsafe { self.driver.make(&f::clCreateProgramWithSource, &[context, 1, input(&input(&text[..])), 0]) }?;
        self.live.entry(id).and_modify(|program| program.handle = new);
        self.release(Kind::Program, old);
        Ok(())
    }

    pub(super) fn log(&self, program: Word) -> Option<String> {
        // SAFETY: the program is live.
        let log = unsafe {
            self.driver.ask(&f::clGetProgramBuildInfo, &[program, self.driver.device], cl::CL_PROGRAM_BUILD_LOG)
        }?;
        Some(Text::until_zero(&log).lossy().trim().to_owned()).filter(|log| !log.is_empty())
    }
}
