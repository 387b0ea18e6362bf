//! What a measured spread allows.

mod memory;

use clreplay_compare::{
    Allowance, Basis, BufferType, Comparison, Measured, Number, Rerun, Tolerance, Unmeasured, measure,
};
use clreplay_format::ImageShape;
use memory::*;
use opencl_sys as cl;

#[test]
fn a_copy_must_be_exact() {
    let values = [1.5f32, 0.1, -1e9];
    let recorded = Recorded::new(copied("float"), &values);
    assert_eq!(recorded.against(&values), Comparison::Equal);
    assert_eq!(wrong(recorded.measured(&[1.5, 0.1f32.next_up(), -1e9], |_| values.into())), [1]);
}

#[test]
fn a_spread_covers_only_its_own_value() {
    let recorded = Recorded::new(computed("float"), &[1.0f32, 1.0, -1e9]);
    let rerun = |variation| vec![1.0 + 1e-3 * noise(variation), 1.0, -1e9 + 1e3 * noise(variation)];
    let excuse = assert_excused(recorded.measured(&[1.001, 1.0, -1e9 + 512.0], rerun));
    assert_eq!((excuse.rounding, excuse.unstable), (true, 0));
    assert_eq!(wrong(recorded.measured(&[1.001, 1.0001, -1e9], rerun)), [1]);
    assert_eq!(wrong(recorded.measured(&[1.1, 1.0, -1e9], rerun)), [0]);
}

#[test]
fn a_faulty_build_does_not_widen_its_own_allowance() {
    let recorded = Recorded::new(computed("float"), &[1.0f32]);
    assert_eq!(wrong(recorded.measured(&[2.0], |variation| vec![2.0 + 1e-6 * noise(variation)])), [0]);
}

#[test]
fn a_race_never_widens_an_allowance() {
    let (recorded, mut runs) = (Recorded::new(computed("float"), &[1.0f32, 1.0]), 0.0);
    let racing = |variation| {
        runs += 1.0;
        vec![runs, 1.0 + 0.01 * noise(variation)]
    };
    let found = difference(recorded.measured(&[1.5, 1.01], racing));
    assert_eq!((found.count, found.first_index, found.allowed), (1, 0, Number::Float(0.0)));
}

#[test]
fn a_value_that_was_once_seen_to_race_gets_no_allowance() {
    let (recorded, mut runs) = (Recorded::new(computed("float"), &[100.0f32]), 0);
    let racing_at_first = |variation| {
        runs += 1;
        vec![if runs == 2 { 90.0 } else { 100.0 + noise(variation) }]
    };
    assert_eq!(wrong(recorded.measured(&[101.0], racing_at_first)), [0]);
}

#[test]
fn a_rounded_integer_may_take_its_neighbour_only() {
    let recorded = Recorded::new(output("uchar", "out[i] = in[i] * 0.3f;"), &[100u8, 100]);
    let rerun = |variation| vec![100 + u8::from(noise(variation) > 0.0), 100];
    assert_excused(recorded.measured(&[101, 100], rerun));
    assert_eq!(wrong(recorded.measured(&[103, 101], rerun)), [0, 1]);
}

#[test]
fn nan_and_infinity_pass_only_where_noise_gives_them() {
    let recorded = Recorded::new(computed("float"), &[1.0f32, 1.0]);
    let rerun = |variation| vec![if noise(variation) > 0.0 { f32::NAN } else { 1.0 }, 1.0 + 1e30 * noise(variation)];
    for special in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        assert_eq!(assert_excused(recorded.measured(&[special, 1.0], rerun)).unstable, 1);
        let found = difference(recorded.measured(&[1.0, special], rerun));
        assert_eq!((found.first_index, found.max_error), (1, Number::Float(f64::INFINITY)));
    }
}

#[test]
fn all_nans_are_equal_and_the_two_infinities_are_not() {
    let recorded = Recorded::new(computed("float"), &[f32::NAN, f32::INFINITY]);
    assert_eq!(recorded.against(&[f32::from_bits(0xFFC0_1234), f32::INFINITY]), Comparison::Equal);
    assert_eq!(wrong(recorded.against(&[0.0, f32::NEG_INFINITY])), [0, 1]);
}

#[test]
fn arithmetic_may_give_either_zero_but_a_copy_keeps_its_sign() {
    assert_excused(Recorded::new(computed("float"), &[0.0f32]).against(&[-0.0f32]));
    assert_eq!(wrong(Recorded::new(copied("float"), &[0.0f32]).against(&[-0.0f32])), [0]);
    assert_eq!(wrong(Recorded::new(computed("float"), &[0.0f32]).under(Tolerance::EXACT).against(&[-0.0f32])), [0]);
}

#[test]
fn a_flushed_subnormal_passes_only_if_reruns_near_zero_flush_it() {
    let recorded = Recorded::new(computed("float"), &[1e-40f32]);
    assert_excused(recorded.measured(&[0.0], |it| vec![if it.near_zero && noise(it) > 0.0 { 0.0f32 } else { 1e-40 }]));
    assert_eq!(wrong(recorded.measured(&[0.0], |_| vec![1e-40f32])), [0]);
}

