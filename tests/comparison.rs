//! `bisect` across drivers blames the fault and never the rounding.

use clreplay_harness::{Driver::Rusticl, Lab, Run, Value, capture_kernel, json, kernel_source, program};

/// A driver that never fuses a product with a sum.
const UNFUSED: &str = "miscompile from='kernel void' to='_Pragma(\"OPENCL FP_CONTRACT OFF\") kernel void'";

fn same() -> Value {
    json!({"verdict": "same"})
}

fn differs_at(kind: &str, index: u64) -> Value {
    json!({"verdict": "differs", "differences": [{"type": kind, "count": 1, "first_index": index}]})
}

fn corrupted(lab: &Lab, how: &str) -> Run {
    lab.bisect().fault(&format!("corrupt kernel=k arg=0 {how}"))
}

#[test]
fn a_chain_of_sines_agrees_up_to_rounding_until_one_value_is_wrong() {
    let fault = "corrupt kernel=wave nth=137 arg=1 index=7 scale=1.001";
    let lab = Lab::new();
    lab.capture(program("chain")).succeeds();
    lab.bisect().on(Rusticl).reports(same());
    lab.bisect().on(Rusticl).args("--exact").reports(json!({"verdict": "differs", "kernel": "wave"}));
    let finding = json!({"verdict": "differs", "call": lab.calls_of("wave")[136], "kernel": "wave",
        "differences": [{"arg": 1, "name": "dst", "type": "float", "count": 1, "first_index": 7}]});
    lab.bisect().on(Rusticl).fault(fault).reports(finding.clone());

    lab.capture(program("chain")).on(Rusticl).fault(fault).succeeds();
    lab.bisect().reports(finding);
}

#[test]
fn cancellation_near_zero_is_rounding() {
    let lab = capture_kernel("global float *", "out[i] = sin(3 * in[i]) - 3 * in[i] * cos(in[i])", &[]);
    lab.bisect().on(Rusticl).reports(same());
    lab.bisect().on(Rusticl).args("--rtol 1e-4").reports(json!({"verdict": "differs"}));
    corrupted(&lab, "index=5 scale=1.001").on(Rusticl).reports(differs_at("float", 5));
}

#[test]
fn a_fault_shows_among_the_small_values_of_a_wide_range() {
    let lab = capture_kernel("global float *", "out[i] = exp(i / 20.0f - 25) * (2 + sin(in[i]))", &[]);
    lab.bisect().on(Rusticl).reports(same());
    corrupted(&lab, "index=3 scale=1.001").on(Rusticl).reports(differs_at("float", 3));
    corrupted(&lab, "index=3 scale=1.001").args("--rtol 0.002").reports(same());
    corrupted(&lab, "index=3 nan").args("--atol 1e30").reports(differs_at("float", 3));
}

#[test]
fn inexact_arithmetic_does_not_hide_a_lone_fault() {
    let lab =
        capture_kernel("global float *", "out[i] = native_sin(in[i]) / half_sqrt(in[i])", &["-cl-fast-relaxed-math"]);
    lab.bisect().on(Rusticl).reports(same());
    corrupted(&lab, "index=9 scale=1.01").on(Rusticl).reports(differs_at("float", 9));
}

#[test]
fn an_inexact_function_may_be_off_in_a_lone_value() {
    let lab = capture_kernel("global float *", "out[i] = native_exp(-in[i])", &[]);
    corrupted(&lab, "index=9 scale=1.00023").reports(same());
    corrupted(&lab, "index=9 scale=1.001").reports(differs_at("float", 9));
}

#[test]
fn the_noise_around_a_transforms_peak_is_rounding() {
    let body = "float sum = 0; for (int n = 0; n < 1024; n++) \
        sum += in[0] * cospi(n * 40 % 2048 / 1024.0f) * cospi(n * i * 2 % 2048 / 1024.0f); out[i] = sum";
    let lab = capture_kernel("global float *", body, &[]);
    lab.bisect().on(Rusticl).reports(same());
    corrupted(&lab, "index=20 scale=1.001").on(Rusticl).reports(differs_at("float", 20));
    let finding = json!({"verdict": "differs", "differences": [{"count": 50, "first_index": 100}]});
    corrupted(&lab, "index=100 count=50 add=0.01").on(Rusticl).reports(finding);
}

