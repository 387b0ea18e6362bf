//! `capture --device-times`: the app sees nothing, the trace has each command's times, and the timeline shows them.

use clreplay_format::{CallIndex, DeviceTime, Trace, Writer};
use clreplay_harness::{Driver, Lab, Run, TRACE, Value, json, program};
use clreplay_model::recorded_device_times;
use std::collections::BTreeMap;

const FLAG: &str = "--device-times";

fn capture(lab: &Lab, options: &str, case: &str) -> Run {
    lab.capture_with(options, program("hidden_profiling")).arg(case)
}

/// Requires that the app prints the same with and without capture, and gives that. The lab has the last trace.
#[track_caller]
fn assert_as_bare(lab: &Lab, case: &str, options: &[&str], set_up: impl Fn(Run) -> Run) -> String {
    let bare = set_up(lab.bare(program("hidden_profiling")).arg(case)).succeeds();
    for options in options {
        let captured = set_up(capture(lab, &format!("{FLAG} {options}"), case)).succeeds();
        assert_eq!(captured.stdout, bare.stdout, "{case} with {options}");
        let own_messages = captured.stderr.lines().filter(|line| !line.starts_with("clreplay:"));
        assert!(own_messages.eq(bare.stderr.lines()), "{bare}\n{captured}");
    }
    bare.stdout
}

/// For each launch, whether it has device times.
fn timed_launches(lab: &Lab) -> Vec<bool> {
    let launches = lab.calls().into_iter().filter(|call| call["function"] == "clEnqueueNDRangeKernel");
    launches.map(|call| call["device_time"].is_object()).collect()
}

/// The recording ends early with `--stop`, while the queues keep their flag.
#[test]
fn the_app_learns_nothing_from_queues_or_events() {
    for driver in [Driver::Pocl, Driver::Intel] {
        let (lab, options) = (Lab::new(), ["--stop launch:1", "--contents full", "--contents host"]);
        let printed = assert_as_bare(&lab, "queues", &options, |run| run.on(driver).layer("vendor"));
        assert!(printed.contains("extension: made with 0") && printed.contains("in a callback: -7/"), "{printed}");
        assert!(timed_launches(&lab).len() > 20 && !timed_launches(&lab).contains(&false), "{driver:?}");
    }
}

/// These two give times whatever the queue's flags. Oclgrind also tells the context's callback of each mistake.
#[test]
fn a_driver_that_ignores_the_flag_still_answers_the_app() {
    for driver in [Driver::Rusticl, Driver::Oclgrind] {
        let lab = Lab::new();
        assert_as_bare(&lab, "queues", &["--contents host"], |run| run.on(driver));
        assert_eq!(lab.info()["device_times"], driver == Driver::Oclgrind, "rusticl's times are constants");
    }
}

#[test]
fn the_app_can_turn_profiling_on_and_off() {
    let settable = |run: Run| run.layer("queue_profiling").env("QUEUE_PROFILING", "settable");
    let printed = assert_as_bare(&Lab::new(), "set_property", &["--stop launch:1", "--contents host"], settable);
    assert!(printed.contains("set with 0, from 2") && printed.contains("-30/8 -7/8"), "{printed}");
}

#[test]
fn a_driver_that_refuses_profiling_gives_a_trace_without_times() {
    let (lab, refused) = (Lab::new(), |run: Run| run.layer("queue_profiling").env("QUEUE_PROFILING", "refused"));
    assert_as_bare(&lab, "queues", &["--contents host"], refused);
    refused(capture(&lab, FLAG, "overlapping")).succeeds().warns("the trace has no device times");
    assert_eq!(lab.info()["device_times"], false);
}

#[test]
fn command_buffers_and_device_queues_behave_as_without_capture() {
    let (lab, host) = (Lab::new(), ["--contents host"]);
    let printed = assert_as_bare(&lab, "command_buffers", &host, |run| run);
    assert!(printed.contains("made for 0, run on 2: -1140"), "{printed}");
    assert_as_bare(&lab, "command_buffers", &host, |run| run.on(Driver::Intel));
    assert_as_bare(&lab, "device_queue", &host, |run| run.on(Driver::Intel));
}

