//! What is known of a trace without reading its calls.

use super::frame::{Frame, kind};
use crate::{Action, CallIndex, Device, End, Enter, Fact, Function, Kind, Limitation, ObjectId, Origin, Process};
use crate::{KernelInfo, ProcessEnd, ProcessId, Record, Return, Role, Value};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

/// The calls that create kernels are indexed in groups of this many calls.
const GROUP_SIZE: u64 = 1024;

/// A process, with how far it got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessSummary {
    /// The process.
    pub process: Process,
    /// Its end, if that was recorded.
    pub end: Option<ProcessEnd>,
    /// The last call that it entered.
    pub last_call: Option<CallIndex>,
}

/// What a trace's bytes are spent on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sizes {
    /// The whole file.
    pub file: u64,
    /// The records, as stored.
    pub records: u64,
    /// The contents of memory, sources and binaries, as stored.
    pub contents: u64,
    /// Those contents uncompressed, with each distinct block counted once.
    pub contents_unpacked: u64,
}

/// What is known of a trace without reading its calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The version of the format that it was written in.
    #[serde(skip)]
    pub format_version: u16,
    /// Where it comes from.
    pub origin: Origin,
    /// Its processes, in order.
    pub processes: Vec<ProcessSummary>,
    /// Every device that the app saw.
    pub devices: Vec<Device>,
    /// The devices that a queue was made for, then those that a build named; or else those of the contexts.
    pub used_devices: Vec<ObjectId>,
    /// What it lacks.
    pub limitations: Vec<Limitation>,
    /// How many calls were entered.
    pub calls: u64,
    /// How many of them enqueue a kernel.
    pub launches: u64,
    /// The highest id that any record names.
    pub highest_id: ObjectId,
    /// The end of the capture, if it is there.
    pub end: Option<End>,
    /// For each group of calls that made kernels, by its number, the lowest and highest of their ids.
    pub kernel_stretches: BTreeMap<u64, (ObjectId, ObjectId)>,
    /// What its bytes are spent on.
    #[serde(skip)]
    pub sizes: Sizes,
}

impl Summary {
    /// Fills in the fields that follow from the file rather than from its records.
    pub(super) fn of_file(self, format_version: u16, file: u64, frames: &[Frame]) -> Self {
        let of_kind = |kind| frames.iter().map(|frame| frame.header).filter(move |header| header.kind == kind);
        let [records, contents] = [kind::RECORDS, kind::BLOCKS].map(|kind| of_kind(kind).map(|it| it.size()).sum());
        let contents_unpacked = of_kind(kind::BLOCKS).map(|header| u64::from(header.body_size)).sum();
        Self { format_version, sizes: Sizes { file, records, contents, contents_unpacked }, ..self }
    }

    /// Where to look for a kernel's description: ranges of ids, each with the calls that made those kernels.
    pub fn kernel_makers(&self) -> impl Iterator<Item = (RangeInclusive<ObjectId>, Range<CallIndex>)> {
        let start = |group: u64| CallIndex(group.saturating_mul(GROUP_SIZE));
        let groups = self.kernel_stretches.range(..self.calls.div_ceil(GROUP_SIZE));
        groups.map(move |(&at, &(lowest, highest))| (lowest..=highest, start(at)..start(at + 1)))
    }

    /// The device with this id.
    pub fn device(&self, id: ObjectId) -> Option<&Device> {
        self.devices.iter().find(|device| device.id == id)
    }

    /// The process with this number.
    pub fn process(&self, id: ProcessId) -> Option<&ProcessSummary> {
        let in_place = self.processes.get(id.0 as usize).into_iter();
        in_place.chain(&self.processes).find(|summary| summary.process.id == id)
    }
}

/// What a device was named for, the most significant first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    Queue,
    Build,
    Context,
}

/// Builds up a summary from records, alike for the writer and for a reader that finds no index.
#[derive(Default)]
pub struct SummaryBuilder {
    pub summary: Summary,
    processes: BTreeMap<ProcessId, usize>,
    devices: BTreeSet<ObjectId>,
    /// Each used device's most significant purpose, with its place among the changes to this map.
    uses: BTreeMap<ObjectId, (Purpose, u64)>,
    sequence: u64,
}

