//! The packages for Windows, under Wine.

use clreplay_harness::{Lab, windows};

use crate::files::{unpack_zip, wheel};
use crate::round_trip::captures_and_bisects;

#[test]
fn the_wheel_works_in_a_fresh_virtual_environment() {
    let lab = Lab::windows();
    lab.bare(windows::python()).args("-m venv venv").succeeds();
    let pip = lab.bare(lab.path("venv/Scripts/python.exe")).args("-m pip install --no-index");
    pip.arg(windows::path(wheel(&lab, "win_amd64"))).succeeds();
    captures_and_bisects(&lab, &lab.path("venv/Scripts/clreplay.exe"), windows::path(windows::sample("saxpy")));
}

#[test]
fn the_zip_works_with_its_executable_alone() {
    let (unpacked, lab) = (Lab::new(), Lab::windows());
    let clreplay = lab.write("clreplay.exe", unpacked.read(unpack_zip(&unpacked)));
    captures_and_bisects(&lab, &clreplay, windows::path(windows::sample("saxpy")));
}
