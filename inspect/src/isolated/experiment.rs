//! Turns an experiment into a trace that runs an isolated launch once for each input, on one build.

use super::{Error, IsolatedLaunch, MemoryArg, MemoryRegion};
use crate::synthetic::set_source;
use clreplay_format::functions as f;
use clreplay_format::{
    Action, Argument, Blob, Call, CallIndex, End, Fact, Key, Moment, ObjectId, Outcome, Pointer, Ranges, Snapshot,
    Status, Time, Trace, Value, Writer,
};
use clreplay_replay::Runner;
use clreplay_source::{BuildOption, BuildOptions};
use opencl_sys as cl;
use std::io;
use std::ops::Range;

/// A guard zone is as long as its region, within these bounds. Both keep any device's alignment of sub-buffers.
pub(crate) const GUARD: Range<u64> = 64 << 10..4 << 20;

/// The most local memory that is filled. CPU drivers offer far more than kernels use.
const MAX_LOCAL_BYTES: u64 = 256 << 10;

/// Enough work-groups that every compute unit gets one of those that fill local memory.
const GROUPS_PER_UNIT: u64 = 64;

/// Memory whose contents a correct kernel does not depend on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Area {
    GuardZones,
    /// [`MemoryRegion::unwritten`].
    Unwritten,
    /// [`MemoryRegion::unconfirmed`].
    Unconfirmed,
    LocalMemory,
}

/// The memory from which one run starts. Guard zones hold zeros, unless it says otherwise.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RunInput {
    Recorded,
    /// With this byte in an area, of one region or of all.
    Filled(Area, Option<usize>, u8),
    /// With nothing stored in the never-written bytes, so that Oclgrind sees them as uninitialised.
    Uninitialised,
}

impl RunInput {
    /// The byte that it puts in an area of a region.
    pub fn fill(self, area: Area, region: usize) -> Option<u8> {
        let Self::Filled(filled, only, byte) = self else { return None };
        (filled == area && only.is_none_or(|only| only == region)).then_some(byte)
    }
}

/// Where the movable regions are put.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Placement {
    /// In the app's own objects.
    Recorded,
    /// Each in a buffer of its own size. Oclgrind has no SVM, and checks a sub-buffer only against its parent's bounds.
    Separate,
    /// Each between guard zones.
    Guarded,
}

/// One way to build and run an isolated launch.
#[derive(Clone)]
pub(crate) struct Experiment<'a> {
    pub launch: &'a IsolatedLaunch<'a>,
    pub runner: Runner,
    pub placement: Placement,
    /// Selects the build options to leave out.
    pub drops_option: fn(&BuildOption) -> bool,
    /// A text to build in place of the kernel's own.
    pub source: Option<&'a [u8]>,
}

impl<'a> Experiment<'a> {
    pub fn new(launch: &'a IsolatedLaunch<'a>, runner: &Runner, placement: Placement) -> Self {
        Self { launch, runner: runner.clone(), placement, drops_option: |_| false, source: None }
    }

    /// The same, with these build options added.
    pub fn with_options(&self, options: &str) -> Self {
        let mut experiment = self.clone();
        experiment.runner.settings.build_options.0.extend([b" ", options.as_bytes()].concat());
        experiment
    }

    /// The same, with these environment variables set to 1.
    pub fn with_variables(&self, names: &[&str]) -> Self {
        let mut experiment = self.clone();
        experiment.runner.environment.extend(names.iter().map(|name| (name.into(), "1".into())));
        experiment
    }

    /// These build options, less those that are left out.
    pub(super) fn kept_options(&self, options: &[u8]) -> clreplay_format::Text {
        let mut options = BuildOptions::parse(options);
        options.retain(|option| !(self.drops_option)(option));
        options.to_bytes()[..].into()
    }
}

/// Where a region lies in an experiment's trace.
#[derive(Clone, Copy)]
pub(super) struct PlacedRegion {
    pub owner: ObjectId,
    /// Where in the owner the first guard zone begins.
    pub start: u64,
    /// The length of each of its two guard zones.
    pub guard: u64,
}

/// The calls of one run.
pub(super) struct RunCalls {
    pub launch: CallIndex,
    /// The reads of guard zones, each with its object and offset.
    pub reads: Vec<(CallIndex, ObjectId, u64)>,
    pub last: CallIndex,
}

