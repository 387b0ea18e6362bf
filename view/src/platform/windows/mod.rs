//! The code of this crate that is specific to Windows.

use tempfile::TempDir;

/// A temporary folder that no other user can open. Each user has a temporary folder of their own.
pub fn private_folder(prefix: &str) -> std::io::Result<TempDir> {
    TempDir::with_prefix(prefix)
}
