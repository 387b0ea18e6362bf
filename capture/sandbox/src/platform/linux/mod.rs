//! Takes the shim into the sandboxes that a Linux command makes.

mod advice;
mod apptainer;
mod argument_file;
mod bubblewrap;
mod elf;
mod flatpak;
mod program;
mod shim_folder;

pub use apptainer::apptainer_script;
pub use elf::is_32_bit;
pub use program::{ShimAccess, foresee, is_launcher};
pub use shim_folder::{
    ASAN_SETTING, LAYER, SHIM, SOCKET, ShimFolder, UNREACHABLE, with_shim_before_opencl, without_shim,
};

use std::ffi::OsString;

/// What to do with a command so that the shim gets into its sandbox.
#[derive(Debug, PartialEq, Eq)]
pub enum Adapted {
    /// It makes no sandbox, or has what it needs.
    Unchanged,
    /// Run this instead.
    Command(Vec<OsString>),
    /// It cannot be helped. This tells the user what to do.
    Advice(String),
}

/// Gives the value that a variable will have for the command.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// Whether [`adapt`] may have anything to do for this program.
pub fn makes_sandbox(program: &std::ffi::OsStr) -> bool {
    adapter(program).is_some()
}

type Adapter = fn(&[OsString], &ShimFolder, Environment) -> Adapted;

fn adapter(program: &std::ffi::OsStr) -> Option<Adapter> {
    match program::name(program) {
        // Flatpak and Steam bring bubblewrap under names of their own.
        b"bwrap" | b"flatpak-bwrap" | b"srt-bwrap" | b"pv-bwrap" => Some(bubblewrap::adapt),
        b"flatpak" => Some(flatpak::adapt),
        b"apptainer" | b"singularity" => Some(|command, folder, _| apptainer::adapt(command, folder)),
        _ => None,
    }
}

/// Adapts a command that this process is about to run with its own descriptors.
pub fn adapt(command: &[OsString], folder: &ShimFolder, environment: Environment) -> Adapted {
    let adapter = command.first().and_then(|program| adapter(program));
    adapter.map_or(Adapted::Unchanged, |adapt| adapt(command, folder, environment))
}

#[cfg(test)]
fn words(line: &str) -> Vec<OsString> {
    line.split_whitespace().map(OsString::from).collect()
}
