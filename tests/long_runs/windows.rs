//! A window of a run stands alone, and a fault in it is found as in the whole trace.

use clreplay_harness::{Driver, Lab, TRACE, Value, json, program, repository};

const MISCOMPILE: &str = "miscompile from='+ 1;' to='+ 2;'";

/// Captures a case of `windows.c`, which must print what it prints alone.
fn captured(options: &str, case: &str) -> Lab {
    let lab = Lab::new();
    let bare = lab.bare(program("windows")).args(case).succeeds().stdout;
    assert_eq!(lab.capture_with(options, program("windows")).args(case).succeeds().stdout, bare);
    lab
}

/// The launches of the app's run that the trace holds.
fn launches(lab: &Lab) -> std::ops::Range<u64> {
    let info = lab.info();
    let first = info["window"]["first_launch"].as_u64().unwrap();
    first..first + info["launches"].as_u64().unwrap()
}

fn bisect(lab: &Lab) -> clreplay_harness::Run {
    lab.bisect().arg("--no-sandbox")
}

fn stands_alone(lab: &Lab) {
    bisect(lab).reports(json!({"verdict": "same"}));
    bisect(lab).fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
    lab.clreplay("check --json").arg(TRACE).succeeds().holds(json!({"findings": []}));
}

macro_rules! what_began_earlier {
    ($($case:ident),*) => {$(
        #[test]
        fn $case() {
            let lab = captured("--start launch:10", stringify!($case));
            assert_eq!(launches(&lab), 10..20);
            stands_alone(&lab);
            let lab = captured("--contents host --last 6", stringify!($case));
            assert_eq!(launches(&lab), 12..20);
            stands_alone(&lab);
        }
    )*};
}

what_began_earlier!(released_parents, parts, open_map, host_pointer, hidden_buffer, image, svm_pointers, old_events);
what_began_earlier!(user_event, always_waiting, waiting_aside, from_callbacks, programs, released_queues);
what_began_earlier!(host_stores, cancelled);

#[test]
fn a_sampled_window_has_samples_of_its_own() {
    for options in ["--contents sampled --start launch:500", "--contents sampled --last 50"] {
        let lab = captured(options, "steps 600");
        bisect(&lab).reports(json!({"verdict": "same"}));
        let finding = bisect(&lab).fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "step_on"}));
        assert_eq!(named_launch(&lab, &finding), 500);
    }
}

/// That driver holds an event's lock during its callbacks.
#[test]
fn launches_from_callbacks_do_not_hang_on_rusticl() {
    for options in ["--contents full", "--contents host --start launch:10", "--contents host --last 3"] {
        let lab = Lab::new();
        lab.capture_with(options, program("windows")).arg("from_callbacks").on(Driver::Rusticl).succeeds();
        bisect(&lab).reports(json!({"verdict": "same"}));
        bisect(&lab).fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
    }
}

#[test]
fn a_process_that_died_before_the_window_is_mentioned() {
    let lab = Lab::new();
    let capture = lab.capture_with("--last 3", "sh").arg("-c").arg("\"$0\" killed; \"$0\" steps 20");
    capture.arg(program("windows")).succeeds().warns("ended with signal 9 outside the window");
}

#[test]
fn threads_keep_their_objects_across_each_start() {
    for options in ["--start launch:101", "--last 7", "--contents host --last 7"] {
        let lab = captured(options, "threads");
        assert_eq!(launches(&lab).end, 200);
        stands_alone(&lab);
    }
}

#[test]
fn random_programs_stand_alone_from_any_launch() {
    for (seed, options) in
        ["--start launch:3", "--contents host --start launch:5", "--last 2", "--contents host --last 3"]
            .iter()
            .enumerate()
    {
        let lab = Lab::new();
        lab.capture_with(options, program("random_calls")).arg(seed.to_string()).succeeds();
        stands_alone(&lab);
    }
}

#[test]
fn what_cannot_be_read_makes_the_verdict_incomplete() {
    for (case, lack) in [
        ("overtaken", "waiting for a user event"),
        ("program_variable", "program-scope variables"),
        ("linked_variable", "program-scope variables"),
    ] {
        let lab = Lab::new();
        let capture = lab.capture_with("--start launch:10", program("windows")).arg(case);
        let driver = if case == "overtaken" { Driver::Pocl } else { Driver::Intel };
        capture.on(driver).succeeds().warns(lack);
        assert_ne!(bisect(&lab).on(driver).arg("--json").run().json()["verdict"], "same");
    }
}