#[test]
fn a_packed_pixel_is_compared_channel_by_channel() {
    let shape = ImageShape { channel_order: cl::CL_RGB, channel_type: cl::CL_UNORM_SHORT_555, ..Default::default() };
    let pixel = |red: u16, green: u16, blue: u16| red << 10 | green << 5 | blue;
    let recorded = Recorded::new(BufferType::image(&shape), &[pixel(10, 10, 31)]);
    let rerun = |variation| vec![pixel(10 + u16::from(noise(variation) > 0.0), 10, 31)];
    assert_excused(recorded.measured(&[pixel(11, 10, 31)], rerun));
    assert_eq!(wrong(recorded.measured(&[pixel(10, 10, 21)], rerun)), [0]);
    // As integers these two are neighbours.
    assert_eq!(difference(recorded.measured(&[pixel(10, 11, 0)], rerun)).max_error, Number::Integer(31));
    assert_eq!(recorded.against(&[pixel(10, 10, 31) | 1 << 15]), Comparison::Equal);
}

#[test]
fn a_finding_has_the_largest_error_with_its_place_and_allowance() {
    let recorded = Recorded::new(computed("float"), &[8.0f32; 4]);
    let rerun = |variation| vec![8.0, 8.0 + 100.0 * noise(variation), 8.0 + 0.125 * noise(variation), 8.0];
    let found = difference(recorded.measured(&[9.0, 58.0, 12.0, 8.0], rerun));
    assert_eq!((found.count, found.total, found.first_index), (2, 4, 0));
    assert_eq!((found.expected, found.actual), (Number::Float(8.0), Number::Float(9.0)));
    assert_eq!((found.max_error, found.max_index), (Number::Float(4.0), 2));
    assert!(matches!(found.allowed, Number::Float(0.25..4.0)), "{found:?}");
    assert!(found.largest_error_note().unwrap().starts_with("the largest error is 4.0, at index 2, where "));
}

#[test]
fn a_value_whose_spread_is_as_large_as_itself_is_unstable() {
    let recorded = Recorded::new(computed("float"), &[1e-7f32, 1.0]);
    let rerun = |variation| vec![1e-7 + 1e-6 * noise(variation), 1.0 + 1e-6 * noise(variation)];
    let excuse = assert_excused(recorded.measured(&[-3e-7, 1.000001], rerun));
    assert_eq!(excuse.unstable, 1);
    assert!(excuse.unstable_note().unwrap().to_string().starts_with("1 value cannot be compared"));
}

#[test]
fn a_value_that_passes_soon_costs_fewer_reruns_than_a_wrong_one() {
    let reruns_for = |actual: f32| {
        let mut runs = 0;
        Recorded::new(computed("float"), &[1.0f32]).measured(&[actual], |variation| {
            runs += 1;
            vec![1.0 + 1e-3 * noise(variation)]
        });
        runs
    };
    assert!(reruns_for(1.0005) < reruns_for(2.0));
}

#[test]
fn an_allowance_can_be_measured_before_the_run_that_it_is_for() {
    let recorded = Recorded::new(computed("double"), &[1.0f64, 1.0]);
    let basis = Basis::Inputs("it has no source".into());
    let mut reruns =
        |it| Ok(Rerun { arrays: vec![bytes(&[1.0 + 1e-9 * f64::from(noise(it)), 1.0])], basis: basis.clone() });
    let allowance = measure(Measured::Arrays(std::slice::from_ref(&recorded.array)), &mut reruns).unwrap().remove(0);
    assert!((2e-9..1e-7).contains(&allowance.largest(&recorded.array)));
    assert_eq!(wrong(recorded.allowing(&[1.0 + 1e-9; 2], &allowance)), [1]);
    let notes = assert_excused(recorded.allowing(&[1.0 + 1e-9, 1.0], &allowance)).inferred;
    assert!(notes[0].contains("since it has no source") && notes[0].contains("1.00e-9"), "{notes:?}");
}

#[test]
fn reruns_that_cannot_be_made_allow_nothing() {
    let (recorded, actual) = (Recorded::new(computed("float"), &[1.0f32]), bytes(&[2.0f32]));
    let with = |result: Result<Rerun, Unmeasured>| {
        measure(Measured::Pairs(&[recorded.pair(&actual)]), &mut |_| result.clone())
    };
    assert_eq!(with(Err(Unmeasured::NoNoise)), Ok(vec![Allowance::default()]));
    assert_eq!(with(Err(Unmeasured::Failed("it hangs".into()))), Err("it hangs".into()));
    assert!(with(Ok(Rerun { arrays: vec![vec![0; 3]], basis: Basis::Operations })).is_err());
}

#[test]
fn a_fault_in_the_run_without_noise_is_no_spread() {
    let (recorded, mut runs) = (Recorded::new(computed("float"), &[100.0f32]), 0);
    let wrong_at_first = |variation| {
        runs += 1;
        vec![if runs == 1 { 150.0 } else { 100.0 + noise(variation) }]
    };
    assert_eq!(wrong(recorded.measured(&[150.0], wrong_at_first)), [0]);
}
