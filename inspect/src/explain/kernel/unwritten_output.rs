//! Finds out whether the app reads back bytes of a launch's output that nothing wrote.

use super::read_back::{self, ReadBack, place};
use super::skipped_values::Output;
use super::skipping_guard::{self, Skip};
use super::{earlier_launches, fill_patterns};
use crate::explain::explanation::Diagnosis;
use crate::explain::host::struct_layout;
use crate::explain::{Cause, Error};
use crate::isolated::{Area, Experiment, IsolatedLaunch, MemoryArg, RegionBytes, RunResult};
use clreplay_format::{Key, Ranges};
use clreplay_replay::Suspect;
use clreplay_replay::compare::Number;

pub(in crate::explain) fn blame(experiment: &Experiment, diagnosis: &mut Diagnosis) -> Result<(), Error> {
    let launch = experiment.launch;
    let is_list = |arg: &MemoryArg| arg.buffer_type.depends_on_order();
    for arg in launch.args.iter().filter(|arg| arg.is_compared && arg.index.is_some() && !is_list(arg)) {
        let Some(read) = read_back::find(launch, arg, element_size(launch, arg))? else { continue };
        // What the app reads is what the last launch left. Another kernel's is judged when that kernel is examined.
        let last = match read.last_launch {
            None => None,
            Some(call) => match IsolatedLaunch::at(launch.trace, call, &experiment.runner.settings)? {
                Ok(last) if last.kernel.info.name == launch.kernel.info.name => Some(last),
                _ => continue,
            },
        };
        let last = last.as_ref().unwrap_or(launch);
        let is_same = |it: &&MemoryArg| it.index == arg.index && place(last, it) == place(launch, arg);
        let Some(arg) = last.args.iter().find(is_same) else { continue };
        examine(&Experiment { launch: last, ..experiment.clone() }, arg, &read, diagnosis)?;
    }
    Ok(())
}

/// Runs the launch over fills, to tell a store of what was there from no store.
fn examine(experiment: &Experiment, arg: &MemoryArg, read: &ReadBack, diagnosis: &mut Diagnosis) -> Result<(), Error> {
    let (launch, size) = (experiment.launch, element_size(experiment.launch, arg));
    let mut filled = launch.clone();
    if !launch.regions[arg.region].unconfirmed.is_empty() {
        let Some(never_written) = earlier_launches::never_written(experiment, arg.region)? else { return Ok(()) };
        filled.regions[arg.region].unwritten.extend(never_written.iter());
    }
    let runs = Experiment { launch: &filled, ..experiment.clone() }.run(&fill_patterns::round(Area::Unwritten))?;
    let Some(runs) = runs.iter().map(RunResult::memory).collect::<Option<Vec<_>>>() else { return Ok(()) };
    let left =
        |arg: &MemoryArg| fill_patterns::pattern_bytes([0, 1, 2].map(|run| &runs[run][arg.region][arg.range.clone()]));
    let output = output(launch, arg.range.len() as u64 / size, size, &whole_elements(&left(arg), size));
    let read_elements = whole_elements(&read.bytes, size);
    let skipped: Ranges = output.skipped().iter().flat_map(|range| read_elements.within(range)).collect();
    let Some(first) = skipped.iter().next().map(|range| range.start) else { return Ok(()) };
    let mut others = launch.args.iter().filter(|other| other.is_compared && other.index != arg.index);
    if others.any(|other| left(other).is_empty() && output.is_indexed_by(&integers(other, runs[0]))) {
        return Ok(());
    }
    let (count, Suspect { call, function, .. }) = (skipped.size(), &read.call);
    let evidence = format!(
        "the kernel leaves {count} of the {} values of {} unwritten, from index {first}, and nothing else writes them\n\
         the app reads them back in call {call}, {function}, and gets whatever the memory held before",
        output.len, arg.label
    );
    let found = diagnosis.blame(Cause::UnwrittenOutput, evidence);
    // The work-item must be one of the launch that is blamed.
    let is_wanted = found.work_item.is_none() && found.call == launch.call.index;
    let skip = if is_wanted { skipping_guard::find(experiment, arg, size, &output, first)? } else { None };
    let Some(Skip { work_item, guard }) = skip else { return Ok(()) };
    found.work_item = Some(work_item);
    if let Some((line, sentence)) = guard {
        diagnosis.blame(Cause::UnwrittenOutput, sentence).place(Some(line));
    }
    Ok(())
}

fn element_size(launch: &IsolatedLaunch, arg: &MemoryArg) -> u64 {
    let object = launch.kernel.arguments().find(|it| Some(it.0) == arg.index).and_then(|it| it.1.object());
    let of_pixel = object.and_then(|id| launch.state.memory(id)?.image()?.pixel_size());
    of_pixel.unwrap_or(arg.buffer_type.element().size()).max(1)
}

/// The indexes of the elements that lie wholly within these bytes.
fn whole_elements(bytes: &Ranges, size: u64) -> Ranges {
    bytes.iter().map(|range| range.start.div_ceil(size)..range.end / size).collect()
}

fn output(launch: &IsolatedLaunch, len: u64, size: u64, unwritten: &Ranges) -> Output {
    let mut written = Ranges::from(0..len);
    unwritten.iter().for_each(|range| written.remove(range));
    let [range, local] = [Key::global_work_size, Key::local_work_size].map(|key| launch.call.get(key).numbers());
    let groups = range.iter().zip(local).map(|(all, each)| all.div_ceil(*each.max(&1))).reduce(u64::saturating_mul);
    let mut scalars = struct_layout::integer_arguments(launch);
    scalars.extend(scalars.clone().iter().filter(|bytes| bytes.is_multiple_of(size)).map(|bytes| bytes / size));
    Output { len, written, range: range.into(), groups, scalars }
}

/// An argument's values, if they are integers.
fn integers(arg: &MemoryArg, memory: &RegionBytes) -> Vec<i64> {
    let Some(scalar) = arg.buffer_type.element().uniform().filter(|scalar| !scalar.is_float()) else {
        return Vec::new();
    };
    memory[arg.region][arg.range.clone()]
        .chunks_exact(scalar.size())
        .map(|it| Number::real(scalar, it) as i64)
        .collect()
}
