//! Traces that no recorder writes: those past the limits, and those of a later version.

mod forge;

use clreplay_harness::{Lab, Outcome, TRACE, executable, json};
use forge::{ENTER, Frame, NAMES_CALL, OPTIONAL, RECORDS, Record, number};
use std::io::{Cursor, Write};

const FACT: u64 = 5 << 3 | NAMES_CALL;

fn record(tag: u64, payload: &[&[u8]]) -> Record {
    Record { tag, payload: payload.concat(), ..Record::default() }
}

/// `clFinish` with this argument.
fn finish_with(value: &[u8]) -> Record {
    record(ENTER, &[&[47, 0, 0, 1], value, &[0]])
}

fn finish() -> Record {
    finish_with(&[3, 9])
}

fn frame(records: Vec<Record>) -> Frame {
    Frame { kind: RECORDS, records, ..Frame::default() }
}

/// The last frames of a trace that has one call. Its summary has an empty origin and empty lists.
fn closing() -> [Frame; 2] {
    let summary = [&[0; 11][..], &[1, 0, 9], &[1, 0, 1, 0], &[0]].concat();
    [frame(vec![record(8 << 3, &[&[0, 1, 0]])]), Frame { kind: forge::INDEX, bytes: summary, ..Frame::default() }]
}

fn dump_in_4_gb(trace: &[u8]) -> Outcome {
    let lab = Lab::new();
    lab.write(TRACE, trace);
    lab.bare("sh").arg("-c").arg("ulimit -v 4000000; exec \"$0\" dump --json app.cltrace").arg(executable()).run()
}

#[track_caller]
fn assert_refused(frames: &[Frame], limit: &str) {
    let outcome = dump_in_4_gb(&forge::assemble(frames, 1, 1));
    assert_eq!(outcome.warns(&format!("exceeds clreplay's limit on {limit}")).code, 2);
}

#[test]
fn frames_past_the_limits_are_refused() {
    assert_refused(&[Frame { claimed_size: Some(u32::MAX.into()), ..frame(vec![finish()]) }], "the size of a frame");
    let zeros = Frame { bytes: vec![0; 30 << 20], is_packed: true, ..frame(Vec::new()) };
    assert_refused(&[zeros], "the expansion of a frame");
    let blocks = Frame { kind: forge::BLOCKS, blocks: 1 << 30, ..Frame::default() };
    assert_refused(&[blocks], "the blocks of a frame");
    let unknown = record(20 << 3 | OPTIONAL, &[]).to_bytes();
    assert_refused(&[Frame { bytes: unknown.repeat((1 << 20) + 1), ..frame(Vec::new()) }], "the records of a frame");
}

#[test]
fn records_past_the_limits_are_refused() {
    let one_call = |records| [frame(records)];
    assert_refused(&one_call(vec![finish_with(&vec![0; 17 << 20])]), "the size of a record");
    let upload = |size| record(FACT, &[&[0, 1], &number(size), &[1, 0], &number(size >> 15), &[1]]);
    assert_refused(&one_call(vec![finish(), upload(1 << 50)]), "the size of an upload, download or snapshot");
    let source = [&[8, 1, 1, 1][..], &number(1 << 31), &[1, 0], &number(1 << 16), &[1]].concat();
    assert_refused(&one_call(vec![finish_with(&source)]), "the size of a program");
    let strings = [&[7][..], &number(2 << 20), &vec![0; 2 << 20]].concat();
    assert_refused(&one_call(vec![finish_with(&strings)]), "the strings of an argument");
    let message = frame(vec![record(FACT, &[&[13], &number(12 << 20), &vec![b'a'; 12 << 20]])]);
    assert_refused(&[frame(vec![finish()]), message.clone(), message.clone(), message], "the records of one call");
}

#[test]
fn a_small_record_of_too_many_numbers_is_refused() {
    let numbers = [&[5][..], &number(5 << 20), &vec![0; 5 << 20]].concat();
    assert_refused(&[frame(vec![finish_with(&numbers)])], "the decoded size of a record");
}

/// Their payloads are a byte each, far below the limit on a call's bytes.
#[test]
fn a_call_with_too_many_facts_is_refused() {
    let overlapped = record(FACT, &[&[3]]);
    let facts = Frame { bytes: overlapped.to_bytes().repeat(1 << 19), ..frame(vec![overlapped]) };
    assert_refused(&[frame(vec![finish()]), facts.clone(), facts], "the records of one call");
}

