//! Where a pass sends its events, and asks for the results of other workers.

use crate::job::{Event, ObservedBytes, OtherRun, RerunTarget};
use clreplay_compare::{Rerun, Unmeasured, Variation};
use clreplay_format::CallIndex;

/// The parent process, or a test.
pub(crate) trait Sink {
    fn send(&self, event: Event);

    /// What `call` reads back in another run of the job, if that run gets as far.
    fn read_back(&self, call: CallIndex, run: OtherRun) -> Option<Vec<u8>>;

    /// What a command gives in a rerun with noise.
    fn rerun(&self, target: RerunTarget, variation: Variation) -> Result<Rerun, Unmeasured>;

    /// Sends bytes that a command read back, or that a rerun of it gave.
    fn send_result(&self, call: CallIndex, bytes: Vec<u8>) {
        self.send(Event::Memory(ObservedBytes { call, place: None, bytes }));
    }
}
