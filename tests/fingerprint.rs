//! On a GPU, capture and `bisect` move only the blocks that changed, and see the same bytes as if they had read all.
//!
//! The fault `gpu` makes PoCL call itself one.

use clreplay_harness::{Lab, Outcome, Run, TRACE, Value, json, program};

/// The size of the memory of `large.c`, which six launches use.
const BYTES: u64 = (300 * 8192 + 100) * 4;

const KINDS: [&str; 4] = ["plain", "hidden", "write-only", "svm"];

/// One bit, in a block that the launch should leave alone.
const SLIP: &str = "corrupt kernel=swap nth=2 arg=0 index=1000000 xor=1";

/// Ways in which the fingerprint kernel can go wrong.
const BREAKDOWNS: [&str; 4] = [
    "build-fail source=clreplay_fingerprint",
    "miscompile from='words.z * words.w' to='words.z'",
    "launch-fail kernel=clreplay_fingerprint since=5",
    "corrupt kernel=clreplay_fingerprint since=5 arg=3 index=0 count=2400",
];

fn capture(kind: &str, fault: &str) -> (Lab, Outcome) {
    let lab = Lab::new();
    let outcome = lab.capture(program("large")).arg(kind).fault(fault).succeeds();
    (lab, outcome)
}

/// Outside the sandbox the driver's cache serves the builds.
fn bisect(lab: &Lab, fault: &str) -> Run {
    lab.bisect().args("--no-sandbox --exact").fault(fault)
}

fn slip(lab: &Lab) -> Value {
    json!({"verdict": "differs", "call": lab.calls_of("swap")[1], "differences": [{"count": 1, "first_index": 1000000}]})
}

/// The bytes of all transfers of one kind that the fault `log` saw.
fn moved(outcome: &Outcome, kind: &str) -> u64 {
    let prefix = format!("clfault: {kind} ");
    outcome.stderr.lines().filter_map(|line| line.strip_prefix(&prefix)?.parse::<u64>().ok()).sum()
}

#[test]
fn both_paths_record_the_same_contents() {
    for kind in KINDS {
        let (lab, outcome) = capture(kind, "gpu; log");
        outcome.warns("launch clreplay_fingerprint");
        assert!(moved(&outcome, "read") < 2 * BYTES, "{kind}: {}", outcome.stderr);
        bisect(&lab, "").reports(json!({"verdict": "same", "skipped": []}));

        let direct = lab.capture_with("-o direct.cltrace", program("large")).arg(kind).fault("log").succeeds();
        assert!(!direct.stderr.contains("clreplay_fingerprint"));
        let last = lab.calls_of("move")[1];
        let [scanned, read] = [TRACE, "direct.cltrace"].map(|trace| {
            lab.clreplay(&format!("extract {trace} --call {last} --arg 0 -o {trace}.bin")).succeeds();
            lab.read(format!("{trace}.bin"))
        });
        assert!(scanned == read && read.len() as u64 == BYTES, "{kind}");
    }
}

#[test]
fn one_wrong_bit_is_recorded_and_found_on_either_path() {
    for kind in KINDS {
        let (lab, _) = capture(kind, &format!("gpu; {SLIP}"));
        for fault in ["", "gpu"] {
            bisect(&lab, fault).reports(slip(&lab));
        }
    }
}

#[test]
fn bisect_moves_only_what_changed() {
    let (lab, _) = capture("plain", "");
    let [direct, scanned] = ["log", "gpu; log"].map(|fault| bisect(&lab, fault).succeeds());
    assert!(moved(&direct, "read") > 6 * BYTES, "{}", direct.stderr);
    assert!(moved(&scanned, "read") < 2 * BYTES, "{}", scanned.stderr);

    // The wrong block is put right, so no later launch is blamed.
    let faulty = || bisect(&lab, &format!("gpu; log; {SLIP}")).arg("--all");
    assert_eq!(faulty().reports(slip(&lab))["findings"].as_array().unwrap().len(), 1);
    // The first finding tries the device's writes. A second one writes nothing but its wrong block.
    let twice = faulty().fault("corrupt kernel=move nth=1 arg=0 index=2000000 xor=1").exits(1);
    let restored = moved(&twice, "write") - moved(&faulty().exits(1), "write");
    assert!((1..BYTES / 20).contains(&restored), "{restored}");
}

#[test]
fn a_broken_fingerprint_kernel_changes_nothing() {
    let (good, _) = capture("plain", "");
    for breakdown in BREAKDOWNS {
        let (lab, outcome) = capture("plain", &format!("gpu; log; {breakdown}"));
        assert!(moved(&outcome, "read") > 3 * BYTES, "{breakdown}: {}", outcome.stderr);
        bisect(&lab, "").reports(json!({"verdict": "same", "skipped": []}));
        bisect(&good, &format!("gpu; {breakdown}")).reports(json!({"verdict": "same", "skipped": []}));
        bisect(&good, &format!("gpu; {breakdown}; {SLIP}")).reports(slip(&good));
    }
}

#[test]
fn the_app_does_not_see_the_injected_work() {
    for arguments in ["plain", "plain count"] {
        let lab = Lab::new();
        let bare = lab.bare(program("large")).args(arguments).fault("gpu").succeeds();
        let captured = lab.capture(program("large")).args(arguments).fault("gpu").succeeds();
        assert_eq!(captured.prints("the context ended").stdout, bare.stdout);
        lab.clreplay("info --json").arg(TRACE).succeeds().holds(json!({"launches": 6}));
    }
}
