//! The fingerprint of a block, as the host computes it.
//!
//! It is NH, the universal hash inside UMAC, four times over with the key shifted along. For any two different blocks,
//! chosen without knowing the key, the fingerprints are equal with a probability of at most 2^-128.

use crate::BLOCK;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

const LANES: usize = 4;

/// The words by which each lane's key follows the one before.
const SHIFT: usize = 4;

const WORDS: usize = BLOCK / 4;

#[derive(Clone, Copy, Debug, Eq)]
#[repr(transparent)]
pub struct Fingerprint(pub [u64; LANES]);

impl PartialEq for Fingerprint {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).fold(0, |bits, (ours, theirs)| bits | (ours ^ theirs)) == 0
    }
}

impl Hash for Fingerprint {
    /// One lane is already as good as random.
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.0[0]);
    }
}

pub struct HashKey(Box<[u32; WORDS + SHIFT * (LANES - 1)]>);

impl HashKey {
    pub fn random() -> Self {
        let secret = RandomState::new();
        Self(Box::new(std::array::from_fn(|at| secret.hash_one(at) as u32)))
    }

    pub fn words(&self) -> &[u32] {
        &self.0[..]
    }

    pub fn fingerprint(&self, block: &[u8; BLOCK]) -> Fingerprint {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { self.fingerprint_with_avx2(block) };
        }
        self.portable_fingerprint(block)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn fingerprint_with_avx2(&self, block: &[u8; BLOCK]) -> Fingerprint {
        use std::arch::x86_64::*;
        use std::mem::transmute;
        let keys: [&[[u32; 8]]; LANES] = std::array::from_fn(|lane| self.0[lane * SHIFT..][..WORDS].as_chunks().0);
        let mut sums = [_mm256_setzero_si256(); LANES];
        for (at, bytes) in block.as_chunks::<32>().0.iter().enumerate() {
            for (sum, key) in sums.iter_mut().zip(keys) {
                // SAFETY: any 32 bytes are a vector.
                let (words, key) =
                    unsafe { (transmute::<[u8; 32], __m256i>(*bytes), transmute::<[u32; 8], __m256i>(key[at])) };
                let pairs = _mm256_add_epi32(words, key);
                *sum = _mm256_add_epi64(*sum, _mm256_mul_epu32(pairs, _mm256_srli_epi64::<32>(pairs)));
            }
        }
        // SAFETY: a vector is any four words.
        let parts = unsafe { transmute::<[__m256i; LANES], [[u64; 4]; LANES]>(sums) };
        Fingerprint(parts.map(|lane| lane.into_iter().fold(0, u64::wrapping_add)))
    }

    fn portable_fingerprint(&self, block: &[u8; BLOCK]) -> Fingerprint {
        Fingerprint(std::array::from_fn(|lane| {
            let pairs = block.as_chunks().0.iter().zip(self.0[lane * SHIFT..].as_chunks().0);
            pairs.fold(0, |sum: u64, (pair, [low, high])| {
                let pair = u64::from_le_bytes(*pair);
                let (low, high) = ((pair as u32).wrapping_add(*low), ((pair >> 32) as u32).wrapping_add(*high));
                sum.wrapping_add(u64::from(low) * u64::from(high))
            })
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asserts that an edit changes every lane, on a random block and on a very regular one.
    fn changes_every_lane(key: &HashKey, edit: impl Fn(&mut [u32])) {
        let of = |words: &[u32]| {
            let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            key.fingerprint(bytes[..].try_into().unwrap()).0
        };
        for mut words in [(0..WORDS as u32).collect::<Vec<_>>(), seeded(2).0[..WORDS].to_vec()] {
            let before = of(&words);
            edit(&mut words);
            assert!(before.iter().zip(of(&words)).all(|(before, after)| *before != after));
        }
    }

    fn seeded(seed: u64) -> HashKey {
        let hasher = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default();
        HashKey(Box::new(std::array::from_fn(|at| hasher.hash_one((seed, at)) as u32)))
    }

    const PLACES: [(usize, usize); 7] = [(0, 1), (0, 2), (1, 3), (0, 4), (5, 261), (64, 4160), (0, WORDS - 1)];

    #[test]
    fn swapped_words_and_runs_show() {
        let key = seeded(1);
        for (a, b) in PLACES {
            changes_every_lane(&key, |words| words.swap(a, b));
        }
        for run in [2, 4, 256, WORDS / 2] {
            changes_every_lane(&key, |words| words[..2 * run].rotate_left(run));
        }
    }

    #[test]
    fn changes_that_cancel_in_a_sum_or_an_xor_show() {
        let key = seeded(1);
        for ((a, b), change) in PLACES.into_iter().flat_map(|place| [1, 1 << 16, 1 << 31].map(|it| (place, it))) {
            changes_every_lane(&key, |words| {
                (words[a], words[b]) = (words[a].wrapping_add(change), words[b].wrapping_sub(change));
            });
            changes_every_lane(&key, |words| (words[a], words[b]) = (words[a] ^ change, words[b] ^ change));
        }
    }

    #[test]
    fn every_processor_gives_the_same_fingerprint() {
        let (key, words) = (seeded(1), seeded(2));
        for block in [std::array::from_fn(|at| words.0[at / 4].to_le_bytes()[at % 4]), [0xFF; BLOCK]] {
            assert_eq!(key.fingerprint(&block), key.portable_fingerprint(&block));
        }
    }

    #[test]
    fn each_key_is_new() {
        assert_ne!(HashKey::random().fingerprint(&[0; BLOCK]), HashKey::random().fingerprint(&[0; BLOCK]));
    }
}
