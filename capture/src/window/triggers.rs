//! Tells the shim where the window begins and ends.

use crate::plan::{CapturePlan, When};
use crate::platform::terminal;
use clreplay_channel::{Segment, SharedWindow, WindowEdge};
use std::io::{self, Read};
use std::time::Instant;

/// Sets the window's rules, and starts a thread for the moments that only this process can see. It precedes the app.
pub fn arm(window: &'static SharedWindow, plan: &CapturePlan) -> io::Result<()> {
    if !plan.has_window() {
        return Ok(());
    }
    window.enable(plan.last.map_or(0, u64::from));
    if plan.start.is_none() {
        window.advance(Segment::BEFORE, Segment::starting_at(0));
    }
    let (began, mut keys) = (Instant::now(), Vec::new());
    for (edge, when) in [(&window.start, &plan.start), (&window.stop, &plan.stop)] {
        match *when {
            None => {}
            Some(When::Launch(number)) => edge.set_launch(number),
            Some(When::Kernel(ref name)) => edge.set_kernel(name.as_bytes()),
            Some(When::Time(time)) if time.is_zero() => edge.set_now(),
            Some(When::Time(time)) => spawn(move || {
                std::thread::sleep(time.saturating_sub(began.elapsed()));
                edge.set_now();
            })?,
            Some(When::Enter) => keys.push(edge),
        }
    }
    if keys.is_empty() { Ok(()) } else { terminal::input().and_then(|input| spawn(|| wait_for_enter(input, keys))) }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).map(drop)
}

/// It reads no byte beyond the last line that it needs, since the app may read the same input.
#[allow(clippy::unbuffered_bytes)]
fn wait_for_enter(input: impl Read, edges: Vec<&WindowEdge>) {
    let lines = input.bytes().map_while(Result::ok).filter(|byte| matches!(byte, b'\n'));
    edges.into_iter().zip(lines).for_each(|(edge, _)| edge.set_now());
}
