//! Packs notes into words. Those that each launch sends are a few words, and the rest go through `bincode`.

use super::{Bytes, CallToken, Fields, Packer, ShimNote};
use clreplay_format::{Moment, Status};

const SERIALIZED: u64 = 0;
const NAME_CALL: u64 = 1;
const FORGET: u64 = 2;
const COMPLETED: u64 = 3;
const SHORT_SNAPSHOT: u64 = 4;

/// In the order of their discriminants.
const MOMENTS: [Moment; 4] = [Moment::Before, Moment::Given, Moment::After, Moment::Effect];

#[inline(always)]
pub(crate) fn pack(note: &ShimNote, packer: &mut Packer) {
    match note {
        ShimNote::NameCall(token) => packer.0.extend([NAME_CALL, token.0]),
        ShimNote::Forget(token) => packer.0.extend([FORGET, token.0]),
        ShimNote::Completed(call, status, time) => packer.0.extend([COMPLETED, call.0, status.0 as u64, *time]),
        ShimNote::Snapshot { call, object, offset, moment, bytes: Bytes::Inline(bytes) } => {
            packer.0.extend([SHORT_SNAPSHOT, call.0, object.0, *offset, *moment as u64]);
            packer.bytes(Some(bytes));
        }
        _ => serialize(note, packer),
    }
}

#[inline(never)]
fn serialize(note: &ShimNote, packer: &mut Packer) {
    let mut encoded = std::mem::take(&mut packer.1);
    encoded.clear();
    let is_encoded = bincode::serde::encode_into_std_write(note, &mut encoded, bincode::config::legacy()).is_ok();
    packer.word(SERIALIZED);
    packer.bytes(is_encoded.then_some(&encoded));
    packer.1 = encoded;
}

#[inline(never)]
pub(crate) fn unpack(mut fields: Fields) -> Option<Box<ShimNote>> {
    Some(Box::new(match fields.word() {
        NAME_CALL => ShimNote::NameCall(CallToken(fields.word())),
        FORGET => ShimNote::Forget(CallToken(fields.word())),
        COMPLETED => ShimNote::Completed(CallToken(fields.word()), Status(fields.word() as i32), fields.word()),
        SHORT_SNAPSHOT => ShimNote::Snapshot {
            call: CallToken(fields.word()),
            object: CallToken(fields.word()),
            offset: fields.word(),
            moment: *MOMENTS.get(fields.word() as usize)?,
            bytes: Bytes::Inline(fields.bytes()?.to_vec()),
        },
        _ => bincode::serde::decode_from_slice(fields.bytes()?, bincode::config::legacy()).ok()?.0,
    }))
}

#[test]
fn every_note_comes_back_as_it_was() {
    let (call, object) = (CallToken(7), CallToken(u64::MAX));
    let snapshots = MOMENTS.into_iter().flat_map(|moment| {
        let contents = [Bytes::Inline(Vec::new()), Bytes::Inline(vec![1; 9]), Bytes::Blocks(40_000, vec![3, 4])];
        contents.map(|bytes| ShimNote::Snapshot { call, object, offset: 5, moment, bytes })
    });
    let others =
        [ShimNote::NameCall(call), ShimNote::Forget(object), ShimNote::Completed(call, Status(-5), 8), ShimNote::Sync];
    for note in snapshots.chain(others) {
        let mut packer = Packer::default();
        pack(&note, &mut packer);
        assert_eq!(format!("{:?}", unpack(Fields(&packer.0)).unwrap()), format!("{note:?}"));
    }
}
