//! Lets C-Vise propose cuts. Its test script only hands each candidate over, so that the same oracle judges them all.

use super::oracle::Halt;
use std::fs;
use std::io::ErrorKind;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const SCRIPT: &str = include_str!("cvise_test.sh");

/// Ends C-Vise when the reduction stops early.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        clreplay_replay::end_group(&mut self.0);
    }
}

/// Runs C-Vise to its end. `judge` gets each candidate, and `None` while there is none, so that it can call a halt.
/// Gives a note if C-Vise could not be used.
pub(super) fn run(
    text: &[u8],
    judge: &mut dyn FnMut(Option<Vec<u8>>) -> Result<bool, Halt>,
) -> Result<Option<String>, Halt> {
    let folder = tempfile::Builder::new().prefix("clreplay-").tempdir()?;
    let (desk, script) = (folder.path().join("desk"), folder.path().join("test.sh"));
    fs::create_dir(&desk)?;
    fs::write(folder.path().join("kernel.cl"), text)?;
    clreplay_replay::write_script(&script, SCRIPT)?;
    let mut command = Command::new("cvise");
    // Renaming would rename the kernel, and make the rest harder to read.
    command.args(["--n", "1", "--tidy", "--no-cache", "--timeout", "86400"]).arg(&script).arg("kernel.cl");
    command.current_dir(folder.path()).env("TMPDIR", folder.path()).env("CLREPLAY_DESK", &desk);
    let mut cvise =
        match clreplay_replay::start_group(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null())) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Some("C-Vise (Debian `cvise`) is not installed".into()));
            }
            started => Running(started?),
        };
    loop {
        if let Some(status) = cvise.0.try_wait()? {
            return Ok((!status.success()).then(|| format!("C-Vise gave up ({status})")));
        }
        judge(None)?;
        let mut papers = fs::read_dir(&desk)?.flatten().map(|entry| entry.path());
        let Some(question) = papers.find(|paper| paper.extension().is_some_and(|extension| extension == "ask")) else {
            std::thread::sleep(Duration::from_millis(10));
            continue;
        };
        let fails = judge(Some(fs::read(&question)?))?;
        fs::rename(&question, question.with_extension(if fails { "yes" } else { "no" }))?;
    }
}
