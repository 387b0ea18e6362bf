//! A reset of the GPU by Windows (TDR) is the cause `watchdog`.

use clreplay_harness::{Lab, Run, Value, json, windows};

const EXPLAIN: &str = "explain app.cltrace --oclgrind-time 0 --budget 0 --json";

/// On a GPU that fails in this way so long into the launch of `clear`.
fn resetting(run: Run, how: &str, milliseconds: u32) -> Run {
    let run = run.fault("gpu").layer("reset").env("RESET_KERNEL", "clear");
    run.env("RESET_AS", how).env("RESET_MS", milliseconds.to_string())
}

fn capture(lab: &Lab, options: &str) -> Run {
    lab.capture_with(options, windows::program("host_causes")).arg("two_launches").env("FIXED", "1")
}

#[track_caller]
fn assert_reset(explanation: &Value, evidence: &str) {
    let cause = &explanation["causes"][0];
    assert_eq!((&cause["cause"], &cause["kernel"]), (&json!("watchdog"), &json!("clear")), "{explanation:#}");
    for text in [evidence, "(TDR)", "TdrDelay"] {
        assert!(cause["evidence"].as_str().unwrap().contains(text), "{text}: {cause:#}");
    }
}

#[test]
fn a_recorded_reset_is_explained_on_linux() {
    let lab = Lab::windows();
    let explain = || lab.linux().clreplay(EXPLAIN).fault("launch-hang kernel=clear ms=600");
    for (how, evidence) in [("-36", "CL_INVALID_COMMAND_QUEUE"), ("abort", "the app dies")] {
        resetting(capture(&lab, "--contents host"), how, 2100).run();
        assert_reset(&explain().exits(1).json(), evidence);
    }
}

#[test]
fn a_reset_in_the_replay_is_explained() {
    let lab = Lab::windows();
    capture(&lab, "").succeeds();
    assert_reset(&resetting(lab.clreplay(EXPLAIN), "-5", 2100).exits(1).json(), "CL_OUT_OF_RESOURCES");
    assert_reset(&resetting(lab.clreplay(EXPLAIN), "abort", 2100).exits(1).json(), "0xC0000409");
}

#[test]
fn a_quick_failure_or_one_on_a_cpu_is_no_reset_on_linux() {
    let lab = Lab::windows();
    resetting(capture(&lab, "--contents host"), "-36", 0).exits(1);
    let explanation = lab.linux().clreplay(EXPLAIN).run().json();
    assert_eq!(explanation["causes"], json!([]), "{explanation:#}");
    let on_cpu = capture(&lab, "--contents host").layer("reset").env("RESET_KERNEL", "clear");
    on_cpu.env("RESET_AS", "abort").env("RESET_MS", "2100").exits(0xC000_0409_u32.cast_signed());
    let explanation = lab.linux().clreplay(EXPLAIN).fault("launch-hang kernel=clear ms=600").run().json();
    assert_eq!(explanation["causes"], json!([]), "{explanation:#}");
}

#[test]
fn a_failure_after_a_slow_launch_and_a_wild_write_is_no_reset_on_linux() {
    let lab = Lab::windows();
    let wild = lab.capture_with("--contents host", windows::program("host_causes")).arg("two_launches");
    resetting(wild, "-36", 2100).exits(1);
    let explain = lab.linux().clreplay(EXPLAIN).fault("launch-hang kernel=bump ms=600");
    explain.exits(1).holds(json!({"causes": [{"cause": "out-of-bounds", "kernel": "clear"}]}));
}

#[test]
fn wrong_results_after_two_seconds_get_a_remark_on_linux() {
    let lab = Lab::windows();
    let slow = "gpu; launch-hang kernel=clear ms=2100; corrupt kernel=clear arg=0";
    capture(&lab, "").fault(slow).succeeds();
    let explanation = lab.linux().clreplay(EXPLAIN).run().json();
    assert!(
        explanation["remarks"].as_array().unwrap().iter().any(|it| it["code"] == "tdr-possible"),
        "{explanation:#}"
    );
    assert!(explanation["causes"].as_array().unwrap().iter().all(|it| it["cause"] != "watchdog"), "{explanation:#}");
}
