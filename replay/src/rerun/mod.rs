//! The worker that reruns commands with noise, so that their rounding can be measured.
//!
//! It is a process of its own: noise can make a kernel crash, hang or write out of bounds, and none of that may be taken
//! for a fault of the device's. It can also be on another device than the one that is judged.

mod isolated;

use crate::player::{PlayError, Player};
use crate::suppress::Suppressions;
use crate::verifier::Pass;
use crate::{Job, Mode};
use clreplay_compare::{Basis, Unmeasured, Variation};
use clreplay_format::{CallIndex, Device, ObjectId};
use isolated::Isolated;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The results of a command that a rerun is to give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RerunTarget {
    /// What it leaves in these bytes of these owners, when it runs alone from its recorded inputs.
    Memory(CallIndex, Vec<(ObjectId, Range<u64>)>),
    /// What it prints, likewise.
    Printed(CallIndex),
    /// What it reads back, with its rows packed, when every launch before it has noise.
    ReadBack {
        /// The read.
        call: CallIndex,
        /// How many reads at the start of the run had the recorded bits. No rounding was in those bytes, so the noise
        /// is taken out of them.
        exact_reads: u64,
    },
}

/// A line from the parent to such a worker. The bytes come back as [`Event::Memory`](crate::Event::Memory).
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub results: RerunTarget,
    /// With [`RerunTarget::ReadBack`], the later reads up to this call are wanted too.
    pub until: CallIndex,
    pub variation: Variation,
}

pub(crate) type Reply = Result<Basis, Unmeasured>;

/// Answers requests until there are no more. `judged` is the device whose results the reruns are for.
pub(crate) fn serve(mut player: Player, judged: &Device, mut next: impl FnMut(Option<Reply>) -> Request) -> ! {
    player.add_noise(judged);
    let (mut isolated, mut reply) = (None, None);
    loop {
        let Request { results, until, variation } = next(reply);
        player.set_variation(variation);
        let ran = match results {
            RerunTarget::ReadBack { call: from, exact_reads } => {
                isolated = None;
                player.reset();
                let job = Job { from, until: Some(until), all: true, ..Job::new(Mode::ReadBack) };
                let mut pass = Pass::new(player, &job, Suppressions::default(), true);
                pass.exact_reads = exact_reads;
                let ran = pass.run().map_err(PlayError::Damaged);
                player = pass.into_player();
                ran
            }
            RerunTarget::Memory(call, _) | RerunTarget::Printed(call) => {
                Isolated::reach(&mut isolated, &mut player, call).and_then(|it| it.run(&mut player, &results))
            }
        };
        player.adaptations.clear();
        reply = Some(match ran {
            Ok(()) => player.noise_basis().ok_or(Unmeasured::NoNoise),
            Err(PlayError::Impossible(why) | PlayError::Unsupported(why)) => Err(Unmeasured::Failed(why.sentence)),
            Err(PlayError::Failed(failure)) => {
                Err(Unmeasured::Failed(format!("a rerun failed with {}", failure.status)))
            }
            Err(PlayError::Damaged(damage)) => Err(Unmeasured::Failed(damage.to_string())),
        });
    }
}
