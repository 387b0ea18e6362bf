//! Remembers which command last wrote each part of an object, and so what type of values lies there.

use super::entries::Entries;
use crate::Readings;
use crate::compare::{Compared, Comparison, Subject, Tolerance, compare};
use clreplay_format::{Access, Action, Blob, Call, CallIndex, Memory, ObjectId, Ranges, State};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// How many writes are remembered for one object.
const MOST_WRITES: usize = 64;

/// How much of an upload is sampled for its magnitude.
const SAMPLED: u64 = 64 << 10;

/// Bytes of an owner, with what was last written there.
#[derive(Clone)]
pub struct Write {
    /// The command that wrote them.
    pub by: CallIndex,
    /// The bytes.
    pub range: Range<u64>,
    /// Where in the owner an element starts.
    pub origin: u64,
    /// What they hold.
    pub subject: Subject,
}

/// Where the bytes of each owner come from.
#[derive(Default)]
pub struct Lineage {
    /// Its writes, the latest last.
    writes: FxHashMap<ObjectId, Vec<Write>>,
    /// The bytes that a launch may have written, or that were copied from such bytes.
    computed: FxHashMap<ObjectId, Ranges>,
    /// The app's last bytes in an owner that nothing has written since, with their magnitude once a launch gave them
    /// a type.
    uploads: FxHashMap<ObjectId, (Blob, Option<f64>)>,
    /// The entries of the suppressions that apply to its parts.
    pub(super) entries: Entries,
}

/// Two versions of some bytes of an owner.
#[derive(Clone, Copy)]
pub(super) struct Versions<'a> {
    pub owner: ObjectId,
    /// Where they start in the owner.
    pub start: u64,
    pub expected: &'a [u8],
    pub actual: &'a [u8],
}

/// What holds for one comparison.
pub(super) struct Rules<'a> {
    /// The object whose start the indexes count from.
    pub object: &'a Memory,
    /// The tolerance for the bytes that each call wrote.
    pub tolerance: &'a dyn Fn(CallIndex) -> Tolerance,
    /// Bytes of the owner that do not count.
    pub ignored: &'a Ranges,
    /// What the launch found in the versions' place, if it updates that in place.
    pub before: Option<&'a [u8]>,
    pub input_magnitude: Option<&'a dyn Fn() -> f64>,
}

fn untyped(memory: Option<&Memory>) -> Subject {
    memory.and_then(Memory::image).map_or_else(Subject::bytes, |shape| Subject::image(&shape))
}

/// What a launch's argument holds, with whether the kernel can write it.
pub(super) fn argument(call: &Call, access: &Access, state: &State, readings: &mut Readings) -> (Subject, bool) {
    let (Some(kernel), Some(index)) = (state.kernel_of(call), access.arg) else {
        return (Subject::bytes(), access.writes);
    };
    let types = readings.of(kernel);
    let image = state.memory(access.object).and_then(Memory::image);
    let writes = types.as_ref().map_or(access.writes, |types| types.may_write(index as usize));
    (Subject::argument(types.as_deref(), index as usize, image.as_ref()), writes)
}

impl Lineage {
    /// Drops an object that has ended.
    pub fn forget(&mut self, owner: ObjectId) {
        self.writes.remove(&owner);
        self.computed.remove(&owner);
        self.uploads.remove(&owner);
        self.entries.forget(owner);
    }

    /// Those bytes of an access that may come from a launch.
    pub(super) fn computed(&self, access: &Access) -> impl Iterator<Item = Range<u64>> {
        self.computed.get(&access.owner).into_iter().flat_map(|computed| computed.within(access.layout.span()))
    }

    fn note_computed(&mut self, call: &Call, accesses: &[Access]) {
        let computes = match (call.function.action, accesses) {
            (Action::Launch, _) => true,
            (Action::Transfer(_), [from, _]) => self.computed(from).next().is_some(),
            _ => false,
        };
        for access in accesses.iter().filter(|access| access.writes) {
            let (span, first) = (access.layout.span(), self.computed(access).next());
            if computes && first != Some(span.clone()) {
                self.computed.entry(access.owner).or_default().insert(span);
            } else if !computes && first.is_some() {
                access.layout.rows().for_each(|row| self.computed.entry(access.owner).or_default().remove(row));
            }
        }
    }

    fn latest(&self, access: &Access) -> Option<&Write> {
        let span = access.layout.span();
        self.writes
            .get(&access.owner)?
            .iter()
            .rfind(|write| write.range.start < span.end && span.start < write.range.end)
    }

    fn add(&mut self, owner: ObjectId, write: Write) {
        let writes = self.writes.entry(owner).or_default();
        writes.retain(|old| old.range.start < write.range.start || old.range.end > write.range.end);
        writes.drain(..writes.len().saturating_sub(MOST_WRITES - 1));
        writes.push(write);
    }

    /// The magnitude of a launch's inputs that hold what the app uploaded.
    fn uploaded_input(&mut self, call: &Call, accesses: &[Access], state: &State, readings: &mut Readings) -> f64 {
        let each = accesses.iter().filter_map(|access| {
            let (blob, magnitude) = self.uploads.get_mut(&access.owner)?;
            let types = readings.of(state.kernel_of(call)?)?;
            types.behaviour.as_ref()?.parameters.get(access.arg? as usize).filter(|usage| usage.read)?;
            Some(*magnitude.get_or_insert_with(|| {
                let sample = readings.trace().read_part(blob, 0..blob.len().min(SAMPLED)).unwrap_or_default();
                argument(call, access, state, readings).0.magnitude(&sample)
            }))
        });
        each.fold(0.0, f64::max)
    }

