//! `clreplay export`: writes a trace as a C program.

use crate::exit::Exit;
use crate::output::{self, counted, quoted};
use crate::run_flags::Running;
use crate::save::cannot_write;
use crate::{next_step, open, verdict};
use anyhow::{Context, ensure};
use clreplay_inspect::NextStep;
use clreplay_inspect::export::{Exported, export_on, holds_export};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let (trace, folder) = (open::verified(&args.trace)?, &args.output);
    // A device that the user named has to be there. Without any, the allowances are estimated.
    let runner = match args.running.runner(&trace) {
        Err(error) if args.running.names_a_device() => return Err(error),
        runner => runner.ok(),
    };
    let device = runner.as_ref().filter(|_| args.running.names_a_device()).map(|runner| runner.target.device.name());
    let settings =
        runner.as_ref().map_or_else(|| args.running.settings(&trace), |runner| Ok(runner.settings.clone()))?;
    if args.running.comparing.suppressions_file.is_some() {
        crate::message::warn("the C program does not apply --suppressions");
    }
    let is_new = !folder.exists();
    let written = fs::create_dir_all(folder).map_err(anyhow::Error::from).and_then(|()| {
        let staging = tempfile::Builder::new().prefix(".clreplay-").tempdir_in(folder)?;
        let exported = export_on(&trace, &settings, runner.as_ref(), device, staging.path())?;
        crate::hosts::check()?;
        move_in(&exported, staging.path(), folder).map(|()| exported)
    });
    if written.is_err() && is_new {
        _ = fs::remove_dir(folder);
    }
    let exported = written.with_context(|| cannot_write(folder))?;

    let mut out = std::io::stdout().lock();
    if args.json {
        let mut line = serde_json::json!(exported);
        line["output"] = folder.to_string_lossy().into();
        return output::json(&mut out, &args.running.with_device_fields(line, &trace)).map(|()| Exit::CLEAN);
    }
    let (calls, checks) = (counted(exported.calls, "call"), counted(exported.checks, "comparison"));
    let (files, bytes) = (exported.files.len(), output::size(exported.files.iter().map(|it| it.bytes).sum()));
    writeln!(out, "wrote {}: {calls} and {checks}, in {files} files of {bytes}", quoted(folder))?;
    verdict::write_notes(&mut out, "left out", &exported.left_out)?;
    verdict::write_notes(&mut out, "inferred", &exported.inferred)?;
    next_step::write(&mut out, NextStep::RunExported, folder, "")?;
    Ok(Exit::CLEAN)
}

/// Only an earlier export's files are ever replaced.
fn move_in(exported: &Exported, staging: &Path, folder: &Path) -> anyhow::Result<()> {
    let names = || exported.files.iter().map(|it| &it.file);
    let taken = names().find(|name| folder.join(name).symlink_metadata().is_ok());
    ensure!(
        taken.is_none() || holds_export(folder),
        "it holds a {} that is not from an export; choose another folder",
        taken.map_or("", |name| name)
    );
    names().try_for_each(|name| {
        let target = folder.join(name);
        fs::create_dir_all(target.parent().unwrap_or(folder))?;
        Ok(fs::rename(staging.join(name), target)?)
    })
}
