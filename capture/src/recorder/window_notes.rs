//! Acts on the shim's messages about the window.

use super::Recorder;
use super::ids::{IdSource, TokenTarget};
use crate::window::entry::{Caller, Entry, InitialContents, InitialData, SegmentStart};
use clreplay_channel::{CallToken, InitialBytes, ReadPlace, RingId, Segment, WindowNote};
use clreplay_format::{Blob, Call, CallIndex, Fact, Key, Kind, ObjectId, Outcome, ProcessId, Status, ThreadId};
use clreplay_format::{Pointer, Value, functions as f};
use std::io;
use std::time::{Duration, Instant};

/// How long the end of a window waits for processes that make no call.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// What has become of the window.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct WindowProgress {
    /// The number of its first launch, once it has begun.
    pub first_launch: Option<u64>,
    /// Whether all of it has been recorded.
    pub has_ended: bool,
    /// The error for which it ended early.
    pub failure: Option<Status>,
}

impl Recorder {
    pub(super) fn window_note(&mut self, ring: RingId, note: WindowNote) -> io::Result<()> {
        let entry = match (note, self.caller(ring)) {
            // The shim's helper threads send this too, and are no threads of the app's.
            (WindowNote::KeepBlock(digest), _) => {
                self.writer.known_block(digest);
                return Ok(());
            }
            (_, None) => return Ok(()),
            (WindowNote::Begin { segment, oldest_blocks, awaits_semaphore }, Some((caller, _))) => {
                if segment == Segment::AFTER {
                    self.first_call_after_window = Some(CallIndex(self.writer.summary().calls));
                }
                let start = SegmentStart { caller, segment, awaits_semaphore };
                return self.writer.window_mut().map_or(Ok(()), |window| window.begin(start, oldest_blocks));
            }
            (WindowNote::QueueFailed(queue, status), Some((caller, place))) => {
                self.findings.queue_failure = Some(status);
                Entry::OwnCall(caller, Box::new(self.finish_call(place, queue, status)))
            }
            (WindowNote::Final { queues, reads }, Some((caller, place))) => {
                let mut calls =
                    Vec::from_iter(queues.into_iter().map(|queue| self.finish_call(place, queue, Status::SUCCESS)));
                for (queue, token, at, bytes) in reads {
                    let (queue, data) = (self.id_of(place, Kind::Queue, queue), self.blob(ring, bytes)?);
                    calls.extend(self.memory_named(place, token).map(|object| read_call(queue, object, at, data)));
                }
                let Some(window) = self.writer.window_mut() else { return Ok(()) };
                return calls.into_iter().try_for_each(|call| window.push(Entry::OwnCall(caller, Box::new(call))));
            }
            (
                WindowNote::Initial { queue: [queue, context, device], is_blocked, parts: sent },
                Some((caller, place)),
            ) => {
                let innermost = self.threads[ring.0].as_mut().and_then(|thread| Some(thread.open().last()?.index));
                let queue = [(Kind::Queue, queue), (Kind::Context, context), (Kind::Device, device)];
                let (queue, mut parts) = (queue.map(|(kind, handle)| self.id_of(place, kind, handle)), Vec::new());
                for (token, range, bytes) in sent {
                    let Some(object) = self.memory_named(place, token) else { continue };
                    let data = match (bytes, innermost) {
                        (InitialBytes::Read(bytes), _) => InitialData::Read(self.blob(ring, bytes)?),
                        (InitialBytes::Overwritten, _) => InitialData::Overwritten,
                        (InitialBytes::InSnapshot(is_given_anyway), Some(call)) => {
                            InitialData::InSnapshot { call, is_given_anyway }
                        }
                        (InitialBytes::InSnapshot(_) | InitialBytes::Unavailable, _) => InitialData::Unavailable,
                    };
                    parts.push((object, range, data));
                }
                Entry::Initial(InitialContents { caller, queue, is_blocked, parts })
            }
        };
        self.writer.window_mut().map_or(Ok(()), |window| window.push(entry))
    }

    /// The app's thread that has a ring, with its process's place in the recorder's list.
    fn caller(&mut self, ring: RingId) -> Option<(Caller, usize)> {
        let thread = self.threads.get_mut(ring.0)?.as_mut()?;
        let id = *thread.id.get_or_insert_with(|| (ThreadId(self.thread_count), self.thread_count += 1).0);
        Some((Caller { process: self.processes[thread.process].id, thread: id }, thread.process))
    }

