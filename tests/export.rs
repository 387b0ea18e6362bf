//! An exported program builds cleanly, passes on a good driver, and fails when the bug shows.

use clreplay_harness::{Driver::Rusticl, Lab, Run, capture_kernel, json, program, sample};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

const STRICT: &str = "CFLAGS=-std=c99 -Wall -Wextra -Werror";

/// Exports the lab's trace to `c`, and builds it.
fn export(lab: &Lab, options: &str) {
    lab.clreplay("export app.cltrace -o c").args(options).succeeds();
    lab.bare("make").args("-C c").arg(STRICT).succeeds();
}

fn run(lab: &Lab) -> Run {
    lab.bare(lab.path("c/reproducer"))
}

#[test]
fn rounding_never_piles_up_and_one_wrong_value_shows() {
    let lab = Lab::new();
    lab.capture(program("chain")).succeeds();
    export(&lab, "");
    lab.bare("make").args("-C c run DEVICE=rusticl").on(Rusticl).succeeds().prints("passed");
    let fault = "corrupt kernel=wave nth=137 arg=1 index=7 scale=1.001";
    let place = format!("call {}, clEnqueueNDRangeKernel", lab.calls_of("wave")[136]);
    run(&lab).on(Rusticl).fault(fault).exits(1).prints(&place).prints("1 of 256 values differ");
    run(&lab).fault("damage kernel=wave nth=3 bytes=1000").exits(1).prints("_values");
    run(&lab).arg("no such device").exits(2).prints("no device matches");

    export(&lab, "--exact");
    run(&lab).succeeds();
    run(&lab).on(Rusticl).exits(1);
    export(&lab, "--rtol 0.002");
    run(&lab).on(Rusticl).fault(fault).succeeds();
}

#[test]
fn errors_crashes_exits_and_hangs_fail_the_run() {
    let lab = Lab::new();
    lab.capture(program("chain")).arg("2").succeeds();
    export(&lab, "--timeout 5");
    run(&lab).succeeds();
    for (fault, said) in [
        ("build-fail source=wave", "CL_BUILD_PROGRAM_FAILURE"),
        ("launch-exit kernel=wave status=0", "the driver ended the process"),
        ("launch-hang kernel=wave", "hung"),
        ("late-error kernel=total", "CL_OUT_OF_RESOURCES"),
    ] {
        run(&lab).fault(fault).exits(1).prints(said);
    }
    // This fault takes away the program's signal handler first.
    run(&lab).fault("launch-crash kernel=total").exits(128 + libc::SIGSEGV);
}

#[test]
fn a_failure_in_the_recording_shows_only_where_the_driver_has_it() {
    let (lab, fault) = (Lab::new(), "build-fail source=saxpy");
    lab.capture(sample("saxpy")).fault(fault).run();
    export(&lab, "");
    run(&lab).succeeds();
    run(&lab).fault(fault).exits(1).prints("the recording has CL_BUILD_PROGRAM_FAILURE");
}

#[test]
fn a_reduced_launch_is_repeated_until_a_rare_fault_shows() {
    let lab = Lab::new();
    lab.capture_with("-o whole.cltrace", program("chain")).arg("3").succeeds();
    let launch = lab.clreplay("dump whole.cltrace --kernel wave --json").succeeds().json_lines().pop().unwrap();
    lab.clreplay(&format!("trim whole.cltrace --call {} -o app.cltrace", launch["call"])).succeeds();
    export(&lab, "");
    run(&lab).env("ROUNDS", "50").succeeds();
    run(&lab).fault("corrupt kernel=wave nth=30 arg=1 nan").exits(1).prints("round 30");
}

#[test]
fn the_program_and_bisect_agree_on_what_is_rounding() {
    let floats = "global float *";
    for (out, body, image, fault) in [
        (floats, "out[i] = sin(3 * in[i]) - 3 * in[i] * cos(in[i])", None, "index=5 scale=1.001"),
        (floats, "out[i] = exp(i / 20.0f - 25) * (2 + sin(in[i]))", None, "index=3 scale=1.001"),
        ("global int *", "if (in[i] > 0.5f) out[atomic_inc(count)] = i", None, "index=3 plus=5000"),
        ("global float3 *", "out[i] = (float3)(in[i], 1, 2)", None, "index=6 scale=2"),
        (
            "write_only image2d_t",
            "write_imagef(out, (int2)(i % 32, i / 32), (float4)(sin(in[i])))",
            Some("0x10D2"),
            "xor=8",
        ),
    ] {
        let lab = capture_kernel(out, body, &Vec::from_iter([""].into_iter().chain(image)));
        export(&lab, "");
        let fault = format!("corrupt kernel=k arg=0 {fault}");
        lab.bisect().arg("--no-sandbox").on(Rusticl).reports(json!({"verdict": "same"}));
        run(&lab).on(Rusticl).succeeds();
        lab.bisect().arg("--no-sandbox").on(Rusticl).fault(&fault).reports(json!({"verdict": "differs"}));
        run(&lab).on(Rusticl).fault(&fault).exits(1);
    }
}

