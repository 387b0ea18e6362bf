//! Reads from a build's outcome and log whether the compiler rejected the program or crashed on it.

use super::explanation::Diagnosis;
use super::{Cause, Error};
use crate::isolated::is_seen_here;
use crate::run::{self, Scope};
use clreplay_format::Trace;
use clreplay_replay::{Finding, Runner, SeenIn, Verdict};
use opencl_sys as cl;

/// What compilers write when the fault is their own.
const CRASH_MESSAGES: [&str; 6] = [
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

/// The line in which a compiler reports its own crash. Some drivers finish compiling only at a launch.
pub(super) fn compiler_crash(finding: &Finding) -> Option<&str> {
    finding.log.as_ref()?.lines().find(|line| CRASH_MESSAGES.iter().any(|words| line.to_lowercase().contains(words)))
}

/// Explains the finding of a build in the `isolated` trace.
pub(super) fn read_log(
    finding: Option<&Finding>,
    isolated: &Trace,
    runner: &Runner,
    diagnosis: &mut Diagnosis,
) -> Result<(), Error> {
    diagnosis.tried("the build log");
    let Some(finding) = finding else { return Ok(()) };
    let cause = match finding.verdict {
        Verdict::Crash | Verdict::Hang => Cause::CompilerCrash,
        Verdict::Error if compiler_crash(finding).is_some() => Cause::CompilerCrash,
        Verdict::Error if finding.code.is_some_and(|code| REJECTIONS.contains(&code)) => Cause::BuildError,
        _ => return Ok(()),
    };
    let place = match finding.seen_in {
        Some(SeenIn::Recording) => "in the recording, but not on this device",
        Some(SeenIn::Both) => "in the recording and on this device",
        _ => "on this device, but not in the recording",
    };
    let how = finding.status.as_ref().or(finding.reason.as_ref()).map_or("", String::as_str);
    diagnosis.blame(cause, format!("{} fails {place}: {how}", finding.function)).place(finding.source.clone());
    let log = finding.log.as_deref().unwrap_or_default();
    let error = crate::logs::errors(log).next().or(log.lines().next_back());
    if let Some(line) = compiler_crash(finding).or(error) {
        diagnosis.blame(cause, format!("the log says: {}", line.trim()));
    }
    if cause == Cause::CompilerCrash && is_seen_here(finding) {
        let mut unoptimised = runner.clone();
        unoptimised.settings.build_options.0.extend(b" -cl-opt-disable");
        let outcome = run::bisect(isolated, &unoptimised, Scope::default(), &mut |_| {})?;
        let fails = |it: &Finding| it.call <= finding.call && !it.handled && is_seen_here(it);
        let persists = outcome.findings.iter().any(fails);
        let then = if persists { "the build fails too" } else { "the program builds, so the optimiser is at fault" };
        diagnosis.blame(cause, format!("with -cl-opt-disable {then}"));
    }
    Ok(())
}
