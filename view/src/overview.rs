//! Answers what a trace is, and how far it has been read.

use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use clreplay_format::{Contents, Trace};
use clreplay_inspect::check::{self, Remark};
use clreplay_inspect::describe;
use clreplay_model::{readable_kernel_name, recorded_device, samples};
use serde::Serialize;
use serde_json::json;
use std::collections::HashMap;

/// The most kernels, and the most kinds of finding or of note, that are listed.
const MAX_LISTED: usize = 500;

/// What `check` finds.
#[derive(Serialize)]
pub struct Checked {
    findings: Vec<Similar>,
    notes: Vec<Similar>,
}

/// The remarks of one rule on one function or kernel.
#[derive(Serialize)]
struct Similar {
    #[serde(flatten)]
    first: Remark,
    count: u64,
}

impl Checked {
    pub fn new(trace: &Trace) -> Self {
        let check::CheckReport { findings, notes } = check::check(trace);
        Self { findings: grouped(findings), notes: grouped(notes) }
    }
}

fn grouped(remarks: Vec<Remark>) -> Vec<Similar> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for remark in remarks {
        let place = *places.entry((remark.rule, remark.function, remark.kernel.clone())).or_insert(groups.len());
        groups.extend((place == groups.len()).then_some(Similar { first: remark, count: 0 }));
        groups[place].count += 1;
    }
    groups.truncate(MAX_LISTED);
    groups
}

pub fn status(viewer: &Viewer, _: &Request) -> Answer {
    let (summary, index) = (viewer.trace.summary(), viewer.index.read());
    let contents = match summary.origin.contents {
        Contents::Full => "full",
        Contents::Host if samples::is_sampled(viewer.trace) => "sampled",
        Contents::Host => "host",
    };
    json(json!({
        "file": viewer.path.file_name().map(|name| name.to_string_lossy()),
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
        "kernel_count": rows.len(),
        "check": viewer.checked.get(),
        "is_complete": viewer.trace.is_complete() && viewer.damage().is_none_or(|it| !it.loses_records()),
        "commands": [viewer.command("info", &["--verbose".into()]), viewer.command("check", &[])],
    }))
}
