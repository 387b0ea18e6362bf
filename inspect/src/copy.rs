//! Copies a trace with something changed in it. Its calls keep their numbers.

use crate::run::Error;
use crate::synthetic::set_source;
use clreplay_format::{Action, Blob, Call, CallIndex, Damage, End, Fact, Key, Record, Summary, Text, Time};
use clreplay_format::{Trace, Value, Writer};
use clreplay_replay::Settings;

/// `summary` gives the copy its origin, processes, devices and limitations. `change` may give a call
/// [inline](Blob::Inline) blobs of any length.
pub(crate) fn changed(
    trace: &Trace,
    summary: &Summary,
    mut change: impl FnMut(&mut Call) -> Result<(), Damage>,
) -> Result<Trace, Error> {
    let file = tempfile::tempfile()?;
    let mut writer = Writer::new(file.try_clone()?)?;
    writer.record(&Record::Origin(summary.origin.clone()))?;
    writer.select(trace.selection())?;
    summary.processes.iter().try_for_each(|it| writer.record(&Record::Process(it.process.clone())))?;
    summary.devices.iter().try_for_each(|device| writer.record(&Record::Device(device.clone())))?;
    for mut call in trace.calls(CallIndex(0)).map_while(Result::ok) {
        change(&mut call)?;
        writer.copy_call(trace, &call)?;
    }
    summary.limitations.iter().try_for_each(|limitation| writer.record(&Record::Limitation(limitation.clone())))?;
    let mut ends = summary.processes.iter().filter_map(|it| Some(Record::ProcessEnd(it.process.id, it.end?)));
    ends.try_for_each(|end| writer.record(&end))?;
    let end = summary.end.unwrap_or(End { ending: None, complete: false, time: Time::default() });
    writer.finish(End { complete: trace.is_complete(), ..end })?;
    Ok(Trace::from_file(file)?)
}

/// The trace with the user's edited sources and added build options in it; `None` if there are none.
pub(crate) fn with_edits(trace: &Trace, settings: &Settings) -> Result<Option<Trace>, Error> {
    if settings.edits.is_empty() && settings.build_options.is_empty() {
        return Ok(None);
    }
    let edited = |strings: &[Blob]| -> Result<Option<&Text>, Damage> {
        let text = trace.read_joined(strings)?;
        Ok(settings.edits.iter().find(|(recorded, _)| **recorded == text).map(|(_, edited)| edited))
    };
    let edit = |call: &mut Call| {
        let strings: Vec<_> = call.get(Key::strings).blobs().cloned().collect();
        if let Some(text) = edited(&strings)?.filter(|_| !strings.is_empty()) {
            set_source(call, text);
        }
        for (_, fact) in &mut call.facts {
            let Fact::Includes(includes) = fact else { continue };
            for (_, file) in &mut includes.files {
                if let Some(text) = edited(std::slice::from_ref(file))? {
                    *file = Blob::Inline(text.to_vec());
                }
            }
        }
        if matches!(call.function.action, Action::Build | Action::Compile) && !settings.build_options.is_empty() {
            let options = [call.get(Key::options).bytes(), b" ", &settings.build_options].concat();
            call.put(Key::options, Value::Bytes(options.trim_ascii().into()));
        }
        Ok(())
    };
    changed(trace, trace.summary(), edit).map(Some)
}

/// The settings for a trace that has their edits in it.
pub(crate) fn without_edits(settings: &Settings) -> Settings {
    Settings { edits: Vec::new(), build_options: Text::default(), ..settings.clone() }
}
