//! What a command writes, asks of the driver and holds in memory stays in proportion to the trace.

use clreplay_harness::{Driver::Rusticl, Lab, Run, executable, json, program};

fn captured(contents: &str, words: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with(&format!("--contents {contents}"), program("growth")).args(words).succeeds();
    lab
}

/// Exports the trace to `c`, and gives the number of data files and their bytes.
fn export(lab: &Lab, options: &str) -> [u64; 2] {
    let exported = lab.clreplay("export app.cltrace -o c").args(options).reports(json!({"left_out": []}));
    let files = exported["files"].as_array().unwrap().iter();
    let data: Vec<_> = files.filter(|it| it["file"].as_str().unwrap().starts_with("data/")).collect();
    [data.len() as u64, data.iter().map(|it| it["bytes"].as_u64().unwrap()).sum()]
}

fn build(lab: &Lab) {
    lab.bare("make").args("-C c").arg("CFLAGS=-std=c99 -Wall -Wextra -Werror").succeeds();
}

fn reproducer(lab: &Lab) -> Run {
    lab.bare(lab.path("c/reproducer"))
}

#[test]
fn an_export_holds_what_changed_and_not_each_snapshot() {
    for (contents, shape) in [("full", "sub_buffers"), ("full", "round_trips"), ("host", "filling")] {
        let lab = captured(contents, &format!("{shape} 200"));
        let [files, bytes] = export(&lab, "--rtol 0.001");
        // The buffer has 51,200 bytes.
        assert!(files <= 4 * 200 && bytes <= 3000 * 200, "{shape}: {files} files of {bytes} bytes");
        build(&lab);
        reproducer(&lab).succeeds().prints("passed");
    }
}

#[test]
fn an_export_of_patches_finds_a_wrong_value_anywhere() {
    let lab = captured("full", "round_trips 40");
    export(&lab, "");
    build(&lab);
    reproducer(&lab).on(Rusticl).succeeds();
    let place = format!("call {},", lab.calls_of("advance")[29]);
    // The launch's own value, an earlier launch's, and one that no launch writes.
    for index in [29 * 64 + 1, 3 * 64 + 1, 40 * 64 - 1] {
        let fault = format!("corrupt kernel=advance nth=30 arg=0 index={index} add=0.01");
        reproducer(&lab).fault(&fault).exits(1).prints(&place).prints("1 of 2560 values differ from").prints(".patch");
    }
    let patch = format!("c/data/{}-", lab.calls_of("advance")[0]);
    let files = std::fs::read_dir(lab.path("c/data")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|path| path.to_string_lossy().contains(&patch) && path.extension().unwrap() == "patch") {
        lab.write(&file, &lab.read(&file)[..60]);
    }
    reproducer(&lab).exits(2).prints("is damaged");
}

#[test]
fn an_export_finds_a_write_past_a_sub_buffer() {
    let lab = captured("full", "sub_buffers 40");
    export(&lab, "");
    build(&lab);
    reproducer(&lab).on(Rusticl).succeeds();
    let calls = lab.calls_of("advance");
    reproducer(&lab)
        .fault("corrupt kernel=advance nth=30 arg=0 scale=1.01")
        .exits(1)
        .prints(&format!("call {},", calls[29]));
    // From the 31st launch on, the kernel also writes into an earlier sub-buffer, or into a later one.
    for index in [-640, 64] {
        let fault = format!("miscompile from='size_t i' to='if (value > 30) data[{index}] = 9; size_t i'");
        reproducer(&lab).fault(&fault).exits(1).prints(&format!("call {},", calls[30]));
    }
}

/// Replays the trace, and counts the calls of one kind that all workers make.
fn count_in_replay(lab: &Lab, kind: &str) -> usize {
    lab.replay().arg("--no-sandbox").layer("call_log").env("CALL_LOG", lab.path("log")).succeeds();
    String::from_utf8(lab.read("log")).unwrap().lines().filter(|line| *line == kind).count()
}

#[test]
fn replay_flushes_each_queue_once() {
    let flushes = count_in_replay(&captured("host", "queues 100"), "flush");
    assert!((100..=200).contains(&flushes), "{flushes} flushes");
}

#[test]
fn the_rounding_of_unwritten_memory_is_not_measured() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("growth")).args("unwritten 1000").fault("dirty byte=0").succeeds();
    // With a layer, one more run, of an unoptimised program, shows that no store was dropped.
    assert_eq!(count_in_replay(&lab, "launch"), 2);
    lab.replay().fault("corrupt kernel=scatter arg=0 index=5 add=1").reports(json!({"verdict": "differs"}));
}

#[test]
fn diff_of_long_captures_needs_little_memory() {
    let lab = Lab::new();
    for (name, words) in [("app", "writes 12000 1"), ("other", "writes 12000 2")] {
        lab.capture_with(&format!("--contents host -o {name}.cltrace"), program("growth")).args(words).succeeds();
    }
    let start = lab.clreplay("dump app.cltrace --calls 0-30 --json").succeeds().json_lines();
    let second_write = start.iter().filter(|call| call["function"] == "clEnqueueWriteBuffer").nth(1).unwrap();
    let limited = lab.bare("sh").arg("-c").arg(r#"ulimit -d 14000; exec "$0" diff app.cltrace other.cltrace"#);
    let found = limited.arg(executable()).exits(1);
    found.prints(&format!("first difference: call {} of A", second_write["call"]));
    found.prints("differ in 12000 places").prints("11998 more differences").prints("transfers different data");
}
