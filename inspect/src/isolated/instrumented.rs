//! Replaces an isolated launch's kernel with an instrumented copy, which writes what it sees into one more buffer.

use super::experiment::set_arg;
use super::{IsolatedLaunch, MemoryRegion, RunResult};
use crate::synthetic::{set_source, with_result};
use clreplay_format::{Action, Call, Key, Kind, ObjectId, Outcome, Value, functions as f};
use clreplay_model::TranslationUnit;
use clreplay_source::Rewritten;
use opencl_sys as cl;
use std::rc::Rc;

impl IsolatedLaunch<'_> {
    /// The same launch of `program`'s kernel, whose added last parameter gets a buffer that starts out as `log`. That
    /// buffer is the last region, and is never compared. So its results can be compared with those of `self`.
    pub fn instrumented(&self, program: &Rewritten, log: Vec<u8>) -> Self {
        let (mut launch, kernel) = (self.clone(), self.call.get(Key::kernel));
        let source = self.setup.iter().find(|call| self.creates_source(call)).and_then(Call::result);
        for call in &mut launch.setup {
            if self.creates_source(call) {
                set_source(call, &program.text);
            } else if matches!(call.function.action, Action::Build | Action::Compile)
                && call.handle(Kind::Program) == source
            {
                call.put(Key::options, Value::Bytes(program.options.to_bytes()[..].into()));
            } else if call.result().is_some() && call.result() == kernel.object() {
                call.put(Key::kernel_name, Value::Bytes(program.kernel[..].into()));
                call.facts.clear();
            }
        }

        let (owner, size) = (ObjectId(self.last_id().0.wrapping_add(1)), log.len() as u64);
        let args = [(Key::context, Value::Object(self.context())), (Key::size, Value::Number(size))];
        let create = Call { outcome: Some(Outcome::default()), ..Call::synthetic(&f::clCreateBuffer, args) };
        let parameter = self.types.as_ref().map_or(0, |types| types.signature.parameters.len()) as u32;
        let set = set_arg(kernel, parameter, size_of::<cl::cl_mem>() as u64, Value::Object(owner));
        let Call { process, thread, .. } = self.call;
        launch.setup.extend([with_result(owner, create), set].map(|call| Call { process, thread, ..call }));
        launch.regions.push(MemoryRegion { owner, range: 0..size, ..MemoryRegion::default() });
        launch.before.push(Rc::new(log));
        let (text, options) = (program.text.clone(), program.options.clone());
        Self { unit: Some(TranslationUnit { text, options, is_original: false }), ..launch }
    }
}

impl RunResult {
    /// What an [instrumented](IsolatedLaunch::instrumented) kernel left in its added buffer.
    pub fn log(&self) -> Option<&[u8]> {
        Some(self.memory()?.last()?)
    }
}
