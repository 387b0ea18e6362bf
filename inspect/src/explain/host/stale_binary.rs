//! Compares a binary that the app loaded from its cache with a fresh build of the same kernel, on this device.

use crate::explain::explanation::Diagnosis;
use crate::explain::{Cause, Error, Explanation};
use crate::isolated::is_sample;
use crate::isolated::{self, Experiment, IsolatedLaunch, Placement, RunInput, RunResult};
use crate::trim::{self, Trimmed};
use clreplay_format::{Action, Blob, Call, CallIndex, Code, Contents, Damage, Kernel, Kind, ObjectId, ProcessId};
use clreplay_format::{Program, Text, Trace};
use clreplay_model::reasons::{ExperimentRemark, Untried};
use clreplay_model::{Cursor, Note, TranslationUnit};
use clreplay_replay::{Runner, Suspect};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

const EXPERIMENT: &str = "a fresh build";

/// A kernel whose binary the loading process did not build itself.
pub(in crate::explain) struct CachedKernel {
    pub kernel: Kernel,
    process: ProcessId,
    /// Its first and last launch, and those that were examined.
    pub launches: Vec<CallIndex>,
}

/// A program that was created from source.
struct SourceProgram {
    program: Program,
    process: ProcessId,
    launched: FxHashSet<Text>,
}

#[derive(Default)]
pub(in crate::explain) struct Programs {
    /// By the call that loaded the binary, and the kernel's name.
    pub cached: BTreeMap<(CallIndex, Text), CachedKernel>,
    /// By the call that created each.
    sources: BTreeMap<CallIndex, SourceProgram>,
}

impl Programs {
    pub fn of(trace: &Trace, examined: &[Suspect]) -> Result<Self, Damage> {
        let (mut this, mut cursor, mut makers) = (Self::default(), Cursor::recorded(trace), FxHashMap::default());
        while let Some(call) = cursor.next().transpose()? {
            cursor.apply();
            let (state, process) = (cursor.state(), call.process);
            if matches!(call.function.action, Action::MakeProgram | Action::Link | Action::Build) {
                let Some(program) = call.result().or(call.handle(Kind::Program)).and_then(|id| state.program(id))
                else {
                    continue;
                };
                makers.insert(program.made_by, process);
                if let Code::Source(_) = program.code {
                    let (program, launched) = (Program::clone(program), FxHashSet::default());
                    this.sources.insert(program.made_by, SourceProgram { program, process, launched });
                }
            }
            let Some(kernel) = state.kernel_of(&call).filter(|_| call.is_launch() && !call.returned_error()) else {
                continue;
            };
            let (made_by, name) = (kernel.program.made_by, &kernel.info.name);
            match &kernel.program.code {
                Code::Binaries(_, built)
                    if built.as_ref().is_none_or(|it| makers.get(&it.made_by) != Some(&process)) =>
                {
                    let new = || CachedKernel { kernel: kernel.clone(), process, launches: Vec::new() };
                    let launches = &mut this.cached.entry((made_by, name.clone())).or_insert_with(new).launches;
                    let is_kept = |last: &CallIndex| examined.iter().any(|it| it.call == *last);
                    if launches.len() > 1 {
                        launches.pop_if(|last| !is_kept(last));
                    }
                    launches.push(call.index);
                }
                _ => {
                    for part in kernel.program.sources() {
                        this.sources.entry(part.made_by).and_modify(|it| _ = it.launched.insert(name.clone()));
                    }
                }
            }
        }
        Ok(this)
    }

