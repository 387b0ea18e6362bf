//! The trace of a capture that has a window.
//!
//! From the top down: `rolling_trace`, `last_segments`, `window_trace`, `live_objects`, `earlier_calls`, and their parts.

mod block_store;
mod call_numbers;
mod device_state;
mod earlier_calls;
pub mod entry;
mod last_segments;
mod live_objects;
mod missing_contents;
mod open_commands;
mod plain_launch;
mod rolling_trace;
mod short_call;
mod spill_file;
mod trace_output;
pub mod triggers;
mod window_trace;

use crate::trace_file;
use clreplay_channel::{Digest, Segment};
use clreplay_format::{
    Action, BlockId, CallIndex, Device, End, Enter, Function, ObjectId, Origin, ProcessId, Return, Selection, Summary,
    Value, Writer,
};
use earlier_calls::EarlierCalls;
use entry::{Caller, Entry, SegmentStart};
use plain_launch::{LatestLaunches, PlainLaunch};
use rolling_trace::RollingTrace;
use rustc_hash::FxHashMap;
use short_call::ShortCall;
use std::fs::File;
use std::io;
use std::path::Path;
use trace_output::TraceOutput;
use window_trace::WindowTrace;

enum Kept {
    /// The whole window, which is written as it comes.
    All(Box<(Writer, WindowTrace)>),
    Last(Box<RollingTrace>),
}

/// An entry that takes little room if its return comes next.
enum Unreturned {
    Short(ShortCall),
    Launch(PlainLaunch),
}

pub struct Window {
    kept: Kept,
    /// The latest entry, which is held back until it is known whether its return comes next.
    unreturned: Option<Unreturned>,
    launches: LatestLaunches,
    /// The counts of the whole run, with its first device.
    pub run: Summary,
    /// For each running process, its segment and the earliest one whose blocks it may name.
    segments: FxHashMap<ProcessId, (Segment, Segment)>,
    /// The first segment that any process has begun.
    pub first: Option<Segment>,
}

impl Window {
    pub fn new(file: File, path: &Path, origin: Origin, selection: Selection, keeps_last: bool) -> io::Result<Self> {
        let kept = if keeps_last {
            Kept::Last(Box::new(RollingTrace::new(file, path, origin, selection)?))
        } else {
            let mut writer = trace_file::begin(file, origin, selection)?;
            writer.allow_quick_compression();
            Kept::All(Box::new((writer, WindowTrace::new(EarlierCalls::default(), Segment::BEFORE, selection))))
        };
        let (unreturned, launches, run, segments, first) = Default::default();
        Ok(Self { kept, unreturned, launches, run, segments, first })
    }

    #[inline]
    pub fn enter(&mut self, enter: &Enter) -> io::Result<CallIndex> {
        let call = CallIndex(self.run.calls);
        self.run.calls += 1;
        self.push_unreturned()?;
        self.unreturned = match Function::by_id(enter.function) {
            Some(launch @ Function { enqueues: true, action: Action::Launch, .. }) => {
                self.run.launches += 1;
                self.launches.plain(call, launch, enter).map(Unreturned::Launch)
            }
            _ => ShortCall::of(call, enter).map(Unreturned::Short),
        };
        if self.unreturned.is_none() {
            self.keep(Entry::Enter(call, enter.clone()))?;
        }
        Ok(call)
    }

    #[inline]
    pub fn returned(&mut self, call: CallIndex, returned: &Return) -> io::Result<()> {
        let is_plain = returned.status.is_success() && returned.result == Value::Null && returned.outputs.is_empty();
        match self.unreturned.take() {
            Some(Unreturned::Short(short)) if is_plain && short.index == call => self.keep(Entry::Short(short)),
            Some(Unreturned::Launch(mut launch)) if is_plain && launch.index == call => {
                launch.returned = returned.time;
                self.keep(Entry::Launch(launch))
            }
            other => {
                self.unreturned = other;
                self.push(Entry::Return(call, returned.clone()))
            }
        }
    }

    /// Takes a whole `clSetKernelArg` that has succeeded, with a value of under one word.
    #[inline(never)]
    pub fn set_kernel_arg(&mut self, caller: Caller, kernel: ObjectId, at: u32, value: &[u8]) -> io::Result<CallIndex> {
        let call = CallIndex(self.run.calls);
        self.run.calls += 1;
        self.push_unreturned()?;
        self.keep(Entry::Short(ShortCall::of_scalar(call, (caller.process, caller.thread), kernel, at, value)))
            .map(|()| call)
    }

