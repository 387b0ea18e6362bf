//! Traces cross between x86-64 and Arm, and capture does not depend on the size of pages.
//!
//! `scripts/test-arm.sh` runs these tests too, so each direction is tested.

use clreplay_harness::{Lab, TRACE, json, program, repository};

const MISCOMPILE: &str = "miscompile from='+ 1' to='+ 2'";

/// The case `arithmetic` of tests/programs/processors.c, as PoCL ran it on this processor.
fn recorded_on(processor: &str) -> Lab {
    let lab = Lab::new();
    lab.write(TRACE, std::fs::read(repository().join(format!("tests/compatibility/{processor}.cltrace"))).unwrap());
    assert!(lab.info()["system"].as_str().unwrap().ends_with(processor));
    lab
}

#[test]
fn the_sign_of_a_nan_is_no_difference() {
    let first_result = |lab: &Lab| {
        let launch = lab.calls_of("arithmetic")[0];
        lab.clreplay(&format!("extract app.cltrace --call {launch} --arg out -o out.bin")).succeeds();
        u32::from_le_bytes(*lab.read("out.bin").first_chunk().unwrap())
    };
    for (processor, nan) in [("x86_64", 0xFFC0_0000), ("aarch64", 0x7FC0_0000)] {
        let lab = recorded_on(processor);
        assert_eq!(first_result(&lab), nan);
        lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "same"}));
        lab.bisect()
            .arg("--no-sandbox")
            .fault(MISCOMPILE)
            .reports(json!({"verdict": "differs", "kernel": "arithmetic"}));
    }
}

#[test]
fn an_exported_program_passes_whether_char_is_signed_or_not() {
    let lab = recorded_on("x86_64");
    lab.clreplay("export app.cltrace -o exported --no-sandbox").succeeds();
    for flag in ["-fsigned-char", "-funsigned-char"] {
        lab.bare("make").args("--always-make -C exported").arg(format!("CFLAGS=-Werror -Wextra {flag}")).succeeds();
        let run = || lab.bare("make").args("-s -C exported run");
        run().succeeds();
        assert_ne!(run().fault("miscompile from=', shift,' to=', (uchar)shift,'").run().code, 0);
    }
}

#[test]
fn a_source_that_starts_within_a_page_is_freed_only_if_it_is_unmapped() {
    for (case, findings) in [("keeps_source", json!([])), ("frees_source", json!([{"rule": "host-memory-reused"}]))] {
        let lab = Lab::new();
        lab.capture_with("--contents host", program("processors")).arg(case).succeeds();
        lab.clreplay("check app.cltrace --json").run().holds(json!({"findings": findings}));
    }
}
