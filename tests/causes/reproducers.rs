//! A bundle fails where the bug is and passes elsewhere, or says that it does not.

use clreplay_harness::Driver::{Pocl, Rusticl};
use clreplay_harness::{Driver, Lab, Run, json, kernel_source, program};
use std::fs::File;
use std::net::{TcpListener, UdpSocket};

const SUM: &str = "out[i] = 3 * i + 7";
const MISCOMPILE: &str = "miscompile from='+ 7' to='+ 8'";

fn capture(lab: &Lab, body: &str) -> Run {
    lab.capture(program("compute")).arg(kernel_source("global int *", body))
}

/// Reducing has tests of its own, so it gets no time. The program's launch is not repeated.
fn report(lab: &Lab) -> Run {
    lab.clreplay("report app.cltrace -o bug.zip --budget 0.01 --no-sandbox --json").env("ROUNDS", "1")
}

/// Unpacks the bundle, and gives its Markdown.
fn unzip(lab: &Lab) -> String {
    zip::ZipArchive::new(File::open(lab.path("bug.zip")).unwrap()).unwrap().extract(lab.path("bug")).unwrap();
    String::from_utf8(lab.read("bug/report.md")).unwrap()
}

fn make_run(lab: &Lab) -> Run {
    lab.bare("make").args("-C bug/reproducer run ROUNDS=1").arg("CFLAGS=-std=c99 -Wall -Wextra -Werror")
}

#[test]
fn a_miscompile_in_the_recording_too_is_checked_against_the_unoptimised_build() {
    let (lab, fault) = (Lab::new(), format!("{MISCOMPILE} unless=-cl-opt-disable platform=Portable"));
    capture(&lab, SUM).fault(&fault).succeeds();
    report(&lab).seeing(&[Pocl, Rusticl]).fault(&fault).succeeds().holds(json!({
        "title": "Kernel `k` gives wrong values on Portable Computing Language",
        "expected": "expected-from-unoptimised",
        "program": {"code": "program-shows-bug", "runs": [{"result": "fails"}, {"result": "passes"}]},
    }));
    let text = unzip(&lab);
    assert!(text.contains("| 0 | 7 | 8 |") && text.contains("- It passes on rusticl"), "{text}");
    make_run(&lab).succeeds();
    make_run(&lab).fault(&fault).exits(2).prints("FAILED");
    lab.clreplay("bisect bug.zip --no-sandbox").reports(json!({"verdict": "same"}));
    lab.clreplay("bisect bug.zip --no-sandbox").fault(&fault).reports(json!({"verdict": "differs"}));
}

#[test]
fn a_wrong_recording_is_outvoted_and_its_device_gets_the_report() {
    let (lab, fault) = (Lab::new(), format!("{MISCOMPILE} platform=Portable"));
    capture(&lab, SUM).fault(&fault).succeeds();
    report(&lab).args("--device rusticl").seeing(&[Pocl, Rusticl]).fault(&fault).succeeds().holds(json!({
        "title": "Kernel `k` gives wrong values on Portable Computing Language",
        "expected": "expected-from-majority",
        "program": {"code": "program-shows-bug"},
    }));

    // Without that device, the values still come from the others.
    report(&lab).on(Rusticl).succeeds().holds(json!({
        "title": "Kernel `k` gives wrong values on Portable Computing Language",
        "program": {"code": "program-device-absent", "runs": [{"result": "passes"}]},
    }));
    unzip(&lab);
    make_run(&lab).fault(&fault).exits(2).prints("FAILED");
}

#[test]
fn a_driver_that_agrees_with_its_own_recording_is_outvoted() {
    let (lab, fault) = (Lab::new(), format!("{MISCOMPILE} platform=Portable"));
    let source = kernel_source("global int *", SUM);
    lab.clreplay("capture --contents host -o app.cltrace --")
        .arg(program("compute"))
        .arg(source)
        .fault(&fault)
        .succeeds();
    report(&lab).seeing(&[Pocl, Rusticl]).fault(&fault).succeeds().holds(json!({
        "title": "Kernel `k` gives wrong values on Portable Computing Language",
        "program": {"code": "program-shows-bug", "runs": [{"result": "fails"}, {"result": "passes"}]},
    }));

    // Without that device only a read is known to differ, and the launch before it must stay.
    report(&lab).on(Rusticl).succeeds().holds(json!({"program": {"runs": [{"result": "passes"}]}}));
    unzip(&lab);
    make_run(&lab).fault(&fault).exits(2).prints("FAILED");
}

