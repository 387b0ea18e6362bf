//! Records the shim's messages other than calls: processes, devices, facts and bulk bytes.

use super::ids::{HandleDetail, IdSource, TokenTarget};
use super::thread::RecordedThread;
use super::{RecordedProcess, Recorder, programs};
use crate::platform::{ProcessWatch, descendants};
use clreplay_channel::caches::{Bypass, CACHES};
use clreplay_channel::{Bytes, CallToken, CommandTime, ProcessKey, RingId, ShimNote, now};
use clreplay_format::{Blob, BlockId, Fact, Includes, Kind, ObjectId, Process, ProcessId, Record};
use clreplay_format::{DeviceTime, LaunchFingerprint, Snapshot, Text, ThreadId};
use std::io::{self, ErrorKind};
use std::rc::Rc;

/// Stands for a thread that never called OpenCL, so that its `exit` is not blamed on another thread's call.
const NON_OPENCL_THREAD: ThreadId = ThreadId(u32::MAX);

const CLOSED_FILES: &str = "a program's #include files are not recorded, since clreplay may not read the files of the \
    process that built it: run `clreplay capture` inside its sandbox";

impl Recorder {
    #[inline(never)]
    pub(super) fn note(&mut self, ring: RingId, note: ShimNote) -> io::Result<()> {
        match note {
            ShimNote::Process { key, pid, forked_from, loader } => self.add_process(key, pid, forked_from, loader)?,
            ShimNote::Thread(key) => {
                self.threads.resize_with(self.threads.len().max(ring.0 + 1), || None);
                self.threads[ring.0] =
                    self.process_indexes.get(&key).map(|&process| RecordedThread { process, ..Default::default() });
            }
            ShimNote::Window(note) => self.window_note(ring, note)?,
            ShimNote::Sync => self.writer.sync()?,
            ShimNote::Redirected(cache) => self.findings.bypassed.extend(CACHES.get(cache).map(|cache| cache.app)),
            ShimNote::Building(directory) => self.building(ring, directory)?,
            ShimNote::Exit(_) | ShimNote::NameCall(_) | ShimNote::NameMemory(..) | ShimNote::Forget(_) => {
                _ = self.remember(ring, note)
            }
            ShimNote::Linked(..) | ShimNote::AskPrintf(_) => _ = self.remember(ring, note),
            note => self.record_note(ring, note).unwrap_or(Ok(()))?,
        }
        Ok(())
    }

    /// Records when a command ran. At a limit on the trace's size it is left out, like any other message.
    pub fn take_command_time(&mut self, ring: RingId, time: CommandTime) -> io::Result<()> {
        let CommandTime { call, queued, start, end } = time;
        let thread = self.threads.get(ring.0).and_then(Option::as_ref).filter(|_| !self.is_full());
        let call = thread.and_then(|thread| self.processes[thread.process].objects.call(call));
        let time = call.map(|call| DeviceTime { call, queued, start, end }).filter(DeviceTime::is_plausible);
        time.map_or(Ok(()), |time| self.writer.device_time(time))
    }

    fn add_process(
        &mut self,
        key: ProcessKey,
        inner_pid: u32,
        parent: Option<ProcessKey>,
        loader: Text,
    ) -> io::Result<()> {
        self.sort_requests();
        // A forked child has the channel even where it cannot reach the socket.
        let pid = self.introduced.remove(&key).or_else(|| descendants::find_by_inner_pid(inner_pid)).unwrap_or(0);
        let has_pid = |place: usize| self.processes[place].watched.as_ref().is_some_and(|watched| watched.pid == pid);
        if let Some(replaced) =
            self.process_indexes.iter().find(|(_, place)| pid != 0 && has_pid(**place)).map(|(key, _)| *key)
        {
            self.end_process(replaced, None)?;
            self.replaced.push(replaced);
        }
        let (id, watched) = (ProcessId(self.processes.len() as u32), ProcessWatch::new(pid));
        let parent = parent.and_then(|parent| Some(&self.processes[*self.process_indexes.get(&parent)?]));
        let record =
            Process { id, pid, forked_from: parent.map(|parent| parent.id), command: watched.command(), loader };
        let objects = parent.map(|parent| parent.objects.clone()).unwrap_or_default();
        self.process_indexes.insert(key, self.processes.len());
        self.processes.push(RecordedProcess { id, watched: Some(watched), objects, ..Default::default() });
        self.writer.record(&Record::Process(record))
    }

