//! What kernels' sources say about them, read once for each program.

use crate::compare::KernelTypes;
use crate::{Settings, Unit};
use clreplay_format::{CallIndex, Device, Kernel, Text, Trace};
use clreplay_source::{Options, Program};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The calls that made and built a program.
type Key = (CallIndex, Option<CallIndex>);

/// How many programs' kernels are remembered.
const MOST_PROGRAMS: usize = 1024;

/// Reads the sources of a trace's kernels, as one device's compiler would.
pub struct Readings<'a> {
    trace: &'a Trace,
    settings: &'a Settings,
    device: Device,
    kernels: FxHashMap<Key, FxHashMap<Text, Option<Arc<KernelTypes>>>>,
    /// The programs read last, whose other kernels are likely to be asked for. They can be large.
    recent: Vec<(Key, Program, Options)>,
}

impl<'a> Readings<'a> {
    /// Nothing is read until it is asked for.
    pub fn new(trace: &'a Trace, settings: &'a Settings, device: Device) -> Self {
        Self { trace, settings, device, kernels: FxHashMap::default(), recent: Vec::new() }
    }

    /// The text that defines a kernel.
    pub(crate) fn unit(&self, kernel: &Kernel) -> Option<Unit> {
        match kernel.program.sources()[..] {
            [only] => Unit::new(self.trace, only, only.build.as_ref()?, self.settings).ok()?,
            _ => Unit::defining(self.trace, kernel, self.settings, &self.device).map(|(unit, _)| unit),
        }
    }

    /// The kernel's signature and behaviour; `None` if neither its source nor the recorded driver tells them.
    pub fn of(&mut self, kernel: &Kernel) -> Option<Arc<KernelTypes>> {
        let mut types = self.of_source(kernel)?;
        if kernel.arguments().any(|(_, argument)| argument.filters) {
            Arc::make_mut(&mut types).behaviour.iter_mut().for_each(|behaviour| behaviour.linear_filter = true);
        }
        Some(types)
    }

    fn of_source(&mut self, kernel: &Kernel) -> Option<Arc<KernelTypes>> {
        let (key, name) =
            ((kernel.program.made_by, kernel.program.build.as_ref().map(|build| build.call)), &kernel.info.name);
        if let Some(known) = self.kernels.get(&key).and_then(|kernels| kernels.get(name)) {
            return known.clone();
        }
        let read = |recent: &[(Key, Program, Options)]| {
            recent
                .iter()
                .filter(|it| it.0 == key)
                .find_map(|(_, program, options)| KernelTypes::new(program, name, options))
        };
        let types = read(&self.recent).or_else(|| {
            let (unit, program) = Unit::defining(self.trace, kernel, self.settings, &self.device)?;
            self.recent.truncate(3);
            self.recent.insert(0, (key, program, unit.options));
            read(&self.recent)
        });
        let types = types.or_else(|| declared(kernel));
        if self.kernels.len() >= MOST_PROGRAMS {
            self.kernels.clear();
        }
        self.kernels.entry(key).or_default().entry(name.clone()).or_insert(types.map(Arc::new)).clone()
    }
}

/// Without a source, as for SPIR-V, the recorded driver may still have named the parameters' types.
fn declared(kernel: &Kernel) -> Option<KernelTypes> {
    let params = kernel.info.params.iter().enumerate().map(|(index, param)| {
        let type_name = param.text(cl::CL_KERNEL_ARG_TYPE_NAME);
        let space = match param.number(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER)? as u32 {
            _ if !type_name.ends_with(b"*") => "",
            cl::CL_KERNEL_ARG_ADDRESS_LOCAL => "local",
            _ if kernel.may_write(index as u32) => "global",
            _ => "global const",
        };
        Some(format!("{space} {type_name} arg{index}"))
    });
    let text = format!("kernel void k({}) {{}}", params.collect::<Option<Vec<_>>>()?.join(", "));
    let options = Options::parse(&kernel.program.build.as_ref()?.options);
    let mut types = KernelTypes::new(&Program::parse(text.as_bytes(), &options).ok()?, b"k", &options)?;
    types.behaviour = None;
    (!kernel.info.params.is_empty()).then_some(types)
}
