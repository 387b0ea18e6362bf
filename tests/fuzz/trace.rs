//! Fuzzes all that reads a trace without a device. The input is a trace file.

#![no_main]

#[path = "../forge/mod.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod forge;
mod mutate;

use clreplay_format::{Call, CallIndex, RunOrder, State, Trace};
use clreplay_inspect::describe::{self, Describer, Timeline};
use clreplay_inspect::extract::{CallState, Side, picture, write_npy};
use clreplay_inspect::{check::check, diff::diff, sources, trim::trim};
use std::io::{self, Write};

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let changed = mutate::trace(&data[..size], &mut fastrand::Rng::with_seed(seed.into()));
    let size = changed.len().min(most);
    data[..size].copy_from_slice(&changed[..size]);
    size
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let Ok(mut trace) = Trace::open(file.path()) else { return };
    trace.verify();
    let calls: Vec<_> = trace.calls(CallIndex(0)).map_while(Result::ok).collect();
    if let (Some(middle), None) = (calls.get(calls.len() / 2), trace.damage()) {
        assert_eq!(trace.call(middle.index).unwrap().as_ref(), Some(middle));
    }
    show(&trace, &calls);
    read_memory(&trace, &calls);
    follow(&trace);
    trim_to_last_commands(&trace, &calls);
    check(&trace);
    let _ = diff([&trace; 2], &Default::default());
    let _ = sources::gather(&trace);
    extract_at_last_launch(&trace, &calls);
});

/// Nothing in a trace may reach a terminal as a control character.
fn show(trace: &Trace, calls: &[Call]) {
    let (mut describer, mut timeline) = (Describer::new(trace), Timeline::new(io::sink(), trace.summary()).unwrap());
    for call in calls {
        let description = describer.describe(call);
        let facts = call.facts().flat_map(describe::fact).map(|(_, value)| value.to_string());
        let mut lines = facts.chain([description.to_string()]);
        assert!(!lines.any(|line| line.contains(|c: char| c.is_control() && c != '\t')));
        serde_json::to_writer(io::sink(), &description.args).unwrap();
        describer.launch_arguments(call);
        timeline.add(call).unwrap();
    }
    for (name, bytes) in trace.summary().devices.iter().flat_map(|device| &device.info.0) {
        describe::answer(*name, bytes);
    }
}

fn read_memory(trace: &Trace, calls: &[Call]) {
    let snapshots = calls.iter().flat_map(Call::snapshots).map(|snapshot| &snapshot.data);
    for blob in snapshots.chain(calls.iter().filter_map(Call::upload)).take(4) {
        let mut bytes = vec![0; blob.len().min(40_000) as usize];
        let offset = blob.len() - bytes.len() as u64;
        if trace.read_into(blob, offset, &mut bytes).is_ok() {
            assert_eq!(trace.matches(blob, offset, &bytes), Ok(true));
        }
    }
}

/// Goes through the calls as replay does.
fn follow(trace: &Trace) {
    let (mut state, mut order) =
        (State::default(), RunOrder::new(trace.calls(CallIndex(0)), trace.summary().highest_id));
    while let Some(Ok(step)) = order.next(&state) {
        for call in step.calls() {
            state.accesses(call);
            state.apply(call);
        }
    }
}

/// Whatever is written from a trace that could be read can be read too.
fn trim_to_last_commands(trace: &Trace, calls: &[Call]) {
    let commands = calls.iter().rev().filter(|call| call.function.enqueues).step_by(2).take(2);
    let Ok(trimmed) = trim(trace, &commands.map(|call| call.index).collect()) else { return };
    if let Ok(written) = trimmed.to_trace(trace, "fuzz") {
        assert_eq!(written.calls(CallIndex(0)).find_map(Result::err), None);
    }
}

fn extract_at_last_launch(trace: &Trace, calls: &[Call]) {
    let Some(Ok(at_call)) = calls.iter().rfind(|call| call.is_launch()).map(|call| CallState::at(trace, call.index))
    else {
        return;
    };
    for (&(index, _), side) in at_call.arguments.iter().zip([Side::After, Side::Before]) {
        // Large objects are slow by right, and take no other path.
        if let Some(values) = at_call.argument(index, side).ok().filter(|values| values.bytes.len() < 1 << 14) {
            let _ = (values.statistics(), values.entries(0..9).count(), picture(&values));
            let _ = write_npy(&values, &mut io::sink());
        }
    }
}
