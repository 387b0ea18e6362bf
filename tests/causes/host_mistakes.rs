//! `check` and `explain` name the host's mistakes and the results that the app cannot have wanted, and no look-alike.

use clreplay_harness::{Lab, Run, Value, assert_holds, json, program, repository, sample};

const CONTENTS: [&str; 2] = ["--contents full", "--contents host"];

fn captured(options: &str, app: &str, case: &str, with: impl Fn(Run) -> Run) -> Lab {
    let lab = Lab::new();
    with(lab.capture_with(options, program(app)).arg(case)).succeeds();
    lab
}

fn fixed(run: Run) -> Run {
    run.env("FIXED", "1")
}

/// The findings or notes of one rule.
fn remarks(lab: &Lab, rule: &str) -> Vec<Value> {
    let report = lab.clreplay("check app.cltrace --json").run().json();
    let all = ["findings", "notes"].into_iter().flat_map(|list| report[list].as_array().unwrap().clone());
    all.filter(|remark| remark["rule"] == rule).collect()
}

fn explain(lab: &Lab) -> Run {
    lab.clreplay("explain app.cltrace --oclgrind-time 0 --no-sandbox --json")
}

/// The causes, which must be just these kinds in this order.
#[track_caller]
fn causes(run: Run, kinds: &[&str]) -> Vec<Value> {
    let found = run.exits(i32::from(!kinds.is_empty())).json()["causes"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(found.iter().map(|it| it["cause"].as_str().unwrap())), kinds, "{found:#?}");
    found
}

#[track_caller]
fn assert_says(text: &Value, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.as_str().unwrap().contains(word), "no {word:?} in {text}"));
}

#[test]
fn each_kind_of_write_whose_source_changes_early_is_found() {
    for contents in CONTENTS {
        let lab = captured(contents, "write_sources", "early", |run| run);
        let is_write = |call: &&Value| ["Write", "Memcpy"].iter().any(|it| call["function"].to_string().contains(it));
        let writes: Vec<_> = lab.calls().iter().filter(is_write).map(|call| call["call"].clone()).collect();
        let found = remarks(&lab, "host-memory-reused");
        assert_eq!(Vec::from_iter(found.iter().map(|it| it["call"].clone())), writes, "{contents}");
        assert_says(&found[1]["message"], &["changed", "bytes 4161536 to 4194303"]);
        assert_says(&found[8]["message"], &["freed"]);
    }
}

#[test]
fn a_source_may_change_once_the_app_can_know_that_the_write_is_complete() {
    for contents in CONTENTS {
        captured(contents, "write_sources", "in_time", |run| run).clreplay("check app.cltrace").succeeds();
    }
}

#[test]
fn findings_are_grouped_chosen_and_suppressed() {
    let lab = Lab::new();
    lab.write("app.cltrace", std::fs::read(repository().join("tests/compatibility/reused.cltrace")).unwrap());
    let writes = lab.calls_of("clEnqueueWriteBuffer");
    let found = causes(explain(&lab), &["host-memory-reused"; 4]);
    assert_says(&found[0]["evidence"], &[&format!("the same holds for calls {}, ", writes[1])]);
    assert_eq!(
        causes(explain(&lab).args(&format!("--call {}", writes[2])), &["host-memory-reused"])[0]["call"],
        writes[2]
    );
    lab.write("known.toml", "[[suppress]]\nfunction = 'clEnqueueSVMMemcpy'\nignore = true");
    causes(explain(&lab).args("--suppressions known.toml"), &["host-memory-reused"; 3]);
}

#[test]
fn a_misuse_elsewhere_does_not_displace_the_cause_of_a_finding() {
    let lab = captured("", "write_sources", "early", |run| run);
    let explained = explain(&lab).fault("miscompile from='+ 1' to='+ 2' unless=-cl-opt-disable").exits(1).json();
    assert_holds(&explained["causes"][0], json!({"cause": "optimiser", "kernel": "bump"}));
    assert_eq!(explained["causes"][1]["cause"], "host-memory-reused");
}

#[test]
fn the_other_findings_of_check_are_causes_too() {
    let lab = Lab::new();
    lab.capture(sample("missing_wait")).succeeds();
    causes(explain(&lab), &["unordered-access"]);
}

