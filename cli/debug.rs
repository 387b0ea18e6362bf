//! `clreplay debug`: steps through one launch.

use crate::exit::Exit;
use crate::open;
use crate::run_flags::Running;
use clreplay_format::{CallIndex, Contents, Text};
use clreplay_inspect::debug::{Console, Debugger, debug};
use std::io::{self, BufRead, Write};
use std::path::PathBuf;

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
    let trace = open::verified(&args.trace)?;
    if args.gdb {
        args.running.device.get_or_insert("pocl".into());
    }
    // Oclgrind alone is enough for a trace that holds the launch's inputs.
    let needs_device = args.gdb || trace.summary().origin.contents == Contents::Host;
    let runner = needs_device.then(|| args.running.runner(&trace)).transpose()?;
    let settings =
        runner.as_ref().map_or_else(|| args.running.settings(&trace), |runner| Ok(runner.settings.clone()))?;
    let debugger = match runner.as_ref().filter(|_| args.gdb) {
        Some(runner) if runner.target.device.platform_name().starts_with(b"Portable Computing Language") => {
            Debugger::Gdb(runner)
        }
        Some(runner) => anyhow::bail!("--gdb needs a PoCL CPU device, not {}", runner.target.device),
        None => Debugger::Oclgrind(&mut Terminal),
    };
    debug(&trace, &settings, runner.as_ref(), CallIndex(args.call), args.work_item, debugger)?;
    Ok(Exit::CLEAN)
}
