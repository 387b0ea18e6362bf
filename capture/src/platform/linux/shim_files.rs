//! Puts the shim where the app's processes can load it, whatever their user and namespaces.
//!
//! That is a folder such as `/tmp/clreplay-1000/5f1c…`. It holds no data of the capture's. Where no folder will do, the
//! shim is a file in memory, which only processes outside any sandbox can open.

use super::empty_library;
use clreplay_sandbox::{LAYER, SHIM, SOCKET, ShimFolder, UNREACHABLE, apptainer_script};
use std::ffi::{CString, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

const SHIM_BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim"));

/// `TMPDIR` is not among them, since it is often closed to other users, or too long a path for a socket.
const PLACES: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// What ld.so may put for `$PLATFORM` in a 64-bit program.
const PLATFORMS: &[&str] = if cfg!(target_arch = "x86_64") { &["x86_64", "haswell", "xeon_phi"] } else { &["aarch64"] };
/// The same in a 32-bit one. The first is a folder, and the others lead to it.
pub const PLATFORMS_32: [&str; 2] = if cfg!(target_arch = "x86_64") { ["i686", "i586"] } else { ["v8l", "v7l"] };

/// A file that keeps the user's folder from being removed. While a process lives whose variables name a path in
/// there, no other user may get to make that path.
const KEEP: &str = "keep";

pub struct ShimFiles {
    /// `None` if the shim is in memory.
    pub folder: Option<ShimFolder>,
    /// The variables that name the shim, each with its entry.
    pub variables: [(&'static str, OsString); 2],
    /// The shim. In a folder it is locked, which tells other captures that the folder is in use.
    file: File,
    /// Whether processes may still try to load it after the capture.
    pub has_users: bool,
}

/// Appends the shim's configuration to its file, given its entry in `OPENCL_LAYERS`.
pub type Trailer<'a> = &'a dyn Fn(&OsString, &File) -> io::Result<()>;

impl ShimFiles {
    pub fn create(trailer: Trailer) -> io::Result<Self> {
        PLACES
            .iter()
            .find_map(|place| Self::in_folder(place.as_ref(), trailer).ok())
            .map_or_else(|| Self::in_memory(trailer), Ok)
    }

    fn in_folder(place: &Path, trailer: Trailer) -> io::Result<Self> {
        let folder = ShimFolder(new_folder(place)?);
        let file = new_file(&folder.0.join(SHIM), &[]).inspect_err(|_| _ = fs::remove_dir(&folder.0))?;
        // From here on, dropping this removes the folder.
        let mut files = Self { variables: folder.variables(), folder: Some(folder.clone()), file, has_users: false };
        files.file.lock()?;
        files.file.write_all(SHIM_BYTES)?;
        trailer(&files.variables[1].1, &files.file)?;
        fill(&folder.0)?;
        Ok(files)
    }

    fn in_memory(trailer: Trailer) -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"clreplay-shim.so".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        let path = Path::new("/proc").join(fs::read_link("/proc/self")?).join(format!("fd/{}", file.as_raw_fd()));
        let variables = ["LD_PRELOAD", "OPENCL_LAYERS"].map(|name| (name, OsString::from(&path)));
        file.write_all(SHIM_BYTES)?;
        trailer(&variables[1].1, &file)?;
        Ok(Self { folder: None, variables, file, has_users: false })
    }

    /// Prepares the folder's removal by a process that outlives the recorder.
    pub fn removal(&self) -> Option<Removal> {
        let folder = &self.folder.as_ref()?.0;
        let entries = [folder.join(PLATFORMS_32[0]), folder.clone()].into_iter().flat_map(|folder| {
            let inside = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
            inside.chain([folder.join(SOCKET), folder])
        });
        let c_string = |path: PathBuf| CString::new(path.as_os_str().as_bytes()).ok();
        Some(Removal { keep: c_string(folder.with_file_name(KEEP))?, paths: entries.filter_map(c_string).collect() })
    }
}

impl Drop for ShimFiles {
    fn drop(&mut self) {
        let Some(ShimFolder(folder)) = &self.folder else { return };
        remove(folder, self.has_users);
        // This fails if it holds another capture's folder, or is to be kept.
        folder.parent().map(fs::remove_dir);
    }
}

/// The paths to remove, in order.
pub struct Removal {
    keep: CString,
    paths: Vec<CString>,
}

impl Removal {
    /// It allocates nothing, so a forked process may do it.
    pub fn run(&self) {
        // SAFETY: the paths are C strings.
        unsafe {
            libc::mknod(self.keep.as_ptr(), libc::S_IFREG | 0o600, 0);
            for path in &self.paths {
                libc::unlink(path.as_ptr());
                libc::rmdir(path.as_ptr());
            }
        }
    }
}

fn remove(folder: &Path, has_users: bool) {
    if has_users {
        _ = File::create(folder.with_file_name(KEEP));
    }
    _ = fs::remove_dir_all(folder);
}

/// Makes a capture's folder, within one that is this user's alone to change.
fn new_folder(place: &Path) -> io::Result<PathBuf> {
    // SAFETY: the call takes nothing.
    let user = unsafe { libc::geteuid() };
    let parent = executable_place(place)?.join(format!("clreplay-{user}"));
    let folder = parent.join(format!("{:016x}", fastrand::u64(..)));
    // Another capture that ends may remove the parent between these steps.
    for _ in 0..3 {
        match make_folder(&parent).and_then(|()| check_owner(&parent, user)).and_then(|()| make_folder(&folder)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            made => return made.map(|()| remove_abandoned(&parent)).map(|()| folder),
        }
    }
    Err(ErrorKind::NotFound.into())
}

fn executable_place(place: &Path) -> io::Result<PathBuf> {
    let folder = File::open(place)?;
    // SAFETY: zeros are valid for the structure, which outlives the call.
    let flags = unsafe {
        let mut system: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(folder.as_raw_fd(), &raw mut system);
        system.f_flag
    };
    if flags & libc::ST_NOEXEC == 0 { fs::canonicalize(place) } else { Err(ErrorKind::PermissionDenied.into()) }
}

/// Makes a folder that anyone may enter and nobody else may list, whatever the umask.
fn make_folder(path: &Path) -> io::Result<()> {
    match fs::DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o711))),
    }
}

