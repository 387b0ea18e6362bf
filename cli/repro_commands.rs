//! Writes the commands with which a report's reader reproduces its finding.

use crate::output::{command_line, quoted, shell_word};
use crate::platform::shell::{self, CHOOSING_DEVICE, UNZIP};
use crate::suggested_flags;
use clreplay_format::Trace;
use clreplay_inspect::report::{Bundle, FailureAnalysis, ReproCommands};
use clreplay_replay::{Runner, Settings};
use std::path::Path;

/// `file` is the bundle, or else the trace. The reader has other folders and other device numbers, so files are given
/// by name alone, and devices by the name of their platform.
pub fn repro_commands(
    file: &Path,
    is_bundle: bool,
    trace: &Trace,
    settings: &Settings,
    suppressions: Option<&Path>,
    analysis: &FailureAnalysis,
) -> Vec<ReproCommands> {
    let [runner, reference] = analysis.runners();
    // A bundle's trace has the edits in it.
    let unedited = Settings { edits: Vec::new(), build_options: Default::default(), ..settings.clone() };
    let settings = if is_bundle { &unedited } else { settings };
    let named = |runner: &Runner| shell_word(&runner.target.device.platform_name());
    let device = runner.map(|runner| runner.target.device.platform_name());
    let flags = suggested_flags::of(settings, device.as_deref(), Some(b"EDITED_SOURCES"));
    let suppressions = suggested_flags::suppressions(suppressions.and_then(Path::file_name));
    let file = quoted(file.file_name().unwrap_or_default());
    let titled = |purpose: &str, commands: String| ReproCommands { purpose: purpose.into(), commands };
    let without_tool = &format!(
        "As a C program that needs only OpenCL. It fails when the bug shows; {CHOOSING_DEVICE} to choose a device."
    );
    let run = shell::run_exported(Bundle::PROGRAM.as_bytes());
    let (program, command) = (Bundle::PROGRAM, &trace.summary().origin.command);
    let reference =
        reference.filter(|_| !is_bundle).map(|runner| format!(" --reference {}", named(runner))).unwrap_or_default();
    let with_tool = titled(
        "With clreplay, and without the app:",
        format!("clreplay bisect {file}{flags}{suppressions}{reference}\nclreplay explain {file}{flags}{suppressions}"),
    );
    let standalone = match is_bundle {
        true => format!("{UNZIP} {file}\n{run}"),
        // Only a bundle's program can expect other values than the recorded ones.
        false if reference.is_empty() && analysis.expects_recording() => {
            format!("clreplay export {file} -o {program}{flags}\n{run}")
        }
        false => {
            let report = format!("clreplay report {file} -o bug.zip{flags}{suppressions}{reference}");
            format!("{report}\n{UNZIP} bug.zip\n{run}")
        }
    };
    let mut ways = vec![with_tool, titled(without_tool, standalone)];
    ways.rotate_left(usize::from(is_bundle));
    ways.extend((!command.is_empty()).then(|| titled("The trace was captured from:", command_line(command))));
    ways
}
