//! `clreplay capture`: records an app.

use crate::capture_updates::UpdatePrinter;
use crate::exit::Exit;
use crate::info;
use crate::message::{say, warn};
use crate::output::{self, counted, quoted};
use crate::platform::{self, capture_advice};
use crate::save::ATTACHABLE;
use crate::when;
use anyhow::anyhow;
use clreplay_capture::{CaptureOptions, CapturePlan, CaptureReport, Destination, Error, When};
use clreplay_format::{Contents, Family, Trace};
use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Write the trace here [default: APP.cltrace, never an existing file]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Which memory the trace holds
    #[arg(long, value_enum, default_value = "full")]
    contents: ContentsFlag,
    /// Begin to record at launch:N (counted from 0), at kernel:NAME, after a time such as 90s, or at `enter`
    #[arg(long, value_name = "WHEN", value_parser = when::parse)]
    start: Option<When>,
    /// Stop recording just before that moment; the app goes on
    #[arg(long, value_name = "WHEN", value_parser = when::parse)]
    stop: Option<When>,
    /// Keep the last N launches, or up to twice as many, however the app ends
    #[arg(long, value_name = "N", conflicts_with = "max_size")]
    last: Option<NonZeroU64>,
    /// Also record when each command ran, by the device's own clock; the app sees no profiling flag
    #[arg(long)]
    device_times: bool,
    /// Put each launch on disk before the driver sees it, for bugs that freeze the machine
    #[arg(long)]
    sync: bool,
    /// Let the app use its program cache; the trace may then hold binaries without their source
    #[arg(long)]
    keep_caches: bool,
    /// Stop recording when the trace reaches this size, such as 500M or 2GiB; the app goes on
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
    /// Print a summary as the last line of standard error, in JSON
    #[arg(long)]
    json: bool,
    /// The app and its arguments
    #[arg(value_name = "APP", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ContentsFlag {
    /// Also memory before and after each launch, so that bisect can verify it
    Full,
    /// That memory for the first few launches of each kernel and size, then ever more rarely
    Sampled,
    /// Only the bytes transferred between host and device; adds no waits
    Host,
}

fn size(text: &str) -> Result<u64, &'static str> {
    parse_size::parse_size(text).ok().filter(|bytes| *bytes > 0).ok_or("give a size such as 500M or 2GiB")
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let Args { sync, keep_caches, max_size, command, .. } = args;
    let contents = match args.contents {
        ContentsFlag::Full => Contents::Full,
        ContentsFlag::Sampled | ContentsFlag::Host => Contents::Host,
    };
    when::check_order(args.start.as_ref(), args.stop.as_ref())?;
    let destination = args.output.map_or(Destination::Fresh, Destination::Named);
    let options = CaptureOptions { command, destination, contents, sync, keep_caches, max_size };
    let mut plan = CapturePlan::default();
    plan.is_sampled = matches!(args.contents, ContentsFlag::Sampled);
    plan.takes_device_times = args.device_times;
    (plan.start, plan.stop, plan.last) = (args.start, args.stop, args.last);
    let printer = UpdatePrinter::new();
    let report = clreplay_capture::capture_part(&options, &plan, move |update| printer.print(update));
    let report = report.map_err(with_next_step)?;
    if plan.takes_device_times {
        warn_without_times(&report);
    }
    if args.json {
        warn_without_device(&report);
        let summary = &report.summary;
        let fields = serde_json::json!({
            "trace": report.path.to_string_lossy(), "calls": summary.calls, "launches": summary.launches,
            "bytes": summary.sizes.file, "limitations": info::limitations(summary), "caches": report.detours,
        });
        let _ = output::json(&mut std::io::stderr(), &fields);
    } else {
        print_summary(&report, contents, &plan);
    }
    Ok(Exit(platform::status_of_app(report.ending)))
}

fn with_next_step(error: Error) -> anyhow::Error {
    let step = match error {
        Error::Output(..) => "name a file that can be written, with -o",
        Error::Setup(_) => capture_advice::AFTER_FAILED_SETUP,
        Error::Start(..) => capture_advice::AFTER_FAILED_START,
        Error::Write(..) => {
            "earlier calls were saved; to record more, free some space, write elsewhere with -o, or use --contents \
             sampled, --contents host or --last"
        }
    };
    anyhow!("{error}\nnext: {step}")
}

fn print_summary(report: &CaptureReport, contents: Contents, plan: &CapturePlan) {
    let (summary, path) = (&report.summary, quoted(&report.path));
    if !report.detours.is_empty() {
        let apps = report.detours.join(", ");
        say(format_args!(
            "bypassed the program cache of {apps} to record the kernel sources (--keep-caches turns this off)"
        ));
    }
    summary.limitations.iter().for_each(|limitation| warn(&limitation.message));
    warn_without_device(report);
    let flag = match contents {
        _ if plan.last.is_some() => "a smaller --last",
        Contents::Full => "--contents host, --contents sampled or --last",
        Contents::Host => "--max-size or --last",
    };
    let advice = format!("; to send less, use `clreplay trim {path} --call N -o FILE` or capture with {flag}");
    let advice = if summary.sizes.file > ATTACHABLE { &advice } else { "" };
    let (calls, launches) = (counted(summary.calls, "call"), counted(summary.launches, "launch"));
    say(format_args!("wrote {path}: {calls}, {launches}, {}{advice}", output::size(summary.sizes.file)));
}

/// A trace that went to a pipe or a device cannot be looked at.
fn warn_without_times(report: &CaptureReport) {
    let trace = report.path.is_file().then(|| Trace::open(&report.path).ok()).flatten();
    if report.summary.launches > 0 && trace.is_some_and(|trace| !trace.has_device_times()) {
        warn("the trace has no device times: the driver does not measure them, or no command was seen to end");
    }
}

/// Warns, with the likely cause, if the app never got a device.
fn warn_without_device(report: &CaptureReport) {
    let summary = &report.summary;
    if !summary.devices.is_empty() || !summary.end.is_some_and(|end| end.complete) {
        return;
    }
    let types: Vec<_> = report.missing_device_types.iter().map(|kind| Family::DeviceType.name_of(*kind)).collect();
    let cause = if summary.calls == 0 {
        format!(
            "the app made no OpenCL call: check that it is set to use OpenCL, that `clreplay devices` lists a device, and \
             that {}",
            capture_advice::SHIM_REACHES_APP
        )
    } else if report.found_no_platform {
        "the app found no OpenCL platform: install a driver, and check it with `clreplay devices`".into()
    } else if types.iter().any(|kind| kind == "CL_DEVICE_TYPE_ALL") {
        format!("the app found an OpenCL platform that has no device: {}", capture_advice::WITHOUT_DEVICE)
    } else if !types.is_empty() {
        format!(
            "the app found no OpenCL device of type {}: set it to use a type that `clreplay devices` lists, or install \
             a driver for that type",
            types.join(" or ")
        )
    } else {
        "the app called OpenCL but never got a device: check that it is set to use a platform that `clreplay devices` \
         lists"
            .into()
    };
    warn(cause);
    warn("the app ran nothing on a device, so `replay` and `bisect` give this trace the verdict `incomplete`");
}
