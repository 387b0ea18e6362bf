//! The output of `printf`.

mod memory;

use clreplay_compare::{Basis, Comparison, Number, Rerun, Tolerance, Variation, compare_printed};
use memory::*;

const PRINTS_FLOATS: &str = r#"kernel void k(global float *in) { printf("%f\n", in[0] * in[1] + in[2]); }"#;

fn measured(expected: &str, actual: &str, rerun: impl Fn(Variation) -> String) -> Comparison {
    let mut reruns = |variation| Ok(Rerun { arrays: vec![rerun(variation).into()], basis: Basis::Operations });
    compare_printed([expected, actual].map(str::as_bytes), Some(&kernel(PRINTS_FLOATS)), &DEFAULT, Ok(&mut reruns))
}

/// For a kernel that prints the same in every rerun.
fn steady(expected: &str, actual: &str) -> Comparison {
    measured(expected, actual, |_| expected.into())
}

fn without_device(source: &str, expected: &str, actual: &str, tolerance: Tolerance) -> Comparison {
    compare_printed([expected, actual].map(str::as_bytes), Some(&kernel(source)), &tolerance, Err("no device".into()))
}

#[test]
fn lines_may_come_in_any_order_but_each_is_whole() {
    assert_eq!(steady("0: 1.50\n1: 2.50\ndone\n", "done\n1: 2.50\n0: 1.50\n"), Comparison::Equal);
    assert_eq!(difference(steady("0: 1.50\n1: 2.50\n", "0: 2.50\n1: 1.50\n")).count, 2);
}

#[test]
fn the_last_digit_of_a_fraction_may_differ() {
    for (expected, actual) in [("0.125", "0.126"), ("9.99e+02", "1.00e+03"), ("0x1.8p+1", "0x1.9p+1")] {
        assert_excused(steady(expected, actual));
        assert!(difference(without_device(PRINTS_FLOATS, expected, actual, Tolerance::EXACT)).is_printed());
    }
    assert_eq!(wrong(steady("0.125 7", "0.128 8")), [0, 1]);
}

#[test]
fn a_number_gets_its_own_spread() {
    let rerun = |variation| format!("b {:.6}\na 1.000000\n", 1.0 + 1e-3 * noise(variation));
    assert_excused(measured("a 1.000000\nb 1.000000\n", "a 1.000000\nb 1.000900\n", rerun));
    let found = difference(measured("a 1.000000\nb 1.000000\n", "a 1.000900\nb 1.000900\n", rerun));
    assert_eq!((&*found.scalar, found.count, found.actual), ("number", 1, Number::Float(1.0009)));
    assert_eq!(found.inferred[..2], ["the recording printed \"a 1.000000\"", "this run printed \"a 1.000900\""]);
}

#[test]
fn the_same_number_in_the_wrong_format_differs() {
    let pairs = [("1.50", "1.5"), ("1.50", "1.50e+00"), ("[  7]", "[7]"), ("+7", "7"), ("007", "7"), ("0xff", "0XFF")];
    for (expected, actual) in pairs {
        assert_eq!(difference(steady(expected, actual)).scalar, "line", "{expected} and {actual}");
    }
    assert_eq!(difference(steady("1.00,2.00", "1.00 2.00")).scalar, "line");
}

#[test]
fn a_zero_in_the_wrong_format_differs() {
    assert_eq!(difference(steady("0.000000", "0")).scalar, "line");
    for (expected, actual) in [("x=  0.00", "x= -0.00"), ("+0.0e+00", "-0.0e+00"), ("000.0", "-00.0")] {
        assert_eq!(steady(expected, actual), Comparison::Equal, "{expected} and {actual}");
    }
}

#[test]
fn each_driver_writes_nan_and_infinity_in_its_own_way() {
    for (expected, actual) in [("x=nan", "x=-nan"), ("x=nan", "x=NaN"), ("x=  nan", "x= -nan"), ("inf", "Infinity")] {
        assert_eq!(steady(expected, actual), Comparison::Equal, "{expected} and {actual}");
    }
    assert_eq!(wrong(steady("inf nan 1.0", "-inf 1.0 nan")), [0, 1, 2]);
}

#[test]
fn a_missing_or_repeated_line_is_quoted() {
    let found = difference(steady("item 1\nitem 2\nitem 3\n", "item 3\nitem 1\n"));
    assert_eq!((&*found.scalar, found.count, found.total), ("line", 1, 3));
    assert_eq!(found.inferred, ["the recording printed \"item 2\"", "this run printed no such line"]);
    assert_eq!(difference(steady("hello\n", "hello\nhello\n")).inferred[1], "this run printed \"hello\"");
    assert_eq!(difference(steady("hello\n", "")).count, 1);
}

#[test]
fn a_line_may_come_and_go_if_noise_makes_it() {
    let rerun = |variation| if noise(variation) > 0.0 { "done\n" } else { "above\ndone\n" }.to_owned();
    assert_excused(measured("above\ndone\n", "done\n", rerun));
    assert_eq!(difference(measured("above\ndone\n", "above\n", rerun)).scalar, "line");
}

#[test]
fn without_a_device_fractions_are_estimated_and_integers_are_exact() {
    assert_excused(without_device(PRINTS_FLOATS, "1000.000000", "1000.000061", DEFAULT));
    assert_eq!(wrong(without_device(PRINTS_FLOATS, "1000000", "1000001", DEFAULT)), [0]);
    assert_excused(without_device(PRINTS_FLOATS, "1000.0000", "1010.0000", Tolerance { rtol: Some(0.1), ..DEFAULT }));
}

#[test]
fn without_a_device_a_large_integer_does_not_loosen_a_fraction() {
    assert_eq!(wrong(without_device(PRINTS_FLOATS, "item 1000000: 0.5000", "item 1000000: 9.5000", DEFAULT)), [1]);
}

#[test]
fn addresses_differ_only_if_the_kernel_prints_none() {
    let prints_address = r#"kernel void k(global float *in) { printf("%p\n", in); }"#;
    assert_eq!(without_device(prints_address, "0x7f001000", "0x55aa00", DEFAULT), Comparison::Equal);
    assert_eq!(difference(without_device(PRINTS_FLOATS, "0x7f001000", "0x55aa00", DEFAULT)).scalar, "line");
}
