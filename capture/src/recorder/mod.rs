//! Turns the shim's messages into a trace's records.

mod argument_decoding;
mod calls;
mod cheap_calls;
mod full_disk;
mod handle_parameters;
mod ids;
mod output;
mod programs;
mod shim_notes;
mod thread;
mod window_notes;

use crate::disk_room::DiskRoom;
use crate::options::{CaptureOptions, CaptureReport};
use crate::plan::CapturePlan;
use crate::platform::{ProcessWatch, descendants};
use crate::progress::Progress;
use clreplay_channel::{Channel, Digest, HashedBlock, Message, Peer, ProcessKey, Request, RingId, ShimNote, now};
use clreplay_format::{CallIndex, End, Ending, Fact, Limitation, Origin, ProcessEnd, ProcessId, Record};
use clreplay_format::{Status, ThreadId, Time, block_hash};
use ids::ProcessIds;
use output::Output;
use programs::KnownBinaries;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use thread::RecordedThread;
pub use window_notes::WindowProgress;

/// Room kept under `--max-size` for the end of the trace.
const END_RESERVE: u64 = 16 << 10;

/// A process that has called OpenCL. It is kept after its end, since a child that it forked may yet make a first call.
#[derive(Default)]
struct RecordedProcess {
    id: ProcessId,
    /// `None` once it has ended.
    watched: Option<ProcessWatch>,
    objects: ProcessIds,
    last_call: Option<CallIndex>,
    /// The thread that called `exit`, and the status.
    exit: Option<(ThreadId, i32)>,
    /// Whether it has been looked at for libraries with program caches.
    examined: bool,
}

/// What the user is told at the end, beyond the trace's summary.
#[derive(Default)]
struct CaptureFindings {
    /// The apps whose program caches were bypassed.
    bypassed: BTreeSet<&'static str>,
    /// Whether any call for platforms has succeeded, once there has been one.
    has_platform: Option<bool>,
    /// The types of device that the app asked for and did not find.
    missing_device_types: BTreeSet<u64>,
    /// The error of a queue on which nothing runs any more, if that ended the window.
    queue_failure: Option<Status>,
}

pub struct Recorder {
    writer: Output,
    /// It comes after the writer, so that it is dropped after it.
    disk: DiskRoom,
    channel: Channel,
    /// What processes have sent to the socket, and what of that has been set aside.
    requests: mpsc::Receiver<(Peer, Request)>,
    other_requests: Vec<(u32, Request)>,
    /// The true ids of processes whose first message has not come yet.
    introduced: FxHashMap<ProcessKey, u32>,
    options: CaptureOptions,
    /// When the capture began, on the shim's clock.
    began: u64,
    is_at_max_size: bool,
    is_out_of_disk: bool,
    has_lost: bool,
    /// The calls from this one on come after the window.
    first_call_after_window: Option<CallIndex>,
    /// Since when the window could have ended, with the number of its calls then.
    stop_due_since: Option<(std::time::Instant, u64)>,
    /// By ring.
    threads: Vec<Option<RecordedThread>>,
    thread_count: u32,
    processes: Vec<RecordedProcess>,
    process_indexes: FxHashMap<ProcessKey, usize>,
    /// The processes that `exec` has ended, whose rings are still taken.
    replaced: Vec<ProcessKey>,
    last_id: u64,
    binaries: KnownBinaries,
    /// The limitations that have been written.
    limitations: FxHashSet<String>,
    findings: CaptureFindings,
}

impl Recorder {
    pub fn new(
        (file, path): (File, &Path),
        channel: Channel,
        requests: mpsc::Receiver<(Peer, Request)>,
        origin: Origin,
        began: u64,
        options: &CaptureOptions,
        plan: &CapturePlan,
    ) -> io::Result<Self> {
        let disk = DiskRoom::new(&file)?;
        let mut writer = Output::new(file, path, origin, plan)?;
        writer.flush()?;
        let (threads, processes, process_indexes, binaries, limitations, findings) = Default::default();
        Ok(Self {
            writer,
            disk,
            channel,
            requests,
            other_requests: Vec::new(),
            introduced: FxHashMap::default(),
            options: options.clone(),
            began,
            is_at_max_size: false,
            is_out_of_disk: false,
            has_lost: false,
            first_call_after_window: None,
            stop_due_since: None,
            threads,
            thread_count: 0,
            processes,
            process_indexes,
            replaced: Vec::new(),
            last_id: 0,
            binaries,
            limitations,
            findings,
        })
    }

