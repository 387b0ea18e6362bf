//! Follows the life of the app's process: its start under a recorder, its forks, its threads' ends and its exit.

use super::{files, keeping_errno, own_path, stand_in};
use crate::{command, contents, link, objects, printing};
use clreplay_channel::{Channel, Note, ShimConfig, caches};
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_void};
use std::fs::File;
use std::io::ErrorKind;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{MutexGuard, OnceLock};

static THREAD_KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(i32, *mut c_void), data: *mut c_void) -> i32;
}

fn own_file() -> Option<&'static Path> {
    own_path().map(|path| Path::new(OsStr::from_bytes(path.to_bytes())))
}

fn briefing() -> Option<ShimConfig> {
    ShimConfig::read(&File::open(own_file()?).ok()?)
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = turn_caches_off;

/// Sets the apps' own switches as each program starts, so that no wrapper script's setting comes after.
extern "C" fn turn_caches_off() {
    if keeping_errno(briefing).is_some_and(|briefing| briefing.empty_folder.is_some()) {
        for (name, value) in caches::switches().filter(|(name, value)| std::env::var(name).as_deref() != Ok(value)) {
            // SAFETY: a preloaded library starts before the app's threads. Loaded later, it finds these set already.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

/// Joins the channel that the recorder names at the end of the shim's own file.
pub fn join_recorder() -> Option<Channel> {
    // A loader unloads its layers, but the handlers below must last.
    stand_in::pin(own_path()?);
    let briefing = briefing()?;
    let channel = Channel::attach(briefing.channel).ok()?;
    briefing.empty_folder.iter().for_each(|folder| files::set_empty_folder(folder));
    LAYERS.get_or_init(|| briefing.layers);
    // The app's own messages are all that its users should see.
    std::panic::set_hook(Box::new(|panic| link::note(&Note::Lacks(format!("the recording ended early: {panic}")))));
    let mut key = 0;
    // SAFETY: the handlers take what libc passes, and the shim is never unloaded.
    unsafe {
        if libc::pthread_key_create(&raw mut key, Some(thread_ends)) == 0 {
            THREAD_KEY.get_or_init(|| key);
        }
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        on_exit(exiting, std::ptr::null_mut());
    }
    Some(channel)
}

/// `OPENCL_LAYERS` as the recorder set it.
static LAYERS: OnceLock<Vec<u8>> = OnceLock::new();

/// Undoes ocl-icd's cutting of `OPENCL_LAYERS` in place, which would hide the shim from children and second loaders.
pub fn mend_layer_list() {
    let Some(whole) = link::join().and(LAYERS.get()) else { return };
    // SAFETY: the name is a C string.
    let list = unsafe { libc::getenv(c"OPENCL_LAYERS".as_ptr()) }.cast::<u8>();
    let cut: Vec<u8> = whole.iter().map(|&byte| if byte == b':' { 0 } else { byte }).collect();
    // SAFETY: the variable is a C string, and is written only if the bytes after it are the pieces cut from it.
    unsafe {
        let was_cut = !list.is_null() && CStr::from_ptr(list.cast()).count_bytes() < whole.len();
        if was_cut && crate::app_memory::bytes(list as u64, cut.len() as u64) == Some(&cut) {
            list.copy_from(whole.as_ptr(), whole.len());
        }
    }
}

/// The shim's file is one of the recorder's descriptors, so it goes when the recorder does.
pub fn recorder_lives() -> bool {
    own_file().is_some_and(|file| !file.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound))
}

/// The process's number as the recorder sees it, which differs from `getpid` in a namespace of its own.
pub fn pid() -> u32 {
    let named = std::fs::read_link("/proc/self").ok().and_then(|link| link.to_str()?.parse().ok());
    named.unwrap_or_else(std::process::id)
}

/// Arranges for the thread's ring to be given back when it ends.
pub fn watch_thread() {
    if let Some(key) = THREAD_KEY.get() {
        // SAFETY: the key exists, and the value is never followed.
        unsafe { libc::pthread_setspecific(*key, std::ptr::dangling()) };
    }
}

extern "C" fn thread_ends(_: *mut c_void) {
    link::end_thread();
}

extern "C" fn exiting(status: i32, _: *mut c_void) {
    link::note(&Note::Exit(status & 0xff));
    if !recorder_lives() {
        files::remove_empty_folder();
    }
}

/// The shim's locks, held across a fork so that the child finds none taken by a thread that it lacks.
type Frozen = (
    MutexGuard<'static, objects::State>,
    MutexGuard<'static, command::Backlog>,
    MutexGuard<'static, contents::Sent>,
    MutexGuard<'static, link::Process>,
    MutexGuard<'static, printing::Output>,
);

thread_local! {
    static FROZEN: Cell<Option<ManuallyDrop<Frozen>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    let frozen = (objects::state(), command::backlog(), contents::sent(), link::freeze(), printing::output());
    FROZEN.set(Some(ManuallyDrop::new(frozen)));
}

extern "C" fn in_parent() {
    drop(FROZEN.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    if let Some((_state, mut backlog, _sent, mut process, _output)) = FROZEN.take().map(ManuallyDrop::into_inner) {
        // Unfinished commands are the parent's to finish.
        std::mem::forget(std::mem::take(&mut *backlog));
        process.become_child();
    }
}
