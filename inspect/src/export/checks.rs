//! Writes the statements that check and restore the memory round a command.

use super::Error;
use super::allowances::Values;
use super::calls::Translator;
use clreplay_compare::{Array, Tolerance};
use clreplay_format::{
    Access, Action, Blob, Call, CallIndex, Moment, ObjectId, Place, Ranges, Snapshot, Storage, ThreadId, Transfer,
};
use clreplay_replay::RerunTarget;
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// What the program is known to have in memory at this point.
#[derive(Default)]
pub(super) struct Held {
    /// For an owner: the bytes that were last checked or loaded, if nothing has written there since, and by which call.
    bytes: BTreeMap<ObjectId, (Snapshot, CallIndex)>,
    /// The one thread that has used an owner, if there is only one.
    threads: FxHashMap<ObjectId, Option<ThreadId>>,
    /// The owners that overlapping commands wrote, which are checked at their next use.
    pub grouped: FxHashSet<ObjectId>,
    last_launch: Option<CallIndex>,
    /// The `struct rows` of each map of an image.
    pub map_rows: FxHashMap<ObjectId, String>,
    /// Whether memory may hold pointers.
    pub has_allocations: bool,
}

impl Held {
    pub fn forget(&mut self, id: ObjectId) {
        self.bytes.remove(&id);
        self.threads.remove(&id);
        self.grouped.remove(&id);
        self.map_rows.remove(&id);
    }

    fn holds(&self, snapshot: &Snapshot) -> bool {
        self.bytes
            .get(&snapshot.object)
            .is_some_and(|(held, _)| held.offset == snapshot.offset && held.data == snapshot.data)
    }
}

/// One comparison with recorded bytes.
struct Check<'a> {
    /// The macro, with its first argument.
    opening: String,
    stem: String,
    data: &'a Blob,
    /// The bytes that nothing wrote, and those that nothing may have written, from the start of `data`.
    unwritten: [Ranges; 2],
    /// Whether what this call wrote may be rounded.
    may_round: &'a dyn Fn(CallIndex) -> bool,
    /// Whether the call that the check follows wrote the bytes, and can be run alone.
    is_output: bool,
    /// For a read or a map, any `struct rows`.
    rows: Option<Option<String>>,
}