    #[inline]
    fn push_unreturned(&mut self) -> io::Result<()> {
        match self.unreturned.take() {
            None => Ok(()),
            Some(Unreturned::Short(short)) => self.keep(Entry::Enter(short.index, short.to_enter())),
            Some(Unreturned::Launch(launch)) => self.keep(Entry::Enter(launch.index, launch.to_enter())),
        }
    }

    pub fn push(&mut self, entry: Entry) -> io::Result<()> {
        self.push_unreturned()?;
        match &entry {
            Entry::Device(_, device) if self.run.devices.is_empty() => self.run.devices.push(Device::clone(device)),
            Entry::ProcessEnd(process, _) => _ = self.segments.remove(process),
            _ => {}
        }
        self.keep(entry)
    }

    #[inline]
    fn keep(&mut self, entry: Entry) -> io::Result<()> {
        match &mut self.kept {
            Kept::All(kept) => kept.1.take(entry, &mut TraceOutput { writer: &mut kept.0, store: None }),
            Kept::Last(rolling) => rolling.push(entry),
        }
    }

    /// A process has moved to another segment.
    pub fn begin(&mut self, start: SegmentStart, oldest_blocks: Segment) -> io::Result<()> {
        let SegmentStart { caller, segment, .. } = start;
        self.segments.insert(caller.process, (segment, oldest_blocks));
        self.first = self.first.or(segment.first_launch().map(|_| segment));
        self.push(Entry::Begin(start))?;
        if let Kept::Last(rolling) = &mut self.kept {
            let oldest = rolling.segments.oldest();
            let named = self.segments.values().filter(|(segment, _)| *segment >= oldest).map(|(_, blocks)| *blocks);
            rolling.segments.store.drop_before(named.fold(oldest, Segment::min));
        }
        Ok(())
    }

    pub fn segment_of(&self, process: ProcessId) -> Segment {
        self.segments.get(&process).map_or(Segment::BEFORE, |(segment, _)| *segment)
    }

    /// Whether a process's bytes may yet be written.
    pub fn keeps_bytes_of(&self, process: ProcessId) -> bool {
        let segment = self.segment_of(process);
        segment != Segment::BEFORE && !matches!(&self.kept, Kept::Last(rolling) if segment < rolling.segments.oldest())
    }

    /// Whether every process that was in the window has left it.
    pub fn is_left(&self) -> bool {
        self.segments.values().all(|(segment, _)| *segment == Segment::AFTER)
    }

    pub fn add_block(&mut self, digest: Digest, block: &[u8]) -> io::Result<()> {
        match &mut self.kept {
            _ if self.first.is_none() => Ok(()),
            Kept::All(kept) => kept.0.hashed_block(digest, block).map(drop),
            Kept::Last(rolling) => rolling.segments.store.add(digest, block).map(drop),
        }
    }

    pub fn known_block(&mut self, digest: Digest) -> Option<BlockId> {
        match &mut self.kept {
            Kept::All(kept) => kept.0.known_block(digest),
            Kept::Last(rolling) => rolling.segments.store.find(digest),
        }
    }

    /// The most bytes that the trace has so far.
    pub fn size(&self) -> u64 {
        match &self.kept {
            Kept::All(kept) => kept.0.size(),
            Kept::Last(rolling) => rolling.segments.size(),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.push_unreturned()?;
        match &mut self.kept {
            Kept::All(kept) => kept.0.flush(),
            Kept::Last(rolling) => rolling.flush(),
        }
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.push_unreturned()?;
        match &mut self.kept {
            Kept::All(kept) => kept.0.sync(),
            Kept::Last(rolling) => rolling.sync(),
        }
    }

    pub fn finish(mut self, end: End) -> io::Result<Summary> {
        self.push_unreturned()?;
        match self.kept {
            Kept::All(kept) => {
                let (mut writer, mut trace) = *kept;
                trace.finish(&mut TraceOutput { writer: &mut writer, store: None })?;
                writer.finish(end)
            }
            Kept::Last(rolling) => rolling.finish(end),
        }
    }
}
