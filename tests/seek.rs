//! A late call of a long trace is reached through checkpoints, which never change an answer.

use clreplay_harness::{Lab, Run, absent, json, program};
use std::fs;
use std::path::PathBuf;

fn captured(first: i32) -> Lab {
    let lab = Lab::new();
    lab.capture(program("long")).arg(first.to_string()).succeeds();
    lab
}

fn cached(lab: &Lab, words: &str) -> Run {
    lab.clreplay(words).env("XDG_CACHE_HOME", lab.path("cache"))
}

fn files(folder: PathBuf) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn index_files(lab: &Lab) -> Vec<PathBuf> {
    files(lab.path("cache/clreplay/index"))
}

/// Requires the values that `long.c` has before and after these launches of `add`.
#[track_caller]
fn check_launches(lab: &Lab, calls: &[u64], first: usize, launches: &[usize]) {
    for &launch in launches {
        let before: usize = (first..first + launch).sum();
        for (words, value) in [("sums --before", before), ("sums", before + first + launch), ("term", first + launch)] {
            cached(lab, &format!("extract app.cltrace --call {} --slice 0 --json --arg {words}", calls[launch]))
                .succeeds()
                .holds(json!({"values": [value]}));
        }
    }
}

#[test]
fn values_are_right_in_any_order_and_nothing_is_written_beside_the_trace() {
    let lab = captured(100);
    let (calls, beside) = (lab.calls_of("add"), files(lab.path("")));
    check_launches(&lab, &calls, 100, &[0]);
    assert!(!lab.path("cache").exists(), "an early call needs no index");
    check_launches(&lab, &calls, 100, &[15, 5, 39, 20, 19, 10, 9, 30, 0]);
    assert_eq!(index_files(&lab).len(), 1);
    fs::remove_dir_all(lab.path("cache")).unwrap();
    assert_eq!(files(lab.path("")), beside);
}

#[test]
fn another_trace_under_the_same_name_gets_its_own_index() {
    let lab = captured(100);
    let calls = lab.calls_of("add");
    check_launches(&lab, &calls, 100, &[39]);
    lab.capture(program("long")).arg("200").succeeds();
    check_launches(&lab, &calls, 200, &[39]);
    assert_eq!(index_files(&lab).len(), 2);
}

#[test]
fn a_damaged_or_unwritable_index_changes_no_answer() {
    let lab = captured(100);
    let (calls, last) = (lab.calls_of("add"), lab.calls_of("bump")[0]);
    let trim = || {
        cached(&lab, &format!("trim app.cltrace --call {last} -o one.cltrace")).succeeds();
        lab.clreplay("dump --json one.cltrace").succeeds().stdout
    };
    let (trimmed, file) = (trim(), &index_files(&lab)[0]);
    let intact = fs::read(file).unwrap();
    for at in (0..intact.len()).rev().step_by(intact.len() / 4) {
        let mut flipped = intact.clone();
        flipped[at] ^= 0x10;
        for damaged in [&flipped[..], &intact[..at]] {
            fs::write(file, damaged).unwrap();
            assert_eq!(trim(), trimmed, "damage at byte {at}");
        }
    }
    fs::remove_dir_all(lab.path("cache")).unwrap();
    lab.write("cache", "a file, where the folder should be");
    check_launches(&lab, &calls, 100, &[39]);
    assert_eq!(trim(), trimmed);
}

#[test]
fn a_late_launch_is_trimmed_with_what_early_calls_left_unwritten() {
    let lab = captured(100);
    let last = lab.calls_of("bump")[0];
    for _first_then_second_use in 0..2 {
        cached(&lab, &format!("trim app.cltrace --call {last} -o one.cltrace")).succeeds();
        let trace = clreplay_format::Trace::open(&lab.path("one.cltrace")).unwrap();
        let facts = trace.calls(Default::default()).flat_map(|call| call.unwrap().facts);
        let unwritten = facts.flat_map(|(_, fact)| match fact {
            clreplay_format::Fact::Unwritten(masks) => masks.unconfirmed,
            _ => Vec::new(),
        });
        assert_eq!(unwritten.map(|range| (range.start, range.end)).collect::<Vec<_>>(), [(128, 256)]);
    }
    lab.clreplay("bisect one.cltrace").reports(json!({"verdict": "same"}));
    lab.clreplay("bisect one.cltrace")
        .fault("miscompile from='+ 1' to='+ 2'")
        .reports(json!({"verdict": "differs", "kernel": "bump"}));
}

#[test]
fn a_deferred_launch_has_the_writers_that_were_deferred_before_it() {
    let lab = Lab::new();
    lab.capture(program("deferred")).arg("reads_zeros").succeeds();
    let explain = lab.clreplay(&format!("explain app.cltrace --no-sandbox --call {}", lab.calls_of("bump")[0]));
    explain.arg("--json").fault("corrupt kernel=bump arg=1").run().holds(json!({"causes": []}));
}

#[test]
fn a_launch_that_ran_before_an_object_was_verified_is_no_suspect() {
    let lab = Lab::new();
    lab.capture(program("deferred")).arg("reads_large_buffer").succeeds();
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "same"}));
    let finding = json!({"verdict": "differs", "function": "clEnqueueReadBuffer", "suspects": absent()});
    lab.bisect().arg("--no-sandbox").fault("bad-read bytes=124").reports(finding);
}
