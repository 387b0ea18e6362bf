//! Shows what one work-item of a launch does: in a debugger, or as a list of values.

mod debugger_source;
mod gdb;
mod oclgrind;
mod values;

pub use crate::isolated::Error;
pub use oclgrind::Console;
pub use values::{StatementValue, Values, values};

use crate::isolated::{self, Experiment, IsolatedLaunch, Placement, ValueIndex};
use clreplay_format::{CallIndex, Contents, Key, Text, Trace};
use clreplay_model::reasons::{DebugObstacle, Untried};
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
struct WorkItem {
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
    with_launch(trace, settings, runner, call, |launch| {
        let unit = launch.unit.as_ref().ok_or(unfit(DebugObstacle::NoSource))?;
        let (item, listing) = (WorkItem::of(&launch, id)?, debugger_source::of(&unit.text));
        match debugger {
            Debugger::Oclgrind(console) => oclgrind::session(&launch, &listing, item, settings, console),
            Debugger::Gdb(pocl) => gdb::session(launch, &listing, item, pocl),
        }
    })
}

/// The global id of the work-item that stores a value last, on the first of these devices on which any does.
pub fn work_item_storing(
    trace: &Trace,
    runners: &[&Runner],
    call: CallIndex,
    value: ValueIndex,
) -> Result<[u64; 3], Error> {
    let Some(first) = runners.first() else { return Err(unfit(Untried::NoStore)) };
    with_launch(trace, &first.settings, Some(first), call, |launch| {
        let (arg, bytes) = launch.value_at(value)?;
        for runner in runners {
            let writer = Experiment::new(&launch, runner, Placement::Guarded).writer_of(arg, bytes.clone())?;
            if let Some(writer) = writer.map_err(unfit)? {
                return Ok(writer.work_item);
            }
        }
        Err(unfit(DebugObstacle::NotStored(arg.label.clone(), value.index)))
    })
}

/// Cuts a launch out of its trace. A `host` trace is first run on `runner`, for the launch's inputs.
fn with_launch<T>(
    trace: &Trace,
    settings: &Settings,
    runner: Option<&Runner>,
    call: CallIndex,
    work: impl FnOnce(IsolatedLaunch) -> Result<T, Error>,
) -> Result<T, Error> {
    let runner =
        runner.filter(|_| trace.summary().origin.contents == Contents::Host && !isolated::is_sample(trace, call));
    let full = runner.map(|runner| crate::run::rerecord_for(trace, runner, call, &mut |_| {})).transpose()?;
    if let Some(stop) = full.as_ref().and_then(|(_, stop)| stop.as_ref()).filter(|stop| stop.call < call) {
        return Err(unfit(DebugObstacle::NoInputs(Untried::NoInputs(stop.call))));
    }
    work(IsolatedLaunch::at(full.as_ref().map_or(trace, |(full, _)| full), call, settings)?.map_err(unfit)?)
}

fn unfit(reason: impl Into<clreplay_model::Reason>) -> Error {
    Error::Unfit(Text::from(&reason.into().sentence[..]).to_string())
}

impl WorkItem {
    fn of(launch: &IsolatedLaunch, id: Option<[u64; 3]>) -> Result<Self, Error> {
        let (offset, size) = (launch.axes(Key::global_work_offset, 0), launch.axes(Key::global_work_size, 1));
        let id = id.unwrap_or(offset);
        if (0..3).all(|axis| id[axis].checked_sub(offset[axis]).is_some_and(|index| index < size[axis])) {
            return Ok(Self { id, offset });
        }
        let last = std::array::from_fn(|axis| offset[axis].saturating_add(size[axis]).saturating_sub(1));
        let [id, first, last] = [id, offset, last].map(|[x, y, z]| format!("{x},{y},{z}"));
        Err(unfit(DebugObstacle::NoSuchWorkItem(id, first, last)))
    }
}

/// Runs a trace in a worker under a debugger, until it ends or `is_over`. Gives what kept the launch from running.
fn run(runner: &Runner, trace: &Trace, is_over: impl Fn() -> bool) -> Result<Option<String>, clreplay_replay::Error> {
    let (mut obstacle, escaped) = (None, |text: &str| Text::from(text).to_string());
    runner.run_job(trace, &Job::new(Mode::Observe), None, &mut |event| {
        match event {
            Event::Finding(finding) => {
                let how = finding.reason.or(finding.status).unwrap_or_default();
                let errors = finding.log.iter().flat_map(|log| crate::logs::errors(log));
                let headline = escaped(&format!("{}: {how}", finding.function));
                obstacle = Some(errors.fold(headline, |text, error| text + "\n  " + &escaped(error)));
            }
            Event::Lacking(note) => obstacle = Some(escaped(&note.reason)),
            _ => {}
        }
        if is_over() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(obstacle)
}
