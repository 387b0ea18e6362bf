//! `--suppressions` hides what its file lists, and nothing else.

use clreplay_harness::{Lab, Run, Value, absent, json, program};

const WAVE: &str = "corrupt kernel=wave arg=1 index=7";
const TOTAL: &str = "corrupt kernel=total arg=1";
const CONTENTS: [&str; 2] = ["--contents full", "--contents host"];

fn chain(options: &str, launches: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with(options, program("chain")).arg(launches).succeeds();
    lab
}

/// Writes a file with one entry for each of these, whose keys are separated by commas.
fn write(lab: &Lab, entries: &[&str]) {
    let entries = entries.iter().map(|entry| format!("[[suppress]]\n{}\n", entry.replace(", ", "\n")));
    lab.write("known.toml", entries.collect::<String>());
}

fn run(lab: &Lab, words: &str) -> Run {
    lab.clreplay(words).args("app.cltrace --no-sandbox --suppressions known.toml")
}

#[track_caller]
fn assert_suppressed(run: Run) -> Value {
    let report = run.reports(json!({"verdict": "same"}));
    assert!(report["suppressed"][0]["call"].is_u64() && report["suppressed"][0]["reason"].is_string(), "{report}");
    assert!(report["suppressed"][0]["code"].as_str().is_some_and(|code| !code.is_empty()), "{report}");
    report
}

fn differs() -> Value {
    json!({"verdict": "differs"})
}

#[test]
fn each_selector_ignores_its_own_place_and_the_run_goes_on() {
    let lab = chain("", "1");
    let call = format!("call = {}", lab.calls_of("wave")[0]);
    for selector in ["kernel = 'w?v*'", "arg = 'dst'", "kernel = 'wave', arg = 1", &call] {
        write(&lab, &[&format!("{selector}, ignore = true")]);
        assert_suppressed(run(&lab, "bisect").fault(WAVE));
        run(&lab, "bisect").fault(WAVE).fault(TOTAL).reports(json!({"verdict": "differs", "kernel": "total"}));
    }
    for other in ["kernel = 'wav'", "kernel = 'wave', arg = 'src'", "function = 'clEnqueueReadBuffer'", "call = 0"] {
        write(&lab, &[&format!("{other}, ignore = true")]);
        run(&lab, "bisect").fault(WAVE).reports(json!({"verdict": "differs", "kernel": "wave", "suppressed": []}));
    }
}

#[test]
fn what_is_suppressed_is_counted_and_the_next_command_repeats_the_flag() {
    let lab = chain("", "6");
    write(&lab, &["kernel = 'wave', ignore = true"]);
    let shown = run(&lab, "bisect").fault(WAVE).succeeds();
    shown.prints("apart from what is suppressed").prints("6 findings suppressed").prints("`dst` of kernel `wave`");
    assert!(run(&lab, "bisect").reports(json!({"verdict": "same", "suppressed": []}))["compared_memory"] == true);
    let next = format!("--call {} --suppressions known.toml", lab.calls_of("total")[0]);
    run(&lab, "bisect").fault(TOTAL).exits(1).prints(&next);
}

#[test]
fn a_tolerance_holds_for_its_place_alone() {
    let off_by = |scale: &str| format!("{WAVE} scale={scale}");
    for (contents, command) in [(CONTENTS[0], "bisect"), (CONTENTS[0], "replay"), (CONTENTS[1], "bisect")] {
        let lab = chain(contents, "1");
        for bound in ["rtol = 0.02", "atol = 0.06", "ulp = 200_000"] {
            write(&lab, &[&format!("kernel = 'wave', arg = 'dst', {bound}")]);
            assert_suppressed(run(&lab, command).fault(&off_by("1.01")));
            run(&lab, command).fault(&off_by("1.1")).reports(differs());
        }
        write(&lab, &["kernel = 'total', rtol = 0.02"]);
        run(&lab, command).fault(&off_by("1.01")).reports(differs());
    }
}

