//! The code of this crate that is specific to Linux.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use tempfile::{Builder, TempDir};

/// A temporary folder that no other user can open.
pub fn private_folder(prefix: &str) -> std::io::Result<TempDir> {
    Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir()
}
