//! Plays a transfer to or from a wider image by moving its bytes on the host. A marker takes its place in its queue.

use crate::player::{PlayOutcome, Player, ReadBack, Result};
use clreplay_format::functions as f;
use clreplay_format::{Access, Action, Call, Key, Place};
use clreplay_model::reasons::Unplayable;
use std::ops::Range;

impl Player<'_> {
    pub(super) fn transfer_on_host(&mut self, call: &Call) -> Result<PlayOutcome> {
        // The device would judge the arguments by the wide format, so its answer would mean nothing.
        if !call.succeeded() {
            return Ok(PlayOutcome::Skipped);
        }
        self.play(&call.with_function(&f::clEnqueueMarkerWithWaitList), true)?;
        let (from, to) = match call.function.action {
            Action::Transfer(transfer) => (transfer.from, transfer.to),
            _ => (Place::Mapped, Place::Mapped),
        };
        match (&self.state.accesses(call)[..], from, to) {
            ([source, target], ..) => {
                let bytes = self.read_rows(source)?;
                self.write_rows(target, &bytes)?;
            }
            ([target], Place::Pattern, _) => self.write_rows(target, &self.filled(call, target)?)?,
            ([target], Place::HostPixels(..) | Place::Mapped, _) => {
                if let Some(upload) = call.upload().filter(|_| target.writes) {
                    self.write_rows(target, &self.trace.read(upload)?)?;
                }
            }
            ([source], _, Place::HostPixels(..) | Place::Mapped) => {
                return Ok(PlayOutcome::Read(ReadBack::of_packed(*source, self.read_rows(source)?)?));
            }
            _ => return Err(Unplayable::OutOfBounds.into()),
        }
        Ok(PlayOutcome::Accepted)
    }

    /// The bytes that a fill leaves.
    fn filled(&self, fill: &Call, target: &Access) -> Result<Vec<u8>, Unplayable> {
        let format = &self.wider_image(target.object).ok_or(Unplayable::WrongKind)?.conversion.narrow;
        let colour: [[u8; 4]; 4] =
            fill.get(Key::fill_color).bytes().as_chunks().0.try_into().map_err(|_| Unplayable::MissingArgument)?;
        let pixel = format.pixel(colour.map(u32::from_le_bytes)).to_le_bytes();
        Ok(pixel[..format.size].repeat(target.layout.size() as usize / format.size))
    }

    fn movable_range(&self, access: &Access) -> Result<Range<u64>, Unplayable> {
        Ok(self.state.memory(access.owner).ok_or(Unplayable::DeadObject)?.movable_range(access.layout.span()))
    }

    /// The bytes of an access, from their owner, with the rows packed.
    pub(super) fn read_rows(&mut self, access: &Access) -> Result<Vec<u8>> {
        let (range, mut bytes) = (self.movable_range(access)?, Vec::new());
        self.read_raw(access.owner, range.clone(), &mut bytes)?;
        Ok(access.layout.gather(&bytes, range.start).ok_or(Unplayable::OutOfBounds)?.into_owned())
    }

    /// The reverse of [`Self::read_rows`].
    pub(super) fn write_rows(&mut self, access: &Access, rows: &[u8]) -> Result<()> {
        let (range, span, mut bytes) = (self.movable_range(access)?, access.layout.span(), Vec::new());
        if rows.len() as u64 != access.layout.size() || span.start < range.start || span.end > range.end {
            return Err(Unplayable::DataSizeMismatch.into());
        }
        if access.layout.is_packed() && range == span {
            return self.write_raw(access.owner, range.start, rows);
        }
        self.read_raw(access.owner, range.clone(), &mut bytes)?;
        for (at, row) in access.layout.rows_in_slice(range.start) {
            bytes[row.clone()].copy_from_slice(&rows[at as usize..][..row.len()]);
        }
        self.write_raw(access.owner, range.start, &bytes)
    }
}
