//! Chooses how a pass treats statuses and memory, from its job's mode. Nothing else looks at the mode.

use crate::Mode;
use crate::observer::{MemoryObserver, Observer, ReadCollector};
use crate::pass::statuses::{ExpectRecordedErrors, ReportRecordedErrors};
use crate::pass::{Pass, steps};
use crate::suppress::Suppressions;
use crate::verifier::{EndToEndVerifier, PerCommandVerifier, SampleVerifier};
use clreplay_format::Damage;

/// Runs a pass to its end. `exact_reads` is for a [`ReadCollector`].
pub(crate) fn run(mut pass: Pass, exact_reads: u64) -> Result<(), Damage> {
    let is_sampled = clreplay_model::samples::is_sampled(pass.trace);
    match pass.job.mode {
        Mode::Free if is_sampled => steps::run(pass, ExpectRecordedErrors, SampleVerifier::default()),
        Mode::Judge if is_sampled => steps::run(pass, ReportRecordedErrors, SampleVerifier::default()),
        Mode::Free => steps::run(pass, ExpectRecordedErrors, EndToEndVerifier::default()),
        Mode::Judge if pass.is_full => steps::run(pass, ReportRecordedErrors, PerCommandVerifier::default()),
        Mode::Judge => steps::run(pass, ReportRecordedErrors, EndToEndVerifier::default()),
        Mode::Observe => {
            // A new recording needs every call that goes wrong.
            pass.suppressions = Suppressions::default();
            steps::run(pass, Observer, MemoryObserver::default())
        }
        Mode::ReadBack => {
            pass.reports_from = None;
            steps::run(pass, ExpectRecordedErrors, ReadCollector { exact_reads })
        }
    }
}
