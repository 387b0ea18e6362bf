//! `new-nan`: a launch makes a NaN or an infinity from finite inputs. Each is followed to where the app reads it.

use super::access::CheckedAccess;
use super::non_finite::{self, FloatArray, NonFinite, Scanner};
use super::{CheckReport, CheckedCall, Rule};
use clreplay_compare::BufferType;
use clreplay_format::{Access, Action, CallIndex, Contents, Kernel, ObjectId, Text};
use clreplay_model::samples::is_sample;
use clreplay_model::{KernelCache, argument_label, changes, parameter_name, recorded_device};
use clreplay_replay::Suspect;
use clreplay_source::{ParameterKind, Usage};
use rustc_hash::FxHashMap;
use std::ops::{ControlFlow, Range};

/// The build options with which a compiler may assume that there are no NaNs and infinities.
const FINITE_MATH: [&str; 2] = ["-cl-finite-math-only", "-cl-fast-relaxed-math"];

/// A launch that made non-finite values from finite ones.
pub(crate) struct NewNan {
    pub launch: Suspect,
    /// What it made, and where. It is safe to print.
    pub message: String,
    /// The one of [`FINITE_MATH`] that its program was built with.
    pub finite_math: Option<&'static str>,
    /// Whether they are infinities from `native_` or `half_` functions, whose range each device chooses.
    pub is_native_overflow: bool,
    /// The first read or map that gave the app one of those values, or a non-finite one that came of them.
    pub read_by: Option<Suspect>,
}

#[derive(Default)]
pub(crate) struct Nans {
    pub new: Vec<NewNan>,
    /// In a `host` trace: whether the app read a non-finite value from a kernel's output.
    pub are_read_back: bool,
}

/// The part of an owner in which launches have stored non-finite values.
#[derive(Clone)]
struct Stored {
    array: FloatArray,
    /// From the first of those to the last.
    span: Range<u64>,
    /// Their place in [`Nans::new`], unless they came from the app or from a constant.
    origin: Option<usize>,
}

/// The values of one kind that a launch has stored in one argument.
#[derive(Clone, Copy, Default)]
struct Tally {
    first: Option<NonFinite>,
    count: u64,
}

#[derive(Default)]
pub(super) struct NanTracker {
    pub found: Nans,
    scanner: Scanner,
    stored: FxHashMap<ObjectId, Stored>,
    /// For each build's kernel, whether its source has an infinity and whether it has a NaN as a constant.
    constants: FxHashMap<(Option<CallIndex>, Text), [bool; 2]>,
}

fn float_array(current: &CheckedCall, used: &CheckedAccess) -> Option<FloatArray> {
    let (index, span) = (used.access.arg?, used.access.layout.span());
    let image = current.state.memory(used.access.object)?.image();
    let (_, argument) = current.kernel?.arguments().find(|(at, _)| *at == index)?;
    let offset = argument.value.pointers().first().map_or(0, |pointer| pointer.offset);
    let of = BufferType::argument(current.types, index as usize, image.as_ref());
    FloatArray::new(of, span.start.saturating_add(offset)..span.end)
}

impl NanTracker {
    pub fn forget(&mut self, owner: ObjectId) {
        self.stored.remove(&owner);
    }

    pub fn check(&mut self, current: &CheckedCall, kernels: &KernelCache, report: &mut CheckReport) {
        match (current.call.function.action, current.accesses) {
            (Action::Launch, _)
                if current.types.is_some_and(|it| it.behaviour.as_ref().is_some_and(|it| it.floats)) =>
            {
                let outputs = current.accesses.iter().filter(|used| used.usage.may_write());
                let outputs: Vec<_> = outputs.filter_map(|used| Some((used, float_array(current, used)?))).collect();
                self.launch(current, kernels, outputs, report);
            }
            _ if self.stored.is_empty() => {}
            (Action::Transfer(_), [from, to]) => self.copy(&from.access, &to.access),
            (Action::Transfer(_), [from]) => self.read(current, &from.access),
            _ => {}
        }
    }

