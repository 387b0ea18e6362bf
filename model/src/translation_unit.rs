//! Joins a program's sources, includes and the user's edits into the one text that replay builds.

use crate::device_features::{self, version};
use clreplay_format::{Blob, Build, Call, Code, Damage, Device, Kernel, Kind, Program, State, Text, Trace};
use clreplay_source::{self as source, BuildOptions};
use opencl_sys as cl;
use serde::{Deserialize, Serialize};

/// A line of a kernel's source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceLine {
    /// The file, as the build log names it.
    pub file: String,
    /// The line's number, from 1.
    pub line: u32,
    /// The line itself.
    pub text: String,
}

/// The user's changes to every build. `()` makes none. The bounds let a `KernelCache` move between threads.
pub trait SourceEdits: Sync + std::panic::RefUnwindSafe {
    /// Each recorded text with the one to build instead, and the build options to add.
    fn source_edits(&self) -> (&[(Text, Text)], &[u8]);
}

impl SourceEdits for () {
    fn source_edits(&self) -> (&[(Text, Text)], &[u8]) {
        (&[], &[])
    }
}

/// A source with its includes and headers in place and the user's edits made. It needs no file.
#[derive(Clone, Debug)]
pub struct TranslationUnit {
    /// The text. `#line` directives keep the names and numbers of the original files.
    pub text: Vec<u8>,
    /// The recorded options with the user's added, less the include folders if nothing needs them.
    pub options: BuildOptions,
    /// Whether the text is just what the app gave.
    pub is_original: bool,
}

impl TranslationUnit {
    /// The unit for one build of a program; `None` unless it was made from source.
    pub fn new(
        trace: &Trace,
        program: &Program,
        build: &Build,
        edits: &dyn SourceEdits,
    ) -> Result<Option<Self>, Damage> {
        let Code::Source(strings) = &program.code else { return Ok(None) };
        let (joined, (edits, added_options)) = (|strings: &[Blob]| trace.read_joined(strings), edits.source_edits());
        let edited = |text: Vec<u8>| edits.iter().find(|edit| *edit.0 == text).map_or(text, |edit| edit.1.to_vec());
        let original = joined(strings)?;
        let text = edited(original.clone());
        let headers =
            build.headers.iter().map(|(_, strings)| joined(strings).map(edited)).collect::<Result<Vec<_>, _>>()?;
        let headers: Vec<_> =
            build.headers.iter().zip(&headers).map(|((name, _), text)| (&name[..], &text[..])).collect();
        let options = BuildOptions::parse(&[&build.options[..], b" ", added_options].concat());
        let mut damage = None;
        let mut read = |path: &[u8]| {
            let (_, file) = build.includes.files.iter().find(|file| *file.0 == *path)?;
            trace.read(file).map_err(|found| damage = Some(found)).ok().map(edited)
        };
        let working_directory = &build.includes.directory;
        let found = source::BuildInput { source: &text, options: &options, working_directory, headers: &headers }
            .includes(&mut read);
        let (text, options) = match found {
            Ok(found) if found.missing.is_empty() => (found.flattened, options.without_includes()),
            Ok(found) => (found.flattened, options),
            // What is past our limits may still be within the compiler's.
            Err(_) => (text, options),
        };
        damage.map_or_else(|| Ok(Some(Self { is_original: text == original, text, options })), Err)
    }

    /// The unit that a build or compile gives the compiler.
    pub fn of_call(trace: &Trace, call: &Call, state: &State, edits: &dyn SourceEdits) -> Result<Option<Self>, Damage> {
        let program = call.handle(Kind::Program).and_then(|id| state.program(id));
        program.zip(state.new_build(call)).map_or(Ok(None), |(program, build)| Self::new(trace, program, &build, edits))
    }

    /// The unit that defines a kernel, read as this device's compiler would read it.
    pub fn defining(
        trace: &Trace,
        kernel: &Kernel,
        edits: &dyn SourceEdits,
        device: &Device,
    ) -> Option<(Self, source::ParsedProgram)> {
        kernel.program.sources().into_iter().find_map(|program| {
            let unit = Self::new(trace, program, program.build.as_ref()?, edits).ok()??;
            let parsed = unit.read(device, "").ok()?;
            parsed.location(&kernel.info.name).is_some().then_some((unit, parsed))
        })
    }

    /// The program as this device's compiler would read it. `macros` are those that it defines beyond its extensions
    /// and features, each after a space.
    pub fn read(&self, device: &Device, macros: &str) -> Result<source::ParsedProgram, source::Error> {
        let extensions = device_features::macros(device, &self.options).join(" ") + macros;
        let (major, minor) = version(&device.info.text(cl::CL_DEVICE_VERSION));
        let compiler = source::DeviceFeatures {
            extensions: extensions.as_bytes(),
            version: u32::from(major) * 100 + u32::from(minor) * 10,
            images: device.info.number(cl::CL_DEVICE_IMAGE_SUPPORT) != Some(0),
            address_bits: device.info.number(cl::CL_DEVICE_ADDRESS_BITS).unwrap_or(64) as u32,
        };
        let build =
            source::BuildInput { source: &self.text, options: &self.options, working_directory: b"", headers: &[] };
        build.program(&compiler, &mut |_| None)
    }

    /// The line that a compiler calls line `line` of `file`. Each driver has its own name for the main source.
    pub fn line(&self, file: &str, line: u32) -> Option<SourceLine> {
        let text = String::from_utf8_lossy(&self.text);
        let (mut name, mut number, mut numbered) = (None, 0, Vec::new());
        for text in text.lines() {
            number += 1;
            if let Some((next, named)) = line_directive(text) {
                number = i64::from(next) - 1;
                name = named.or(name).filter(|name| *name != source::MAIN_FILE);
            } else if number == i64::from(line) {
                numbered.push((name, text));
            }
        }
        let last_part = |path: &str| path.rsplit(['/', '\\']).next().map(str::to_owned);
        let named = numbered.iter().find(|(name, _)| name.is_some_and(|name| last_part(name) == last_part(file)));
        let (name, text) = named.or(numbered.iter().find(|(name, _)| name.is_none()))?;
        let file = name.unwrap_or(source::MAIN_FILE).to_owned();
        Some(SourceLine { file, line, text: (*text).to_owned() })
    }

    /// The line of the first error in a build log.
    pub fn first_error(&self, log: &str) -> Option<SourceLine> {
        let mut places = log.lines().filter(|line| line.contains("error")).filter_map(|line| {
            let fields: Vec<_> = line.split(':').collect();
            let is_number = |field: &str| field.parse::<u32>().is_ok();
            // The file, line and column, as clang writes them. Intel's compiler gives the file a number for a name.
            let place = fields.windows(3).rfind(|place| is_number(place[1]) && is_number(place[2]))?;
            Some((place[0].trim(), place[1].parse().ok()?))
        });
        places.find_map(|(file, line)| self.line(file, line))
    }
}

fn line_directive(line: &str) -> Option<(u32, Option<&str>)> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("line")?;
    Some((rest.split_whitespace().next()?.parse().ok()?, rest.split('"').nth(1)))
}
