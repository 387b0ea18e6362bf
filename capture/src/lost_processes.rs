//! Learns of processes whose OpenCL calls cannot be recorded, and says in the trace what to do about them.
//!
//! Three things tell of one: the shim in the process that starts it, a search of the command's processes, and evidence
//! that only one platform has. The search alone can miss one for being short-lived.

use crate::platform::{AppProcesses, LossEvidence, describe_loss};
use crate::recorder::Recorder;
use clreplay_channel::Request;
use std::io;
use std::time::{Duration, Instant};

/// How often to search: just after a program has started without the shim, while one runs, and otherwise.
const SEARCH_AT_START: Duration = Duration::from_millis(3);
const SEARCH_AMONG_SUSPECTS: Duration = Duration::from_millis(20);
const SEARCH_EVERY: Duration = Duration::from_millis(200);
/// How long a program counts as just started.
const START: Duration = Duration::from_millis(300);

pub struct LostProcesses {
    evidence: LossEvidence,
    last_start: Option<Instant>,
    next_search: Instant,
}

impl LostProcesses {
    pub fn new(processes: &AppProcesses) -> Self {
        Self {
            evidence: LossEvidence::new(processes),
            last_start: None,
            next_search: Instant::now() + SEARCH_AMONG_SUSPECTS,
        }
    }

    /// Acts on a request from the process with this id.
    pub fn take(&mut self, pid: u32, request: Request, recorder: &mut Recorder) -> io::Result<()> {
        match self.evidence.examine(pid, request) {
            Request::Lost(program, cause) => recorder.lose_process(&describe_loss(&program, &cause)),
            Request::Advice(advice) => recorder.advise(&advice),
            Request::StartsWithoutShim | Request::CannotLoadShim(..) => {
                (self.last_start, self.next_search) = (Some(Instant::now()), Instant::now());
                Ok(())
            }
            Request::Join | Request::Introduce(_) | Request::LoadsDriver(_) | Request::Ping => Ok(()),
        }
    }

    /// Searches, if that is due. Gives the time until it is due again.
    pub fn search(&mut self, recorder: &mut Recorder) -> io::Result<Duration> {
        let (began, has_news) = (Instant::now(), self.evidence.has_news());
        if has_news || began >= self.next_search {
            let (lost, has_suspects) = self.evidence.search();
            // Among many threads a search is slow, and must leave time for recording.
            let interval = match self.last_start {
                Some(start) if start.elapsed() < START => SEARCH_AT_START.max(began.elapsed()),
                _ if has_suspects => SEARCH_AMONG_SUSPECTS.max(20 * began.elapsed()),
                _ => SEARCH_EVERY,
            };
            self.next_search = Instant::now() + interval.min(SEARCH_EVERY);
            for (program, cause) in lost {
                self.take(0, Request::Lost(program, cause), recorder)?;
            }
        }
        Ok(self.next_search.saturating_duration_since(Instant::now()))
    }

    /// Reports the processes that are known only at the end.
    pub fn conclude(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        self.evidence.conclude(recorder)
    }
}
