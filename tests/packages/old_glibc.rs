//! The packages for x86-64 Linux, in a container that has glibc 2.28 and none of this machine's libraries.

use std::ffi::OsStr;

use clreplay_harness::{Lab, Run, json, repository, sample};

use crate::files::{unpack_tarball, wheel};
use crate::linux::PLATFORM;
use crate::round_trip::FAULT;

const SCRIPT: &str = "
import os, numpy, pyopencl, pyopencl.array
queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
doubled = pyopencl.array.to_device(queue, numpy.arange(4, dtype='f')) * 2
print(os.confstr('CS_GNU_LIBC_VERSION'), doubled.get())
";

/// Python, PoCL and PyOpenCL are conda-forge's, which are built for older glibcs.
fn in_container(lab: &Lab, program: impl AsRef<OsStr>) -> Run {
    let tools = repository().join("target/glibc-2.28").canonicalize().expect("run scripts/test-packages.sh");
    let glibc = tools.join("x86_64-conda-linux-gnu/sysroot/lib64");
    let run = lab.bare("bwrap").args("--clearenv --proc /proc --dev /dev --ro-bind /sys /sys --tmpfs /tmp");
    let run = run.arg("--ro-bind").arg(glibc).arg("/lib64").arg("--ro-bind").arg(&tools).arg(&tools);
    // Like any system, it has libgcc and an OpenCL loader where libraries are looked for.
    let run = run.arg("--ro-bind").arg(tools.join("lib")).arg("/usr/lib64");
    let run = run.arg("--ro-bind").arg(tools.join("etc/OpenCL")).arg("/etc/OpenCL");
    let run = run.args("--setenv PATH").arg(tools.join("bin")).args("--setenv HOME").arg(lab.folder());
    run.arg("--bind").arg(lab.folder()).arg(lab.folder()).arg(program)
}

#[test]
fn the_wheel_installs_captures_and_bisects() {
    let lab = Lab::new();
    in_container(&lab, "python").args("-m venv venv").succeeds();
    in_container(&lab, "venv/bin/pip").args("install --no-index").arg(wheel(&lab, PLATFORM)).succeeds();
    let clreplay = |words| in_container(&lab, "venv/bin/clreplay").args(words);
    clreplay("capture -o app.cltrace -- python -c").arg(SCRIPT).succeeds().prints("glibc 2.28 [0. 2. 4. 6.]");
    clreplay("bisect app.cltrace").reports(json!({"verdict": "same"}));
    lab.bisect().fault("corrupt kernel=axpb arg=0").reports(json!({"verdict": "differs", "kernel": "axpb"}));
}

#[test]
fn the_tarball_finds_a_planted_fault() {
    let lab = Lab::new();
    let clreplay = unpack_tarball(&lab, "x86_64");
    let bisect = || in_container(&lab, &clreplay).args("bisect app.cltrace");
    lab.capture(sample("saxpy")).succeeds();
    bisect().reports(json!({"verdict": "same"}));
    lab.capture(sample("saxpy")).fault(FAULT).run();
    bisect().reports(json!({"verdict": "differs", "kernel": "saxpy"}));
}
