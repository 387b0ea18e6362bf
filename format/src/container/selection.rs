//! Which part of an app's run a trace holds. It is a frame of its own, which readers that do not know it skip.

use super::codec;
use super::frame::{Frame, Header, MappedFile, PendingFrame, kind};
use serde::{Deserialize, Serialize};

/// Which part of an app's run a trace holds. The default is all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Selection {
    /// Whether some launches have snapshots, in a trace whose origin says [`Contents::Host`](crate::Contents::Host).
    pub is_sampled: bool,
    /// If it is a window of the run: how many launches the app had made before the trace's first.
    pub first_launch: Option<u64>,
}

impl Selection {
    pub(super) fn to_frame(self) -> PendingFrame {
        let mut body = Vec::new();
        codec::put(&mut body, &self);
        PendingFrame { header: Header::new(kind::SELECTION, 0, 0), directory: Vec::new(), body }
    }

    /// What the last such frame says.
    pub(super) fn read(mapped: &MappedFile, frames: &[Frame]) -> Self {
        let frame = frames.iter().rfind(|frame| frame.header.kind == kind::SELECTION);
        frame.and_then(|frame| codec::take(&mut &*mapped.body(frame).ok()?).ok()).unwrap_or_default()
    }
}
