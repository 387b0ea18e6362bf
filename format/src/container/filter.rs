//! Reversible rearrangements of a block that help it to compress.

use super::error::Flaw;

/// How a block is rearranged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Filter(pub [u8; 2]);

impl Filter {
    /// Rearranges a block in the way that suits it.
    pub fn apply(_block: &mut [u8]) -> Self {
        Self::default()
    }

    /// Gives a block its own bytes back.
    pub fn undo(self, _block: &mut [u8]) -> Result<(), Flaw> {
        if self == Self::default() { Ok(()) } else { Err(Flaw::Unknown) }
    }
}
