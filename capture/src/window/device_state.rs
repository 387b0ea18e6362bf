//! Finds what launches before a window may have left where no call can read it.

use clreplay_format::{Blob, Code, ObjectId, Program};
use clreplay_model::Checkpoint;
use clreplay_source::{BuildInput, BuildOptions, ParsedProgram};

/// What a trace that begins with these objects lacks.
pub fn lost(checkpoint: &Checkpoint, objects: &[ObjectId]) -> impl Iterator<Item = &'static str> + use<> {
    let has_packets = objects.iter().any(|id| checkpoint.used_pipes.contains(id));
    let programs = objects.iter().filter_map(|id| checkpoint.state.program(*id));
    let mut launched = programs.filter(|program| checkpoint.used_programs.contains(&program.made_by));
    let has_variables =
        launched.any(|program| program.sources().into_iter().any(|it| uses_variables(it) == Some(true)));
    let lost = [
        has_packets.then_some("the packets that earlier launches wrote to a pipe"),
        has_variables.then_some("the values that earlier launches wrote to program-scope variables"),
    ];
    lost.into_iter().flatten()
}

fn joined<'a>(blobs: impl IntoIterator<Item = &'a Blob>) -> Vec<u8> {
    blobs.into_iter().flat_map(|blob| if let Blob::Inline(bytes) = blob { &bytes[..] } else { &[] }).copied().collect()
}

/// Whether any kernel of a program that was made from source uses program-scope variables.
fn uses_variables(program: &Program) -> Option<bool> {
    let (Code::Source(strings), Some(build)) = (&program.code, &program.build) else { return None };
    let options = Some(BuildOptions::parse(&build.options)).filter(BuildOptions::allows_program_variables)?;
    let headers: Vec<_> = build.headers.iter().map(|(name, strings)| (name, joined(strings))).collect();
    let headers: Vec<_> = headers.iter().map(|(name, text)| (&name[..], &text[..])).collect();
    let (source, working_directory) = (&joined(strings), &build.includes.directory);
    let mut read =
        |path: &[u8]| build.includes.files.iter().find(|file| *file.0 == *path).map(|file| joined([&file.1]));
    let text =
        BuildInput { source, options: &options, working_directory, headers: &headers }.includes(&mut read).ok()?;
    let parsed = ParsedProgram::parse(&text.flattened, &options.without_includes()).ok()?;
    Some(parsed.kernels().into_iter().any(|kernel| parsed.behaviour(kernel).is_some_and(|it| it.program_variables)))
}
