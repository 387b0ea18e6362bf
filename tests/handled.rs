//! A failure that the app handled hides nothing, and a run that checked nothing does not pass for one that did.

use clreplay_harness::{Lab, Run, TRACE, Value, absent, json, program};

const MISCOMPILE: &str = "miscompile from='+ 1' to='+ 2'";
const CONTENTS: [&str; 2] = ["--contents full", "--contents host"];

fn captured(options: &str, case: &str) -> Lab {
    let (lab, file) = (Lab::new(), if case == "copied" { "transfers" } else { "fallbacks" });
    lab.capture_with(options, program(file)).arg(case).succeeds();
    lab
}

fn run(lab: &Lab, words: &str) -> Run {
    lab.clreplay(words).args("app.cltrace --no-sandbox")
}

fn handled() -> Value {
    json!({"verdict": "error", "handled": true})
}

fn text(lab: &Lab, name: &str) -> String {
    String::from_utf8(lab.read(name)).unwrap()
}

#[test]
fn the_finding_after_a_handled_failure_is_shown_too() {
    for contents in CONTENTS {
        let lab = captured(contents, "probe");
        let build = lab.calls_of("clBuildProgram")[1];
        let first = |findings| json!({"verdict": "error", "call": build, "handled": true, "findings": findings});
        run(&lab, "bisect").reports(first(json!([handled()])));
        run(&lab, "bisect").exits(1).prints("handled by the app").prints("Nothing else was found: ");

        let faulty = |fault| run(&lab, "bisect").fault(fault);
        faulty(MISCOMPILE).reports(first(json!([handled(), {"verdict": "differs", "handled": false}])));
        faulty(MISCOMPILE).exits(1).prints("no_such_function").prints("\nfirst difference: call");
        faulty("launch-crash").reports(first(json!([handled(), {"verdict": "crash", "kernel": "bump"}])));
    }
}

#[test]
fn many_handled_failures_do_not_hide_the_first_other_finding() {
    let lab = captured("", "many_probes");
    let mut findings = vec![handled(); 100];
    findings.push(json!({"verdict": "differs", "kernel": "bump"}));
    run(&lab, "bisect").fault(MISCOMPILE).reports(json!({"findings": findings}));
    let shown = run(&lab, "bisect --junit out.xml").fault(MISCOMPILE).exits(1);
    shown.prints("and 95 more").prints(&format!("explain app.cltrace --call {}", lab.calls_of("bump")[0]));
    assert!(shown.stdout.lines().count() < 30, "{shown}");
    assert!(text(&lab, "out.xml").contains(r#"<failure type="differs" message="first difference"#));
}

#[test]
fn a_failure_is_handled_only_if_its_own_process_then_launches_a_kernel() {
    let unhandled = json!({"verdict": "error", "function": "clBuildProgram", "handled": false});
    run(&captured("", "gives_up"), "bisect").reports(json!({"findings": [handled(), unhandled]}));

    let lab = Lab::new();
    let script = lab.capture("sh").arg("-c").arg(r#""$0" only_fails; "$1" copied"#);
    script.arg(program("fallbacks")).arg(program("transfers")).succeeds();
    run(&lab, "bisect").reports(json!({"verdict": "error", "handled": false, "findings": absent()}));

    lab.capture(program("chain")).arg("6").fault("late-error kernel=wave nth=3").exits(1);
    run(&lab, "bisect").reports(json!({"verdict": "error", "kernel": "wave", "handled": false}));
}

#[test]
fn a_failure_on_replay_only_is_not_handled() {
    let lab = captured("", "copied");
    run(&lab, "bisect").fault("build-fail").reports(json!({"seen_in": "replay", "handled": false}));
}

#[test]
fn a_refused_launch_that_runs_here_is_undone() {
    for contents in CONTENTS {
        let lab = Lab::new();
        lab.capture_with(contents, program("fallbacks")).arg("smaller_group").fault("limit work-group=64").succeeds();
        for command in ["bisect", "replay"] {
            run(&lab, command).reports(json!({"seen_in": "recording", "findings": [handled()]}));
            run(&lab, command).fault(MISCOMPILE).reports(json!({"findings": [handled(), {"verdict": "differs"}]}));
        }
    }
}

#[test]
fn explain_reduce_and_report_prefer_the_finding_that_was_not_handled() {
    let lab = captured("", "probe");
    for command in ["explain --oclgrind-time 0", "reduce -o small.cltrace", "report -o bug.md"] {
        run(&lab, command).arg("--json").fault(MISCOMPILE).succeeds().holds(json!({"finding": {"kernel": "bump"}}));
    }
    assert!(text(&lab, "bug.md").contains("Handled by the app: clBuildProgram gave CL_BUILD_PROGRAM_FAILURE"));

    let calls = json!([{"function": "clBuildProgram"}, {"kernel": "bump"}]);
    let alone = json!({"finding": handled(), "causes": [{"cause": "build-error"}], "calls": calls});
    run(&lab, "explain --oclgrind-time 0 --json").exits(1).holds(alone);
}

#[test]
fn a_report_without_a_device_prefers_it_too() {
    let report = |case| run(&captured("", case), "report -o bug.md --json").seeing(&[]).succeeds();
    report("gives_up").holds(json!({"finding": {"function": "clBuildProgram", "handled": false}}));
    report("many_probes").holds(json!({"finding": {"function": "clCreateBuffer", "handled": true}}));
}

#[test]
fn diff_marks_a_handled_failure() {
    let lab = captured("", "smaller_group");
    lab.capture_with("-o b", program("fallbacks")).arg("smaller_group").fault("limit work-group=64").succeeds();
    let found = lab.clreplay("diff app.cltrace b --all --json").exits(1).json();
    let mut statuses = found["findings"].as_array().unwrap().iter().filter(|it| it["aspect"] == "status");
    assert!(statuses.next().is_some_and(|it| it["handled"] == true), "{found}");
}

#[test]
fn same_says_when_it_compared_no_memory() {
    for contents in CONTENTS {
        for (case, compares) in [("reads_unwritten", false), ("no_buffer", false), ("copied", true)] {
            let lab = captured(contents, case);
            for command in ["bisect", "replay", "diff app.cltrace", "report -o bug.md --no-sandbox"] {
                let run = || lab.clreplay(command).arg(TRACE);
                run().reports(json!({"verdict": "same", "compared_memory": compares}));
                let shown = run().succeeds();
                assert_eq!(shown.stdout.contains("no memory was compared"), !compares, "{shown}");
            }
        }
    }
}

#[test]
fn explain_does_not_succeed_when_every_run_dies() {
    let lab = captured("", "copied");
    let call = lab.calls_of("bump")[0];
    for asked in [String::new(), format!("--call {call}")] {
        let explain = || run(&lab, "explain --oclgrind-time 0").args(&asked);
        explain().arg("--json").succeeds().holds(json!({"causes": [], "inconclusive": null}));
        explain().fault("launch-crash").exits(2).warns(&format!("no run of call {call} finished")).warns("signal 11");
    }
}
