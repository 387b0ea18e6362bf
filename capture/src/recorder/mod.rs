//! Turns the shim's messages into a trace's records.

mod argument;
mod calls;
mod decode;
mod ids;
mod notes;
mod programs;

use crate::linux::Watched;
use crate::{Options, Report};
use calls::Thread;
use clreplay_channel::{Channel, Message, Note, ProcessKey, RingId, now};
use clreplay_format::{
    CallIndex, End, Ending, Fact, Limitation, Origin, ProcessEnd, ProcessId, Record, Text, ThreadId, Time, Writer,
};
use ids::Objects;
use programs::Programs;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

/// Room kept under `--max-size` for the end of the trace.
const CLOSING_ROOM: u64 = 16 << 10;

/// A process that has called OpenCL. It is kept after its end, since a child that it forked may yet make a first call.
struct Process {
    id: ProcessId,
    /// `None` once it has ended.
    watched: Option<Watched>,
    objects: Objects,
    last_call: Option<CallIndex>,
    /// The thread that called `exit`, and the status.
    exit: Option<(ThreadId, i32)>,
    /// Whether it has been looked at for libraries with program caches.
    examined: bool,
}

pub struct Recorder {
    writer: Writer,
    channel: Channel,
    /// When the capture began, on the shim's clock.
    began: u64,
    keep_caches: bool,
    max_size: Option<u64>,
    full: bool,
    complete: bool,
    /// By ring.
    threads: Vec<Option<Thread>>,
    thread_count: u32,
    processes: Vec<Process>,
    places: FxHashMap<ProcessKey, usize>,
    /// The processes that `exec` has ended, whose rings are still taken.
    replaced: Vec<ProcessKey>,
    last_id: u64,
    programs: Programs,
    /// The limitations that have been written.
    said: FxHashSet<String>,
    detours: BTreeSet<&'static str>,
    /// Whether any call for platforms has failed, and whether any has succeeded.
    platform_queries: (bool, bool),
    /// The types of device that the app asked for and did not find.
    missing_device_types: BTreeSet<u64>,
}

impl Recorder {
    pub fn new(file: File, channel: Channel, origin: Origin, began: u64, options: &Options) -> io::Result<Self> {
        let mut writer = Writer::new(file)?;
        writer.record(&Record::Origin(origin))?;
        writer.flush()?;
        let (threads, processes, places, programs, said, detours) = Default::default();
        let Options { keep_caches, max_size, .. } = *options;
        Ok(Self {
            writer,
            channel,
            began,
            keep_caches,
            max_size,
            full: false,
            complete: true,
            threads,
            thread_count: 0,
            processes,
            places,
            replaced: Vec::new(),
            last_id: 0,
            programs,
            said,
            detours,
            platform_queries: (false, false),
            missing_device_types: BTreeSet::new(),
        })
    }

