//! `matrix` names the driver that is wrong, whichever recorded the trace, and names none without a majority.

use clreplay_harness::{Driver, Lab, Outcome, Run, json, kernel_source, program, sample};
use serde_json::Value;

const DRIVERS: [Driver; 3] = [Driver::Pocl, Driver::Intel, Driver::Oclgrind];
const INTEL_IS_WRONG: &str = "miscompile from='2.0f +' to='3.0f +' platform=Intel";

/// On PoCL, Intel and Oclgrind, in that order. The driver's own cache serves the builds.
fn matrix(lab: &Lab) -> Run {
    lab.clreplay("matrix app.cltrace --device pocl --device intel --device oclgrind --no-sandbox").seeing(&DRIVERS)
}

fn found(run: Run) -> Outcome {
    run.arg("--json").exits(1)
}

fn verdicts(verdicts: [&str; 3]) -> Value {
    json!(verdicts.map(|verdict| json!({"verdict": verdict})))
}

fn junit(lab: &Lab, path: &str) -> String {
    lab.bare("xmllint").arg("--xpath").arg(format!("string({path})")).arg("out.xml").succeeds().stdout.trim().into()
}

#[test]
fn a_wrong_driver_is_the_outlier_of_a_sound_recording() {
    let lab = Lab::new();
    lab.capture(program("chain")).arg("3").succeeds();
    matrix(&lab).succeeds().prints("same: 3 devices agree with the recording");
    let cells = |results: [&str; 3]| results.map(|result| json!({"result": result, "outlier": result != "same"}));
    let kernels = json!([
        {"name": "wave", "calls": 3, "devices": cells(["same", "differs", "same"])},
        {"name": "total", "calls": 1, "devices": cells(["same"; 3])},
    ]);
    let intel = json!({"verdict": "differs", "call": lab.calls_of("wave")[0], "kernel": "wave"});
    found(matrix(&lab).fault(INTEL_IS_WRONG)).holds(json!({
        "devices": [{"verdict": "same", "call": null}, intel, {"verdict": "same"}], "outliers": [1],
        "recording_is_outlier": false, "kernels": kernels,
    }));
    found(matrix(&lab).fault("launch-crash kernel=total platform=Intel")).holds(json!({"outliers": [1]}));
}

#[test]
fn a_wrong_driver_is_the_outlier_of_its_own_recording() {
    for contents in ["full", "host", "sampled"] {
        let lab = Lab::new();
        let capture = lab.capture_with(&format!("--contents {contents}"), program("chain"));
        capture.arg("3").on(Driver::Intel).fault(INTEL_IS_WRONG).succeeds();
        found(matrix(&lab).args("--junit out.xml").fault(INTEL_IS_WRONG)).holds(json!({
            "devices": verdicts(["differs", "same", "differs"]), "outliers": [1], "recording_is_outlier": true,
        }));
        let failing = "concat(count(//testcase), count(//failure), count(//testcase[2]/failure))";
        assert_eq!(junit(&lab, failing), "421", "{contents}");

        // Two devices that differ from the recording need not agree with each other.
        let apart = matrix(&lab).fault(INTEL_IS_WRONG).fault("miscompile from='2.0f +' to='4.0f +' platform=Oclgrind");
        found(apart).holds(json!({"outliers": [], "recording_is_outlier": false}));
    }
}

#[test]
fn devices_that_outvote_the_recording_are_compared_at_every_launch() {
    let lab = Lab::new();
    lab.capture(program("chain")).arg("3").on(Driver::Intel).fault(INTEL_IS_WRONG).succeeds();
    let launches = lab.calls_of("wave");
    // Each of PoCL's launches is right but for inputs that only the first launch lacks.
    let later = "miscompile from='2.0f +' to='(src[0] == 1 ? 2.0f : 9.0f) +' platform=Portable";
    let run = matrix(&lab).args("--junit out.xml").fault(INTEL_IS_WRONG).fault(later);
    let disagreements = json!([{"call": launches[0], "majority": 1}, {"call": launches[1], "majority": null}]);
    found(run).holds(json!({"disagreements": disagreements}));
    assert_eq!(junit(&lab, "count(//testcase[1]/failure)"), "1");
}

