//! Which bytes count, and as what type.

mod memory;

use clreplay_compare::{Comparison, Number, Tolerance};
use memory::*;

#[test]
fn padding_does_not_count() {
    let vectors = Recorded::new(copied("int3"), &[1, 2, 3, 0, 4, 5, 6, 0]).under(Tolerance::EXACT);
    assert_eq!(vectors.against(&[1, 2, 3, 99, 4, 5, 6, 99]), Comparison::Equal);
    assert_eq!(difference(vectors.against(&[1, 2, 3, 99, 4, 9, 6, 0])).element.unwrap(), "int3[1].y");

    let structs = Recorded::new(copied("item"), &[(1u32, 0.5f32), (2, 0.5)]);
    assert_eq!(structs.against(&[(0xFFFF_FF01u32, 0.5f32), (2, 0.5)]), Comparison::Equal);
    let found = difference(structs.against(&[(1u32, 0.5f32), (2, 0.75)]));
    assert_eq!((&*found.scalar, found.element.as_deref()), ("float", Some("item[1].weight")));
}

#[test]
fn ignored_bytes_do_not_count() {
    let mut recorded = Recorded::new(copied("int"), &[1, 2, 3]);
    recorded.array.offset = 400;
    recorded.ignored.insert(404..408);
    assert_eq!(wrong(recorded.against(&[0, 0, 0])), [100, 102]);
}

#[test]
fn what_is_left_of_a_cut_value_is_compared_as_bytes() {
    let whole = bytes(&[1.0f32, 1.0, 1.0]);
    let mut recorded = Recorded::new(computed("float"), &whole[2..10]);
    recorded.array.offset = 2;
    let changed_at = |at: usize| {
        let mut actual = whole.clone();
        actual[at] ^= 1;
        let found = difference(recorded.against(&actual[2..10]));
        (found.scalar, found.first_index)
    };
    assert_eq!([3, 4, 8].map(changed_at), [("uchar".into(), 3), ("float".into(), 1), ("uchar".into(), 8)]);
}

#[test]
fn an_argument_may_point_into_its_object() {
    let recorded = Recorded::new(copied("int3").starting_at(4), &[0, 1, 2, 3, 0]);
    assert_eq!(recorded.against(&[0, 1, 2, 3, 99]), Comparison::Equal);
    assert_eq!(difference(recorded.against(&[0, 1, 2, 9, 0])).element.unwrap(), "int3[0].z");
}

#[test]
fn floats_behind_a_pointer_to_bytes_are_floats() {
    let buffer_type = output("uchar", "((global float *)out)[i] = in[i] * 0.3f;");
    let found = difference(Recorded::new(buffer_type, &[1.0f32, 2.0]).against(&[1.0f32, 2.5]));
    assert_eq!((&*found.scalar, found.first_index, found.actual), ("float", 1, Number::Float(2.5)));
    assert!(found.inferred[0].contains("casts it to float"));
}

#[test]
fn large_integers_are_told_apart() {
    let found = difference(Recorded::new(copied("ulong"), &[u64::MAX]).against(&[u64::MAX - 1]));
    assert_eq!((found.expected, found.max_error), (Number::Integer(u64::MAX.into()), Number::Integer(1)));
}

#[test]
fn stored_addresses_may_move_together() {
    let (old, new) = (0x7F00_0000_1000u64, 0x7E55_0000_8000u64);
    let buffer_type = output("ulong", "out[i] = (ulong)(in + i);");
    let recorded = Recorded::new(buffer_type.clone(), &[old, old + 8, old + 16, 5]);
    assert!(assert_excused(recorded.against(&[new, new + 8, new + 16, 5])).inferred[0].contains("addresses"));
    assert_eq!(wrong(recorded.against(&[new, new + 8, new + 24, 6])), [2, 3]);
    assert_eq!(wrong(recorded.against(&[new, new + 8, 0, 5])), [2]);
    assert_eq!(wrong(recorded.under(Tolerance::EXACT).against(&[new, new + 8, new + 16, 5])), [0, 1, 2]);
    for buffer_type in [copied("ulong"), buffer_type.with_fixed_addresses(1)] {
        assert_eq!(wrong(Recorded::new(buffer_type, &[old, old + 8]).against(&[new, new + 8])), [0, 1]);
    }
}
