//! Writes a trace as a standalone C program.
//!
//! The program makes the calls in run order, on one device, and waits for each command. It checks and restores memory
//! as `bisect` does. Only `main.c` and the list of statuses are generated: the rest is in `c/`.

mod allowances;
mod arguments;
mod c_variables;
mod calls;
mod checks;
mod code_layout;
mod compared_types;
mod device_addresses;
mod expectations;
mod file_contents;
mod files;
mod hints;
mod images;
mod include_folders;
mod patches;
mod syntax;
mod transfers;

pub(crate) use checks::never_written;
pub use files::Written;
pub(crate) use include_folders::with_other_folder;
pub(crate) use transfers::reused_bytes;

use crate::templates::engine;
use clreplay_format::{Contents, Damage, ObjectId, Ranges, State, Status, Text, Trace};
use clreplay_model::reasons::Unplayable;
use clreplay_model::{KernelCache, Lineage, recorded_device};
use clreplay_replay::{NoiseRunner, Note, Runner, Settings};
use minijinja::{AutoEscape, context};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;

/// The file by which a folder is known to hold an export, and the words that it has in every version.
const MARKER: (&str, &str) = ("support/support.h", "#define CLREPLAY_SUPPORT_H");

const SUPPORT_FILES: [(&str, &str); 13] = [
    ("Makefile", include_str!("c/Makefile")),
    ("CMakeLists.txt", include_str!("c/CMakeLists.txt")),
    ("run.cmake", include_str!("c/run.cmake")),
    (MARKER.0, include_str!("c/support.h")),
    ("support/benchmark.c", include_str!("c/benchmark.c")),
    ("support/compare.c", include_str!("c/compare.c")),
    ("support/device.c", include_str!("c/device.c")),
    ("support/files.c", include_str!("c/files.c")),
    ("support/memory.c", include_str!("c/memory.c")),
    ("support/run.c", include_str!("c/run.c")),
    ("support/system.h", include_str!("c/system.h")),
    ("support/posix.c", include_str!("c/platform/linux/posix.c")),
    ("support/windows.c", include_str!("c/platform/windows/windows.c")),
];

/// Why a trace was not exported.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is nothing to export.
    #[error("the trace holds no call that a program could make")]
    Empty,
    /// The data would fill most disks.
    #[error("the data files would take more than {} GiB; use `clreplay trim` first", files::MAX_BYTES >> 30)]
    TooLarge,
    /// The trace cannot be read.
    #[error(transparent)]
    Damage(#[from] Damage),
    /// A file cannot be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
    /// A template is at fault.
    #[error(transparent)]
    Template(#[from] minijinja::Error),
}

/// Why a call has no statement.
enum TranslateError {
    Unplayable(Unplayable),
    Fatal(Error),
}

impl From<Unplayable> for TranslateError {
    fn from(why: Unplayable) -> Self {
        Self::Unplayable(why)
    }
}

impl<E: Into<Error>> From<E> for TranslateError {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

/// The program as far as it is written.
struct Translator<'a> {
    trace: &'a Trace,
    settings: &'a Settings,
    is_full: bool,
    /// Whether never-written memory stays as the driver gives it, in place of getting the recorded bytes.
    leaves_unwritten: bool,
    /// Whether the source of a write is changed too early wherever the app did that.
    reuses_sources: bool,
    state: State,
    kernel_cache: KernelCache<'a>,
    lineage: Lineage,
    memory: checks::ProgramMemory,
    files: files::ExportFiles<'a>,
    listing: code_layout::Listing,
    types: compared_types::TypeDefinitions,
    variables: c_variables::Variables,
    left_out: Vec<Note>,
    /// Present if rounding can be measured.
    noise_runner: Option<NoiseRunner>,
    /// The checks whose allowances are weaker than measured ones, each with the largest error that it allows.
    inferred: Vec<(Note, f64)>,
    launches: u64,
    /// The file that each program was last created from.
    source_files: FxHashMap<ObjectId, String>,
    /// The `struct rows` of each map of an image.
    map_rows: FxHashMap<ObjectId, String>,
    /// The addresses that the app's allocations had, each with the one just past it. Freed ones stay.
    recorded_addresses: Ranges,
    /// The buffers that have device addresses, once any call has used that extension.
    addressed_buffers: Option<FxHashSet<ObjectId>>,
}

/// What was written.
#[derive(Debug, serde::Serialize)]
pub struct Exported {
    /// The files.
    pub files: Vec<Written>,
    /// How many calls the program makes.
    pub calls: u64,
    /// How many comparisons it makes.
    pub checks: u64,
    /// What the program does not do, so that it can fail but never pass.
    pub left_out: Vec<Note>,
    /// The comparisons whose allowances could not be measured on the kernel itself.
    pub inferred: Vec<Note>,
}

/// The text that every export holds.
pub(crate) fn fixed_text() -> impl Iterator<Item = &'static str> {
    let support = SUPPORT_FILES.iter().chain([&device_addresses::SUPPORT_FILE]);
    support.map(|(_, text)| *text).chain([include_str!("main.c.jinja"), include_str!("statuses.c.jinja")])
}

