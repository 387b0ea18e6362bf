//! `clreplay report`: writes a bug report.

use crate::exit::Exit;
use crate::finding::shown;
use crate::output::{self, quoted};
use crate::repro_commands::repro_commands;
use crate::run_flags::{self, Running};
use crate::save::{self, ATTACHABLE, cannot_write};
use crate::{majority, message, open, progress, verdict};
use anyhow::Context;
use clreplay_format::Trace;
use clreplay_inspect::reduce::Progress;
use clreplay_inspect::report::{Bundle, FailureAnalysis, Machine, Redacted, Report};
use clreplay_replay::{Runner, Settings, interruption};
use serde_json::json;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// The file to write: X.md for an issue tracker, X.html for one offline page, or X.zip for both with the reduced
    /// trace and a C program
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Compare with what this device computes, rather than with the recording. `majority` picks a device as `matrix` does
    #[arg(long, value_name = "DEVICE")]
    reference: Option<String>,
    /// The time limit for reducing the trace: for a .zip, or to quote the source where no line is found
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = run_flags::seconds)]
    budget: Duration,
    /// Leave out paths, user and host names, command lines, variables and comments, and replace the data where the
    /// failure survives that
    #[arg(long)]
    redact: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

impl Args {
    /// The trace or bundle that the report's commands name, and the suppressions. A file's name may be private too.
    fn files_to_name(&self, is_bundle: bool) -> (&Path, Option<&Path>) {
        let suppressions = self.running.comparing.suppressions_file.as_ref().map(|file| file.path.as_path());
        match self.redact {
            true => (
                Path::new(if is_bundle { "bug.zip" } else { "app.cltrace" }),
                suppressions.map(|_| Path::new("suppressions.toml")),
            ),
            false => (if is_bundle { &self.output } else { &self.trace }, suppressions),
        }
    }
}

/// The devices that a report uses, and their settings.
struct ReportDevices {
    /// The device under test, or why there is none.
    runner: anyhow::Result<Runner>,
    reference: Option<Runner>,
    /// The installed devices other than the runner's and the simulator.
    others: Vec<Runner>,
    settings: Settings,
}

impl ReportDevices {
    /// A device that the user named has to be there. Otherwise the report can be made from the recording alone.
    fn find(Args { running, reference, .. }: &Args, trace: &Trace) -> anyhow::Result<Self> {
        let runner = match running.runner(trace) {
            Ok(runner) => runner,
            Err(error) if running.names_a_device() || reference.is_some() => return Err(error),
            none => {
                return Ok(Self {
                    runner: none,
                    reference: None,
                    others: Vec::new(),
                    settings: running.settings(trace)?,
                });
            }
        };
        let reference = reference.as_ref().map(|wanted| running.other_runner(wanted, &runner)).transpose()?;
        let others =
            running.devices_beside(&runner)?.targets.iter().filter(|it| !it.is(&runner.target) && !it.is_oclgrind());
        let others = others.map(|it| running.other_runner(&running.name_of(it), &runner)).collect::<Result<_, _>>()?;
        Ok(Self { settings: runner.settings.clone(), runner: Ok(runner), reference, others })
    }

