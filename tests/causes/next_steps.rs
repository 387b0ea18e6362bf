//! The command after `next:` works when it is pasted into a shell.

use clreplay_harness::{Driver, Lab, Outcome, Run, executable, program, sample};

const BOTH: &[Driver] = &[Driver::Pocl, Driver::Rusticl];
const ON_POCL_ONLY: &str = "corrupt kernel=saxpy arg=2 scale=2 platform=Portable";

/// Pastes what a command suggests, which must hold these words, into a shell that `with` sets up.
#[track_caller]
fn paste(lab: &Lab, printed: &Outcome, words: &str, with: impl Fn(Run) -> Run) -> Outcome {
    let line = printed.stdout.lines().find_map(|line| line.strip_prefix("next: ")).unwrap_or_default();
    assert!(line.contains(words), "expected {words:?} after next:\n{printed}");
    let path = format!("{}:/usr/bin:/bin", executable().parent().unwrap().display());
    let pasted = with(lab.bare("bash").arg("-c").arg(line).env("PATH", path)).run();
    assert!(pasted.code < 2, "{pasted}");
    pasted
}

#[test]
fn a_difference_in_a_host_trace_leads_to_its_launch() {
    let lab = Lab::new();
    lab.capture_with("--contents host -o ./-app", sample("saxpy")).succeeds();
    let faulty = |run: Run| run.seeing(BOTH).fault(ON_POCL_ONLY);
    let found = faulty(lab.clreplay("bisect --no-sandbox -- -app")).exits(1);
    let launch = paste(&lab, &found, "bisect ./-app --reference ", faulty);
    assert!(launch.prints("`saxpy`").stdout.lines().last().unwrap().contains(" --reference "), "{launch}");

    let explained = faulty(lab.clreplay("explain --oclgrind-time 0 --no-sandbox ./-app")).succeeds();
    explained.prints("next: clreplay bisect ./-app --reference ");

    let alone = lab.clreplay("bisect --no-sandbox ./-app").fault(ON_POCL_ONLY).exits(1);
    alone.prints("next: clreplay explain ./-app # ");
}

#[test]
fn a_diff_leads_to_the_other_traces_device() {
    let lab = Lab::new();
    lab.capture_with("-o a", sample("saxpy")).fault(ON_POCL_ONLY).run();
    lab.capture_with("-o b", sample("saxpy")).on(Driver::Rusticl).succeeds();
    paste(&lab, &lab.clreplay("diff a b").exits(1), "--device", |run| run.seeing(BOTH)).prints("replayed on  llvmpipe");
}

#[test]
fn each_sort_of_cause_has_a_command() {
    let cases = [
        (sample("build_error"), "", "extract"),
        (sample("work_group"), "", "devices"),
        (program("bad_results"), "nan_read", "debug"),
        (sample("missing_wait"), "", "check"),
        (program("shared_kernel"), "replaced", "dump"),
    ];
    for (app, case, words) in cases {
        let (lab, limit) = (Lab::new(), |run: Run| run.fault("limit work-group=64"));
        lab.capture(app).args(case).run();
        let explain = lab.clreplay("explain app.cltrace --oclgrind-time 0 --no-sandbox");
        let explained = if words == "devices" { limit(explain) } else { explain }.exits(1);
        paste(&lab, &explained, words, |run| run);
    }
}
