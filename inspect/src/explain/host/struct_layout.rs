//! Finds out whether the host lays a struct out otherwise than the kernel.
//!
//! A trace does not hold the host's declaration. It counts when a layout that hosts commonly have accounts for the exact
//! number of bytes that the app provides, and the bytes themselves do not speak for the kernel's layout.

use super::host_layouts::{Placement, alternatives};
use crate::explain::explanation::Diagnosis;
use crate::explain::kernel::read_back;
use crate::explain::{Cause, Error};
use crate::isolated::{Experiment, IsolatedLaunch, MemoryArg};
use clreplay_format::{Action, Call, Damage, Kernel, Key, Text, Trace};
use clreplay_model::{KernelCache, SeekIndex, WriteKind, argument_label, parameter_name};
use clreplay_replay::compare::{KernelTypes, Number};
use clreplay_source::{ParameterKind, TypeLayout, TypeShape};

/// How many bytes of an argument are looked at.
const SAMPLE: usize = 1 << 16;

/// By how much the share of bytes that repeat at one stride must exceed that at another, to tell the two apart.
const MARGIN: f64 = 0.05;

/// How many fields are listed.
const MAX_FIELDS: usize = 12;

pub(in crate::explain) fn blame(experiment: &Experiment, diagnosis: &mut Diagnosis) -> Result<(), Error> {
    let launch = experiment.launch;
    let Some(types) = launch.types.as_deref() else { return Ok(()) };
    for (index, argument) in launch.kernel.arguments() {
        let evidence = by_value(&launch.kernel, types, index, argument.size);
        evidence.into_iter().for_each(|evidence| _ = diagnosis.blame(Cause::StructLayout, evidence));
    }
    for arg in &launch.args {
        let evidence = in_memory(launch, arg, diagnosis.has(Cause::OutOfBounds))?;
        evidence.into_iter().for_each(|evidence| _ = diagnosis.blame(Cause::StructLayout, evidence));
    }
    Ok(())
}

/// The evidence that a call sets a struct of the wrong size, if it does.
pub(in crate::explain) fn of_set_arg(trace: &Trace, kernel: &Kernel, call: &Call) -> Option<String> {
    let types = KernelCache::recorded(trace).of(kernel)?;
    by_value(kernel, &types, call.get(Key::arg_index).number() as u32, call.get(Key::arg_size).number())
}

fn by_value(kernel: &Kernel, types: &KernelTypes, index: u32, size: u64) -> Option<String> {
    let parameter = types.signature.parameters.get(index as usize).filter(|it| it.kind == ParameterKind::Value)?;
    let layout = parameter.layout.as_deref().filter(|layout| layout.size() != size && size > 0)?;
    let own = Placement::of_kernel(layout)?;
    let host = alternatives(layout, &own).into_iter().find(|host| host.size == size);
    // Padding at the end is all that the host has left out, and the kernel never reads that.
    let is_harmless =
        host.as_ref().is_some_and(|host| host.has_offsets_of(&own)) && kernel.arguments().any(|it| it.0 == index);
    let label = argument_label(index, parameter_name(kernel, index, Some(types)).as_ref());
    let is_mistaken = host.is_some() || matches!(layout.shape(), TypeShape::Struct(_));
    let sizes =
        format!("`{}` takes {} bytes in the kernel, but the host passes {size} for {label}", layout.name(), own.size);
    (is_mistaken && !is_harmless).then(|| sizes + &fields(layout, host.as_ref()))
}

