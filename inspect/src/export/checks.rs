//! Writes the statements that check and restore memory before and after a command.

use super::expectations::CheckedBytes;
use super::file_contents::FileContents;
use super::{Error, Translator, syntax};
use clreplay_format::{Access, Action, Call, CallIndex, Layout, Moment, ObjectId, Place, Ranges, Snapshot};
use clreplay_format::{Fact, ThreadId, Transfer};
use clreplay_model::samples;
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// What the program is known to have in memory at this point.
#[derive(Default)]
pub(super) struct ProgramMemory {
    /// For an owner: the bytes that were last checked or loaded, if nothing has written there since, and by which call.
    bytes: BTreeMap<ObjectId, (Snapshot, CallIndex)>,
    /// The one thread that has used an owner, if there is only one.
    threads: FxHashMap<ObjectId, Option<ThreadId>>,
    /// The owners that overlapping commands wrote, which are checked at their next use.
    pub overlapped: FxHashSet<ObjectId>,
    last_launch: Option<CallIndex>,
    /// The last sample that runs on the program's own memory, as any other launch does.
    pub unrestored_sample: Option<CallIndex>,
}

impl ProgramMemory {
    pub fn forget(&mut self, id: ObjectId) {
        self.bytes.remove(&id);
        self.threads.remove(&id);
        self.overlapped.remove(&id);
    }

    fn holds(&self, snapshot: &Snapshot) -> bool {
        self.bytes.get(&snapshot.object).is_some_and(|(it, _)| it.offset == snapshot.offset && it.data == snapshot.data)
    }
}

/// For a command of a trimmed trace, the bytes of each owner that no earlier command could have written.
pub(crate) fn never_written(call: &Call) -> FxHashMap<ObjectId, Ranges> {
    let masks = call.facts().filter_map(|fact| if let Fact::Unwritten(masks) = fact { Some(masks) } else { None });
    masks.filter(|it| !it.untouched.is_empty()).map(|it| (it.object, it.untouched.iter().cloned().collect())).collect()
}

