//! Replay adapts to a smaller device where the meaning is kept, and otherwise names what is lacking.

use clreplay_harness::{Driver, Lab, Run, json, program};

fn captured(file: &str, case: &str) -> Lab {
    let lab = Lab::new();
    lab.capture(program(file)).arg(case).succeeds();
    lab
}

/// The run is `same` with an adaptation at this function, and still finds a fault.
#[track_caller]
fn adapts(lab: &Lab, function: &str, code: &str, device: impl Fn(Run) -> Run) {
    let bisect = || device(lab.bisect().arg("--no-sandbox"));
    let report = bisect().reports(json!({"verdict": "same"}));
    let calls = lab.calls_of(function);
    let at_function = |entry: &&clreplay_harness::Value| calls.iter().any(|call| entry["call"] == *call);
    let adapted = report["adapted"].as_array().unwrap().iter().find(at_function);
    let adapted = adapted.unwrap_or_else(|| panic!("{function} is not listed: {report}"));
    assert_eq!(adapted["code"], code);
    bisect().succeeds().prints(adapted["reason"].as_str().unwrap());
    bisect().fault("miscompile from='+ 1' to='+ 2'").reports(json!({"verdict": "differs", "kernel": "bump"}));
}

#[track_caller]
fn lacks(lab: Lab, device: impl Fn(Run) -> Run, feature: &str, code: &str) {
    let bisect = || device(lab.bisect().arg("--no-sandbox"));
    bisect().reports(json!({"verdict": "unsupported", "reason_code": code}));
    let outcome = bisect().exits(2);
    assert!(outcome.prints("unsupported").stdout.to_lowercase().contains(feature), "expected {feature:?}\n{outcome}");
}

#[test]
fn a_work_group_shrinks_only_where_the_kernel_cannot_tell() {
    let limit = "limit work-group=64";
    adapts(&captured("portability", "large_group"), "clEnqueueNDRangeKernel", "work-group-size-dropped", |run| {
        run.fault(limit)
    });
    lacks(
        captured("portability", "large_group_that_matters"),
        |run| run.fault(limit),
        "64",
        "work-group-size-required",
    );
}

#[test]
fn a_finding_says_that_the_app_left_the_work_group_size_open() {
    let lab = captured("portability", "any_group_that_matters");
    lab.bisect().fault("miscompile from='+ 1' to='+ 2'").exits(1).prints("lets the driver choose the work-group size");
}

#[test]
fn a_sub_buffer_may_be_less_aligned_than_the_device_wants() {
    let lab = captured("portability", "finely_aligned_sub_buffer");
    adapts(&lab, "clCreateSubBuffer", "sub-buffer-copied", |run| run.on(Driver::Rusticl));
}

#[test]
fn an_out_of_order_queue_becomes_an_ordinary_one() {
    adapts(&captured("order", "out_of_order_queue"), "clCreateCommandQueue", "queue-properties-dropped", |run| {
        run.on(Driver::Rusticl)
    });
}

#[test]
fn two_devices_become_one() {
    adapts(&captured("objects", "two_devices"), "clCreateContext", "one-device", |run| run);
}

#[test]
fn another_vendors_build_option_is_dropped() {
    let lab = Lab::new();
    lab.capture(program("portability")).arg("vendor_option").fault("ignore-option with=-cl-nv-verbose").succeeds();
    adapts(&lab, "clBuildProgram", "vendor-option-dropped", |run| run.on(Driver::Rusticl));
}

#[test]
fn what_the_device_lacks_is_named() {
    lacks(captured("portability", "doubles"), |run| run.on(Driver::Rusticl), "fp64", "missing-extension");
    lacks(captured("svm", "coarse"), |run| run.on(Driver::Rusticl), "svm", "missing-svm");
    // Nothing is wider than CL_RGBA, CL_FLOAT.
    let floats = Lab::new();
    floats.capture(program("image_formats")).arg("kernels").env("FORMATS", "10B5 10DE").succeeds();
    lacks(floats, |run| run.fault("limit type=0x10DE"), "cl_float", "missing-image-format");
    lacks(
        captured("host_memory", "sub_buffers"),
        |run| run.fault("limit allocation=2048"),
        "2048",
        "max-allocation-size",
    );
}
