//! Runs a command again when it differs, to learn whether the device agrees with itself.

use super::Pass;
use crate::platform;
use crate::player::PlayError;
use clreplay_format::{Call, Disposition, Key, Moment, Snapshot, Step, Value};

/// How often it is run again.
const REPEATS: usize = 3;

impl Pass<'_> {
    /// Whether the command leaves other bytes than `first` in any of these outputs, when it runs from the same inputs.
    pub(super) fn varies(&mut self, step: &Step, outputs: &[(&Snapshot, &[u8])]) -> Result<bool, PlayError> {
        if step.fate != Disposition::Run || self.player.keeps_state(&step.call) {
            return Ok(false);
        }
        let mut call = step.call.clone();
        call.put(Key::event, Value::Null);
        let is_input =
            |it: &Snapshot| call.snapshots().any(|input| input.moment.is_input() && input.object == it.object);
        let mut varies = false;
        for _ in 0..REPEATS {
            self.restore(&call, Moment::is_input)?;
            self.player.play(&call, true)?;
            for (snapshot, first) in outputs.iter().filter(|it| is_input(it.0)) {
                varies |= self.actual(snapshot)? != *first;
            }
            if varies {
                break;
            }
        }
        platform::take_printed(1);
        if self.job.all {
            self.restore(&call, Moment::is_input)?;
            self.restore(&call, |moment| moment == Moment::After)?;
        }
        Ok(varies)
    }

    fn restore(&mut self, call: &Call, chosen: impl Fn(Moment) -> bool) -> Result<(), PlayError> {
        let mut snapshots = call.snapshots().filter(|snapshot| chosen(snapshot.moment));
        snapshots.try_for_each(|snapshot| self.put(snapshot, &snapshot.range().into()))
    }
}
