//! Confines a worker with Landlock and seccomp. docs/security.md says what that does and does not protect.

use super::grants::{SYSTEM_FOLDERS, exposes_private_files};
use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RULES: ABI = ABI::V6;

/// What drivers read in `/etc`, by the start of its name. The rest can hold secrets that root may read.
const ETC_ENTRIES: [&str; 14] = [
    "OpenCL",
    "ld.so",
    "alternatives",
    "localtime",
    "os-release",
    "lsb-release",
    "debian_version",
    "drirc",
    "nvidia",
    "clang",
    "hwloc",
    "vulkan",
    "ati",
    "clvk.conf",
];

/// What drivers open in `/dev`, by the start of its name.
const DEV_ENTRIES: [&str; 14] = [
    "null", "zero", "random", "urandom", "dri", "nvidia", "kfd", "dxg", "mali", "kgsl", "galcore", "accel", "dma_heap",
    "nvhost",
];

/// What drivers read in `/proc`, which leaves out other processes.
const PROC_ENTRIES: [&str; 11] =
    ["self", "cpuinfo", "meminfo", "stat", "sys", "driver", "devices", "modules", "filesystems", "version", "mounts"];

fn landlock_version() -> i64 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call takes no attributes, and changes nothing.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) }
}

/// What this kernel cannot keep a worker from doing, if anything.
pub fn sandbox_gaps() -> Option<&'static str> {
    // SAFETY: the call takes no pointer.
    match (landlock_version(), unsafe { libc::prctl(libc::PR_GET_SECCOMP) } >= 0) {
        (..=0, false) => {
            Some("this Linux kernel has neither Landlock nor seccomp, so the trace runs with all your rights")
        }
        (..=0, true) => Some("this Linux kernel has no Landlock, so the trace can read and write your files"),
        (_, false) => Some("this Linux kernel has no seccomp, so the trace can use the network"),
        (1..=2, _) => Some("this Linux kernel's Landlock is old, so the trace can truncate your files"),
        _ => None,
    }
}

/// Confines this process, which must not have started a thread yet, and all that it starts.
pub(crate) fn confine(readable: &[&Path], writable: &[&Path], home: Option<&Path>, on_terminal: bool) -> Result<()> {
    let named = |folder: &str, starts: &[&str]| -> Vec<PathBuf> {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let fits = |name: &[u8]| starts.iter().any(|start| name.starts_with(start.as_bytes()));
        entries.filter(|entry| fits(entry.file_name().as_encoded_bytes())).map(|entry| entry.path()).collect()
    };
    let home = home.and_then(|home| home.canonicalize().ok());
    let mut read: Vec<PathBuf> = SYSTEM_FOLDERS.iter().map(PathBuf::from).chain(named("/etc", &ETC_ENTRIES)).collect();
    read.extend(PROC_ENTRIES.map(|name| Path::new("/proc").join(name)));
    read.extend(readable.iter().map(PathBuf::from));
    read.retain(|path| path.canonicalize().is_ok_and(|path| !exposes_private_files(&path, home.as_deref())));
    let mut devices = named("/dev", &DEV_ENTRIES);
    devices.extend(on_terminal.then(|| "/dev/tty".into()));
    let device_nodes = AccessFs::MakeChar | AccessFs::MakeBlock;
    Ruleset::default()
        .handle_access(AccessFs::from_all(RULES))?
        .handle_access(AccessNet::from_all(RULES))?
        .scope(Scope::from_all(RULES))?
        .create()?
        .add_rules(path_beneath_rules(read, AccessFs::from_read(RULES)))?
        // NVIDIA's driver names its threads by writing to `/proc/self/task`.
        .add_rules(path_beneath_rules(["/proc/self/task"], AccessFs::WriteFile | AccessFs::Truncate))?
        .add_rules(path_beneath_rules(devices, AccessFs::from_read(RULES) | AccessFs::WriteFile | AccessFs::IoctlDev))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(RULES) & !device_nodes))?
        .restrict_self()?;
    drop_capabilities();
    // SAFETY: the call takes no pointer.
    if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } >= 0 {
        seccompiler::apply_filter(&forbidden_calls()?)?;
    }
    Ok(())
}

