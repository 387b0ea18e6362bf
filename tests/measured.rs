//! A value's allowance is its own spread under noise, so nothing else in a launch can hide a fault or cause blame.

use clreplay_harness::{Driver::Rusticl, Lab, Run, Value, capture_kernel, json, kernel_source, program};

fn same() -> Value {
    json!({"verdict": "same"})
}

fn differs() -> Value {
    json!({"verdict": "differs", "kernel": "k"})
}

/// A `bisect` on a driver that builds other text. The rewritten kernel has spaces between its tokens, so text without
/// them stays right there.
fn miscompiled(lab: &Lab, from: &str, to: &str) -> Run {
    lab.bisect().fault(&format!("miscompile from='{from}' to='{to}'"))
}

fn corrupted(lab: &Lab, how: &str) -> Run {
    lab.bisect().fault(&format!("corrupt kernel=k arg=0 {how}"))
}

#[test]
fn a_huge_input_hides_no_lost_store() {
    let body = "float masked = in[i] + (i % 4 ? 0 : -1e9f); out[i]=exp(masked) / 7";
    let lab = capture_kernel("global float *", body, &[]);
    lab.bisect().on(Rusticl).reports(same());
    miscompiled(&lab, "out[i]=", "masked=").on(Rusticl).reports(differs());
}

#[test]
fn a_fault_in_only_some_builds_with_noise_is_no_spread() {
    let lab = capture_kernel("global float *", "out[i] = 2 * in[i] + in[i + 1]", &[]);
    lab.bisect().on(Rusticl).reports(same());
    miscompiled(&lab, "+ in", "- in").on(Rusticl).reports(differs());
}

#[test]
fn the_fourth_lane_of_a_3_vector_may_hold_anything() {
    let integers = "kernel void k(global uint4 *out, global const uint *in, global int *count) {
        size_t i = get_global_id(0);
        uint3 v = vload3(i, in);
        out[i] = i % 2 ? as_uint4(v) : (uint4)(v.xy, v.odd);
    }";
    let doubles = kernel_source("global double2 *", "out[i] = convert_double3(vload3(i, in)).hi");
    for (source, size, undefined, defined) in [(integers, 4, [3, 7], 6), (&doubles, 8, [1, 3], 2)] {
        let lab = Lab::new();
        lab.capture(program("compute")).arg(source).succeeds();
        for (index, bits) in undefined.into_iter().zip([0x7fe0_1234_ffff_0000, u64::MAX]) {
            corrupted(&lab, &format!("index={index} size={size} xor={bits}")).reports(same());
        }
        corrupted(&lab, &format!("index={defined} size={size} xor=1")).reports(differs());
    }
}

#[test]
fn subnormal_results_have_an_ulp_too() {
    let lab = capture_kernel("global float *", "out[i] = exp(-90 - in[i])", &[]);
    corrupted(&lab, "index=3 plus=2").reports(same());
    corrupted(&lab, "index=3 plus=100").reports(differs());
}

#[test]
fn values_that_no_noise_moves_must_be_exact() {
    let lab = capture_kernel("global float *", "out[i] = in[i^1]; *count = 1e6f * native_sin(in[0])", &[]);
    lab.bisect().on(Rusticl).reports(same());
    let finding = json!({"differences": [{"count": 1, "max_index": 3, "allowed": 0.0}]});
    corrupted(&lab, "index=3 xor=1").reports(finding);
    miscompiled(&lab, "i^1", "i").reports(differs());
}

#[test]
fn a_finding_has_the_largest_error_and_its_allowance() {
    let lab = capture_kernel("global float *", "out[i] = 1 + sin(in[i])", &[]);
    let faults = || corrupted(&lab, "index=3 add=0.01").fault("corrupt kernel=k arg=0 index=900 add=0.5").on(Rusticl);
    let finding = faults().reports(json!({"differences": [{"count": 2, "first_index": 3, "max_index": 900}]}));
    let [error, allowed] = ["max_error", "allowed"].map(|field| finding["differences"][0][field].as_f64().unwrap());
    assert!((error - 0.5).abs() < 1e-5 && (1e-7..3e-6).contains(&allowed), "{finding}");
    faults().exits(1).prints("at index 900");
}

#[test]
fn a_branch_may_follow_a_fused_product_only_at_its_boundary() {
    let body = "float square = in[i] * in[i]; out[i] = (in[i]*in[i] - (i < 512 ? square : 0.25f)) > 0 ? 1000 : 2000";
    let lab = capture_kernel("global int *", body, &[]);
    let fused =
        ["(in[i]*in[i] - (i < 512 ? square : 0.25f))", "(float)((double)in[i] * in[i] - (i < 512 ? square : 0.25f))"];
    miscompiled(&lab, fused[0], fused[1]).reports(json!({"verdict": "same"}));
    corrupted(&lab, "index=700 plus=1000").reports(json!({"differences": [{"count": 1, "first_index": 700}]}));
}

