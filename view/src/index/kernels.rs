//! Remembers what each kernel object is, so that a call that sets one of its arguments can be described alone.

use clreplay_format::{Action, Call, CallIndex, Kernel, Kind, ObjectId, State, Text};
use rustc_hash::FxHashMap;

/// Some apps make a kernel object for each launch, so those of one build and name share an entry.
#[derive(Default)]
pub struct KernelObjects {
    distinct: Vec<Kernel>,
    by_name: FxHashMap<(CallIndex, Text), u32>,
    by_id: FxHashMap<ObjectId, u32>,
}

impl KernelObjects {
    /// Takes in the next call, with the state before it.
    pub fn add(&mut self, call: &Call, state: &State) {
        let is_new = |id: &ObjectId| !self.by_id.contains_key(id);
        let id = (call.function.action == Action::SetArg).then(|| call.handle(Kind::Kernel)).flatten().filter(is_new);
        let Some((id, kernel)) = id.zip(id.and_then(|id| state.kernel(id))) else { return };
        let built_by = kernel.program.build.as_ref().map_or(kernel.program.made_by, |build| build.call);
        let place = self.by_name.entry((built_by, kernel.info.name.clone())).or_insert_with(|| {
            self.distinct.push(kernel.clone());
            self.distinct.len() as u32 - 1
        });
        self.by_id.insert(id, *place);
    }

    /// A kernel with the same parameters as the one that a call names. Its arguments mean nothing.
    pub fn like(&self, call: &Call) -> Option<&Kernel> {
        Some(&self.distinct[*self.by_id.get(&call.handle(Kind::Kernel)?)? as usize])
    }
}
