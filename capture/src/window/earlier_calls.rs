//! Follows the calls that a window leaves out, and keeps what is needed to begin a trace after them.

use super::entry::Entry;
use super::open_commands::OpenCommands;
use super::short_call::ShortCall;
use clreplay_format::functions::clSetKernelArg;
use clreplay_format::{
    Action, Call, CallIndex, Device, Ending, Fact, Kind, Limitation, ObjectId, Process, ProcessEnd, ProcessId, ThreadId,
};
use clreplay_model::Checkpoint;
use rustc_hash::{FxHashMap, FxHashSet};

/// Its size follows the app's live objects, and not the length of its run.
#[derive(Clone, Default)]
pub struct EarlierCalls {
    pub checkpoint: Checkpoint,
    pub open_commands: OpenCommands,
    /// Each process, with the devices that it has seen.
    pub processes: FxHashMap<ProcessId, (Process, Vec<Device>)>,
    pub limitations: Vec<Limitation>,
    /// The programs whose latest build failed.
    pub failed_builds: FxHashSet<ObjectId>,
    /// The processes that have forked a child which calls OpenCL.
    parents: FxHashSet<ProcessId>,
    /// The calls that have not returned.
    entered: Vec<Call>,
    /// Those that have returned new objects, which facts may yet describe. The app gets an object only after those.
    undescribed: Vec<Call>,
    /// The kernels that have been launched with the arguments that they have now. Another such launch adds nothing.
    launched: FxHashSet<ObjectId>,
    has_killed_process: bool,
    spare_call: Option<Call>,
}

impl EarlierCalls {
    /// Takes in an entry. `applied` gets each call once it is in the checkpoint.
    pub fn take(&mut self, entry: Entry, applied: &mut impl FnMut(&Call)) {
        match entry {
            Entry::Process(process) => {
                self.parents.extend(process.forked_from);
                self.processes.insert(process.id, (*process, Vec::new()));
            }
            Entry::Device(process, device) => _ = self.processes.entry(process).and_modify(|it| it.1.push(*device)),
            Entry::Limitation(limitation) => self.limitations.push(limitation),
            Entry::ProcessEnd(process, end) => self.end_process(process, end),
            Entry::Enter(index, enter) => {
                let Some(call) = Call::entered(index, enter) else { return };
                self.apply_needed_by(call.thread, || call.uses().map(|(_, id)| id).collect(), applied);
                self.entered.push(call);
            }
            Entry::Return(index, returned) => {
                let Some(at) = self.entered.iter().rposition(|call| call.index == index) else { return };
                let mut call = self.entered.swap_remove(at);
                call.add_return(returned, index);
                if call.created().any(|(kind, _)| !matches!(kind, Kind::Event | Kind::Mapping)) {
                    self.undescribed.push(call);
                } else {
                    self.apply(&call);
                    applied(&call);
                }
            }
            Entry::Short(short) if self.undescribed.is_empty() && self.take_directly(&short) => {}
            Entry::Short(short) => {
                let mut call = self.spare_call.take().unwrap_or_else(|| Call::synthetic(&clSetKernelArg, []));
                short.overwrite(&mut call);
                self.take_whole(&call, applied);
                self.spare_call = Some(call);
            }
            Entry::Launch(launch) => {
                let is_new = self.launched.insert(launch.like.handle(Kind::Kernel).unwrap_or_default());
                if is_new || !self.undescribed.is_empty() {
                    self.take_whole(&launch.like, applied);
                }
            }
            Entry::Fact(index, fact) => self.add_fact(index, &fact),
            Entry::DeviceTime(..) | Entry::Begin(..) | Entry::Initial(_) | Entry::OwnCall(..) => {}
        }
    }

    /// Takes in a call that changes no more than a count of references, and says whether it is one.
    #[inline]
    fn take_directly(&mut self, call: &ShortCall) -> bool {
        let state = &mut self.checkpoint.state;
        match call.action() {
            Some(Action::Retain) => state.add_references(call.object, 1),
            Some(Action::Release) => state.add_references(call.object, -1),
            _ => call.repeats_argument(state),
        }
    }

    /// Takes in a call that has succeeded, and created nothing.
    fn take_whole(&mut self, call: &Call, applied: &mut impl FnMut(&Call)) {
        self.apply_needed_by(call.thread, || call.uses().map(|(_, id)| id).collect(), applied);
        self.apply(call);
        applied(call);
    }

