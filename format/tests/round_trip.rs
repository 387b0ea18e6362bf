//! What is written is what is read, for seeded random traces.

mod random;

use clreplay_format::*;
use random::Model;

fn read_all(trace: &Trace, from: u64) -> Vec<Call> {
    trace.calls(CallIndex(from)).collect::<Result<_, _>>().unwrap()
}

#[test]
fn calls_and_contents_come_back() {
    for seed in 0..25 {
        let model = Model::write(seed, 300, 100_000);
        let mut trace = Trace::from_file(model.file()).unwrap();
        trace.verify();
        assert_eq!((trace.damage(), trace.summary()), (None, &model.summary), "seed {seed}");
        for from in [0, 1, 150, 299, 300, 999] {
            assert_eq!(read_all(&trace, from), model.calls.get(from as usize..).unwrap_or_default(), "seed {seed}");
        }
        let mut random = fastrand::Rng::with_seed(seed);
        for (blob, bytes) in &model.blobs {
            assert!(trace.read(blob).unwrap() == *bytes, "seed {seed}");
            let start = if random.bool() { 0 } else { random.usize(..=bytes.len()) };
            let mut part = vec![0; random.usize(..=bytes.len() - start)];
            trace.read_into(blob, start as u64, &mut part).unwrap();
            assert!(bytes[start..].starts_with(&part) && trace.matches(blob, start as u64, &part).unwrap());
            if let Some(at) = random.choice(0..part.len()) {
                part[at] ^= 1;
                assert!(!trace.matches(blob, start as u64, &part).unwrap(), "seed {seed}");
            }
            assert!(trace.read_into(blob, bytes.len() as u64, &mut [0]).is_err());
        }
    }
}

#[test]
fn a_rebuilt_index_equals_the_stored_one() {
    for seed in 0..10 {
        let model = Model::write(seed, 300, 1000);
        let trace = Trace::from_file(random::file_of(&model.bytes[..model.bytes.len() - 1])).unwrap();
        assert_eq!(trace.damage().map(|damage| damage.flaw), Some(Flaw::Index));
        assert_eq!(Summary { sizes: model.summary.sizes, ..trace.summary().clone() }, model.summary);
        assert!(trace.is_complete());
    }
}

#[test]
fn a_copy_keeps_calls_that_overlap() {
    for seed in 0..10 {
        let model = Model::write(seed, 300, 100_000);
        let (original, file) = (Trace::from_file(model.file()).unwrap(), tempfile::tempfile().unwrap());
        let mut writer = Writer::derive(file.try_clone().unwrap(), &original, "copy").unwrap();
        // Blocks are numbered in order of storage, so in the same order they get the same numbers.
        model.blobs.iter().for_each(|(blob, _)| assert_eq!(writer.copy_blob(&original, blob).unwrap(), *blob));
        model.calls.iter().for_each(|call| assert_eq!(writer.copy_call(&original, call).unwrap(), call.index));
        writer.finish(model.summary.end.unwrap()).unwrap();
        let copy = Trace::from_file(file).unwrap();
        assert_eq!(read_all(&copy, 0), model.calls, "seed {seed}");
        assert_eq!(copy.summary().origin.derivation, [Text::from("copy")]);
    }
}

#[test]
fn equal_bytes_are_stored_once() {
    let mut bytes = vec![0; 3 << 20];
    fastrand::Rng::with_seed(1).fill(&mut bytes[..1 << 20]);
    let mut writer = Writer::new(tempfile::tempfile().unwrap()).unwrap();
    let first = writer.blob(&bytes).unwrap();
    assert!((0..5).all(|_| writer.blob(&bytes).unwrap() == first));
    assert!(matches!(first, Blob::Blocks { runs, .. } if runs.len() == 2));
    writer.flush().unwrap();
    assert!((1 << 20..(1 << 20) + 2000).contains(&writer.size()), "{}", writer.size());
}

#[test]
fn blocks_in_batches_make_the_same_file_as_one_by_one() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut block = |number: usize| {
        let size = if number % 9 == 4 { random.usize(1..Blob::BLOCK_SIZE) } else { Blob::BLOCK_SIZE };
        let is_repeated = number % 5 == 3;
        (0..size).map(|at| if is_repeated { 7 } else { (at / 64) as u8 ^ random.u8(..4) }).collect::<Vec<_>>()
    };
    let blocks: Vec<_> = (0..150).map(&mut block).collect();
    let hashed: Vec<_> = blocks.iter().map(|block| (clreplay_format::block_hash(block), &block[..])).collect();
    let written = |write: &dyn Fn(&mut Writer)| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::new(file.reopen().unwrap()).unwrap();
        write(&mut writer);
        writer.flush().unwrap();
        let bytes = std::fs::read(file.path()).unwrap();
        assert_eq!(writer.size(), bytes.len() as u64);
        bytes
    };
    let one_by_one = written(&|writer| blocks.iter().for_each(|block| _ = writer.block(block).unwrap()));
    for size in [1, 23, 150] {
        assert!(one_by_one == written(&|writer| hashed.chunks(size).for_each(|it| writer.hashed_blocks(it).unwrap())));
    }
}
