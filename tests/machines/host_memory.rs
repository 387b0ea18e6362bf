//! Memory that the host shares with a discrete GPU: Intel's migrating USM, and `CL_MEM_USE_HOST_PTR` with or without a
//! copy on the device. Layers stand in for those drivers.

use clreplay_harness::{Driver, Lab, Outcome, Run, TRACE, json, program};

const MISCOMPILE: &str = "miscompile from='+ 1' to='+ 2'";

fn migrating(run: Run) -> Run {
    run.on(Driver::Intel).layer("migrating_usm")
}

fn moves_to_host(outcome: &Outcome) -> usize {
    outcome.stderr.matches("usm: moved to the host").count()
}

/// Captures a case in both ways. The app must notice nothing, and each trace must tell a good driver from a bad one.
fn check_usm(case: &str, more: impl Fn(&Lab, &str)) {
    let (lab, app) = (Lab::new(), program("shared_usm"));
    let bare = migrating(lab.bare(&app)).arg(case).succeeds();
    for contents in ["host", "full"] {
        let captured = migrating(lab.capture_with(&format!("--contents {contents}"), &app)).arg(case).succeeds();
        assert_eq!((&captured.stdout, moves_to_host(&captured)), (&bare.stdout, moves_to_host(&bare)), "{contents}");
        assert_eq!(lab.info()["limitations"], json!([]), "{contents}");
        lab.bisect().reports(json!({"verdict": "same"}));
        lab.bisect().fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
        more(&lab, contents);
    }
}

#[test]
fn shared_usm_stays_on_the_device_while_launches_are_unfinished() {
    check_usm("unfinished_launches", |_, _| {});
}

#[test]
fn stores_into_shared_usm_are_recorded_and_replayed_without_a_touch() {
    check_usm("stores_between_launches", |lab, contents| {
        let replayed = migrating(lab.bisect()).arg("--json").succeeds();
        assert_eq!(moves_to_host(replayed.holds(json!({"verdict": "same"}))), 0);
        if contents == "full" {
            lab.clreplay(&format!("export {TRACE} -o c")).succeeds();
            assert_eq!(moves_to_host(migrating(lab.bare("make").args("-C c run")).succeeds().prints("passed")), 0);
        }
    });
}

#[test]
fn a_transfer_whose_host_end_is_on_the_device_is_recorded() {
    for case in ["blocking_transfers", "queued_transfers"] {
        check_usm(case, |lab, _| {
            let dump = lab.clreplay("dump --verbose").arg(TRACE).succeeds().stdout;
            assert!(dump.contains("download"), "{dump}");
        });
    }
}

#[test]
fn a_write_source_that_moves_to_the_device_is_not_reused() {
    check_usm("write_source", |lab, _| _ = lab.clreplay("check").arg(TRACE).reports(json!({"findings": []})));
}

#[test]
fn an_argument_and_a_pattern_may_lie_in_shared_usm() {
    check_usm("argument_and_pattern", |_, _| {});
}

#[test]
fn a_pointer_is_found_in_shared_usm_that_an_earlier_launch_took() {
    check_usm("stored_pointer", |_, _| {});
}

#[test]
fn another_threads_launch_may_take_shared_usm_at_any_time() {
    check_usm("two_threads", |_, _| {});
}

#[test]
fn a_callback_may_store_into_shared_usm_and_launch() {
    check_usm("stores_in_callback", |_, _| {});
}

/// `copies` is the layer's `DISCRETE_COPIES`. Gives what the app printed.
fn check_host_pointer(case: &str, copies: Option<&str>) -> String {
    let (lab, app) = (Lab::new(), program("host_pointers"));
    let discrete = |run: Run| copies.into_iter().fold(run.layer("discrete"), |run, it| run.env("DISCRETE_COPIES", it));
    let bare = discrete(lab.bare(&app)).arg(case).succeeds().stdout;
    for contents in ["host", "full"] {
        let captured = discrete(lab.capture_with(&format!("--contents {contents}"), &app)).arg(case).succeeds();
        assert_eq!(captured.stdout, bare, "{case}, {contents}");
        discrete(lab.bisect()).reports(json!({"verdict": "same"}));
        discrete(lab.bisect()).fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
    }
    bare
}

fn distinct_lines(text: &str) -> usize {
    text.lines().collect::<std::collections::BTreeSet<_>>().len()
}

#[test]
fn stores_behind_a_zero_copy_host_pointer_are_recorded() {
    for case in ["buffer", "sub_buffer", "image"] {
        assert_eq!(distinct_lines(&check_host_pointer(case, None)), 3, "each store reaches the kernel");
    }
}

#[test]
fn stores_that_never_reach_the_devices_copy_are_not_replayed() {
    for (case, copies) in [("buffer", "early"), ("sub_buffer", "late"), ("image", "late")] {
        assert_eq!(distinct_lines(&check_host_pointer(case, Some(copies))), 1, "no later store reaches the kernel");
    }
}

#[test]
fn host_memory_that_is_stale_after_a_kernel_is_not_replayed() {
    assert_ne!(check_host_pointer("written_by_kernel", Some("early")), check_host_pointer("written_by_kernel", None));
}

#[test]
fn a_host_trace_compares_results_that_the_app_reads_in_place() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("host_pointers")).arg("read_in_place").layer("discrete").succeeds();
    lab.bisect().on(Driver::Intel).reports(json!({"verdict": "same"}));
    lab.bisect().fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "wave"}));
}

#[test]
fn a_host_capture_stops_reading_an_object_of_which_the_device_has_a_copy() {
    let reads = |copies: &[&str]| {
        let lab = Lab::new();
        let run = lab.capture_with("--contents host", program("host_pointers")).arg("buffer").fault("log");
        let run = copies.iter().fold(run.layer("discrete"), |run, it| run.env("DISCRETE_COPIES", it));
        run.succeeds().stderr.matches("clfault: read 2048").count()
    };
    assert_eq!((reads(&[]), reads(&["early"])), (6, 2));
}