#[test]
fn processes_with_too_many_words_are_refused() {
    let process = frame(vec![record(1 << 3, &[&[0, 0, 0], &number(4 << 20), &vec![0; 4 << 20], &[0]])]);
    assert_refused(&[process.clone(), process], "descriptions of processes");
}

/// Each call stays within its own limits, and has an optional record that is not printed.
#[test]
fn too_many_records_far_from_their_calls_are_refused() {
    let late = |distance| {
        let unknown = Record { tag: 99 << 3 | NAMES_CALL | OPTIONAL, distance, time: 0, payload: vec![0; 16 << 20] };
        Frame { directory: vec![0; 16 << 10], is_packed: true, ..frame(vec![unknown]) }
    };
    let frames: Vec<_> = [frame(vec![finish(); 32])].into_iter().chain((0..32).map(late)).collect();
    assert_refused(&frames, "records far from their calls");
}

#[test]
fn archives_that_expand_too_far_are_refused() {
    let trace = forge::assemble(&[Frame { kind: 0x8009, bytes: vec![0; 20 << 20], ..Frame::default() }], 1, 1);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file(TRACE, zip::write::SimpleFileOptions::default()).unwrap();
    gzip.write_all(&trace).and(zip.write_all(&trace)).unwrap();
    for archive in [gzip.finish().unwrap(), zip.finish().unwrap().into_inner()] {
        assert_eq!(dump_in_4_gb(&archive).warns("exceeds clreplay's limit on expansion").code, 2);
    }
}

#[test]
fn false_lengths_and_names_are_damage() {
    let huge = number(1 << 60);
    let lies = [
        vec![finish_with(&[&[4][..], &number(1 << 20)].concat())],
        vec![finish_with(&[&[5][..], &huge].concat())],
        vec![record(ENTER, &[&[47, 0, 0], &huge])],
        vec![record(ENTER, &[&[47, 0, 0, 0, 0]])],
        vec![finish(), Record { distance: 1, ..record(FACT, &[&[3]]) }],
        vec![finish(), record(FACT, &[&[0, 1, 200, 1, 5, 1, 0]])],
    ];
    for records in lies {
        let outcome = dump_in_4_gb(&forge::assemble(&[&[frame(records)][..], &closing()].concat(), 1, 1));
        assert!(outcome.warns("the trace is damaged at byte 20").json_lines().is_empty());
    }
}

#[test]
fn a_later_version_is_read_if_its_additions_are_optional() {
    let mut longer = finish();
    longer.payload.extend([1, 2, 3]);
    let additions = vec![
        longer,
        Record { time: 5, ..record(99 << 3 | forge::TIMED | OPTIONAL, &[b"new"]) },
        record(FACT | OPTIONAL, &[&[200], b"new"]),
        record(4 << 3 | NAMES_CALL, &[]),
    ];
    let optional_frame = Frame { kind: 0x8009, bytes: vec![7; 9], ..Frame::default() };
    let trace = forge::assemble(&[&[frame(additions), optional_frame][..], &closing()].concat(), 7, 1);
    let outcome = dump_in_4_gb(&trace);
    outcome
        .holds(json!({"call": 0, "function": "clFinish", "args": {"command_queue": "queue9"}, "status": "CL_SUCCESS"}));
    assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
}

#[test]
fn a_later_version_is_named_if_it_is_needed() {
    let unknown_function = record(ENTER, &[&number(60000), &[0, 0, 0, 0]]);
    let required = [record(99 << 3, &[]), record(FACT, &[&[200]]), unknown_function];
    let frames = required.map(|record| frame(vec![finish(), record])).into_iter();
    let traces = frames.chain([Frame { kind: 9, ..Frame::default() }]).map(|frame| forge::assemble(&[frame], 7, 1));
    for trace in traces.chain([forge::assemble(&[], 9, 7)]) {
        assert_eq!(dump_in_4_gb(&trace).warns("needs format version 7").warns("newer clreplay").code, 2);
    }
}

#[test]
fn a_trace_that_is_taken_apart_and_put_together_reads_the_same() {
    let original = include_bytes!("compatibility/every-record.cltrace");
    let (before, after) = (dump_in_4_gb(original), dump_in_4_gb(&forge::assemble(&forge::take_apart(original), 1, 1)));
    assert!(before.json_lines().len() > 10);
    assert_eq!((before.stdout, after.stderr.as_str()), (after.stdout, ""));
}
