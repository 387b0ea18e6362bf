//! Which version or commit of a driver broke a trace, from `matrix` and from `git bisect run`.

use crate::fake_install::{text_macro, versioned};
use clreplay_harness::{Lab, executable, json, repository, sample};

#[test]
fn versions_are_one_vote_and_are_put_in_order() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    for (version, is_faulty) in [("10.1", true), ("9.2", false), ("11.0", false), ("9.10", true)] {
        versioned(&lab, &format!("v{version}/libdriver.so"), version, is_faulty, &[&text_macro("PLATFORM", "Acme")]);
    }
    let all = || lab.clreplay("matrix app.cltrace --driver v10.1 --driver v9.2 --driver v11.0 --driver v9.10");
    let versions = json!([{"platform": "Acme", "devices": [1, 3, 0, 2], "last_good": 1, "first_bad": 3, "fixed": 2}]);
    all().arg("--json").exits(1).holds(json!({"outliers": [0, 3], "disagreements": [{"versions": versions}]}));
    all().exits(1).prints("B, 9.2: good, the last good one\n    D, 9.10: bad, the first bad one\n    A, 10.1: bad\n");

    // Two versions that agree do not outvote the recording.
    let bad = lab.clreplay("matrix app.cltrace --driver v10.1 --driver v9.10 --json").exits(1);
    let groups = json!([{"recording": true, "devices": []}, {"devices": [0, 1], "votes": 1}]);
    let versions = json!([{"first_bad": null}]);
    bad.holds(json!({"outliers": [], "disagreements": [{"groups": groups, "majority": null, "versions": versions}]}));
    lab.clreplay("matrix app.cltrace --driver v9.2 --driver v11.0").succeeds().prints("same: 2 devices agree");
}

#[test]
fn the_documented_git_bisect_finds_the_bad_commit_past_those_that_cannot_tell() {
    let lab = Lab::new();
    lab.capture_with("-o bug.cltrace", sample("saxpy")).succeeds();
    versioned(&lab, "good.so", "1.0", false, &[]);
    versioned(&lab, "bad.so", "1.0", true, &[]);
    versioned(&lab, "crashing.so", "1.0", false, &["-DCRASHES"]);
    let git =
        |words: &str| lab.bare("git").args("-C driver -c user.name=test -c user.email=test@example.org").args(words);
    lab.write("driver/README", "");
    git("init --quiet").succeeds();
    // Git tries the middle first.
    for (number, library) in
        ["good", "good", "crashing", "unbuildable", "crashing", "good", "bad", "bad"].iter().enumerate()
    {
        lab.write("driver/build/Makefile", format!("# {number}\nall:\n\tcp ../../{library}.so libdriver.so\n"));
        git("add build/Makefile").succeeds();
        git(&format!("commit --quiet --no-gpg-sign -m {number}-{library}")).succeeds();
    }
    git("bisect start HEAD HEAD~7").succeeds();

    let manual = std::fs::read_to_string(repository().join("docs/driver-builds.md")).unwrap();
    let line = manual.lines().find(|line| line.starts_with("git bisect run")).unwrap();
    let path = format!("{}:{}", executable().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let run = lab.bare("sh").arg("-c").arg(format!("cd driver && {line}")).env("PATH", path).succeeds();
    run.warns("gives no device").prints("is the first").prints("\n    6-bad\n");
    git("bisect log").succeeds().prints("git bisect skip");
}
