//! Every cut of a trace, and a flip of every byte, give the whole frames before the place and nothing altered.

mod random;

use clreplay_format::*;
use random::{Model, file_of};
use std::io::{Seek, SeekFrom, Write};

const PREAMBLE: usize = 20;

/// Where each frame begins, with the calls entered before it, by the header's layout in docs/format.md.
fn frames(bytes: &[u8]) -> Vec<(usize, usize)> {
    let field = |at: usize| u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    let (mut frames, mut at, mut calls) = (Vec::new(), PREAMBLE, 0);
    while at < bytes.len() - 16 {
        frames.push((at, calls));
        calls += if bytes[at] == 1 { field(at + 32) } else { 0 };
        at += 48 + field(at + 4) + field(at + 8);
    }
    frames
}

/// Asserts that a call says nothing that the original does not.
fn assert_part_of(call: &Call, whole: &Call) {
    assert!(whole.facts.starts_with(&call.facts));
    if call.outcome.is_some() {
        assert_eq!(Call { facts: whole.facts.clone(), ..call.clone() }, *whole);
    } else {
        let mut args = call.function.params.iter().zip(call.args.iter().zip(&whole.args));
        assert!(args.all(|(param, (arg, original))| param.role.is_output() || arg == original));
        assert_eq!((call.function, call.time, call.thread), (whole.function, whole.time, whole.thread));
    }
}

fn assert_readable_up_to(place: usize, opened: Result<Trace, OpenError>, model: &Model) {
    if place < PREAMBLE {
        return assert!(opened.is_err(), "byte {place}");
    }
    let (trace, frames) = (opened.unwrap(), frames(&model.bytes));
    let &(start, entered) = frames.iter().rfind(|(start, _)| *start <= place).unwrap();
    let damage = trace.damage().unwrap_or_else(|| panic!("no damage is found at byte {place}"));
    assert_eq!((damage.offset, damage.call), (start as u64, CallIndex(entered as u64)), "byte {place}");
    assert_eq!(trace.is_complete(), start == frames.last().unwrap().0, "byte {place}");

    let calls: Vec<_> = trace.calls(CallIndex(0)).map(Result::unwrap).collect();
    assert_eq!((calls.len(), trace.summary().calls), (entered, entered as u64), "byte {place}");
    calls.iter().zip(&model.calls).for_each(|(call, whole)| assert_part_of(call, whole));
    assert!(!trace.is_complete() || calls == model.calls);
    for blob in calls.iter().filter_map(Call::upload) {
        assert!(model.blobs.contains(&(blob.clone(), trace.read(blob).unwrap())), "byte {place}");
    }
}

fn small_trace() -> Model {
    let mut models = (0..).map(|seed| Model::write(seed, 16, 2000));
    models.find(|model| frames(&model.bytes).len() >= 7 && model.summary.sizes.contents > 0).unwrap()
}

#[test]
fn every_cut() {
    let model = small_trace();
    let file = model.file();
    for size in (0..model.bytes.len()).rev() {
        file.set_len(size as u64).unwrap();
        assert_readable_up_to(size, Trace::from_file(file.try_clone().unwrap()), &model);
    }
}

#[test]
fn a_flip_of_every_byte() {
    let model = small_trace();
    let mut file = model.file();
    for (place, &byte) in model.bytes.iter().enumerate() {
        for written in [byte ^ 0xFF, byte ^ 1 << (place % 8), byte] {
            file.seek(SeekFrom::Start(place as u64)).unwrap();
            file.write_all(&[written]).unwrap();
            if written != byte {
                assert_readable_up_to(place, Trace::from_file(file.try_clone().unwrap()), &model);
            }
        }
    }
}

#[test]
fn a_frame_that_is_taken_out_is_missed() {
    let model = small_trace();
    for pair in frames(&model.bytes).windows(2) {
        let bytes = [&model.bytes[..pair[0].0], &model.bytes[pair[1].0..]].concat();
        assert_readable_up_to(pair[0].0, Trace::from_file(file_of(&bytes)), &model);
    }
}

/// Opening checks only a trace of up to 4 MiB.
#[test]
fn damage_far_into_a_trace_is_found_by_whatever_reads_that_far() {
    let model = Model::write(3, 700, 1 << 20);
    let frames = frames(&model.bytes);
    let late = &frames[frames.partition_point(|(start, _)| *start < 4 << 20)..frames.len() - 1];
    for kind in [1, 2] {
        let pair = late.windows(2).find(|pair| model.bytes[pair[0].0] == kind).expect("the trace is large enough");
        let (place, mut bytes) = (pair[1].0 - 1, model.bytes.clone());
        bytes[place] ^= 1;
        let mut trace = Trace::from_file(file_of(&bytes)).unwrap();
        assert_eq!(trace.damage(), None);

        let calls: Vec<_> = trace.calls(CallIndex(0)).collect();
        calls.iter().flatten().zip(&model.calls).for_each(|(call, whole)| assert_part_of(call, whole));
        assert_eq!(calls.iter().flatten().count(), if kind == 1 { pair[0].1 } else { model.calls.len() });
        assert_eq!(calls.last().unwrap().is_err(), kind == 1);
        assert!(model.blobs.iter().all(|(blob, bytes)| trace.read(blob).ok().is_none_or(|read| read == *bytes)));
        assert_eq!(trace.damage().map(|damage| damage.offset), Some(pair[0].0 as u64));
        assert!(!trace.is_complete());

        trace.verify();
        assert_readable_up_to(place, Ok(trace), &model);
    }
}

#[test]
fn a_writer_that_dies_leaves_what_it_flushed() {
    let file = tempfile::tempfile().unwrap();
    let mut writer = Writer::new(file.try_clone().unwrap()).unwrap();
    let call = Call::synthetic(&functions::clFinish, []);
    writer.call(&call).and_then(|_| writer.flush()).and_then(|()| writer.call(&call)).unwrap();
    std::mem::forget(writer);
    let trace = Trace::from_file(file).unwrap();
    assert_eq!((trace.summary().calls, trace.damage().map(|damage| damage.flaw)), (1, Some(Flaw::Cut)));
}
