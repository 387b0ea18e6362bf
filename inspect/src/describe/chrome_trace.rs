//! A trace's timed calls as Chrome trace JSON, which Perfetto opens.

use super::{CommandTimes, DeviceTimes, Printable, arguments, time_in_call};
use clreplay_format::{Call, Kind, ObjectId, ProcessId, Summary, Time, Trace};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::Range;

/// Queues are tracks beside a process's threads, and are numbered above them.
const FIRST_QUEUE_TRACK: u64 = 1 << 24;

/// Writes a slice on its thread's track for each timed call, and one on its queue's for each command that has device
/// times or whose completion was recorded.
pub struct Timeline<'a, W> {
    out: W,
    summary: &'a Summary,
    tracks: BTreeSet<(ProcessId, u64)>,
    /// Perfetto drops a slice that overlaps another of its track in part, so a queue has as many as it needs.
    queues: BTreeMap<ObjectId, Vec<QueueTrack>>,
    queue_tracks: u64,
    estimates: CommandTimes,
    device_times: DeviceTimes,
    is_empty: bool,
}

/// Commands that do not overlap, in nanoseconds.
struct QueueTrack {
    number: u64,
    /// The end of those that are forgotten.
    taken_until: u64,
    /// The others' ends, each with its start.
    taken: BTreeMap<u64, u64>,
}

impl QueueTrack {
    /// Takes in a command, if there is room for it. No later one is expected to start before `now`.
    fn take(&mut self, time: &Range<u64>, now: u64) -> bool {
        while let Some(past) = self.taken.first_entry().filter(|first| *first.key() <= now) {
            self.taken_until = past.remove_entry().0;
        }
        let next = self.taken.range(time.start.saturating_add(1)..).next();
        let has_room = time.start >= self.taken_until && next.is_none_or(|(_, start)| *start >= time.end);
        if has_room {
            self.taken.entry(time.end).and_modify(|start| *start = time.start.min(*start)).or_insert(time.start);
        }
        has_room
    }
}

impl<'a, W: Write> Timeline<'a, W> {
    /// Begins a file in which the commands' times are all estimates.
    pub fn new(mut out: W, summary: &'a Summary) -> io::Result<Self> {
        out.write_all(b"{\"traceEvents\":[")?;
        let (tracks, queues, queue_tracks, estimates, device_times) = Default::default();
        let mut timeline = Self { out, summary, tracks, queues, queue_tracks, estimates, device_times, is_empty: true };
        for process in summary.processes.iter().map(|summary| &summary.process) {
            let name = process.command.first().map(|name| name.lossy()).unwrap_or_default();
            timeline
                .event(&json!({"ph": "M", "name": "process_name", "pid": pid(process.id), "args": {"name": name}}))?;
        }
        Ok(timeline)
    }

    /// Begins a file that has a trace's device times. Their places are best if each call is [added](Self::add) or
    /// [skipped](Self::skip).
    pub fn of(out: W, trace: &'a Trace) -> io::Result<Self> {
        Ok(Self { device_times: DeviceTimes::for_timeline(trace), ..Self::new(out, trace.summary())? })
    }

    /// Takes in a call that is not to be shown.
    pub fn skip(&mut self, call: &Call) {
        self.device_times.on_host_clock(call, self.summary);
    }

    /// Adds a call, if it is timed.
    pub fn add(&mut self, call: &Call) -> io::Result<()> {
        let (measured, estimated) = (self.device_times.on_host_clock(call, self.summary), self.estimates.next(call));
        let Some(in_call) = time_in_call(call, self.summary).map(nanoseconds) else { return Ok(()) };
        let status = call.failure().or(call.status()).map(|status| status.to_string());
        let mut args = json!({"call": call.index.0, "status": status});
        for (name, value) in arguments(call).into_iter().filter(|(_, value)| *value != Printable::Null) {
            args[name] = value.to_string().into();
        }
        let kernel = call.kernel.as_ref().map(|name| clreplay_model::readable_kernel_name(&name.lossy()).into_owned());
        let name = kernel.as_ref().map_or(call.function.name.into(), |name| format!("{} {name}", call.function.name));

        let track = u64::from(call.thread.0) + 1;
        self.name_track(call.process, track, || format!("thread {}", call.thread.0))?;
        self.slice(call.process, track, &name, &in_call, &args)?;

        args["timing"] = if measured.is_some() { "device" } else { "estimate" }.into();
        let Some((ran, queue)) = measured.or(estimated.map(nanoseconds)).zip(call.queue()) else { return Ok(()) };
        let track = self.queue_track(queue, &ran, in_call.start);
        self.name_track(call.process, track, || Printable::object(Kind::Queue, queue).to_string())?;
        self.slice(call.process, track, kernel.as_deref().unwrap_or(call.function.name), &ran, &args)
    }

    /// Ends the file.
    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }

    fn queue_track(&mut self, queue: ObjectId, time: &Range<u64>, now: u64) -> u64 {
        let tracks = self.queues.entry(queue).or_default();
        tracks.iter_mut().find_map(|track| track.take(time, now).then_some(track.number)).unwrap_or_else(|| {
            let number = FIRST_QUEUE_TRACK + self.queue_tracks;
            self.queue_tracks += 1;
            tracks.push(QueueTrack { number, taken_until: 0, taken: [(time.end, time.start)].into() });
            number
        })
    }

    fn name_track(&mut self, process: ProcessId, track: u64, name: impl FnOnce() -> String) -> io::Result<()> {
        if !self.tracks.insert((process, track)) {
            return Ok(());
        }
        let args = json!({"name": name()});
        self.event(&json!({"ph": "M", "name": "thread_name", "pid": pid(process), "tid": track, "args": args}))
    }

    fn slice(&mut self, of: ProcessId, track: u64, name: &str, time: &Range<u64>, args: &Value) -> io::Result<()> {
        let [start, length] = [time.start, time.end.saturating_sub(time.start)].map(microseconds);
        let category = if track < FIRST_QUEUE_TRACK { "call" } else { "command" };
        self.event(&json!({
            "ph": "X", "name": name, "cat": category, "pid": pid(of), "tid": track, "ts": start, "dur": length, "args": args
        }))
    }

    fn event(&mut self, event: &Value) -> io::Result<()> {
        write!(self.out, "{}\n{event}", if std::mem::take(&mut self.is_empty) { "" } else { "," })
    }
}

fn nanoseconds(time: Range<Time>) -> Range<u64> {
    time.start.0.saturating_mul(1000)..time.end.0.saturating_mul(1000)
}

fn microseconds(nanoseconds: u64) -> Value {
    if nanoseconds.is_multiple_of(1000) { (nanoseconds / 1000).into() } else { (nanoseconds as f64 / 1e3).into() }
}

/// Viewers take process and thread 0 for the idle task, so both count from 1.
fn pid(process: ProcessId) -> u64 {
    u64::from(process.0) + 1
}

#[test]
fn a_track_takes_commands_in_any_order_unless_they_overlap() {
    let mut track = QueueTrack { number: 0, taken_until: 0, taken: BTreeMap::new() };
    let times = [50..60, 10..20, 20..50, 15..25, 55..55, 0..100, 60..60, 59..61, 60..70];
    assert_eq!(times.map(|time| track.take(&time, 0)), [true, true, true, false, false, false, true, false, true]);
    assert!(!track.take(&(0..5), 65) && track.take(&(70..75), 65) && track.taken.len() == 2);
}
