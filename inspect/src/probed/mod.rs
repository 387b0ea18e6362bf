//! Runs an isolated launch with probes, which log the value of each statement for some of its work-items.

mod build;
mod pairs;
mod run;
mod value;
mod work_items;

pub(crate) use build::Build;
pub(crate) use pairs::{Rounding, StepPair, aligned, differing, paired_details};
pub(crate) use run::{ProbedRun, StepAt};
pub use value::ExpressionValue;
pub(crate) use work_items::WorkItems;

use crate::isolated::{Error, IsolatedLaunch};
use clreplay_model::reasons::{Unprobed, Untried};
use clreplay_model::{Reason, SourceLine, TranslationUnit};
use clreplay_replay::MAX_BUILD_ATTEMPTS;
use clreplay_source::{ParsedProgram, ProbePlan, ProbeRole, ProbedKernel, Rewritten, SitePlace};

/// The sizes of a log, in words, of which a scalar takes two. The second is for when the first proves too small.
pub(crate) const LOG_WORDS: [usize; 2] = [1 << 18, 1 << 22];

/// Why statements were not logged or compared.
pub(crate) enum Stop {
    /// Something about the kernel is in the way. Other experiments can go on.
    Because(Reason),
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(crate) fn because(reason: impl Into<Reason>) -> Stop {
    Stop::Because(reason.into())
}

/// The result, or what was in its way; with the errors that end a command set apart.
pub(crate) fn split<T>(result: Result<T, Stop>) -> Result<Result<T, Reason>, Error> {
    match result {
        Ok(found) => Ok(Ok(found)),
        Err(Stop::Because(reason)) => Ok(Err(reason)),
        Err(Stop::Error(error)) => Err(error),
    }
}

fn not_rewritten(why: impl ToString) -> Stop {
    because(Untried::NotRewritten(why.to_string()))
}

/// A text of the launch's kernel that probes can be put into.
pub(crate) struct ProbedSource<'a> {
    launch: &'a IsolatedLaunch<'a>,
    unit: TranslationUnit,
    program: ParsedProgram,
    /// The kernel with the default plan. Every other plan has the same statements and probes.
    pub kernel: ProbedKernel,
    is_expanded: bool,
}

impl<'a> ProbedSource<'a> {
    /// The app's own text, as these builds of one launch read it. If a macro makes the kernel, it is expanded.
    pub fn new(builds: &[&Build<'a>]) -> Result<Self, Stop> {
        let launch = builds[0].experiment.launch;
        let unit = launch.unit.as_ref().ok_or(because(Untried::NoSource))?;
        let mut macros = vec![String::new(); builds.len()];
        for _ in 1..MAX_BUILD_ATTEMPTS {
            let source = Self::read(builds, unit, &macros)?;
            let known = macros.clone();
            if source.kernel.probes.iter().any(|probe| probe.role == ProbeRole::Macro) {
                for (build, macros) in builds.iter().zip(&mut macros) {
                    let run = source.run(build, &ProbePlan::default(), WorkItems::first(launch, 1), work_items::FEW)?;
                    macros.extend(run.defined_macros().map(|name| format!(" {name}")));
                }
            }
            if macros == known {
                return Ok(source);
            }
        }
        Self::read(builds, unit, &macros)
    }

    /// `macros` are those that each build's compiler defines beyond its extensions.
    fn read(builds: &[&Build<'a>], unit: &TranslationUnit, macros: &[String]) -> Result<Self, Stop> {
        let launch = builds[0].experiment.launch;
        let read = |(build, macros): (&&Build, &String)| {
            let program = unit.read(build.device(), macros).map_err(not_rewritten)?;
            Ok((build.device().has_extension("cl_khr_fp64"), program))
        };
        let mut programs = builds.iter().zip(macros).map(read).collect::<Result<Vec<_>, Stop>>()?;
        let tokens = |at: usize| programs[at].1.kernel_tokens(&launch.kernel.info.name);
        if (1..programs.len()).any(|at| tokens(at) != tokens(0)) {
            return Err(because(Unprobed::OtherSource));
        }
        // Without `double`, `0.5` is a float, and so are the probes of what it is part of. Every device can build those.
        programs.sort_by_key(|(has_doubles, _)| *has_doubles);
        let program = programs.swap_remove(0).1;
        match program.with_probes(&unit.text, &launch.kernel.info.name, &unit.options, &ProbePlan::default()) {
            Ok(kernel) => Ok(Self { launch, unit: unit.clone(), program, kernel, is_expanded: false }),
            Err(_) => Self::expand(launch, unit, &program, builds),
        }
    }

    /// The same kernel without macros, if that lets more of its statements be seen.
    pub fn expanded(&self, builds: &[&Build<'a>]) -> Option<Self> {
        let is_useful = !self.is_expanded && self.kernel.statements.iter().any(|statement| statement.hides_statements);
        is_useful.then(|| Self::expand(self.launch, &self.unit, &self.program, builds).ok()).flatten()
    }

    fn expand(
        launch: &'a IsolatedLaunch<'a>,
        unit: &TranslationUnit,
        program: &ParsedProgram,
        builds: &[&Build],
    ) -> Result<Self, Stop> {
        let name = &launch.kernel.info.name;
        let Rewritten { text, options, .. } = program.expanded(name, &unit.options).map_err(not_rewritten)?;
        let unit = TranslationUnit { text, options, is_original: false };
        let device = builds.iter().map(|build| build.device()).min_by_key(|it| it.has_extension("cl_khr_fp64"));
        let program = unit.read(device.unwrap_or(builds[0].device()), "").map_err(not_rewritten)?;
        let kernel = program.with_probes(&unit.text, name, &unit.options, &ProbePlan::default());
        Ok(Self { launch, kernel: kernel.map_err(not_rewritten)?, unit, program, is_expanded: true })
    }

    /// Runs the launch with the probes of a plan. The work-items share a log of this many words.
    pub fn run(
        &self,
        build: &Build<'a>,
        plan: &ProbePlan,
        items: WorkItems,
        words: usize,
    ) -> Result<ProbedRun<'_>, Stop> {
        let Self { launch, unit, program, .. } = self;
        let probed = program.with_probes(&unit.text, &launch.kernel.info.name, &unit.options, plan);
        let probed = probed.map_err(not_rewritten)?.program;
        let (probed, layout) = (Rewritten { text: build.edited(&probed.text), ..probed }, items.layout(words));
        ProbedRun::new(&self.kernel, launch.instrumented(&probed, layout.empty_log()), build, items, layout)
    }

    /// The line of the app's source that has this number, in a statement's file.
    pub fn line(&self, statement: usize, line: u32) -> SourceLine {
        self.launch.source_line(&SitePlace { file: self.kernel.statements[statement].file.clone(), line })
    }
}
