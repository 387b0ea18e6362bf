//! Plays builds, compiles and links.

use super::build_options::INVALID_OPTIONS;
use super::objects::Attachment;
use super::{DriverError, PlayError, Player, Result};
use crate::driver::Handle;
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Key, Kind, ObjectId, Text, Value};
use clreplay_model::{TranslationUnit, portability};
use clreplay_source::BuildOptions;
use opencl_sys as cl;

/// The statuses that mean that the compiler ran, and reported errors.
pub(super) const COMPILER_ERRORS: [i32; 3] =
    [cl::CL_BUILD_PROGRAM_FAILURE, cl::CL_COMPILE_PROGRAM_FAILURE, cl::CL_LINK_PROGRAM_FAILURE];

fn had_bad_options(call: &Call) -> bool {
    INVALID_OPTIONS.contains(&call.status().unwrap_or_default().0)
}

pub(super) fn build_log(program: &Handle) -> Option<String> {
    let log = program.info(&f::clGetProgramBuildInfo, cl::CL_PROGRAM_BUILD_LOG)?;
    Some(Text::until_zero(&log).lossy().trim().to_owned()).filter(|log| !log.is_empty())
}

impl Player<'_> {
    pub(super) fn build(&mut self, call: &Call) -> Result<()> {
        let status = call.status().unwrap_or_default().0;
        if status != cl::CL_SUCCESS && !had_bad_options(call) && !COMPILER_ERRORS.contains(&status) {
            return self.submit(call, false);
        }
        self.build_unit(call, TranslationUnit::of_call(self.trace, call, &self.state, self.settings)?)
    }

    /// Makes a build, compile or link, with this text for a program that has a source.
    pub(super) fn build_unit(&mut self, call: &Call, unit: Option<TranslationUnit>) -> Result<()> {
        let foreign = unit.as_ref().filter(|_| !self.target.is_recorded && call.failure().is_none());
        if let Some(feature) = foreign.and_then(|unit| portability::foreign_assembly(unit, &self.target.device)) {
            return Err(feature.into());
        }
        let adaptations = self.adaptations.len();
        match self.submit_build(call, unit.clone()) {
            Err(PlayError::Failed(error)) if self.finds_refused_option(call, error.status) => {
                self.adaptations.truncate(adaptations);
                // Some drivers cannot build a program again after a failure.
                self.submit_build(call, unit.map(|unit| TranslationUnit { is_original: false, ..unit }))
            }
            built => built,
        }
    }

    fn submit_build(&mut self, call: &Call, mut unit: Option<TranslationUnit>) -> Result<()> {
        let (id, mut call) = (call.handle(Kind::Program), call.clone());
        let recorded = BuildOptions::parse(call.get(Key::options).bytes());
        let unwanted = if had_bad_options(&call) { Vec::new() } else { self.unwanted_options(&call) };
        if let Some(unit) = &mut unit {
            portability::undefine_in_source(unit, |option| unwanted.contains(option), &mut self.adaptations);
        }
        let mut options = unit.as_ref().map_or_else(|| recorded.clone(), |unit| unit.options.clone());
        portability::drop_options(&mut options, |option| unwanted.contains(option), &mut self.adaptations);
        if options != recorded && !had_bad_options(&call) {
            call.put(Key::options, Value::Bytes(Text(options.to_bytes())));
        }
        if let Some((unit, id)) = unit.as_ref().zip(id) {
            if !unit.is_original {
                self.replace_source(id, &unit.text)?;
                portability::drop_headers(&mut call);
            }
            if unit.text.windows(6).any(|word| word == b"printf") {
                self.attach(Some(id), Attachment::Prints);
            }
        }
        self.submit(&call, false).map_err(|error| {
            let PlayError::Failed(DriverError { status, .. }) = error else { return error };
            let built = if call.function.action == Action::Link { call.result() } else { id };
            let log = built.and_then(|id| build_log(&self.objects.get(&id)?.handle));
            let source = unit.zip(log.as_ref()).and_then(|(unit, log)| unit.first_error(log));
            PlayError::Failed(DriverError { status, log, source })
        })
    }

    pub(crate) fn keeps_own_rounding(&self) -> bool {
        self.keeps_own_rounding
    }

    /// Whether a launch can leave something that no snapshot holds: in a pipe, or in its program's variables.
    pub(crate) fn keeps_state(&self, launch: &Call) -> bool {
        let Some(kernel) = self.state.kernel_of(launch) else { return false };
        let size_of_variables = || {
            let program = &self.objects.get(&kernel.program_id)?.handle;
            program.info(&f::clGetProgramBuildInfo, cl::CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE)
        };
        self.state.pipes(launch).next().is_some()
            || (self.target.limit(cl::CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE) > 0
                && size_of_variables().is_some_and(|size| size.iter().any(|byte| *byte != 0)))
    }

    /// A program's source is fixed when it is created, but only its build tells which files it includes.
    fn replace_source(&mut self, id: ObjectId, text: &[u8]) -> Result<()> {
        self.handle(Some(Kind::Program), id)?;
        let program = self.handle(Some(Kind::Context), self.context_of(id))?.create_program(text)?;
        self.objects.entry(id).and_modify(|object| object.handle = program);
        Ok(())
    }
}
