//! A command that waits for a failed event is cancelled, even where the driver says that it is complete.

use clreplay_harness::{Driver, Lab, TRACE, json, program};

#[test]
fn what_was_recorded_for_a_cancelled_command_blames_nothing() {
    for contents in ["full", "host", "sampled"] {
        let lab = Lab::new();
        lab.capture_with(&format!("--contents {contents}"), program("cancelled"))
            .arg("commands")
            .on(Driver::Intel)
            .succeeds();
        let cancelled =
            [lab.calls_of("clEnqueueCopyBuffer")[0], lab.calls_of("bump")[1], lab.calls_of("clEnqueueReadBuffer")[0]];
        for (command, driver) in [("bisect", Driver::Intel), ("replay", Driver::Pocl)] {
            let run = || lab.clreplay(&format!("{command} {TRACE} --no-sandbox")).on(driver);
            let report = run().reports(json!({"verdict": "same"}));
            for call in cancelled {
                let is_listed =
                    |note: &clreplay_harness::Value| note["call"] == call && note["code"] == "command-cancelled";
                assert!(report["skipped"].as_array().unwrap().iter().any(is_listed), "{contents}, {call}: {report}");
            }
            let found = json!({"verdict": "differs", "differences": [{"count": 1, "first_index": 7}]});
            run().fault("corrupt kernel=bump nth=2 arg=1 index=7").reports(found);
        }
    }
}

#[test]
fn a_launch_that_ran_in_spite_of_a_failed_event_is_replayed() {
    let lab = Lab::new();
    lab.capture(program("cancelled")).arg("behind_barrier").on(Driver::Intel).succeeds();
    let run = || lab.clreplay(&format!("bisect {TRACE} --no-sandbox")).on(Driver::Intel);
    run().reports(json!({"verdict": "same"}));
    let found = json!({"verdict": "differs", "call": lab.calls_of("bump")[1]});
    run().fault("corrupt kernel=bump since=2 arg=1 index=7").reports(found);
}
