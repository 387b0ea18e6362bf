//! What kernels' sources say about them, read once for each program.

use crate::compare::KernelTypes;
use crate::{Settings, Unit};
use clreplay_format::{CallIndex, Device, Kernel, Text, Trace};
use clreplay_source::{Options, Program};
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

    /// The kernel's signature and behaviour; `None` if its source is unknown, or not understood.
    pub fn of(&mut self, kernel: &Kernel) -> Option<Arc<KernelTypes>> {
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
        if self.kernels.len() >= MOST_PROGRAMS {
            self.kernels.clear();
        }
        self.kernels.entry(key).or_default().entry(name.clone()).or_insert(types.map(Arc::new)).clone()
    }
}
