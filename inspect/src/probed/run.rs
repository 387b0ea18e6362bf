//! What one run of a kernel with probes logged.

use super::{Build, ExpressionValue, Stop, WorkItems, because};
use crate::isolated::{Experiment, ExperimentTrace, IsolatedLaunch, MemoryArg, MemoryRegion, RegionBytes, RunInput};
use clreplay_compare::Number;
use clreplay_model::parameter_name;
use clreplay_model::reasons::Unprobed;
use clreplay_source::{LogLayout, Probe, ProbeRole, ProbedKernel, ProbedStatement, Step, WorkItemLog};

/// Addresses differ from run to run. So a logged pointer becomes its argument's index plus 1, shifted by this many
/// bits, and its offset. One that points into no argument becomes 0.
const OFFSET_BITS: u32 = 48;

/// A guess at the room that a result takes with its operands, the fewest results to make room for, and the largest log.
const WORDS_PER_DETAILED_STEP: usize = 64;
const MIN_STEPS: usize = 128;
const MAX_WORDS: usize = 1 << 25;

/// A step's work-item, as a part of the log, and its position there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StepAt {
    pub item: usize,
    pub position: usize,
}

pub(crate) struct ProbedRun<'a> {
    pub kernel: &'a ProbedKernel,
    pub work_items: WorkItems,
    pub logs: Vec<WorkItemLog>,
    /// The launch's results.
    pub memory: RegionBytes,
    launch: IsolatedLaunch<'a>,
    build: Build<'a>,
    layout: LogLayout,
}

impl<'a> ProbedRun<'a> {
    pub(super) fn new(
        kernel: &'a ProbedKernel,
        launch: IsolatedLaunch<'a>,
        build: &Build<'a>,
        work_items: WorkItems,
        layout: LogLayout,
    ) -> Result<Self, Stop> {
        let result = Experiment { launch: &launch, ..build.experiment.clone() }.run_once()?;
        if let Some(why) = result.failure() {
            return Err(because(Unprobed::NotRun(build.how.clone(), why)));
        }
        let (logs, memory) = (Vec::new(), result.memory().cloned().unwrap_or_default());
        let run = Self { kernel, work_items, logs, memory, launch, build: build.clone(), layout };
        let logs = result.log().and_then(|log| run.read(log)).ok_or(because(Unprobed::DamagedLog))?;
        Ok(Self { logs, ..run })
    }

    /// The same run as a trace, for reruns with noise, and the bytes of its log there.
    pub(super) fn as_trace(&self) -> Option<(ExperimentTrace, &MemoryRegion)> {
        let experiment = Experiment { launch: &self.launch, ..self.build.experiment.clone() };
        ExperimentTrace::new(&experiment, &[RunInput::Recorded]).ok().zip(self.launch.regions.last())
    }

    /// What each work-item logged in a run of this kernel.
    pub(super) fn read(&self, log: &[u8]) -> Option<Vec<WorkItemLog>> {
        let mut logs = self.layout.read(log, &self.kernel.probes)?;
        logs.iter_mut().for_each(|log| self.replace_addresses(log));
        Some(logs)
    }

    fn replace_addresses(&self, log: &mut WorkItemLog) {
        let mut arguments = Vec::new();
        for position in 0..log.steps.len() {
            let probe = &self.kernel.probes[log.steps[position].probe as usize];
            let Ok(value) = <&mut [u8; 8]>::try_from(log.value_mut(position)) else { continue };
            let address = u64::from_le_bytes(*value);
            if let ProbeRole::Parameter(index) = probe.role {
                let arg = self.launch.args.iter().find(|arg| arg.index == Some(index as u32));
                let size = |arg: &MemoryArg| (arg.range.len() as u64).saturating_sub(self.launch.pointer_offset(arg));
                arguments.extend(arg.map(|arg| (index as u64, address, size(arg))));
            } else if probe.is_pointer {
                let offsets =
                    arguments.iter().map(|(index, start, size)| (*index, address.wrapping_sub(*start), *size));
                // The end of one argument may be the start of another.
                let inside = offsets.filter(|(_, offset, size)| offset <= size).min_by_key(|it| it.1 == it.2);
                *value = inside.map_or(0, |(index, offset, _)| (index + 1) << OFFSET_BITS | offset).to_le_bytes();
            }
        }
    }

    pub fn step(&self, at: StepAt) -> &Step {
        &self.logs[at.item].steps[at.position]
    }

