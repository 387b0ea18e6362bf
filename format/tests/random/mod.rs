//! Writes seeded random traces, and keeps what a reader should find in them.

use clreplay_format::*;
use fastrand::Rng;
use std::fs::File;
use std::io::{Read, Seek, Write};

/// A trace, with what it holds.
#[derive(Default)]
pub struct Model {
    pub bytes: Vec<u8>,
    pub summary: Summary,
    pub calls: Vec<Call>,
    pub blobs: Vec<(Blob, Vec<u8>)>,
}

/// A temporary file with these bytes.
pub fn file_of(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn number(random: &mut Rng) -> u64 {
    random.u64(..) >> random.u32(0..64)
}

fn value(random: &mut Rng) -> Value {
    let count = random.usize(..4);
    match random.u8(..8) {
        0 => Value::Null,
        1 => Value::Present,
        2 => Value::Object(ObjectId(number(random))),
        3 => Value::Bytes(Text(vec![random.u8(..); random.usize(..400)])),
        4 => Value::Numbers((0..count).map(|_| number(random)).collect()),
        5 => Value::Pointer(Pointer { allocation: ObjectId(number(random)), offset: number(random) }),
        _ => Value::Number(number(random)),
    }
}

/// Noise, zeros, or a slope of small or wide numbers, so that each way of storing a block is taken.
fn contents(random: &mut Rng, most: usize) -> Vec<u8> {
    let mut bytes = vec![0; random.usize(..most) >> random.u32(0..8)];
    match random.u8(..4) {
        0 => random.fill(&mut bytes),
        1 => {}
        _ => {
            let (width, mut level) = (random.usize(1..=8), random.u64(..));
            for item in bytes.chunks_mut(width) {
                level = level.wrapping_add(random.u64(..5));
                item.copy_from_slice(&level.to_le_bytes()[..item.len()]);
            }
        }
    }
    bytes
}

impl Model {
    /// A trace of many frames, whose returns and facts lie near to their calls or far from them.
    pub fn write(seed: u64, calls: usize, max_bytes: usize) -> Self {
        let (random, mut file) = (&mut Rng::with_seed(seed), tempfile::tempfile().unwrap());
        let (mut model, mut writer) = (Self::default(), Writer::new(file.try_clone().unwrap()).unwrap());
        writer.record(&Record::Origin(Origin { tool: "test".into(), ..Origin::default() })).unwrap();
        writer.record(&Record::Process(Process::default())).unwrap();
        while model.calls.len() < calls {
            let time = random.bool().then(|| Time(number(random)));
            let before = CallIndex(model.calls.len() as u64);
            let back = if random.u8(..4) == 0 { random.usize(..=model.calls.len()) } else { 0 };
            let named = model.calls.iter_mut().rev().nth(back);
            match (random.u8(..25), named) {
                (0, _) => writer.flush().unwrap(),
                (1..10, Some(call)) if call.outcome.is_none() => {
                    let output = call.function.find(Role::is_output).map(|at| (at.0, Value::Number(number(random))));
                    let (status, outputs) = (Status(random.i32(-1..=0)), output.into_iter().collect());
                    let returned = Return { status, time, result: value(random), outputs };
                    writer.record(&Record::Return(call.index, returned.clone())).unwrap();
                    call.add_return(returned, before);
                }
                (10..13, Some(call)) => {
                    let bytes = contents(random, max_bytes);
                    let blob = writer.blob(&bytes).unwrap();
                    writer.record(&Record::Fact(call.index, Fact::Upload(blob.clone()))).unwrap();
                    call.facts.push((before, Fact::Upload(blob.clone())));
                    model.blobs.push((blob, bytes));
                }
                _ => {
                    let function = random.choice(Function::ALL).unwrap();
                    let arg = |param: &Param| if param.role.is_output() { Value::Present } else { value(random) };
                    let args = function.params.iter().map(arg).collect();
                    let (process, thread) = (ProcessId(0), ThreadId(random.u32(..3)));
                    let kernel = random.bool().then(|| "blur".into());
                    let enter = Enter { function: function.id, process, thread, time, args, kernel };
                    model.calls.push(Call::entered(writer.enter(&enter).unwrap(), enter).unwrap());
                }
            }
        }
        model.summary = writer.finish(End { ending: Some(Ending::Exit(0)), complete: true, time: Time(9) }).unwrap();
        file.rewind().unwrap();
        file.read_to_end(&mut model.bytes).unwrap();
        model
    }

    /// The trace as a file.
    pub fn file(&self) -> File {
        file_of(&self.bytes)
    }
}
