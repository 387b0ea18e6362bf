//! Finds what the tests run, compiling the C parts on first use.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the harness is two folders down")
}

/// The executable under test: the one that `CLREPLAY` names, else the one built with this test.
pub fn executable() -> PathBuf {
    let path = env::var_os("CLREPLAY").map_or_else(|| profile_folder().join("clreplay"), PathBuf::from);
    path.canonicalize().unwrap_or_else(|error| panic!("no executable at {}: {error}", path.display()))
}

/// The executable made from `tests/programs/NAME.c`.
pub fn program(name: &str) -> PathBuf {
    application("tests/programs", name)
}

/// The executable made from `samples/NAME.c`.
pub fn sample(name: &str) -> PathBuf {
    application("samples", name)
}

/// The loader layer made from the C files in `tests/layers/NAME`.
pub fn layer(name: &str) -> PathBuf {
    let sources = layer_sources(&repository().join("tests/layers").join(name));
    compile_with(
        "cc",
        &format!("lib{name}.so"),
        &sources,
        &["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-Bsymbolic"],
    )
}

pub(crate) fn layer_sources(folder: &Path) -> Vec<PathBuf> {
    [files(folder, "c"), files(&repository().join("tests/layers"), "c")].concat()
}

/// A folder under `target` that all tests share, and that outlives them.
pub(crate) fn cache(name: &str) -> PathBuf {
    let folder = profile_folder().join("harness").join(name);
    fs::create_dir_all(&folder).expect("the target folder is writable");
    folder
}

/// Tests and benchmarks run from `target/PROFILE/deps`.
pub(crate) fn profile_folder() -> PathBuf {
    let test = env::current_exe().expect("a test knows its own path");
    test.ancestors().nth(2).expect("tests run from the target folder").to_owned()
}

fn application(folder: &str, name: &str) -> PathBuf {
    let source = repository().join(folder).join(format!("{name}.c"));
    // A program that opens the loader itself must not also be linked to it.
    compile_with("cc", name, &[source], &["-Wl,--as-needed", "-lOpenCL", "-lm", "-ldl"])
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}

/// Outputs are named by their inputs and renamed into place, so tests in other processes need no lock.
pub(crate) fn compile_with(compiler: &str, name: &str, sources: &[PathBuf], flags: &[&str]) -> PathBuf {
    let shared = ["samples", "tests/platform", "tests/programs", "tests/layers", "tests/layers/gl"];
    let mut folders = BTreeSet::from(shared.map(|folder| repository().join(folder)));
    folders.extend(sources.iter().filter_map(|source| Some(source.parent()?.to_owned())));
    let mut hasher = DefaultHasher::new();
    (compiler, flags).hash(&mut hasher);
    for input in sources.iter().cloned().chain(folders.iter().flat_map(|folder| files(folder, "h"))) {
        fs::read(&input).unwrap_or_else(|error| panic!("{}: {error}", input.display())).hash(&mut hasher);
    }
    let folder = cache(&format!("c/{:016x}", hasher.finish()));
    let output = folder.join(name);
    // A layer that is replaced while a test uses it is another file to the cache of builds.
    static COMPILING: Mutex<()> = Mutex::new(());
    let _turn = COMPILING.lock().unwrap_or_else(PoisonError::into_inner);
    if !output.exists() {
        let scratch = tempfile::tempdir_in(&folder).expect("the target folder is writable");
        let fresh = scratch.path().join(name);
        let mut compiler = Command::new(compiler);
        compiler.args(["-std=gnu11", "-O1", "-Wall", "-Wextra", "-pthread", "-o"]).arg(&fresh);
        let result = compiler.args(sources).args(flags).output().expect("no C compiler: run the test script");
        assert!(result.status.success(), "{compiler:?}\n{}", String::from_utf8_lossy(&result.stderr));
        // Windows refuses to replace a program that another test has compiled and started meanwhile.
        assert!(fs::rename(fresh, &output).is_ok() || output.exists(), "the target folder is not writable");
    }
    output
}
