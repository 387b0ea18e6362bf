//! Answers with the sources of the program that a call concerns, and takes the user's edits of them.

use crate::edits::Edited;
use crate::index::kernel_label;
use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use anyhow::{Context, ensure};
use clreplay_format::{Action, Blob, Call, CallIndex, Code, Fact, Kind, Program, State, Text, Trace};
use clreplay_inspect::extract::CallState;
use clreplay_inspect::sources::Source;
use serde::Deserialize;
use serde_json::{Value, json};

/// The most bytes of one program's sources, and of a build log, that are sent to the page.
const MAX_BYTES: u64 = 16 << 20;

/// The program that a call creates, builds or names, or whose kernel it names, as the call leaves it.
pub fn program_of(call: &Call, state: &State) -> Option<Program> {
    let named = call.handle(Kind::Program).and_then(|id| state.program(id));
    let named = named.or(state.kernel_of(call).map(|kernel| &kernel.program)).map(|program| Program::clone(program));
    let creates = call.function.action == Action::MakeProgram || (call.is_build() && named.is_none());
    let mut program = if creates { state.new_program(call) } else { named? };
    program.build = state.new_build(call).or(program.build.take());
    Some(program)
}

/// The program at a call, with its distinct texts: first those of its parts, each followed by what it includes.
fn texts(trace: &Trace, call: u64) -> anyhow::Result<(Call, Program, Vec<Source>)> {
    let CallState { call, state, .. } = CallState::at(trace, CallIndex(call))?;
    let program =
        program_of(&call, &state).with_context(|| format!("call {} names no program or kernel", call.index))?;
    let mut files: Vec<(Option<&Text>, &[Blob])> = Vec::new();
    for part in program.sources() {
        let Code::Source(strings) = &part.code else { continue };
        files.push((None, strings));
        if let Some(build) = &part.build {
            files.extend(build.headers.iter().map(|(name, strings)| (Some(name), &strings[..])));
            files.extend(build.includes.files.iter().map(|(path, blob)| (Some(path), std::slice::from_ref(blob))));
        }
    }
    let size = files.iter().flat_map(|(_, strings)| *strings).map(Blob::len).fold(0, u64::saturating_add);
    ensure!(size <= MAX_BYTES, "this program has {size} bytes of source; `clreplay extract --sources` writes them out");
    let mut sources: Vec<Source> = Vec::new();
    for (name, strings) in files {
        let (text, included_as) = (Text(trace.read_joined(strings)?), name.into_iter().cloned().collect());
        let is_new = sources.iter().all(|source| source.text != text || source.included_as != included_as);
        sources.extend(is_new.then(|| Source { text, included_as, ..Source::default() }));
    }
    Ok((call, program, sources))
}

pub fn builds(viewer: &Viewer, _: &Request) -> Answer {
    let index = viewer.index.read();
    json(json!({"builds": index.builds.listed, "unlisted": index.builds.unlisted, "is_indexed": index.is_done}))
}

#[derive(Deserialize)]
struct Wanted {
    call: u64,
}

pub fn source(viewer: &Viewer, request: &Request) -> Answer {
    let (call, program, sources) = texts(viewer.trace, request.parameters::<Wanted>()?.call)?;
    let edits = viewer.edits.all();
    let files = sources.iter().map(|source| {
        let path = source.path();
        json!({
            "included_as": source.included_as.first().map(Text::lossy), "text": source.text.lossy(),
            "edited": edits.get(&path).map(|file| &file.text), "saved_as": path.file_name().map(|name| name.to_string_lossy()),
        })
    });
    let mut builds = Vec::from_iter(program.sources().into_iter().chain([&program]).filter_map(|it| it.build.as_ref()));
    builds.dedup_by_key(|build| build.call);
    let builds = builds.into_iter().map(|build| {
        let call = viewer.trace.call(build.call)?.context("the trace lacks a build")?;
        let logs = call.facts().filter_map(|fact| if let Fact::Built(built) = fact { Some(&built.log) } else { None });
        let logs = logs.map(|log| String::from_utf8_lossy(&log[..log.len().min(MAX_BYTES as usize)]));
        anyhow::Ok(json!({
            "call": build.call, "function": call.function.name, "options": build.options.lossy(),
            "status": crate::index::CallKind::of(&call).status_name(), "log": Vec::from_iter(logs).join("\n"),
        }))
    });
    json(json!({
        "kernel": call.kernel.as_ref().map(kernel_label),
        "is_launch": call.is_launch(),
        "made_from": match program.code {
            Code::Source(_) => "source",
            Code::Il(_) => "SPIR-V or another intermediate language",
            Code::Binaries(..) => "a binary",
            Code::BuiltIn(_) => "built-in kernels",
            Code::Linked(_) => "linked programs",
        },
        "files": Value::from_iter(files),
        "builds": builds.collect::<Result<Vec<_>, _>>()?,
        "commands": [viewer.commands.line("extract", &["--sources".into(), "src".into()])],
    }))
}

#[derive(Deserialize)]
struct Edit {
    call: u64,
    /// Its place among that call's files. The page never names a path.
    file: usize,
    #[serde(default)]
    title: String,
    /// `None` takes the edit back.
    text: Option<String>,
}

pub fn edit(viewer: &Viewer, request: &Request) -> Answer {
    let Edit { call, file, title, text } = request.json()?;
    let path = texts(viewer.trace, call)?.2.get(file).context("the program has no such file")?.path();
    viewer.edits.set(path, text.map(|text| Edited { title, text }));
    json(())
}
