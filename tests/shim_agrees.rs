//! The shim has its own copies of two rules: which memory a command reaches, and which commands it waits for. What it
//! records by them must agree with what a reader derives from the calls.

use clreplay_format::{Access, Action, Call, CallIndex, Fact, Moment, Place, Snapshot, Trace};
use clreplay_harness::{Lab, TRACE, program};
use clreplay_model::{Cursor, Dependencies, EnqueuedCommand};
use std::sync::Arc;

/// A snapshot covers all of an object up to this size.
const SMALL: u64 = 256 << 10;

/// A command as the reader sees it.
struct ReadCommand {
    call: Arc<Call>,
    enqueued: EnqueuedCommand,
    /// Each with the size of its owner.
    accesses: Vec<(Access, u64)>,
    /// Whether run order moves it, because it is behind a user event.
    is_held: bool,
    /// The commands that it may run at the same time as.
    unordered: Vec<usize>,
}

fn commands(name: &str, argument: &str) -> Vec<ReadCommand> {
    let lab = Lab::new();
    lab.capture(program(name)).arg(argument).succeeds();
    let trace = Trace::open(&lab.path(TRACE)).unwrap();
    let (mut cursor, mut dependencies) = (Cursor::scheduled(&trace), Dependencies::default());
    let (mut commands, mut latest) = (Vec::<ReadCommand>::new(), CallIndex(0));
    while let Some(call) = cursor.next() {
        let (call, state) = (call.unwrap(), cursor.state());
        latest = latest.max(call.index);
        let Some(enqueued) = dependencies.advance(&call, state) else { continue };
        let with_size = |access: Access| (access, state.memory(access.owner).unwrap().size());
        let accesses = state.accesses(&call).into_iter().map(with_size).collect();
        let own = commands.len();
        let unordered: Vec<_> =
            (0..own).filter(|at| !dependencies.precedes(commands[*at].enqueued.id, &enqueued)).collect();
        unordered.iter().for_each(|at| commands[*at].unordered.push(own));
        commands.push(ReadCommand { is_held: call.index < latest, call, enqueued, accesses, unordered });
    }
    commands
}

/// Whether it is a launch, a copy or a fill.
fn has_snapshots(command: &&ReadCommand) -> bool {
    match command.call.function.action {
        Action::Transfer(transfer) => transfer.from == Place::Pattern || command.accesses.len() == 2,
        action => action == Action::Launch,
    }
}

fn assert_same_memory(command: &ReadCommand, case: &str) {
    let widened = |(access, size): &(Access, u64)| {
        let span = if *size <= SMALL { 0..*size } else { access.layout.span() };
        (access.owner, span.start, span.end)
    };
    let mut expected: Vec<_> = command.accesses.iter().map(widened).collect();
    expected.sort();
    expected.dedup();
    for is_input in [true, false] {
        let snapshots = command.call.snapshots().filter(|snapshot| snapshot.moment.is_input() == is_input);
        let mut recorded: Vec<_> = snapshots.map(|it| (it.object, it.range().start, it.range().end)).collect();
        recorded.sort();
        assert_eq!(recorded, expected, "{case}: call {}", command.call.index);
    }
}

/// Whether memory that it changed may have been written by another command at the same time.
fn is_raced(command: &ReadCommand, all: &[ReadCommand]) -> bool {
    let is_unchanged = |after: &Snapshot| {
        let is_same = |it: &Snapshot| (it.object, it.offset, &it.data) == (after.object, after.offset, &after.data);
        command.call.snapshots().any(|before| before.moment.is_input() && is_same(before))
    };
    command.call.snapshots().filter(|after| after.moment == Moment::After && !is_unchanged(after)).any(|changed| {
        let mut others = command.unordered.iter().flat_map(|at| &all[*at].accesses).map(|(access, _)| access);
        let range = changed.range();
        others.any(|it| {
            it.writes
                && it.owner == changed.object
                && it.layout.span().start < range.end
                && range.start < it.layout.span().end
        })
    })
}

/// Whether capture let the app go on before the command had ended, although it had not run for the second after which
/// capture stops waiting.
fn was_left_pending(call: &Call) -> bool {
    let (before, _) = call.facts.iter().find(|(_, fact)| matches!(fact, Fact::Completed(..))).unwrap();
    before.0 > call.index.0 + 1 && call.completion().unwrap().0 - call.time.unwrap().0 < 1_000_000
}

#[test]
fn on_legal_programs() {
    let seeds = ["1", "2", "3", "4"].map(|seed| ("random_calls", seed));
    let cases = ["user_event", "overtaking", "many_user_events", "out_of_order_queue", "old_markers_and_barriers"];
    let (mut held, mut free) = (0, 0);
    for (name, argument) in seeds.into_iter().chain(cases.map(|case| ("order", case))) {
        let (all, case) = (commands(name, argument), format!("{name} {argument}"));
        for command in all.iter().filter(has_snapshots) {
            let call = &command.call;
            assert_same_memory(command, &case);
            assert!(!call.is_overlapped(), "{case}: call {} is ordered", call.index);
            assert!(command.is_held || !was_left_pending(call), "{case}: no user event holds call {}", call.index);
            *if command.is_held { &mut held } else { &mut free } += 1;
        }
    }
    assert!(held > 50 && free > 50, "{held} held, {free} free");
}

#[test]
fn on_programs_that_race() {
    let (mut raced, mut ordered) = (0, 0);
    for seed in 1..=8 {
        let (all, case) = (commands("racing_calls", &seed.to_string()), format!("seed {seed}"));
        for command in all.iter().filter(has_snapshots) {
            assert_same_memory(command, &case);
            assert!(command.is_held);
            assert_eq!(command.call.is_overlapped(), is_raced(command, &all), "{case}: call {}", command.call.index);
            *if command.call.is_overlapped() { &mut raced } else { &mut ordered } += 1;
        }
    }
    assert!(raced > 20 && ordered > 20, "{raced} raced, {ordered} ordered");
}
