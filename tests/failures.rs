//! Errors, crashes and hangs are findings with a call number, on whichever side they happened.

use clreplay_harness::{Driver, Lab, TRACE, assert_holds, json, program, sample};

fn chain(options: &str, fault: &str, status: i32) -> Lab {
    let lab = Lab::new();
    lab.capture_with(options, program("chain")).arg("6").fault(fault).exits(status);
    lab
}

#[test]
fn sigkill_loses_no_launch() {
    let lab = Lab::new();
    for contents in ["--contents host", "--contents full"] {
        lab.capture_with(contents, program("chain")).args("5000 kill").exits(137);
        lab.clreplay("info").arg(TRACE).reports(json!({"launches": 5000, "ended": {"signal": 9}, "complete": true}));
    }
}

#[test]
fn a_build_that_crashes_is_the_last_call_with_its_source() {
    let fault = "build-crash source=sin";
    let lab = chain("", fault, 139);
    let last = lab.calls().pop().unwrap();
    assert_holds(&last, json!({"function": "clBuildProgram", "status": null}));
    lab.clreplay("extract --sources sources").arg(TRACE).succeeds();
    lab.bare("grep").args("-r sin sources").succeeds().prints("sin(3.0f * src[i])");
    lab.bisect().fault(fault).reports(json!({"verdict": "crash", "call": last["call"], "seen_in": "both"}));
    lab.bisect().reports(json!({"verdict": "crash", "call": last["call"], "seen_in": "recording"}));
}

#[test]
fn a_driver_that_dies_only_on_replay_is_named_at_its_call() {
    let lab = chain("", "", 0);
    let (build, launch) = (lab.calls_of("clBuildProgram")[0], lab.calls_of("wave")[2]);
    for (fault, verdict, call) in [
        ("build-crash", "crash", build),
        ("build-exit status=0", "crash", build),
        ("build-fail", "error", build),
        ("launch-crash kernel=wave since=3", "crash", launch),
        ("launch-fail kernel=wave since=3", "error", launch),
    ] {
        for run in [lab.bisect(), lab.replay()] {
            run.arg("--no-sandbox")
                .fault(fault)
                .reports(json!({"verdict": verdict, "call": call, "seen_in": "replay"}));
        }
    }
}

#[test]
fn a_driver_that_exits_inside_a_call_has_crashed() {
    let lab = chain("", "launch-exit kernel=wave nth=2", 2);
    lab.bisect().reports(json!({"verdict": "crash", "call": lab.calls_of("wave")[1], "seen_in": "recording"}));
}

#[test]
fn a_release_that_never_returned_is_not_made_twice() {
    let lab = Lab::new();
    lab.capture("sh").arg("-c").arg(r#""$0" exits_in_release; "$0" exits_in_release"#).arg(program("mishaps")).run();
    let crash = json!({"function": "clReleaseMemObject", "seen_in": "recording"});
    lab.bisect().arg("--all").reports(json!({"verdict": "crash", "findings": [crash, crash]}));
}

#[test]
fn a_launch_that_outlasts_the_timeout_is_a_hang() {
    let lab = chain("", "", 0);
    let finding = json!({"verdict": "hang", "call": lab.calls_of("wave")[3], "kernel": "wave", "seen_in": "replay"});
    lab.bisect().args("--timeout 4 --no-sandbox").fault("launch-hang kernel=wave since=4").reports(finding);
}

#[test]
fn a_kernel_that_never_ends_is_a_hang() {
    let lab = chain("", "", 0);
    let fault = "miscompile from='*sum = all;' to='for (;;) *(volatile global int *)sum += all;'";
    lab.bisect().args("--timeout 5 --no-sandbox").fault(fault).reports(json!({"verdict": "hang", "kernel": "total"}));
}

#[test]
fn an_app_killed_inside_a_call_hung_only_if_it_outlasted_the_timeout() {
    let lab = Lab::new();
    let capture = lab.capture("sh").arg("-c").arg(r#"echo $$; exec "$0" 6"#).arg(program("chain"));
    let mut running = capture.fault("launch-hang kernel=wave nth=2").spawn();
    let app = running.wait_for("clfault: hanging");
    std::thread::sleep(std::time::Duration::from_millis(4500));
    lab.bare("sh").arg("-c").arg(format!("kill -KILL {app}")).succeeds();
    assert_eq!(running.wait().code, 137);

    let finding = json!({"verdict": "hang", "call": lab.calls_of("wave")[1], "seen_in": "recording"});
    lab.bisect().args("--timeout 4 --no-sandbox").reports(finding);
    let unfinished = json!({"verdict": "same", "judged": 1, "skipped": [{"call": lab.calls_of("wave")[1]}]});
    lab.bisect().args("--timeout 600 --no-sandbox").reports(unfinished);
}

#[test]
fn a_recorded_error_is_a_finding_for_bisect_but_not_for_replay() {
    let lab = Lab::new();
    lab.capture(sample("work_group")).on(Driver::Rusticl).exits(1);
    lab.replay().on(Driver::Rusticl).reports(json!({"verdict": "same"}));
    let finding = |seen_in| json!({"verdict": "error", "kernel": "reverse", "seen_in": seen_in});
    lab.bisect().on(Driver::Rusticl).reports(finding("both"));
    lab.bisect().reports(finding("recording"));
}

#[test]
fn a_build_failure_shows_the_log_and_the_line() {
    let lab = Lab::new();
    lab.capture(sample("build_error")).exits(1);
    lab.bisect().reports(json!({"verdict": "error", "status": "CL_BUILD_PROGRAM_FAILURE", "seen_in": "both"}));
    for driver in [Driver::Pocl, Driver::Rusticl] {
        lab.bisect().on(driver).exits(1).prints("address space").prints("halve(&values[get_global_id(0)]);");
    }
}

const LATE: &str = "late-error kernel=wave nth=3";

#[test]
fn a_late_error_on_replay_is_blamed_on_its_launch() {
    for contents in ["--contents full", "--contents host"] {
        let lab = chain(contents, "", 0);
        let call = lab.calls_of("wave")[2];
        let finding = json!({"verdict": "error", "call": call, "status": "CL_OUT_OF_RESOURCES", "seen_in": "replay"});
        lab.bisect().fault(LATE).reports(finding);
    }
}

#[test]
fn a_late_error_in_a_full_recording_is_blamed_on_its_launch() {
    let lab = chain("", LATE, 1);
    lab.bisect().reports(json!({"verdict": "error", "call": lab.calls_of("wave")[2], "seen_in": "recording"}));
}

#[test]
fn a_late_error_in_a_host_recording_names_the_read_and_the_suspects() {
    let lab = chain("--contents host", LATE, 1);
    let read = lab.calls_of("clEnqueueReadBuffer")[0];
    lab.bisect().reports(json!({"verdict": "error", "call": read, "seen_in": "recording"}));
    lab.bisect().exits(1).prints("wave");
}
