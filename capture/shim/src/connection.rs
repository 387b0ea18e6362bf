//! Each thread's connection to the recorder.

use crate::platform::{self, recorder};
use clreplay_channel::{CallToken, Channel, ChannelSettings, ProcessKey, Sender, SharedWindow, ShimNote};
use clreplay_format::{Fact, Text};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};

/// Set at the process's first call: `None` if there is no recorder.
pub static CHANNEL: OnceLock<Option<Channel>> = OnceLock::new();
/// The place and the message of the first panic.
pub static PANIC: OnceLock<String> = OnceLock::new();
pub static IDENTITY: Mutex<ProcessIdentity> =
    Mutex::new(ProcessIdentity { key: None, parent: None, helper_senders: Vec::new() });
static THREADS: AtomicU32 = AtomicU32::new(0);

pub struct ProcessIdentity {
    key: Option<ProcessKey>,
    parent: Option<ProcessKey>,
    /// The rings of helper threads that have ended, for the next ones.
    helper_senders: Vec<&'static mut Sender>,
}

impl ProcessIdentity {
    /// This is the child of a fork, and the ring that its thread had is the parent's.
    #[allow(dead_code, reason = "Windows has no fork")]
    pub fn become_child(&mut self) {
        self.parent = self.key.take().or(self.parent);
        self.helper_senders.clear();
        THREAD.with(|thread| thread.sender.take());
    }
}

/// What a thread is doing.
#[derive(Clone, Copy)]
pub struct ThreadMode {
    /// A call is being recorded, so any that reaches the shim again is the same one, or the driver's own.
    pub inside: bool,
    /// The call in progress is the shim's own.
    pub injecting: bool,
    /// That call is a query which the driver may well refuse, so its error messages mean nothing.
    pub expects_errors: bool,
    /// The driver has called the app back, so waiting for the driver could be waiting for this very thread.
    pub in_callback: bool,
}

/// It has no destructor, so that calls from the app's own destructors are still recorded.
struct ThreadState {
    mode: Cell<ThreadMode>,
    sender: Cell<Option<&'static mut Sender>>,
}

thread_local! {
    static THREAD: ThreadState = const { ThreadState { mode: Cell::new(ThreadMode::APP), sender: Cell::new(None) } };
}

/// Puts a thread's mode back when dropped.
pub struct ModeGuard(pub ThreadMode);

impl Drop for ModeGuard {
    fn drop(&mut self) {
        THREAD.with(|thread| thread.mode.set(self.0));
    }
}

impl ThreadMode {
    pub const APP: Self = Self { inside: false, injecting: false, expects_errors: false, in_callback: false };

    pub fn current() -> Self {
        THREAD.with(|thread| thread.mode.get())
    }

    /// Until the guard is dropped, the driver's messages about the shim's own calls are neither recorded nor shown to the app.
    pub fn expecting_errors() -> ModeGuard {
        Self { expects_errors: true, ..Self::current() }.enter()
    }

    pub fn enter(self) -> ModeGuard {
        ModeGuard(THREAD.with(|thread| thread.mode.replace(self)))
    }
}

/// Makes a call of the shim's own, which is not recorded.
#[inline(always)]
pub fn while_injecting<T>(call: impl FnOnce() -> T) -> T {
    let mode = THREAD.with(|it| it.mode.replace(ThreadMode { inside: true, injecting: true, ..it.mode.get() }));
    let _restore = ModeGuard(mode);
    call()
}

/// The app's own messages are all that its users should see. The hook runs under any lock, so it takes none.
pub fn silence_panics() {
    std::panic::set_hook(Box::new(|panic| _ = PANIC.set(panic.to_string().replace('\n', " "))));
}

/// Runs work of the shim's. If that panics, the recording ends as incomplete, and the app continues.
#[inline(always)]
pub fn contain_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| stop_after_panic()).ok()
}

/// It runs after the unwinding, when the thread holds none of the shim's locks.
#[cold]
fn stop_after_panic() {
    let (Some(channel), cause) = (channel(), PANIC.get().map_or("", String::as_str)) else { return };
    _ = catch_unwind(|| limitation(&format!("recording stopped early because of a bug in clreplay: {cause}")));
    channel.report_loss();
    channel.close();
}

/// Locks a mutex. One that a panic poisoned serves as well, since a panic ends the recording.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let is_abandoned = platform::are_other_threads_ended() && matches!(mutex.try_lock(), Err(TryLockError::WouldBlock));
    assert!(!is_abandoned, "the app exited while another of its threads was in an OpenCL call");
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The channel, once the process has called OpenCL under a recorder.
#[inline]
pub fn channel() -> Option<&'static Channel> {
    CHANNEL.get()?.as_ref()
}

pub fn recorder_lives() -> bool {
    channel().is_some_and(Channel::recorder_lives)
}

