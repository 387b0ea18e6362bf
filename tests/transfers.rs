//! Fresh memory hides no dropped store, and wrong reads and copies get no innocent call blamed.

use clreplay_harness::{Driver, Lab, Run, Value, assert_holds, json, program};

/// What fresh memory may hold in a recording.
const FRESH: [&str; 3] = ["dirty byte=0", "dirty byte=91", "dirty heap"];

const WRONG_SUM: &str = "miscompile from='+ 1' to='+ 2'";

fn captured(contents: &str, file: &str, case: &str, fault: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with(&format!("--contents {contents}"), program(file)).args(case).fault(fault).succeeds();
    lab
}

/// Outside the sandbox the drivers' caches serve the builds.
fn bisect(lab: &Lab) -> Run {
    lab.bisect().arg("--no-sandbox")
}

fn same() -> Value {
    json!({"verdict": "same"})
}

/// A compiler that keeps only the stores that meet a condition.
fn stores_only(condition: &str) -> String {
    format!("miscompile from='dst[i] =' to='if ({condition}) dst[i] ='")
}

#[track_caller]
fn suspects_dropped_stores(run: Run) {
    let report = run.reports(json!({"verdict": "incomplete"}));
    assert!(report["skipped"].to_string().contains("dropped stores"), "{report}");
}

#[track_caller]
fn names_the_recorded_reads(run: Run) -> Value {
    let report = run.reports(json!({"verdict": "differs", "kernel": null}));
    assert!(report["reason"].as_str().is_some_and(|it| it.contains("the recorded driver's reads")), "{report}");
    assert_eq!(report["reason_code"], "recorded-reads-wrong");
    report
}

#[test]
fn stores_that_the_optimiser_drops_are_a_finding() {
    for (case, kept, count) in
        [("whole", "0", 256), ("unused_tail", "i < 200", 56), ("zeros", "i % 2", 128), ("copied", "i != 7", 1)]
    {
        let lab = captured("host", "transfers", case, "dirty byte=0");
        bisect(&lab).reports(same());
        let (read, fault) = (lab.calls_of("clEnqueueReadBuffer")[0], stores_only(kept) + " unless=-cl-opt-disable");
        let writer = lab.calls_of(if case == "copied" { "clEnqueueCopyBuffer" } else { "bump" })[0];
        bisect(&lab).fault(&fault).reports(
            json!({"verdict": "differs", "call": read, "differences": [{"count": count}], "suspects": [{"call": writer}]}),
        );
    }
}

#[test]
fn stores_that_every_build_drops_are_never_same() {
    for (case, kept) in [("whole", "i % 2"), ("whole", "i != 255"), ("zeros", "0"), ("single_bytes", "i % 4")] {
        let lab = captured("host", "transfers", case, "dirty byte=0");
        bisect(&lab).reports(same());
        suspects_dropped_stores(bisect(&lab).fault(&stores_only(kept)));
    }
}

#[test]
fn an_unused_tail_is_same_and_hides_no_dropped_store() {
    for fresh in FRESH {
        let lab = captured("host", "transfers", "unused_tail", fresh);
        bisect(&lab).reports(same());
        bisect(&lab).on(Driver::Rusticl).reports(same());
        suspects_dropped_stores(bisect(&lab).fault(&stores_only("i != 255")));
    }
}

#[test]
fn padding_is_same_and_hides_no_dropped_member() {
    let lab = captured("host", "transfers", "padded_structs", "dirty heap");
    bisect(&lab).on(Driver::Rusticl).reports(same());
    suspects_dropped_stores(bisect(&lab).fault("miscompile from='dst[i].tag =' to='if (0) dst[i].tag ='"));
}

#[test]
fn wrong_reads_in_the_recording_are_not_blamed_on_a_kernel() {
    for (file, case) in [("chain", "3"), ("transfers", "generated"), ("transfers", "hidden")] {
        let lab = captured("full", file, case, "bad-read index=3");
        let report = names_the_recorded_reads(bisect(&lab).arg("--all"));
        let count = report["findings"].as_array().unwrap().len().max(1);
        assert_holds(&report["findings"], json!(vec![json!({"kernel": null}); count]));
    }
}

#[test]
fn one_wrong_snapshot_is_contradicted_by_the_apps_read() {
    let lab = Lab::new();
    let capture = |fault: &str| lab.capture(program("transfers")).arg("input_read_too").fault(fault).succeeds();
    let reads = capture("log").stderr.matches("clfault: read 1024").count();
    assert_eq!(reads, 6);
    for nth in 1..=reads {
        capture(&format!("bad-read nth={nth} index=3"));
        match nth {
            // It reads the output's fresh memory, so it changes no result.
            2 => bisect(&lab).reports(same()),
            _ => names_the_recorded_reads(bisect(&lab)),
        };
    }
}

#[test]
fn a_wrong_kernel_in_the_recording_is_still_named() {
    for case in ["whole", "generated", "hidden"] {
        let lab = captured("full", "transfers", case, "corrupt arg=1 index=3");
        bisect(&lab).reports(json!({"verdict": "differs", "kernel": "bump"}));
    }
}

#[test]
fn a_host_trace_that_contradicts_itself_names_the_read() {
    let lab = captured("host", "transfers", "generated", "bad-read nth=2 index=3");
    assert_eq!(names_the_recorded_reads(bisect(&lab))["call"], lab.calls_of("clEnqueueReadBuffer")[1]);
}

#[test]
fn wrong_copies_under_the_snapshots_are_not_blamed_on_a_kernel() {
    names_the_recorded_reads(bisect(&captured("full", "transfers", "hidden", "bad-copy index=3")));
}

#[test]
fn a_fault_in_every_copy_is_blamed_on_the_apps_copy() {
    for (file, case) in [("transfers", "copied"), ("host_memory", "hidden_from_host")] {
        let lab = captured("full", file, case, "");
        bisect(&lab).reports(same());
        let finding = json!({"verdict": "differs", "call": lab.calls_of("clEnqueueCopyBuffer")[0]});
        bisect(&lab).fault("bad-copy index=3").reports(finding);
    }
}

#[test]
fn wrong_copies_that_only_clreplay_makes_are_no_finding() {
    for (contents, file, case) in [
        ("full", "transfers", "hidden"),
        ("full", "portability", "finely_aligned_sub_buffer"),
        ("host", "portability", "finely_aligned_sub_buffer"),
    ] {
        let lab = captured(contents, file, case, "");
        let bisect = || bisect(&lab).fault("limit align=512; bad-copy index=3");
        bisect().reports(same());
        let kernel = if contents == "full" { json!("bump") } else { Value::Null };
        bisect().fault(WRONG_SUM).reports(json!({"verdict": "differs", "kernel": kernel}));
        bisect().fault("bad-rectangle index=3").reports(json!({"verdict": "incomplete"}));
    }
}
