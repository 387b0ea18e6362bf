//! Includes, caches and paths, as Windows has them.

use clreplay_harness::{Lab, TRACE, json, windows};
use std::fs;

#[test]
fn includes_with_backslashes_drives_and_any_case_reach_linux() {
    let lab = Lab::windows();
    lab.write("Kernels/Ядра и co/Step.h", "\u{feff}#include \"..\\COMMON.H\"\r\n#define STEP (BASE + 1)\r\n");
    lab.write("Kernels/common.h", "#include <Deep\\base.h>\r\n");
    lab.write("far/deep/BASE.h", "#define BASE 2\r\n");
    let options = format!(r#"-I kernels -I "{}\\""#, windows::path(lab.path("FAR")));
    let program = windows::program_with("includes", &["-municode", "-lOpenCL"]);
    lab.capture(program).arg(options).arg(r"ядра и CO\step.h").succeeds().prints("sum 192");
    ["Kernels", "far"].into_iter().for_each(|folder| fs::remove_dir_all(lab.path(folder)).unwrap());
    for lab in [lab.linux(), lab] {
        lab.bisect().reports(json!({"verdict": "same"}));
        lab.bisect().fault("miscompile from='BASE 2' to='BASE 3'").reports(json!({"verdict": "differs"}));
    }
}

#[test]
fn a_warm_cache_is_bypassed_and_left_alone() {
    let (lab, program) = (Lab::windows(), windows::program("cached"));
    let cache = lab.path("cached_v1_kernels_for_cpu");
    lab.capture(&program).succeeds().prints("sum 64");
    assert!(!cache.exists());
    lab.bare(&program).succeeds().prints("sum 64");
    lab.capture(&program).succeeds().prints("sum 64").warns("bypassed the program cache of darktable");
    assert_eq!(fs::read_dir(cache).unwrap().count(), 1);
    lab.capture_with("--keep-caches", &program).succeeds().prints("from the cache");
}

#[test]
fn a_wrapper_cannot_turn_a_cache_on_again() {
    let (lab, program) = (Lab::windows(), windows::program_with("processes", &["-lOpenCL-delayed"]));
    let outcome = lab.capture(&program).arg("undo-switch").succeeds();
    outcome.prints("switch 1, other own").prints("switch 1, other narrow").prints("switch 1, other wide");
    lab.capture_with("--keep-caches", &program).arg("undo-switch").succeeds().prints("switch 0");
}

#[test]
fn paths_may_be_long_and_in_any_script() {
    let lab = Lab::windows();
    let folder = ["ein Ordner 测试"; 20].join("/");
    let app = lab.write("моя программа/сумма 1.exe", lab.read(windows::sample("saxpy")));
    let trace = lab.write(format!("{folder}/след 1.cltrace"), "");
    let temporary = lab.write("Временные файлы/other", "").with_file_name("");
    let run = lab.clreplay("capture -o").arg(windows::path(&trace)).arg(windows::path(&app));
    run.env("TMP", windows::path(&temporary)).succeeds().prints("should be 61");
    fs::rename(trace, lab.path(TRACE)).unwrap();
    lab.clreplay("info").arg(TRACE).succeeds().prints("сумма 1.exe").prints("with 3 launches");
    for folder in [&temporary, app.parent().unwrap()] {
        assert_eq!(fs::read_dir(folder).unwrap().count(), 1, "something was left in {}", folder.display());
    }
}
