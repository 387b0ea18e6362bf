//! The experiments that find a kernel's own faults.

pub(super) mod access_checks;
pub(super) mod check_evidence;
pub(super) mod dead_runs;
pub(super) mod earlier_launches;
pub(super) mod fill_patterns;
pub(super) mod first_nan;
pub(super) mod read_back;
pub(super) mod second_build;
pub(super) mod skipped_values;
pub(super) mod skipping_guard;
pub(super) mod undefined_behaviour;
pub(super) mod unset_values;
pub(super) mod unwritten_output;
