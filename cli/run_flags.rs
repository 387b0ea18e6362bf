//! The flags of every command that runs a trace, and the set-up that follows from them.

use crate::device_choice::DeviceChoice;
use crate::hosts::{self, HostFlag};
use crate::machines::Machines;
use crate::message::{say, warn};
use crate::output::quoted;
use crate::suggested_flags;
use crate::suppressions::SuppressionsFile;
use anyhow::Context;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clreplay_format::{Device, Text, Trace};
use clreplay_inspect::sources;
use clreplay_model::recorded_device;
use clreplay_replay::compare::Tolerance;
use clreplay_replay::suppress::Suppressions;
use clreplay_replay::{Devices, Runner, Settings, Target, sandbox_gaps};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::time::Duration;

/// How far values may differ.
#[derive(clap::Args)]
#[command(next_help_heading = "Comparing")]
pub struct Comparing {
    /// Allow no difference at all, not even rounding
    #[arg(long, conflicts_with_all = ["rtol", "atol", "ulp"])]
    exact: bool,
    /// Allow floats to differ by this fraction of the recorded value
    #[arg(long, value_name = "X", value_parser = amount)]
    rtol: Option<f64>,
    /// Allow floats, and pixels rounded from them, to differ by this much
    #[arg(long, value_name = "X", value_parser = amount)]
    atol: Option<f64>,
    /// Allow floats to differ by this many representable values
    #[arg(long, value_name = "N")]
    ulp: Option<u64>,
    /// Ignore the known differences that this TOML file lists, or give them a tolerance of their own
    #[arg(long = "suppressions", value_name = "FILE")]
    #[arg(value_parser = PathBufValueParser::new().try_map(SuppressionsFile::read))]
    pub suppressions_file: Option<SuppressionsFile>,
}

impl Comparing {
    pub fn tolerance(&self) -> Tolerance {
        Tolerance { exact: self.exact, rtol: self.rtol, atol: self.atol, ulp: self.ulp }
    }

    pub fn suppressions(&self) -> Suppressions {
        self.suppressions_file.as_ref().map(|file| file.entries.clone()).unwrap_or_default()
    }

    /// Warns of the suppressions that match nothing in a command's only trace.
    pub fn warn_of_unmatched(&self, trace: &Trace) {
        if let Some(file) = &self.suppressions_file {
            file.match_in(trace);
            file.warn_of_unmatched(1);
        }
    }

    /// The flag with which a next command has the same suppressions.
    pub fn suppressions_flag(&self) -> String {
        suggested_flags::suppressions(self.suppressions_file.as_ref().map(|file| file.path.as_os_str()))
    }
}

/// Where and how a trace runs.
#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
pub struct Running {
    /// An index from `clreplay devices`, or part of a platform's or else a device's name; HOST:D for one on another
    /// machine [default: the recorded device, else the first GPU, else the first device]
    #[arg(long, value_name = "D")]
    pub device: Option<String>,
    #[command(flatten)]
    pub host: HostFlag,
    /// Run on this driver, which need not be installed: its library, its .icd file, or a folder that holds either
    #[arg(long = "driver", value_name = "PATH")]
    pub drivers: Vec<PathBuf>,
    /// How long one call may take before it counts as a hang
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Build the edited files in this folder, which `extract --sources` wrote
    #[arg(long, value_name = "DIR")]
    sources: Option<PathBuf>,
    /// Add these options to every build
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    build_options: Option<OsString>,
    /// Load recorded binaries, even where their source is known
    #[arg(long)]
    recorded_binaries: bool,
    /// Run the driver, and so the trace's kernels, without the sandbox
    #[arg(long)]
    no_sandbox: bool,
    #[command(flatten)]
    pub comparing: Comparing,
    #[arg(skip)]
    machines: Machines,
    #[arg(skip)]
    sources_for_binaries: OnceLock<Vec<Text>>,
}

fn amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|amount| (0.0..f64::INFINITY).contains(amount));
    amount.ok_or("give a number that is not negative, such as 1e-4")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a number of seconds above 0, such as 2.5")
}

impl Running {
    /// The drivers of `--host`, or else of this machine, whether or not each gives a device.
    pub fn every_driver(&self) -> anyhow::Result<&DeviceChoice> {
        self.machines.ask(self.host.name.as_deref(), !self.no_sandbox, &self.drivers)
    }

    /// The same, if each of `--driver` gives a device. An installed driver must never run in the place of one.
    fn choice(&self) -> anyhow::Result<&DeviceChoice> {
        let choice = self.every_driver()?;
        self.drivers.iter().try_for_each(|path| choice.of_driver(path).map(drop))?;
        Ok(choice)
    }

    /// Whether this is the machine of `--driver`, and of every device that is named without a host.
    fn is_default_machine(&self, host: Option<&str>) -> bool {
        host.map(hosts::without_brackets) == self.host.name.as_deref().map(hosts::without_brackets)
    }

