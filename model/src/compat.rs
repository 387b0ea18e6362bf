//! The released names that the rest of the crate no longer uses. They were released in `clreplay-replay`.

use crate::Lineage;
use clreplay_format::{Call, ObjectId};

impl Lineage {
    /// Does nothing.
    #[deprecated = "no rule looks at a launch's inputs"]
    pub fn note_upload(&mut self, _call: &Call, _owner: Option<ObjectId>) {}
}
