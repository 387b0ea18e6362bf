//! `capture --contents sampled`: which launches get snapshots, and what `bisect` makes of them.

use clreplay_format::{CallIndex, Trace};
use clreplay_harness::{Driver, Lab, Run, TRACE, Value, json, program};

/// The launches of one kernel and shape that are sampled, of the first 60, from 1.
pub const SAMPLES: [usize; 6] = [1, 2, 3, 4, 13, 41];

pub fn capture(case: &str, fault: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with("--contents sampled", program("sampled")).arg(case).fault(fault).succeeds();
    lab
}

/// Outside the sandbox the drivers' caches serve the builds.
pub fn bisect(lab: &Lab) -> Run {
    lab.bisect().arg("--no-sandbox")
}

/// One wrong value in the output of that launch.
pub fn slip(nth: usize) -> String {
    format!("corrupt kernel=step_on nth={nth} arg=1 index=77 plus=1")
}

/// The launches of a kernel that have snapshots, from 1.
fn samples(lab: &Lab, kernel: &str) -> Vec<usize> {
    let trace = Trace::open(&lab.path(TRACE)).unwrap();
    let calls = trace.calls(CallIndex(0)).map(Result::unwrap);
    let launches = calls.filter(|call| call.is_launch() && call.kernel.as_ref().is_some_and(|it| it.lossy() == kernel));
    (1..).zip(launches).filter(|(_, call)| call.snapshots().count() > 0).map(|(number, _)| number).collect()
}

/// What is reported when the call `noticed` finds wrong what these calls have left.
pub fn range(suspects: &[u64], noticed: u64) -> Value {
    let suspects: Vec<_> = suspects.iter().map(|call| json!({"call": call})).collect();
    json!({
        "verdict": "differs", "reason_code": "wrong-between-samples", "kernel": null, "call": noticed,
        "noticed_at": noticed, "suspects": suspects,
    })
}

fn same(verified_alone: usize) -> Value {
    json!({"verdict": "same", "verified_alone": verified_alone, "skipped": []})
}

#[test]
fn the_first_launches_are_sampled_and_then_ever_fewer() {
    for case in ["steps", "new_kernels", "gated"] {
        let lab = Lab::new();
        let bare = lab.bare(program("sampled")).arg(case).succeeds();
        let captured = lab.capture_with("--contents sampled", program("sampled")).arg(case).succeeds();
        assert_eq!((captured.stdout, samples(&lab, "step_on")), (bare.stdout, SAMPLES.into()), "{case}");
        let launches = lab.calls_of("step_on");
        bisect(&lab).reports(same(6));
        bisect(&lab).fault(&slip(30)).reports(range(&launches[13..40], launches[40]));
    }
}

#[test]
fn the_other_launches_add_no_read_and_no_wait() {
    let lab = Lab::new();
    let log = lab.capture_with("--contents sampled", program("sampled")).arg("steps").fault("log").succeeds().stderr;
    let after_last_sample = log.split("clfault: launch step_on\n").skip(42).take(18);
    assert_eq!(after_last_sample.collect::<Vec<_>>(), [""; 18], "{log}");
    assert_eq!(lab.info()["contents"], "sampled");
}

#[test]
fn sizes_that_never_repeat_do_not_make_every_launch_a_sample() {
    let lab = capture("new_sizes", "");
    assert_eq!(samples(&lab, "step_on"), (1..=36).chain([45, 73, 158]).collect::<Vec<_>>());
    let launches = lab.calls_of("step_on");
    bisect(&lab).reports(same(39));
    bisect(&lab).fault(&slip(50)).reports(range(&launches[45..72], launches[72]));
}

#[test]
fn a_fault_is_named_in_a_sample_and_narrowed_to_its_range_between_two() {
    let lab = capture("steps", "");
    let (launches, read) = (lab.calls_of("step_on"), lab.calls_of("clEnqueueReadBuffer")[0]);
    let named = |nth: usize| json!({"verdict": "differs", "call": launches[nth - 1], "kernel": "step_on"});
    bisect(&lab).fault(&slip(13)).reports(named(13));
    bisect(&lab).fault(&slip(50)).reports(range(&launches[41..], read));
    bisect(&lab).fault(&slip(7)).exits(1).prints("4 of its 60 launches were verified alone").prints("8 launches");
    lab.replay().arg("--no-sandbox").reports(same(6));
    lab.replay().arg("--no-sandbox").fault(&slip(7)).reports(range(&launches[4..12], launches[12]));

    let on_pocl = format!("{} platform=Portable", slip(30));
    let with_reference = || bisect(&lab).seeing(&[Driver::Pocl, Driver::Rusticl]).args("--reference rusticl");
    with_reference().reports(json!({"verdict": "same"}));
    with_reference().fault(&on_pocl).reports(named(30));
}

