//! When commands ran, by their devices' clocks. The times have frames of their own, which other readers skip.

use super::codec;
use super::error::Damage;
use super::frame::{Frame, Header, PendingFrame, kind};
use super::trace::Trace;
use crate::CallIndex;

/// How many go into one frame.
pub(super) const PER_FRAME: usize = 4096;

/// What the driver said of one command, in nanoseconds on its device's clock. Some drivers make the values up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceTime {
    /// The call that enqueued it.
    pub call: CallIndex,
    /// `CL_PROFILING_COMMAND_QUEUED`.
    pub queued: u64,
    /// `CL_PROFILING_COMMAND_START`.
    pub start: u64,
    /// `CL_PROFILING_COMMAND_END`.
    pub end: u64,
}

impl DeviceTime {
    /// Whether a running clock can have given them. A driver that has none gives constants such as 0, 1, 2 and 3.
    pub fn is_plausible(&self) -> bool {
        const EARLIEST_START: u64 = 16;
        (EARLIEST_START..=self.end).contains(&self.start)
    }
}

/// The fields of a [`DeviceTime`] as differences, which take few bytes.
type Differences = [i64; 4];

pub(super) fn to_frame(times: &[DeviceTime]) -> PendingFrame {
    let (mut last_call, mut last_queued) = (0, 0);
    let differences = times.iter().map(|&DeviceTime { call, queued, start, end }| {
        let pairs = [(call.0, last_call), (queued, last_queued), (start, queued), (end, start)];
        (last_call, last_queued) = (call.0, queued);
        pairs.map(|(value, base)| value.wrapping_sub(base) as i64)
    });
    let mut body = Vec::new();
    codec::put(&mut body, &differences.collect::<Vec<Differences>>());
    PendingFrame { header: Header::new(kind::DEVICE_TIMES, 0, 0), directory: Vec::new(), body }
}

impl Trace {
    fn device_time_frames(&self) -> impl Iterator<Item = &Frame> {
        self.index.frames.iter().filter(|frame| frame.header.kind == kind::DEVICE_TIMES)
    }

    /// Whether it holds any [`DeviceTime`].
    pub fn has_device_times(&self) -> bool {
        self.device_time_frames().next().is_some()
    }

    /// The times that capture took, in the order of their calls, with at most one for each.
    pub fn device_times(&self) -> Result<Vec<DeviceTime>, Damage> {
        let mut times = Vec::new();
        for frame in self.device_time_frames() {
            let stored = self.mapped.body(frame).and_then(|body| codec::take::<Vec<Differences>>(&mut &*body));
            let (mut call, mut queued) = (0u64, 0u64);
            for [to_call, to_queued, to_start, to_end] in stored.map_err(|flaw| self.record_flaw(frame.offset, flaw))? {
                (call, queued) = (call.wrapping_add_signed(to_call), queued.wrapping_add_signed(to_queued));
                let start = queued.wrapping_add_signed(to_start);
                // A trace that was cut short can have the time of a call whose entry it has lost.
                if call < self.summary().calls {
                    let end = start.wrapping_add_signed(to_end);
                    times.push(DeviceTime { call: CallIndex(call), queued, start, end });
                }
            }
            // However often a file repeats a call, memory follows the number of calls.
            if times.len() as u64 / 2 > self.summary().calls {
                keep_one_for_each_call(&mut times);
            }
        }
        keep_one_for_each_call(&mut times);
        Ok(times)
    }
}

fn keep_one_for_each_call(times: &mut Vec<DeviceTime>) {
    times.sort_by_key(|time| time.call);
    times.dedup_by_key(|time| time.call);
}
