//! Changes a trace beneath its checksums, so that the change reaches whatever reads records.

use crate::forge::{self, ENTER, Frame, NAMES_CALL, RECORDS, Record, number};
use clreplay_format::{Function, Role};
use fastrand::Rng;

/// The trace with one change.
pub fn trace(trace: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut frames = forge::take_apart(trace);
    let with_records: Vec<_> = (0..frames.len()).filter(|&at| !frames[at].records.is_empty()).collect();
    match (random.u8(..40), random.choice(with_records)) {
        (0, _) | (_, None) => {
            let mut trace = trace.to_vec();
            bytes(&mut trace);
            return trace;
        }
        (1..4, _) => frame(&mut frames, random),
        (_, Some(at)) => records(&mut frames[at].records, random),
    }
    frames.iter_mut().for_each(|frame| frame.is_packed = frame.kind == forge::BLOCKS);
    forge::assemble(&frames, if random.u8(..50) == 0 { 2 } else { 1 }, 1)
}

fn bytes(bytes: &mut Vec<u8>) {
    let (size, most) = (bytes.len(), bytes.len() + 16);
    bytes.resize(most, 0);
    let size = libfuzzer_sys::fuzzer_mutate(bytes, size, most);
    bytes.truncate(size);
}

fn frame(frames: &mut Vec<Frame>, random: &mut Rng) {
    let (at, other) = (random.usize(..frames.len()), random.usize(..frames.len()));
    let frame = &mut frames[at];
    match random.u8(..9) {
        0 => frame.kind ^= 1 << random.u8(..16),
        1 => frame.claimed_size = Some(edge(random) as u32 as u64),
        2 => frame.blocks = random.u64(..6),
        3 => bytes(&mut frame.directory),
        4 => frames.swap(at, other),
        5 => drop(frames.remove(at)),
        6 => {
            let records = frame.records.split_off(random.usize(..=frame.records.len()));
            frames.insert(at + 1, Frame { kind: RECORDS, records, ..Frame::default() });
        }
        _ => bytes(&mut frame.bytes),
    }
}

fn records(records: &mut Vec<Record>, random: &mut Rng) {
    let (at, other) = (random.usize(..records.len()), random.usize(..records.len()));
    let record = &mut records[at];
    match random.u8(..16) {
        0 => record.tag ^= 1 << random.u8(..7),
        1 => (record.distance, record.time) = (random.u64(..4), edge(random)),
        2 => records.swap(at, other),
        3 => drop(records.drain(at..records.len().min(at + random.usize(1..4)))),
        4 | 5 => {
            let copies = records[at..records.len().min(at + random.usize(1..5))].to_vec();
            records.splice(other..other, copies);
        }
        6 | 7 => drop(records.splice(at..at, call(random))),
        8..12 if !record.payload.is_empty() => {
            // Putting one number in the place of another keeps the fields after it in step.
            let start = random.usize(..record.payload.len());
            let size = if let mark @ 251..=253 = record.payload[start] { 1 + (2 << (mark - 251)) } else { 1 };
            record.payload.splice(start..record.payload.len().min(start + size), number(edge(random)));
        }
        _ => bytes(&mut record.payload),
    }
}

/// A number that is likely to be an id in use, or to overflow something.
fn edge(random: &mut Rng) -> u64 {
    match random.u8(..8) {
        0 => u64::MAX - random.u64(..3),
        1 => (1u64 << random.u8(..64)) - random.u64(..2),
        2 => random.u64(0x1000..0x1300),
        3 | 4 => random.u64(..3),
        _ => random.u64(..24),
    }
}

/// The entry and return of a successful call to any function, with values of the sorts that its roles take.
fn call(random: &mut Rng) -> [Record; 2] {
    let function = Function::ALL[random.usize(..Function::ALL.len())];
    let mut entry = [number(function.id.0.into()), vec![0, random.u8(..2), function.params.len() as u8]].concat();
    for param in function.params {
        let (sort, numbers) = match param.role {
            role if role.is_narrow() => (vec![2], 1),
            Role::Size | Role::Flags(_) | Role::OutSize => (vec![2], 1),
            Role::Handle(_) | Role::OutHandle(_) | Role::ArgValue(_) => (vec![3], 1),
            Role::Handles(..) | Role::OutHandles(..) if random.bool() => (vec![6, 1], 1),
            Role::Triple | Role::Sizes(_) | Role::Properties => (vec![5, 3], 3),
            Role::ImageFormat | Role::Region => (vec![5, 2], 2),
            Role::ImageDesc => (vec![5, 10], 10),
            Role::Pointer => (vec![9], 2),
            Role::Pointers(_) | Role::ExecInfo(_) => (vec![10, 1], 2),
            Role::Host => (vec![1], 0),
            _ => (vec![0], 0),
        };
        entry.extend(sort);
        entry.extend((0..numbers).flat_map(|_| number(edge(random))));
    }
    entry.push(0);
    let returned = Record { tag: 4 << 3 | NAMES_CALL, payload: vec![0, 3, random.u8(..24), 0], ..Record::default() };
    [Record { tag: ENTER, payload: entry, ..Record::default() }, returned]
}