/// The layer lies over the simulator too, which therefore agrees with the replay.
#[test]
fn where_nothing_favours_a_side_neither_is_blamed() {
    let lab = Lab::new();
    capture(&lab, SUM).succeeds();
    report(&lab).on(Rusticl).fault(MISCOMPILE).succeeds().holds(json!({
        "title": "Kernel `k` gives different values on Portable Computing Language and on rusticl",
        "expected": "expected-as-recorded",
    }));
    assert!(unzip(&lab).contains("blames neither side"));
}

#[test]
fn a_program_that_does_not_show_the_fault_says_so_and_runs_in_the_sandbox() {
    let lab = Lab::new();
    capture(&lab, "out[i] = 1; if (i == 0) count[1] = 1").succeeds();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let said = (lab.clreplay("report app.cltrace -o bug.zip").env("ROUNDS", "1").layer("probe"))
        .env("PROBE_FILE", lab.write("notes", "harmless"))
        .env("PROBE_NEW_FILE", lab.path("new"))
        .env("PROBE_SOCKET", lab.path("socket"))
        .env("PROBE_TCP_PORT", tcp.local_addr().unwrap().port().to_string())
        .env("PROBE_UDP_PORT", udp.local_addr().unwrap().port().to_string())
        .env("PROBE_PROCESS", std::process::id().to_string())
        .succeeds();
    assert!(!lab.path("new").exists());
    said.prints("does NOT show the fault (out-of-bounds)").prints("passes on Portable Computing Language");

    let without_make = report(&lab).env("PATH", lab.folder());
    without_make.succeeds().holds(json!({"program": {"code": "c-program-not-built"}}));
}

#[test]
fn never_written_output_fails_where_new_memory_is_dirty() {
    let lab = Lab::new();
    lab.capture(program("reproducers")).arg("skipped_store").fault("dirty byte=171").succeeds();
    report(&lab).fault("dirty byte=171").succeeds().holds(json!({
        "expected": "expected-from-zeros",
        "program": {"code": "program-fails-where-dirty", "runs": [{"result": "fails"}]},
    }));
    unzip(&lab);
    make_run(&lab).fault("dirty byte=0").succeeds();
}

#[test]
fn a_build_that_failed_over_a_quoted_folder_keeps_the_quotes() {
    let lab = Lab::new();
    lab.write("kernels/step.h", "#define STEP 7\n");
    let source = format!("#include \"step.h\"\n{}", kernel_source("global int *", "out[i] = STEP"));
    lab.capture(program("compute")).arg(source).arg(format!("-I\"{}\"", lab.path("kernels").display())).run();
    let runs = json!([{"result": "fails"}, {"result": "passes"}]);
    report(&lab).seeing(&[Pocl, Rusticl]).succeeds().holds(json!({"program": {"runs": runs}}));
}

#[test]
fn edits_and_added_options_are_in_the_bundle() {
    let lab = Lab::new();
    capture(&lab, SUM).succeeds();
    let listed = lab.clreplay("extract app.cltrace --sources edited --json").succeeds().json();
    let file = listed["files"][0]["file"].as_str().unwrap();
    lab.write(file, String::from_utf8(lab.read(file)).unwrap().replace("+ 7", "+ STEP"));
    report(&lab).args("--sources edited --build-options -DSTEP=9").succeeds().holds(json!({"verdict": "differs"}));
    let sample = json!([{"samples": [{"expected": 7, "actual": 9}, {}, {}, {}, {}]}]);
    lab.clreplay("bisect bug.zip --no-sandbox").reports(json!({"verdict": "differs", "differences": sample}));
    assert!(!unzip(&lab).contains("--sources"));
}

#[test]
fn a_report_with_no_line_quotes_the_reduced_source() {
    let lab = Lab::new();
    let source = format!("int unused(int x) {{\nreturn x;\n}}\n{}", kernel_source("global int *", SUM));
    lab.capture(program("compute")).arg(source).succeeds();
    let report = lab.clreplay("report app.cltrace -o bug.md --no-sandbox");
    report.fault("build-crash source='3 * i'").succeeds();
    let text = String::from_utf8(lab.read("bug.md")).unwrap();
    let (_, quoted) = text.split_once("The source reduces to this").expect(&text);
    let (quoted, _) = quoted.split_once("## Reproduce it").unwrap();
    assert!(quoted.contains("3 * i") && !quoted.contains("unused"), "{text}");
}