#[test]
fn a_type_says_what_an_argument_really_holds() {
    let lab = Lab::new();
    let source = "kernel void k(global uint *out, global const uint *in, global int *count) {
        out[get_global_id(0)] = in[get_global_id(0)]; }";
    lab.capture(program("compute")).arg(source).succeeds();
    let bisect = |scale| run(&lab, "bisect").fault(&format!("corrupt kernel=k arg=0 index=3 scale={scale}"));
    write(&lab, &["arg = 'out', type = 'float', rtol = 1e-3"]);
    assert_suppressed(bisect(1.0005));
    bisect(1.5).reports(json!({"verdict": "differs", "differences": [{"type": "float", "first_index": 3}]}));
}

#[test]
fn an_entry_follows_a_launchs_output_through_a_copy_to_the_read() {
    for contents in CONTENTS {
        let lab = Lab::new();
        lab.capture_with(contents, program("transfers")).arg("copied").succeeds();
        lab.capture_with(&format!("{contents} -o b"), program("transfers"))
            .arg("copied")
            .fault("corrupt arg=1")
            .succeeds();
        let runs = || {
            let diff = lab.clreplay("diff app.cltrace b --suppressions known.toml");
            [run(&lab, "replay").fault("corrupt arg=1"), run(&lab, "bisect").fault("corrupt arg=1"), diff]
        };
        write(&lab, &["kernel = 'bump', arg = 'dst', ignore = true"]);
        runs().into_iter().for_each(|run| drop(assert_suppressed(run)));
        write(&lab, &["kernel = 'bump', arg = 'src', ignore = true"]);
        runs().into_iter().for_each(|run| drop(run.reports(differs())));
    }
}

#[test]
fn replay_gives_later_kernels_the_recorded_values_of_an_ignored_launch() {
    let lab = chain("", "4");
    let first = format!("call = {}, ignore = true", lab.calls_of("wave")[0]);
    write(&lab, &[&first]);
    assert_suppressed(run(&lab, "replay").fault(&format!("{WAVE} nth=1")));
    run(&lab, "replay").fault(&format!("{WAVE} nth=2")).reports(differs());
}

#[test]
fn damage_counts_against_the_launch_that_does_it() {
    let (lab, damage) = (chain("", "2"), "damage kernel=wave bytes=1000 index=9");
    write(&lab, &["kernel = 'wave', ignore = true"]);
    assert_suppressed(run(&lab, "bisect").fault(damage));
    for other in ["kernel = 'total', ignore = true", "kernel = 'wave', arg = 'dst', ignore = true"] {
        write(&lab, &[other]);
        run(&lab, "bisect").fault(damage).reports(json!({"verdict": "differs", "kernel": "wave"}));
    }
    write(&lab, &["kernel = 'wave', rtol = 1"]);
    run(&lab, "bisect").fault("corrupt kernel=wave arg=0 scale=1.01").reports(differs());
}

#[test]
fn an_ignored_kernel_may_fail_or_crash_at_every_launch() {
    let lab = chain("", "100");
    write(&lab, &["kernel = 'wave', ignore = true"]);
    for fault in ["launch-fail kernel=wave", "launch-crash kernel=wave"] {
        let report = assert_suppressed(run(&lab, "bisect").fault(fault));
        assert_eq!(report["suppressed"].as_array().unwrap().len(), 100);
        assert_suppressed(run(&lab, "replay").fault(fault));
        run(&lab, "bisect").fault(fault).fault(TOTAL).reports(json!({"verdict": "differs", "kernel": "total"}));
    }
    run(&lab, "bisect").fault("launch-crash kernel=total").reports(json!({"verdict": "crash"}));
}

#[test]
fn an_ignored_build_does_not_make_its_kernels_pass() {
    let lab = Lab::new();
    lab.capture(program("fallbacks")).arg("probe").succeeds();
    write(&lab, &["function = 'clBuildProgram', ignore = true"]);
    assert_suppressed(run(&lab, "bisect"));
    run(&lab, "bisect").fault("corrupt arg=1").reports(json!({"verdict": "differs", "findings": absent()}));
    run(&lab, "bisect").fault("build-fail source=bump").reports(json!({"verdict": "incomplete"}));
    let report = run(&lab, "report -o bug.md --json").seeing(&[]).succeeds();
    report.holds(json!({"finding": null, "suppressed": [{"call": lab.calls_of("clBuildProgram")[1]}]}));
}

