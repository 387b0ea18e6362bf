//! Follows the life of the app's process: its start under a recorder, its forks and its exit.

use super::libraries::{self, SymbolScope};
use super::{keeping_errno, new_program, process_calls, recorder};
use crate::app_memory::AppMemory;
use crate::command::device_times::timed_commands;
use crate::command::last_launch;
use crate::command::pending::pending;
use crate::command::snapshots::PENDING_BYTES;
use crate::command::write_sources::write_sources;
use crate::connection::{self, CHANNEL, IDENTITY, PANIC, contain_panic, lock};
use crate::printed_output::OUTPUT;
use crate::window::pause;
use crate::{empty_cache, hidden_profiling, objects::objects, recording, sent_blocks, shared_usm};
use clreplay_channel::{Channel, Segment, ShimNote, caches};
use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(i32, *mut c_void), data: *mut c_void) -> i32;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn(i32, new_program::Strings) = on_load;

/// # Safety
/// These must be the process's own arguments, which glibc passes to every initialiser.
unsafe extern "C" fn on_load(_: i32, arguments: new_program::Strings) {
    contain_panic(|| {
        connection::silence_panics();
        process_calls::find_libc_functions();
        // SAFETY: the caller's promise.
        keeping_errno(|| unsafe { new_program::enter_sandbox(arguments) });
        LAYERS.get_or_init(layer_list);
        // The apps' switches are set as each program starts, so that no wrapper script's setting comes after.
        if recorder::link().is_some_and(|link| link.config.empty_folder.is_some()) {
            for (name, value) in caches::switches().filter(|(name, value)| std::env::var(name).as_deref() != Ok(value))
            {
                // SAFETY: a preloaded library starts before the app's threads. Loaded later, it finds these set already.
                unsafe { std::env::set_var(name, value) };
            }
        }
    });
}

/// The channel that the recorder names at the end of the shim's own file. The first use joins it.
#[inline]
pub fn join_recorder() -> Option<&'static Channel> {
    CHANNEL.get_or_init(attach).as_ref()
}

fn attach() -> Option<Channel> {
    // A loader unloads its layers, but the handlers below must last.
    SymbolScope::pin(&libraries::own_path()?);
    let link = recorder::link()?;
    let channel = link.join()?;
    // A panic before now could not be reported, and may have let a loader bypass the shim.
    PANIC.get().inspect(|_| channel.report_loss());
    empty_cache::start(&link.config);
    // SAFETY: the handlers take what libc passes, and the shim is never unloaded.
    unsafe {
        libc::pthread_atfork(Some(before_fork), Some(after_fork::<false>), Some(after_fork::<true>));
        on_exit(exiting, std::ptr::null_mut());
    }
    Some(channel)
}

/// `OPENCL_LAYERS` before any loader cut it.
static LAYERS: OnceLock<Vec<u8>> = OnceLock::new();

/// A sandbox may have a list of its own. But a shim that is loaded as a layer finds the list cut already.
fn layer_list() -> Vec<u8> {
    let own = std::env::var_os("OPENCL_LAYERS").map(OsStringExt::into_vec);
    let whole = own.filter(|list| String::from_utf8_lossy(list).contains(clreplay_sandbox::LAYER));
    whole.or_else(|| Some(recorder::link()?.config.layers.clone())).unwrap_or_default()
}

/// Undoes ocl-icd's cutting of `OPENCL_LAYERS` in place, which would hide the shim from children and second loaders.
pub fn restore_layer_list() {
    let Some(whole) = join_recorder().and(LAYERS.get()) else { return };
    let cut: Vec<u8> = whole.iter().map(|&byte| if byte == b':' { 0 } else { byte }).collect();
    // SAFETY: the name and the variable are C strings. It is written only if the bytes after it are the pieces cut from it.
    unsafe {
        let list = libc::getenv(c"OPENCL_LAYERS".as_ptr()).cast::<u8>();
        let was_cut = !list.is_null() && CStr::from_ptr(list.cast()).count_bytes() < whole.len();
        if was_cut && AppMemory::default().bytes(list as u64, cut.len() as u64) == Some(&cut) {
            list.copy_from(whole.as_ptr(), whole.len());
        }
    }
}

extern "C" fn exiting(status: i32, _: *mut c_void) {
    contain_panic(|| {
        connection::note(&ShimNote::Exit(status & 0xff));
        empty_cache::clean_up();
    });
}

thread_local! {
    /// The shim's locks, held across a fork so that the child finds none taken by a thread that it lacks.
    static LOCKS: Cell<Option<ManuallyDrop<Box<dyn Any>>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    let lock_all = || {
        Box::new((
            objects(),
            pending(),
            timed_commands(),
            hidden_profiling::tables::tables(),
            crate::sampling::sampler(),
            write_sources(),
            lock(&last_launch::LAST_LAUNCH),
            shared_usm::allocations(),
            lock(&sent_blocks::SENT),
            lock(&IDENTITY),
            lock(&OUTPUT),
        )) as _
    };
    LOCKS.set(contain_panic(lock_all).map(ManuallyDrop::new));
}

extern "C" fn after_fork<const IS_CHILD: bool>() {
    contain_panic(|| {
        drop(LOCKS.take().map(ManuallyDrop::into_inner));
        if IS_CHILD {
            // Unfinished commands are the parent's to finish.
            std::mem::forget(std::mem::take(&mut *pending()));
            std::mem::forget(std::mem::take(&mut *write_sources()));
            std::mem::forget(std::mem::take(&mut *timed_commands()));
            last_launch::forget();
            PENDING_BYTES.store(0, std::sync::atomic::Ordering::SeqCst);
            lock(&IDENTITY).become_child();
            pause::reset_after_fork();
            recording::set_segment(Segment::BEFORE);
        }
    });
}
