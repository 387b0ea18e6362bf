//! Finds the input in which the user presses Enter.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

/// The terminal, so that input which is piped to the app stays the app's. Without one, it is standard input.
pub fn input() -> io::Result<File> {
    let standard = || io::stdin().as_fd().try_clone_to_owned().map(File::from);
    if io::stdin().is_terminal() { standard() } else { File::open("/dev/tty").or_else(|_| standard()) }
}
