//! When a trace's commands ran on the device that recorded them.

use clreplay_format::{Call, CallIndex, Damage, DeviceTime, Key, Kind, ObjectId, Trace, functions};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// The start and end of each command for which both are known, in nanoseconds on its device's clock, sorted by call.
///
/// They are those that `capture --device-times` took, or else those that the app itself got from
/// `clGetEventProfilingInfo`. Those that are not [plausible](DeviceTime::is_plausible) are left out.
pub fn recorded_device_times(trace: &Trace) -> Result<Vec<(CallIndex, Range<u64>)>, Damage> {
    let mut times: Vec<_> = trace.device_times()?.iter().map(|time| (time.call, time.start..time.end)).collect();
    let mut queries = AppQueries::default();
    for call in trace.calls(CallIndex(0)) {
        queries.add(&call?);
    }
    times.extend(queries.answers.into_iter().filter_map(|(call, [start, end])| Some((call, start?..end?))));
    times.retain(|&(call, Range { start, end })| DeviceTime { call, queued: start, start, end }.is_plausible());
    times.sort_by_key(|(call, _)| *call);
    times.dedup_by_key(|(call, _)| *call);
    Ok(times)
}

/// What the app was told by `clGetEventProfilingInfo`.
#[derive(Default)]
struct AppQueries {
    /// The call that gave each event. An app may ask in a callback, after its last release of the event.
    commands: FxHashMap<ObjectId, CallIndex>,
    /// The start and the end of each command.
    answers: BTreeMap<CallIndex, [Option<u64>; 2]>,
}

impl AppQueries {
    fn add(&mut self, call: &Call) {
        if call.function.enqueues {
            self.commands.extend(call.event().map(|event| (event, call.index)));
        } else if call.function.id == functions::clGetEventProfilingInfo.id && call.succeeded() {
            let at = match u32::try_from(call.get(Key::param_name).number()) {
                Ok(cl::CL_PROFILING_COMMAND_START) => 0,
                Ok(cl::CL_PROFILING_COMMAND_END) => 1,
                _ => return,
            };
            let command = call.handle(Kind::Event).and_then(|event| self.commands.get(&event));
            if let (Some(command), Some(answer)) = (command, call.get(Key::param_value).bytes().first_chunk()) {
                self.answers.entry(*command).or_default()[at] = Some(u64::from_le_bytes(*answer));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::{End, Origin, Outcome, Record, Status, Time, Value, Writer};

    fn command(event: u64) -> Call {
        Call::synthetic(&functions::clEnqueueMarker, [(Key::event, Value::Object(ObjectId(event)))])
    }

    fn query(event: u64, name: u32, answer: u64) -> Call {
        let (event, name) = (Value::Object(ObjectId(event)), Value::Number(name.into()));
        let answer = Value::Bytes(answer.to_le_bytes()[..].into());
        let args = [(Key::event, event), (Key::param_name, name), (Key::param_value, answer)];
        Call::synthetic(&functions::clGetEventProfilingInfo, args)
    }

    #[test]
    fn the_times_of_capture_come_before_the_answers_that_the_app_got() {
        let (start, end) = (cl::CL_PROFILING_COMMAND_START, cl::CL_PROFILING_COMMAND_END);
        let failed = Some(Outcome { status: Status(cl::CL_PROFILING_INFO_NOT_AVAILABLE), ..Outcome::default() });
        let queries = [
            [query(1, end, 25), query(1, start, 20)],
            [query(2, start, 31), query(2, end, 41)],
            [query(3, start, 50), Call { outcome: failed, ..query(3, end, 60) }],
            [query(4, start, 80), query(4, end, 70)],
        ];
        let file = tempfile::tempfile().unwrap();
        let mut writer = Writer::new(file.try_clone().unwrap()).unwrap();
        writer.record(&Record::Origin(Origin::default())).unwrap();
        (1..=5).map(command).chain(queries.into_iter().flatten()).for_each(|call| _ = writer.call(&call).unwrap());
        for (call, start, end) in [(4, u64::MAX - 1, u64::MAX), (1, 30, 40), (2, 2, 3), (99, 50, 60)] {
            writer.device_time(DeviceTime { call: CallIndex(call), queued: 5, start, end }).unwrap();
        }
        writer.finish(End { ending: None, complete: true, time: Time::default() }).unwrap();

        let times = recorded_device_times(&Trace::from_file(file).unwrap()).unwrap();
        assert_eq!(times, [(CallIndex(0), 20..25), (CallIndex(1), 30..40), (CallIndex(4), u64::MAX - 1..u64::MAX)]);
    }
}
