//! Stops the recording while the disk still has room for the end of the trace.

use super::Recorder;
use clreplay_channel::Message;
use std::io::{self, ErrorKind};

/// Calls add few bytes, and must stay cheap, so the trace's size is worked out for only one in so many.
const CALLS_BETWEEN_CHECKS: u64 = 256;

impl Recorder {
    /// Whether this message is to be recorded.
    #[inline]
    pub(super) fn has_disk_room(&mut self, message: &Message) -> io::Result<bool> {
        let is_call = matches!(message, Message::Enter(..) | Message::Return(..));
        if !is_call || self.writer.summary().calls.is_multiple_of(CALLS_BETWEEN_CHECKS) {
            self.stop_without_room()?;
        }
        Ok(!self.is_out_of_disk)
    }

    /// Notices what other programs have written to the disk, even while the trace does not grow.
    pub fn watch_disk(&mut self) -> io::Result<()> {
        self.disk.expire();
        self.stop_without_room()
    }

    /// Why the recording has stopped, if it was to spare the disk.
    pub fn lack_of_disk(&self) -> Option<io::Error> {
        self.is_out_of_disk.then(|| io::Error::new(ErrorKind::StorageFull, "the disk is nearly full"))
    }

    #[inline(never)]
    pub(super) fn stop_without_room(&mut self) -> io::Result<()> {
        if self.is_full() || self.disk.allows(self.writer.size()) {
            return Ok(());
        }
        // Until it is flushed, the size is only a bound.
        self.writer.flush()?;
        if self.disk.allows(self.writer.size()) {
            return Ok(());
        }
        self.is_out_of_disk = true;
        self.disk.keep_for_end(self.writer.size());
        self.lose("recording stopped here because the disk was nearly full: free some space, or keep less with --contents sampled or --last")?;
        self.writer.flush()
    }
}
