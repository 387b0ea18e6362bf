//! Exported C, built for Windows with CMake.

use crate::replay::{with_chain, with_temporary_folder};
use clreplay_harness::{Lab, json, sample, windows};
use std::path::Path;
use std::time::Duration;

const FOLDER: &str = "c 程序";

#[test]
fn a_program_that_is_built_on_linux_finds_wrong_values_crashes_and_hangs() {
    let lab = with_chain();
    let exported = lab.clreplay("export app.cltrace --timeout 10 -o").arg(FOLDER).succeeds();
    exported.prints(&format!("next: cmake -P \"{FOLDER}/run.cmake\""));
    cross_compile(&lab, &lab.path(FOLDER));
    let program = || lab.bare(lab.path(FOLDER).join("build/reproducer.exe"));
    program().succeeds().prints("passed: ");
    program().arg("nvidia").exits(2).prints("no device matches");
    program().fault("corrupt kernel=wave arg=1 index=7").exits(1).prints("values differ");
    program().fault("launch-crash kernel=wave").exits(1).prints("wave: crashed (exception 0xC0000005)");
    program().fault("launch-exit kernel=wave status=0").exits(1).prints("wave: the driver ended the process");
    program().fault("build-hang").exits(1).prints("clBuildProgram: hung");
}

#[test]
fn a_bundles_program_is_built_on_linux_and_run_as_a_worker() {
    let lab = Lab::windows();
    lab.linux().capture(sample("build_error")).run();
    lab.write("cmake.exe", lab.read(windows::program_with("cmake", &["-municode"])));
    let executable = lab.write("clreplay.exe", lab.read(windows::executable()));
    let report = with_temporary_folder(&lab).arg(windows::path(executable));
    let running = report.args("report app.cltrace -o bug.zip --budget 1 --json").spawn();
    let outcome = std::thread::scope(|scope| {
        let report = scope.spawn(|| running.wait());
        while !lab.path("request").exists() && !report.is_finished() {
            std::thread::sleep(Duration::from_millis(50));
        }
        let request = String::from_utf8(lab.read("request")).unwrap().replace('\\', "/");
        let folder = request.strip_prefix("-DONLY_BUILD=ON\n-P\nZ:").and_then(|it| it.strip_suffix("/run.cmake\n"));
        cross_compile(&lab, Path::new(folder.expect(&request)));
        lab.write("built", "");
        report.join().unwrap()
    });
    outcome.holds(json!({"program": {"runs": [{"result": "fails"}]}})).prints("CL_BUILD_PROGRAM_FAILURE");
}

fn cross_compile(lab: &Lab, folder: &Path) {
    let (linux, tools, build) = (lab.linux(), windows::tools(), folder.join("build"));
    let cmake = linux.bare("cmake").args("-DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc");
    let cmake = cmake.arg(format!("-DOpenCL_INCLUDE_DIR={}/include", tools.display()));
    let cmake = cmake.arg(format!("-DOpenCL_LIBRARY={}/lib/libOpenCL.a", tools.display()));
    cmake.arg("-DCMAKE_C_FLAGS=-Wall -Wextra -Werror").arg("-B").arg(&build).arg("-S").arg(folder).succeeds();
    linux.bare("cmake").arg("--build").arg(build).succeeds();
}
