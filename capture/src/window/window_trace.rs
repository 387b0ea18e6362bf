//! Makes a trace that stands alone from the entries of a window.
//!
//! A process's calls are left out until it reaches the window's first segment. Its live objects are then created again,
//! and its calls follow, with markers among them that give memory its initial contents.

use super::call_numbers::CallNumbers;
use super::device_state;
use super::earlier_calls::EarlierCalls;
use super::entry::{Caller, Entry, InitialContents, InitialData, SegmentStart};
use super::live_objects::LiveObjects;
use super::missing_contents::MissingContents;
use super::trace_output::TraceOutput;
use clreplay_channel::Segment;
use clreplay_format::{Call, CallIndex, Enter, Fact, Key, Limitation, Moment, ObjectId, ProcessId, Record, Selection};
use clreplay_format::{DeviceTime, Return, Snapshot, Value, functions as f};
use clreplay_model::CallSink;
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;

const NO_CONTENTS: &str =
    "some of the memory that it uses, since the device had failed or an earlier command was waiting for a user event";

const BLOCKED: &str = "commands from before the window were still waiting for a user event, so the trace has what they \
    wrote but cannot verify them";

/// How far a process has got.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Inside,
    After,
}

pub struct WindowTrace {
    earlier: EarlierCalls,
    /// The earliest segment that it may hold.
    first_segment: Segment,
    selection: Selection,
    phases: FxHashMap<ProcessId, Phase>,
    described: FxHashSet<ProcessId>,
    objects: LiveObjects,
    contents: MissingContents,
    numbers: CallNumbers,
    has_missing_contents: bool,
}

impl WindowTrace {
    pub fn new(earlier: EarlierCalls, first_segment: Segment, selection: Selection) -> Self {
        let (phases, described, contents, numbers, has_missing_contents) = Default::default();
        let objects = LiveObjects::new();
        Self { earlier, first_segment, selection, phases, described, objects, contents, numbers, has_missing_contents }
    }

    pub fn take(&mut self, entry: Entry, out: &mut TraceOutput) -> io::Result<()> {
        match entry {
            Entry::Begin(start) => self.begin(start, out),
            Entry::Enter(old, enter) if self.is_inside(enter.process) => self.enter(old, enter, out),
            Entry::Enter(_, enter) if self.phases.contains_key(&enter.process) => Ok(()),
            Entry::Short(short) if self.is_inside(short.process) => {
                self.enter(short.index, short.to_enter(), out)?;
                self.take(Entry::Return(short.index, Return::default()), out)
            }
            Entry::Short(short) if self.phases.contains_key(&short.process) => Ok(()),
            Entry::Launch(launch) if self.is_inside(launch.like.process) => {
                self.enter(launch.index, launch.to_enter(), out)?;
                self.take(Entry::Return(launch.index, launch.to_return()), out)
            }
            Entry::Launch(launch) if self.phases.contains_key(&launch.like.process) => Ok(()),
            Entry::Return(old, returned) if self.numbers.get(old).is_some() => {
                let (call, mut returned) = (self.numbers.get(old).unwrap_or_default(), returned);
                out.adopt_values(returned.outputs.iter_mut().map(|(_, value)| value))?;
                out.writer.returned(call, &returned)
            }
            Entry::Fact(old, fact) if self.numbers.get(old).is_some() => self.fact(old, *fact, out),
            Entry::DeviceTime(old, [queued, start, end]) => self
                .numbers
                .get(old)
                .map_or(Ok(()), |call| out.writer.device_time(DeviceTime { call, queued, start, end })),
            Entry::Initial(contents) if self.is_inside(contents.caller.process) => self.give(contents, out),
            Entry::OwnCall(caller, mut call) if self.is_inside(caller.process) => {
                call.facts.iter_mut().try_for_each(|(_, fact)| out.adopt_fact(fact))?;
                out.add_synthetic(*call, caller).map(drop)
            }
            Entry::Device(process, device) if self.described.contains(&process) => {
                out.writer.record(&Record::Device(*device))
            }
            Entry::Limitation(limitation) => self.limitation(limitation, out),
            Entry::ProcessEnd(process, end) if self.is_inside(process) => {
                out.writer.record(&Record::ProcessEnd(process, end))
            }
            left_out => {
                let mut late = Vec::new();
                let phases = &self.phases;
                self.earlier
                    .take(left_out, &mut |call| late.extend(phases.contains_key(&call.process).then(|| call.clone())));
                self.add_late_calls(late, out)
            }
        }
    }

