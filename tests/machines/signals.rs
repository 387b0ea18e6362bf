//! A signal reaches a captured app as often as it would have reached the app alone.

use clreplay_harness::{Lab, TRACE, executable, program};

fn send(process: i32, signal: i32) {
    // SAFETY: the call takes no pointer, and the test started the process or its parent.
    unsafe { libc::kill(process, signal) };
}

fn children(process: i32) -> Vec<i32> {
    let listed = std::fs::read_to_string(format!("/proc/{process}/task/{process}/children")).unwrap();
    listed.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

/// Signals a capture in some way, given the recorder's id, and checks how many signals the app got.
fn app_gets(count: u32, app_arguments: &str, signal: impl Fn(i32)) {
    let lab = Lab::new();
    let mut running = lab.capture(program("count_signals")).args(app_arguments).spawn();
    running.wait_for("ready");
    signal(running.id().cast_signed());
    send(running.id().cast_signed(), libc::SIGRTMIN());
    running.wait().prints(&format!("got {count}\n"));
}

#[test]
fn a_signal_to_the_recorder_or_to_its_group_arrives_once() {
    for app in ["", "own-group"] {
        app_gets(1, app, |recorder| send(recorder, libc::SIGTERM));
        app_gets(1, app, |recorder| send(-recorder, libc::SIGTERM));
        // As `timeout` does.
        app_gets(1, app, |recorder| [recorder, -recorder].into_iter().for_each(|to| send(to, libc::SIGTERM)));
    }
}

#[test]
fn a_signal_to_each_process_in_turn_arrives_once() {
    for app in ["", "own-group"] {
        // As systemd does.
        app_gets(1, app, |recorder| {
            [vec![recorder], children(recorder)].concat().into_iter().for_each(|to| send(to, libc::SIGTERM));
        });
    }
}

#[test]
fn ctrl_c_and_input_reach_the_app_on_a_terminal() {
    const TERMINAL: &str = r#"
import os, pty, signal, sys
recorder, terminal = pty.fork()
if not recorder:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
def read_until(text, seen=b""):
    while text not in seen: seen += os.read(terminal, 1)
    return seen
os.write(terminal, b"typed\n")
read_until(b"read typed")
read_until(b"ready")
os.write(terminal, b"\x03")
read_until(b"^C")
os.kill(recorder, signal.SIGRTMIN)
read_until(b"got ")
print("got", read_until(b"\n").decode().strip())
os.waitpid(recorder, 0)
"#;
    let lab = Lab::new();
    let capture = lab.bare("/usr/bin/python3").arg("-c").arg(TERMINAL).arg(executable()).args("capture -o").arg(TRACE);
    let app = capture.args("sh -c").arg(r#"read line; echo "read $line"; exec "$0""#).arg(program("count_signals"));
    app.succeeds().prints("got 1\n");
}