    /// Notes the bytes that a call gave to the object that it made, or to this owner.
    pub fn note_upload(&mut self, call: &Call, owner: Option<ObjectId>) {
        self.uploads.extend(owner.or(call.result()).zip(call.upload().map(|blob| (blob.clone(), None))));
    }

    /// Notes a command that has been played. Unless it ran `alone`, from recorded inputs, the rounding that its inputs
    /// were allowed reaches its outputs.
    pub fn note(&mut self, call: &Call, accesses: &[Access], state: &State, readings: &mut Readings, alone: bool) {
        self.note_computed(call, accesses);
        self.note_upload(call, accesses.last().map(|access| access.owner));
        let write =
            |access: &Access, origin, subject| Write { by: call.index, range: access.layout.span(), origin, subject };
        match (call.function.action, accesses) {
            (Action::Launch, _) => {
                let inputs =
                    accesses.iter().filter_map(|access| self.latest(access)).filter(|it| !alone || it.by == call.index);
                let upstream = inputs.fold(Subject::exact(), |all, input| all.downstream_of(&input.subject));
                let uploaded = if alone { 0.0 } else { self.uploaded_input(call, accesses, state, readings) };
                for access in accesses {
                    let (subject, writes) = argument(call, access, state, readings);
                    if writes {
                        self.uploads.remove(&access.owner);
                    }
                    let pointer =
                        state.kernel_of(call).and_then(|kernel| kernel.arguments().find(|it| Some(it.0) == access.arg));
                    let inside =
                        pointer.and_then(|(_, it)| it.value.pointers().first()).map_or(0, |pointer| pointer.offset);
                    let origin = access.layout.span().start.saturating_add(inside);
                    match self.latest(access) {
                        _ if writes && access.arg.is_some() => {
                            self.add(
                                access.owner,
                                write(access, origin, subject.downstream_of(&upstream).computed_from(uploaded)),
                            );
                        }
                        // The types of an input serve to show damage to it.
                        None if !writes => {
                            self.add(access.owner, Write { by: CallIndex(u64::MAX), ..write(access, origin, subject) })
                        }
                        _ => {}
                    }
                }
            }
            (Action::Transfer(_), [from, to]) => {
                self.uploads.remove(&to.owner);
                let source = self.latest(from).cloned();
                let moved = source.as_ref().map_or_else(|| untyped(state.memory(from.object)), |it| it.subject.clone());
                let phase = source.map_or(0, |it| phase(it.origin, from.layout.span().start, &moved));
                let target = state.memory(to.object).filter(|memory| memory.image().is_some());
                let subject = if target.is_some() { untyped(target).downstream_of(&moved) } else { moved };
                self.add(to.owner, write(to, to.layout.span().start + phase, subject));
            }
            // What an app writes into a map is mostly what was there, and a fill or a write of rows leaves gaps.
            (Action::Transfer(_), [to]) if to.writes => {
                let kept = self.latest(to).filter(|_| !to.layout.is_packed()).map(|it| (it.origin, it.subject.clone()));
                let (origin, subject) =
                    kept.unwrap_or_else(|| (to.layout.span().start, untyped(state.memory(to.object))));
                self.add(to.owner, write(to, origin, subject));
            }
            _ => {}
        }
    }

    /// Cuts some bytes of an owner, which are seen through `object`, into parts that were each written as one.
    pub fn parts(&self, owner: ObjectId, mut left: Ranges, object: &Memory) -> Vec<Write> {
        let (origin, subject) = (object.range.start, untyped(Some(object)));
        let plain = Write { by: CallIndex(u64::MAX), range: 0..u64::MAX, origin, subject };
        let mut parts = Vec::new();
        for write in self.writes.get(&owner).into_iter().flatten().rev().chain([&plain]) {
            parts.extend(left.within(write.range.clone()).map(|range| Write { range, ..write.clone() }));
            left.remove(write.range.clone());
        }
        parts.sort_by_key(|part| part.range.start);
        parts
    }

    /// Compares `parts` of two versions, each as the values that were last written there.
    pub(super) fn compare(&self, versions: Versions, parts: Ranges, rules: &Rules) -> Vec<Comparison> {
        let base = rules.object.range.start;
        let ignored =
            rules.ignored.within(rules.object.range.clone()).map(|part| part.start - base..part.end - base).collect();
        let comparisons = self.parts(versions.owner, parts, rules.object).into_iter().map(|write| {
            let (phase, part) = (phase(write.origin, base, &write.subject), write.range);
            let bytes = (part.start - versions.start) as usize..(part.end - versions.start) as usize;
            let before = rules.before.map(|before| &before[bytes.clone()]);
            let (expected, actual) = (&versions.expected[bytes.clone()], &versions.actual[bytes]);
            let (offset, input_magnitude) = (part.start.saturating_sub(base), rules.input_magnitude);
            let compared = Compared { expected, actual, before, offset, ignored: Some(&ignored), input_magnitude };
            let (subject, tolerance) = (write.subject.starting_at(phase), (rules.tolerance)(write.by));
            let place = (versions.owner, write.by, part.start);
            self.entries
                .compare(place, &subject, &tolerance, |subject, tolerance| compare(&compared, subject, tolerance))
        });
        comparisons.filter(|it| *it != Comparison::Equal).collect()
    }
}

/// How far past `base` the first element starts, if one starts at `origin`.
fn phase(origin: u64, base: u64, subject: &Subject) -> u64 {
    (i128::from(origin) - i128::from(base)).rem_euclid(subject.element().size().max(1).into()) as u64
}
