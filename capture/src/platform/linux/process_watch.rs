//! Follows one process that has called OpenCL: its command line, its libraries, its files and its end.

use super::descendants::{open_process, proc_file};
use super::ending;
use clreplay_format::{Ending, Text};
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A process that called OpenCL, which need not be the recorder's child nor share its namespaces.
pub struct ProcessWatch {
    /// Its id in the recorder's PID namespace; 0 if it could not be found.
    pub pid: u32,
    /// Its number in `/proc`.
    number: u32,
    started: Option<u64>,
    handle: Option<OwnedFd>,
}

/// The fields of a process's `stat` file from its state on.
pub fn status_fields(process: impl std::fmt::Display) -> Option<Vec<String>> {
    let text = String::from_utf8_lossy(&fs::read(format!("/proc/{process}/stat")).ok()?).into_owned();
    Some(text.rsplit_once(')')?.1.split_whitespace().map(str::to_owned).collect())
}

const THREADS: usize = 17;
const STARTED: usize = 19;
const EXIT_CODE: usize = 49;

impl ProcessWatch {
    pub fn new(pid: u32) -> Self {
        let (handle, number) = open_process(pid);
        Self { pid, number, started: status_fields(number).and_then(|it| it.get(STARTED)?.parse().ok()), handle }
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.number).into()
    }

    pub fn command(&self) -> Vec<Text> {
        let line = fs::read(self.path("cmdline")).unwrap_or_default();
        line.strip_suffix(&[0]).unwrap_or(&line).split(|&byte| byte == 0).map(Text::from).collect()
    }

    /// The list of its mapped files.
    pub fn libraries(&self) -> String {
        proc_file(self.number, "maps").unwrap_or_default()
    }

    /// `None` while it lives; then how it ended, if the kernel tells.
    pub fn end(&self) -> Option<Option<Ending>> {
        let same = |fields: &Vec<String>| fields.get(STARTED).and_then(|field| field.parse().ok()) == self.started;
        let is_zombie = |it: &[String]| matches!(&*it[0], "Z" | "X") && matches!(&*it[THREADS], "0" | "1");
        match status_fields(self.number).filter(same) {
            Some(fields) if is_zombie(&fields) => {
                Some(fields.get(EXIT_CODE).and_then(|it| it.parse().ok()).map(ending))
            }
            Some(_) => None,
            // `/proc` may hide a process that has changed its user.
            None if self.pid == 0 || self.is_known_to_live() => None,
            None => Some(self.ending_after_reaping()),
        }
    }

    fn is_known_to_live(&self) -> bool {
        let Some(handle) = &self.handle else { return false };
        let mut ended = libc::pollfd { fd: handle.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer outlives the call.
        unsafe { libc::poll(&raw mut ended, 1, 0) == 0 }
    }

    /// Linux keeps this from version 6.15 on.
    fn ending_after_reaping(&self) -> Option<Ending> {
        const PIDFD_GET_INFO: u32 = 0xC040_FF0B;
        const PIDFD_INFO_EXIT: u32 = 1 << 3;
        let mut info = [0u32; 16];
        info[0] = PIDFD_INFO_EXIT;
        // SAFETY: the request names a structure of these 64 bytes, whose last field is the wait status.
        let answered =
            unsafe { libc::ioctl(self.handle.as_ref()?.as_raw_fd(), PIDFD_GET_INFO as _, &raw mut info) } == 0;
        (answered && info[0] & PIDFD_INFO_EXIT != 0).then(|| ending(info[15] as i32))
    }

    /// The files that it sees, given its working directory; `None` if the recorder may not look at them.
    pub fn files(&self, directory: &[u8]) -> Option<ProcessFiles> {
        // Anyone may read the list of mounts, and it is relative to the process's root.
        let mounts = proc_file(self.number, "mountinfo")?;
        let has_own_root = fs::read_to_string("/proc/self/mountinfo").ok().as_ref() != Some(&mounts);
        let root = if has_own_root { Some(File::open(self.path("root")).ok()?) } else { None };
        // Linux before 5.6 cannot follow a path within another root.
        if root.as_ref().is_some_and(|root| find_in_root(root, "/".as_ref()).is_err()) {
            return None;
        }
        // The link still leads to a working directory that has been renamed, or that lies in a closed folder.
        let link = Some(self.path("cwd")).filter(|link| !has_own_root && link.exists());
        Some(ProcessFiles { own: self.path(""), root, directory: link.unwrap_or(OsStr::from_bytes(directory).into()) })
    }
}

/// The file system as one process sees it.
pub struct ProcessFiles {
    /// Its folder in `/proc`.
    own: PathBuf,
    /// Its root, if that is not the recorder's.
    root: Option<File>,
    directory: PathBuf,
}

impl ProcessFiles {
    /// A regular file's bytes.
    pub fn read(&self, path: &[u8]) -> Option<Vec<u8>> {
        const LARGEST: u64 = 256 << 20;
        let path = Path::new(OsStr::from_bytes(path));
        let in_own_folder = path.strip_prefix("/proc/self").or_else(|_| path.strip_prefix("/dev")).ok();
        let in_own_folder = in_own_folder.filter(|rest| path.starts_with("/proc") || rest.starts_with("fd"));
        // Any longer path could lead out of the process's root.
        let is_descriptor = |rest: &Path| rest.parent() == Some("fd".as_ref());
        // Nothing is opened for reading before it is known to be a regular file.
        let mut found_in_root = None;
        let path = match (&self.root, in_own_folder) {
            (root, Some(rest)) if root.is_none() || is_descriptor(rest) => self.own.join(rest),
            (None, _) => self.directory.join(path),
            (Some(root), _) => {
                let found = found_in_root.insert(find_in_root(root, &self.directory.join(path)).ok()?);
                format!("/proc/self/fd/{}", found.as_raw_fd()).into()
            }
        };
        let mut text = Vec::new();
        fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        File::open(path).ok()?.take(LARGEST).read_to_end(&mut text).ok().map(|_| text)
    }
}

/// Follows a path as if `root` were `/`, so that no link and no `..` leads to the recorder's own files.
fn find_in_root(root: &File, path: &Path) -> io::Result<OwnedFd> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let how = [(libc::O_PATH | libc::O_CLOEXEC) as u64, 0, libc::RESOLVE_IN_ROOT];
    loop {
        // SAFETY: the path is a C string, and the three words are an `open_how`.
        match unsafe { libc::syscall(libc::SYS_openat2, root.as_raw_fd(), path.as_ptr(), &how, size_of_val(&how)) } {
            // SAFETY: the descriptor is new.
            descriptor @ 0.. => return Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }),
            // A rename anywhere on the machine interrupts a path with `..` in it.
            _ if io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock => {}
            _ => return Err(io::Error::last_os_error()),
        }
    }
}
