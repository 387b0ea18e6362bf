//! Exit statuses, which follow those of the Unix `diff`.

use clreplay_replay::Verdict;

/// A command's exit status. Of several, the highest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit(pub u32);

impl Exit {
    /// Nothing was found, or the file asked for was written.
    pub const CLEAN: Self = Self(0);
    /// There is a finding.
    pub const FINDING: Self = Self(1);
    /// The job could not be done.
    pub const TROUBLE: Self = Self(2);
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Same => Self::CLEAN,
            Verdict::Unsupported | Verdict::Incomplete => Self::TROUBLE,
            _ => Self::FINDING,
        }
    }
}
