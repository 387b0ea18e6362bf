//! Answers with all that is known of one call.

use crate::index::{CallKind, Roles, kernel_label};
use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use anyhow::Context;
use clreplay_format::{Call, CallIndex, Fact, Kind, ObjectId, State, Storage, Text};
use clreplay_inspect::NoSuchCall;
use clreplay_inspect::describe::{self, Printable};
use clreplay_inspect::extract::CallState;
use clreplay_model::KernelCache;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// The most objects and facts that are listed for a call, and the most bytes of each text.
const MAX_LISTED: usize = 200;
const MAX_TEXT: usize = 64 << 10;

#[derive(Deserialize)]
struct Wanted {
    call: u64,
}

pub fn detail(viewer: &Viewer, request: &Request) -> Answer {
    let index = CallIndex(request.parameters::<Wanted>()?.call);
    let call = viewer.trace.call(index)?.filter(|_| index.0 < viewer.calls());
    let call = call.context(NoSuchCall(index, viewer.calls()))?;
    let device_time = viewer.index.covering(index, &request.cancellation)?.tracks.device_times.get(index);
    // A call that never ran, and one just before damage, may have no state.
    let at_call = CallState::at(viewer.trace, index).ok();
    let state = at_call.as_ref().map(|at_call| &at_call.state);
    let (kind, description) = (CallKind::of(&call), viewer.describe(&call));
    let arguments = description.args.iter().map(|(name, value)| json!({"name": name, "value": value.to_string()}));
    let limitations = viewer.trace.summary().limitations.iter().filter(|it| it.call == Some(index));
    json(json!({
        "call": index,
        "function": kind.function,
        "kernel": kind.kernel.as_ref().map(kernel_label),
        "thread": kind.thread_name(),
        "status": kind.status_name(),
        "failed_later": call.succeeded() && call.failure().is_some(),
        "has_error": kind.has_error,
        "result": describe::result(&call).map(|result| result.to_string()),
        "entered": call.time.map(|time| time.0),
        "returned": call.outcome.as_ref().and_then(|outcome| outcome.time).map(|time| time.0),
        "completed": call.completion().map(|time| time.0),
        "device_nanoseconds": device_time.map(|time| time.end - time.start),
        "parameter": description.parameter.as_ref().map(Text::lossy),
        "arguments": Value::from_iter(arguments),
        "kernel_arguments": at_call.as_ref().map(|at_call| kernel_arguments(viewer, at_call)).unwrap_or_default(),
        "objects": objects(viewer, &call, state),
        "has_memory": state.is_some_and(|state| !state.accesses(&call).is_empty()),
        "has_source": state.is_some_and(|state| crate::sources::program_of(&call, state).is_some()),
        "texts": Value::from_iter(call.facts().filter_map(text).take(MAX_LISTED)),
        "facts": Value::from_iter(call.facts().filter(|it| text(it).is_none()).take(MAX_LISTED).map(fact_line)),
        "limitations": Value::from_iter(limitations.map(|limitation| limitation.message.lossy())),
        "commands": [viewer.commands.line("dump", &["--calls".into(), index.to_string(), "--verbose".into()])],
    }))
}

fn kernel_arguments(viewer: &Viewer, at_call: &CallState) -> Vec<Value> {
    let Some(kernel) = at_call.state.kernel_of(&at_call.call).filter(|_| at_call.call.is_launch()) else {
        return Vec::new();
    };
    let Printable::Fields(values) = describe::launch_arguments(kernel, &mut KernelCache::recorded(viewer.trace)) else {
        return Vec::new();
    };
    let described = kernel.arguments().zip(values).map(|((index, argument), (name, value))| {
        let memory = at_call.argument_memory(index).ok().flatten();
        json!({
            "index": index, "name": name, "value": value.to_string(), "set_by": argument.set_by,
            "type": memory.as_ref().map(|memory| memory.element.name()), "may_write": kernel.may_write(index),
        })
    });
    described.collect()
}

/// Those that it names or creates, and those whose bytes it reaches.
fn objects(viewer: &Viewer, call: &Call, state: Option<&State>) -> Vec<Value> {
    let mut kinds: BTreeMap<ObjectId, Option<Kind>> = call.uses().map(|(kind, id)| (id, kind)).collect();
    kinds.extend(call.created().map(|(kind, id)| (id, Some(kind))));
    let accesses = state.map(|state| state.accesses(call)).unwrap_or_default();
    accesses.iter().for_each(|access| _ = kinds.entry(access.object).or_default());
    let index = viewer.index.read();
    let described = kinds.into_iter().take(MAX_LISTED).filter_map(|(id, kind)| {
        let (object, is_new) = (state.and_then(|state| state.object(id)), call.created().any(|it| it.1 == id));
        let memory =
            state.and_then(|state| if is_new { state.new_memory(call, id) } else { state.memory(id).cloned() });
        // An object that has been released is no longer in the state.
        let made_by = object.map(|it| it.made_by).or(is_new.then_some(call.index));
        Some(json!({
            "name": Printable::object(object.map(|it| it.kind).or(kind)?, id).to_string(),
            "created_by": made_by.or_else(|| index.uses(id, Roles::CREATES).next()),
            "bytes": memory.filter(|it| it.storage != Storage::Pipe).map(|memory| memory.size()),
            "is_written": accesses.iter().any(|access| access.object == id && access.writes),
        }))
    });
    described.collect()
}

/// What a driver or a kernel said.
fn text(fact: &Fact) -> Option<Value> {
    let (title, text) = match fact {
        Fact::Built(built) if built.succeeded => ("Build log", &built.log),
        Fact::Built(built) => ("Log of the failed build", &built.log),
        Fact::Message(text) => ("Message from the driver", text),
        Fact::Printed(text) => ("Printed", text),
        _ => return None,
    };
    let shown = String::from_utf8_lossy(&text[..text.len().min(MAX_TEXT)]);
    Some(json!({"title": title, "text": shown.trim_end(), "is_cut": text.len() > MAX_TEXT}))
}

fn fact_line(fact: &Fact) -> String {
    let fields = describe::fact(fact).into_iter().enumerate();
    fields.map(|(at, (name, value))| if at == 0 { value.to_string() } else { format!(" {name}={value}") }).collect()
}