    fn launch(
        &mut self,
        current: &CheckedCall,
        kernels: &KernelCache,
        outputs: Vec<(&CheckedAccess, FloatArray)>,
        report: &mut CheckReport,
    ) {
        if current.trace.summary().origin.contents == Contents::Host && !is_sample(current.call) {
            let possible = |array: FloatArray| Stored { span: array.bytes.clone(), array, origin: None };
            return self.stored.extend(outputs.into_iter().map(|(used, array)| (used.access.owner, possible(array))));
        }
        // The inputs are judged as the launch found them, so nothing is noted until all outputs have been seen.
        let (mut inherited, mut made, mut stores) = (None, None, Vec::new());
        for (used, array) in outputs {
            let Some((span, tallies)) = self.stored_by(current, used, &array) else { continue };
            let origin = match *inherited.get_or_insert_with(|| self.non_finite_input(current)) {
                Some(origin) => origin,
                None => {
                    let is_constant = self.constants(current, kernels);
                    let computed = [1, 0].into_iter().find(|kind| tallies[*kind].count > 0 && !is_constant[*kind]);
                    let computed = computed.filter(|_| usage(current, used).is_some_and(|usage| usage.rounded));
                    computed
                        .map(|kind| *made.get_or_insert_with(|| self.add(current, used, &array, tallies[kind], report)))
                }
            };
            stores.push((used, Stored { array, span, origin }));
        }
        for (used, mut stored) in stores {
            let earlier = self.stored.get(&used.access.owner).cloned();
            if let Some(earlier) = earlier.filter(|earlier| self.is_still_held(current, used, earlier)) {
                stored.span = stored.span.start.min(earlier.span.start)..stored.span.end.max(earlier.span.end);
                stored.origin = earlier.origin.or(stored.origin);
            }
            self.stored.insert(used.access.owner, stored);
        }
    }

    /// The span of the non-finite values that the launch stored in an argument, with its infinities and its NaNs.
    fn stored_by(
        &mut self,
        current: &CheckedCall,
        used: &CheckedAccess,
        array: &FloatArray,
    ) -> Option<(Range<u64>, [Tally; 2])> {
        let (mut span, mut tallies) = (None::<Range<u64>>, [Tally::default(); 2]);
        for (before, after) in changes::pairs(current.call, used.access.owner).filter(|_| !current.call.is_overlapped())
        {
            _ = self.scanner.scan(current.trace, array, (&after.data, after.offset), Some(&before.data), |found| {
                let (tally, end) = (&mut tallies[usize::from(found.value.is_nan())], found.offset.saturating_add(1));
                *tally = Tally { first: tally.first.or(Some(found)), count: tally.count + 1 };
                span = Some(span.clone().map_or(found.offset..end, |it| it.start.min(found.offset)..it.end.max(end)));
                ControlFlow::Continue(())
            });
        }
        Some((span?, tallies))
    }

    /// Whether the launch found one of the values that earlier launches stored.
    fn is_still_held(&mut self, current: &CheckedCall, used: &CheckedAccess, stored: &Stored) -> bool {
        let Some(before) = changes::covering(current.call, &used.access, true) else { return false };
        let span = used.access.layout.span();
        let counts = |found: NonFinite| stored.span.contains(&found.offset) && span.contains(&found.offset);
        self.scanner.find(current.trace, &stored.array, (&before.data, before.offset), counts).is_some()
    }

    /// `None` if all that the launch can read is finite, and otherwise the origin of what is not.
    fn non_finite_input(&mut self, current: &CheckedCall) -> Option<Option<usize>> {
        let mut found = has_non_finite_argument(current).then_some(None);
        for used in current.accesses.iter().filter(|used| used.usage.may_read()) {
            let stored = self.stored.get(&used.access.owner).cloned();
            if let Some(stored) = stored.filter(|stored| self.is_still_held(current, used, stored)) {
                found = Some(found.flatten().or(stored.origin));
            } else if found.is_none() && self.holds_from_app(current, used) {
                found = Some(None);
            }
        }
        found
    }

    /// Whether an argument holds a non-finite value in bytes that a transfer has written.
    fn holds_from_app(&mut self, current: &CheckedCall, used: &CheckedAccess) -> bool {
        let (array, before) = (float_array(current, used), changes::covering(current.call, &used.access, true));
        let (Some(array), Some(before), Some(owner)) = (array, before, current.state.memory(used.access.owner)) else {
            return false;
        };
        let is_written = |found: NonFinite| !owner.unconfirmed.overlaps(found.offset..found.offset.saturating_add(1));
        self.scanner.find(current.trace, &array, (&before.data, before.offset), is_written).is_some()
    }

    fn constants(&mut self, current: &CheckedCall, kernels: &KernelCache) -> [bool; 2] {
        let Some(kernel) = current.kernel else { return [true; 2] };
        let key = (kernel.program.build.as_ref().map(|build| build.call), kernel.info.name.clone());
        *self.constants.entry(key).or_insert_with(|| {
            let device = recorded_device(current.trace.summary()).cloned().unwrap_or_default();
            let program = kernels.unit(kernel).and_then(|unit| unit.read(&device, "").ok());
            program.map_or([true; 2], |program| program.non_finite_constants(&kernel.info.name).into())
        })
    }

