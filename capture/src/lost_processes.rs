//! Learns of processes whose OpenCL calls cannot be recorded, and says in the trace what to do about them.
//!
//! Three things tell of one: the shim in the process that starts it, a file that it opens in the shim's folder, and a
//! search of the command's processes. The first two miss none for being short-lived.

use crate::linux::{Opened, OpenedFiles, ShimFiles, descendants};
use crate::recorder::Recorder;
use clreplay_channel::{LossCause, Request};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::time::{Duration, Instant};

/// How often to search: just after a program has started without the shim, while one runs, and otherwise.
const SEARCH_AT_START: Duration = Duration::from_millis(3);
const SEARCH_AMONG_SUSPECTS: Duration = Duration::from_millis(20);
const SEARCH_EVERY: Duration = Duration::from_millis(200);
/// How long a program counts as just started.
const START: Duration = Duration::from_millis(300);

pub struct LostProcesses {
    opened_files: Option<OpenedFiles>,
    opened: BTreeSet<Opened>,
    /// The shim's path, if it is in no folder.
    shim_in_memory: Option<OsString>,
    has_named_32_bit_program: bool,
    last_start: Option<Instant>,
    next_search: Instant,
}

impl LostProcesses {
    pub fn new(shim: &ShimFiles) -> Self {
        Self {
            opened_files: shim.folder.as_ref().and_then(OpenedFiles::watch),
            opened: BTreeSet::new(),
            shim_in_memory: shim.folder.is_none().then(|| shim.variables[0].1.clone()),
            has_named_32_bit_program: false,
            last_start: None,
            next_search: Instant::now() + SEARCH_AMONG_SUSPECTS,
        }
    }

    pub fn take(&mut self, request: Request, recorder: &mut Recorder) -> io::Result<()> {
        match request {
            Request::Lost(program, cause) => {
                self.has_named_32_bit_program |= cause == LossCause::Is32Bit;
                recorder.lose_process(&describe(&program, &cause))
            }
            Request::Advice(advice) => recorder.advise(&advice),
            Request::StartsWithoutShim => {
                (self.last_start, self.next_search) = (Some(Instant::now()), Instant::now());
                Ok(())
            }
            Request::Join | Request::Introduce(_) => Ok(()),
        }
    }

    /// Searches, if that is due. Gives the time until it is due again.
    pub fn search(&mut self, recorder: &mut Recorder) -> io::Result<Duration> {
        let (began, has_opened) = (Instant::now(), self.note_opened_files());
        if has_opened || began >= self.next_search {
            let found = descendants::search(self.shim_in_memory.as_deref());
            // Among many threads a search is slow, and must leave time for recording.
            let interval = match self.last_start {
                Some(start) if start.elapsed() < START => SEARCH_AT_START.max(began.elapsed()),
                _ if found.has_suspects => SEARCH_AMONG_SUSPECTS.max(20 * began.elapsed()),
                _ => SEARCH_EVERY,
            };
            self.next_search = Instant::now() + interval.min(SEARCH_EVERY);
            for (program, cause) in found.lost {
                self.take(Request::Lost(program, cause), recorder)?;
            }
        }
        Ok(self.next_search.saturating_duration_since(Instant::now()))
    }

    fn note_opened_files(&mut self) -> bool {
        let opened = self.opened_files.as_mut().map(OpenedFiles::take).unwrap_or_default();
        self.opened.extend(&opened);
        !opened.is_empty()
    }

    /// Reports the processes that are known only by the files that they opened.
    pub fn conclude(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        self.note_opened_files();
        let is_unnamed = |opened| self.opened.contains(&opened) && !self.has_named_32_bit_program;
        if is_unnamed(Opened::By32BitLoader) {
            recorder.lose_process(&describe("a process that called OpenCL", &LossCause::Is32Bit))?;
        } else if is_unnamed(Opened::By32BitProgram) && recorder.latest_call().is_none() {
            recorder.advise("the command ran a 32-bit program, and only 64-bit ones can be recorded")?;
        }
        if self.opened.contains(&Opened::ByUnconnectedShim) {
            recorder.lose_process(
                "a process could not connect to the recorder, so its calls are not in the trace: let its sandbox use \
                 Unix sockets, and in a container run it as root or as your own user",
            )?;
        }
        Ok(())
    }
}

fn describe(program: &str, cause: &LossCause) -> String {
    let (what, step) = match cause {
        LossCause::Is32Bit => ("is a 32-bit program".into(), "capture a 64-bit build of it"),
        LossCause::ClearedEnvironment => {
            ("loaded OpenCL with its environment cleared".into(), "let it keep LD_PRELOAD and OPENCL_LAYERS")
        }
        LossCause::HiddenShim => (
            "loaded OpenCL where it cannot see clreplay's library".into(),
            "let it see the folder that LD_PRELOAD names, or run `clreplay capture` inside its sandbox",
        ),
        LossCause::NoLayers => ("loaded an OpenCL loader that has no layers".into(), "let it keep LD_PRELOAD"),
        LossCause::NoChannel(error) => (
            format!("could not map the memory that it shares with the recorder ({error})"),
            "raise its limits on address space and open files (`ulimit -v`, `ulimit -n`)",
        ),
        LossCause::StartedBy(launcher) => (
            format!("is started by {launcher}, which clears its environment"),
            "let it keep LD_PRELOAD and OPENCL_LAYERS",
        ),
    };
    format!("{program} {what}, so its calls are not in the trace: {step}")
}
