//! Resources that are shared with Direct3D. They are captured on Windows under the `direct3d` layer, and replayed without it.

use clreplay_harness::{Lab, json, windows};

const MISCOMPILE: &str = "miscompile from='+ 1' to='+ 2'";

/// Capture must not change what the app prints, and must have each acquire once.
fn captured(case: &str, acquire: &str) -> Lab {
    let (lab, app) = (Lab::windows(), windows::program("direct3d"));
    let bare = lab.bare(&app).layer("direct3d").arg(case).succeeds();
    assert_eq!(lab.capture(&app).layer("direct3d").arg(case).succeeds().stdout, bare.stdout);
    lab.clreplay("info app.cltrace").reports(json!({"limitations": []}));
    assert_eq!(lab.calls_of(acquire).len(), 2);
    lab
}

#[track_caller]
fn assert_bisects(lab: &Lab) {
    let first_launch = lab.calls_of("clEnqueueNDRangeKernel")[0];
    lab.bisect().reports(json!({"verdict": "same"}));
    lab.bisect().fault(MISCOMPILE).reports(json!({"verdict": "differs", "call": first_launch}));
}

#[test]
fn buffers_and_textures_are_replayed_as_plain_ones() {
    assert_bisects(&captured("d3d11", "clEnqueueAcquireD3D11ObjectsKHR"));
}

#[test]
fn the_planes_of_an_nv12_surface_are_replayed_on_linux() {
    assert_bisects(&captured("dx9", "clEnqueueAcquireDX9MediaSurfacesKHR").linux());
}
