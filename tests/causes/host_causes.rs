//! `explain` finds the causes that lie outside a kernel's code, and none on weak evidence.

use clreplay_harness::{Driver, Lab, Run, Value, assert_holds, json, program, sample};

const EXPLAIN: &str = "explain app.cltrace --oclgrind-time 0 --no-sandbox --budget 0";

fn capture(lab: &Lab, options: &str, case: &str) -> Run {
    lab.capture_with(options, program("host_causes")).arg(case)
}

/// The first cause must be this one, with all this evidence, and be the only one.
#[track_caller]
fn assert_cause(run: Run, cause: &str, evidence: &[&str]) -> Value {
    let explanation = run.arg("--json").exits(1).json();
    assert_eq!(explanation["causes"].as_array().unwrap().len(), 1, "{explanation:#}");
    let found = &explanation["causes"][0];
    assert_eq!(found["cause"], cause, "{explanation:#}");
    evidence.iter().for_each(|text| assert!(found["evidence"].as_str().unwrap().contains(text), "{text}: {found:#}"));
    explanation
}

#[track_caller]
fn assert_no_cause(run: Run, status: i32) -> Value {
    let explanation = run.arg("--json").exits(status).json();
    assert_eq!(explanation["causes"], json!([]), "{explanation:#}");
    explanation
}

fn has_code(notes: &Value, code: &str) -> bool {
    notes.as_array().unwrap().iter().any(|note| note["code"] == code)
}

const CAPACITY: &str = "capacity bytes=4200000";

#[test]
fn a_leak_fills_the_device() {
    let lab = Lab::new();
    capture(&lab, "", "leak_buffers").fault(CAPACITY).exits(1);
    let held = "4 MiB in 16 buffers of 256 KiB";
    let evidence = [held, "arg 1 `dst` of `bump`", "15 never used again", "16 never released", "which is a leak"];
    assert_cause(lab.clreplay(EXPLAIN), "out-of-memory", &evidence);
    assert_cause(lab.clreplay(EXPLAIN).fault(CAPACITY), "out-of-memory", &["recording and on this device", held]);
    capture(&lab, "", "leak_buffers").fault(CAPACITY).env("FIXED", "1").succeeds();
    assert_no_cause(lab.clreplay(EXPLAIN).fault(CAPACITY), 0);
}

#[test]
fn images_svm_and_sub_buffers_hold_memory_too() {
    for (case, held) in [
        ("leak_images", "16 images"),
        ("leak_svm", "16 SVM or USM allocations"),
        ("leak_views", "16 released, but kept"),
    ] {
        let lab = Lab::new();
        capture(&lab, "--contents host", case).fault(CAPACITY).exits(1);
        assert_cause(lab.clreplay(EXPLAIN), "out-of-memory", &[held, "of the device's 4 MiB"]);
    }
}

#[test]
fn memory_runs_out_at_a_launch() {
    let lab = Lab::new();
    capture(&lab, "", "leak_buffers").succeeds();
    let call = lab.calls_of("bump")[16];
    for (status, asked) in [(-4, format!("--call {call}")), (-5, String::new())] {
        let run = lab.clreplay(EXPLAIN).args(&asked).fault(&format!("{CAPACITY} lazy status={status}"));
        let explanation = assert_cause(run, "out-of-memory", &["on this device, but not", "17 buffers of 256 KiB"]);
        assert_eq!(explanation["causes"][0]["call"], call);
    }
}

#[test]
fn a_status_alone_does_not_show_that_memory_ran_out() {
    let lab = Lab::new();
    capture(&lab, "", "leak_buffers").env("FIXED", "1").fault("launch-fail status=-4 nth=20").exits(1);
    assert!(has_code(&assert_no_cause(lab.clreplay(EXPLAIN), 0)["remarks"], "memory-not-full"));

    // The device is nearly full, but it is the last launch's access that fails.
    capture(&lab, "", "leak_buffers").env("OVERRUN", "1").fault("capacity bytes=6400000; late-error nth=24").exits(1);
    assert_cause(lab.clreplay(EXPLAIN), "out-of-bounds", &["arg 0 `src`"]);

    capture(&lab, "", "leak_buffers").fault("capacity bytes=200000; limit allocation=100000").exits(1);
    assert_cause(lab.clreplay(EXPLAIN), "device-limit", &["CL_DEVICE_MAX_MEM_ALLOC_SIZE"]);
}

