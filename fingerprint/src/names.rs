//! Remembers what fingerprints stand for, in bounded memory.

use crate::key::Fingerprint;
use rustc_hash::FxHashMap;

/// The entries of a generation: 14 GiB of blocks, and as many as fill a table without doubling it.
const GENERATION: usize = 7 << 16;

/// What was not asked for in two generations is forgotten, and costs one more read if it comes back.
pub struct Names<T> {
    young: FxHashMap<Fingerprint, T>,
    old: FxHashMap<Fingerprint, T>,
}

impl<T: Copy> Names<T> {
    pub fn new() -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default() }
    }

    pub fn get(&mut self, print: &Fingerprint) -> Option<T> {
        if let Some(name) = self.young.get(print) {
            return Some(*name);
        }
        self.old.get(print).copied().inspect(|name| self.insert(*print, *name))
    }

    pub fn insert(&mut self, print: Fingerprint, name: T) {
        if self.young.len() == GENERATION {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(print, name);
    }
}

#[test]
fn only_what_is_in_use_outlives_two_generations() {
    let (mut names, print) = (Names::new(), |number: usize| Fingerprint([number as u64; 4]));
    for number in 0..=2 * GENERATION {
        names.insert(print(number), number);
        assert_eq!(names.get(&print(0)), Some(0));
    }
    assert_eq!(names.get(&print(1)), None);
}
