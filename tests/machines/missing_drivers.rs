//! A driver that gives no device is named, with the reason, and so is a device that stands in for the recorded one.

use crate::fake_install::{POCL, RUSTICL, clreplay, clreplay_with_mounts, library, register, text_macro};
use clreplay_harness::{Driver, Lab, Value, assert_holds, json, sample};
use std::os::unix::fs::symlink;

const POCL_PLATFORM: &str = "Portable Computing Language";

/// Each problem as the name of its `.icd` file, then its code.
fn summary(problems: &Value) -> Vec<String> {
    let line = |problem: &Value| {
        let file = problem["subject"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{} {}", file.trim_end_matches(".icd"), problem["code"].as_str().unwrap())
    };
    problems.as_array().unwrap().iter().map(line).collect()
}

/// Registers broken drivers, and gives what [`summary`] must be for them.
fn register_broken(lab: &Lab) -> [&'static str; 13] {
    register(lab, "a-missing", "libabsent.so.1");
    lab.write("vendors/b-empty.icd", "\n");
    symlink("nowhere", lab.path("vendors/c-dangling.icd")).unwrap();
    lab.write("vendors/d-utf16.icd", b"\xFF\xFEl\0i\0b\0");
    register(lab, "e-text", lab.write("drivers/libtext.so", "not a library"));
    let no_icd = library(lab, "drivers/libplain.so", &[]);
    register(lab, "f-plain", &no_icd);
    let mut narrow = std::fs::read(no_icd).unwrap();
    // The class in the ELF header.
    narrow[4] = 1;
    register(lab, "g-32", lab.write("drivers/lib32.so", narrow));
    library(lab, "gone/libgone.so.3", &["-DWORKS=gone"]);
    register(lab, "h-needs", library(lab, "drivers/libneeds.so", &["-DICD", "-DNEEDS=gone", "gone/libgone.so.3"]));
    register(
        lab,
        "i-symbol",
        library(lab, "drivers/libsymbol.so", &["-DICD", "-DNEEDS=absent_function", "-Wl,-z,now"]),
    );
    register(lab, "j-lazy", library(lab, "drivers/liblazy.so", &["-DICD", "-DNEEDS=absent_later", "-Wl,-z,lazy"]));
    register(lab, "k-crash", library(lab, "drivers/libcrash.so", &["-DICD", "-DCRASHES"]));
    register(lab, "l-none", library(lab, "drivers/libnone.so", &["-DICD", &text_macro("READS", "absent")]));
    register(lab, "m-rusticl", RUSTICL);
    [
        "a-missing library-missing",
        "b-empty icd-empty",
        "c-dangling icd-unreadable",
        "d-utf16 icd-not-text",
        "e-text library-invalid",
        "f-plain not-an-icd",
        "g-32 library-32-bit",
        "h-needs dependency-missing",
        "i-symbol library-not-loaded",
        "j-lazy driver-start-failed",
        "k-crash driver-start-failed",
        "l-none no-platform",
        "m-rusticl rusticl-not-enabled",
    ]
}

#[test]
fn each_driver_without_a_device_is_named_with_its_reason() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    register(&lab, "pocl", POCL);
    let expected = register_broken(&lab);
    let run = |words| clreplay(&lab, words).env("RUSTICL_ENABLE", "").succeeds();

    let listed = run("devices --json");
    listed.holds(json!([{"index": 0, "platform": POCL_PLATFORM}]));
    for line in expected {
        listed.warns(&format!("{}.icd: ", line.split(' ').next().unwrap()));
    }
    for evidence in
        ["libabsent.so.1", "needs libgone.so.3", "absent_function", "absent_later", "signal 11", "cannot go on"]
    {
        listed.warns(evidence);
    }
    assert!(!listed.stderr.contains("sandbox"), "{listed}");
    let all = run("devices --json --all").json();
    assert_eq!(summary(&all.as_array().unwrap()[1..].iter().map(|it| it["problem"].clone()).collect()), expected);

    // The recorded device is there, so drivers that merely lack hardware are left to the JSON.
    let bisected = run("bisect app.cltrace --json");
    assert_eq!(summary(&bisected.json()["unusable_drivers"]), expected);
    assert!(!bisected.warns("k-crash.icd").stderr.contains("rusticl"), "{bisected}");
    let checked = clreplay(&lab, "doctor --json").env("RUSTICL_ENABLE", "").exits(1).json();
    assert_eq!(summary(&checked["problems"]), expected);
}

