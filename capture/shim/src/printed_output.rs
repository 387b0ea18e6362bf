//! Holds what drivers print, for the launch that it belongs to.

use std::sync::Mutex;

/// What drivers have printed in this process.
pub struct DriverOutput {
    /// The number of unfinished launches that can print.
    pub launches: usize,
    /// The output of the only one of them. `None` once it is in doubt.
    pub text: Option<Vec<u8>>,
    /// Whether a driver has printed while there was none, so that it may print later than it should.
    pub came_late: bool,
    /// The devices whose output has been seen.
    pub proven: Vec<u64>,
}

/// The lock is never held across a call to the driver.
pub static OUTPUT: Mutex<DriverOutput> =
    Mutex::new(DriverOutput { launches: 0, text: None, came_late: false, proven: Vec::new() });
