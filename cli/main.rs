//! The `clreplay` command.

fn main() {}
