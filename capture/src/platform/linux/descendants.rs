//! Looks through the processes that the command has started, in whatever namespaces they are.
//!
//! Numbers here are those of `/proc`, which need not be this process's own PID namespace.

use clreplay_channel::{LossCause, Peer};
use clreplay_sandbox::{SHIM, ShimAccess, is_32_bit};
use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Part of the path of every OpenCL loader.
const LOADER: &str = "/libOpenCL";

pub fn proc_file(number: u32, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{number}/{name}")).ok()?).into_owned())
}

/// The numbers after a label such as `PPid:` in one of `/proc`'s files.
fn numbers(text: &str, label: &str) -> Vec<u32> {
    let line = text.lines().find_map(|line| line.strip_prefix(label)).unwrap_or_default();
    line.split_whitespace().filter_map(|number| number.parse().ok()).collect()
}

/// A handle on the process with this id, and its number in `/proc`.
pub fn open_process(pid: u32) -> (Option<OwnedFd>, u32) {
    // SAFETY: the call takes no pointer, and a descriptor that it gives is new.
    let handle = unsafe {
        let descriptor = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
        (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor))
    };
    let info = handle.as_ref().and_then(|it| fs::read_to_string(format!("/proc/self/fdinfo/{}", it.as_raw_fd())).ok());
    (handle, info.and_then(|info| numbers(&info, "Pid:").pop()).unwrap_or(pid))
}

fn own_number() -> Option<u32> {
    fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()
}

/// The command's processes may use the channel, as any user. So may the user's and root's others, if they were shown
/// the socket's file: a container's processes descend from its daemon.
pub fn admits(peer: Peer, came_by_file: bool) -> bool {
    came_by_file && peer.is_same_user_or_root() || is_descendant(open_process(peer.pid).1)
}

fn is_descendant(number: u32) -> bool {
    let own = own_number();
    let parent = |number: &u32| numbers(&proc_file(*number, "status")?, "PPid:").pop();
    // An ancestor that ends during the walk breaks it. Its children then have another parent.
    (0..3).any(|_| std::iter::successors(parent(&number), parent).any(|ancestor| Some(ancestor) == own))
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

/// The id here of the one process with the shim and the channel that has this id in its own namespace.
pub fn find_by_inner_pid(inner: u32) -> Option<u32> {
    let ids = |number: u32| numbers(&proc_file(number, "status").unwrap_or_default(), "NSpid:");
    let is_recorded =
        |number| proc_file(number, "maps").is_some_and(|it| it.contains(SHIM) && it.contains("clreplay-channel"));
    let mut found = descendants().into_iter().filter(|it| ids(*it).last() == Some(&inner) && is_recorded(*it));
    let only = found.next().filter(|_| found.next().is_none())?;
    ids(only).get(ids(own_number()?).len().checked_sub(1)?).copied()
}

/// The name of a program that has an OpenCL loader, if any has.
pub fn any_with_loader() -> Option<String> {
    let has_loader = |number: &u32| proc_file(*number, "maps").is_some_and(|maps| maps.contains(LOADER));
    descendants().into_iter().filter(has_loader).find_map(program_name)
}

/// What a search for processes without the shim has found.
#[derive(Default)]
pub struct Search {
    /// The programs that have an OpenCL loader and no way to the shim.
    pub lost: Vec<(String, LossCause)>,
    /// Whether any process is without the shim, and so may be the next.
    pub has_suspects: bool,
}

/// `in_memory` is the shim's path, if it is in no folder.
pub fn search(in_memory: Option<&OsStr>) -> Search {
    let mut search = Search::default();
    for number in descendants() {
        let Some(cause) = obstacle(number, in_memory) else { continue };
        search.has_suspects = true;
        let Some(loader) = loader_without_shim(number) else { continue };
        let may_load_layer = cause == LossCause::NoLayers && has_layers(number, &loader);
        // The process may have ended or started another program since its variables were read.
        if !may_load_layer
            && obstacle(number, in_memory).as_ref() == Some(&cause)
            && loader_without_shim(number).is_some()
        {
            search.lost.extend(program_name(number).map(|name| (name, cause)));
        }
    }
    search
}

/// A path as the process sees it.
fn inside(number: u32, path: &[u8]) -> PathBuf {
    Path::new(OsStr::from_bytes(&[format!("/proc/{number}/root").as_bytes(), path].concat())).into()
}

/// What keeps the shim from being preloaded into a process, if anything does.
fn obstacle(number: u32, in_memory: Option<&OsStr>) -> Option<LossCause> {
    let variables = fs::read(format!("/proc/{number}/environ")).ok()?;
    if is_32_bit(format!("/proc/{number}/exe").as_ref()) {
        return Some(LossCause::Is32Bit);
    }
    let entries = || variables.split(|&byte| byte == 0);
    let preload = entries().find_map(|entry| entry.strip_prefix(b"LD_PRELOAD=")).unwrap_or_default();
    // ocl-icd cuts its list at the colons, so the shim may be any entry.
    let layers = entries().map(|entry| entry.strip_prefix(b"OPENCL_LAYERS=").unwrap_or(entry));
    let layers = layers.filter(|entry| !entry.contains(&b'=')).collect::<Vec<_>>().join(&b':');
    let names = |list: &[u8], path: &OsStr| list.split(|&byte| byte == b':').any(|entry| entry == path.as_bytes());
    let access = match in_memory {
        // Only its mappings tell whether the process could open that path.
        Some(path) if names(preload, path) => ShimAccess::Hidden,
        Some(path) if names(&layers, path) => ShimAccess::LayerOnly,
        _ => ShimAccess::of(preload, &layers, |path: &CStr| inside(number, path.to_bytes()).exists()),
    };
    match access {
        ShimAccess::Preloaded => None,
        ShimAccess::LayerOnly => Some(LossCause::NoLayers),
        ShimAccess::Hidden => Some(LossCause::HiddenShim),
        ShimAccess::Cleared => Some(LossCause::ClearedEnvironment),
    }
}

/// The path of the process's OpenCL loader, if it has one and has not loaded the shim.
fn loader_without_shim(number: u32) -> Option<String> {
    let maps = proc_file(number, "maps")?;
    let paths = || maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let has_shim = paths().any(|path| path.contains(SHIM) && !path.contains("/i686/"));
    paths().find(|path| path.contains(LOADER) && !has_shim).map(str::to_owned)
}

fn has_layers(number: u32, loader: &str) -> bool {
    const VARIABLE: &[u8] = b"OPENCL_LAYERS\0";
    let bytes = fs::read(inside(number, loader.as_bytes())).or_else(|_| fs::read(loader));
    bytes.map_or(true, |bytes| bytes.windows(VARIABLE.len()).any(|text| text == VARIABLE))
}

fn program_name(number: u32) -> Option<String> {
    Some(fs::read_link(format!("/proc/{number}/exe")).ok()?.file_name()?.to_string_lossy().into_owned())
}
