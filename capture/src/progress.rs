//! How far a capture has come, and whether its trace grows fast.

use std::collections::VecDeque;
use std::time::Duration;

/// Growth is judged over this long.
const RECENT: Duration = Duration::from_secs(10);
/// The growth within that time that counts as fast, while kernels are launched. It comes to 36 GB an hour.
const FAST: u64 = 100_000_000;
/// The same without launches. It is higher because an app often uploads its input once, which no option avoids.
const FAST_WITHOUT_LAUNCHES: u64 = 10 * FAST;

/// How far a capture has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Since the app was started.
    pub elapsed: Duration,
    /// The app's calls so far.
    pub calls: u64,
    /// The launches among them.
    pub launches: u64,
    /// What the capture takes on disk.
    pub bytes: u64,
}

/// The recent growth of a trace that grows fast.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FastGrowth {
    /// Its rate.
    pub bytes_per_second: u64,
    /// Whether the app launched kernels meanwhile, so that keeping fewer launches would help.
    pub has_launches: bool,
}

/// Finds the first moment at which a trace grows fast.
pub(crate) struct GrowthWatch {
    /// Oldest first. The first is the newest of those that are not recent.
    earlier: VecDeque<Progress>,
    has_found: bool,
}

impl GrowthWatch {
    pub fn new() -> Self {
        Self { earlier: [Progress::default()].into(), has_found: false }
    }

    /// Takes the newest figures. It answers at most once.
    pub fn observe(&mut self, now: Progress) -> Option<FastGrowth> {
        if self.has_found {
            return None;
        }
        while self.earlier.get(1).is_some_and(|second| second.elapsed + RECENT <= now.elapsed) {
            self.earlier.pop_front();
        }
        // The shortest span gives the present rate, without the time in which the app built its programs.
        let found = self.earlier.iter().rev().find_map(|then| fast_growth(*then, now));
        self.earlier.push_back(now);
        self.has_found = found.is_some();
        found
    }
}

fn fast_growth(then: Progress, now: Progress) -> Option<FastGrowth> {
    let (grown, span) = (now.bytes.saturating_sub(then.bytes), now.elapsed.saturating_sub(then.elapsed));
    let has_launches = now.launches > then.launches;
    let threshold = if has_launches { FAST } else { FAST_WITHOUT_LAUNCHES };
    let is_fast = grown as f64 >= threshold as f64 * span.div_duration_f64(RECENT).max(1.0);
    is_fast.then(|| FastGrowth { bytes_per_second: (grown as f64 / span.as_secs_f64()) as u64, has_launches })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each finding with its second, in a minute for which `at` gives the launches and megabytes so far.
    fn findings(at: impl Fn(u64) -> (u64, u64)) -> Vec<(u64, u64, bool)> {
        let mut watch = GrowthWatch::new();
        let observe = |second| {
            let (elapsed, (launches, megabytes)) = (Duration::from_secs(second), at(second));
            let found = watch.observe(Progress { elapsed, calls: launches, launches, bytes: megabytes * 1_000_000 })?;
            Some((second, found.bytes_per_second / 1_000_000, found.has_launches))
        };
        (1..=60).filter_map(observe).collect()
    }

    #[test]
    fn fast_growth_is_found_once_with_its_present_rate() {
        assert_eq!(findings(|second| (second, 500 * second)), [(1, 500, true)]);
        assert_eq!(findings(|second| (second, 50 * second.saturating_sub(30))), [(32, 50, true)]);
        assert_eq!(findings(|second| (0, 250 * second)), [(4, 250, false)]);
    }

    #[test]
    fn slow_growth_and_one_upload_are_not_fast() {
        assert_eq!(findings(|second| (second, 9 * second)), []);
        assert_eq!(findings(|second| (0, if second > 5 { 600 } else { 0 })), []);
    }
}
