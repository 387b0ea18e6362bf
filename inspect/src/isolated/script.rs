//! Writes a trace that runs a specimen several times on one build, each time from its own memory.

use super::{Error, IsolatedLaunch, Region};
use crate::synthetic::{set_source, with_result};
use clreplay_format::functions as f;
use clreplay_format::{
    Action, Blob, Call, CallIndex, Device, End, Fact, Function, Key, Kind, Moment, ObjectId, Outcome, Pointer, Ranges,
    Snapshot, Status, Time, Trace, Value, Writer,
};
use clreplay_source::{BuildOption, Options};
use opencl_sys as cl;
use std::io;
use std::ops::Range;

/// A guard zone is as long as its region, within these bounds. Both keep any device's alignment of sub-buffers.
const GUARD: Range<u64> = 64 << 10..4 << 20;

/// The most local memory that is dirtied. CPU drivers offer far more than kernels use.
const MOST_LOCAL: u64 = 256 << 10;

/// Enough work-groups that every compute unit gets one of those that dirty local memory.
const GROUPS_PER_UNIT: u64 = 64;

/// Memory whose contents a correct kernel does not depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// The guard zones.
    Guards,
    /// [`Region::untouched`].
    Untouched,
    /// [`Region::doubtful`].
    Doubtful,
    /// Local memory.
    Local,
}

/// One run of the launch. Guard zones and local memory hold zeros, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variation {
    /// With the recorded memory.
    AsRecorded,
    /// With this byte in an area, of one region or of all.
    Filled(Area, Option<usize>, u8),
    /// With nothing stored in the untouched bytes, so that the driver knows them for what they are.
    Unstored,
}

impl Variation {
    /// The byte that it puts in an area of a region.
    pub fn fill(self, area: Area, region: usize) -> Option<u8> {
        let Self::Filled(filled, only, byte) = self else { return None };
        (filled == area && only.is_none_or(|only| only == region)).then_some(byte)
    }
}

/// Where the regions lie that can be moved.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Housing {
    /// In the app's own objects.
    #[default]
    AsRecorded,
    /// Each in a buffer of just its size. Oclgrind has no SVM, and checks a sub-buffer only against its parent's bounds.
    Apart,
    /// Each between guard zones.
    Guarded,
}

/// What all the runs of a script have in common.
#[derive(Clone, Copy, Default)]
pub(crate) struct Staging<'a> {
    pub housing: Housing,
    /// The device whose local memory is dirtied before each run.
    pub dirties: Option<&'a Device>,
    /// The build options to leave out.
    pub drops: Option<fn(&BuildOption) -> bool>,
    /// A text to build in place of the kernel's own.
    pub source: Option<&'a [u8]>,
}

/// Where a region lies in a script.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub owner: ObjectId,
    /// Where in the owner the first guard zone begins.
    pub start: u64,
    /// The length of each of its two guard zones.
    pub guard: u64,
}

/// The calls of one run.
pub(crate) struct Act {
    pub launch: CallIndex,
    /// The reads of guard zones, each with its object and offset.
    pub reads: Vec<(CallIndex, ObjectId, u64)>,
    pub last: CallIndex,
}

pub(crate) struct Script {
    pub trace: Trace,
    pub homes: Vec<Home>,
    pub acts: Vec<Act>,
}

struct Author<'a> {
    specimen: &'a IsolatedLaunch<'a>,
    writer: Writer,
    next_id: ObjectId,
    context: Value,
}

fn number(number: impl Into<u64>) -> Value {
    Value::Number(number.into())
}

impl Staging<'_> {
    /// These options, less those that are left out.
    pub fn options(&self, options: &[u8]) -> Vec<u8> {
        let mut options = Options::parse(options);
        options.retain(|option| !self.drops.is_some_and(|drops| drops(option)));
        options.to_bytes()
    }
}

impl Script {
    pub fn new(specimen: &IsolatedLaunch, staging: Staging, variations: &[Variation]) -> Result<Self, Error> {
        let (file, source) = (tempfile::tempfile()?, specimen.trace);
        let made = specimen.setup.iter().flat_map(Call::created).map(|(_, id)| id);
        let kernel = specimen.launch.handle(Kind::Kernel).and_then(|id| specimen.state.object(id));
        let mut author = Author {
            specimen,
            writer: Writer::derive(file.try_clone()?, source, "varied for an experiment")?,
            next_id: made.fold(source.summary().highest_id, ObjectId::max),
            context: Value::Object(kernel.map(|kernel| kernel.context).unwrap_or_default()),
        };
        author.set_up(staging)?;
        let homes = (0..specimen.regions.len()).map(|region| author.house(region, staging.housing));
        let homes = homes.collect::<io::Result<Vec<_>>>()?;
        let dirtier = staging.dirties.map(|device| author.dirtier(device)).transpose()?;
        let mut acts = Vec::new();
        for variation in variations {
            if let Some((kernel, groups)) = &dirtier {
                author.dirty(kernel, *groups, variation.fill(Area::Local, 0).unwrap_or(0))?;
            }
            acts.push(author.act(&homes, *variation)?);
        }
        author.writer.finish(End { ending: None, complete: true, time: Time::default() })?;
        Ok(Self { trace: Trace::from_file(file)?, homes, acts })
    }
}

