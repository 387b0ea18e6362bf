//! A trace from one vendor's driver runs on another's, or names what that one lacks.

use clreplay_harness::{Driver, Lab, Run, Value, json, kernel_source, program};

const WRONG_SUM: &str = "miscompile from='+ 1' to='+ 2'";

fn dialect(run: Run, habits: &[(&str, &str)]) -> Run {
    habits.iter().fold(run.layer("dialect"), |run, (name, value)| run.env(&format!("DIALECT_{name}"), value))
}

/// Captures one launch of `k` from this source.
fn captured(source: &str, options: &str, driver: impl Fn(Run) -> Run) -> Lab {
    let lab = Lab::new();
    driver(lab.capture(program("compute")).arg(source).arg(options)).succeeds();
    lab
}

fn captured_case(case: &str, driver: impl Fn(Run) -> Run) -> Lab {
    let lab = Lab::new();
    driver(lab.capture(program("dialects")).arg(case)).succeeds();
    lab
}

fn floats(body: &str) -> String {
    kernel_source("global float *", body)
}

fn bisect(lab: &Lab, driver: Driver) -> Run {
    lab.bisect().arg("--no-sandbox").on(driver)
}

/// The run is `same`, with adaptations of just these codes.
#[track_caller]
fn adapts(run: Run, codes: &[&str]) -> Value {
    let report = run.reports(json!({"verdict": "same", "compared_memory": true}));
    let adapted = report["adapted"].as_array().unwrap().iter();
    assert_eq!(adapted.map(|note| note["code"].as_str().unwrap()).collect::<Vec<_>>(), codes, "{report}");
    report
}

#[track_caller]
fn finds(run: Run, fault: &str) {
    run.fault(fault).reports(json!({"verdict": "differs"}));
}

#[track_caller]
fn lacks(run: Run, code: &str, name: &str) {
    let report = run.reports(json!({"verdict": "unsupported", "reason_code": code}));
    assert!(report["reason"].as_str().unwrap().contains(name), "{report}");
}

/// Exports the trace, and gives the command that runs the program.
fn exported(lab: &Lab) -> Run {
    if !lab.path("c").exists() {
        lab.clreplay("export app.cltrace -o c").succeeds();
        lab.bare("make").args("-s -C c").succeeds();
    }
    lab.bare("make").args("-s -C c run")
}

#[test]
fn other_vendors_options_are_left_out_with_their_arguments() {
    let own = "-O3 -cl-nv-maxrregcount 64 -mllvm -amdgpu-early-inline-all -igc_opts 'A=1, B=2' -x clc++";
    let vendor = |run| dialect(run, &[("OPTIONS", own)]);
    let lab = captured(&floats("out[i] = SCALE * sin(in[i]) + 1"), &format!("-D SCALE=3 {own} -w"), vendor);
    for driver in [Driver::Pocl, Driver::Rusticl, Driver::Intel] {
        let report = adapts(bisect(&lab, driver), &["vendor-option-dropped"; 5]);
        assert!(report["adapted"].to_string().contains("-cl-nv-maxrregcount 64 is left out"), "{report}");
    }
    finds(bisect(&lab, Driver::Rusticl), WRONG_SUM);
    finds(bisect(&lab, Driver::Pocl), WRONG_SUM);
    exported(&lab).succeeds().prints("passed");
    exported(&lab).on(Driver::Rusticl).succeeds().prints("passed");
    vendor(exported(&lab)).succeeds().warns("dialect: options");
}

#[test]
fn the_recording_driver_keeps_the_options_that_it_takes() {
    let lab = captured(&floats("out[i] = in[i] + 1"), "-O3", |run| run.on(Driver::Rusticl));
    adapts(bisect(&lab, Driver::Rusticl), &[]);
    finds(bisect(&lab, Driver::Rusticl), &format!("{WRONG_SUM} with=-O3"));
    let fails = bisect(&lab, Driver::Rusticl).fault("build-fail source=in[i] with=-O3");
    fails.reports(json!({"verdict": "error", "adapted": []}));
}

#[test]
fn an_option_on_whose_argument_the_recording_driver_would_crash_is_left_out() {
    let own = "-cl-intel-reqd-eu-thread-count 4";
    let lab = captured(&floats("out[i] = in[i] + 1"), own, |run| dialect(run.on(Driver::Rusticl), &[("OPTIONS", own)]));
    adapts(bisect(&lab, Driver::Rusticl), &["vendor-option-dropped"]);
}

