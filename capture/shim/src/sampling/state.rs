//! What the threads of a sampled capture share.

use super::launch_keys::LaunchKeys;
use super::queues::UnfollowedQueues;
use super::schedule::Schedule;
use crate::connection;
use std::sync::{LazyLock, Mutex, MutexGuard};

#[derive(Default)]
pub struct Sampler {
    pub(super) keys: LaunchKeys,
    pub(super) schedule: Schedule,
    pub(super) unfollowed: UnfollowedQueues,
    /// Whether the last wait for earlier commands ran out of time. They may be waiting for the app.
    pub(super) has_timed_out: bool,
}

/// No other lock is taken while this one is held.
pub fn sampler() -> MutexGuard<'static, Sampler> {
    static SAMPLER: LazyLock<Mutex<Sampler>> = LazyLock::new(Mutex::default);
    connection::lock(&SAMPLER)
}
