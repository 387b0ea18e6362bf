//! What `scripts/package.sh` makes, installed and used outside the checkout. These tests need release builds, so they
//! have a command of their own: `scripts/test-packages.sh`.

mod arm;
mod files;
mod imports;
mod linux;
mod old_glibc;
mod round_trip;
mod wine;
