//! The outline of a program, and its copy with noise.

use clreplay_source::{
    BuildInput, BuildOptions, DeviceFeatures, Noise, NoisyKernel, ParsedProgram, RewriteError, Sampling, Seeds,
    macros_in_log,
};

fn program(source: &str) -> ParsedProgram {
    ParsedProgram::parse(source.as_bytes(), &BuildOptions::default()).unwrap()
}

fn outline(source: &str) -> Vec<(usize, &str, Option<&str>)> {
    let pieces = program(source).outline().into_iter();
    pieces.map(|piece| (piece.depth, &source[piece.span], piece.body.map(|body| &source[body]))).collect()
}

/// What the kernel `k` does not need.
fn unused(source: &str) -> Vec<&str> {
    program(source).unused_by(&[b"k"]).into_iter().map(|span| &source[span]).collect()
}

fn rewrite_with(source: &str, options: &str, noise: &Noise) -> Result<NoisyKernel, RewriteError> {
    let options = BuildOptions::parse(options.as_bytes());
    ParsedProgram::parse(source.as_bytes(), &options).unwrap().with_noise(b"k", &options, noise)
}

fn rewrite(source: &str) -> Result<NoisyKernel, RewriteError> {
    rewrite_with(source, "", &Noise::default())
}

fn text(noisy: &NoisyKernel) -> &str {
    str::from_utf8(&noisy.program.text).unwrap()
}

/// The copy of `k`, without white space.
fn copy(source: &str) -> String {
    text(&rewrite(source).unwrap()).split_whitespace().collect()
}

fn kernel(body: &str) -> String {
    format!(
        "kernel void k(global float *out, float x, float y, double d, float3 v, int i, global int *n, image2d_t image,
            sampler_t sampler) {{\n{body}\n}}"
    )
}

fn operations_with(body: &str, options: &str, noise: &Noise) -> usize {
    rewrite_with(&kernel(body), options, noise).unwrap().operations
}

fn operations(body: &str) -> usize {
    operations_with(body, "", &Noise::default())
}

#[test]
fn the_outline_has_declarations_fields_and_statements() {
    let source = "struct s { int a, b; float c; }; void f(int i) { i++; if (i) { i--; } else i = 2; }";
    let expected = [
        (0, "struct s { int a, b; float c; };", None),
        (1, "int a, b;", None),
        (1, "float c;", None),
        (0, "void f(int i) { i++; if (i) { i--; } else i = 2; }", Some(" i++; if (i) { i--; } else i = 2; ")),
        (1, "i++;", None),
        (1, "if (i) { i--; } else i = 2;", Some(" i--; ")),
        (2, "i--;", None),
    ];
    assert_eq!(outline(source), expected);
}

#[test]
fn a_piece_has_the_whole_call_of_a_macro() {
    let source =
        "#define TWICE(x) x++; x++\n#define ONE 1\nvoid f(int i) {\n#if 0\n i--;\n#endif\n TWICE(i); i = ONE; }";
    let statements: Vec<_> = outline(source).into_iter().skip(1).map(|piece| piece.1).collect();
    assert_eq!(statements, ["TWICE(i)", "TWICE(i);", "i = ONE;"]);
}

#[test]
fn the_outline_goes_on_after_what_cannot_be_read() {
    let statements: Vec<_> = outline("void f(int i) { asm(\"nop\"); i = @; i++; }").into_iter().skip(1).collect();
    assert_eq!(statements, [(1, "asm(\"nop\");", None), (1, "i = @;", None), (1, "i++;", None)]);
}

#[test]
fn a_kernel_needs_what_its_names_lead_to() {
    let source = "enum { N = 2 }; enum { M }; typedef float real; typedef int other; struct s { real a[N]; };
        constant int table[1] = {1}; constant int spare = 2; int leaf(void); int leaf(void) { return table[0]; }
        int middle(void) { return leaf(); } int lonely(void) { return leaf(); }
        kernel void k(global struct s *out) { int lonely = middle(); out->a[0] = lonely; } kernel void second() {}";
    let expected = [
        "enum { M };",
        "typedef int other;",
        "constant int spare = 2;",
        "int lonely(void) { return leaf(); }",
        "kernel void second() {}",
    ];
    assert_eq!(unused(source), expected);
}

