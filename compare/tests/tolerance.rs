//! The bounds that a user gives.

mod memory;

use clreplay_compare::{Allowance, BufferType, Tolerance};
use clreplay_source::Scalar;
use memory::*;

const RELATIVE: Tolerance = Tolerance { rtol: Some(0.01), ..DEFAULT };
const ABSOLUTE: Tolerance = Tolerance { atol: Some(2.0), ..DEFAULT };

#[test]
fn rtol_is_a_fraction_of_the_recorded_value_and_adds_to_atol() {
    let recorded = Recorded::new(computed("float"), &[1.0f32, 100.0, 1000.0]);
    assert_eq!(wrong(recorded.under(RELATIVE).against(&[1.5f32, 102.5, 1009.0])), [0, 1]);
    assert_eq!(wrong(recorded.under(ABSOLUTE).against(&[1.5f32, 102.5, 1009.0])), [1, 2]);
    assert_excused(recorded.under(Tolerance { atol: Some(2.0), ..RELATIVE }).against(&[1.5f32, 102.5, 1009.0]));
}

#[test]
fn ulp_counts_representable_values_on_both_sides_of_a_power_of_two() {
    let recorded = Recorded::new(computed("float"), &[1.0f32; 4]).under(Tolerance { ulp: Some(2), ..DEFAULT });
    let actual = [-3, -2, 2, 3].map(|steps| f32::from_bits(1f32.to_bits().wrapping_add_signed(steps)));
    assert_eq!(wrong(recorded.against(&actual)), [0, 3]);
}

#[test]
fn a_tolerance_replaces_the_measured_allowance() {
    let recorded = Recorded::new(computed("float"), &[1.0f32]);
    let rerun = |variation| vec![1.0 + 0.2 * noise(variation)];
    assert_excused(recorded.measured(&[1.1], rerun));
    assert_eq!(wrong(recorded.under(RELATIVE).measured(&[1.1], rerun)), [0]);
    assert_eq!(wrong(recorded.under(Tolerance::EXACT).measured(&[1f32.next_up()], rerun)), [0]);
}

#[test]
fn no_tolerance_accepts_a_new_nan_or_infinity() {
    let huge = Tolerance { rtol: Some(1e300), atol: Some(1e300), ulp: Some(u64::MAX), exact: false };
    let recorded = Recorded::new(computed("float"), &[1.0, f32::MAX, f32::INFINITY, f32::NAN]).under(huge);
    assert_eq!(wrong(recorded.against(&[f32::NAN, f32::INFINITY, f32::MAX, 1.0])), [0, 1, 2, 3]);
}

#[test]
fn two_subnormals_agree_under_rtol() {
    let recorded = Recorded::new(computed("float"), &[1e-40f32, 1e-40, 0.0, 1e-40]).under(RELATIVE);
    assert_eq!(wrong(recorded.against(&[3e-40f32, 0.0, 1e-39, 1e-36])), [3]);
}

#[test]
fn rtol_is_not_lost_just_below_the_least_normal_number() {
    let (normal, subnormal) = (f32::MIN_POSITIVE, f32::MIN_POSITIVE.next_down());
    let recorded =
        Recorded::new(computed("float"), &[normal, subnormal]).under(Tolerance { rtol: Some(2.0), ..DEFAULT });
    assert_excused(recorded.against(&[2.5 * normal; 2]));
}

#[test]
fn integers_get_a_tolerance_only_if_they_were_rounded_or_picked() {
    let counted = output("int", "out[i] = in[i] + 1;");
    let rounded = output("int", "out[i] = in[i] * 0.3f;");
    let wrong_as = |buffer_type| wrong(Recorded::new(buffer_type, &[100, 100]).under(ABSOLUTE).against(&[102, 103]));
    assert_eq!(wrong_as(counted.selected_by_user(None)), [1]);
    assert_eq!(wrong_as(counted), [0, 1]);
    assert_eq!(wrong_as(rounded), [1]);
}

#[test]
fn memory_of_unknown_type_is_taken_for_float_under_a_tolerance() {
    let recorded = Recorded::new(BufferType::bytes(), &[1.0f32]);
    assert_eq!(difference(recorded.against(&[1.001f32])).scalar, "uchar");
    assert!(assert_excused(recorded.under(RELATIVE).against(&[1.001f32])).inferred[0].contains("as float"));
    // These would be subnormal floats.
    assert_eq!(wrong(Recorded::new(BufferType::bytes(), &[1, 2]).under(RELATIVE).against(&[1, 3])), [1]);
}

#[test]
fn appended_values_of_unknown_type_can_be_estimated_under_a_tolerance() {
    let recorded = Recorded::new(output("unknown_t", "out[atomic_inc(count)] = in[i];"), &[1.0f32, 2.0]);
    assert_eq!(wrong(recorded.under(RELATIVE).estimated(&[1.001f32, 3.0])), [1]);
}

#[test]
fn the_user_can_give_the_type() {
    let buffer_type = copied("uchar").selected_by_user(Some(Scalar::Double));
    let found = difference(Recorded::new(buffer_type, &[1.0f64, 1.0]).under(RELATIVE).against(&[1.001f64, 1.1]));
    assert_eq!((&*found.scalar, found.first_index, found.count), ("double", 1, 1));
}

#[test]
fn an_allowance_can_carry_the_tolerance() {
    let recorded = Recorded::new(computed("float"), &[1.0f32, 1000.0]);
    let allowance = Allowance::default().with_overrides(&recorded.array, &recorded.bytes, &RELATIVE);
    assert_eq!(wrong(recorded.allowing(&[1.02f32, 1009.0], &allowance)), [0]);
    assert_eq!(allowance.with_overrides(&recorded.array, &recorded.bytes, &Tolerance::EXACT), Allowance::default());
}