    fn memory_named(&self, process: usize, token: CallToken) -> Option<ObjectId> {
        if let TokenTarget::Memory(id) = self.processes[process].objects.tokens.get(&token)? { Some(*id) } else { None }
    }

    fn finish_call(&mut self, process: usize, queue: u64, status: Status) -> Call {
        let queue = Value::Object(self.id_of(process, Kind::Queue, queue));
        Call {
            outcome: Some(Outcome { status, ..Outcome::default() }),
            ..Call::synthetic(&f::clFinish, [(Key::command_queue, queue)])
        }
    }

    fn id_of(&mut self, process: usize, kind: Kind, handle: u64) -> ObjectId {
        IdSource { objects: &mut self.processes[process].objects, last: &mut self.last_id }.of(kind, handle)
    }

    /// Whether a thread's bytes are of no use, since its process is outside the window.
    pub(super) fn drops_bytes(&self, ring: RingId) -> bool {
        let process = || Some(ProcessId(self.threads.get(ring.0)?.as_ref()?.process as u32));
        self.writer.window().is_some_and(|window| !process().is_some_and(|process| window.keeps_bytes_of(process)))
    }

    pub fn window_progress(&mut self) -> WindowProgress {
        let Some(window) = self.writer.window() else { return WindowProgress::default() };
        let oldest_open =
            self.threads.iter_mut().flatten().flat_map(|thread| thread.open()).map(|call| call.index).min();
        let has_returned =
            self.first_call_after_window.is_some_and(|after| oldest_open.is_none_or(|call| call >= after));
        // A process leaves the window with its next command, which an idle one may never enqueue.
        let is_due = has_returned || self.channel.selection().window.stop.has_come() && oldest_open.is_none();
        let calls = self.first_call_after_window.map_or(window.run.calls, |after| after.0);
        self.stop_due_since =
            self.stop_due_since.filter(|since| is_due && since.1 == calls).or(is_due.then(|| (Instant::now(), calls)));
        let is_overdue = self.stop_due_since.is_some_and(|since| since.0.elapsed() >= IDLE_TIMEOUT);
        let has_ended = has_returned && window.is_left() || is_overdue;
        WindowProgress {
            first_launch: window.first.and_then(Segment::first_launch),
            has_ended,
            failure: self.findings.queue_failure,
        }
    }

    /// Says why the trace is empty, if the window never began.
    pub(super) fn note_missed_window(&mut self) -> io::Result<()> {
        let Some(run) = self.writer.window().filter(|window| window.first.is_none()).map(|window| &window.run) else {
            return Ok(());
        };
        let launches = self.channel.selection().window.launches();
        let cause = match self.first_call_after_window.map(drop).or(self.stop_due_since.map(drop)) {
            _ if run.devices.is_empty() => return Ok(()),
            Some(_) => "the moment of --stop came first".into(),
            None => format!("the app ended first, after {launches} launches"),
        };
        self.lose_process(&format!("nothing was recorded, since the moment of --start never came: {cause}"))
    }
}

fn read_call(queue: ObjectId, object: ObjectId, place: ReadPlace, data: Blob) -> Call {
    let (function, args) = match place {
        ReadPlace::Buffer(offset) => {
            (&f::clEnqueueReadBuffer, vec![(Key::buffer, Value::Object(object)), (Key::offset, Value::Number(offset))])
        }
        ReadPlace::Svm(offset) => {
            (&f::clEnqueueSVMMemcpy, vec![(Key::src_ptr, Value::Pointer(Pointer { allocation: object, offset }))])
        }
        ReadPlace::Image(region) => {
            let [origin, region] = [[0; 3], region].map(|numbers| Value::Numbers(numbers.into()));
            (
                &f::clEnqueueReadImage,
                vec![(Key::image, Value::Object(object)), (Key::origin, origin), (Key::region, region)],
            )
        }
    };
    // Each function takes those of these names that it has.
    let numbers = [(Key::blocking_read, 1), (Key::blocking_copy, 1), (Key::size, data.len())]
        .map(|(name, number)| (name, Value::Number(number)));
    let common =
        [(Key::command_queue, Value::Object(queue)), (Key::ptr, Value::Present), (Key::dst_ptr, Value::Present)];
    Call {
        facts: vec![(CallIndex(0), Fact::Download(data))],
        ..Call::synthetic(function, args.into_iter().chain(numbers).chain(common))
    }
}
