//! Puts the shim where the app's processes can load it, in a folder of its own that holds no data of the capture's.
//!
//! The path becomes the name of an import, so it must be ASCII and short, which the user's temporary folder may not be.

use super::terminated;
use clreplay_channel::ShimConfig;
use clreplay_sandbox::{SHIM, path_from};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use windows_sys::Win32::Foundation::{FreeLibrary, MAX_PATH};
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_READ, GetShortPathNameW};
use windows_sys::Win32::System::LibraryLoader::{DONT_RESOLVE_DLL_REFERENCES, LoadLibraryExW};

const SHIM_BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim"));
const FOLDER_START: &str = "clreplay-shim-";
/// A process may have been started with the shim, and not have loaded it yet.
const KEEP_ABANDONED: Duration = Duration::from_secs(3600);

pub struct ShimFile {
    pub path: String,
    folder: PathBuf,
    /// While it is open, nobody can change or delete the file.
    held: Option<File>,
    /// Whether processes may still try to load it after the capture.
    pub has_users: bool,
}

impl ShimFile {
    pub fn create(config: &ShimConfig) -> io::Result<Self> {
        let temporary = std::path::absolute(std::env::temp_dir())?;
        let mut outcome = Self::create_in(&temporary, config);
        let for_all_users = ["ProgramData", "PUBLIC"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
        for place in short_name(&temporary).into_iter().chain(for_all_users) {
            outcome = outcome.or_else(|first| Self::create_in(&place, config).map_err(|_| first));
        }
        outcome
    }

    fn create_in(place: &Path, config: &ShimConfig) -> io::Result<Self> {
        let folder = place.join(format!("{FOLDER_START}{:016x}", fastrand::u64(..)));
        let path = folder.join(SHIM).to_string_lossy().into_owned();
        // A semicolon would split its entry in `OPENCL_LAYERS`.
        if !path.is_ascii() || path.contains(';') || path.len() >= MAX_PATH as usize {
            return Err(io::Error::new(ErrorKind::InvalidFilename, "set TMP to a folder with a short path in ASCII"));
        }
        remove_abandoned(place);
        fs::create_dir(&folder)?;
        // From here on, dropping this removes the folder.
        let mut shim = Self { path, folder, held: None, has_users: false };
        let mut file = File::create_new(&shim.path)?;
        file.write_all(SHIM_BYTES).and_then(|()| config.append(&file))?;
        drop(file);
        shim.held = Some(File::options().read(true).share_mode(FILE_SHARE_READ).open(&shim.path)?);
        check_loading(&shim.path).map(|()| shim)
    }
}

impl Drop for ShimFile {
    fn drop(&mut self) {
        self.held = None;
        if !self.has_users {
            remove(&self.folder);
        }
    }
}

fn short_name(folder: &Path) -> Option<PathBuf> {
    // SAFETY: the path is terminated, and the call writes no more than the room that it is given.
    path_from(|short, room| unsafe { GetShortPathNameW(terminated(folder).as_ptr(), short, room) }).map(PathBuf::from)
}

/// A policy such as AppLocker may forbid DLLs in this folder, and the app would then not start.
fn check_loading(shim: &str) -> io::Result<()> {
    // SAFETY: the path is terminated. With this flag no code of the DLL's runs.
    unsafe {
        let module = LoadLibraryExW(terminated(shim).as_ptr(), std::ptr::null_mut(), DONT_RESOLVE_DLL_REFERENCES);
        if module.is_null() {
            return Err(io::Error::other(format!("Windows refuses to load {shim}: {}", io::Error::last_os_error())));
        }
        FreeLibrary(module);
    }
    Ok(())
}

/// Windows refuses while a recorder holds the file, or a process has loaded it.
fn remove(folder: &Path) {
    _ = fs::remove_file(folder.join(SHIM));
    _ = fs::remove_dir(folder);
}

/// Removes the folders of captures that were killed, or whose processes outlived them.
fn remove_abandoned(place: &Path) {
    let is_old = |entry: &fs::DirEntry| Some(entry.metadata().ok()?.modified().ok()?.elapsed().ok()? > KEEP_ABANDONED);
    for entry in fs::read_dir(place).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(FOLDER_START.as_bytes()) && is_old(&entry) == Some(true) {
            remove(&entry.path());
        }
    }
}
