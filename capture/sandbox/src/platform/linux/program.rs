//! Foresees, before a program starts, that its OpenCL calls will not be recorded.
//!
//! The recorder also searches for such processes, but one that lives briefly could slip through.

use super::advice::{self, CLEARS_VARIABLES, LAUNCHERS};
use super::elf;
use super::shim_folder::{ShimFolder, shim_in};
use clreplay_channel::{LossCause, Request};
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How far a program's variables lead to the shim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShimAccess {
    /// `LD_PRELOAD` does.
    Preloaded,
    /// Only `OPENCL_LAYERS` does, which is enough for most loaders.
    LayerOnly,
    /// They name a file that is not there.
    Hidden,
    /// They do not name it.
    Cleared,
}

impl ShimAccess {
    /// Judges the values of `LD_PRELOAD` and `OPENCL_LAYERS`. It allocates nothing.
    pub fn of(preload: &[u8], layers: &[u8], exists: impl Fn(&CStr) -> bool) -> Self {
        match [preload, layers].map(|list| shim_in(list, &mut [0; 512]).map(&exists)) {
            [Some(true), _] => Self::Preloaded,
            [_, Some(true)] => Self::LayerOnly,
            [None, None] => Self::Cleared,
            _ => Self::Hidden,
        }
    }
}

/// The name of a program's file.
pub(crate) fn name(program: &OsStr) -> &[u8] {
    program.as_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// Whether the program may start an app where the shim cannot follow. It allocates nothing.
pub fn is_launcher(program: &OsStr) -> bool {
    is_snap(program) || LAUNCHERS.iter().any(|launcher| launcher.as_bytes() == name(program))
}

fn is_snap(program: &OsStr) -> bool {
    program.as_bytes().starts_with(b"/snap/bin/")
}

/// The file that runs under this name.
fn find(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(program)).filter(|path| path.is_file());
    }
    let folders = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn shown(path: &Path) -> String {
    String::from_utf8_lossy(name(path.as_os_str())).into_owned()
}

/// What the recorder should hear before this program starts with these arguments.
pub fn foresee(program: &OsStr, arguments: &[OsString], access: ShimAccess, folder: &ShimFolder) -> Vec<Request> {
    let Some(file) = find(program) else { return Vec::new() };
    let snap_run = ["run".into()];
    let (launcher, arguments) =
        if is_snap(file.as_os_str()) { ("snap".into(), &snap_run[..]) } else { (shown(&file), arguments) };
    if let Some(advice) = advice::for_command(&launcher, arguments, folder) {
        let app = arguments.iter().find_map(|word| find(word).filter(|file| elf::links_opencl(file)));
        let keeps_some = arguments.iter().any(|it| it == "-E" || it.as_bytes().starts_with(b"--preserve-env"));
        let app = app.filter(|_| CLEARS_VARIABLES.contains(&&*launcher) && !keeps_some);
        let lost = app.map(|app| Request::Lost(shown(&app), LossCause::StartedBy(launcher)));
        return lost.into_iter().chain([Request::Advice(advice), Request::StartsWithoutShim]).collect();
    }
    let cause = match access {
        _ if elf::is_32_bit(file.as_os_str()) => Some(LossCause::Is32Bit),
        ShimAccess::Preloaded => return Vec::new(),
        ShimAccess::LayerOnly => None,
        ShimAccess::Hidden => Some(LossCause::HiddenShim),
        ShimAccess::Cleared => Some(LossCause::ClearedEnvironment),
    };
    let lost = cause.filter(|_| elf::links_opencl(&file)).map(|cause| Request::Lost(shown(&file), cause));
    vec![lost.unwrap_or(Request::StartsWithoutShim)]
}