    /// Acts on one message.
    #[inline]
    pub fn take(&mut self, ring: RingId, message: Message) -> io::Result<()> {
        if self.max_size.is_some() && !self.has_room(&message)? {
            return Ok(());
        }
        let taken = match message {
            Message::Enter(function, fields) => self
                .enter_argument(ring, function, fields.clone())
                .unwrap_or_else(|| self.enter(ring, function, fields)),
            Message::Return(fields) => {
                self.leave_argument(ring, fields.clone()).unwrap_or_else(|| self.leave(ring, fields))
            }
            Message::Block(block) => self.writer.block(block).map(drop),
            Message::Note(note) => self.note(ring, *note),
        };
        match taken {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                self.lose(&format!("a record was left out: {error}"))
            }
            taken => taken,
        }
    }

    fn has_room(&mut self, message: &Message) -> io::Result<bool> {
        let limit = self.max_size.unwrap_or(u64::MAX).saturating_sub(CLOSING_ROOM);
        let coming = match message {
            Message::Block(block) => block.len() as u64,
            Message::Note(note) => match &**note {
                Note::Fact(_, Fact::Printed(text)) => text.len() as u64,
                _ => 0,
            },
            _ => 0,
        };
        if !self.full && self.writer.size() + coming > limit {
            // Until it is flushed, the size is only a bound. Flushing for ever smaller gains would bloat the file.
            self.writer.flush()?;
            if self.writer.size() + coming + (limit / 64).min(1 << 20) > limit {
                self.full = true;
                let calls = self.writer.summary().calls;
                self.lose(&format!("recording stopped after {calls} calls, at the size limit: capture with a larger --max-size to get the rest"))?;
            }
        }
        Ok(!self.full)
    }

    /// Whether the trace has reached its largest size.
    pub fn is_full(&self) -> bool {
        self.full
    }

    pub fn has_open_calls(&self) -> bool {
        self.threads.iter().flatten().any(Thread::is_in_call)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    fn time(&self, clock: u64) -> Time {
        Time(clock.saturating_sub(self.began))
    }

    fn fact(&mut self, call: CallIndex, fact: Fact) -> io::Result<()> {
        self.writer.record(&Record::Fact(call, fact))
    }

    /// Writes a limitation, once.
    fn limit(&mut self, call: Option<CallIndex>, shapes_results: bool, message: &str) -> io::Result<()> {
        if !self.said.insert(message.to_owned()) {
            return Ok(());
        }
        self.writer.record(&Record::Limitation(Limitation { call, shapes_results, message: message.into() }))
    }

    /// The call that was entered last.
    pub fn latest_call(&self) -> Option<CallIndex> {
        self.writer.summary().calls.checked_sub(1).map(CallIndex)
    }

    /// Says that something was dropped just now.
    fn lose(&mut self, message: &str) -> io::Result<()> {
        self.lose_since(self.latest_call(), message)
    }

    /// Says that something was dropped, no earlier than this call.
    pub fn lose_since(&mut self, call: Option<CallIndex>, message: &str) -> io::Result<()> {
        self.complete = false;
        self.limit(Some(call.unwrap_or_default()), true, message)
    }

    /// Says that this program of the command's has OpenCL, but not the shim.
    pub fn note_escape(&mut self, program: &Text) -> io::Result<()> {
        let lack = "loaded OpenCL with its environment cleared, so any calls that it made are missing";
        self.limit(None, false, &format!("{program} {lack}: let it keep LD_PRELOAD and OPENCL_LAYERS"))
    }

    /// The processes that have ended but have no record of it, given the recorder's children that have.
    pub fn ended_processes(&mut self, reaped: &[(u32, Ending)]) -> Vec<(ProcessKey, Option<Ending>)> {
        let ended = |watched: &Watched| {
            reaped.iter().find(|child| child.0 == watched.pid).map(|child| Some(child.1)).or_else(|| watched.end())
        };
        let gone = self
            .places
            .iter()
            .filter_map(|(key, place)| Some((*key, ended(self.processes[*place].watched.as_ref()?)?)));
        gone.chain(self.replaced.drain(..).map(|key| (key, None))).collect()
    }

    pub fn end_process(&mut self, key: ProcessKey, ending: Option<Ending>) -> io::Result<()> {
        let (time, place) = (self.time(now()), self.places[&key]);
        let process = &mut self.processes[place];
        if process.watched.take().is_none() || self.full {
            return Ok(());
        }
        self.threads.iter_mut().for_each(|thread| drop(thread.take_if(|thread| thread.process == place)));
        let ending = ending.or(process.exit.map(|exit| Ending::Exit(exit.1)));
        let end = ProcessEnd { ending, exiting_thread: process.exit.map(|exit| exit.0), time };
        self.writer.record(&Record::ProcessEnd(process.id, end))
    }

    /// Says that processes of the command's are still running.
    pub fn note_survivors(&mut self) -> io::Result<()> {
        const ADVICE: &str = "to record it all, capture a command that waits for it";
        match self.processes.iter().find_map(|process| process.watched.as_ref()).map(|watched| watched.pid) {
            Some(pid) => {
                self.lose(&format!("process {pid} outlived the command, and its later calls are missing: {ADVICE}"))
            }
            None => self.limit(
                None,
                false,
                &format!("a process outlived the command, and any calls that it made later are missing: {ADVICE}"),
            ),
        }
    }

    pub fn finish(self, path: PathBuf, ending: Ending) -> io::Result<Report> {
        let end = End { ending: Some(ending), complete: self.complete, time: self.time(now()) };
        let (detours, found_no_platform) = (self.detours.into_iter().collect(), self.platform_queries == (true, false));
        let missing_device_types = self.missing_device_types.into_iter().collect();
        Ok(Report { path, summary: self.writer.finish(end)?, ending, detours, found_no_platform, missing_device_types })
    }
}