/// Takes away root's capabilities, so that it has only the rights of a file's owner.
fn drop_capabilities() {
    const VERSION_3: u32 = 0x2008_0522;
    let (header, none) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: these are the header and the two empty triples of sets that this version of the call reads.
    unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), none.as_ptr()) };
}

/// Refuses what Landlock does not govern. A driver that tries gets an error, and goes on.
fn forbidden_calls() -> Result<BpfProgram> {
    use libc::*;
    let when = |argument, test, value: u64| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?])
    };
    let always = [
        &[SYS_connect, SYS_io_uring_setup, SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd][..],
        &[SYS_add_key, SYS_keyctl, SYS_request_key, SYS_bpf, SYS_perf_event_open, SYS_unshare, SYS_setns, SYS_setsid],
        &[SYS_setpgid, SYS_fchownat, SYS_fchown, SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr],
        &[SYS_lremovexattr, SYS_fremovexattr, SYS_shmat, SYS_msgsnd, SYS_msgrcv, SYS_mq_open],
    ];
    const FCHMODAT2: c_long = 452;
    let modes = [SYS_fchmod, SYS_fchmodat, FCHMODAT2];
    #[cfg(target_arch = "x86_64")]
    let modes = [&modes[..], &[SYS_chmod, SYS_chown, SYS_lchown]].concat();
    let mut rules: BTreeMap<_, _> = always.concat().into_iter().chain(modes).map(|call| (call, Vec::new())).collect();
    // A local stream socket can send nothing without `connect`.
    let not_local = when(0, SeccompCmpOp::Ne, AF_UNIX as u64)?;
    let datagram = when(1, SeccompCmpOp::MaskedEq(SOCK_DGRAM as u64), SOCK_DGRAM as u64)?;
    rules.insert(SYS_socket, vec![not_local, datagram.clone()]);
    rules.insert(SYS_socketpair, vec![datagram]);
    rules.insert(SYS_ioctl, vec![when(1, SeccompCmpOp::Eq, TIOCSTI)?, when(1, SeccompCmpOp::Eq, TIOCLINUX)?]);
    if landlock_version() < 6 {
        // Landlock cannot keep signals inside yet.
        let elsewhere = when(0, SeccompCmpOp::Ne, std::process::id().into())?;
        let senders =
            [SYS_kill, SYS_tgkill, SYS_tkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_send_signal];
        rules.extend(senders.map(|call| (call, vec![elsewhere.clone()])));
    }
    let refuse = SeccompAction::Errno(EPERM as u32);
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;
    use std::os::unix::ffi::OsStrExt;

    /// Libc reaches these through other system calls on each processor: Arm has only those whose names end in `at`.
    #[test]
    fn no_function_of_libc_changes_a_files_mode_or_owner() {
        let folder = tempfile::tempdir().unwrap();
        let missing = CString::new(folder.path().join("missing").as_os_str().as_bytes()).unwrap();
        let errors = move || {
            let (path, here, same) = (missing.as_ptr(), libc::AT_FDCWD, u32::MAX);
            let error = |_| std::io::Error::last_os_error().raw_os_error().unwrap();
            // SAFETY: the path is a C string, and neither it nor the descriptor names a file.
            unsafe {
                [
                    error(libc::chmod(path, 0)),
                    error(libc::fchmod(-1, 0)),
                    error(libc::fchmodat(here, path, 0, 0)),
                    error(libc::chown(path, same, same)),
                    error(libc::lchown(path, same, same)),
                    error(libc::fchown(-1, same, same)),
                    error(libc::fchownat(here, path, same, same, 0)),
                    error(libc::access(path, libc::F_OK)),
                ]
            }
        };
        // A filter holds only for the thread that applies it.
        let confined = std::thread::spawn(move || {
            assert!(!errors().contains(&libc::EPERM));
            seccompiler::apply_filter(&super::forbidden_calls().unwrap()).unwrap();
            errors()
        });
        let [refused @ .., allowed] = confined.join().unwrap();
        assert_eq!((refused, allowed), ([libc::EPERM; 7], libc::ENOENT));
    }
}