#[test]
fn what_one_macro_call_declares_stays_or_goes_together() {
    let source = "#define PAIR(a, b) void a(void) {} void b(void) {}\nPAIR(f, g) PAIR(h, j) kernel void k() { f(); }";
    assert_eq!(unused(source), ["PAIR(h, j)"]);
}

#[test]
fn a_tag_is_needed_where_it_is_first_declared() {
    let source = "typedef struct node alias; void visit(global struct node *);\n\
        struct node { int value; }; void visit(global struct node *at) {} kernel void k() { visit(0); }";
    assert_eq!(unused(source), [""; 0]);
}

#[test]
fn a_function_is_needed_if_its_name_is_in_brackets() {
    assert_eq!(unused("int f(void) { return 1; } kernel void k(global int *n) { *n = (f)(); }"), [""; 0]);
}

#[test]
fn every_token_keeps_its_file_and_line() {
    let header = "\n\nfloat halve(float in_header) {\n return in_header / 3; }\n";
    let source = format!(
        "#include \"h.h\"\n#define SUM(a, b) \\\n (a + b)\nkernel void k(global float *out, \
        float first,\n float second) {{\n/* two\nlines */ out[0] = SUM(first * 3,\n halve(second));{}\n\
        #pragma unroll\n for (int far = 0;;) far++;\n\
        #line 500 \"other.cl\"\n int renumbered; }}",
        "\n".repeat(40)
    );
    let options = &BuildOptions::parse(b"-I include");
    let build = BuildInput { source: source.as_bytes(), options, working_directory: b"/app", headers: &[] };
    let original =
        build.program(&DeviceFeatures::default(), &mut |path| path.ends_with(b"include/h.h").then(|| header.into()));
    let original = original.unwrap();
    let again = program(text(&original.with_noise(b"k", options, &Noise::default()).unwrap()));
    let places = |program: &ParsedProgram, name: &str| -> Vec<_> {
        program.tokens().filter(|token| token.0 == name.as_bytes()).map(|token| format!("{:?}", token.1)).collect()
    };
    for name in ["in_header", "first", "second", "out", "far", "renumbered"] {
        assert!(!places(&original, name).is_empty());
        assert_eq!(places(&again, name), places(&original, name), "{name}");
    }
}

#[test]
fn the_copy_has_a_new_name_and_one_more_parameter() {
    for (parameters, count) in [("", 1), ("void", 1), ("global float *out, int n", 3)] {
        let noise = Noise { group_size: Some([8, 2, 1]), ..Noise::default() };
        let noisy =
            rewrite_with(&format!("kernel void k({parameters}) {{}} kernel void other() {{}}"), "", &noise).unwrap();
        let again = program(text(&noisy));
        assert_eq!(again.kernels(), [&noisy.program.kernel]);
        assert_ne!(noisy.program.kernel, b"k");
        let signature = again.signature(&noisy.program.kernel).unwrap();
        assert_eq!((signature.parameters.len(), signature.required_group_size), (count, Some([8, 2, 1])));
        assert_eq!(signature.parameters[count - 1].layout.as_ref().unwrap().name(), "uint4");
    }
}

#[test]
fn a_kernel_may_have_its_name_in_brackets() {
    let noise = Noise { group_size: Some([8, 1, 1]), ..Noise::default() };
    let noisy = rewrite_with("kernel void (k)(int n) {}", "", &noise).unwrap();
    assert_eq!(program(text(&noisy)).signature(&noisy.program.kernel).unwrap().parameters.len(), 2);
}

#[test]
fn a_kernel_whose_parameters_no_compiler_takes_is_not_rewritten() {
    for parameters in ["int n,", "void n", "int n, void", "int n, ..."] {
        assert_eq!(rewrite(&format!("kernel void k({parameters}) {{}}")).err(), Some(RewriteError::NoKernel));
    }
}