impl Translator<'_> {
    /// Gives a command the inputs that it had in the recording. Those that earlier calls account for are checked,
    /// unless the command `repeats`.
    pub(super) fn prepare_inputs(&mut self, call: &Call, accesses: &[Access], repeats: bool) -> Result<(), Error> {
        for access in accesses {
            let thread = self.memory.threads.entry(access.owner).or_insert(Some(call.thread));
            *thread = thread.filter(|thread| *thread == call.thread);
        }
        let left_alone = if self.leaves_unwritten { never_written(call) } else { FxHashMap::default() };
        for snapshot in call.snapshots().filter(|snapshot| snapshot.moment.is_input()) {
            if let Some(unwritten) = left_alone.get(&snapshot.object) {
                self.load_around(call.index, snapshot, unwritten)?;
            }
            if repeats {
                self.load(call.index, snapshot)?;
            }
            let Some(memory) = self.state.memory(snapshot.object).filter(|_| !self.memory.holds(snapshot)) else {
                continue;
            };
            if !self.is_full && snapshot.moment == Moment::Before {
                self.prepare_sample_input(call, snapshot)?;
                continue;
            }
            let is_accounted_for = snapshot.moment == Moment::Before
                && !memory.unconfirmed.overlaps(snapshot.range())
                && memory.flags & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_SVM_FINE_GRAIN_BUFFER) == 0;
            let was_overlapped = self.memory.overlapped.contains(&snapshot.object);
            if call.is_overlapped() && (is_accounted_for || was_overlapped) {
                continue;
            }
            if memory.range == snapshot.range() {
                self.memory.overlapped.remove(&snapshot.object);
            }
            match is_accounted_for && (was_overlapped || !self.may_be_reordered(call, snapshot.object)) {
                true => self.expect(call.index, snapshot, &|_| was_overlapped, CheckedBytes::Earlier)?,
                false => self.load(call.index, snapshot)?,
            }
        }
        accesses.iter().filter(|access| access.writes).for_each(|access| _ = self.memory.bytes.remove(&access.owner));
        Ok(())
    }

    /// Checks what the launches before a sample have left, and gives it the recorded bytes.
    fn prepare_sample_input(&mut self, call: &Call, input: &Snapshot) -> Result<(), Error> {
        let Some(place) = samples::place_of_input(call, input.object, input.offset) else { return Ok(()) };
        if samples::depends_on_order(input, &self.lineage, &self.state) {
            if self.memory.unrestored_sample.replace(call.index) != Some(call.index) {
                self.listing
                    .add("/* This sample is not checked: its inputs depend on the order of atomic functions. */");
            }
            return Ok(());
        }
        if !self.may_be_reordered(call, input.object) && samples::mapped_for_writing(input, &self.state).is_empty() {
            self.listing.add(&format!("before_call({});", call.index));
            self.expect(call.index, input, &|_| true, |name| CheckedBytes::SampleInput(name, place.start as u64))?;
        }
        self.load(call.index, input)?;
        self.state.confirm(input.object, input.range());
        Ok(())
    }

    /// Checks what a command left, if it `has_results` to compare with.
    pub(super) fn check_outputs(&mut self, call: &Call, accesses: &[Access], has_results: bool) -> Result<(), Error> {
        let (is_compared, is_full) = (has_results && !call.is_overlapped(), self.is_full);
        self.memory.last_launch = call.is_launch().then_some(call.index).or(self.memory.last_launch);
        if let Some((data, access)) = call.download().zip(accesses.first()).filter(|_| has_results)
            && let Some((pointer, rows)) = self.read_back(call).filter(|_| data.len() == access.layout.size())
        {
            let (stem, may_round) =
                (format!("{}-read", call.index), !is_full || self.memory.overlapped.contains(&access.owner));
            self.check(call.index, access, data, &stem, &|_| may_round, CheckedBytes::Read(pointer, rows))?;
        }
        for snapshot in call.snapshots().filter(|snapshot| snapshot.moment.is_input() && is_full) {
            self.state.confirm(snapshot.object, snapshot.range());
        }
        let written = accesses.iter().filter(|access| access.writes && is_full);
        if has_results && is_full && call.is_overlapped() {
            self.memory.overlapped.extend(written.map(|access| access.owner));
            return Ok(());
        }
        let only_copies =
            matches!(call.function.action, Action::Transfer(Transfer { from, .. }) if from != Place::Pattern);
        for snapshot in call.snapshots().filter(|snapshot| !snapshot.moment.is_input()) {
            // Pointers can lead a launch to any allocation.
            let is_svm = self.state.memory(snapshot.object).is_some_and(|it| it.address().is_some());
            let may_round = |by| !is_full || (!only_copies && (by == call.index || is_svm));
            match snapshot.moment {
                Moment::After if self.memory.unrestored_sample == Some(call.index) => continue,
                Moment::After if is_compared && !is_full && samples::is_sample(call) => {
                    self.expect(call.index, snapshot, &may_round, CheckedBytes::SampleOutput)?
                }
                Moment::After if is_compared => self.expect(call.index, snapshot, &may_round, CheckedBytes::Output)?,
                _ => self.load(call.index, snapshot)?,
            }
            self.state.confirm(snapshot.object, snapshot.range());
        }
        let is_copy = matches!(call.function.action, Action::Transfer(_)) && accesses.len() == 2;
        let lacks_outputs = (call.is_launch() || is_copy) && call.snapshots().all(|it| it.moment.is_input());
        for &Access { owner, layout, .. } in written {
            if !is_compared || lacks_outputs {
                self.state.discard(owner, layout.span());
                self.memory.bytes.remove(&owner);
            } else if let Some(data) = call.upload().filter(|_| layout.is_packed() && !self.state.is_mapped(owner))
                && !self.may_be_reordered(call, owner)
            {
                let upload =
                    Snapshot { object: owner, offset: layout.span().start, moment: Moment::After, data: data.clone() };
                self.expect(call.index, &upload, &|_| false, CheckedBytes::Earlier)?;
            }
        }
        Ok(())
    }

    /// Checks that the last launches did not change the objects that they do not use.
    pub(super) fn check_stray_writes(&mut self) -> Result<(), Error> {
        let is_older = |since: &CallIndex| self.is_full && Some(*since) < self.memory.last_launch;
        let unchecked: Vec<_> = self.memory.bytes.values().filter(|(_, since)| is_older(since)).cloned().collect();
        if !unchecked.is_empty() {
            self.listing.paragraph();
            self.listing.add("/* No later command uses these objects, so they must be unchanged. */");
        }
        unchecked
            .iter()
            .try_for_each(|(snapshot, index)| self.expect(*index, snapshot, &|_| false, CheckedBytes::Earlier))
    }

    /// A `host` trace does not hold what new memory held, so that is filled with a byte by which it can be recognised.
    pub(super) fn fill_uninitialized(&mut self, call: &Call) {
        let created = call.result().and_then(|id| self.state.memory(id).zip(self.variables.get(id)));
        if let Some((memory, (_, name))) = created.filter(|(memory, _)| !self.is_full && !memory.untouched.is_empty()) {
            self.listing.add(&format!("fill_uninitialized({name}, {});", syntax::unsigned(memory.size())));
        }
    }

    /// Whether calls of other threads may have reached the object out of their recorded order.
    fn may_be_reordered(&self, call: &Call, owner: ObjectId) -> bool {
        let overtaken = call.outcome.as_ref().is_some_and(|outcome| outcome.before.0 > call.index.0.saturating_add(1));
        overtaken || call.is_overlapped() || self.memory.threads.get(&owner) == Some(&None)
    }

    /// The variable of a snapshot's object and the stem of its files, if one transfer can move its bytes.
    fn variable_and_stem(&self, index: CallIndex, snapshot: &Snapshot) -> Option<(String, String)> {
        self.state.owner_of_range(snapshot.object, &snapshot.range()).filter(|_| !snapshot.range().is_empty())?;
        let (_, name) = self.variables.get(snapshot.object)?;
        Some((name.clone(), format!("{index}-{name}-{}", if snapshot.moment.is_input() { "before" } else { "after" })))
    }

    fn load(&mut self, index: CallIndex, snapshot: &Snapshot) -> Result<(), Error> {
        let Some((name, stem)) = self.variable_and_stem(index, snapshot) else { return Ok(()) };
        let place = Some((snapshot.object, snapshot.offset));
        let file = self.files.data(&stem, "bin", place, FileContents::whole(&snapshot.data))?;
        self.listing.add(&format!("load({name}, {}, {file});", snapshot.offset));
        self.memory.bytes.insert(snapshot.object, (snapshot.clone(), index));
        Ok(())
    }

    /// Loads all but the `unwritten` bytes. An image can be loaded only whole.
    fn load_around(&mut self, index: CallIndex, snapshot: &Snapshot, unwritten: &Ranges) -> Result<(), Error> {
        let mut written = Ranges::from(snapshot.range());
        unwritten.iter().for_each(|range| written.remove(range));
        let is_image = self.state.memory(snapshot.object).is_some_and(|memory| memory.image().is_some());
        let is_wanted = !self.memory.holds(snapshot) && (!is_image || written.is_empty());
        let Some((name, stem)) = self.variable_and_stem(index, snapshot).filter(|_| is_wanted) else { return Ok(()) };
        self.listing.add(&format!("/* Nothing wrote {} bytes of {name}. They stay as they are. */", unwritten.size()));
        for range in written.iter() {
            let part = range.start - snapshot.offset..range.end - snapshot.offset;
            let contents = FileContents::Part(snapshot.data.clone(), part);
            let file = self.files.data(&stem, "bin", Some((snapshot.object, range.start)), contents)?;
            self.listing.add(&format!("load({name}, {}, {file});", range.start));
        }
        self.memory.bytes.insert(snapshot.object, (snapshot.clone(), index));
        Ok(())
    }

    fn expect(
        &mut self,
        index: CallIndex,
        snapshot: &Snapshot,
        may_round: &dyn Fn(CallIndex) -> bool,
        checked: impl FnOnce(String) -> CheckedBytes,
    ) -> Result<(), Error> {
        let (object, layout) = (snapshot.object, Layout::linear(snapshot.offset, snapshot.data.len()));
        let Some(((name, stem), layout)) = self.variable_and_stem(index, snapshot).zip(layout) else { return Ok(()) };
        let access = Access { object, owner: object, layout, writes: false, arg: None };
        self.check(index, &access, &snapshot.data, &stem, may_round, checked(name))?;
        self.memory.bytes.insert(object, (snapshot.clone(), index));
        Ok(())
    }
}
