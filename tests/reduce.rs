//! `reduce` keeps the failure, and drops the rest.

use clreplay_harness::Driver::{Pocl, Rusticl};
use clreplay_harness::{Lab, Run, TRACE, Value, field, json, program, sample};

const CRASH: &str = "build-crash source=popcount and=rotate";
const MISCOMPILE: &str = "miscompile from='3.0f * src' to='3.5f * src'";

fn reduce(lab: &Lab, options: &str) -> Run {
    lab.clreplay("reduce app.cltrace -o small.cltrace --no-sandbox --json").args(options)
}

fn small(lab: &Lab) -> Run {
    lab.clreplay("bisect small.cltrace --no-sandbox")
}

fn notes(result: &Value) -> String {
    result["notes"].to_string()
}

fn small_source(lab: &Lab) -> String {
    lab.clreplay("extract small.cltrace --sources out").succeeds();
    lab.bare("sh").arg("-c").arg("find out -name '*.cl' -exec cat {} +").succeeds().stdout
}

#[test]
fn two_hundred_launches_reduce_to_the_miscompiled_one() {
    let lab = Lab::new();
    lab.capture(program("chain")).succeeds();
    let (before, fault) = (lab.read(TRACE), "miscompile from='all += ' to='all -= '");
    let result = reduce(&lab, "").fault(fault).succeeds().json();
    assert_eq!((&result["before"]["launches"], &result["after"]["launches"]), (&json!(201), &json!(1)));
    assert_eq!((field(&result, "/before/lines"), field(&result, "/after/lines")), (&json!(9), &json!(5)));
    assert!(notes(&result).contains("--reference"), "{result}");
    assert_eq!(result["note_codes"], json!(["reduce-needs-reference"]));
    small(&lab).fault(fault).reports(json!({"verdict": "differs", "kernel": "total"}));
    small(&lab).reports(json!({"verdict": "same", "judged": 1}));
    assert_eq!(lab.read(TRACE), before);
}

#[test]
fn keeps_the_launches_that_a_failure_needs() {
    let (lab, fault) = (Lab::new(), "corrupt kernel=wave since=3 arg=1 index=7 scale=2");
    lab.capture(program("chain")).arg("20").succeeds();
    assert_eq!(reduce(&lab, "").fault(fault).succeeds().json()["after"]["launches"], 3);
    small(&lab).fault(fault).reports(json!({"verdict": "differs", "kernel": "wave", "launch": 3}));
    small(&lab).reports(json!({"verdict": "same", "judged": 3}));
}

#[test]
fn a_compiler_crash_is_cut_to_its_two_constructs() {
    let lab = Lab::new();
    lab.capture(sample("compiler_crash")).fault(CRASH).exits(139);
    let result = reduce(&lab, "").fault(CRASH).succeeds().json();
    assert_eq!(result["before"]["lines"], 700);
    let source = small_source(&lab);
    assert!(source.lines().count() < 20 && source.contains("popcount") && source.contains("rotate"), "{source}");
    small(&lab).fault(CRASH).reports(json!({"verdict": "crash", "function": "clBuildProgram", "seen_in": "both"}));
    small(&lab).reports(json!({"verdict": "crash", "seen_in": "recording"}));
}

#[test]
fn a_crash_seen_only_in_the_recording_keeps_its_source() {
    let lab = Lab::new();
    lab.capture(sample("compiler_crash")).fault(CRASH).exits(139);
    let result = reduce(&lab, "").succeeds().json();
    assert_eq!((&result["after"]["lines"], &result["tried"]), (&json!(700), &json!(0)));
    assert!(notes(&result).contains("only in the recording"), "{result}");
    assert_eq!(result["note_codes"], json!(["not-reproduced"]));
}

#[test]
fn a_build_error_stays_the_same_error() {
    let lab = Lab::new();
    lab.capture(sample("build_error")).exits(1);
    let complaint = |finding: Value| finding["source"]["text"].as_str().map(|line| line.trim().to_owned());
    let before = complaint(lab.bisect().reports(json!({"verdict": "error"})));
    let result = reduce(&lab, "").succeeds().json();
    assert!(result["after"]["lines"].as_u64().unwrap() < result["before"]["lines"].as_u64().unwrap(), "{result}");
    let after = complaint(small(&lab).reports(json!({"verdict": "error", "seen_in": "both"})));
    assert!(before.is_some() && before == after, "{before:?} became {after:?}");
}

#[test]
fn a_reference_lets_the_source_of_a_wrong_result_be_cut() {
    let (lab, fault) = (Lab::new(), format!("{MISCOMPILE} platform=rusticl"));
    lab.capture_with("--contents host", program("chain")).arg("4").succeeds();
    let result =
        reduce(&lab, "--device rusticl --reference pocl").seeing(&[Pocl, Rusticl]).fault(&fault).succeeds().json();
    assert_eq!(result["after"]["launches"], 1);
    let source = small_source(&lab);
    assert!(source.contains("3.0f * src") && !source.contains("total"), "{source}");
    small(&lab).on(Rusticl).fault(&fault).reports(json!({"verdict": "differs", "kernel": "wave"}));
    small(&lab).on(Rusticl).reports(json!({"verdict": "same"}));
}

#[test]
fn a_trace_that_does_not_fail_is_refused() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    lab.write("small.cltrace", "precious");
    reduce(&lab, "--budget 1").exits(2).warns("does not fail");
    assert_eq!(lab.read("small.cltrace"), b"precious");
    lab.clreplay("reduce app.cltrace -o app.cltrace").exits(2).warns("also the input");
}

#[test]
fn a_spent_budget_leaves_the_best_trace_so_far() {
    let lab = Lab::new();
    lab.capture(sample("compiler_crash")).fault(CRASH).exits(139);
    assert_eq!(reduce(&lab, "--budget 0.001").fault(CRASH).succeeds().json()["finished"], false);
    small(&lab).fault(CRASH).reports(json!({"verdict": "crash", "seen_in": "both"}));
}

/// Whether a child's main thread is in the sleep with which the fault layer hangs.
fn has_sleeping_worker(parent: u32) -> bool {
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    assert!(!read(format!("/proc/{parent}/stat")).contains(") Z"), "reduce ended by itself");
    let is_asleep =
        |child| read(format!("/proc/{child}/syscall")).starts_with(&format!("{} ", libc::SYS_clock_nanosleep));
    read(format!("/proc/{parent}/task/{parent}/children")).split_whitespace().any(is_asleep)
}

#[test]
fn ctrl_c_leaves_the_best_trace_so_far() {
    let lab = Lab::new();
    lab.capture(sample("compiler_crash")).fault(CRASH).exits(139);
    // The first candidate without the crash hangs instead, so the signal comes in the middle of the work.
    let running =
        reduce(&lab, "").fault(&format!("{CRASH}; build-hang source=popcount; build-hang source=rotate")).spawn();
    while !has_sleeping_worker(running.id()) {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    running.signal_group(libc::SIGINT);
    let outcome = running.wait();
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    assert!(notes(&outcome.json()).contains("interrupted"));
    assert_eq!(outcome.json()["note_codes"], json!(["reduce-interrupted"]));
    small(&lab).fault(CRASH).reports(json!({"verdict": "crash", "seen_in": "both"}));
}
