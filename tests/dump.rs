//! `info` and `dump`, with no OpenCL in sight: choosing calls, packed traces, and files that are no traces.

use clreplay_harness::{Lab, Outcome, TRACE, json};
use std::ffi::OsStr;
use std::io::{Cursor, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

const EVERY_RECORD: &[u8] = include_bytes!("compatibility/every-record.cltrace");

fn lab() -> Lab {
    let lab = Lab::new();
    lab.write(TRACE, EVERY_RECORD);
    lab
}

fn dump(lab: &Lab, options: &str) -> Outcome {
    lab.clreplay("dump").arg(TRACE).args(options).seeing(&[]).succeeds()
}

fn numbers(lab: &Lab, options: &str) -> Vec<u64> {
    dump(lab, &format!("--json {options}")).json_lines().iter().map(|line| line["call"].as_u64().unwrap()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut packer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        packer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        packer.write_all(bytes).unwrap();
    }
    packer.finish().unwrap().into_inner()
}

#[test]
fn options_choose_calls() {
    let lab = lab();
    assert_eq!(numbers(&lab, "--calls 3-5"), [3, 4, 5]);
    assert_eq!(numbers(&lab, "--calls 23-"), [23, 24]);
    assert_eq!(numbers(&lab, "--kernel scale"), [15, 22]);
    assert_eq!(numbers(&lab, "--errors"), [5, 22, 24]);
    assert_eq!(numbers(&lab, "--errors --kernel scale --calls 16-99"), [22]);
    dump(&lab, "--kernel scale").prints("arguments: {data=mem7, by=1.5,");
    dump(&lab, "--kernel blur").warns("no kernel named `blur`").warns("\"scale\"");
    dump(&lab, "--calls 25").warns("the trace has 25 calls");
    lab.clreplay("dump --calls 5-3").arg(TRACE).exits(2).warns("did you mean 3-5");
}

#[test]
fn a_call_reads_the_same_wherever_the_range_begins() {
    let lab = lab();
    let one_by_one: String = (0..25).map(|call| dump(&lab, &format!("--calls {call}")).stdout).collect();
    assert_eq!(one_by_one, dump(&lab, "").stdout);
    assert!(one_by_one.contains("arg_index=1 `by`, arg_size=4, arg_value=1.5"));
}

#[test]
fn escapes_never_reach_the_terminal() {
    for (command, shown) in [("info -v", r"\x1b["), ("dump -v", r"\u{1b}[")] {
        let outcome = lab().clreplay(command).arg(TRACE).succeeds();
        assert!(!outcome.prints(shown).stdout.contains('\x1b'));
    }
}

#[test]
fn json_and_messages_hold_no_control_character_of_any_script() {
    let (lab, name) = (Lab::new(), "ж\u{9b}2J\u{202e}");
    let outcome = lab.clreplay("check --json").arg(name).arg(name).exits(2);
    assert_eq!(outcome.json_lines()[0]["trace"], name);
    outcome.prints(r"ж\u009b2J\u202e").warns(r"ж\u{9b}2J\u{202e}");
}

#[test]
fn the_timeline_has_calls_on_threads_and_commands_on_queues() {
    let lab = lab();
    assert_eq!(dump(&lab, "--timeline out.json").stdout, "");
    let timeline: serde_json::Value = serde_json::from_slice(&lab.read("out.json")).unwrap();
    let slices = |call: u64| -> Vec<_> {
        let events = timeline["traceEvents"].as_array().unwrap().iter().filter(|event| event["args"]["call"] == call);
        events.map(|event| json!([event["name"], event["cat"], event["ts"], event["dur"]])).collect()
    };
    assert_eq!(
        slices(15),
        [json!(["clEnqueueNDRangeKernel scale", "call", 1757, 11]), json!(["scale", "command", 1757, 197])]
    );
    assert_eq!(slices(24), [json!(["clFinish", "call", 2189, 50000 - 2189])]);

    lab.clreplay("dump app.cltrace --timeline ./app.cltrace").exits(2).warns("that file is also the input");
    lab.clreplay("dump app.cltrace --timeline missing/out.json").exits(2).warns("cannot write missing/out.json");
    assert_eq!(lab.read(TRACE), EVERY_RECORD);
}

#[test]
fn a_trace_opens_however_it_was_sent_and_wherever_it_lies() {
    let lab = lab();
    let expected = dump(&lab, "").stdout;
    let bundle = zip(&[("report.md", b"# Bug"), ("bug/a.cltrace", EVERY_RECORD), ("__MACOSX/._a.cltrace", b"\0\x05")]);
    let forms = [(&b"in/a b\xff.cltrace"[..], EVERY_RECORD), (b"in/a.gz", &gzip(EVERY_RECORD)), (b"in/a.zip", &bundle)];
    let paths = forms.map(|(name, bytes)| lab.write(OsStr::from_bytes(name), bytes));
    let set_mode = |mode| std::fs::set_permissions(lab.path("in"), PermissionsExt::from_mode(mode)).unwrap();
    set_mode(0o555);
    let from_files = paths.map(|path| lab.clreplay("dump").arg(path).succeeds());
    set_mode(0o755);
    let piped = lab.clreplay("dump /dev/stdin").stdin(gzip(EVERY_RECORD)).succeeds();
    for outcome in from_files.iter().chain([&piped]) {
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), (expected.as_str(), ""));
    }
}

#[test]
fn a_gzip_file_that_is_cut_gives_what_it_has() {
    let (lab, packed) = (Lab::new(), gzip(EVERY_RECORD));
    lab.write(TRACE, &packed[..packed.len() / 2]);
    dump(&lab, "").prints("clCreateKernel").warns("cut short at byte");
}

#[test]
fn what_is_no_trace_gets_its_cause() {
    let as_text: Vec<u8> = EVERY_RECORD.iter().copied().filter(|&byte| byte != b'\r').collect();
    let cases: [(&[u8], &str); 8] = [
        (b"", "it is empty"),
        (b"kernel void blur() {}", "it is not a trace"),
        (&as_text, "it was copied as text"),
        (&zstd::bulk::compress(EVERY_RECORD, 1).unwrap(), "packed with zstd; unpack it first"),
        (&gzip(b"some other file, long enough to tell"), "it is a gzip file, but"),
        (&zip(&[("notes.txt", b"hello")]), "holds no trace"),
        (&zip(&[("a.cltrace", EVERY_RECORD), ("b.cltrace", EVERY_RECORD)]), "holds 2 traces"),
        (&zip(&[("a.cltrace", EVERY_RECORD)])[..900], "it is a zip file, but it cannot be unpacked"),
    ];
    let lab = Lab::new();
    for (bytes, cause) in cases {
        lab.write(TRACE, bytes);
        let outcome = lab.clreplay("info").arg(TRACE).exits(2);
        assert_eq!(outcome.warns("cannot open app.cltrace").warns(cause).stderr.lines().count(), 1);
    }
    lab.clreplay("dump missing.cltrace").exits(2).warns("cannot open missing.cltrace: No such file");
    lab.clreplay("dump .").exits(2).warns("Is a directory");
}
