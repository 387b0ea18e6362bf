//! Splits a list of traces into parts of about the same cost, alike on every machine.

use crate::{message, open};
use clreplay_format::{CallIndex, Key, Trace};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::Path;
use std::str::FromStr;

/// Rough times of `bisect`, in microseconds. No device is asked, since each machine must come to the same parts.
const START_COST: u64 = 200_000;
const BUILD_COST: u64 = 500_000;
const CALL_COST: u64 = 1;
const LAUNCH_COST: u64 = 50;
const BYTES_IN_A_MICROSECOND: u64 = 400;

/// How many calls of each trace are read, which takes about 10 ms. The rest are taken to wait as long as those did.
const SAMPLED_CALLS: u64 = 50_000;

/// One of the parts.
#[derive(Clone, Copy)]
pub struct Shard {
    /// From 0.
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(k, n)| Some((k.trim().parse().ok()?, n.trim().parse().ok()?)));
        match numbers {
            Some((number @ 1.., count)) if number <= count => Ok(Self { index: number - 1, count }),
            _ => Err("give K/N, with K from 1 to N, such as 2/8"),
        }
    }
}

/// Builds are counted, since their recorded times depend on what the driver had in its cache. Kernels count by the time
/// for which the app waited in the other calls.
fn cost(trace: &Trace) -> u64 {
    let (summary, mut builds, mut waited) = (trace.summary(), 0, 0u64);
    for call in trace.calls(CallIndex(0)).map_while(Result::ok).take(SAMPLED_CALLS as usize) {
        let time = call.time.zip(call.outcome.as_ref().and_then(|outcome| outcome.time));
        match time.filter(|_| call.queue().is_some() || call.function.takes(Key::event_list)) {
            Some((entered, returned)) => waited = waited.saturating_add(returned.0.saturating_sub(entered.0)),
            None => builds += u64::from(call.is_build()),
        }
    }
    let parts = [
        START_COST + builds * BUILD_COST,
        waited.saturating_mul(summary.calls.max(SAMPLED_CALLS)) / SAMPLED_CALLS,
        summary.calls.saturating_mul(CALL_COST),
        summary.launches.saturating_mul(LAUNCH_COST),
        summary.sizes.contents_unpacked / BYTES_IN_A_MICROSECOND,
    ];
    parts.into_iter().fold(0, u64::saturating_add)
}

impl Shard {
    /// Its traces, in their order. A file that cannot be opened is in one part too, where it is an error.
    pub fn select<'a>(self, paths: &[&'a Path]) -> Vec<&'a Path> {
        let cost_of = |path: &Path| {
            let warn = |error: &_| message::warn(format_args!("{error:#}; all shards must see the same files"));
            open::unwatched(path).inspect_err(warn).map_or(0, |trace| cost(&trace))
        };
        let chosen = self.positions(&Vec::from_iter(paths.iter().map(|path| (cost_of(path), *path))));
        if chosen.is_empty() {
            message::say(format_args!("shard {} of {} has no trace", self.index + 1, self.count));
        }
        chosen.into_iter().map(|at| paths[at]).collect()
    }

    /// Each trace goes to the part that has least so far, the costliest first. Names break ties, so the order of the
    /// list does not matter, which a shell's wildcard gives by its locale.
    fn positions(self, traces: &[(u64, &Path)]) -> Vec<usize> {
        let mut order = Vec::from_iter(0..traces.len());
        order.sort_by_key(|at| (Reverse(traces[*at].0), traces[*at].1));
        let mut parts = BinaryHeap::from_iter((0..self.count.min(traces.len())).map(|part| Reverse((0u64, part))));
        order.retain(|at| {
            parts.peek_mut().is_some_and(|mut least| {
                let Reverse((total, part)) = &mut *least;
                *total = total.saturating_add(traces[*at].0);
                *part == self.index
            })
        });
        order.sort_unstable();
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_trace_is_in_one_part_whatever_the_order_and_the_parts_are_even() {
        let mut random = fastrand::Rng::with_seed(1);
        let names = Vec::from_iter((0..40).map(|number| number.to_string()));
        for count in [1, 2, 7, 40, 50] {
            let mut traces = Vec::from_iter(names.iter().map(|name| (random.u64(0..5).pow(3), Path::new(name))));
            let parts = |traces: &[(u64, &Path)]| {
                let part = |index| Shard { index, count }.positions(traces).into_iter().map(|at| traces[at]);
                let named = |index| part(index).map(|(cost, path)| (cost, path.to_owned())).collect();
                (0..count).map(named).collect::<Vec<std::collections::BTreeSet<_>>>()
            };
            let first = parts(&traces);
            random.shuffle(&mut traces);
            assert_eq!(parts(&traces), first);
            assert_eq!(first.iter().map(|part| part.len()).sum::<usize>(), names.len());
            let totals = first.iter().map(|part| part.iter().map(|(cost, _)| cost).sum::<u64>());
            assert!(totals.clone().max().unwrap() - totals.min().unwrap() <= 64);
        }
    }

    #[test]
    fn parts_count_from_one() {
        assert!(["1/1", "3/3", "1/18446744073709551615"].iter().all(|text| text.parse::<Shard>().is_ok()));
        assert!(["0/3", "4/3", "1/0", "1", "/", "-1/2", "1/2/3"].iter().all(|text| text.parse::<Shard>().is_err()));
    }
}
