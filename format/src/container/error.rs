//! What can be wrong with a trace file.

use super::FORMAT_VERSION;
use crate::CallIndex;
use std::{fmt, io};

/// Why a file cannot be read as a trace at all.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The operating system gave an error.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It ends within the bytes that begin every trace.
    #[error("it is empty or cut short at byte {0}, before anything was recorded; copy or capture it again")]
    Empty(u64),
    /// It does not begin as a trace does.
    #[error("it is not a trace, or its first bytes are damaged; make one with `clreplay capture -- APP`")]
    NotATrace,
    /// Its line endings were converted.
    #[error("it was copied as text, which changed its line endings; copy it again in binary mode, or zipped")]
    Mangled,
    /// It is packed in a way that is not read.
    #[error("it is packed with {0}; unpack it first (only gzip and zip files can be read directly)")]
    Packed(&'static str),
    /// It is a gzip or zip file that yields no trace.
    #[error("it is a {kind} file, but {problem}")]
    Archive {
        /// `gzip` or `zip`.
        kind: &'static str,
        /// What is wrong, with the next step.
        problem: String,
    },
    /// A later version wrote it, with something that this one cannot skip.
    #[error("it needs format version {0}, and this clreplay reads version {FORMAT_VERSION}; install a newer clreplay")]
    Newer(u16),
    /// Its version is unknown, and its first checksum is wrong.
    #[error("its first bytes are damaged, or it needs format version {0} and so a newer clreplay")]
    NewerOrDamaged(u16),
}

/// What is wrong at one place in a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The file ends before the recorder closed it.
    Cut,
    /// Bytes differ from those that were written.
    Checksum,
    /// The bytes are as they were written, but break the format in this way.
    Malformed(&'static str),
    /// This is past one of the limits that docs/format.md states.
    Limit(&'static str),
    /// A record or frame that may not be skipped is of a kind that this version does not know.
    Unknown,
    /// The system failed to give the bytes, or the memory for them.
    Unreadable(io::ErrorKind),
    /// Every record is there, but the index that follows them is missing or damaged.
    Index,
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.kind())
    }
}

/// The place from which a trace cannot be read. What lies before it is as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    /// Where in the file the frame begins.
    pub offset: u64,
    /// The first call that is entered after that place.
    pub call: CallIndex,
    /// What is wrong there.
    pub flaw: Flaw,
}

impl Damage {
    /// Whether anything that was recorded is lost.
    pub fn loses_records(&self) -> bool {
        self.flaw != Flaw::Index
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = format_args!("at byte {}, before call {}", self.offset, self.call);
        match self.flaw {
            Flaw::Cut => write!(f, "the trace is cut short {place}: capturing or copying it did not finish"),
            Flaw::Checksum => write!(f, "the trace is damaged {place}: a checksum does not match"),
            Flaw::Malformed(how) => write!(f, "the trace is damaged {place}: {how}"),
            Flaw::Limit(what) => write!(f, "the trace cannot be read {place}: it exceeds clreplay's limit on {what}"),
            Flaw::Unknown => write!(f, "the trace is damaged {place}: a record or frame is of an unknown kind"),
            Flaw::Unreadable(kind) => write!(f, "the trace cannot be read {place}: {kind}"),
            Flaw::Index => write!(f, "the trace's index is damaged at byte {}, but no record is lost", self.offset),
        }
    }
}

impl std::error::Error for Damage {}

impl From<Damage> for io::Error {
    fn from(damage: Damage) -> Self {
        Self::new(io::ErrorKind::InvalidData, damage)
    }
}