fn check_owner(folder: &Path, user: u32) -> io::Result<()> {
    let found = fs::symlink_metadata(folder)?;
    let is_own = found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0;
    if is_own { Ok(()) } else { Err(ErrorKind::PermissionDenied.into()) }
}

/// Removes the folders of captures whose processes were all killed at once.
fn remove_abandoned(parent: &Path) {
    // A new folder's shim is not locked yet.
    let is_old = |shim: &File| Some(shim.metadata().ok()?.modified().ok()?.elapsed().ok()? > Duration::from_secs(60));
    for folder in fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if File::open(folder.join(SHIM)).is_ok_and(|shim| is_old(&shim) == Some(true) && shim.try_lock().is_ok()) {
            remove(&folder, true);
        }
    }
}

fn new_file(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::options().write(true).create_new(true).mode(0o400).open(path)?;
    file.set_permissions(Permissions::from_mode(0o444))?;
    file.write_all(bytes).map(|()| file)
}

/// Adds all that goes with the shim.
fn fill(folder: &Path) -> io::Result<()> {
    symlink(SHIM, folder.join(LAYER))?;
    PLATFORMS.iter().try_for_each(|platform| symlink(".", folder.join(platform)))?;
    let [folder_32, alias] = PLATFORMS_32.map(|platform| folder.join(platform));
    make_folder(&folder_32)?;
    symlink(PLATFORMS_32[0], alias)?;
    for name in [SHIM, LAYER] {
        new_file(&folder_32.join(name), &empty_library::for_32_bit_programs())?;
    }
    let (script, text) = apptainer_script();
    new_file(&folder.join(script), text.as_bytes())?;
    new_file(&folder.join(UNREACHABLE), &[]).map(drop)
}
