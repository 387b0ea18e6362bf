//! Talks to Oclgrind's debugger for the user, keeping it in one work-item.
//!
//! Left to itself it starts in the first work-item, stops at a breakpoint in every one, and cannot step past a barrier.

use super::{Error, Item, listing};
use crate::explain::{OCLGRIND_MISSING, Oclgrind};
use crate::isolated::{Housing, IsolatedLaunch, Script, Staging, Variation};
use clreplay_format::Text;
use clreplay_replay::Settings;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Off a terminal it shows no prompt. So each command is followed by this one, whose refusal says that it is ready.
const NO_COMMAND: &str = "clreplay-ready";
const READY: &[u8] = b"Unrecognized command 'clreplay-ready'";

/// How many lines to each side of a barrier a work-item is awaited on, when it steps past it.
const REACH: u32 = 100;

/// The user's side of a session.
pub trait Console {
    /// Shows a line of the debugger's or the kernel's output.
    fn show(&mut self, line: &Text) -> io::Result<()>;
    /// The next command; `None` if there are no more.
    fn ask(&mut self) -> io::Result<Option<String>>;
}

pub(super) fn session(
    specimen: &IsolatedLaunch,
    listing: &[u8],
    item: Item,
    settings: &Settings,
    console: &mut dyn Console,
) -> Result<(), Error> {
    let mut runner = Oclgrind::find(settings).ok_or(Error::Unfit(format!("{OCLGRIND_MISSING}; or use --gdb")))?.runner;
    // With an optimiser's option among the app's, it would optimise, and lose the variables.
    let drops = Some((|option| option.text.starts_with(b"-O")) as fn(&clreplay_source::BuildOption) -> bool);
    let staging = Staging { source: Some(listing), drops, housing: Housing::Apart, ..Staging::default() };
    let script = Script::new(specimen, staging, &[Variation::AsRecorded])?.trace;
    let ((its_input, commands), (answers, its_output)) = (io::pipe()?, io::pipe()?);
    runner.environment.push(("OCLGRIND_INTERACTIVE".into(), "1".into()));
    // Ctrl-C is to interrupt a running kernel, for which it has a handler, and not to end the session.
    let deaf = ["sh", "-c", r#"trap "" INT; exec "$@""#, "sh"].map(Into::into);
    (runner.debugger, runner.console) = (Some(deaf.into()), Some(Arc::new((its_input, its_output))));
    let is_over = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        // The runner ends with this thread, which closes the pipes.
        let worker = scope.spawn(move || super::run(&runner, &script, || is_over.load(Ordering::Relaxed)));
        let mut dialogue = Dialogue { commands, answers: BufReader::new(answers), console, item, line: 0 };
        let talked = dialogue.talk(&listing::bodies(listing, &specimen.kernel.info.name));
        is_over.store(true, Ordering::Relaxed);
        let obstacle = worker.join().expect("running a worker does not panic")?;
        talked.map_err(|error| Error::Unfit(format!("cannot use the terminal: {error}")))?;
        obstacle.map_or(Ok(()), |obstacle| {
            Err(Error::Unfit(format!("Oclgrind cannot run the launch: {obstacle}\nTry --gdb")))
        })
    })
}

struct Dialogue<'a> {
    commands: PipeWriter,
    answers: BufReader<PipeReader>,
    console: &'a mut dyn Console,
    /// The work-item that the user is in.
    item: Item,
    /// The number of the source line that was shown last.
    line: u32,
}

/// What the debugger said up to its next stop.
struct Answer {
    lines: Vec<Text>,
    /// Whether it stopped, rather than ended.
    is_ready: bool,
}