#[test]
fn a_driver_that_is_switched_off_is_told_only_when_a_device_is_missing() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).on(Driver::Rusticl).succeeds();
    let run = |words| lab.clreplay(words).seeing(&[Driver::Pocl, Driver::Rusticl]).env("RUSTICL_ENABLE", "");
    let named = run("bisect app.cltrace --device pocl --json").succeeds();
    assert_eq!(named.holds(json!({"stand_in": null})).stderr, "");
    run("bisect app.cltrace --device rusticl").exits(2).warns("RUSTICL_ENABLE");

    let stand_in = json!({"code": "recorded-device-absent", "recorded": {"platform": "rusticl"}, "device": {"platform": POCL_PLATFORM}});
    for words in [
        "replay app.cltrace app.cltrace",
        "explain app.cltrace --oclgrind-time 0 --budget 0",
        "export app.cltrace -o c",
    ] {
        let outcome = run(words).arg("--json").run();
        assert_eq!(outcome.warns("RUSTICL_ENABLE").stderr.matches("stands in").count(), 1, "{outcome}");
        let expected = json!({"stand_in": stand_in, "unusable_drivers": [{"code": "rusticl-not-enabled"}]});
        assert_holds(outcome.json_lines().last().unwrap(), expected);
    }
}

#[test]
fn another_version_of_the_driver_is_a_stand_in_too() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).layer("cpu_name").env("DRIVER_VERSION", "0.9-old").succeeds();
    let stand_in = json!({"code": "recorded-driver-absent", "recorded": {"driver": "0.9-old"}});
    lab.bisect().arg("--json").succeeds().holds(json!({"stand_in": stand_in})).warns("0.9-old, is not available");
}

#[test]
fn the_sandbox_never_decides_which_device_runs_a_trace() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    let licence = text_macro("READS", lab.write("elsewhere/licence", ""));
    register(&lab, "licensed", library(&lab, "driver/lib/libdriver.so", &["-DICD", &licence]));
    register(&lab, "rusticl", RUSTICL);
    for words in
        ["bisect app.cltrace", "replay app.cltrace --device pocl", "bisect app.cltrace --device 0 --reference pocl"]
    {
        let refused = clreplay(&lab, words).arg("--json").exits(2);
        refused.holds(json!({"verdict": null, "stand_in": null, "unusable_drivers": [{"code": "driver-shut-out"}]}));
        refused.warns("licensed.icd: clreplay's sandbox keeps it").warns("--no-sandbox");
    }
    // Each way out that the messages give works.
    let on = |platform| json!({"verdict": "same", "device": {"platform": platform}});
    clreplay(&lab, "bisect app.cltrace --device rusticl").reports(on("rusticl"));
    clreplay(&lab, "bisect app.cltrace --no-sandbox").reports(on(POCL_PLATFORM));
    clreplay(&lab, "bisect app.cltrace").env("LD_LIBRARY_PATH", lab.path("elsewhere")).reports(on(POCL_PLATFORM));
}

#[test]
fn a_driver_that_gives_another_device_in_the_sandbox_is_noticed() {
    let lab = Lab::new();
    let file = lab.write("elsewhere/firmware", "");
    let named =
        |run: clreplay_harness::Run| run.layer("cpu_name").env("DEVICE_NAME", "GPU").env("ONLY_IF_READABLE", &file);
    named(lab.capture(sample("saxpy"))).succeeds();
    named(lab.bisect()).exits(2).warns("sandbox keeps it from offering GPU");
}

#[test]
fn a_gpu_driver_is_told_which_device_file_it_lacks() {
    let lab = Lab::new();
    register(&lab, "amd", library(&lab, "rocm/libamdocl64.so", &["-DICD", &text_macro("READS", "absent")]));
    clreplay_with_mounts(&lab, "--dev /dev", "devices").exits(2).warns("there is no /dev/kfd");
    lab.write("closed", "");
    let closed = "--dev /dev --ro-bind closed /dev/dri/renderD128";
    clreplay_with_mounts(&lab, closed, "devices").exits(2).warns("may not open /dev/dri/renderD128").warns("`render`");
}

#[test]
fn an_icd_file_from_windows_works_here_but_not_for_apps() {
    let lab = Lab::new();
    for (text, what) in [(format!("{POCL}\r\n"), "CRLF"), (format!("\u{feff}{POCL}\n"), "BOM")] {
        lab.write("vendors/pocl.icd", text);
        clreplay(&lab, "devices").succeeds().prints(POCL_PLATFORM).warns(what);
        let app = lab.bare(sample("saxpy")).env("OCL_ICD_VENDORS", lab.path("vendors")).run();
        assert_ne!(app.code, 0, "{app}");
    }
}

#[test]
fn listed_libraries_come_after_the_vendors_folder() {
    let lab = Lab::new();
    let listed =
        lab.clreplay("devices --json").env("OCL_ICD_FILENAMES", format!("{RUSTICL}::{POCL}:libabsent.so")).succeeds();
    listed.holds(json!([{"index": 0, "platform": POCL_PLATFORM}, {"index": 1, "platform": "rusticl"}]));
    listed.warns("libabsent.so in OCL_ICD_FILENAMES");
    let without_folder = lab.clreplay("devices").env("OCL_ICD_VENDORS", "absent").env("OCL_ICD_FILENAMES", POCL);
    without_folder.succeeds().prints(POCL_PLATFORM).warns("absent: this folder");
}
