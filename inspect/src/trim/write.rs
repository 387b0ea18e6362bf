//! Writes trimmed calls as a trace.

use super::Trimmed;
use crate::describe::DeviceTimes;
use clreplay_format::{
    Action, Call, CallIndex, DeviceTime, End, Fact, Limitation, Moment, ProcessEnd, Record, Summary, Trace, Writer,
};
use clreplay_model::gaps::is_unfinished;
use std::fs::File;
use std::io;

impl Trimmed {
    /// Writes the calls to an empty file, with blobs from `source`. `step` says how they were made from it.
    /// The chosen commands keep their device times.
    pub fn write(&self, source: &Trace, file: File, step: &str) -> io::Result<Summary> {
        self.write_with(source, file, step, &DeviceTimes::of(source))
    }

    fn write_with(&self, source: &Trace, file: File, step: &str, times: &DeviceTimes) -> io::Result<Summary> {
        let derive = if self.commands.are_all_samples() { Writer::derive_from_samples } else { Writer::derive };
        let mut writer = derive(file, source, step)?;
        for call in &self.calls {
            writer.copy_call(source, call)?;
        }
        for &at in &self.chosen {
            let time = self.calls.get(at).filter(|call| call.function.enqueues).and_then(|call| times.get(call.index));
            time.map_or(Ok(()), |time| writer.device_time(DeviceTime { call: CallIndex(at as u64), ..time }))?;
        }
        for limitation in &self.limitations {
            let renumbered = |old| self.calls.iter().rposition(|call| call.index == old).map(|at| CallIndex(at as u64));
            let call = limitation.call.and_then(renumbered);
            writer.record(&Record::Limitation(Limitation { call, ..limitation.clone() }))?;
        }

        // How the app ended belongs to these calls only if it ended inside one of them.
        let summary = source.summary();
        let unfinished: Vec<_> = self.calls.iter().filter(|call| is_unfinished(call, source.summary())).collect();
        for process in &summary.processes {
            let id = process.process.id;
            let ended_inside = unfinished.iter().any(|call| call.process == id);
            let apart = |end| ProcessEnd { ending: None, exiting_thread: None, ..end };
            if let Some(end) = process.end.map(|end| if ended_inside { end } else { apart(end) }) {
                writer.record(&Record::ProcessEnd(id, end))?;
            }
        }
        writer.finish(End {
            ending: summary.end.filter(|_| !unfinished.is_empty()).and_then(|end| end.ending),
            complete: source.is_complete() || self.calls.iter().all(|call| has_all_records(call, source)),
            time: summary.end.map(|end| end.time).unwrap_or_default(),
        })
    }

    /// Writes the calls to an unnamed temporary file, and opens that. It has no device times, since an experiment may
    /// have changed the calls.
    pub fn to_trace(&self, source: &Trace, step: &str) -> io::Result<Trace> {
        let file = tempfile::tempfile()?;
        self.write_with(source, file.try_clone()?, step, &DeviceTimes::default())?;
        Trace::from_file(file).map_err(io::Error::other)
    }
}

/// Whether a call from a trace that lost records is known to have all of its own.
fn has_all_records(call: &Call, source: &Trace) -> bool {
    let has_result = |fact: &Fact| match fact {
        Fact::Snapshot(snapshot) => snapshot.moment == Moment::After,
        fact => matches!(fact, Fact::Download(_) | Fact::Upload(_)),
    };
    let has_results = matches!(call.function.action, Action::Launch | Action::RunCommands | Action::Transfer(_));
    !is_unfinished(call, source.summary()) && (!has_results || call.returned_error() || call.facts().any(has_result))
}