impl SummaryBuilder {
    /// Adds any record.
    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Origin(origin) => self.summary.origin = origin.clone(),
            Record::Process(process) => {
                self.processes.insert(process.id, self.summary.processes.len());
                self.summary.processes.push(ProcessSummary { process: process.clone(), end: None, last_call: None });
            }
            Record::Device(device) => {
                self.note_ids([device.id, device.platform_id]);
                self.devices.insert(device.id);
                self.summary.devices.push(device.clone());
            }
            Record::Enter(enter) => self.enter(enter),
            Record::Return(_, returned) => self.returned(returned),
            Record::Fact(_, Fact::Devices(devices)) => self.note_use(Purpose::Context, devices),
            Record::Fact(_, Fact::Built(built)) => self.note_use(Purpose::Build, &[built.device]),
            Record::Fact(call, Fact::Kernel(KernelInfo { id, .. })) => {
                self.note_ids([*id]);
                let ids = self.summary.kernel_stretches.entry(call.0 / GROUP_SIZE).or_insert((*id, *id));
                *ids = (ids.0.min(*id), ids.1.max(*id));
            }
            Record::Fact(_, Fact::Snapshot(snapshot)) => self.note_ids([snapshot.object]),
            Record::Fact(..) => {}
            Record::Limitation(limitation) => self.summary.limitations.push(limitation.clone()),
            Record::ProcessEnd(id, end) => self.process(*id).into_iter().for_each(|it| it.end = Some(*end)),
            Record::End(end) => self.summary.end = Some(*end),
        }
    }

    /// Adds an entry.
    #[inline(always)]
    pub fn enter(&mut self, enter: &Enter) {
        self.call_on(enter.process, ObjectId::NULL);
        enter.args.iter().for_each(|value| self.value(value));
        let Some(function) = Function::by_id(enter.function) else { return };
        let purpose = match function.action {
            Action::Launch => return self.summary.launches += u64::from(function.enqueues),
            Action::MakeQueue => Purpose::Queue,
            Action::Build | Action::Compile | Action::Link => Purpose::Build,
            Action::MakeContext => Purpose::Context,
            _ => return,
        };
        let devices = function.find(|role| matches!(role, Role::Handle(Kind::Device) | Role::Handles(Kind::Device, _)));
        if let Some(devices) = devices.and_then(|at| enter.args.get(at.index())) {
            self.note_use(purpose, devices.objects());
        }
    }

    /// Adds a call of which it matters only that it names this object.
    #[inline(always)]
    pub fn call_on(&mut self, process: ProcessId, object: ObjectId) {
        let call = CallIndex(self.summary.calls);
        self.summary.calls += 1;
        if let Some(process) = self.process(process) {
            process.last_call = Some(call);
        }
        self.note_ids([object]);
    }

    /// Adds a return.
    #[inline(always)]
    pub fn returned(&mut self, returned: &Return) {
        self.value(&returned.result);
        returned.outputs.iter().for_each(|(_, value)| self.value(value));
    }

    /// The summary of what was added.
    pub fn finish(&mut self) -> Summary {
        let mut uses: Vec<_> = self.uses.iter().map(|(device, used)| (*used, *device)).collect();
        uses.sort_unstable();
        if uses.first().is_some_and(|((purpose, _), _)| *purpose != Purpose::Context) {
            uses.retain(|((purpose, _), _)| *purpose != Purpose::Context);
        }
        Summary { used_devices: uses.iter().map(|(_, device)| *device).collect(), ..std::mem::take(&mut self.summary) }
    }

    #[inline]
    fn process(&mut self, id: ProcessId) -> Option<&mut ProcessSummary> {
        self.summary.processes.get_mut(*self.processes.get(&id)?)
    }

    #[inline(always)]
    fn value(&mut self, value: &Value) {
        match value {
            Value::Object(id) | Value::Either(_, id) => self.note_ids([*id]),
            Value::Objects(ids) => self.note_ids(ids.iter().copied()),
            Value::Pointer(_) | Value::Pointers(_) => self.note_ids(value.pointers().iter().map(|at| at.allocation)),
            _ => {}
        }
    }

    #[inline(always)]
    fn note_ids(&mut self, ids: impl IntoIterator<Item = ObjectId>) {
        self.summary.highest_id = ids.into_iter().fold(self.summary.highest_id, ObjectId::max);
    }

    fn note_use(&mut self, purpose: Purpose, devices: &[ObjectId]) {
        for device in devices.iter().filter(|device| self.devices.contains(device)) {
            self.sequence += 1;
            let used = self.uses.entry(*device).or_insert((purpose, self.sequence));
            *used = (*used).min((purpose, self.sequence));
        }
    }
}
