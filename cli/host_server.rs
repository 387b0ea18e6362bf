//! `clreplay host-server`: what `--host` runs on the other machine.

use crate::exit::Exit;
use crate::{doctor, platform};
use clreplay_format::Text;
use clreplay_replay::{Error, HostChecks, Target, build_identity, serve_host};
use std::io::{self, Write};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// Only print which build this is
    #[arg(long)]
    identify: bool,
}

struct ThisMachine;

impl HostChecks for ThisMachine {
    fn system(&self) -> Text {
        clreplay_capture::system()
    }

    fn variables(&self) -> Vec<(Text, Text)> {
        clreplay_capture::opencl_variables()
    }

    fn doctor(&self, timeout: Duration) -> Result<serde_json::Value, Error> {
        doctor::Findings::here(timeout).map(|findings| serde_json::json!(findings))
    }

    fn compiler_shut_out(&self, target: &Target, timeout: Duration) -> Result<Option<String>, Error> {
        clreplay_inspect::doctor::build_failure_in_sandbox(target, timeout)
    }
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    if args.identify {
        writeln!(io::stdout(), "{}", build_identity()?)?;
    } else {
        platform::catch_interruptions()?;
        serve_host(&ThisMachine)?;
    }
    Ok(Exit::CLEAN)
}
