//! The check that `scripts/package.sh` makes of an executable's imports finds planted ones.

use std::path::Path;

use clreplay_harness::{Lab, Run, repository, sample, windows};

use crate::files::{unpack_tarball, unpack_zip};

/// Checks these files, joined into one. The later ones then lie inside the first, as a shim does.
fn check(lab: &Lab, files: &[&Path]) -> Run {
    let joined = lab.write("joined", Vec::from_iter(files.iter().flat_map(|file| lab.read(file))));
    lab.bare("python3").arg(repository().join("scripts/package/check_imports.py")).arg(joined)
}

#[test]
fn a_newer_glibc_or_another_library_is_refused() {
    let lab = Lab::new();
    let good = unpack_tarball(&lab, "x86_64");
    check(&lab, &[&good]).succeeds();
    check(&lab, &[&sample("saxpy")]).exits(1).warns("it needs GLIBC_2.34").warns("it holds no shim");
    check(&lab, &[&good, &sample("saxpy")]).exits(1).warns("its shim needs libOpenCL.so.1");

    lab.write("shim.c", "void too_new(void); void call(void) { too_new(); }");
    lab.bare("cc").args("-shared -fPIC -Wl,-rpath,/opt/build -o shim.so shim.c").succeeds();
    let refusal = check(&lab, &[&good, &lab.path("shim.so")]).exits(1);
    refusal.warns("its shim needs too_new").warns("its shim needs the folder /opt/build");
}

#[test]
fn a_dll_that_windows_lacks_is_refused() {
    let lab = Lab::new();
    let good = unpack_zip(&lab);
    check(&lab, &[&good]).succeeds();
    check(&lab, &[&windows::sample("saxpy")]).exits(1).warns("it needs OpenCL.dll").warns("it holds no shim");
    check(&lab, &[&good, &windows::sample("saxpy")]).exits(1).warns("its shim needs OpenCL.dll");
}
