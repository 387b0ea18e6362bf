//! Passes the user's commands to Oclgrind's debugger, which it keeps on one work-item.
//!
//! Left to itself it starts in the first work-item, stops at a breakpoint in every one, and cannot step past a barrier.

use super::{Error, WorkItem, debugger_source, unfit};
use crate::explain::{Language, Oclgrind};
use crate::isolated::{Experiment, ExperimentTrace, IsolatedLaunch, Placement, RunInput};
use clreplay_format::Text;
use clreplay_model::reasons::DebugObstacle;
use clreplay_replay::Settings;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Off a terminal it shows no prompt. So each command is followed by this one, whose error shows that it is ready.
const NO_COMMAND: &str = "clreplay-ready";
const READY: &[u8] = b"Unrecognized command 'clreplay-ready'";

/// To step past a barrier, this many lines before and after it get a temporary breakpoint.
const BARRIER_RANGE: u32 = 100;

/// The user's side of a session.
pub trait Console {
    /// Shows a line of the debugger's or the kernel's output.
    fn show(&mut self, line: &Text) -> io::Result<()>;
    /// The next command; `None` if there are no more.
    fn ask(&mut self) -> io::Result<Option<String>>;
}

pub(super) fn session(
    launch: &IsolatedLaunch,
    listing: &[u8],
    item: WorkItem,
    settings: &Settings,
    console: &mut dyn Console,
) -> Result<(), Error> {
    let oclgrind = Oclgrind::find(settings).ok_or(unfit(DebugObstacle::NoOclgrind))?;
    let experiment =
        Experiment::new(launch, &oclgrind.runner, Placement::Separate).with_variables(&["OCLGRIND_INTERACTIVE"]);
    let language = Language::to_try(launch)[0];
    let listing = &language.source(listing);
    let experiment = Experiment { source: Some(listing), ..language.options(&experiment) };
    let (trace, mut runner) = (ExperimentTrace::new(&experiment, &[RunInput::Recorded])?.trace, experiment.runner);
    let ((its_input, commands), (output, its_output)) = (io::pipe()?, io::pipe()?);
    // Ctrl-C is to interrupt a running kernel, for which it has a handler, and not to end the session.
    let shell = crate::platform::IGNORING_INTERRUPTS.iter().map(Into::into).collect();
    (runner.debugger, runner.console) = (Some(shell), Some(Arc::new((its_input, its_output))));
    let is_over = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        // The runner ends with this thread, which closes the pipes.
        let worker = scope.spawn(move || super::run(&runner, &trace, || is_over.load(Ordering::Relaxed)));
        let mut debugger = OclgrindDebugger { commands, output: BufReader::new(output), console, item, line: 0 };
        let interacted = debugger.interact(&debugger_source::bodies(listing, &launch.kernel.info.name));
        is_over.store(true, Ordering::Relaxed);
        let obstacle = worker.join().expect("running a worker does not panic")?;
        interacted.map_err(|error| unfit(DebugObstacle::Terminal(error.to_string())))?;
        obstacle.map_or(Ok(()), |log| Err(unfit(DebugObstacle::OclgrindFailed(log))))
    })
}

struct OclgrindDebugger<'a> {
    commands: PipeWriter,
    output: BufReader<PipeReader>,
    console: &'a mut dyn Console,
    /// The work-item that the user is in.
    item: WorkItem,
    /// The number of the source line that was shown last.
    line: u32,
}

/// What the debugger said up to its next stop.
struct DebuggerOutput {
    lines: Vec<Text>,
    /// Whether it stopped, rather than ended.
    is_ready: bool,
}

impl DebuggerOutput {
    fn find(&self, start: &str) -> Option<&Text> {
        self.lines.iter().find(|line| line.starts_with(start.as_bytes()))
    }
}

