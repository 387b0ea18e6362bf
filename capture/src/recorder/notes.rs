//! Records what the shim says beside calls: processes, devices, facts and bulk bytes.

use super::calls::Thread;
use super::ids::{Detail, Ids, Named, NamedCall, Objects};
use super::{Process, Recorder, programs};
use crate::linux::Watched;
use clreplay_channel::caches::{CACHES, Detour};
use clreplay_channel::{Bytes, Note, ProcessKey, RingId, Token, now};
use clreplay_format::{Blob, BlockId, CallIndex, Fact, Includes, Kind, Moment, ObjectId, ProcessId, Record};
use clreplay_format::{Snapshot, Text, ThreadId};
use std::io::{self, ErrorKind};
use std::rc::Rc;

/// Stands for a thread that never called OpenCL, so that its `exit` is not blamed on another thread's call.
const OUTSIDER: ThreadId = ThreadId(u32::MAX);

fn call_of(objects: &Objects, token: Token) -> Option<CallIndex> {
    if let Named::Call(call) = objects.named.get(&token)? { Some(call.index) } else { None }
}

impl Recorder {
    #[inline(never)]
    pub(super) fn note(&mut self, ring: RingId, note: Note) -> io::Result<()> {
        match note {
            Note::Process { key, pid, forked_from, loader } => self.add_process(key, pid, forked_from, loader),
            Note::Thread(key) => {
                self.threads.resize_with(self.threads.len().max(ring.0 + 1), || None);
                self.threads[ring.0] = self.places.get(&key).copied().map(Thread::new);
                Ok(())
            }
            Note::Sync => self.writer.sync(),
            Note::Redirected(cache) => {
                self.detours.extend(CACHES.get(cache).map(|cache| cache.app));
                Ok(())
            }
            Note::AskPrintf(program) => {
                let thread = self.threads.get(ring.0).and_then(Option::as_ref);
                if let Some(program) = thread.and_then(|it| self.processes[it.process].objects.program(program)) {
                    self.channel.answer_printf(ring, program.printf());
                }
                Ok(())
            }
            Note::Building(directory) => self.building(ring, directory),
            Note::Snapshot { call, object, offset, moment, bytes } => {
                self.snapshot(ring, [call, object], offset, moment, bytes).unwrap_or(Ok(()))
            }
            note => self.note_of_thread(ring, note).unwrap_or(Ok(())),
        }
    }

    fn add_process(&mut self, key: ProcessKey, pid: u32, parent: Option<ProcessKey>, loader: Text) -> io::Result<()> {
        let has_pid = |place: usize| self.processes[place].watched.as_ref().is_some_and(|watched| watched.pid == pid);
        if let Some(replaced) = self.places.iter().find(|(_, place)| has_pid(**place)).map(|(key, _)| *key) {
            self.end_process(replaced, None)?;
            self.replaced.push(replaced);
        }
        let (id, watched) = (ProcessId(self.processes.len() as u32), Watched::new(pid));
        let parent = parent.and_then(|parent| Some(&self.processes[*self.places.get(&parent)?]));
        let record = clreplay_format::Process {
            id,
            pid,
            forked_from: parent.map(|parent| parent.id),
            command: watched.command(),
            loader,
        };
        let objects = parent.map(|parent| parent.objects.clone()).unwrap_or_default();
        self.places.insert(key, self.processes.len());
        self.processes.push(Process {
            id,
            watched: Some(watched),
            objects,
            last_call: None,
            exit: None,
            examined: false,
        });
        self.writer.record(&Record::Process(record))
    }

