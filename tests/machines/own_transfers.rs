//! Replay adds reads and writes to the app's calls. If a driver cannot do one, no call of the app's is blamed.

use clreplay_harness::{Driver, Lab, Run, absent, json, program};

const MISCOMPILE: &str = "miscompile from='+ 1' to='+ 2'";

fn captured(case: &str, contents: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with(&format!("--contents {contents}"), program("few_transfers")).arg(case).layer("refuse").succeeds();
    lab
}

fn refusing(run: Run, function: &str, by: &str) -> Run {
    run.arg("--no-sandbox").layer("refuse").env("REFUSE", function).env("REFUSE_BY", by)
}

#[track_caller]
fn is_incomplete(run: Run, code: &str) {
    let report = run.reports(json!({"verdict": "incomplete", "call": absent()}));
    assert!(report["skipped"].as_array().unwrap().iter().any(|note| note["code"] == code), "{report}");
}

#[test]
fn a_refused_transfer_leaves_the_verdict_incomplete() {
    let lab = captured("hidden_buffer", "full");
    for function in ["clEnqueueReadBuffer", "clEnqueueWriteBuffer", "clEnqueueCopyBuffer"] {
        is_incomplete(refusing(lab.bisect(), function, "error"), "own-transfer-failed");
    }
    is_incomplete(
        refusing(lab.bisect(), "clEnqueueCopyBuffer", "error").env("REFUSE_AFTER_LAUNCH", ""),
        "own-transfer-failed",
    );
    refusing(lab.bisect(), "clEnqueueFillBuffer", "error").reports(json!({"verdict": "same"}));
    let launch = lab.calls_of("bump")[0];
    let failing = refusing(lab.bisect(), "clEnqueueWriteBuffer", "error").fault("launch-fail");
    failing.reports(json!({"verdict": "error", "call": launch}));
}

#[test]
fn a_refused_fill_of_new_memory_matters_only_where_its_bytes_could_show() {
    for (case, with_fault) in [("unused_buffer", "differs"), ("mapped", "incomplete")] {
        let lab = captured(case, "host");
        let replay = || refusing(lab.replay(), "clEnqueueWriteBuffer", "error");
        replay().reports(json!({"verdict": "same", "skipped": [{"code": "own-transfer-failed"}]}));
        replay().fault(MISCOMPILE).reports(json!({"verdict": with_fault}));
    }
}

#[test]
fn a_crash_or_a_hang_in_a_transfer_is_no_finding() {
    let lab = captured("mapped", "full");
    is_incomplete(refusing(lab.bisect(), "clEnqueueReadBuffer", "crash"), "own-transfer-died");
    is_incomplete(refusing(lab.bisect(), "clEnqueueWriteBuffer", "crash"), "own-transfer-died");
    is_incomplete(refusing(lab.bisect(), "clEnqueueReadBuffer", "hang").args("--timeout 3"), "own-transfer-died");
}

/// A kernel that faults on a GPU, or damages the heap on a CPU, may show only at the next transfer.
#[test]
fn a_launch_after_which_transfers_stop_working_is_the_finding() {
    let lab = captured("mapped", "full");
    let launch = lab.calls_of("bump")[0];
    for by in ["error", "crash"] {
        let run = refusing(lab.bisect(), "clEnqueueReadBuffer", by).env("REFUSE_AFTER_LAUNCH", "");
        run.reports(json!({"verdict": by, "call": launch}));
    }
}

#[test]
fn a_1d_array_without_host_access_needs_no_copy_to_a_buffer() {
    for contents in ["full", "host"] {
        let lab = captured("hidden_1d_array", contents);
        let bisect = || lab.bisect().arg("--no-sandbox").layer("refuse");
        bisect().reports(json!({"verdict": "same", "skipped": []}));
        bisect().fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
        lab.clreplay("export app.cltrace -o c").succeeds();
        lab.bare("make").args("-C c run").layer("refuse").succeeds();
        lab.bare("make").args("-C c run").layer("refuse").fault(MISCOMPILE).exits(2);
    }
}

#[test]
fn a_call_that_an_adaptation_adds_is_not_the_apps() {
    let lab = Lab::new();
    lab.capture(program("pointer_arguments")).arg("usm").on(Driver::Intel).succeeds();
    lab.bisect().reports(json!({"verdict": "same"}));
    is_incomplete(refusing(lab.bisect(), "clSetKernelExecInfo", "error"), "own-call-failed");

    let lab = Lab::new();
    lab.capture(program("portability")).arg("finely_aligned_sub_buffer").succeeds();
    // There is room for the app's buffers, and none for a copy of the sub-buffer.
    is_incomplete(lab.bisect().fault("limit align=512; capacity bytes=4096"), "own-call-failed");
}