    /// Adds what only the end of the entries shows.
    pub fn finish(&mut self, out: &mut TraceOutput) -> io::Result<()> {
        self.write_earlier_limitations(out)?;
        if self.contents.awaits_any() { self.report_missing_contents(out) } else { Ok(()) }
    }

    fn is_inside(&self, process: ProcessId) -> bool {
        self.phases.get(&process) == Some(&Phase::Inside)
    }

    fn begin(&mut self, start: SegmentStart, out: &mut TraceOutput) -> io::Result<()> {
        let SegmentStart { caller, segment, awaits_semaphore } = start;
        let Some(first_launch) = segment.first_launch() else {
            self.phases.entry(caller.process).and_modify(|phase| *phase = Phase::After);
            return Ok(());
        };
        if segment < self.first_segment || self.phases.contains_key(&caller.process) {
            return Ok(());
        }
        if self.selection.first_launch.is_none() {
            self.selection.first_launch = Some(first_launch);
            out.writer.select(self.selection)?;
            self.write_earlier_limitations(out)?;
        }
        self.phases.insert(caller.process, Phase::Inside);
        let ancestry = self.earlier.ancestry(caller.process);
        for id in ancestry.iter().rev().filter(|id| self.described.insert(**id)) {
            let Some((process, devices)) = self.earlier.processes.get(id) else { continue };
            out.writer.record(&Record::Process(process.clone()))?;
            devices.iter().try_for_each(|device| out.writer.record(&Record::Device(device.clone())))?;
        }
        self.earlier.apply_undescribed(|call| call.process == caller.process, &mut |_| ());
        let made = self.objects.add_processes(&self.earlier, &ancestry);
        self.write_objects(&made, caller, out)?;
        if self.earlier.open_commands.blocked().iter().any(|command| made.binary_search(&command.queue).is_ok()) {
            out.writer.record(&Record::Limitation(Limitation {
                call: None,
                shapes_results: false,
                message: BLOCKED.into(),
            }))?;
        }
        let wait = awaits_semaphore.then_some("a wait for a semaphore that was enqueued before it");
        device_state::lost(&self.earlier.checkpoint, &made).chain(wait).try_for_each(|what| report_lack(what, out))
    }

    /// Work that went unrecorded before the window may go on in it, and is reported only once.
    fn write_earlier_limitations(&mut self, out: &mut TraceOutput) -> io::Result<()> {
        std::mem::take(&mut self.earlier.limitations).into_iter().try_for_each(|it| self.write_limitation(it, out))
    }

    fn limitation(&mut self, limitation: Limitation, out: &mut TraceOutput) -> io::Result<()> {
        self.earlier.limitations.push(limitation);
        if self.selection.first_launch.is_some() { self.write_earlier_limitations(out) } else { Ok(()) }
    }

    fn write_limitation(&self, limitation: Limitation, out: &mut TraceOutput) -> io::Result<()> {
        let latest = || CallIndex(out.writer.summary().calls.saturating_sub(1));
        let call = limitation.call.and_then(|old| self.numbers.get(old).or(limitation.shapes_results.then(latest)));
        out.writer.record(&Record::Limitation(Limitation { call, ..limitation }))
    }

    /// Writes the synthetic calls that are due. They have created `made`.
    fn write_objects(&mut self, made: &[ObjectId], caller: Caller, out: &mut TraceOutput) -> io::Result<()> {
        let size_if_owner =
            |objects: &LiveObjects, id| objects.state().memory(id).filter(|it| it.owner == id).map(|it| it.size());
        for (id, size) in made.iter().filter_map(|id| Some((*id, size_if_owner(&self.objects, *id)?))) {
            self.contents.add_object(id, size);
        }
        for mut call in std::mem::take(&mut self.objects.calls) {
            // An object that uses the app's memory must be given some. Its real contents follow before its first use.
            let size = call.result().and_then(|id| size_if_owner(&self.objects, id));
            if let Some(size) = size.filter(|_| *call.get(Key::host_ptr) != Value::Null && !call.is_import()) {
                call.facts.push((CallIndex(0), Fact::Upload(out.zeros(size)?)));
            }
            out.add_synthetic(call, caller)?;
        }
        Ok(())
    }

