//! Without Oclgrind, `explain` finds accesses out of bounds, races in local memory and divergent barriers, each with its
//! line and work-item; and none in the corrected twins.

use clreplay_harness::{Driver, Lab, Value, assert_holds, json, program};

const SOURCE: &str = include_str!("../programs/kernel_checks.cl");

/// The number of the line that ends with this comment.
fn line(comment: &str) -> usize {
    1 + SOURCE.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap()
}

/// Explains a launch of each of the kernels. Unconfined, the driver keeps its cache of builds.
fn explain_with(driver: Driver, options: &str, kernels: &str, oclgrind_seconds: u32) -> Value {
    let lab = Lab::new();
    lab.capture(program("kernel_checks")).arg(SOURCE).arg(options).args(kernels).on(driver).run();
    let explain = lab.clreplay(&format!("explain app.cltrace --json --no-sandbox --oclgrind-time {oclgrind_seconds}"));
    let explanation = explain.on(driver).run().json();
    let mut untried = explanation["not_tried"].as_array().unwrap().iter();
    assert!(untried.all(|it| it["experiment"] != "checks in the kernel"), "{explanation:#}");
    explanation
}

fn explain(kernels: &str) -> Value {
    explain_with(Driver::Pocl, "-DFIXED=0", kernels, 0)
}

/// The only cause is this one, at the line with this comment, and its evidence holds these words.
#[track_caller]
fn assert_cause(explanation: &Value, cause: &str, comment: &str, item: u64, words: &[&str]) {
    let expected = json!([{"cause": cause, "line": line(comment), "work_item": [item, 0, 0]}]);
    assert_eq!(explanation["causes"].as_array().unwrap().len(), 1, "{explanation:#}");
    assert_holds(explanation, json!({"causes": expected, "inconclusive": null}));
    let evidence = explanation["causes"][0]["evidence"].as_str().unwrap();
    words.iter().for_each(|words| assert!(evidence.contains(words), "{words}: {evidence}"));
}

#[test]
fn a_write_that_kills_the_launch_has_its_line() {
    assert_cause(&explain("wild_write"), "out-of-bounds", "wild", 77, &["outside arg 1 `out`", "index 1073741824077"]);
    assert_cause(&explain("endless_loop"), "out-of-bounds", "endless", 0, &["at index -1, where it holds 256 values"]);
}

#[test]
fn a_write_into_another_argument_is_out_of_bounds() {
    assert_cause(&explain("other_argument"), "out-of-bounds", "other", 9, &["writes outside arg 1 `out`"]);
}

fn check_small_arrays(driver: Driver, options: &str) {
    let words = [
        "(63,0,0) writes outside the local variable `tile`",
        &format!("(4,0,0) writes outside the private variable `own` at line {}: at index 4", line("private")),
        &format!("(16,0,0) reads outside arg 3 `table` at line {}: at index 16", line("constant")),
    ];
    assert_cause(&explain_with(driver, options, "small_arrays", 0), "out-of-bounds", "local", 63, &words);
}

#[test]
fn local_private_and_constant_arrays_are_checked() {
    check_small_arrays(Driver::Rusticl, "-DFIXED=0 -cl-std=CL3.0");
}

#[test]
fn an_image_is_checked() {
    assert_cause(&explain("beside_image"), "out-of-bounds", "image", 250, &["arg 0 `image`", "pixel (250,1,0)"]);
}

#[test]
fn a_read_is_a_cause_only_if_results_depend_on_it() {
    assert_cause(&explain("used_read"), "out-of-bounds", "used", 63, &["arg 2 `scratch`", "changes 4 values"]);
    let unused = json!({"code": "unused-read-out-of-bounds"});
    let explanation = explain_with(Driver::Pocl, "-DFIXED=0", "unused_read", 20);
    assert_eq!(explanation["causes"], json!([]), "{explanation:#}");
    assert_holds(&explanation, json!({"remarks": [unused, unused]}));
}

#[test]
fn a_race_is_found_whatever_the_order_of_work_items() {
    assert_cause(&explain("reduction"), "race", "reduction", 0, &["(8,0,0) reads and writes index 8 of arg 2"]);
    assert_cause(&explain("wrong_fence"), "race", "fence", 1, &["(0,0,0) writes the local variable `first`"]);
}

#[test]
fn a_barrier_that_only_some_reach_is_found() {
    assert_cause(&explain("early_return"), "race", "skipped", 192, &["work-item (250,0,0) does not"]);
    assert_cause(&explain("uneven_loop"), "race", "uneven", 0, &["work-item (36,0,0) does not"]);
}

#[test]
fn generic_pointers_are_followed() {
    let lab = Lab::new();
    let capture = lab.capture(program("kernel_checks")).arg(SOURCE).arg("-DFIXED=0 -DGENERIC -cl-std=CL2.0");
    capture.arg("generic_pointers").on(Driver::Intel).succeeds();
    let explain = lab.clreplay("explain app.cltrace --json --oclgrind-time 0");
    let explanation = explain.on(Driver::Intel).exits(1).json();
    let causes = json!([{"cause": "out-of-bounds", "line": line("generic")}, {"cause": "race", "line": line("held")}]);
    assert_holds(&explanation, json!({"causes": causes}));
}

#[test]
fn oclgrind_runs_newer_versions_of_the_language() {
    for version in ["2.0", "3.0"] {
        let explanation = explain_with(Driver::Pocl, &format!("-DFIXED=0 -cl-std=CL{version}"), "newer_built_ins", 20);
        assert_holds(&explanation, json!({"causes": [{"cause": "race", "line": line("global")}]}));
    }
}

#[test]
fn a_read_in_a_guard_zone_is_not_blamed_for_a_drivers_crash() {
    let lab = Lab::new();
    lab.capture(program("kernel_checks")).arg(SOURCE).args("-DFIXED=0 unused_read").succeeds();
    let explain = lab.clreplay("explain app.cltrace --json --no-sandbox --oclgrind-time 0");
    let explanation = explain.fault("launch-crash kernel=unused_read").run().json();
    assert!(
        explanation["causes"].as_array().unwrap().iter().all(|it| it["cause"] != "out-of-bounds"),
        "{explanation:#}"
    );
    assert!(explanation["tried"].as_array().unwrap().contains(&json!("checks in the kernel")), "{explanation:#}");
}

#[test]
fn correct_kernels_get_no_report() {
    let twins = "wild_write endless_loop other_argument small_arrays used_read reduction wrong_fence early_return \
        uneven_loop beside_image look_alikes until_settled";
    let explanation = explain_with(Driver::Pocl, "-DFIXED=1", twins, 0);
    assert_eq!([&explanation["causes"], &explanation["remarks"]], [&json!([]); 2], "{explanation:#}");
    assert_eq!(explanation["calls"].as_array().unwrap().len(), 12);
}
