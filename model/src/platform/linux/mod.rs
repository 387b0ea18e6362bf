//! Advice for Linux.

/// How to get Oclgrind.
pub(crate) const OCLGRIND_ADVICE: &str = "get it with `apt install oclgrind`";

/// The advice for the set-up fault with this code, where the general one does not fit. That was written for Linux.
pub(crate) fn own_advice(_code: &str) -> Option<&'static str> {
    None
}
