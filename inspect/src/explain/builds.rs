//! Reads from a build's outcome and log whether the compiler rejected the program or broke down on it.

use super::explanation::Diagnosis;
use super::{Cause, Error};
use crate::run::{self, Scope};
use clreplay_format::Trace;
use clreplay_replay::{Finding, Runner, SeenIn, Verdict};
use opencl_sys as cl;

/// What compilers write when the fault is their own.
const BREAKDOWNS: [&str; 6] = [
    "internal compiler error",
    "llvm error",
    "unreachable executed",
    "stack dump:",
    "please submit a bug report",
    "ptxas fatal",
];

const REJECTIONS: [i32; 6] = [
    cl::CL_BUILD_PROGRAM_FAILURE,
    cl::CL_COMPILE_PROGRAM_FAILURE,
    cl::CL_LINK_PROGRAM_FAILURE,
    cl::CL_INVALID_BUILD_OPTIONS,
    cl::CL_INVALID_COMPILER_OPTIONS,
    cl::CL_INVALID_LINKER_OPTIONS,
];

/// The line in which a compiler says that it broke down. Some drivers finish compiling only at a launch.
pub(super) fn breakdown(finding: &Finding) -> Option<&str> {
    finding.log.as_ref()?.lines().find(|line| BREAKDOWNS.iter().any(|words| line.to_lowercase().contains(words)))
}

/// Explains the finding of a build in the trace `alone`.
pub(super) fn read_log(
    finding: Option<&Finding>,
    alone: &Trace,
    runner: &Runner,
    diagnosis: &mut Diagnosis,
) -> Result<(), Error> {
    diagnosis.tried("the build log");
    let Some(finding) = finding else { return Ok(()) };
    let cause = match finding.verdict {
        Verdict::Crash | Verdict::Hang => Cause::CompilerCrash,
        Verdict::Error if breakdown(finding).is_some() => Cause::CompilerCrash,
        Verdict::Error if finding.code.is_some_and(|code| REJECTIONS.contains(&code)) => Cause::BuildError,
        _ => return Ok(()),
    };
    let place = match finding.seen_in {
        Some(SeenIn::Recording) => "in the recording, but not on this device",
        Some(SeenIn::Both) => "in the recording and on this device",
        _ => "on this device, but not in the recording",
    };
    let how = finding.status.as_ref().or(finding.reason.as_ref()).map_or("", String::as_str);
    diagnosis.blame(cause, format!("{} goes wrong {place}: {how}", finding.function)).place(finding.source.clone());
    let log = finding.log.as_deref().unwrap_or_default();
    let error = crate::logs::errors(log).next().or(log.lines().next_back());
    if let Some(line) = breakdown(finding).or(error) {
        diagnosis.blame(cause, format!("the log says: {}", line.trim()));
    }
    if cause == Cause::CompilerCrash && finding.seen_in != Some(SeenIn::Recording) {
        let mut plain = runner.clone();
        plain.settings.build_options.0.extend(b" -cl-opt-disable");
        let outcome = run::bisect(alone, &plain, Scope::default(), &mut |_| {})?;
        let persists = outcome
            .findings
            .iter()
            .any(|it| it.call <= finding.call && !it.handled && it.seen_in != Some(SeenIn::Recording));
        let then = if persists { "it goes wrong too" } else { "it builds, so the optimiser is at fault" };
        diagnosis.blame(cause, format!("with -cl-opt-disable {then}"));
    }
    Ok(())
}