    /// Acts on one message.
    #[inline]
    pub fn take(&mut self, ring: RingId, message: Message) -> io::Result<()> {
        if !self.has_disk_room(&message)? || self.options.max_size.is_some() && !self.has_room(&message)? {
            return Ok(());
        }
        let taken = match message {
            Message::Enter(function, fields) => {
                self.enter_cheap(ring, function, fields.clone()).unwrap_or_else(|| self.enter(ring, function, fields))
            }
            Message::Return(fields) => {
                self.leave_cheap(ring, fields.clone()).unwrap_or_else(|| self.leave(ring, fields))
            }
            Message::Block(block) => self.take_block(block_hash(block), block),
            Message::Note(note) => self.note(ring, *note),
        };
        match taken {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                self.lose(&format!("a call, or some of its data, could not be written to the trace: {error}"))
            }
            taken => taken,
        }
    }

    /// Stores blocks. Near a limit it takes them one by one, since they may still fit once they are compressed.
    pub fn take_blocks(&mut self, blocks: &[HashedBlock]) -> io::Result<()> {
        let size_after = self.writer.size() + blocks.iter().map(|(_, block)| block.len() as u64).sum::<u64>();
        let is_within_max_size = self.options.max_size.is_none_or(|limit| size_after + 2 * END_RESERVE <= limit);
        if !self.is_full() && is_within_max_size && self.disk.allows(size_after) {
            return self.writer.add_blocks(blocks);
        }
        blocks.iter().try_for_each(|&(digest, block)| self.take_block(digest, block))
    }

    fn take_block(&mut self, digest: Digest, block: &[u8]) -> io::Result<()> {
        let message = Message::Block(block);
        if !self.has_disk_room(&message)? || self.options.max_size.is_some() && !self.has_room(&message)? {
            return Ok(());
        }
        self.writer.add_blocks(&[(digest, block)])
    }

    fn has_room(&mut self, message: &Message) -> io::Result<bool> {
        let limit = self.options.max_size.unwrap_or(u64::MAX).saturating_sub(END_RESERVE);
        let coming = match message {
            Message::Block(block) => block.len() as u64,
            Message::Note(note) => match &**note {
                ShimNote::Fact(_, Fact::Printed(text)) => text.len() as u64,
                _ => 0,
            },
            _ => 0,
        };
        if !self.is_at_max_size && self.writer.size() + coming > limit {
            // Until it is flushed, the size is only a bound. Flushing for ever smaller gains would bloat the file.
            self.writer.flush()?;
            if self.writer.size() + coming + (limit / 64).min(1 << 20) > limit {
                self.is_at_max_size = true;
                let calls = self.writer.summary().calls;
                self.lose(&format!("recording stopped after {calls} calls, at the size limit: capture with a larger --max-size to get the rest"))?;
            }
        }
        Ok(!self.is_at_max_size)
    }

    /// Whether the trace has reached its largest size, or has no more room on its disk.
    pub fn is_full(&self) -> bool {
        self.is_at_max_size || self.is_out_of_disk
    }

    /// The figures for the user. The size is exact just after a flush.
    pub fn progress(&self) -> Progress {
        let (summary, elapsed) = (self.writer.summary(), Duration::from_micros(self.time(now()).0));
        Progress { elapsed, calls: summary.calls, launches: summary.launches, bytes: self.writer.size() }
    }

    pub fn has_open_calls(&self) -> bool {
        self.threads.iter().flatten().any(|thread| thread.depth > 0 || thread.open_cheap_call.is_some())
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
    fn limitation(&mut self, call: Option<CallIndex>, shapes_results: bool, message: &str) -> io::Result<()> {
        if !self.limitations.insert(message.to_owned()) {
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
        self.has_lost = true;
        self.limitation(Some(call.unwrap_or_default()), true, message)
    }

    /// Says that a whole process is missing. That leaves the calls of the others as good as they were.
    pub fn lose_process(&mut self, message: &str) -> io::Result<()> {
        self.has_lost = true;
        self.limitation(None, true, message)
    }

    /// Says that calls may be missing, though nothing shows that there were any.
    pub fn advise(&mut self, message: &str) -> io::Result<()> {
        self.limitation(None, false, message)
    }

    fn sort_requests(&mut self) {
        for (peer, request) in self.requests.try_iter() {
            match request {
                Request::Introduce(key) => _ = self.introduced.insert(key, peer.pid),
                other => self.other_requests.push((peer.pid, other)),
            }
        }
    }

    /// The new requests with their senders' ids, but for those by which processes introduce themselves.
    pub fn take_requests(&mut self) -> Vec<(u32, Request)> {
        self.sort_requests();
        std::mem::take(&mut self.other_requests)
    }

    /// The processes that have ended but have no record of it, given the recorder's children that have.
    pub fn ended_processes(&mut self, reaped: &[(u32, Ending)]) -> Vec<(ProcessKey, Option<Ending>)> {
        let ended = |watched: &ProcessWatch| {
            reaped.iter().find(|child| child.0 == watched.pid).map(|child| Some(child.1)).or_else(|| watched.end())
        };
        let watched = |place: usize| self.processes[place].watched.as_ref();
        let gone = self.process_indexes.iter().filter_map(|(key, place)| Some((*key, ended(watched(*place)?)?)));
        gone.chain(self.replaced.drain(..).map(|key| (key, None))).collect()
    }

    pub fn end_process(&mut self, key: ProcessKey, ending: Option<Ending>) -> io::Result<()> {
        let (time, place) = (self.time(now()), self.process_indexes[&key]);
        let process = &mut self.processes[place];
        self.threads.iter_mut().for_each(|thread| drop(thread.take_if(|thread| thread.process == place)));
        // Once the recording has stopped early, a call that lacks its return is not where the process ended.
        let has_stopped =
            self.is_at_max_size || self.is_out_of_disk || self.channel.is_closed() && self.channel.has_lost();
        if process.watched.take().is_none() || has_stopped {
            return Ok(());
        }
        let ending = ending.or(process.exit.map(|exit| Ending::Exit(exit.1)));
        let end = ProcessEnd { ending, exiting_thread: process.exit.map(|exit| exit.0), time };
        self.writer.record(&Record::ProcessEnd(process.id, end))
    }

    /// Says that processes of the command's are still running.
    pub fn note_running_processes(&mut self) -> io::Result<()> {
        let lack = "outlived the app, so any OpenCL calls that it made later are not in the trace: capture a script that waits for it";
        match self.processes.iter().find_map(|process| process.watched.as_ref()).map(|watched| watched.pid) {
            Some(pid) => self.lose(&format!("process {pid} {lack}")),
            None => match descendants::any_with_loader() {
                Some(program) => self.lose_process(&format!("{program} {lack}")),
                None => self.advise(&format!("a child process {lack}")),
            },
        }
    }

    /// Closes the trace, which may be before the app has ended. What it gives needs that ending.
    pub fn finish(
        mut self,
        path: PathBuf,
        ending: Option<Ending>,
    ) -> io::Result<impl FnOnce(Ending) -> CaptureReport + use<>> {
        self.note_missed_window()?;
        let end = End { ending, complete: !self.has_lost, time: self.time(now()) };
        let CaptureFindings { bypassed, has_platform, missing_device_types, .. } = self.findings;
        let (detours, found_no_platform) = (bypassed.into_iter().collect(), has_platform == Some(false));
        let missing_device_types = missing_device_types.into_iter().collect();
        let summary = self.writer.finish(end)?;
        Ok(move |ending| CaptureReport { path, summary, ending, detours, found_no_platform, missing_device_types })
    }
}
