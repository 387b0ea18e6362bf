//! The flags of `matrix` that choose its devices, and the run on those.

use crate::run_flags::Running;
use crate::{message, progress};
use clap::{ArgAction, ArgMatches, Command};
use clreplay_format::Trace;
use clreplay_inspect::matrix::Matrix;
use clreplay_replay::{Event, Runner, Target};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

enum Wanted {
    Device(String),
    Driver(PathBuf),
}

/// The flags of [`Running`], where `--device` may be given many times.
pub struct DeviceList {
    /// It names no device.
    pub running: Running,
    /// In the order of the command line.
    wanted: Vec<Wanted>,
}

impl clap::Args for DeviceList {
    fn augment_args(command: Command) -> Command {
        let device = "A device to run on: an index from `clreplay devices`, or part of a name; HOST:D for one on \
                      another machine. Give it once for each [default: all devices, unless --driver is given]";
        Running::augment_args(command).mut_arg("device", |arg| arg.action(ArgAction::Append).help(device))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for DeviceList {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let devices = matches.get_many("device").into_iter().flatten().cloned().map(Wanted::Device);
        let drivers = matches.get_many("drivers").into_iter().flatten().cloned().map(Wanted::Driver);
        let mut wanted = Vec::from_iter(places("device").zip(devices).chain(places("drivers").zip(drivers)));
        wanted.sort_by_key(|(place, _)| *place);
        let mut running = Running::from_arg_matches(matches)?;
        running.device = None;
        Ok(Self { running, wanted: wanted.into_iter().map(|(_, wanted)| wanted).collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl DeviceList {
    /// The devices that were named, each once, or else all.
    pub fn targets(&self) -> anyhow::Result<Vec<&Target>> {
        let (running, mut targets) = (&self.running, Vec::<&Target>::new());
        let of_drivers = running.drivers.iter().map(|path| running.every_driver()?.of_driver(path));
        let of_drivers = of_drivers.collect::<anyhow::Result<Vec<_>>>()?.concat();
        for wanted in &self.wanted {
            let named = match wanted {
                Wanted::Device(name) => vec![running.named(name, &of_drivers)?],
                Wanted::Driver(path) => running.every_driver()?.of_driver(path)?,
            };
            for target in named {
                if !targets.iter().any(|known| known.is(target)) {
                    targets.push(target);
                }
            }
        }
        Ok(if self.wanted.is_empty() { running.devices()?.targets.iter().collect() } else { targets })
    }
}

/// Runs a trace on these devices, with one bar for all.
pub fn run(running: &Running, targets: &[&Target], trace: &Trace) -> anyhow::Result<(Matrix, Vec<Runner>)> {
    let (settings, calls) = (running.settings(trace)?, trace.summary().calls);
    let runners = targets.iter().map(|target| running.runner_on(target, settings.clone(), trace));
    let runners = runners.collect::<anyhow::Result<Vec<_>>>()?;
    let bar = progress::bar("matrix", calls * targets.len() as u64);
    let reached = Vec::from_iter(targets.iter().map(|_| AtomicU64::new(0)));
    let watcher = |at: usize, event: &Event| match event {
        Event::Progress(call) => {
            bar.inc(call.0.saturating_sub(reached[at].fetch_max(call.0, Ordering::Relaxed)));
            bar.set_message(targets[at].device.platform_name().to_string());
        }
        Event::Said(line) => bar.suspend(|| message::pass_on(line)),
        _ => {}
    };
    Ok((Matrix::run(trace, &Vec::from_iter(&runners), &watcher)?, runners))
}
