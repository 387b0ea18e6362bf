//! One launch, cut out of its trace with the memory that it found, ready to be run again with something varied.

mod difference;
mod script;
mod trial;

pub(crate) use script::{Area, Housing, Script, Staging, Variation};
pub(crate) use trial::{Bench, Left, Trial};

use crate::run::{self, Watcher};
use crate::trim::{self, Trimmed};
use clreplay_format::{
    Call, CallIndex, Contents, Damage, Fact, Kernel, Key, Moment, ObjectId, OpenError, Program, Ranges, State, Storage,
    Trace,
};
use clreplay_model::{TranslationUnit, argument_label, parameter_name};
use clreplay_replay::compare::{BufferType, KernelTypes};
use clreplay_replay::suppress::{CallOrArgument, Suppression, Suppressions};
use clreplay_replay::{Finding, NoiseRunner, Runner, Settings};
use clreplay_source::lex;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

/// The most memory that a specimen holds. Experiments keep a few copies of it.
const MOST_BYTES: u64 = 1 << 30;

/// The variables that, set to 1, keep a CPU driver to one thread. Each thread has local memory of its own.
pub(crate) const ONE_THREAD: [&str; 3] = ["POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT", "LP_NUM_THREADS"];

/// Why a call cannot be looked into.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It cannot be cut out of its trace.
    #[error(transparent)]
    Trim(#[from] trim::Error),
    /// The trace cannot be run.
    #[error(transparent)]
    Run(#[from] run::Error),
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
    /// The call does not lend itself to it, for this reason, which is safe to print.
    #[error("{0}")]
    Unfit(String),
}

/// The bytes of each of a specimen's regions.
pub(crate) type Memory = Vec<Rc<Vec<u8>>>;

/// Consecutive bytes of one owner that the launch can reach. Arguments that overlap share a region.
pub(crate) struct Region {
    pub owner: ObjectId,
    pub range: Range<u64>,
    /// Whether it can be moved into another object without the kernel's noticing.
    pub can_be_moved: bool,
    /// The bytes, from the region's start, that no command could have written.
    pub untouched: Ranges,
    /// The other bytes that nothing is known to have written.
    pub doubtful: Ranges,
}

/// An object through which the launch reaches a region.
pub(crate) struct Operand {
    pub arg: Option<u32>,
    pub object: ObjectId,
    /// What to call it: "arg 1 `dst`".
    pub label: String,
    pub region: usize,
    /// Its bytes, from the region's start.
    pub range: Range<usize>,
    pub subject: BufferType,
    pub is_written: bool,
    /// The entry of the suppressions that applies to it.
    pub entry: Option<Suppression>,
}

pub(crate) struct IsolatedLaunch<'a> {
    trace: &'a Trace,
    /// The calls that make what the launch needs.
    setup: Vec<Call>,
    pub launch: Call,
    /// The objects just before the launch.
    pub state: State,
    pub kernel: Kernel,
    /// The text that defines the kernel, if that is known.
    pub unit: Option<TranslationUnit>,
    /// The call that made the program of that text.
    defining: Option<CallIndex>,
    pub types: Option<KernelTypes>,
    pub regions: Vec<Region>,
    pub operands: Vec<Operand>,
    pub before: Memory,
    /// What the launch left in the recording, if that is known.
    pub recorded: Option<Memory>,
    /// Present if rounding can be measured.
    noise_runner: Option<RefCell<NoiseRunner>>,
}

/// A `full` trace of what this device does with a `host` trace, and the finding at which that ends.
pub(crate) fn with_contents(
    trace: &Trace,
    runner: &Runner,
    watcher: Watcher,
) -> Result<Option<(Trace, Option<Finding>)>, Error> {
    if trace.summary().origin.contents == Contents::Full {
        return Ok(None);
    }
    Ok(Some(run::rerecord(trace, runner, watcher)?))
}

/// One call with what it needs.
pub(crate) fn isolate(trace: &Trace, call: CallIndex) -> Result<Trimmed, Error> {
    Ok(trim::trim(trace, &BTreeSet::from([call]))?)
}

/// The objects after these calls.
pub(crate) fn state_after(calls: &[Call]) -> State {
    let mut state = State::default();
    calls.iter().for_each(|call| drop(state.apply(call)));
    state
}