    /// The program to build in place of a cached one, with words for where it comes from.
    pub fn fresh(
        &self,
        cached: &CachedKernel,
        given: &[Text],
        trace: &Trace,
        runner: &Runner,
    ) -> Option<(Program, String)> {
        let CachedKernel { kernel, process, .. } = cached;
        if let Code::Binaries(_, Some(original)) = &kernel.program.code {
            return Some((Program::clone(original), format!("the source that call {} gave", original.made_by)));
        }
        let built_like_binary = |code: Code| {
            let mut program = Program::clone(&kernel.program);
            program.code = code;
            program
        };
        let unit_of = |program: &Program| {
            let mut kernel = kernel.clone();
            kernel.program = program.clone().into();
            let (unit, _) = TranslationUnit::defining(trace, &kernel, &runner.settings, &runner.target.device)?;
            Some((unit.text, unit.options.to_bytes()))
        };
        let given = given.iter().map(|text| built_like_binary(Code::Source(vec![Blob::Inline(text.to_vec())])));
        let given = given.map(|program| (program, "the source from --sources".to_owned()));
        // Two kernels of one name that one process launches are meant to differ.
        let sources =
            self.sources.values().filter(|it| it.process != *process || !it.launched.contains(&kernel.info.name));
        let recorded = sources.filter_map(|SourceProgram { program, .. }| {
            let options = |program: &Program| Some(program.build.as_ref()?.options.trim_ascii().to_vec());
            let program = match (options(program), options(&kernel.program).unwrap_or_default()) {
                (None, _) => (built_like_binary(program.code.clone()), program.made_by),
                (Some(own), of_binary) if of_binary.is_empty() || of_binary == own => {
                    (program.clone(), program.made_by)
                }
                _ => return None,
            };
            Some((program.0, format!("the source that call {} gave", program.1)))
        });
        // A kernel's name is all that links a source to the binary, so there must be no second source to choose.
        let only = |candidates: Vec<(Program, String)>| {
            let mut defining = candidates.into_iter().filter_map(|it| Some((unit_of(&it.0)?, it)));
            let (unit, first) = defining.next()?;
            defining.all(|(other, _)| other == unit).then_some(first)
        };
        only(given.collect()).or_else(|| only(recorded.collect()))
    }
}

/// Looks into the cached kernels among those that were examined and have no cause yet. `given` holds sources from
/// outside the trace.
pub(in crate::explain) fn blame(
    trace: &Trace,
    runner: &Runner,
    given: &[Text],
    explanation: &mut Explanation,
) -> Result<(), Error> {
    let programs = Programs::of(trace, &explanation.calls)?;
    for (&(loaded_by, ref name), cached) in &programs.cached {
        let is_this = |kernel: &Option<String>| kernel.as_deref() == Some(&*name.lossy());
        let has_cause = explanation.causes.iter().any(|found| is_this(&found.kernel) || found.call == loaded_by);
        let Some(loading) = trace.call(loaded_by)? else { continue };
        if has_cause || !explanation.calls.iter().any(|it| is_this(&it.kernel)) {
            continue;
        }
        let is_full = trace.summary().origin.contents == Contents::Full;
        let launches: Vec<_> = cached.launches.iter().filter(|it| is_full || is_sample(trace, **it)).collect();
        let has_inputs = is_full || !launches.is_empty();
        let Some((fresh, origin)) = programs.fresh(cached, given, trace, runner).filter(|_| has_inputs) else {
            let note = Note::new(loaded_by, ExperimentRemark::BinaryWithoutSource);
            explanation.remarks.extend((!explanation.remarks.contains(&note)).then_some(note));
            continue;
        };
        let diagnosis = &mut Diagnosis::new(explanation, Suspect::from(&loading));
        for launch in launches {
            if let Some(change) = compare(trace, *launch, [&cached.kernel.program, &fresh], runner, diagnosis)? {
                let evidence = format!(
                    "kernel `{}` of this binary behaves otherwise than a fresh build of {origin}",
                    clreplay_model::readable_kernel_name(&name.to_string())
                );
                diagnosis.blame(Cause::StaleBinary, evidence).kernel = Some(name.lossy().into());
                diagnosis.blame(
                    Cause::StaleBinary,
                    format!("at call {launch}, on this device and from the same inputs, {change}"),
                );
                diagnosis.blame(
                    Cause::StaleBinary,
                    "so the binary is from another compiler, other options or another source",
                );
                break;
            }
        }
    }
    Ok(())
}

/// Whether a call loads or builds a binary that no build in the trace gave.
pub(in crate::explain) fn has_unknown_binary(call: &Call, state: &clreplay_format::State) -> bool {
    let is_unknown = |program: &Program| matches!(program.code, Code::Binaries(_, None));
    match call.function.action {
        Action::MakeProgram => is_unknown(&state.new_program(call)),
        Action::Build => call.handle(Kind::Program).and_then(|id| state.program(id)).is_some_and(|it| is_unknown(it)),
        _ => false,
    }
}

