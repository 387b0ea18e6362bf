//! Threads that help one of the app's with a large snapshot.
//!
//! They end before the app's call returns, so the app never finds itself with more threads than it made. They take no
//! signal, and call neither the driver nor the app. The snapshot does not depend on them: where none can start, or one
//! is slow to, the app's thread does the work.

use crate::{connection, platform};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

/// With the app's thread, this many send blocks faster than the recorder takes them.
const MAX_HELPERS: usize = 2;

type Work<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct RoundState {
    /// What a helper may still join in.
    work: Option<Work<'static>>,
    /// Counts the rounds, each of which a helper joins at most once.
    number: u64,
    /// The helpers that are inside the work.
    working: usize,
    is_last: bool,
}

#[derive(Default)]
struct Rounds {
    state: Mutex<RoundState>,
    has_begun: Condvar,
    has_ended: Condvar,
}

impl Rounds {
    fn lock(&self) -> MutexGuard<'_, RoundState> {
        connection::lock(&self.state)
    }

    /// The life of one helper.
    fn serve(&self) {
        let mut joined = 0;
        loop {
            let must_wait = |state: &mut RoundState| !state.is_last && (state.work.is_none() || state.number == joined);
            let mut state = self.has_begun.wait_while(self.lock(), must_wait).unwrap_or_else(PoisonError::into_inner);
            let Some(work) = state.work else { return };
            (joined, state.working) = (state.number, state.working + 1);
            drop(state);
            connection::contain_panic(work);
            self.lock().working -= 1;
            self.has_ended.notify_one();
        }
    }
}

/// Ends a round when dropped, also by a panic.
struct OpenRound<'a>(&'a Rounds);

impl Drop for OpenRound<'_> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.work = None;
        drop(self.0.has_ended.wait_while(state, |state| state.working > 0));
    }
}

/// The threads end when this is dropped.
pub struct HelperThreads {
    rounds: Arc<Rounds>,
    threads: Vec<JoinHandle<()>>,
}

impl HelperThreads {
    /// Starts as many as leave the recorder half of the cores.
    pub fn start() -> Self {
        let rounds = Arc::new(Rounds::default());
        let start = |_| {
            let rounds = rounds.clone();
            let help = move || _ = connection::contain_panic(|| connection::with_helper_sender(|| rounds.serve()));
            platform::spawn_without_signals(help)
        };
        let threads = (0..(platform::cores_for_threads() / 2).min(MAX_HELPERS)).map_while(start).collect();
        Self { rounds, threads }
    }

    /// Runs `work` on this thread, and on each helper that is ready before that ends. Returns once all have left it.
    pub fn run(&mut self, work: Work) {
        let _round = OpenRound(&self.rounds);
        let mut state = self.rounds.lock();
        // SAFETY: `_round` takes the reference back, and waits for those that use it, before this function ends.
        state.work = Some(unsafe { std::mem::transmute::<Work, Work<'static>>(work) });
        state.number += 1;
        drop(state);
        self.rounds.has_begun.notify_all();
        work();
    }
}

impl Drop for HelperThreads {
    fn drop(&mut self) {
        self.rounds.lock().is_last = true;
        self.rounds.has_begun.notify_all();
        self.threads.drain(..).for_each(platform::join);
    }
}
