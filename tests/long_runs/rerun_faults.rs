//! A fault that comes back in one rerun does not pass for a spread. The layer counts the launches of each process, and
//! `add_up` needs no rewriting, so the worker that reruns it has the fault in its first run only.

use clreplay_harness::{Lab, TRACE, json, program};

const ONCE: &str = "corrupt kernel=add_up nth=6 arg=1 index=7 plus=20000";

fn capture(case: &str, contents: &str, fault: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with(&format!("--contents {contents}"), program("related_buffers")).arg(case).fault(fault).succeeds();
    lab
}

fn is_found_on_replay_only(case: &str, recording: &str, runs: &[(&str, &str)]) {
    for (contents, command) in runs {
        let lab = capture(case, contents, recording);
        let run = || lab.clreplay(&format!("{command} {TRACE} --no-sandbox"));
        run().reports(json!({"verdict": "same"}));
        run().fault(ONCE).reports(json!({"verdict": "differs", "differences": [{"count": 1, "first_index": 7}]}));
    }
}

#[test]
fn one_wrong_sum_is_not_put_down_to_order() {
    is_found_on_replay_only("sums_of_turns", "", &[("full", "replay"), ("host", "bisect"), ("sampled", "bisect")]);
}

#[test]
fn one_wrong_sum_is_not_put_down_to_rounding() {
    let rounds_up =
        "miscompile from='(values[get_global_id(0)] / 0.001f)' to='nextafter(values[get_global_id(0)] / 0.001f, 1e9f)'";
    is_found_on_replay_only("sums_of_levels", rounds_up, &[("full", "replay"), ("host", "bisect")]);
}

#[test]
fn integers_that_the_order_changes_are_not_said_to_round() {
    let lab = capture("sums_of_turns", "sampled", "");
    let run = |fault| lab.replay().arg("--no-sandbox").fault(fault);
    // Other orders move each sum by more than this.
    let report =
        run("corrupt kernel=add_up nth=6 arg=1 index=7 plus=3").reports(json!({"verdict": "same", "rounded": 0}));
    let codes: Vec<_> = report["inferred"].as_array().unwrap().iter().map(|note| &note["code"]).collect();
    assert!(codes.contains(&&json!("order-changes-integers")), "{report}");
}
