//! `replay` makes the calls that a loop repeats without decoding them, and still makes and judges each one.

use clreplay_harness::{Lab, json, program};

fn captured() -> Lab {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("loops")).succeeds();
    lab
}

#[test]
fn every_launch_of_a_loop_runs_with_its_own_arguments() {
    let lab = captured();
    let logged = lab.replay().fault("log").succeeds();
    assert_eq!(logged.prints("same").stderr.matches("clfault: launch").count(), 301);
    lab.replay().fault("corrupt kernel=stir nth=50 arg=0").reports(json!({"verdict": "differs"}));
}

#[test]
fn a_launch_that_fails_once_in_a_loop_is_named() {
    let lab = captured();
    let [stirs, steps] = ["stir", "step_to"].map(|kernel| lab.calls_of(kernel));
    lab.replay().fault("launch-fail kernel=stir nth=50 status=-5").reports(
        json!({"verdict": "error", "call": stirs[49], "launch": 50, "status": "CL_OUT_OF_RESOURCES", "kernel": "stir"}),
    );
    lab.replay()
        .fault("launch-crash kernel=step_to nth=50")
        .reports(json!({"verdict": "crash", "call": steps[49], "launch": 199, "kernel": "step_to"}));
}
