//! Builds the shim, which the executable carries inside it because `cargo install` copies nothing else.

mod platform;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let variable = |name| env::var(name).expect("cargo sets this for build scripts");
    let (out, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let optimised = variable("OPT_LEVEL") != "0";
    // Builds, checks and lints each have their own `OUT_DIR`, but can share one build of the shim.
    let work = out.ancestors().nth(2).expect("OUT_DIR lies in a build folder").join("clreplay-shim-target");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["build", "--release", "--manifest-path", "shim/Cargo.toml", "--target", &target, "--target-dir"])
        .arg(&work);
    for inherited in ["RUSTC_WORKSPACE_WRAPPER", "CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "CARGO_BUILD_BUILD_DIR"] {
        cargo.env_remove(inherited);
    }
    // The shim relies on unwinding to keep its own faults from the app.
    let mut profile = vec![("PANIC", "unwind"), ("STRIP", "symbols"), ("DEBUG", "false")];
    profile.extend(if optimised {
        [("LTO", "fat"), ("CODEGEN_UNITS", "1")]
    } else {
        [("OPT_LEVEL", "1"), ("INCREMENTAL", "true")]
    });
    cargo.envs(profile.iter().map(|(key, value)| (format!("CARGO_PROFILE_RELEASE_{key}"), value)));
    if !optimised {
        for hot in ["twox-hash", "clreplay-fingerprint"] {
            cargo.args(["--config", &format!("profile.release.package.{hot}.opt-level=3")]);
        }
    }
    assert!(cargo.status().expect("cargo runs").success(), "the shim did not build");

    let built = work.join(&target).join("release");
    let (file, shim) = platform::finished_shim(&built).expect("the shim was built");
    fs::write(out.join("shim"), shim).expect("OUT_DIR is writable");
    let sources = fs::read_to_string(file.with_extension("d")).expect("cargo lists the shim's sources");
    let sources = sources.replace("\\ ", "\0");
    for source in
        sources.split_whitespace().skip(1).chain(["shim/Cargo.toml", "channel/Cargo.toml", "sandbox/Cargo.toml"])
    {
        println!("cargo::rerun-if-changed={}", Path::new(&source.replace('\0', " ")).display());
    }
}
