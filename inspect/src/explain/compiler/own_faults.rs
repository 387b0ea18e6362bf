//! Before a compiler is blamed for results that differ, looks for faults of the kernel that would allow the difference.

use crate::explain::explanation::Diagnosis;
use crate::explain::kernel::unset_values;
use crate::explain::statements::{BlamedStatement, Fault, Search};
use crate::explain::{Cause, Error};
use crate::isolated::Experiment;
use clreplay_model::Reason;
use clreplay_model::reasons::ExperimentRemark;
use clreplay_source::{AccessPair, Hazards, SitePlace};

/// Adds the kernel's fault as a cause, or as a remark if it is only possible. Says whether there is one. `blamed` is
/// what the search has found.
pub(in crate::explain) fn excuse_compiler(
    search: &Search,
    blamed: Option<&BlamedStatement>,
    diagnosis: &mut Diagnosis,
) -> Result<bool, Error> {
    let is_compilers = blamed.is_none_or(|it| matches!(it.fault, Fault::Computed | Fault::Unseen));
    let Some(change) = search.difference(search.actual.results).filter(|_| is_compilers) else { return Ok(false) };
    let (launch, how) = (search.launch(), &search.expected.build.how);
    let differs = format!("the results {how} differ in {change}");
    if unset_values::blame(&search.expected.build.experiment, &change, &differs, diagnosis)? {
        return Ok(true);
    }

    let Hazards { punned, shared, .. } = hazards(&search.actual.build.experiment);
    // A part of an expression that differs while its operands agree has nothing to do with memory.
    let reads_memory = blamed.filter(|it| it.part.is_none());
    let is_at = |place: &SitePlace| reads_memory.is_some_and(|it| it.line == launch.source_line(place));
    let lines = |pair: &AccessPair| [pair.write.line, pair.other.line];
    if let Some(pair) = punned.iter().find(|pair| is_at(&pair.other)) {
        let [write, other] = lines(pair);
        let evidence = Reason::from(ExperimentRemark::TypePunning(differs, write, other)).sentence;
        diagnosis.blame(Cause::UndefinedBehaviour, evidence).place(Some(launch.source_line(&pair.other)));
        return Ok(true);
    }
    let is_unseen = |it: &BlamedStatement| it.fault == Fault::Unseen || !it.unseen_lines.is_empty();
    let remark = match (punned.first().map(lines), shared.as_ref().map(lines)) {
        (Some([write, other]), _) if blamed.is_none() || reads_memory.is_some_and(is_unseen) => {
            ExperimentRemark::TypePunning(differs, write, other)
        }
        _ if blamed.is_some() => return Ok(false),
        (_, Some([write, read])) => ExperimentRemark::PossibleGlobalRace(differs, write, read),
        _ if launch.leaves_group_size_open() => ExperimentRemark::OpenGroupSize(differs),
        _ => return Ok(false),
    };
    diagnosis.remark(remark);
    Ok(true)
}

fn hazards(experiment: &Experiment) -> Hazards {
    let launch = experiment.launch;
    let first_of_same_memory = |index: usize| {
        let own = launch.args.iter().find(|arg| arg.index == Some(index as u32));
        own.and_then(|own| launch.arg_in(own.region).index).map_or(index, |first| first as usize)
    };
    let program = launch.unit.as_ref().and_then(|unit| unit.read(&experiment.runner.target.device, "").ok());
    program.and_then(|it| it.hazards(&launch.kernel.info.name, first_of_same_memory).ok()).unwrap_or_default()
}
