//! What tells of a process without the shim on Linux: its mappings, and the files that it opens in the shim's folder.

use super::app_processes::AppProcesses;
use super::descendants::{self, Search};
use super::opened_files::{Opened, OpenedFiles};
use crate::recorder::Recorder;
use clreplay_channel::{LossCause, Request};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;

pub struct LossEvidence {
    opened_files: Option<OpenedFiles>,
    opened: BTreeSet<Opened>,
    /// The shim's path, if it is in no folder.
    shim_in_memory: Option<OsString>,
    has_named_32_bit_program: bool,
}

impl LossEvidence {
    pub fn new(AppProcesses { shim, .. }: &AppProcesses) -> Self {
        Self {
            opened_files: shim.folder.as_ref().and_then(OpenedFiles::watch),
            opened: BTreeSet::new(),
            shim_in_memory: shim.folder.is_none().then(|| shim.variables[0].1.clone()),
            has_named_32_bit_program: false,
        }
    }

    /// Takes note of a request, and gives what to do about it now.
    pub fn examine(&mut self, _pid: u32, request: Request) -> Request {
        self.has_named_32_bit_program |= matches!(request, Request::Lost(_, LossCause::Is32Bit));
        request
    }

    /// The programs that have a loader and no way to the shim, and whether any other may be the next.
    pub fn search(&self) -> (Vec<(String, LossCause)>, bool) {
        let Search { lost, has_suspects } = descendants::search(self.shim_in_memory.as_deref());
        (lost, has_suspects)
    }

    /// Whether a search is worth while now.
    pub fn has_news(&mut self) -> bool {
        let opened = self.opened_files.as_mut().map(OpenedFiles::take).unwrap_or_default();
        self.opened.extend(&opened);
        !opened.is_empty()
    }

    /// Reports the processes that are known only by the files that they opened.
    pub fn conclude(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        self.has_news();
        let is_unnamed = |opened| self.opened.contains(&opened) && !self.has_named_32_bit_program;
        if is_unnamed(Opened::By32BitLoader) {
            recorder.lose_process(&describe_loss("a process that called OpenCL", &LossCause::Is32Bit))?;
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

/// What happened, and what to do about it.
pub fn describe_loss(program: &str, cause: &LossCause) -> String {
    let (what, step) = match cause {
        LossCause::Is32Bit => ("is a 32-bit program".into(), "capture a 64-bit build of it"),
        LossCause::ClearedEnvironment => {
            ("loaded OpenCL with its environment cleared".into(), "let it keep LD_PRELOAD and OPENCL_LAYERS")
        }
        LossCause::HiddenShim | LossCause::Protected => (
            "loaded OpenCL where it cannot see clreplay's library".into(),
            "let it see the folder that LD_PRELOAD names, or run `clreplay capture` inside its sandbox",
        ),
        LossCause::NoLayers | LossCause::NoLoader => {
            ("loaded an OpenCL loader that has no layers".into(), "let it keep LD_PRELOAD")
        }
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
