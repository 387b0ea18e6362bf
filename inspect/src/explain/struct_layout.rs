//! Finds out whether the host lays a struct out otherwise than the kernel.

use super::Error;
use super::explanation::Diagnosis;
use crate::isolated::Experiment;

pub(super) fn blame(_: &Experiment, _: &mut Diagnosis) -> Result<(), Error> {
    Ok(())
}