#[test]
fn reference_counts_and_destructors_are_as_without_capture() {
    let cases = [(Driver::Pocl, "plain"), (Driver::Pocl, "destructors"), (Driver::Rusticl, "destructors")];
    for (driver, case) in cases {
        let (lab, app) = (Lab::new(), program("reference_counts"));
        let with = |contents| lab.capture_with(&format!("{FLAG} --contents {contents} -o {contents}.cltrace"), &app);
        let runs = [lab.bare(&app), with("full"), with("host")].map(|run| run.on(driver).arg(case).spawn());
        let [bare, full, host] = runs.map(|run| run.wait());
        assert!(bare.code == 0 && bare.stdout.lines().count() > 2, "{bare}");
        assert!(full.stdout == bare.stdout && host.stdout == bare.stdout, "{bare}\n{full}\n{host}");
    }
}

/// The shim reads memory just before and after each launch of the `full` capture.
#[test]
fn the_times_are_those_that_the_app_gets_and_those_serve_without_the_flag() {
    for options in [FLAG, "--contents host"] {
        let lab = Lab::new();
        let printed = capture(&lab, options, "own_times").succeeds().stdout;
        let trace = Trace::open(&lab.path(TRACE)).unwrap();
        let times = BTreeMap::from_iter(recorded_device_times(&trace).unwrap());
        let launches = lab.calls_of("spin").into_iter().map(|call| &times[&CallIndex(call)]);
        assert_eq!(String::from_iter(launches.map(|time| format!("{} {}\n", time.start, time.end))), printed);
        assert_eq!(timed_launches(&lab), [options == FLAG; 8]);
    }
}

#[test]
fn every_launch_of_every_kind_of_capture_has_its_times() {
    for (options, launches) in [
        ("--contents sampled", 24),
        ("--contents host --start launch:4 --stop launch:14", 10),
        ("--start launch:20", 4),
        ("--contents host --last 5", 9),
    ] {
        let lab = Lab::new();
        capture(&lab, &format!("{FLAG} {options}"), "overlapping").succeeds();
        assert_eq!(timed_launches(&lab), vec![true; launches], "{options}");
    }
    let lab = Lab::new();
    capture(&lab, &format!("{FLAG} --contents host"), "callbacks").succeeds();
    assert_eq!(timed_launches(&lab), [true; 6]);
}

#[test]
fn a_callback_costs_no_unfinished_command_its_times() {
    for (driver, case, timed) in
        [(Driver::Pocl, "release_in_callback", [true, true]), (Driver::Intel, "cancelled", [true, false])]
    {
        let lab = Lab::new();
        capture(&lab, &format!("{FLAG} --contents host"), case).on(driver).succeeds();
        assert_eq!(timed_launches(&lab), timed, "{case}");
    }
}

/// On this driver an event keeps its command's buffers.
#[test]
fn memory_that_the_app_has_released_is_free_for_its_next_allocation() {
    let printed = assert_as_bare(&Lab::new(), "released_memory", &["--contents host"], |run| run.on(Driver::Intel));
    assert_eq!(printed, "freed\n");
}

#[test]
fn events_do_not_pile_up_in_an_app_that_never_waits_and_capture_adds_no_wait() {
    let lab = Lab::new();
    let captured = capture(&lab, &format!("{FLAG} --contents host"), "never_waits").fault("log").succeeds();
    assert!(captured.stderr.contains("clfault: launch bump"), "{captured}");
    assert!(!captured.stderr.contains("clfault: finish") && !captured.stderr.contains("clfault: wait"), "{captured}");
    assert_eq!(timed_launches(&lab)[..64], [true; 64]);
}

#[test]
fn the_trace_is_otherwise_the_same_and_trim_keeps_the_times() {
    let lab = Lab::new();
    capture(&lab, "-o plain.cltrace", "overlapping").fault("dirty byte=0").succeeds();
    capture(&lab, FLAG, "overlapping").fault("dirty byte=0").succeeds();
    lab.clreplay("diff plain.cltrace app.cltrace").reports(json!({"verdict": "same"}));
    lab.bisect().reports(json!({"verdict": "same"}));
    lab.bisect().fault("corrupt kernel=spin nth=3 arg=0").reports(json!({"verdict": "differs"}));
    lab.clreplay("info app.cltrace").succeeds().prints("device times recorded");
    assert!(!lab.clreplay("info plain.cltrace").succeeds().stdout.contains("device times"));

    let (calls, launch) = (lab.calls(), lab.calls_of("spin")[5]);
    let length = |call: &Value| call["device_time"]["nanoseconds"].as_u64();
    let total: u64 = calls.iter().filter(|call| call["kernel"] == "spin").filter_map(length).sum();
    assert!((lab.info()["kernels"][0]["seconds"].as_f64().unwrap() * 1e9 - total as f64).abs() < 1.0);
    lab.clreplay(&format!("trim app.cltrace --call {launch} -o one.cltrace")).succeeds();
    let mut kept = lab.clreplay("dump one.cltrace --json").succeeds().json_lines();
    kept.retain(|call| call["device_time"].is_object());
    assert_eq!((kept.len(), &kept[0]["kernel"]), (1, &json!("spin")));
    assert_eq!(kept[0]["device_time"], calls[launch as usize]["device_time"]);
}

