//! `check` finds each misuse, and nothing in its corrected version.

use clreplay_harness::{Lab, Value, json, program, sample};

fn findings(lab: &Lab, exit: i32) -> Vec<Value> {
    lab.clreplay("check app.cltrace --json").exits(exit).json()["findings"].as_array().unwrap().clone()
}

fn finds(case: &str, rule: &str, words: &str) {
    let lab = Lab::new();
    for contents in ["full", "host"] {
        let capture = || lab.capture_with(&format!("--contents {contents}"), program("misuse")).arg(case).layer("gl");
        capture().succeeds();
        let found = findings(&lab, 1);
        let of_rule: Vec<_> = found.iter().filter(|finding| finding["rule"] == rule).collect();
        assert!(matches!(of_rule[..], [only] if only["message"].as_str().unwrap().contains(words)), "{found:#?}");
        capture().env("FIXED", "1").succeeds();
        assert_eq!(findings(&lab, 0), [] as [Value; 0]);
    }
}

macro_rules! cases {
    ($($case:ident: $rule:literal, $words:literal;)*) => {
        $(#[test] fn $case() { finds(stringify!($case), $rule, $words) })*
    };
}

cases! {
    no_event: "unordered-access", "(kernel `bump`) on queue";
    no_status_query: "unordered-access", "this command reads";
    no_callback: "unordered-access", "this command reads";
    no_waiting_thread: "unordered-access", "this command reads";
    no_blocking_call: "unordered-access", "this command reads";
    no_barrier: "unordered-access", "out-of-order";
    user_event_set_early: "unordered-access", "arg 0 `src`";
    overlapping_views: "unordered-access", "the same bytes through";
    same_half: "unordered-access", "arg 1 `dst`";
    released_argument: "use-after-release", "arg 1";
    freed_in_use: "use-after-release", "clEnqueueSVMMemFill";
    freed_out_of_turn: "use-after-release", "clEnqueueSVMMemFill";
    launch_is_not_empty: "access-flags", "CL_MEM_READ_ONLY";
    mapped: "still-mapped", "mapped for writing";
    writes_read_only: "access-flags", "CL_MEM_READ_ONLY";
    reads_write_only: "access-flags", "CL_MEM_WRITE_ONLY";
    optional_read: "access-flags", "CL_MEM_WRITE_ONLY";
    second_frame_not_acquired: "not-acquired", "gave back";
}

#[test]
fn a_failed_call_names_the_argument_and_the_limit() {
    let lab = Lab::new();
    lab.capture(program("misuse")).arg("refused").succeeds();
    let reasons = [
        "local size 128×64 = 8192, but the device allows 4096",
        "global size 100 is not a multiple of local size 64",
        "no call set arg 0 `src`, arg 1 `dst`",
        "`arg_index` is 2, but `bump` has 2 parameters",
        "arg 1 `dst` of `bump` takes a handle of 8 bytes, but `arg_size` is 4",
        "offset 8 + size 1024 = 1032, but `buffer` has 1024 bytes",
        "`num_events_in_wait_list` is 1, but `event_wait_list` is null",
        "overlaps the destination",
        "`offset` is 2, not a multiple of `pattern_size`",
        "`host_ptr` is null",
        "CL_DEVICE_MAX_MEM_ALLOC_SIZE",
        "origin 4 is not a multiple of 128 bytes",
        "CL_MEM_ALLOC_HOST_PTR, which a sub-buffer or image inherits",
        "`buffer_slice_pitch` is 20, not 2 or more whole rows of 8 bytes",
        "the source is CL_RGBA CL_UNORM_INT8, but the destination is CL_RGBA CL_FLOAT",
        "`alignment` is 24",
        "`kernel_name` is null",
        "local memory of size 0, which only OpenCL 3.1 and later allow",
    ];
    let found = findings(&lab, 1);
    assert_eq!(found.len(), reasons.len(), "{found:#?}");
    for (finding, reason) in found.iter().zip(reasons) {
        assert!(finding["rule"] == "failed-call" && finding["message"].as_str().unwrap().contains(reason), "{finding}");
    }
    lab.clreplay("check app.cltrace")
        .exits(1)
        .prints("note: harmless-failure")
        .prints("`memobj` is null")
        .prints("note: leak");
}

#[test]
fn several_traces_give_a_line_each_and_the_highest_status() {
    let lab = Lab::new();
    lab.capture_with("-o good.cltrace", sample("saxpy")).succeeds();
    lab.capture_with("-o bad.cltrace", sample("missing_wait")).succeeds();
    let lines = lab.clreplay("check good.cltrace bad.cltrace --json").exits(1).json_lines();
    assert_eq!((&lines[0]["trace"], &lines[0]["findings"]), (&json!("good.cltrace"), &json!([])));
    assert_eq!(lines[1]["findings"][0]["rule"], "unordered-access");

    let whole = lab.read("good.cltrace");
    lab.write("cut.cltrace", &whole[..whole.len() / 2]);
    lab.clreplay("check cut.cltrace").exits(2).prints("incomplete");
    lab.clreplay("check missing.cltrace bad.cltrace").exits(2).prints("unordered-access").warns("missing.cltrace");
}
