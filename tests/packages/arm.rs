//! The packages for aarch64 Linux, under qemu with glibc 2.28. `scripts/test-arm.sh` tries capture and replay there.

use clreplay_harness::{Lab, repository};

use crate::files::{target_folder, unpack_tarball, unpack_wheel};

#[test]
fn the_tarball_reads_a_trace_and_the_wheel_holds_the_same() {
    let lab = Lab::new();
    let clreplay = unpack_tarball(&lab, "aarch64");
    let gcc = target_folder().join("package-build/gcc-aarch64/bin/aarch64-conda-linux-gnu-gcc");
    let ask_gcc = |option| lab.bare(&gcc).arg(option).succeeds().stdout.trim().to_owned();
    let libgcc = format!("LD_PRELOAD={}", ask_gcc("-print-file-name=libgcc_s.so.1"));
    let qemu = lab.bare("qemu-aarch64").arg("-L").arg(ask_gcc("-print-sysroot")).arg("-E").arg(libgcc);
    let trace = repository().join("tests/compatibility/chain.cltrace");
    let dump = qemu.arg(&clreplay).arg("dump").arg(&trace).succeeds();
    assert_eq!(dump.prints("wave").stdout, lab.clreplay("dump").arg(trace).succeeds().stdout);
    assert!(lab.read(unpack_wheel(&lab, "manylinux_2_28_aarch64")) == lab.read(clreplay));
}