fn in_memory(launch: &IsolatedLaunch, arg: &MemoryArg, overruns: bool) -> Result<Option<String>, Damage> {
    let layout = arg.buffer_type.element();
    let Some(own) = Placement::of_kernel(layout) else { return Ok(None) };
    let (hosts, usage) =
        (alternatives(layout, &own), || launch.types.as_ref()?.behaviour.as_ref()?.parameters.get(arg.index? as usize));
    if hosts.is_empty() || usage().is_none_or(|usage| !usage.read && !usage.written) {
        return Ok(None);
    }
    let region = &launch.regions[arg.region];
    let span = arg.range.start as u64..arg.range.end as u64;
    // Only what the host wrote shows the host's layout.
    let writers = SeekIndex::open(launch.trace).writers(launch.call.index, |owner| owner == region.owner)?;
    let writers = writers.into_values().next().unwrap_or_default();
    let unwritten = region.unwritten.within(span.clone()).chain(region.unconfirmed.within(span.clone()));
    let written = unwritten.map(|range| range.start).min().unwrap_or(span.end) - span.start;
    if written > 0 && writers.last().is_some_and(|last| last.kind == WriteKind::Launch) {
        return Ok(None);
    }
    let data = &launch.before[arg.region][arg.range.start..][..written as usize];
    let upload = writers.last().map(|last| launch.trace.call(last.call)).transpose()?.flatten();
    let transferred = upload.and_then(|call| Some(call.upload()?.len())).into_iter().chain(next_download(launch, arg)?);
    let sizes: Vec<u64> = transferred.chain([written, span.end - span.start]).collect();
    let search = Search { own: &own, counts: counts(launch, arg), data, whole: span.end - span.start, overruns };
    let found = sizes.iter().find_map(|size| hosts.iter().find_map(|host| Some((host, search.count(host, *size)?))));
    let found = found.or_else(|| hosts.iter().find_map(|host| Some((host, search.count_before_zeros(host)?))));
    Ok(found.map(|(host, count)| {
        let (name, label, bytes) = (layout.name(), &arg.label, count * host.size);
        let sizes = match host.size == own.size {
            true => format!("`{name}` takes {} bytes on both sides, but the host's data in {label} lies in the kernel's padding", own.size),
            false => format!(
                "`{name}` takes {} bytes in the kernel, but {} on the host, which has {bytes} bytes for {count} of them in {label}",
                own.size, host.size
            ),
        };
        sizes + &fields(layout, Some(host))
    }))
}

/// The size of the next read of an argument's memory.
fn next_download(launch: &IsolatedLaunch, arg: &MemoryArg) -> Result<Option<u64>, Damage> {
    let (mut cursor, owner) =
        (SeekIndex::open(launch.trace).seek(launch.call.index)?, launch.regions[arg.region].owner);
    for _ in (0..read_back::MAX_CALLS).take_while(|_| arg.is_compared) {
        let Some(call) = cursor.next().transpose()?.filter(|_| cursor.state().memory(owner).is_some()) else { break };
        let is_read = matches!(call.function.action, Action::Transfer(_)) && call.download().is_some();
        if is_read && cursor.state().accesses(&call).iter().any(|access| access.owner == owner) {
            return Ok(call.download().map(|data| data.len()));
        }
    }
    Ok(None)
}

/// The numbers that may say how many elements an argument has: the range, the scalars and the other arrays' lengths.
fn counts(launch: &IsolatedLaunch, arg: &MemoryArg) -> Vec<u64> {
    let range = launch.call.get(Key::global_work_size).numbers();
    let items = range.iter().fold(1u64, |product, size| product.saturating_mul(*size));
    let others = launch.args.iter().filter(|other| other.index != arg.index);
    let lengths = others.map(|other| other.range.len() as u64 / other.buffer_type.element().size());
    range.iter().copied().chain([items, 1]).chain(integer_arguments(launch)).chain(lengths).collect()
}

/// The values of a launch's scalar arguments that are integers.
pub(in crate::explain) fn integer_arguments(launch: &IsolatedLaunch) -> Vec<u64> {
    let values = launch.kernel.arguments().filter_map(|(index, argument)| {
        let parameter = launch.types.as_ref()?.signature.parameters.get(index as usize)?;
        let layout = parameter.layout.as_ref().filter(|_| parameter.kind == ParameterKind::Value)?;
        let scalar = layout.uniform().filter(|scalar| !scalar.is_float())?;
        Some(argument.value.bytes().chunks_exact(scalar.size()).map(move |it| Number::real(scalar, it) as u64))
    });
    values.flatten().collect()
}

