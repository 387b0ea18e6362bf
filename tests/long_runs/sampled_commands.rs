//! The other commands use the samples of a trace, and run the launches between them.

use crate::sampled::{bisect, capture, range, slip};
use clreplay_fingerprint::whole_fingerprint;
use clreplay_format::{CallIndex, Trace};
use clreplay_harness::{Driver, Lab, Run, TRACE, json, program, repository};

fn on_trace(lab: &Lab, command: &str, options: &str) -> Run {
    lab.clreplay(command).arg(TRACE).args(options)
}

/// Value 0 after so many launches.
fn first_value(launches: usize) -> u32 {
    (0..launches).fold(1000, |value: u32, _| value.wrapping_mul(3).wrapping_add(1))
}

#[test]
fn a_sample_is_cut_out_without_a_device_and_keeps_the_recorded_results() {
    for (fault, verdict) in [(slip(13), "differs"), (String::new(), "same")] {
        let lab = capture("steps", &fault);
        on_trace(&lab, "trim", &format!("--call {} -o one", lab.calls_of("step_on")[12])).seeing(&[]).succeeds();
        lab.clreplay("info one").reports(json!({"contents": "full", "launches": 1}));
        lab.clreplay("bisect one --no-sandbox").reports(json!({"verdict": verdict}));
    }
}

#[test]
fn a_range_is_cut_out_with_its_fault() {
    for (fault, verdict) in [(slip(7), "differs"), (String::new(), "same")] {
        let lab = capture("steps", &fault);
        let launches = lab.calls_of("step_on");
        on_trace(&lab, "trim", &format!("--calls {}-{} -o some", launches[4], launches[12])).seeing(&[]).succeeds();
        lab.clreplay("info some").reports(json!({"contents": "sampled", "launches": 9}));
        lab.clreplay("bisect some --no-sandbox").reports(json!({"verdict": verdict}));
    }
}

#[test]
fn another_launch_gets_its_inputs_by_a_run_from_the_last_sample() {
    let lab = capture("steps", "");
    let call = lab.calls_of("step_on")[19];
    // What goes wrong before that sample does not reach the launch.
    let early = "corrupt kernel=step_on nth=7 arg=1 index=0";
    let trimmed = on_trace(&lab, "trim", &format!("--call {call} -o one --no-sandbox")).fault(early).reports(json!({}));
    lab.clreplay(&format!("extract one --call {} --arg dst -o dst.bin", trimmed["call"])).succeeds();
    assert_eq!(lab.read("dst.bin")[..4], first_value(20).to_le_bytes());
}

#[test]
fn memory_is_known_at_a_sample_and_not_after_the_next_launch() {
    let lab = capture("steps", "");
    let launches = lab.calls_of("step_on");
    let extract =
        |launch: usize| on_trace(&lab, "extract", &format!("--call {} --arg dst -o dst.bin", launches[launch]));
    extract(12).succeeds();
    assert_eq!(lab.read("dst.bin")[..4], first_value(13).to_le_bytes());
    extract(13).exits(2).warns("does not hold that memory");

    let history = on_trace(&lab, "history", &format!("--call {} --arg dst --index 0 --reruns 0", launches[12]));
    let report = history.reports(json!({}));
    assert_eq!(report["changes"][0]["after"], first_value(13), "{report}");
}

#[test]
fn two_captures_have_the_same_samples_to_compare() {
    let lab = capture("steps", "");
    for (fault, expected) in [(String::new(), json!({"verdict": "same"})), (slip(13), json!({"kernel": "step_on"}))] {
        lab.capture_with("--contents sampled -o other", program("sampled")).arg("steps").fault(&fault).succeeds();
        on_trace(&lab, "diff", "other").reports(expected);
    }
}

#[test]
fn check_names_a_sample_that_makes_a_nan() {
    let lab = Lab::new();
    let nan = "corrupt kernel=wave nth=13 arg=1 index=7 nan";
    lab.capture_with("--contents sampled", program("chain")).arg("20").fault(nan).succeeds();
    on_trace(&lab, "check", "").succeeds().prints(&format!("new-nan: call {}", lab.calls_of("wave")[12]));
}

#[test]
fn an_exported_program_checks_each_sample() {
    let lab = Lab::new();
    lab.capture_with("--contents sampled", program("chain")).arg("14").succeeds();
    on_trace(&lab, "export", "-o exported --no-sandbox").succeeds();
    lab.bare("make").args("-s -C exported CFLAGS=-O0").succeeds();
    let run = || lab.bare("make").args("-s -C exported CFLAGS=-O0 run");
    run().on(Driver::Rusticl).succeeds();
    let input = format!("FAILED: the inputs of call {}", lab.calls_of("wave")[12]);
    run().fault("corrupt kernel=wave nth=11 arg=1 index=7 scale=1.1").exits(2).prints(&input);
}

#[test]
fn a_miscompiled_sample_is_explained() {
    let lab = capture("steps", "");
    let miscompile = "miscompile from='3 * src' to='5 * src' unless=-cl-opt-disable";
    let report =
        on_trace(&lab, "explain", "--oclgrind-time 0 --no-sandbox").fault(miscompile).arg("--json").run().json();
    assert_eq!(
        (&report["causes"][0]["cause"], &report["causes"][0]["call"]),
        (&json!("optimiser"), &json!(lab.calls_of("step_on")[0]))
    );
}

/// Like the other traces there, it is never written again.
#[test]
fn a_released_sampled_trace_still_bisects() {
    let lab = Lab::new();
    lab.write(TRACE, std::fs::read(repository().join("tests/compatibility/sampled.cltrace")).unwrap());
    let launches = lab.calls_of("step_on");
    bisect(&lab).reports(json!({"verdict": "same", "verified_alone": 6}));
    bisect(&lab).fault(&slip(7)).reports(range(&launches[4..12], launches[12]));
}

#[test]
fn released_fingerprints_are_those_of_the_same_bytes() {
    let trace = Trace::open(&repository().join("tests/compatibility/fingerprints.cltrace")).unwrap();
    let all: Vec<_> = trace.launch_fingerprints(CallIndex(0)..CallIndex(u64::MAX)).collect();
    // The fifth launch of the case `large` computes 121 from 40.
    let expected = [121u32, 40].map(|value| whole_fingerprint(&value.to_le_bytes().repeat(1 << 17)));
    assert_eq!((all.len(), [all[1].value, all[0].value]), (2 * 15, expected));
}
