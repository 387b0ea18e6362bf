//! Makes a `full` trace of what one device does with another trace's calls.

use super::{Error, Watcher};
use clreplay_format::{
    Action, Built, Call, CallIndex, Code, Contents, Damage, Detail, Device, End, Ending, Fact, Kernel, Kind,
    Limitation, Moment, ObjectId, Outcome, ProcessEnd, Record, Snapshot, State, Status, Text, Time, Trace, Writer,
};
use clreplay_model::{Cursor, TranslationUnit, recorded_device, samples};
use clreplay_replay::{Event, Finding, Job, Mode, Note, ObservedBytes, Runner, Verdict};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, hash_map::Entry};
use std::fs::File;
use std::ops::ControlFlow;

/// What [`rerecord`] gives: the new trace, and the finding that ends it early.
pub(crate) type Rerecording = (Trace, Option<Finding>);

/// What the device did with one call.
#[derive(Default)]
struct ObservedCall {
    facts: Vec<Fact>,
    status: Option<Status>,
    log: Option<String>,
    printed: Option<Text>,
    was_skipped: bool,
}

/// Runs the trace, and writes its calls again under the same numbers, with the memory, statuses and `printf`
/// output of this run.
///
/// The new trace ends with the first call that goes wrong where the recording did not, or that crashes or hangs. That
/// finding is given back.
pub fn rerecord(trace: &Trace, runner: &Runner, watcher: Watcher) -> Result<(Trace, Option<Finding>), Error> {
    rerecord_from(trace, runner, CallIndex(0), None, watcher)
}

/// The same for a trace that is only to be trimmed to one call. A sampled trace may be long, so if that call is a launch,
/// the run ends there and no other command gets snapshots.
pub fn rerecord_for(
    trace: &Trace,
    runner: &Runner,
    call: CallIndex,
    watcher: Watcher,
) -> Result<(Trace, Option<Finding>), Error> {
    match samples::is_sampled(trace) && trace.call(call)?.is_some_and(|call| samples::runs_kernels(&call)) {
        true => rerecord_from(trace, runner, call, Some(call), watcher),
        false => rerecord(trace, runner, watcher),
    }
}

