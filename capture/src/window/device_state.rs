//! Finds what launches before a window may have left where no call can read it.

use clreplay_format::{Blob, Code, ObjectId, Program};
use clreplay_model::Checkpoint;
use clreplay_source::{BuildInput, BuildOptions, ParsedProgram};

/// What a trace that begins with these objects lacks.
pub fn lost(checkpoint: &Checkpoint, objects: &[ObjectId]) -> impl Iterator<Item = &'static str> + use<> {
    let has_packets = objects.iter().any(|id| checkpoint.used_pipes.contains(id));
    let programs = objects.iter().filter_map(|id| checkpoint.state.program(*id));
    let mut launched = programs.filter(|program| checkpoint.used_programs.contains(&program.made_by));
    let has_variables = launched.any(|program| may_use_variables(program));
    let lost = [
        has_packets.then_some("the packets that earlier launches wrote to a pipe"),
        has_variables.then_some("any values that earlier launches wrote to program-scope variables"),
    ];
    lost.into_iter().flatten()
}

fn joined<'a>(blobs: impl IntoIterator<Item = &'a Blob>) -> Vec<u8> {
    blobs.into_iter().flat_map(|blob| if let Blob::Inline(bytes) = blob { &bytes[..] } else { &[] }).copied().collect()
}

/// Without its source, only a program's options tell.
fn may_use_variables(program: &Program) -> bool {
    let allows =
        |it: &Program| it.build.as_ref().is_some_and(|it| BuildOptions::parse(&it.options).allows_program_variables());
    match &program.sources()[..] {
        [] => allows(program),
        sources => {
            sources.iter().any(|source| allows(source) && parsed(source).is_none_or(|it| it.has_program_variables()))
        }
    }
}

fn parsed(program: &Program) -> Option<ParsedProgram> {
    let (Code::Source(strings), Some(build)) = (&program.code, &program.build) else { return None };
    let options = BuildOptions::parse(&build.options);
    let headers: Vec<_> = build.headers.iter().map(|(name, strings)| (name, joined(strings))).collect();
    let headers: Vec<_> = headers.iter().map(|(name, text)| (&name[..], &text[..])).collect();
    let (source, working_directory) = (&joined(strings), &build.includes.directory);
    let mut read =
        |path: &[u8]| build.includes.files.iter().find(|file| *file.0 == *path).map(|file| joined([&file.1]));
    let text =
        BuildInput { source, options: &options, working_directory, headers: &headers }.includes(&mut read).ok()?;
    ParsedProgram::parse(&text.flattened, &options.without_includes()).ok()
}