fn commands_on_timeline(lab: &Lab, options: &str) -> Vec<Value> {
    lab.clreplay("dump app.cltrace --timeline out.json").args(options).succeeds();
    let timeline: Value = serde_json::from_slice(&lab.read("out.json")).unwrap();
    timeline["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "command").cloned().collect()
}

#[test]
fn the_timeline_has_each_command_after_its_call_and_alone_on_its_track() {
    for (driver, contents, timing) in [
        (Driver::Pocl, "host", "device"),
        (Driver::Intel, "full", "device"),
        (Driver::Oclgrind, "host", "device"),
        (Driver::Rusticl, "full", "estimate"),
    ] {
        let lab = Lab::new();
        capture(&lab, &format!("{FLAG} --contents {contents}"), "overlapping").on(driver).succeeds();
        let (calls, commands) = (lab.calls(), commands_on_timeline(&lab, ""));
        let launches = Vec::from_iter(commands.iter().filter(|command| command["name"] == "spin"));
        assert!(launches.len() == 24 && launches.iter().all(|it| it["args"]["timing"] == timing), "{driver:?}");
        let nanoseconds = |microseconds: &Value| (microseconds.as_f64().unwrap() * 1e3).round() as u64;
        let all_ended =
            nanoseconds(&calls.iter().rfind(|it| it["function"] == "clEnqueueReadBuffer").unwrap()["returned"]);
        let mut slices = Vec::new();
        for launch in &launches {
            let (call, start) = (&calls[launch["args"]["call"].as_u64().unwrap() as usize], nanoseconds(&launch["ts"]));
            let length = nanoseconds(&launch["dur"]);
            assert!(start >= nanoseconds(&call["entered"]) && start + length <= all_ended + 1000, "{launch} {call}");
            assert!(timing == "estimate" || call["device_time"]["nanoseconds"] == length, "{launch} {call}");
            slices.push((launch["tid"].as_u64(), start, start + length));
        }
        slices.sort();
        assert!(slices.windows(2).all(|pair| pair[0].0 != pair[1].0 || pair[0].2 <= pair[1].1), "{slices:?}");

        let last = launches[23];
        let alone = commands_on_timeline(&lab, &format!("--calls {}", last["args"]["call"]));
        assert!(timing == "estimate" || alone[0]["ts"] == last["ts"], "{last} {alone:?}");
    }
}

#[test]
fn absurd_times_are_left_off_the_timeline_and_upset_no_reader() {
    let lab = Lab::new();
    capture(&lab, "-o plain.cltrace", "overlapping").succeeds();
    let plain = Trace::open(&lab.path("plain.cltrace")).unwrap();
    let mut writer = Writer::derive(std::fs::File::create(lab.path(TRACE)).unwrap(), &plain, "forged").unwrap();
    plain.calls(CallIndex(0)).for_each(|call| _ = writer.copy_call(&plain, &call.unwrap()).unwrap());
    let values = [0, 16, 1 << 63, u64::MAX];
    for call in (0..plain.summary().calls + 2).chain([u64::MAX]) {
        let [queued, start, end] = [1, 4, 16].map(|step| values[(call / step % 4) as usize]);
        writer.device_time(DeviceTime { call: CallIndex(call), queued, start, end }).unwrap();
    }
    writer.finish(plain.summary().end.unwrap()).unwrap();

    assert_eq!(lab.info()["device_times"], true);
    lab.clreplay("dump app.cltrace --verbose").succeeds();
    lab.clreplay(&format!("trim app.cltrace --call {} -o one.cltrace", lab.calls_of("spin")[9])).succeeds();
    let commands = commands_on_timeline(&lab, "");
    assert!(commands.len() >= 24 && commands.iter().all(|it| it["args"]["timing"] == "estimate" || it["dur"] == 0));
}