#[test]
fn nobody_is_named_without_a_majority() {
    let lab = Lab::new();
    lab.capture(program("chain")).arg("2").succeeds();
    let two = || lab.clreplay("matrix app.cltrace --no-sandbox").seeing(&DRIVERS[..2]).fault(INTEL_IS_WRONG);
    two().exits(1).prints("\nno majority: ");
    let explain = lab.clreplay("explain app.cltrace --reference majority --no-sandbox").seeing(&DRIVERS[..2]);
    explain.fault(INTEL_IS_WRONG).exits(2).warns("no majority");

    let none = json!({"outliers": [], "recording_is_outlier": false});
    let failing = "launch-fail kernel=total platform=Intel; launch-fail kernel=total platform=rusticl";
    let three = lab.clreplay("matrix app.cltrace --no-sandbox").seeing(&[Driver::Pocl, Driver::Intel, Driver::Rusticl]);
    found(three.fault(failing)).holds(none.clone());
    // What a layer or an option does to every device is no evidence against the recording.
    found(matrix(&lab).fault("miscompile from='2.0f +' to='3.0f +'")).holds(none);
}

#[test]
fn a_device_that_cannot_run_a_kernel_has_no_vote_and_is_never_same() {
    let lab = Lab::new();
    let source = kernel_source("global double *", "out[i] = 2.0f + in[i]");
    lab.capture(program("compute")).arg(source).succeeds();
    let run =
        |more: &[Driver]| lab.clreplay("matrix app.cltrace --no-sandbox").seeing(&[more, &[Driver::Rusticl]].concat());
    run(&[Driver::Pocl]).exits(2).prints("incomplete: 1 of 2 devices agrees").prints("cl_khr_fp64");
    let outcome = found(run(&[Driver::Intel]).fault(INTEL_IS_WRONG));
    outcome.holds(json!({"devices": [{"verdict": "differs"}, {"verdict": "unsupported"}], "outliers": []}));
    let last_row = outcome.json()["kernels"].as_array().unwrap().last().unwrap().clone();
    assert!(last_row["name"] == "k" && last_row["devices"][1]["result"] != "same", "{last_row}");

    // The simulator is slow, not wrong.
    let slow = matrix(&lab).args("--timeout 5 --json").fault("launch-hang kernel=k platform=Oclgrind").exits(2);
    slow.holds(json!({"devices": verdicts(["same", "same", "unsupported"]), "outliers": []}));
}

#[test]
fn a_failure_that_all_share_has_no_outlier() {
    let lab = Lab::new();
    lab.capture(sample("build_error")).run();
    matrix(&lab).exits(1).prints("no outlier: ").prints("next: clreplay explain");
}

#[test]
fn the_majority_is_the_reference_of_explain_reduce_and_report() {
    let lab = Lab::new();
    let fault = &format!("{INTEL_IS_WRONG} unless=-cl-opt-disable");
    lab.capture(program("chain")).arg("1").on(Driver::Intel).fault(fault).succeeds();
    let run = |words: &str| lab.clreplay(words).arg("--no-sandbox").seeing(&DRIVERS).fault(fault);
    let suggested = run("matrix app.cltrace").exits(1).stdout;
    let next = suggested.lines().last().unwrap().strip_prefix("next: clreplay ").unwrap();
    let pocl = json!({"platform": "Portable Computing Language"});
    for words in [next, "explain app.cltrace --reference majority"] {
        found(run(words)).holds(json!({"reference": pocl, "causes": [{"cause": "optimiser", "kernel": "wave"}]}));
    }
    let reduced = run("reduce app.cltrace --reference majority --budget 0.001 -o small.cltrace --json").succeeds();
    reduced.holds(json!({"finding": {"verdict": "differs", "kernel": "wave"}}));

    let report = lab.clreplay("report app.cltrace -o report.md --budget 0.001 --no-sandbox").fault(fault);
    report.seeing(&[Driver::Intel, Driver::Pocl, Driver::Rusticl]).succeeds();
    let markdown = String::from_utf8(lab.read("report.md")).unwrap();
    assert!(markdown.contains("| wave | 1 | **same** (outlier) | differs | differs |"), "{markdown}");
}
