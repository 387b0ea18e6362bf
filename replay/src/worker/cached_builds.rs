//! Lets a run use the builds of earlier commands, without letting them decide its result.
//!
//! A kernel on a CPU device can damage whatever its worker writes. So an entry of the cache lists the results that
//! fresh builds have given, and a run on cached builds that gives any other is made again, with fresh ones.

use super::Runner;
use super::configuration::configuration_files;
use super::process::layers;
use crate::build_cache::{Conditions, Key, Store, WorkingCopy, hash_trace};
use crate::platform::files;
use crate::{Finding, Verdict};
use clreplay_format::Trace;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The cached builds of one runner and its clones.
#[derive(Debug)]
pub(super) struct Builds {
    /// The file of the one trace for which they are kept.
    trace: [u64; 2],
    /// Present from the first run of that trace on.
    copy: Mutex<Option<WorkingCopy>>,
}

impl Builds {
    fn new(trace: [u64; 2]) -> Arc<Self> {
        Arc::new(Self { trace, copy: Mutex::default() })
    }

    fn copy(&self) -> MutexGuard<'_, Option<WorkingCopy>> {
        self.copy.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn identity(trace: &Trace) -> Option<[u64; 2]> {
    files::identity(trace.file()).ok()
}

impl Runner {
    /// The same, where [`with_cached_builds`] keeps what is built for this trace. From then on, the runner must get only
    /// this trace and those that are made from it.
    pub fn caching_builds_of(self, trace: &Trace) -> Self {
        Self { builds: identity(trace).map(Builds::new), ..self }
    }

    /// The same, for the trace whose builds another runner keeps, if it keeps any.
    pub fn caching_builds_like(self, other: &Runner) -> Self {
        Self { builds: other.builds.as_ref().map(|builds| Builds::new(builds.trace)), ..self }
    }

    /// An unconfined driver has its real cache. An experiment's variables may change builds without the driver's cache
    /// allowing for that, so it builds in scratch. So does a driver that is not installed, any of whose files may be rebuilt.
    fn usable_builds(&self) -> Option<&Builds> {
        let is_installed = self.target.files.is_none();
        self.builds.as_deref().filter(|_| self.settings.sandbox && self.environment.is_empty() && is_installed)
    }

    /// Where a worker's driver keeps its builds, if not in scratch.
    pub(super) fn builds_folder(&self) -> Option<PathBuf> {
        self.usable_builds()?.copy().as_ref().map(|copy| copy.folder().to_owned())
    }

    /// Unpacks the trace's builds, if this is its first run. A cache that cannot be used only costs time.
    fn restore_builds(&self, trace: &Trace) -> Option<&Builds> {
        let builds = self.usable_builds().filter(|it| Some(it.trace) == identity(trace) && it.copy().is_none())?;
        let (store, hash) = (Store::of_user()?, hash_trace(trace).ok()?);
        let (layers, configuration) = (&layers(), &configuration_files());
        let (edits, build_options) = (&self.settings.edits[..], &self.settings.build_options[..]);
        let conditions = Conditions { target: &self.target, layers, configuration, edits, build_options };
        // Most programs are left as they were. What an edited one does to the builds never reaches an unedited run.
        let unedited = (!edits.is_empty()).then(|| Key::new(hash, Conditions { edits: &[], ..conditions }));
        *builds.copy() = Some(WorkingCopy::new(store, Key::new(hash, conditions), unedited).ok()?);
        Some(builds)
    }
}

/// Does `run`, which runs a trace on these runners, and does it again if cached builds may have caused its result.
///
/// Only the first such run of the trace that a runner [caches builds of](Runner::caching_builds_of) is checked and
/// kept. Later jobs of that runner, on any trace, get the builds that it has checked, and what they add is not kept.
pub fn with_cached_builds<'r, T, E>(
    trace: &Trace,
    runners: impl IntoIterator<Item = &'r Runner>,
    mut run: impl FnMut() -> Result<T, E>,
    findings: impl Fn(&T) -> (Verdict, &[Finding]),
) -> Result<T, E> {
    let restore = |runner: &'r Runner| Some((runner.restore_builds(trace)?, runner.settings.timeout));
    let (restored, timeouts): (Vec<_>, Vec<_>) = runners.into_iter().filter_map(restore).unzip();
    // A timeout that cached builds meet may be too short for fresh ones.
    let summary = |ran: &Result<T, E>| {
        let (verdict, findings) = findings(ran.as_ref().ok()?);
        let findings = Vec::from_iter(findings.iter().map(|it| (it.call, it.verdict, it.code, it.signal)));
        Some(blake3::hash(&serde_json::to_vec(&(verdict, findings, timeouts.first())).ok()?).to_string())
    };
    let mut ran = run();
    let result = summary(&ran);
    if !restored.iter().all(|builds| builds.copy().iter().all(|copy| copy.vouches_for(result.as_deref()))) {
        for mut copy in restored.iter().map(|builds| builds.copy()) {
            *copy = copy.take().and_then(|copy| copy.emptied().ok());
        }
        // The first result may hold a whole recording.
        drop(ran);
        ran = run();
    }
    if let Some(result) = summary(&ran) {
        restored.iter().for_each(|builds| _ = builds.copy().as_ref().map(|copy| copy.save(&result)));
    }
    ran
}
