//! The user's choices for running a trace.

use clreplay_compare::Tolerance;
use clreplay_format::Text;
use clreplay_model::SourceEdits;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The user's choices, which hold for every run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// How long one call into the driver may take.
    pub timeout: Duration,
    /// How far values may differ.
    pub tolerance: Tolerance,
    /// Sources, includes and headers to replace: each recorded text with the one to build instead.
    pub edits: Vec<(Text, Text)>,
    /// Options to add to every build.
    pub build_options: Text,
    /// Whether to load a binary even where its source is known.
    pub recorded_binaries: bool,
    /// Whether to confine the worker.
    pub sandbox: bool,
}

impl Settings {
    /// The default for [`Self::timeout`], which leaves room for the slowest builds of real apps.
    pub const TIMEOUT_SECONDS: u64 = 300;
}

impl SourceEdits for Settings {
    fn source_edits(&self) -> (&[(Text, Text)], &[u8]) {
        (&self.edits, &self.build_options)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(Self::TIMEOUT_SECONDS),
            tolerance: Tolerance::default(),
            edits: Vec::new(),
            build_options: Text::default(),
            recorded_binaries: false,
            sandbox: true,
        }
    }
}