pub(crate) struct ExperimentTrace {
    pub trace: Trace,
    pub(super) regions: Vec<PlacedRegion>,
    pub(super) runs: Vec<RunCalls>,
}

impl ExperimentTrace {
    pub fn new(experiment: &Experiment, inputs: &[RunInput]) -> Result<Self, Error> {
        let (file, launch) = (tempfile::tempfile()?, experiment.launch);
        let writer = Writer::derive_from_samples(file.try_clone()?, launch.trace, "varied for an experiment")?;
        let mut writer = ExperimentWriter { experiment, launch, writer, last_id: launch.last_id() };
        writer.copy_setup()?;
        let regions = (0..launch.regions.len()).map(|region| writer.place(region)).collect::<io::Result<Vec<_>>>()?;
        let local_fill = |input: &RunInput| input.fill(Area::LocalMemory, 0);
        let filler = inputs.iter().find_map(local_fill).map(|_| writer.create_local_filler()).transpose()?;
        let mut runs = Vec::new();
        for input in inputs {
            filler.iter().try_for_each(|kernel| writer.fill_local_memory(kernel, local_fill(input).unwrap_or(0)))?;
            runs.push(writer.add_run(&regions, *input)?);
        }
        writer.writer.finish(End { ending: None, complete: true, time: Time::default() })?;
        Ok(Self { trace: Trace::from_file(file)?, regions, runs })
    }
}

struct ExperimentWriter<'a> {
    experiment: &'a Experiment<'a>,
    launch: &'a IsolatedLaunch<'a>,
    writer: Writer,
    last_id: ObjectId,
}

/// A call that sets a kernel's argument.
pub(super) fn set_arg(kernel: &Value, index: u32, size: u64, value: Value) -> Call {
    let args = [(Key::kernel, kernel.clone()), (Key::arg_index, Value::Number(index.into())), (Key::arg_value, value)];
    Call::synthetic(&f::clSetKernelArg, args.into_iter().chain([(Key::arg_size, Value::Number(size))]))
}

