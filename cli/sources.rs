//! `clreplay extract --sources`: writes a trace's sources and SPIR-V modules into a folder.

use crate::{message, output};
use clreplay_format::{Key, Text, Trace};
use clreplay_inspect::sources;
use serde_json::{Value, json};
use std::io::Write;
use std::path::Path;

pub fn write(out: &mut impl Write, trace: &Trace, folder: &Path, json: bool) -> anyhow::Result<()> {
    let (found, modules) = (sources::gather(trace)?, sources::modules(trace)?);
    for call in &found.without_source {
        if trace.call(*call)?.is_some_and(|call| call.function.takes(Key::il)) && !modules.is_empty() {
            continue;
        }
        message::warn(format_args!("the trace has no source for the program that call {call} created"));
    }
    anyhow::ensure!(!found.texts.is_empty() || !modules.is_empty(), "the trace holds no source");
    let mut listed = Vec::new();
    for source in found.texts.iter().chain(&modules) {
        let (path, kept) = source.write(folder)?;
        if kept {
            message::warn(format_args!("{} has been edited, so it is not overwritten", output::quoted(&path)));
        }
        if json {
            listed.push(json!({
                "file": path.to_string_lossy(),
                "call": source.call,
                "kernels": Value::from_iter(source.kernels.iter().map(Text::lossy)),
                "options": Value::from_iter(source.options.iter().map(Text::lossy)),
                "included_as": Value::from_iter(source.included_as.iter().map(Text::lossy)),
            }));
            continue;
        }
        writeln!(out, "{}", output::quoted(&path))?;
        let mut options = source.options.iter().filter(|options| !options.trim_ascii().is_empty());
        options.try_for_each(|options| writeln!(out, "  built with {options}"))?;
    }
    if json { output::json(out, &json!({"files": listed})) } else { Ok(()) }
}
