//! What has been released keeps working: old traces, call numbers, flags and JSON fields.
//!
//! The traces in compatibility/ are never written again, and the lists there only grow.

#[allow(dead_code, reason = "these tests only take traces apart")]
mod forge;

use clreplay_format::{Call, CallIndex, Function, Key, Trace};
use clreplay_harness::{Driver, Lab, Run, TRACE, Value, json, program, repository, sample};
use clreplay_inspect::{check::Rule, diff::Aspect, explain::Cause};
use clreplay_replay::{SeenIn, Verdict};
use std::collections::BTreeSet;
use std::path::PathBuf;

const TRACES: [&str; 9] =
    ["every-record", "every-filter", "chain", "printed", "reused", "device-address", "imported", "direct3d", "windows"];

fn path(name: &str) -> PathBuf {
    repository().join("tests/compatibility").join(name)
}

fn text(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

/// Requires that a list has just the lines that were found, so that whatever is added gets pinned too.
#[track_caller]
fn assert_listed(name: &str, found: impl IntoIterator<Item = String>) {
    let (listed, found) = (BTreeSet::from_iter(text(name).lines().map(String::from)), BTreeSet::from_iter(found));
    let lines = |of: &BTreeSet<String>, but| Vec::from_iter(of.difference(but).cloned()).join("\n");
    let (gone, new) = (lines(&listed, &found), lines(&found, &listed));
    assert!(listed == found, "released, so they must come back:\n{gone}\nnew, so add them to {name}:\n{new}\n");
}

#[test]
fn old_traces_read_as_they_did() {
    let lab = Lab::new();
    for name in TRACES {
        let info = lab.clreplay("info --verify --json").arg(path(&format!("{name}.cltrace"))).succeeds();
        info.holds(serde_json::from_str(&text(&format!("{name}.json"))).unwrap());
    }
}

/// The dumps were written on x86-64, and `scripts/test-arm.sh` runs this test too.
#[test]
fn every_old_trace_gives_the_same_dump() {
    let files = path("").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let traces = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "cltrace")));
    assert!(traces.len() > TRACES.len());
    for trace in traces {
        let dumped = Lab::new().clreplay("dump --verbose").arg(&trace).succeeds();
        let expected = std::fs::read_to_string(trace.with_extension("dump")).expect("each trace has a dump beside it");
        assert_eq!((dumped.stdout, dumped.stderr), (expected, String::new()), "{}", trace.display());
    }
}

