//! Resources that are shared with Direct3D. They are captured under the `direct3d` layer, and replayed without it.

use crate::interop::Captured;
use clreplay_harness::{Driver, Lab, json, program};

/// PoCL has no images of two channels, as which the second plane of NV12 is shared.
fn capture(case: &str) -> Captured {
    let has_nv12 = ["dx9", "d3d11_nv12"].contains(&case);
    Captured::under("direct3d", "direct3d", case, if has_nv12 { Driver::Intel } else { Driver::Pocl })
}

macro_rules! cases {
    ($($case:ident)*) => {$(
        #[test]
        fn $case() {
            let captured = capture(stringify!($case));
            captured.replays(0);
            captured.check(json!([]));
        }
    )*};
}

cases!(d3d10 d3d10_nv d3d11_nv dx9 dx9_intel d3d9_nv);

#[test]
fn resources_become_plain_objects_everywhere() {
    let captured = capture("d3d11");
    captured.replays(0);
    captured.check(json!([]));
    let elsewhere = captured.run("bisect full.cltrace").on(Driver::Rusticl).reports(json!({"verdict": "same"}));
    assert_eq!(elsewhere["adapted"][0]["code"], "plain-for-shared");
    let [found, context] =
        ["clGetDeviceIDsFromD3D11KHR", "clCreateContext"].map(|it| captured.calls("host.cltrace", it));
    assert_eq!(found[0]["args"]["d3d_device_source"], "CL_D3D11_DEVICE_KHR");
    assert_eq!(found[0]["args"]["devices"], json!(["device2"]));
    assert!(context[0]["args"]["properties"]["CL_CONTEXT_D3D11_DEVICE_KHR"].is_number(), "{}", context[0]);
    captured.trims(&format!("--call {}", captured.launches()[7]));
    captured.exports("host.cltrace");
}

#[test]
fn each_plane_of_an_nv12_texture_is_recorded_at_each_acquire() {
    let captured = capture("d3d11_nv12");
    captured.replays(0);
    captured.run("bisect full.cltrace").on(Driver::Pocl).reports(json!({"verdict": "same"}));
    let launches = captured.launches();
    for (frame, plane, size) in [(0, 0, 256), (0, 1, 128), (1, 0, 256), (1, 1, 128)] {
        let (launch, file) = (launches[3 * frame + plane], format!("{frame}-{plane}.bin"));
        captured.lab.clreplay(&format!("extract full.cltrace --call {launch} --arg 0 --before -o {file}")).succeeds();
        let drawn = Vec::from_iter((0..size).map(|at| ((7 * at + 13 * frame + plane) % 31) as u8));
        assert_eq!(captured.lab.read(file), drawn);
    }
    // The recorded device gets queries, and the layer ends a process that asks a plain image for its resource.
    captured.run("replay full.cltrace").layer("direct3d").reports(json!({"verdict": "same"}));
}

#[test]
fn the_direct3d_device_of_a_refused_context_reaches_no_driver() {
    let captured = capture("removed_device");
    let refused = &captured.calls("full.cltrace", "clCreateContext")[0];
    assert_eq!(refused["status"], "CL_INVALID_D3D11_DEVICE_KHR");
    let replayed = captured.run("replay full.cltrace").layer("direct3d").reports(json!({"verdict": "same"}));
    assert_eq!(replayed["skipped"][0]["code"], "failed-call-not-replayed");
    captured.exports("full.cltrace");
    captured.lab.bare("make").args("-s -C exported run").layer("direct3d").succeeds();
}

#[test]
fn a_window_that_starts_between_an_acquire_and_its_release_has_the_contents() {
    let lab = Lab::new();
    lab.capture_with("--start launch:6", program("direct3d")).layer("direct3d").arg("d3d11").succeeds();
    let bisect = || lab.bisect().arg("--no-sandbox");
    bisect().reports(json!({"verdict": "same"}));
    bisect().fault("miscompile from='.z) + 1' to='.y) + 1'").reports(json!({"verdict": "differs", "kernel": "volume"}));
}

#[test]
fn check_finds_a_resource_that_was_never_acquired() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("direct3d")).layer("direct3d").arg("not_acquired").succeeds();
    let finding = json!({"rule": "not-acquired", "call": lab.calls_of("bump")[0]});
    lab.clreplay("check app.cltrace --json").run().holds(json!({"findings": [finding]}));
}
