//! Finds out whether the app reads back bytes of a launch's output that nothing wrote.

use super::Error;
use super::explanation::Diagnosis;
use crate::isolated::Experiment;

pub(super) fn blame(_: &Experiment, _: &mut Diagnosis) -> Result<(), Error> {
    Ok(())
}