#[test]
fn a_value_as_uncertain_as_it_is_large_is_unstable() {
    let body = "float x = in[i]; for (int n = 0; n < (i < 512 ? 200 : 1); n++) x = sinpi(x) * 0.99f; out[i] = x";
    let lab = capture_kernel("global float *", body, &[]);
    lab.bisect().on(Rusticl).reports(json!({"verdict": "same", "unstable": [{"call": lab.calls_of("k")[0]}]}));
    lab.bisect().on(Rusticl).succeeds().prints("unstable");
    corrupted(&lab, "index=600 scale=1.001").on(Rusticl).reports(json!({"differences": [{"first_index": 600}]}));
}

#[test]
fn each_option_permits_only_its_own() {
    for (option, from, to) in [
        ("-cl-unsafe-math-optimizations", "out[i]=(in[i]+1e4f)-1e4f", "out[i]=in[i]+1e-4f"),
        ("-cl-fast-relaxed-math", "out[i]=exp(in[i])", "out[i]=1.0002f*exp(in[i])"),
        ("-cl-no-signed-zeros", "out[i]=atan2(0*in[i],in[i]-2)", "out[i]=-M_PI_F"),
        ("-cl-denorms-are-zero", "out[i]=in[i]*1e-39f", "out[i]=0"),
    ] {
        for (given, verdict) in [(option, same()), ("-cl-finite-math-only", differs())] {
            // The drivers change nothing but what is planted.
            let (lab, ignored) = (Lab::new(), format!("ignore-option with={given}"));
            lab.capture(program("compute"))
                .arg(kernel_source("global float *", from))
                .arg(given)
                .fault(&ignored)
                .succeeds();
            miscompiled(&lab, from, to).fault(&ignored).reports(verdict);
        }
    }
}

#[test]
fn a_constant_without_a_suffix_promotes_only_on_a_device_with_doubles() {
    let lab = capture_kernel("global float *", "out[i] = (1.0 - in[i]) * (1.0 + in[i])", &[]);
    lab.bisect().on(Rusticl).reports(json!({"verdict": "same", "rounded": 1}));
    corrupted(&lab, "index=3 scale=1.00001").on(Rusticl).reports(json!({"differences": [{"count": 1}]}));
    corrupted(&lab, "index=3 plus=1").reports(differs());
}

#[test]
fn rounding_in_one_field_of_an_integer_allows_none_in_another() {
    let lab = capture_kernel("global ulong *", "out[i] = (ulong)as_uint(sin(in[i])) << 32|i", &[]);
    lab.bisect().on(Rusticl).reports(json!({"verdict": "same", "rounded": 1}));
    miscompiled(&lab, "32|i", "32|(i == 7 ? 0 : i)").on(Rusticl).reports(json!({"differences": [{"count": 1}]}));
}

#[test]
fn ties_that_noise_breaks_together_may_break_apart() {
    let body = "for (int j = 1; j < 32; j++) out[i] |= (exp(in[i])<exp(in[i + j / 32])) << j";
    let lab = capture_kernel("global int *", body, &[]);
    corrupted(&lab, "index=3 xor=1048576").reports(same());
    corrupted(&lab, "index=3 xor=1").reports(differs());
}

#[test]
fn every_way_of_fusing_a_sum_of_products_passes() {
    let terms = Vec::from_iter((0..24).map(|n| format!("(in[i + {n}] - 0.5f) * in[(i + {n}) * 7 % 4096]")));
    let lab = capture_kernel("global float *", &format!("out[i] = 3 * in[i] + {} - 3 * in[i]", terms.join(" + ")), &[]);
    lab.bisect().on(Rusticl).reports(json!({"verdict": "same", "rounded": 1}));
    corrupted(&lab, "index=3 add=2e-5").on(Rusticl).reports(json!({"differences": [{"count": 1}]}));
}

#[test]
fn stored_addresses_may_move_together() {
    let lab = capture_kernel("global ulong *", "out[i] = (ulong)(in + i)", &[]);
    lab.bisect().on(Rusticl).succeeds().prints("addresses");
    let finding = json!({"differences": [{"count": 1, "first_index": 5}]});
    corrupted(&lab, "size=8 index=5 plus=4").on(Rusticl).reports(finding);
}

#[test]
fn what_atomics_return_may_go_to_any_work_item() {
    let lab = capture_kernel("global int *", "out[i] = atomic_inc(count)", &[]);
    let backwards = || miscompiled(&lab, "i = get_global_id(0)", "i = 1023 - get_global_id(0)");
    backwards().succeeds().prints("order");
    backwards().fault("gpu").succeeds().prints("order");
    backwards().fault("corrupt kernel=k arg=0 index=40 xor=1").reports(differs());
}

