//! Finds out whether the app reads back bytes of a launch's output that nothing wrote.

use super::explanation::Diagnosis;
use super::skipped_values::Output;
use super::{Cause, Error, earlier_launches, fill_patterns, struct_layout};
use crate::isolated::{Area, Experiment, IsolatedLaunch, MemoryArg, RegionBytes, RunResult};
use clreplay_format::{Access, Action, CallIndex, Damage, Key, ObjectId, Ranges};
use clreplay_model::{KernelCache, SeekIndex, changes};
use clreplay_replay::Suspect;
use clreplay_replay::compare::Number;
use std::ops::Range;

pub(super) fn blame(experiment: &Experiment, diagnosis: &mut Diagnosis) -> Result<(), Error> {
    let launch = experiment.launch;
    let is_list = |arg: &MemoryArg| arg.buffer_type.depends_on_order();
    for arg in launch.args.iter().filter(|arg| arg.is_compared && arg.index.is_some() && !is_list(arg)) {
        let Some(read) = read_back(launch, arg)? else { continue };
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
        if let Some((evidence, item)) = examine(&Experiment { launch: last, ..experiment.clone() }, arg, &read)? {
            let found = diagnosis.blame(Cause::UnwrittenOutput, evidence);
            found.work_item = found.work_item.or(item);
        }
    }
    Ok(())
}

/// An argument's owner, and its bytes there.
fn place(launch: &IsolatedLaunch, arg: &MemoryArg) -> (ObjectId, Range<u64>) {
    let region = &launch.regions[arg.region];
    (region.owner, region.range.start + arg.range.start as u64..region.range.start + arg.range.end as u64)
}

/// The parts of `ranges` within `from`, moved so that `from` begins at `to`.
fn moved(ranges: &Ranges, from: Range<u64>, to: u64) -> Ranges {
    ranges.within(from.clone()).map(|it| it.start - from.start + to..it.end - from.start + to).collect()
}

/// A read or map that gives the app bytes of an argument which may be unwritten.
struct ReadBack {
    call: Suspect,
    /// Those bytes, from the argument's start.
    bytes: Ranges,
    /// The last launch before it that may have written them, if that is a later one.
    last_launch: Option<CallIndex>,
}

/// Bytes of the argument that no command is known to have written, in its own object or in a copy.
struct Unchanged {
    owner: ObjectId,
    /// What to add, with wrap-around, to an offset in the owner to get the one in the argument.
    shift: u64,
    bytes: Ranges,
    last_launch: Option<CallIndex>,
}

impl Unchanged {
    fn within(&self, access: &Access) -> Ranges {
        let shared = (access.owner == self.owner).then(|| access.layout.unpack(&access.layout.pack(&self.bytes)));
        shared.unwrap_or_default()
    }
}

/// Follows what may be unwritten to the first command that gives it to the app. This needs no device.
fn read_back(launch: &IsolatedLaunch, arg: &MemoryArg) -> Result<Option<ReadBack>, Damage> {
    let (trace, region, (owner, span)) = (launch.trace, &launch.regions[arg.region], place(launch, arg));
    let undefined = region.unwritten.iter().chain(region.unconfirmed.iter()).collect();
    let bytes = moved(&undefined, arg.range.start as u64..arg.range.end as u64, span.start);
    if bytes.is_empty() {
        return Ok(None);
    }
    let mut followed = vec![Unchanged { owner, shift: span.start.wrapping_neg(), bytes, last_launch: None }];
    let (mut cursor, mut kernels) = (SeekIndex::open(trace).seek(launch.call.index)?, KernelCache::recorded(trace));
    while let Some(call) = cursor.next().transpose()?.filter(|_| !followed.is_empty()) {
        let state = cursor.state();
        let accesses = if call.function.enqueues && call.succeeded() { state.accesses(&call) } else { Vec::new() };
        let mut copies = Vec::new();
        for (it, access) in
            accesses.iter().flat_map(|access| (0..followed.len()).map(move |it| (it, access))).collect::<Vec<_>>()
        {
            let Some(it) = followed.get_mut(it).filter(|it| it.owner == access.owner) else { continue };
            match (call.function.action, &accesses[..]) {
                (Action::Launch, _) if kernels.argument(&call, access, state).1 => {
                    let changed = changes::changed(trace, &call, it.owner, 1, &it.bytes)?;
                    changed.iter().for_each(|range| it.bytes.remove(range));
                    it.last_launch = Some(call.index).filter(|index| *index != launch.call.index);
                }
                (Action::Launch, _) => {}
                (Action::Transfer(_) | Action::Unmap, _) if access.writes => {
                    it.within(access).iter().for_each(|range| it.bytes.remove(range));
                }
                (Action::Transfer(_), [from, to]) if from.layout.is_packed() && to.layout.is_packed() => {
                    let (source, start) = (from.layout.span(), to.layout.span().start);
                    let shift = it.shift.wrapping_add(source.start).wrapping_sub(start);
                    copies.push(Unchanged { owner: to.owner, shift, bytes: moved(&it.bytes, source, start), ..*it });
                }
                // An app that maps memory to write it may be about to fill it.
                (Action::Transfer(_), [_]) if call.download().is_some() && is_for_reading(&call) => {
                    let in_argument =
                        |range: Range<u64>| range.start.wrapping_add(it.shift)..range.end.wrapping_add(it.shift);
                    let bytes: Ranges = it.within(access).iter().map(in_argument).collect();
                    if !bytes.is_empty() {
                        return Ok(Some(ReadBack { call: Suspect::from(&*call), bytes, last_launch: it.last_launch }));
                    }
                }
                _ if access.writes => it.bytes = Ranges::default(),
                _ => {}
            }
        }
        followed.extend(copies);
        followed.retain(|it| !it.bytes.is_empty() && state.memory(it.owner).is_some());
    }
    Ok(None)
}