    fn add_late_calls(&mut self, calls: Vec<Call>, out: &mut TraceOutput) -> io::Result<()> {
        for call in calls {
            if self.is_inside(call.process) {
                let made = self.objects.add_late_call(&self.earlier, &call);
                self.write_objects(&made, Caller { process: call.process, thread: call.thread }, out)?;
            }
        }
        Ok(())
    }

    fn enter(&mut self, old: CallIndex, mut enter: Enter, out: &mut TraceOutput) -> io::Result<()> {
        let (mut late, uses) = (Vec::new(), || enter.args.iter().flat_map(Value::objects).copied().collect());
        self.earlier.apply_needed_by(enter.thread, uses, &mut |call| late.push(call.clone()));
        self.add_late_calls(late, out)?;
        self.objects.prepare_for(&self.earlier, &enter);
        self.write_objects(&[], Caller { process: enter.process, thread: enter.thread }, out)?;
        out.adopt_values(&mut enter.args)?;
        out.writer.enter(&enter).map(|new| self.numbers.insert(old, new))
    }

    fn fact(&mut self, old: CallIndex, mut fact: Fact, out: &mut TraceOutput) -> io::Result<()> {
        if let Fact::Snapshot(Snapshot { object, moment: Moment::Given, .. }) = fact
            && !self.contents.accept_snapshot(old, object)
        {
            return Ok(());
        }
        out.adopt_fact(&mut fact)?;
        out.writer.record(&Record::Fact(self.numbers.get(old).unwrap_or_default(), fact))
    }

    /// A marker carries the contents, since the command that uses them first in the recording may run later in a replay.
    fn give(&mut self, contents: InitialContents, out: &mut TraceOutput) -> io::Result<()> {
        let InitialContents { caller, queue: [queue, context, device], is_blocked, parts } = contents;
        let mut marker = Call::synthetic(&f::clEnqueueMarkerWithWaitList, [(Key::command_queue, Value::Object(queue))]);
        let mut is_lacking = false;
        for (object, range, data) in parts {
            match data {
                InitialData::Read(blob) => {
                    for part in self.contents.take(object, &range) {
                        let data = out.part(&blob, part.start - range.start..part.end - range.start)?;
                        let given =
                            |data| Fact::Snapshot(Snapshot { object, offset: part.start, moment: Moment::Given, data });
                        is_lacking |= data.is_none();
                        marker.facts.extend(data.map(|data| (CallIndex(0), given(data))));
                    }
                }
                InitialData::Overwritten => _ = self.contents.take(object, &range),
                InitialData::InSnapshot { call, is_given_anyway } => {
                    self.contents.expect(call, object, range, is_given_anyway)
                }
                InitialData::Unavailable => is_lacking |= self.contents.lacks(object, &range),
            }
        }
        if is_lacking {
            self.report_missing_contents(out)?;
        }
        match (marker.facts.is_empty(), is_blocked) {
            (true, _) => {}
            (false, true) => self.objects.add_on_own_queue(marker, context, device),
            (false, false) => self.objects.calls.push(marker),
        }
        self.write_objects(&[], caller, out)
    }

    fn report_missing_contents(&mut self, out: &mut TraceOutput) -> io::Result<()> {
        if std::mem::replace(&mut self.has_missing_contents, true) {
            return Ok(());
        }
        report_lack(NO_CONTENTS, out)
    }
}

/// It concerns every call, since one that waits for a user event runs after later ones.
fn report_lack(what: &str, out: &mut TraceOutput) -> io::Result<()> {
    let message = format!("the window lacks {what}: capture one that begins earlier").into();
    out.writer.record(&Record::Limitation(Limitation { call: Some(CallIndex(0)), shapes_results: true, message }))
}
