//! Names the program's variables: as `dump` names their objects, with a word from the kernels' sources.

use super::syntax::suffixed;
use clreplay_format::{Action, Fact, Key, Kind, ObjectId, Text, Trace};
use clreplay_model::{Cursor, KernelCache};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

const MAX_DECLARATION_COLUMNS: usize = 100;

#[derive(Default)]
pub(super) struct Variables {
    /// A kernel's name, that of a program's first kernel, or that of the first parameter that an object is given to.
    labels: FxHashMap<ObjectId, Text>,
    /// The objects that the program has created, and not released.
    pub live: FxHashMap<ObjectId, (Kind, String)>,
    declared: FxHashSet<String>,
    by_type: BTreeMap<&'static str, Vec<String>>,
}

pub(super) fn c_type(kind: Kind) -> &'static str {
    match kind {
        Kind::Platform => "cl_platform_id",
        Kind::Device => "cl_device_id",
        Kind::Context => "cl_context",
        Kind::Queue => "cl_command_queue",
        Kind::Mem => "cl_mem",
        Kind::Sampler => "cl_sampler",
        Kind::Program => "cl_program",
        Kind::Kernel => "cl_kernel",
        Kind::Event => "cl_event",
        Kind::CommandBuffer | Kind::Mapping | Kind::Allocation | Kind::Semaphore => "void *",
    }
}

impl Variables {
    /// Reads ahead for the words that name objects.
    pub fn new(trace: &Trace, kernel_cache: &mut KernelCache) -> Self {
        let (mut labels, mut cursor) = (FxHashMap::default(), Cursor::recorded(trace));
        while let Some(Ok(call)) = cursor.next() {
            for fact in call.facts() {
                let Fact::Kernel(kernel) = fact else { continue };
                for id in [kernel.id].into_iter().chain(call.handle(Kind::Program)) {
                    labels.entry(id).or_insert_with(|| kernel.name.clone());
                }
            }
            if let Some(kernel) = cursor.state().kernel_of(&call).filter(|_| call.function.action == Action::SetArg) {
                let index = call.get(Key::arg_index).number() as u32;
                for (_, id) in call.uses().filter(|(kind, _)| *kind != Some(Kind::Kernel)) {
                    labels.entry(id).or_insert_with(|| kernel_cache.name(kernel, index).unwrap_or_default());
                }
            }
        }
        Self { labels, ..Self::default() }
    }

    pub fn name(&self, kind: Kind, id: ObjectId) -> String {
        suffixed(&format!("{}{id}", kind.name()), self.labels.get(&id).map_or(&[], |label| label))
    }

    /// Declares a variable, and gives its name back.
    pub fn declare(&mut self, c_type: &'static str, name: String) -> String {
        if self.declared.insert(name.clone()) {
            self.by_type.entry(c_type).or_default().push(name.clone());
        }
        name
    }

    /// The variable for an object that is about to be created.
    pub fn create(&mut self, kind: Kind, id: ObjectId) -> String {
        let name = self.declare(c_type(kind), self.name(kind, id));
        self.live.insert(id, (kind, name.clone()));
        name
    }

    pub fn get(&self, id: ObjectId) -> Option<&(Kind, String)> {
        self.live.get(&id)
    }

    pub fn declarations(&self) -> Vec<String> {
        let mut lines = Vec::<String>::new();
        for (c_type, names) in &self.by_type {
            let (base, star) = c_type.strip_suffix(" *").map_or((*c_type, ""), |base| (base, "*"));
            for (at, name) in names.iter().enumerate() {
                match lines.last_mut().filter(|line| at > 0 && line.len() + name.len() < MAX_DECLARATION_COLUMNS) {
                    Some(line) => line.insert_str(line.len() - 1, &format!(", {star}{name}")),
                    None => lines.push(format!("{base} {star}{name};")),
                }
            }
        }
        lines
    }
}