#[inline]
pub fn settings() -> ChannelSettings {
    channel().map_or(ChannelSettings { full: false, sync: false }, Channel::settings)
}

/// Whether some launches of a capture that is not `full` get snapshots.
#[inline]
pub fn is_sampled() -> bool {
    channel().is_some_and(|channel| channel.selection().is_sampled())
}

/// Whether the capture records when commands run on the device.
#[inline]
pub fn takes_device_times() -> bool {
    channel().is_some_and(|channel| channel.selection().takes_device_times())
}

/// The window, if the capture has one.
#[inline]
pub fn window() -> Option<&'static SharedWindow> {
    channel().map(|channel| &channel.selection().window).filter(|window| window.is_used())
}

/// Whether more than one thread has sent anything to the recorder.
pub fn has_threads() -> bool {
    THREADS.load(Relaxed) > 1
}

/// Begins to record a call through this loader, unless the thread is inside one or the recording has ended.
#[inline(always)]
pub fn begin_call(channel: &Channel, loader: &Text) -> Option<ModeGuard> {
    THREAD.with(|thread| {
        let mode = Some(thread.mode.get()).filter(|mode| !mode.inside && !channel.is_closed())?;
        thread.mode.set(ThreadMode { inside: true, ..mode });
        let guard = ModeGuard(mode);
        thread.sender.set(Some(thread.sender.take().or_else(|| connect(Some(loader)))?));
        Some(guard)
    })
}

/// Uses the thread's sender, if it has or can get one.
#[inline(always)]
pub fn with_sender<T>(action: impl FnOnce(&mut Sender) -> T) -> Option<T> {
    THREAD.with(|thread| {
        let sender = thread.sender.take().or_else(|| connect(None))?;
        let result = action(sender);
        thread.sender.set(Some(sender));
        Some(result)
    })
}

/// Runs `work` on a new thread of the shim's, which only deals with blocks, if there is a ring for it.
pub fn with_helper_sender(work: impl FnOnce()) {
    let mut process = lock(&IDENTITY);
    let key = process.key;
    let claim = || Some(Box::leak(Box::new(Sender::claim(*channel()?, key?, recorder_lives)?)));
    let Some(sender) = process.helper_senders.pop().or_else(claim) else { return };
    drop(process);
    THREAD.with(|thread| thread.sender.set(Some(sender)));
    work();
    lock(&IDENTITY).helper_senders.extend(THREAD.with(|thread| thread.sender.take()));
}

pub fn note(note: &ShimNote) {
    with_sender(|sender| sender.note(note));
}

/// Says that the trace lacks something that affects the results.
pub fn limitation(message: &str) {
    note(&ShimNote::Lacks(message.into()));
}

/// Sends a note, and waits until the recorder has acted on it.
pub fn request(request: &ShimNote) {
    note(request);
    with_sender(Sender::drain);
}

/// Claims a ring. Only a call, which knows its loader, can introduce the process.
#[cold]
fn connect(loader: Option<&Text>) -> Option<&'static mut Sender> {
    let channel = *channel().filter(|channel| !channel.is_closed())?;
    let mut process = lock(&IDENTITY);
    let key = process.key.or_else(|| loader.map(|_| channel.new_process()))?;
    let Some(mut sender) = Sender::claim(channel, key, recorder_lives) else {
        channel.report_loss();
        return None;
    };
    if let (None, Some(loader)) = (process.key.replace(key), loader.cloned()) {
        // If this fails, the recorder looks for the process by its id.
        recorder::link().map(|link| link.client.introduce(key));
        sender.note(&ShimNote::Process { key, pid: std::process::id(), forked_from: process.parent, loader });
        // The recorder must get hold of the process while it lives.
        sender.drain();
    }
    sender.note(&ShimNote::Thread(key));
    THREADS.fetch_add(1, Relaxed);
    let sender = Box::leak(Box::new(sender));
    platform::release_at_thread_exit(sender, disconnect);
    Some(sender)
}

extern "C" fn disconnect(_: *mut std::ffi::c_void) {
    let sender = THREAD.with(|thread| thread.sender.take());
    // SAFETY: `connect` leaked the box, and the thread had the only reference to it.
    contain_panic(|| sender.map(|sender| unsafe { Box::from_raw(sender) }.release()));
}

/// A token that the recorder knows until this is dropped.
pub struct OwnedToken(pub CallToken);

impl OwnedToken {
    /// Makes a token, and sends the note that says what it stands for.
    pub fn new(meaning: impl FnOnce(CallToken) -> ShimNote) -> Self {
        let token = channel().map_or(CallToken(0), Channel::new_token);
        note(&meaning(token));
        Self(token)
    }

    pub fn fact(&self, fact: Fact) {
        note(&ShimNote::Fact(self.0, fact));
    }
}

impl Drop for OwnedToken {
    fn drop(&mut self) {
        note(&ShimNote::Forget(self.0));
    }
}
