//! Every level of a mipmapped image is recorded and verified. The `mipmaps` layer provides the extension.

use clreplay_harness::{Lab, Run, TRACE, json, program, repository};

/// The capture must print what the app prints bare.
fn captured(options: &str, case: &str) -> Lab {
    let (lab, app) = (Lab::new(), program("mipmaps"));
    let output = |run: Run| run.arg(case).layer("mipmaps").succeeds().stdout;
    assert_eq!(output(lab.capture_with(options, &app)), output(lab.bare(&app)));
    assert_eq!(lab.info()["limitations"], json!([]));
    lab
}

#[test]
fn transfers_name_a_level_in_each_type_of_image() {
    for contents in ["--contents full", "--contents host"] {
        let lab = captured(contents, "transfers");
        for run in [Lab::bisect, Lab::replay] {
            run(&lab).layer("mipmaps").reports(json!({"verdict": "same", "skipped": []}));
            run(&lab).layer("mipmaps").env("MIPMAP_FAULT", "1").reports(json!({"verdict": "differs"}));
            let report = run(&lab).reports(json!({"verdict": "unsupported", "reason_code": "missing-extension"}));
            assert!(report["reason"].as_str().unwrap().ends_with("cl_khr_mipmap_image"));
        }
        lab.clreplay("check").arg(TRACE).succeeds();

        lab.clreplay("export app.cltrace -o c").succeeds();
        lab.bare("make").args("-C c").arg("CFLAGS=-std=c99 -Wall -Wextra -Werror").succeeds();
        let reproducer = || lab.bare(lab.path("c/reproducer"));
        reproducer().layer("mipmaps").succeeds().prints("passed");
        reproducer().layer("mipmaps").env("MIPMAP_FAULT", "1").exits(1);
        reproducer().exits(2).prints("lacks cl_khr_mipmap_image");
        assert!(String::from_utf8_lossy(&lab.read("c/main.c")).contains("{1, 0, 0, 0}"));
    }
}

#[test]
fn each_copy_between_levels_is_found_and_stands_alone() {
    let lab = captured("", "transfers");
    let bisect = |trace| lab.clreplay("bisect --all").arg(trace).layer("mipmaps");
    let report = bisect(TRACE).env("MIPMAP_FAULT", "1").reports(json!({"verdict": "differs"}));
    let found: Vec<_> = report["findings"].as_array().unwrap().iter().map(|it| it["call"].as_u64().unwrap()).collect();
    assert_eq!(found, lab.calls_of("clEnqueueCopyImage"));
    // The 1D image has levels of 16, 8 and 4 pixels, and the copy begins at the second pixel of the last.
    assert_eq!(report["differences"][0]["first_index"], (16 + 8 + 1) * 4);

    let trim = |call: u64| lab.clreplay("trim app.cltrace -o one.cltrace --call").arg(call.to_string()).succeeds();
    trim(found[4]);
    bisect("one.cltrace").reports(json!({"verdict": "same"}));
    bisect("one.cltrace").env("MIPMAP_FAULT", "1").reports(json!({"verdict": "differs"}));
    trim(*lab.calls_of("clEnqueueReadImage").last().unwrap());
    bisect("one.cltrace").reports(json!({"verdict": "same", "skipped": []}));
}

#[test]
fn a_kernel_that_writes_a_smaller_level_is_verified() {
    let lab = captured("", "kernels");
    let (launches, first_level_bytes) = (lab.calls_of("brighten"), 16 * 8 * 4);
    let fault = "miscompile from='+ 1' to='+ 1 + (level == 1 && at.x == 3 && at.y == 0)'";
    let found = json!({"call": launches[1], "differences": [{"first_index": first_level_bytes + 3 * 4, "count": 4}]});
    lab.bisect().layer("mipmaps").reports(json!({"verdict": "same"}));
    lab.bisect().layer("mipmaps").fault(fault).reports(found);

    // The app fills level 2 of `src` with the bytes from 18 on.
    let extract = |words| lab.clreplay("extract app.cltrace --arg dst --call").arg(launches[2].to_string()).args(words);
    extract("--level 2 --slice 0-2").reports(json!({"shape": [2, 4, 4], "values": [19, 20, 21]}));
    extract("--slice 640-642").reports(json!({"shape": [672], "values": [19, 20, 21]}));
    extract("--level 3").exits(2).warns("level 3");

    let history = lab.clreplay("history app.cltrace --arg dst --index 640 --call").arg(launches[2].to_string());
    history.layer("mipmaps").succeeds().prints("-> 19").prints("mipmapped image cannot be found");

    // The wider format has levels too.
    let lacking = || lab.bisect().fault("limit type=0x10DA").layer("mipmaps");
    lacking().succeeds().prints("CL_RGBA, CL_UNSIGNED_INT32 replaces");

    let lab = captured("--contents host", "kernels");
    lab.bisect().layer("mipmaps").reports(json!({"verdict": "same"}));
    lab.bisect().layer("mipmaps").fault(fault).reports(json!({"verdict": "differs"}));
    lab.clreplay("trim app.cltrace -o one.cltrace --call").arg(launches[1].to_string()).layer("mipmaps").succeeds();
    lab.clreplay("bisect one.cltrace").layer("mipmaps").fault(fault).reports(json!({"verdict": "differs"}));
}

/// This fixture holds only the first level of each image.
#[test]
fn an_older_trace_stays_incomplete() {
    let lab = Lab::new();
    lab.write(TRACE, std::fs::read(repository().join("tests/compatibility/first-level.cltrace")).unwrap());
    lab.bisect().layer("mipmaps").reports(json!({"verdict": "incomplete"}));
    lab.replay().layer("mipmaps").reports(json!({"verdict": "incomplete"}));
}
