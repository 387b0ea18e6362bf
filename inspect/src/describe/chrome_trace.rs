//! A trace's timed calls as Chrome trace JSON, which Perfetto opens.

use super::{CommandTimes, Printable, arguments};
use clreplay_format::{Call, Kind, ObjectId, ProcessId, Summary, Time};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

/// Queues are tracks beside a process's threads, and are numbered above them.
const FIRST_QUEUE_TRACK: u64 = 1 << 24;

/// Writes a slice on its thread's track for each timed call, and one on its queue's for each command whose
/// completion was recorded.
pub struct Timeline<'a, W> {
    out: W,
    summary: &'a Summary,
    tracks: BTreeSet<(ProcessId, u64)>,
    /// Each queue's track.
    queues: BTreeMap<ObjectId, u64>,
    times: CommandTimes,
    is_empty: bool,
}

impl<'a, W: Write> Timeline<'a, W> {
    /// Begins the file.
    pub fn new(mut out: W, summary: &'a Summary) -> io::Result<Self> {
        out.write_all(b"{\"traceEvents\":[")?;
        let (tracks, queues, times) = Default::default();
        let mut timeline = Self { out, summary, tracks, queues, times, is_empty: true };
        for process in summary.processes.iter().map(|summary| &summary.process) {
            let name = process.command.first().map(|name| name.lossy()).unwrap_or_default();
            timeline
                .event(&json!({"ph": "M", "name": "process_name", "pid": pid(process.id), "args": {"name": name}}))?;
        }
        Ok(timeline)
    }

    /// Adds a call, if it is timed.
    pub fn add(&mut self, call: &Call) -> io::Result<()> {
        let Some(entered) = call.time else { return Ok(()) };
        let status = call.failure().or(call.status()).map(|status| status.to_string());
        let mut args = json!({"call": call.index.0, "status": status});
        for (name, value) in arguments(call).into_iter().filter(|(_, value)| *value != Printable::Null) {
            args[name] = value.to_string().into();
        }
        let kernel = call.kernel.as_ref().map(|name| clreplay_model::readable_kernel_name(&name.lossy()).into_owned());
        let name = kernel.as_ref().map_or(call.function.name.into(), |name| format!("{} {name}", call.function.name));

        // A call that never returned lasts as long as its process.
        let process_end = || self.summary.process(call.process)?.end.map(|end| end.time);
        let returned = call.outcome.as_ref().map_or_else(process_end, |outcome| outcome.time).unwrap_or(entered);
        let track = u64::from(call.thread.0) + 1;
        self.name_track(call.process, track, || format!("thread {}", call.thread.0))?;
        self.slice(call.process, track, &name, entered, returned, &args)?;

        let Some((ran, queue)) = self.times.next(call).zip(call.queue()) else { return Ok(()) };
        let new_track = FIRST_QUEUE_TRACK + self.queues.len() as u64;
        let track = *self.queues.entry(queue).or_insert(new_track);
        self.name_track(call.process, track, || Printable::object(Kind::Queue, queue).to_string())?;
        self.slice(call.process, track, kernel.as_deref().unwrap_or(call.function.name), ran.start, ran.end, &args)
    }

    /// Ends the file.
    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }

    fn name_track(&mut self, process: ProcessId, track: u64, name: impl FnOnce() -> String) -> io::Result<()> {
        if !self.tracks.insert((process, track)) {
            return Ok(());
        }
        let args = json!({"name": name()});
        self.event(&json!({"ph": "M", "name": "thread_name", "pid": pid(process), "tid": track, "args": args}))
    }

    fn slice(&mut self, of: ProcessId, track: u64, name: &str, start: Time, end: Time, args: &Value) -> io::Result<()> {
        let (start, length) = (start.0, end.0.saturating_sub(start.0));
        let category = if track < FIRST_QUEUE_TRACK { "call" } else { "command" };
        self.event(&json!({
            "ph": "X", "name": name, "cat": category, "pid": pid(of), "tid": track, "ts": start, "dur": length, "args": args
        }))
    }

    fn event(&mut self, event: &Value) -> io::Result<()> {
        write!(self.out, "{}\n{event}", if std::mem::take(&mut self.is_empty) { "" } else { "," })
    }
}

/// Viewers take process and thread 0 for the idle task, so both count from 1.
fn pid(process: ProcessId) -> u64 {
    u64::from(process.0) + 1
}