#[test]
fn a_launch_outlasts_the_watchdog() {
    let lab = Lab::new();
    capture(&lab, "", "long_launch").fault("watchdog ms=800 since=3").exits(1);
    let checked = lab.clreplay("check app.cltrace").exits(1);
    assert!(!checked.prints("watchdog may have ended it").stdout.contains("out of bounds"), "{checked}");
    let explain = || lab.clreplay(EXPLAIN).fault("log");
    let outcome = explain().exits(1);
    outcome.prints("watchdog: call").prints("on this device it finishes in").prints("split this launch");
    capture(&lab, "", "long_launch").fault("watchdog ms=800 since=3").env("FIXED", "1").succeeds();
    assert_no_cause(explain(), 0);
}

/// The launch takes its time by waiting, which leaves the processors to other tests.
const SLOW_THEN_LOST: &str = "launch-hang kernel=clear ms=1000; late-error kernel=clear";

#[test]
fn the_watchdog_is_found_in_a_host_trace_on_the_device_that_has_it() {
    let lab = Lab::new();
    capture(&lab, "--contents host", "two_launches").env("FIXED", "1").fault(SLOW_THEN_LOST).exits(1);
    let evidence = ["clEnqueueReadBuffer, gives CL_OUT_OF_RESOURCES", "no run finished"];
    let explanation = assert_cause(lab.clreplay(EXPLAIN).fault(SLOW_THEN_LOST), "watchdog", &evidence);
    assert_holds(&explanation, json!({"causes": [{"kernel": "clear"}], "finding": {"reason_code": "long-launch"}}));
    // The recorded time was not the kernel's own.
    assert!(has_code(&assert_no_cause(lab.clreplay(EXPLAIN), 0)["remarks"], "launch-quick-here"));
}

#[test]
fn a_quick_launch_or_a_wild_write_is_no_watchdog() {
    let lab = Lab::new();
    capture(&lab, "", "two_launches").env("FIXED", "1").fault("late-error kernel=clear").exits(1);
    assert_no_cause(lab.clreplay(EXPLAIN), 0);
    assert_no_cause(lab.clreplay(EXPLAIN).fault("late-error kernel=clear"), 2);
    capture(&lab, "", "two_launches").fault(SLOW_THEN_LOST).exits(1);
    let slow = lab.clreplay(EXPLAIN).fault("launch-hang kernel=clear ms=600");
    assert!(has_code(&assert_cause(slow, "out-of-bounds", &["index 127"])["not_tried"], "launch-too-slow"));
}

const OLD_COMPILER: &str = "miscompile from='+ 1' to='+ 2'";

#[test]
fn a_cached_binary_is_compared_with_a_fresh_build() {
    let lab = Lab::new();
    let cached = |options: &str, cache| capture(&lab, options, "cached").env("CACHE", cache);
    lab.bare(program("host_causes")).arg("cached").env("CACHE", "stale").fault(OLD_COMPILER).succeeds();
    cached("-o cold", "good").succeeds();
    lab.clreplay("extract cold --sources sources").succeeds();
    for contents in ["--contents full", "--contents host"] {
        cached(contents, "stale").succeeds();
        let loading = lab.calls_of("clCreateProgramWithBinary")[0];
        let explanation =
            assert_cause(lab.clreplay(EXPLAIN).args("--sources sources"), "stale-binary", &["256 values"]);
        assert_holds(&explanation, json!({"causes": [{"call": loading, "kernel": "bump"}]}));
        lab.clreplay("diff app.cltrace cold --json").exits(1).holds(json!({"cause": "stale-binary", "call": loading}));
        lab.clreplay("diff cold app.cltrace")
            .exits(1)
            .prints("stale-binary: ")
            .prints("the second capture loads")
            .prints(&format!("dump app.cltrace --calls {loading} "));
    }
    lab.clreplay(EXPLAIN)
        .succeeds()
        .prints("whose source is not in the trace")
        .prints("clreplay diff app.cltrace cold");

    cached("", "good").succeeds();
    assert_no_cause(lab.clreplay(EXPLAIN).args("--sources sources"), 0);
    lab.clreplay("diff app.cltrace cold --json").exits(1).holds(json!({"cause": null}));
    let elsewhere = assert_no_cause(lab.clreplay(EXPLAIN).on(Driver::Rusticl), 2);
    assert!(has_code(&elsewhere["remarks"], "binary-without-source"), "{elsewhere:#}");
}

