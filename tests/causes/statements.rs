//! `explain` names the statement that goes wrong, and `debug --values` lists them all, without Oclgrind.

use clreplay_harness::{Driver, Lab, Run, Value, absent, assert_holds, json, kernel_source, program, repository};

const OPTIMISED: &str = "unless=-cl-opt-disable";

fn particles() -> String {
    std::fs::read_to_string(repository().join("tests/programs/particles.cl")).unwrap()
}

fn line_of(source: &str, text: &str) -> usize {
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

/// The kernel of `compute` with these statements, the first of which is on line 2.
fn short_kernel(lines: &[&str]) -> String {
    kernel_source("global float *", &format!("\n{}", lines.join("\n")))
}

fn captured(source: &str, options: &str) -> Lab {
    let lab = Lab::new();
    lab.capture(program("compute")).arg(source).arg(options).succeeds();
    lab
}

/// Unconfined, the driver keeps its cache of builds.
fn explain(lab: &Lab) -> Run {
    lab.clreplay("explain app.cltrace --json --oclgrind-time 0 --no-sandbox")
}

/// The only cause.
#[track_caller]
fn cause(run: Run) -> Value {
    let explanation = run.exits(1).json();
    assert_eq!(explanation["causes"].as_array().unwrap().len(), 1, "{explanation:#}");
    explanation["causes"][0].clone()
}

#[track_caller]
fn assert_says(cause: &Value, words: &str) {
    assert!(cause["evidence"].as_str().unwrap().contains(words), "{cause:#}");
}

#[test]
fn a_value_that_another_work_item_got_wrong_leads_to_its_expression() {
    let source = particles();
    let fault = format!("miscompile from='self.mass * 1.5f' to='self.mass * 1.6f' {OPTIMISED}");
    let found = cause(explain(&captured(&source, "")).fault(&fault));
    let line = line_of(&source, "self.mass * 1.5f");
    assert_holds(&found, json!({"cause": "optimiser", "line": line, "work_item": [5, 0, 0]}));
    assert_says(&found, "within it, `self.mass * 1.5f` is");
    let mass = found["operands"].as_array().unwrap().iter().find(|it| it["text"] == "self.mass").unwrap();
    let factors = ["expected", "actual"].map(|side| found[side][3].as_f64().unwrap() / mass["value"].as_f64().unwrap());
    assert!((factors[0] - 1.5).abs() < 1e-6 && (factors[1] - 1.6).abs() < 1e-6, "{found:#}");
}

#[test]
fn two_devices_that_round_differently_disagree_in_one_line_of_a_statement() {
    let lines = ["float x = exp(in[i]) / 3 - 0.5f;", "out[i] = sin(x) +", "x * 0.25f +", "in[i]"];
    let lab = captured(&short_kernel(&lines), "");
    let explain = |flags| explain(&lab).args(flags).seeing(&[Driver::Pocl, Driver::Rusticl]);
    assert_holds(&explain("--device rusticl --reference portable").succeeds().json(), json!({"causes": []}));

    let fault = "miscompile from='x * 0.25f' to='x * 0.2501f' platform=rusticl";
    // The recorded device is at hand, so it need not be named.
    for flags in ["--device rusticl --reference portable", "--device rusticl"] {
        let found = cause(explain(flags).fault(fault));
        assert_holds(&found, json!({"cause": "driver", "line": 4}));
        assert_says(&found, "one of the two drivers is wrong");
    }
    let alone = explain("").on(Driver::Rusticl).fault(fault).succeeds().json();
    assert!(alone["not_tried"].to_string().contains("no-second-device"), "{alone:#}");
}

#[test]
fn a_miscompile_that_one_probe_hides_is_found_with_the_others() {
    let lines = ["int a = i + 3;", "int b = a * 2; b ^= 5;", "out[i] = b"];
    let fault = format!("miscompile from='* 2; b ^= 5' to='* 2; b ^= 6' {OPTIMISED}");
    let found = cause(explain(&captured(&short_kernel(&lines), "")).fault(&fault));
    assert_holds(&found, json!({"cause": "optimiser", "line": 3, "expected": 3, "actual": 0}));
    assert_says(&found, "is `b ^= 5;`");
}

#[test]
fn no_compiler_is_blamed_for_a_statement_that_has_no_defined_result() {
    let blamed = |lines: &[&str]| {
        let fault = format!("miscompile from='= n;' to='= 7;' {OPTIMISED}");
        cause(explain(&captured(&short_kernel(lines), "")).fault(&fault))
    };
    let unset = blamed(&["int n; if (in[i] > 2) n = 1;", "out[i] = n"]);
    // If the variable holds something else in each run, fills find its declaration. If not, probes find the read.
    assert_holds(&unset, json!({"cause": "uninitialised"}));
    assert_says(&unset, "the private variable `n`");
    assert!(unset["source"].as_str().unwrap().contains(" n;"), "{unset:#}");
    let overflow = blamed(&["int n = (i + 2) * 0x40000000;", "out[i] = n"]);
    assert_holds(&overflow, json!({"cause": "undefined-behaviour", "line": 3}));
    assert_says(&overflow, "`(i + 2) * 0x40000000` overflows the signed type `int` at line 2");
}

#[test]
fn no_compiler_is_blamed_for_what_follows_from_the_kernels_own_fault() {
    let blamed = |lines: &[&str]| cause(explain(&captured(&short_kernel(lines), "")));
    let punned = blamed(&["out[i] = 1;", "((global int *)out)[i + *count] = 0;", "out[i + 1024] = out[i]"]);
    assert_holds(&punned, json!({"cause": "undefined-behaviour", "line": 4}));
    let unset = blamed(&["float x;", "float a[4]; x = a[*count] = in[i];", "out[i] = x + as_uint(a[*count + 2])"]);
    assert_holds(&unset, json!({"cause": "uninitialised", "line": 3}));

    let (lab, lines) = (Lab::new(), ["float4 v = *(global const float4 *)(in + i);", "vstore4(v * v, i, out)"]);
    lab.capture(program("compute")).arg(short_kernel(&lines)).exits(139);
    let misaligned = cause(explain(&lab));
    assert_holds(&misaligned, json!({"cause": "undefined-behaviour", "line": 2, "work_item": [1, 0, 0]}));
}

#[test]
fn a_miscompiled_index_is_not_the_kernels_fault() {
    let lab = captured(&short_kernel(&["int row = i * 16;", "out[row] = in[i]"]), "");
    let found = cause(explain(&lab).fault(&format!("miscompile from='* 16' to='* 17' {OPTIMISED}")));
    assert_holds(&found, json!({"cause": "optimiser", "line": 2}));
}

#[test]
fn a_native_function_that_is_too_inexact() {
    let lab = captured(&short_kernel(&["float x = native_sqrt(in[i]);", "out[i] = 2 * native_cos(x)"]), "");
    assert_holds(&explain(&lab).succeeds().json(), json!({"causes": []}));
    let found = cause(explain(&lab).fault("miscompile from='native_cos(x)' to='(1 - x * x / 2)'"));
    assert_holds(&found, json!({"cause": "native-precision", "line": 3}));
}

#[test]
fn the_nan_that_is_stored_is_traced_past_one_that_is_discarded() {
    let lines = [
        "float best = INFINITY, unused = sqrt(-in[i]);",
        "best = fmin(best, unused);",
        "float root = sqrt(i == 77 ? -in[i] : in[i]);",
        "float scaled = root * 2;",
        "out[i] = scaled + fmin(best, 1)",
    ];
    let found = cause(explain(&captured(&short_kernel(&lines), "")));
    assert_holds(&found, json!({"cause": "nan", "line": 4, "work_item": [77, 0, 0], "actual": "NaN"}));
}

#[test]
fn values_are_listed_for_every_kind_of_statement_and_compared_with_a_reference() {
    let source = particles();
    let lab = captured(&source, "");
    let command = format!("debug app.cltrace --call {} --values --json --no-sandbox", lab.calls_of("k")[0]);
    let values = lab.clreplay(&command).args("--arg out --index 30").succeeds().json();
    assert_holds(&values, json!({"work_item": [3, 0, 0], "notes": []}));
    let named = |name| values["steps"].as_array().unwrap().iter().rfind(|step| step["name"] == name).unwrap();
    assert_holds(
        named("row"),
        json!({"line": line_of(&source, "*row ="), "value": "out + 96 bytes", "reference": null}),
    );
    assert_holds(named("least"), json!({"line": line_of(&source, "ORDER(low, high);")}));
    assert_holds(named("other"), json!({"text": "other++", "value": 16}));
    let stored = lab.read("out.bin");
    for (name, index) in [("row[3]", 27), ("row[5]", 29), ("out[8 * i + 6]", 30)] {
        let value = f32::from_le_bytes(stored[4 * index..][..4].try_into().unwrap());
        assert!((named(name)["value"].as_f64().unwrap() - f64::from(value)).abs() < 1e-5, "{name} is {value}");
    }

    let compared = lab.clreplay(&command).args("--device portable --reference rusticl");
    let compared = compared.seeing(&[Driver::Pocl, Driver::Rusticl]);
    let values = compared.fault("miscompile from=0.875f to=0.876f platform=rusticl").succeeds().json();
    let first = values["steps"].as_array().unwrap().iter().find(|step| step["differs"] == true).unwrap();
    assert_holds(first, json!({"line": line_of(&source, "0.875f"), "name": "history[filled]"}));
    lab.clreplay(&command).args("--arg out --index 7").exits(2).warns("no work-item of this launch stores to index 7");
}

/// What `explain` says of a kernel that was captured on Intel's runtime.
fn on_intel(source: &str, options: &str) -> Value {
    let lab = Lab::new();
    lab.capture(program("compute")).arg(source).arg(options).on(Driver::Intel).succeeds();
    explain(&lab).on(Driver::Intel).run().json()
}

#[test]
fn a_kernel_that_takes_its_work_group_for_one_sub_group() {
    let with = |store| on_intel(&short_kernel(&["int most = sub_group_reduce_max(i);", store]), "-cl-std=CL3.0");
    let faulty = with("if (get_local_id(0) == 0) out[get_group_id(0)] = most");
    assert_holds(&faulty, json!({"causes": [{"cause": "sub-group-size", "line": 2, "operands": absent()}]}));
    assert_holds(&with("if (get_sub_group_local_id() == 0) atomic_max(count, most)"), json!({"causes": []}));
}
