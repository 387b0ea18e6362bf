//! `clreplay doctor`: checks this machine's loaders, drivers and sandbox.

use crate::exit::Exit;
use crate::hosts::HostFlag;
use crate::output::{self, counted};
use crate::{platform, run_flags};
use clreplay_format::Text;
use clreplay_inspect::doctor::{DeviceCheck, DriverCheck, MachineCheck, check_machine};
use clreplay_replay::{CONFINEMENT, Error, Loader, Problem};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// How long one step on one device may take before it counts as a hang
    #[arg(long, value_name = "SECONDS", value_parser = run_flags::seconds, default_value = "20")]
    timeout: Duration,
    #[command(flatten)]
    host: HostFlag,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// All that `doctor` prints, as a host can send it.
#[derive(Serialize, Deserialize)]
pub struct Findings {
    json: serde_json::Value,
    text: String,
    has_problems: bool,
}

impl Findings {
    pub fn here(timeout: Duration) -> Result<Self, Error> {
        let check = check_machine(&clreplay_capture::system(), &clreplay_capture::opencl_variables(), timeout)?;
        let mut text = Vec::new();
        write(&mut text, &check)?;
        let (json, text) = (serde_json::json!(check), String::from_utf8_lossy(&text).into());
        Ok(Self { json, text, has_problems: !check.problems.is_empty() })
    }
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    platform::catch_interruptions()?;
    let findings = match args.host.connect()? {
        Some(host) => serde_json::from_value(host.doctor(args.timeout)?)?,
        None => Findings::here(args.timeout)?,
    };
    let out = &mut io::stdout().lock();
    if args.json {
        output::json(out, &findings.json)?
    } else {
        findings.text.lines().try_for_each(|line| writeln!(out, "{}", Text::from(line)))?
    }
    Ok(if findings.has_problems { Exit::FINDING } else { Exit::CLEAN })
}

pub fn run_test_app(slot: usize) -> anyhow::Result<Exit> {
    clreplay_replay::run_test_app(slot).map(|()| Exit::CLEAN).map_err(anyhow::Error::from_boxed)
}

pub fn print_loader_version(loader: &Path) -> anyhow::Result<Exit> {
    writeln!(io::stdout(), "{}", Loader::version_of(loader).map_err(anyhow::Error::from_boxed)?)?;
    Ok(Exit::CLEAN)
}

fn write(out: &mut impl Write, check: &MachineCheck) -> io::Result<()> {
    write_rows(out, "clreplay", [check.version.to_owned()])?;
    write_rows(out, "system", [check.system.clone()])?;
    write_rows(out, "sandbox", [if check.sandbox { CONFINEMENT } else { "incomplete" }.to_owned()])?;
    write_rows(out, "loaders", check.loaders.iter().enumerate().map(|(at, loader)| loader_row(loader, at == 0)))?;
    write_rows(out, "variables", check.variables.iter().cloned())?;
    write_rows(out, "drivers", check.drivers.iter().map(driver_row))?;
    write_rows(out, "devices", check.devices.iter().map(device_row))?;
    check.notes.iter().try_for_each(|note| write_problem(out, "note", note))?;
    check.problems.iter().try_for_each(|problem| write_problem(out, "problem", problem))?;
    match check.problems.len() {
        0 => writeln!(out, "\nno problems found"),
        count => writeln!(out, "\n{} found", counted(count as u64, "problem")),
    }
}

fn write_rows(out: &mut impl Write, label: &str, rows: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut rows = rows.into_iter().map(Text::from);
    writeln!(out, "{label:<11}{}", rows.next().unwrap_or("none".into()))?;
    rows.try_for_each(|row| writeln!(out, "{:<11}{row}", ""))
}

fn loader_row(Loader { path, version, layers, .. }: &Loader, is_first: bool) -> String {
    let (version, layers) = (version.as_deref().unwrap_or("unknown version"), if *layers { "with" } else { "without" });
    format!("{path} ({}): {version}, {layers} layers", if is_first { "comes first" } else { "comes later" })
}

fn driver_row(DriverCheck { subject, library, devices, .. }: &DriverCheck) -> String {
    let library = library.as_ref().filter(|library| !subject.starts_with(*library));
    let library = library.map(|library| format!(" ({library})")).unwrap_or_default();
    format!("{subject}{library}: {}", counted(*devices as u64, "device"))
}

fn device_row(DeviceCheck { index, device, passed, failed, .. }: &DeviceCheck) -> String {
    let steps = passed.iter().map(|step| format!("{step} ok")).chain(failed.map(|step| format!("{step} FAILED")));
    let steps = steps.collect::<Vec<_>>().join(", ");
    format!("{index}  {device}: {}", if steps.is_empty() { "not tried" } else { &steps })
}

fn write_problem(
    out: &mut impl Write,
    kind: &str,
    Problem { subject, message, advice, .. }: &Problem,
) -> io::Result<()> {
    writeln!(out, "\n{kind}: {}", Text::from(&subject[..]))?;
    message.lines().try_for_each(|line| writeln!(out, "  {}", Text::from(line)))?;
    writeln!(out, "  next: {advice}")
}