#[test]
fn a_compile_and_a_link_lose_options_too() {
    let lab = captured_case("compiled_and_linked", |run| dialect(run, &[("OPTIONS", "-O3 -legacy")]));
    for driver in [Driver::Pocl, Driver::Intel] {
        adapts(bisect(&lab, driver), &["vendor-option-dropped"; 4]);
    }
    finds(bisect(&lab, Driver::Intel), WRONG_SUM);
    exported(&lab).succeeds().prints("passed");
}

#[test]
fn an_undefined_macro_stays_undefined_and_a_refused_hint_goes() {
    let source =
        format!("#if defined A || defined __IMAGE_SUPPORT__\n#error\n#endif\n{}", floats("out[i] = tan(in[i]) + 1"));
    let lab = captured(&source, "-DA -UA -U__IMAGE_SUPPORT__ -cl-strict-aliasing", |run| run.on(Driver::Rusticl));
    let codes = ["undefined-in-source", "undefined-in-source", "hint-option-dropped"];
    let report = adapts(bisect(&lab, Driver::Intel), &codes);
    // The copy that measures rounding builds too, or a weaker method would be listed.
    assert_eq!((&report["rounded"], &report["inferred"]), (&json!(1), &json!([])), "{report}");
    finds(bisect(&lab, Driver::Pocl), WRONG_SUM);
    exported(&lab).succeeds().prints("passed");
}

#[test]
fn memory_flags_reach_only_a_driver_that_takes_them() {
    let vendor = |run| dialect(run, &[("HINTS", "1")]);
    let lab = captured_case("flags", vendor);
    adapts(bisect(&lab, Driver::Rusticl), &["memory-flags-dropped"; 3]);
    bisect(&lab, Driver::Pocl).reports(json!({"verdict": "same"}));
    adapts(vendor(bisect(&lab, Driver::Pocl)), &[]);
    finds(bisect(&lab, Driver::Rusticl), WRONG_SUM);
    exported(&lab).on(Driver::Rusticl).succeeds().prints("passed");
    vendor(exported(&lab)).succeeds().warns("dialect: flags 0x800000");
}

#[test]
fn a_property_that_holds_a_handle_reaches_no_driver() {
    let vendor = |run| dialect(run, &[("HINTS", "1")]);
    let lab = captured_case("properties", vendor);
    let codes = ["memory-flags-dropped", "memory-property-dropped", "memory-flags-dropped"];
    for driver in [Driver::Pocl, Driver::Rusticl] {
        adapts(bisect(&lab, driver), &codes);
    }
    let again = vendor(bisect(&lab, Driver::Pocl)).succeeds();
    assert!(!again.warns("dialect: property 0x10001").stderr.contains("0x4219"), "{again}");
    finds(bisect(&lab, Driver::Rusticl), WRONG_SUM);
    lab.clreplay(&format!("trim app.cltrace -o one.cltrace --call {}", lab.calls_of("bump")[0])).succeeds();
    lab.clreplay("bisect one.cltrace").reports(json!({"verdict": "same"}));
    exported(&lab).succeeds().prints("passed");
}

#[test]
fn shared_memory_and_kernels_lose_their_hints() {
    let lab = captured_case("svm_and_setting", |run| dialect(run, &[("HINTS", "1")]));
    adapts(bisect(&lab, Driver::Intel), &["memory-flags-dropped", "kernel-hint-dropped"]);
    finds(bisect(&lab, Driver::Pocl), WRONG_SUM);
    let lab = captured_case("usm", |run| run.on(Driver::Intel));
    adapts(bisect(&lab, Driver::Intel), &[]);
    adapts(bisect(&lab, Driver::Pocl), &["memory-property-dropped", "svm-for-usm"]);
    finds(bisect(&lab, Driver::Pocl), WRONG_SUM);
}

#[test]
fn a_marker_replaces_an_empty_range_that_the_device_does_not_accept() {
    let lab = captured_case("empty_range", |run| run);
    let refusing = |run| dialect(run, &[("REFUSES", "empty")]);
    adapts(bisect(&lab, Driver::Pocl), &[]);
    adapts(refusing(bisect(&lab, Driver::Pocl)), &["empty-launch"]);
    adapts(dialect(bisect(&lab, Driver::Pocl), &[("VERSION", "OpenCL 2.0")]), &["empty-launch"]);
    finds(refusing(bisect(&lab, Driver::Pocl)), WRONG_SUM);
    refusing(exported(&lab)).succeeds().prints("passed");
}

