//! Takes snapshots round some of the launches, for `--contents sampled`.
//!
//! Most commands are not followed: the shim knows neither their memory nor when they end. So a sample first waits until
//! those have ended, or are ahead of it in its queue. From then until its snapshots are taken every command is followed, as
//! in a `full` capture, so that one which may write the sample's memory marks it as overlapped.
//!
//! From the top down: `launch_fingerprints`, `earlier_commands`, `state`, `launch_keys`, `schedule`, `queues`.

mod earlier_commands;
mod launch_fingerprints;
mod launch_keys;
mod queues;
mod schedule;
mod state;

pub use state::sampler;

use crate::app_call::AppCall;
use crate::command::in_flight::queue_of;
use crate::command::pending::is_busy;
use crate::command::released_queues;
use crate::command::snapshots::EPOCH;
use crate::connection;
use crate::recording::Recording;
use crate::sample::Sample;
use clreplay_format::{Action, Kind, Place, Returns, Role, Transfer};
use earlier_commands::EarlierCommands;
use launch_fingerprints::FingerprintedLaunch;
use queues::QueuePosition;
use schedule::Turn;
use std::sync::atomic::Ordering::SeqCst;

/// Samples the next launch of each kernel and shape, so that a new segment of a window has samples of its own. Launches
/// before the window are not counted, so its first segment is sampled as a whole run is.
pub fn restart() {
    sampler().schedule.renew();
}

/// A call of a sampled capture, until it returns.
#[derive(Default)]
pub struct SampledCall {
    /// The queue that it gives a command which is not followed.
    unfollowed_on: Option<u64>,
    /// The queue that it waits for, with the commands there that this covers.
    waits_for: Option<(u64, QueuePosition)>,
    fingerprinted: Option<Box<FingerprintedLaunch>>,
}

/// Whether its command can change device memory. The app's stores into a map arrive with the unmap.
fn may_write(call: &AppCall) -> bool {
    match call.function.action {
        Action::Transfer(Transfer { to: Place::At(at), .. }) => call.function.params[at.index()].role == Role::Pointer,
        Action::Transfer(Transfer { to, .. }) => matches!(to, Place::Span(..) | Place::Rect(..) | Place::Pixels(..)),
        Action::Marker | Action::Barrier => false,
        _ => true,
    }
}

impl SampledCall {
    /// Makes a launch a sample, if it is due and can be one. Any wait comes before the call's entry is recorded, so that
    /// an earlier launch which crashes meanwhile is not taken for this one.
    #[inline]
    pub fn before_entry(call: &mut AppCall) -> Option<Self> {
        if !connection::is_sampled() {
            return None;
        }
        let (mut this, first) = (Self::default(), call.args()[0]);
        match call.function.action {
            Action::Release if call.first_kind() == Some(Kind::Queue) => {
                launch_fingerprints::before_release(first);
                released_queues::before_release(first, || sampler().unfollowed.remove(first))
            }
            Action::Finish => this.waits_for = sampler().unfollowed.position(first).map(|position| (first, position)),
            _ if call.function.enqueues => this.before_command(call),
            _ => {}
        }
        Some(this)
    }

    fn before_command(&mut self, call: &mut AppCall) {
        let queue = match call.function.action {
            Action::RunCommands => queue_of(call).map_or(0, |queue| queue.word()),
            _ => call.args()[0],
        };
        let sizes = (call.is_launch() && call.recording == Recording::Host).then(|| launch_keys::sizes_of(call));
        let is_blocking = sizes.is_none() && call.is_blocking();
        let waits_for_queue = is_blocking && queue_of(call).is_some_and(|queue| queue.in_order);
        let mut locked = sampler();
        let key = sizes.map(|sizes| locked.keys.of(call, sizes));
        if let Some(turn) = key.and_then(|key| locked.schedule.count(key)) {
            // It begins under the lock, so each other command is either on the list of queues or followed.
            let sample = Sample::begin();
            drop(locked);
            if take_sample(call, turn, sample) {
                return;
            }
            locked = sampler();
        }
        self.waits_for = waits_for_queue.then(|| locked.unfollowed.position(queue)).flatten().map(|at| (queue, at));
        call.is_followed = Sample::any_in_progress();
        if !call.is_followed && may_write(call) {
            locked.unfollowed.enter(queue);
            self.unfollowed_on = Some(queue);
        }
        drop(locked);
        if sizes.is_some() && call.function.action == Action::Launch && !call.is_followed {
            self.fingerprinted = FingerprintedLaunch::begin(call).map(Box::new);
        }
    }

    #[inline]
    pub fn after_entry(&self, call: &AppCall) {
        // A token can be made only while its call is open.
        self.fingerprinted.as_ref().map(|_| call.token());
    }

    #[inline]
    pub fn after_return(self, call: &AppCall) {
        self.unfollowed_on.into_iter().for_each(|queue| sampler().unfollowed.leave(queue));
        if !call.succeeded() {
            return;
        }
        self.fingerprinted.into_iter().for_each(|launch| launch.finish(call.token()));
        if let Some((queue, position)) = self.waits_for {
            sampler().unfollowed.reached(queue, position);
            launch_fingerprints::record(queue);
        }
        let (first, result) = (call.args()[0], call.result());
        match (call.function.action, call.function.returns) {
            (Action::MakeKernels, _) => {
                for kernel in call.made() {
                    let name = kernel.text(opencl_sys::CL_KERNEL_FUNCTION_NAME);
                    sampler().keys.add_kernel(kernel.word(), first, &name);
                }
            }
            (Action::CloneKernel, _) => sampler().keys.add_clone(result, first),
            (Action::Build, _) => sampler().keys.add_build(first),
            (_, Returns::New(Kind::Program)) => sampler().keys.add_build(result),
            (_, Returns::New(Kind::CommandBuffer)) => sampler().keys.add_command_buffer(result),
            _ => {}
        }
    }
}

/// Says whether the launch could be made a sample.
#[cold]
fn take_sample(call: &mut AppCall, turn: Turn, mut sample: Sample) -> bool {
    let earlier = queue_of(call).map_or(EarlierCommands::Blocked, |queue| earlier_commands::wait(&queue));
    if earlier != EarlierCommands::Blocked {
        sampler().schedule.take(turn);
    }
    if earlier == EarlierCommands::Ended && call.function.action == Action::Launch && !is_busy() {
        launch_fingerprints::open_for(call);
        launch_fingerprints::record(call.args()[0]);
    }
    if let EarlierCommands::Ended | EarlierCommands::Ahead = earlier {
        // Commands that were not followed may have changed whatever the shim has read before.
        EPOCH.fetch_add(1, SeqCst);
        sample.is_queue_idle = earlier == EarlierCommands::Ended;
        (call.recording, call.sample, call.is_followed) = (Recording::Full, Some(sample), true);
    }
    call.is_followed
}