impl<'a> IsolatedLaunch<'a> {
    /// The launch that was [isolated](isolate) from `trace`.
    pub fn new(trace: &'a Trace, isolated: &Trimmed, settings: &Settings) -> Result<Self, Error> {
        let at = isolated.chosen.last().copied().unwrap_or_default();
        let (setup, launch) = (isolated.calls[..at].to_vec(), isolated.calls[at].clone());
        let state = state_after(&setup);
        let Some(kernel) = state.kernel_of(&launch).filter(|_| launch.is_launch()).cloned() else {
            let (index, function) = (launch.index, launch.function.name);
            return Err(Error::Unfit(format!("call {index} is {function}, which launches no kernel of the trace")));
        };
        let device = clreplay_model::recorded_device(trace.summary()).cloned().unwrap_or_default();
        let (unit, program) = TranslationUnit::defining(trace, &kernel, settings, &device).unzip();
        let types =
            unit.as_ref().zip(program).and_then(|(unit, it)| KernelTypes::new(&it, &kernel.info.name, &unit.options));
        let is_its_text = |part: &&Program| {
            let built =
                part.build.as_ref().and_then(|build| TranslationUnit::new(trace, part, build, settings).ok()?);
            built.zip(unit.as_ref()).is_some_and(|(built, unit)| built.text == unit.text)
        };
        let defining = kernel.program.sources().into_iter().find(is_its_text).map(|part| part.made_by);
        let (regions, operands, before, recorded, noise_runner) = Default::default();
        let mut specimen = Self {
            trace,
            setup,
            launch,
            state,
            kernel,
            unit,
            defining,
            types,
            regions,
            operands,
            before,
            recorded,
            noise_runner,
        };
        specimen.find_regions();
        if specimen.size() > MOST_BYTES {
            return Err(Error::Unfit(format!("the launch reaches more than {} MiB of memory", MOST_BYTES >> 20)));
        }
        specimen.read_memory()?;
        Ok(specimen)
    }

    /// The same, with each operand compared as the suppressions say.
    pub fn suppressing(mut self, suppressions: &Suppressions) -> Self {
        for operand in &mut self.operands {
            let name = operand.arg.and_then(|arg| parameter_name(&self.kernel, arg, || self.types.as_ref()));
            let arg = operand.arg.map(|arg| (arg, name.as_deref()));
            operand.entry = suppressions.find(CallOrArgument { arg, ..(&self.launch).into() });
            operand.subject = operand.entry.unwrap_or_default().buffer_type(&operand.subject).into_owned();
        }
        self
    }

    /// The number of bytes that the launch can reach.
    pub fn size(&self) -> u64 {
        self.regions.iter().fold(0, |sum, region| sum.saturating_add(region.range.end - region.range.start))
    }

    /// The number of work-items.
    pub fn items(&self) -> u64 {
        self.launch.get(Key::global_work_size).numbers().iter().fold(1, |items, size| items.saturating_mul(*size))
    }

    /// Whether the kernel does what `test` asks of its behaviour, or cannot be known not to.
    pub fn may(&self, test: impl Fn(&clreplay_source::Behaviour) -> bool) -> bool {
        self.types.as_ref().and_then(|types| types.behaviour.as_ref()).is_none_or(test)
    }

    /// Whether the kernel may use local memory.
    pub fn may_use_local_memory(&self) -> bool {
        let names_it = |unit: &TranslationUnit| {
            lex(&unit.text).any(|word| matches!(&*word.spelling(&unit.text), b"local" | b"__local"))
        };
        let defines_it = |unit: &TranslationUnit| unit.options.to_bytes().windows(5).any(|word| word == b"local");
        self.may(|kernel| kernel.depends_on_group_size)
            && self.unit.as_ref().is_none_or(|unit| names_it(unit) || defines_it(unit))
    }

    /// Whether the launch uses a pipe, whose packets cannot be put back.
    pub fn uses_pipe(&self) -> bool {
        let objects = self.kernel.arguments().filter_map(|(_, argument)| self.state.memory(argument.object()?));
        objects.into_iter().any(|memory| memory.storage == Storage::Pipe)
    }

    /// Whether the kernel's language lets it keep variables from one launch to the next.
    pub fn has_program_variables(&self) -> bool {
        self.unit.as_ref().is_none_or(|unit| unit.options.allows_program_variables())
    }

    /// The first of the operands that lead to a region.
    pub fn operand_of(&self, region: usize) -> &Operand {
        self.operands.iter().find(|operand| operand.region == region).expect("operands make the regions")
    }

