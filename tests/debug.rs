//! Both debuggers, driven through a terminal as a user would, without the app.

use clreplay_harness::{Driver, Lab, Run, sample};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

/// A session on a pseudo-terminal.
struct Terminal {
    child: Child,
    keyboard: File,
    screen: Receiver<u8>,
    prompt: &'static str,
}

impl Terminal {
    fn open(run: Run, prompt: &'static str) -> Self {
        let (mut near, mut far, none) = (0, 0, std::ptr::null_mut());
        // SAFETY: the two numbers are written, and the rest may be null.
        assert_eq!(unsafe { libc::openpty(&mut near, &mut far, none, none.cast(), none.cast()) }, 0);
        // SAFETY: both were just opened, and nothing else owns them.
        let (keyboard, far) = unsafe { (File::from_raw_fd(near), File::from_raw_fd(far)) };
        let mut command = run.env("TERM", "dumb").into_command();
        let child =
            command.stdin(far.try_clone().unwrap()).stdout(far.try_clone().unwrap()).stderr(far).spawn().unwrap();
        let ((sender, screen), output) = (mpsc::channel(), std::io::BufReader::new(keyboard.try_clone().unwrap()));
        std::thread::spawn(move || output.bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte)));
        Self { child, keyboard, screen, prompt }
    }

    /// Waits for the next prompt, before which this text must have appeared.
    #[track_caller]
    fn shows(&mut self, wanted: &str) -> &mut Self {
        let mut shown = Vec::new();
        while !shown.ends_with(self.prompt.as_bytes()) {
            let Ok(byte) = self.screen.recv_timeout(Duration::from_secs(120)) else { break };
            shown.push(byte);
        }
        let shown = String::from_utf8_lossy(&shown);
        assert!(shown.contains(wanted), "{wanted:?} is not in:\n{shown}");
        self
    }

    #[track_caller]
    fn answers(&mut self, command: &str, wanted: &str) -> &mut Self {
        writeln!(self.keyboard, "{command}").unwrap();
        self.shows(wanted)
    }

    #[track_caller]
    fn quit(&mut self) {
        writeln!(self.keyboard, "quit").unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn debug(lab: &Lab, kernel: &str, options: &str) -> Run {
    lab.clreplay(&format!("debug app.cltrace --call {} {options}", lab.calls_of(kernel)[0]))
}

#[test]
fn oclgrind_reads_a_variable_of_a_kernel_that_prints() {
    let lab = Lab::new();
    lab.capture(sample("printing")).succeeds();
    let mut terminal = Terminal::open(debug(&lab, "percent", "--work-item 2"), "(oclgrind) ");
    terminal.shows("int i = get_global_id(0);").answers("print most", "most = 50");
    terminal.answers("break 5", "").answers("continue", "by work-item (2,0,0)");
    terminal.answers("print score", "score = 37").answers("print fraction", "fraction = 0");
    terminal.answers("next", "printf").answers("next", "share 2 is 0%").quit();
}

#[test]
fn gdb_reads_a_variable_of_a_kernel_that_prints() {
    let lab = Lab::new();
    lab.capture(sample("printing")).succeeds();
    let mut terminal = Terminal::open(debug(&lab, "percent", "--gdb --work-item 2"), "(gdb) ");
    terminal.shows("Stopped in work-item (2,0,0)").answers("until 5", "shares[i] = 100 * fraction;");
    terminal.answers("print score", "= 37").answers("print most", "= 50").answers("continue", "share 2 is 0%").quit();
}

#[test]
fn gdb_picks_one_work_item_of_a_group() {
    let lab = Lab::new();
    lab.capture(sample("prefix_sum")).succeeds();
    debug(&lab, "prefix_sum", "--gdb --work-item 13").stdin("next\nnext\nown sum\n").succeeds().prints("$1 = 13");
}

/// gdb runs with all the user's rights, in the one folder that the kernel can write.
#[test]
fn gdb_reads_no_file_that_the_kernel_can_write() {
    let lab = Lab::new();
    lab.capture(sample("printing")).succeeds();
    let outcome = debug(&lab, "percent", "--gdb").stdin("list\nshell ls\n").succeeds();
    outcome.prints("100 * fraction").prints("vendors");
    assert!(!outcome.stdout.lines().any(|name| name.ends_with(".gdb") || name.ends_with("kernel.cl")), "{outcome}");
}

/// A value that is printed once would be printed again by each step, if a step reran the kernel.
#[test]
fn a_step_does_not_rerun_the_kernel() {
    let lab = Lab::new();
    lab.capture(sample("printing")).succeeds();
    let outcome = debug(&lab, "percent", "").stdin("next\n".repeat(6) + "continue\n").succeeds();
    assert_eq!(outcome.stdout.matches("share 0 is").count(), 1, "{outcome}");
}

#[test]
fn a_trace_of_another_driver_is_stepped_through_barriers() {
    let lab = Lab::new();
    lab.capture(sample("prefix_sum")).on(Driver::Rusticl).succeeds();
    let mut terminal = Terminal::open(debug(&lab, "prefix_sum", "--work-item 15"), "(oclgrind) ");
    terminal.shows("work-item (15,0,0)").answers("break 6", "").answers("continue", "by work-item (15,0,0)");
    terminal
        .answers("next", "barrier")
        .answers("next", "sum +=")
        .answers("next", "9\t")
        .answers("print sum", "sum = 29");
    terminal.answers("delete 1", "").answers("break 11", "").answers("continue", "by work-item (15,0,0)");
    terminal.answers("print sum", "sum = 54").quit();
}

#[test]
fn a_private_value_is_seen_though_the_app_crashes_with_debug_info() {
    let (lab, fault) = (Lab::new(), "build-crash source=directions with=-g");
    lab.bare(sample("hidden_value")).arg("-g").fault(fault).exits(128 + libc::SIGSEGV);
    lab.capture_with("--contents host", sample("hidden_value")).fault(fault).succeeds();
    let session = debug(&lab, "directions", "--work-item 3").stdin("break 5\ncontinue\nprint distance\n");
    session.succeeds().prints("distance = 0");
}

#[test]
fn a_wrong_call_or_work_item_is_refused() {
    let lab = Lab::new();
    lab.capture(sample("printing")).succeeds();
    debug(&lab, "percent", "--work-item 4").exits(2).warns("global ids run from 0,0,0 to 3,0,0");
    lab.clreplay("debug app.cltrace --call 0").exits(2).warns("launches no kernel");
    debug(&lab, "percent", "--gdb --device rusticl").on(Driver::Rusticl).exits(2).warns("needs a PoCL CPU device");
}
