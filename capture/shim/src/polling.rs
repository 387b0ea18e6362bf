//! Waits for what nothing announces.

use crate::platform::sleep;
use std::time::{Duration, Instant};

/// Asks until there is an answer, or the deadline has passed. The longer that takes, the longer it sleeps in between.
pub fn poll_until<T>(deadline: Instant, ask: impl Fn() -> Option<T>) -> Option<T> {
    let mut began = None;
    loop {
        if let Some(answer) = ask() {
            return Some(answer);
        }
        let now = Some(Instant::now()).filter(|now| *now < deadline)?;
        match now - *began.get_or_insert(now) {
            waited if waited < Duration::from_micros(200) => std::thread::yield_now(),
            waited => sleep((waited / 32).min(Duration::from_millis(1))),
        }
    }
}

/// Waits until a condition holds, and says whether it did by the deadline.
pub fn wait_until(deadline: Instant, is_done: impl Fn() -> bool) -> bool {
    poll_until(deadline, || is_done().then_some(())).is_some()
}
