//! Lets C-Vise propose smaller sources. Its test script only hands each one over, so that the reducer tests them all.

use super::reducer::EarlyEnd;
use clreplay_model::reasons::ReduceNote;
use std::fs;
use std::io::ErrorKind;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const SCRIPT: &str = include_str!("cvise_test.sh");

/// Ends C-Vise when the reduction stops early.
struct CviseProcess(Child);

impl Drop for CviseProcess {
    fn drop(&mut self) {
        clreplay_replay::end_group(&mut self.0);
    }
}

/// Runs C-Vise to its end. `test` gets each candidate, and `None` while there is none, so that it can end the run.
/// Gives a note if C-Vise could not be used.
pub(super) fn run(
    text: &[u8],
    test: &mut dyn FnMut(Option<Vec<u8>>) -> Result<bool, EarlyEnd>,
) -> Result<Option<ReduceNote>, EarlyEnd> {
    let folder = tempfile::Builder::new().prefix("clreplay-").tempdir()?;
    let (inbox, script) = (folder.path().join("inbox"), folder.path().join("test.sh"));
    fs::create_dir(&inbox)?;
    fs::write(folder.path().join("kernel.cl"), text)?;
    clreplay_replay::write_script(&script, SCRIPT)?;
    let mut command = Command::new("cvise");
    // Renaming would rename the kernel, and make the rest harder to read.
    command.args(["--n", "1", "--tidy", "--no-cache", "--timeout", "86400"]).arg(&script).arg("kernel.cl");
    command.current_dir(folder.path()).env("TMPDIR", folder.path()).env("CLREPLAY_INBOX", &inbox);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut cvise = match clreplay_replay::start_group(&mut command) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(ReduceNote::CviseMissing)),
        started => CviseProcess(started?),
    };
    loop {
        if let Some(status) = cvise.0.try_wait()? {
            return Ok((!status.success()).then_some(ReduceNote::CviseFailed(status)));
        }
        test(None)?;
        let mut files = fs::read_dir(&inbox)?.flatten().map(|entry| entry.path());
        let Some(candidate) = files.find(|file| file.extension().is_some_and(|extension| extension == "ask")) else {
            std::thread::sleep(Duration::from_millis(10));
            continue;
        };
        let fails = test(Some(fs::read(&candidate)?))?;
        fs::rename(&candidate, candidate.with_extension(if fails { "yes" } else { "no" }))?;
    }
}
