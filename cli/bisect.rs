//! `clreplay bisect`: finds the first call that goes wrong.

use crate::batch::Batch;
use crate::exit::Exit;
use crate::run_flags::Running;
use clreplay_format::CallIndex;
use clreplay_inspect::NoSuchCall;
use clreplay_inspect::run::{Scope, bisect};

#[derive(clap::Args)]
pub struct Args {
    /// Compare with what this device computes, rather than with the recording
    #[arg(long, value_name = "DEVICE")]
    reference: Option<String>,
    /// Compare only from this call on
    #[arg(long, value_name = "N")]
    from: Option<u64>,
    /// Go on after the first finding, and group the findings by kernel
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    batch: Batch,
    #[command(flatten)]
    running: Running,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    args.batch.expand_wildcards();
    args.batch.run("bisect", &args.running, args.reference.as_deref(), &|trace, runner, watcher| {
        let calls = trace.summary().calls;
        if let Some(from) = args.from.filter(|from| *from >= calls) {
            anyhow::bail!(NoSuchCall(CallIndex(from), calls));
        }
        let reference = args.reference.as_ref().map(|wanted| args.running.other_runner(wanted, runner)).transpose()?;
        let scope = Scope { from: CallIndex(args.from.unwrap_or(0)), all: args.all, reference: reference.as_ref() };
        Ok(bisect(trace, runner, scope, watcher)?)
    })
}