/// The launch of the app's run that a finding names.
fn named_launch(lab: &Lab, finding: &Value) -> u64 {
    let calls = lab.calls_of("clEnqueueNDRangeKernel");
    launches(lab).start + calls.iter().position(|call| finding["call"] == *call).unwrap() as u64
}

#[test]
fn a_late_fault_is_named_from_a_small_window() {
    let lab = Lab::new();
    let capture = |options| lab.capture_with(options, program("windows")).args("steps 100000");
    capture("--start launch:89950 --stop launch:90050").fault("corrupt kernel=step_on nth=90001 arg=0").succeeds();
    assert_eq!(launches(&lab), 89_950..90_050);
    let finding = bisect(&lab).reports(json!({"verdict": "differs", "kernel": "step_on"}));
    assert_eq!(named_launch(&lab, &finding), 90_000);
}

#[test]
fn a_crash_in_the_driver_or_in_a_kernel_is_kept() {
    for contents in ["full", "host"] {
        let lab = Lab::new();
        let capture = || lab.capture_with(&format!("--contents {contents} --last 100"), program("windows"));
        capture().args("steps 3000").fault("launch-crash kernel=step_on nth=2001").exits(139);
        assert_eq!(launches(&lab), 1900..2001);
        let finding = bisect(&lab).reports(json!({"verdict": "crash", "seen_in": "recording"}));
        assert_eq!(named_launch(&lab, &finding), 2000);

        // The app would go on for 800 launches more, while this one waits in the queue.
        capture().args("steps 3000 2199").exits(139);
        let finding = bisect(&lab).reports(json!({"verdict": "crash", "kernel": "wild"}));
        assert_eq!(named_launch(&lab, &finding), 2199);
        assert!((100..=200).contains(&launches(&lab).count()));
    }
}

#[test]
fn the_last_launches_survive_sigkill() {
    let lab = Lab::new();
    lab.capture_with("--contents host --last 3", program("windows")).arg("killed").exits(137);
    assert_eq!(launches(&lab), 15..20);
    stands_alone(&lab);
}

#[test]
fn a_lost_device_ends_the_window() {
    let lab = Lab::new();
    let capture = lab.capture_with("--contents host --last 20", program("windows")).arg("careless");
    capture
        .fault("late-error kernel=step_on nth=111")
        .succeeds()
        .warns("the device has failed with CL_OUT_OF_RESOURCES");
    assert_eq!(launches(&lab), 80..120);
    bisect(&lab).reports(json!({"verdict": "error", "seen_in": "recording"}));
}

/// Each segment records the contents of what it uses. Those of the second would undo a fault in the first.
#[test]
fn a_later_segment_hides_no_fault() {
    for case in ["steps 20", "always_waiting"] {
        let lab = captured("--contents host --last 5", case);
        assert_eq!(launches(&lab), 10..20);
        bisect(&lab).reports(json!({"verdict": "same"}));
        let faulty = lab.capture_with("--contents host --last 5", program("windows")).args(case);
        faulty.fault("corrupt kernel=step_on nth=12 arg=0").succeeds();
        bisect(&lab).reports(json!({"verdict": "differs"}));
    }
}

#[test]
fn a_kernel_starts_and_stops_the_window() {
    let lab = captured("--start kernel:bump --stop kernel:bump", "two_kernels");
    assert_eq!(launches(&lab), 5..11);
    stands_alone(&lab);
    assert_eq!(launches(&captured("--stop kernel:bump", "two_kernels")), 0..5);
    assert_eq!(launches(&captured("--start launch:2 --stop launch:20 --last 4", "two_kernels")), 14..20);
}

#[test]
fn a_window_without_a_read_still_has_results() {
    for case in ["steps 30", "parts", "painted_image", "svm_pointers"] {
        stands_alone(&captured("--contents host --start launch:10 --stop launch:15", case));
    }
}

#[test]
fn a_time_starts_the_window_and_its_end_closes_the_trace() {
    let lab = Lab::new();
    let capture = |options| lab.capture_with(options, program("windows")).arg("endless");
    let mut running = capture("--start 0.2s --stop launch:400").spawn();
    running.wait_for("round 409");
    while lab.info()["complete"] != true {
        running.wait_for("round");
    }
    assert_eq!(launches(&lab).end, 400);
    lab.write("end", "");
    running.wait().warns("recording from launch").warns("the trace is closed");
    stands_alone(&lab);
}

