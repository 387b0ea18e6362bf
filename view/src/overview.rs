//! Answers what a trace is, and how far it has been read.

use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use clreplay_format::Contents;
use clreplay_inspect::describe;
use clreplay_model::{readable_kernel_name, recorded_device, samples};
use serde_json::json;

/// The most kernels that are listed.
const MAX_LISTED: usize = 500;

pub fn status(viewer: &Viewer, _: &Request) -> Answer {
    let (summary, index) = (viewer.trace.summary(), viewer.index.read());
    let contents = match summary.origin.contents {
        Contents::Full => "full",
        Contents::Host if samples::is_sampled(viewer.trace) => "sampled",
        Contents::Host => "host",
    };
    json(json!({
        "file": viewer.commands.path.file_name().map(|name| name.to_string_lossy()),
        "calls": viewer.calls(),
        "launches": viewer.launches(),
        "contents": contents,
        "device": recorded_device(summary).map(describe::device),
        "damage": viewer.damage().map(|it| json!({"message": it.to_string(), "loses_calls": it.loses_records()})),
        "indexed": index.calls(),
        "is_indexed": viewer.indexed.get().is_some(),
        "is_checked": viewer.checked.get().is_some(),
        "edited": viewer.edits.titles(),
        "sandbox_gap": clreplay_replay::sandbox_gaps(),
    }))
}

pub fn overview(viewer: &Viewer, _: &Request) -> Answer {
    let rows = viewer.index.read().kernels.rows();
    let kernels = rows.iter().take(MAX_LISTED).map(|row| {
        let mut fields = json!(row);
        fields["shown"] = readable_kernel_name(&row.name).into();
        fields
    });
    json(json!({
        "about": viewer.about,
        "kernels": Vec::from_iter(kernels),
        "has_device_times": viewer.trace.has_device_times(),
        "kernel_count": rows.len(),
        "check": viewer.checked.get(),
        "is_complete": viewer.trace.is_complete() && viewer.damage().is_none_or(|it| !it.loses_records()),
        "commands": [viewer.commands.line("info", &["--verbose".into()]), viewer.commands.line("check", &[])],
    }))
}
