//! Finds the calls that pass a filter, a little more of the trace with each request.

use crate::cache::{Cache, lock};
use crate::index::{CHUNK_CALLS, CallKind, Roles, SharedIndex, kernel_label};
use anyhow::Context;
use clreplay_format::{Call, CallIndex, ObjectId, Trace};
use clreplay_inspect::describe::object_named;
use clreplay_inspect::run::CallLookup;
use serde::Deserialize;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How long one request searches. So the first matches show at once, and a search that nobody waits for stops.
const SEARCH_TIME: Duration = Duration::from_millis(100);

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Filter {
    pub function: Option<String>,
    pub kernel: Option<String>,
    pub object: Option<String>,
    pub thread: Option<String>,
    /// A status by name, or [`ANY_ERROR`].
    pub status: Option<String>,
    /// Text in a call's line, in either case.
    pub search: Option<String>,
}

pub const ANY_ERROR: &str = "errors";

impl Filter {
    pub fn object(&self) -> anyhow::Result<Option<ObjectId>> {
        let id = |name| object_named(name).with_context(|| format!("`{name}` is no object's name, such as mem7"));
        self.object.as_deref().map(id).transpose()
    }

    fn passes(&self, kind: &CallKind) -> bool {
        let is_kernel = |name: &str| kind.kernel.iter().any(|it| it.lossy() == name || kernel_label(it) == name);
        let is_status = |name: &str| if name == ANY_ERROR { kind.has_error } else { kind.status_name() == name };
        self.function.as_deref().is_none_or(|name| name == kind.function)
            && self.kernel.as_deref().is_none_or(is_kernel)
            && self.thread.as_deref().is_none_or(|name| name == kind.thread_name())
            && self.status.as_deref().is_none_or(is_status)
    }
}

/// The calls that have passed one filter so far.
#[derive(Default)]
pub struct Selection {
    pub calls: Vec<u32>,
    /// How many calls have been tried.
    pub searched: u64,
    pub is_done: bool,
    /// For each of the index's kinds, whether it passes.
    passing: Vec<bool>,
}

pub struct Selections(Cache<Filter, Mutex<Selection>>);

impl Default for Selections {
    fn default() -> Self {
        Self(Cache::new(3))
    }
}

impl Selections {
    /// Searches on for a while. `line_of` gives the text that a search looks in.
    pub fn advanced(
        &self,
        trace: &Trace,
        index: &SharedIndex,
        filter: &Filter,
        line_of: impl Fn(&Call) -> String,
    ) -> anyhow::Result<Arc<Mutex<Selection>>> {
        let (object, started) = (filter.object()?, Instant::now());
        let shared = self.0.get(filter.clone(), || Ok(Mutex::default()))?;
        let (mut selection, mut reader) = (lock(&shared), CallLookup::new(trace));
        let wanted = filter.search.as_deref().map(str::to_lowercase);
        while started.elapsed() < SEARCH_TIME
            && let Some(mut candidates) = selection.next_chunk(index, filter, object)
        {
            if let Some(wanted) = &wanted {
                let mut line =
                    |call: u32| reader.call(CallIndex(call.into())).ok().flatten().map(|call| line_of(&call));
                candidates.retain(|call| line(*call).is_some_and(|line| line.to_lowercase().contains(wanted)));
            }
            selection.calls.append(&mut candidates);
        }
        drop(selection);
        Ok(shared)
    }
}

impl Selection {
    /// The calls of the next chunk that pass all but the search. `None` if the index has no more, for now or for good.
    fn next_chunk(&mut self, index: &SharedIndex, filter: &Filter, object: Option<ObjectId>) -> Option<Vec<u32>> {
        let (index, first) = (index.read(), self.searched);
        self.is_done = index.is_done && first >= index.calls();
        let kinds = index.kinds_from(first).filter(|_| !self.is_done)?;
        self.passing.extend(index.kinds[self.passing.len()..].iter().map(|kind| filter.passes(kind)));
        self.searched += CHUNK_CALLS as u64;
        let passes = |call: &u32| self.passing[kinds[(u64::from(*call) - first) as usize] as usize];
        Some(match object {
            Some(object) => index.uses_from(first, object, Roles::USES).map(|it| it.0 as u32).filter(passes).collect(),
            None => (first as u32..).take(kinds.len()).filter(passes).collect(),
        })
    }
}
