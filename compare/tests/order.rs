//! Places that exchange their values when work-items run in another order.

mod memory;

use clreplay_compare::{
    Basis, BufferType, Comparison, Measured, Number, Rerun, Tolerance, Variation, compare, measure,
};
use memory::*;

fn appended(element: &str) -> BufferType {
    output(element, "out[atomic_inc(count)] = in[i];")
}

/// The values in the order that a variation gives the work-items.
fn permuted<T: Copy>(values: &[T], variation: Variation) -> Vec<T> {
    let mut values = values.to_vec();
    match variation.seeds().order {
        0 => {}
        1 => values.reverse(),
        seed => fastrand::Rng::with_seed(seed.into()).shuffle(&mut values),
    }
    values
}

#[test]
fn appended_values_may_come_in_any_order() {
    let values = [10, 20, 30, 40, 50];
    let (recorded, rerun) = (Recorded::new(appended("int"), &values), |variation| permuted(&values, variation));
    assert!(!assert_excused(recorded.measured(&[30, 10, 50, 20, 40], rerun)).rounding);
    assert_excused(recorded.estimated(&[30, 10, 50, 20, 40]));
    assert_eq!(wrong(recorded.under(Tolerance::EXACT).measured(&[20, 10, 30, 40, 50], rerun)), [0, 1]);
}

#[test]
fn places_that_no_order_moves_are_compared_in_place() {
    let values = [10, 20, 30, 40];
    assert_eq!(wrong(Recorded::new(appended("int"), &values).measured(&[40, 20, 30, 10], |_| values.into())), [0, 3]);
    assert_eq!(
        wrong(Recorded::new(copied("int"), &values).measured(&[40, 20, 30, 10], |it| permuted(&values, it))),
        [0, 3]
    );
}

#[test]
fn one_wrong_record_is_one_difference() {
    let values = [10, 20, 30, 40, 50];
    let recorded = Recorded::new(appended("int"), &values);
    let found = difference(recorded.measured(&[50, 40, 99, 30, 20], |variation| permuted(&values, variation)));
    assert_eq!((found.count, found.first_index), (1, 2));
    assert_eq!((found.expected, found.actual), (Number::Integer(10), Number::Integer(99)));
    assert_eq!(difference(recorded.measured(&[50, 40, 40, 30, 20], |it| permuted(&values, it))).count, 1);
}

#[test]
fn buckets_are_kept_apart() {
    let recorded = Recorded::new(appended("int"), &[1, 2, 3, 11, 12, 13]);
    let rerun = |variation| [permuted(&[1, 2, 3], variation), permuted(&[11, 12, 13], variation)].concat();
    assert_excused(recorded.measured(&[3, 1, 2, 12, 13, 11], rerun));
    assert_eq!(wrong(recorded.measured(&[1, 2, 13, 11, 12, 3], rerun)), [2, 5]);
}

#[test]
fn records_move_whole() {
    let records = [(1, 0.5f32), (2, 1.5), (3, 2.5)];
    let (recorded, rerun) = (Recorded::new(appended("record"), &records), |variation| permuted(&records, variation));
    assert_excused(recorded.measured(&[(3, 2.5), (1, 0.5), (2, 1.5)], rerun));
    assert_eq!(difference(recorded.measured(&[(3, 2.5), (1, 1.5), (2, 0.5)], rerun)).count, 2);
}

#[test]
fn neighbours_that_one_counter_places_move_whole() {
    let buffer_type = output("int", "int at = atomic_inc(count); out[2 * at] = i; out[2 * at + 1] = in[i];");
    let records = [(1, 10), (2, 20), (3, 30), (4, 40)];
    let (recorded, rerun) = (Recorded::new(buffer_type, &records), |variation| permuted(&records, variation));
    assert_excused(recorded.measured(&[(4, 40), (1, 10), (3, 30), (2, 20)], rerun));
    assert_eq!(difference(recorded.measured(&[(1, 20), (2, 10), (3, 30), (4, 40)], rerun)).count, 2);
}