/// What changes in a launch when the fresh build replaces the binary, if each gives the same results twice.
fn compare(
    trace: &Trace,
    launch: CallIndex,
    [cached, fresh]: [&Program; 2],
    runner: &Runner,
    diagnosis: &mut Diagnosis,
) -> Result<Option<String>, Error> {
    let (mut binary, mut runner) = (cached.clone(), runner.clone());
    if let Code::Binaries(_, original) = &mut binary.code
        && original.take().is_some()
    {
        // The binary is known to come from the recorded source, so the user's edits would only make the two differ.
        (runner.settings.edits, runner.settings.build_options) = Default::default();
    }
    let trimmed = trim::trim(trace, &[launch].into())?;
    let mut sides = Vec::new();
    for program in [&binary, fresh] {
        match IsolatedLaunch::new(trace, &with_program(&trimmed, program, trace), &runner.settings)? {
            Ok(launch) => sides
                .push((Experiment::new(&launch, &runner, Placement::Guarded).run(&[RunInput::Recorded; 2])?, launch)),
            Err(why) => diagnosis.not_tried(EXPERIMENT, why),
        }
    }
    let Ok([(of_binary, _), (of_fresh, launch)]) = <[_; 2]>::try_from(sides) else { return Ok(None) };
    // Only the fresh build's source tells the types of the values, and so how far they may be rounded.
    let launch = launch.compared_on(&runner);
    let change = match (&of_binary[..], &of_fresh[..]) {
        (
            [RunResult::Finished(a, _), RunResult::Finished(b, _)],
            [RunResult::Finished(c, _), RunResult::Finished(d, _)],
        ) => {
            if !launch.agree(a, b) || !launch.agree(c, d) {
                diagnosis.not_tried(EXPERIMENT, Untried::NotRepeatable);
                return Ok(None);
            }
            launch.difference(a, c).map(|change| format!("building afresh changes {change}"))
        }
        ([RunResult::Failed(_, why), RunResult::Failed(..)], [RunResult::Finished(..), RunResult::Finished(..)]) => {
            Some(format!("the fresh build succeeds, but with the binary {why}"))
        }
        _ => {
            let why = of_binary.iter().chain(&of_fresh).find_map(RunResult::failure);
            why.into_iter().for_each(|why| diagnosis.not_tried(EXPERIMENT, why));
            return Ok(None);
        }
    };
    diagnosis.tried(EXPERIMENT);
    Ok(change)
}

/// The calls of one launch, with its kernel made from another program.
pub(in crate::explain) fn with_program(trimmed: &Trimmed, program: &Program, trace: &Trace) -> Trimmed {
    let (mut changed, at) = (trimmed.clone(), trimmed.chosen.last().copied().unwrap_or_default());
    let (launch, state) = (&trimmed.calls[at], isolated::state_after(&trimmed.calls[..at]));
    let id = state.kernel_of(launch).map(|kernel| kernel.program_id).unwrap_or_default();
    let context = state.object(id).map(|object| object.context).unwrap_or_default();
    let ids = trimmed.calls.iter().flat_map(Call::created).map(|(_, id)| id);
    let mut next_id = ObjectId(ids.fold(trace.summary().highest_id, ObjectId::max).0.wrapping_add(1));
    let calls = program.calls_to_build(id, context, &state, &mut next_id);

    let makes_program = |call: &Call| {
        let changes_program = call.is_build() || call.function.action == Action::Specialize;
        call.result() == Some(id) || (changes_program && call.handle(Kind::Program) == Some(id))
    };
    let first = changed.calls.iter().position(makes_program).unwrap_or(0);
    changed.calls.retain(|call| !makes_program(call));
    let Call { process, thread, .. } = *launch;
    changed.calls.splice(first..first, calls.into_iter().map(|call| Call { process, thread, ..call }));
    changed.chosen = vec![(at + changed.calls.len()).saturating_sub(trimmed.calls.len())];
    changed
}
