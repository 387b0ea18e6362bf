//! The packages for x86-64 Linux, on this machine.

use clreplay_harness::{Lab, sample};

use crate::files::{unpack_deb, unpack_tarball, wheel};
use crate::round_trip::captures_and_bisects;

pub const PLATFORM: &str = "manylinux_2_28_x86_64";

#[test]
fn the_wheel_works_in_a_fresh_virtual_environment() {
    let lab = Lab::new();
    lab.bare("/usr/bin/python3").args("-m venv venv").succeeds();
    lab.bare(lab.path("venv/bin/pip")).args("install --no-index").arg(wheel(&lab, PLATFORM)).succeeds();
    captures_and_bisects(&lab, &lab.path("venv/bin/clreplay"), sample("saxpy"));
    lab.bare(lab.path("venv/bin/pip")).args("uninstall --yes clreplay").succeeds();
    assert!(!lab.path("venv/bin/clreplay").exists());
}

#[test]
fn the_wheel_works_through_pipx() {
    let lab = Lab::new();
    let pipx = lab.bare("/usr/bin/pipx").env("PIPX_HOME", lab.path("pipx")).env("PIPX_BIN_DIR", lab.path("bin"));
    pipx.arg("install").arg(wheel(&lab, PLATFORM)).succeeds();
    captures_and_bisects(&lab, &lab.path("bin/clreplay"), sample("saxpy"));
}

#[test]
fn the_tarball_works_and_the_deb_holds_the_same() {
    let lab = Lab::new();
    let clreplay = unpack_tarball(&lab, "x86_64");
    captures_and_bisects(&lab, &clreplay, sample("saxpy"));
    assert!(lab.read(unpack_deb(&lab)) == lab.read(clreplay));
}
