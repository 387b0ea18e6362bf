//! Follows one value through a trace, without a device.

use super::Change;
use clreplay_format::{Call, CallIndex, Damage, Disposition, Moment, ObjectId, Trace};
use clreplay_model::{Cursor, SeekIndex};
use clreplay_replay::compare::Number;
use clreplay_source::Scalar;
use std::ops::Range;

/// Where a value lies.
pub(super) struct Followed {
    pub owner: ObjectId,
    /// From the owner's start.
    pub bytes: Range<u64>,
    pub scalar: Scalar,
}

/// A value's bytes, if the trace holds them.
type Known = Option<Vec<u8>>;

impl Followed {
    /// The changes from the owner's creation up to and including the call `last`, oldest first.
    pub fn changes(&self, trace: &Trace, created: CallIndex, last: CallIndex) -> Result<Vec<Change>, Damage> {
        let mut cursor = SeekIndex::open(trace).seek(created)?;
        let (mut changes, mut current) = (Vec::<Change>::new(), None);
        while let Some(step) = cursor.next().transpose()? {
            let is_last = step.index == last && *cursor.disposition() != Disposition::Restore;
            let Some(call) = cursor.recorded_call().filter(|_| cursor.runs()).cloned() else {
                if is_last { break } else { continue }
            };
            let accesses = cursor.state().accesses(&call);
            let mut own = accesses.iter().filter(|it| it.owner == self.owner && self.overlaps(it.layout.span()));
            let is_command = call.function.enqueues && call.succeeded();
            let (is_used, may_write) = (own.clone().next().is_some(), is_command && own.any(|access| access.writes));
            let creates = call.result() == Some(self.owner);
            if is_used || creates || self.snapshot_moments(&call).next().is_some() {
                let before = self.read(trace, &cursor)?;
                let is_given = self.snapshot_moments(&call).any(|moment| moment == Moment::Given);
                if before.is_some() && before != current && (current.is_some() || is_given) {
                    changes.push(Change { by_command: false, ..self.change(&call, &current, &before) });
                }
                cursor.apply();
                let after = self.read(trace, &cursor)?;
                if (may_write || creates) && (after != before || (after.is_none() && may_write)) {
                    changes.push(self.change(&call, &before, &after));
                } else if before.is_some() && after.is_some() && after != before {
                    // A read shows what the app, or a kernel that overran another buffer, has left.
                    changes.push(Change { by_command: call.is_launch(), ..self.change(&call, &before, &after) });
                } else if let Some(latest) = changes.last_mut().filter(|latest| latest.after.is_none()) {
                    latest.after = self.number(&after);
                }
                current = after;
            }
            if is_last {
                break;
            }
        }
        Ok(changes)
    }

    fn overlaps(&self, range: Range<u64>) -> bool {
        range.start < self.bytes.end && self.bytes.start < range.end
    }

    /// When the call's snapshots of the value were taken.
    fn snapshot_moments(&self, call: &Call) -> impl Iterator<Item = Moment> {
        call.snapshots().filter(|it| it.object == self.owner && self.overlaps(it.range())).map(|it| it.moment)
    }

    fn read(&self, trace: &Trace, cursor: &Cursor) -> Result<Known, Damage> {
        let mut bytes = Vec::new();
        for piece in cursor.checkpoint().bytes.slices(self.owner, self.bytes.clone()) {
            let start = bytes.len();
            bytes.resize(start + (piece.range.end - piece.range.start) as usize, 0);
            piece.read_into(trace, piece.range.start, &mut bytes[start..])?;
        }
        Ok(Some(bytes).filter(|bytes| bytes.len() == self.scalar.size()))
    }

    fn number(&self, known: &Known) -> Option<Number> {
        known.as_ref().map(|bytes| Number::read(self.scalar, bytes))
    }

    fn change(&self, call: &Call, before: &Known, after: &Known) -> Change {
        Change {
            call: call.index,
            function: call.function.name,
            kernel: call.kernel.as_ref().filter(|_| call.is_launch()).map(|name| name.lossy().into()),
            by_command: true,
            before: self.number(before),
            after: self.number(after),
            work_item: None,
            line: None,
            file: None,
            source: None,
        }
    }
}