#[test]
fn a_spread_moves_with_its_record() {
    let records = |variation| [(1, 1.0 + 0.01 * noise(variation)), (2, 1.0f32), (3, 1.0)];
    let buffer_type = output("record", "record r = {i, in[i].value * 0.3f + 1}; out[atomic_inc(count)] = r;");
    let recorded = Recorded::new(buffer_type, &records(Variation::default()));
    let rerun = |variation| permuted(&records(variation), variation);
    assert!(assert_excused(recorded.measured(&[(3, 1.0), (2, 1.0), (1, 1.01)], rerun)).rounding);
    assert_eq!(wrong(recorded.measured(&[(3, 1.01), (2, 1.0), (1, 1.0)], rerun)), [1]);
}

#[test]
fn a_list_of_keys_stays_paired_with_its_list_of_values() {
    let types = kernel(
        "kernel void k(global int *keys, global int *values, global int *count) {
            int at = atomic_inc(count); keys[at] = get_global_id(0); values[at] = get_global_id(0) * 10;
        }",
    );
    let lists = [[1, 2, 3, 4], [10, 20, 30, 40]];
    let recorded = [0, 1].map(|at| Recorded::new(BufferType::argument(Some(&types), at, None), &lists[at]));
    let count_wrong = |actual: [[i32; 4]; 2]| -> u64 {
        let actual = actual.map(|list| bytes(&list));
        let pairs = [0, 1].map(|at| recorded[at].pair(&actual[at]));
        let mut reruns =
            |it| Ok(Rerun { arrays: lists.map(|list| bytes(&permuted(&list, it))).into(), basis: Basis::Operations });
        let allowances = measure(Measured::Pairs(&pairs), &mut reruns).unwrap();
        let count = |comparison| if let Comparison::Differs(found) = comparison { found.count } else { 0 };
        pairs.iter().zip(&allowances).map(|(pair, allowance)| count(compare(*pair, allowance))).sum()
    };
    assert_eq!(count_wrong([[3, 1, 4, 2], [30, 10, 40, 20]]), 0);
    assert_eq!(count_wrong([[3, 1, 4, 2], [10, 30, 40, 20]]), 2);
}

#[test]
fn sets_can_be_measured_before_the_run_that_they_are_for() {
    let recorded = Recorded::new(appended("int"), &[1, 2, 3, 7]);
    let mut reruns =
        |it| Ok(Rerun { arrays: vec![bytes(&[permuted(&[1, 2, 3], it), vec![7]].concat())], basis: Basis::Operations });
    let allowance = measure(Measured::Arrays(std::slice::from_ref(&recorded.array)), &mut reruns).unwrap().remove(0);
    let (width, starts) = allowance.sets[0].elements();
    assert_eq!((allowance.sets.len(), width, starts.collect()), (1, 1, vec![0, 4, 8]));
    assert_excused(recorded.allowing(&[2, 3, 1, 7], &allowance));
    assert_eq!(wrong(recorded.allowing(&[7, 2, 3, 1], &allowance)), [0, 3]);
}

#[test]
fn a_fault_in_any_one_rerun_excuses_nothing() {
    let values = [10, 20, 30, 40, 50];
    let (recorded, faulty) = (Recorded::new(appended("int"), &values), [10, 20, 99, 40, 50]);
    for wrong_run in 1..60 {
        let mut runs = 0;
        let rerun = |variation| {
            runs += 1;
            permuted(if runs == wrong_run { &faulty } else { &values }, variation)
        };
        assert!(matches!(recorded.measured(&faulty, rerun), Comparison::Differs(_)), "{wrong_run}");
    }
}

#[test]
fn an_integer_that_the_order_changes_passes_within_its_spread_and_says_so() {
    let recorded = Recorded::new(output("int", "out[i] = 1000 + atomic_inc(count);"), &[1000]);
    let rerun = |variation: Variation| vec![1000 + variation.seeds().order as i32 % 8];
    let excuse = assert_excused(recorded.measured(&[1005], rerun));
    assert!(!excuse.rounding && excuse.inferred[0].starts_with("1 of its integers differs by up to 5,"), "{excuse:?}");
    assert_eq!(wrong(recorded.measured(&[1050], rerun)), [0]);
}
