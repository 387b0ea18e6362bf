//! Holds the code of this crate that is specific to Linux.

pub(crate) mod files;
mod gpu_files;
mod grants;
mod host_memory;
mod identity;
pub(crate) mod libraries;
mod sandbox;
mod vulkan;

pub(crate) use gpu_files::{GpuFileFault, gpu_file_fault};
pub(crate) use grants::{driver_files, grants};
pub(crate) use host_memory::HostMemory;
pub use identity::identity;
pub(crate) use sandbox::confine;
pub use sandbox::sandbox_gaps;

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

pub(crate) use std::os::unix::net::UnixStream as Channel;

/// The folder of `.icd` files.
pub(crate) const VENDORS: &str = "/etc/OpenCL/vendors";

/// The loader's file name.
pub(crate) const LOADER: &str = "libOpenCL.so.1";

/// The name by which programs are linked to it, and by which some open it.
pub(crate) const LINKED_LOADER: &str = "libOpenCL.so";

/// The variables by which drivers choose where to write. The first two are for more than their built programs.
pub(crate) const CACHE_VARIABLES: [&str; 8] = [
    "HOME",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "POCL_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
    "NEO_CACHE_DIR",
    "AMD_COMGR_CACHE_DIR",
];

/// Those that say only where built programs are kept.
pub(crate) const BUILD_CACHE_VARIABLES: &[&str] = CACHE_VARIABLES.split_at(2).1;

pub(crate) fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Loads a library, and fails at once if a symbol that it uses is missing.
///
/// # Safety
/// The library's initialisers run.
pub(crate) unsafe fn open_with_all_symbols(library: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller vouches for the library.
    unsafe { libloading::os::unix::Library::open(Some(library), libc::RTLD_NOW) }.map(Into::into)
}

/// Oclgrind's driver, which lies near the `oclgrind` on the search path.
pub(crate) fn oclgrind_library() -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let program =
        std::env::split_paths(&folders).map(|folder| folder.join("oclgrind")).find(|program| program.is_file())?;
    let prefix = program.canonicalize().ok()?.parent()?.parent()?.to_owned();
    let libraries = ["lib/oclgrind", "lib", "lib64"].map(|folder| prefix.join(folder).join("liboclgrind-rt-icd.so"));
    libraries.into_iter().find(|library| library.is_file())
}

/// Whether a process causes this signal itself, as opposed to being killed from outside.
pub fn is_fault(signal: i32) -> bool {
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS]
        .contains(&signal)
}

/// A signal in words, such as "signal 11 (Segmentation fault)".
pub fn signal_name(signal: i32) -> String {
    // SAFETY: `strsignal` takes any number, and its string is valid until this thread's next call of it.
    format!("signal {signal} ({})", unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy())
}

/// Makes this process another program. It returns only if that fails.
pub(crate) fn replace_process(command: &mut Command) -> io::Error {
    command.exec()
}

/// The signal that ended a process, if one did.
pub fn signal_of(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// Starts a worker that inherits these files, whose numbers become its last arguments. Unless it is to use the
/// terminal, it gets a session of its own. It never outlives the thread that started it.
pub(crate) fn spawn(command: &mut Command, files: &[&dyn AsRawFd], on_terminal: bool) -> io::Result<Child> {
    let numbers: Vec<RawFd> = files.iter().map(|file| file.as_raw_fd()).collect();
    command.args(numbers.iter().map(RawFd::to_string));
    let prepare = move || {
        // SAFETY: these calls take no pointer, and are safe between `fork` and `exec`.
        unsafe {
            numbers.iter().for_each(|&number| _ = libc::fcntl(number, libc::F_SETFD, 0));
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if !on_terminal {
                libc::setsid();
            }
        }
        Ok(())
    };
    // SAFETY: `prepare` neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// Has this process killed when its parent ends, whichever process group it is in.
pub(crate) fn end_with_parent() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}

/// Ends a process that leads its group, with all that it started, unless it has ended already.
pub fn end_group(worker: &mut Child) {
    if !matches!(worker.try_wait(), Ok(None)) {
        return;
    }
    // SAFETY: the call takes no pointer. The id is still the worker's, so the group is its own or does not exist.
    unsafe { libc::kill(-(worker.id() as i32), libc::SIGKILL) };
    _ = worker.kill();
    _ = worker.wait();
}

/// What a process is doing.
#[derive(Clone, Copy)]
pub(crate) struct Activity {
    /// Whether its main thread waits for something other than a processor or the disk.
    pub is_asleep: bool,
    /// What all its threads have used, in clock ticks.
    pub processor_time: u64,
}

pub(crate) fn activity(process: &Child) -> Option<Activity> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).ok()?;
    // After the name come the state and, ten fields later, the times in user and kernel mode. See proc_pid_stat(5).
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let is_asleep = fields.next()? == "S";
    Some(Activity { is_asleep, processor_time: fields.skip(10).take(2).filter_map(|it| it.parse::<u64>().ok()).sum() })
}

/// Takes over a file that [`spawn`] passed on, and keeps it from the programs that a driver starts.
pub(crate) fn inherited<T: From<OwnedFd>>(number: i32) -> io::Result<T> {
    // SAFETY: the call takes no pointer.
    if unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the file is open, and each number on a worker's command line is taken once.
    Ok(unsafe { OwnedFd::from_raw_fd(number) }.into())
}

/// Takes what kernels printed since the last time, up to `max` bytes, if standard output is a file to append to.
pub(crate) fn take_printed(max: usize) -> Vec<u8> {
    use std::os::unix::fs::FileExt;
    // SAFETY: a null stream means all streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    // SAFETY: standard output is open, and is not closed here.
    let output = std::mem::ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDOUT_FILENO) });
    let mut text = vec![0; output.metadata().map_or(0, |file| file.len() as usize).min(max)];
    if !text.is_empty() && output.read_exact_at(&mut text, 0).and_then(|()| output.set_len(0)).is_err() {
        text.clear();
    }
    text
}

/// Ends the process without running the driver's exit handlers, in which some drivers crash or hang.
pub(crate) fn exit_now() -> ! {
    // SAFETY: a null stream means all streams, and `_exit` is always sound.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(0)
    }
}

/// Starts a program in a process group of its own, which the terminal's Ctrl-C does not reach.
pub fn start_group(command: &mut Command) -> io::Result<Child> {
    spawn(command, &[], false)
}

/// Writes a script that can be run.
pub fn write_script(path: &Path, text: &str) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    std::fs::write(path, text)?;
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o700))
}

/// The path of the loader that workers use. The dynamic linker is asked, so none of the loader's code runs.
pub fn loader_path() -> Option<clreplay_format::Text> {
    let mut linker = std::process::Command::new(std::env::current_exe().ok()?);
    let listed = linker.env("LD_PRELOAD", LOADER).env("LD_TRACE_LOADED_OBJECTS", "1").output().ok()?.stdout;
    let listed = String::from_utf8_lossy(&listed);
    let path =
        listed.lines().find_map(|line| line.trim().strip_prefix(LOADER)?.strip_prefix(" => ")?.rsplit_once(" ("));
    path.map(|(path, _)| path.into())
}
