//! What the crates have exported keeps its path, and the deprecated names still do their work.

#![allow(deprecated)]

use clreplay_format::{Call, CallIndex, Fate, Key, RunOrder, State, Trace, Value, functions};
use clreplay_replay::{Readings, Settings, Unit, is_unfinished, recorded_device};
use std::panic::{RefUnwindSafe, UnwindSafe};

/// Compiles only if the module has these items, and the types these fields, variants and associated items.
macro_rules! exports {
    ($($module:ident)::+: [$($plain:ident)*]
        $($type:ident $(<$parameter:ty>)?
            $(fields($($field:tt)*))? $(variants($($variant:ident)*))? $(items($($item:ident)*))?;)*) => {
        #[allow(unused_imports, unreachable_patterns)]
        const _: fn() = || {
            use $($module)::+::{$($plain,)* $($type,)*};
            $(exports!(@type $type $type<$($parameter)?> [$($($field)*)?] [$($($variant)*)?] [$($($item)*)?]);)*
        };
    };
    (@type $name:ident $type:ty [$($field:tt)*] [$($variant:ident)*] [$($item:ident)*]) => {
        $(_ = |it: &$type| _ = &it.$field;)*
        $(_ = |it: &$type| matches!(it, $name::$variant { .. });)*
        $(_ = <$type>::$item;)*
    };
}

include!("compatibility/exports.rs");

/// The generic methods, which cannot be named without arguments.
const _: fn(&mut clreplay_channel::Sender, &mut clreplay_source::Options, &Call) = |sender, options, call| {
    sender.enter(call.function.id, |_| ());
    sender.enter_cheap(call.function.id, 0, [0]);
    sender.leave(|_| ());
    sender.block(&[], |_| ());
    options.retain(|_| true);
    _ = (call.by_role(|_| true), call.function.find(|_| true), clreplay_format::Blob::from_blocks(0, []));
};

/// These two may still move between threads, and be used across a panic.
const _: fn(&Readings, &clreplay_inspect::describe::Describer) = |readings, describer| {
    fn is_shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe>(_: &T) {}
    is_shareable(readings);
    is_shareable(describer);
};

#[test]
fn parameters_are_still_found_by_their_names() {
    let mut call = Call::invent(&functions::clCreateBuffer, [("size", Value::Number(8)), ("typo", Value::Present)]);
    call.set("flags", Value::Number(1));
    let call = call.recast(&functions::clCreateBufferWithProperties);
    assert_eq!(
        (call.get(Key::size), call.arg("flags"), call.arg("typo")),
        (&Value::Number(8), &Value::Number(1), &Value::Null)
    );
    assert_eq!(call.function.position("size").map(|at| at.index()), Some(3));
}

#[test]
fn a_released_trace_is_still_read_through_the_released_names() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compatibility/chain.cltrace");
    let (trace, settings) = (&Trace::open(path.as_ref()).unwrap(), &Settings::default());
    let device = recorded_device(trace.summary()).unwrap();
    let mut order = RunOrder::new(trace.calls(CallIndex(0)), trace.summary().highest_id).with_recorded_binaries(false);
    let mut state = State::default();
    let launch = loop {
        let step = order.next(&state).unwrap().unwrap();
        assert!(step.fate == Fate::Run && order.is_caught_up() && !is_unfinished(&step.call, trace.summary()));
        if step.call.is_launch() {
            break step.call;
        }
        step.calls().iter().for_each(|call| drop(state.apply(call)));
    };
    let kernel = state.kernel_of(&launch).unwrap();
    let types = Readings::new(trace, settings, device.clone()).of(kernel).unwrap();
    assert_eq!(types.signature.parameters[1].name, b"dst");
    assert!(Unit::defining(trace, kernel, settings, device).unwrap().0.is_original);
    let scene = clreplay_inspect::extract::Scene::at(trace, launch.index).unwrap();
    assert_eq!(scene.find("dst").unwrap(), 1);
    assert_eq!(
        clreplay_replay::Finding::new(clreplay_replay::Verdict::Hang, &launch).because("why").reason.unwrap(),
        "why"
    );
}

#[test]
fn the_replay_crate_still_compares_two_arrays() {
    use clreplay_replay::compare::{Compared, Comparison, Subject, Tolerance, compare};
    let (subject, tolerance) = (Subject::argument(None, 0, None).computed_from(1.0), Tolerance::default());
    assert!(!subject.rule(&tolerance).unordered);
    assert_eq!(compare(&Compared::whole(&[1, 2], &[1, 2]), &subject, &tolerance), Comparison::Equal);
    let compared = compare(&Compared::whole(&[1, 2], &[1, 3]), &subject, &tolerance);
    assert!(matches!(&compared, Comparison::Differs(it) if (it.count, it.first_index) == (1, 1)), "{compared:?}");
}