#[test]
fn an_atomic_counter_allows_no_other_order() {
    let lab = capture_kernel("global float *", "atomic_inc(count); out[i] = in[0+i]", &[]);
    lab.bisect().on(Rusticl).reports(same());
    miscompiled(&lab, "in[0+i]", "in[1023-i]").reports(differs());
}

#[test]
fn a_count_that_varies_on_this_device_is_not_put_down_to_order() {
    let body = "local int sum; if (!get_local_id(0)) sum = 0; barrier(CLK_LOCAL_MEM_FENCE); atomic_add(&sum, i); \
        barrier(CLK_LOCAL_MEM_FENCE); if (!get_local_id(0)) atomic_add(out, sum)";
    let lab = capture_kernel("global int *", body, &[]);
    lab.bisect().on(Rusticl).reports(same());
    let flaky = corrupted(&lab, "vary").fault("corrupt kernel=clreplay_copy_k arg=0 vary");
    flaky.reports(json!({"verdict": "differs", "varies": true}));
}

#[test]
fn appended_records_stay_whole() {
    let body = "int at = atomic_inc(count); out[2 * at] = i; out[2 * at + 1] = 3*i";
    let lab = capture_kernel("global int *", body, &[]);
    let backwards = || miscompiled(&lab, "i = get_global_id(0)", "i = 1023 - get_global_id(0)");
    backwards().reports(same());
    backwards().fault("miscompile from='3*i' to='3*(i^1)'").reports(differs());
}

#[test]
fn a_sum_by_atomic_exchange_may_round_in_any_order() {
    let body = "int old; do old = out[0]; \
        while (atomic_cmpxchg((global int *)out, as_int(*out) * 0 + (old = as_int(*out)), as_int(as_float(old) + in[i])) != old)";
    let lab = capture_kernel("volatile global float *", body, &[]);
    let backwards = || miscompiled(&lab, "i = get_global_id(0)", "i = 1023 - get_global_id(0)");
    backwards().reports(same());
    backwards().fault("corrupt kernel=k arg=0 add=0.1").reports(differs());
}

#[test]
fn a_kernel_without_source_is_measured_by_its_inputs() {
    let lab = capture_kernel("global float *", "__asm__(\"\"); out[i] = 1 + sin(in[i])", &[]);
    corrupted(&lab, "index=3 plus=1").succeeds().prints("changing the inputs");
    corrupted(&lab, "index=3 scale=1.001").reports(json!({"differences": [{"count": 1, "first_index": 3}]}));
}

#[test]
fn a_rerun_that_crashes_is_no_finding() {
    let lab = capture_kernel("global float *", "out[i] = 1 + sin(in[i])", &[]);
    let crash = "launch-crash kernel=clreplay_copy_k";
    lab.bisect().on(Rusticl).fault(crash).succeeds().prints("rounding was estimated");
    corrupted(&lab, "index=3 scale=1.001").on(Rusticl).fault(crash).reports(differs());
}

#[test]
fn a_reference_device_measures_for_one_that_cannot() {
    let lab = capture_kernel("global float *", "out[i] = 1 + sin(in[i])", &[]);
    let both = [clreplay_harness::Driver::Pocl, Rusticl];
    let bisect = || {
        let run = lab.bisect().seeing(&both).args("--device rusticl --reference pthread");
        run.fault("launch-crash kernel=clreplay_copy_k platform=rusticl")
    };
    bisect().reports(json!({"verdict": "same", "rounded": 1, "inferred": []}));
    bisect().fault("corrupt kernel=k arg=0 index=3 scale=1.00001 platform=rusticl").reports(differs());
}

#[test]
fn replay_measures_what_piles_up() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("chain")).args("6").succeeds();
    lab.replay().on(Rusticl).reports(json!({"verdict": "same", "inferred": []}));
    let fault = "corrupt kernel=wave nth=6 arg=1 index=7 scale=1.01";
    lab.replay().on(Rusticl).fault(fault).reports(json!({"differences": [{"count": 1, "first_index": 7}]}));
}

#[test]
fn printf_output_is_a_set_of_lines_whose_numbers_may_round() {
    let body = r#"if (i < 16) printf("item %d has %.8f\n", i, 1+sin(in[i]))"#;
    let lab = capture_kernel("global float *", body, &[]);
    lab.bisect().on(Rusticl).reports(same());
    miscompiled(&lab, "i = get_global_id(0)", "i = 15 ^ get_global_id(0)").reports(same());
    let finding = json!({"verdict": "differs", "kernel": "k", "differences": [{"name": "printf"}]});
    for (from, to) in [("1+sin", "1.0001f+sin"), ("i < 16", "i < 15"), ("i < 16", "i < 17"), ("has", "had")] {
        miscompiled(&lab, from, to).on(Rusticl).reports(finding.clone());
    }
}
