//! Finds many calls by their numbers. Finding one alone unpacks its whole frame, and a run can have a finding at each.

use clreplay_format::{Call, CallIndex, Calls, Damage, Trace};

/// Skipping this many calls takes about as long as unpacking a frame.
const MAX_SKIPPED: u64 = 8192;

/// Reads calls by their numbers, with any gaps between them.
pub struct CallLookup<'a> {
    trace: &'a Trace,
    /// The calls after the one that was found last, with the number of the first.
    ahead: Option<(CallIndex, Calls<'a>)>,
}

impl<'a> CallLookup<'a> {
    /// One that has read nothing yet.
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, ahead: None }
    }

    /// As [`Trace::call`]. It is fast if the numbers rise.
    pub fn call(&mut self, index: CallIndex) -> Result<Option<Call>, Damage> {
        let is_near = |next: &CallIndex| index.0.checked_sub(next.0).is_some_and(|skipped| skipped <= MAX_SKIPPED);
        let near = self.ahead.take().filter(|(next, _)| is_near(next));
        let (next, mut calls) = near.unwrap_or_else(|| (index, self.trace.calls(index)));
        for _ in next.0..index.0 {
            if calls.peek_encoded().is_some() { calls.skip_encoded() } else { drop(calls.next()) }
        }
        let Some(Ok(call)) = calls.next() else { return self.trace.call(index) };
        self.ahead = Some((CallIndex(index.0 + 1), calls));
        Ok(Some(call))
    }
}
