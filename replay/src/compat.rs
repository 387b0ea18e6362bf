//! The released names that the rest of the crate no longer uses.

pub(crate) mod compare {
    #[allow(deprecated)]
    pub use clreplay_compare::Rule;

    /// What memory holds, and how it was computed.
    #[deprecated = "renamed to `BufferType`"]
    pub type Subject = clreplay_compare::BufferType;
}
