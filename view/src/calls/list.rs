//! Answers with some rows of the list of calls.

use super::filter::{ANY_ERROR, Filter};
use crate::cache::lock;
use crate::commands::flag;
use crate::index::{CallKind, kernel_label};
use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use clreplay_format::CallIndex;
use clreplay_inspect::run::CallLookup;
use serde::Deserialize;
use serde_json::{Value, json};

const MAX_ROWS: u64 = 500;

#[derive(Deserialize)]
struct Rows {
    #[serde(default)]
    first: u64,
    count: u64,
    /// A call whose row is wanted, or else that of the next call in the list.
    locate: Option<u64>,
}

pub fn list(viewer: &Viewer, request: &Request) -> Answer {
    let (filter, rows): (Filter, Rows) = (request.parameters()?, request.parameters()?);
    let within = |total: u64| rows.first.min(total)..rows.first.saturating_add(rows.count.min(MAX_ROWS)).min(total);
    let all = viewer.calls();
    let (calls, total, located, searched) = if filter == Filter::default() {
        (within(all).collect(), all, rows.locate, None)
    } else {
        let selection = viewer
            .selections
            .advanced(viewer.trace, &viewer.index, &filter, |call| viewer.describe(call).to_string())?;
        let selection = lock(&selection);
        let row_of = |wanted: u64| selection.calls.partition_point(|call| u64::from(*call) < wanted) as u64;
        let calls = Vec::from_iter(within(row_of(all)).map(|row| selection.calls[row as usize].into()));
        (calls, row_of(all), rows.locate.map(row_of), (!selection.is_done).then_some(selection.searched))
    };
    // Most kernels are made in the first calls, which take no time to index.
    drop(viewer.index.covering(CallIndex(0), &request.cancellation)?);
    let mut reader = CallLookup::new(viewer.trace);
    let described = calls.iter().map_while(|call| reader.call(CallIndex(*call)).ok()?).map(|call| {
        let kind = CallKind::of(&call);
        json!({
            "call": call.index,
            "thread": kind.thread_name(),
            "line": viewer.describe(&call).to_string(),
            "kernel": kind.kernel.as_ref().map(kernel_label),
            "error": kind.has_error.then(|| if kind.status == Some(0) { "message".into() } else { kind.status_name() }),
        })
    });
    json(json!({
        "rows": Value::from_iter(described), "total": total, "located": located, "searched": searched,
        "commands": [command(viewer, &filter, &calls)],
    }))
}

/// `dump` has no flag for most filters, so their lines are picked from its output.
fn command(viewer: &Viewer, filter: &Filter, calls: &[u64]) -> String {
    let mut words = flag("--kernel", filter.kernel.as_ref());
    if let (true, [first, .., last]) = (*filter == Filter::default(), calls) {
        words.extend(["--calls".into(), format!("{first}-{last}")]);
    }
    words.extend((filter.status.as_deref() == Some(ANY_ERROR)).then(|| "--errors".into()));
    let status = filter.status.as_ref().filter(|status| *status != ANY_ERROR);
    let thread = filter.thread.as_ref().map(|thread| match &thread[..] {
        "thread 0" => ("-vF", "thread ".into()),
        _ => ("-F", format!("[{thread}]")),
    });
    let whole_words = [filter.function.as_ref(), filter.object.as_ref(), status].into_iter().flatten();
    let patterns =
        whole_words.map(|it| ("-wF", it.clone())).chain(thread).chain(filter.search.clone().map(|it| ("-iF", it)));
    let greps = patterns.map(|(flags, pattern)| format!(" | grep {flags} -- {}", viewer.commands.quoted(&pattern)));
    viewer.commands.line("dump", &words) + &String::from_iter(greps)
}
