//! Keeps the failures of the player's own transfers apart from those of the trace's calls.

use super::{PlayError, Player, Result};
use crate::driver::output;
use clreplay_format::functions as f;
use clreplay_format::{Call, Kind, ObjectId};
use opencl_sys as cl;

impl Player<'_> {
    /// Waits for the trace's commands, whose failure is theirs. Then runs `transfer`, whose failure is no call's.
    pub(super) fn own_transfer<T>(
        &mut self,
        owner: ObjectId,
        transfer: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.finish_all()?;
        let _marked = self.driver.heartbeat.in_own_transfer();
        transfer(self).map_err(|error| match error {
            PlayError::Failed(error) => PlayError::OwnTransfer(owner, error.status),
            other => other,
        })
    }

    /// Whether not even a new buffer can be read in a command's context, as after a kernel has faulted on a GPU.
    pub(crate) fn is_context_lost(&self, command: &Call) -> bool {
        let Some(Ok((context, queue))) = command.handle(Kind::Queue).map(|queue| self.context_and_queue(queue)) else {
            return false;
        };
        let mut byte = 0u8;
        let read = context.create_buffer(1).and_then(|buffer| {
            let words = [queue.word(), buffer.word(), cl::CL_TRUE.into(), 0, 1, output(&mut byte)];
            // SAFETY: both handles are valid, and the read of one byte blocks.
            unsafe { self.driver.run(&f::clEnqueueReadBuffer, &words) }
        });
        read.is_err()
    }
}