#[test]
fn the_copy_needs_no_macros_and_no_relaxing_options() {
    let options = "-D SCALE=37 -I include -cl-std=CL2.0 -cl-fast-relaxed-math -cl-mad-enable -Werror";
    let noisy = rewrite_with(&kernel("*n = SCALE;"), options, &Noise::default()).unwrap();
    assert!(text(&noisy).contains("37") && !text(&noisy).contains("SCALE"));
    assert_eq!(noisy.program.options.to_bytes(), b"-cl-std=CL2.0");
}

#[test]
fn a_copy_does_not_build_where_a_macro_that_it_took_for_undefined_is_defined() {
    let noisy = rewrite(&kernel("#ifdef __NV_CL_C_VERSION\n*n = 1;\n#endif")).unwrap();
    let (_, guarded) = text(&noisy).split_once("#ifdef __NV_CL_C_VERSION\n#error").unwrap();
    assert_eq!(macros_in_log(&format!("1:2: error:{}", guarded.lines().next().unwrap())), ["__NV_CL_C_VERSION"]);
}

#[test]
fn pragmas_stay_with_what_they_govern() {
    let copy = copy(
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\nvoid spare(void) {\n#pragma OPENCL FP_CONTRACT ON\n}
        kernel void k() {\n#pragma OPENCL FP_CONTRACT OFF\n_Pragma(\"unroll 5\") for (;;); }",
    );
    assert!(copy.contains("cl_khr_fp16:enable") && !copy.contains("CONTRACTON"), "{copy}");
    assert!(copy.contains("{#pragmaOPENCLFP_CONTRACTOFF") && copy.contains("unroll5"), "{copy}");
}

#[test]
fn prototypes_overloads_and_called_kernels_take_the_added_parameter() {
    let copy = copy(
        "float later(void); kernel void inner(global float *out) { float local_prototype(int); *out = later(); }
        __attribute__((overloadable)) float f(float x) { return x; }
        __attribute__((overloadable)) int f(int x) { return x; }
        kernel void k(global float *out) { inner(out); for (int i = f(1); i < f(2.0f);) *out = local_prototype(i); }
        float later(void) { return 1; } float local_prototype(int i) { return i; }",
    );
    let declared = ["later(uint4", "inner(globalfloat*out,uint4", "f(floatx,uint4", "f(intx,uint4", "(int,uint4"];
    let called = ["later(clreplay_run)", "inner(out,clreplay_run)", "f(1,clreplay_run)", "f(2.0f,clreplay_run)"];
    for part in declared.into_iter().chain(called) {
        assert!(copy.contains(part), "no {part} in {copy}");
    }
    assert!(!copy.contains("(void"), "{copy}");
}

#[test]
fn a_call_under_sizeof_takes_the_added_argument() {
    let copy = copy("float f(int i) { return i; } kernel void k(global int *n) { *n = sizeof(f(1)); }");
    assert!(copy.contains("f(1,clreplay_run)"), "{copy}");
}

#[test]
fn a_built_in_that_the_source_overloads_keeps_its_arguments() {
    let source = "typedef struct { float re, im; } complex;
        __attribute__((overloadable)) complex exp(complex z) { z.re = exp(z.re); return z; }
        kernel void k(global complex *out) { *out = exp(*out); }";
    let copy = copy(source);
    assert!(copy.contains("exp(*out,clreplay_run)") && !copy.contains("z.re,clreplay_run"), "{copy}");
}

#[test]
fn half_of_a_3_vector_can_still_be_assigned_to() {
    for body in ["v.hi=(float2)(x,y);", "(v.odd).x=x;", "v.hi[0]=x;", "v.hi+=x;", "++v.hi.x;"] {
        let copy = copy(&kernel(body));
        assert!(copy.contains(&format!("{{{body}")), "{copy}");
    }
    assert_eq!(operations("out[(int)v.hi.y] = x;"), 1);
}

#[test]
fn a_place_is_not_read_before_a_built_in_that_may_write_it() {
    assert!(copy(&kernel("x /= fract(y, &x);")).contains("fract(y,&x),x);"));
}

#[test]
fn a_call_is_of_the_built_in_only_if_no_earlier_prototype_fits() {
    let source = "float early(float x) { return exp(x); }
        __attribute__((overloadable)) float exp(float a, float b) { return a; }
        __attribute__((overloadable)) float dot(float8 a, float8 b) { return dot(a.lo, b.lo); }
        kernel void k(global float *out, float8 w) {
            float get_late(float); *out = early(dot(w, w)) + exp(1, 2) + get_late(3); }
        float get_late(float x) { return x; }";
    let copy = copy(source);
    for part in ["dot(w,w,clreplay_run)", "exp(1,2,clreplay_run)", "get_late(3,clreplay_run)"] {
        assert!(copy.contains(part), "no {part} in {copy}");
    }
    assert_eq!(rewrite(source).unwrap().operations, 2);
}

#[test]
fn what_cannot_be_followed_is_refused_with_its_line() {
    let refusal = |source: &str| rewrite(source).map(|noisy| text(&noisy).to_owned()).unwrap_err();
    assert_eq!(refusal("kernel void other() {}"), RewriteError::NoKernel);
    assert_eq!(refusal("kernel void k() {\n asm(\"nop\"); }"), RewriteError::Unreadable(2));
    assert_eq!(refusal("kernel void k() {\n\n int (^b)(void) = ^{ return 1; }; }"), RewriteError::Unreadable(3));
    assert_eq!(refusal("void linked(void);\nkernel void k() { linked(); }"), RewriteError::Unreadable(2));
    assert_eq!(refusal("kernel void k(float x) {\n x = vendor_function(x) * x; }"), RewriteError::UnknownType(2));
    assert!(rewrite("void spare(void) { asm(\"nop\"); } kernel void k(int i) { i = vendor_function(i) * 2; }").is_ok());
}

#[test]
fn inexact_operations_get_noise() {
    let bodies = [
        "*out = x * y + 1;",
        "float p = x * y; *out = p + x;",
        "*out += x * y;",
        "*out = x / y;",
        "out[i++] /= y;",
        "*out = sin(x);",
        "*out = sqrt(x);",
        "*out = native_exp(x);",
        "*out = mad(x, y, x);",
        "*out = dot(v, v);",
        "*out = exp(d);",
        "*n = i / x;",
        "*out = as_float4(v).w;",
        "if (x / y > 1) return;",
        "for (float t = x / y; i < 3; i++);",
        "float a[2] = {1, x / y};",
    ];
    for body in bodies {
        assert_eq!(operations(body), 1, "{body}");
    }
}

#[test]
fn exact_operations_get_none() {
    let bodies = [
        "*out = x;",
        "*out = x + y - 1;",
        "*out = x * y;",
        "*n = x * y > 1;",
        "*out = fma(x, y, x) + fabs(x) + floor(y) + fmin(x, y);",
        "*out = d / 3 + sqrt(d);",
        "*out = x + 1.0f / 3 * 2;",
        "*n = i * 3 / 7 + i;",
        "*(out + i * 2) = x;",
        "*n = sizeof(x / y);",
    ];
    for body in bodies {
        assert_eq!(operations(body), 0, "{body}");
    }
}

#[test]
fn fp_contract_holds_to_the_end_of_its_block() {
    let (off, fusable) = ("\n#pragma OPENCL FP_CONTRACT OFF\n", "*out = x * y + 1;");
    assert_eq!(operations(&format!("{off}{fusable}")), 0);
    assert_eq!(operations(&format!("{{{off}{fusable}}} {fusable}")), 1);
    assert_eq!(rewrite(&format!("{off}{}", kernel(fusable))).unwrap().operations, 0);
    assert_eq!(rewrite(&format!("void f(void) {{{off}}} {}", kernel(fusable))).unwrap().operations, 1);
}

#[test]
fn each_option_gives_its_own_noise() {
    let (usual, near_zero) = (&Noise::default(), &Noise { near_zero: true, ..Noise::default() });
    let sum = "*out = x + y;";
    assert_eq!(operations_with(sum, "-cl-fast-relaxed-math", usual), 1);
    assert_eq!(operations_with(sum, "-cl-mad-enable -cl-finite-math-only -cl-denorms-are-zero", usual), 0);
    assert_eq!(operations_with(sum, "", near_zero), 0);
    assert_eq!(operations_with(sum, "-cl-denorms-are-zero", near_zero), 1);
    assert_eq!(operations_with(sum, "-cl-no-signed-zeros", near_zero), 1);
    assert_eq!(operations_with(sum, "", &Noise { flushes: true, ..near_zero.clone() }), 1);
    assert_eq!(operations_with("*out = x;", "-cl-fast-relaxed-math", near_zero), 0);
    assert_eq!(operations_with("*out = sqrt(x) / y;", "-cl-fp32-correctly-rounded-divide-sqrt", usual), 0);
}

#[test]
fn a_linear_filter_moves_the_coordinates_and_the_pixel() {
    let read = |sampler: &str| format!("*out = read_imagef(image, {sampler}, (float2)(x, y)).x;");
    let linear = Noise { images: vec![(8, Sampling { linear: true, ..Sampling::default() })], ..Noise::default() };
    let nearest = operations(&read("sampler"));
    assert_eq!(operations_with(&read("sampler"), "", &linear), nearest + 2);
    assert_eq!(operations(&format!("const sampler_t own = CLK_FILTER_LINEAR; {}", read("own"))), nearest + 2);
}

#[test]
fn work_items_are_permuted_only_where_there_are_atomics() {
    let permutes = |body| rewrite(&kernel(body)).unwrap().permutes;
    assert!(permutes("out[atomic_inc(n)] = get_global_id(0);"));
    assert!(!permutes("out[get_global_id(0)] = x / y;"));
}

#[test]
fn seeds_give_distinct_arguments() {
    let all = (0..20).flat_map(|rounding| (0..4).map(move |order| Seeds { rounding, order }.argument()));
    assert_eq!(all.collect::<std::collections::BTreeSet<_>>().len(), 80);
}

#[test]
fn a_long_expression_stays_within_the_brackets_that_compilers_allow() {
    for term in [" + x * y", " / y"] {
        let noisy = rewrite(&kernel(&format!("*out = x{};", term.repeat(20_000)))).unwrap();
        let depths = noisy.program.text.iter().scan(0, |depth, byte| {
            *depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
            Some(*depth)
        });
        assert!(noisy.operations > 0 && depths.max() < Some(256), "{term}");
    }
}

#[test]
fn deep_code_is_rewritten_or_refused_within_the_stack() {
    let shapes = [
        ("(x / ", "y", ")"),
        ("sin(", "x", ")"),
        ("- ", "x / y", ""),
        ("(float)", "x / y", ""),
        ("x /= ", "y", ""),
        ("i ? x : ", "x / y", ""),
        ("n[", "(int)(x / y)", "]"),
        ("", "(v / v)", ".xyz"),
        ("{", "x /= y;", "}"),
        ("if (i) ", "x /= y", ""),
        ("({", "x / y", ";})"),
    ];
    for (before, middle, after) in shapes {
        let source = |depth| kernel(&format!("{}{middle}{};", before.repeat(depth), after.repeat(depth)));
        assert!(rewrite(&source(30)).unwrap().operations > 0, "{before}");
        for depth in [60, 95, 190, 5000] {
            let (program, noise) =
                (program(&source(depth)), Noise { near_zero: true, flushes: true, ..Noise::default() });
            let result = program.with_noise(b"k", &BuildOptions::default(), &noise).map(|noisy| noisy.operations);
            assert!(matches!(result, Ok(1..) | Err(RewriteError::Unreadable(3))), "{depth} of {before}: {result:?}");
            assert!(!program.outline().is_empty());
        }
    }
}

#[test]
fn a_long_chain_of_branches_is_not_deep() {
    assert_eq!(operations(&format!("{} x = 0;", "if (i) x /= y; else ".repeat(3000))), 3000);
}
