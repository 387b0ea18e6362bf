//! What tells of a process whose calls are not recorded on Windows: its executable, its DLLs and its drivers.
//!
//! A process without hooks may still get the shim as a layer at its first call, so each is judged only at the end.

use super::app_processes::AppProcesses;
use super::descendants;
use super::process_watch::ProcessWatch;
use crate::recorder::Recorder;
use clreplay_channel::{LossCause, Request};
use clreplay_sandbox::{SHIM, file_name, is_named_as_loader};
use std::collections::BTreeMap;
use std::io;

/// A process that has OpenCL and has not joined. Its handle keeps its id from going to another.
struct Unrecorded {
    _process: ProcessWatch,
    program: String,
    cause: LossCause,
}

#[derive(Default)]
pub struct LossEvidence {
    /// The programs that could not load the shim, in lower case, each with its name and the cause.
    without_shim: BTreeMap<String, (String, LossCause)>,
    unrecorded: BTreeMap<u32, Unrecorded>,
    /// The running processes that need no more searches.
    with_shim: BTreeMap<u32, ProcessWatch>,
    has_named_32_bit_program: bool,
}

impl LossEvidence {
    pub fn new(_: &AppProcesses) -> Self {
        Self::default()
    }

    /// Takes note of a request from the process with this id, and gives what to do about it now.
    pub fn examine(&mut self, pid: u32, request: Request) -> Request {
        match &request {
            Request::Join => _ = self.unrecorded.remove(&pid),
            Request::LoadsDriver(program) => self.add(ProcessWatch::new(pid), program.clone(), LossCause::NoLoader),
            Request::CannotLoadShim(path, cause) => {
                let program = file_name(path).to_owned();
                let is_new =
                    self.without_shim.insert(program.to_lowercase(), (program.clone(), cause.clone())).is_none();
                if is_new && *cause == LossCause::Is32Bit && names_loader(path) {
                    self.has_named_32_bit_program = true;
                    return Request::Lost(program, LossCause::Is32Bit);
                }
            }
            _ => {}
        }
        request
    }

    fn add(&mut self, process: ProcessWatch, program: String, cause: LossCause) {
        self.unrecorded.insert(process.pid, Unrecorded { _process: process, program, cause });
    }

    /// Whether a search is worth while now. A request tells of each such moment.
    pub fn has_news(&mut self) -> bool {
        false
    }

    /// Notes the processes that have a loader and no shim. Gives none as lost yet, and whether any may be the next.
    pub fn search(&mut self) -> (Vec<(String, LossCause)>, bool) {
        let (running, mut has_suspects) = (descendants::running(), false);
        self.with_shim.retain(|pid, _| running.contains(pid));
        for pid in running {
            if self.with_shim.contains_key(&pid) {
                continue;
            }
            let process = ProcessWatch::new(pid);
            let modules = process.modules();
            if modules.iter().any(|path| file_name(path) == SHIM) {
                // The last search may have seen it halfway through loading its imports.
                self.unrecorded.retain(|other, it| *other != pid || it.cause == LossCause::NoLoader);
                self.with_shim.insert(pid, process);
                continue;
            }
            has_suspects = true;
            if let Some(program) = process.program().filter(|_| modules.iter().any(|path| is_named_as_loader(path))) {
                let cause = self.cause_for(&program);
                self.add(process, program, cause);
            }
        }
        (Vec::new(), has_suspects)
    }

    /// Why a program has no shim.
    fn cause_for(&self, program: &str) -> LossCause {
        let launcher = self.without_shim.values().next().map_or("its parent", |it| &it.0);
        self.without_shim.get(&program.to_lowercase()).map_or(LossCause::StartedBy(launcher.into()), |it| it.1.clone())
    }

    /// Reports the processes that never joined.
    pub fn conclude(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        self.unrecorded.values().try_for_each(|it| recorder.lose_process(&describe_loss(&it.program, &it.cause)))?;
        if recorder.latest_call().is_some() || self.has_named_32_bit_program || !self.unrecorded.is_empty() {
            return Ok(());
        }
        self.without_shim.values().try_for_each(|(program, cause)| {
            let (what, step) = what_and_step(cause);
            recorder.advise(&format!("{program} {what}, so no calls of its own could be recorded: {step}"))
        })
    }
}

/// Whether an executable imports OpenCL.dll, or has that name to load it by.
fn names_loader(path: &str) -> bool {
    const NAME: &[u8] = b"opencl.dll";
    std::fs::read(path).is_ok_and(|bytes| bytes.windows(NAME.len()).any(|text| text.eq_ignore_ascii_case(NAME)))
}

/// What happened, and what to do about it.
pub fn describe_loss(program: &str, cause: &LossCause) -> String {
    let (what, step) = what_and_step(cause);
    format!("{program} {what}, so its calls are not in the trace: {step}")
}

fn what_and_step(cause: &LossCause) -> (String, &'static str) {
    match cause {
        LossCause::Is32Bit => ("is a 32-bit program".into(), "capture a 64-bit build of it"),
        LossCause::NoChannel(error) => (
            format!("could not open the memory that it shares with the recorder ({error})"),
            "run it as the same user as clreplay, and outside any sandbox",
        ),
        LossCause::StartedBy(launcher) => (
            format!("was started in a way that clreplay cannot follow, perhaps by {launcher}"),
            "capture that program itself",
        ),
        LossCause::NoLoader | LossCause::NoLayers => (
            "loaded an OpenCL driver by itself, or through a loader that is linked into it".into(),
            "if it has such a loader, capture it from a console that is not an administrator's",
        ),
        LossCause::Protected | LossCause::HiddenShim | LossCause::ClearedEnvironment => (
            "runs in a sandbox, with other rights than clreplay, or with a policy against foreign code".into(),
            "turn its sandbox off, or capture that program itself",
        ),
    }
}
