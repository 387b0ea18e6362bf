//! Writes a trace as a standalone C program.
//!
//! The program makes the calls in run order, on one device, and waits for each command. It checks and restores memory
//! as `bisect` does. Only `main.c` and the list of statuses are generated: the rest is in `c/`.

mod adapt;
mod allowances;
mod arguments;
mod calls;
mod checks;
mod files;
mod listing;
mod rules;
mod syntax;
mod transfers;
mod variables;

pub use files::Written;

use crate::templates::engine;
use calls::Translator;
use clreplay_format::{Damage, Status, Text, Trace};
use clreplay_model::recorded_device;
use clreplay_replay::{NoiseRunner, Note, Runner, Settings};
use files::Files;
use minijinja::{AutoEscape, context};
use std::path::Path;

/// The file by which a folder is known to hold an export, and the words that it has in every version.
const MARK: (&str, &str) = ("support/support.h", "#define CLREPLAY_SUPPORT_H");

const FIXED: [(&str, &str); 7] = [
    ("Makefile", include_str!("c/Makefile")),
    ("CMakeLists.txt", include_str!("c/CMakeLists.txt")),
    (MARK.0, include_str!("c/support.h")),
    ("support/compare.c", include_str!("c/compare.c")),
    ("support/device.c", include_str!("c/device.c")),
    ("support/memory.c", include_str!("c/memory.c")),
    ("support/run.c", include_str!("c/run.c")),
];

/// Why a trace was not exported.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is nothing to export.
    #[error("the trace holds no call that a program could make")]
    Empty,
    /// The data would fill most disks.
    #[error("its data would take more than {} GiB; export a part of it, which `clreplay trim` makes", files::MOST_BYTES >> 30)]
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

/// What was written.
#[derive(Debug, serde::Serialize)]
pub struct Exported {
    /// The files.
    pub files: Vec<Written>,
    /// How many calls the program makes.
    pub calls: u64,
    /// How many comparisons it makes.
    pub checks: u64,
    /// What it lacks, so that it can fail but never pass.
    pub left_out: Vec<Note>,
    /// The comparisons whose allowances could not be measured on the kernel itself.
    pub inferred: Vec<Note>,
}

/// Whether an earlier export was written to this folder.
pub fn holds_export(folder: &Path) -> bool {
    std::fs::read_to_string(folder.join(MARK.0)).is_ok_and(|text| text.contains(MARK.1))
}

/// Writes the program into an empty folder. Unless told otherwise, it runs on a device of the name `device`.
///
/// This needs no device, so the allowances are estimated.
pub fn export(trace: &Trace, settings: &Settings, device: Option<Text>, folder: &Path) -> Result<Exported, Error> {
    write(trace, settings, None, device, folder)
}

/// The same with the allowances measured on a device, and that runner's settings.
pub fn export_measured(trace: &Trace, runner: &Runner, device: Option<Text>, folder: &Path) -> Result<Exported, Error> {
    write(trace, &runner.settings, Some(runner.noise_runner()), device, folder)
}

fn write(
    trace: &Trace,
    settings: &Settings,
    noise_runner: Option<NoiseRunner>,
    device: Option<Text>,
    folder: &Path,
) -> Result<Exported, Error> {
    let mut translator = Translator::new(trace, settings, Files::new(trace, folder)?, noise_runner);
    translator.translate()?;
    let Translator { mut files, listing, rules, variables, left_out, inferred, .. } = translator;
    let (calls, checks) = (listing.calls, listing.checks);
    if calls == 0 {
        return Err(Error::Empty);
    }
    let engine = engine(AutoEscape::None);
    let main = context! {
        version => env!("CARGO_PKG_VERSION"),
        origin => origin(trace),
        settings => initialisers(trace, settings, device),
        rules => rules.definitions,
        variables => variables.declarations(),
        parts => listing.parts(),
    };
    files.write("main.c", engine.render_str(include_str!("main.c.jinja"), main)?.as_bytes())?;
    let statuses = (-1200..=0).rev().map(|code| (code, Status(code).to_string()));
    let statuses: Vec<_> = statuses.filter(|(_, name)| name.starts_with("CL_")).collect();
    let names = engine.render_str(include_str!("statuses.c.jinja"), context! { statuses })?;
    files.write("support/statuses.c", names.as_bytes())?;
    FIXED.iter().try_for_each(|(name, text)| files.write(name, text.as_bytes()))?;
    Ok(Exported { files: files.written, calls, checks, left_out, inferred: allowances::with_largest_errors(inferred) })
}

fn origin(trace: &Trace) -> Vec<String> {
    let origin = &trace.summary().origin;
    let device = recorded_device(trace.summary()).map(|device| format!("Recorded on {device}"));
    let steps = origin.derivation.iter().map(|step| format!("Then {step}"));
    let lines = device.into_iter().chain([format!("System: {}", origin.system)]).chain(steps);
    lines.map(|line| syntax::comment(&line)).collect()
}

fn initialisers(trace: &Trace, settings: &Settings, device: Option<Text>) -> Vec<String> {
    let recorded = recorded_device(trace.summary()).cloned().unwrap_or_default();
    let mut devices: Vec<_> = device.into_iter().chain([recorded.name()]).map(|name| syntax::string(&name)).collect();
    devices.dedup();
    vec![
        format!(".devices = {{{}}}", devices.join(", ")),
        format!(".recorded_platform = {}", syntax::string(&recorded.platform_name())),
        format!(".timeout = {}", settings.timeout.as_secs_f64().ceil() as i32),
    ]
}