    /// Notes a new NaN, and gives its place among them.
    fn add(
        &mut self,
        current: &CheckedCall,
        used: &CheckedAccess,
        array: &FloatArray,
        tally: Tally,
        report: &mut CheckReport,
    ) -> usize {
        let message = describe(current, used, array, tally).unwrap_or_default();
        report.add(false, Rule::NewNan, current.call, message.clone(), None);
        let (launch, finite_math) = (Suspect::from(&**current.call), current.kernel.and_then(finite_math));
        let is_infinite = tally.first.is_some_and(|first| first.value.is_infinite());
        let is_native_overflow = is_infinite && usage(current, used).is_some_and(|usage| usage.approximate);
        self.found.new.push(NewNan { launch, message, finite_math, is_native_overflow, read_by: None });
        self.found.new.len() - 1
    }

    fn copy(&mut self, from: &Access, to: &Access) {
        let (source, target) = (from.layout.span(), to.layout.span());
        let Some(stored) =
            self.stored.get(&from.owner).filter(|it| it.span.start < source.end && source.start < it.span.end)
        else {
            return;
        };
        // The target's elements begin where the first whole element of the source lands.
        let size = stored.array.of.element().size();
        let skipped = (size - source.start.saturating_sub(stored.array.bytes.start) % size) % size;
        let mut copied = Stored { span: target.clone(), ..stored.clone() };
        copied.array.bytes = target.start.saturating_add(skipped)..target.end;
        self.stored.insert(to.owner, copied);
    }

    fn read(&mut self, current: &CheckedCall, from: &Access) {
        let Some((data, stored)) = current.call.download().zip(self.stored.get(&from.owner)) else { return };
        let new = stored.origin.map(|origin| &mut self.found.new[origin]);
        let is_host = current.trace.summary().origin.contents == Contents::Host;
        if new.as_ref().map_or(!is_host || self.found.are_read_back, |new| new.read_by.is_some()) {
            return;
        }
        // Rows hold whole elements, so the packed rows can be typed as if they were consecutive.
        let start = from.layout.span().start;
        let counts = |found: NonFinite| stored.span.contains(&from.layout.locate(found.offset - start));
        let is_inside = |found: NonFinite| found.offset - start < from.layout.size() && counts(found);
        if self.scanner.find(current.trace, &stored.array, (data, start), is_inside).is_some() {
            self.found.are_read_back = is_host;
            new.into_iter().for_each(|new| new.read_by = Some(Suspect::from(&**current.call)));
        }
    }
}

fn usage<'a>(current: &CheckedCall<'a>, used: &CheckedAccess) -> Option<&'a Usage> {
    current.types?.behaviour.as_ref()?.parameters.get(used.access.arg? as usize)
}

fn has_non_finite_argument(current: &CheckedCall) -> bool {
    current.kernel.into_iter().flat_map(Kernel::arguments).any(|(index, argument)| {
        let parameter = current.signature.and_then(|signature| signature.parameters.get(index as usize));
        let layout = parameter.filter(|it| it.kind == ParameterKind::Value).and_then(|it| it.layout.as_ref());
        layout.is_some_and(|layout| non_finite::is_in_value(layout, argument.value.bytes()))
    })
}

fn finite_math(kernel: &Kernel) -> Option<&'static str> {
    let builds = kernel.program.sources().into_iter().filter_map(|part| part.build.as_ref());
    let options: Vec<_> = builds.map(|build| build.options.lossy().into_owned()).collect();
    FINITE_MATH.into_iter().find(|option| options.iter().flat_map(|it| it.split_whitespace()).any(|it| it == *option))
}

fn describe(current: &CheckedCall, used: &CheckedAccess, array: &FloatArray, tally: Tally) -> Option<String> {
    let (first, index, element) = (tally.first?, used.access.arg?, array.of.element());
    let label = argument_label(index, parameter_name(current.kernel?, index, current.types).as_ref());
    let within = first.offset - array.bytes.start;
    let place = format!("index {}{}", within / element.size(), Text::from(element.path_at(within)));
    let what = match (first.value.is_nan(), tally.count) {
        (true, 1) => format!("a NaN in {label}, at {place}"),
        (false, 1) => format!("an infinity in {label}, at {place}"),
        (true, count) => format!("{count} NaNs in {label}, from {place}"),
        (false, count) => format!("{count} infinities in {label}, from {place}"),
    };
    Some(format!("from finite inputs, this launch makes {what}"))
}
