//! Turns what `check` finds into causes.

use super::{Error, Explanation, Selection};
use clreplay_format::Trace;
use clreplay_replay::{Runner, Suspect};

/// Adds the causes, and gives the launches that experiments should look into for them.
pub(super) fn blame(_: &Trace, _: &Runner, _: Selection, _: &mut Explanation) -> Result<Vec<Suspect>, Error> {
    Ok(Vec::new())
}
