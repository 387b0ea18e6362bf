//! A captured app starts, and starts other programs, as it would have alone.

use crate::sandboxes::{lab_with_app, runs};
use clreplay_harness::{Lab, TRACE, executable};
use std::time::{Duration, Instant};

/// What a script prints, in which `$CAPTURE` stands before the app: first for nothing, and then for a capture.
fn outputs(lab: &Lab, script: &str) -> [String; 2] {
    _ = std::os::unix::fs::symlink(executable(), lab.path("clreplay"));
    ["env".into(), format!("./clreplay capture -o {TRACE} --")]
        .map(|capture| lab.bare("sh").env("CAPTURE", capture).arg("-c").arg(script).succeeds().stdout)
}

#[test]
fn ignored_signals_and_closed_descriptors_stay_so() {
    let lab = Lab::new();
    lab.write("no_interpreter", "echo runs");
    for script in [
        "env --ignore-signal=PIPE,CHLD $CAPTURE env --list-signal-handling echo runs 2>&1 | grep -v clreplay",
        "env --default-signal=PIPE,CHLD $CAPTURE env --list-signal-handling echo runs 2>&1 | grep -v clreplay",
        "$CAPTURE sh -c '[ -e /proc/self/fd/0 ] || echo closed' <&-",
        "chmod +x no_interpreter; $CAPTURE ./no_interpreter",
    ] {
        let [bare, captured] = outputs(&lab, script);
        assert!(!bare.is_empty() && bare == captured, "{script}: {bare} {captured}");
    }
}

#[test]
fn a_pipe_ends_when_the_app_closes_it() {
    let app = "exec >&- 3>&-; for tenth in $(seq 100); do [ -e go ] && exec touch seen; sleep 0.1; done";
    let script = format!("$CAPTURE sh -c '{app}' 3>&1 | (cat; touch go); ls seen; rm go seen");
    assert_eq!(outputs(&Lab::new(), &script), ["seen\n"; 2]);
}

#[test]
fn listed_arguments_arrive() {
    let lab = lab_with_app();
    for run in runs(&lab, "./app lists_arguments") {
        assert_eq!(run.succeeds().stdout, "-1 No such file or directory\nhello 1 2 3 4 5 6\n");
    }
}

#[test]
fn programs_that_start_after_the_capture_print_no_error() {
    let lab = lab_with_app();
    lab.capture("sh").arg("-c").arg("./app starts_programs_later >output 2>&1 &").succeeds();
    lab.write("go", "");
    let deadline = Instant::now() + Duration::from_secs(60);
    while !lab.path("finished").exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(String::from_utf8(lab.read("output")).unwrap(), "first\nsecond\n");
}
