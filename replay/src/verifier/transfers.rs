//! Compares the bytes that a transfer moves between the app and the device.

use super::values::{ComparedBytes, RerunMethod, compare_parts};
use crate::pass::{Pass, steps::HostRead};
use crate::player::PlayError;
use clreplay_compare::Difference;
use clreplay_format::{Access, Call, Ranges};
use clreplay_model::reasons::Unplayable;

/// The bytes of one transfer, laid out as they lie in their owner.
#[derive(Clone, Copy)]
pub(super) struct ComparedTransfer<'a> {
    pub call: &'a Call,
    pub access: &'a Access,
    pub bytes: ComparedBytes<'a>,
    pub method: RerunMethod<'a>,
}

impl<'a> ComparedTransfer<'a> {
    /// The same transfer, with the bytes of another run.
    pub fn with_actual(self, actual: &'a [u8]) -> Self {
        Self { bytes: ComparedBytes { actual, ..self.bytes }, ..self }
    }

    pub fn differences(&self, pass: &mut Pass, ignored: &Ranges) -> Vec<Difference> {
        let ComparedBytes { owner, start, expected, actual, .. } = self.bytes;
        let actual = &pass.player.fix_stale_pointers(owner, start, expected, actual);
        let Some(object) = pass.state().memory(self.access.object) else { return Vec::new() };
        let parts = self.with_actual(actual).bytes.parts(pass, self.access.layout.span().into(), ignored, object, None);
        compare_parts(pass, self.call, parts, self.method).into_iter().map(|(_, difference)| difference).collect()
    }
}

/// Counts a read as verified, and tells whether it has the recorded bits.
pub(super) fn is_exact(pass: &Pass, read: &HostRead) -> Result<bool, PlayError> {
    if read.recorded.len() != read.bytes.len() as u64 {
        return Err(Unplayable::DataSizeMismatch.into());
    }
    pass.count_verified();
    Ok(pass.trace.matches(read.recorded, 0, &read.bytes)?)
}
