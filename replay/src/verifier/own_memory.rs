//! Keeps a run's own memory while a sample is verified from the recorded inputs, so that the run can go on from it.

use crate::executor::PlayResult;
use crate::pass::Pass;
use clreplay_format::{Access, Call, Key, Moment, ObjectId, Snapshot, Value};
use clreplay_model::Lineage;

/// What the device held in the place of some snapshots, each with its owner and offset.
pub(super) struct OwnBytes(Vec<(ObjectId, u64, Vec<u8>)>);

impl OwnBytes {
    pub fn save<'s>(pass: &mut Pass, snapshots: impl Iterator<Item = &'s Snapshot>) -> PlayResult<Self> {
        let mut bytes = Vec::new();
        for snapshot in snapshots {
            let mut own = Vec::new();
            pass.player.read_raw(snapshot.object, snapshot.range(), &mut own)?;
            bytes.push((snapshot.object, snapshot.offset, own));
        }
        Ok(Self(bytes))
    }

    pub fn put_back(self, pass: &mut Pass) -> PlayResult {
        self.0.iter().try_for_each(|(owner, offset, own)| pass.player.write_raw(*owner, *offset, own))
    }
}

/// What a sample would have started from, had it been no sample.
pub(super) struct OwnMemory {
    bytes: OwnBytes,
    lineage: Lineage,
}

impl OwnMemory {
    /// Whether all that a launch changes can be put back.
    pub fn can_be_kept(pass: &Pass, call: &Call) -> bool {
        call.is_launch() && !pass.player.keeps_state(call)
    }

    /// Keeps some `inputs`, and the outputs whose earlier bytes the trace lacks.
    pub fn save(pass: &mut Pass, call: &Call, inputs: &[&Snapshot]) -> PlayResult<Self> {
        let is_input = |output: &Snapshot| {
            call.snapshots()
                .any(|it| it.moment.is_input() && (it.object, it.range()) == (output.object, output.range()))
        };
        let outputs = call.snapshots().filter(|it| it.moment == Moment::After && !is_input(it));
        let bytes = OwnBytes::save(pass, outputs.chain(inputs.iter().copied()))?;
        Ok(Self { bytes, lineage: pass.lineage.clone() })
    }

    /// Runs the sample again, on the memory that was kept.
    pub fn run_on(self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        call.snapshots().filter(|it| it.moment.is_input()).try_for_each(|input| pass.restore(input))?;
        self.bytes.put_back(pass)?;
        let mut again = call.clone();
        again.put(Key::event, Value::Null);
        pass.player.play(&again, true)?;
        pass.player.take_printed(1);
        pass.lineage = self.lineage;
        let (state, kernels) = pass.player.kernels();
        pass.lineage.note(call, accesses, state, kernels, false);
        Ok(())
    }
}
