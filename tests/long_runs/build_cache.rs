//! Confined workers get the builds of earlier commands on the same trace, which never change a result.

use clreplay_harness::Driver::Rusticl;
use clreplay_harness::{Lab, Outcome, Run, json, layer, sample};
use std::fs;
use std::path::PathBuf;

const WRONG_SIGN: &str = "miscompile from='+ y' to='- y'";

fn captured() -> Lab {
    let lab = Lab::new();
    lab.capture_with("--contents host", sample("saxpy")).succeeds();
    fs::create_dir(lab.path("orders")).unwrap();
    lab
}

/// A command with the cache turned on, whose workers tell what they find in it.
fn cached(lab: &Lab, words: &str) -> Run {
    let run = lab.clreplay(words).env("CLREPLAY_NO_BUILD_CACHE", "").env("XDG_CACHE_HOME", lab.path("the cache"));
    // The library path lets a confined worker read its orders.
    run.layer("cache_files").env("CACHE_FILES_ORDERS", lab.path("orders")).env("LD_LIBRARY_PATH", lab.path("orders"))
}

fn replay(lab: &Lab) -> Run {
    cached(lab, "replay app.cltrace")
}

/// How many built kernels were in the cache as each program was created.
fn kernels_found(outcome: Outcome) -> Vec<u32> {
    let count = |line: &str| line.strip_prefix("cache_files: ")?.split_once(" kernels")?.0.parse().ok();
    outcome.stderr.lines().filter_map(count).collect()
}

fn store(lab: &Lab) -> PathBuf {
    lab.path("the cache/clreplay/builds")
}

