//! Finds the names and types of a kernel's parameters, without reading all that came before.

use super::argument::device_addresses;
use super::{Printable, kernel_argument};
use clreplay_format::{
    Action, Attribute, Call, CallIndex, Fact, Info, Kernel, Key, Kind, ObjectId, ParamKind, Text, Trace,
};
use clreplay_model::{Cursor, KernelCache};
use clreplay_source::{AddressSpace, ParameterKind};
use opencl_sys as cl;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

/// The most calls that are read from the start of a trace only to learn its kernels' sources.
const MAX_HISTORY: CallIndex = CallIndex(16 << 10);

/// A kernel's parameter. Each part is empty where it is not known.
#[derive(Default)]
pub struct NamedParameter {
    pub name: Text,
    pub type_name: Text,
    is_local: bool,
}

impl NamedParameter {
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
        let known = kernel.info.params.get(index).map(Self::from_driver).filter(|known| !known.name.is_empty());
        known.or_else(|| types.of(kernel)?.signature.parameters.get(index).map(Self::from_source)).unwrap_or_default()
    }
}

/// What is known of a trace's kernels.
pub struct KernelFinder<'a> {
    trace: &'a Trace,
    types: KernelCache<'a>,
    /// It has applied the calls before `next`. It never skips a call, which might have rebuilt a program.
    cursor: Cursor<'a>,
    pub next: CallIndex,
    /// What the driver said of the parameters of kernels that the cursor has not reached.
    from_driver: BTreeMap<ObjectId, Vec<Info>>,
    /// The ranges of calls that create kernels and have not been read, each with the ids of those kernels.
    unread: Vec<(RangeInclusive<ObjectId>, Range<CallIndex>)>,
}

impl<'a> KernelFinder<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let (cursor, unread) = (Cursor::recorded(trace), trace.summary().kernel_makers().collect());
        Self { trace, types: KernelCache::recorded(trace), cursor, next: CallIndex(0), from_driver: [].into(), unread }
    }

    /// Reads and applies the call `next`.
    pub fn advance(&mut self) -> Option<Arc<Call>> {
        let call = self.cursor.next()?.ok()?;
        self.cursor.apply();
        self.next.0 += 1;
        Some(call)
    }

    /// The parameter that a call sets.
    pub fn parameter(&mut self, call: &Call) -> Option<NamedParameter> {
        let (id, index) = (call.handle(Kind::Kernel)?, usize::try_from(call.get(Key::arg_index).number()).ok()?);
        while self.cursor.state().kernel(id).is_none() && !self.from_driver.contains_key(&id) {
            match self.unread.iter().position(|(ids, creators)| ids.contains(&id) && creators.end > self.next) {
                Some(at) => self.read(at, call.index),
                None => drop(self.from_driver.insert(id, Vec::new())),
            }
        }
        match self.cursor.state().kernel(id) {
            Some(kernel) => Some(NamedParameter::of(kernel, index, &mut self.types)),
            None => self.from_driver.get(&id)?.get(index).map(NamedParameter::from_driver),
        }
    }

    /// The same, of a kernel that is known.
    pub fn parameter_of(&mut self, kernel: &Kernel, call: &Call) -> Option<NamedParameter> {
        Some(NamedParameter::of(kernel, usize::try_from(call.get(Key::arg_index).number()).ok()?, &mut self.types))
    }

    /// Reads some calls that created kernels, with all before them if those are few. Near the start it reads up to
    /// the current call, so that the cursor can go on from there.
    fn read(&mut self, unread: usize, current: CallIndex) {
        let (_, creators) = self.unread.swap_remove(unread);
        if creators.start < MAX_HISTORY {
            let end = if current < MAX_HISTORY { CallIndex(current.0 + 1) } else { creators.end };
            while self.next < end && self.advance().is_some() {}
            return;
        }
        let calls = self.trace.calls(creators.start).flatten().take_while(|call| creators.contains(&call.index));
        let calls = calls.filter(|call| matches!(call.function.action, Action::MakeKernels | Action::CloneKernel));
        for (_, fact) in calls.flat_map(|call| call.facts) {
            if let Fact::Kernel(kernel) = fact {
                self.from_driver.insert(kernel.id, kernel.params);
            }
        }
    }

    /// The arguments of the launch that was applied last.
    pub fn arguments(&mut self, launch: &Call) -> Option<Printable> {
        let kernel = self.cursor.state().kernel_of(launch).filter(|_| self.next.0 == launch.index.0 + 1)?;
        Some(launch_arguments(kernel, &mut self.types))
    }
}

/// The arguments that one of a trace's kernels has, each under its parameter's name or else its index.
pub fn launch_arguments(kernel: &Kernel, types: &mut KernelCache) -> Printable {
    let arguments = kernel.arguments().map(|(index, argument)| {
        let NamedParameter { name, type_name, is_local } = NamedParameter::of(kernel, index as usize, types);
        let of_buffer = device_addresses(&argument.value).filter(|_| argument.function.has(Attribute::DeviceAddress));
        let value = if is_local {
            Printable::Size(argument.size)
        } else {
            of_buffer.unwrap_or_else(|| kernel_argument(&argument.value, &type_name))
        };
        (if name.is_empty() { index.to_string() } else { name.to_string() }, value)
    });
    Printable::Fields(arguments.collect())
}
