//! Which of the app's objects have profiling that the app did not ask for.
//!
//! The app can reach a queue through an event after its last release, so an entry lasts until its address is used again.

use crate::connection;
use rustc_hash::FxHashMap;
use std::sync::{LazyLock, Mutex, MutexGuard};

/// What a driver does in `clGetEventProfilingInfo` where the queue has no profiling.
#[derive(Clone, Copy)]
pub struct Refusal {
    pub status: i32,
    /// What it writes to `param_value_size_ret` even so.
    pub size: Option<u64>,
}

/// By the name asked for, the last being any unknown one. Then for no room, too little, and enough.
pub type Refusals = [[Refusal; 3]; 6];

/// A queue that the shim has made in place of the app's.
pub struct ReplacedQueue {
    pub device: u64,
    /// False once the app has turned profiling on itself.
    pub is_hidden: bool,
    /// `CL_QUEUE_PROPERTIES_ARRAY` of the app's, if the driver knows that query.
    pub property_list: Option<Vec<u8>>,
}

/// An event that the app got for a command.
pub struct AppEvent {
    pub queue: u64,
    /// The device, if the queue's profiling was hidden then.
    pub hidden_on: Option<u64>,
    /// The app's references, and one for each callback, in which it may use the event after its last release.
    pub references: u32,
}

#[derive(Default)]
pub struct ProfilingTables {
    /// By device. `None` for one whose queues are left as they are.
    pub devices: FxHashMap<u64, Option<Refusals>>,
    pub queues: FxHashMap<u64, ReplacedQueue>,
    pub events: FxHashMap<u64, AppEvent>,
    /// The queues that each command buffer was made for, with whether their profiling was hidden.
    pub command_buffers: FxHashMap<u64, Vec<(u64, bool)>>,
}

impl ProfilingTables {
    /// A queue's device, if its profiling is hidden.
    pub fn hidden_on(&self, queue: u64) -> Option<u64> {
        self.queues.get(&queue).filter(|queue| queue.is_hidden).map(|queue| queue.device)
    }
}

/// The lock is never held across a call to the driver.
pub fn tables() -> MutexGuard<'static, ProfilingTables> {
    static TABLES: LazyLock<Mutex<ProfilingTables>> = LazyLock::new(Mutex::default);
    connection::lock(&TABLES)
}
