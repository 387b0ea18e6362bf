//! One launch, cut out of its trace with its input memory, so that it can be run again with something varied.

mod difference;
mod experiment;
mod instrumented;
mod run;
mod value_index;
mod writer;

pub(crate) use difference::ArgDifference;
pub(crate) use experiment::{Area, Experiment, ExperimentTrace, GUARD, Placement, RunInput};
pub(crate) use instrumented::{InstrumentedKernel, InstrumentedRun};
pub(crate) use run::{RunResult, failure_reason, is_seen_here};
pub use value_index::ValueIndex;
pub(crate) use value_index::value_bytes;
pub(crate) use writer::ValueWriter;

use crate::run::{Watcher, rerecord};
use crate::trim::{self, Trimmed};
use clreplay_format::{
    Call, CallIndex, Contents, Damage, Fact, Kernel, Key, Kind, Moment, ObjectId, OpenError, Program, Ranges, State,
    Storage, Trace, Value,
};
use clreplay_model::reasons::Untried;
use clreplay_model::{
    KernelCache, MemoryUse, TranslationUnit, argument_label, parameter_name, recorded_device, samples,
};
use clreplay_replay::compare::{BufferType, KernelTypes, Tolerance};
use clreplay_replay::{Finding, NoiseRunner, Runner, Settings};
use clreplay_source::{Behaviour, lex};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// The most memory that an isolated launch may use. Experiments keep a few copies of it.
const MAX_BYTES: u64 = 1 << 30;

/// The variables that, set to 1, keep a CPU driver to one thread. Each thread has local memory of its own.
pub(crate) const ONE_THREAD: &[&str] = &["POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT", "LP_NUM_THREADS"];

