//! Random arrays, types, offsets and texts give sound results, without a panic.

mod memory;

use clreplay_compare::{
    Allowance, Array, Basis, BufferType, Comparison, Measured, Rerun, Tolerance, Unmeasured, Variation,
};
use clreplay_compare::{compare, compare_printed, measure};
use clreplay_format::ImageShape;
use clreplay_source::Seeds;
use fastrand::Rng;
use memory::*;
use opencl_sys as cl;

fn buffer_types() -> Vec<BufferType> {
    let elements = "char ushort int long ulong half float double float3 half4 uchar16 item record void".split(' ');
    let bodies = [
        "out[i] = in[i] * 0.3f + 1;",
        "out[atomic_inc(count)] = in[i];",
        "int at = atomic_inc(count); out[2 * at] = in[i] * 0.3f; out[2 * at + 1] = in[0];",
        "out[i] = (ulong)in;",
    ];
    let images = (cl::CL_SNORM_INT8..=cl::CL_UNORM_INT_101010_2)
        .map(|channel_type| BufferType::image(&ImageShape { channel_type, ..Default::default() }));
    elements.flat_map(|element| bodies.map(|body| output(element, body))).chain(images).collect()
}

fn tolerance(random: &mut Rng) -> Tolerance {
    let mut bound = || random.choice([None, None, None, Some(0.0), Some(0.5), Some(f64::MAX)]).unwrap();
    let (rtol, atol, ulp) = (bound(), bound(), bound().map(|it| it as u64));
    if random.bool() { DEFAULT } else { Tolerance { exact: random.u8(..4) == 0, rtol, atol, ulp } }
}

/// It is often one of those that make zeros, NaNs, infinities and extreme integers.
fn byte(random: &mut Rng) -> u8 {
    let any = random.u8(..);
    random.choice([0, 0, 0, 0xFF, 0xFF, 0x7F, 0x80, 0x7C, 0xF0, any]).unwrap()
}

fn changed(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if random.bool() {
        let (by, start) = (4 << random.usize(..3), random.usize(..=bytes.len()) / 8 * 8);
        let tail = &mut bytes[start..];
        tail.rotate_left(by.min(tail.len()));
    }
    bytes.into_iter().map(|old| if random.u8(..24) == 0 { byte(random) } else { old }).collect()
}

/// The array with the type that the user's tolerance gives it.
fn typed(recorded: &Recorded) -> Array {
    recorded.array.under(&recorded.tolerance)
}

#[test]
fn random_arrays() {
    let buffer_types = buffer_types();
    for seed in 0..500 {
        let random = &mut Rng::with_seed(seed);
        let recorded = [(); 2].map(|()| {
            let buffer_type =
                random.choice(&buffer_types).unwrap().clone().starting_at(random.choice([0, 0, 3, 16]).unwrap());
            let mut recorded =
                Recorded::new(buffer_type, &Vec::from_iter((0..random.usize(..80)).map(|_| byte(random))));
            recorded.array.offset = random.choice([0, 0, 0, 1, 6, 64, 1 << 40, u64::MAX - 40]).unwrap();
            recorded.under(tolerance(random))
        });
        let actual = recorded.each_ref().map(|it| changed(&it.bytes, random));
        let (pairs, arrays) = ([0, 1].map(|at| recorded[at].pair(&actual[at])), recorded.each_ref().map(typed));
        let mut reruns = |variation: Variation| {
            let Seeds { rounding, order } = variation.seeds();
            let random = &mut Rng::with_seed(seed << 32 | u64::from(rounding << 16 | order));
            Ok(Rerun {
                arrays: recorded.iter().map(|it| changed(&it.bytes, random)).collect(),
                basis: Basis::Operations,
            })
        };
        let measured = if seed % 2 == 0 { Measured::Pairs(&pairs) } else { Measured::Arrays(&arrays) };
        for ((pair, array), measured) in pairs.into_iter().zip(&arrays).zip(measure(measured, &mut reruns).unwrap()) {
            let estimated = Allowance::estimated(array, pair.expected, "there is no device");
            let with_overrides = estimated.clone().with_overrides(pair.array, pair.expected, pair.tolerance);
            for allowance in [measured, estimated, with_overrides] {
                assert!(allowance.largest(pair.array) >= 0.0, "seed {seed}");
                if let Comparison::Differs(found) = compare(pair, &allowance) {
                    assert!(pair.expected != pair.actual && !found.samples.is_empty(), "seed {seed}");
                    assert!((1..=pair.array.len as u64).contains(&found.count), "seed {seed}: {found:?}");
                }
            }
        }
    }
}

#[test]
fn random_texts() {
    let pieces = "\n \n 0 7 . - + e e+ E-9 e+999999999 p+ 0x f nan inf 1.5 99999999999999999 é \0 , x".split(' ');
    let pieces: Vec<_> = pieces.chain([" "]).collect();
    for seed in 0..3000 {
        let random = &mut Rng::with_seed(seed);
        let mut words: Vec<_> = (0..random.usize(..12)).map(|_| *random.choice(&pieces).unwrap()).collect();
        let expected = words.concat();
        words.iter_mut().filter(|_| random.u8(..6) == 0).for_each(|word| *word = "3");
        let (actual, tolerance) = (words.concat(), tolerance(random));
        let mut reruns = |variation| match noise(variation) {
            0.0 => Ok(Rerun { arrays: vec![expected.clone().into()], basis: Basis::Operations }),
            1.0 => Ok(Rerun { arrays: vec![actual.clone().into()], basis: Basis::Operations }),
            _ => Err(Unmeasured::NoNoise),
        };
        let mut against =
            |text: &str| compare_printed([&expected, text].map(str::as_bytes), None, &tolerance, Ok(&mut reruns));
        assert_eq!(against(&expected), Comparison::Equal, "{expected:?}");
        if let Comparison::Differs(found) = against(&actual) {
            assert!(found.is_printed() && found.count > 0, "{expected:?} and {actual:?}: {found:?}");
        }
    }
}
