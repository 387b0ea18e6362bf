//! Legal apps that Intel's CPU runtime treats in a way of its own are recorded whole.

use clreplay_harness::{Driver::Intel, Lab, json, program};

#[test]
fn released_buffers_cancelled_commands_and_local_addresses_replay() {
    let (lab, app) = (Lab::new(), program("intel_traits"));
    for case in ["sub_buffers", "image", "cancelled", "local_address"] {
        let bare = lab.bare(&app).arg(case).on(Intel).succeeds();
        assert_eq!(lab.capture(&app).arg(case).on(Intel).succeeds().stdout, bare.stdout);
        assert_eq!(lab.info()["limitations"], json!([]), "{case}");
        lab.replay().on(Intel).reports(json!({"verdict": "same"}));
        let faulty = lab.bisect().on(Intel).fault("miscompile from='+ 1' to='+ 2'");
        faulty.reports(json!({"verdict": "differs", "call": lab.calls_of("bump")[0]}));
    }
}

#[test]
fn capture_does_not_keep_a_released_handle_usable() {
    let (lab, app) = (Lab::new(), program("intel_traits"));
    for run in [lab.bare(&app), lab.capture(&app)] {
        run.arg("use_after_release").on(Intel).succeeds().prints("the parent gives -38");
    }
}

#[test]
fn other_stores_without_the_optimiser_cast_no_doubt_on_the_recorded_driver() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("intel_traits")).arg("some_of_each_sub_group").on(Intel).succeeds();
    lab.replay().on(Intel).reports(json!({"verdict": "same"}));
    lab.replay().on(Intel).fault("miscompile from='+ 1' to='+ 2'").reports(json!({"verdict": "differs"}));
}
