//! Takes the shim into the processes and sandboxes that an app's command makes, or tells why it cannot follow.
//!
//! The recorder applies this to the command that it starts, and the shim to every program that starts beneath it. So a
//! sandbox is entered in the same way whether the user names it or a wrapper script does.

mod platform;

pub use platform::*;
