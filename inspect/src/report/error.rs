//! Why a report could not be made.

use clreplay_format::Damage;

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The trace cannot be run.
    #[error(transparent)]
    Run(#[from] crate::run::Error),
    /// The trace cannot be read.
    #[error(transparent)]
    Damage(#[from] Damage),
    /// The C program cannot be written.
    #[error(transparent)]
    Export(#[from] crate::export::Error),
    /// A file cannot be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
    /// The bundle cannot be packed.
    #[error(transparent)]
    Zip(#[from] zip::result::ZipError),
    /// A template is at fault.
    #[error(transparent)]
    Template(#[from] minijinja::Error),
    /// The redacted trace does not fail as the original does.
    #[error(
        "the trace goes wrong in another way without its paths, names and comments, so nothing was written; \
         write the report without --redact, and read it before you send it"
    )]
    LostByRedacting,
    /// A name is left in a file of a redacted report.
    #[error("{0} would hold the name of a user, a home folder or a host, so nothing was written")]
    WouldDisclose(String),
}

impl Error {
    pub(super) fn is_interruption(&self) -> bool {
        matches!(self, Self::Run(crate::run::Error::Replay(clreplay_replay::Error::Interrupted)))
    }
}