/// What is known of one argument.
struct Search<'a> {
    own: &'a Placement,
    counts: Vec<u64>,
    /// Its bytes, as far as the host has written them.
    data: &'a [u8],
    /// Its size.
    whole: u64,
    /// Whether the kernel is known to go out of bounds.
    overruns: bool,
}

impl Search<'_> {
    /// How many elements there are, if the evidence says that this many bytes are in the host's layout.
    fn count(&self, host: &Placement, size: u64) -> Option<u64> {
        let holds = |element: u64| size > 0 && size.is_multiple_of(element) && self.counts.contains(&(size / element));
        let (count, data) = (size / host.size, &self.data[..self.data.len().min(size as usize).min(SAMPLE)]);
        let fits_own = size.is_multiple_of(self.own.size);
        let is_shown = if !holds(host.size) || (count == 1 && (fits_own || host.has_offsets_of(self.own))) {
            false
        } else if host.size == self.own.size {
            self.is_shifted(host, data)
        } else if data.iter().all(|byte| *byte == 0) || count == 1 {
            // The size is all the evidence that there is.
            !fits_own || (host.size < self.own.size && !holds(self.own.size) && (self.overruns || size < self.whole))
        } else {
            let lead = repetition(data, host.size) - repetition(data, self.own.size);
            let may_fit = holds(self.own.size) || (fits_own && size == self.whole && !self.overruns);
            lead > MARGIN || (lead > -MARGIN && !may_fit && (!fits_own || has_data_in(self.own.padding(), data)))
        };
        is_shown.then_some(count)
    }

    /// The same for a larger buffer that the host has cleared and filled in one piece.
    fn count_before_zeros(&self, host: &Placement) -> Option<u64> {
        let used = self.data.iter().rposition(|byte| *byte != 0)? as u64 + 1;
        let count = used.div_ceil(host.size);
        let fits_own = count == 1 || self.counts.contains(&used.div_ceil(self.own.size));
        let has_evidence = !fits_own && has_data_in(self.own.padding(), &self.data[..SAMPLE.min(used as usize)]);
        self.count(host, count * host.size).filter(|_| has_evidence)
    }

    /// Whether some scalar is always zero where the kernel has it and not where the host has it, in the kernel's padding.
    fn is_shifted(&self, host: &Placement, data: &[u8]) -> bool {
        let has_data =
            |scalar: &std::ops::Range<u64>| has_data_in((0..host.size).map(|at| scalar.contains(&at)).collect(), data);
        let is_moved = |(own, host): (_, _)| !has_data(own) && has_data(host);
        data.len() as u64 > host.size
            && has_data_in(self.own.padding(), data)
            && !has_data_in(host.padding(), data)
            && self.own.scalars.iter().zip(&host.scalars).any(is_moved)
    }
}

/// Whether most elements have a byte other than zero in these places.
fn has_data_in(places: Vec<bool>, data: &[u8]) -> bool {
    let has_data = |element: &&[u8]| element.iter().zip(&places).any(|(byte, counts)| *counts && *byte != 0);
    2 * data.chunks(places.len()).filter(has_data).count() > data.len() / places.len()
}

/// The share of bytes that equal the one a stride later. The same field of two elements has more in common than
/// different fields have: its exponent, its high bytes, its zeros.
fn repetition(data: &[u8], stride: u64) -> f64 {
    let later = data.get(stride as usize..).unwrap_or_default();
    data.iter().zip(later).filter(|(a, b)| a == b).count() as f64 / later.len().max(1) as f64
}

/// A line for each field, with its offsets. Each begins with a line break.
fn fields(layout: &TypeLayout, host: Option<&Placement>) -> String {
    let TypeShape::Struct(fields) = layout.shape() else {
        return "\na vector of three takes the room of four; use vload3 and vstore3 for packed values".into();
    };
    let lines = fields.iter().enumerate().take(MAX_FIELDS).map(|(at, field)| {
        let on_host = host.and_then(|host| host.fields.get(at)).map(|at| format!(", and presumably {at} on the host"));
        let (type_name, name) = (field.layout.name(), Text::from(&*field.name));
        format!("\n  {type_name} {name}: at offset {} in the kernel{}", field.offset, on_host.unwrap_or_default())
    });
    lines.collect()
}
