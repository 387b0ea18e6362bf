//! What has been released keeps working: old traces, call numbers, flags and JSON fields.
//!
//! The traces in compatibility/ are never written again, and the lists there only grow.

#[allow(dead_code, reason = "these tests only take traces apart")]
mod forge;

use clreplay_format::{Call, CallIndex, Function, Trace};
use clreplay_harness::{Lab, Run, TRACE, Value, json, program, repository, sample};
use std::collections::BTreeSet;
use std::path::PathBuf;

const TRACES: [&str; 3] = ["every-record", "every-filter", "chain"];

fn path(name: &str) -> PathBuf {
    repository().join("tests/compatibility").join(name)
}

fn text(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

/// Requires that each line of a list is among those found.
#[track_caller]
fn assert_kept(list: &str, found: impl IntoIterator<Item = String>) {
    let (list, found) = (text(list), BTreeSet::from_iter(found));
    let lost: Vec<_> = list.lines().filter(|line| !found.contains(*line)).collect();
    assert!(lost.is_empty() && !list.is_empty(), "gone: {lost:#?}\nthere are:\n{}", Vec::from_iter(found).join("\n"));
}

#[test]
fn old_traces_read_as_they_did() {
    let lab = Lab::new();
    for name in TRACES {
        let run = |command| lab.clreplay(command).arg(path(&format!("{name}.cltrace"))).succeeds();
        let dumped = run("dump --verbose");
        assert_eq!((dumped.stdout, dumped.stderr), (text(&format!("{name}.dump")), String::new()));
        run("info --verify --json").holds(serde_json::from_str(&text(&format!("{name}.json"))).unwrap());
    }
}

/// Reading a block checks it against its hash, so this fails if any filter has changed.
#[test]
fn old_contents_unpack() {
    let frames = forge::take_apart(&std::fs::read(path("every-filter.cltrace")).unwrap());
    let entries =
        frames.iter().filter(|frame| frame.kind == forge::BLOCKS).flat_map(|frame| frame.directory.chunks(20));
    assert_eq!(BTreeSet::from_iter(entries.map(|entry| &entry[18..])).len(), 11);

    let trace = Trace::open(&path("every-filter.cltrace")).unwrap();
    let calls: Vec<Call> = trace.calls(CallIndex(0)).map(Result::unwrap).collect();
    let sizes = calls.iter().map(|call| trace.read(call.upload().unwrap()).unwrap().len() as u64);
    assert!(sizes.eq(calls.iter().map(|call| call.arg("size").number())) && calls.len() == 11);
}

#[test]
fn an_old_capture_still_bisects() {
    let lab = Lab::new();
    lab.write(TRACE, std::fs::read(path("chain.cltrace")).unwrap());
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "same"}));
    lab.bisect()
        .arg("--no-sandbox")
        .fault("corrupt kernel=wave nth=2 arg=1 index=7")
        .reports(json!({"verdict": "differs", "kernel": "wave"}));
}

#[test]
fn functions_keep_their_numbers() {
    let line = |function: &&Function| format!("{} {} {}", function.id.0, function.name, function.params.len());
    assert_kept("functions.txt", Function::ALL.iter().map(line));
}

#[test]
fn commands_keep_their_flags() {
    let (lab, list) = (Lab::new(), text("flags.txt"));
    let commands = BTreeSet::from_iter(list.lines().filter_map(|line| line.split(' ').next()));
    let flags = commands.into_iter().flat_map(|command| {
        let help = lab.clreplay(command).arg("--help").succeeds().stdout;
        let lines = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let words = lines.flat_map(|line| {
            line.split([' ', ',']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'))
        });
        Vec::from_iter(words.map(|flag| format!("{command} {flag}")))
    });
    assert_kept("flags.txt", flags);
}

/// Adds the path of each field, such as `bisect.differences[].arg`.
fn note_fields(path: &str, value: &Value, found: &mut Vec<String>) {
    found.push(path.to_owned());
    match value {
        Value::Array(items) => items.iter().for_each(|item| note_fields(&format!("{path}[]"), item, found)),
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| note_fields(&format!("{path}.{name}"), field, found))
        }
        _ => {}
    }
}

#[test]
fn json_keeps_its_fields() {
    let (lab, corrupt) = (Lab::new(), "corrupt kernel=wave nth=2 arg=1 index=7");
    for name in TRACES {
        lab.write(name, std::fs::read(path(&format!("{name}.cltrace"))).unwrap());
    }
    lab.capture_with("-o wrong", program("chain")).args("3").fault(corrupt).succeeds();
    lab.capture_with("-o broken", sample("build_error")).run();
    let runs = [
        ("devices", None),
        ("info every-record", None),
        ("dump every-record", None),
        ("dump every-record --kernel scale", None),
        ("replay chain --no-sandbox", Some(corrupt)),
        ("bisect chain --all --no-sandbox", Some(corrupt)),
        ("bisect broken --no-sandbox", None),
        ("diff chain wrong", None),
        ("check broken every-record", None),
        ("explain broken --no-sandbox", None),
    ];
    let mut found = Vec::new();
    for (words, fault) in runs {
        let run = fault.into_iter().fold(lab.clreplay(words).arg("--json"), Run::fault);
        let command = words.split(' ').next().unwrap();
        run.run().json_lines().iter().for_each(|line| note_fields(command, line, &mut found));
    }
    assert_kept("fields.txt", found);
}
