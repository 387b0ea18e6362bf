//! `clreplay profile`: times a trace on a device, and says what got slower.

use crate::exit::Exit;
use crate::run_flags::{self, Running};
use crate::{next_step, open, output, profile_text, progress, verdict};
use clreplay_format::Trace;
use clreplay_inspect::profile::{Baseline, Plan, Profile, profile};
use clreplay_inspect::run::RunOutcome;
use clreplay_inspect::{NextStep, describe};
use clreplay_replay::Verdict;
use serde_json::{Value, json};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// Compare with this device's times, rather than with the recorded ones
    #[arg(long, value_name = "DEVICE")]
    reference: Option<String>,
    /// Exit with 1 if a kernel takes at least X times as long as on the reference, or else unedited, or else as recorded
    #[arg(long, value_name = "X", value_parser = ratio)]
    slower_than: Option<f64>,
    /// Stop repeating after this long, even if the times are not steady; a suspected slowdown gets longer
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = run_flags::seconds)]
    budget: Duration,
    /// List every kernel, launch and build, rather than the slowest
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

fn ratio(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|ratio| (1.0..f64::INFINITY).contains(ratio)).ok_or("give a number from 1 up, such as 1.5")
}

/// What the command comes to.
enum Conclusion<'a> {
    /// A call failed on this device, so nothing was timed.
    Failed(&'a RunOutcome),
    /// The same on the other side.
    BaselineFailed(&'a RunOutcome),
    WrongEdit(&'a RunOutcome),
    Slower,
    /// Some work was not run, or something that was asked for could not be compared.
    Incomplete,
    Timed,
}

impl<'a> Conclusion<'a> {
    fn of(profile: &'a Profile, has_limit: bool) -> Self {
        let has_failed = |outcome: &&RunOutcome| !outcome.findings.is_empty();
        let mut runs = [&profile.run].into_iter().chain(&profile.other_run).chain(&profile.edit);
        let is_uncompared = has_limit && profile.baseline.is_none();
        if has_failed(&&profile.run) {
            Self::Failed(&profile.run)
        } else if let Some(other) = profile.other_run.as_ref().filter(has_failed) {
            Self::BaselineFailed(other)
        } else if let Some(edit) = profile.edit.as_ref().filter(|edit| edit.unhandled().is_some()) {
            Self::WrongEdit(edit)
        } else if has_limit && profile.slower().next().is_some() {
            Self::Slower
        } else if is_uncompared || runs.any(RunOutcome::is_lacking) {
            Self::Incomplete
        } else {
            Self::Timed
        }
    }

    /// The JSON's verdict, with the exit status.
    fn verdict(&self) -> (String, Exit) {
        let verdict = match self {
            Self::Slower => return ("slower".into(), Exit::FINDING),
            Self::Timed => return ("timed".into(), Exit::CLEAN),
            Self::Failed(run) | Self::WrongEdit(run) => run.preferred().map_or(run.verdict, |finding| finding.verdict),
            Self::BaselineFailed(_) | Self::Incomplete => Verdict::Incomplete,
        };
        (verdict.to_string(), verdict.into())
    }
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let trace = open::verified(&args.trace)?;
    let runner = args.running.runner(&trace)?;
    args.running.comparing.warn_of_unmatched(&trace);
    let reference = args.reference.as_ref().map(|wanted| args.running.other_runner(wanted, &runner)).transpose()?;
    let mut plan = Plan::default();
    (plan.reference, plan.slower_than, plan.budget) = (reference.as_ref(), args.slower_than, args.budget);

    let bar = progress::bar("profile", trace.summary().calls);
    let on_round = |round| bar.set_message(if round == 0 { "warm-up".into() } else { format!("round {round}") });
    let profile = profile(&trace, &runner, plan, &on_round, &mut progress::watcher(&bar))?;
    drop(bar);

    let (conclusion, mut out) = (Conclusion::of(&profile, args.slower_than.is_some()), io::stdout().lock());
    match args.json {
        true => {
            output::json(&mut out, &args.running.with_device_fields(json_of(&args, &profile, &conclusion), &trace))?
        }
        false => write(&mut out, &args, &trace, &profile, &conclusion, &args.running.flags(&runner))?,
    }
    Ok(conclusion.verdict().1)
}

fn json_of(args: &Args, profile: &Profile, conclusion: &Conclusion) -> Value {
    let Profile { run, other_run, figures, total, .. } = profile;
    let reference = other_run.as_ref().filter(|_| profile.baseline == Some(Baseline::Reference));
    let failure = match conclusion {
        Conclusion::Failed(run) | Conclusion::BaselineFailed(run) => Some(run),
        _ => None,
    };
    let skipped =
        run.skipped.iter().chain(other_run.iter().flat_map(|it| &it.skipped).filter(|it| !run.skipped.contains(it)));
    json!({
        "trace": args.trace.to_string_lossy(), "verdict": conclusion.verdict().0,
        "device": describe::device(&run.device), "baseline": profile.baseline,
        "reference": reference.filter(|_| failure.is_none()).map(|run| describe::device(&run.device)),
        "slower": Vec::from_iter(profile.slower().map(|kernel| &kernel.name)), "threshold": profile.threshold,
        "seconds": failure.is_none().then_some(total.seconds), "spread": failure.is_none().then_some(total.spread),
        "reference_seconds": total.reference_seconds, "change": profile.total_change,
        "rounds": profile.rounds, "steady": profile.is_steady,
        "clock": if profile.by_host_clock { "host" } else { "device" },
        "kernels": figures.kernels, "launches": figures.launches, "transfers": figures.transfers,
        "builds": figures.builds,
        "failure": failure, "edit": profile.edit,
        "notes": profile.notes, "skipped": Vec::from_iter(skipped), "adapted": run.adapted,
    })
}

fn write(
    out: &mut impl Write,
    args: &Args,
    trace: &Trace,
    profile: &Profile,
    conclusion: &Conclusion,
    flags: &str,
) -> io::Result<()> {
    match conclusion {
        Conclusion::Failed(run) => {
            verdict::write(out, run, trace)?;
            writeln!(out, "  Nothing was timed.")?;
            next_step::write(out, NextStep::Bisect, &args.trace, flags)
        }
        Conclusion::BaselineFailed(run) => {
            let side =
                if profile.baseline == Some(Baseline::Reference) { "on the reference" } else { "without the edit" };
            writeln!(out, "incomplete: nothing was timed, since the trace does not run {side}\n")?;
            verdict::write(out, run, trace)
        }
        Conclusion::WrongEdit(run) => {
            profile_text::write(out, profile, trace, args.all)?;
            writeln!(out)?;
            verdict::write(out, run, trace)?;
            // Other commands compare with the recording, and allow for the edit's own rounding.
            let shows_again = run.reference.is_none() && !profile.is_edit_less_precise;
            next_step::write(out, NextStep::after_run(run, trace).filter(|_| shows_again), &args.trace, flags)
        }
        _ => {
            profile_text::write(out, profile, trace, args.all)?;
            if matches!(conclusion, Conclusion::Incomplete) {
                writeln!(out, "incomplete: not everything could be run and compared")?;
            }
            let worst = profile.slower().max_by(|a, b| a.time.lost_seconds().total_cmp(&b.time.lost_seconds()));
            let kernel = worst.or(profile.figures.kernels.first());
            kernel.map_or(Ok(()), |kernel| next_step::write_benchmark(out, trace, kernel.call, &args.trace, flags))
        }
    }
}
