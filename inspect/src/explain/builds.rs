//! Reads from a build's outcome and log whether the compiler rejected the program or crashed on it.

use super::explanation::Diagnosis;
use super::{Cause, Error};
use crate::isolated::is_seen_here;
use crate::run::{self, Scope};
use clreplay_format::Trace;
use clreplay_replay::{Finding, Runner, SeenIn, Verdict};
use opencl_sys as cl;

/// What only a compiler writes as it fails: its own errors, and the passes that it names in a stack dump.
const WHILE_COMPILING: [&str; 7] = [
    "internal compiler error",
    "llvm error",
    "unreachable executed",
    "ptxas fatal",
    "running pass",
    "passmanager::run",
    "::runonfunction",
];

/// What LLVM's signal handler writes. A driver that has loaded LLVM writes it for any crash, a kernel's too.
const BANNERS: [&str; 2] = ["stack dump:", "please submit a bug report"];

/// With this, `ptxas fatal` reports a mistake in the program.
const UNDEFINED_FUNCTION: &str = "unresolved extern function";

const REJECTIONS: [i32; 6] = [
    cl::CL_BUILD_PROGRAM_FAILURE,
    cl::CL_COMPILE_PROGRAM_FAILURE,
    cl::CL_LINK_PROGRAM_FAILURE,
    cl::CL_INVALID_BUILD_OPTIONS,
    cl::CL_INVALID_COMPILER_OPTIONS,
    cl::CL_INVALID_LINKER_OPTIONS,
];

fn line_with<'a>(finding: &'a Finding, messages: &[&str]) -> Option<&'a str> {
    let matches = |line: String| messages.iter().any(|it| line.contains(it)) && !line.contains(UNDEFINED_FUNCTION);
    finding.log.as_ref()?.lines().find(|line| matches(line.to_lowercase()))
}

/// The line which shows that a launch failed in the compiler. Some drivers finish compiling only at a launch.
pub(super) fn compiler_crash(finding: &Finding) -> Option<&str> {
    line_with(finding, &WHILE_COMPILING).filter(|_| finding.kernel.is_some())
}

/// The line in which the compiler reports its own crash in a build. No kernel runs then, so a banner is enough.
fn crash_in_build(finding: &Finding) -> Option<&str> {
    line_with(finding, &WHILE_COMPILING).or_else(|| line_with(finding, &BANNERS))
}

/// Where a call fails, in words.
pub(super) fn place_of(finding: &Finding) -> &'static str {
    match finding.seen_in {
        Some(SeenIn::Recording) => "in the recording, but not on this device",
        Some(SeenIn::Both) => "in the recording and on this device",
        _ => "on this device, but not in the recording",
    }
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
        Verdict::Error if crash_in_build(finding).is_some() => Cause::CompilerCrash,
        Verdict::Error if finding.code.is_some_and(|code| REJECTIONS.contains(&code)) => Cause::BuildError,
        _ => return Ok(()),
    };
    let place = place_of(finding);
    let how = finding.status.as_ref().or(finding.reason.as_ref()).map_or("", String::as_str);
    diagnosis.blame(cause, format!("{} fails {place}: {how}", finding.function)).place(finding.source.clone());
    let log = finding.log.as_deref().unwrap_or_default();
    let error = crate::logs::errors(log).next().or(log.lines().next_back());
    if let Some(line) = crash_in_build(finding).or(error) {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(log: &str) -> Finding {
        Finding { kernel: Some("blur".into()), log: Some(log.into()), ..Finding::default() }
    }

    #[test]
    fn a_banner_does_not_show_that_a_launch_died_in_the_compiler() {
        let banner = "PLEASE submit a bug report and include the crash backtrace.\nStack dump:\n";
        assert_eq!(compiler_crash(&launch(&format!("{banner} #0 llvm::sys::PrintStackTrace"))), None);
        let pass = "1.\tRunning pass 'Loop Vectorization' on function '@blur'";
        assert_eq!(compiler_crash(&launch(&format!("{banner}{pass}"))), Some(pass));
        assert!(crash_in_build(&launch(banner)).is_some());
    }

    #[test]
    fn a_function_that_is_not_defined_is_the_programs_mistake() {
        assert_eq!(crash_in_build(&launch("ptxas fatal   : Unresolved extern function 'shade'")), None);
        assert!(crash_in_build(&launch("ptxas fatal   : Memory allocation failure")).is_some());
    }
}
