//! Every command warns of a damaged trace, and none calls it `same` or blames the app for what the file has lost.
//!
//! format/tests/damage.rs tries every cut and every byte on the reader itself.

use clreplay_format::{CallIndex, Record, Trace, Writer};
use clreplay_harness::{Lab, TRACE, json, program};
use std::fs::File;

/// A capture that is `same`, with a frame closed every few calls, as a longer run has. Gives the sizes at which the
/// file ends between frames, with the calls in it by then.
fn capture_in_frames(lab: &Lab) -> Vec<(usize, u64)> {
    lab.capture_with("-o captured.cltrace", program("chain")).args("4").succeeds();
    let captured = Trace::open(&lab.path("captured.cltrace")).unwrap();
    let mut writer = Writer::derive(File::create(lab.path(TRACE)).unwrap(), &captured, "split").unwrap();
    let mut ends = Vec::new();
    for call in captured.calls(CallIndex(0)).map(Result::unwrap) {
        writer.copy_call(&captured, &call).unwrap();
        if call.index.0 % 9 == 8 {
            writer.flush().unwrap();
            ends.push((writer.size() as usize, call.index.0 + 1));
        }
    }
    let process = &captured.summary().processes[0];
    writer.record(&Record::ProcessEnd(process.process.id, process.end.unwrap())).unwrap();
    writer.finish(captured.summary().end.unwrap()).unwrap();
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "same"}));
    ends
}

fn flipped(bytes: &[u8], place: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[place] ^= 0x10;
    bytes
}

#[test]
fn a_cut_or_a_flip_leaves_the_calls_before_it_and_is_never_the_same() {
    let lab = Lab::new();
    let ends = capture_in_frames(&lab);
    let (whole, all_calls) = (lab.read(TRACE), lab.calls());
    assert!(ends.len() >= 3);
    let mut commands = ["bisect", "replay", "bisect"].into_iter().cycle();
    for (end, calls) in [(20, 0)].into_iter().chain(ends) {
        for damaged in [whole[..end].to_vec(), flipped(&whole, end + 50)] {
            lab.write(TRACE, damaged);
            let place = format!("at byte {end}, before call {calls}");
            let info = lab.clreplay("info --json").arg(TRACE).succeeds();
            info.warns(&place).holds(json!({"calls": calls, "complete": false, "ended": null}));
            let dumped = lab.clreplay("dump --json").arg(TRACE).succeeds().warns(&place).json_lines();
            let functions =
                |calls: &[serde_json::Value]| Vec::from_iter(calls.iter().map(|call| call["function"].clone()));
            assert_eq!(functions(&dumped), functions(&all_calls[..calls as usize]));
            let command = commands.next().unwrap();
            let outcome = lab.clreplay(command).arg(TRACE).args("--json --no-sandbox").exits(2);
            outcome.warns(&place).holds(json!({"verdict": "incomplete"}));
        }
    }
}

#[test]
fn every_command_names_the_place() {
    let lab = Lab::new();
    let (end, calls) = *capture_in_frames(&lab).last().unwrap();
    let launch = lab.calls_of("wave")[0];
    lab.write(TRACE, flipped(&lab.read(TRACE), end + 50));
    // Those that look for a fault cannot say that there is none. The others write what the file still holds.
    for (command, status) in [
        ("check app.cltrace", 2),
        ("diff captured.cltrace app.cltrace", 2),
        ("explain app.cltrace --no-sandbox", 2),
        ("reduce app.cltrace -o reduced.cltrace --no-sandbox", 2),
        ("export app.cltrace -o exported", 0),
        ("report app.cltrace -o report.md --no-sandbox", 0),
        (&format!("extract app.cltrace --call {launch} --arg 0"), 0),
        (&format!("trim app.cltrace --call {launch} -o trimmed.cltrace"), 0),
    ] {
        lab.clreplay(command).exits(status).warns(&format!("at byte {end}, before call {calls}"));
    }
    lab.clreplay("diff captured.cltrace app.cltrace").reports(json!({"verdict": "incomplete"}));
}

#[test]
fn a_fault_before_the_damage_is_still_found() {
    let lab = Lab::new();
    let (end, _) = *capture_in_frames(&lab).last().unwrap();
    let launch = lab.calls_of("wave")[1];
    lab.write(TRACE, &lab.read(TRACE)[..end + 7]);
    lab.bisect()
        .arg("--no-sandbox")
        .fault("corrupt kernel=wave nth=2 arg=1 index=7")
        .reports(json!({"verdict": "differs", "call": launch}));
}

#[test]
fn a_damaged_index_loses_nothing() {
    let lab = Lab::new();
    capture_in_frames(&lab);
    let whole = lab.read(TRACE);
    lab.write(TRACE, flipped(&whole, whole.len() - 30));
    lab.bisect()
        .arg("--no-sandbox")
        .arg("--json")
        .succeeds()
        .warns("no record is lost")
        .holds(json!({"verdict": "same"}));
}
