//! `clreplay devices`: lists the devices that a trace can run on.

use crate::device_choice::DeviceChoice;
use crate::exit::Exit;
use crate::hosts::HostFlag;
use crate::output;
use clreplay_inspect::describe;
use clreplay_replay::InstalledDriver;
use serde_json::json;
use std::io::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// With --json, also list each driver that gives no device, with no index and with its problem
    #[arg(long, requires = "json")]
    all: bool,
    #[command(flatten)]
    host: HostFlag,
    /// Also list this driver, which need not be installed: its library, its .icd file, or a folder that holds either
    #[arg(long = "driver", value_name = "PATH")]
    drivers: Vec<PathBuf>,
    /// Ask the drivers with all your rights
    #[arg(long)]
    no_sandbox: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let choice = DeviceChoice::new(args.host.connect()?.as_ref(), !args.no_sandbox, &args.drivers)?;
    args.drivers.iter().try_for_each(|path| choice.of_driver(path).map(drop))?;
    choice.warn_of_every_driver();
    let targets = if args.all { &choice.drivers.devices.targets } else { &choice.devices()?.targets };
    let mut out = std::io::stdout().lock();
    if args.json {
        let devices = targets.iter().map(|target| {
            let mut fields = describe::device(&target.device);
            fields["index"] = target.index.into();
            fields["driver_path"] = target.driver_path().map(|path| path.to_string_lossy()).into();
            fields
        });
        let unusable = choice.drivers.installed.iter().filter(|driver| args.all && driver.devices.is_empty());
        let unusable = unusable.filter_map(InstalledDriver::problem).map(|it| json!({"index": null, "problem": it}));
        output::json(&mut out, &devices.chain(unusable).collect::<Vec<_>>())?;
    } else {
        targets.iter().try_for_each(|target| writeln!(out, "{}  {target}", target.index))?;
    }
    choice.devices().map(|_| Exit::CLEAN)
}
