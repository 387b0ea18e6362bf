//! Moves the process from one segment of the window to the next.

use super::drain::{self, Drained};
use super::pause::{CallInProgress, Pause};
use super::{final_contents, initial_contents, kernel_edges};
use crate::app_call::AppCall;
use crate::command::device_times;
use crate::command::pending::pending;
use crate::command::snapshots::EPOCH;
use crate::connection::{self, ThreadMode};
use crate::objects::objects;
use crate::{recording, sampling, sent_blocks};
use clreplay_channel::{KernelEdges, Segment, SharedWindow, ShimNote, WindowNote, now};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How long a pause waits for the calls of other threads.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// Those calls may be waiting for the callback to return.
const CALL_TIMEOUT_IN_CALLBACK: Duration = Duration::from_millis(5);

/// No wait for the app's commands is tried before this time, since the last one was in vain.
static NEXT_TRY: AtomicU64 = AtomicU64::new(0);

/// Begins a new segment if the call is due for one, and counts it if it is a launch.
pub fn enter(window: &SharedWindow, call: &AppCall) -> CallInProgress {
    let (kernel, is_command) =
        (call.is_launch().then(|| kernel_edges::of_launch(window, call)), call.function.enqueues);
    let mut may_pause = true;
    loop {
        let in_progress = CallInProgress::begin(is_command);
        let (latest, launches) = (window.segment(), window.launches());
        let is_due = window.segment_for(latest, launches, kernel) != recording::segment();
        // Only a command begins a segment, unless there can be no command to wait for.
        if may_pause && (is_due && (is_command || objects().queues.is_empty()) || is_command && can_drain_late()) {
            drop(in_progress);
            may_pause = match Pause::begin() {
                Some(pause) => {
                    advance(window, &pause, kernel);
                    false
                }
                None => !ThreadMode::current().in_callback,
            };
        } else if kernel.is_none() || window.count_launch(launches) {
            return in_progress;
        }
    }
}

/// Whether the segment began before earlier commands had ended, and they can be waited for now.
fn can_drain_late() -> bool {
    let is_free =
        || !ThreadMode::current().in_callback && now() >= NEXT_TRY.load(SeqCst) && !pending().user_events.any_unset();
    recording::is_inside_window() && !initial_contents::is_drained() && is_free()
}

fn advance(window: &SharedWindow, pause: &Pause, kernel: Option<KernelEdges>) {
    let (own, latest, began) = (recording::segment(), window.segment(), now());
    let mut due = window.segment_for(latest, window.launches(), kernel);
    // The segment that is dropped next must not hold a command that has yet to crash, fail or hang.
    let drops_segment = window.keeps_last() && recording::is_inside_window() && due != Segment::AFTER;
    if drops_segment && began < NEXT_TRY.load(SeqCst) {
        return;
    }
    let may_wait = !ThreadMode::current().in_callback;
    let deadline = || Instant::now() + if may_wait { CALL_TIMEOUT } else { CALL_TIMEOUT_IN_CALLBACK };
    let mut drained = if pause.wait_for_calls(deadline()) && may_wait { drain::all_queues() } else { Drained::Blocked };
    device_times::take_ended();
    if drained != Drained::Ended && may_wait {
        NEXT_TRY.store(if now() - began > 500_000 { now() + 10 * (now() - began) } else { 0 }, SeqCst);
    }
    // A `full` capture has the result of every command already.
    if drained == Drained::Ended
        && due == Segment::AFTER
        && recording::is_inside_window()
        && !connection::settings().full
    {
        final_contents::record(&drain::held_queues());
    }
    let has_new_commands = pause.hold_callbacks();
    let is_alone = pause.wait_for_calls(deadline());
    match drained {
        _ if !is_alone && !may_wait => return,
        Drained::Running if drops_segment => return,
        Drained::Failed(queue, status) if drops_segment => {
            connection::note(&ShimNote::Window(WindowNote::QueueFailed(queue, status)));
            due = Segment::AFTER;
        }
        Drained::Ended if has_new_commands || !is_alone => drained = Drained::Blocked,
        _ => {}
    }
    let next = window.advance(latest, due);
    if next != own {
        begin(own, next, own == latest && next == due);
    }
    initial_contents::set_drained(drained == Drained::Ended);
}

/// The recorder has the blocks of the previous segment only if no other lies between.
fn begin(previous: Segment, segment: Segment, is_adjacent: bool) {
    let keeps_blocks = is_adjacent && previous != Segment::BEFORE;
    sent_blocks::begin_segment(keeps_blocks);
    // What the shim has read before may name blocks that the recorder drops.
    EPOCH.fetch_add(1, SeqCst);
    recording::set_segment(segment);
    initial_contents::begin_segment();
    sampling::restart();
    let oldest_blocks = if keeps_blocks { previous } else { segment };
    let awaits_semaphore = pending().semaphores.blocks_any();
    connection::note(&ShimNote::Window(WindowNote::Begin { segment, oldest_blocks, awaits_semaphore }));
}
