//! A command that the shim follows, from its entry until the trace has all that there is to say of it.

use super::host_transfer::HostTransfer;
use super::snapshots::{CommandMemory, CommandSnapshots};
use super::transfer_plan::CommandKind;
use crate::app_queue::AppQueue;
use crate::connection;
use crate::printf::PrintfLaunch;
use crate::recording::Recording;
use crate::snapshot_reader::AsyncRead;
use crate::typed_handles::SharedEvent;
use clreplay_channel::{ShimNote, now};
use clreplay_format::Status;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

pub struct TrackedCommand {
    pub id: u64,
    pub queue: AppQueue,
    pub is_barrier: bool,
    /// The unfinished commands that it waits for.
    pub after: Vec<u64>,
    /// The first memory object that its call names, or 0.
    pub mem: u64,
    pub memory: Arc<CommandMemory>,
    /// When to stop waiting for it, in case it is waiting for the app.
    pub deadline: Instant,
    /// Its position among the pending commands, and its event, once it is one of them.
    pub pending: OnceLock<(u64, SharedEvent)>,
    /// Whether the driver has been asked to report its end, and those of its reads.
    pub reports_end: AtomicBool,
    /// Whoever does this work holds the lock, so that others can wait for them.
    pub work: Mutex<Option<CompletionWork>>,
}

pub type SharedCommand = Arc<TrackedCommand>;

impl TrackedCommand {
    pub fn event(&self) -> Option<&SharedEvent> {
        self.pending.get().map(|(_, event)| event)
    }
}

/// What is left to do when a command ends.
pub struct CompletionWork {
    pub snapshots: CommandSnapshots,
    pub transfers: Vec<HostTransfer>,
    /// Where the command uses the app's memory.
    pub addresses: Vec<u64>,
    pub printf: Option<PrintfLaunch>,
}

impl CompletionWork {
    /// Records the end of a command whose reads have ended too.
    pub fn record(&mut self, status: Status) {
        self.transfers.iter().filter(|_| status.is_success()).for_each(|it| it.record(&self.snapshots.memory));
        let (status, memory) = (self.snapshots.finish(status), &self.snapshots.memory);
        if self.snapshots.is_lost_sample() {
            return;
        }
        if !status.is_success() || memory.kind != CommandKind::HostTransfer && memory.recording == Recording::Full {
            connection::note(&ShimNote::Completed(memory.call.0, status, now()));
        }
    }

    /// Records what is in the app's memory, which the app is about to have back. This does not call the driver.
    pub fn record_host_memory(&mut self) {
        self.transfers.retain_mut(|it| it.saved.is_some() || it.record_in_place(&self.snapshots.memory).is_err());
    }

    /// The shim's own reads for the command.
    pub fn reads(&self) -> Vec<Arc<AsyncRead>> {
        let saved = self.transfers.iter().flat_map(|it| it.saved.iter().chain(&it.fallback)).map(|copy| &copy.read);
        self.snapshots.reads.iter().map(|(.., read)| read).chain(saved).cloned().collect()
    }
}
