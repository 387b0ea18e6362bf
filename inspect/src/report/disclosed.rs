//! What a report tells its reader of the app and the machines.

use serde::Serialize;

/// One thing that a report or its bundle discloses.
#[derive(Clone, Debug, Serialize)]
pub struct Disclosed {
    /// Its kind.
    pub what: &'static str,
    /// What it is.
    pub detail: String,
}