/// Why a call cannot be examined.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It cannot be cut out of its trace.
    #[error(transparent)]
    Trim(#[from] trim::Error),
    /// The trace cannot be run.
    #[error(transparent)]
    Run(#[from] crate::run::Error),
    /// The device cannot be used.
    #[error(transparent)]
    Replay(#[from] clreplay_replay::Error),
    /// The trace cannot be read.
    #[error(transparent)]
    Damage(#[from] Damage),
    /// A temporary file cannot be written.
    #[error("cannot write a temporary file")]
    Write(#[from] std::io::Error),
    /// A temporary trace cannot be read.
    #[error("cannot read a temporary trace")]
    Reopen(#[from] OpenError),
    /// The call is not suitable, for this reason, which is safe to print.
    #[error("{0}")]
    Unfit(String),
}

/// The contents of each of a launch's regions.
pub(crate) type RegionBytes = Vec<Rc<Vec<u8>>>;

/// Consecutive bytes of one owner that the launch can reach. Arguments that overlap share a region.
#[derive(Clone, Default)]
pub(crate) struct MemoryRegion {
    pub owner: ObjectId,
    pub range: Range<u64>,
    /// Whether the owner is an SVM or USM allocation.
    is_allocation: bool,
    /// Whether it can be moved into another object without changing what the kernel does.
    pub is_movable: bool,
    /// The bytes, from the region's start, that no command could have written.
    pub unwritten: Ranges,
    /// The bytes that an earlier launch could have written, but did not change.
    pub unconfirmed: Ranges,
    /// The bytes that an instrumented kernel reads in place of memory outside its objects. They are filled as guard
    /// zones are.
    pub spare: Ranges,
}

/// An argument that is memory, or an allocation that the launch reaches through a stored pointer.
#[derive(Clone)]
pub(crate) struct MemoryArg {
    pub index: Option<u32>,
    object: ObjectId,
    /// What to call it: "arg 1 `dst`".
    pub label: String,
    pub region: usize,
    /// Its bytes, from the region's start.
    pub range: Range<usize>,
    pub buffer_type: BufferType,
    /// Whether the kernel may write it, and the user does not ignore it.
    pub is_compared: bool,
    tolerance: Tolerance,
}

#[derive(Clone)]
pub(crate) struct IsolatedLaunch<'a> {
    pub trace: &'a Trace,
    /// The calls that create what the launch needs.
    setup: Vec<Call>,
    pub call: Call,
    /// The objects just before the launch.
    pub state: State,
    pub kernel: Kernel,
    /// The text that defines the kernel, if that is known.
    pub unit: Option<TranslationUnit>,
    /// The call that created the program of that text.
    defining: Option<CallIndex>,
    pub types: Option<Arc<KernelTypes>>,
    pub regions: Vec<MemoryRegion>,
    pub args: Vec<MemoryArg>,
    /// The regions before the launch.
    pub before: RegionBytes,
    /// The launch's results in the recording, if those are known.
    pub recorded: Option<RegionBytes>,
    /// Present if rounding can be measured.
    noise: Option<Rc<RefCell<NoiseRunner>>>,
}

/// For a `host` trace, which lacks the launches' inputs: a `full` one from this device, and the finding that ends it.
pub(crate) fn rerecord_host_trace(
    trace: &Trace,
    runner: &Runner,
    watcher: Watcher,
) -> Result<Option<(Trace, Option<Finding>)>, Error> {
    Ok((trace.summary().origin.contents != Contents::Full).then(|| rerecord(trace, runner, watcher)).transpose()?)
}

/// Whether a call of a trace that is not `full` is a launch whose inputs it holds.
pub(crate) fn is_sample(trace: &Trace, call: CallIndex) -> bool {
    samples::is_sampled(trace) && trace.call(call).is_ok_and(|call| call.is_some_and(|call| samples::is_sample(&call)))
}

/// The objects after these calls.
pub(crate) fn state_after(calls: &[Call]) -> State {
    let mut state = State::default();
    calls.iter().for_each(|call| drop(state.apply(call)));
    state
}

/// The bytes that lie within `bounds`, counted from its start.
pub(crate) fn relative_to(ranges: &Ranges, bounds: &Range<u64>) -> Ranges {
    ranges.within(bounds.clone()).map(|range| range.start - bounds.start..range.end - bounds.start).collect()
}

impl<'a> IsolatedLaunch<'a> {
    /// Cuts the launch out of its trace. The inner error says why the call is not suitable.
    pub fn at(trace: &'a Trace, call: CallIndex, settings: &Settings) -> Result<Result<Self, Untried>, Error> {
        Ok(Self::new(trace, &trim::trim(trace, &[call].into())?, settings)?)
    }

    /// The same, for a call to which `trace` has been trimmed already.
    pub fn new(trace: &'a Trace, trimmed: &Trimmed, settings: &Settings) -> Result<Result<Self, Untried>, Damage> {
        let at = trimmed.chosen.last().copied().unwrap_or_default();
        let (setup, call) = (trimmed.calls[..at].to_vec(), trimmed.calls[at].clone());
        let state = state_after(&setup);
        let Some(kernel) = state.kernel_of(&call).filter(|_| call.is_launch()).cloned() else {
            return Ok(Err(Untried::NotALaunch(call.index, call.function.name)));
        };
        let mut cache =
            KernelCache::new(trace, settings, recorded_device(trace.summary()).cloned().unwrap_or_default());
        let (unit, types) = (cache.unit(&kernel), cache.of(&kernel));
        let text = |part: &Program| Some(TranslationUnit::new(trace, part, part.build.as_ref()?, settings).ok()??.text);
        let has_unit = |part: &&Program| unit.as_ref().is_some_and(|unit| text(part).as_ref() == Some(&unit.text));
        let defining = kernel.program.sources().into_iter().find(has_unit).map(|part| part.made_by);
        let (regions, args, before, recorded, noise) = Default::default();
        let mut launch =
            Self { trace, setup, call, state, kernel, unit, defining, types, regions, args, before, recorded, noise };
        launch.find_regions(settings.tolerance);
        if launch.size() > MAX_BYTES {
            return Ok(Err(Untried::TooLarge(MAX_BYTES >> 20)));
        }
        launch.read_memory()?;
        Ok(Ok(launch))
    }

    /// Whether this call of the set-up creates the program that has the kernel's text.
    fn creates_source(&self, call: &Call) -> bool {
        self.defining == Some(call.index) && call.result().is_some() && call.get(Key::strings) != &Value::Null
    }

    /// The highest id of an object in the trace or the set-up.
    fn last_id(&self) -> ObjectId {
        self.setup.iter().flat_map(Call::created).map(|(_, id)| id).fold(self.trace.summary().highest_id, ObjectId::max)
    }

    fn context(&self) -> ObjectId {
        let kernel = self.call.handle(Kind::Kernel).and_then(|id| self.state.object(id));
        kernel.map(|kernel| kernel.context).unwrap_or_default()
    }

    /// One of the launch's sizes or its offset, with `rest` for each dimension that it does not give.
    pub fn axes(&self, key: Key, rest: u64) -> [u64; 3] {
        [0, 1, 2].map(|axis| self.call.get(key).numbers().get(axis).copied().unwrap_or(rest))
    }

    /// The number of bytes that the launch can reach.
    pub fn size(&self) -> u64 {
        self.regions.iter().fold(0, |sum, region| sum.saturating_add(region.range.end - region.range.start))
    }

    /// Whether the kernel's behaviour passes the test, or is unknown.
    pub fn may(&self, test: impl Fn(&Behaviour) -> bool) -> bool {
        self.types.as_ref().and_then(|types| types.behaviour.as_ref()).is_none_or(test)
    }

    /// The same, but false for a kernel without source, of which anything could be said.
    pub fn source_may(&self, test: impl Fn(&Behaviour) -> bool) -> bool {
        self.unit.is_some() && self.types.is_some() && self.may(test)
    }

    /// Whether the driver chooses the size of the work-groups, and the kernel may depend on it.
    pub fn leaves_group_size_open(&self) -> bool {
        self.call.get(Key::local_work_size).numbers().is_empty() && self.may(|kernel| kernel.depends_on_group_size)
    }

    pub fn may_use_local_memory(&self) -> bool {
        let mentions_local = |unit: &TranslationUnit| {
            lex(&unit.text).any(|word| matches!(&*word.spelling(&unit.text), b"local" | b"__local"))
                || unit.options.to_bytes().windows(5).any(|word| word == b"local")
        };
        self.may(|kernel| kernel.depends_on_group_size) && self.unit.as_ref().is_none_or(mentions_local)
    }

    /// Whether the kernel's language lets it keep variables from one launch to the next.
    pub fn has_program_variables(&self) -> bool {
        self.unit.as_ref().is_none_or(|unit| unit.options.allows_program_variables())
    }

    /// Whether any of its memory is an SVM or USM allocation, to which a stored pointer may lead.
    pub fn reaches_allocations(&self) -> bool {
        self.regions.iter().any(|region| region.is_allocation)
    }

    /// The first of the arguments that lie in a region.
    pub fn arg_in(&self, region: usize) -> &MemoryArg {
        self.args.iter().find(|arg| arg.region == region).expect("the regions are made from the arguments")
    }

    fn find_regions(&mut self, tolerance: Tolerance) {
        let (state, types) = (&self.state, self.types.as_deref());
        let storage = |id| state.memory(id).map(|memory| memory.storage);
        let is_allocation = |id| state.memory(id).is_some_and(|memory| memory.address().is_some());
        let mut accesses = state.accesses(&self.call);
        // Stored pointers can lead to any allocation of which the recording has a snapshot.
        for id in self.call.snapshots().map(|snapshot| snapshot.object).collect::<BTreeSet<_>>() {
            if is_allocation(id) && accesses.iter().all(|access| access.owner != id) {
                accesses.extend(state.whole(id, true));
            }
        }
        accesses.sort_by_key(|access| (access.owner, access.layout.span().start));
        for access in accesses {
            let (span, owner, index) = (access.layout.span(), access.owner, access.arg);
            if self.regions.last().is_none_or(|last| last.owner != owner || last.range.end <= span.start) {
                let (range, is_allocation) = (span.clone(), is_allocation(owner));
                self.regions.push(MemoryRegion { owner, range, is_allocation, is_movable: true, ..Default::default() });
            }
            let (at, image) = (self.regions.len() - 1, state.memory(access.object).and_then(|memory| memory.image()));
            let region = &mut self.regions[at];
            region.range.end = region.range.end.max(span.end);
            region.is_movable &= index.is_some() && image.is_none() && storage(access.object) == storage(owner);
            // A buffer that was made in its place would have no device address.
            region.is_movable &= !region.is_allocation || storage(owner) != Some(Storage::Buffer);
            let label = |index| argument_label(index, parameter_name(&self.kernel, index, types).as_ref());
            let buffer_type = |index| BufferType::argument(types, index as usize, image.as_ref());
            self.args.push(MemoryArg {
                index,
                object: access.object,
                label: index.map_or_else(|| format!("allocation {}", access.object), label),
                region: at,
                range: (span.start - region.range.start) as usize..(span.end - region.range.start) as usize,
                buffer_type: index.map_or_else(BufferType::bytes, buffer_type),
                is_compared: MemoryUse::new(&self.call, &access, types).may_write(),
                tolerance,
            });
        }
        self.args.sort_by_key(|arg| arg.index.unwrap_or(u32::MAX));
    }

    fn read_memory(&mut self) -> Result<(), Damage> {
        let zeros = |region: &MemoryRegion| Rc::new(vec![0; (region.range.end - region.range.start) as usize]);
        self.before = self.with_snapshots(self.regions.iter().map(zeros).collect(), Moment::is_input)?;
        let has_results = self.call.snapshots().any(|snapshot| snapshot.moment == Moment::After);
        if has_results && self.call.failure().is_none() && !self.call.is_overlapped() {
            self.recorded = Some(self.with_snapshots(self.before.clone(), |moment| moment == Moment::After)?);
        }
        for fact in self.call.facts() {
            let Fact::Unwritten(masks) = fact else { continue };
            for region in self.regions.iter_mut().filter(|region| region.owner == masks.object) {
                let inside = |mask: &[Range<u64>]| relative_to(&mask.iter().cloned().collect(), &region.range);
                (region.unwritten, region.unconfirmed) = (inside(&masks.untouched), inside(&masks.unconfirmed));
                region.unwritten.iter().for_each(|range| region.unconfirmed.remove(range));
            }
        }
        if self.holds_pointers() {
            self.regions.iter_mut().for_each(|region| region.is_movable &= !region.is_allocation);
        }
        Ok(())
    }

    /// The memory, overwritten with the launch's snapshots of the wanted moments.
    fn with_snapshots(&self, mut memory: RegionBytes, is_wanted: fn(Moment) -> bool) -> Result<RegionBytes, Damage> {
        for snapshot in self.call.snapshots().filter(|snapshot| is_wanted(snapshot.moment)) {
            for (region, bytes) in self.regions.iter().zip(&mut memory).filter(|it| it.0.owner == snapshot.object) {
                let Range { start, end } = region.range;
                let (from, to) = (start.max(snapshot.offset), end.min(snapshot.range().end));
                if from < to {
                    let part = &mut Rc::make_mut(bytes)[(from - start) as usize..(to - start) as usize];
                    self.trace.read_into(&snapshot.data, from - snapshot.offset, part)?;
                }
            }
        }
        Ok(memory)
    }

    /// Whether any region holds a pointer into an allocation, which must then stay at its address.
    fn holds_pointers(&self) -> bool {
        let addresses = self.regions.iter().filter_map(|region| {
            let memory = self.state.memory(region.owner)?;
            memory.address().map(|at| at..at.saturating_add(memory.size()))
        });
        let addresses: Ranges = addresses.collect();
        // Never-written memory often holds the allocator's own pointers.
        let mut words = self.regions.iter().zip(&self.before).flat_map(|(region, bytes)| {
            let words = bytes.as_chunks().0.iter().zip((0u64..).step_by(8));
            words.filter(|(_, at)| !region.unwritten.overlaps(*at..at + 8)).map(|(word, _)| u64::from_le_bytes(*word))
        });
        !addresses.is_empty() && words.any(|word| addresses.overlaps(word..word.saturating_add(1)))
    }
}
