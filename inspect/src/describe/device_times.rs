//! Puts the times that devices gave for their commands on the host's clock.
//!
//! The two clocks differ by an offset, which drifts. But a command is queued during its call, and ends before the host
//! sees that, so each one bounds the offset. The offset starts at its lower bound, and moves only as far as a bound demands.

use clreplay_format::{Action, Call, CallIndex, DeviceTime, Kind, ObjectId, Role, Summary, Time, Trace};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// In a trace that has lost its end, a command that is said to end later than this after its call is not believed.
const LONGEST: i128 = 3600 * 1_000_000_000;

/// How far a trace is read beforehand, for the offsets with which to begin.
const FIRST_COMMANDS: usize = 64;
const FIRST_CALLS: u64 = 100_000;

/// A trace's device times. It takes in the calls in order.
#[derive(Default)]
pub struct DeviceTimes {
    times: Vec<DeviceTime>,
    /// Each queue's device.
    devices: FxHashMap<ObjectId, ObjectId>,
    /// The host's clock less each device's, in nanoseconds.
    offsets: FxHashMap<ObjectId, i128>,
    /// When each queue's latest command ended, on the device's clock and on the host's.
    latest: FxHashMap<ObjectId, (u64, i128)>,
}

/// What the host saw of a command, in nanoseconds.
struct HostView {
    call: Range<i128>,
    /// It had ended by then.
    ended_by: i128,
}

impl DeviceTimes {
    /// Those of a trace. If they are damaged there are none, and the trace remembers that.
    pub fn of(trace: &Trace) -> Self {
        let mut times = trace.device_times().unwrap_or_default();
        times.retain(DeviceTime::is_plausible);
        Self { times, ..Self::default() }
    }

    /// The same, for [`Self::on_host_clock`]. The first launch's call often compiles, and so says little of the offset.
    /// That is therefore learnt from the first commands beforehand.
    pub fn for_timeline(trace: &Trace) -> Self {
        let mut this = Self::of(trace);
        let last = this.times.iter().take(FIRST_COMMANDS).next_back().map(|time| time.call.0.min(FIRST_CALLS));
        for call in trace.calls(CallIndex(0)).take(last.map_or(0, |last| last as usize + 1)).map_while(Result::ok) {
            this.on_host_clock(&call, trace.summary());
        }
        this.latest.clear();
        this
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Those of a call's command.
    pub fn get(&self, call: CallIndex) -> Option<DeviceTime> {
        self.times.binary_search_by_key(&call, |time| time.call).ok().map(|at| self.times[at])
    }

    /// When the next call's command ran, in nanoseconds since the capture began. It lasts as long as the device said, and
    /// never starts before its call. `None` if it has no times, or if they contradict what the host saw.
    pub fn on_host_clock(&mut self, call: &Call, summary: &Summary) -> Option<Range<u64>> {
        if call.function.action == Action::MakeQueue && !self.is_empty() {
            self.devices.extend(call.result().zip(call.handle(Kind::Device)));
        }
        let time = call.function.enqueues.then(|| self.get(call.index))??;
        // The times are truncated to microseconds.
        let [down, up] = [0, 1].map(|added| move |time: Time| (i128::from(time.0) + added) * 1000);
        let (entered, returned) = (down(call.time?), call.outcome.as_ref()?.time?);
        let is_blocking = call.by_role(|role| role == Role::Blocking).number() != 0;
        let last_moment = || summary.process(call.process)?.end.map(|end| end.time).or(summary.end.map(|end| end.time));
        let ended_by = is_blocking.then_some(returned).or(call.completion()).or_else(last_moment);
        let seen = HostView { call: entered..up(returned), ended_by: ended_by.map_or(entered + LONGEST, up) };
        self.place(call.queue().unwrap_or_default(), time, &seen)
    }

    fn place(&mut self, queue: ObjectId, time: DeviceTime, seen: &HostView) -> Option<Range<u64>> {
        let (lowest, highest) = offset_bounds(time, seen)?;
        let offset = self.offsets.entry(*self.devices.get(&queue).unwrap_or(&queue)).or_insert(lowest);
        *offset = (*offset).min(highest).max(lowest);
        let mut start = i128::from(time.start) + *offset;
        // A change of the offset must not make commands overlap that ran one after the other.
        if let Some((_, ended)) = self.latest.get(&queue).filter(|(ended, _)| *ended <= time.start) {
            start = start.max(*ended);
        }
        let end = start + i128::from(time.end - time.start);
        self.latest.insert(queue, (time.end, end));
        Some(start.try_into().ok()?..end.try_into().ok()?)
    }
}

/// The lowest and the highest offset that a command allows. They may cross by the little that the clocks' rates differ.
fn offset_bounds(time: DeviceTime, seen: &HostView) -> Option<(i128, i128)> {
    let [queued, start, end] = [time.queued, time.start, time.end].map(i128::from);
    let room = seen.ended_by - seen.call.start;
    let fits = |from: i128| from <= start && end - from <= room + room / 100;
    if fits(queued) {
        Some((seen.call.start - queued, (seen.call.end - queued).min(seen.ended_by - end)))
    } else {
        // Some drivers take the time of queueing from another clock.
        fits(start).then_some((seen.call.start - start, seen.ended_by - end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEVICE: u64 = 1 << 60;

    /// Places a command of a call that lasts for 10 ns.
    fn place(times: &mut DeviceTimes, entered: i128, [queued, start, end]: [u64; 3]) -> Option<Range<u64>> {
        let seen = HostView { call: entered..entered + 10, ended_by: 10_000 };
        times.place(ObjectId(1), DeviceTime { call: CallIndex(0), queued, start, end }, &seen)
    }

    #[test]
    fn commands_keep_their_distances_and_overlaps() {
        let times = &mut DeviceTimes::default();
        assert_eq!(place(times, 100, [0, 50, 500].map(|it| DEVICE + it)), Some(150..600));
        assert_eq!(place(times, 115, [20, 60, 70].map(|it| DEVICE + it)), Some(160..170));
        assert_eq!(place(times, 140, [41, 900, 950].map(|it| DEVICE + it)), Some(1000..1050));
    }

    #[test]
    fn a_clock_that_drifts_or_jumps_is_followed() {
        let times = &mut DeviceTimes::default();
        assert_eq!(place(times, 100, [0, 0, 1000].map(|it| DEVICE + it)), Some(100..1100));
        assert_eq!(place(times, 200, [150, 1000, 1010].map(|it| DEVICE + it)), Some(1100..1110));
        assert_eq!(place(times, 2000, [1500, 1505, 1510].map(|it| DEVICE + it)), Some(2005..2010));
        assert_eq!(place(times, 3000, [7000, 7005, 7010]), Some(3005..3010));
    }

    #[test]
    fn times_that_contradict_the_host_are_not_used() {
        let times = &mut DeviceTimes::default();
        assert_eq!(place(times, 100, [DEVICE, DEVICE, u64::MAX]), None);
        assert_eq!(place(times, 100, [0, DEVICE, DEVICE + 5]), Some(100..105));
        assert_eq!(place(times, 200, [u64::MAX, DEVICE + 300, DEVICE + 305]), Some(400..405));
    }
}
