//! Where the window of a capture begins and ends, as all of the app's processes and the recorder see it.
//!
//! A window is made of segments, each of which can begin a trace. It has one, unless only its last launches are kept.

use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// A part of an app's run. Later ones are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Segment(pub u64);

impl Segment {
    /// All that precedes the window.
    pub const BEFORE: Self = Self(0);
    /// All that follows it.
    pub const AFTER: Self = Self(u64::MAX);

    /// The segment that begins with this launch.
    pub fn starting_at(launch: u64) -> Self {
        Self(launch + 1)
    }

    /// The number of its first launch, if it is part of the window.
    pub fn first_launch(self) -> Option<u64> {
        self.0.checked_sub(1).filter(|_| self != Self::AFTER)
    }
}

/// One end of the window. With zeros it never comes.
#[derive(Default)]
#[repr(C)]
pub struct WindowEdge {
    /// One more than the number of the launch before which it lies.
    launch: AtomicU64,
    /// The hash of the name of the kernel before whose launch it lies.
    kernel: AtomicU64,
    has_come: AtomicBool,
}

fn name_hash(name: &[u8]) -> u64 {
    let mut hasher = std::hash::DefaultHasher::new();
    std::hash::Hasher::write(&mut hasher, name);
    std::hash::Hasher::finish(&hasher) | 1
}

impl WindowEdge {
    /// Puts it just before a launch.
    pub fn set_launch(&self, launch: u64) {
        self.launch.store(launch.saturating_add(1), Relaxed);
    }

    /// Puts it just before the launch of a kernel.
    pub fn set_kernel(&self, name: &[u8]) {
        self.kernel.store(name_hash(name), Relaxed);
    }

    /// Puts it before the next command.
    pub fn set_now(&self) {
        self.has_come.store(true, Relaxed);
    }

    /// Whether it has been put there.
    pub fn has_come(&self) -> bool {
        self.has_come.load(Relaxed)
    }

    /// Whether it lies before the launch of some kernel.
    pub fn has_kernel(&self) -> bool {
        self.kernel.load(Relaxed) != 0
    }

    /// Whether it lies before the launch of this one.
    pub fn is_kernel(&self, name: &[u8]) -> bool {
        self.kernel.load(Relaxed) == name_hash(name)
    }

    fn precedes(&self, launch: Option<u64>) -> bool {
        let at = self.launch.load(Relaxed).checked_sub(1);
        self.has_come.load(Relaxed) || at.zip(launch).is_some_and(|(at, launch)| at <= launch)
    }
}

/// Which edges of the window name a launch's kernel.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct KernelEdges {
    /// The start does.
    pub starts: bool,
    /// The stop does.
    pub stops: bool,
}

/// The window. Its rules are set before the app starts.
#[derive(Default)]
#[repr(C)]
pub struct SharedWindow {
    /// Where it begins.
    pub start: WindowEdge,
    /// Where it ends.
    pub stop: WindowEdge,
    is_used: AtomicBool,
    /// The launches in a segment; 0 if there is no limit.
    segment_length: AtomicU64,
    launches: AtomicU64,
    segment: AtomicU64,
}

impl SharedWindow {
    /// Makes the capture one of a window. Unless `segment_length` is 0, a new segment begins after so many launches.
    pub fn enable(&self, segment_length: u64) {
        self.segment_length.store(segment_length, Relaxed);
        self.is_used.store(true, Relaxed);
    }

    /// Whether the capture has a window.
    #[inline]
    pub fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    /// Whether the recorder drops old segments.
    #[inline]
    pub fn keeps_last(&self) -> bool {
        self.segment_length.load(Relaxed) != 0
    }

    /// How many launches the app has made.
    pub fn launches(&self) -> u64 {
        self.launches.load(SeqCst)
    }

    /// Counts a launch as the one with this number, unless another has been counted meanwhile.
    pub fn count_launch(&self, number: u64) -> bool {
        self.launches.compare_exchange(number, number + 1, SeqCst, SeqCst).is_ok()
    }

    /// The latest segment that any process has begun.
    pub fn segment(&self) -> Segment {
        Segment(self.segment.load(SeqCst))
    }

    /// Begins a segment, unless another has followed `current` meanwhile. Gives the one that is now the latest.
    pub fn advance(&self, current: Segment, next: Segment) -> Segment {
        self.segment.compare_exchange(current.0, next.0, SeqCst, SeqCst).map_or_else(Segment, |_| next)
    }

    /// The segment for a call that follows so many launches, while `current` is the latest. A launch has `kernel`.
    pub fn segment_for(&self, current: Segment, launches: u64, kernel: Option<KernelEdges>) -> Segment {
        let (number, kernel) = (kernel.map(|_| launches), kernel.unwrap_or_default());
        let length = self.segment_length.load(Relaxed);
        match current.first_launch() {
            _ if current == Segment::AFTER || self.stop.precedes(number) => Segment::AFTER,
            None if self.start.precedes(number) || kernel.starts => Segment::starting_at(launches),
            Some(first) if kernel.stops && launches > first => Segment::AFTER,
            Some(first) if length != 0 && number >= Some(first.saturating_add(length)) => {
                Segment::starting_at(launches)
            }
            _ => current,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OTHER: KernelEdges = KernelEdges { starts: false, stops: false };

    /// The first launch of each launch's segment.
    fn run(window: &SharedWindow, kernels: &[KernelEdges]) -> Vec<Option<u64>> {
        let launch = |kernel: &KernelEdges| {
            let (current, number) = (window.segment(), window.launches());
            let segment = window.advance(current, window.segment_for(current, number, Some(*kernel)));
            assert!(window.count_launch(number) && window.segment_for(segment, number + 1, None) == segment);
            segment.first_launch()
        };
        kernels.iter().map(launch).collect()
    }

    #[test]
    fn a_window_holds_its_start_but_not_its_stop() {
        let window = SharedWindow::default();
        window.start.set_launch(1);
        window.stop.set_launch(3);
        assert_eq!(run(&window, &[OTHER; 5]), [None, Some(1), Some(1), None, None]);
    }

    #[test]
    fn one_kernel_at_both_edges_gives_one_iteration() {
        let both = KernelEdges { starts: true, stops: true };
        let segments = run(&SharedWindow::default(), &[OTHER, both, OTHER, both, OTHER, both]);
        assert_eq!(segments, [None, Some(1), Some(1), None, None, None]);
    }

    #[test]
    fn segments_follow_one_another() {
        let window = SharedWindow::default();
        window.enable(2);
        window.start.set_launch(1);
        assert_eq!(run(&window, &[OTHER; 6]), [None, Some(1), Some(1), Some(3), Some(3), Some(5)]);
    }

    #[test]
    fn of_two_processes_that_begin_a_segment_the_first_wins() {
        let (window, first, second) = (SharedWindow::default(), Segment::starting_at(7), Segment::starting_at(8));
        assert_eq!([first, second].map(|next| window.advance(Segment::BEFORE, next)), [first, first]);
    }
}
