//! Lists the commands that changed one value, and finds the work-items and lines that stored it.

mod changes;

pub use crate::isolated::{Error, ValueIndex};
pub use clreplay_source::Scalar;

use crate::extract::TypedMemory;
use crate::isolated::{self, Experiment, IsolatedLaunch, MemoryArg, Placement, ValueWriter, value_bytes};
use changes::Followed;
use clreplay_format::{CallIndex, Trace};
use clreplay_model::reasons::Untried;
use clreplay_model::{KernelCache, Note, Reason, SeekIndex};
use clreplay_replay::Runner;
use clreplay_replay::compare::Number;
use serde::Serialize;

/// How a value came to be. Its strings are not escaped.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct History {
    /// The index of the argument that holds it.
    pub arg: u32,
    /// That argument, as a message names it.
    #[serde(skip)]
    pub label: String,
    /// The value's index.
    pub index: u64,
    /// Its type.
    #[serde(rename = "type")]
    pub scalar: &'static str,
    /// The newest first.
    pub changes: Vec<Change>,
    /// Why a launch has no work-item and line, or where the values come from.
    pub notes: Vec<Note>,
}

/// One change of a value.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The command.
    pub call: CallIndex,
    /// Its function.
    pub function: &'static str,
    /// Its kernel, if it is a launch.
    pub kernel: Option<String>,
    /// False if the call only found the value changed, as after the app has stored to shared memory.
    pub by_command: bool,
    /// The value before, if the trace holds it.
    pub before: Option<Number>,
    /// The value after, likewise. Without both, the command may have left it as it was.
    pub after: Option<Number>,
    /// The global id of the work-item that stored it last.
    pub work_item: Option<[u64; 3]>,
    /// The number of the line that did.
    pub line: Option<u32>,
    /// That line's file.
    pub file: Option<String>,
    /// That line's text.
    pub source: Option<String>,
}

/// The changes to a value of the launch `call`, up to and including that launch.
///
/// With a runner, the newest `reruns` launches among them are run again to find who stored it. A `host` trace, which
/// lacks what kernels wrote, is first run there as a whole.
pub fn history(
    trace: &Trace,
    call: CallIndex,
    value: ValueIndex,
    runner: Option<&Runner>,
    reruns: usize,
) -> Result<History, Error> {
    follow(trace, call, find_value(trace, call, value)?, runner, reruns)
}

/// The same for a value of any buffer, image or allocation, up to and including any call. The index counts scalars from
/// the object's start. The result's `arg` means nothing.
pub fn object_history(
    trace: &Trace,
    call: CallIndex,
    (memory, index, scalar): (&TypedMemory, u64, Scalar),
    runner: Option<&Runner>,
    reruns: usize,
) -> Result<History, Error> {
    let (owner, span) = (memory.whole.owner, memory.whole.layout.span());
    let label = format!("object {}", memory.whole.object);
    let bytes = value_bytes(&label, span.end - span.start, index, scalar)?;
    let followed = Followed { owner, bytes: span.start + bytes.start..span.start + bytes.end, scalar };
    let created = SeekIndex::open(trace).seek(call)?.state().object(owner).map_or(call, |object| object.made_by);
    let history = History { arg: 0, label, index, scalar: scalar.name(), changes: Vec::new(), notes: Vec::new() };
    follow(trace, call, (history, followed, created), runner, reruns)
}

fn follow(
    trace: &Trace,
    call: CallIndex,
    (mut history, followed, created): (History, Followed, CallIndex),
    runner: Option<&Runner>,
    reruns: usize,
) -> Result<History, Error> {
    let rerecorded = runner.map(|runner| isolated::rerecord_host_trace(trace, runner, &mut |_| {})).transpose()?;
    let (trace, runner) = match rerecorded.as_ref().and_then(Option::as_ref) {
        Some((_, Some(stop))) if stop.call < call => {
            history.notes.push(Note::new(call, Untried::NoInputs(stop.call)));
            (trace, None)
        }
        Some((full, _)) => (full, runner),
        None => (trace, runner),
    };
    history.changes = followed.changes(trace, created, call)?;
    history.changes.reverse();
    let Some(runner) = runner else { return Ok(history) };
    let mut launches = history.changes.iter_mut().filter(|change| change.by_command && change.kernel.is_some());
    for change in launches.by_ref().take(reruns) {
        match writer(trace, change.call, &followed, runner)? {
            Ok(ValueWriter { work_item, line }) => {
                (change.work_item, change.line) = (Some(work_item), Some(line.line));
                (change.file, change.source) = (Some(line.file), Some(line.text));
            }
            Err(why) => history.notes.push(Note::new(change.call, why)),
        }
    }
    history.notes.extend(launches.next().map(|change| Note::new(change.call, Untried::RerunLimit(reruns))));
    Ok(history)
}

/// A history without changes, where the value lies, and the call that created that memory.
fn find_value(trace: &Trace, index: CallIndex, value: ValueIndex) -> Result<(History, Followed, CallIndex), Error> {
    let mut cursor = SeekIndex::open(trace).seek(index)?;
    let call = cursor.advance_to(index)?.ok_or(crate::trim::Error::NoSuchCall(index, trace.summary().calls))?;
    let state = cursor.state();
    let not_a_launch = || Error::Unfit(Untried::NotALaunch(index, call.function.name).to_string());
    let kernel = state.kernel_of(&call).filter(|_| call.is_launch()).ok_or_else(not_a_launch)?;
    let found = value.find(kernel, KernelCache::recorded(trace).of(kernel).as_deref(), state)?;
    let access = state.accesses(&call).into_iter().find(|it| it.arg == Some(found.arg)).ok_or_else(not_a_launch)?;
    let (owner, start, scalar) = (access.owner, access.layout.span().start, found.scalar);
    let followed = Followed { owner, bytes: start + found.bytes.start..start + found.bytes.end, scalar };
    let created = cursor.checkpoint().creators.get(&owner).map(|creator| creator.index).unwrap_or_default();
    let (arg, label, changes, notes) = (found.arg, found.label, Vec::new(), Vec::new());
    Ok((History { arg, label, index: value.index, scalar: scalar.name(), changes, notes }, followed, created))
}

/// Who stores the value when a launch is run again. That launch may reach it through any argument.
fn writer(
    trace: &Trace,
    call: CallIndex,
    value: &Followed,
    runner: &Runner,
) -> Result<Result<ValueWriter, Reason>, Error> {
    let launch = match IsolatedLaunch::at(trace, call, &runner.settings)? {
        Ok(launch) => launch,
        Err(why) => return Ok(Err(why.into())),
    };
    let bytes_in = |arg: &MemoryArg| {
        let region = Some(&launch.regions[arg.region]).filter(|region| region.owner == value.owner)?;
        let start = value.bytes.start.checked_sub(region.range.start + arg.range.start as u64)? as usize;
        (start < arg.range.len()).then(|| start..start + value.scalar.size())
    };
    let holders = launch.args.iter().filter_map(|arg| Some((arg, bytes_in(arg)?)));
    let Some((arg, bytes)) = holders.min_by_key(|(arg, _)| !arg.is_compared) else {
        return Ok(Err(Untried::NoStore.into()));
    };
    let found = Experiment::new(&launch, runner, Placement::Guarded).writer_of(arg, bytes)?;
    Ok(found.and_then(|writer| writer.ok_or(Untried::NoStore.into())))
}