#[test]
fn a_binary_is_stale_only_if_another_process_built_it() {
    let lab = Lab::new();
    let script = format!("CLFAULT=\"{OLD_COMPILER}\" $0 cached && $0 cached");
    lab.capture("sh").arg("-c").arg(script).arg(program("host_causes")).env("CACHE", "cache").fault("log").succeeds();
    let call = lab.calls_of("bump")[1];
    assert_cause(lab.clreplay(EXPLAIN).args(&format!("--call {call}")), "stale-binary", &["the source that call"]);
}

#[test]
fn a_crash_in_a_build_may_be_an_earlier_kernels() {
    let lab = Lab::new();
    let crashing = || capture(&lab, "", "build_after_launch").fault("build-crash source=later");
    crashing().exits(139);
    assert_cause(lab.clreplay(EXPLAIN), "out-of-bounds", &["index 127"]);
    crashing().env("FIXED", "1").exits(139);
    assert_cause(lab.clreplay(EXPLAIN), "compiler-crash", &["in the recording, but not on this device"]);
}

#[test]
fn runs_that_die_after_the_first_leave_no_answer() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    let explanation = assert_no_cause(lab.clreplay(EXPLAIN).fault("launch-crash since=2"), 2);
    assert!(has_code(&explanation["remarks"], "runs-died"), "{explanation:#}");
}

#[test]
fn a_bug_in_one_shape_of_launch_is_found_and_reported_once() {
    let lab = Lab::new();
    capture(&lab, "", "odd_steps").env("STEPS", "300").succeeds();
    let first_only = lab.clreplay(EXPLAIN).succeeds();
    first_only.prints("examined 1 launch of 1 kernel").prints("299 of the 299 further shapes of launch were left out");
    let (launches, explain) = (lab.calls_of("mark"), "explain app.cltrace --oclgrind-time 0 --no-sandbox");
    // However slow the machine is, one further shape is examined.
    let explanation = assert_cause(lab.clreplay(explain).args("--budget 1"), "out-of-bounds", &["past the end"]);
    assert!([100, 200].iter().any(|step| explanation["calls"][1]["call"] == launches[*step]), "{explanation:#}");

    capture(&lab, "", "odd_steps").env("STEPS", "3").succeeds();
    assert_cause(lab.clreplay(explain), "out-of-bounds", &["the same is found at call"]);
    capture(&lab, "", "odd_steps").env("STEPS", "3").env("FIXED", "1").succeeds();
    lab.clreplay(explain).succeeds().prints("examined 3 launches of 1 kernel");
}

#[test]
fn a_reference_runs_the_trace_once_and_keeps_its_own_failures() {
    let lab = Lab::new();
    capture(&lab, "", "two_launches").succeeds();
    let both = [Driver::Pocl, Driver::Rusticl];
    let explain =
        |fault| lab.clreplay(EXPLAIN).args("--device portable --reference rusticl").seeing(&both).fault(fault);
    // The reference dies in the first launch. The second is still examined, for this device's own faults.
    let outcome = explain("log platform=rusticl; launch-crash platform=rusticl").arg("--json").exits(1);
    assert_eq!(outcome.stderr.matches("clfault: launch bump").count(), 1, "{outcome}");
    outcome.holds(json!({"causes": [{"cause": "out-of-bounds"}], "finding": null, "inconclusive": null}));
    assert!(has_code(&outcome.json()["not_tried"], "no-reference-results"), "{outcome}");
    assert_eq!(outcome.json()["reference"]["platform"], "rusticl");

    // A `host` trace does not hold the launch's results, so only the reference can show which build is right.
    capture(&lab, "--contents host", "two_launches").env("FIXED", "1").succeeds();
    let run = explain("miscompile from='+ 1' to='+ 2' unless=-cl-opt-disable platform=Portable");
    let outcome = run.args(&format!("--call {}", lab.calls_of("bump")[0])).exits(1);
    outcome.prints("  reference    llvmpipe").prints("optimiser: call");
}

#[test]
fn a_worker_that_deadlocks_outside_the_driver_is_ended() {
    let lab = Lab::new();
    let deadlocking = || lab.bisect().args("--timeout 2 --no-sandbox").fault("lock-output nth=1");
    // A launch that prints makes the worker flush its output. Any other worker does so only when it is done.
    lab.capture(sample("printing")).succeeds();
    lab.bisect().arg("--no-sandbox").succeeds();
    deadlocking().reports(json!({"verdict": "hang", "reason_code": "worker-stalled"}));
    lab.capture(sample("saxpy")).succeeds();
    lab.bisect().arg("--no-sandbox").succeeds();
    deadlocking().reports(json!({"verdict": "same"}));
}
