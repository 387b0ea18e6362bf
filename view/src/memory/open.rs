//! Finds the array that an address names: its object, the type of its elements, and the two moments that are compared.

use super::array::{Array, MemoryArgument, Place, Shape};
use super::contents::Contents;
use super::element::{Element, MAX_SIZE};
use crate::index::Roles;
use crate::jobs::Recordings;
use crate::request::Cancellation;
use crate::viewer::Viewer;
use anyhow::{Context, bail, ensure};
use clreplay_compare::Difference;
use clreplay_format::{Access, Call, CallIndex, Key, Kind, ObjectId, Trace};
use clreplay_inspect::NoSuchCall;
use clreplay_inspect::describe::{Printable, object_named};
use clreplay_inspect::extract::{CallState, Side, TypedMemory, type_named};
use clreplay_model::changes;
use std::sync::Arc;

/// How many of an owner's first launches are looked at, for bytes that are still as they were new.
const MAX_FIRST_USES: usize = 16;

impl Array {
    pub fn open(viewer: &Viewer, place: &Place, cancellation: &Cancellation) -> anyhow::Result<Self> {
        let shown = CallIndex(place.at.unwrap_or(place.call));
        let last = shown.max(CallIndex(place.call));
        ensure!(last.0 < viewer.calls(), NoSuchCall(last, viewer.calls()));
        drop(viewer.index.covering(last, cancellation)?);
        let naming = CallState::at(viewer.trace, CallIndex(place.call))?;
        let (arg, mut memory) = find(&naming, place)?;
        if let Some(level) = place.level {
            memory = memory.level(level).with_context(|| format!("this is not an image with a level {level}"))?;
        }
        let object = memory.access.object;
        let nearest = arg.is_none().then(|| nearest_launch(viewer, &naming, &mut memory)).flatten();
        let (element, shape) = typed(
            &memory,
            place,
            arg.map(|arg| (&naming, arg)).or(nearest.as_ref().map(|(launch, arg)| (launch, *arg))),
        )?;

        let other = (shown != naming.call.index).then(|| CallState::at(viewer.trace, shown)).transpose()?;
        let at_call = other.as_ref().unwrap_or(&naming);
        let argument_there = arg.filter(|_| other.is_none()).or_else(|| argument_with(at_call, &memory.access));
        let recordings = place.job.map(|job| viewer.jobs.recordings(job, shown)).transpose()?;
        // A finding names only one of the arguments that share some bytes, and no object that is not an argument.
        let holds = |arg: u32| {
            at_call.argument_memory(arg).ok().flatten().is_some_and(|it| it.access.owner == memory.access.owner)
        };
        let is_about_it = |it: &&Difference| !it.is_printed() && it.arg.map_or(argument_there.is_none(), holds);
        let kind = if naming.state.memory(object).is_some_and(is_allocation) { Kind::Allocation } else { Kind::Mem };
        Ok(Self {
            name: Printable::object(kind, object).to_string(),
            argument: naming.arguments.iter().find(|(index, _)| Some(*index) == arg).cloned(),
            call: at_call.call.clone(),
            argument_there,
            may_write_there: argument_there
                .zip(at_call.state.kernel_of(&at_call.call))
                .is_some_and(|(arg, kernel)| kernel.may_write(arg)),
            arguments_there: memory_arguments(at_call),
            count: memory.access.layout.size() / element.size() as u64,
            sides: sides(viewer, at_call, memory.access, recordings.as_ref())?,
            bound: recordings.iter().flat_map(|it| &it.differences).find(is_about_it).map(|it| it.bound),
            memory,
            element,
            shape,
        })
    }
}

fn memory_arguments(launch: &CallState) -> Vec<MemoryArgument> {
    let described = launch.arguments.iter().filter_map(|(index, name)| {
        let is_changed = is_changed(&launch.call, &launch.argument_memory(*index).ok()??.access);
        Some(MemoryArgument { index: *index, name: name.clone(), is_changed })
    });
    described.collect()
}

fn is_allocation(memory: &clreplay_format::Memory) -> bool {
    matches!(memory.storage, clreplay_format::Storage::Allocation(_))
}

/// Whether a call's snapshots show that it changed the owner of some bytes.
fn is_changed(call: &Call, access: &Access) -> bool {
    changes::pairs(call, access.owner).any(|(before, after)| before.data != after.data)
}

/// The memory that a place names, with the argument that has it.
fn find(at_call: &CallState, place: &Place) -> anyhow::Result<(Option<u32>, TypedMemory)> {
    let of_argument = |arg: u32| {
        let memory = at_call.argument_memory(arg)?;
        anyhow::Ok((Some(arg), memory.with_context(|| format!("argument {arg} is no buffer, image or allocation"))?))
    };
    let of_object = |object: ObjectId| Ok((None, at_call.object_memory(object)?));
    let call = &at_call.call;
    let mut accesses = at_call.state.accesses(call);
    accesses.retain(|access| access.arg.is_none_or(|arg| of_argument(arg).is_ok()));
    let likeliest =
        accesses.iter().max_by_key(|access| (access.arg.is_some(), is_changed(call, access), access.writes));
    match (place.arg, &place.object, likeliest) {
        (Some(arg), ..) | (_, None, Some(&Access { arg: Some(arg), .. })) => of_argument(arg),
        (_, Some(name), _) => of_object(object_named(name).with_context(|| format!("`{name}` is no object's name"))?),
        (.., Some(access)) => of_object(access.object),
        _ => match call.result().filter(|created| at_call.object_memory(*created).is_ok()) {
            Some(created) => of_object(created),
            None => bail!("call {}, {}, uses no memory", call.index, call.function.name),
        },
    }
}