impl Translator<'_> {
    /// Gives a command the inputs that it had in the recording. Those that earlier calls account for are checked,
    /// unless the command `repeats`.
    pub(super) fn before(&mut self, call: &Call, accesses: &[Access], repeats: bool) -> Result<(), Error> {
        for access in accesses {
            let thread = self.held.threads.entry(access.owner).or_insert(Some(call.thread));
            *thread = thread.filter(|thread| *thread == call.thread);
        }
        for snapshot in call.snapshots().filter(|snapshot| snapshot.moment.is_input()) {
            if repeats {
                self.load(call.index, snapshot)?;
            }
            let Some(memory) = self.state.memory(snapshot.object).filter(|_| !self.held.holds(snapshot)) else {
                continue;
            };
            let is_accounted_for = snapshot.moment == Moment::Before
                && !memory.unconfirmed.overlaps(snapshot.range())
                && memory.flags & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_SVM_FINE_GRAIN_BUFFER) == 0;
            let is_grouped = self.held.grouped.contains(&snapshot.object);
            if call.is_overlapped() && (is_accounted_for || is_grouped) {
                continue;
            }
            if memory.range == snapshot.range() {
                self.held.grouped.remove(&snapshot.object);
            }
            match is_accounted_for && (is_grouped || !self.is_disputed(call, snapshot.object)) {
                true => self.expect(call, snapshot, &|_| is_grouped, false)?,
                false => self.load(call.index, snapshot)?,
            }
        }
        accesses.iter().filter(|access| access.writes).for_each(|access| _ = self.held.bytes.remove(&access.owner));
        Ok(())
    }

    /// Checks what a command left, if it `has_results` to compare with.
    pub(super) fn after(&mut self, call: &Call, accesses: &[Access], has_results: bool) -> Result<(), Error> {
        let (is_judged, is_full) = (has_results && !call.is_overlapped(), self.is_full);
        if call.is_launch() {
            self.held.last_launch = Some(call.index);
        }
        if let (Some(download), Some(access), true) = (call.download(), accesses.first(), has_results) {
            self.expect_read(call, download, access)?;
        }
        for snapshot in call.snapshots().filter(|snapshot| snapshot.moment.is_input() && self.is_full) {
            self.state.confirm(snapshot.object, snapshot.range());
        }
        if has_results && is_full && call.is_overlapped() {
            self.held.grouped.extend(accesses.iter().filter(|access| access.writes).map(|access| access.owner));
            return Ok(());
        }
        let moves_bytes =
            matches!(call.function.action, Action::Transfer(Transfer { from, .. }) if from != Place::Pattern);
        for snapshot in call.snapshots().filter(|snapshot| !snapshot.moment.is_input()) {
            // Pointers can lead a launch to any allocation.
            let is_pointed_at =
                self.state.memory(snapshot.object).is_some_and(|it| matches!(it.storage, Storage::Allocation(_)));
            match snapshot.moment {
                Moment::After if is_judged => {
                    let may_round = |by| !is_full || (!moves_bytes && (by == call.index || is_pointed_at));
                    self.expect(call, snapshot, &may_round, true)?;
                }
                _ => self.load(call.index, snapshot)?,
            }
            self.state.confirm(snapshot.object, snapshot.range());
        }
        let is_copy = matches!(call.function.action, Action::Transfer(_)) && accesses.len() == 2;
        let lacks_outputs =
            (call.is_launch() || is_copy) && call.snapshots().all(|snapshot| snapshot.moment.is_input());
        for access in accesses.iter().filter(|access| access.writes && is_full) {
            if !is_judged || lacks_outputs {
                self.state.discard(access.owner, access.layout.span());
                self.held.bytes.remove(&access.owner);
            } else if let Some(upload) = call.upload().filter(|_| access.layout.is_packed())
                && !self.state.is_mapped(access.owner)
                && !self.is_disputed(call, access.owner)
            {
                let (object, offset) = (access.owner, access.layout.span().start);
                self.expect(
                    call,
                    &Snapshot { object, offset, moment: Moment::After, data: upload.clone() },
                    &|_| false,
                    false,
                )?;
            }
        }
        Ok(())
    }

    /// Checks that the last launches left alone the objects that they do not name.
    pub(super) fn check_bystanders(&mut self) -> Result<(), Error> {
        let is_older = |since: &CallIndex| self.is_full && Some(*since) < self.held.last_launch;
        let unchecked: Vec<_> = self.held.bytes.values().filter(|(_, since)| is_older(since)).cloned().collect();
        for (at, (snapshot, index)) in unchecked.into_iter().enumerate() {
            if at == 0 {
                self.listing.paragraph();
                self.listing.add("/* No later command names these, so none may have changed them. */");
            }
            let call = Call { index, ..Call::synthetic(&clreplay_format::functions::clFinish, []) };
            self.expect(&call, &snapshot, &|_| false, false)?;
        }
        Ok(())
    }

    /// A `host` trace does not hold what fresh memory held, so it gets a byte by which it can be recognised.
    pub(super) fn mark_fresh(&mut self, call: &Call) {
        let made =
            call.result().filter(|_| !self.is_full).and_then(|id| self.state.memory(id).zip(self.variables.get(id)));
        if let Some((memory, (_, name))) = made.filter(|(memory, _)| !memory.untouched.is_empty()) {
            self.listing.add(&format!("mark_fresh({name}, {});", super::syntax::unsigned(memory.size())));
        }
    }

    /// Whether calls of other threads may have reached the object out of their recorded order.
    fn is_disputed(&self, call: &Call, owner: ObjectId) -> bool {
        let overtaken = call.outcome.as_ref().is_some_and(|outcome| outcome.before.0 > call.index.0.saturating_add(1));
        overtaken || call.is_overlapped() || self.held.threads.get(&owner) == Some(&None)
    }

    /// The variable of the object that a snapshot is of, if its bytes can be moved in one piece.
    fn holder(&self, snapshot: &Snapshot) -> Option<String> {
        let (memory, range) = (self.state.memory(snapshot.object)?, snapshot.range());
        let fits = if memory.image().is_some() { range == memory.range } else { range.end <= memory.range.end };
        let (_, name) = self.variables.get(snapshot.object)?;
        (fits && memory.owner == snapshot.object && !range.is_empty()).then(|| name.clone())
    }

    fn load(&mut self, index: CallIndex, snapshot: &Snapshot) -> Result<(), Error> {
        let Some(name) = self.holder(snapshot) else { return Ok(()) };
        let file = self.files.whole(&stem(index, &name, snapshot.moment), &snapshot.data)?;
        self.listing.add(&format!("load({name}, {}, {file});", snapshot.offset));
        self.held.bytes.insert(snapshot.object, (snapshot.clone(), index));
        Ok(())
    }

    fn expect(
        &mut self,
        call: &Call,
        snapshot: &Snapshot,
        may_round: &dyn Fn(CallIndex) -> bool,
        is_output: bool,
    ) -> Result<(), Error> {
        let Some((name, access)) = self.holder(snapshot).zip(self.state.whole(snapshot.object, false)) else {
            return Ok(());
        };
        let Some(layout) = clreplay_format::Layout::linear(snapshot.offset, snapshot.data.len()) else { return Ok(()) };
        let access = Access { layout, ..access };
        let (opening, stem) = (format!("EXPECT({name}"), stem(call.index, &name, snapshot.moment));
        let check = Check {
            opening,
            stem,
            data: &snapshot.data,
            unwritten: self.unwritten(&access),
            may_round,
            is_output,
            rows: None,
        };
        self.check(call, &access, check)?;
        self.held.bytes.insert(snapshot.object, (snapshot.clone(), call.index));
        Ok(())
    }

    fn expect_read(&mut self, call: &Call, data: &Blob, access: &Access) -> Result<(), Error> {
        let Some((memory, rows)) = self.read_back(call).filter(|_| data.len() == access.layout.size()) else {
            return Ok(());
        };
        let (opening, stem, is_full) = (format!("EXPECT_READ({memory}"), format!("{}-read", call.index), self.is_full);
        let is_grouped = self.held.grouped.contains(&access.owner);
        let check = Check {
            opening,
            stem,
            data,
            unwritten: self.unwritten(access),
            may_round: &|_| !is_full || is_grouped,
            is_output: false,
            rows: Some(rows),
        };
        self.check(call, access, check)
    }

    fn unwritten(&self, access: &Access) -> [Ranges; 2] {
        let Some(memory) = self.state.memory(access.owner) else { return Default::default() };
        let [untouched, unconfirmed] = [&memory.untouched, &memory.unconfirmed].map(|mask| access.layout.pack(mask));
        if self.is_full { [unconfirmed, Ranges::default()] } else { [untouched, unconfirmed] }
    }

    /// Compares each part of some bytes as the values that were last written there.
    fn check(&mut self, call: &Call, access: &Access, check: Check) -> Result<(), Error> {
        let (Some(memory), span) = (self.state.memory(access.object), access.layout.span()) else { return Ok(()) };
        let mut parts = self.lineage.parts(access.owner, span.clone().into(), memory);
        if memory.image().is_some() || !access.layout.is_packed() {
            let latest = parts.into_iter().max_by_key(|part| (check.may_round)(part.by));
            parts = latest
                .map(|part| clreplay_model::WrittenRange { range: span.start..span.start + check.data.len(), ..part })
                .into_iter()
                .collect();
        }
        for part in parts {
            let (range, may_round) =
                (part.range.start - span.start..part.range.end - span.start, (check.may_round)(part.by));
            if check.unwritten[0].within(range.clone()).next() == Some(range.clone()) {
                continue;
            }
            let mut fields = vec![
                check.opening.clone(),
                format!(".file = {}", self.files.part(&check.stem, check.data, range.clone())?),
            ];
            let mut add = |name: &str, number: u64| fields.extend((number > 0).then(|| format!(".{name} = {number}")));
            add("offset", part.range.start);
            add("skip", if check.rows.is_some() { range.start } else { 0 });
            let tolerance = if may_round { self.settings.tolerance } else { Tolerance::EXACT };
            let subject = tolerance.effective_type(&part.subject).into_owned().starting_at(0);
            let phase =
                |size: u64| (i128::from(part.range.start) - i128::from(part.origin)).rem_euclid(size.into()) as u64;
            let rule = self.rules.name(&subject, &tolerance);
            add("phase", rule.as_ref().map_or(0, |rule| phase(rule.element_size)));
            fields.extend(rule.as_ref().map(|rule| format!(".as = &{}", rule.name)));
            let is_whole = rule.map_or(1, |rule| rule.element_size) == subject.element().size();
            let results = match (self.is_full, check.rows.is_some()) {
                (true, _) if check.is_output => {
                    Ok(RerunTarget::Memory(call.index, vec![(access.owner, part.range.clone())]))
                }
                (true, _) => Err("the commands that wrote the values ran at the same time"),
                (false, true) => Ok(RerunTarget::ReadBack { call: call.index, exact_reads: 0 }),
                (false, false) => Err("the app reads the values without a call"),
            };
            let array = Array {
                offset: phase(subject.element().size()),
                len: (range.end - range.start) as usize,
                buffer_type: subject,
            };
            let values = Values { array, data: check.data, range: range.clone(), results, tolerance };
            let mut allowance = self.allowance(call.index, &values)?;
            allowance.sets.retain(|_| is_whole);
            fields.extend(self.allowance_fields(&check.stem, allowance)?);
            fields
                .extend(self.files.mask(&check.stem, &range, &check.unwritten)?.map(|mask| format!(".mask = {mask}")));
            fields.extend(check.rows.iter().flatten().map(|rows| format!(".rows = {rows}")));
            self.listing.add(&format!("{});", fields.join(", ")));
            self.listing.checks += 1;
        }
        Ok(())
    }
}

fn stem(index: CallIndex, object: &str, moment: Moment) -> String {
    format!("{index}-{object}-{}", if moment.is_input() { "before" } else { "after" })
}
