//! Answers what an array is, without reading its values.

use super::array::{Array, ChosenShape, MemoryArgument, Place};
use crate::commands::flag;
use crate::index::kernel_label;
use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use clreplay_format::{Family, Text};
use serde_json::{Value, json};

pub fn describe(viewer: &Viewer, request: &Request) -> Answer {
    let (array, place): (_, Place) = (super::array(viewer, request)?, request.parameters()?);
    let (Array { memory, element, call, .. }, chosen) = (&*array, request.parameters::<ChosenShape>()?);
    let [width, height, depth] = chosen.of(&array);
    let channels = element.channels.iter().map(|channel| {
        json!({
            "name": channel.name, "type": channel.scalar.name(), "offset": channel.offset,
            "size": channel.scalar.size(), "own_range": channel.own_range(),
        })
    });
    let format = |order: u32, kind: u32| [order, kind].map(|it| Family::Constant.name_of(it.into())).join(", ");
    let arguments = array.arguments_there.iter().map(|MemoryArgument { index, name, is_changed }| {
        json!({"index": index, "name": name.as_ref().map(Text::lossy), "is_changed": is_changed})
    });
    json(json!({
        "object": array.name,
        "arg": array.argument.as_ref().map(|(index, _)| index),
        "name": array.argument.as_ref().and_then(|(_, name)| name.as_ref()).map(Text::lossy),
        "at": call.index,
        "function": call.function.name,
        "kernel": call.kernel.as_ref().filter(|_| call.is_launch()).map(kernel_label),
        "arg_there": array.argument_there,
        "may_write": array.may_write_there,
        "arguments": Value::from_iter(arguments),
        "bytes": memory.access.layout.size(),
        "skipped": memory.access.layout.span().start - memory.whole.layout.span().start,
        "row_pitch": memory.image.filter(|_| !memory.access.layout.is_packed()).map(|_| pitches(&array)),
        "image": memory.image.map(|image| format(image.channel_order, image.channel_type)),
        "levels": memory.levels.map_or(1, |levels| levels.count()),
        "type": element.layout.name(),
        "repeats": element.repeats,
        "size": element.size(),
        "channels": Value::from_iter(channels),
        "colour": element.colour,
        "count": array.count,
        "width": width, "height": height, "depth": depth,
        "has_shape": array.shape.is_some(),
        "lacks": array.sides.each_ref().map(|side| side.absence.is_none() && side.lacks_written()),
        "absence": array.sides.iter().find_map(|side| side.absence.as_ref()),
        "is_overlapped": call.is_overlapped(),
        "commands": commands(viewer, &array, &place),
    }))
}

/// For an image with gaps between its rows: the bytes in a row, and how far apart rows and slices begin.
fn pitches(array: &Array) -> Value {
    let (layout, [_, height, depth]) = (array.memory.access.layout, array.memory.image.map_or([1; 3], |it| it.extent));
    let row = layout.size() / (height * depth);
    let distance = |bytes: u64| layout.locate(bytes % layout.size()) - layout.span().start;
    json!({"bytes": row, "rows": height, "row": distance(row), "slice": distance(row * height)})
}

/// The commands that print the two sides.
fn commands(viewer: &Viewer, array: &Array, place: &Place) -> [String; 2] {
    let (object, layout) = (flag("--object", Some(&array.name)), &array.element.layout);
    // An object has a type only as an argument or as an image.
    let needs_type = place.type_name.is_some() || (array.argument_there.is_none() && array.memory.image.is_none());
    let has_name = clreplay_inspect::extract::type_named(layout.name()).is_some();
    let type_name = if has_name { Some(layout.name()) } else { layout.uniform().map(|scalar| scalar.name()) };
    let words = [
        flag("--call", Some(array.call.index)),
        array.argument_there.map_or(object, |arg| flag("--arg", Some(arg))),
        flag("--level", place.level),
        flag("--type", type_name.filter(|_| needs_type)),
    ];
    let after = words.concat();
    [[&after[..], &["--before".into()]].concat(), after].map(|words| viewer.commands.line("extract", &words))
}
