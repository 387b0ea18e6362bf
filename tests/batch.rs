//! `replay` and `bisect` over several traces, as CI runs them.

use clreplay_harness::{Lab, assert_holds, json, program, sample};

#[test]
fn results_come_in_the_order_of_the_arguments_as_json_and_junit() {
    let lab = Lab::new();
    lab.capture_with("-o slow.cltrace", program("chain")).succeeds();
    lab.capture_with("-o good.cltrace", sample("saxpy")).succeeds();
    let unreadable = "<a & \"b\">\u{1b}.cltrace";
    lab.write(unreadable, "not a trace");

    let run = lab.clreplay("bisect --json --jobs 3 --junit out.xml --no-sandbox slow.cltrace").arg(unreadable);
    let outcome = run.arg("good.cltrace").fault("corrupt kernel=total arg=1").exits(2);
    let lines = outcome.warns("cannot open").json_lines();
    let verdicts = [("slow.cltrace", json!("differs")), (unreadable, json!(null)), ("good.cltrace", json!("same"))];
    assert_holds(&json!(lines), json!(verdicts.map(|(trace, verdict)| json!({"trace": trace, "verdict": verdict}))));

    let query =
        |path: &str| lab.bare("xmllint").arg("--xpath").arg(format!("string({path})")).arg("out.xml").succeeds();
    for (path, text) in [
        ("concat(//testsuite/@tests, //testsuite/@failures, //testsuite/@errors)", "311"),
        ("//testcase[1]/failure/@type", "differs"),
        ("//testcase[1]/failure/@message", "`total`"),
        ("//testcase[2][error]/@name", "<a & \"b\">\\u{1b}"),
        ("//testcase[3][not(failure | error)]/system-out", "same"),
    ] {
        query(path).prints(text);
    }
}

#[test]
fn junit_never_takes_the_place_of_a_trace() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    lab.replay().args("--junit app.cltrace").exits(2).warns("also the input");
    lab.write("first.cltrace", lab.read("app.cltrace"));
    lab.clreplay("replay --junit first.cltrace app.cltrace").exits(2).warns("it is a trace");
    assert!(lab.read("first.cltrace") == lab.read("app.cltrace"));
    lab.replay().args("--jobs 0").exits(2);
    lab.replay().args("--jobs 2 --junit out.xml --no-sandbox app.cltrace").succeeds();
    assert!(String::from_utf8(lab.read("out.xml")).unwrap().contains(r#"tests="2" failures="0" errors="0""#));
}

#[test]
fn shards_hold_each_trace_once_and_keep_the_costly_ones_apart() {
    let lab = Lab::new();
    lab.capture_with("-o a --contents host", program("chain")).arg("5000").succeeds();
    lab.capture_with("-o b", sample("saxpy")).succeeds();
    lab.write("c", lab.read("a"));
    lab.write("d", lab.read("b"));
    lab.write("e", "not a trace");
    let shard = |part: &str, traces: &str| {
        let run = lab.clreplay("replay --json --no-sandbox --junit out.xml --shard").arg(part).args(traces);
        let lines = run.fault("corrupt kernel=saxpy arg=2").run().json_lines();
        let mut found = Vec::from_iter(lines.iter().map(|line| format!("{} {}", line["trace"], line["verdict"])));
        found.sort();
        found.join(", ").replace('"', "")
    };
    assert_eq!(shard("1/2", "a b c d e"), "a same, b differs, e null");
    assert_eq!(shard("2/2", "e d c b a"), "c same, d differs");
    assert_eq!(shard("3/3", "b d"), "");
    assert!(String::from_utf8(lab.read("out.xml")).unwrap().contains(r#"tests="0""#));
    lab.replay().args("--shard 0/2").exits(2).warns("K from 1 to N");
}