#[test]
fn the_program_allows_an_inexact_function_its_error() {
    let lab = Lab::new();
    let source = "kernel void k(global float *out, global const float *in, global int *count) \
        { int i = get_global_id(0); out[i] = native_exp(-in[i]); }";
    lab.capture(program("compute")).arg(source).succeeds();
    export(&lab, "");
    run(&lab).fault("corrupt kernel=k arg=0 index=9 scale=1.00023").succeeds();
    run(&lab).fault("corrupt kernel=k arg=0 index=9 scale=1.001").exits(1);
}

#[test]
fn without_a_device_the_allowance_is_estimated() {
    let lab = Lab::new();
    let source = "kernel void k(global float *out, global const float *in, global int *count) \
        { int i = get_global_id(0); out[i] = 1 + sin(in[i]); }";
    lab.capture(program("compute")).arg(source).succeeds();
    let [slight, plain] = ["1.00001", "1.001"].map(|scale| format!("corrupt kernel=k arg=0 index=9 scale={scale}"));
    export(&lab, "");
    run(&lab).on(Rusticl).succeeds();
    run(&lab).on(Rusticl).fault(&slight).exits(1);

    lab.clreplay("export app.cltrace -o c").seeing(&[]).succeeds().prints("rounding was estimated");
    lab.bare("make").args("-C c").arg(STRICT).succeeds();
    run(&lab).on(Rusticl).fault(&slight).succeeds();
    run(&lab).on(Rusticl).fault(&plain).exits(1);
}

#[test]
fn irregular_calls_keep_their_meaning_in_both_kinds_of_trace() {
    for (file, case, contents) in [
        ("host_memory", "rectangles", "host"),
        ("host_memory", "never_written", "host"),
        ("host_memory", "sub_buffers", "full"),
        ("images", "image_3d", "full"),
        ("order", "user_event", "full"),
        ("builds", "compile_and_link", "host"),
        ("svm", "stored_pointers", "full"),
        ("extensions", "command_buffer", "full"),
    ] {
        let lab = Lab::new();
        lab.capture_with(&format!("--contents {contents}"), program(file)).arg(case).succeeds();
        export(&lab, "");
        lab.bare("clang").args("-std=c99 -Wall -Wextra -Werror -fsyntax-only c/main.c").succeeds();
        run(&lab).fault("dirty").succeeds();
        run(&lab).fault("miscompile from='+ 1' to='+ 2'").exits(1).prints("values differ");
    }
}

#[test]
fn what_the_device_lacks_is_not_shown_as_the_bug() {
    let lab = Lab::new();
    lab.capture(program("portability")).arg("finely_aligned_sub_buffer").succeeds();
    export(&lab, "");
    run(&lab).succeeds();
    run(&lab).fault("miscompile from='+ 1' to='+ 2'").exits(1).prints("values differ");
    let misaligned = run(&lab).fault("limit align=256").exits(2);
    misaligned.prints("aligns sub-buffers to 256 bytes, and the next one begins at byte 128").prints("not the bug");

    lab.capture(program("images")).arg("sampled").succeeds();
    export(&lab, "");
    run(&lab).fault("limit type=0x10DA").exits(2).prints("lacks the image's format");
}

#[test]
fn what_is_left_out_has_a_code() {
    let lab = Lab::new();
    lab.capture(program("extensions")).arg("unknown_extension").succeeds();
    let exported = lab.clreplay("export app.cltrace -o c").seeing(&[]);
    exported.reports(json!({"left_out": [{"code": "trace-limitation"}]}));
}

#[test]
fn text_from_a_trace_stays_text() {
    let lab = Lab::new();
    let options = OsStr::from_bytes(b"-DA=\"*/??/\\\xff$(touch${IFS}pwned)`id`\"");
    let source = "kernel void k(global int *out, global float *in, global int *count) { *out = 1; } // \"*/ ??/";
    lab.capture(program("compute")).arg(source).arg(options).run();
    lab.clreplay("export app.cltrace -o").arg("a folder").succeeds();
    lab.bare("make").args("-C").arg("a folder").arg("CC=clang").arg(STRICT).succeeds();
    let main = String::from_utf8(lab.read("a folder/main.c")).unwrap();
    assert!(main.contains(r#"-DA=\"*/\?\?/\\\377$(touch"#), "{main}");
    assert!(!lab.path("a folder/pwned").exists());
}

#[test]
fn cmake_builds_it_and_it_runs_from_any_folder() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    lab.clreplay("export app.cltrace -o c").env("OCL_ICD_VENDORS", lab.path("no drivers")).succeeds();
    lab.bare("cmake").args("-S c -B build").succeeds();
    lab.bare("cmake").args("--build build").succeeds();
    lab.bare(lab.path("build/reproducer")).succeeds().prints("passed");
    lab.bare("cmake").args("-P c/run.cmake").succeeds().prints("passed");
    lab.bare("cmake").args("-DDEVICE=absent -P c/run.cmake").exits(1).prints("no device matches");
}

#[test]
fn the_users_own_files_are_never_replaced() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    lab.write("c/main.c", "mine");
    lab.clreplay("export app.cltrace -o c").exits(2).warns("not from an export");
    assert_eq!((lab.read("c/main.c"), lab.path("c").read_dir().unwrap().count()), (b"mine".to_vec(), 1));
    lab.write("c/support/support.h", "mine too");
    lab.clreplay("export app.cltrace -o c").exits(2).warns("not from an export");
}
