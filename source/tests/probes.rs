//! Probes leave a source's own text as it is, and know what each statement reads and does.

use clreplay_source::{BuildOptions, ParsedProgram, ProbePlan, ProbeRole, ProbedKernel, ProbedStatement, RewriteError};

fn try_probed(source: &str, plan: &ProbePlan) -> Result<ProbedKernel, RewriteError> {
    let options = BuildOptions::default();
    ParsedProgram::parse(source.as_bytes(), &options).unwrap().with_probes(source.as_bytes(), b"k", &options, plan)
}

fn kernel(body: &str) -> String {
    format!("kernel void k(global float *out, global const float *in) {{ int i = get_global_id(0); {body} }}")
}

fn probed(body: &str) -> ProbedKernel {
    try_probed(&kernel(body), &ProbePlan::default()).unwrap()
}

fn text(kernel: &ProbedKernel) -> &str {
    str::from_utf8(&kernel.program.text).unwrap().split_once("#line 1\n").unwrap().1
}

fn texts(kernel: &ProbedKernel, role: ProbeRole) -> Vec<&str> {
    kernel.probes.iter().filter(|probe| probe.role == role).map(|probe| probe.text.as_str()).collect()
}

fn statement<'k>(kernel: &'k ProbedKernel, text: &str) -> &'k ProbedStatement {
    kernel.statements.iter().find(|statement| statement.text == text).unwrap()
}

#[test]
fn statements_macros_and_lines_stay_as_they_are() {
    let body = "\r\nfloat x = TWICE(in[i])+1; // why\r\nif (x > 2) x -= 2;\r\n#pragma unroll\r\nfor (;;) { break; }";
    let source = format!("\u{FEFF}#define TWICE(a) (2 * (a))\r\n{}", kernel(body));
    let probed = try_probed(&source, &ProbePlan::default()).unwrap();
    let kept = ["#define TWICE(a) (2 * (a))", "float x = TWICE(in[i])+1;", "x > 2", "x -= 2;", "#pragma unroll\r\nfor"];
    kept.iter().for_each(|part| assert!(text(&probed).contains(part), "{part} in {}", text(&probed)));
    assert_eq!(text(&probed).lines().count(), source.lines().count());
    assert!(!text(&probed).contains('\u{FEFF}'));
    assert_eq!(statement(&probed, "x -= 2;").line, 4);
}

#[test]
fn every_plan_numbers_the_probes_alike() {
    let source = kernel("float x = in[i] * 2; out[i] = x;");
    let all = try_probed(&source, &ProbePlan::default()).unwrap();
    let plan = ProbePlan { left_out: (0..9).collect(), detailed: [2].into(), inlined: true };
    let other = try_probed(&source, &plan).unwrap();
    assert_eq!((&all.probes, &all.statements), (&other.probes, &other.statements));
    assert_eq!([&all, &other].map(|it| text(it).matches("in[i] * 2").count()), [1, 2]);
    assert_eq!([&all, &other].map(|it| text(it).contains("(out [ i ])")), [true, false]);
}

#[test]
fn results_are_what_a_statement_writes() {
    let probed = probed(
        "struct { float2 at; int n; } s = {0, 1}; float c, t = sincos(in[i], &c); int n = 0; out[n++] = t; \
         vstore2(s.at, i, out); for (int j = 0; j < 2; j++) out[j] += c;",
    );
    let results = ["i", "s.at", "s.n", "c", "t", "n", "n", "out[n++]", "vload2(i, out)", "j", "j", "out[j]"];
    assert_eq!(texts(&probed, ProbeRole::Result), results);
    assert_eq!(texts(&probed, ProbeRole::Address), ["&out[j]"]);
    assert_eq!(texts(&probed, ProbeRole::Condition), ["j < 2"]);
}

#[test]
fn an_operand_is_read_only_where_the_statement_reads_it() {
    let plan = ProbePlan { detailed: (0..9).collect(), ..ProbePlan::default() };
    let probed = try_probed(&kernel("out[i] = i > 0 && out[i - 1] > 0 ? in[i - 2] : 0;"), &plan).unwrap();
    assert!(texts(&probed, ProbeRole::Operand).contains(&"out[i - 1]"));
    assert_eq!(texts(&probed, ProbeRole::Input), ["in[i - 2]"]);
    let guard_of =
        |load| text(&probed).split(';').find(|probe| probe.contains(load)).unwrap().split('?').next().unwrap();
    assert_eq!(guard_of("out [ i - 1 ])").trim(), "((i > 0)");
    assert_eq!(guard_of("(in[i - 2])").trim(), "((i > 0 && out [ i - 1 ] > 0)");
}

#[test]
fn a_variable_counts_as_unset_only_if_every_write_has_a_probe() {
    let probed = probed("float a, b, c[2], d[2]; sincos(in[i], &b); float *p = d; out[i] = a + b + c[0] + d[0];");
    let unset = &statement(&probed, "out[i] = a + b + c[0] + d[0];").reads_unset;
    assert_eq!(Vec::from_iter(unset.iter().map(|it| it.1.as_str())), ["a", "c"]);
}

#[test]
fn what_has_no_defined_result_is_tested() {
    let probed = probed("int n = in[i]; uint u = i; n = n / i + (u * u) % 7; n = mul24(n, i) * i;");
    let tests = [
        "`in[i]` does not fit the type `int`",
        "`n / i` divides by zero",
        "`n / i` overflows the signed type `int`",
        "a factor of `mul24(n, i)` has more than 24 bits",
        "`mul24(n, i) * i` overflows the signed type `int`",
    ];
    assert_eq!(texts(&probed, ProbeRole::Undefined), tests);
}

#[test]
fn signs_steps_and_choices_between_floats_are_tested() {
    let probed = probed("uint u = i; u++; i = -i; i--; i = min(i, 4); *out = max(*in, 0.f); *out = fmin(*in, 1.f);");
    let tests = [
        "`-i` overflows the signed type `int`",
        "`i--` overflows the signed type `int`",
        "an operand of `max(*in, 0.f)` is NaN",
        "an operand of `max(*in, 0.f)` is NaN",
        "`max(*in, 0.f)` chooses between zeros of both signs",
        "`fmin(*in, 1.f)` chooses between zeros of both signs",
    ];
    assert_eq!(texts(&probed, ProbeRole::Undefined), tests);
}

#[test]
fn a_kernel_that_a_macro_makes_is_probed_once_it_is_expanded() {
    let source = "#define MAKE(name, op) kernel void name(global int *v) { v[0] = -op v[1]; }\nMAKE(k, -)";
    assert_eq!(try_probed(source, &ProbePlan::default()).unwrap_err(), RewriteError::Unreadable(2));
    let options = BuildOptions::default();
    let expanded = ParsedProgram::parse(source.as_bytes(), &options).unwrap().expanded(b"k", &options).unwrap();
    let probed = try_probed(str::from_utf8(&expanded.text).unwrap(), &ProbePlan::default()).unwrap();
    assert_eq!(statement(&probed, "v[0] = - - v[1];").line, 2);
}
