//! What the player keeps beside the handle of a wider image.

use super::conversion::Conversion;
use crate::driver::Handle;
use clreplay_format::{MipLevels, ObjectId};
use clreplay_model::reasons::MissingFeature;
use std::cell::RefCell;

pub(in crate::player) struct WiderImage {
    pub(super) conversion: Conversion,
    /// Its levels in the recorded format, with their rows packed.
    pub(super) levels: MipLevels,
    pub(super) context: ObjectId,
    /// Its latest bytes in the recorded format, if the wide one does not hold every bit of them.
    pub(super) latest: RefCell<Vec<u8>>,
    /// The storage of a 1D image buffer.
    pub(super) _buffer: Option<Handle>,
}

impl WiderImage {
    /// Why a call with this image cannot be made after all.
    pub(super) fn missing_format(&self) -> MissingFeature {
        MissingFeature::ImageFormat(self.levels.first())
    }
}
