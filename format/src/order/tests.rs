//! The order in which waits for semaphores run. Queues 1 and 2 are in order.

use super::*;
use crate::table::functions as f;
use crate::{Fact, Function, Value};

const INTERNAL: u64 = 10;
const EXTERNAL: u64 = 11;
const USER_EVENT: u64 = 12;

fn object(id: u64) -> Value {
    Value::Object(ObjectId(id))
}

fn made(id: u64, mut call: Call) -> Call {
    call.outcome.iter_mut().for_each(|outcome| outcome.result = object(id));
    call
}

fn command(function: &'static Function, queue: u64, semaphore: u64) -> Call {
    let listed = Value::Objects(vec![ObjectId(semaphore)]);
    Call::synthetic(function, [(Key::command_queue, object(queue)), (Key::sema_objects, listed)])
}

fn wait(queue: u64, semaphore: u64) -> Call {
    command(&f::clEnqueueWaitSemaphoresKHR, queue, semaphore)
}

fn signal(queue: u64, semaphore: u64) -> Call {
    command(&f::clEnqueueSignalSemaphoresKHR, queue, semaphore)
}

fn task(queue: u64) -> Call {
    command(&f::clEnqueueTask, queue, 0)
}

/// The calls' positions in run order, without those that never run. Calls are numbered from 100, after the set-up.
fn run_order(calls: Vec<Call>) -> Vec<u64> {
    let semaphore = |properties: &[u64]| {
        Call::synthetic(&f::clCreateSemaphoreWithPropertiesKHR, [(Key::sema_props, Value::Numbers(properties.into()))])
    };
    let mut all = vec![
        made(1, Call::synthetic(&f::clCreateCommandQueue, [])),
        made(2, Call::synthetic(&f::clCreateCommandQueue, [])),
        made(INTERNAL, semaphore(&[0x203D, 1, 0])),
        made(EXTERNAL, semaphore(&[0x203D, 1, 0x2055, 3, 0])),
        made(USER_EVENT, Call::synthetic(&f::clCreateUserEvent, [])),
    ];
    all.resize(100, Call::synthetic(&f::clUnloadCompiler, []));
    let numbered = all.into_iter().chain(calls).zip(0..).map(|(call, at)| Call { index: CallIndex(at), ..call });
    let mut order = RunOrder::new(numbered.map(Ok::<_, ()>), ObjectId(USER_EVENT));
    let (mut state, mut positions) = (State::default(), Vec::new());
    while let Some(Ok(step)) = order.next(&state) {
        step.calls().iter().for_each(|call| drop(state.apply(call)));
        positions.extend(step.call.index.0.checked_sub(100).filter(|_| step.fate != Disposition::Stuck));
    }
    positions
}

#[test]
fn each_signal_ends_one_wait() {
    let calls = vec![wait(1, INTERNAL), task(1), wait(1, INTERNAL), task(1), task(2), signal(2, INTERNAL), task(2)];
    assert_eq!(run_order(calls), [4, 5, 0, 1, 6]);
}

#[test]
fn a_wait_behind_a_user_event_leaves_the_signal_to_a_later_one() {
    let mut held_back = wait(1, INTERNAL);
    held_back.put(Key::event_wait_list, Value::Objects(vec![ObjectId(USER_EVENT)]));
    let set = Call::synthetic(&f::clSetUserEventStatus, [(Key::event, object(USER_EVENT))]);
    let calls = vec![signal(2, INTERNAL), held_back, wait(2, INTERNAL), set, task(1), signal(2, INTERNAL)];
    assert_eq!(run_order(calls), [0, 2, 3, 5, 1, 4]);
}

#[test]
fn an_external_wait_moves_only_as_far_as_it_was_seen_waiting() {
    let calls = |facts| vec![Call { facts, ..wait(1, EXTERNAL) }, task(1), signal(2, EXTERNAL), task(2)];
    assert_eq!(run_order(calls(Vec::new())), [0, 1, 2, 3]);
    assert_eq!(run_order(calls(vec![(CallIndex(103), Fact::Waiting)])), [2, 0, 1, 3]);
    assert_eq!(run_order(calls(vec![(CallIndex(999), Fact::Waiting)])), [2, 3, 0, 1]);
}