    fn blob(&mut self, ring: RingId, bytes: Bytes) -> io::Result<Blob> {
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
        blob.ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "some of its bytes never arrived"))
    }

    /// The thread's slot is edited even if the snapshot names what the recorder does not know.
    fn snapshot(
        &mut self,
        ring: RingId,
        [call, object]: [Token; 2],
        offset: u64,
        moment: Moment,
        bytes: Bytes,
    ) -> Option<io::Result<()>> {
        let data = self.blob(ring, bytes);
        let objects = &self.processes[self.threads.get(ring.0)?.as_ref()?.process].objects;
        let (call, &Named::Memory(object)) = (call_of(objects, call)?, objects.named.get(&object)?) else {
            return None;
        };
        Some(data.and_then(|data| self.fact(call, Fact::Snapshot(Snapshot { object, offset, moment, data }))))
    }

    /// `None` if the note names what the recorder does not know, which follows only from a loss that it has reported.
    fn note_of_thread(&mut self, ring: RingId, note: Note) -> Option<io::Result<()>> {
        let thread = self.threads.get_mut(ring.0)?.as_mut()?;
        let (place, thread_id, innermost) = (thread.process, thread.id, thread.open().last().map(|open| open.index));
        let process = &mut self.processes[place];
        let current = innermost.or(process.last_call);
        let mut ids = Ids { objects: &mut process.objects, last: &mut self.last_id };
        let (call, fact) = match note {
            Note::Upload(call, bytes) => (call_of(ids.objects, call)?, self.blob(ring, bytes).map(Fact::Upload)),
            Note::Download(call, bytes) => (call_of(ids.objects, call)?, self.blob(ring, bytes).map(Fact::Download)),
            Note::Completed(call, status, time) => {
                (call_of(ids.objects, call)?, Ok(Fact::Completed(status, self.time(time))))
            }
            Note::Failed(event, status) => {
                let detail = ids.objects.detail_mut(event)?;
                let &mut Detail::Event(call) = detail else { return None };
                *detail = Detail::None;
                (call, Ok(Fact::Completed(status, self.time(now()))))
            }
            Note::Said(text) => (current?, Ok(Fact::Message(text))),
            Note::Fact(call, fact) => (call_of(ids.objects, call)?, Ok(with_ids(&mut ids, call, fact)?)),
            Note::Lacks(message) => return Some(self.limit(current, true, &message)),
            Note::Device(mut device) => {
                device.platform_id = ids.found(Kind::Platform, device.platform_id.0);
                device.id = ids.made(Kind::Device, device.id.0, Detail::None);
                return Some(self.writer.record(&Record::Device(*device)));
            }
            note => {
                match note {
                    Note::Exit(status) => process.exit = Some((thread_id.unwrap_or(OUTSIDER), status)),
                    Note::NameCall(token) => {
                        _ = ids
                            .objects
                            .named
                            .insert(token, Named::Call(NamedCall { index: innermost?, built: Vec::new() }))
                    }
                    Note::NameMemory(token, address, is_allocation) => {
                        let id = if is_allocation {
                            ids.objects.pointer(address)?.allocation
                        } else {
                            ids.of(Kind::Mem, address)
                        };
                        ids.objects.named.insert(token, Named::Memory(id));
                    }
                    Note::Forget(token) => _ = ids.objects.named.remove(&token),
                    Note::Linked(token, program) => {
                        let index = call_of(ids.objects, token)?;
                        let mut open = self.threads.iter_mut().flatten().flat_map(Thread::open);
                        let link = open.find(|open| open.index == index && open.shown.is_none())?;
                        link.shown = Some(ids.made(Kind::Program, program, Detail::None));
                        programs::link(ids.objects, link, program);
                    }
                    _ => {}
                }
                return None;
            }
        };
        Some(fact.and_then(|fact| self.fact(call, fact)))
    }

    fn building(&mut self, ring: RingId, directory: Text) -> io::Result<()> {
        let Some(Some(thread)) = self.threads.get_mut(ring.0) else { return Ok(()) };
        let process = &mut self.processes[thread.process];
        let (Some(call), Some(watched)) = (thread.open().last(), &process.watched) else { return Ok(()) };
        if !self.keep_caches && !std::mem::replace(&mut process.examined, true) {
            let libraries = watched.libraries();
            let loaded = CACHES
                .iter()
                .find(|cache| matches!(cache.detour, Detour::Switch { library, .. } if libraries.contains(library)));
            self.detours.extend(loaded.map(|cache| cache.app));
        }
        let index = call.index;
        match programs::build(&process.objects, call, &directory, &mut |path| watched.read_file(path)) {
            Ok(files) if files.is_empty() => Ok(()),
            Ok(files) => {
                let files = files.into_iter().map(|file| Ok((Text(file.path), self.writer.blob(&file.text)?)));
                let files = files.collect::<io::Result<_>>()?;
                self.fact(index, Fact::Includes(Includes { directory, files }))
            }
            Err(error) => {
                self.limit(Some(index), true, &format!("the files that a build includes could not be found: {error}"))
            }
        }
    }
}

/// The fact with ids for its addresses, unless the trace has it already.
fn with_ids(ids: &mut Ids, call: Token, mut fact: Fact) -> Option<Fact> {
    let mut device = |id: &mut ObjectId| *id = ids.found(Kind::Device, id.0);
    match &mut fact {
        Fact::Devices(devices) => devices.iter_mut().for_each(device),
        Fact::Built(built) => {
            device(&mut built.device);
            let Named::Call(call) = ids.objects.named.get_mut(&call)? else { return None };
            (!call.built.contains(&built.device)).then(|| call.built.push(built.device))?;
        }
        Fact::Kernel(info) => {
            info.limits.iter_mut().for_each(|(id, _)| device(id));
            let described = ids.objects.kernel(info.id.0)?.described(info.name.clone(), &info.params);
            *ids.objects.detail_mut(info.id.0)? = Detail::Kernel(Rc::new(described));
            info.id = ids.of(Kind::Kernel, info.id.0);
        }
        _ => {}
    }
    Some(fact)
}
