//! The rules, on memory made up for each.

use super::*;
use clreplay_format::ImageShape;
use clreplay_source::{Options, Program};
use opencl_sys as cl;

const DEFAULT: Tolerance = Tolerance { exact: false, rtol: None, atol: None, ulp: None };

/// The first argument, `p`, of a kernel with this body.
fn subject(pointee: &str, body: &str, options: &str) -> Subject {
    let source = format!("kernel void k(global {pointee} *p, global int *n, float x, int i) {{ {body}; }}");
    let options = Options::parse(options.as_bytes());
    let program = Program::parse(source.as_bytes(), &options).unwrap();
    Subject::argument(KernelTypes::new(&program, b"k", &options).as_ref(), 0, None)
}

fn sums() -> Subject {
    subject("float", "p[i] = x - sin(x)", "")
}

fn bytes(floats: &[f32]) -> Vec<u8> {
    floats.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// The count and first index of what differs.
fn faults(subject: &Subject, expected: &[u8], actual: &[u8], tolerance: Tolerance) -> Option<(u64, u64)> {
    match compare(&Compared::whole(expected, actual), subject, &tolerance) {
        Comparison::Differs(found) => Some((found.count, found.first_index)),
        _ => None,
    }
}

fn float_faults(subject: &Subject, expected: &[f32], actual: &[f32]) -> Option<(u64, u64)> {
    faults(subject, &bytes(expected), &bytes(actual), DEFAULT)
}

fn scaled(values: &[f32], index: usize, by: f32) -> Vec<f32> {
    let mut values = values.to_vec();
    values[index] *= by;
    values
}

#[test]
fn cancellation_is_rounding() {
    let mut random = fastrand::Rng::with_seed(1);
    for count in [20, 300, 20_000] {
        let operands: Vec<[f32; 3]> = (0..count).map(|_| [0; 3].map(|_| 1000.0 * random.f32())).collect();
        let plain: Vec<f32> = operands.iter().map(|[a, b, c]| a * b - 500.0 * c).collect();
        let fused: Vec<f32> = operands.iter().map(|[a, b, c]| a.mul_add(*b, -500.0 * c)).collect();
        assert_eq!(float_faults(&sums(), &plain, &fused), None);
        assert_eq!(float_faults(&sums(), &plain, &scaled(&fused, 7, 1.001)), Some((1, 7)));
    }
}

#[test]
fn results_that_are_all_noise_are_judged_by_the_inputs() {
    let (expected, actual) = (bytes(&[0.0; 100]), bytes(&[3e-8; 100]));
    let given = |input: f64| {
        let magnitude = move || input;
        let memory = Compared { input_magnitude: Some(&magnitude), ..Compared::whole(&expected, &actual) };
        matches!(compare(&memory, &sums(), &DEFAULT), Comparison::Excused(_))
    };
    assert!(given(sums().magnitude(&bytes(&[0.5; 9]))) && !given(1e-6));
}

#[test]
fn a_small_fault_shows_at_every_magnitude() {
    let mut random = fastrand::Rng::with_seed(2);
    let expected: Vec<f32> = (0..1000).map(|_| 10f32.powf(20.0 * random.f32() - 10.0)).collect();
    let noisy: Vec<f32> = expected.iter().map(|value| f32::from_bits(value.to_bits() + random.u32(0..3))).collect();
    assert_eq!(float_faults(&sums(), &expected, &noisy), None);
    for index in (0..1000).step_by(13) {
        for (subject, actual) in
            [(sums(), &noisy), (subject("float", "p[i] = x + x", "-cl-fast-relaxed-math"), &expected)]
        {
            assert_eq!(float_faults(&subject, &expected, &scaled(actual, index, 1.001)), Some((1, index as u64)));
        }
    }
    let all_wrong: Vec<f32> = expected.iter().map(|value| value * 1.001).collect();
    assert!(float_faults(&sums(), &expected, &all_wrong).is_some());
}

#[test]
fn inexact_functions_may_be_off_throughout() {
    let expected: Vec<f32> = (1..200).map(|n| n as f32).collect();
    let actual: Vec<f32> = expected.iter().map(|value| value * 1.0005).collect();
    assert_eq!(float_faults(&subject("float", "p[i] = native_exp(x)", ""), &expected, &actual), None);
    assert_eq!(float_faults(&subject("float", "p[i] = exp(x)", "-cl-fast-relaxed-math"), &expected, &actual), None);
    assert_eq!(float_faults(&subject("float", "p[i] = exp(x)", ""), &expected, &actual), Some((199, 0)));
}

#[test]
fn inexact_functions_may_be_off_in_a_few_small_floats() {
    let expected: Vec<f32> = (0..1000).map(|n| 100.0 * 0.99f32.powi(n)).collect();
    let quiet: Vec<f32> = expected.iter().map(|value| value * 1.000_001).collect();
    for indexes in [&[400][..], &[400, 500, 600]] {
        let off = |body, by| {
            let actual = indexes.iter().fold(quiet.clone(), |values, at| scaled(&values, *at, by));
            float_faults(&subject("float", body, ""), &expected, &actual)
        };
        let found = Some((indexes.len() as u64, 400));
        assert_eq!(off("p[i] += native_exp(x)", 1.00023), None);
        assert_eq!([off("p[i] += native_exp(x)", 1.001), off("p[i] += exp(x)", 1.00023)], [found; 2]);
    }
    let doubles = subject("double", "p[i] *= 3.0", "-cl-fast-relaxed-math");
    let [expected, actual] = [1.0, 1.00023].map(|last| [vec![1.0; 99], vec![last]].concat());
    let [expected, actual] = [expected, actual].map(|it| it.into_iter().flat_map(f64::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(faults(&doubles, &expected, &actual, DEFAULT), Some((1, 99)));
}

#[test]
fn new_nans_and_infinities_are_faults_under_any_tolerance() {
    let expected = bytes(&[f32::NAN, 1.0, f32::MAX, f32::INFINITY, f32::NAN, 0.0]);
    let actual = bytes(&[-f32::NAN, f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1.0, -0.0]);
    let loose = Tolerance { rtol: Some(1e9), ulp: Some(u64::MAX), ..DEFAULT };
    assert_eq!([DEFAULT, loose].map(|tolerance| faults(&sums(), &expected, &actual, tolerance)), [Some((4, 1)); 2]);
    assert_eq!(faults(&sums(), &expected, &actual, Tolerance::EXACT), Some((5, 1)));
}

#[test]
fn overrides_replace_the_default() {
    let under =
        |tolerance| faults(&sums(), &bytes(&[1.0, 100.0]), &bytes(&[1.0 + 3.0 * f32::EPSILON, 101.0]), tolerance);
    assert_eq!(under(Tolerance { rtol: Some(0.02), ..DEFAULT }), None);
    assert_eq!(under(Tolerance { atol: Some(0.5), ..DEFAULT }), Some((1, 1)));
    assert_eq!(under(Tolerance { ulp: Some(3), ..DEFAULT }), Some((1, 1)));
    assert_eq!(under(Tolerance { ulp: Some(2), ..DEFAULT }), Some((2, 0)));
}

#[test]
fn each_float_type_has_its_own_tolerance() {
    let double =
        |body, actual: f64| faults(&subject("double", body, ""), &1f64.to_le_bytes(), &actual.to_le_bytes(), DEFAULT);
    assert_eq!([double("p[i] *= 3.0", 1.0 + 1e-14), double("p[i] *= 3.0", 1.0 + 1e-7)], [None, Some((1, 0))]);
    assert_eq!(double("p[i] = exp(x)", 1.0 + 1e-7), None);
    let half = |step| faults(&subject("half", "vstore_half(x, i, p)", ""), &[0, 0x3C], &[step, 0x3C], DEFAULT);
    assert_eq!([half(1), half(2)], [None, Some((1, 0))]);
}

#[test]
fn padding_and_ignored_bytes_do_not_count() {
    let bodies = subject("struct body { char tag; float3 at; }", "p[i].at = x", "");
    let (expected, mut actual) = ([0; 64], [0; 64]);
    (actual[1], actual[31]) = (9, 9);
    assert_eq!(compare(&Compared::whole(&expected, &actual), &bodies, &Tolerance::EXACT), Comparison::Equal);
    (actual[32], actual[55]) = (1, 0x40);
    let ignored = Ranges::from(32..33);
    let memory = Compared { offset: 30, ignored: Some(&ignored), ..Compared::whole(&expected[30..], &actual[30..]) };
    let Comparison::Differs(found) = compare(&memory, &bodies, &DEFAULT) else { panic!() };
    assert_eq!((&*found.scalar, found.count, found.first_index, found.actual), ("float", 1, 13, Number::Float(2.0)));
    assert_eq!(found.element.unwrap(), "struct body[1].at.y");
}

#[test]
fn floats_behind_bytes_are_floats() {
    let (expected, actual) = ([1.0, 2.0], [1.0 + f32::EPSILON, 2.002]);
    assert_eq!(float_faults(&subject("uchar", "*(global float *)(p + i) = x", ""), &expected, &actual), Some((1, 1)));
    assert_eq!(float_faults(&subject("uchar", "*(global int *)(p + i) = x", ""), &expected, &actual), Some((2, 0)));
    let mixed = subject("uchar", "*(global float *)p = x; *(global int *)(p + 4) = i", "");
    assert_eq!(float_faults(&mixed, &[1.0, f32::from_bits(7)], &[actual[0], f32::from_bits(8)]), Some((1, 1)));
}

#[test]
fn only_a_few_pixels_rounded_from_floats_may_be_one_step_off() {
    let off = |body, count: usize, by: u8, tolerance| {
        let mut actual = [100; 200];
        actual[..count].fill(100 + by);
        faults(&subject("uchar", body, ""), &[100; 200], &actual, tolerance).is_some()
    };
    let rounds = "p[i] = convert_uchar_sat(x * 3)";
    assert!(!off(rounds, 10, 1, DEFAULT) && !off(rounds, 200, 2, Tolerance { atol: Some(2.0), ..DEFAULT }));
    assert!(off(rounds, 11, 1, DEFAULT) && off(rounds, 1, 2, DEFAULT) && off(rounds, 1, 1, Tolerance::EXACT));
    assert!(off("*n = x * 3; p[i] = i / 3", 1, 1, Tolerance { atol: Some(2.0), ..DEFAULT }));
}

#[test]
fn normalised_channels_may_be_one_step_off() {
    let differs = |channel_type, actual: u16| {
        let image = Subject::image(&ImageShape { channel_type, ..ImageShape::default() });
        faults(&image, &[0; 2], &actual.to_le_bytes(), DEFAULT).is_some()
    };
    assert!(!differs(cl::CL_UNORM_INT8, 0x0101) && differs(cl::CL_UNORM_INT8, 2) && differs(cl::CL_UNORM_INT8, 255));
    assert!(!differs(cl::CL_SNORM_INT16, 0xFFFF) && differs(cl::CL_UNSIGNED_INT8, 1));
    assert!(!differs(cl::CL_UNORM_SHORT_555, 0x8421) && differs(cl::CL_UNORM_SHORT_565, 0x0040));
}

#[test]
fn appended_elements_may_come_in_any_order() {
    let list = subject("float2", "p[atomic_inc(n)] = x", "");
    let expected = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let rotated = [5.0, 6.0, 1.0, 2.000001, 3.0, 4.0];
    assert_eq!(float_faults(&list, &expected, &rotated), None);
    assert_eq!(float_faults(&list, &expected, &scaled(&rotated, 5, 1.001)), Some((1, 5)));
    assert!(float_faults(&list, &expected, &[1.0, 4.0, 3.0, 2.0, 5.0, 6.0]).is_some());
    assert!(faults(&list, &bytes(&expected), &bytes(&rotated), Tolerance::EXACT).is_some());
    assert!(float_faults(&subject("float2", "atomic_inc(n); p[i] = x", ""), &expected, &rotated).is_some());
}

#[test]
fn numbers_survive_json() {
    let numbers = [Number::Float(f64::NEG_INFINITY), Number::Float(2.0), Number::Integer(1 << 60), Number::Integer(-1)];
    let text = serde_json::to_string(&numbers).unwrap();
    assert_eq!(text, r#"["-Infinity",2.0,"1152921504606846976",-1]"#);
    assert_eq!(serde_json::from_str::<[Number; 4]>(&text).unwrap(), numbers);
    assert_eq!(serde_json::from_str::<Number>("3.7688e-41").unwrap(), Number::Float(3.7688e-41));
}

#[test]
fn inexact_arithmetic_may_be_noisy_in_a_few_large_values_only() {
    let native = subject("float", "p[i] = 500 * (native_powr(x, x) - x)", "");
    let expected: Vec<f32> = (0..1000).map(|n| 100.0 * 0.99f32.powi(n)).collect();
    let noisy_at = |indexes: [usize; 3]| {
        let quiet: Vec<f32> = expected.iter().map(|value| value * 1.000_001).collect();
        float_faults(&native, &expected, &indexes.iter().fold(quiet, |values, at| scaled(&values, *at, 1.001)))
    };
    assert_eq!(noisy_at([50, 100, 150]), None);
    assert_eq!(noisy_at([400, 500, 600]), Some((3, 400)));
}
