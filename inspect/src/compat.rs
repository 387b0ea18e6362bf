//! The released names that the rest of the crate no longer uses.

pub(crate) mod extract {
    /// A launch or a transfer, with the memory before and after it.
    #[deprecated = "renamed to `CallState`"]
    pub type Scene<'a> = crate::extract::CallState<'a>;

    /// One scalar.
    #[deprecated = "renamed to `ScalarValue`"]
    pub type Entry = crate::extract::ScalarValue;
}

pub(crate) mod explain {
    #[deprecated = "renamed to `Selection`"]
    pub use crate::explain::Selection as Subject;

    /// A cause, with its evidence.
    #[deprecated = "renamed to `FoundCause`"]
    pub type Reason = crate::explain::FoundCause;
}

pub(crate) mod report {
    /// What is known of a trace's failure.
    #[deprecated = "renamed to `FailureAnalysis`"]
    pub type Inquiry<'a> = crate::report::FailureAnalysis<'a>;

    /// Commands that reproduce a finding.
    #[deprecated = "renamed to `ReproCommands`"]
    pub type Recipe = crate::report::ReproCommands;
}

pub(crate) mod describe {
    #[deprecated = "renamed to `Printable`"]
    pub use crate::describe::Printable as Shown;
}

impl<'a> crate::report::FailureAnalysis<'a> {
    /// Takes the first failure that the trace itself shows. `why` says why nothing is run.
    #[deprecated = "use `from_recording`"]
    pub fn without_device(
        trace: &'a clreplay_format::Trace,
        settings: &'a clreplay_replay::Settings,
        why: &str,
    ) -> Result<Self, crate::report::Error> {
        Self::from_recording(trace, settings, &Default::default(), why)
    }
}

pub(crate) mod diff {
    /// One place where two captures differ.
    #[deprecated = "renamed to `Divergence`"]
    pub type Parting = crate::diff::Divergence;
}

pub(crate) mod check {
    /// The released name of [`crate::check::CheckReport`].
    #[deprecated = "renamed to `CheckReport`"]
    pub type Report = crate::check::CheckReport;
}

pub(crate) mod run {
    /// The released name of [`crate::run::RunOutcome`].
    #[deprecated = "renamed to `RunOutcome`"]
    pub type Outcome = crate::run::RunOutcome;
}