/// This pins how each sort of argument and fact is written. Fields may be added.
#[test]
fn an_old_trace_gives_the_same_json() {
    let mut dumped = Lab::new().clreplay("dump --json").arg(path("every-record.cltrace")).succeeds();
    dumped.stdout = json!(dumped.json_lines()).to_string();
    dumped.holds(text("every-record.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect());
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
    assert!(sizes.eq(calls.iter().map(|call| call.get(Key::size).number())) && calls.len() == 11);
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
fn an_old_capture_of_direct3d_sharing_still_bisects() {
    let bisect = |lab: &Lab| lab.clreplay("bisect --no-sandbox").arg(path("direct3d.cltrace"));
    let lab = Lab::new();
    bisect(&lab).reports(json!({"verdict": "same"}));
    bisect(&lab).fault("corrupt kernel=volume nth=2 arg=1").reports(json!({"verdict": "differs", "kernel": "volume"}));
}

/// Its includes differ in letter case from its files, and its last two calls came while the app exited.
#[test]
fn an_old_capture_from_windows_still_bisects() {
    let lab = Lab::new();
    let run = |command: &str| lab.clreplay(command).arg("--no-sandbox").arg(path("windows.cltrace"));
    run("bisect")
        .reports(json!({"verdict": "crash", "call": 13, "skipped": [{"call": 12, "code": "failed-during-exit"}]}));
    run("bisect")
        .fault("miscompile from='BASE 2' to='BASE 3'")
        .reports(json!({"verdict": "differs", "kernel": "bump"}));
    run("explain").exits(1).prints("failed-call: call 13").prints("before `main` returns");
}

/// The parameters' names are the fields of `args` in `dump --json`.
#[test]
fn functions_keep_their_numbers_and_parameters() {
    let line = |function: &&Function| {
        let names = Vec::from_iter(function.params.iter().map(|param| param.name));
        format!("{} {}({})", function.id.0, function.name, names.join(", "))
    };
    assert_listed("functions.txt", Function::ALL.iter().map(line));
}

#[test]
fn reasons_keep_their_codes() {
    let codes: Vec<_> = clreplay_model::reasons::codes().map(String::from).collect();
    assert_eq!(BTreeSet::from_iter(&codes).len(), codes.len(), "two reasons share a code");
    assert_listed("codes.txt", codes);
}

/// The flags in a command's help, with `=` after those that take a value.
fn flags(help: &str) -> Vec<String> {
    let mut found = Vec::new();
    for line in help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --")) {
        let usage = line.trim_start().split("  ").next().unwrap();
        let value = if usage.ends_with('>') { "=" } else { "" };
        let names = usage.split([' ', ',']).filter(|word| word.starts_with('-') && !["-h", "--help"].contains(word));
        found.extend(names.map(|name| format!("{name}{value}")));
    }
    found
}

#[test]
fn commands_keep_their_flags() {
    let lab = Lab::new();
    let help = |command| lab.clreplay(command).arg("--help").succeeds().stdout;
    let overview = help("");
    let listing = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = listing.map_while(|line| line.split_whitespace().next()).filter(|command| *command != "help");
    let lines = |command| flags(&help(command)).into_iter().map(move |flag| format!("{command} {flag}"));
    assert_listed("flags.txt", commands.flat_map(lines));
}

#[test]
fn json_keeps_its_words() {
    use Rule::{AccessFlags, FailedCall, NotAcquired, StillMapped, UnorderedAccess, UseAfterRelease};
    use {Aspect::*, Cause::*, Rule::*, SeenIn::*, Verdict::*};
    let lists = [
        (
            json!([Same, Differs, Error, Crash, Hang, Unsupported, Incomplete]),
            "same differs error crash hang unsupported incomplete",
        ),
        (json!([Recording, Replay, Both]), "recording replay both"),
        (
            json!([Calls, Source, Options, Arguments, Status, Contents]),
            "calls source options arguments status contents",
        ),
        (
            json!([OutOfBounds, Uninitialised, Race, Optimiser, FastMath, DeviceLimit, BuildError, CompilerCrash]),
            "out-of-bounds uninitialised race optimiser fast-math device-limit build-error compiler-crash",
        ),
        (
            json!([FailedCall, UnorderedAccess, UseAfterRelease, StillMapped, AccessFlags, NotAcquired]),
            "failed-call unordered-access use-after-release still-mapped access-flags not-acquired",
        ),
        (
            json!([Driver, Nan, NativePrecision, SubGroupSize, UnwrittenOutput, StructLayout, UndefinedBehaviour]),
            "driver nan native-precision sub-group-size unwritten-output struct-layout undefined-behaviour",
        ),
        (json!([OutOfMemory, Watchdog, StaleBinary]), "out-of-memory watchdog stale-binary"),
        (json!([Rule::HostMemoryReused, Rule::SharedKernel, NewNan]), "host-memory-reused shared-kernel new-nan"),
        (json!([Leak, HarmlessFailure, NeverRan]), "leak harmless-failure never-ran"),
    ];
    for (found, words) in lists {
        assert_eq!(found, Value::from_iter(words.split(' ')));
    }
}

/// Objects whose fields are named by the trace.
const OPEN_ENDED: [&str; 4] = ["dump.args", "dump.kernel_args", "info.environment", "info.devices[].info"];

/// Adds the path of each field, such as `bisect.differences[].arg`.
fn note_fields(path: &str, value: &Value, found: &mut Vec<String>) {
    found.push(path.to_owned());
    // Whether a device stands in depends on the machine. tests/machines/missing_drivers.rs pins its fields.
    if path.ends_with(".stand_in") {
        return;
    }
    match value {
        Value::Array(items) => items.iter().for_each(|item| note_fields(&format!("{path}[]"), item, found)),
        Value::Object(fields) if !OPEN_ENDED.contains(&path) => {
            fields.iter().for_each(|(name, field)| note_fields(&format!("{path}.{name}"), field, found))
        }
        _ => {}
    }
}

const CORRUPT: &str = "corrupt kernel=wave nth=2 arg=1 index=7";
const CRASH: &str = "launch-crash kernel=wave";
const LATE: &str = "late-error kernel=wave nth=2";

/// Commands, each with its fault, that between them print every field. Those of a finding are the same wherever it
/// stands, and `bisect` prints them all.
const RUNS: &[(&str, &str)] = &[
    ("devices", ""),
    ("info every-record --verbose", ""),
    ("info chain", ""),
    ("info cut", ""),
    ("dump every-record", ""),
    ("dump device-times", ""),
    ("dump every-record --kernel scale", ""),
    ("replay chain absent --no-sandbox", CORRUPT),
    ("replay cut printing appending --no-sandbox", BACKWARDS),
    ("replay large-group --no-sandbox", "limit work-group=64"),
    ("bisect chain absent --all --no-sandbox", CORRUPT),
    ("bisect cut printing appending broken late --no-sandbox", BACKWARDS),
    ("bisect large-group --reference 0 --no-sandbox", "limit work-group=64"),
    ("bisect chain --no-sandbox", CRASH),
    ("bisect chain --no-sandbox", "damage kernel=wave nth=2 bytes=1000 index=9"),
    ("bisect sampled --no-sandbox", ""),
    ("replay sampled --no-sandbox", ""),
    ("profile chain --reference 0 --budget 0.001 --no-sandbox", ""),
    ("diff chain wrong --all", ""),
    ("diff cut printing", ""),
    ("diff chain wrong --suppressions known.toml", ""),
    ("replay chain --suppressions known.toml --no-sandbox", CORRUPT),
    ("bisect chain --suppressions known.toml --no-sandbox", CORRUPT),
    ("extract chain --call 14", ""),
    ("extract chain --call 14 --arg dst", ""),
    ("extract every-record --sources sources", ""),
    ("history chain --call 14 --arg dst --index 9 --no-sandbox", ""),
    ("history chain --call 14 --arg dst --index 9 --no-sandbox", "launch-crash kernel=clreplay_copy_wave"),
    ("trim chain --call 14 -o trimmed", ""),
    ("check broken every-record unordered absent", ""),
    ("explain broken --no-sandbox", ""),
    ("explain overrun --no-sandbox", ""),
    ("explain broken --reference 0 --no-sandbox", ""),
    ("explain chain --oclgrind-time 0 --no-sandbox", "miscompile from='2.0f +' to='3.0f +' unless=-cl-opt-disable"),
    ("explain chain --no-sandbox", "corrupt kernel=wave arg=1 index=7 platform=Portable"),
    ("debug chain --call 14 --values --no-sandbox", "corrupt kernel=wave arg=1 vary"),
    ("reduce broken -o reduced --budget 0.001 --no-sandbox", ""),
    ("export cut -o exported", ""),
    ("report broken -o report.zip --budget 0.001 --no-sandbox", ""),
];

const APPENDING: &str = "kernel void k(global int *out, global const float *in, global int *count) {
    int at = get_global_id(0); if (in[at] > 0.5f) out[atomic_inc(count)] = at; }";
const BACKWARDS: &str = "miscompile from='at = get_global_id(0)' to='at = 1023 - get_global_id(0)'";

#[test]
fn json_keeps_its_fields() {
    let (lab, mut found) = (Lab::new(), Vec::new());
    let chain = std::fs::read(path("chain.cltrace")).unwrap();
    // Without its index and the record of its end.
    let mut frames = forge::take_apart(&chain);
    frames.pop();
    frames.iter_mut().rfind(|frame| frame.kind == forge::RECORDS).unwrap().records.pop();
    lab.write("cut", forge::assemble(&frames, 1, 1));
    lab.write("chain", chain);
    lab.write("known.toml", "[[suppress]]\nkernel = 'wave'\nignore = true");
    lab.write("every-record", std::fs::read(path("every-record.cltrace")).unwrap());
    lab.write("device-times", std::fs::read(path("device-times.cltrace")).unwrap());
    lab.write("sampled", std::fs::read(path("sampled.cltrace")).unwrap());
    lab.capture_with("-o wrong", program("chain")).args("3").fault(CORRUPT).succeeds();
    lab.capture_with("-o late --contents host", program("chain")).args("3").fault(LATE).exits(1);
    lab.capture_with("-o appending", program("compute")).arg(APPENDING).succeeds();
    lab.capture_with("-o large-group", program("portability")).arg("large_group").succeeds();
    for (trace, app) in
        [("broken", "build_error"), ("printing", "printing"), ("overrun", "overrun"), ("unordered", "missing_wait")]
    {
        lab.capture_with(&format!("-o {trace}"), sample(app)).run();
    }
    let captured = lab.capture_with("--json", program("extensions")).arg("unknown_extension").succeeds().stderr;
    note_fields("capture", &serde_json::from_str(captured.lines().last().unwrap()).unwrap(), &mut found);

    for &(words, fault) in RUNS {
        let run = [fault].into_iter().filter(|fault| !fault.is_empty()).fold(lab.clreplay(words), Run::fault);
        let command = words.split(' ').next().unwrap();
        run.arg("--json").run().json_lines().iter().for_each(|line| note_fields(command, line, &mut found));
    }
    let matrix = lab.clreplay("matrix chain --no-sandbox --json").seeing(&[Driver::Pocl, Driver::Oclgrind]);
    note_fields("matrix", &matrix.fault("corrupt kernel=wave arg=1 platform=Oclgrind").exits(1).json(), &mut found);
    lab.write("vendors/empty.icd", "");
    lab.write("vendors/pocl.icd", "libpocl.so.2\r\n");
    for words in ["devices --all", "doctor --timeout 120", "bisect chain --no-sandbox"] {
        let printed = lab.clreplay(words).env("OCL_ICD_VENDORS", lab.path("vendors")).arg("--json").run().json();
        note_fields(words.split(' ').next().unwrap(), &printed, &mut found);
    }
    assert_listed("fields.txt", found.into_iter().filter(|path| path.contains(['.', '['])));
}
