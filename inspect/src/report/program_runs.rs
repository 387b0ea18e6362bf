//! Builds a bundle's C program, and runs it on each device at hand.

use super::Error;
use crate::{describe, platform};
use clreplay_model::reasons::ProgramNote;
use clreplay_replay::{Runner, signal_name};
use serde::Serialize;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

/// What a run may take beyond the timeout of one call. A launch is repeated for up to 10 s.
const EXTRA_TIME: Duration = Duration::from_secs(30);
const MAX_MESSAGE_LENGTH: usize = 300;
/// The exit status by which the program says that it cannot tell.
const CANNOT_TELL: i32 = 2;

/// How the program ended on one device.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum RunResult {
    Passes,
    Fails,
    CannotTell,
}

#[derive(Clone, Serialize)]
pub(super) struct ProgramRun {
    /// Its `platform`, `name` and `driver`.
    device: serde_json::Value,
    result: RunResult,
    /// The program's last word.
    message: String,
}

/// What happened when a bundle's program was run.
#[derive(Clone, Serialize)]
pub struct ProgramRuns {
    runs: Vec<ProgramRun>,
    /// What the runs show, in a sentence.
    pub conclusion: String,
    /// That sentence's stable name.
    code: &'static str,
}

impl ProgramRuns {
    /// Builds the program in `folder`, and runs it. The C is clreplay's own, so only running it needs the sandbox.
    pub(super) fn new(
        folder: &Path,
        runners: Vec<&Runner>,
        conclude: impl FnOnce(&[(&Runner, RunResult)]) -> ProgramNote,
    ) -> Result<Self, Error> {
        let concluded = |runs, note: ProgramNote| Self { runs, conclusion: note.to_string(), code: note.code() };
        if runners.is_empty() {
            return Ok(concluded(Vec::new(), ProgramNote::NoDevice));
        }
        if let Err(why) = build(folder) {
            return Ok(concluded(Vec::new(), ProgramNote::NotBuilt(why)));
        }
        let runs = runners.iter().map(|runner| run(runner, folder)).collect::<Result<Vec<_>, _>>()?;
        let results: Vec<_> = runners.into_iter().zip(runs.iter().map(|run| run.result)).collect();
        Ok(concluded(runs, conclude(&results)))
    }

    /// A line for each device.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.runs.iter().map(|ProgramRun { device, result, message }| {
            let [platform, name] = ["platform", "name"].map(|field| device[field].as_str().unwrap_or_default().trim());
            match result {
                RunResult::Passes => format!("passes on {platform}, {name}"),
                RunResult::Fails => format!("fails on {platform}, {name}: {message}"),
                RunResult::CannotTell => format!("cannot tell on {platform}, {name}: {message}"),
            }
        })
    }
}

fn build(folder: &Path) -> Result<(), String> {
    let mut command = platform::build_command(folder);
    let made = command.stdin(Stdio::null()).output();
    let made = made.map_err(|error| format!("cannot run `{}`: {error}", command.get_program().display()))?;
    let log = String::from_utf8_lossy(&made.stderr);
    let first_error = crate::logs::errors(&log).next().or(log.lines().next()).unwrap_or_default();
    if made.status.success() { Ok(()) } else { Err(crate::logs::clipped(first_error, MAX_MESSAGE_LENGTH)) }
}

fn run(runner: &Runner, folder: &Path) -> Result<ProgramRun, Error> {
    let timeout = runner.settings.timeout.saturating_add(EXTRA_TIME);
    let (result, message) = match runner.run_exported(&folder.join(platform::EXPORTED_PROGRAM), timeout) {
        Ok((Some(status), output)) => ending(status, &output.lossy()),
        Ok((None, _)) => (RunResult::CannotTell, format!("it was stopped after {} s", timeout.as_secs())),
        Err(error @ clreplay_replay::Error::Interrupted) => return Err(crate::run::Error::from(error).into()),
        Err(error) => (RunResult::CannotTell, error.to_string()),
    };
    let message = crate::logs::clipped(&message, MAX_MESSAGE_LENGTH);
    Ok(ProgramRun { device: describe::device(&runner.target.device), result, message })
}

/// Reads the line that the program begins with a heading for its exit status.
fn ending(status: ExitStatus, output: &str) -> (RunResult, String) {
    let after = |headings: &[&str]| {
        let mut lines = output.lines().filter_map(|line| headings.iter().find_map(|it| line.strip_prefix(it)));
        lines.next().map(String::from)
    };
    let last_line = || output.lines().next_back().unwrap_or_default().to_owned();
    match (status.code(), clreplay_replay::signal_of(status)) {
        (Some(0), _) => (RunResult::Passes, after(&["passed: "]).unwrap_or_default()),
        (Some(CANNOT_TELL), _) => {
            (RunResult::CannotTell, after(&["cannot tell: ", "incomplete: "]).unwrap_or_else(last_line))
        }
        (_, Some(signal)) => (RunResult::Fails, format!("it ended with {}", signal_name(signal))),
        _ => after(&["FAILED: "]).map_or((RunResult::CannotTell, last_line()), |line| (RunResult::Fails, line)),
    }
}
