//! The main function of clreplay on a host: it answers one command's requests, for as long as their connection lasts.

use super::connection::{Connection, Stream};
use super::requests::{Listed, Request, RunnerSpec};
use super::trace_cache::TraceCache;
use super::{HostMachine, executable, trace_transfer};
use crate::worker::relay;
use crate::{Drivers, Error, Runner, Settings, Target, interruption, platform, protocol};
use clreplay_format::Text;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::hash_map::Entry;
use std::io::{self, BufReader};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// As much as the main thread has, since sources are parsed by recursion.
const STACK_SIZE: usize = 8 << 20;

/// What a host does with the help of other crates.
pub trait HostChecks: Sync {
    /// The operating system, kernel and processor architecture.
    fn system(&self) -> Text;
    /// The environment variables that are known to affect OpenCL.
    fn variables(&self) -> Vec<(Text, Text)>;
    /// The result of `doctor`, in which no step may take longer than `timeout`.
    fn doctor(&self, timeout: Duration) -> Result<serde_json::Value, Error>;
    /// How a build fails, if only the sandbox keeps this device's compiler from working.
    fn compiler_shut_out(&self, target: &Target, timeout: Duration) -> Result<Option<String>, Error>;
}

struct Server<'a> {
    checks: &'a dyn HostChecks,
    listings: Mutex<Vec<Arc<Drivers>>>,
    /// The runner that holds each scratch folder.
    runners: Mutex<FxHashMap<u64, Runner>>,
    traces: Mutex<TraceCache>,
}

/// Serves a [`Host`](super::Host) on standard input and output. When the connection ends or [`interruption`] is set, it
/// ends every worker, clears their folders away, and returns.
pub fn serve_host(checks: &dyn HostChecks) -> Result<(), Error> {
    executable::announce_server(io::stdout())?;
    let connection = Connection::start(BufReader::new(io::stdin()), io::stdout());
    let machine = HostMachine {
        system: checks.system(),
        loader: platform::loader_path().unwrap_or_default(),
        variables: checks.variables(),
        identity: platform::identity(),
        sandbox_gap: platform::sandbox_gaps().map(Into::into),
    };
    protocol::send(&connection.accept()?, &machine)?;
    let (listings, runners) = Default::default();
    let server = &Server { checks, listings, runners, traces: Mutex::new(TraceCache::of_user()) };
    std::thread::scope(|scope| {
        while let Ok(stream) = connection.accept() {
            // Without a thread the stream closes, which its other end takes for a failure.
            _ = std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, move || server.serve(stream));
        }
        interruption().store(true, Ordering::Relaxed);
    });
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn answer(stream: &Stream, answer: impl Serialize) -> Result<(), Error> {
    Ok(protocol::send(stream, &Ok::<_, String>(answer))?)
}

fn not_listed() -> Error {
    Error::Worker("no such driver or device was listed".into())
}

impl Server<'_> {
    fn serve(&self, mut stream: Stream) {
        let why = match self.answer_request(&mut stream) {
            Ok(()) => return,
            Err(Error::Io(error)) => format!("cannot run a worker process: {error}"),
            Err(error) => error.to_string(),
        };
        _ = protocol::send(&stream, &Err::<(), _>(why));
    }

    fn answer_request(&self, stream: &mut Stream) -> Result<(), Error> {
        match protocol::receive(stream)? {
            Request::Drivers { sandbox, paths } => {
                let paths = Vec::from_iter(paths.iter().map(|path| platform::path(path).to_owned()));
                let drivers = Arc::new(Drivers::find_with(&Settings { sandbox, ..Settings::default() }, &paths)?);
                let mut listings = lock(&self.listings);
                listings.push(drivers.clone());
                answer(stream, (listings.len() - 1, Vec::from_iter(drivers.installed.iter().map(|it| it.answer()))))
            }
            Request::ShutOut(driver) => {
                answer(stream, self.listing(driver)?.installed.get(driver.place).ok_or_else(not_listed)?.shut_out())
            }
            Request::Doctor(timeout) => answer(stream, self.checks.doctor(timeout)?),
            Request::Compiler(target, timeout) => {
                answer(stream, self.checks.compiler_shut_out(&self.target(target)?, timeout)?)
            }
            Request::Worker(spec, extra) => {
                let (trace, _) = self.receive_trace(stream)?;
                relay::run_worker(stream, &trace, *spec, *extra, &|spec| self.runner(spec))
            }
            Request::Builds(spec) => {
                let ((trace, hash), scratch) = (self.receive_trace(stream)?, spec.scratch);
                let runner = self.runner(*spec)?.caching_builds_of(&trace);
                lock(&self.runners).insert(scratch, runner.clone());
                Ok(runner.serve_builds(stream, hash)?)
            }
            Request::Exported(spec, name, timeout) => {
                let ended = self.runner(*spec)?.run_sent_program(stream, &name, timeout)?;
                answer(stream, ended)
            }
            Request::EndScratch(scratch) => {
                let _deleted_outside_the_lock = lock(&self.runners).remove(&scratch);
                Ok(())
            }
        }
    }

    fn receive_trace(&self, stream: &mut Stream) -> Result<(Arc<clreplay_format::Trace>, blake3::Hash), Error> {
        let failed = |error| Error::Worker(format!("cannot store the trace: {error}"));
        trace_transfer::receive(stream, &self.traces).map_err(failed)
    }

    fn listing(&self, listed: Listed) -> Result<Arc<Drivers>, Error> {
        lock(&self.listings).get(listed.listing).cloned().ok_or_else(not_listed)
    }

    fn target(&self, listed: Listed) -> Result<Target, Error> {
        self.listing(listed)?.devices.targets.get(listed.place).cloned().ok_or_else(not_listed)
    }

    fn runner(&self, spec: RunnerSpec) -> Result<Runner, Error> {
        Ok(match lock(&self.runners).entry(spec.scratch) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Runner::new(self.target(spec.target)?, Settings::default())?).clone(),
        }
        .with_spec(spec))
    }
}
