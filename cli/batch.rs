//! Runs `replay` or `bisect` over several traces.

use crate::exit::Exit;
use crate::running::{self, Running};
use crate::{open, output, progress, verdict};
use clreplay_format::Trace;
use clreplay_inspect::run::{Outcome, Watcher};
use clreplay_replay::Rig;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Batch {
    /// The traces
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Print JSON, one object for each trace
    #[arg(long)]
    json: bool,
}

type Question<'a> = &'a (dyn Fn(&Trace, &Rig, Watcher) -> anyhow::Result<Outcome> + Sync);

#[derive(serde::Serialize)]
struct Line<'a> {
    trace: std::borrow::Cow<'a, str>,
    #[serde(flatten)]
    outcome: &'a Outcome,
}

impl Batch {
    pub fn run(&self, command: &'static str, running: &Running, ask: Question) -> anyhow::Result<Exit> {
        let mut highest = Exit::CLEAN;
        for path in &self.traces {
            let exit = match self.one(command, path, running, ask) {
                Err(error) if self.traces.len() > 1 && !output::reader_left(&error) => {
                    eprintln!("clreplay: {error:#}");
                    Exit::TROUBLE
                }
                exit => exit?,
            };
            highest = highest.max(exit);
        }
        Ok(highest)
    }

    fn one(&self, command: &'static str, path: &Path, running: &Running, ask: Question) -> anyhow::Result<Exit> {
        let trace = open::verified(path)?;
        let rig = running.rig(&trace)?;
        let bar = progress::bar(command, trace.summary().calls);
        let outcome = ask(&trace, &rig, &mut running::watcher(&bar))?;
        drop(bar);
        let mut out = std::io::stdout().lock();
        if self.json {
            output::json(&mut out, &Line { trace: path.to_string_lossy(), outcome: &outcome })?;
        } else {
            if self.traces.len() > 1 {
                writeln!(out, "{}:", output::quoted(path))?;
            }
            verdict::write(
                &mut out,
                &outcome,
                &verdict::Asked { command, path, trace: &trace, device: running.device.as_deref() },
            )?;
        }
        Ok(outcome.verdict.into())
    }
}
