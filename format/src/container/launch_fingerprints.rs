//! The fingerprints of what launches between samples left. They have frames of their own, which other readers skip.

use super::codec;
use super::frame::{Header, PendingFrame, kind};
use super::trace::Trace;
use crate::{CallIndex, ObjectId};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// How many go into one frame.
pub(super) const PER_FRAME: usize = 4096;

/// The fingerprint of some bytes just after a launch, as the recorded device computed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchFingerprint {
    /// The launch.
    pub call: CallIndex,
    /// The object that owns the bytes.
    pub object: ObjectId,
    /// Where they lie in it.
    pub range: Range<u64>,
    /// The fingerprint.
    pub value: u64,
}

pub(super) fn to_frame(fingerprints: &[LaunchFingerprint]) -> PendingFrame {
    let mut body = Vec::new();
    codec::put(&mut body, &fingerprints);
    PendingFrame { header: Header::new(kind::FINGERPRINTS, 0, 0), directory: Vec::new(), body }
}

impl Trace {
    /// Those that it holds for these calls. A frame that cannot be read gives none.
    pub fn launch_fingerprints(&self, calls: Range<CallIndex>) -> impl Iterator<Item = LaunchFingerprint> {
        let frames = self.index.frames.iter().filter(|frame| frame.header.kind == kind::FINGERPRINTS);
        let lists = frames.filter_map(|frame| codec::take::<Vec<_>>(&mut &*self.mapped.body(frame).ok()?).ok());
        lists.flatten().filter(move |fingerprint: &LaunchFingerprint| calls.contains(&fingerprint.call))
    }
}
