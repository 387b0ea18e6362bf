//! The Linux calls behind the recorder: the shim's file, the app's processes, and signals.

use clreplay_channel::{Channel, ShimConfig};
use clreplay_format::{Ending, Text};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The shim as a file in memory. It needs no folder that allows execution, and cannot be left behind.
pub struct ShimFile {
    file: File,
    /// The path by which the app's processes load it, for as long as this process lives.
    pub path: PathBuf,
}

impl ShimFile {
    pub fn create() -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"clreplay-shim".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        file.write_all(include_bytes!(concat!(env!("OUT_DIR"), "/shim.so")))?;
        Ok(Self { file, path: Path::new("/proc").join(fs::read_link("/proc/self")?).join(format!("fd/{descriptor}")) })
    }

    pub fn configure(&self, config: &ShimConfig) -> io::Result<()> {
        config.append(&self.file)
    }

    /// The programs among this process's descendants that have an OpenCL loader, and no way to the shim.
    pub fn programs_without_shim(&self) -> Vec<Text> {
        let path = self.path.to_string_lossy();
        let lacks_shim = |pid: &u32| {
            proc_file(*pid, "environ").is_some_and(|variables| !variables.contains(&*path))
                && proc_file(*pid, "maps")
                    .is_some_and(|maps| maps.contains("/libOpenCL") && !maps.contains("clreplay-shim"))
        };
        let name = |pid| Some(proc_file(pid, "comm")?.trim_end().into());
        descendants().into_iter().filter(lacks_shim).filter_map(name).collect()
    }
}

fn proc_file(pid: u32, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).ok()?).into_owned())
}

fn descendants() -> Vec<u32> {
    let (mut parents, mut found) = (vec![PathBuf::from("/proc/self/task")], Vec::new());
    while let Some(threads) = parents.pop() {
        for thread in fs::read_dir(threads).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            for child in children.split_whitespace().filter_map(|child| child.parse().ok()) {
                parents.push(format!("/proc/{child}/task").into());
                found.push(child);
            }
        }
    }
    found
}

/// The distribution, kernel and processor architecture.
pub fn system() -> Text {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let distribution =
        release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux").trim_matches('"');
    // SAFETY: zeros are valid for the structure, and its fields are C strings afterwards.
    let kernel = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&raw mut names);
        CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    format!("{distribution}, Linux {kernel}, {}", std::env::consts::ARCH).into()
}

fn ending(wait_status: i32) -> Ending {
    if libc::WIFSIGNALED(wait_status) {
        Ending::Signal(libc::WTERMSIG(wait_status))
    } else {
        Ending::Exit(libc::WEXITSTATUS(wait_status))
    }
}

/// Makes orphans among this process's descendants its own children, so that it knows of them.
pub fn adopt_orphans() {
    // SAFETY: neither call takes a pointer. An ignored SIGCHLD would have children reaped unseen.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

/// Collects the children that have ended, and says whether any are left.
pub fn reap(mut ended: impl FnMut(u32, Ending)) -> bool {
    loop {
        let mut status = 0;
        // SAFETY: the pointer outlives the call.
        match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) } {
            pid @ 1.. => ended(pid as u32, ending(status)),
            result => return result == 0,
        }
    }
}

/// Catches the signals that end a job, so that the recorder outlives the app.
pub struct Signals {
    caught: SignalsInfo<WithRawSiginfo>,
    /// Those that the app may not have had, each with when it came.
    to_forward: Vec<(i32, Instant)>,
}