    /// The redacted trace has the user's edits in it, so the devices stop making them.
    fn redact(&mut self, trace: &Trace) -> anyhow::Result<Redacted> {
        let runners = [self.runner.as_ref().ok(), self.reference.as_ref()];
        let hosts = runners.iter().flatten().filter_map(|runner| runner.target.host());
        let names =
            hosts.flat_map(|host| host.name().split('@').map(Into::into).chain(host.machine().identity.clone()));
        let identity = Vec::from_iter(clreplay_replay::identity().into_iter().chain(names));
        let redacted = Redacted::new(trace, &self.settings, runners, &identity)?;
        let runners = self.runner.iter_mut().chain(&mut self.reference).chain(&mut self.others);
        for settings in runners.map(|runner| &mut runner.settings).chain([&mut self.settings]) {
            (settings.edits, settings.build_options) = Default::default();
        }
        Ok(redacted)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ReportFormat {
    Markdown,
    Page,
    Bundle,
}

fn format_of(path: &Path) -> anyhow::Result<ReportFormat> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().as_encoded_bytes() {
        b"md" | b"markdown" => Ok(ReportFormat::Markdown),
        b"html" | b"htm" => Ok(ReportFormat::Page),
        b"zip" => Ok(ReportFormat::Bundle),
        _ => anyhow::bail!("{}: its name must end in .md, .html or .zip", cannot_write(path)),
    }
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    let format = format_of(&args.output)?;
    let trace = open::verified(&args.trace)?;
    let saved = save::OutputFile::beside(&args.output, &[&args.trace])?;
    majority::resolve(&mut args.reference, &mut args.running, &trace, None)?;
    let comparing = &args.running.comparing;
    comparing.warn_of_unmatched(&trace);
    let sources = args.running.sources_for_binaries(&trace)?;
    // Those sources are not in the trace, so they would not be redacted with it.
    let sources = if args.redact { &[] } else { sources };
    let mut devices = ReportDevices::find(&args, &trace)?;
    let redacted = args.redact.then(|| devices.redact(&trace)).transpose()?;
    let trace = redacted.as_ref().map_or(&*trace, |redacted| &redacted.trace);
    let ReportDevices { runner, reference, others, settings } = &devices;

    let bar = progress::bar("report", trace.summary().calls);
    let mut analysis = match runner {
        Ok(runner) => {
            FailureAnalysis::run_among(trace, runner, reference.as_ref(), others, sources, &mut |stage, event| {
                bar.set_message(stage);
                progress::watcher(&bar)(event);
            })?
        }
        Err(error) => {
            bar.suspend(|| message::warn(format_args!("the trace is not replayed: {error:#}")));
            FailureAnalysis::from_recording(trace, settings, &comparing.suppressions(), &format!("{error:#}"))?
        }
    };
    analysis.gaps.extend(redacted.iter().flat_map(|redacted| redacted.notes.clone()));
    let show = &mut |progress: Progress| bar.set_message(format!("reduce: {}", progress.stage));
    let is_bundle = format == ReportFormat::Bundle;
    let bundle = match &redacted {
        _ if !is_bundle => analysis.reduce_source(args.budget, show).map(|()| None)?,
        Some(redacted) => Some(Bundle::redacted(&mut analysis, redacted, args.budget, show)?),
        None => Some(Bundle::new(&mut analysis, None, args.budget, show)?),
    };
    let here = Machine {
        system: clreplay_capture::system(),
        loader: clreplay_replay::loader_path().unwrap_or_default(),
        environment: clreplay_capture::opencl_variables(),
    };
    let mut report = Report::new(&analysis, &here)?;
    anyhow::ensure!(!interruption().load(Ordering::Relaxed), "interrupted: nothing was written");
    crate::hosts::check()?;
    let (sent, suppressions) = args.files_to_name(is_bundle);
    report.recipes = repro_commands(sent, is_bundle, trace, settings, suppressions, &analysis);
    report.disclosed =
        bundle.as_ref().map(Bundle::disclosed).or(redacted.as_ref().map(Redacted::disclosed)).unwrap_or_default();
    redacted.iter().for_each(|redacted| report.redact(redacted));
    bar.finish_and_clear();

    let mut out = io::stdout().lock();
    if !args.json {
        announce(&mut out, &report, &analysis, is_bundle)?;
    }
    let write = || {
        match (&bundle, format) {
            (Some(bundle), _) => bundle.write(&report, saved.file()?)?,
            (None, ReportFormat::Page) => saved.file()?.write_all(report.html()?.as_bytes())?,
            (None, _) => saved.file()?.write_all(report.markdown()?.as_bytes())?,
        }
        anyhow::Ok(saved.size()?)
    };
    let bytes = write().with_context(|| cannot_write(&args.output))?;
    saved.commit()?;
    if bytes > ATTACHABLE {
        message::warn("GitHub takes no attachment over 25 MB; give --reference DEVICE to reduce the data too");
    }
    if args.json {
        let line = json!({
            "output": args.output.to_string_lossy(), "bytes": bytes, "verdict": report.verdict, "title": report.title,
            "finding": analysis.finding, "disclosed": report.disclosed, "suppressed": analysis.suppressed,
            "compared_memory": analysis.compared_memory(), "expected": analysis.expected_from().code(),
            "program": analysis.program_runs,
        });
        output::json(&mut out, &args.running.with_device_fields(line, trace))?;
    } else {
        writeln!(out, "wrote {} ({})", quoted(&args.output), output::size(bytes))?;
    }
    Ok(Exit::CLEAN)
}

/// Says what was found and what the bundle will disclose, before anything is written.
fn announce(out: &mut impl Write, report: &Report, analysis: &FailureAnalysis, is_bundle: bool) -> io::Result<()> {
    writeln!(out, "{}: {}", report.verdict, shown(&report.title))?;
    analysis.gaps.iter().try_for_each(|gap| writeln!(out, "  {}", shown(gap)))?;
    verdict::write_notes(out, "suppressed", &analysis.suppressed)?;
    if let Some(runs) = &analysis.program_runs {
        writeln!(out, "{}", shown(&runs.conclusion))?;
        runs.lines().try_for_each(|line| writeln!(out, "  {}", shown(&line)))?;
    }
    if !report.disclosed.is_empty() {
        writeln!(out, "the {} will disclose:", if is_bundle { "bundle" } else { "report" })?;
    }
    report.disclosed.iter().try_for_each(|it| writeln!(out, "  {:<14} {}", it.what, shown(&it.detail)))
}
