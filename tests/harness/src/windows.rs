//! Finds the Windows programs that [`Lab::windows`](crate::Lab::windows) runs, compiling the C parts on first use.
//!
//! ```no_run
//! use clreplay_harness::{Lab, json, windows};
//!
//! let lab = Lab::windows();
//! lab.capture(windows::sample("saxpy")).succeeds();
//! lab.bisect().fault("corrupt kernel=saxpy arg=2").reports(json!({"verdict": "differs"}));
//! lab.linux().bisect().reports(json!({"verdict": "same"}));
//! ```

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::compile::{compile_with, layer_sources, profile_folder, repository};
use crate::platform;

/// The exit code of a process that used a bad pointer.
pub const ACCESS_VIOLATION: i32 = 0xC000_0005_u32.cast_signed();

/// The executable under test: the one that `CLREPLAY_EXE` names, else the one that `scripts/test-windows.sh` built.
pub fn executable() -> PathBuf {
    let built = || platform::windows_profile_folder(&profile_folder()).join("clreplay.exe");
    let path = env::var_os("CLREPLAY_EXE").map_or_else(built, PathBuf::from);
    assert!(path.exists(), "no executable at {}: run scripts/test-windows.sh", path.display());
    std::path::absolute(path).expect("the current folder exists")
}

/// Python, with PyOpenCL, OpenCV and NumPy. PyOpenCL brings its own loader, under another name.
pub fn python() -> PathBuf {
    tools().join("python/python.exe")
}

/// Today's `OpenCL.dll`, which programs get by default.
pub fn loader() -> PathBuf {
    tools().join("driver/OpenCL.dll")
}

/// An `OpenCL.dll` that knows no `OPENCL_LAYERS`. [`Lab::beside_old_loader`](crate::Lab::beside_old_loader) uses it.
pub fn old_loader() -> PathBuf {
    tools().join("old-loader/OpenCL.dll")
}

/// The folder that `scripts/install-windows-tools.sh` filled.
pub fn tools() -> PathBuf {
    let folder = env::var_os("CLREPLAY_WINDOWS_TOOLS").unwrap_or_else(|| "target/windows".into());
    let folder = repository().join(folder);
    assert!(folder.join("installed").exists(), "{} is missing: run scripts/test-windows.sh", folder.display());
    folder
}

/// An absolute path as a Windows program spells it. Anything else stays as it is.
pub fn path(path: impl AsRef<OsStr>) -> String {
    let path = Path::new(&path);
    if path.is_absolute() { platform::windows_path(path) } else { path.display().to_string() }
}

/// The executable made from `NAME.c` in `tests/windows/programs`, or else in `tests/programs`.
pub fn program(name: &str) -> PathBuf {
    program_with(name, &["-lOpenCL"])
}

/// The same with other flags for the compiler, such as `-municode`. They must include `-lOpenCL` for it to import from
/// `OpenCL.dll`, or `-lOpenCL-delayed` for it to delay-load that.
pub fn program_with(name: &str, flags: &[&str]) -> PathBuf {
    compile("x86_64", &format!("{name}.exe"), &[source(name)], flags)
}

/// The same for 32-bit Windows, without OpenCL. Wine is installed without the means to run it.
pub fn program_32_bit(name: &str) -> PathBuf {
    compile("i686", &format!("{name}.exe"), &[source(name)], &[])
}

/// `NAME.dll`, made from a source that is found as for [`program`].
pub fn dll(name: &str) -> PathBuf {
    compile("x86_64", &format!("{name}.dll"), &[source(name)], &["-shared", "-lOpenCL"])
}

/// The executable made from `samples/NAME.c`.
pub fn sample(name: &str) -> PathBuf {
    compile("x86_64", &format!("{name}.exe"), &[repository().join(format!("samples/{name}.c"))], &["-lOpenCL"])
}

/// The loader layer made from the C files in `tests/windows/layers/NAME`, or else in `tests/layers/NAME`.
pub fn layer(name: &str) -> PathBuf {
    compile("x86_64", &format!("{name}.dll"), &layer_sources(&own_or_shared(&format!("layers/{name}"))), &["-shared"])
}

/// A command that runs this program through `tests/harness/c/exit_code.c`.
pub(crate) fn command(program: &OsStr) -> Command {
    let tools = tools();
    let mut command = platform::windows_command(&tools, &tools.join("lib/exit_code.exe"));
    command.arg(path(program));
    command
}

fn source(name: &str) -> PathBuf {
    own_or_shared(&format!("programs/{name}.c"))
}

fn own_or_shared(name: &str) -> PathBuf {
    let own = repository().join("tests/windows").join(name);
    if own.exists() { own } else { repository().join("tests").join(name) }
}

fn compile(processor: &str, name: &str, sources: &[PathBuf], flags: &[&str]) -> PathBuf {
    let [headers, libraries] = ["include", "lib"].map(|folder| tools().join(folder).display().to_string());
    // With `-static`, the result needs none of MinGW's own DLLs.
    let flags = [&["-static", "-isystem", &headers, "-L", &libraries], flags].concat();
    compile_with(&format!("{processor}-w64-mingw32-gcc"), name, sources, &flags)
}
