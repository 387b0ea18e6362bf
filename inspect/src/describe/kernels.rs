//! Finds the names and types of a kernel's parameters, without reading all that came before.

use super::{Printable, kernel_argument};
use clreplay_format::{
    Action, Call, CallIndex, Fact, Info, Kernel, Key, Kind, ObjectId, ParamKind, State, Text, Trace,
};
use clreplay_model::KernelCache;
use clreplay_source::{AddressSpace, ParameterKind};
use opencl_sys as cl;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

/// The most calls that are read from the start of a trace only to learn its kernels' sources.
const MOST_HISTORY: CallIndex = CallIndex(16 << 10);

/// A kernel's parameter. Each part is empty where it is not known.
#[derive(Default)]
pub struct Parameter {
    pub name: Text,
    pub type_name: Text,
    is_local: bool,
}

impl Parameter {
    fn from_driver(info: &Info) -> Self {
        let (name, type_name) = (info.text(cl::CL_KERNEL_ARG_NAME), info.text(cl::CL_KERNEL_ARG_TYPE_NAME));
        Self { name, type_name, is_local: ParamKind::of(info) == Some(ParamKind::Local) }
    }

    fn from_source(declared: &clreplay_source::Parameter) -> Self {
        let type_name = match (declared.kind, &declared.layout) {
            (ParameterKind::Value, Some(layout)) => layout.name(),
            (ParameterKind::Sampler, _) => "sampler_t",
            (ParameterKind::Queue, _) => "queue_t",
            _ => "",
        };
        let is_local = declared.kind == ParameterKind::Pointer(AddressSpace::Local);
        Self { name: Text(declared.name.clone()), type_name: type_name.into(), is_local }
    }

    /// What the driver said of it or, since many say nothing, what the source does.
    fn of(kernel: &Kernel, index: usize, types: &mut KernelCache) -> Self {
        let told = kernel.info.params.get(index).map(Self::from_driver).filter(|told| !told.name.is_empty());
        told.or_else(|| types.of(kernel)?.signature.parameters.get(index).map(Self::from_source)).unwrap_or_default()
    }
}

/// What is known of a trace's kernels.
pub struct Kernels<'a> {
    trace: &'a Trace,
    types: KernelCache<'a>,
    /// What the calls before `next` have built up. It never passes over a call, which might have rebuilt a program.
    state: State,
    next: CallIndex,
    /// For kernels that are made beyond its reach, what the driver said, as far as the index has been followed up.
    told: BTreeMap<ObjectId, Vec<Info>>,
    unread: Vec<(RangeInclusive<ObjectId>, Range<CallIndex>)>,
}

impl<'a> Kernels<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let (unread, (state, next, told)) = (trace.summary().kernel_makers().collect(), Default::default());
        Self { trace, types: KernelCache::recorded(trace), state, next, told, unread }
    }

    /// Takes in a call, if it is the next.
    pub fn follow(&mut self, call: &Call) {
        if call.index == self.next {
            self.state.apply(call);
            self.next.0 += 1;
        }
    }

    /// The parameter that a call sets.
    pub fn parameter(&mut self, call: &Call) -> Option<Parameter> {
        let (id, index) = (call.handle(Kind::Kernel)?, usize::try_from(call.get(Key::arg_index).number()).ok()?);
        while self.state.kernel(id).is_none() && !self.told.contains_key(&id) {
            match self.unread.iter().position(|(ids, makers)| ids.contains(&id) && makers.end > self.next) {
                Some(at) => self.read(at, call.index),
                None => drop(self.told.insert(id, Vec::new())),
            }
        }
        match self.state.kernel(id) {
            Some(kernel) => Some(Parameter::of(kernel, index, &mut self.types)),
            None => self.told.get(&id)?.get(index).map(Parameter::from_driver),
        }
    }

    /// Reads some calls that made kernels, with all before them if those are few. A call that is reached becomes the
    /// next to have been followed.
    fn read(&mut self, unread: usize, current: CallIndex) {
        let (_, makers) = self.unread.swap_remove(unread);
        if makers.start < MOST_HISTORY {
            let end = if current < MOST_HISTORY { current.0 + 1 } else { makers.end.0 };
            let history = self.trace.calls(self.next).flatten().take(end.saturating_sub(self.next.0) as usize);
            return history.for_each(|call| self.follow(&call));
        }
        for maker in self.trace.calls(makers.start).flatten().take_while(|maker| makers.contains(&maker.index)) {
            let makes_kernels = matches!(maker.function.action, Action::MakeKernels | Action::CloneKernel);
            for (_, fact) in maker.facts.into_iter().filter(|_| makes_kernels) {
                if let Fact::Kernel(kernel) = fact {
                    self.told.insert(kernel.id, kernel.params);
                }
            }
        }
    }

    /// The arguments of the launch that was followed last.
    pub fn arguments(&mut self, launch: &Call) -> Option<Printable> {
        let kernel = self.state.kernel_of(launch).filter(|_| self.next.0 == launch.index.0 + 1)?;
        Some(arguments(kernel, &mut self.types))
    }
}

/// The arguments that one of a trace's kernels has, each under its parameter's name or else its index.
pub fn launch_arguments(trace: &Trace, kernel: &Kernel) -> Printable {
    arguments(kernel, &mut KernelCache::recorded(trace))
}

fn arguments(kernel: &Kernel, types: &mut KernelCache) -> Printable {
    let arguments = kernel.arguments().map(|(index, argument)| {
        let Parameter { name, type_name, is_local } = Parameter::of(kernel, index as usize, types);
        let value =
            if is_local { Printable::Size(argument.size) } else { kernel_argument(&argument.value, &type_name) };
        (if name.is_empty() { index.to_string() } else { name.to_string() }, value)
    });
    Printable::Fields(arguments.collect())
}
