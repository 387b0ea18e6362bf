//! Follows each program from its source, through builds, links and binaries, to its kernels.

use super::handle_parameters::{CompiledSource, KernelParams, ProgramSources};
use super::ids::{HandleDetail, ProcessIds};
use super::thread::OpenCall;
use clreplay_format::{Action, Attribute, Blob, Key, Return, Value};
use clreplay_source::{self as source, BuildInput, BuildOptions, ReadFile};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::rc::Rc;

/// The binaries that the app has fetched, in any process, with what they were built from.
#[derive(Default)]
pub struct KnownBinaries(FxHashMap<Blob, Vec<Rc<CompiledSource>>>);

impl KnownBinaries {
    /// Notes what a call that has returned did to programs and kernels. `made` are the handles that it made.
    ///
    /// Says whether it made a program from a binary that no build in the trace gave.
    pub fn follow(&mut self, objects: &mut ProcessIds, call: &mut OpenCall, made: &[u64], returned: &Return) -> bool {
        let source = std::mem::take(&mut call.source);
        match (call.function.action, made) {
            (Action::MakeProgram, &[program]) if program != 0 => {
                let origins: Vec<_> = call.arg(Key::binaries).blobs().map(|binary| self.0.get(binary)).collect();
                let units = origins.iter().copied().flatten().next().cloned().unwrap_or_default();
                set(objects, program, HandleDetail::Program(Rc::new(ProgramSources { source, units: units.into() })));
                return origins.iter().any(Option::is_none);
            }
            (Action::Link, &[program]) => link(objects, call, program),
            (Action::MakeKernels | Action::CloneKernel, _) => {
                let original = objects.kernel(call.raw[0]).map(|kernel| kernel.units.clone());
                let units = original.unwrap_or_else(|| units_of(objects, call.raw[0]));
                let kernel = Rc::new(KernelParams { units, ..Default::default() });
                made.iter().for_each(|made| set(objects, *made, HandleDetail::Kernel(kernel.clone())));
            }
            _ if call.function.has(Attribute::AnswersBinaries) => {
                for binary in returned.outputs.iter().flat_map(|(_, output)| output.blobs()) {
                    self.0.entry(binary.clone()).or_insert_with(|| units_of(objects, call.raw[0]));
                }
            }
            _ => {}
        }
        false
    }
}

fn units_of(objects: &ProcessIds, program: u64) -> Vec<Rc<CompiledSource>> {
    objects.program(program).map(|program| program.units.borrow().clone()).unwrap_or_default()
}

fn set(objects: &mut ProcessIds, address: u64, detail: HandleDetail) {
    if let Some(slot) = objects.detail_mut(address) {
        *slot = detail;
    }
}

/// Notes the program that a link made.
pub fn link(objects: &mut ProcessIds, call: &OpenCall, linked: u64) {
    let units: Vec<_> = call.listed.iter().flat_map(|input| units_of(objects, *input)).collect();
    set(objects, linked, HandleDetail::Program(Rc::new(ProgramSources { source: Vec::new(), units: units.into() })));
}

/// Finds the files that a build or compile can read, and remembers what its program is built from.
pub fn build(
    objects: &ProcessIds,
    call: &OpenCall,
    working_directory: &[u8],
    read: &mut ReadFile,
) -> Result<Vec<source::File>, source::Error> {
    let Some(program) = objects.program(call.raw[0]).filter(|program| !program.source.is_empty()) else {
        return Ok(Vec::new());
    };
    let names = if let Value::Texts(names) = call.arg(Key::header_include_names) { names.as_slice() } else { &[] };
    let headers = names.iter().zip(&call.listed);
    let headers: Vec<_> = headers.filter_map(|(name, it)| Some((name.as_ref()?, objects.program(*it)?))).collect();
    let headers: Vec<_> = headers.iter().map(|(name, header)| (&name[..], &header.source[..])).collect();
    let options = BuildOptions::parse(call.arg(Key::options).bytes());
    let includes = BuildInput { source: &program.source, options: &options, working_directory, headers: &headers }
        .includes(read)?;
    let unit =
        CompiledSource { text: includes.flattened, options: options.without_includes(), kernels: OnceCell::new() };
    program.units.replace(vec![Rc::new(unit)]);
    Ok(includes.files)
}
