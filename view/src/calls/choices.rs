//! Answers with what a filter can choose from.

use crate::index::{CallKind, kernel_label};
use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use serde_json::json;
use std::collections::BTreeSet;

/// The most values that are offered for each part of a filter.
const MAX_CHOICES: usize = 1000;

/// The functions, kernels, threads and statuses that the trace has.
pub fn choices(viewer: &Viewer, _: &Request) -> Answer {
    let index = viewer.index.read();
    let of = |name: fn(&CallKind) -> Option<String>| {
        let mut seen = BTreeSet::new();
        Vec::from_iter(index.kinds.iter().filter_map(name).filter(|it| seen.insert(it.clone())).take(MAX_CHOICES))
    };
    json(json!({
        "function": of(|kind| Some(kind.function.into())),
        "kernel": of(|kind| kind.kernel.as_ref().map(kernel_label)),
        "thread": of(|kind| Some(kind.thread_name())),
        "status": of(|kind| Some(kind.status_name())),
    }))
}