#[test]
fn a_missing_built_in_or_feature_is_named() {
    for (body, options, code, name) in [
        (
            "out[i] = intel_sub_group_block_read((global uint *)in)",
            "",
            "missing-built-in",
            "intel_sub_group_block_read",
        ),
        ("out[i] = sub_group_reduce_max(in[i])", "-cl-std=CL3.0", "missing-built-in", "cl_khr_subgroups"),
        ("out[i] = work_group_reduce_max(in[i])", "-cl-std=CL3.0", "missing-built-in", "work_group_reduce_max"),
        (
            "\n#pragma OPENCL EXTENSION cl_khr_fp16 : enable\nhalf h = in[i]; out[i] = h * h",
            "-cl-std=CL3.0",
            "missing-extension",
            "cl_khr_fp16",
        ),
        ("const float *p = in; out[i] = p[i]", "-cl-std=CL3.0", "missing-language-feature", "generic_address_space"),
    ] {
        let lab = captured(&floats(body), options, |run| run.on(Driver::Intel));
        lacks(bisect(&lab, Driver::Pocl), code, name);
        lacks(bisect(&lab, Driver::Rusticl), code, name);
    }
    let lab = captured(&floats("atomic_fetch_add((global atomic_int *)count, 1)"), "-cl-std=CL3.0", |run| run);
    lacks(bisect(&lab, Driver::Rusticl), "missing-built-in", "atomic_fetch_add");
}

#[test]
fn a_function_that_builds_is_still_missing_if_the_device_does_not_claim_it() {
    let lab = captured(&floats("out[i] = work_group_reduce_add(in[i])"), "-cl-std=CL2.0", |run| run.on(Driver::Intel));
    lacks(bisect(&lab, Driver::Rusticl), "missing-built-in", "work_group_reduce_add");
}

#[test]
fn a_failure_is_an_error_if_the_feature_is_claimed_or_beside_the_point() {
    let amd = [("PRELUDE", "#define amd_bfe(a, b, c) ((a) >> (b) & (c))"), ("EXTENSIONS", "cl_amd_media_ops2")];
    let plain = floats("out[i] = in[i] + 1");
    let lab = captured(&floats("out[i] = amd_bfe((uint)i, 1u, 3u)"), "", |run| dialect(run, &amd));
    // Intel's compiler knows the function, and its linker does not.
    for driver in [Driver::Pocl, Driver::Intel] {
        lacks(bisect(&lab, driver), "missing-built-in", "amd_bfe");
    }
    dialect(bisect(&lab, Driver::Pocl), &amd[1..]).reports(json!({"verdict": "error"}));
    let links_late = |run| dialect(run, &amd[..1]).fault("launch-fail status=-45");
    lacks(links_late(bisect(&lab, Driver::Pocl)), "missing-built-in", "amd_bfe");
    dialect(bisect(&lab, Driver::Pocl), &amd).fault("launch-fail status=-45").reports(json!({"verdict": "error"}));
    let source = format!("kernel void unused(global uint *p) {{ *p = amd_bfe(*p, 1u, 3u); }}\n{plain}");
    let lab = captured(&source, "", |run| dialect(run, &amd));
    adapts(bisect(&lab, Driver::Pocl), &["unused-kernels-dropped"]);
    for wrong in ["+ )", "+ amd_sad(1u, 2u, 3u)"] {
        let fault = format!("miscompile from='+ 1' to='{wrong}'");
        bisect(&lab, Driver::Pocl).fault(&fault).reports(json!({"verdict": "error"}));
    }
}

#[test]
fn a_name_of_the_programs_own_is_no_vendors_built_in() {
    let source =
        format!("float img_at(float x) {{ return x; }}\n{}", floats("int img_width = 2; out[i] = img_at(img_width)"));
    let lab = captured(&source, "", |run| run);
    for fault in ["miscompile from='int img_width' to='int w'", "miscompile from='float img_at' to='float at'"] {
        bisect(&lab, Driver::Pocl).fault(fault).reports(json!({"verdict": "error"}));
    }
}

#[test]
fn a_version_that_the_recorded_driver_took_without_claiming_it_excuses_no_failure() {
    let lab = captured(&floats("out[i] = in[i] + 1"), "-cl-std=CL2.0", |run| run);
    bisect(&lab, Driver::Pocl).fault("miscompile from='+ 1' to='+ )'").reports(json!({"verdict": "error"}));
    lacks(bisect(&lab, Driver::Pocl).fault("build-fail source=kernel with=-cl-std"), "missing-opencl-c-version", "2.0");
}

