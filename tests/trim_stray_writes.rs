//! A trimmed launch still shows a write into an object that is not among its arguments.

use clreplay_format::{CallIndex, Fact, Trace};
use clreplay_harness::{Lab, Outcome, Run, json, program};

const DAMAGE: &str = "damage kernel=bump bytes=1000 index=9";

/// Trims to the last launch, and gives its new number with what `trim` printed.
fn trim(lab: &Lab) -> (u64, Outcome) {
    let launch = lab.calls_of("bump").pop().unwrap();
    let outcome = lab.clreplay(&format!("trim app.cltrace --call {launch} -o cut --json --no-sandbox")).succeeds();
    (outcome.json()["call"].as_u64().unwrap(), outcome)
}

fn bisect(lab: &Lab) -> Run {
    lab.clreplay("bisect cut --no-sandbox")
}

/// The bytes of memory that the trimmed trace holds.
fn contents(lab: &Lab) -> Vec<u8> {
    let trace = Trace::open(&lab.path("cut")).unwrap();
    let facts = trace.calls(CallIndex(0)).flat_map(|call| call.unwrap().facts);
    let blobs = facts.filter_map(|(_, fact)| match fact {
        Fact::Upload(blob) => Some(blob),
        Fact::Snapshot(snapshot) => Some(snapshot.data),
        _ => None,
    });
    blobs.flat_map(|blob| trace.read(&blob).unwrap()).collect()
}

#[test]
fn a_stray_write_on_replay_is_found_without_the_other_objects_contents() {
    for (options, case) in [("", "copied"), ("", "uses_host_memory"), ("", "many"), ("--contents host", "copied")] {
        let lab = Lab::new();
        lab.capture_with(options, program("idle_objects")).arg(case).succeeds();
        let (call, _) = trim(&lab);
        bisect(&lab).reports(json!({"verdict": "same", "judged": 1}));
        bisect(&lab).fault(DAMAGE).reports(json!({"verdict": "differs", "call": call}));
        assert!(!String::from_utf8_lossy(&contents(&lab)).contains("not for the trimmed trace"), "{case}");
        lab.clreplay("check cut").succeeds();
    }
}

#[test]
fn a_stray_write_in_the_recording_is_found() {
    for (case, fault) in [("copied", DAMAGE), ("many", DAMAGE), ("computed", "damage nth=2 bytes=2024 index=9")] {
        let lab = Lab::new();
        lab.capture(program("idle_objects")).arg(case).fault(fault).succeeds();
        let (call, _) = trim(&lab);
        bisect(&lab).reports(json!({"verdict": "differs", "call": call}));
    }
}

#[test]
fn a_range_and_a_second_trim_keep_the_other_objects() {
    let lab = Lab::new();
    lab.capture(program("idle_objects")).arg("copied").succeeds();
    lab.clreplay(&format!("trim app.cltrace --calls {}- -o cut", lab.calls_of("bump")[0])).succeeds();
    bisect(&lab).reports(json!({"verdict": "same"}));
    bisect(&lab).fault(DAMAGE).reports(json!({"verdict": "differs"}));
    lab.write("app.cltrace", lab.read("cut"));
    let (call, _) = trim(&lab);
    bisect(&lab).fault(DAMAGE).reports(json!({"verdict": "differs", "call": call}));
}

#[test]
fn objects_beyond_the_budget_are_named_by_trim_and_by_bisect() {
    const LEFT_OUT: &str = "a stray write is not found in memory that trim left out (mem";
    let lab = Lab::new();
    for (case, ending) in [("large", "); to find one"), ("many", " and 11 more)")] {
        lab.capture(program("idle_objects")).arg(case).succeeds();
        trim(&lab).1.warns(LEFT_OUT).warns(ending);
        bisect(&lab).succeeds().prints(LEFT_OUT);
        bisect(&lab).fault(DAMAGE).reports(json!({"verdict": "differs"}));
    }
    lab.capture(program("idle_objects")).arg("copied").succeeds();
    assert_eq!(trim(&lab).1.stderr, "");
}