    pub(super) fn blob(&mut self, ring: RingId, bytes: Bytes) -> io::Result<Blob> {
        if self.drops_bytes(ring) {
            return Ok(Blob::Inline(Vec::new()));
        }
        let of_blocks = |len, blocks: &[Option<BlockId>]| {
            (!blocks.contains(&None)).then(|| Blob::from_blocks(len, blocks.iter().flatten().copied()))
        };
        let blob = match bytes {
            Bytes::Inline(bytes) => Some(Blob::Inline(bytes)),
            Bytes::Blocks(len, digests) => {
                of_blocks(len, &digests.into_iter().map(|digest| self.writer.known_block(digest)).collect::<Vec<_>>())
            }
            Bytes::Edited { slot, len, edits } => {
                let thread = self.threads.get_mut(ring.0).and_then(Option::as_mut);
                thread.and_then(|thread| thread.slots.get_mut(usize::from(slot))).and_then(|blocks| {
                    let count = len.div_ceil(Blob::BLOCK_SIZE as u64) as usize;
                    blocks.resize(count.min(blocks.len() + edits.len()), None);
                    for (at, digest) in edits {
                        *blocks.get_mut(at as usize)? = self.writer.known_block(digest);
                    }
                    of_blocks(len, blocks).filter(|_| blocks.len() == count)
                })
            }
        };
        blob.ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "the recorder did not receive all of its bytes"))
    }

    /// `None` if the note names what the recorder does not know, which follows only from a loss that it has reported.
    fn record_note(&mut self, ring: RingId, note: ShimNote) -> Option<io::Result<()>> {
        let thread = self.threads.get_mut(ring.0)?.as_mut()?;
        let (place, innermost) = (thread.process, thread.open().last().map(|open| open.index));
        let process = &mut self.processes[place];
        let current = innermost.or(process.last_call);
        let mut ids = IdSource { objects: &mut process.objects, last: &mut self.last_id };
        let (call, fact) = match note {
            ShimNote::Upload(call, bytes) => (ids.objects.call(call)?, self.blob(ring, bytes).map(Fact::Upload)),
            ShimNote::Download(call, bytes) => (ids.objects.call(call)?, self.blob(ring, bytes).map(Fact::Download)),
            ShimNote::Completed(call, status, time) => {
                (ids.objects.call(call)?, Ok(Fact::Completed(status, self.time(time))))
            }
            ShimNote::Failed(event, status) => {
                let detail = ids.objects.detail_mut(event)?;
                let &mut HandleDetail::Event(call) = detail else { return None };
                *detail = HandleDetail::None;
                (call, Ok(Fact::Completed(status, self.time(now()))))
            }
            ShimNote::DeviceAddress { call, buffer, range } if !range.is_empty() => {
                let (buffer, fact) = (ids.of(Kind::Mem, buffer), Fact::DeviceAddress(range.start));
                ids.objects.add_device_addresses(buffer, range);
                (ids.objects.call(call)?, Ok(fact))
            }
            ShimNote::DuringExit => (current?, Ok(Fact::DuringExit)),
            ShimNote::Unwound(code) => (thread.abandon_call().or(current)?, Ok(Fact::Unwound(code))),
            ShimNote::Said(text) => (current?, Ok(Fact::Message(text))),
            ShimNote::Fact(call, fact) => (ids.objects.call(call)?, Ok(with_ids(&mut ids, call, fact)?)),
            ShimNote::Lacks(message) => return Some(self.limitation(current, true, &message)),
            ShimNote::Device(mut device) => {
                device.platform_id = ids.found(Kind::Platform, device.platform_id.0);
                device.id = ids.made(Kind::Device, device.id.0, HandleDetail::None);
                return Some(self.writer.device(process.id, *device));
            }
            ShimNote::Fingerprint { call, object, range, value } => {
                let &TokenTarget::Memory(object) = ids.objects.tokens.get(&object)? else { return None };
                let call = ids.objects.call(call)?;
                return Some(self.writer.launch_fingerprint(LaunchFingerprint { call, object, range, value }));
            }
            ShimNote::Snapshot { call, object, offset, moment, bytes } => {
                let (call, object) = (ids.objects.call(call), ids.objects.tokens.get(&object).cloned());
                // The thread's slot is edited even if the snapshot names what the recorder does not know.
                let data = self.blob(ring, bytes);
                let TokenTarget::Memory(object) = object? else { return None };
                (call?, data.map(|data| Fact::Snapshot(Snapshot { object, offset, moment, data })))
            }
            _ => return None,
        };
        Some(fact.and_then(|fact| self.fact(call, fact)))
    }

    /// Acts on a note that adds no record.
    fn remember(&mut self, ring: RingId, note: ShimNote) -> Option<()> {
        let thread = self.threads.get_mut(ring.0)?.as_mut()?;
        let process = &mut self.processes[thread.process];
        let mut ids = IdSource { objects: &mut process.objects, last: &mut self.last_id };
        match note {
            ShimNote::Exit(status) => process.exit = Some((thread.id.unwrap_or(NON_OPENCL_THREAD), status)),
            ShimNote::AskPrintf(program) => self.channel.answer_printf(ring, ids.objects.program(program)?.printf()),
            ShimNote::NameCall(token) => {
                _ = ids.objects.tokens.insert(token, TokenTarget::Call(thread.open().last()?.index, vec![]))
            }
            ShimNote::NameMemory(token, address, is_allocation) => {
                let id =
                    if is_allocation { ids.objects.pointer(address)?.allocation } else { ids.of(Kind::Mem, address) };
                ids.objects.tokens.insert(token, TokenTarget::Memory(id));
            }
            ShimNote::Forget(token) => _ = ids.objects.tokens.remove(&token),
            ShimNote::Linked(token, program) => {
                let index = ids.objects.call(token)?;
                let mut open = self.threads.iter_mut().flatten().flat_map(RecordedThread::open);
                let link = open.find(|open| open.index == index && open.early_id.is_none())?;
                link.early_id = Some(ids.made(Kind::Program, program, HandleDetail::None));
                programs::link(ids.objects, link, program);
            }
            _ => {}
        }
        Some(())
    }

    fn building(&mut self, ring: RingId, directory: Text) -> io::Result<()> {
        let Some(Some(thread)) = self.threads.get_mut(ring.0) else { return Ok(()) };
        let process = &mut self.processes[thread.process];
        let (Some(call), Some(watched)) = (thread.open().last(), &process.watched) else { return Ok(()) };
        if !self.options.keep_caches && !std::mem::replace(&mut process.examined, true) {
            let libraries = watched.libraries();
            let is_loaded =
                |bypass: &Bypass| matches!(bypass, Bypass::Switch { library, .. } if libraries.contains(library));
            self.findings.bypassed.extend(CACHES.iter().find(|cache| is_loaded(&cache.detour)).map(|cache| cache.app));
        }
        let (index, mut seen) = (call.index, None);
        let read = &mut |path: &[u8]| seen.get_or_insert_with(|| watched.files(&directory)).as_ref()?.read(path);
        match programs::build(&process.objects, call, &directory, read) {
            Ok(_) if matches!(seen, Some(None)) => self.limitation(Some(index), true, CLOSED_FILES),
            Ok(files) if files.is_empty() => Ok(()),
            Ok(files) => {
                let files = files.into_iter().map(|file| Ok((Text(file.path), self.writer.blob(&file.text)?)));
                let files = files.collect::<io::Result<_>>()?;
                self.fact(index, Fact::Includes(Includes { directory, files }))
            }
            Err(error) => {
                self.limitation(Some(index), true, &format!("a program's #include files are not recorded: {error}"))
            }
        }
    }
}

/// The fact with ids for its addresses, unless the trace has it already.
fn with_ids(ids: &mut IdSource, call: CallToken, mut fact: Fact) -> Option<Fact> {
    let mut device = |id: &mut ObjectId| *id = ids.found(Kind::Device, id.0);
    match &mut fact {
        Fact::Devices(devices) => devices.iter_mut().for_each(device),
        Fact::Built(built) => {
            device(&mut built.device);
            let TokenTarget::Call(_, reported) = ids.objects.tokens.get_mut(&call)? else { return None };
            (!reported.contains(&built.device)).then(|| reported.push(built.device))?;
        }
        Fact::Kernel(info) => {
            info.limits.iter_mut().for_each(|(id, _)| device(id));
            let described = ids.objects.kernel(info.id.0)?.described(info.name.clone(), &info.params);
            *ids.objects.detail_mut(info.id.0)? = HandleDetail::Kernel(Rc::new(described));
            info.id = ids.of(Kind::Kernel, info.id.0);
        }
        _ => {}
    }
    Some(fact)
}