#[test]
fn rounding_that_a_kernel_amplifies_is_still_rounding() {
    let fused = "miscompile from='3000.1f * in[i] + in[i + 1]' to='fma(3000.1f, in[i], in[i + 1])'";
    let unfused = |pragma| {
        let (lab, body) = (Lab::new(), format!("{{\n{pragma}\nout[i] = sin(3000.1f * in[i] + in[i + 1]); }}"));
        lab.capture(program("compute")).arg(kernel_source("global float *", &body)).fault(UNFUSED).succeeds();
        lab
    };
    unfused("#pragma OPENCL FP_CONTRACT OFF").bisect().fault(fused).reports(json!({"verdict": "differs"}));
    let lab = unfused("");
    lab.bisect().fault(fused).reports(json!({"verdict": "same", "rounded": 1}));
    corrupted(&lab, "index=7 add=0.005").fault(fused).reports(differs_at("float", 7));
    lab.bisect()
        .fault("miscompile from='+ in[i + 1]' to='+ 1.006f * in[i + 1]'")
        .reports(json!({"verdict": "differs"}));
}

#[test]
fn only_what_was_rounded_may_differ() {
    for (out, body, from, to) in [
        ("global uchar *", "out[i] = in[i] > 0.5f", "0.5f", "0.51f"),
        ("global float2 *", "out[i] = (float2)(2 * in[i], as_float(i))", "as_float(i)", "0"),
        ("global float *", "*count = native_exp(in[0]); out[i] = 3.0f * in[i]", "3.0f", "3.002f"),
        ("global float *", "int t; while ((t = atomic_inc(count)) < 99) out[t] = in[t]", "in[t]", "in[98 - t]"),
    ] {
        let lab = capture_kernel(out, body, &[]);
        lab.bisect().on(Rusticl).reports(same());
        let fault = format!("miscompile from='{from}' to='{to}'");
        lab.bisect().fault(&fault).reports(json!({"verdict": "differs", "kernel": "k"}));
    }
}

#[test]
fn a_fault_in_every_value_does_not_widen_its_own_allowance() {
    for (body, from, to) in [
        ("out[i] = exp(20 * in[i] - 7) + in[i + 1]", "+ in[i + 1]", "+ in[i + 1] + 0.1f"),
        ("((global float *)in)[i] += 2e-5f * in[i + 1024]", "+= 2e-5f", "-= 2e-5f"),
    ] {
        let (lab, fault) = (capture_kernel("global float *", body, &[]), format!("miscompile from='{from}' to='{to}'"));
        lab.bisect().on(Rusticl).reports(same());
        lab.bisect().fault(&fault).reports(json!({"verdict": "differs", "kernel": "k"}));
        lab.clreplay("export app.cltrace -o c").succeeds();
        lab.bare("make").args("-C c run").on(Rusticl).succeeds();
        lab.bare("make").args("-C c run").fault(&fault).exits(2).prints("values differ");
    }
}

#[test]
fn a_linear_filter_may_have_coarse_weights() {
    let coarse = "miscompile from='SAMPLER, at' to='SAMPLER, round(at * 256) / 256'";
    let filtered = |arguments| {
        let lab = Lab::new();
        lab.capture(program("filter")).args(arguments).succeeds();
        lab
    };
    for lab in [filtered("outside nearest"), filtered("given linear")] {
        lab.bisect().fault(coarse).reports(json!({"verdict": "same", "rounded": 1}));
        corrupted(&lab, "index=9 add=0.05").reports(differs_at("float", 9));
        lab.bisect().fault("miscompile from=0.73f to=0.735f").reports(json!({"verdict": "differs"}));
    }
    corrupted(&filtered("given nearest"), "count=1024 add=0.001").reports(json!({"verdict": "differs"}));
}

#[test]
fn any_work_item_may_win_an_atomic_exchange() {
    let lab = capture_kernel("global int *", "atomic_cmpxchg(out + i % 7, 0, i + 1)", &[]);
    let backwards = "miscompile from='i = get_global_id(0)' to='i = 1023 - get_global_id(0)'";
    lab.bisect().fault(backwards).reports(same());
    corrupted(&lab, "index=9").fault(backwards).reports(differs_at("int", 9));
}

