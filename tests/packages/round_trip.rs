//! What every installed executable must be able to do.

use std::ffi::OsStr;
use std::path::Path;

use clreplay_harness::{Lab, json};

pub const FAULT: &str = "corrupt kernel=saxpy nth=2 arg=2 index=7";

/// `saxpy` is the sample of that name.
pub fn captures_and_bisects(lab: &Lab, clreplay: &Path, saxpy: impl AsRef<OsStr>) {
    let plain = lab.bare(&saxpy).succeeds();
    let captured = lab.bare(clreplay).args("capture -o app.cltrace --").arg(saxpy).succeeds();
    assert_eq!(captured.stdout, plain.stdout);
    let bisect = || lab.bare(clreplay).args("bisect app.cltrace");
    bisect().reports(json!({"verdict": "same"}));
    bisect().fault(FAULT).reports(json!({"verdict": "differs", "kernel": "saxpy"}));
}
