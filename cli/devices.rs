//! `clreplay devices`.

use crate::exit::Exit;
use crate::{output, running};
use clreplay_replay::Settings;
use serde_json::json;
use std::io::Write;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Ask the drivers with all your rights
    #[arg(long)]
    no_sandbox: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let targets = running::find_devices(&Settings { sandbox: !args.no_sandbox, ..Settings::default() })?.targets;
    let mut out = std::io::stdout().lock();
    if args.json {
        let each = targets.iter().map(|target| {
            let (platform, name, driver) =
                (target.device.platform_name(), target.device.name(), target.device.driver());
            json!({"index": target.index, "platform": platform.lossy(), "name": name.lossy(), "driver": driver.lossy()})
        });
        output::json(&mut out, &each.collect::<Vec<_>>())?;
    } else {
        targets.iter().try_for_each(|target| writeln!(out, "{}  {}", target.index, target.device))?;
    }
    Ok(Exit::CLEAN)
}
