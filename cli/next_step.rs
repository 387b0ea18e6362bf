//! Prints the suggested next step as a command line.

use crate::output::quoted;
use clreplay_inspect::NextStep;
use std::io::{self, Write};
use std::path::Path;

/// `path` is the trace or folder that the step is about, and `flags` are those that a command which runs it repeats.
pub fn write(out: &mut impl Write, step: impl Into<Option<NextStep>>, path: &Path, flags: &str) -> io::Result<()> {
    let (Some(step), path) = (step.into(), quoted(path)) else { return Ok(()) };
    let line = match step {
        NextStep::Bisect => format!("clreplay bisect {path}{flags}"),
        NextStep::BisectOnOtherDevice => {
            format!("clreplay bisect {path}{flags} on the other trace's device, to compare each launch by itself")
        }
        NextStep::BisectWithReference => {
            format!("clreplay bisect {path}{flags} --reference DEVICE, to find the launch")
        }
        NextStep::CaptureFull => "capture again with --contents full, to find the launch".into(),
        NextStep::Check => format!("clreplay check {path}"),
        NextStep::Debug(call, item) => {
            let item = item.map(|[x, y, z]| format!(" --work-item {x},{y},{z}")).unwrap_or_default();
            format!("clreplay debug {path} --call {call}{item}{flags}")
        }
        NextStep::Dump(calls) => format!("clreplay dump {path} --calls {}-{}", calls.start(), calls.end()),
        NextStep::EditSources => format!("clreplay extract {path} --sources DIR, to edit and rerun"),
        NextStep::Explain(call) => format!("clreplay explain {path} --call {call}{flags}"),
        NextStep::ExplainOrSuppress => {
            format!("clreplay explain {path}{flags}; or, if the failure is expected, ignore it with --suppressions")
        }
        NextStep::ListDevices => "clreplay devices".into(),
        NextStep::Reduce => format!("clreplay reduce {path}{flags} -o small.cltrace"),
        NextStep::Report => format!("clreplay report {path}{flags} -o report.zip"),
        NextStep::RespectLimit => "change the app to query this limit of the device, and to stay within it".into(),
        NextStep::RunExported => format!("make -C {path} run"),
    };
    writeln!(out, "next: {line}")
}
