//! A trace in which the app never got a device is `incomplete`, and `capture` says why.

use clreplay_harness::{Driver, Lab, TRACE, json, program};

#[track_caller]
fn assert_incomplete(case: &str, drivers: &[Driver], cause: &str) {
    let lab = Lab::new();
    for options in ["--json", "--contents host", ""] {
        let run = lab.capture_with(options, program("devices")).arg(case).seeing(drivers).env("RUSTICL_ENABLE", "");
        run.succeeds().warns(cause).warns("`incomplete`");
    }
    for run in [lab.bisect(), lab.replay(), lab.clreplay("diff").arg(TRACE).arg(TRACE)] {
        let report = run.reports(json!({"verdict": "incomplete"}));
        assert!(report["skipped"].to_string().contains("never got an OpenCL device"), "{report}");
    }
}

#[test]
fn there_is_no_platform() {
    assert_incomplete("platforms_only", &[], "found no OpenCL platform");
}

#[test]
fn the_platform_has_no_device() {
    assert_incomplete("wants_any", &[Driver::Rusticl], "platform that has no device");
}

#[test]
fn there_is_no_device_of_the_wanted_type() {
    assert_incomplete("wants_accelerator", &[Driver::Pocl], "no OpenCL device of type CL_DEVICE_TYPE_ACCELERATOR");
    assert_incomplete("wants_gpu_context", &[Driver::Pocl], "no OpenCL device of type CL_DEVICE_TYPE_GPU");
}

#[test]
fn the_app_never_asks_for_a_device() {
    assert_incomplete("platforms_only", &[Driver::Pocl], "never got a device");
}

#[test]
fn an_app_that_finds_a_device_at_a_later_try_is_judged() {
    let lab = Lab::new();
    let captured = lab.capture(program("devices")).arg("falls_back").succeeds();
    assert!(!captured.stderr.contains("warning"), "{captured}");
    lab.bisect().reports(json!({"verdict": "same"}));
}
