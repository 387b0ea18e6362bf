//! Keeps the arrays that were opened last, and their summaries.

use super::array::{Array, Place};
use super::statistics::Summary;
use super::values::Pane;
use crate::cache::Cache;

pub struct Caches {
    pub(super) arrays: Cache<Place, Array>,
    pub(super) summaries: Cache<(Place, Pane), Summary>,
}

impl Default for Caches {
    fn default() -> Self {
        Self { arrays: Cache::new(4), summaries: Cache::new(24) }
    }
}
