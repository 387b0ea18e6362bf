//! Lets a run use the builds of earlier commands, without letting them decide its result.
//!
//! A kernel on a CPU device can damage whatever its worker writes. So an entry of the cache lists the results that
//! fresh builds have given, and a run on cached builds that gives any other is made again, with fresh ones.

use super::Runner;
use super::configuration::configuration_files;
use super::process::{layers, spec_for};
use crate::build_cache::{Conditions, Key, WorkingCopy, hash_trace};
use crate::platform::files;
use crate::remote::Stream;
use crate::remote::requests::{BuildsRequest, Request};
use crate::{Finding, Host, Verdict, protocol};
use blake3::Hash;
use clreplay_format::Trace;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The cached builds of one runner and its clones.
#[derive(Debug)]
pub(super) struct Builds {
    /// The file of the one trace for which they are kept.
    trace: [u64; 2],
    /// Present from the first run of that trace on.
    copy: Mutex<Option<BuildsCopy>>,
}

/// Builds are kept on the machine whose driver made them.
#[derive(Debug)]
enum BuildsCopy {
    Here(WorkingCopy),
    OnHost(Host, Stream),
}

impl Builds {
    fn new(trace: [u64; 2]) -> Arc<Self> {
        Arc::new(Self { trace, copy: Mutex::default() })
    }

    fn copy(&self) -> MutexGuard<'_, Option<BuildsCopy>> {
        self.copy.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the builds vouch for the result, or whether what was asked could be done.
    fn ask(&self, request: BuildsRequest) -> bool {
        let mut copy = self.copy();
        match (&mut *copy, request) {
            (None, _) => true,
            (Some(BuildsCopy::OnHost(host, stream)), request) => {
                _ = protocol::send(&*stream, &request);
                host.answer(stream).unwrap_or(false)
            }
            (Some(BuildsCopy::Here(here)), BuildsRequest::VouchesFor(result)) => here.vouches_for(result.as_deref()),
            (Some(BuildsCopy::Here(here)), BuildsRequest::Save(result)) => here.save(&result).is_ok(),
            (Some(BuildsCopy::Here(here)), BuildsRequest::Empty) => here.empty().inspect_err(|_| *copy = None).is_ok(),
        }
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
        let Some(BuildsCopy::Here(copy)) = &*self.usable_builds()?.copy() else { return None };
        Some(copy.folder().to_owned())
    }

    /// Unpacks the trace's builds, if this is its first run. A cache that cannot be used only costs time.
    fn restore_builds(&self, trace: &Trace) -> Option<&Builds> {
        let builds = self.usable_builds().filter(|it| Some(it.trace) == identity(trace) && it.copy().is_none())?;
        *builds.copy() = Some(match self.target.host() {
            Some(host) => {
                let mut stream = host.open_with(&Request::Builds(spec_for(self, host)?.into()), trace).ok()?;
                host.answer::<()>(&mut stream).ok()?;
                BuildsCopy::OnHost(host.clone(), stream)
            }
            None => self.unpack_builds(hash_trace(trace).ok()?)?,
        });
        Some(builds)
    }

    fn unpack_builds(&self, hash: Hash) -> Option<BuildsCopy> {
        let (layers, configuration) = (&layers(), &configuration_files());
        let (edits, build_options) = (&self.settings.edits[..], &self.settings.build_options[..]);
        let conditions = Conditions { target: &self.target, layers, configuration, edits, build_options };
        // Most programs are left as they were. What an edited one does to the builds never reaches an unedited run.
        let unedited = (!edits.is_empty()).then(|| Key::new(hash, Conditions { edits: &[], ..conditions }));
        WorkingCopy::new(Key::new(hash, conditions), unedited).ok().map(BuildsCopy::Here)
    }

    /// On a host: unpacks the builds of the trace with this hash, and answers for them until the stream is closed.
    pub(crate) fn serve_builds(&self, stream: &mut Stream, trace: Hash) -> io::Result<()> {
        let builds = self.builds.as_deref().ok_or(io::ErrorKind::NotFound)?;
        *builds.copy() = self.unpack_builds(trace);
        protocol::send(&*stream, &Ok::<_, String>(()))?;
        loop {
            let answer = builds.ask(protocol::receive(stream)?);
            protocol::send(&*stream, &Ok::<_, String>(answer))?;
        }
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
    if !restored.iter().all(|builds| builds.ask(BuildsRequest::VouchesFor(result.clone()))) {
        restored.iter().for_each(|builds| _ = builds.ask(BuildsRequest::Empty));
        // The first result may hold a whole recording.
        drop(ran);
        ran = run();
    }
    if let Some(result) = summary(&ran) {
        restored.iter().for_each(|builds| _ = builds.ask(BuildsRequest::Save(result.clone())));
    }
    ran
}