    pub fn probe(&self, at: StepAt) -> &'a Probe {
        &self.kernel.probes[self.step(at).probe as usize]
    }

    pub fn statement(&self, at: StepAt) -> &'a ProbedStatement {
        &self.kernel.statements[self.probe(at).statement]
    }

    pub fn value(&self, at: StepAt) -> &[u8] {
        self.logs[at.item].value(self.step(at))
    }

    /// Each step of one work-item.
    pub fn steps(&self, item: usize) -> impl DoubleEndedIterator<Item = StepAt> + Clone + use<> {
        (0..self.logs[item].steps.len()).map(move |position| StepAt { item, position })
    }

    /// Each step of every work-item.
    pub fn all_steps(&self) -> impl Iterator<Item = StepAt> {
        (0..self.logs.len()).flat_map(|item| self.steps(item))
    }

    /// The steps of the same work-item before this one, the latest first.
    pub fn before(&self, at: StepAt) -> impl Iterator<Item = StepAt> + use<> {
        (0..at.position).rev().map(move |position| StepAt { position, ..at })
    }

    /// A step can use what another work-item did only after a later barrier. So in this order, causes come first.
    pub fn order(&self, at: StepAt) -> impl Ord + use<> {
        (self.step(at).barriers, at.item != self.work_items.chosen(), at.position, at.item)
    }

    pub fn is_full(&self) -> bool {
        self.logs.iter().any(|log| log.is_full)
    }

    /// The size of a log that reaches these steps when some statements log their operands too.
    pub fn words_with_operands(&self, steps: impl Iterator<Item = StepAt>) -> usize {
        let longest = steps.map(|at| at.position).max().unwrap_or(0) + MIN_STEPS;
        (longest * self.logs.len() * WORDS_PER_DETAILED_STEP).min(MAX_WORDS)
    }

    /// The same execution of a step's probe, in a run with another plan.
    pub fn find_in(&self, at: StepAt, other: &Self) -> Option<StepAt> {
        let probe = self.step(at).probe;
        let earlier = self.before(at).filter(|it| self.step(*it).probe == probe).count();
        other.steps(at.item).filter(|it| other.step(*it).probe == probe).nth(earlier)
    }

    /// The operands and parts that were logged for a result of a detailed statement.
    pub fn details(&self, result: StepAt) -> Vec<StepAt> {
        let is_own = |at: &StepAt| self.probe(*at).statement == self.probe(result).statement;
        let start = self.before(result).filter(is_own).find(|at| self.probe(*at).role == ProbeRole::Operands);
        let after = start.into_iter().flat_map(|start| self.steps(result.item).skip(start.position + 1));
        after.take_while(|at| is_own(at) && self.probe(*at).role.is_detail()).collect()
    }

    pub(super) fn defined_macros(&self) -> impl Iterator<Item = &str> {
        let probes = self.steps(0).map(|at| self.probe(at));
        probes.filter(|probe| probe.role == ProbeRole::Macro).map(|probe| probe.text.as_str())
    }

    /// The size of the launch's sub-groups, if the kernel uses them.
    pub fn sub_group_size(&self) -> Option<ExpressionValue> {
        self.all_steps().find(|at| self.probe(*at).role == ProbeRole::SubGroupSize).map(|at| self.shown(at))
    }

    /// The lanes of a step's value.
    pub fn numbers(&self, at: StepAt) -> Vec<Number> {
        let scalar = self.probe(at).scalar;
        self.value(at).chunks(scalar.size()).map(|lane| Number::read(scalar, lane)).collect()
    }

    /// Whether a step's value is a pointer into no argument, which says nothing.
    pub fn is_unknown_address(&self, at: StepAt) -> bool {
        self.probe(at).is_pointer && self.value(at) == [0; 8]
    }

    /// A step's value, for people to read.
    pub fn shown(&self, at: StepAt) -> ExpressionValue {
        let numbers = self.numbers(at);
        match numbers[..] {
            _ if self.is_unknown_address(at) => ExpressionValue::Pointer("an address outside the arguments".into()),
            [Number::Integer(pointer)] if self.probe(at).is_pointer => {
                let (index, offset) = ((pointer >> OFFSET_BITS) as u32 - 1, pointer & ((1 << OFFSET_BITS) - 1));
                let name = parameter_name(&self.launch.kernel, index, self.launch.types.as_deref());
                let name = name.map_or(format!("arg {index}"), |name| name.lossy().into());
                ExpressionValue::Pointer(format!("{name} + {offset} bytes"))
            }
            [number] => ExpressionValue::Scalar(number),
            _ => ExpressionValue::Vector(numbers),
        }
    }
}