fn entries(lab: &Lab) -> Vec<PathBuf> {
    fs::read_dir(store(lab)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Rewrites the source of `app.cltrace` into the folder `sources`.
fn edit(lab: &Lab, from: &str, to: &str) {
    lab.clreplay("extract app.cltrace --sources sources").succeeds();
    let script = format!("find sources -name '*.cl' -exec sed -i 's/{from}/{to}/' {{}} +");
    lab.bare("sh").arg("-c").arg(script).succeeds();
}

#[test]
fn builds_serve_the_same_bytes_under_the_same_conditions_only() {
    let lab = captured();
    assert_eq!(kernels_found(replay(&lab).succeeds()), [0]);
    lab.write("moved.cltrace", lab.read("app.cltrace"));
    assert_eq!(kernels_found(cached(&lab, "bisect moved.cltrace").env("SSH_TTY", "other").succeeds()), [1]);
    assert_eq!(kernels_found(replay(&lab).env("POCL_WORK_GROUP_METHOD", "loops").succeeds()), [0]);
    assert_eq!(kernels_found(replay(&lab).env("CLREPLAY_NO_BUILD_CACHE", "1").succeeds()), [0]);
    assert_eq!(entries(&lab).len(), 2);

    // The same program, in another trace.
    lab.capture_with("--contents host", sample("saxpy")).succeeds();
    assert_eq!(kernels_found(replay(&lab).succeeds()), [0]);
}

#[test]
fn a_library_that_is_replaced_gets_no_earlier_builds() {
    let lab = captured();
    let library = lab.path("driver/libname.so");
    let install = || lab.write(&library, fs::read(layer("cpu_name")).unwrap());
    let run = || {
        let mut command = replay(&lab).into_command();
        command.env("OPENCL_LAYERS", std::env::join_paths([&library, &layer("cache_files")]).unwrap());
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    install();
    assert!(run().contains("0 kernels") && run().contains("1 kernels"));
    install();
    assert!(run().contains("0 kernels"));
}

#[test]
fn a_planted_fault_shows_at_once_and_does_not_stay() {
    let lab = captured();
    replay(&lab).reports(json!({"verdict": "same"}));
    replay(&lab).fault(WRONG_SIGN).reports(json!({"verdict": "differs"}));
    assert_eq!(kernels_found(replay(&lab).succeeds()), [1]);
    // A finding that fresh builds have given needs no second run.
    let found = kernels_found(replay(&lab).fault(WRONG_SIGN).exits(1));
    assert!(!found.is_empty() && !found.contains(&0), "{found:?}");
}

#[test]
fn damaged_builds_never_give_a_result() {
    let lab = captured();
    let order = lab.write("orders/order", "damage");
    replay(&lab).succeeds();
    fs::remove_file(order).unwrap();
    assert_eq!(kernels_found(replay(&lab).succeeds()), [1, 0]);
    assert_eq!(kernels_found(replay(&lab).succeeds()), [1]);

    let [entry] = &entries(&lab)[..] else { panic!("one trace has one entry") };
    let bytes = fs::read(entry).unwrap();
    fs::write(entry, &bytes[..bytes.len() - 1]).unwrap();
    assert_eq!(kernels_found(replay(&lab).succeeds()), [0]);
}

#[test]
fn a_worker_leaves_only_regular_files_and_cannot_reach_the_cache() {
    let lab = captured();
    lab.write("private/notes", "harmless");
    lab.write("orders/order", format!("litter {}", lab.path("private").display()));
    replay(&lab).succeeds();
    lab.write("orders/order", format!("write {}", store(&lab).display()));
    replay(&lab).succeeds().warns("1 kernels, 1 others").warns("write refused");
    assert_eq!((entries(&lab).len(), lab.read("private/notes")), (1, b"harmless".into()));
    replay(&lab).arg("--no-sandbox").succeeds().warns("write worked");
}

#[test]
fn edits_start_from_the_traces_builds_and_never_change_them() {
    let lab = captured();
    replay(&lab).succeeds();
    let [unedited] = &entries(&lab)[..] else { panic!("one trace has one entry") };
    let before = fs::read(unedited).unwrap();
    edit(&lab, "size_t i", "uint i");
    // The program is created from its recorded source, and again from the edited one.
    assert_eq!(kernels_found(replay(&lab).args("--sources sources").succeeds()), [1, 1]);
    assert_eq!(kernels_found(replay(&lab).args("--sources sources").succeeds()), [2, 2]);
    assert!(fs::read(unedited).unwrap() == before);
}

#[test]
fn traces_made_on_the_way_get_no_entries() {
    let lab = captured();
    let both_devices = "bisect app.cltrace --device 0 --reference 0";
    assert_eq!(kernels_found(cached(&lab, both_devices).succeeds()), [0, 0]);
    assert_eq!(kernels_found(cached(&lab, both_devices).succeeds()), [1, 1]);
    let before = fs::read(&entries(&lab)[0]).unwrap();
    assert_eq!(kernels_found(cached(&lab, "explain app.cltrace --oclgrind-time 0").succeeds())[..2], [1, 1]);
    assert!(entries(&lab).len() == 1 && fs::read(&entries(&lab)[0]).unwrap() == before);
}

#[test]
fn commands_can_run_at_once_or_without_a_usable_folder() {
    let lab = captured();
    cached(&lab, "replay --jobs 2 app.cltrace app.cltrace").succeeds();
    assert_eq!(entries(&lab).len(), 1);
    assert_eq!(kernels_found(replay(&lab).succeeds()), [1]);
    let not_a_folder = lab.write("file", "");
    assert_eq!(kernels_found(replay(&lab).env("XDG_CACHE_HOME", not_a_folder).succeeds()), [0]);
}

#[test]
fn rusticl_keeps_its_builds_too() {
    let lab = captured();
    let run = || replay(&lab).on(Rusticl);
    run().reports(json!({"verdict": "same"}));
    assert_eq!(entries(&lab).len(), 1);
    run().reports(json!({"verdict": "same"}));
    run().fault(WRONG_SIGN).reports(json!({"verdict": "differs"}));
}

#[test]
fn compilers_do_not_count_their_diagnostics_aloud() {
    let lab = captured();
    let shown = |outcome: Outcome| outcome.stdout + &outcome.stderr;
    let with_warning = "miscompile from='size_t i' to='1 == 2; size_t i'";
    let bare = lab.bare(sample("saxpy")).fault(with_warning).env("POCL_CACHE_DIR", lab.path("pocl"));
    bare.succeeds().warns("1 warning generated.");
    assert!(!shown(lab.replay().fault(with_warning).succeeds()).contains("generated"));

    let crashed = shown(lab.replay().fault(with_warning).fault("log").fault("launch-crash kernel=saxpy").exits(1));
    assert!(crashed.contains("clfault: build") && !crashed.contains("generated"), "{crashed}");
    let failed = shown(lab.replay().fault("miscompile from='size_t i' to='no_such_type i'").exits(1));
    assert!(failed.contains("no_such_type") && !failed.contains("generated"), "{failed}");
}
