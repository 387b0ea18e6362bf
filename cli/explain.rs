//! `clreplay explain`: says why a call goes wrong.

use crate::exit::Exit;
use crate::finding::{self, shown, suspect};
use crate::output::{self, counted};
use crate::run_flags::Running;
use crate::{majority, message, next_step, open, progress, verdict};
use clreplay_format::CallIndex;
use clreplay_inspect::explain::{self, Explanation, FoundCause, Selection};
use clreplay_inspect::run::RunOutcome;
use clreplay_inspect::{NextStep, describe};
use clreplay_model::recorded_device;
use clreplay_replay::{Finding, Note, Suspect};
use serde_json::json;
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// The call to explain [default: the one that `bisect` finds, else each kernel and shape of launch]
    #[arg(long, value_name = "N")]
    call: Option<u64>,
    /// Compare with what this device computes, statement by statement, rather than with the recording. `majority` picks a
    /// device as `matrix` does
    #[arg(long, value_name = "DEVICE")]
    reference: Option<String>,
    /// The time limit for Oclgrind on each launch; 0 turns Oclgrind off
    #[arg(long, value_name = "SECONDS", default_value_t = explain::OCLGRIND_SECONDS)]
    oclgrind_time: u64,
    /// The time for further shapes of launch, once one launch of each kernel has been examined
    #[arg(long, value_name = "SECONDS", default_value_t = explain::BUDGET_SECONDS)]
    budget: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    let trace = open::verified(&args.trace)?;
    args.running.comparing.warn_of_unmatched(&trace);
    majority::resolve(&mut args.reference, &mut args.running, &trace, args.call.map(CallIndex))?;
    let sources = args.running.sources_for_binaries(&trace)?;
    let runner = args.running.runner(&trace)?;
    let reference = args.reference.as_ref().map(|wanted| args.running.other_runner(wanted, &runner)).transpose()?;
    let mut options = explain::Options::default();
    (options.oclgrind_time, options.budget) =
        (Duration::from_secs(args.oclgrind_time), Duration::from_secs(args.budget));
    (options.reference, options.devices) = (reference.as_ref(), &args.running.devices_beside(&runner)?.targets);
    options.sources = sources;
    let bar = progress::bar("explain", trace.summary().calls);
    let watcher = &mut progress::watcher(&bar);
    let (outcome, explanation) = match args.call.map(CallIndex).map(Selection::Call) {
        Some(call) => (None, explain::explain_with(&trace, &runner, call, options, watcher)?),
        None => explain::bisect_and_explain(&trace, &runner, options, watcher).map(|it| (Some(it.0), it.1))?,
    };
    let finding = outcome.as_ref().and_then(RunOutcome::preferred);
    bar.finish_and_clear();
    crate::hosts::check()?;

    let out = &mut io::stdout().lock();
    let is_incomplete = outcome.as_ref().is_some_and(|outcome| outcome.unhandled().is_none() && outcome.is_lacking());
    let suppressed = outcome.as_ref().map_or(&[][..], |outcome| &outcome.suppressed);
    let inconclusive = explanation.inconclusive.as_ref().filter(|_| explanation.causes.is_empty());
    if args.json {
        let mut line = json!(explanation);
        line["finding"] = json!(finding);
        line["suppressed"] = json!(suppressed);
        if let Some(reference) = &reference {
            line["reference"] = json!(describe::device(&reference.target.device));
        }
        output::json(out, &args.running.with_device_fields(line, &trace))?;
    } else {
        match (finding, &explanation.calls[..]) {
            (Some(finding), _) => writeln!(out, "{}", finding::headline(finding, trace.summary().launches))?,
            (None, [first, ..]) if args.call.is_some() => writeln!(out, "{}", suspect(first))?,
            (None, calls) => writeln!(
                out,
                "`bisect` finds nothing{}; examined {}",
                if is_incomplete { ", though it could not check everything" } else { "" },
                examined(calls),
            )?,
        }
        match (&reference, recorded_device(trace.summary())) {
            (Some(reference), _) => writeln!(out, "  reference    {}", reference.target.device)?,
            (None, Some(recorded)) => writeln!(out, "  recorded on  {recorded}")?,
            (None, None) => {}
        }
        writeln!(out, "  replayed on  {}", runner.target.device)?;
        write(out, &explanation)?;
        let handled = outcome.iter().flat_map(|it| &it.findings).filter(|it| it.handled && Some(*it) != finding);
        verdict::write_notes(out, "handled", &handled.map(Finding::status_note).collect::<Vec<_>>())?;
        verdict::write_notes(out, "suppressed", suppressed)?;
        let (mut step, mut reference) =
            (NextStep::after_explain(&explanation).map(|it| it.given(finding)), args.reference);
        // A `host` trace has no results for a launch, but another device can give them.
        let after_bisect = outcome.as_ref().and_then(|outcome| NextStep::after_run(outcome, &trace));
        if step.is_none() && after_bisect == Some(NextStep::BisectWithReference) {
            reference = args.running.index_of_another_device(&trace, &runner)?;
            step = after_bisect.filter(|_| reference.is_some());
        }
        let flags = args.running.flags(&runner) + &next_step::reference_flag(reference.as_deref());
        next_step::write(out, step, &args.trace, &flags)?;
    }
    if let Some(why) = inconclusive {
        message::say(format_args!("finding no cause shows nothing, since {}", shown(why)));
    }
    Ok(match &explanation.causes[..] {
        [] if is_incomplete || inconclusive.is_some() => Exit::TROUBLE,
        [] => Exit::CLEAN,
        _ => Exit::FINDING,
    })
}

/// "7 launches of 3 kernels".
fn examined(calls: &[Suspect]) -> String {
    let kernels: Vec<_> = calls.iter().filter_map(|it| it.kernel.as_ref()).collect();
    let launches = format!("{} {}", kernels.len(), if kernels.len() == 1 { "launch" } else { "launches" });
    format!("{launches} of {}", counted(HashSet::<_>::from_iter(kernels).len() as u64, "kernel"))
}

fn write(out: &mut impl Write, explanation: &Explanation) -> io::Result<()> {
    for found in &explanation.causes {
        let call = explanation.calls.iter().find(|it| it.call == found.call).map(suspect).unwrap_or_default();
        writeln!(out, "\n{}: {call}", found.cause)?;
        found.evidence.lines().try_for_each(|line| writeln!(out, "  {}", shown(line)))?;
        if let FoundCause { file: Some(file), line: Some(line), source: Some(source), .. } = found {
            finding::source_line(out, file, *line, source)?;
        }
    }
    match (&explanation.causes[..], &explanation.inconclusive) {
        ([], None) => writeln!(out, "\nno cause found")?,
        ([], Some(_)) => writeln!(out, "\nno cause found, but not every call could be run")?,
        _ => writeln!(out)?,
    }
    verdict::write_notes(out, "note", &explanation.remarks)?;
    if !explanation.tried.is_empty() {
        writeln!(out, "  tried: {}", explanation.tried.join(", "))?;
    }
    let notes = explanation.not_tried.iter().map(Note::from);
    let not_tried = notes.map(|note| Note { call: note.call.filter(|_| explanation.calls.len() > 1), ..note });
    verdict::write_notes(out, "not tried", &not_tried.collect::<Vec<_>>())
}
