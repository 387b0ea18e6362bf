//! Compares the snapshots of a command with what the device holds, argument by argument.

use super::values::{Part, Repeat, Rules, Versions};
use super::{Pass, is_written};
use crate::compare::{Difference, Tolerance};
use crate::player::PlayError;
use clreplay_format::{Access, Action, Call, CallIndex, ObjectId, Place, Ranges, Snapshot, Transfer};
use std::borrow::Cow;

/// A snapshot's bytes, and what the device holds in their place.
pub(super) struct Output<'s> {
    pub snapshot: &'s Snapshot,
    expected: Vec<u8>,
    pub as_read: Vec<u8>,
    /// The same with pointers to freed memory made as recorded, if that changes anything.
    mended: Option<Vec<u8>>,
}

impl Pass<'_> {
    pub(super) fn output<'s>(&mut self, snapshot: &'s Snapshot) -> Result<Output<'s>, PlayError> {
        let (expected, as_read) = (self.player.trace.read(&snapshot.data)?, self.actual(snapshot)?);
        let mended = match self.player.fix_stale_pointers(snapshot.object, snapshot.offset, &expected, &as_read) {
            Cow::Owned(mended) => Some(mended),
            Cow::Borrowed(_) => None,
        };
        Ok(Output { snapshot, expected, as_read, mended })
    }

    /// Those that are `wrong`, unless the app can have changed them. Where atomic functions may have reordered lists,
    /// the others are needed too, since the records of several lists may belong together.
    pub(super) fn outputs_to_compare<'s>(
        &mut self,
        call: &Call,
        all: &[&'s Snapshot],
        wrong: &[&'s Snapshot],
    ) -> Result<Vec<Output<'s>>, PlayError> {
        if wrong.is_empty() {
            return Ok(Vec::new());
        }
        let types = self.player.state.kernel_of(call).and_then(|kernel| self.player.kernel_cache.of(kernel));
        let has_atomics = types.is_some_and(|types| types.behaviour.as_ref().is_some_and(|it| it.atomics));
        let mut outputs = Vec::new();
        for snapshot in if has_atomics { all } else { wrong } {
            let is_idle = call.snapshots().all(|it| it.object != snapshot.object || !it.moment.is_input());
            if !(self.isolates && is_idle && self.changes_unseen(snapshot.object)) {
                outputs.push(self.output(snapshot)?);
            }
        }
        Ok(outputs)
    }

    /// The differences in what a command left, each with its owner.
    pub(super) fn compare_outputs(
        &mut self,
        call: &Call,
        outputs: &[Output],
        accesses: &[Access],
    ) -> Vec<(ObjectId, Difference)> {
        let (user, isolates) = (self.player.settings.tolerance, self.isolates);
        let moves_bytes =
            matches!(call.function.action, Action::Transfer(Transfer { from, .. }) if from != Place::Pattern);
        let mut parts = Vec::new();
        for output in outputs {
            // Pointers can lead a launch to any allocation.
            let is_pointed_at = self.is_allocation(output.snapshot.object);
            let computed = |by| !isolates || (!moves_bytes && (by == call.index || is_pointed_at));
            let tolerance = |by| if computed(by) { user } else { Tolerance::EXACT };
            parts.extend(self.parts_by_argument(call, output, accesses, &tolerance));
        }
        let repeat = if isolates { Repeat::Alone } else { Repeat::Never("the app reads the values without a call") };
        self.compare_parts(call, parts, repeat)
    }

    pub(super) fn parts_by_argument<'o>(
        &mut self,
        call: &Call,
        output: &'o Output,
        accesses: &[Access],
        tolerance: &dyn Fn(CallIndex) -> Tolerance,
    ) -> Vec<Part<'o>> {
        let (snapshot, owner) = (output.snapshot, output.snapshot.object);
        let actual = output.mended.as_ref().unwrap_or(&output.as_read);
        let versions = Versions { owner, start: snapshot.offset, expected: &output.expected, actual };
        let mut ignored = self.unconfirmed(owner, snapshot.range());
        let inputs = call.snapshots().filter(|it| it.moment.is_input() && it.object == owner);
        inputs.for_each(|input| ignored.remove(input.range()));
        let mut named: Vec<_> = accesses.iter().filter(|access| access.owner == owner).collect();
        // Bytes that two arguments share are shown under one that is written.
        named.sort_by_cached_key(|access| !is_written(call, access, &mut self.player));
        let (mut parts, mut rest) = (Vec::new(), Ranges::from(snapshot.range()));
        for (object, arg) in named.iter().map(|access| (access.object, access.arg)).chain([(owner, None)]) {
            let Some(object) = self.player.state.memory(object) else { continue };
            let rules = Rules { object, arg, tolerance, ignored: &ignored };
            parts.extend(self.parts(versions, rest.within(object.range.clone()).collect(), &rules));
            rest.remove(object.range.clone());
        }
        parts
    }
}
