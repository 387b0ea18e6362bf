//! What the sources of a trace's kernels say about them, read once for each.

use clreplay_format::{CallIndex, Code, Kernel, Program, Text, Trace};
use clreplay_replay::compare::KernelTypes;
use clreplay_source::{self as source, Build, Options};
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub(crate) struct Types<'a> {
    trace: &'a Trace,
    kernels: FxHashMap<(CallIndex, Text), Option<Rc<KernelTypes>>>,
}

impl<'a> Types<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, kernels: FxHashMap::default() }
    }

    pub fn of(&mut self, kernel: &Kernel) -> Option<Rc<KernelTypes>> {
        let key = (kernel.program.build.as_ref()?.call, kernel.info.name.clone());
        let read = || kernel.program.sources().into_iter().find_map(|part| read(self.trace, part, &kernel.info.name));
        self.kernels.entry(key).or_insert_with(|| read().map(Rc::new)).clone()
    }
}

fn read(trace: &Trace, program: &Program, name: &[u8]) -> Option<KernelTypes> {
    let (Code::Source(strings), Some(build)) = (&program.code, &program.build) else { return None };
    let source = crate::sources::joined(trace, strings).ok()?;
    let options = Options::parse(&build.options);
    let recorded =
        Build { source: &source, options: &options, working_directory: &build.includes.directory, headers: &[] };
    let mut read = |path: &[u8]| trace.read(&build.includes.files.iter().find(|file| *file.0 == *path)?.1).ok();
    KernelTypes::new(&recorded.program(&source::Device::default(), &mut read).ok()?, name, &options)
}
