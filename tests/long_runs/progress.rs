//! What a user sees while a capture runs. The terminal is tmux, with an interactive shell in it.

use clreplay_harness::{Lab, Run, executable, program};
use std::time::{Duration, Instant};

const USERS_TITLE: &str = "my own title";
/// Well past the time after which progress is shown.
const LONG_ENOUGH: Duration = Duration::from_millis(3500);

struct Terminal {
    lab: Lab,
}

impl Terminal {
    /// A shell in which `capture STEPS` records the app of `long_running.c`. All output is copied to `output`.
    fn open() -> Self {
        let this = Self { lab: Lab::new() };
        let (clreplay, app) = (executable(), program("long_running"));
        let alias = format!("alias capture=\"'{}' capture -- '{}'\"", clreplay.display(), app.display());
        this.lab.write("start", format!("PS1='$ '; HISTFILE=; ulimit -c 0; {alias}"));
        this.tmux("-f /dev/null new-session -d -x 200 -y 30 bash --noediting --rcfile start").succeeds();
        this.tmux("select-pane -T").arg(USERS_TITLE).succeeds();
        this.tmux("pipe-pane").arg(format!("cat >'{}'", this.lab.path("output").display())).succeeds();
        this.wait_for_text("$");
        this
    }

    fn tmux(&self, words: &str) -> Run {
        self.lab.bare("tmux").args("-S socket").args(words)
    }

    fn press(&self, key: &str) {
        self.tmux("send-keys").arg(key).succeeds();
    }

    fn enter(&self, line: &str) {
        self.tmux("send-keys").arg(line).arg("Enter").succeeds();
    }

    fn title(&self) -> String {
        self.tmux("display-message -p #{pane_title}").succeeds().stdout.trim_end().into()
    }

    fn text(&self) -> String {
        self.tmux("capture-pane -p -J").succeeds().stdout
    }

    fn wait_until(&self, holds: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !holds() {
            assert!(Instant::now() < deadline, "the title is `{}`, above:\n{}", self.title(), self.text());
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn wait_for_text(&self, text: &str) {
        self.wait_until(|| self.text().contains(text));
    }

    fn wait_for_title(&self, text: &str) {
        self.wait_until(|| self.title().contains(text));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux("kill-server").run();
    }
}

#[test]
fn the_figures_grow_in_the_title_and_leave_an_unfinished_line_alone() {
    let terminal = Terminal::open();
    // The line ends in the last column, where any movement of the cursor would cost a character.
    let start = "x".repeat(200);
    terminal.enter(&format!("capture launch:1 say:{start} await:1 launch:2 say:middle await:2 $'say:end\\n'"));
    terminal.wait_for_title("MB, 1 launch, ");
    terminal.lab.write("1", "");
    terminal.wait_for_title("MB, 3 launches, ");
    assert!(terminal.title().starts_with("3.") && terminal.title().ends_with(" calls - clreplay"));
    terminal.tmux("resize-window -x 120 -y 20").succeeds();
    terminal.lab.write("2", "");
    terminal.wait_for_text(&format!("\n{start}middleend\nclreplay: wrote"));
    assert_eq!(terminal.title(), USERS_TITLE);
    assert!(!terminal.text().contains("- clreplay"));
}

#[test]
fn a_crash_gives_the_title_back() {
    let terminal = Terminal::open();
    terminal.enter("capture await:go abort; echo status $?");
    terminal.wait_for_title("0 launches");
    terminal.lab.write("go", "");
    terminal.wait_for_text("status 134");
    assert_eq!(terminal.title(), USERS_TITLE);
}

#[test]
fn the_end_of_a_window_gives_the_title_back() {
    let terminal = Terminal::open();
    let (clreplay, app) = (executable(), program("long_running"));
    let steps = "launch:1 await:go launch:2 await:never";
    terminal.enter(&format!("'{}' capture --stop launch:2 -- '{}' {steps}", clreplay.display(), app.display()));
    terminal.wait_for_title("1 launch");
    terminal.lab.write("go", "");
    terminal.wait_for_text("recording has stopped");
    assert_eq!(terminal.title(), USERS_TITLE);
}

#[test]
fn the_title_is_borrowed_only_while_the_job_is_in_the_foreground() {
    let terminal = Terminal::open();
    terminal.enter("stty tostop; capture await:never");
    for _ in 0..2 {
        terminal.wait_for_title("0 launches");
        terminal.press("C-z");
        terminal.wait_for_title(USERS_TITLE);
        terminal.enter("clear; bg; sleep 1; jobs");
        terminal.wait_for_text("Running");
        assert_eq!(terminal.title(), USERS_TITLE);
        terminal.enter("clear; fg");
    }
    terminal.wait_for_title("0 launches");
    terminal.press("C-c");
    terminal.wait_for_text("clreplay: wrote");
    assert_eq!(terminal.title(), USERS_TITLE);
}

#[test]
fn a_terminal_that_takes_no_output_does_not_stop_the_recording() {
    let terminal = Terminal::open();
    terminal.enter("capture await:go launch:8 await:never");
    terminal.wait_for_title("0 launches");
    terminal.press("C-s");
    std::thread::sleep(Duration::from_secs(1));
    terminal.lab.write("go", "");
    terminal.wait_until(|| terminal.lab.read("long_running.cltrace").len() > 8 << 20);
    assert!(terminal.title().contains("0 launches"));
    terminal.press("C-q");
    terminal.wait_for_title("8 launches");
}

#[test]
fn nothing_is_sent_to_a_dumb_terminal_to_a_file_from_the_background_or_by_a_short_capture() {
    let terminal = Terminal::open();
    let waits = "capture say:@ await:go";
    terminal.enter(&format!("'{}' capture -o short -- sleep 0.6", executable().display()));
    terminal.enter(&format!("{waits} & TERM=dumb {waits} | {waits} 2>errors >&2; wait; echo status $?"));
    terminal.wait_until(|| terminal.lab.path("errors").exists() && terminal.lab.read("errors") == b"@");
    std::thread::sleep(LONG_ENOUGH);
    terminal.lab.write("go", "");
    terminal.wait_for_text("status 0");
    assert_eq!(terminal.text().matches("clreplay: wrote").count(), 3, "{}", terminal.text());
    assert!(!terminal.lab.read("output").contains(&0x1b) && !terminal.lab.read("errors").contains(&0x1b));
}

#[test]
fn fast_growth_is_said_once_and_only_of_a_full_trace() {
    const SAID: &str = "a second; for a smaller one, capture with --contents sampled";
    let lab = Lab::new();
    let capture = |options: &str| lab.capture_with(&format!("-o /dev/null {options}"), program("long_running"));
    let mut running = capture("").args("until:go launch:150").spawn();
    running.wait_for(SAID);
    lab.write("go", "");
    assert_eq!(running.wait().warns("the trace is growing by ").stderr.matches(SAID).count(), 1);
    for (options, steps) in [("", "launch:20"), ("--contents host", "launch:150")] {
        assert!(!capture(options).args(steps).succeeds().stderr.contains("is growing"));
    }
}
