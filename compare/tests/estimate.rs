//! The static rule.

mod memory;

use clreplay_compare::BufferType;
use clreplay_format::ImageShape;
use memory::*;
use opencl_sys as cl;

#[test]
fn it_lets_rounding_through_and_says_how_much() {
    let recorded = Recorded::new(computed("float"), &[1.0f32, 2.0]);
    let notes = assert_excused(recorded.estimated(&[1f32.next_up(), 2.0])).inferred;
    assert!(notes[0].contains("since there is no device") && notes[0].contains("1.19e-7"), "{notes:?}");
    assert_eq!(wrong(recorded.estimated(&[1.0f32, 2.02])), [1]);
}

#[test]
fn copies_and_integers_are_exact() {
    assert_eq!(wrong(Recorded::new(copied("float"), &[1.0f32]).estimated(&[1f32.next_up()])), [0]);
    assert_eq!(wrong(Recorded::new(output("int", "out[i] = in[i] * 3;"), &[1 << 30]).estimated(&[(1 << 30) + 1])), [0]);
}

#[test]
fn a_small_fault_shows_at_every_magnitude() {
    let values = [1e-20f32, 1e-3, 1.0, 1e20];
    let recorded = Recorded::new(output("float", "out[i] = in[i] * 0.3f;"), &values);
    assert_eq!(wrong(recorded.estimated(&values.map(|value| value * 1.01))), [0, 1, 2, 3]);
}

#[test]
#[allow(deprecated)]
fn a_mask_in_other_memory_or_in_the_array_hides_nothing() {
    let mask = Recorded::new(copied("float"), &[-1e9f32; 4]);
    let buffer_type = computed("float").computed_from(mask.array.buffer_type.magnitude(&mask.bytes));
    let recorded = Recorded::new(buffer_type, &[0.25f32, 0.5, 0.25, -1e9]);
    assert_eq!(wrong(recorded.estimated(&[0.0f32, 0.0, 0.0, -1e9])), [0, 1, 2]);
}

#[test]
fn a_sum_may_cancel() {
    assert_excused(Recorded::new(computed("float"), &[1.0f32, 1e-8, 1.0]).estimated(&[1.0f32, -2e-8, 1.0]));
}

#[test]
fn the_allowance_follows_the_precision() {
    let doubles = output("double", "out[i] = in[i] * in[i + 1];");
    assert_eq!(wrong(Recorded::new(doubles, &[1.0f64; 2]).estimated(&[1.0 + 1e-15, 1.0 + 1e-7])), [1]);
    let native = output("float", "out[i] = native_exp(in[i]);");
    assert_excused(Recorded::new(native, &[1.0f32]).estimated(&[1.0002f32]));
}

#[test]
fn a_normalised_channel_may_be_off_by_one() {
    let shape = ImageShape { channel_order: cl::CL_R, channel_type: cl::CL_UNORM_INT8, ..Default::default() };
    assert_eq!(wrong(Recorded::new(BufferType::image(&shape), &[7u8, 7, 255]).estimated(&[8u8, 9, 0])), [1, 2]);
}

#[test]
fn it_never_accepts_nan_or_infinity() {
    let recorded = Recorded::new(computed("float"), &[1.0, f32::INFINITY]);
    assert_eq!(wrong(recorded.estimated(&[f32::NAN, f32::MAX])), [0, 1]);
}
