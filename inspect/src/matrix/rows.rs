//! Sums up each kernel's launches on each device, for the table.

use super::Disagreement;
use super::device_run::{CallResult, DeviceRun};
use clreplay_format::{CallIndex, Contents, Trace};
use clreplay_model::samples::is_sample;
use clreplay_replay::{Finding, SeenIn, Verdict};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// What the calls of a row gave on one device, against the recording.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cell {
    /// `same`, `unstable`, `suppressed`, `partly same`, `not checked`, `varies`, `succeeds` where the recording failed, or a finding's verdict.
    pub result: String,
    /// Whether the device disagrees with a majority at one of them.
    pub outlier: bool,
}

/// The launches of one kernel, or the findings in one other function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The kernel or the function. It is not escaped.
    pub name: String,
    /// How many of the calls are compared.
    pub calls: u64,
    /// One for each device.
    pub devices: Vec<Cell>,
}

impl Row {
    /// Whether each call agrees with the recording on each device.
    pub(super) fn is_same_everywhere(&self) -> bool {
        self.devices.iter().all(|cell| cell.result == Verdict::Same.to_string())
    }
}

/// One device's part of a row, while calls are added.
#[derive(Clone, Default)]
struct Tally<'a> {
    agreeing: u64,
    /// How many calls agree but for values that cannot be compared, and how many but for what the user suppressed.
    unstable: u64,
    suppressed: u64,
    /// The first fault, or else the first thing that the device lacks.
    finding: Option<&'a Finding>,
}

impl<'a> Tally<'a> {
    fn add(&mut self, run: &'a DeviceRun, call: CallIndex, runs_alone: bool) {
        let result = run.result(call, runs_alone);
        self.agreeing += u64::from(result == Some(CallResult::AsRecorded));
        if let Some(outcome) = run.outcome.as_ref().ok().filter(|it| result.is_none() && !it.unverified.contains(&call))
        {
            let is_suppressed = outcome.suppressed_calls.contains(&call);
            self.suppressed += u64::from(is_suppressed);
            self.unstable += u64::from(!is_suppressed && outcome.unstable_calls.contains(&call));
        }
        let finding = run.finding(call).filter(|it| result.is_some() || !it.verdict.is_finding());
        let rank = |it: &&Finding| (!it.verdict.is_finding(), it.handled);
        self.finding = self.finding.into_iter().chain(finding).min_by_key(rank);
    }

    fn result(&self, calls: u64) -> String {
        match self.finding {
            Some(finding) if finding.varies == Some(true) => "varies".into(),
            Some(finding) if finding.seen_in == Some(SeenIn::Recording) => "succeeds".into(),
            Some(finding) => finding.verdict.to_string(),
            None if self.agreeing == calls => Verdict::Same.to_string(),
            None if self.agreeing + self.unstable == calls => "unstable".into(),
            None if self.agreeing + self.unstable + self.suppressed == calls => "suppressed".into(),
            None if self.agreeing > 0 => "partly same".into(),
            None => "not checked".into(),
        }
    }
}

fn name_of(function: &str, kernel: Option<&str>) -> String {
    kernel.unwrap_or(function).to_owned()
}

pub(super) fn of(trace: &Trace, runs: &[DeviceRun], until: Option<CallIndex>, disputes: &[Disagreement]) -> Vec<Row> {
    let is_full = trace.summary().origin.contents == Contents::Full;
    let (mut places, mut rows) = (FxHashMap::default(), Vec::<(String, u64, Vec<Tally>)>::new());
    let calls = trace.calls(CallIndex(0)).map_while(Result::ok);
    for call in calls.take_while(|call| until.is_none_or(|until| call.index <= until)) {
        let runs_alone = is_full || is_sample(&call);
        let name = match runs.iter().find_map(|run| run.finding(call.index)) {
            Some(finding) => name_of(&finding.function, finding.kernel.as_deref()),
            None if runs_alone && call.is_launch() && call.succeeded() => {
                name_of(call.function.name, call.kernel.as_ref().map(|name| name.lossy()).as_deref())
            }
            None => continue,
        };
        let at = *places.entry(name).or_insert_with_key(|name| {
            rows.push((name.clone(), 0, vec![Tally::default(); runs.len()]));
            rows.len() - 1
        });
        rows[at].1 += 1;
        rows[at].2.iter_mut().zip(runs).for_each(|(tally, run)| tally.add(run, call.index, runs_alone));
    }
    let row = |(name, calls, tallies): (String, u64, Vec<Tally>)| {
        let own = disputes.iter().filter(|it| name_of(&it.function, it.kernel.as_deref()) == name);
        let outliers = Vec::from_iter(own.flat_map(Disagreement::outliers));
        let cell = |(at, tally): (usize, &Tally)| Cell { result: tally.result(calls), outlier: outliers.contains(&at) };
        Row { devices: tallies.iter().enumerate().map(cell).collect(), name, calls }
    };
    rows.into_iter().map(row).collect()
}
