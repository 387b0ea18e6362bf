//! A real app, unmodified: FFmpeg's OpenCL filters.

use clreplay_harness::{Driver, Lab, json};

/// Four filters over ten generated frames of three planes. The blur takes two passes.
const ARGUMENTS: &str = "-nostdin -v error -init_hw_device opencl=cl:0.0 -filter_hw_device cl \
    -f lavfi -i testsrc2=s=320x240:r=10:d=1 \
    -vf format=yuv420p,hwupload,avgblur_opencl=2,unsharp_opencl,sobel_opencl,transpose_opencl,hwdownload,format=yuv420p \
    -f md5 -";

#[test]
fn a_filter_chain_is_captured_replayed_elsewhere_and_bisected() {
    let lab = Lab::new();
    let bare = lab.bare("ffmpeg").args(ARGUMENTS).succeeds();
    assert_eq!(lab.capture("ffmpeg").args(ARGUMENTS).succeeds().stdout, bare.prints("MD5=").stdout);
    assert_eq!((&lab.info()["launches"], &lab.info()["limitations"]), (&json!(150), &json!([])));

    for driver in [Driver::Pocl, Driver::Rusticl] {
        lab.replay().on(driver).arg("--no-sandbox").reports(json!({"verdict": "same"}));
    }
    lab.bisect().on(Driver::Rusticl).reports(json!({"verdict": "same"}));

    let finding = json!({"verdict": "differs", "kernel": "sobel_global", "call": lab.calls_of("sobel_global")[0]});
    lab.bisect()
        .arg("--no-sandbox")
        .fault("miscompile from='hypot(sum1, sum2)' to='hypot(sum1, sum1)'")
        .reports(finding);
}

#[test]
fn one_kernel_that_is_three_times_as_slow_is_named() {
    let lab = Lab::new();
    lab.capture("ffmpeg").args(&ARGUMENTS.replace("d=1", "d=0.3")).succeeds();
    let profile = || {
        let run = lab.clreplay("profile app.cltrace --device 0 --reference 1 --slower-than 1.5 --budget 4 --json");
        run.env("POCL_DEVICES", "pthread pthread")
    };
    let slow = profile().fault("slow kernel=unsharp_local times=3 device=0").exits(1);
    slow.holds(json!({"verdict": "slower", "slower": ["unsharp_local"]}));
    let sound = profile().succeeds().holds(json!({"verdict": "timed", "slower": []})).json();
    let launches = sound["kernels"].as_array().unwrap().iter().map(|kernel| kernel["launches"].as_u64());
    assert_eq!(Vec::from_iter(launches), [Some(9); 5]);
}
