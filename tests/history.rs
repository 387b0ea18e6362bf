//! `history` lists the commands that changed a value, with the work-item and the line of each launch's store.

use clreplay_harness::{Driver, Lab, Run, Value, json, program};

fn captured(options: &str, case: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with(options, program("history")).arg(case).succeeds();
    lab
}

/// The history at the last launch of a kernel. Unconfined, the driver keeps its cache of builds.
fn history(lab: &Lab, kernel: &str, words: &str) -> Run {
    let call = *lab.calls_of(kernel).last().unwrap();
    lab.clreplay(&format!("history app.cltrace --call {call} --no-sandbox {words}"))
}

fn changes(run: Run) -> Vec<Value> {
    run.arg("--json").succeeds().json()["changes"].as_array().unwrap().clone()
}

fn columns(changes: &[Value], names: &[&str]) -> Value {
    changes.iter().map(|change| Value::from_iter(names.iter().map(|name| change[name].clone()))).collect()
}

#[test]
fn every_kind_of_store_has_its_work_item_and_line() {
    let lab = captured("", "stores");
    let stores = [
        (3, 3, "update"),
        (9, 6, "increment"),
        (18, 2, "helper"),
        (28, 4, "macro"),
        (32 + 4 * 5 + 3, 5, "vstore"),
        (64 + 4 * 2 + 2, 2, "lanes"),
        (64 + 4 * 2 + 1, 2, "other lane"),
        (96, 5, "atomic"),
        (104 + 1, 1, "sincos"),
        (112 + 7, 7, "half"),
        (128 + 2 * 3, 0, "copy"),
        (160 + 8 * 6, 6, "field"),
        (160 + 8 * 6 + 7, 6, "field's lane"),
    ];
    for (index, item, comment) in stores {
        let newest = &changes(history(&lab, "stores", &format!("--arg out --index {index}")))[0];
        assert_eq!(newest["work_item"], json!([item, 0, 0]), "{comment}: {newest:#}");
        assert!(newest["source"].as_str().unwrap().contains(&format!("/* {comment} */")), "{comment}: {newest:#}");
    }
    let unchanged = changes(history(&lab, "stores", "--arg 0 --index 129"));
    assert_eq!(columns(&unchanged, &["function", "before", "after"]), json!([["clCreateBuffer", null, 1129]]));

    let pixel = changes(history(&lab, "paint", &format!("--arg out --index {}", 4 * (8 * 2 + 5) + 1)));
    assert_eq!(columns(&pixel[..1], &["after", "work_item", "line"]), json!([[3, [3, 6, 0], 28]]));
    history(&lab, "stores", "--arg out --index 55").on(Driver::Rusticl).succeeds().prints("(5,0,0) at program.cl:12");
}

#[test]
fn transfers_maps_and_sub_buffers_are_followed() {
    let expected = json!([
        ["clEnqueueNDRangeKernel", 3007, 3391, [130, 0, 0]],
        ["clEnqueueNDRangeKernel", 4, 3007, [2, 0, 0]],
        ["clEnqueueUnmapMemObject", 1130, 4, null],
        ["clEnqueueCopyBuffer", 2, 1130, null],
        ["clEnqueueWriteBuffer", 1, 2, null],
    ]);
    for options in ["", "--contents host"] {
        let found = changes(history(&captured(options, "commands"), "bump", "--arg dst --index 130"));
        assert_eq!(columns(&found[..5], &["function", "before", "after", "work_item"]), expected, "{options}");
        assert_eq!(columns(&found[5..], &["function", "after"]), json!([["clEnqueueFillBuffer", 1]]), "{options}");
    }
}

#[test]
fn without_a_device_there_are_values_but_no_work_items() {
    let lab = captured("", "commands");
    let found = changes(history(&lab, "bump", "--arg 1 --index 130").seeing(&[]));
    let launches = json!([["bump", 3391, null, null], ["bump", 3007, null, null]]);
    assert_eq!(columns(&found[..2], &["kernel", "after", "work_item", "line"]), launches);
    history(&lab, "bump", "--arg 1 --index 130 --reruns 1").succeeds().prints("allow more with --reruns");

    let host = captured("--contents host", "commands");
    let found = changes(history(&host, "bump", "--arg 1 --index 130").seeing(&[]));
    assert_eq!(columns(&found[2..4], &["before", "after"]), json!([[4, null], [1130, 4]]));
}

#[test]
fn shared_memory_is_followed_through_stored_pointers_and_the_apps_own_stores() {
    let found = changes(history(&captured("", "shared"), "bump", "--arg dst --index 40"));
    let expected = json!([
        ["bump", true, 3025, [8, 0, 0]],
        ["follow", true, 10, [20, 0, 0]],
        ["follow", false, 5, null],
        ["bump", true, 3025, [8, 0, 0]],
    ]);
    assert_eq!(columns(&found[..4], &["kernel", "by_command", "after", "work_item"]), expected);
}

#[test]
fn a_value_that_does_not_exist_is_refused() {
    let lab = captured("", "commands");
    history(&lab, "bump", "--arg out --index 0 --reruns 0").exits(2).warns("the kernel has arg 0 `src`, arg 1 `dst`");
    history(&lab, "bump", "--arg dst --index 256 --reruns 0").exits(2).warns("holds 256 values of type int");
    lab.clreplay("history app.cltrace --call 0 --arg 0 --index 0 --reruns 0").exits(2).warns("launches no kernel");
}
