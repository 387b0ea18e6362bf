//! Without a reference device, `reduce` keeps a result that optimisation changes, or undefined behaviour.

use clreplay_harness::{Lab, Run, Value, json, program};

const OPTIMISER: &str = "miscompile from='+ 100' to='+ 101' unless=-cl-opt-disable";

fn reduce(lab: &Lab) -> Run {
    lab.clreplay("reduce app.cltrace -o small.cltrace --no-sandbox --json")
}

fn small(lab: &Lab) -> Run {
    lab.clreplay("bisect small.cltrace --no-sandbox")
}

fn small_source(lab: &Lab) -> String {
    let listed = lab.clreplay("extract small.cltrace --sources out --json").succeeds().json();
    String::from_utf8(lab.read(listed["files"][0]["file"].as_str().unwrap())).unwrap()
}

#[track_caller]
fn assert_has(source: &str, kept: &[&str], gone: &[&str]) {
    kept.iter().for_each(|text| assert!(source.contains(text), "`{text}` is missing from:\n{source}"));
    gone.iter().for_each(|text| assert!(!source.contains(text), "`{text}` is still in:\n{source}"));
}

/// The reduced trace must hold the right results, and its kernel must have gained no undefined behaviour.
fn assert_keeps_the_miscompile(lab: &Lab, result: &Value) {
    assert_eq!(result["note_codes"], json!(["unoptimised-reference"]));
    assert_has(&small_source(lab), &["+ 100", "value = in[i];", "return 3 * x;"], &["/ 7", "add_up", "ramp", "#"]);
    small(lab).fault(OPTIMISER).reports(json!({"verdict": "differs", "kernel": "scale"}));
    small(lab).reports(json!({"verdict": "same", "judged": 1}));
}

#[test]
fn a_miscompile_in_the_recording_is_reduced_against_the_unoptimised_build() {
    let lab = Lab::new();
    lab.capture(program("reducible")).fault(OPTIMISER).succeeds();
    assert_keeps_the_miscompile(&lab, &reduce(&lab).fault(OPTIMISER).succeeds().json());
}

#[test]
fn so_is_one_that_only_the_replay_of_a_host_trace_has() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("reducible")).succeeds();
    assert_keeps_the_miscompile(&lab, &reduce(&lab).fault(OPTIMISER).succeeds().json());
}

#[test]
fn without_any_reference_one_candidate_cuts_what_the_kernel_cannot_reach() {
    let (lab, fault) = (Lab::new(), "miscompile from='+ 100' to='+ 101'");
    lab.capture(program("reducible")).succeeds();
    let result = reduce(&lab).fault(fault).succeeds().json();
    // The other candidate is the launch alone.
    assert_eq!((&result["tried"], &result["after"]["lines"]), (&json!(2), &json!(10)));
    assert_has(&small_source(&lab), &["/ 7", "triple"], &["Bounds", "retired", "sum", "#", "/*"]);
    small(&lab).fault(fault).reports(json!({"verdict": "differs", "kernel": "scale"}));
    small(&lab).reports(json!({"verdict": "same", "judged": 1}));
}

#[test]
fn a_race_that_fails_nowhere_is_kept_with_its_barriers_and_its_result() {
    let lab = Lab::new();
    lab.capture(program("reducible")).args("sum write-only").succeeds();
    assert_eq!(reduce(&lab).succeeds().json()["note_codes"], json!(["cause-kept"]));
    let race =
        ["partial[id] = value;", "if (id < step) partial[id] +=", "if (step >= last_barrier) barrier", "= total;"];
    assert_has(&small_source(&lab), &race, &["unrelated", "triple", "safe_sum"]);
    small(&lab).reports(json!({"verdict": "same", "judged": 1}));
    let explained = lab.clreplay("explain small.cltrace --no-sandbox --json").exits(1).json();
    let causes = Vec::from_iter(explained["causes"].as_array().unwrap().iter().map(|found| &found["cause"]));
    assert!(
        causes.contains(&&json!("race")) && causes.iter().all(|it| *it == "race" || *it == "access-flags"),
        "{explained}"
    );
}

#[test]
fn its_corrected_twin_has_nothing_to_reduce() {
    let lab = Lab::new();
    lab.capture(program("reducible")).arg("safe_sum").succeeds();
    reduce(&lab).exits(2).warns("does not fail");
}
