//! `diff` ignores what varies between runs of one app, and finds what does not.

use clreplay_harness::{Driver, Lab, Run, json, program};

fn capture(lab: &Lab, side: &str, name: &str) -> Run {
    lab.capture_with(&format!("-o {side}.cltrace"), program(name))
}

fn diff(lab: &Lab) -> Run {
    lab.clreplay("diff a.cltrace b.cltrace")
}

#[test]
fn rounding_is_no_difference_but_one_wrong_value_is() {
    let lab = Lab::new();
    lab.capture(program("chain")).arg("2").succeeds();
    std::fs::copy(lab.path("app.cltrace"), lab.path("a.cltrace")).unwrap();
    capture(&lab, "b", "chain").arg("2").on(Driver::Rusticl).succeeds();
    diff(&lab).reports(json!({"verdict": "same"}));
    diff(&lab).arg("--exact").reports(json!({"verdict": "differs", "kernel": "wave"}));

    capture(&lab, "b", "chain").arg("2").fault("corrupt kernel=wave nth=2 arg=1 index=7 scale=1.001").succeeds();
    let difference = json!({"arg": 1, "name": "dst", "type": "float", "count": 1, "first_index": 7});
    let found = diff(&lab)
        .arg("--all")
        .reports(json!({"verdict": "differs", "call": lab.calls_of("wave")[1], "differences": [difference]}));
    assert_eq!(found["findings"].as_array().unwrap().len(), 1);

    capture(&lab, "b", "chain").arg("4").succeeds();
    diff(&lab).reports(
        json!({"verdict": "differs", "aspect": "calls", "reason_code": "calls-only-in-b", "kernel_b": "wave"}),
    );
    capture(&lab, "b", "chain").arg("2").fault("launch-fail kernel=total status=-5").run();
    diff(&lab)
        .reports(json!({"verdict": "differs", "aspect": "status", "sides": ["CL_SUCCESS", "CL_OUT_OF_RESOURCES"]}));
}

#[test]
fn sources_options_and_arguments_are_compared() {
    let lab = Lab::new();
    lab.write("gain.h", "#define GAIN 1\n");
    capture(&lab, "a", "typed").args("2 // -I.").succeeds();
    let differs = |words, expected| {
        capture(&lab, "b", "typed").args(words).succeeds();
        diff(&lab).reports(expected);
    };
    capture(&lab, "b", "typed")
        .args("2 //")
        .arg(format!("-I{}", lab.folder().display()))
        .fault("dirty byte=90")
        .succeeds();
    diff(&lab).reports(json!({"verdict": "same"}));
    differs("2 //! -I.", json!({"verdict": "differs", "aspect": "source", "kernel": "fill", "sides": ["//", "//!"]}));
    differs("2 // -DX", json!({"verdict": "differs", "aspect": "options", "function": "clBuildProgram"}));
    differs(
        "3 // -I.",
        json!({"verdict": "differs", "differences": [{"name": "scale", "expected": 2.0, "actual": 3.0}]}),
    );
    lab.write("gain.h", "#define GAIN 2\n");
    differs("2 // -I.", json!({"verdict": "differs", "sides": ["#define GAIN 1", "#define GAIN 2"]}));
}

#[test]
fn a_launch_that_is_given_another_buffer_is_named() {
    let lab = Lab::new();
    capture(&lab, "a", "chain").arg("3").succeeds();
    capture(&lab, "b", "chain").args("3 stuck").succeeds();
    diff(&lab).reports(json!({"verdict": "differs", "aspect": "arguments", "reason": "arg 0 is a different memory object", "reason_code": "different-argument-object"}));
}

#[test]
fn threads_polling_and_addresses_are_ignored() {
    let lab = Lab::new();
    for (name, case) in [("misuse", "no_status_query"), ("order", "threads"), ("svm", "stored_pointers")] {
        for side in ["a", "b"] {
            capture(&lab, side, name).arg(case).env("FIXED", "1").succeeds();
        }
        diff(&lab).reports(json!({"verdict": "same"}));
        capture(&lab, "b", name).arg(case).env("FIXED", "1").fault("miscompile from='+ 1' to='+ 2'").succeeds();
        diff(&lab).reports(json!({"verdict": "differs", "aspect": "contents"}));
    }
}

#[test]
fn a_host_trace_is_compared_by_what_the_app_read() {
    let lab = Lab::new();
    let host = || lab.capture_with("--contents host -o b.cltrace", program("chain")).arg("3");
    capture(&lab, "a", "chain").arg("3").succeeds();
    host().succeeds();
    diff(&lab).succeeds().prints("is not compared");
    host().fault("corrupt kernel=wave nth=3 arg=1 index=9 scale=2").succeeds();
    diff(&lab).reports(json!({"verdict": "differs", "function": "clEnqueueReadBuffer", "differences": [{"type": "float", "first_index": 9}]}));
}

#[test]
fn a_damaged_trace_is_never_the_same() {
    let lab = Lab::new();
    capture(&lab, "a", "chain").arg("50").succeeds();
    let whole = lab.read("a.cltrace");
    for kept in (1..8).map(|eighths| whole.len() * eighths / 8) {
        lab.write("b.cltrace", &whole[..kept]);
        diff(&lab).reports(json!({"verdict": "incomplete"}));
        lab.clreplay("diff b.cltrace b.cltrace").reports(json!({"verdict": "incomplete"}));
    }
}
