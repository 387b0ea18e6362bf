//! Takes the built-in test app through three steps on one device. The first that fails shows whose fault it is.

use crate::run::{self, Scope};
use clreplay_format::{Text, Trace};
use clreplay_model::reasons::{Failure, SetupFault};
use clreplay_replay::{Error, Runner, Settings, Target, Verdict, signal_name, signal_of};
use opencl_sys as cl;
use std::ffi::OsString;
use std::process::ExitStatus;
use std::time::Duration;

const TRACE: &str = "test.cltrace";

/// How many of the app's last lines of output are shown.
const MAX_LINES: usize = 8;

#[derive(Default)]
pub(super) struct TestRun {
    pub passed: Vec<&'static str>,
    /// The step that failed, and why.
    pub failure: Option<(&'static str, SetupFault)>,
}

/// Nothing is tried on a device that has no compiler.
pub(super) fn on(target: &Target, timeout: Duration) -> Result<TestRun, Error> {
    let mut run = TestRun::default();
    if target.device.info.number(cl::CL_DEVICE_COMPILER_AVAILABLE) == Some(0) {
        return Ok(run);
    }
    let runner = Runner::new(target.clone(), Settings { timeout, ..Settings::default() })?;
    let steps: [(_, fn(&Runner) -> _); 3] = [("run", run_bare), ("capture", capture), ("replay", replay)];
    for (name, step) in steps {
        run.failure = step(&runner)?.map(|fault| (name, fault));
        if run.failure.is_some() {
            break;
        }
        run.passed.push(name);
    }
    Ok(run)
}

/// The same, and then the app alone with the driver's real cache. The steps before have an empty one.
pub(super) fn with_cache_on(target: &Target, timeout: Duration) -> Result<TestRun, Error> {
    let mut run = on(target, timeout)?;
    if run.failure.is_none() && !run.passed.is_empty() {
        let runner = Runner::new(target.clone(), Settings { timeout, ..Settings::default() })?;
        let failure = app_failure(&runner, runner.run_test_app_with_cache()?);
        run.failure = failure.map(|how| ("cache", SetupFault::TestCacheFailed(how)));
    }
    Ok(run)
}

fn run_bare(runner: &Runner) -> Result<Option<SetupFault>, Error> {
    let failure = match runner.run_test_app(&[]) {
        // On Windows, a worker can have a device that the loader does not give an app.
        Err(Error::Worker(why)) => Some(why),
        ran => app_failure(runner, ran?),
    };
    Ok(failure.map(SetupFault::TestAppFailed))
}

fn capture(runner: &Runner) -> Result<Option<SetupFault>, Error> {
    let mut wrapper = vec![std::env::current_exe()?.into()];
    wrapper.extend(["capture", "-o", TRACE, "--"].map(OsString::from));
    let failure = app_failure(runner, runner.run_test_app(&wrapper)?).or_else(|| {
        match Trace::open(&runner.scratch().join(TRACE)) {
            Ok(trace) if trace.summary().launches == 0 => Some("its launch is not in the trace".into()),
            Ok(_) => None,
            Err(error) => Some(format!("the trace cannot be opened: {error}")),
        }
    });
    Ok(failure.map(SetupFault::TestCaptureFailed))
}

fn replay(runner: &Runner) -> Result<Option<SetupFault>, Error> {
    let trace = Trace::open(&runner.scratch().join(TRACE)).map_err(|error| Error::Worker(error.to_string()))?;
    let Some(confined) = bisect_failure(&trace, runner, true)? else { return Ok(None) };
    // This trace is clreplay's own, so it is safe to run outside the sandbox.
    Ok(Some(match bisect_failure(&trace, runner, false)? {
        None => SetupFault::TestReplayShutOut(confined),
        Some(unconfined) => SetupFault::TestReplayFailed(unconfined),
    }))
}

/// How a run of the app failed, if it did.
fn app_failure(runner: &Runner, (status, output): (Option<ExitStatus>, Text)) -> Option<String> {
    let ending = match status {
        Some(status) if status.success() => return None,
        Some(status) => match signal_of(status) {
            Some(signal) => Failure::DriverCrashed(signal_name(signal)).to_string(),
            None => format!("it exits with status {}", status.code().unwrap_or_default()),
        },
        None => format!("it hangs, and was ended after {:?}", runner.settings.timeout),
    };
    let output = output.lossy();
    let lines: Vec<_> = output.trim_end().lines().map(|line| line.trim_start_matches("clreplay: ")).collect();
    let last = &lines[lines.len().saturating_sub(MAX_LINES)..];
    Some(last.iter().fold(ending, |text, line| format!("{text}\n  {line}")))
}

/// Why `bisect` does not give `same`, if it does not.
fn bisect_failure(trace: &Trace, runner: &Runner, sandbox: bool) -> Result<Option<String>, Error> {
    // A runner of its own has an empty cache, so that the driver's compiler runs in the sandbox too.
    let runner = Runner::new(runner.target.clone(), Settings { sandbox, ..runner.settings.clone() })?;
    let outcome = match run::bisect(trace, &runner, Scope::default(), &mut |_| {}) {
        Ok(outcome) => outcome,
        Err(run::Error::Replay(Error::Interrupted)) => return Err(Error::Interrupted),
        Err(error) => return Ok(Some(error.to_string())),
    };
    let verdict = format!("the verdict is `{}`", outcome.verdict);
    Ok(match outcome.first() {
        Some(finding) => {
            let log = finding.log.iter().flat_map(|log| log.lines().take(MAX_LINES));
            let details = finding.status.iter().chain(&finding.reason).map(String::as_str).chain(log);
            Some(details.fold(format!("{verdict} at {}", finding.function), |text, line| format!("{text}\n  {line}")))
        }
        None if outcome.verdict == Verdict::Same && outcome.compared_memory => None,
        None => Some(outcome.skipped.iter().fold(verdict, |text, note| format!("{text}\n  {}", note.reason))),
    })
}
