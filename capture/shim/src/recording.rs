//! How much is recorded of one call.

use crate::connection;

/// How much is recorded of a call, which is decided as it is entered.
#[derive(Clone, Copy, PartialEq)]
pub enum Recording {
    /// It is outside the window. Only what it does to objects matters, and none of its bytes.
    Objects,
    /// The bytes that it transfers between host and device. The shim adds no wait.
    Host,
    /// Also the memory before and after it.
    Full,
}

impl Recording {
    /// What the user asked for, within the window.
    #[inline]
    pub fn of_capture() -> Self {
        if connection::settings().full { Self::Full } else { Self::Host }
    }
}