    fn find_regions(&mut self) {
        let state = &self.state;
        let mut accesses = state.accesses(&self.launch);
        // Stored pointers can lead to any allocation that the recording looked at.
        let pointed_at = self.launch.snapshots().map(|snapshot| snapshot.object).filter(|id| self.is_allocation(*id));
        for id in pointed_at.collect::<BTreeSet<_>>() {
            if accesses.iter().all(|access| access.owner != id) {
                accesses.extend(state.whole(id, true));
            }
        }
        accesses.sort_by_key(|access| (access.owner, access.layout.span().start));
        for access in accesses {
            let (span, memory) = (access.layout.span(), state.memory(access.object));
            let image = memory.and_then(|memory| memory.image());
            if self.regions.last().is_none_or(|last| last.owner != access.owner || last.range.end <= span.start) {
                let (owner, range, (untouched, doubtful)) = (access.owner, span.clone(), Default::default());
                self.regions.push(Region { owner, range, can_be_moved: true, untouched, doubtful });
            }
            let at = self.regions.len() - 1;
            let region = &mut self.regions[at];
            region.range.end = region.range.end.max(span.end);
            region.can_be_moved &= access.arg.is_some()
                && image.is_none()
                && memory.map(|memory| memory.storage) == state.memory(access.owner).map(|owner| owner.storage);
            let (types, index) = (self.types.as_ref(), access.arg.map(|arg| arg as usize));
            let label = match access.arg {
                Some(arg) => argument_label(arg, parameter_name(&self.kernel, arg, || types).as_ref()),
                None => format!("allocation {}", access.object),
            };
            self.operands.push(Operand {
                arg: access.arg,
                object: access.object,
                label,
                region: at,
                range: (span.start - region.range.start) as usize..(span.end - region.range.start) as usize,
                subject: index
                    .map_or_else(BufferType::bytes, |index| BufferType::argument(types, index, image.as_ref())),
                is_written: types.zip(index).map_or(access.writes, |(types, index)| types.may_write(index)),
                entry: None,
            });
        }
        self.operands.sort_by_key(|operand| operand.arg.unwrap_or(u32::MAX));
    }

    fn read_memory(&mut self) -> Result<(), Damage> {
        let blank = |region: &Region| Rc::new(vec![0; (region.range.end - region.range.start) as usize]);
        self.before = self.overlaid(self.regions.iter().map(blank).collect(), Moment::is_input)?;
        let is_judged = self.launch.snapshots().any(|snapshot| snapshot.moment == Moment::After)
            && self.launch.failure().is_none()
            && !self.launch.is_overlapped();
        if is_judged {
            self.recorded = Some(self.overlaid(self.before.clone(), |moment| moment == Moment::After)?);
        }
        for region in &mut self.regions {
            let Range { start, end } = region.range;
            let within = |ranges: &[Range<u64>]| -> Ranges {
                let inside = ranges.iter().map(|range| range.start.clamp(start, end)..range.end.clamp(start, end));
                inside.map(|range| range.start - start..range.end - start).collect()
            };
            for fact in self.launch.facts() {
                if let Fact::Unwritten(masks) = fact
                    && masks.object == region.owner
                {
                    (region.untouched, region.doubtful) = (within(&masks.untouched), within(&masks.unconfirmed));
                    region.untouched.iter().for_each(|range| region.doubtful.remove(range));
                }
            }
        }
        if self.holds_pointers() {
            for at in 0..self.regions.len() {
                self.regions[at].can_be_moved &= !self.is_allocation(self.regions[at].owner);
            }
        }
        Ok(())
    }

    /// The memory with the launch's snapshots of some moments laid over it.
    fn overlaid(&self, mut memory: Memory, is_wanted: fn(Moment) -> bool) -> Result<Memory, Damage> {
        for snapshot in self.launch.snapshots().filter(|snapshot| is_wanted(snapshot.moment)) {
            for (region, bytes) in self.regions.iter().zip(&mut memory).filter(|it| it.0.owner == snapshot.object) {
                let (start, end) =
                    (region.range.start.max(snapshot.offset), region.range.end.min(snapshot.range().end));
                if start < end {
                    let part = (start - region.range.start) as usize..(end - region.range.start) as usize;
                    self.trace.read_into(&snapshot.data, start - snapshot.offset, &mut Rc::make_mut(bytes)[part])?;
                }
            }
        }
        Ok(memory)
    }

    fn is_allocation(&self, id: ObjectId) -> bool {
        self.state.memory(id).is_some_and(|memory| matches!(memory.storage, Storage::Allocation(_)))
    }

    /// Whether any region holds a pointer into an allocation, which must then stay where it is.
    fn holds_pointers(&self) -> bool {
        let addresses = self.regions.iter().filter_map(|region| match self.state.memory(region.owner)? {
            memory @ clreplay_format::Memory { storage: Storage::Allocation(at), .. } => {
                Some(*at..at.saturating_add(memory.size()))
            }
            _ => None,
        });
        let addresses: Ranges = addresses.collect();
        // Fresh memory often holds the allocator's own pointers.
        let mut words = self.regions.iter().zip(&self.before).flat_map(|(region, bytes)| {
            let placed = bytes.as_chunks().0.iter().zip((0u64..).step_by(8));
            placed.filter(|(_, at)| !region.untouched.overlaps(*at..at + 8)).map(|(word, _)| u64::from_le_bytes(*word))
        });
        !addresses.is_empty() && words.any(|word| addresses.overlaps(word..word.saturating_add(1)))
    }
}
