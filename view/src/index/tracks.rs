//! Lays out the timed calls on the tracks of their threads, and the commands on those of their queues.

use clreplay_format::{Action, Call, CallIndex, Kind, ObjectId, State, Summary, Time};
use clreplay_inspect::describe::{CommandTimes, DeviceTimes, Printable, has_error, time_in_call};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

/// Slices that overlap get lanes of their own, up to this many for each track. Past that they are shortened.
const MAX_LANES: usize = 4;
/// The same for commands that have device times, whose overlap is real.
const MAX_DEVICE_LANES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    /// With its process.
    Thread(u32, u32),
    Queue(ObjectId),
}

impl fmt::Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Thread(0, thread) => write!(f, "thread {thread}"),
            Self::Thread(process, thread) => write!(f, "process {process}, thread {thread}"),
            Self::Queue(queue) => Printable::object(Kind::Queue, queue).fmt(f),
        }
    }
}

/// A call or a command, in microseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slice {
    pub start: u64,
    length: u32,
    pub call: u32,
}

impl Slice {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.length.into())
    }
}

/// Slices that do not overlap, in the order of both their times and their calls.
pub type Lane = Vec<Slice>;

#[derive(Default)]
pub struct Tracks {
    pub lanes: BTreeMap<Track, Vec<Lane>>,
    /// Each call that waits, with a command that it waits for, in the order of the first.
    pub waits: Vec<(u32, u32)>,
    /// How many commands were not seen to complete, and so stand where they were enqueued.
    pub untimed: u64,
    /// The calls that have an error, in order.
    errors: Vec<u32>,
    estimates: CommandTimes,
    pub device_times: DeviceTimes,
    /// The commands that are drawn where their device times put them, in order.
    measured: Vec<u32>,
    latest_commands: FxHashMap<ObjectId, u32>,
}

impl Tracks {
    /// Takes in the next call, with the state before it.
    pub fn add(&mut self, call: &Call, state: &State, summary: &Summary) {
        let measured =
            self.device_times.on_host_clock(call, summary).map(|it| Time(it.start / 1000)..Time(it.end / 1000));
        let Some(in_call) = time_in_call(call, summary) else { return };
        let (entered, number) = (in_call.start, call.index.0 as u32);
        self.errors.extend(has_error(call).then_some(number));
        self.put(Track::Thread(call.process.0, call.thread.0), in_call, number, MAX_LANES);

        let awaited = call.wait_list().iter().filter_map(|event| Some(state.object(*event)?.made_by.0 as u32));
        self.waits.extend(awaited.map(|command| (number, command)));
        let Some(queue) = state.queue_of(call) else { return };
        if call.function.action == Action::Finish {
            self.waits.extend(self.latest_commands.get(&queue).map(|command| (number, *command)));
        }
        let estimate = self.estimates.next(call);
        if call.function.enqueues && call.succeeded() {
            let (is_measured, ran) = (measured.is_some(), measured.or(estimate));
            self.untimed += u64::from(ran.is_none());
            let max_lanes = if is_measured { MAX_DEVICE_LANES } else { MAX_LANES };
            let is_in_place = self.put(Track::Queue(queue), ran.unwrap_or(entered..entered), number, max_lanes);
            self.measured.extend((is_measured && is_in_place).then_some(number));
            self.latest_commands.insert(queue, number);
        }
    }

    /// How long a command ran by its device's clock, in nanoseconds, if that is what its slice shows.
    pub fn device_time(&self, call: u32) -> Option<u64> {
        self.measured.binary_search(&call).ok()?;
        self.device_times.get(CallIndex(call.into())).map(|time| time.end - time.start)
    }

    /// Whether any of some consecutive slices of a lane is a call that has an error.
    pub fn has_error_among(&self, slices: &[Slice]) -> bool {
        let (Some(first), Some(last)) = (slices.first(), slices.last()) else { return false };
        let later = self.errors[self.errors.partition_point(|call| *call < first.call)..].iter();
        let is_among = |call: &u32| slices.binary_search_by_key(call, |slice| slice.call).is_ok();
        later.take_while(|call| **call <= last.call).any(is_among)
    }

    /// Says whether the slice could keep its start.
    fn put(&mut self, track: Track, time: Range<Time>, call: u32, max_lanes: usize) -> bool {
        let (lanes, end_of) = (self.lanes.entry(track).or_default(), |lane: &Lane| lane.last().map_or(0, Slice::end));
        let free = lanes.iter().position(|lane| end_of(lane) <= time.start.0);
        let place = free.unwrap_or(lanes.len().min(max_lanes - 1));
        lanes.extend((place == lanes.len()).then(Lane::new));
        let start = time.start.0.max(end_of(&lanes[place]));
        let length = time.end.0.saturating_sub(start).try_into().unwrap_or(u32::MAX);
        lanes[place].push(Slice { start, length, call });
        start == time.start.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_that_overlap_get_lanes_of_their_own() {
        let (mut tracks, track) = (Tracks::default(), Track::Thread(0, 0));
        for (call, (start, end)) in
            [(0, 100), (10, 20), (20, 90), (30, 80), (40, 70), (50, 75), (100, 90)].iter().enumerate()
        {
            tracks.put(track, Time(*start)..Time(*end), call as u32, MAX_LANES);
        }
        let times = |lane: &Lane| Vec::from_iter(lane.iter().map(|slice| (slice.start, slice.end())));
        let lanes = Vec::from_iter(tracks.lanes[&track].iter().map(times));
        assert_eq!(
            lanes,
            [vec![(0, 100), (100, 100)], vec![(10, 20), (20, 90)], vec![(30, 80)], vec![(40, 70), (70, 75)]]
        );
    }
}
