//! Joins the recorder's channel at the process's first call.

use super::recorder;
use crate::connection::{CHANNEL, PANIC};
use crate::empty_cache;
use clreplay_channel::Channel;

/// The channel that the recorder names at the end of the shim's own file. The first use joins it.
#[inline]
pub fn join_recorder() -> Option<&'static Channel> {
    CHANNEL.get_or_init(attach).as_ref()
}

fn attach() -> Option<Channel> {
    let link = recorder::link()?;
    let channel = link.join()?;
    // A panic before now could not be reported, and may have left a loader without hooks.
    PANIC.get().inspect(|_| channel.report_loss());
    empty_cache::start(&link.config);
    Some(channel)
}

/// No loader for Windows changes `OPENCL_LAYERS`. One may unload its layers, though, and joining prevents that.
pub fn restore_layer_list() {
    join_recorder();
}
