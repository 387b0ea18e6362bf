//! Each use of `double` that is not emulated is refused.

use clreplay_source::{BuildOptions, ParsedProgram, RewriteError};

fn emulated(source: &str) -> Result<Option<Vec<u8>>, RewriteError> {
    let options = BuildOptions::default();
    ParsedProgram::parse(source.as_bytes(), &options).unwrap().with_emulated_doubles(&[b"k"], &options)
}

fn with(before: &str, body: &str) -> Result<Option<Vec<u8>>, RewriteError> {
    emulated(&format!("{before} kernel void k(global float *p) {{ double d = p[0]; {body} }}"))
}

#[test]
fn only_what_the_kernels_need_counts() {
    assert_eq!(emulated("kernel void j(global double *p) {} kernel void k(global float *p) { *p *= 0.1; }"), Ok(None));
    assert!(with("kernel void j(global double *p) {}", "p[1] = d / sizeof(d);").unwrap().is_some());
}

#[test]
fn other_uses_are_refused() {
    let refused = Err(RewriteError::Double(1));
    for parameter in ["double x", "global double *x", "double2 x", "local double *x"] {
        assert_eq!(emulated(&format!("kernel void k({parameter}) {{ double d; }}")), refused, "{parameter}");
    }
    for (before, body) in [
        ("", "p[0] = sqrt(d);"),
        ("", "p[0] = sqrt(2.0);"),
        ("", "p[0] = convert_float(d);"),
        ("", "printf(\"%f\", d);"),
        ("", "p[0] = d * M_PI;"),
        ("", "d++;"),
        ("", "*p++ += d;"),
        ("", "bool b = d;"),
        ("", "double a[2];"),
        ("", "local double shared;"),
        ("", "p[0] = *(float *)&d;"),
        ("", "double e = {1};"),
        ("", "float a[1] = {d};"),
        ("", "p[0] = ((double2)(1, 2)).x;"),
        ("", "p[0] = sizeof(d * p[0]);"),
        ("", "__typeof__(d) e = 1;"),
        ("", "__auto_type e = d;"),
        ("", "switch (1) { case (int)((double)1 / 2 * 2): break; }"),
        ("typedef double real; constant float third = (real)1 / 3;", "p[0] = third;"),
        ("constant float third = 1.0 / 3;", "p[0] = third;"),
        ("constant double one = 1;", "p[0] = one;"),
        ("struct pair { double a, b; };", "struct pair x = {1, 2};"),
        ("typedef double two __attribute__((ext_vector_type(2)));", "two x = 1;"),
        ("double elsewhere(double);", "p[0] = elsewhere(1);"),
        ("__attribute__((overloadable)) float sqrt(double x) { return x; }", "p[0] = sqrt(p[0]);"),
    ] {
        assert_eq!(with(before, body), refused, "{before} {body}");
    }
    assert_eq!(with("#error no doubles\n", ""), Err(RewriteError::Unreadable(1)));
}

#[test]
fn a_product_that_may_be_fused_is_refused() {
    let (off, body) = ("#pragma OPENCL FP_CONTRACT OFF\n", "d *= p[1]; p[0] = d - 1;");
    assert_eq!(with("", body), Err(RewriteError::Double(1)));
    assert!(with(off, body).unwrap().is_some());
    assert!(with(off, &format!("\n#pragma OPENCL FP_CONTRACT ON\n{body}")).is_err());
}