#[test]
fn a_gpus_own_instructions_are_missing_elsewhere() {
    let gpu = [("PRELUDE", "#define __asm__(...)\n#define __builtin_amdgcn_readfirstlane(x) (x)")];
    let ptx = r#"int lane = 0; __asm__("mov.u32 %0, %%laneid;" : "=r"(lane)); out[i] = lane"#;
    let lab = captured(&floats(ptx), "", |run| dialect(run, &gpu));
    lacks(bisect(&lab, Driver::Rusticl), "missing-instruction-set", "PTX");
    let lab = captured(&floats("out[i] = __builtin_amdgcn_readfirstlane(i)"), "", |run| dialect(run, &gpu));
    lacks(bisect(&lab, Driver::Rusticl), "missing-vendor-built-in", "__builtin_amdgcn_readfirstlane");
}

#[test]
fn a_sub_group_size_that_the_device_does_not_offer_is_named() {
    let source = format!("__attribute__((intel_reqd_sub_group_size(128))) {}", floats("out[i] = get_sub_group_size()"));
    let lab = captured(&source, "", |run| dialect(run, &[("PRELUDE", "#define get_sub_group_size() 128")]));
    lacks(bisect(&lab, Driver::Intel), "missing-sub-group-size", "128");
}

#[test]
fn a_limit_on_constant_memory_is_named_wherever_it_shows() {
    let source = "constant int table[512] = {1}; kernel void k(global float *out, constant float *in, constant int *n) \
        { out[get_global_id(0)] = in[*n] + table[*n]; }";
    let lab = captured(source, "", |run| run);
    for stage in ["build", "argument", "launch"] {
        let limited = |limit, value| dialect(bisect(&lab, Driver::Pocl), &[("REFUSES", stage), (limit, value)]);
        lacks(
            limited("CONSTANT_SIZE", "1024"),
            "max-constant-buffer-size",
            if stage == "build" { "table" } else { "`in`" },
        );
        lacks(limited("CONSTANT_ARGS", "1"), "max-constant-arguments", "CL_DEVICE_MAX_CONSTANT_ARGS");
        limited("CONSTANT_SIZE", "16384").reports(json!({"verdict": "error"}));
    }
}

#[test]
fn a_feature_macro_picks_the_type_of_a_buffer() {
    let real = "#ifdef __opencl_c_fp64\ntypedef double real;\n#else\ntypedef float real;\n#endif\n";
    let source = real.to_owned() + &kernel_source("global real *", "out[i] = tan((real)in[i]) * exp((real)in[i]) + 1");
    let lab = captured(&source, "-cl-std=CL3.0", |run| run);
    adapts(bisect(&lab, Driver::Intel), &[]);
    let wrong = bisect(&lab, Driver::Intel).fault("corrupt kernel=k arg=0 index=7 size=8 scale=1.000000001");
    wrong.reports(json!({"verdict": "differs", "differences": [{"type": "double", "first_index": 7, "count": 1}]}));
    lacks(bisect(&lab, Driver::Rusticl), "missing-parameter-types", "__opencl_c_fp64");
    let lab = captured(&source, "-cl-std=CL3.0", |run| run.on(Driver::Rusticl));
    lacks(bisect(&lab, Driver::Pocl), "other-parameter-types", "__opencl_c_fp64");
}

#[test]
fn fast_normalize_may_be_as_coarse_as_opencl_allows() {
    let lab = captured(&kernel_source("global float4 *", "out[i] = fast_normalize(vload4(i, in))"), "", |run| run);
    bisect(&lab, Driver::Intel).reports(json!({"verdict": "same", "rounded": 1}));
    finds(bisect(&lab, Driver::Intel), "corrupt kernel=k arg=0 index=7 scale=1.02");
}

#[test]
fn subnormal_numbers_may_be_flushed_or_not() {
    let body = "out[2 * i] = as_float(as_uint(in[i]) & 0x7FFFFF) * 1e30f; out[2 * i + 1] = in[i] + 1";
    let lab = captured(&floats(body), "-cl-denorms-are-zero", |run| run);
    bisect(&lab, Driver::Rusticl).reports(json!({"verdict": "same", "rounded": 1}));
    finds(bisect(&lab, Driver::Rusticl), WRONG_SUM);
    finds(bisect(&lab, Driver::Rusticl), "corrupt kernel=k arg=0 index=8 add=0.001");
}
