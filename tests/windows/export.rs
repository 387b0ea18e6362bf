//! Exported C, built for Windows with CMake.

use crate::replay::with_chain;
use clreplay_harness::{Lab, windows};

const FOLDER: &str = "c 程序";

#[test]
fn a_program_that_is_built_on_linux_finds_wrong_values_crashes_and_hangs() {
    let lab = with_chain();
    let exported = lab.clreplay("export app.cltrace --timeout 10 -o").arg(FOLDER).succeeds();
    exported.prints(&format!("next: cmake -P \"{FOLDER}/run.cmake\""));
    cross_compile(&lab);
    let program = || lab.bare(lab.path("build/reproducer.exe"));
    program().succeeds().prints("passed: ");
    program().arg("nvidia").exits(2).prints("no device matches");
    program().fault("corrupt kernel=wave arg=1 index=7").exits(1).prints("values differ");
    program().fault("launch-crash kernel=wave").exits(1).prints("wave: crashed (exception 0xC0000005)");
    program().fault("launch-exit kernel=wave status=0").exits(1).prints("wave: the driver ended the process");
    program().fault("build-hang").exits(1).prints("clBuildProgram: hung");
}

fn cross_compile(lab: &Lab) {
    let (linux, tools) = (lab.linux(), windows::tools());
    let cmake = linux.bare("cmake").args("-DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc");
    let cmake = cmake
        .arg("-DCMAKE_C_FLAGS=-Wall -Wextra -Werror")
        .arg(format!("-DOpenCL_INCLUDE_DIR={}/include", tools.display()));
    cmake
        .arg(format!("-DOpenCL_LIBRARY={}/lib/libOpenCL.a", tools.display()))
        .args("-B build -S")
        .arg(FOLDER)
        .succeeds();
    linux.bare("cmake").args("--build build").succeeds();
}
