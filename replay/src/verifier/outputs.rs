//! Compares the snapshots of a command with what the device holds, argument by argument.

use super::values::{ComparedBytes, Differences, TypedPart};
use crate::executor::PlayResult;
use crate::pass::{Pass, steps::HostRead};
use crate::{Event, Finding};
use clreplay_compare::Tolerance;
use clreplay_format::{Access, Call, Key, Ranges, Snapshot, Value};
use clreplay_model::reasons::{Failure, Unplayable, Unverified};
use std::borrow::Cow;

/// A snapshot's bytes, and what the device holds in their place.
pub(super) struct SnapshotBytes<'s> {
    pub snapshot: &'s Snapshot,
    expected: Vec<u8>,
    pub as_read: Vec<u8>,
    /// The same with pointers to freed memory made as recorded, if that changes anything.
    fixed: Option<Vec<u8>>,
}

impl<'s> SnapshotBytes<'s> {
    pub fn read(pass: &mut Pass, snapshot: &'s Snapshot) -> PlayResult<Self> {
        let (expected, as_read) = (pass.trace.read(&snapshot.data)?, pass.read(snapshot.object, snapshot.range())?);
        let fixed = pass.player.fix_stale_pointers(snapshot.object, snapshot.offset, &expected, &as_read);
        let fixed = if let Cow::Owned(fixed) = fixed { Some(fixed) } else { None };
        Ok(Self { snapshot, expected, as_read, fixed })
    }

    /// Cuts them by the arguments through which the command accesses them.
    pub fn parts(&self, pass: &mut Pass, call: &Call, accesses: &[Access], tolerance: Tolerance) -> Vec<TypedPart<'_>> {
        let (snapshot, owner) = (self.snapshot, self.snapshot.object);
        let actual = self.fixed.as_ref().unwrap_or(&self.as_read);
        let bytes = ComparedBytes { owner, start: snapshot.offset, expected: &self.expected, actual, tolerance };
        let mut ignored = pass.unconfirmed(owner, snapshot.range());
        let inputs = call.snapshots().filter(|it| it.moment.is_input() && it.object == owner);
        inputs.for_each(|input| ignored.remove(input.range()));
        let mut named: Vec<_> = accesses.iter().filter(|access| access.owner == owner).collect();
        // Bytes that two arguments share are shown under one that is written.
        named.sort_by_cached_key(|access| !pass.may_write(call, access));
        let (mut parts, mut rest) = (Vec::new(), Ranges::from(snapshot.range()));
        for (object, arg) in named.iter().map(|access| (access.object, access.arg)).chain([(owner, None)]) {
            let Some(object) = pass.state().memory(object) else { continue };
            let own = bytes.parts(pass, rest.within(object.range.clone()).collect(), &ignored, object);
            parts.extend(own.into_iter().map(|part| TypedPart { arg, ..part }));
            rest.remove(object.range.clone());
        }
        parts
    }
}

/// The outputs whose bits the device does not hold.
pub(super) fn mismatched<'s>(pass: &mut Pass, outputs: &[&'s Snapshot]) -> PlayResult<Vec<&'s Snapshot>> {
    outputs.iter().filter_map(|it| pass.matches(it).map(|matches| (!matches).then_some(*it)).transpose()).collect()
}

/// Whether one mismatched output needs all of them compared. Atomic functions may have reordered lists, and the records
/// of several lists may belong together.
pub(super) fn has_atomics(pass: &mut Pass, call: &Call) -> bool {
    pass.kernel_types(call).is_some_and(|types| types.behaviour.as_ref().is_some_and(|it| it.atomics))
}

/// The finding for the differences in a command's outputs, if there is one to report.
pub(super) fn finding(pass: &mut Pass, call: &Call, found: Differences) -> Option<Finding> {
    if found.is_empty() || !pass.is_reporting() {
        return None;
    }
    if pass.misses_work() && pass.player.keeps_state(call) {
        pass.note(Event::Lacking, Unverified::EarlierLaunchesMissing(call.kernel.clone().unwrap_or_default()));
        return None;
    }
    let is_stray = call.is_launch() && found.iter().any(|(owner, it)| it.arg.is_none() && !pass.is_allocation(*owner));
    let mut finding = Finding::differs(call, found.into_iter().map(|(_, difference)| difference).collect());
    finding.differences.sort_by_key(|difference| difference.arg.unwrap_or(u32::MAX));
    let types = pass.kernel_types(call);
    let needs_group_size = types.is_some_and(|it| it.behaviour.as_ref().is_some_and(|it| it.depends_on_group_size));
    let lacks_group_size = call.function.takes(Key::local_work_size) && *call.get(Key::local_work_size) == Value::Null;
    Some(match (is_stray, needs_group_size && lacks_group_size) {
        (true, _) => finding.with_reason(Failure::OutsideArguments),
        (_, true) => finding.with_reason(Failure::GroupSizeUnspecified),
        _ => finding,
    })
}

/// Tells the parent of the first command that has bytes to compare. A `same` that rests on statuses alone says so.
pub(super) fn note_coverage(pass: &mut Pass, call: &Call, outputs: &[&Snapshot], read: Option<&HostRead>) {
    if pass.has_compared_memory || !pass.is_reporting() {
        return;
    }
    let has_written_bytes = |HostRead { access: Access { owner, layout, .. }, bytes, .. }: &HostRead| {
        // In a `host` trace, a launch's writes show only as bytes other than the fill.
        layout.pack(&pass.unconfirmed(*owner, layout.span())).size() < layout.size()
            || (!pass.is_full && bytes.iter().any(|byte| *byte != pass.job.fill))
    };
    if (!call.is_overlapped() && outputs.iter().any(|it| !it.range().is_empty())) || read.is_some_and(has_written_bytes)
    {
        pass.has_compared_memory = true;
        pass.sink.send(Event::ComparedMemory);
    }
}

/// Counts a read as verified, and tells whether it has the recorded bits.
pub(super) fn is_exact(pass: &Pass, read: &HostRead) -> PlayResult<bool> {
    if read.recorded.len() != read.bytes.len() as u64 {
        return Err(Unplayable::DataSizeMismatch.into());
    }
    pass.count_verified();
    Ok(pass.trace.matches(read.recorded, 0, &read.bytes)?)
}
