//! Builds made-up driver installations from `tests/programs/fake_library.c`, for the tests of drivers and of `doctor`.

use clreplay_harness::{Lab, Run, executable, repository};
use std::path::{Path, PathBuf};

/// Compiles a library to this path in the lab. `flags` hold the macros that the source describes, and linker flags.
pub fn library(lab: &Lab, path: &str, flags: &[&str]) -> PathBuf {
    let file = lab.write(path, "");
    let soname = format!("-Wl,-soname,{}", file.file_name().unwrap().display());
    let compiler = lab.bare("cc").args("-shared -fPIC -Wall -Wextra -Werror -Wl,-Bsymbolic -o").arg(&file).arg(soname);
    flags.iter().fold(compiler.arg(repository().join("tests/programs/fake_library.c")), Run::arg).succeeds();
    file
}

/// A macro whose value is this path, as a string.
pub fn text_macro(name: &str, path: impl AsRef<Path>) -> String {
    format!("-D{name}=\"{}\"", path.as_ref().display())
}

/// A driver on top of PoCL with this version. If it `is_faulty`, it miscompiles the sample `saxpy`.
pub fn versioned(lab: &Lab, path: &str, version: &str, is_faulty: bool, flags: &[&str]) -> PathBuf {
    let fault: &[&str] = if is_faulty { &["-DFROM=\"+ y[i]\"", "-DTO=\"- y[i]\""] } else { &[] };
    library(lab, path, &[&["-DICD", &text_macro("VERSION", version)], fault, flags].concat())
}

/// Writes `vendors/NAME.icd`.
pub fn register(lab: &Lab, name: &str, library: impl AsRef<Path>) {
    lab.write(format!("vendors/{name}.icd"), format!("{}\n", library.as_ref().display()));
}

/// Makes the drivers that were registered the only ones in sight.
pub fn seeing_registered(lab: &Lab, run: Run) -> Run {
    run.env("OCL_ICD_VENDORS", lab.path("vendors/"))
}

/// `clreplay WORDS` on those drivers.
pub fn clreplay(lab: &Lab, words: &str) -> Run {
    seeing_registered(lab, lab.clreplay(words))
}

/// The same, in a mount namespace that these flags of `bwrap` change.
pub fn clreplay_with_mounts(lab: &Lab, mounts: &str, words: &str) -> Run {
    seeing_registered(lab, lab.bare("bwrap").args("--dev-bind / /").args(mounts).arg(executable()).args(words))
}

pub const POCL: &str = "libpocl.so.2";
pub const RUSTICL: &str = "libRusticlOpenCL.so.1";