#[test]
fn a_mistake_of_the_host_stays_in_the_trace_and_blames_no_device() {
    let lab = Lab::new();
    lab.capture(program("reproducers")).arg("early_reuse").succeeds();
    report(&lab).succeeds().holds(json!({
        "title": "The app misuses OpenCL: host-memory-reused",
        "program": {"code": "program-fails-where-read-late", "runs": [{"result": "fails"}]},
    }));
    // The program fails through that mistake alone.
    unzip(&lab);
    let main = String::from_utf8(lab.read("bug/reproducer/main.c")).unwrap();
    lab.write(
        "bug/reproducer/main.c",
        main.replace("change_and_release(host, 0, ", "change_and_release(host, 0, 0 * "),
    );
    make_run(&lab).succeeds();
    lab.clreplay("check bug.zip").exits(1).prints("host-memory-reused");
}

#[test]
fn a_leak_keeps_the_calls_that_fill_the_device() {
    let (lab, fault) = (Lab::new(), "capacity bytes=4200000");
    lab.capture(program("host_causes")).arg("leak_buffers").fault(fault).exits(1);
    report(&lab).succeeds().holds(json!({"program": {"runs": [{"result": "passes"}]}}));
    unzip(&lab);
    make_run(&lab).fault(fault).exits(2).prints("CL_MEM_OBJECT_ALLOCATION_FAILURE");
    lab.clreplay("reduce app.cltrace -o small.cltrace --no-sandbox").succeeds();
    lab.clreplay("bisect small.cltrace --no-sandbox").fault(fault).reports(json!({"seen_in": "both"}));
}

#[test]
fn relaxed_arithmetic_is_checked_against_the_strict_build() {
    let (lab, fault) =
        (Lab::new(), "miscompile from='* 3.0f' to='* 3.1f' with=-cl-fast-relaxed-math platform=Portable");
    let source = kernel_source("global float *", "out[i] = in[i] * 3.0f");
    lab.capture(program("compute")).arg(source).arg("-cl-fast-relaxed-math").fault(fault).succeeds();
    let said = json!({"expected": "expected-from-strict", "program": {"runs": [{"result": "fails"}]}});
    report(&lab).fault(fault).succeeds().holds(said);
    unzip(&lab);
    make_run(&lab).succeeds();
}

#[test]
fn a_stale_binary_is_checked_against_a_fresh_build() {
    let lab = Lab::new();
    lab.write(
        "sources/bump.cl",
        "kernel void bump(global const int *src, global int *dst) { dst[get_global_id(0)] = 7; }",
    );
    let app = |run: Run| run.arg("cached").env("SOURCE", lab.path("sources/bump.cl"));
    app(lab.bare(program("reproducers"))).fault("miscompile from='= 7' to='= 8'").succeeds();
    app(lab.capture(program("reproducers"))).succeeds();
    let said = json!({"expected": "expected-from-fresh-build", "program": {"runs": [{"result": "fails"}]}});
    report(&lab).args("--sources sources").succeeds().holds(said);
    unzip(&lab);
    make_run(&lab).on(Rusticl).exits(2).prints("cannot tell");
}

#[test]
fn a_dependence_on_the_sub_group_size_fails_with_narrow_ones() {
    let lab = Lab::new();
    let on_intel = |run: Run| run.on(Driver::Intel);
    // The driver chooses sub-groups of 8 or of 16, by the processor, so the work-groups must have room for wider ones.
    on_intel(capture(&lab, "out[i] = sub_group_reduce_add(i)").arg("-cl-std=CL3.0")).env("GROUP_SIZE", "64").succeeds();
    let said = json!({"expected": "expected-from-sub-group-size", "program": {"runs": [{"result": "fails"}]}});
    on_intel(report(&lab)).succeeds().holds(said);
    unzip(&lab);
    on_intel(make_run(&lab)).env("CL_CONFIG_CPU_VECTORIZER_MODE", "64").succeeds();
    make_run(&lab).exits(2).prints("cannot tell");
}