impl Author<'_> {
    fn set_up(&mut self, staging: Staging) -> io::Result<()> {
        let specimen = self.specimen;
        let defining = specimen.defining.filter(|_| staging.source.is_some());
        let movable = specimen.regions.iter().filter(|it| it.can_be_moved && staging.housing == Housing::Apart);
        let vacated: Vec<_> = movable.map(|region| region.owner).filter(|id| specimen.is_allocation(*id)).collect();
        let is_vacated =
            |call: &Call| call.uses().map(|(_, id)| id).chain(call.result()).any(|id| vacated.contains(&id));
        for call in specimen.setup.iter().filter(|call| !is_vacated(call)) {
            let mut call = call.clone();
            if call.is_build() {
                call.put(Key::options, Value::Bytes(staging.options(call.get(Key::options).bytes())[..].into()));
            }
            if let Some(text) = staging.source.filter(|_| defining == Some(call.index) && call.result().is_some()) {
                set_source(&mut call, text);
            }
            self.writer.copy_call(specimen.trace, &call)?;
        }
        Ok(())
    }

    /// Adds a call whose blobs are the script's own.
    fn add(&mut self, call: Call) -> io::Result<CallIndex> {
        let Call { process, thread, .. } = self.specimen.launch;
        self.writer.call(&Call { process, thread, ..call })
    }

    /// Adds a call that makes an object.
    fn make(&mut self, mut call: Call) -> io::Result<ObjectId> {
        self.next_id.0 = self.next_id.0.wrapping_add(1);
        call.put(Key::context, self.context.clone());
        self.add(with_result(self.next_id, Call { outcome: Some(Outcome::default()), ..call })).map(|_| self.next_id)
    }

    fn set_argument(
        &mut self,
        function: &'static Function,
        kernel: &Value,
        at: u32,
        size: u64,
        value: Value,
    ) -> io::Result<()> {
        let args = [
            (Key::kernel, kernel.clone()),
            (Key::arg_index, number(at)),
            (Key::arg_size, number(size)),
            (Key::arg_value, value),
        ];
        self.add(Call::synthetic(function, args)).map(drop)
    }

    /// Moves a region into an object of its own, if it can be moved.
    fn house(&mut self, at: usize, housing: Housing) -> io::Result<Home> {
        let IsolatedLaunch { regions, operands, state, kernel, launch, setup, .. } = self.specimen;
        let Region { owner, ref range, can_be_moved, .. } = regions[at];
        if housing == Housing::AsRecorded || !can_be_moved {
            return Ok(Home { owner, start: range.start, guard: 0 });
        }
        let is_guarded = housing == Housing::Guarded;
        let guard = if is_guarded { (range.end - range.start).next_multiple_of(GUARD.start).min(GUARD.end) } else { 0 };
        let allocator = setup
            .iter()
            .find(|call| is_guarded && call.function.action == Action::Allocate && call.result() == Some(owner));
        let mut maker =
            allocator.map_or_else(|| Call::synthetic(&f::clCreateBuffer, []), |call| call.with_function(call.function));
        maker.put(Key::size, number(range.end - range.start + 2 * guard));
        let home = self.make(Call { facts: Vec::new(), ..maker })?;
        for (index, argument) in kernel.arguments() {
            let Some(operand) = operands.iter().find(|it| it.region == at && it.arg == Some(index)) else { continue };
            let (mut function, pointer) = (argument.function, argument.value.pointers().first());
            let offset = pointer.map_or(0, |pointer| pointer.offset);
            let value = match pointer {
                Some(_) if is_guarded => {
                    Value::Pointer(Pointer { allocation: home, offset: offset.saturating_add(guard) })
                }
                _ => {
                    let flags = state.memory(operand.object).map_or(0, |memory| memory.flags);
                    let size = (operand.range.len() as u64).saturating_sub(offset);
                    let place = vec![(guard + operand.range.start as u64).saturating_add(offset), size];
                    function = &f::clSetKernelArg;
                    let args = [
                        (Key::buffer, Value::Object(home)),
                        (Key::flags, number(flags & (cl::CL_MEM_READ_ONLY | cl::CL_MEM_WRITE_ONLY))),
                        (Key::buffer_create_type, number(cl::CL_BUFFER_CREATE_TYPE_REGION)),
                        (Key::buffer_create_info, Value::Numbers(place)),
                    ];
                    let view = self.make(Call::synthetic(&f::clCreateSubBuffer, args))?;
                    if let Value::Either(bytes, _) = argument.value {
                        Value::Either(bytes, view)
                    } else {
                        Value::Object(view)
                    }
                }
            };
            self.set_argument(function, launch.get(Key::kernel), index, size_of::<cl::cl_mem>() as u64, value)?;
        }
        Ok(Home { owner: home, start: 0, guard })
    }

    /// Makes the kernel that dirties local memory. Gives it with the number of work-groups that it needs.
    fn dirtier(&mut self, device: &Device) -> io::Result<(Value, u64)> {
        let limit = |name| device.info.number(name).unwrap_or(0);
        // Some drivers keep a little local memory for themselves.
        let words = limit(cl::CL_DEVICE_LOCAL_MEM_SIZE).saturating_sub(256).clamp(4, MOST_LOCAL) as u32 / 4;
        let mut source = Call::synthetic(&f::clCreateProgramWithSource, []);
        set_source(&mut source, include_bytes!("dirty.cl"));
        let program = Value::Object(self.make(source)?);
        self.add(Call::synthetic(&f::clBuildProgram, [(Key::program, program.clone())]))?;
        let args = [(Key::program, program), (Key::kernel_name, Value::Bytes("clreplay_dirty".into()))];
        let kernel = Value::Object(self.make(Call::synthetic(&f::clCreateKernel, args))?);
        self.set_argument(&f::clSetKernelArg, &kernel, 0, 4 * u64::from(words), Value::Null)?;
        self.set_argument(&f::clSetKernelArg, &kernel, 1, 4, Value::Bytes(words.to_le_bytes()[..].into()))?;
        Ok((kernel, limit(cl::CL_DEVICE_MAX_COMPUTE_UNITS).max(1) * GROUPS_PER_UNIT))
    }

    fn dirty(&mut self, kernel: &Value, groups: u64, byte: u8) -> io::Result<()> {
        self.set_argument(&f::clSetKernelArg, kernel, 2, 4, Value::Bytes([byte; 4][..].into()))?;
        let args = [
            (Key::kernel, kernel.clone()),
            (Key::work_dim, number(1u8)),
            (Key::global_work_size, Value::Numbers(vec![groups])),
            (Key::local_work_size, Value::Numbers(vec![1])),
        ];
        self.enqueue(Call::synthetic(&f::clEnqueueNDRangeKernel, args), Vec::new()).map(drop)
    }

    /// Adds a command that waits for nothing, and is known to succeed.
    fn enqueue(&mut self, mut call: Call, facts: Vec<Fact>) -> io::Result<CallIndex> {
        call.put(Key::command_queue, self.specimen.launch.get(Key::command_queue).clone());
        call.put(Key::num_events_in_wait_list, number(0u8));
        [Key::event_wait_list, Key::event].into_iter().for_each(|events| call.put(events, Value::Null));
        let facts = facts.into_iter().chain([Fact::Completed(Status::SUCCESS, Time::default())]);
        let (index, outcome) = (CallIndex::default(), Some(Outcome::default()));
        self.add(Call { index, outcome, facts: facts.map(|fact| (index, fact)).collect(), ..call })
    }

    fn act(&mut self, homes: &[Home], variation: Variation) -> io::Result<Act> {
        let specimen = self.specimen;
        let mut given = Vec::new();
        for (at, (region, home)) in specimen.regions.iter().zip(homes).enumerate() {
            let zone = vec![variation.fill(Area::Guards, at).unwrap_or(0); home.guard as usize];
            let mut bytes = [&zone[..], &specimen.before[at], &zone].concat();
            let placed = |range: Range<u64>| range.start + home.guard..range.end + home.guard;
            for (area, ranges) in [(Area::Untouched, &region.untouched), (Area::Doubtful, &region.doubtful)] {
                if let Some(byte) = variation.fill(area, at) {
                    ranges.iter().map(placed).for_each(|it| bytes[it.start as usize..it.end as usize].fill(byte));
                }
            }
            let mut stored = Ranges::from(0..bytes.len() as u64);
            if variation == Variation::Unstored && region.can_be_moved {
                region.untouched.iter().for_each(|range| stored.remove(placed(range)));
            }
            for part in stored.iter() {
                let data = self.writer.blob(&bytes[part.start as usize..part.end as usize])?;
                let (object, offset) = (home.owner, home.start + part.start);
                given.push(Fact::Snapshot(Snapshot { object, offset, moment: Moment::Given, data }));
            }
        }
        let launch = self.enqueue(Call { facts: Vec::new(), ..specimen.launch.clone() }, given)?;
        let mut reads = Vec::new();
        // A worker shows all of an allocation after a launch, but of a buffer only the arguments.
        let is_hidden = |at: &usize| homes[*at].guard > 0 && !specimen.is_allocation(specimen.regions[*at].owner);
        for at in (0..homes.len()).filter(is_hidden) {
            let Home { owner, guard, .. } = homes[at];
            for offset in [0, guard + specimen.before[at].len() as u64] {
                let sizes =
                    [(Key::blocking_read, 1), (Key::offset, offset), (Key::size, guard)].map(|it| (it.0, number(it.1)));
                let args = sizes.into_iter().chain([(Key::buffer, Value::Object(owner)), (Key::ptr, Value::Present)]);
                let wanted = vec![Fact::Download(Blob::Inline(Vec::new()))];
                reads.push((self.enqueue(Call::synthetic(&f::clEnqueueReadBuffer, args), wanted)?, owner, offset));
            }
        }
        Ok(Act { launch, last: reads.last().map_or(launch, |read| read.0), reads })
    }
}
