//! Where launches change many bytes, several threads read, compress and write them, and the trace holds the same.
//!
//! The fault `gpu` makes PoCL call itself one.

use clreplay_harness::{Lab, Outcome, Run, TRACE, json, program};

const SLIP: &str = "corrupt kernel=mix_up nth=2 arg=0 index=1500001 xor=1";

fn capture(lab: &Lab, options: &str, arguments: &str) -> Run {
    lab.capture_with(options, program("large_changes")).args(arguments)
}

/// Outside the sandbox the driver's cache serves the builds.
fn bisect(lab: &Lab) -> Run {
    lab.bisect().args("--no-sandbox --exact")
}

fn extracted(lab: &Lab, trace: &str, options: &str) -> Vec<u8> {
    lab.clreplay(&format!("extract {trace} {options} --arg 0 -o {trace}.bin")).succeeds();
    lab.read(format!("{trace}.bin"))
}

fn has_started_threads(outcome: &Outcome) -> bool {
    !outcome.prints(", left 0").stdout.contains("started 0,")
}

#[test]
fn threads_record_the_same_bytes_and_are_gone_afterwards() {
    let lab = Lab::new();
    let shared = capture(&lab, "", "buffer 2").fault("gpu").succeeds();
    assert_eq!(has_started_threads(&shared), std::thread::available_parallelism().unwrap().get() > 1);
    assert!(!has_started_threads(&capture(&lab, "-o direct.cltrace", "buffer 2").succeeds()));

    let last = format!("--call {}", lab.calls_of("mix_up")[1]);
    assert!(extracted(&lab, TRACE, &last) == extracted(&lab, "direct.cltrace", &last));
    bisect(&lab).reports(json!({"verdict": "same", "skipped": []}));
}

#[test]
fn one_wrong_bit_among_them_is_recorded() {
    let lab = Lab::new();
    capture(&lab, "", "buffer 2").fault(&format!("gpu; {SLIP}")).succeeds();
    bisect(&lab)
        .reports(json!({"verdict": "differs", "call": lab.calls_of("mix_up")[1], "differences": [{"count": 1}]}));
}

#[test]
fn an_app_under_a_limit_on_address_space_gets_no_threads() {
    let lab = Lab::new();
    let script = "ulimit -v 100000000; exec \"$0\" buffer 1";
    let outcome = lab.capture("sh").arg("-c").arg(script).arg(program("large_changes")).fault("gpu").succeeds();
    assert!(!has_started_threads(&outcome));
    assert_eq!(lab.info()["limitations"], json!([]));
}

#[test]
fn pointers_are_followed_whichever_thread_finds_them() {
    let lab = Lab::new();
    capture(&lab, "", "svm 2").fault("gpu").succeeds();
    let trace = clreplay_format::Trace::open(&lab.path(TRACE)).unwrap();
    let last = trace.call(clreplay_format::CallIndex(lab.calls_of("mix_up")[1])).unwrap().unwrap();
    let after = last.snapshots().filter(|it| !it.moment.is_input() && it.data.len() == 8);
    let mut counters: Vec<_> = after.map(|it| trace.read(&it.data).unwrap()[0]).collect();
    counters.sort_unstable();
    assert_eq!(counters, Vec::from_iter(2..26));
}

#[test]
fn a_launch_that_crashes_has_its_inputs() {
    let lab = Lab::new();
    capture(&lab, "-o whole.cltrace", "buffer 1").succeeds();
    assert!(capture(&lab, "", "buffer 2").fault("gpu; launch-crash kernel=mix_up nth=2").exits(139).stdout.is_empty());
    let launches = lab.calls_of("mix_up");
    let found = extracted(&lab, TRACE, &format!("--call {} --before", launches[1]));
    assert!(found == extracted(&lab, "whole.cltrace", &format!("--call {}", launches[0])));
}

#[test]
fn the_last_launches_keep_the_blocks_that_earlier_ones_sent() {
    let lab = Lab::new();
    capture(&lab, "--last 1", "buffer 6").fault("gpu").succeeds();
    assert_eq!(lab.info()["limitations"], json!([]));
    bisect(&lab).reports(json!({"verdict": "same", "skipped": []}));
    bisect(&lab).fault("corrupt kernel=mix_up arg=0 index=5 xor=1").reports(json!({"verdict": "differs"}));
}
