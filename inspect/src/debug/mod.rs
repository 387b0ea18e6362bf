//! Opens one launch in a debugger, stopped in one work-item.

mod gdb;
mod listing;
mod simulator;

pub use crate::isolated::Error;
pub use simulator::Console;

use crate::isolated::{self, IsolatedLaunch};
use clreplay_format::{CallIndex, Key, Trace};
use clreplay_replay::{Event, Job, Mode, Runner, Settings};
use std::ops::ControlFlow;

/// Which debugger to use.
pub enum Debugger<'a> {
    /// Oclgrind's, through this console.
    Oclgrind(&'a mut dyn Console),
    /// gdb on the user's terminal. The runner must be one of PoCL's devices.
    Gdb(&'a Runner),
}

/// A work-item of a launch.
#[derive(Clone, Copy)]
struct Item {
    /// What `get_global_id` gives it.
    id: [u64; 3],
    /// The launch's global offset.
    offset: [u64; 3],
}

/// Runs a debugging session to its end. `id` is the work-item's global id; by default, the first.
///
/// A `host` trace needs a runner, on which it is first run for the launch's inputs.
pub fn debug(
    trace: &Trace,
    settings: &Settings,
    runner: Option<&Runner>,
    call: CallIndex,
    id: Option<[u64; 3]>,
    debugger: Debugger,
) -> Result<(), Error> {
    let full = runner.map(|runner| isolated::with_contents(trace, runner, &mut |_| {})).transpose()?.flatten();
    if let Some(stopped) = full.as_ref().and_then(|(_, stopped)| stopped.as_ref()).filter(|it| it.call < call) {
        return Err(Error::Unfit(format!(
            "the trace does not hold the inputs of call {call}, and this device stops at call {}; choose another with --device",
            stopped.call
        )));
    }
    let trace = full.as_ref().map_or(trace, |(full, _)| full);
    let specimen = IsolatedLaunch::new(trace, &isolated::isolate(trace, call)?, settings)?;
    let Some(unit) = &specimen.unit else {
        let why = "the kernel's source is not in the trace; capture again without --keep-caches, if the app has it";
        return Err(Error::Unfit(why.into()));
    };
    let (item, listing) = (Item::of(&specimen, id)?, listing::of(&unit.text));
    match debugger {
        Debugger::Oclgrind(console) => simulator::session(&specimen, &listing, item, settings, console),
        Debugger::Gdb(pocl) => gdb::session(specimen, &listing, item, pocl.clone()),
    }
}

impl Item {
    fn of(specimen: &IsolatedLaunch, id: Option<[u64; 3]>) -> Result<Self, Error> {
        let triple = |name, rest| {
            let given = specimen.launch.get(name).numbers();
            std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(rest))
        };
        let (offset, size): ([u64; 3], [u64; 3]) =
            (triple(Key::global_work_offset, 0), triple(Key::global_work_size, 1));
        let id = id.unwrap_or(offset);
        if (0..3).all(|axis| id[axis].checked_sub(offset[axis]).is_some_and(|step| step < size[axis])) {
            return Ok(Self { id, offset });
        }
        let last = std::array::from_fn(|axis| offset[axis].saturating_add(size[axis]).saturating_sub(1));
        let [id, first, last] = [id, offset, last].map(|[x, y, z]| format!("{x},{y},{z}"));
        Err(Error::Unfit(format!("the launch has no work-item {id}: its global ids run from {first} to {last}")))
    }
}

/// Runs a script in a worker under a debugger, until it ends or `is_over`. Gives what kept the launch from running.
fn run(runner: &Runner, script: &Trace, is_over: impl Fn() -> bool) -> Result<Option<String>, clreplay_replay::Error> {
    let mut obstacle = None;
    runner.run(script, &Job::new(Mode::Observe), &mut |event| {
        match event {
            Event::Finding(finding) => {
                let how = finding.reason.or(finding.status).unwrap_or_default();
                let log = finding.log.iter().flat_map(|log| crate::logs::errors(log));
                let headline = escaped(&format!("{}: {how}", finding.function));
                let lines: Vec<_> = [headline].into_iter().chain(log.map(escaped)).collect();
                obstacle = Some(lines.join("\n  "));
            }
            Event::Lacking(note) => obstacle = Some(escaped(&note.reason)),
            _ => {}
        }
        if is_over() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(obstacle)
}

fn escaped(text: &str) -> String {
    clreplay_format::Text::from(text).to_string()
}