/// The launch's argument that is exactly these bytes, and that it may write if there is such a one.
fn argument_with(launch: &CallState, wanted: &Access) -> Option<u32> {
    let is_wanted = |arg: u32| {
        let memory = launch.argument_memory(arg).ok().flatten();
        memory.is_some_and(|it| (it.access.object, it.access.layout) == (wanted.object, wanted.layout))
    };
    let accesses = launch.state.accesses(&launch.call).into_iter().filter(|access| access.arg.is_some_and(is_wanted));
    accesses.max_by_key(|access| access.writes)?.arg
}

/// A buffer has no type of its own, so it takes that of the last launch that used it, or else of the next.
fn nearest_launch<'a>(
    viewer: &'a Viewer,
    at_call: &CallState,
    memory: &mut TypedMemory,
) -> Option<(CallState<'a>, u32)> {
    let index = viewer.index.read();
    let launches = || index.uses(memory.access.object, Roles::ARGUMENT);
    let launch = launches().rfind(|launch| *launch <= at_call.call.index).or_else(|| launches().next())?;
    drop(index);
    let launch = CallState::at(viewer.trace, launch).ok()?;
    let arg = argument_with(&launch, &memory.access)?;
    memory.element = launch.argument_memory(arg).ok()??.element;
    Some((launch, arg))
}

fn typed(
    memory: &TypedMemory,
    place: &Place,
    launch: Option<(&CallState, u32)>,
) -> anyhow::Result<(Element, Option<Shape>)> {
    let unknown = |name| format!("`{name}` is not a type of OpenCL C; try one such as uchar, int or float4");
    let chosen = place.type_name.as_ref().map(|name| type_named(name).with_context(|| unknown(name))).transpose()?;
    let (len, is_own) = (memory.access.layout.size(), chosen.is_none() && place.repeats.is_none());
    let layout = chosen.as_ref().unwrap_or(&memory.element);
    let needed = layout.size().saturating_mul(place.repeats.unwrap_or(1));
    ensure!(
        is_own || needed <= len.min(MAX_SIZE),
        "an element of {needed} bytes is too large: this has {len}, and the limit is {MAX_SIZE}"
    );
    let of_buffer = |repeats: u64| Element::of_buffer(layout, place.repeats.unwrap_or(repeats).max(1), len);
    if let Some(image) = memory.image {
        let element = Element::of_image(&image).filter(|_| is_own).unwrap_or_else(|| of_buffer(1));
        let [_, height, depth] = image.extent;
        let width = (len / height.saturating_mul(depth).max(1) / element.size() as u64).max(1);
        return Ok((element, Some(Shape { width, height: (depth > 1).then_some(height) })));
    }
    let single = Element::of_buffer(layout, 1, len);
    let count = len / single.size() as u64;
    let Some((launch, (width, repeats))) =
        launch.and_then(|(it, arg)| Some((it, it.guess_shape(arg, &single.layout, count)?)))
    else {
        return Ok((of_buffer(1), None));
    };
    let (element, rows) = (of_buffer(repeats), count / (width * repeats));
    let height = match *launch.call.get(Key::global_work_size).numbers() {
        [_, height, depth] if depth > 1 && height.checked_mul(depth) == Some(rows) => Some(height),
        _ => None,
    };
    let shape = Shape { width: (width * repeats / element.repeats).max(1), height };
    Ok((element, Some(shape)))
}

fn sides(
    viewer: &Viewer,
    at_call: &CallState,
    access: Access,
    recordings: Option<&Recordings>,
) -> anyhow::Result<[Contents; 2]> {
    let call = at_call.call.index;
    let index = viewer.index.read();
    let first_uses = index.uses(access.owner, Roles::FINDS_NEW).take_while(|first| *first <= call);
    let first_uses = Vec::from_iter(first_uses.take(MAX_FIRST_USES));
    drop(index);
    let own = |side| anyhow::Ok(Contents::new(viewer.trace, at_call, side, access, &first_uses)?);
    let of = |trace: &Arc<Trace>, at: CallIndex, side| {
        // A call that was cut out has all that it needs with it. Any other recording has the trace's numbers.
        let first_uses = if recordings.is_some_and(|it| it.is_rerun) { &[at] } else { &first_uses[..] };
        anyhow::Ok(Contents::new(trace, &CallState::at(trace, at)?, side, access, first_uses)?)
    };
    Ok(match recordings {
        None => [own(Side::Before)?, own(Side::After)?],
        Some(Recordings { is_rerun: false, actual: (trace, at), .. }) => {
            [of(trace, *at, Side::Before)?, of(trace, *at, Side::After)?]
        }
        Some(Recordings { expected, actual: (trace, at), .. }) => {
            let expected = expected.as_ref().map_or_else(|| own(Side::After), |(it, at)| of(it, *at, Side::After));
            [expected?, of(trace, *at, Side::After)?]
        }
    })
}