impl Answer {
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

impl Dialogue<'_> {
    fn talk(&mut self, bodies: &[listing::Body]) -> io::Result<()> {
        let mut answer = self.send("")?;
        if answer.is_ready {
            // Its own numbering of work-items leaves out the global offset.
            let [x, y, z]: [u64; 3] = std::array::from_fn(|axis| self.item.id[axis] - self.item.offset[axis]);
            answer = self.send(&format!("workitem {x} {y} {z}"))?;
        }
        if answer.is_ready {
            let [x, y, z] = self.item.id;
            self.console.show(&format!("Stopped in work-item ({x},{y},{z}). `help` lists the commands.").into())?;
        }
        // The parameters have no values until the instructions of the kernel's head have run.
        let is_in_head = |line: u32| bodies.iter().any(|body| body.head.contains(&line));
        while answer.is_ready
            && answer.find("Work-item ").is_none()
            && answer.lines.last().and_then(number_of).is_none_or(is_in_head)
        {
            answer = self.send("step")?;
        }
        loop {
            self.show(&answer.lines)?;
            if !answer.is_ready {
                return Ok(());
            }
            let Some(command) = self.console.ask()? else { return Ok(()) };
            answer = match command.split_whitespace().next().unwrap_or_default() {
                "quit" | "q" => return Ok(()),
                "continue" | "c" => self.resume()?,
                _ => self.send(command.trim())?,
            };
            if let Some(steps) = answer.find("Switched to work-item").and_then(id_in) {
                self.item.id = std::array::from_fn(|axis| steps[axis].saturating_add(self.item.offset[axis]));
            }
            if answer.find("Work-item is at barrier").is_some() {
                answer = self.pass_barrier()?;
            }
        }
    }

    fn show(&mut self, lines: &[Text]) -> io::Result<()> {
        for line in lines {
            self.line = number_of(line).unwrap_or(self.line);
            self.console.show(line)?;
        }
        Ok(())
    }

    fn send(&mut self, command: &str) -> io::Result<Answer> {
        // A debugger that has ended shows as the end of its answers.
        _ = self.commands.write_all(format!("{command}\n{NO_COMMAND}\n").as_bytes());
        let mut lines = Vec::new();
        for line in (&mut self.answers).split(b'\n') {
            let line = line?;
            if let Some(before) = line.strip_suffix(READY) {
                lines.extend((!before.is_empty()).then(|| before.into()));
                return Ok(Answer { lines, is_ready: true });
            }
            lines.push(Text(line));
        }
        Ok(Answer { lines, is_ready: false })
    }

    /// Runs until the user's work-item reaches a breakpoint, or any work-item goes wrong.
    fn resume(&mut self) -> io::Result<Answer> {
        loop {
            let answer = self.send("continue")?;
            let is_hit = |line: &Text| line.lossy().contains("Breakpoint ") && id_in(line).is_some();
            let hit = answer.lines.iter().position(is_hit);
            let Some(at) = hit.filter(|at| answer.is_ready && id_in(&answer.lines[*at]) != Some(self.item.id)) else {
                return Ok(answer);
            };
            answer.lines[..at].iter().try_for_each(|printed| self.console.show(printed))?;
        }
    }

    /// Lets the rest of the work-group reach the barrier, and stops at the first line that this work-item runs after it.
    fn pass_barrier(&mut self) -> io::Result<Answer> {
        let kept = self.breakpoints()?;
        for line in (self.line.saturating_sub(REACH)..self.line.saturating_add(REACH))
            .filter(|line| *line != self.line)
            .collect::<Vec<_>>()
        {
            self.send(&format!("break {line}"))?;
        }
        let mut answer = self.resume()?;
        answer.lines.retain(|line| !line.starts_with(b"Breakpoint "));
        if answer.is_ready {
            for number in self.breakpoints()?.into_iter().filter(|number| !kept.contains(number)) {
                self.send(&format!("delete {number}"))?;
            }
        }
        Ok(answer)
    }

    fn breakpoints(&mut self) -> io::Result<Vec<u64>> {
        let number = |line: &Text| line.lossy().strip_prefix("Breakpoint ")?.split(':').next()?.parse().ok();
        Ok(self.send("info break")?.lines.iter().filter_map(number).collect())
    }
}
