//! Whatever goes wrong during a capture, the app does what it would have, and the trace says what it lacks.

use clreplay_harness::{Lab, Run, TRACE, executable, json, program};
use std::time::{Duration, Instant};

fn capture(lab: &Lab, options: &str, case: &str) -> Run {
    std::fs::create_dir_all(lab.path("tmp")).unwrap();
    lab.capture_with(options, program("mishaps")).arg(case).env("TMPDIR", lab.path("tmp"))
}

fn left_nothing(lab: &Lab) {
    assert_eq!(std::fs::read_dir(lab.path("tmp")).unwrap().count(), 0);
}

fn verdict(lab: &Lab, expected: &str) {
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": expected}));
}

fn same_unless_miscompiled(lab: &Lab) {
    verdict(lab, "same");
    lab.bisect().arg("--no-sandbox").fault("miscompile from='+ 1' to='+ 2'").reports(json!({"verdict": "differs"}));
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_full_disk_stops_the_trace_but_not_the_app() {
    let lab = Lab::new();
    let limited = lab.bare("prlimit").arg("--fsize=8000000").arg(executable()).args("capture -o").arg(TRACE);
    limited.arg(program("mishaps")).arg("noisy").exits(2).prints("finished").warns("cannot write all of");
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": false}));
    verdict(&lab, "incomplete");
    capture(&lab, "-o /dev/full", "noisy").exits(2).prints("finished").warns("No space left");
}

#[test]
fn the_size_limit_stops_the_trace_but_not_the_app() {
    let lab = Lab::new();
    capture(&lab, "--max-size 3M", "noisy").succeeds().prints("finished").warns("--max-size");
    assert!((2_500_000..=3_000_000).contains(&lab.read(TRACE).len()), "{}", lab.read(TRACE).len());
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": false, "ended": {"exit": 0}}));
    verdict(&lab, "incomplete");
    lab.capture_with("--max-size lots", "true").exits(2).warns("500M");
}

#[test]
fn the_app_outlives_a_killed_recorder() {
    let lab = Lab::new();
    let mut running = capture(&lab, "", "pauses").spawn();
    running.wait_for("ready");
    eventually(|| lab.clreplay("dump").arg(TRACE).run().stdout.contains("clEnqueueReadBuffer"));
    // SAFETY: the process is a child that has not been waited for.
    unsafe { libc::kill(running.id().cast_signed(), libc::SIGKILL) };
    running.wait();
    lab.write("go", "");
    eventually(|| lab.path("finished").exists());
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": false, "ended": null}));
    verdict(&lab, "incomplete");
    left_nothing(&lab);
}

#[test]
fn an_interrupt_is_the_apps_to_handle() {
    let lab = Lab::new();
    for (case, status, ended) in [("pauses", 130, json!({"signal": 2})), ("handles_interrupt", 11, json!({"exit": 11}))]
    {
        // A shell starts its background jobs with the signal ignored.
        let command = lab.bare("env").arg("--default-signal=INT").arg(executable()).args("capture -o").arg(TRACE);
        let mut running = command.arg(program("mishaps")).arg(case).spawn();
        running.wait_for("ready");
        running.signal_group(libc::SIGINT);
        assert_eq!(running.wait().code, status);
        lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": true, "ended": ended}));
    }
}

#[test]
fn a_signal_to_the_recorder_alone_reaches_the_app() {
    let lab = Lab::new();
    let mut running = capture(&lab, "", "pauses").spawn();
    running.wait_for("ready");
    // SAFETY: the process is a child that has not been waited for.
    unsafe { libc::kill(running.id().cast_signed(), libc::SIGTERM) };
    assert_eq!(running.wait().code, 143);
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": true, "ended": {"signal": 15}}));
}

#[test]
fn an_app_may_close_every_descriptor() {
    let lab = Lab::new();
    capture(&lab, "", "closes_descriptors").succeeds();
    same_unless_miscompiled(&lab);
}

#[test]
fn a_child_that_outlives_the_command_is_recorded_while_it_calls() {
    let lab = Lab::new();
    capture(&lab, "", "child_outlives").succeeds();
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": true, "limitations": []}));
    lab.write("linger", "");
    let captured = capture(&lab, "", "child_outlives").run();
    lab.write("go", "");
    captured.warns("outlived the app");
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": false, "ended": {"exit": 0}}));
    verdict(&lab, "incomplete");
}

#[test]
fn a_child_that_loses_its_environment_is_named() {
    let lab = Lab::new();
    let script = r#"env -u LD_PRELOAD -u OPENCL_LAYERS "$0" pauses; exit"#;
    let running = lab.capture("sh").arg("-c").arg(script).arg(program("mishaps")).spawn();
    eventually(|| lab.clreplay("info").arg(TRACE).run().stdout.contains("environment cleared"));
    lab.write("go", "");
    running.wait().prints("finished").warns("mishaps loaded OpenCL with its environment cleared");
}

/// Each thread has in the trace every call that had returned to it, and at most one more.
fn no_returned_call_is_lost(lab: &Lab) {
    let trace = clreplay_format::Trace::open(&lab.path(TRACE)).unwrap();
    let mut recorded = std::collections::BTreeMap::new();
    for call in trace
        .calls(clreplay_format::CallIndex(0))
        .map(Result::unwrap)
        .filter(|call| call.thread.0 > 0 && call.succeeded())
    {
        *recorded.entry(call.thread).or_insert(0u64) += 1;
    }
    let mut recorded: Vec<_> = recorded.into_values().collect();
    let mut returned: Vec<_> = lab.read("returned").as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    recorded.resize(returned.len(), 0);
    recorded.sort_unstable();
    returned.sort_unstable();
    assert!(
        returned.iter().zip(&recorded).all(|(app, trace)| (*app..=app + 1).contains(trace)),
        "{returned:?} {recorded:?}"
    );
}

/// `CLREPLAY_TEST_KILLS` sets the number of runs.
#[test]
fn a_kill_at_any_moment_loses_no_call_that_had_returned() {
    let (lab, mut random) = (Lab::new(), fastrand::Rng::with_seed(8));
    for _ in 0..std::env::var("CLREPLAY_TEST_KILLS").map_or(10, |runs| runs.parse().unwrap()) {
        capture(&lab, "", "killed_while_calling").env("MICROSECONDS", random.u32(..5000).to_string()).exits(137);
        no_returned_call_is_lost(&lab);
    }
}

#[test]
fn threads_that_die_within_a_record_hold_nothing_up() {
    let lab = Lab::new();
    capture(&lab, "", "threads_vanish").env("MICROSECONDS", "2000").succeeds().prints("output");
    no_returned_call_is_lost(&lab);
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": true}));
}

#[test]
fn threads_may_come_and_go() {
    let lab = Lab::new();
    capture(&lab, "", "many_threads").succeeds();
    lab.clreplay("info").arg(TRACE).reports(json!({"calls": 2500, "complete": true}));
}

#[test]
fn sync_has_a_launch_in_the_file_before_the_driver_sees_it() {
    let lab = Lab::new();
    let mut running = capture(&lab, "--sync", "noisy").fault("log; launch-hang").spawn();
    running.wait_for("launch bump");
    drop(running);
    assert_eq!(lab.calls_of("bump").len(), 1);
}

#[test]
fn pointers_that_the_driver_would_not_follow_do_no_harm() {
    let lab = Lab::new();
    let bare = lab.bare(program("mishaps")).arg("wild_pointers").succeeds();
    assert_eq!(capture(&lab, "", "wild_pointers").succeeds().stdout, bare.stdout);
    lab.replay().arg("--no-sandbox").reports(json!({"verdict": "same"}));
}

#[test]
fn memory_that_was_readable_in_an_earlier_call_may_have_gone() {
    let lab = Lab::new();
    for case in ["unmapped_pointers", "unmaps_part_of_a_read"] {
        let bare = lab.bare(program("mishaps")).arg(case).succeeds();
        for options in ["--contents full", "--contents host"] {
            assert_eq!(capture(&lab, options, case).succeeds().stdout, bare.stdout);
        }
    }
}

/// Fails each of the shim's first readings of the clock in turn. Gives the standard error of each run that panicked.
fn panics(case: &str) -> Vec<String> {
    let lab = Lab::new();
    let run = |run: Run, reading: u32| run.arg(case).env("FAIL_AT", reading.to_string()).fault("log").succeeds();
    let (bare, mut panicked) = (run(lab.bare(program("failing_clock")), 0), Vec::new());
    for reading in 1..=12 {
        let captured = run(lab.capture(program("failing_clock")), reading);
        assert_eq!(captured.stdout, bare.stdout, "{captured}");
        assert_eq!(captured.stderr.matches("clfault: launch bump").count(), 2, "{captured}");
        assert!(!captured.stderr.contains("thread '"), "{captured}");
        // The readings that only stamp a call with its time do not panic.
        if captured.stderr.contains("a bug in clreplay") {
            lab.clreplay("info").arg(TRACE).reports(json!({"complete": false, "ended": {"exit": 0}}));
            verdict(&lab, "incomplete");
            panicked.push(captured.stderr);
        }
    }
    panicked
}

#[test]
fn after_a_panic_in_the_shim_the_driver_gets_the_call_once() {
    let is_before_driver = |stderr: &String| stderr.find("the clock fails") < stderr.rfind("clfault: launch bump");
    let (before, after): (Vec<_>, Vec<_>) = panics("in_launch").into_iter().partition(is_before_driver);
    assert!(!before.is_empty() && !after.is_empty(), "{before:?} {after:?}");
}

#[test]
fn after_a_panic_in_the_shim_capture_does_not_wait_for_the_unfinished_call() {
    let lab = Lab::new();
    let script = "sleep 10 & FAIL_AT=2 exec \"$0\" in_launch";
    let captured = lab.capture("sh").arg("-c").arg(script).arg(program("failing_clock")).succeeds();
    assert!(!captured.warns("a bug in clreplay").stderr.contains("still calls OpenCL"), "{captured}");
}

#[test]
fn after_a_panic_in_the_shim_each_callback_runs_once() {
    assert!(panics("in_callbacks").len() >= 3);
}

#[test]
fn host_memory_that_is_reused_before_any_wait_is_saved_each_time() {
    let lab = Lab::new();
    let bare = lab.bare(program("mishaps")).arg("staging").succeeds();
    for options in ["--contents full", "--contents host"] {
        assert_eq!(capture(&lab, options, "staging").succeeds().stdout, bare.stdout);
        same_unless_miscompiled(&lab);
    }
}

#[test]
fn the_waits_of_a_full_capture_never_block_the_app() {
    let lab = Lab::new();
    capture(&lab, "", "subscribes_under_lock").succeeds().prints("output");
    same_unless_miscompiled(&lab);
    capture(&lab, "", "kernel_waits_for_app").succeeds().prints("output").warns("at the same time as the app");
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 2, "complete": true}));
}

