//! The shim's file on the system that it is built for.

mod symbol_versions;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The library that cargo has built in this folder, and the bytes to carry for it.
pub fn finished_shim(folder: &Path) -> io::Result<(PathBuf, Vec<u8>)> {
    let is_windows = env::var_os("CARGO_CFG_WINDOWS").is_some();
    let file = folder.join(if is_windows { "clreplay_shim.dll" } else { "libclreplay_shim.so" });
    let mut bytes = fs::read(&file)?;
    if !is_windows {
        symbol_versions::drop_newer(&mut bytes);
    }
    Ok((file, bytes))
}
