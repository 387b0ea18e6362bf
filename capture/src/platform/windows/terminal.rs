//! Finds the input in which the user presses Enter.

use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;

/// The console, so that input which is piped to the app stays the app's. Without one, it is standard input.
pub fn input() -> io::Result<File> {
    File::open("CONIN$").or_else(|_| io::stdin().as_handle().try_clone_to_owned().map(File::from))
}
