//! `clCreateBufferNV` and `cl_ext_buffer_device_address`, which layers provide.

use clreplay_harness::{Driver, Lab, TRACE, Value, json, program};

const MISCOMPILE: &str = "miscompile from='+ 1' to='+ 2'";

fn capture(contents: &str, layer: &str, case: &str) -> Lab {
    let (lab, app) = (Lab::new(), program("vendor_buffers"));
    let bare = lab.bare(&app).arg(case).layer(layer).succeeds();
    let captured = lab.capture_with(&format!("--contents {contents}"), &app).arg(case).layer(layer).succeeds();
    assert_eq!(captured.stdout, bare.stdout);
    assert_eq!(lab.info()["limitations"], json!([]));
    lab
}

fn adaptations(report: &Value) -> Vec<&str> {
    let notes = report["adapted"].as_array().unwrap();
    let mut codes: Vec<_> = notes.iter().map(|note| note["code"].as_str().unwrap()).collect();
    codes.dedup();
    codes
}

#[test]
fn an_nv_buffer_replays_as_a_plain_one() {
    for contents in ["full", "host"] {
        let lab = capture(contents, "nv_buffer", "nv_buffer");
        let report = lab.bisect().reports(json!({"verdict": "same"}));
        assert_eq!(adaptations(&report), ["nv-buffer-flags-dropped"]);
        lab.bisect().fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
    }
}

#[test]
fn device_addresses_replay_with_the_extension_and_over_svm() {
    for case in ["arguments", "scalars", "structure", "chain", "stored_by_kernel", "sub_buffer"] {
        let lab = capture("full", "device_address", case);
        assert_eq!(adaptations(&lab.bisect().layer("device_address").reports(json!({"verdict": "same"}))), [""; 0]);
        assert_eq!(adaptations(&lab.bisect().reports(json!({"verdict": "same"}))), ["svm-for-device-address"]);
        let finding = lab.bisect().fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
        assert_eq!(finding["function"], "clEnqueueNDRangeKernel", "{case}");
    }
}

#[test]
fn a_failed_copy_to_the_svm_behind_a_device_address_is_no_finding() {
    let lab = capture("full", "device_address", "arguments");
    lab.bisect().layer("refuse").env("REFUSE", "clEnqueueSVMMemcpy").reports(json!({"verdict": "incomplete"}));
}

#[test]
fn a_host_trace_relocates_stored_device_addresses() {
    let lab = capture("host", "device_address", "chain");
    lab.replay().layer("device_address").reports(json!({"verdict": "same"}));
    lab.bisect().reports(json!({"verdict": "same"}));
    lab.bisect().fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
}

#[test]
fn a_device_without_svm_names_the_extension_unless_the_property_is_off() {
    let report = capture("full", "device_address", "scalars")
        .bisect()
        .on(Driver::Rusticl)
        .reports(json!({"verdict": "unsupported"}));
    assert!(report["reason"].as_str().unwrap().contains("cl_ext_buffer_device_address"), "{report}");
    let lab = capture("full", "device_address", "property_off");
    lab.bisect().on(Driver::Rusticl).reports(json!({"verdict": "same"}));
    lab.bisect().on(Driver::Rusticl).fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
}

#[test]
fn rounding_is_measured_through_a_device_address() {
    let lab = capture("full", "device_address", "floats");
    lab.bisect().on(Driver::Intel).reports(json!({"verdict": "same"}));
    lab.bisect().on(Driver::Intel).fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "third"}));
}

#[test]
fn a_launch_through_device_addresses_is_trimmed_checked_and_exported() {
    for (case, kernel) in [("arguments", "bump"), ("chain", "by_chain"), ("structure", "by_structure")] {
        let lab = capture("full", "device_address", case);
        lab.clreplay("check").arg(TRACE).reports(json!({"findings": []}));
        let launch = lab.calls_of(kernel).pop().unwrap();
        lab.clreplay(&format!("trim {TRACE} --call {launch} -o one.cltrace")).succeeds();
        lab.clreplay("bisect one.cltrace").reports(json!({"verdict": "same"}));
        lab.clreplay("bisect one.cltrace").fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": kernel}));

        lab.clreplay(&format!("export {TRACE} -o c")).succeeds();
        let make = || lab.bare("make").args("-C c run").arg("CFLAGS=-std=c99 -Wall -Wextra -Werror");
        make().succeeds().prints("passed");
        make().layer("device_address").succeeds().prints("passed");
        make().fault(MISCOMPILE).exits(2).prints("differ");
    }
}

#[test]
fn dump_shows_a_device_address_as_a_place_in_its_buffer() {
    let lab = capture("host", "device_address", "arguments");
    let dump = lab.clreplay("dump").arg(TRACE).succeeds().stdout;
    let first = dump.lines().find(|line| line.contains("clSetKernelArgDevicePointerEXT(k")).unwrap();
    assert!(first.contains("mem") && first.contains("+512"), "{dump}");
}
