//! A sample neither hides a fault nor makes one, and no command is blamed for what another can have done.

use crate::sampled::{self, bisect, range, slip};
use clreplay_harness::{Lab, TRACE, json, program};

/// The work-items reach their atomic function in the opposite order, as they may.
const OTHER_ORDER: &str = "miscompile from='item = get_global_id(0)' to='item = 255 - get_global_id(0)'";

fn capture(case: &str, fault: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with("--contents sampled", program("sampled_memory")).arg(case).fault(fault).succeeds();
    lab
}

#[test]
fn a_sample_of_one_of_two_lists_leaves_both_in_the_order_of_the_replay() {
    let lab = capture("two_lists", OTHER_ORDER);
    bisect(&lab).reports(json!({"verdict": "same", "verified_alone": 9}));
    let wrong_sum = "corrupt kernel=follow nth=6 arg=2 index=7 plus=1000";
    let bad = capture("two_lists", &format!("{OTHER_ORDER}; {wrong_sum}"));
    bisect(&bad).reports(json!({"noticed_at": bad.calls_of("clEnqueueReadBuffer")[0], "differences": [{"count": 1}]}));
    bisect(&lab).fault("corrupt kernel=mark arg=1 index=7").reports(json!({"verdict": "differs", "kernel": "mark"}));

    lab.clreplay(&format!("export {TRACE} -o exported --no-sandbox")).succeeds();
    let run = || lab.bare("make").args("-s -C exported CFLAGS=-O0 run");
    run().succeeds();
    run().fault(wrong_sum).exits(2).prints("FAILED");
}

#[test]
fn a_map_of_other_bytes_hides_no_fault() {
    for case in ["mapped_for_reading", "mapped_for_writing"] {
        let lab = capture(case, "");
        let launches = lab.calls_of("add");
        bisect(&lab).reports(json!({"verdict": "same", "verified_alone": 6}));
        let found = json!({"verdict": "differs", "noticed_at": launches[12]});
        bisect(&lab).fault("corrupt kernel=add nth=8 arg=0 index=7").reports(found);
    }
}

#[test]
fn a_sample_stays_a_suspect_beside_a_command_that_writes_the_object() {
    let lab = capture("bystander", "");
    bisect(&lab).reports(json!({"verdict": "same"}));
    let suspects = [lab.calls_of("other")[0], lab.calls_of("clEnqueueFillBuffer")[0]];
    bisect(&lab).fault("damage kernel=other bytes=404 index=7").reports(range(&suspects, lab.calls_of("add")[1]));
}

#[test]
fn explain_tries_each_shape_of_a_range() {
    let lab = capture("overrun", "corrupt kernel=overrun nth=21 arg=0 index=255");
    let report = lab.clreplay(&format!("explain {TRACE} --no-sandbox --json")).run().json();
    let cause = &report["causes"][0];
    assert_eq!((&cause["cause"], &cause["call"]), (&json!("out-of-bounds"), &json!(lab.calls_of("overrun")[20])));
}

#[test]
fn a_report_gives_the_whole_range_and_blames_no_sample() {
    let lab = sampled::capture("steps", &slip(14));
    let launches = lab.calls_of("step_on");
    lab.clreplay(&format!("report {TRACE} -o report.md --no-sandbox --budget 1")).run();
    let (report, first, last) = (String::from_utf8(lab.read("report.md")).unwrap(), launches[13], launches[39]);
    for expected in [
        format!("One of calls {first} to {last} "),
        format!("any of 27 commands from call {first} to call {last}"),
        format!("- call {first},"),
        format!("The first call that finds wrong values is call {}", launches[40]),
    ] {
        assert!(report.contains(&expected), "{expected}: {report}");
    }
}

#[test]
fn a_read_that_finds_wrong_values_may_be_the_cause() {
    let lab = sampled::capture("steps", "");
    bisect(&lab).fault(&slip(50)).exits(1).prints("The cause lies in this read itself, or between");
    bisect(&lab).fault(&slip(7)).exits(1).prints("The cause lies between");
}

#[test]
fn a_late_error_keeps_every_unfinished_launch_as_a_suspect() {
    for contents in ["host", "sampled"] {
        let (lab, late) = (Lab::new(), "late-error kernel=step_on nth=160");
        lab.capture_with(&format!("--contents {contents}"), program("sampled")).arg("new_sizes").fault(late).exits(1);
        let (call, report) = (lab.calls_of("step_on")[159], bisect(&lab).reports(json!({"verdict": "error"})));
        assert!(report["suspects"].as_array().unwrap().iter().any(|suspect| suspect["call"] == call), "{report}");
    }
}
