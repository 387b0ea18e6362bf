//! `replay` and `bisect` in Windows' workers.

use clreplay_harness::{Lab, Run, TRACE, json, program, repository, sample, windows};

/// A lab whose trace is the released one of three kernels, which was recorded on Linux.
pub fn with_chain() -> Lab {
    let lab = Lab::windows();
    lab.write(TRACE, lab.read(repository().join("tests/compatibility/chain.cltrace")));
    lab
}

#[test]
fn linux_traces_of_the_samples_bisect() {
    let lab = Lab::windows();
    for name in ["prefix_sum", "hidden_value", "saxpy"] {
        lab.linux().capture(sample(name)).run();
        lab.bisect().reports(json!({"verdict": "same"}));
    }
    lab.replay().reports(json!({"verdict": "same"}));
    lab.bisect().fault("corrupt kernel=saxpy arg=2").reports(json!({"verdict": "differs", "kernel": "saxpy"}));
    lab.linux().capture(sample("build_error")).run();
    lab.bisect().reports(json!({"verdict": "error", "function": "clBuildProgram", "seen_in": "both"}));
}

#[test]
fn what_a_linux_kernel_printed_is_compared() {
    let lab = Lab::windows();
    lab.linux().capture(sample("printing")).run();
    assert!(!lab.bisect().succeeds().prints("printed:").stdout.contains('\r'));
    lab.bisect().fault(r#"miscompile from='printf("' to='printf("x'"#).reports(json!({"verdict": "differs"}));
}

#[test]
fn a_linux_trace_of_ffmpeg_bisects() {
    let lab = Lab::windows();
    let filters = "format=yuv420p,hwupload,avgblur_opencl=2,unsharp_opencl,sobel_opencl,hwdownload,format=yuv420p";
    let input =
        "-nostdin -v error -init_hw_device opencl=cl:0.0 -filter_hw_device cl -f lavfi -i testsrc2=s=160x120:r=2:d=1";
    lab.linux().capture("ffmpeg").args(input).arg("-vf").arg(filters).args("-f md5 -").succeeds();
    lab.bisect().reports(json!({"verdict": "same"}));
    let fault = "miscompile from='hypot(sum1, sum2)' to='hypot(sum1, sum1)'";
    lab.bisect().fault(fault).reports(json!({"verdict": "differs", "kernel": "sobel_global"}));
}

/// A worker does the loader's work, which includes refusing null handles.
#[test]
fn a_linux_apps_failed_calls_fail_alike() {
    let lab = Lab::windows();
    lab.linux().capture(program("null_handles")).succeeds();
    let outcome = lab.bisect().args("--all --json").run().json();
    assert_eq!(outcome["verdict"], "error", "{outcome:#}");
    let findings = outcome["findings"].as_array().unwrap();
    assert!(findings.len() >= 4 && findings.iter().all(|it| it["seen_in"] == "both"), "{outcome:#}");
}

#[test]
fn a_crash_has_its_exceptions_code_and_name() {
    let lab = with_chain();
    let crash = json!({
        "verdict": "crash", "kernel": "wave", "signal": windows::ACCESS_VIOLATION,
        "exception": "0xC0000005", "exception_name": "EXCEPTION_ACCESS_VIOLATION",
    });
    lab.bisect().fault("launch-crash kernel=wave").reports(crash);
    lab.bisect().fault("build-crash").exits(1).prints("exception 0xC0000005 (EXCEPTION_ACCESS_VIOLATION)");
    lab.bisect().fault("build-exit status=70000").exits(1).prints("70000");
}

#[test]
fn a_hang_times_out() {
    let lab = with_chain();
    lab.bisect()
        .args("--timeout 5")
        .fault("build-hang")
        .reports(json!({"verdict": "hang", "function": "clBuildProgram"}));
}

#[test]
fn a_worker_is_confined() {
    let lab = with_chain();
    let replay = || lab.replay().layer("confinement").env("FORBIDDEN_FILE", windows::path(lab.path("written")));
    let confined = replay().succeeds();
    // Wine has no integrity levels, so only Windows itself refuses the write.
    let writes = if confined.stderr.contains("wine=1") { "wrote=1" } else { "wrote=0" };
    confined.warns("administrator=0 privileges=0 job=1 dialogs=0").warns(writes);
    replay().arg("--no-sandbox").succeeds().warns("privileges=1 job=1 dialogs=0 wrote=1");
}

/// Runs the further arguments with [`TEMPORARY`] for their temporary files.
pub fn with_temporary_folder(lab: &Lab) -> Run {
    lab.bare(windows::program_with("with_temporary_folder", &[]))
}

const TEMPORARY: &str = "temporary 临时";

#[test]
fn a_worker_ends_with_its_parent() {
    let lab = with_chain();
    let killer = with_temporary_folder(&lab).arg(windows::path(windows::program_with("parent_killer", &[])));
    let replay = killer.arg(windows::path(windows::executable())).arg("replay").arg(TRACE);
    replay.fault("launch-hang").layer("confinement").env("FORBIDDEN_FILE", "written").succeeds();
}

#[test]
fn neither_a_crash_nor_an_interrupt_leaves_a_temporary_file() {
    let lab = with_chain();
    let bisect = || with_temporary_folder(&lab).arg(windows::path(windows::executable())).arg("bisect").arg(TRACE);
    let files = || lab.path(TEMPORARY).read_dir().unwrap().count();
    bisect().fault("launch-crash").exits(1);
    assert_eq!(files(), 0);
    let mut running = bisect().fault("launch-hang").spawn();
    running.wait_for("clfault: hanging");
    assert!(files() > 0);
    running.interrupt();
    assert_eq!((running.wait().warns("interrupted").code, files()), (2, 0));
}
