//! Legal but unusual programs get neither false blame nor a wrong `same`.

use clreplay_harness::{Lab, Run, json, program};

const MISCOMPILE: &str = "miscompile from='+ 7' to='+ 8'";

fn captured(options: &str, case: &str, status: i32) -> Lab {
    let lab = Lab::new();
    lab.capture_with(options, program("unusual")).arg(case).exits(status);
    lab
}

fn bisect(lab: &Lab) -> Run {
    lab.bisect().args("--no-sandbox --timeout 60")
}

#[test]
fn launches_that_overlap_are_judged_together() {
    let lab = captured("", "halves", 0);
    bisect(&lab).reports(json!({"verdict": "same"}));
    let launches = lab.calls_of("add");
    let found =
        bisect(&lab).fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "add", "call": launches[0]}));
    assert_eq!(found["suspects"][1]["call"], launches[1]);

    lab.clreplay("reduce app.cltrace -o small.cltrace --no-sandbox").fault(MISCOMPILE).succeeds();
    lab.clreplay("bisect small.cltrace").fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "add"}));
    lab.clreplay("bisect small.cltrace").reports(json!({"verdict": "same"}));
    lab.clreplay("export small.cltrace -o c").succeeds();
    lab.bare("make").args("-C c run").succeeds();
    lab.bare("make").args("-C c run").fault(MISCOMPILE).exits(2).prints("values differ");

    let read = &found["noticed_at"];
    for cut in [format!("--call {}", launches[0]), format!("--calls {}-{read}", launches[1])] {
        lab.clreplay(&format!("trim app.cltrace {cut} -o part.cltrace")).succeeds().warns("same time");
        lab.clreplay("bisect part.cltrace").reports(json!({"verdict": "incomplete"}));
    }
}

#[test]
fn a_pointer_passed_by_value_is_relocated() {
    let lab = captured("", "pointer_by_value", 0);
    bisect(&lab).reports(json!({"verdict": "same"}));
    bisect(&lab).fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "follow"}));
}

#[test]
fn a_wait_that_another_thread_fails_is_no_hang() {
    let lab = captured("", "waiter_is_failed", 0);
    bisect(&lab).reports(json!({"verdict": "same"}));
    bisect(&lab).fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "add"}));
}

#[test]
fn a_waiting_thread_is_not_blamed_for_an_abort() {
    let lab = captured("", "abort_beside_a_waiter", 134);
    bisect(&lab).reports(json!({"verdict": "incomplete"}));
    bisect(&lab).fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "add"}));
}

#[test]
fn a_host_trace_whose_kernel_stores_nothing_is_not_same() {
    let lab = captured("--contents host", "plain", 0);
    bisect(&lab).reports(json!({"verdict": "same"}));
    bisect(&lab).fault("miscompile from='{ out' to='{ return; out'").reports(json!({"verdict": "incomplete"}));
}
