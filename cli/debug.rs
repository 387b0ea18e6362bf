//! `clreplay debug`: steps through one launch.

use crate::exit::Exit;
use crate::run_flags::Running;
use crate::{debug_values, history, hosts, message, open, output};
use clreplay_format::{CallIndex, Contents, Text};
use clreplay_inspect::debug::{Console, Debugger, debug, values, work_item_storing};
use clreplay_inspect::history::{Scalar, ValueIndex};
use std::io::{self, BufRead, Write};
use std::path::PathBuf;

const GDB_IS_LOCAL: &str = "--gdb works only on this machine; use --values, or copy the trace there and log in";

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// The launch's call number, as `dump` and `bisect` show it
    #[arg(long, value_name = "N")]
    call: u64,
    /// The global id of the work-item to stop in [default: the first]
    #[arg(long, value_name = "X,Y,Z", value_parser = work_item)]
    work_item: Option<[u64; 3]>,
    /// In place of a work-item: the kernel's argument that holds a value. The work-item that stores it is chosen
    #[arg(long, value_name = "INDEX|NAME", requires = "index", conflicts_with = "work_item")]
    arg: Option<String>,
    /// That value's index, as a finding gives it
    #[arg(long, value_name = "I", requires = "arg")]
    index: Option<u64>,
    /// That value's type, such as float, whatever the kernel declares
    #[arg(long = "type", value_name = "TYPE", value_parser = history::scalar, requires = "arg")]
    scalar: Option<Scalar>,
    /// Print the value of each statement, as the device computes it, rather than open a debugger
    #[arg(long, conflicts_with = "gdb")]
    values: bool,
    /// Print this device's values beside those, and mark the first that differs
    #[arg(long, value_name = "DEVICE", requires = "values")]
    reference: Option<String>,
    /// Print the values as one JSON object
    #[arg(long, requires = "values")]
    json: bool,
    /// Run the kernel on PoCL under gdb, rather than in Oclgrind's debugger
    #[arg(long)]
    gdb: bool,
    #[command(flatten)]
    running: Running,
}

fn work_item(text: &str) -> Result<[u64; 3], &'static str> {
    let given: Option<Vec<u64>> = text.split(',').map(|id| id.trim().parse().ok()).collect();
    let given = given.filter(|ids| ids.len() <= 3).ok_or("give up to three global ids, such as 17 or 17,3")?;
    Ok(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(0)))
}

struct Terminal;

impl Console for Terminal {
    fn show(&mut self, line: &Text) -> io::Result<()> {
        writeln!(io::stdout(), "{line}")
    }

    fn ask(&mut self) -> io::Result<Option<String>> {
        write!(io::stdout(), "(oclgrind) ").and_then(|()| io::stdout().flush())?;
        let command = io::stdin().lock().split(b'\n').next().transpose()?;
        if command.is_none() || !io::IsTerminal::is_terminal(&io::stdin()) {
            self.show(&Text(command.clone().unwrap_or_default()))?;
        }
        Ok(command.map(|command| String::from_utf8_lossy(&command).into_owned()))
    }
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    anyhow::ensure!(
        !args.gdb || crate::platform::HAS_GDB_AND_CVISE,
        "--gdb works only on Linux; leave it out for Oclgrind's debugger, use --values, or copy the trace to Linux"
    );
    let trace = open::verified(&args.trace)?;
    anyhow::ensure!(!args.gdb || args.running.host.name.is_none(), GDB_IS_LOCAL);
    if args.gdb && !args.running.names_a_device() {
        args.running.device = Some("pocl".into());
    }
    // Oclgrind alone is enough for a trace that holds the launch's inputs.
    let is_sample = trace.call(CallIndex(args.call))?.is_some_and(|call| clreplay_model::samples::is_sample(&call));
    let lacks_inputs = trace.summary().origin.contents == Contents::Host && !is_sample;
    let needs_device = args.gdb || args.values || args.arg.is_some() || lacks_inputs;
    let runner = needs_device.then(|| args.running.runner(&trace)).transpose()?;
    let (call, mut id) = (CallIndex(args.call), args.work_item);
    if let Some(runner) = &runner {
        let reference = args.reference.as_ref().map(|wanted| args.running.other_runner(wanted, runner)).transpose()?;
        if let Some((arg, index)) = args.arg.as_deref().zip(args.index) {
            let runners = Vec::from_iter(reference.iter().chain([runner]));
            id = Some(work_item_storing(&trace, &runners, call, ValueIndex { arg, index, scalar: args.scalar })?);
        }
        if args.values {
            let (found, out) = (values(&trace, runner, reference.as_ref(), call, id)?, &mut io::stdout().lock());
            hosts::check()?;
            if args.json {
                output::json(out, &args.running.with_device_fields(&found, &trace))?
            } else {
                debug_values::write(out, &found)?
            }
            return Ok(Exit::CLEAN);
        }
    }
    let settings =
        runner.as_ref().map_or_else(|| args.running.settings(&trace), |runner| Ok(runner.settings.clone()))?;
    let debugger = match runner.as_ref().filter(|_| args.gdb) {
        Some(runner) if runner.target.host().is_some() => anyhow::bail!(GDB_IS_LOCAL),
        Some(runner) if runner.target.device.platform_name().starts_with(b"Portable Computing Language") => {
            Debugger::Gdb(runner)
        }
        Some(runner) => anyhow::bail!("--gdb needs a PoCL CPU device, not {}", runner.target.device),
        None => Debugger::Oclgrind(&mut Terminal),
    };
    hosts::check()?;
    if args.running.host.name.is_some() {
        message::say("Oclgrind's debugger runs on this machine; --values shows what the host's device computes");
    }
    debug(&trace, &settings, runner.as_ref(), call, id, debugger)?;
    Ok(Exit::CLEAN)
}