/// Whether an earlier export was written to this folder.
pub fn holds_export(folder: &Path) -> bool {
    std::fs::read_to_string(folder.join(MARKER.0)).is_ok_and(|text| text.contains(MARKER.1))
}

/// Writes the program into an empty folder. Unless told otherwise, it runs on a device of the name `device`.
///
/// This needs no device, so the allowances are estimated.
pub fn export(trace: &Trace, settings: &Settings, device: Option<Text>, folder: &Path) -> Result<Exported, Error> {
    export_on(trace, settings, None, device, folder)
}

/// The same, with the allowances measured on the runner's device if there is one.
pub fn export_on(
    trace: &Trace,
    settings: &Settings,
    runner: Option<&Runner>,
    device: Option<Text>,
    folder: &Path,
) -> Result<Exported, Error> {
    export_with(trace, settings, runner, ProgramChoices { device, ..ProgramChoices::default() }, folder)
}

/// What a report knows of its program, beyond the trace.
#[derive(Default)]
pub(crate) struct ProgramChoices {
    /// The name of the device to run on by default.
    pub device: Option<Text>,
    /// A sentence on where the trace's results come from.
    pub expected: Option<String>,
    /// Whether never-written memory stays as the driver gives it.
    pub leaves_unwritten: bool,
    /// Whether the source of a write is changed too early wherever the app did that.
    pub reuses_sources: bool,
}

pub(crate) fn export_with(
    trace: &Trace,
    settings: &Settings,
    runner: Option<&Runner>,
    ProgramChoices { device, expected, leaves_unwritten, reuses_sources }: ProgramChoices,
    folder: &Path,
) -> Result<Exported, Error> {
    let recorded = recorded_device(trace.summary()).cloned().unwrap_or_default();
    let mut kernel_cache = KernelCache::new(trace, settings, recorded.clone());
    let mut translator = Translator {
        trace,
        settings,
        is_full: trace.summary().origin.contents == Contents::Full,
        leaves_unwritten,
        reuses_sources,
        state: State::default(),
        variables: c_variables::Variables::new(trace, &mut kernel_cache),
        kernel_cache,
        lineage: Lineage::default(),
        memory: Default::default(),
        files: files::ExportFiles::new(trace, folder)?,
        listing: Default::default(),
        types: Default::default(),
        left_out: Vec::new(),
        noise_runner: runner.map(Runner::noise_runner),
        inferred: Vec::new(),
        launches: 0,
        source_files: FxHashMap::default(),
        map_rows: FxHashMap::default(),
        recorded_addresses: Ranges::default(),
        addressed_buffers: None,
    };
    translator.translate()?;
    let Translator { mut files, listing, types, variables, left_out, inferred, addressed_buffers, .. } = translator;
    let (calls, checks) = (listing.calls, listing.checks);
    if calls == 0 {
        return Err(Error::Empty);
    }
    let mut devices: Vec<_> = device.into_iter().chain([recorded.name()]).map(|name| syntax::string(&name)).collect();
    devices.dedup();
    let engine = engine(AutoEscape::None);
    let main = context! {
        version => env!("CARGO_PKG_VERSION"),
        origin => origin(trace, expected),
        devices,
        recorded_platform => syntax::string(&recorded.platform_name()),
        timeout => settings.timeout.as_secs_f64().ceil() as i32,
        types => types.lines,
        variables => variables.declarations(),
        parts => listing.parts(),
    };
    files.write("main.c", engine.render_str(include_str!("main.c.jinja"), main)?.as_bytes())?;
    let statuses = (-1200..=0).rev().map(|code| (code, Status(code).to_string()));
    let statuses: Vec<_> = statuses.filter(|(_, name)| name.starts_with("CL_")).collect();
    let names = engine.render_str(include_str!("statuses.c.jinja"), context! { statuses })?;
    files.write("support/statuses.c", names.as_bytes())?;
    let optional = addressed_buffers.map(|_| device_addresses::SUPPORT_FILE);
    SUPPORT_FILES.iter().chain(&optional).try_for_each(|(name, text)| files.write(name, text.as_bytes()))?;
    Ok(Exported { files: files.written, calls, checks, left_out, inferred: allowances::with_largest_errors(inferred) })
}

fn origin(trace: &Trace, expected: Option<String>) -> Vec<String> {
    let origin = &trace.summary().origin;
    let device = recorded_device(trace.summary()).map(|device| format!("Recorded on {device}"));
    let steps = origin.derivation.iter().map(|step| format!("Then {step}"));
    let lines = device.into_iter().chain([format!("System: {}", origin.system)]).chain(steps).chain(expected);
    lines.map(|line| syntax::comment(&line)).collect()
}
