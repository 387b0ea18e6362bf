//! On a device that lacks `double`, a trace replays where its meaning can be kept, and is `unsupported` otherwise.

use clreplay_harness::{Driver, Lab, Run, json, program};

fn on_rusticl(lab: &Lab) -> Run {
    lab.bisect().arg("--no-sandbox").on(Driver::Rusticl)
}

#[track_caller]
fn is_same(run: Run, code: &str, adaptation: &str) {
    let report = run.reports(json!({"verdict": "same"}));
    assert!(report["adapted"].as_array().unwrap().iter().any(|note| note["code"] == code), "{report}");
    assert!(report["adapted"].to_string().contains(adaptation), "{report}");
}

/// A trace of one launch, of a kernel with this body.
fn computing(before: &str, body: &str) -> Lab {
    let source = format!(
        "{before}\nkernel void k(global float *out, global const float *in, global int *count) {{\n\
         int i = get_global_id(0);\n{body}\n}}"
    );
    let lab = Lab::new();
    lab.capture(program("compute")).arg(source).succeeds();
    lab
}

#[test]
fn a_kernel_that_is_never_launched_is_left_out() {
    for case in ["never_made", "with_arguments", "all_at_once"] {
        let lab = Lab::new();
        lab.capture(program("unlaunched")).arg(case).succeeds();
        is_same(on_rusticl(&lab), "unused-kernels-dropped", "never launches");
        let faulty = on_rusticl(&lab).fault("miscompile from='+ 1' to='+ 2'");
        faulty.reports(json!({"verdict": "differs", "kernel": "bump"}));
    }
}

#[test]
fn emulated_arithmetic_gives_the_bits_of_native_arithmetic() {
    let lab = Lab::new();
    lab.capture(program("compute")).arg(include_str!("programs/doubles.cl")).succeeds();
    is_same(on_rusticl(&lab).arg("--exact"), "double-emulated", "with integers");
    // Ties round away from zero, and a product forgets its low bits.
    for fault in ["from='(kept & 1) != 0' to=1", "from='x * y != 0' to=0"] {
        let faulty = on_rusticl(&lab).arg("--exact").fault(&format!("miscompile {fault}"));
        faulty.reports(json!({"verdict": "differs", "kernel": "k"}));
    }
}

#[test]
fn rounding_of_floats_is_still_measured_beside_emulated_doubles() {
    let lab = computing("", "double d = 1.0 / in[i]; out[i] = (float)(d * native_sin(in[i + 1])) + 3.0f;");
    let report = on_rusticl(&lab).reports(json!({"verdict": "same"}));
    assert!(!report.to_string().contains("cannot be rewritten"), "{report}");
    on_rusticl(&lab).arg("--exact").reports(json!({"verdict": "differs"}));
    on_rusticl(&lab).fault("corrupt kernel=k arg=0 scale=1.1").reports(json!({"verdict": "differs", "kernel": "k"}));
}

#[test]
fn conditionals_go_as_on_the_replay_device() {
    let body = "double d = in[i];\n#ifdef FLT_MAX\nout[i] = d / 3;\n#endif\n#ifdef cl_khr_fp64\nd = sqrt(d);\n#endif";
    let lab = computing("", body);
    is_same(on_rusticl(&lab), "double-emulated", "with integers");
    on_rusticl(&lab).fault("corrupt kernel=k arg=0 scale=1.1").reports(json!({"verdict": "differs", "kernel": "k"}));
}

#[test]
fn a_buffer_of_doubles_is_unsupported() {
    let lab = Lab::new();
    let source = "kernel void k(global double *out, global float *in, global int *n) { out[get_global_id(0)] = 1; }";
    lab.capture(program("compute")).arg(source).succeeds();
    on_rusticl(&lab).exits(2).prints("unsupported").prints("cl_khr_fp64");
    on_rusticl(&computing("", "((global double *)out)[i] = in[i];")).reports(json!({"verdict": "unsupported"}));
}
