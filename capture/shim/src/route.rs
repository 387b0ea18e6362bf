//! Gives the app a function pointer of the shim's for each one of a loader's or a driver's.
//!
//! Every OpenCL parameter is an integer or a pointer, and the caller removes what it pushed. So one signature of
//! sixteen words serves for all functions, known or not: the words that a function lacks are arbitrary and unused.

use crate::driver::{Driver, Entry, Words};
use crate::hook;
use clreplay_format::Function;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// What stands behind one of the shim's function pointers.
pub struct Route {
    pub callee: Callee,
    /// The real function.
    pub target: Entry,
    /// Where the shim's own calls go.
    pub driver: &'static Driver,
}

/// What a function is.
pub enum Callee {
    Known(&'static Function),
    /// A command-buffer function from before it had `properties`.
    WithoutProperties(&'static Function),
    /// An extension function of this name, which the table lacks.
    Unknown(String),
}

const CAPACITY: usize = 1024;
static ROUTES: [OnceLock<Route>; CAPACITY] = [const { OnceLock::new() }; CAPACITY];
static USED: AtomicUsize = AtomicUsize::new(0);

/// Defines a C function that passes its words to an expression.
macro_rules! entry_point {
    ($(#[$attribute:meta])* $name:ident $(<$index:ident>)? |$words:ident| $body:expr) => {
        $(#[$attribute])*
        unsafe extern "C-unwind" fn $name $(<const $index: usize>)? (
            a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64,
            i: u64, j: u64, k: u64, l: u64, m: u64, n: u64, o: u64, p: u64,
        ) -> u64 {
            let $words = &[a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p];
            $body
        }
    };
}
pub(crate) use entry_point;

entry_point!(stub<INDEX> |words| follow(INDEX, words));

#[inline(never)]
fn follow(index: usize, words: &Words) -> u64 {
    hook::run(ROUTES[index].wait(), words)
}

macro_rules! stubs {
    ($($high:literal)*) => { [$(stubs!(@row $high: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
        16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)),*] };
    (@row $high:literal: $($low:literal)*) => { [$(stub::<{ $high * 32 + $low }>),*] };
}

static STUBS: [[Entry; 32]; CAPACITY / 32] =
    stubs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

impl Callee {
    fn name(&self) -> &str {
        match self {
            Self::Known(function) | Self::WithoutProperties(function) => function.name,
            Self::Unknown(name) => name,
        }
    }
}

impl Route {
    /// A function pointer that takes this route; the same one each time.
    pub fn into_entry(self) -> Entry {
        let same =
            |route: &Route| route.target as usize == self.target as usize && route.callee.name() == self.callee.name();
        let known = ROUTES.iter().take(USED.load(SeqCst)).position(|route| route.get().is_some_and(same));
        let index = known.unwrap_or_else(|| USED.fetch_add(1, SeqCst));
        let Some(slot) = ROUTES.get(index) else {
            crate::link::report_loss();
            return self.target;
        };
        slot.get_or_init(|| self);
        STUBS[index / 32][index % 32]
    }
}
