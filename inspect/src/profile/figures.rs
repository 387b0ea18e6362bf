//! The figures of a profile. They serialise to the command's JSON.

use super::change::{Change, Comparison};
use super::series::Series;
use super::side::Side;
use super::table::Row;
use clreplay_format::{CallIndex, Trace};
use clreplay_replay::timing::Subject;
use serde::Serialize;

/// How long some calls take.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Time {
    /// The sum of each call's median over the rounds.
    pub seconds: f64,
    /// The distance between the quartiles, as a fraction of that.
    pub spread: f64,
    /// The same calls' time in the baseline, if that has one.
    pub reference_seconds: Option<f64>,
}

/// The launches of the kernels of one name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelTime {
    /// The name, as the driver has it.
    pub name: String,
    /// How many there are.
    pub launches: u64,
    /// Their time.
    #[serde(flatten)]
    pub time: Time,
    /// How that compares with the baseline.
    pub change: Option<Change>,
    /// The launch to look into: the one that lost most time against the baseline, or else the slowest.
    pub call: CallIndex,
}

/// One launch or, in a very long trace, consecutive launches of a kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LaunchTime {
    /// The launch, or the slowest of them.
    pub call: CallIndex,
    /// The kernel.
    pub kernel: String,
    /// How many launches it stands for.
    pub count: u64,
    /// Their time.
    #[serde(flatten)]
    pub time: Time,
}

/// The transfers by one function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TransferTime {
    /// The function.
    pub function: String,
    /// How many there are.
    pub count: u64,
    /// What they move.
    pub bytes: u64,
    /// Their bandwidth, if they take any time.
    pub bytes_per_second: Option<f64>,
    /// Their time.
    #[serde(flatten)]
    pub time: Time,
}

/// One build, compile or link, by the host's clock.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BuildTime {
    /// The call.
    pub call: CallIndex,
    /// Its function.
    pub function: String,
    /// Its time in the warm-up, with the driver's cache empty.
    pub first_seconds: f64,
    /// The same on the reference device.
    pub reference_first_seconds: Option<f64>,
    /// Its time in the rounds, where the cache may hold it.
    #[serde(flatten)]
    pub time: Time,
}

/// All of a profile's figures, each list with the slowest first.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// Time by kernel.
    pub kernels: Vec<KernelTime>,
    /// Time by launch.
    pub launches: Vec<LaunchTime>,
    /// Time by kind of transfer.
    pub transfers: Vec<TransferTime>,
    /// Time by build.
    pub builds: Vec<BuildTime>,
}

impl Time {
    pub(super) fn new(series: &Series, reference_seconds: Option<f64>) -> Self {
        Self { seconds: series.seconds(), spread: series.spread(), reference_seconds }
    }

    /// How many times as long as in the baseline the calls take.
    pub fn ratio(&self) -> Option<f64> {
        Some(self.seconds / self.reference_seconds?).filter(|ratio| ratio.is_finite())
    }

    /// How much longer they take.
    pub fn lost_seconds(&self) -> f64 {
        self.seconds - self.reference_seconds.unwrap_or(0.0)
    }
}

impl Figures {
    /// Adds one subject's figures. `other` is its row on the other side.
    pub(super) fn add(&mut self, subject: &Subject, row: &Row, other: Option<&Row>, compared: Option<Comparison>) {
        let series = row.series();
        // Where the recording has the times of only some launches, the others are taken to have changed alike.
        let time = Time::new(&series, compared.map(|it| series.seconds() / it.ratio));
        match subject {
            _ if series.0.is_empty() => {}
            Subject::Kernel(name) => {
                let (name, first) = (name.lossy().into_owned(), self.launches.len());
                let mut others = other.into_iter().flat_map(Row::groups);
                for group in row.groups() {
                    let on_other_side = others.next().map(|other| Series(vec![&other.rounds]).seconds());
                    let time = Time::new(&Series(vec![&group.rounds]), on_other_side.or(group.recorded));
                    self.launches.push(LaunchTime { call: group.call, kernel: name.clone(), count: group.count, time });
                }
                let change = compared.map(|it| it.change);
                let weight = |it: &&LaunchTime| match change {
                    Some(Change::Slower) => it.time.reference_seconds.map_or(f64::MIN, |_| it.time.lost_seconds()),
                    _ => it.time.seconds,
                };
                let worst = self.launches[first..].iter().max_by(|a, b| weight(a).total_cmp(&weight(b)));
                let call = worst.map_or(row.first_call, |launch| launch.call);
                self.kernels.push(KernelTime { name, launches: row.count, time, change, call });
            }
            Subject::Transfer(function) => {
                let (function, count, bytes) = (function.clone(), row.count, row.bytes);
                let bytes_per_second = Some(bytes as f64 / time.seconds).filter(|rate| rate.is_finite());
                self.transfers.push(TransferTime { function, count, bytes, bytes_per_second, time });
            }
            Subject::Build(call) => {
                let (function, first_seconds, reference_first_seconds) = Default::default();
                self.builds.push(BuildTime { call: *call, function, first_seconds, reference_first_seconds, time });
            }
            _ => {}
        }
    }

    /// Adds what is known of each build beside its rounds, and puts all in order.
    pub(super) fn complete(&mut self, trace: &Trace, here: &Side, reference: Option<&Side>) {
        for build in &mut self.builds {
            let first = |side: &Side| side.first_builds.get(&build.call).copied();
            (build.first_seconds, build.reference_first_seconds) =
                (first(here).unwrap_or(0.0), reference.and_then(first));
            build.function = trace.call(build.call).ok().flatten().map_or("", |call| call.function.name).into();
        }
        self.kernels.sort_by(|a, b| b.time.seconds.total_cmp(&a.time.seconds).then(a.call.cmp(&b.call)));
        self.launches.sort_by(|a, b| b.time.seconds.total_cmp(&a.time.seconds).then(a.call.cmp(&b.call)));
        self.transfers.sort_by(|a, b| b.time.seconds.total_cmp(&a.time.seconds));
        self.builds.sort_by(|a, b| b.first_seconds.total_cmp(&a.first_seconds));
    }
}