fn is_for_reading(call: &clreplay_format::Call) -> bool {
    !call.function.takes(Key::map_flags) || call.get(Key::map_flags).number() & opencl_sys::CL_MAP_READ != 0
}

/// Runs the launch over fills, to tell a store of what was there from no store. Gives the evidence and a work-item.
fn examine(
    experiment: &Experiment,
    arg: &MemoryArg,
    read: &ReadBack,
) -> Result<Option<(String, Option<[u64; 3]>)>, Error> {
    let (launch, size) = (experiment.launch, element_size(experiment.launch, arg));
    // An element of which the recording shows a change needs no experiment.
    if whole_elements(&read.bytes, size).is_empty() {
        return Ok(None);
    }
    let mut filled = launch.clone();
    if !launch.regions[arg.region].unconfirmed.is_empty() {
        let Some(never_written) = earlier_launches::never_written(experiment, arg.region)? else { return Ok(None) };
        filled.regions[arg.region].unwritten.extend(never_written.iter());
    }
    let runs = Experiment { launch: &filled, ..experiment.clone() }.run(&fill_patterns::round(Area::Unwritten))?;
    let Some(runs) = runs.iter().map(RunResult::memory).collect::<Option<Vec<_>>>() else { return Ok(None) };
    let left =
        |arg: &MemoryArg| fill_patterns::pattern_bytes([0, 1, 2].map(|run| &runs[run][arg.region][arg.range.clone()]));
    let output = output(launch, arg.range.len() as u64 / size, size, &whole_elements(&left(arg), size));
    let read_elements = whole_elements(&read.bytes, size);
    let skipped: Ranges = output.skipped().iter().flat_map(|range| read_elements.within(range)).collect();
    let Some(first) = skipped.iter().next().map(|range| range.start) else { return Ok(None) };
    let mut others = launch.args.iter().filter(|other| other.is_compared && other.index != arg.index);
    if others.any(|other| left(other).is_empty() && output.is_indexed_by(&integers(other, runs[0]))) {
        return Ok(None);
    }
    let (count, Suspect { call, function, .. }) = (skipped.size(), &read.call);
    let evidence = format!(
        "the kernel leaves {count} of the {} values of {} unwritten, from index {first}, and nothing else writes them\n\
         the app reads them back in call {call}, {function}, and gets whatever the memory held before",
        output.len, arg.label
    );
    Ok(Some((evidence, work_item(launch, &output, first))))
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

/// The work-item whose element this is, where the range has the shape of the array.
fn work_item(launch: &IsolatedLaunch, output: &Output, index: u64) -> Option<[u64; 3]> {
    let has_offset = launch.call.get(Key::global_work_offset).numbers().iter().any(|offset| *offset != 0);
    let size = |axis: usize| output.range.get(axis).copied().unwrap_or(1).max(1);
    let last_written = output.written.iter().last()?.end;
    let is_one_each = output.items() == output.len || (output.range.len() == 1 && output.items() >= last_written);
    let item = [index % size(0), index / size(0) % size(1), index / size(0) / size(1)];
    (is_one_each && !has_offset && index < output.items()).then_some(item)
}