#[test]
fn a_fault_in_the_recording_is_found_once_on_a_good_device() {
    let lab = capture("steps", &slip(7));
    let launches = lab.calls_of("step_on");
    let report = bisect(&lab).arg("--all").reports(range(&launches[4..12], launches[12]));
    assert_eq!((report["findings"].as_array().unwrap().len(), &report["verified_alone"]), (1, &json!(6)));
}

#[test]
fn copies_and_fills_are_among_the_suspects() {
    let lab = capture("copies", "");
    bisect(&lab).reports(same(6));
    let report = bisect(&lab).fault("bad-copy bytes=1012 nth=20 index=200").reports(json!({"kernel": null}));
    let copy = lab.calls_of("clEnqueueCopyBuffer")[19];
    assert!(report["suspects"].as_array().unwrap().iter().any(|suspect| suspect["call"] == copy), "{report}");
}

#[test]
fn rounding_between_samples_is_measured_on_another_device_and_not_allowed_on_the_recorded_one() {
    let lab = Lab::new();
    lab.capture_with("--contents sampled", program("chain")).arg("14").succeeds();
    let launches = lab.calls_of("wave");
    let report = bisect(&lab).on(Driver::Rusticl).reports(json!({"verdict": "same", "verified_alone": 6}));
    assert!(report["rounded"].as_u64() > Some(0), "{report}");
    let large = "corrupt kernel=wave nth=11 arg=1 index=77 scale=1.1";
    bisect(&lab).on(Driver::Rusticl).fault(large).reports(range(&launches[4..12], launches[12]));
    // Eight launches' rounding could explain this much.
    let small = "corrupt kernel=wave nth=12 arg=1 index=77 plus=2";
    bisect(&lab).fault(small).reports(range(&launches[4..12], launches[12]));
}

#[test]
fn a_sample_waits_for_the_launches_of_other_queues() {
    for case in ["other_queue", "released_queue"] {
        let lab = capture(case, "");
        assert_eq!(samples(&lab, "step_on"), [1, 2], "{case}");
        bisect(&lab).reports(same(6));
        let (slow, step) = (lab.calls_of("slow"), lab.calls_of("step_on"));
        bisect(&lab).fault("corrupt kernel=slow nth=9 arg=0").reports(range(&slow[4..], step[0]));
    }
}

#[test]
fn a_sample_never_waits_for_what_waits_for_the_app() {
    let lab = capture("gated_elsewhere", "");
    assert_eq!(samples(&lab, "step_on"), [11]);
    bisect(&lab).reports(same(5));
    bisect(&lab).fault(&slip(3)).reports(json!({"verdict": "differs", "noticed_at": lab.calls_of("step_on")[10]}));
}

#[test]
fn a_sample_that_another_command_may_overlap_is_not_verified() {
    let lab = capture("overlapping", "");
    let report = bisect(&lab).reports(json!({"verdict": "same", "verified_alone": 0}));
    assert_eq!(report["skipped"][0]["code"], "concurrent-commands", "{report}");
}

#[test]
fn threads_share_the_samples() {
    let lab = capture("threads", "");
    assert!(samples(&lab, "step_on").len() >= 7);
    bisect(&lab).reports(json!({"verdict": "same"}));
    bisect(&lab).fault(&slip(200)).reports(json!({"verdict": "differs"}));
}