    /// Applies the calls whose descriptions must be whole, now that this thread has entered a call with these objects.
    pub fn apply_needed_by(
        &mut self,
        thread: ThreadId,
        uses: impl FnOnce() -> Vec<ObjectId>,
        applied: &mut impl FnMut(&Call),
    ) {
        if !self.undescribed.is_empty() {
            let uses = uses();
            self.apply_undescribed(
                |call| call.thread == thread || call.created().any(|(_, id)| uses.contains(&id)),
                applied,
            );
        }
    }

    /// Applies those of the calls that have returned which pass a test.
    pub fn apply_undescribed(&mut self, is_whole: impl Fn(&Call) -> bool, applied: &mut impl FnMut(&Call)) {
        for call in Vec::from_iter(self.undescribed.extract_if(.., |call| is_whole(call))) {
            self.apply(&call);
            applied(&call);
        }
    }

    /// A process, and those from which it has inherited objects.
    pub fn ancestry(&self, process: ProcessId) -> Vec<ProcessId> {
        std::iter::successors(Some(process), |id| self.processes.get(id)?.0.forked_from).collect()
    }

    fn apply(&mut self, call: &Call) {
        if call.succeeded() {
            self.open_commands.apply(call, &self.checkpoint.state);
        }
        if call.function.action == Action::SetArg {
            self.launched.remove(&call.handle(Kind::Kernel).unwrap_or_default());
        }
        if call.is_build() {
            let program = call.result().or(call.handle(Kind::Program)).unwrap_or_default();
            let was_built = self.checkpoint.state.program(program).is_some_and(|it| it.build.is_some());
            match call.failure() {
                None => _ = self.failed_builds.remove(&program),
                // A build that is refused leaves an earlier one in place.
                Some(_) => self.failed_builds.extend((!was_built).then_some(program)),
            }
        }
        let ended = self.checkpoint.apply_without_bytes(call);
        self.forget(&ended);
    }

    fn forget(&mut self, ended: &[ObjectId]) {
        for id in ended {
            self.open_commands.forget(*id);
            self.failed_builds.remove(id);
            self.launched.remove(id);
        }
    }

    fn add_fact(&mut self, index: CallIndex, fact: &Fact) {
        use Fact::{Address, Built, DeviceAddress, Devices, Imported, Includes, Kernel, Shared};
        if let Fact::Completed(status, _) = *fact
            && status.0 < 0
        {
            let mut objects = self.checkpoint.state.objects();
            let event = objects.find(|(_, object)| object.kind == Kind::Event && object.made_by == index);
            self.open_commands.failed_events.extend(event.map(|(id, _)| (id, u64::from(status.0 as u32))));
        }
        if !matches!(
            fact,
            Address(_) | Built(_) | DeviceAddress(_) | Devices(_) | Imported(_) | Includes(_) | Kernel(_) | Shared(_)
        ) {
            return;
        }
        match (self.entered.iter_mut().chain(&mut self.undescribed).find(|call| call.index == index), fact) {
            (Some(call), _) => call.facts.push((index, fact.clone())),
            (None, Built(built)) if !built.succeeded => {
                let state = &self.checkpoint.state;
                let was_this = |id: &ObjectId| {
                    state.program(*id).and_then(|it| it.build.as_ref()).is_some_and(|it| it.call == index)
                };
                self.failed_builds.extend(state.objects().map(|(id, _)| id).find(was_this));
            }
            (None, _) => {}
        }
    }

    fn end_process(&mut self, process: ProcessId, end: ProcessEnd) {
        if let (Some(ending @ Ending::Signal(_)), Some((ended, _))) = (end.ending, self.processes.get(&process))
            && !std::mem::replace(&mut self.has_killed_process, true)
        {
            let message = format!(
                "process {} ended with {ending} outside the window, so its calls are not in the trace",
                ended.pid
            );
            self.limitations.push(Limitation { call: None, shapes_results: false, message: message.into() });
        }
        self.entered.retain(|call| call.process != process);
        self.apply_undescribed(|call| call.process == process, &mut |_| ());
        // A child that it has forked may go on using its objects.
        if !self.parents.remove(&process) {
            let ended = self.checkpoint.end_process(process);
            self.forget(&ended);
        }
    }
}
