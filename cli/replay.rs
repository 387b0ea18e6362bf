//! `clreplay replay`: runs a trace as the app did, and compares what it reads back.

use crate::batch::Batch;
use crate::exit::Exit;
use crate::run_flags::Running;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    batch: Batch,
    #[command(flatten)]
    running: Running,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    args.batch.expand_wildcards();
    args.batch.run("replay", &args.running, None, &|trace, runner, watcher| {
        Ok(clreplay_inspect::run::replay(trace, runner, watcher)?)
    })
}
