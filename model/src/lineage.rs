//! Remembers which command last wrote each part of an object, and so the type of the values there.

use crate::kernel_cache::KernelCache;
use clreplay_compare::BufferType;
use clreplay_format::{Access, Action, Call, CallIndex, Memory, ObjectId, Place, Ranges, State};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// How many writes are remembered for one object.
const MAX_WRITES: usize = 64;

/// Stands for the writer of bytes that no command is known to have written.
const NO_COMMAND: CallIndex = CallIndex(u64::MAX);

/// Bytes of an owner, with what was last written there.
#[derive(Clone)]
pub struct WrittenRange {
    /// The command that wrote them.
    pub by: CallIndex,
    /// The bytes.
    pub range: Range<u64>,
    /// Where in the owner an element starts.
    pub origin: u64,
    /// What they hold.
    pub subject: BufferType,
}

/// Where the bytes of each owner come from.
#[derive(Clone, Default)]
pub struct Lineage {
    /// Its writes, the latest last.
    writes: FxHashMap<ObjectId, Vec<WrittenRange>>,
    /// The bytes that a launch may have written, or that were copied from such bytes.
    computed: FxHashMap<ObjectId, Ranges>,
    has_rounded_integers: bool,
}

fn untyped(memory: Option<&Memory>) -> BufferType {
    let image = memory.and_then(Memory::image);
    image.as_ref().map_or_else(BufferType::bytes, BufferType::image).with_rounding(false)
}

impl Lineage {
    /// Drops an object that has ended.
    pub fn forget(&mut self, owner: ObjectId) {
        self.writes.remove(&owner);
        self.computed.remove(&owner);
    }

    /// Whether any launch so far may have written integers that rounding had a part in.
    pub fn has_rounded_integers(&self) -> bool {
        self.has_rounded_integers
    }

    /// Those bytes of an access that may come from a launch.
    pub fn computed(&self, access: &Access) -> impl Iterator<Item = Range<u64>> {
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

    fn latest(&self, access: &Access) -> Option<&WrittenRange> {
        let (writes, span) = (self.writes.get(&access.owner)?, access.layout.span());
        writes.iter().rfind(|write| write.range.start < span.end && span.start < write.range.end)
    }

    fn add(&mut self, by: CallIndex, access: &Access, origin: u64, subject: BufferType) {
        let write = WrittenRange { by, range: access.layout.span(), origin, subject };
        let writes = self.writes.entry(access.owner).or_default();
        writes.retain(|old| old.range.start < write.range.start || old.range.end > write.range.end);
        writes.drain(..writes.len().saturating_sub(MAX_WRITES - 1));
        writes.push(write);
    }

    /// Notes a command that has been played. Unless it ran `alone`, from recorded inputs, the rounding that its inputs
    /// were allowed reaches its outputs.
    pub fn note(
        &mut self,
        call: &Call,
        accesses: &[Access],
        state: &State,
        kernel_cache: &mut KernelCache,
        alone: bool,
    ) {
        self.note_computed(call, accesses);
        match (call.function.action, accesses) {
            (Action::Launch, _) => self.note_launch(call, accesses, state, kernel_cache, alone),
            (Action::Transfer(_), [from, to]) => {
                let source = self.latest(from).cloned();
                let moved = source.as_ref().map_or_else(|| untyped(state.memory(from.object)), |it| it.subject.clone());
                let phase = source.map_or(0, |it| phase(it.origin, from.layout.span().start, &moved));
                let image = state.memory(to.object).filter(|memory| memory.image().is_some());
                let held = if image.is_some() { untyped(image).downstream_of(&moved) } else { moved };
                self.add(call.index, to, to.layout.span().start + phase, held);
            }
            // What an app writes into a map is mostly what was there, and a fill or a write of rows leaves gaps.
            (Action::Transfer(transfer), [to]) if to.writes => {
                let memory = state.memory(to.object);
                let kept = self.latest(to).filter(|_| !to.layout.is_packed()).map(|it| (it.origin, it.subject.clone()));
                let (origin, held) = kept.unwrap_or_else(|| (to.layout.span().start, untyped(memory)));
                // A fill converts its colour to the image's format.
                let is_colour = transfer.from == Place::Pattern && memory.and_then(Memory::image).is_some();
                self.add(call.index, to, origin, if is_colour { held.with_rounding(true) } else { held });
            }
            _ => {}
        }
    }

    fn note_launch(&mut self, call: &Call, accesses: &[Access], state: &State, kernels: &mut KernelCache, alone: bool) {
        let inputs = accesses.iter().filter_map(|access| self.latest(access));
        let inputs = inputs.filter(|input| input.by != NO_COMMAND && (!alone || input.by == call.index));
        let upstream = inputs.fold(untyped(None), |all, input| all.downstream_of(&input.subject));
        for access in accesses {
            let (held, writes) = kernels.argument(call, access, state);
            let argument = state.kernel_of(call).and_then(|it| it.arguments().find(|it| Some(it.0) == access.arg));
            let inside = argument.and_then(|(_, it)| it.value.pointers().first()).map_or(0, |pointer| pointer.offset);
            let origin = access.layout.span().start.saturating_add(inside);
            if writes && access.arg.is_some() {
                let written = held.downstream_of(&upstream);
                self.has_rounded_integers |= written.may_hold_rounded_integers();
                self.add(call.index, access, origin, written);
            } else if !writes && self.latest(access).is_none() {
                // The types of an input serve to show damage to it.
                self.add(NO_COMMAND, access, origin, held.as_input());
            }
        }
    }

    /// Cuts some bytes of an owner, which are seen through `object`, into parts that were each written as one.
    pub fn parts(&self, owner: ObjectId, mut left: Ranges, object: &Memory) -> Vec<WrittenRange> {
        let (origin, subject) = (object.range.start, untyped(Some(object)));
        let plain = WrittenRange { by: NO_COMMAND, range: 0..u64::MAX, origin, subject };
        let mut parts = Vec::new();
        for write in self.writes.get(&owner).into_iter().flatten().rev().chain([&plain]) {
            parts.extend(left.within(write.range.clone()).map(|range| WrittenRange { range, ..write.clone() }));
            left.remove(write.range.clone());
        }
        parts.sort_by_key(|part| part.range.start);
        parts
    }
}

/// How far past `base` the first element starts, if one starts at `origin`.
pub fn phase(origin: u64, base: u64, subject: &BufferType) -> u64 {
    (i128::from(origin) - i128::from(base)).rem_euclid(subject.element().size().max(1).into()) as u64
}