#[test]
fn diff_ignores_calls_and_applies_tolerances() {
    let lab = chain("", "1");
    let diff = |other| lab.clreplay("diff app.cltrace --suppressions known.toml").arg(other);
    for (name, scale) in [("near", 1.01), ("far", 1.1)] {
        let capture = lab.capture_with(&format!("-o {name}"), program("chain"));
        capture.arg("1").fault(&format!("{WAVE} scale={scale}")).succeeds();
    }
    write(&lab, &["kernel = 'wave', rtol = 0.02"]);
    assert_suppressed(diff("near"));
    diff("far").exits(1).prints("--suppressions known.toml");

    lab.capture_with("-o longer", program("chain")).arg("3").succeeds();
    diff("longer").reports(json!({"verdict": "differs", "aspect": "calls"}));
    write(&lab, &["kernel = 'wave', ignore = true"]);
    assert_suppressed(diff("longer"));
}

#[test]
fn explain_reduce_and_report_look_past_what_is_suppressed() {
    let lab = chain("", "2");
    // The number of a call that is early enough to be the launch's in a trimmed trace must not hide it there.
    let early: Vec<_> = (0..lab.calls_of("wave")[0]).map(|call| format!("call = {call}, ignore = true")).collect();
    write(&lab, &early.iter().map(String::as_str).chain(["kernel = 'wave', ignore = true"]).collect::<Vec<_>>());
    for command in ["explain --oclgrind-time 0", "reduce -o small.cltrace", "report -o bug.md"] {
        let found = run(&lab, command).arg("--json").fault(WAVE).fault(TOTAL).succeeds();
        found.holds(json!({"finding": {"kernel": "total"}}));
    }
    lab.clreplay("info --json small.cltrace").succeeds().holds(json!({"launches": 1}));
    let page = String::from_utf8(lab.read("bug.md")).unwrap();
    assert!(page.contains("Suppressed: ") && page.contains("--suppressions known.toml"), "{page}");

    let explain = || run(&lab, "explain --oclgrind-time 0").fault(&format!("{WAVE} vary"));
    for entry in ["kernel = 'wave', ignore = true", "arg = 'dst', ignore = true"] {
        write(&lab, &[entry]);
        explain().succeeds().prints("suppressed");
    }
    write(&lab, &["arg = 'src', ignore = true"]);
    explain().exits(1).prints("race");
}

#[test]
fn an_entry_that_matches_nothing_in_any_trace_gets_a_warning() {
    let lab = chain("", "1");
    lab.capture_with("-o other", program("transfers")).arg("copied").succeeds();
    let entries = ["kernel = 'total', ulp = 1", "kernel = 'bump', ulp = 1", "arg = 'sum', ulp = 1", "arg = 2, ulp = 1"];
    write(&lab, &entries);
    let warned = |run: Run| {
        let stderr = run.run().stderr;
        [1, 4, 7, 10]
            .map(|line| stderr.matches(&format!("known.toml, line {line}: this entry matches nothing")).count())
    };
    // This run stops before it reaches `total`.
    assert_eq!(warned(run(&lab, "bisect").fault(WAVE)), [0, 1, 0, 1]);
    assert_eq!(warned(run(&lab, "replay --jobs 2 other")), [0, 0, 0, 1]);
    assert_eq!(warned(lab.clreplay("diff app.cltrace other --suppressions known.toml")), [0, 0, 0, 1]);
}

#[test]
fn a_bad_file_gets_its_line_and_the_cause() {
    let lab = Lab::new();
    run(&lab, "bisect").exits(2).warns("known.toml").warns("cannot read the file");
    lab.write("known.toml", "\u{FEFF}[[suppress]]\r\nkernel = 'k'\r\n\"\\u001b[2J\" = 1\r\n");
    for command in ["replay", "bisect", "explain", "reduce -o small", "report -o bug.md"] {
        let refused = run(&lab, command).exits(2);
        assert!(!refused.warns("known.toml").warns("line 3: unknown key `\\u{1b}[2J`").stderr.contains('\u{1b}'));
    }
    lab.write("known.toml", "\u{FEFF}[[suppress]]".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    lab.clreplay("diff a b --suppressions known.toml").exits(2).warns("UTF-16");
}
