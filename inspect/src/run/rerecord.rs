//! Makes a `full` trace of what one device does with another trace's calls.

use super::printers::Printers;
use super::{Error, Watcher};
use clreplay_format::{Built, Status, Text, Time, Trace, Writer};
use clreplay_format::{
    Call, CallIndex, Contents, End, Ending, Fact, Limitation, Moment, Outcome, ProcessEnd, Record, Snapshot,
};
use clreplay_model::recorded_device;
use clreplay_replay::{Event, Finding, Job, Mode, Note, ObservedBytes, Runner, Verdict};
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::ControlFlow;

/// What the device did with one call.
#[derive(Default)]
struct Observed {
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
    let file = tempfile::tempfile()?;
    let mut writer = begin(trace, runner, file.try_clone()?)?;
    let (mut observed, mut stopped, mut written) = (BTreeMap::<CallIndex, Observed>::new(), None, Ok(()));
    // Zeros are what an app most often finds in fresh memory.
    let ran = runner.run(trace, &Job { fill: 0, ..Job::new(Mode::Observe) }, &mut |event| {
        watcher(&event);
        match event {
            Event::Memory(ObservedBytes { call, place, bytes }) => {
                written = writer.blob(&bytes).map(|data| {
                    let snapshot = |(object, offset, moment)| {
                        Fact::Snapshot(Snapshot { object, offset, moment, data: data.clone() })
                    };
                    observed
                        .entry(call)
                        .or_default()
                        .facts
                        .push(place.map_or_else(|| Fact::Download(data.clone()), snapshot));
                });
            }
            Event::Returned(call, status) => observed.entry(call).or_default().status = Some(status),
            Event::Logged(call, log) => observed.entry(call).or_default().log = Some(log),
            Event::Printed(call, text) => observed.entry(call).or_default().printed = Some(text),
            Event::Skipped(Note { call: Some(call), .. }) => observed.entry(call).or_default().was_skipped = true,
            Event::Lacking(note) => {
                note.call.into_iter().for_each(|call| observed.entry(call).or_default().was_skipped = true);
                written = writer.record(&Record::Limitation(Limitation {
                    call: note.call,
                    shapes_results: true,
                    message: note.reason.into(),
                }));
            }
            Event::Finding(finding) => stopped = Some(*finding),
            _ => {}
        }
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written?;
    let stopped = ran.death.or(stopped);
    let (mut end, mut last) = (Time(0), None);
    let mut printers = Printers::new(trace, &runner.settings);
    for call in
        trace.calls(CallIndex(0)).take(stopped.as_ref().map_or(usize::MAX, |finding| finding.call.0 as usize + 1))
    {
        let mut call = call?;
        let seen = observed.remove(&call.index).unwrap_or_default();
        let finding = stopped.as_ref().filter(|finding| finding.call == call.index);
        let can_print = printers.follow(&call)?;
        refresh(
            &mut call,
            &seen,
            finding,
            recorded_device(trace.summary()).map(|device| device.id).unwrap_or_default(),
        );
        let ran_well = finding.is_none() && !seen.was_skipped && call.succeeded() && call.failure().is_none();
        let printed = seen.printed.or(can_print.then(Text::default));
        let printed = printed.filter(|text| ran_well && text.len() < Fact::PRINTED_LIMIT);
        call.facts.extend(printed.map(|text| (CallIndex(call.index.0 + 1), Fact::Printed(text))));
        let index = writer.copy_call(trace, &call)?;
        seen.facts.into_iter().try_for_each(|fact| writer.record(&Record::Fact(index, fact)))?;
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
        writer.record(&Record::ProcessEnd(
            process,
            ProcessEnd { ending: Some(ending), exiting_thread: Some(thread), time: end },
        ))?;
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
    for recorded in &summary.devices {
        writer.record(&Record::Device(clreplay_format::Device {
            id: recorded.id,
            platform_id: recorded.platform_id,
            ..device.clone()
        }))?;
    }
    summary.limitations.iter().try_for_each(|limitation| writer.record(&Record::Limitation(limitation.clone())))?;
    Ok(writer)
}

/// Takes from a call what the recorded device did with it, and says how it ended here.
fn refresh(call: &mut Call, seen: &Observed, finding: Option<&Finding>, device: clreplay_format::ObjectId) {
    let status = seen.status;
    let failure = finding
        .map_or(status.or(call.failure()), |finding| finding.code.map(Status))
        .filter(|status| !status.is_success());
    let (next, is_changed) = (CallIndex(call.index.0 + 1), status.is_some() || finding.is_some());
    call.facts.retain(|(_, fact)| match fact {
        Fact::Snapshot(snapshot) => matches!(snapshot.moment, Moment::Given | Moment::Effect),
        Fact::Download(_) | Fact::Overlapped | Fact::Message(_) | Fact::Completed(..) | Fact::Printed(_) => false,
        Fact::Built(built) => !is_changed && !built.succeeded && seen.log.is_none(),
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
    if let Some(log) = finding
        .filter(|finding| finding.verdict == Verdict::Error)
        .and_then(|finding| finding.log.clone())
        .or(seen.log.clone())
    {
        call.facts.push((next, Fact::Built(Built { device, succeeded: false, log: log.into() })));
    }
}