#[test]
fn padding_is_not_compared() {
    let lab = Lab::new();
    let kernel = kernel_source("global body *", "out[i].tag = i; out[i].at = (float3)(in[i], 1, 2)");
    lab.capture(program("compute"))
        .arg(format!("typedef struct {{ short tag; float3 at; }} body; {kernel}"))
        .succeeds();
    corrupted(&lab, "index=9 count=3").fault("corrupt kernel=k arg=0 index=15").args("--exact").reports(same());
    corrupted(&lab, "index=13 scale=1.001").reports(differs_at("float", 13));
    corrupted(&lab, "size=2 index=16 plus=1").reports(differs_at("short", 16));
}

#[test]
fn floats_behind_a_byte_pointer_are_floats() {
    let lab = capture_kernel("global uchar *", "*(global float *)(out + 4 * i) = sin(3 * in[i])", &[]);
    lab.bisect().on(Rusticl).succeeds().prints("casts it to float");
    corrupted(&lab, "index=6 scale=1.001").on(Rusticl).reports(differs_at("float", 6));
}

#[test]
fn atomics_append_in_any_order() {
    let lab = capture_kernel("global int *", "if (in[i] > 0.5f) out[atomic_inc(count)] = i", &[]);
    let backwards = "miscompile from='i = get_global_id(0)' to='i = 1023 - get_global_id(0)'";
    lab.bisect().fault(backwards).succeeds().prints("atomic functions");
    lab.bisect().fault(backwards).args("--exact").reports(json!({"verdict": "differs"}));
    corrupted(&lab, "index=40 plus=5000").fault(backwards).reports(differs_at("int", 40));
}

#[test]
fn an_integer_may_be_off_by_one_only_where_it_was_a_tie() {
    let body = "out[i] = convert_uchar_sat_rte(i == 4 ? 100.5f * exp(0 * in[i] + 1e-9f) : 200 * sin(in[i]))";
    let lab = capture_kernel("global uchar *", body, &[]);
    corrupted(&lab, "size=1 index=4 plus=1").reports(same());
    corrupted(&lab, "size=1 index=4 plus=2").reports(differs_at("uchar", 4));
    corrupted(&lab, "size=1 index=5 plus=1").reports(differs_at("uchar", 5));

    let integers = capture_kernel("global uchar *", "out[i] = i / 5", &[]);
    corrupted(&integers, "size=1 index=4 plus=1").reports(differs_at("uchar", 4));
}

#[test]
fn images_are_compared_by_their_format() {
    let body = "write_imagef(out, (int2)(i % 32, i / 32), 0.1f + 0.8f * sin(vload4(i, in)))";
    let (unorm_int8, half_float) = ("0x10D2", "0x10DD");
    for (format, kind) in [(unorm_int8, "uchar"), (half_float, "half")] {
        let lab = capture_kernel("write_only image2d_t", body, &["", format]);
        lab.bisect().on(Rusticl).reports(same());
        corrupted(&lab, "index=70 plus=3").reports(differs_at(kind, 70));
    }
}

#[test]
fn a_read_back_may_have_the_rounding_of_terms_that_cancel() {
    let body = "float square = in[i] * in[i]; out[i] = in[i] * in[i] - square";
    let fused = "miscompile from='in[i] * in[i] - square' to='fma(in[i], in[i], -square)'";
    let lab = Lab::new();
    lab.capture_with("--contents host", program("compute"))
        .arg(kernel_source("global float *", body))
        .fault(UNFUSED)
        .succeeds();
    lab.bisect().fault(fused).reports(json!({"verdict": "same", "rounded": 1}));
    corrupted(&lab, "index=5 add=1e-4").fault(fused).reports(differs_at("float", 5));
}

#[test]
fn a_read_back_has_the_type_of_the_launch_that_wrote_it() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("compute"))
        .arg(kernel_source("global float *", "out[i] = sin(3 * in[i])"))
        .succeeds();
    lab.bisect().on(Rusticl).reports(same());
    corrupted(&lab, "index=2 scale=1.001").on(Rusticl).reports(differs_at("float", 2));
}
