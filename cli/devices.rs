//! `clreplay devices`: lists the devices that a trace can run on.

use crate::exit::Exit;
use crate::{output, run_flags};
use clreplay_inspect::describe;
use clreplay_replay::Settings;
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
    let targets = run_flags::find_devices(&Settings { sandbox: !args.no_sandbox, ..Settings::default() })?.targets;
    let mut out = std::io::stdout().lock();
    if args.json {
        let each = targets.iter().map(|target| {
            let mut fields = describe::device(&target.device);
            fields["index"] = target.index.into();
            fields
        });
        output::json(&mut out, &each.collect::<Vec<_>>())?;
    } else {
        targets.iter().try_for_each(|target| writeln!(out, "{}  {}", target.index, target.device))?;
    }
    Ok(Exit::CLEAN)
}
