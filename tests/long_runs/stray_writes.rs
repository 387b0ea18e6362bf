//! A long run is not checked for stray writes after every launch, and that never puts the blame on another launch.

use clreplay_harness::{Lab, json, program};

/// Past this many launches, capture and `bisect` both check only now and then.
const LAUNCHES: usize = 160;

fn capture(launches: usize, ending: &str, fault: &str) -> Lab {
    let lab = Lab::new();
    lab.capture(program("stray_writes")).args(&format!("{launches} {ending}")).fault(fault).succeeds();
    lab
}

/// Damages the idle buffer in one launch, counted from 0.
fn damage_in(launch: usize) -> String {
    format!("damage kernel=bump nth={} bytes=1000 index=9", launch + 1)
}

/// Runs `bisect`, and checks that it names the launch, or else names no kernel and lists the launch as a suspect.
fn finds(lab: &Lab, fault: &str, launch: usize) {
    let call = lab.calls_of("bump")[launch];
    let finding = lab.clreplay("bisect app.cltrace --no-sandbox").fault(fault).reports(json!({"verdict": "differs"}));
    let suspects: Vec<_> = finding["suspects"].as_array().into_iter().flatten().map(|it| &it["call"]).collect();
    let is_suspect = suspects.contains(&&json!(call));
    assert!(if finding["kernel"].is_string() { finding["call"] == call } else { is_suspect }, "{call}: {finding}");
}

#[test]
fn the_check_reads_less_for_each_launch_of_a_longer_run() {
    let reads = |launches: usize| {
        let lab = Lab::new();
        let capture = lab.capture(program("stray_writes")).args(&format!("{launches} leave"));
        [capture, lab.clreplay("bisect app.cltrace --no-sandbox")].map(|run| {
            let log = run.fault("log").succeeds().stderr;
            log.matches("clfault: read 262144").count() + log.matches("clfault: map 262144").count()
        })
    };
    for (short, long) in reads(100).into_iter().zip(reads(300)) {
        assert!(short > 100 * 8 && long - short < 200 * 4, "{short} and {long} reads");
    }
}

#[test]
fn late_damage_on_replay_is_found_whatever_becomes_of_the_object() {
    for (ending, launch) in
        [("write", LAUNCHES - 2), ("release", LAUNCHES - 1), ("leave", LAUNCHES - 1), ("leave", 140)]
    {
        let lab = capture(LAUNCHES, ending, "");
        finds(&lab, &damage_in(launch), launch);
    }
}

#[test]
fn late_damage_in_the_recording_is_not_blamed_on_another_launch() {
    finds(&capture(LAUNCHES, "read", &damage_in(150)), "", 150);
    finds(&capture(400, "read", &damage_in(150)), "", 150);
    // No call shows these bytes again, but a later check does.
    finds(&capture(400, "leave", &damage_in(150)), "", 150);
}

#[test]
fn damage_that_the_recording_shows_too_is_no_difference() {
    let lab = capture(LAUNCHES, "read", &damage_in(150));
    lab.clreplay("bisect app.cltrace --no-sandbox").fault(&damage_in(150)).reports(json!({"verdict": "same"}));
    finds(&lab, &format!("{} plus=7", damage_in(150)), 150);
}
