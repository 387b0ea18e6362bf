//! A wider image format replaces one that the device lacks, wherever a kernel cannot tell.
//!
//! Intel's runtime records. Of its orders PoCL has only R, A, RGBA, BGRA and ARGB, and rusticl R, RGBA and BGRA, with no
//! signed normalised type.

use clreplay_harness::Driver::{Intel, Rusticl};
use clreplay_harness::{Lab, Run, Value, json, program};

const RA_UNORM8: &str = "10B3 10D2";
const RG_UNORM8: &str = "10B2 10D2";
const R_SNORM8: &str = "10B0 10D0";

/// A, RG, RA, INTENSITY, LUMINANCE, ARGB, BGRA and R, with a type of each kind.
const MANY: &str = "10B1 10D2  10B2 10D3  10B2 10D7  10B3 10DB  10B3 10DD  10B8 10DE  10B9 10D2  10B9 10D1  10B7 10DA  \
                    10B6 10D7  10B0 10D0";

fn captured(options: &str, case: &str, formats: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with(options, program("image_formats")).arg(case).env("FORMATS", formats).on(Intel).succeeds();
    lab
}

fn widened_calls(report: &Value) -> Vec<u64> {
    let adapted = report["adapted"].as_array().unwrap().iter().filter(|note| note["code"] == "wider-image-format");
    adapted.map(|note| note["call"].as_u64().unwrap()).collect()
}

#[test]
fn kernels_find_only_what_the_recorded_format_holds() {
    for contents in ["--contents full", "--contents host"] {
        let lab = captured(contents, "kernels", MANY);
        let report = lab.bisect().on(Rusticl).reports(json!({"verdict": "same", "skipped": []}));
        assert_eq!(widened_calls(&report), lab.calls_of("clCreateImage"));
        lab.replay().on(Rusticl).reports(json!({"verdict": "same"}));
        let fault = "miscompile from='i % 5 != 4' to='i % 5 != 3'";
        lab.bisect().on(Rusticl).fault(fault).reports(json!({"verdict": "differs"}));
        lab.replay().on(Rusticl).fault(fault).reports(json!({"verdict": "differs"}));
    }
}

#[test]
fn a_fault_is_found_at_its_index_in_the_recorded_format() {
    // The layer changes the alpha of pixel 10 of CL_RGBA, which is the second channel of CL_RA.
    let lab = captured("", "kernels", RA_UNORM8);
    let call = lab.calls_of("paint_f")[0];
    let found = json!({"verdict": "differs", "call": call, "differences": [{"first_index": 21, "count": 1}]});
    lab.bisect().fault("corrupt kernel=paint_f arg=0 index=43").reports(found);
    lab.bisect().succeeds().prints("an image of CL_RGBA, CL_UNORM_INT8 replaces one of CL_RA, CL_UNORM_INT8");

    lab.clreplay("trim app.cltrace -o one.cltrace --call").arg(call.to_string()).succeeds();
    lab.clreplay("bisect one.cltrace").reports(json!({"verdict": "same"}));
    lab.clreplay("export app.cltrace -o c").succeeds();
    lab.bare("make").args("-C c").succeeds();
    lab.bare(lab.path("c/reproducer")).exits(2).prints("lacks the image's format (CL_RA, CL_UNORM_INT8)");

    let lab = captured("", "kernels", R_SNORM8);
    let found = json!({"verdict": "differs", "kernel": "paint_f", "differences": [{"first_index": 10, "count": 1}]});
    lab.bisect().on(Rusticl).fault("corrupt kernel=paint_f arg=0 index=10 add=0.1").reports(found);
}

#[test]
fn every_transfer_converts() {
    for contents in ["--contents full", "--contents host"] {
        let lab = captured(contents, "transfers", MANY);
        for run in [Lab::bisect, Lab::replay] {
            run(&lab).on(Rusticl).reports(json!({"verdict": "same"}));
            let fault = "corrupt kernel=sample_f arg=0 nth=2 index=3";
            run(&lab).on(Rusticl).fault(fault).reports(json!({"verdict": "differs"}));
        }
    }
    let lab = captured("", "refused_read", RA_UNORM8);
    let report = lab.bisect().reports(json!({"verdict": "error", "handled": true}));
    assert_eq!(report["call"], lab.calls_of("clEnqueueReadImage")[0]);
}

#[test]
fn an_image_of_a_buffer_still_shares_its_bytes() {
    for contents in ["--contents full", "--contents host"] {
        let lab = captured(contents, "views", "10B3 10D2  10B8 10DE  10B2 10D0");
        for run in [Lab::bisect, Lab::replay] {
            assert_eq!(widened_calls(&run(&lab).reports(json!({"verdict": "same"}))).len(), 6);
            run(&lab).fault("miscompile from=.wzyx to=.xyzw").reports(json!({"verdict": "differs"}));
        }
    }
}

/// The launches that are found, each by its number from 1, with its verdict and reason.
fn findings(run: Run) -> Vec<(u64, String)> {
    let report = run.args("--all --json").run().json();
    let text = |finding: &Value| format!("{} {} {}", finding["verdict"], finding["reason_code"], finding["reason"]);
    report["findings"].as_array().unwrap().iter().map(|it| (it["launch"].as_u64().unwrap(), text(it))).collect()
}

#[track_caller]
fn assert_unsupported(found: &[(u64, String)], expected: &[(u64, &str)], format: &str) {
    assert_eq!(found.len(), expected.len(), "{found:?}");
    for ((launch, text), (wanted, obstacle)) in found.iter().zip(expected) {
        let is_named = text.starts_with(r#""unsupported" "missing-image-format""#) && text.contains(format);
        assert!(launch == wanted && is_named && text.contains(obstacle), "{found:?}");
    }
}

#[test]
fn only_a_kernel_that_could_tell_is_unsupported() {
    let lab = Lab::new();
    let capture = lab.capture(program("image_formats")).arg("dependent").on(Intel).env("SAMPLERS", "1");
    capture.env("FORMATS", format!("{RG_UNORM8} {RA_UNORM8}")).succeeds();
    let (border, order) = ("border colour", "get_image_channel_order");
    let found = findings(lab.bisect());
    assert_unsupported(&found[..3], &[(1, border), (3, order), (6, border)], "CL_RG, CL_UNORM_INT8");
    assert_unsupported(&found[3..], &[(9, order)], "CL_RA, CL_UNORM_INT8");
    let planted = findings(lab.bisect().fault("corrupt arg=1"));
    assert_eq!(planted.iter().filter(|(_, text)| text.contains("differs")).count(), 8);

    let lab = captured("", "dependent", R_SNORM8);
    let found = findings(lab.bisect().on(Rusticl));
    assert_unsupported(&found, &[(4, "get_image_channel_data_type")], "CL_R, CL_SNORM_INT8");
}
