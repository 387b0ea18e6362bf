//! The limits that keep a hostile source from exhausting time, memory or the stack.

/// Levels of includes, conditionals, macro arguments, brackets or calls.
pub(crate) const NESTING: usize = 200;
/// Bytes of source in one build, counting a file each time that it is entered.
pub(crate) const TEXT: usize = 64 << 20;
/// Paths tried for the includes of one build.
pub(crate) const LOOKUPS: usize = 1 << 17;
/// Tokens that one build may copy while it expands macros, or that the analysis of one kernel may visit.
pub(crate) const STEPS: usize = 1 << 24;
/// Distinct types in one program. Further ones are unknown.
pub(crate) const TYPES: usize = 1 << 16;

/// The limit that a source exceeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Includes, conditionals or macro calls nest too deeply.
    #[error("the source nests includes, conditionals or macro calls more than {NESTING} deep")]
    Nesting,
    /// There is too much text.
    #[error("the source and its includes exceed {} MiB", TEXT >> 20)]
    Text,
    /// There are too many includes.
    #[error("the source's includes need more than {LOOKUPS} file look-ups")]
    Lookups,
    /// Macros expand too far.
    #[error("the source's macros expand to more than {STEPS} tokens")]
    Expansion,
}

pub(crate) type Limited<T = ()> = Result<T, Error>;

/// How much of one limit is used, and the error for going past it. Once past, it stays so.
#[derive(Clone, Debug)]
pub(crate) struct Budget<E = Error> {
    spent: usize,
    limit: usize,
    exceeded: E,
}

impl<E: Copy> Budget<E> {
    pub fn new(limit: usize, exceeded: E) -> Self {
        Self { spent: 0, limit, exceeded }
    }

    pub fn spend(&mut self, amount: usize) -> Result<(), E> {
        self.spent = self.spent.saturating_add(amount);
        if self.spent <= self.limit { Ok(()) } else { Err(self.exceeded) }
    }
}
