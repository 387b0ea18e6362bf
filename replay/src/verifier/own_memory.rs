//! Keeps a run's own memory while a sample is verified from the recorded inputs, so that the run can go on from it.

use crate::executor::PlayResult;
use crate::pass::Pass;
use clreplay_format::{Access, Call, Key, Moment, ObjectId, Snapshot, Value};
use clreplay_model::Lineage;

/// What a sample would have started from, had it been no sample.
pub(super) struct OwnMemory {
    /// Each with its owner and offset.
    bytes: Vec<(ObjectId, u64, Vec<u8>)>,
    lineage: Lineage,
}

impl OwnMemory {
    /// Whether all that a launch changes can be put back.
    pub fn can_be_kept(pass: &Pass, call: &Call) -> bool {
        call.is_launch() && !pass.player.keeps_state(call)
    }

    /// Keeps the `reordered` inputs, and the outputs whose earlier bytes the trace lacks.
    pub fn save(pass: &mut Pass, call: &Call, reordered: &[&Snapshot]) -> PlayResult<Self> {
        let is_input = |output: &Snapshot| {
            call.snapshots()
                .any(|it| it.moment.is_input() && (it.object, it.range()) == (output.object, output.range()))
        };
        let outputs = call.snapshots().filter(|it| it.moment == Moment::After && !is_input(it));
        let mut bytes = Vec::new();
        for snapshot in outputs.chain(reordered.iter().copied()) {
            let mut own = Vec::new();
            pass.player.read_raw(snapshot.object, snapshot.range(), &mut own)?;
            bytes.push((snapshot.object, snapshot.offset, own));
        }
        Ok(Self { bytes, lineage: pass.lineage.clone() })
    }

    /// Runs the sample again, on the memory that was kept.
    pub fn run_on(self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        call.snapshots().filter(|it| it.moment.is_input()).try_for_each(|input| pass.restore(input))?;
        self.bytes.iter().try_for_each(|(owner, offset, own)| pass.player.write_raw(*owner, *offset, own))?;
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