#[test]
fn a_cache_folder_is_bypassed_and_left_alone() {
    let lab = Lab::new();
    lab.write("kernels/bump.kernel", "old");
    capture(&lab, "", "keeps_a_cache").succeeds().prints("cold").warns("hashcat");
    assert_eq!(lab.read("kernels/bump.kernel"), b"old");
    left_nothing(&lab);
    capture(&lab, "--keep-caches", "keeps_a_cache").succeeds().prints("warm");
}

#[test]
fn a_wrapper_cannot_turn_a_cache_back_on() {
    let (lab, wrapped) = (Lab::new(), "OPENCV_OPENCL_CACHE_ENABLE=1 printenv OPENCV_OPENCL_CACHE_ENABLE");
    assert_eq!(lab.capture("env").args(wrapped).succeeds().stdout, "0\n");
    assert_eq!(lab.capture_with("--keep-caches", "env").args(wrapped).succeeds().stdout, "1\n");
}

#[test]
fn either_way_in_is_enough() {
    let lab = Lab::new();
    let installed = lab.bare("cc").arg("-print-file-name=libOpenCL.so.1").succeeds().stdout;
    let mut loader = lab.read(installed.trim());
    let name = loader.windows(14).position(|text| text == b"OPENCL_LAYERS\0").expect("the loader has layers");
    loader[name] = b'X';
    let without_layers = lab.write("cuda/libOpenCL.so.1", loader);
    let calls = |run: Run| {
        assert!(!run.succeeds().stderr.contains("version information"));
        lab.calls().len()
    };
    let linked = |wrapper: &str| calls(lab.capture("env").args(wrapper).arg(program("chain")).arg("2"));
    let expected = linked("");
    assert!(expected > 20);
    assert_eq!(linked("LD_LIBRARY_PATH=cuda"), expected);
    assert_eq!(linked("-u LD_PRELOAD"), expected);
    assert_eq!(linked("-u LD_PRELOAD LD_LIBRARY_PATH=cuda"), 0);
    assert_eq!(calls(lab.capture(program("opened")).arg(without_layers)), 3);
}
