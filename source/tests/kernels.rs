//! Kernels' signatures and behaviour.

use clreplay_source::{
    AddressSpace, Behaviour, BuildOptions, ParameterKind, ParsedProgram, Scalar, ScalarPlace, Usage,
};

fn program(source: &str) -> ParsedProgram {
    ParsedProgram::parse(source.as_bytes(), &BuildOptions::default()).unwrap()
}

fn behaviour(source: &str) -> Behaviour {
    program(source).behaviour(b"k").unwrap()
}

fn stored_as(usage: &Usage) -> Vec<&str> {
    usage.stored_as.iter().map(|layout| layout.as_ref().map_or("?", |layout| layout.name())).collect()
}

#[test]
fn parameters_resolve_through_typedefs() {
    let program = program(
        "what is this; typedef __global const float4 *input; typedef sampler_t picker;
        __kernel __attribute__((reqd_work_group_size(2 * 4, 1, 1))) void k(input a, unsigned long n, local short s[],
            __write_only image2d_t out, image3d_t in, picker p, read_only pipe int q, constant void *c, strange x) {}",
    );
    let signature = program.signature(b"k").unwrap();
    let found = signature.parameters.iter().map(|p| (p.kind, p.read_only, p.layout.as_ref().map(|of| of.name())));
    let expected = [
        (ParameterKind::Pointer(AddressSpace::Global), true, Some("float4")),
        (ParameterKind::Value, true, Some("ulong")),
        (ParameterKind::Pointer(AddressSpace::Local), false, Some("short")),
        (ParameterKind::Image, false, None),
        (ParameterKind::Image, true, None),
        (ParameterKind::Sampler, true, None),
        (ParameterKind::Pipe, true, None),
        (ParameterKind::Pointer(AddressSpace::Constant), true, None),
        (ParameterKind::Unknown, false, None),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert_eq!(signature.required_group_size, Some([8, 1, 1]));
    assert_eq!(program.kernels(), [b"k"]);
}

#[test]
fn structs_have_their_padding() {
    let program = program(
        "enum { N = 1 + sizeof(short) }; struct __attribute__((packed)) tight { char c; int i; };
        typedef struct { char tag; float3 at; struct tight t[N]; union { float f; uint u; } bits;
            short late __attribute__((aligned(32))); } body;
        kernel void k(global body *b) {}",
    );
    let layout = program.signature(b"k").unwrap().parameters[0].layout.clone().unwrap();
    assert_eq!((layout.name(), layout.size(), layout.uniform()), ("body", 96, None));
    let place = |scalar, offset| Some(ScalarPlace { scalar, offset });
    assert_eq!([1, 28, 47, 66].map(|offset| layout.scalar_at(offset)), [None; 4]);
    assert_eq!(layout.scalar_at(96 + 21), place(Scalar::Float, 96 + 20));
    assert_eq!(layout.scalar_at(39), place(Scalar::Int, 38));
    assert_eq!(layout.scalar_at(49), place(Scalar::UChar, 49));
    assert_eq!([20, 38, 64].map(|offset| layout.path_at(offset)), [".at.y", ".t[1].i", ".late"]);
}

#[test]
fn casts_are_followed_through_variables_and_functions() {
    let found = behaviour(
        "global uchar *row(global uchar *base, int y) { return base + mad24(y, 64, 0); }
        void put(global float2 *to, float2 value) { *to = value; }
        kernel void k(global uchar *src, global uchar *dst, global uchar *raw, global half *h) {
            global float2 *to = 0;
            for (int y = 0; y < 4; y++) { if (y) put(to, (float2)(row(src, y)[0], 1.f)); to = (global float2 *)row(dst, y); }
            vstore4(vload4(0, src), 0, raw);
            vstore_half(native_sin(2.f), 0, h);
        }",
    );
    let [src, dst, raw, half] = &found.parameters[..] else { panic!() };
    assert!(src.read && !src.written && !dst.read && found.approximate && !found.depends_on_group_size);
    assert_eq!((stored_as(dst), dst.precision, dst.cancels), (vec!["float2"], Some(Scalar::Float), false));
    assert_eq!((stored_as(raw), raw.precision), (vec!["uchar"], None));
    assert!(half.written && half.cancels && !found.writes_elsewhere);
}

#[test]
fn appends_are_told_from_other_atomics() {
    let found = behaviour(
        "void reserve(global int *count, int *at) { *at = atomic_add(count, 2); }
        kernel void k(global int *count, global int *list, global int *bins, global int *rank, global int *plain) {
            int i = get_global_id(0), at;
            reserve(count, &at);
            if (at < 99) list[at + 1] = i;
            atomic_inc(&bins[i & 7]);
            rank[i] = at;
            { int at = i; plain[at] = 1; }
        }",
    );
    let facts: Vec<_> =
        found.parameters.iter().map(|usage| (usage.atomic, usage.appended, usage.holds_tickets)).collect();
    let (no, yes) = (false, true);
    assert_eq!(facts, [(yes, no, no), (no, yes, no), (yes, no, no), (no, no, yes), (no, no, no)]);
    assert!(found.atomics && !found.floats);
}

#[test]
fn a_queue_of_work_has_one_right_order() {
    let is_appended = |body| {
        let source =
            format!("kernel void k(global int *p, global int *n, global int *q) {{ int t = atomic_inc(n); {body}; }}");
        behaviour(&source).parameters[0].appended
    };
    assert_eq!(["p[t] = q[t]", "p[t] = t * t"].map(is_appended), [false; 2]);
    assert_eq!(["p[atomic_inc(n + 1)] = q[t]", "p[t] = q[get_global_id(0)]", "p[t] = 7"].map(is_appended), [true; 3]);
}

#[test]
fn a_scalar_argument_can_switch_an_access_off() {
    let is_sure = |body| {
        let source =
            format!("kernel void k(global int *p, global int *q, int f) {{ int i = get_global_id(0); {body}; }}");
        behaviour(&source).parameters[0].surely_read
    };
    assert_eq!(["if (i < f) *q = p[i]", "if (f) *q = 1; *q = *p"].map(is_sure), [true; 2]);
    assert_eq!(["if (f) *q = p[i]", "*q = f ? p[i] : 0", "*q = *(f ? p : q)"].map(is_sure), [false; 3]);
}

#[test]
fn dependence_on_the_group_size_is_found_in_called_functions() {
    let depends = |body| behaviour(&format!("void f() {{ {body}; }} kernel void k() {{ f(); }}")).depends_on_group_size;
    assert!(
        ["get_local_id(0)", "get_num_groups(0)", "barrier(1)", "local int a[4]", "sub_group_any(1)"].map(depends)
            == [true; 5]
    );
    assert!(!depends("get_global_size(0)"));
}

#[test]
fn what_cannot_be_followed_is_unknown() {
    let deep = format!("{}1{}", "(".repeat(5000), ")".repeat(5000));
    for body in ["linked(p)", "asm(\"nop\")", "enqueue_kernel(q, 0, r, ^{ *p = 1; })", &deep] {
        let program = program(&format!("void linked(global int *); kernel void k(global int *p) {{ {body}; }}"));
        assert!(program.signature(b"k").is_some() && program.behaviour(b"k").is_none());
    }
    assert!(behaviour("kernel void k(global ulong *p) { *(global int *)p[0] = 1; }").writes_elsewhere);
}

#[test]
fn variables_that_outlast_a_launch_are_told_from_constants() {
    let uses = |(outside, inside): (&str, &str)| {
        behaviour(&format!("{outside}; kernel void k(global int *p) {{ {inside}; *p = v[0]; }}")).program_variables
    };
    assert_eq!([("global int v[2]", ""), ("int v[2]", ""), ("", "static global int v[2]")].map(uses), [true; 3]);
    assert_eq!(
        [("constant int v[] = {1}", ""), ("global int w", "int v[2]"), ("", "global int *v = p")].map(uses),
        [false; 3]
    );
}
