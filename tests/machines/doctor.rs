//! `doctor` passes a sound machine, and names each planted fault.

use crate::fake_install::{POCL, RUSTICL, clreplay, library, register, text_macro};
use clreplay_harness::{Driver, Lab, json, kernel_source, program};

#[test]
fn a_sound_machine_has_no_problem_and_needs_no_compiler() {
    let lab = Lab::new();
    let passed = json!({"passed": ["run", "capture", "replay"], "failed": null});
    let doctor = lab.clreplay("doctor --timeout 120").seeing(&[Driver::Intel, Driver::Rusticl]).env("PATH", "");
    let report = doctor.reports(json!({"problems": [], "sandbox": true, "devices": [passed, passed]}));
    assert!(report["loaders"][0]["layers"] == true && report["loaders"][0]["version"].is_string(), "{report}");
}

#[test]
fn a_faulty_device_is_a_problem_and_the_others_are_still_checked() {
    let lab = Lab::new();
    let faults = [
        ("miscompile from='3.0f *' to='2.0f *'", "y[0] is 7, where 8 is right"),
        ("corrupt arg=0 index=1023 add=1", "x[1023] is 1025, where 1024 is right"),
        ("build-fail source=kernel", "clBuildProgram failed with CL_BUILD_PROGRAM_FAILURE"),
        ("launch-crash", "signal 11"),
    ];
    for (fault, evidence) in faults {
        lab.clreplay("doctor").on(Driver::Rusticl).fault(fault).exits(1).prints("run FAILED").prints(evidence);
    }
    let both = lab.clreplay("doctor --json --timeout 120").seeing(&[Driver::Pocl, Driver::Rusticl]);
    both.fault("launch-fail platform=Portable").exits(1).holds(json!({
        "problems": [{"code": "test-app-failed"}], "devices": [{"failed": "run"}, {"failed": null}],
    }));
}

#[test]
fn a_hang_is_a_problem_and_not_the_end() {
    let lab = Lab::new();
    register(&lab, "hangs", library(&lab, "driver/libdriver.so", &["-DICD", "-DHANGS"]));
    register(&lab, "rusticl", RUSTICL);
    let problems = json!([{"code": "driver-start-failed"}, {"code": "test-app-failed"}]);
    clreplay(&lab, "doctor --json --timeout 4")
        .fault("launch-hang")
        .exits(1)
        .holds(json!({"problems": problems}))
        .prints("hangs");
}

#[test]
fn a_compiler_that_fails_only_in_the_sandbox_is_told_from_a_broken_one() {
    let lab = Lab::new();
    let headers = lab.write("elsewhere/headers", "");
    register(&lab, "driver", library(&lab, "driver/libdriver.so", &["-DICD", &text_macro("BUILD_READS", &headers)]));
    let doctor = || clreplay(&lab, "doctor --json --timeout 120").exits(1);
    doctor().holds(json!({"problems": [{"code": "test-replay-shut-out"}]})).prints("clBuildProgram");
    let source = kernel_source("global float *", "out[i] = in[i] + 1");
    lab.capture(program("compute")).arg(&source).arg("").succeeds();
    clreplay(&lab, "bisect app.cltrace").exits(2).warns("builds no program in the sandbox");
    clreplay(&lab, "bisect app.cltrace --no-sandbox").succeeds();
    lab.bisect().fault("build-fail source=in[i]").reports(json!({"verdict": "error"}));
    std::fs::remove_file(headers).unwrap();
    doctor().holds(json!({"problems": [{"code": "test-app-failed"}]}));
}

#[test]
fn a_cache_that_stops_every_app_is_a_problem() {
    let lab = Lab::new();
    let below_a_file = lab.write("file", "").join("cache");
    let doctor = lab.clreplay("doctor --json --timeout 120").env("POCL_CACHE_DIR", below_a_file);
    doctor.exits(1).holds(json!({"problems": [{"code": "test-cache-failed"}], "devices": [{"failed": "cache"}]}));
}

#[test]
fn a_machine_on_which_nothing_runs_still_gets_a_report() {
    let lab = Lab::new();
    let problem_is = |code| json!({"problems": [{"code": code}], "devices": []});
    lab.clreplay("doctor --json").seeing(&[]).exits(1).holds(problem_is("no-device-at-all"));
    lab.clreplay("doctor --json")
        .env("OPENCL_LAYERS", "libabsent.so")
        .exits(1)
        .holds(problem_is("opencl-cannot-start"));
    lab.clreplay("doctor --json").env("TMPDIR", lab.path("absent")).exits(1).holds(problem_is("worker-cannot-start"));
}

#[test]
fn loaders_are_listed_in_the_order_in_which_apps_get_them() {
    let lab = Lab::new();
    let first = library(&lab, "toolkit/libOpenCL.so.1", &[]).canonicalize().unwrap();
    let report = lab.clreplay("doctor --json").env("LD_LIBRARY_PATH", lab.path("toolkit")).exits(1).json();
    assert_eq!(report["loaders"][0], json!({"path": first, "version": null, "layers": false}));
    assert!(
        report["loaders"][1]["layers"] == true && report["notes"][0]["code"] == "loader-without-layers",
        "{report}"
    );
}

#[test]
fn its_output_holds_no_secret_and_no_control_character() {
    let lab = Lab::new();
    register(&lab, "home", lab.path("marguerite/lib/\x1b[2Jlibabsent.so"));
    register(&lab, "pocl", POCL);
    for words in ["doctor", "doctor --json"] {
        let doctor = clreplay(&lab, words).env("HOME", lab.path("marguerite")).env("USER", "marguerite");
        let doctor = doctor.env("LD_LIBRARY_PATH", "/scratch/marguerite/lib").env("POCL_DEVICES", "none");
        let outcome = doctor.env("OPENCL_CLOUD_TOKEN", "hunter2").env("DATABASE", "hunter2").exits(1);
        outcome.prints("~/lib/").prints("POCL_DEVICES=none limits").prints("LD_LIBRARY_PATH=/scratch/NAME/lib");
        assert!(["marguerite", "hunter2", "\x1b"].iter().all(|text| !outcome.stdout.contains(text)), "{outcome}");
    }
}