impl Signals {
    /// A signal that is ignored stays so, for the app to inherit.
    pub fn catch(channel: Channel) -> io::Result<Self> {
        // SAFETY: zeros are valid for the structure, and the action is only read.
        let is_ignored = |signal: &i32| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &raw mut action);
            action.sa_sigaction == libc::SIG_IGN
        };
        // SAFETY: the handler is one atomic swap and one system call.
        unsafe { signal_hook::low_level::register(libc::SIGCHLD, move || channel.wake_recorder())? };
        let wanted =
            [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2, libc::SIGXFSZ];
        SignalsInfo::new(wanted.into_iter().filter(|signal| !is_ignored(signal)))
            .map(|caught| Self { caught, to_forward: Vec::new() })
    }

    /// Passes on to the app those that it may not have had, and says whether any new one asked for an end.
    ///
    /// A terminal signals the app too. A process may have signalled the whole group or only the recorder, and nothing
    /// tells which, so the app is first given time to end by itself.
    pub fn forward(&mut self, app: Option<u32>) -> bool {
        const TIME_TO_END: Duration = Duration::from_millis(500);
        let mut asked = false;
        for info in self.caught.pending().filter(|info| info.si_signo != libc::SIGXFSZ) {
            asked |= ![libc::SIGUSR1, libc::SIGUSR2].contains(&info.si_signo);
            self.to_forward.extend((info.si_code != libc::SI_KERNEL).then(|| (info.si_signo, Instant::now())));
        }
        for (signal, _) in self.to_forward.extract_if(.., |(_, came)| came.elapsed() >= TIME_TO_END) {
            // SAFETY: the app is a child that has not been reaped, so the number is still its own.
            app.inspect(|app| unsafe { _ = libc::kill(*app as i32, signal) });
        }
        asked
    }
}

/// A process that called OpenCL, which need not be the recorder's child.
pub struct ProcessWatch {
    pub pid: u32,
    started: Option<u64>,
    handle: Option<OwnedFd>,
}

/// The fields of a process's `stat` file from its state on.
fn status_fields(pid: u32) -> Option<Vec<String>> {
    Some(proc_file(pid, "stat")?.rsplit_once(')')?.1.split_whitespace().map(str::to_owned).collect())
}

const THREADS: usize = 17;
const STARTED: usize = 19;
const EXIT_CODE: usize = 49;

impl ProcessWatch {
    pub fn new(pid: u32) -> Self {
        // SAFETY: the call takes no pointer, and a descriptor that it gives is new.
        let handle = unsafe {
            let descriptor = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
            (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor))
        };
        Self { pid, started: status_fields(pid).and_then(|fields| fields.get(STARTED)?.parse().ok()), handle }
    }

    pub fn command(&self) -> Vec<Text> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        line.strip_suffix(&[0]).unwrap_or(&line).split(|&byte| byte == 0).map(Text::from).collect()
    }

    /// The list of its mapped files.
    pub fn libraries(&self) -> String {
        proc_file(self.pid, "maps").unwrap_or_default()
    }

    /// `None` while it lives; then how it ended, if the kernel tells.
    pub fn end(&self) -> Option<Option<Ending>> {
        let same = |fields: &Vec<String>| fields.get(STARTED).and_then(|field| field.parse().ok()) == self.started;
        let is_zombie = |it: &[String]| matches!(&*it[0], "Z" | "X") && matches!(&*it[THREADS], "0" | "1");
        match status_fields(self.pid).filter(same) {
            Some(fields) if is_zombie(&fields) => {
                Some(fields.get(EXIT_CODE).and_then(|it| it.parse().ok()).map(ending))
            }
            Some(_) => None,
            None => Some(self.ending_after_reaping()),
        }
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

    /// A regular file, as the process would see it.
    pub fn read_file(&self, path: &[u8]) -> Option<Vec<u8>> {
        const LARGEST: u64 = 256 << 20;
        let path = Path::new(OsStr::from_bytes(path));
        let own = Path::new("/proc").join(self.pid.to_string());
        let path = match (path.strip_prefix("/proc/self"), path.strip_prefix("/dev/fd")) {
            (Ok(rest), _) => own.join(rest),
            (_, Ok(rest)) => own.join("fd").join(rest),
            _ => own.join("cwd").join(path),
        };
        let mut text = Vec::new();
        fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        File::open(path).ok()?.take(LARGEST).read_to_end(&mut text).ok().map(|_| text)
    }
}
