//! The worker that reruns commands with noise, so that their rounding can be measured.
//!
//! It is a process of its own: noise can make a kernel crash, hang or write out of bounds, and none of that may be taken
//! for a fault of the device's. It can also be on another device than the one that is verified.

mod one_command;

use crate::job::{Job, Mode, RerunTarget};
use crate::player::{PlayError, Player};
use crate::protocol::{RerunEnd, RerunRequest};
use crate::suppress::Suppressions;
use crate::{modes, pass::Pass, sink::Sink};
use clreplay_compare::Unmeasured;
use clreplay_format::Device;
use one_command::CommandRunner;

pub(crate) struct NoiseWorker<'a> {
    player: Player<'a>,
    command: Option<CommandRunner<'a>>,
}

impl<'a> NoiseWorker<'a> {
    /// `verified` is the device whose results the reruns are for.
    pub fn new(mut player: Player<'a>, verified: &Device) -> Self {
        player.add_noise(verified);
        Self { player, command: None }
    }

    /// Makes one rerun, and sends its results to the sink.
    pub fn rerun(&mut self, RerunRequest { target, until, variation }: RerunRequest, sink: &dyn Sink) -> RerunEnd {
        let Self { player, command } = self;
        player.set_variation(variation);
        let played = match target {
            RerunTarget::ReadBack { call: from, exact_reads } => {
                *command = None;
                player.reset();
                let job = Job { from, until: Some(until), all: true, ..Job::new(Mode::ReadBack) };
                modes::run(Pass::new(player, sink, &job, Suppressions::default()), exact_reads)
                    .map_err(PlayError::Damaged)
            }
            RerunTarget::Memory(call, _) | RerunTarget::Printed(call) => {
                CommandRunner::seek(command, player, call).and_then(|it| it.run(player, &target, sink))
            }
        };
        player.adaptations.clear();
        Err(Unmeasured::Failed(match played {
            Ok(()) => return player.noise_basis().ok_or(Unmeasured::NoNoise),
            Err(PlayError::Impossible(why) | PlayError::Unsupported(why)) => why.sentence,
            Err(PlayError::Failed(error)) => format!("a rerun failed with {}", error.status),
            Err(PlayError::OwnTransfer(_, status)) => format!("a transfer for a rerun failed with {status}"),
            Err(PlayError::Damaged(damage)) => damage.to_string(),
        }))
    }
}
