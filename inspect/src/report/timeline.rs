//! Lays out the commands of all queues before and after a failure, on one time axis.

use clreplay_format::{Action, Call, CallIndex, Damage, ObjectId, Trace};
use serde::Serialize;
use std::collections::{BTreeMap, VecDeque};

/// How many calls are shown before and after the one that the report is about.
const BEFORE: usize = 10;
const AFTER: usize = 4;

#[derive(Serialize)]
pub(super) struct TimelineChart {
    rows: Vec<TimelineRow>,
    /// The length of the axis.
    span: String,
}

#[derive(Serialize)]
struct TimelineRow {
    call: CallIndex,
    /// The queue, or the thread of a call that has none.
    track: String,
    /// Which of the tracks it is, for its colour.
    colour: usize,
    function: &'static str,
    kernel: Option<String>,
    /// Where its bar starts and how long it is, in hundredths of the axis.
    start: f64,
    length: f64,
    took: String,
    is_focus: bool,
}

fn duration(microseconds: u64) -> String {
    match microseconds {
        ..1000 => format!("{microseconds} µs"),
        1000..1_000_000 => format!("{:.1} ms", microseconds as f64 / 1e3),
        _ => format!("{:.2} s", microseconds as f64 / 1e6),
    }
}

/// When a call was entered, and when it or its command was seen to end.
fn times(call: &Call) -> (u64, Option<u64>) {
    let returned = call.outcome.as_ref().and_then(|outcome| outcome.time);
    (call.time.unwrap_or_default().0, call.completion().max(returned).map(|time| time.0))
}

impl TimelineChart {
    /// Without a `focus`, it shows how the trace ends.
    pub fn around(trace: &Trace, focus: Option<CallIndex>) -> Result<Self, Damage> {
        let (mut calls, mut after) = (VecDeque::new(), 0);
        for call in trace.calls(CallIndex(0)) {
            let call = call?;
            if Some(call.index) != focus && (call.time.is_none() || call.function.action == Action::Flush) {
                continue;
            }
            after += usize::from(focus.is_some_and(|focus| call.index > focus));
            if after > AFTER {
                break;
            }
            if after == 0 && calls.len() > BEFORE {
                calls.pop_front();
            }
            calls.push_back(call);
        }
        let timed = || calls.iter().filter(|call| call.time.is_some()).map(times);
        let first = timed().map(|(start, _)| start).min().unwrap_or(0);
        let span = timed().map(|(start, end)| end.unwrap_or(start)).max().unwrap_or(0).saturating_sub(first).max(1);
        let share = |time: u64| (time as f64 / span as f64 * 1e4).round() / 100.0;
        let (mut queues, mut latest) = (BTreeMap::<ObjectId, usize>::new(), first);
        let rows = calls.iter().map(|call| {
            let queue = call.queue();
            let (start, end) = if call.time.is_some() { times(call) } else { (latest, Some(latest)) };
            let (next_colour, took) = (queues.len() + 1, end.map(|end| end.saturating_sub(start)));
            latest = end.unwrap_or(start);
            TimelineRow {
                call: call.index,
                track: queue.map_or(format!("thread {}", call.thread.0), |queue| format!("queue{queue}")),
                colour: queue.map_or(0, |queue| *queues.entry(queue).or_insert(next_colour)),
                function: call.function.name.strip_prefix("clEnqueue").unwrap_or(call.function.name),
                kernel: call.kernel.as_ref().map(|name| name.lossy().into()),
                start: share(start.saturating_sub(first)),
                length: share(took.unwrap_or(span.saturating_sub(start.saturating_sub(first)))),
                took: match took {
                    _ if clreplay_model::gaps::is_unfinished(call, trace.summary()) => "never ended".into(),
                    took => took.filter(|_| call.time.is_some()).map(duration).unwrap_or_default(),
                },
                is_focus: Some(call.index) == focus,
            }
        });
        Ok(Self { rows: rows.collect(), span: duration(span) })
    }
}