    fn choice_on(&self, host: Option<&str>) -> anyhow::Result<&DeviceChoice> {
        if self.is_default_machine(host) { self.choice() } else { self.machines.ask(host, !self.no_sandbox, &[]) }
    }

    /// The drivers of the machine that `[HOST:]DEVICE` is on, and the device's name there. A device's own name can hold
    /// a colon, so a text that fits one on the default machine is that device.
    fn machine_of<'a>(&self, wanted: &'a str) -> anyhow::Result<(&DeviceChoice, &'a str)> {
        let is_own_name = || match self.every_driver() {
            Ok(choice) => Ok(choice.knows(wanted)),
            // This machine needs no OpenCL to use another's.
            Err(_) if self.host.name.is_none() => Ok(false),
            Err(error) => Err(error),
        };
        match hosts::split(wanted) {
            Some((host, device)) if host.ends_with(']') || !is_own_name()? => {
                let context = || format!("`{wanted}` is taken for a device on another machine");
                Ok((self.choice_on(Some(host)).with_context(context)?, device))
            }
            _ => Ok((self.choice()?, wanted)),
        }
    }

    /// The device that `[HOST:]DEVICE` names. `taken` are those that the command has already.
    pub fn named(&self, wanted: &str, taken: &[&Target]) -> anyhow::Result<&Target> {
        self.named_or_default(wanted, taken, None)
    }

    /// The same, where `HOST:` alone is that host's default for a trace that was `recorded` on this device.
    fn named_or_default(&self, wanted: &str, taken: &[&Target], recorded: Option<&Device>) -> anyhow::Result<&Target> {
        if !self.drivers.is_empty() {
            self.choice()?;
        }
        let (choice, device) = self.machine_of(wanted)?;
        if device.is_empty() && !wanted.is_empty() { choice.default_for(recorded) } else { choice.named(device, taken) }
    }

    /// A text that [`Self::named`] takes for this device.
    pub fn name_of(&self, target: &Target) -> String {
        let host = target.host().map(|host| host.name()).filter(|host| !self.is_default_machine(Some(host)));
        host.map_or(target.index.to_string(), |host| hosts::joined(host, target.index))
    }

    /// Whether the user said where the trace is to run, so that a command may not do without a device.
    pub fn names_a_device(&self) -> bool {
        self.device.is_some() || self.host.name.is_some() || !self.drivers.is_empty()
    }

    /// The installed devices, of which there is at least one.
    pub fn devices(&self) -> anyhow::Result<&Devices> {
        self.choice()?.devices()
    }

    /// The devices of the machine that this runner's is on.
    pub fn devices_beside(&self, runner: &Runner) -> anyhow::Result<&Devices> {
        self.choice_on(runner.target.host().map(|host| host.name()))?.devices()
    }

    /// A command's JSON, with what is known of the choice of a device for this trace, if the command looked for one.
    pub fn with_device_fields(&self, line: impl serde::Serialize, trace: &Trace) -> serde_json::Value {
        self.with_fields(serde_json::json!(line), recorded_device(trace.summary()))
    }

    /// The same, given the trace's device.
    pub fn with_fields(&self, mut line: serde_json::Value, recorded: Option<&Device>) -> serde_json::Value {
        let host = self.device.as_deref().and_then(hosts::split).and_then(|(host, _)| self.machines.known(Some(host)));
        if let Some(choice) = host.or_else(|| self.machines.known(self.host.name.as_deref())) {
            choice.add_fields(&mut line, recorded.filter(|_| self.device.is_none()));
        }
        line
    }

    /// The settings for running this trace.
    pub fn settings(&self, trace: &Trace) -> anyhow::Result<Settings> {
        static WARNED: Once = Once::new();
        if let Some(gap) = sandbox_gaps().filter(|_| !self.no_sandbox) {
            // Oclgrind runs here even so.
            let worker = if self.host.name.is_some() { "a worker on this machine" } else { "the worker" };
            WARNED.call_once(|| warn(format_args!("{worker} is not fully confined: {gap}")));
        }
        Ok(Settings {
            timeout: self.timeout.unwrap_or(Settings::default().timeout),
            tolerance: self.comparing.tolerance(),
            edits: self.sources.as_deref().map(|folder| self.edits(trace, folder)).transpose()?.unwrap_or_default(),
            build_options: self.build_options.as_ref().map(|text| text.as_encoded_bytes().into()).unwrap_or_default(),
            recorded_binaries: self.recorded_binaries,
            sandbox: !self.no_sandbox,
        })
    }

    /// The device that `--device` names, or the default one for this trace.
    pub fn runner(&self, trace: &Trace) -> anyhow::Result<Runner> {
        let (settings, recorded) = (self.settings(trace)?, recorded_device(trace.summary()));
        let target = match &self.device {
            Some(wanted) => self.named_or_default(wanted, &[], recorded)?,
            None => self.choice()?.default_for(recorded)?,
        };
        self.runner_on(target, settings, trace)
    }

    /// For a command that uses one device only: it is an error if `--driver` was given, and that device is not of it.
    pub fn check_driver_is_used(&self, Runner { target, .. }: &Runner) -> anyhow::Result<()> {
        let advice = if target.host().is_some() { "; for a driver on another machine, use --host" } else { "" };
        let is_used = self.drivers.is_empty() || target.driver_path().is_some();
        anyhow::ensure!(is_used, "--device names {target}, so --driver would not be used{advice}");
        Ok(())
    }

    /// A runner of this trace on this device.
    pub fn runner_on(&self, target: &Target, settings: Settings, trace: &Trace) -> anyhow::Result<Runner> {
        let runner = Runner::new(target.clone(), settings)?.with_suppressions(self.comparing.suppressions());
        let is_cache_off = std::env::var_os("CLREPLAY_NO_BUILD_CACHE").is_some_and(|value| !value.is_empty());
        Ok(if is_cache_off { runner } else { runner.caching_builds_of(trace) })
    }

    /// The flags with which a next command has the same machine and drivers, and so the same index for each device.
    pub fn driver_flags(&self) -> String {
        let driver = |path: &PathBuf| suggested_flags::flag("--driver", path.as_os_str().as_encoded_bytes());
        self.host.flag() + &String::from_iter(self.drivers.iter().map(driver))
    }

    /// The flags with which a next command runs as `runner` does.
    pub fn flags(&self, runner: &Runner) -> String {
        let sources = self.sources.as_deref().map(crate::output::path);
        self.driver_flags()
            + &suggested_flags::of(&runner.settings, self.device.as_deref().map(str::as_bytes), sources.as_deref())
            + &self.comparing.suppressions_flag()
    }

    /// The index, with its host, of a device that can be a reference for `runner`'s: the recorded one, or else any.
    pub fn index_of_another_device(&self, trace: &Trace, runner: &Runner) -> anyhow::Result<Option<String>> {
        let recorded = recorded_device(trace.summary()).map(|device| device.name());
        let all = self.devices_beside(runner)?.targets.iter();
        let others = all.filter(|target| target.device != runner.target.device && !target.is_oclgrind());
        Ok(others.min_by_key(|target| Some(target.device.name()) != recorded).map(|target| self.name_of(target)))
    }

    /// Another device, with the same settings as `runner`.
    pub fn other_runner(&self, wanted: &str, runner: &Runner) -> anyhow::Result<Runner> {
        let target = self.named(wanted, &[&runner.target])?;
        let is_by_name = |path: &Path| path != Path::new(wanted) && wanted != self.name_of(target);
        if target.is(&runner.target) && target.driver_path().is_some_and(is_by_name) {
            anyhow::bail!("`{wanted}` fits no other device than {target}, which would be its own reference");
        }
        if !target.is(&runner.target) && target.device.to_string() == runner.target.device.to_string() {
            say(format_args!("comparing {} with {target}", runner.target));
        }
        let other = Runner::new(target.clone(), runner.settings.clone())?;
        Ok(other.with_suppressions(runner.suppressions().clone()).caching_builds_like(runner))
    }

    /// The files of `--sources` that are no edits, if the trace has programs whose source they may be. After this,
    /// [`Self::settings`] does not warn that they are unused.
    pub fn sources_for_binaries(&self, trace: &Trace) -> anyhow::Result<&[Text]> {
        let mut texts = Vec::new();
        if let Some(folder) = &self.sources
            && !sources::gather(trace)?.without_source.is_empty()
        {
            for file in sources::edits(trace, folder)?.unmatched {
                texts.push(Text(std::fs::read(&file).with_context(|| format!("cannot read {}", quoted(&file)))?));
            }
        }
        Ok(self.sources_for_binaries.get_or_init(|| texts))
    }

    fn edits(&self, trace: &Trace, folder: &Path) -> anyhow::Result<Vec<(Text, Text)>> {
        let edits = sources::edits(trace, folder)?;
        let uses_unmatched = self.sources_for_binaries.get().is_some_and(|texts| !texts.is_empty());
        for file in edits.unmatched.iter().filter(|_| !uses_unmatched) {
            warn(format_args!("{} matches no program of the trace, and is not used", quoted(file)));
        }
        edits.files.iter().for_each(|file| say(format_args!("building the edited {}", quoted(file))));
        if edits.texts.is_empty() && !uses_unmatched {
            warn(format_args!("no file in {} differs from the trace's", quoted(folder)));
        }
        Ok(edits.texts)
    }
}
