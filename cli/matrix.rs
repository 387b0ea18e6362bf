//! `clreplay matrix`: bisects on many devices, and names those that disagree with the majority.

use crate::exit::Exit;
use crate::junit::{JunitFile, TestCase};
use crate::matrix_devices::{self, DeviceList};
use crate::run_flags::Running;
use crate::{majority, matrix_text, next_step, open, output, suggested_flags, verdict};
use clreplay_format::Trace;
use clreplay_inspect::matrix::Matrix;
use clreplay_inspect::{NextStep, describe};
use clreplay_model::recorded_device;
use clreplay_replay::{Target, Verdict};
use serde_json::{Value, json};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// Also write the results to this file as JUnit XML, one test case for each device
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    devices: DeviceList,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let junit = args.junit.as_deref().map(|path| JunitFile::create(path, &[&args.trace])).transpose()?;
    let mut cases = Vec::new();
    let exit = run_and_print(&args, junit.is_some().then_some(&mut cases));
    // The results of an earlier run must not stay in the file.
    if let Some(error) = exit.as_ref().err().filter(|_| cases.is_empty()) {
        cases.push(TestCase::new(&args.trace.to_string_lossy(), Err(&format!("{error:#}")), Duration::ZERO));
    }
    junit.map_or(Ok(()), |junit| junit.write("matrix", &cases))?;
    exit
}

fn run_and_print(args: &Args, cases: Option<&mut Vec<TestCase>>) -> anyhow::Result<Exit> {
    let (trace, running) = (open::verified(&args.trace)?, &args.devices.running);
    running.comparing.warn_of_unmatched(&trace);
    let targets = args.devices.targets()?;
    let (matrix, runners) = matrix_devices::run(running, &targets, &trace)?;
    if let Some(cases) = cases {
        *cases = test_cases(&matrix, &targets, &trace, &args.trace)?;
    }

    let out = &mut io::stdout().lock();
    if args.json {
        output::json(out, &running.with_fields(to_json(&matrix, &targets, &trace, &args.trace), None))?;
    } else {
        matrix_text::write(out, &matrix, &targets, &trace)?;
        if let Some((step, devices)) = step_after(running, &matrix, &targets, &trace) {
            next_step::write(out, step, &args.trace, &(running.flags(&runners[0]) + &devices))?;
        }
    }
    // What one device lacks takes nothing from a finding on the others. A device that was not run may have been the outlier.
    let exits = matrix.outcomes.iter().flatten().map(|outcome| Exit::from(outcome.verdict));
    Ok(match exits.clone().any(|exit| exit == Exit::FINDING) {
        _ if matrix.outcomes.iter().any(Result::is_err) => Exit::TROUBLE,
        true => Exit::FINDING,
        false => exits.max().unwrap_or(Exit::TROUBLE),
    })
}

/// What to do next, with the flags that name its devices.
fn step_after(running: &Running, matrix: &Matrix, targets: &[&Target], trace: &Trace) -> Option<(NextStep, String)> {
    let flags = |device: &Target, reference: Option<&Target>| {
        let reference = reference.map(|it| running.name_of(it));
        suggested_flags::flag("--device", running.name_of(device)) + &next_step::reference_flag(reference.as_deref())
    };
    let Some(disagreement) = matrix.preferred() else {
        let mut outcomes =
            matrix.outcomes.iter().zip(targets).filter_map(|(it, target)| Some((it.as_ref().ok()?, target)));
        let (outcome, target) = outcomes.find(|(outcome, _)| outcome.verdict.is_finding())?;
        return Some((NextStep::after_run(outcome, trace)?, flags(target, None)));
    };
    let real_first = |at: &usize| targets[*at].is_oclgrind();
    let outlier = disagreement.outliers().min_by_key(real_first).map(|at| targets[at]);
    let reference = outlier.and_then(|outlier| majority::reference(disagreement, targets, Some(outlier)));
    let device = outlier.or(disagreement.unlike_recording().min_by_key(real_first).map(|at| targets[at]))?;
    let is_read_back = disagreement.kernel.is_none() && trace.call(disagreement.call).ok()??.download().is_some();
    let step = match reference {
        Some(_) if is_read_back => NextStep::BisectWithReference,
        _ => NextStep::Explain(disagreement.call),
    };
    Some((step, flags(device, reference)))
}

fn to_json(matrix: &Matrix, targets: &[&Target], trace: &Trace, path: &Path) -> Value {
    let devices = targets.iter().zip(&matrix.outcomes).map(|(target, outcome)| {
        let mut fields = describe::device(&target.device);
        let finding = outcome.as_ref().ok().and_then(|outcome| outcome.first());
        fields["index"] = json!(target.index);
        fields["host"] = json!(target.host().map(|host| host.name()));
        fields["driver_path"] = json!(target.driver_path().map(Path::to_string_lossy));
        fields["verdict"] = json!(outcome.as_ref().ok().map(|outcome| outcome.verdict));
        fields["call"] = json!(finding.map(|finding| finding.call));
        fields["kernel"] = json!(finding.and_then(|finding| finding.kernel.as_ref()));
        fields["error"] = json!(outcome.as_ref().err());
        fields
    });
    json!({
        "trace": path.to_string_lossy(), "devices": Value::from_iter(devices), "outliers": matrix.outliers(),
        "recorded": recorded_device(trace.summary()).map(describe::device),
        "recording_is_outlier": matrix.is_recording_outlier(),
        "kernels": matrix.rows, "disagreements": matrix.disagreements,
    })
}

/// An outlier fails, even if it agrees with the recording. A device passes if it differs only where the majority is on
/// its side. The recording has a case only if it is an outlier.
fn test_cases(matrix: &Matrix, targets: &[&Target], trace: &Trace, path: &Path) -> anyhow::Result<Vec<TestCase>> {
    let (conclusion, outliers) = (matrix_text::conclusion(matrix, targets), matrix.outliers());
    let name = |device: &dyn std::fmt::Display| format!("{} on {device}", path.to_string_lossy());
    let (mut table, mut cases) = (Vec::new(), Vec::new());
    matrix_text::write(&mut table, matrix, targets, trace)?;
    let table = String::from_utf8(table)?;
    for (at, target) in targets.iter().enumerate() {
        let (name, time) = (name(target), matrix.times[at]);
        let outcome = match &matrix.outcomes[at] {
            Ok(outcome) => outcome,
            Err(error) => {
                cases.push(TestCase::new(&name, Err(error), time));
                continue;
            }
        };
        let mut text = Vec::new();
        verdict::write(&mut text, outcome, trace)?;
        let text = format!("{}\n{table}", String::from_utf8(text)?);
        let overruled = match outliers.contains(&at) {
            true => (!outcome.verdict.is_finding()).then_some(Verdict::Differs),
            false => matrix.is_cleared(at).then_some(Verdict::Same),
        };
        cases.push(match overruled {
            Some(verdict) => TestCase::with_verdict(&name, Some(verdict), &conclusion, &table, time),
            None => TestCase::new(&name, Ok((outcome, &text)), time),
        });
    }
    let recording = || {
        TestCase::with_verdict(
            &name(&"the recorded device"),
            Some(Verdict::Differs),
            &conclusion,
            &table,
            Duration::ZERO,
        )
    };
    cases.extend(matrix.is_recording_outlier().then(recording));
    Ok(cases)
}
