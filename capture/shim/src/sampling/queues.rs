//! The queues that may hold unfinished commands which write device memory, and which the shim does not follow.

use rustc_hash::FxHashMap;

/// Counts of the calls that enqueue such commands on one queue.
#[derive(Clone, Copy, Default)]
struct Calls {
    entered: u64,
    returned: u64,
}

#[derive(Default)]
pub struct UnfollowedQueues {
    queues: FxHashMap<u64, Calls>,
    /// Rises with each such call, so that the counts of a queue never repeat.
    all_calls: u64,
}

/// Stands for the commands that a queue had been given at one moment.
#[derive(Clone, Copy)]
pub struct QueuePosition(u64);

impl UnfollowedQueues {
    #[inline]
    pub fn enter(&mut self, queue: u64) {
        let start = Calls { entered: self.all_calls, returned: self.all_calls };
        self.queues.entry(queue).or_insert(start).entered += 1;
        self.all_calls += 1;
    }

    #[inline]
    pub fn leave(&mut self, queue: u64) {
        self.queues.entry(queue).and_modify(|calls| calls.returned += 1);
    }

    pub fn all(&self) -> Vec<u64> {
        self.queues.keys().copied().collect()
    }

    /// Whether another thread is giving the queue such a command now.
    pub fn is_in_call(&self, queue: u64) -> bool {
        self.queues.get(&queue).is_some_and(|calls| calls.returned < calls.entered)
    }

    /// What a wait for the queue that begins now will cover; `None` if it has no such commands.
    pub fn position(&self, queue: u64) -> Option<QueuePosition> {
        self.queues.get(&queue).map(|calls| QueuePosition(calls.returned))
    }

    /// The commands up to a position have ended.
    pub fn reached(&mut self, queue: u64, position: QueuePosition) {
        if self.queues.get(&queue).is_some_and(|calls| calls.entered == position.0) {
            self.queues.remove(&queue);
        }
    }

    /// Says whether the queue was among them.
    pub fn remove(&mut self, queue: u64) -> bool {
        self.queues.remove(&queue).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_covers_only_the_calls_that_had_returned_when_it_began() {
        let mut queues = UnfollowedQueues::default();
        queues.enter(7);
        let during_call = queues.position(7).unwrap();
        assert!(queues.is_in_call(7));
        queues.leave(7);
        queues.reached(7, during_call);
        assert_eq!(queues.all(), [7]);

        let after_call = queues.position(7).unwrap();
        queues.reached(7, after_call);
        assert!(queues.all().is_empty());

        // Another thread's wait, which began at the same time, returns only after the next command.
        queues.enter(7);
        queues.leave(7);
        queues.reached(7, after_call);
        assert_eq!(queues.all(), [7]);
    }
}