#[test]
fn a_launch_with_another_threads_argument_is_found() {
    for (contents, case) in CONTENTS.into_iter().zip(["replaced", "stale"]) {
        let lab = captured(contents, "shared_kernel", case, |run| run);
        let found = remarks(&lab, "shared-kernel");
        assert_eq!(found.len(), 1, "{found:#?}");
        assert_says(&found[0]["message"], &["arg 1 `dst`", "not as its own thread set it"]);
    }
}

#[test]
fn no_driver_is_blamed_for_a_shared_kernel() {
    let lab = captured("", "shared_kernel", "replaced", |run| run.fault("corrupt kernel=bump nth=1 arg=1"));
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "differs", "reason_code": "kernel-shared"}));
    causes(explain(&lab), &["shared-kernel"]);
}

#[test]
fn threads_that_take_turns_may_share_a_kernel() {
    let cases = ["locked", "handed_over", "cached"].map(|case| (CONTENTS[0], case));
    for (contents, case) in cases.into_iter().chain([(CONTENTS[1], "locked")]) {
        captured(contents, "shared_kernel", case, |run| run).clreplay("check app.cltrace").succeeds();
    }
}

#[test]
fn a_nan_is_followed_from_its_launch_to_the_app() {
    for (contents, options) in CONTENTS.into_iter().zip(["", "-cl-finite-math-only"]) {
        let lab = captured(contents, "bad_results", "nan_read", |run| run.env("OPTIONS", options));
        let nan = explain(&lab).exits(1).json()["causes"][0].clone();
        assert_holds(&nan, json!({"cause": "nan", "call": lab.calls_of("decay")[2]}));
        let read = format!("call {}", lab.calls_of("clEnqueueReadBuffer")[0]);
        assert_says(&nan["evidence"], &["a NaN in arg 1 `root`, at index 77", &read]);
        assert_eq!(nan["evidence"].to_string().contains("finite-math is on"), !options.is_empty());
    }
    assert_eq!(remarks(&captured("", "bad_results", "nan_read", fixed), "new-nan"), [] as [Value; 0]);
}

#[test]
fn only_values_that_arithmetic_makes_from_finite_ones_are_new() {
    let lab = captured("", "bad_results", "nan_kinds", |run| run);
    let found = remarks(&lab, "new-nan");
    assert_eq!(Vec::from_iter(found.iter().map(|it| it["kernel"].as_str().unwrap())), ["overflow", "field", "probe"]);
    assert_says(&found[0]["message"], &["infinities in arg 1 `out`, from index 119"]);
    assert_says(&found[1]["message"], &["52 NaNs in arg 1 `out`, from index 0.at.y"]);
    for harmless in [&found[0], &found[2]] {
        causes(explain(&lab).args(&format!("--call {}", harmless["call"])), &[]);
    }
}

#[test]
fn output_that_some_work_items_skip_is_found() {
    let lab = captured("", "bad_results", "unwritten", |run| run.fault("dirty byte=171"));
    let found = causes(explain(&lab), &["unwritten-output"; 2]);
    assert_says(&found[0]["evidence"], &["52 of the 256 values of arg 1 `out`", "from index 0"]);
    assert_says(&found[1]["evidence"], &["2 of the 256 values"]);
    assert_holds(&json!(found), json!([{"line": 3, "work_item": [0, 0, 0]}, {"line": 11}]));
    causes(explain(&captured("", "bad_results", "unwritten", fixed)), &[]);
}

#[test]
fn a_struct_that_the_host_lays_out_otherwise_is_found() {
    let found = causes(explain(&captured("", "bad_results", "layouts", |run| run)), &["struct-layout"; 2]);
    assert_says(
        &found[0]["evidence"],
        &["32 bytes in the kernel, but 16", "float mass: at offset 16", "12 on the host"],
    );
    assert_says(&found[1]["evidence"], &["16 bytes in the kernel, but 12", "double weight: at offset 8"]);
    causes(explain(&captured("", "bad_results", "layouts", fixed)), &[]);

    let by_value = explain(&captured("", "bad_results", "by_value", |run| run)).exits(1).json();
    assert_eq!(by_value["causes"][0]["cause"], "struct-layout");
    assert_says(&by_value["causes"][0]["evidence"], &["32 bytes in the kernel, but the host passes 16"]);
}

#[test]
fn a_plain_overrun_of_structs_is_no_matter_of_layout() {
    causes(explain(&captured("", "bad_results", "overrun", |run| run)), &["out-of-bounds"]);
}