#[test]
fn enter_starts_and_stops_the_window() {
    let lab = Lab::new();
    let script = "(until grep -qs 'round 9' out; do sleep .05; done; echo; until grep -qs 'recording from' err; do sleep .05; done
        sleep .1; echo; until grep -qs closed err; do sleep .05; done; touch end) |
        setsid -w \"$0\" capture -o app.cltrace --start enter --stop enter -- \"$1\" endless >out 2>err";
    lab.bare("sh").arg("-c").arg(script).arg(clreplay_harness::executable()).arg(program("windows")).succeeds();
    assert!(launches(&lab).start >= 10);
    stands_alone(&lab);
}

#[test]
fn a_start_that_never_comes_is_reported() {
    let lab = Lab::new();
    let capture = |options| lab.capture_with(options, program("windows")).args("steps 20");
    capture("--start kernel:absent").succeeds().warns("--start never came: the app ended first, after 20 launches");
    bisect(&lab).reports(json!({"verdict": "incomplete"}));
    let refused = capture("--start launch:5 --stop launch:5").exits(2);
    assert!(refused.warns("--stop must come after").stdout.is_empty());
}

#[test]
fn the_file_holds_recent_launches_if_clreplay_is_killed() {
    for options in ["--last 5", "--last 5 --sync"] {
        let lab = Lab::new();
        let mut running = lab.capture_with(options, program("windows")).arg("endless").spawn();
        running.wait_for("round 29");
        let has_recent_launches = || {
            let info = serde_json::from_str::<Value>(&lab.clreplay("info --json").arg(TRACE).run().stdout);
            let number = |pointer| info.as_ref().ok().and_then(|info| info.pointer(pointer)?.as_u64()).unwrap_or(0);
            number("/window/first_launch") >= 20 && (5..=10).contains(&number("/launches"))
        };
        // It is stopped for each look, since the file may be half rewritten.
        loop {
            running.signal_group(libc::SIGSTOP);
            if has_recent_launches() {
                break;
            }
            running.signal_group(libc::SIGCONT);
            running.wait_for("round");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        running.signal_group(libc::SIGKILL);
        running.wait();
        bisect(&lab).fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "step_on"}));
    }
}

#[test]
fn launches_count_across_processes() {
    let script = "\"$0\" steps 20 && \"$0\" steps 20 && \"$0\" steps 20";
    for (options, expected, processes) in [("--start launch:30", 30..60, 2), ("--contents host --last 8", 48..60, 1)] {
        let lab = Lab::new();
        lab.capture_with(options, "sh").arg("-c").arg(script).arg(program("windows")).succeeds();
        assert_eq!((launches(&lab), lab.info()["processes"].as_array().unwrap().len()), (expected, processes));
        stands_alone(&lab);
    }
}

#[test]
fn every_command_takes_a_window() {
    let lab = captured("--start launch:10", "parts");
    let launch = lab.calls_of("step_on")[0];
    lab.replay().reports(json!({"verdict": "same"}));
    lab.clreplay(&format!("extract {TRACE} --call {launch} --arg 0 -o memory.bin")).succeeds();
    lab.clreplay(&format!("history {TRACE} --call {launch} --arg 0 --index 3")).succeeds().prints("step_on");
    lab.clreplay(&format!("trim {TRACE} --call {launch} -o one.cltrace")).succeeds();
    lab.clreplay("bisect one.cltrace").fault(MISCOMPILE).reports(json!({"verdict": "differs"}));

    lab.clreplay(&format!("export {TRACE} -o program")).succeeds();
    lab.bare("make").args("-C program").succeeds();
    let exported = || lab.bare("sh").arg("-c").arg("cd program && ./reproducer");
    exported().succeeds();
    exported().fault(MISCOMPILE).exits(1);

    let again = || lab.capture_with("-o again.cltrace --start launch:10", program("windows")).arg("parts");
    again().succeeds();
    lab.clreplay(&format!("diff {TRACE} again.cltrace")).succeeds();
    again().fault("corrupt kernel=step_on nth=13 arg=0").succeeds();
    lab.clreplay(&format!("diff {TRACE} again.cltrace")).exits(1).prints("step_on");
}

#[test]
fn a_released_window_still_stands_alone() {
    let lab = Lab::new();
    lab.write(TRACE, std::fs::read(repository().join("tests/compatibility/window.cltrace")).unwrap());
    assert_eq!(launches(&lab), 10..20);
    stands_alone(&lab);
}
