//! The released names that the rest of the crate no longer uses.

use crate::{Bytes, Receiver, Sender};
use std::time::Duration;

pub(crate) mod caches {
    #[deprecated = "renamed to `Bypass`"]
    pub use crate::caches::Bypass as Detour;
}

/// What the shim must know before it has the channel.
#[deprecated = "renamed to `ShimConfig`"]
pub type Briefing = crate::ShimConfig;

/// Whether the value that `clSetKernelExecInfo` takes under this name is a list of pointers.
#[deprecated = "renamed to `is_pointer_list`"]
pub fn pointer_list(name: u64) -> bool {
    crate::is_pointer_list(name)
}

impl Receiver {
    /// Sleeps, unless woken.
    #[deprecated = "renamed to `sleep`"]
    pub fn rest(&self, limit: Duration) {
        self.sleep(limit);
    }
}

impl Sender {
    /// Gives the ring back.
    #[deprecated = "renamed to `release`"]
    pub fn abandon(self) {
        self.release();
    }

    /// The same bytes, as a difference from earlier ones.
    #[deprecated = "renamed to `as_delta`"]
    pub fn abridge(&mut self, key: u64, bytes: &Bytes) -> Bytes {
        self.as_delta(key, bytes)
    }
}

#[deprecated = "renamed to `CallToken`"]
pub use crate::CallToken as Token;

#[deprecated = "renamed to `ShimNote`"]
pub use crate::ShimNote as Note;

/// The released name of [`crate::ChannelSettings`].
#[deprecated = "renamed to `ChannelSettings`"]
pub type Settings = crate::ChannelSettings;
