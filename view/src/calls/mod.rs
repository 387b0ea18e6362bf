//! Answers which calls there are, and what one of them did.

mod choices;
mod detail;
mod filter;
mod list;

pub use choices::choices;
pub use detail::detail;
pub use filter::Selections;
pub use list::list;

use clreplay_format::{Call, CallIndex, Calls, Trace};

/// Reading on through this many calls is quicker than starting afresh, which unpacks a frame.
const MAX_SKIPPED: u64 = 8192;

/// Reads calls by rising number, with any gaps between them.
struct CallReader<'a> {
    trace: &'a Trace,
    /// With the number of its next call.
    calls: Option<(u64, Calls<'a>)>,
}

impl<'a> CallReader<'a> {
    fn new(trace: &'a Trace) -> Self {
        Self { trace, calls: None }
    }

    /// `None` from any damage on, which the trace remembers.
    fn call(&mut self, wanted: u64) -> Option<Call> {
        self.calls.take_if(|(next, _)| !(*next..*next + MAX_SKIPPED).contains(&wanted));
        let (next, calls) = self.calls.get_or_insert_with(|| (wanted, self.trace.calls(CallIndex(wanted))));
        for _ in std::mem::replace(next, wanted + 1)..wanted {
            if calls.peek_encoded().is_some() { calls.skip_encoded() } else { drop(calls.next()) }
        }
        calls.next()?.ok()
    }
}