impl ExperimentWriter<'_> {
    fn copy_setup(&mut self) -> io::Result<()> {
        let Experiment { launch, placement, source, .. } = *self.experiment;
        // A device without SVM must not see the calls on an allocation that a buffer replaces.
        let is_replaced = |it: &&MemoryRegion| it.is_allocation && it.is_movable && placement == Placement::Separate;
        let replaced: Vec<_> = launch.regions.iter().filter(is_replaced).map(|region| region.owner).collect();
        let is_kept = |call: &&Call| !call.uses().map(|it| it.1).chain(call.result()).any(|id| replaced.contains(&id));
        for mut call in launch.setup.iter().filter(is_kept).cloned() {
            if call.is_build() {
                call.put(Key::options, Value::Bytes(self.experiment.kept_options(call.get(Key::options).bytes())));
            }
            if let Some(text) = source.filter(|_| launch.creates_source(&call)) {
                set_source(&mut call, text);
            }
            self.writer.copy_call(launch.trace, &call)?;
        }
        Ok(())
    }

    /// Adds a call whose blobs are the new trace's own.
    fn add(&mut self, call: Call) -> io::Result<CallIndex> {
        let Call { process, thread, .. } = self.launch.call;
        self.writer.call(&Call { process, thread, ..call })
    }

    /// Adds a call that creates an object in the kernel's context.
    fn create(&mut self, mut call: Call) -> io::Result<ObjectId> {
        call.put(Key::context, Value::Object(self.launch.context()));
        self.last_id.0 = self.last_id.0.wrapping_add(1);
        self.add(Call { outcome: Some(Outcome::default()), ..call }.with_result(self.last_id)).map(|_| self.last_id)
    }

    /// Adds a command that waits for nothing, and is known to succeed.
    fn enqueue(&mut self, mut call: Call, facts: Vec<Fact>) -> io::Result<CallIndex> {
        call.put(Key::command_queue, self.launch.call.get(Key::command_queue).clone());
        call.put(Key::num_events_in_wait_list, Value::Number(0));
        [Key::event_wait_list, Key::event].into_iter().for_each(|events| call.put(events, Value::Null));
        let facts = facts.into_iter().chain([Fact::Completed(Status::SUCCESS, Time::default())]);
        let (index, outcome) = (CallIndex::default(), Some(Outcome::default()));
        self.add(Call { index, outcome, facts: facts.map(|fact| (index, fact)).collect(), ..call })
    }

    /// Moves a region into an object of its own, if it is movable, and sets the arguments that lie in it.
    fn place(&mut self, at: usize) -> io::Result<PlacedRegion> {
        let Experiment { launch, placement, .. } = *self.experiment;
        let MemoryRegion { owner, ref range, is_movable, .. } = launch.regions[at];
        if placement == Placement::Recorded || !is_movable {
            return Ok(PlacedRegion { owner, start: range.start, guard: 0 });
        }
        let (size, is_guarded) = (range.end - range.start, placement == Placement::Guarded);
        let guard = if is_guarded { size.next_multiple_of(GUARD.start).min(GUARD.end) } else { 0 };
        let allocates = |call: &&Call| call.function.action == Action::Allocate && call.result() == Some(owner);
        let mut creator = match launch.setup.iter().find(allocates).filter(|_| is_guarded) {
            Some(call) => call.with_function(call.function),
            None => Call::synthetic(&f::clCreateBuffer, []),
        };
        creator.put(Key::size, Value::Number(size + 2 * guard));
        let placed = PlacedRegion { owner: self.create(Call { facts: Vec::new(), ..creator })?, start: 0, guard };
        for (index, recorded) in launch.kernel.arguments() {
            let Some(arg) = launch.args.iter().find(|it| it.region == at && it.index == Some(index)) else { continue };
            let set = |value| set_arg(launch.call.get(Key::kernel), index, size_of::<cl::cl_mem>() as u64, value);
            let call = match recorded.value.pointers().first().filter(|_| is_guarded) {
                Some(pointer) => {
                    let moved = Pointer { allocation: placed.owner, offset: pointer.offset.saturating_add(guard) };
                    set(Value::Pointer(moved)).with_function(recorded.function)
                }
                None => set(self.create_sub_buffer(placed, arg, recorded)?),
            };
            self.add(call)?;
        }
        Ok(placed)
    }

    /// Creates a sub-buffer over a moved argument's bytes. Gives the argument's new value.
    fn create_sub_buffer(&mut self, placed: PlacedRegion, arg: &MemoryArg, recorded: &Argument) -> io::Result<Value> {
        let offset = recorded.value.pointers().first().map_or(0, |pointer| pointer.offset);
        let origin = (placed.guard + arg.range.start as u64).saturating_add(offset);
        let flags = self.launch.state.memory(arg.object).map_or(0, |memory| memory.flags);
        let args = [
            (Key::buffer, Value::Object(placed.owner)),
            (Key::flags, Value::Number(flags & (cl::CL_MEM_READ_ONLY | cl::CL_MEM_WRITE_ONLY))),
            (Key::buffer_create_type, Value::Number(cl::CL_BUFFER_CREATE_TYPE_REGION.into())),
            (Key::buffer_create_info, Value::Numbers(vec![origin, (arg.range.len() as u64).saturating_sub(offset)])),
        ];
        let id = self.create(Call::synthetic(&f::clCreateSubBuffer, args))?;
        Ok(if let Value::Either(bytes, _) = recorded.value { Value::Either(bytes, id) } else { Value::Object(id) })
    }

    fn device_limit(&self, name: u32) -> u64 {
        self.experiment.runner.target.device.info.number(name).unwrap_or(0)
    }

    /// Creates the kernel that fills local memory.
    fn create_local_filler(&mut self) -> io::Result<Value> {
        // Some drivers keep a little local memory for themselves.
        let size = self.device_limit(cl::CL_DEVICE_LOCAL_MEM_SIZE).saturating_sub(256).clamp(4, MAX_LOCAL_BYTES);
        let (words, mut source) = (size as u32 / 4, Call::synthetic(&f::clCreateProgramWithSource, []));
        set_source(&mut source, include_bytes!("fill_local.cl"));
        let program = Value::Object(self.create(source)?);
        self.add(Call::synthetic(&f::clBuildProgram, [(Key::program, program.clone())]))?;
        let args = [(Key::program, program), (Key::kernel_name, Value::Bytes("clreplay_fill_local".into()))];
        let kernel = Value::Object(self.create(Call::synthetic(&f::clCreateKernel, args))?);
        self.add(set_arg(&kernel, 0, 4 * u64::from(words), Value::Null))?;
        self.add(set_arg(&kernel, 1, 4, Value::Bytes(words.to_le_bytes()[..].into())))?;
        Ok(kernel)
    }

    fn fill_local_memory(&mut self, kernel: &Value, byte: u8) -> io::Result<()> {
        self.add(set_arg(kernel, 2, 4, Value::Bytes([byte; 4][..].into())))?;
        let groups = self.device_limit(cl::CL_DEVICE_MAX_COMPUTE_UNITS).max(1) * GROUPS_PER_UNIT;
        let args = [
            (Key::kernel, kernel.clone()),
            (Key::work_dim, Value::Number(1)),
            (Key::global_work_size, Value::Numbers(vec![groups])),
            (Key::local_work_size, Value::Numbers(vec![1])),
        ];
        self.enqueue(Call::synthetic(&f::clEnqueueNDRangeKernel, args), Vec::new()).map(drop)
    }

    /// The snapshots from which replay sets a region and its guard zones before a run.
    fn input_snapshots(&mut self, at: usize, placed: PlacedRegion, input: RunInput) -> io::Result<Vec<Fact>> {
        let region = &self.launch.regions[at];
        let zone = vec![input.fill(Area::GuardZones, at).unwrap_or(0); placed.guard as usize];
        let mut bytes = [&zone[..], &self.launch.before[at], &zone].concat();
        let shifted = |range: Range<u64>| range.start + placed.guard..range.end + placed.guard;
        let MemoryRegion { unwritten, unconfirmed, spare, .. } = region;
        for (area, ranges) in
            [(Area::Unwritten, unwritten), (Area::Unconfirmed, unconfirmed), (Area::GuardZones, spare)]
        {
            let Some(byte) = input.fill(area, at) else { continue };
            ranges.iter().map(shifted).for_each(|it| bytes[it.start as usize..it.end as usize].fill(byte));
        }
        let mut stored = Ranges::from(0..bytes.len() as u64);
        if input == RunInput::Uninitialised && region.is_movable {
            region.unwritten.iter().for_each(|range| stored.remove(shifted(range)));
        }
        let snapshot = |part: Range<u64>| {
            let (object, offset) = (placed.owner, placed.start + part.start);
            let data = self.writer.blob(&bytes[part.start as usize..part.end as usize])?;
            Ok(Fact::Snapshot(Snapshot { object, offset, moment: Moment::Given, data }))
        };
        stored.iter().map(snapshot).collect()
    }

    fn add_run(&mut self, regions: &[PlacedRegion], input: RunInput) -> io::Result<RunCalls> {
        let snapshots = regions.iter().enumerate().map(|(at, placed)| self.input_snapshots(at, *placed, input));
        let snapshots = snapshots.collect::<io::Result<Vec<_>>>()?.concat();
        let launch = self.enqueue(Call { facts: Vec::new(), ..self.launch.call.clone() }, snapshots)?;
        let mut reads = Vec::new();
        // After a launch, a worker sends all of an allocation, but of a buffer only the arguments' bytes.
        let guarded_buffers =
            regions.iter().zip(&self.launch.regions).filter(|it| it.0.guard > 0 && !it.1.is_allocation);
        for (&PlacedRegion { owner, guard, .. }, region) in guarded_buffers {
            for offset in [0, guard + region.range.end - region.range.start] {
                let args = [(Key::buffer, Value::Object(owner)), (Key::ptr, Value::Present)].into_iter();
                let numbers = [(Key::blocking_read, 1), (Key::offset, offset), (Key::size, guard)];
                let args = args.chain(numbers.map(|(key, number)| (key, Value::Number(number))));
                let wanted = vec![Fact::Download(Blob::Inline(Vec::new()))];
                reads.push((self.enqueue(Call::synthetic(&f::clEnqueueReadBuffer, args), wanted)?, owner, offset));
            }
        }
        Ok(RunCalls { launch, last: reads.last().map_or(launch, |read| read.0), reads })
    }
}
