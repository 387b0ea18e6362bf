//! The systems whose programs a test can run.

/// Says which `clreplay` a lab runs, and how it starts a program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum System {
    Linux,
    Windows,
}