fn rerecord_from(
    trace: &Trace,
    runner: &Runner,
    from: CallIndex,
    until: Option<CallIndex>,
    watcher: Watcher,
) -> Result<Rerecording, Error> {
    let file = tempfile::tempfile()?;
    let mut writer = begin(trace, runner, file.try_clone()?)?;
    let (mut observed, mut stopped, mut written) = (BTreeMap::<CallIndex, ObservedCall>::new(), None, Ok(()));
    // Zeros are what an app most often finds in new memory.
    let ran = runner.run_job(trace, &Job { from, until, fill: 0, ..Job::new(Mode::Observe) }, None, &mut |event| {
        watcher(&event);
        match event {
            Event::Memory(ObservedBytes { call, place, bytes }) => {
                written = writer.blob(&bytes).map(|data| {
                    observed.entry(call).or_default().facts.push(match place {
                        Some((object, offset, moment)) => Fact::Snapshot(Snapshot { object, offset, moment, data }),
                        None => Fact::Download(data),
                    })
                });
            }
            Event::Returned(call, status) => observed.entry(call).or_default().status = Some(status),
            Event::Logged(call, log) => observed.entry(call).or_default().log = Some(log),
            Event::Printed(call, text) => observed.entry(call).or_default().printed = Some(text),
            Event::Skipped(Note { call: Some(call), .. }) => observed.entry(call).or_default().was_skipped = true,
            Event::Lacking(note) => {
                note.call.into_iter().for_each(|call| observed.entry(call).or_default().was_skipped = true);
                let limitation = Limitation { call: note.call, shapes_results: true, message: note.reason.into() };
                written = writer.record(&Record::Limitation(limitation));
            }
            Event::Finding(finding) => stopped = Some(*finding),
            _ => {}
        }
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written?;
    let stopped = ran.death.or(stopped);
    let (mut end, mut last) = (Time(0), None);
    let (mut cursor, mut printing_builds) = (Cursor::recorded(trace), FxHashMap::default());
    let device = recorded_device(trace.summary()).map(|device| device.id).unwrap_or_default();
    for _ in 0..stopped.as_ref().map_or(u64::MAX, |finding| finding.call.0 + 1) {
        let Some(mut call) = cursor.next().transpose()?.as_deref().cloned() else { break };
        let results = observed.remove(&call.index).unwrap_or_default();
        let finding = stopped.as_ref().filter(|finding| finding.call == call.index);
        let can_print = can_print(trace, runner, &call, cursor.state(), &mut printing_builds)?;
        replace_results(&mut call, &results, finding, device);
        let ran_well = finding.is_none() && !results.was_skipped && call.succeeded() && call.failure().is_none();
        let printed = results.printed.or(can_print.then(Text::default));
        let printed = printed.filter(|text| ran_well && text.len() < Fact::PRINTED_LIMIT);
        call.facts.extend(printed.map(|text| (CallIndex(call.index.0 + 1), Fact::Printed(text))));
        let index = writer.copy_call(trace, &call)?;
        results.facts.into_iter().try_for_each(|fact| writer.record(&Record::Fact(index, fact)))?;
        (end, last) = (end.max(call.time.unwrap_or_default()), Some((call.process, call.thread)));
    }
    let ending = match &stopped {
        Some(Finding { verdict: Verdict::Crash, signal, .. }) => signal.map_or(Ending::Exit(1), Ending::Signal),
        Some(Finding { verdict: Verdict::Hang, .. }) => {
            end.0 = end.0.saturating_add(runner.settings.timeout.as_micros() as u64 + 1);
            Ending::Signal(9)
        }
        _ => Ending::Exit(0),
    };
    if let Some((process, thread)) = last {
        let ended = ProcessEnd { ending: Some(ending), exiting_thread: Some(thread), time: end };
        writer.record(&Record::ProcessEnd(process, ended))?;
    }
    writer.finish(End { ending: Some(ending), complete: trace.is_complete(), time: end })?;
    Ok((Trace::from_file(file)?, stopped))
}

fn begin(trace: &Trace, runner: &Runner, file: File) -> Result<Writer, Error> {
    let (summary, device, mut writer) = (trace.summary(), &runner.target.device, Writer::new(file)?);
    let mut origin = summary.origin.clone();
    origin.contents = Contents::Full;
    origin.derivation.push(format!("recorded again on {device}").into());
    writer.record(&Record::Origin(origin))?;
    for process in &summary.processes {
        writer.record(&Record::Process(process.process.clone()))?;
    }
    for &Device { id, platform_id, .. } in &summary.devices {
        writer.record(&Record::Device(Device { id, platform_id, ..device.clone() }))?;
    }
    summary.limitations.iter().try_for_each(|limitation| writer.record(&Record::Limitation(limitation.clone())))?;
    Ok(writer)
}

/// Takes from a call what the recorded device did with it, and says how it ended here.
fn replace_results(call: &mut Call, results: &ObservedCall, finding: Option<&Finding>, device: ObjectId) {
    let status = results.status;
    let failure = finding.map_or(status.or(call.failure()), |it| it.code.map(Status)).filter(|it| !it.is_success());
    let (next, is_changed) = (CallIndex(call.index.0 + 1), status.is_some() || finding.is_some());
    call.facts.retain(|(_, fact)| match fact {
        Fact::Snapshot(snapshot) => matches!(snapshot.moment, Moment::Given | Moment::Effect),
        Fact::Download(_) | Fact::Overlapped | Fact::Message(_) | Fact::Completed(..) | Fact::Printed(_) => false,
        Fact::Built(built) => !is_changed && !built.succeeded && results.log.is_none(),
        _ => true,
    });
    let is_late = call.function.enqueues && call.succeeded();
    match finding.map(|finding| finding.verdict) {
        Some(Verdict::Crash | Verdict::Hang) => call.outcome = None,
        _ if is_changed && !is_late => {
            let outcome = call.outcome.get_or_insert(Outcome { before: next, ..Outcome::default() });
            outcome.status = failure.unwrap_or_default();
        }
        _ => {}
    }
    if call.function.enqueues && call.succeeded() && finding.is_none_or(|finding| finding.verdict == Verdict::Error) {
        call.facts.push((next, Fact::Completed(failure.unwrap_or_default(), call.time.unwrap_or_default())));
    }
    let error = finding.filter(|finding| finding.verdict == Verdict::Error);
    if let Some(log) = error.and_then(|error| error.log.clone()).or(results.log.clone()) {
        call.facts.push((next, Fact::Built(Built { device, succeeded: false, log: log.into() })));
    }
}

/// Whether a call launches a kernel whose program mentions `printf`, so that replay collects its output. `builds`
/// remembers the answer for each build.
fn can_print(
    trace: &Trace,
    runner: &Runner,
    call: &Call,
    state: &State,
    builds: &mut FxHashMap<CallIndex, bool>,
) -> Result<bool, Damage> {
    let commands = call.handle(Kind::CommandBuffer).and_then(|id| state.object(id)).map(|it| &it.detail);
    let mut kernels: Vec<&Kernel> = match (call.function.action, commands) {
        (Action::RunCommands, Some(Detail::Commands(_, all))) => {
            all.iter().filter_map(|it| it.kernel.as_ref()).collect()
        }
        _ => state.kernel_of(call).filter(|_| call.is_launch()).into_iter().collect(),
    };
    // A binary that is loaded as it is has no source in which replay could look.
    kernels.retain(|kernel| !(runner.settings.recorded_binaries && matches!(kernel.program.code, Code::Binaries(..))));
    let mut prints = false;
    for program in kernels.into_iter().flat_map(|kernel| kernel.program.sources()) {
        let Some(build) = &program.build else { continue };
        if let Entry::Vacant(unknown) = builds.entry(build.call) {
            let unit = TranslationUnit::new(trace, program, build, &runner.settings)?;
            unknown.insert(unit.is_some_and(|unit| unit.text.windows(6).any(|word| word == b"printf")));
        }
        prints |= builds[&build.call];
    }
    Ok(prints)
}