/// The three numbers in brackets at the end of a line.
fn id_in(line: &Text) -> Option<[u64; 3]> {
    let line = line.lossy();
    let numbers = line.rsplit_once('(')?.1.trim_end_matches(')').split(',').map(|number| number.parse().ok());
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// The number of a source line, as it shows one.
fn number_of(line: &Text) -> Option<u32> {
    line.lossy().split_once('\t')?.0.parse().ok()
}

impl OclgrindDebugger<'_> {
    /// Runs to the first statement of the chosen work-item.
    fn start(&mut self, bodies: &[debugger_source::FunctionBody]) -> io::Result<DebuggerOutput> {
        let mut output = self.send("")?;
        if output.is_ready {
            // Its own numbering of work-items leaves out the global offset.
            let [x, y, z]: [u64; 3] = std::array::from_fn(|axis| self.item.id[axis] - self.item.offset[axis]);
            output = self.send(&format!("workitem {x} {y} {z}"))?;
        }
        if output.is_ready {
            let [x, y, z] = self.item.id;
            self.console.show(&format!("Stopped in work-item ({x},{y},{z}). `help` lists the commands.").into())?;
        }
        // The parameters have no values until the instructions of the kernel's head have run.
        let is_in_head = |line: u32| bodies.iter().any(|body| body.head.contains(&line));
        while output.is_ready
            && output.find("Work-item ").is_none()
            && output.lines.last().and_then(number_of).is_none_or(is_in_head)
        {
            output = self.send("step")?;
        }
        Ok(output)
    }

    fn interact(&mut self, bodies: &[debugger_source::FunctionBody]) -> io::Result<()> {
        let mut output = self.start(bodies)?;
        loop {
            self.line = output.lines.iter().rev().find_map(number_of).unwrap_or(self.line);
            output.lines.iter().try_for_each(|line| self.console.show(line))?;
            if !output.is_ready {
                return Ok(());
            }
            let Some(command) = self.console.ask()? else { return Ok(()) };
            output = match command.split_whitespace().next().unwrap_or_default() {
                "quit" | "q" => return Ok(()),
                "continue" | "c" => self.resume()?,
                _ => self.send(command.trim())?,
            };
            if let Some(index) = output.find("Switched to work-item").and_then(id_in) {
                self.item.id = std::array::from_fn(|axis| index[axis].saturating_add(self.item.offset[axis]));
            }
            if output.find("Work-item is at barrier").is_some() {
                output = self.pass_barrier()?;
            }
        }
    }

    fn send(&mut self, command: &str) -> io::Result<DebuggerOutput> {
        // A debugger that has ended shows as the end of its output.
        _ = self.commands.write_all(format!("{command}\n{NO_COMMAND}\n").as_bytes());
        let mut lines = Vec::new();
        for line in (&mut self.output).split(b'\n') {
            let line = line?;
            if let Some(before) = line.strip_suffix(READY) {
                lines.extend((!before.is_empty()).then(|| before.into()));
                return Ok(DebuggerOutput { lines, is_ready: true });
            }
            lines.push(Text(line));
        }
        Ok(DebuggerOutput { lines, is_ready: false })
    }

    /// Runs until the user's work-item reaches a breakpoint, or any work-item goes wrong.
    fn resume(&mut self) -> io::Result<DebuggerOutput> {
        loop {
            let output = self.send("continue")?;
            let is_hit = |line: &Text| line.lossy().contains("Breakpoint ") && id_in(line).is_some();
            let hit = output.lines.iter().position(is_hit);
            let Some(at) = hit.filter(|at| output.is_ready && id_in(&output.lines[*at]) != Some(self.item.id)) else {
                return Ok(output);
            };
            output.lines[..at].iter().try_for_each(|printed| self.console.show(printed))?;
        }
    }

    /// Lets the rest of the work-group reach the barrier, and stops at this work-item's first line after it.
    fn pass_barrier(&mut self) -> io::Result<DebuggerOutput> {
        let (kept, barrier) = (self.breakpoints()?, self.line);
        let nearby = barrier.saturating_sub(BARRIER_RANGE)..barrier.saturating_add(BARRIER_RANGE);
        for line in nearby.filter(|line| *line != barrier) {
            self.send(&format!("break {line}"))?;
        }
        let mut output = self.resume()?;
        output.lines.retain(|line| !line.starts_with(b"Breakpoint "));
        if output.is_ready {
            for number in self.breakpoints()?.into_iter().filter(|number| !kept.contains(number)) {
                self.send(&format!("delete {number}"))?;
            }
        }
        Ok(output)
    }

    fn breakpoints(&mut self) -> io::Result<Vec<u64>> {
        let number = |line: &Text| line.lossy().strip_prefix("Breakpoint ")?.split(':').next()?.parse().ok();
        Ok(self.send("info break")?.lines.iter().filter_map(number).collect())
    }
}
