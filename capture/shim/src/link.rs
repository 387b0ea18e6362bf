//! Each thread's connection to the recorder.

use crate::driver::Driver;
use crate::linux;
use clreplay_channel::{Channel, Note, ProcessKey, Sender, Settings, Token};
use clreplay_format::Fact;
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

static CHANNEL: OnceLock<Option<Channel>> = OnceLock::new();
static PROCESS: Mutex<Process> = Mutex::new(Process { key: None, parent: None });
static THREADS: AtomicU32 = AtomicU32::new(0);

pub struct Process {
    key: Option<ProcessKey>,
    parent: Option<ProcessKey>,
}

/// What a thread is doing.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    /// A call is being recorded, so any that reaches the shim again is the same one, or the driver's own.
    pub inside: bool,
    /// The call in progress is the shim's own.
    pub injecting: bool,
    /// The driver has called the app back, so waiting for the driver could be waiting for this very thread.
    pub in_callback: bool,
}

/// It has no destructor, so that calls from the app's own destructors are still recorded.
struct Thread {
    mode: Cell<Mode>,
    sender: Cell<Option<&'static mut Sender>>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread { mode: Cell::new(Mode { inside: false, injecting: false, in_callback: false }), sender: Cell::new(None) }
    };
}

/// Puts a thread's mode back when dropped.
pub struct Restore(Mode);

impl Drop for Restore {
    fn drop(&mut self) {
        THREAD.with(|thread| thread.mode.set(self.0));
    }
}

impl Mode {
    pub fn current() -> Self {
        THREAD.with(|thread| thread.mode.get())
    }

    pub fn adopt(self) -> Restore {
        Restore(THREAD.with(|thread| thread.mode.replace(self)))
    }

    pub fn injecting() -> Restore {
        Self { inside: true, injecting: true, ..Self::current() }.adopt()
    }
}

/// Locks a mutex. One that a panic poisoned serves as well, since a panic ends the recording.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Joins the recorder, if there is one.
pub fn join() -> Option<Channel> {
    *CHANNEL.get_or_init(linux::join_recorder)
}

/// The channel, once the process has called OpenCL under a recorder.
#[inline]
pub fn channel() -> Option<&'static Channel> {
    CHANNEL.get()?.as_ref()
}

#[inline]
pub fn settings() -> Settings {
    channel().map_or(Settings { full: false, sync: false }, Channel::settings)
}

/// Whether more than one thread has spoken to the recorder.
pub fn has_threads() -> bool {
    THREADS.load(Relaxed) > 1
}

pub fn report_loss() {
    channel().inspect(|channel| channel.report_loss());
}

/// Begins to record a call, unless the thread is inside one or nothing is being recorded.
#[inline(always)]
pub fn begin(driver: &Driver) -> Option<Restore> {
    THREAD.with(|thread| {
        let mode = thread.mode.get();
        if mode.inside {
            return None;
        }
        thread.mode.set(Mode { inside: true, ..mode });
        let restore = Restore(mode);
        let sender = thread.sender.take().or_else(|| connect(Some(driver)))?;
        thread.sender.set(Some(sender));
        channel().filter(|channel| !channel.is_closed()).map(|_| restore)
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

pub fn note(note: &Note) {
    with_sender(|sender| sender.note(note));
}

/// Sends a note, and waits until the recorder has acted on it.
pub fn request(note: &Note) {
    with_sender(|sender| {
        sender.note(note);
        sender.drain();
    });
}

/// Claims a ring. Only a call, which brings its driver, can introduce the process.
#[cold]
fn connect(driver: Option<&Driver>) -> Option<&'static mut Sender> {
    let channel = join().filter(|channel| !channel.is_closed())?;
    let mut process = lock(&PROCESS);
    let key = process.key.or_else(|| driver.map(|_| channel.new_process()))?;
    let Some(mut sender) = Sender::claim(channel, key, linux::recorder_lives) else {
        channel.report_loss();
        return None;
    };
    if let (None, Some(driver)) = (process.key.replace(key), driver) {
        let (pid, forked_from, loader) = (linux::pid(), process.parent, driver.loader.clone());
        sender.note(&Note::Process { key, pid, forked_from, loader });
        // The recorder must get hold of the process while it lives.
        sender.drain();
    }
    sender.note(&Note::Thread(key));
    THREADS.fetch_add(1, Relaxed);
    linux::watch_thread();
    Some(Box::leak(Box::new(sender)))
}

/// The thread is ending.
pub fn end_thread() {
    if let Some(sender) = THREAD.with(|thread| thread.sender.take()) {
        // SAFETY: `connect` leaked the box, and this was the only reference to it.
        unsafe { Box::from_raw(sender) }.release();
    }
}

/// Keeps the process's identity still while it forks.
pub fn freeze() -> MutexGuard<'static, Process> {
    lock(&PROCESS)
}

impl Process {
    /// This is the child of a fork, and the ring that its thread had is the parent's.
    pub fn become_child(&mut self) {
        self.parent = self.key.take().or(self.parent);
        THREAD.with(|thread| thread.sender.take());
    }
}

/// A name that the recorder knows until this is dropped.
pub struct Name(pub Token);

impl Name {
    fn new(note: impl FnOnce(Token) -> Note) -> Self {
        let token = channel().map_or(Token(0), Channel::new_token);
        self::note(&note(token));
        Self(token)
    }

    /// Names the call in progress, before its return is recorded.
    pub fn of_call() -> Self {
        Self::new(Note::NameCall)
    }

    /// Names a memory object or an allocation, after the return that made it is recorded.
    pub fn of_memory(address: u64, is_allocation: bool) -> Self {
        Self::new(|token| Note::NameMemory(token, address, is_allocation))
    }

    pub fn fact(&self, fact: Fact) {
        note(&Note::Fact(self.0, fact));
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        note(&Note::Forget(self.0));
    }
}
