//! All that the calls before one point of a trace have left, so that a reader can start there.

use crate::known_bytes::KnownBytes;
use clreplay_format::{Attribute, Call, CallIndex, Contents, Kind, ObjectId, ProcessId, State};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// A trace just before one call, in run order.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The live objects.
    pub state: State,
    /// Their contents.
    pub bytes: KnownBytes,
    /// The calls that created them. Programs, kernels and the events of commands have none: their state says more.
    pub creators: FxHashMap<ObjectId, Call>,
    /// For each owner of memory, the last call that created or used it.
    pub last_uses: FxHashMap<ObjectId, CallIndex>,
    /// The owners that were last written by commands which ran at the same time.
    pub overlapped: FxHashSet<ObjectId>,
    /// The command buffers that are ready to run.
    pub finalized: FxHashSet<ObjectId>,
    /// The pipes that launches have used, which may hold packets that no call can read.
    pub used_pipes: FxHashSet<ObjectId>,
    /// The programs that were launched, by the calls that created them. Likewise for their program-scope variables.
    pub used_programs: FxHashSet<CallIndex>,
}

impl Checkpoint {
    /// Moves past a call, which runs for the app's call `recorded`. Gives the objects that it brought to an end.
    pub(crate) fn apply(&mut self, call: &Call, recorded: &Call, contents: Contents) -> Vec<ObjectId> {
        self.bytes.apply_outputs(recorded, &self.state, contents);
        if call.function.enqueues {
            self.apply_command(call);
        }
        self.note_device_state(call);
        self.apply_to_objects(call)
    }

    /// Moves past a call, and follows only the objects. Gives those that it brought to an end.
    pub fn apply_without_bytes(&mut self, call: &Call) -> Vec<ObjectId> {
        self.note_device_state(call);
        // All else that a launch changes is which bytes have been written.
        if call.is_launch() && call.event().is_none() { Vec::new() } else { self.apply_to_objects(call) }
    }

    fn note_device_state(&mut self, call: &Call) {
        if call.function.enqueues && call.succeeded() {
            self.used_pipes.extend(self.state.pipes(call));
            self.used_programs.extend(self.state.kernel_of(call).map(|kernel| kernel.program.made_by));
        }
    }

    fn apply_to_objects(&mut self, call: &Call) -> Vec<ObjectId> {
        if call.function.has(Attribute::Finalizes) && call.succeeded() {
            self.finalized.extend(call.handle(Kind::CommandBuffer));
        }
        for (kind, id) in call.created() {
            let is_of_command = kind == Kind::Event && call.function.enqueues;
            if !is_of_command && !matches!(kind, Kind::Program | Kind::Kernel) {
                self.creators.insert(id, call.clone());
                self.last_uses.extend(self.state.new_memory(call, id).map(|memory| (memory.owner, call.index)));
            }
        }
        let ended = self.state.apply(call);
        self.forget(ended)
    }

    /// Ends all that a process created. Gives those objects.
    pub fn end_process(&mut self, process: ProcessId) -> Vec<ObjectId> {
        let ended = self.state.end_process(process);
        self.forget(ended)
    }

    fn forget(&mut self, ended: Vec<ObjectId>) -> Vec<ObjectId> {
        for id in &ended {
            self.bytes.remove(*id);
            self.creators.remove(id);
            self.last_uses.remove(id);
            for set in [&mut self.overlapped, &mut self.finalized, &mut self.used_pipes] {
                set.remove(id);
            }
        }
        ended
    }

    fn apply_command(&mut self, call: &Call) {
        let accesses = self.state.accesses(call);
        self.last_uses.extend(accesses.iter().map(|access| (access.owner, call.index)));
        if !call.succeeded() {
            return;
        }
        for access in accesses {
            if !call.is_overlapped() {
                self.overlapped.remove(&access.owner);
            } else if access.writes {
                // Other commands were still writing when its snapshots were taken.
                self.bytes.forget(access.owner, access.layout.span());
                self.overlapped.insert(access.owner);
            }
        }
    }
}
