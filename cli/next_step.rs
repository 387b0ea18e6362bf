//! Prints the suggested next step as a command line, which works when it is pasted. Advice follows as a comment, or on a line of its own.

use crate::output::quoted;
use crate::platform::shell::{self, BEFORE_ADVICE};
use crate::suggested_flags;
use clreplay_format::{CallIndex, Trace};
use clreplay_inspect::NextStep;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The flag that repeats the user's reference device, with a space before it.
pub fn reference_flag(reference: Option<&str>) -> String {
    reference.map(|device| suggested_flags::flag("--reference", device)).unwrap_or_default()
}

/// A name that begins with a dash would be taken for a flag.
fn unlike_flag(path: &Path) -> PathBuf {
    if path.as_os_str().as_encoded_bytes().starts_with(b"-") { Path::new(".").join(path) } else { path.into() }
}

/// The steps that make a standalone benchmark of a launch. `path` and `flags` are as for [`write`].
pub fn write_benchmark(
    out: &mut impl Write,
    trace: &Trace,
    launch: CallIndex,
    path: &Path,
    flags: &str,
) -> io::Result<()> {
    let (summary, path) = (trace.summary(), quoted(unlike_flag(path)));
    let export = |trace: &str| format!("clreplay export {trace}{flags} -o benchmark");
    match summary.launches == 1 && !summary.origin.derivation.is_empty() {
        true => writeln!(
            out,
            "next: {}{BEFORE_ADVICE}writes a C program, whose --benchmark times the launch",
            export(&path)
        ),
        false => {
            let export = export("slow.cltrace");
            writeln!(
                out,
                "next: clreplay trim {path} --call {launch}{flags} -o slow.cltrace{BEFORE_ADVICE}then {export}"
            )
        }
    }
}

/// `path` is the trace or folder that the step is about, and `flags` are those that a command which runs it repeats.
/// For a step that needs another device, they name that.
pub fn write(out: &mut impl Write, step: impl Into<Option<NextStep>>, path: &Path, flags: &str) -> io::Result<()> {
    let file = unlike_flag(path);
    let path = quoted(&file);
    let Some(step) = step.into() else { return Ok(()) };
    let line = match step {
        NextStep::Bisect => format!("clreplay bisect {path}{flags}"),
        NextStep::BisectOnOtherDevice => {
            format!(
                "clreplay bisect {path}{flags}{BEFORE_ADVICE}compares each launch by itself, where that device is installed"
            )
        }
        NextStep::BisectWithReference => format!("clreplay bisect {path}{flags}{BEFORE_ADVICE}finds the launch"),
        NextStep::CaptureCold => format!(
            "clreplay info {path}{BEFORE_ADVICE}shows the app's command: empty its program cache, capture it again as cold.cltrace, \
            then run clreplay diff {path} cold.cltrace"
        ),
        NextStep::CaptureFull => {
            format!(
                "clreplay explain {path}{flags}{BEFORE_ADVICE}or capture again with --contents full, to find the launch"
            )
        }
        NextStep::Check => format!("clreplay check {path}"),
        NextStep::ClearCache(call) => {
            format!(
                "clreplay dump {path} --calls {call}{BEFORE_ADVICE}then delete the cached binary, and run the app again"
            )
        }
        NextStep::Debug(call, item) => {
            let item =
                item.map(|[x, y, z]| format!(" --work-item {}", quoted(format!("{x},{y},{z}")))).unwrap_or_default();
            format!("clreplay debug {path} --call {call}{item} --values{flags}")
        }
        NextStep::Dump(calls) => format!("clreplay dump {path} --calls {}-{}", calls.start(), calls.end()),
        NextStep::EditSources => {
            format!(
                "clreplay extract {path} --sources kernels{BEFORE_ADVICE}edit them, then rerun with --sources kernels"
            )
        }
        NextStep::Explain(call) => format!("clreplay explain {path} --call {call}{flags}"),
        NextStep::ExplainOrSuppress => {
            format!(
                "clreplay explain {path}{flags}{BEFORE_ADVICE}or, if the failure is expected, ignore it with --suppressions"
            )
        }
        NextStep::ListDevices => "clreplay devices".into(),
        NextStep::Reduce => format!("clreplay reduce {path}{flags} -o small.cltrace"),
        NextStep::ReleaseObjects => {
            format!("clreplay check {path}{BEFORE_ADVICE}lists the objects that the app never released")
        }
        NextStep::Report => format!("clreplay report {path}{flags} -o report.zip"),
        NextStep::RespectLimit => {
            format!(
                "clreplay devices{BEFORE_ADVICE}use another device, or make the app query this limit and stay within it"
            )
        }
        NextStep::RunExported => shell::run_exported(file.as_os_str().as_encoded_bytes()),
        NextStep::SplitLaunch(call) => {
            format!("clreplay dump {path} --calls {call}{BEFORE_ADVICE}then split this launch into shorter ones")
        }
    };
    writeln!(out, "next: {line}")
}
