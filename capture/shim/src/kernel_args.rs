//! Keeps the arguments of each kernel, as far as they may be memory.
//!
//! Whether one is memory shows only at the launch, since arguments are not retained. Most are one word, and setting
//! such an argument takes no lock. OpenCL forbids two threads to use one kernel at once, so loads and stores are enough.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

/// How many of a kernel's first arguments can be set without a lock.
const UNLOCKED: usize = u32::BITS as usize;

/// A kernel argument that may be memory.
#[derive(Clone, Debug, PartialEq)]
pub enum KernelArg {
    /// A handle, a pointer or a number.
    Word(u64),
    /// An SVM or USM pointer, or those in a structure.
    Pointers(Vec<u64>),
}

/// The first arguments of whichever kernel has one address. It is never freed, so any thread may refer to it.
#[derive(Default)]
struct FirstWords {
    kernel: u64,
    words: [AtomicU64; UNLOCKED],
    /// A bit for each argument that is not a word, and so lies in [`KernelArgs::others`].
    elsewhere: AtomicU32,
}

/// Where the words of a kernel may be found. Kernels that share a place only lose some speed.
fn place_of(kernel: u64) -> &'static AtomicPtr<FirstWords> {
    static PLACES: [AtomicPtr<FirstWords>; 4093] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
    &PLACES[kernel as usize % PLACES.len()]
}

/// Sets an argument to a word, if that needs no lock. Says whether it did; if not, [`KernelArgs::set`] must.
#[inline(always)]
pub fn try_set_word(kernel: u64, index: u32, word: u64) -> bool {
    // SAFETY: a place is null, or holds a leaked box.
    let first = unsafe { place_of(kernel).load(Acquire).as_ref() }.filter(|first| first.kernel == kernel);
    let Some(first) = first.filter(|_| (index as usize) < UNLOCKED) else { return false };
    first.words[index as usize].store(word, Relaxed);
    first.elsewhere.load(Relaxed) & 1 << index == 0
}

/// The arguments of the kernel at one address.
#[derive(Default)]
pub struct KernelArgs {
    first: Option<&'static FirstWords>,
    others: BTreeMap<u32, KernelArg>,
}

impl KernelArgs {
    pub fn set(&mut self, kernel: u64, index: u32, arg: KernelArg) {
        let first = *self.first.get_or_insert_with(|| Box::leak(Box::new(FirstWords { kernel, ..Default::default() })));
        place_of(kernel).store(std::ptr::from_ref(first).cast_mut(), Release);
        match (first.words.get(index as usize), arg) {
            (Some(place), KernelArg::Word(word)) => {
                place.store(word, Relaxed);
                first.elsewhere.fetch_and(!(1 << index), Relaxed);
                self.others.remove(&index);
            }
            (Some(place), pointers) => {
                place.store(0, Relaxed);
                first.elsewhere.fetch_or(1 << index, Relaxed);
                self.others.insert(index, pointers);
            }
            (None, arg) => _ = self.others.insert(index, arg),
        }
    }

    /// Each argument that is not zero, with its index.
    pub fn iter(&self) -> impl Iterator<Item = (u32, KernelArg)> {
        let words = (0..).zip(self.first.map_or(&[][..], |first| &first.words));
        let words = words.map(|(index, word)| (index, word.load(Relaxed))).filter(|(_, word)| *word != 0);
        let others = self.others.iter().map(|(index, arg)| (*index, arg.clone()));
        words.map(|(index, word)| (index, KernelArg::Word(word))).chain(others)
    }

    /// The address now belongs to a new kernel, which has no arguments.
    pub fn clear(&mut self) {
        self.others.clear();
        if let Some(first) = self.first {
            first.words.iter().for_each(|word| word.store(0, Relaxed));
            first.elsewhere.store(0, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::KernelArg::{Pointers, Word};
    use super::*;

    #[test]
    fn the_last_value_of_an_argument_holds_however_it_was_set() {
        let (kernel, mut args) = (0x1000, KernelArgs::default());
        assert!(!try_set_word(kernel, 0, 1));
        args.set(kernel, 0, Word(1));
        assert!(try_set_word(kernel, 0, 2) && try_set_word(kernel, 1, 3));
        args.set(kernel, 1, Pointers(vec![4]));
        args.set(kernel, 40, Word(5));
        assert_eq!(args.iter().collect::<Vec<_>>(), [(0, Word(2)), (1, Pointers(vec![4])), (40, Word(5))]);

        assert!(!try_set_word(kernel, 1, 6) && !try_set_word(kernel, 40, 0));
        args.set(kernel, 1, Word(6));
        assert_eq!(args.iter().collect::<Vec<_>>(), [(0, Word(2)), (1, Word(6)), (40, Word(5))]);
        args.clear();
        assert_eq!(args.iter().count(), 0);
    }

    #[test]
    fn kernels_that_share_a_place_keep_their_own_arguments() {
        let ([one, other], [mut of_one, mut of_other]) = ([7, 7 + 4093], [(); 2].map(|()| KernelArgs::default()));
        of_one.set(one, 0, Word(1));
        of_other.set(other, 0, Word(2));
        assert!(!try_set_word(one, 0, 3) && try_set_word(other, 0, 4));
        assert_eq!([of_one.iter().next(), of_other.iter().next()], [Some((0, Word(1))), Some((0, Word(4)))]);
    }
}
