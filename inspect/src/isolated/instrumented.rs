//! Replaces an isolated launch's kernel with an instrumented copy, which writes what it sees into one more buffer.

use super::experiment::set_arg;
use super::{Error, Experiment, IsolatedLaunch, MemoryRegion, RunInput, RunResult};
use crate::synthetic::set_source;
use clreplay_format::{Action, Call, Key, Kind, ObjectId, Outcome, Value, functions as f};
use clreplay_model::reasons::Untried;
use clreplay_model::{Reason, SourceLine, TranslationUnit};
use clreplay_replay::{Event, MAX_BUILD_ATTEMPTS, add_macros_from_log};
use clreplay_source::{BuildOptions, ParsedProgram, RewriteError, Rewritten, SitePlace};
use opencl_sys as cl;
use std::rc::Rc;

/// A rewritten kernel, with what its added buffer holds before the launch.
pub(crate) trait InstrumentedKernel {
    fn program(&self) -> &Rewritten;
    fn initial_log(&self) -> Vec<u8>;
}

/// One run of an instrumented kernel.
pub(crate) struct InstrumentedRun<K> {
    pub kernel: K,
    pub result: RunResult,
}

impl Experiment<'_> {
    /// The work-group size that a copy must be built for. On a GPU, its further registers could make the app's too large.
    pub fn group_size_for_copy(&self) -> Option<[u64; 3]> {
        let is_cpu =
            self.runner.target.device.info.number(cl::CL_DEVICE_TYPE).is_none_or(|it| it & cl::CL_DEVICE_TYPE_CPU != 0);
        let sizes = self.launch.call.get(Key::local_work_size).numbers();
        (!is_cpu && !sizes.is_empty()).then(|| std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1)))
    }

    /// Runs the copy that `rewrite` makes of the kernel, from the recorded memory. If the build shows that the device
    /// defines macros which the source tests, the source is read again with those. The inner error says why the copy
    /// was not launched.
    pub fn run_instrumented<K: InstrumentedKernel>(
        &self,
        rewrite: impl Fn(&ParsedProgram, &BuildOptions) -> Result<K, RewriteError>,
    ) -> Result<Result<InstrumentedRun<K>, Reason>, Error> {
        let not_rewritten = |why: String| Ok(Err(Untried::NotRewritten(why).into()));
        let Some(unit) = self.launch.unit.as_ref().filter(|_| self.launch.has_own_source()) else {
            return Ok(Err(Untried::NoSource.into()));
        };
        let (mut macros, mut attempts) = (String::new(), 1);
        loop {
            let parsed = unit.read(&self.runner.target.device, &macros).map_err(|error| error.to_string());
            let kernel = match parsed.and_then(|it| rewrite(&it, &unit.options).map_err(|error| error.to_string())) {
                Ok(kernel) => kernel,
                Err(why) => return not_rewritten(why),
            };
            let (launch, mut log) = (self.launch.instrumented(kernel.program(), kernel.initial_log()), None);
            let copy = Experiment { launch: &launch, source: None, ..self.clone() };
            let mut results = copy.run_watched(&[RunInput::Recorded], &mut |event| {
                if let Event::Finding(finding) = event {
                    log = finding.log.clone();
                }
                None
            })?;
            match (results.remove(0), log) {
                (RunResult::NotRun(_), Some(log))
                    if attempts < MAX_BUILD_ATTEMPTS && add_macros_from_log(&mut macros, &log) =>
                {
                    attempts += 1
                }
                (RunResult::NotRun(why), Some(_)) => return not_rewritten(format!("its copy does not build: {why}")),
                (RunResult::NotRun(why), None) => return Ok(Err(why)),
                (result, _) => return Ok(Ok(InstrumentedRun { kernel, result })),
            }
        }
    }
}

impl IsolatedLaunch<'_> {
    /// Whether the set-up creates the kernel's program from its text, so that another text can take its place.
    fn has_own_source(&self) -> bool {
        self.setup.iter().any(|call| self.creates_source(call))
    }

    /// The line of the kernel's source that a copy names.
    pub fn source_line(&self, SitePlace { file, line }: &SitePlace) -> SourceLine {
        let known = self.unit.as_ref().and_then(|unit| unit.line(file, *line));
        known.unwrap_or_else(|| SourceLine { file: file.clone(), line: *line, text: String::new() })
    }

    /// The global id of the work-item at this position among all of the launch.
    pub fn global_id(&self, mut position: u64) -> [u64; 3] {
        let (sizes, offsets) = (self.axes(Key::global_work_size, 1), self.axes(Key::global_work_offset, 0));
        std::array::from_fn(|axis| {
            let size = sizes[axis].max(1);
            let id = (position % size).saturating_add(offsets[axis]);
            position /= size;
            id
        })
    }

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
        launch.setup.extend([create.with_result(owner), set].map(|call| Call { process, thread, ..call }));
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