#[test]
fn a_launch_that_crashes_between_samples_is_kept_and_can_be_cut_out() {
    let (lab, crash) = (Lab::new(), "launch-crash kernel=step_on nth=30");
    lab.capture_with("--contents sampled", program("sampled")).arg("steps").fault(crash).exits(128 + 11);
    let call = lab.calls_of("step_on")[29];
    let found = |seen_in| json!({"verdict": "crash", "call": call, "kernel": "step_on", "seen_in": seen_in});
    bisect(&lab).reports(found("recording"));
    bisect(&lab).fault(crash).reports(found("both"));

    let trimmed = lab.clreplay(&format!("trim {TRACE} --call {call} -o one.cltrace --no-sandbox")).reports(json!({}));
    let alone = json!({"verdict": "crash", "call": trimmed["call"], "seen_in": "recording"});
    lab.clreplay("bisect one.cltrace --no-sandbox").reports(alone);
    lab.clreplay(&format!("extract one.cltrace --call {} --arg src --before -o src.bin", trimmed["call"])).succeeds();
    let first = (0..29).fold(1000u32, |value, _| value.wrapping_mul(3).wrapping_add(1));
    assert_eq!(lab.read("src.bin")[..4], first.to_le_bytes());
}

#[test]
fn a_late_error_is_not_blamed_on_the_next_sample() {
    let (lab, late) = (Lab::new(), "late-error kernel=step_on nth=30");
    lab.capture_with("--contents sampled", program("sampled")).arg("steps").fault(late).exits(1);
    let call = lab.calls_of("step_on")[29];
    let report = bisect(&lab).reports(json!({"verdict": "error", "kernel": null, "seen_in": "recording"}));
    assert!(report["suspects"].as_array().unwrap().iter().any(|suspect| suspect["call"] == call), "{report}");
    bisect(&lab).fault(late).reports(json!({"verdict": "error", "call": call, "seen_in": "both"}));
}

#[test]
fn an_app_that_dies_while_launches_run_is_not_the_same() {
    let lab = Lab::new();
    lab.capture_with("--contents sampled", program("sampled")).arg("dies_between_calls").exits(128 + 11);
    let note = json!({"code": "app-crashed-during-launches", "call": lab.calls_of("step_on")[13]});
    bisect(&lab).reports(json!({"verdict": "incomplete", "skipped": [note]}));
}

#[test]
fn a_window_has_samples_of_its_own() {
    for (window, expected) in [("--start launch:20", &[1, 2, 3, 4, 13][..]), ("--last 15", &[1, 11, 16])] {
        let lab = Lab::new();
        lab.capture_with(&format!("--contents sampled {window}"), program("sampled")).arg("steps").succeeds();
        assert_eq!(samples(&lab, "step_on"), expected, "{window}");
        bisect(&lab).reports(same(expected.len()));
        let next_sample = expected.iter().find(|number| **number > 7).unwrap();
        bisect(&lab).fault(&slip(7)).reports(json!({"noticed_at": lab.calls_of("step_on")[next_sample - 1]}));
    }
}

#[test]
fn fingerprints_name_the_first_launch_that_differs_on_the_recorded_gpu() {
    let (good, bad) = (capture("large", "gpu"), capture("large", &format!("gpu; {}", slip(9))));
    let (launches, read) = (good.calls_of("step_on"), good.calls_of("clEnqueueReadBuffer")[0]);
    let named = |nth: usize, noticed: u64| json!({"call": launches[nth - 1], "kernel": "step_on", "noticed_at": noticed, "reason_code": "first-other-fingerprint"});
    bisect(&good).reports(same(5));
    bisect(&good).fault(&slip(17)).reports(named(17, read));
    bisect(&bad).reports(named(9, launches[12]));
    bisect(&bad).on(Driver::Rusticl).reports(range(&launches[4..12], launches[12]));
}

#[test]
fn fingerprints_add_no_wait_and_a_wrong_kernel_gives_none() {
    let lab = Lab::new();
    let logged = lab.capture_with("--contents sampled", program("sampled")).arg("large").fault("gpu; log").succeeds();
    let after_last_sample: Vec<_> = logged.stderr.split("clfault: launch step_on\n").skip(14).take(6).collect();
    assert_eq!(after_last_sample, vec!["clfault: launch clreplay_log_fingerprint\n".repeat(2); 6], "{logged}");

    let lab = capture("large", "gpu; miscompile from='low +=' to='low ^='");
    let launches = lab.calls_of("step_on");
    bisect(&lab).fault(&slip(9)).reports(range(&launches[4..12], launches[12]));
}
