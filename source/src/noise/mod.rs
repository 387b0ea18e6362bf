//! Rewrites a kernel so that it takes, by a seed, each of the liberties that OpenCL gives a device.
//!
//! With the seed 0 it computes what the original does. With another, each inexact floating-point operation is off by
//! up to what the specification allows it, and work-items take each other's ids. docs/comparison.md lists the liberties.

mod accuracy;
mod calls;
mod functions;
mod operators;
mod uses;

use crate::limits::TEXT;
use crate::options::Options;
use crate::program::Program;
use crate::rewrite::{RewriteError, Rewriter, Rewritten, SETTINGS};
use functions::Functions;
use uses::Uses;

/// What the source alone does not tell of the liberties that apply to a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Noise {
    /// Whether to vary subnormal numbers and the signs of zeros too, which takes far more code.
    pub near_zero: bool,
    /// One of the devices flushes subnormal `float`s to zero.
    pub flushes: bool,
    /// Only one of the devices has `double`, so they disagree on the type of `0.1`. The source must have been read with
    /// `-cl-single-precision-constant`.
    pub mixed_constants: bool,
    /// The device runs its work-groups at the same time, so their order follows their speed rather than their ids.
    pub concurrent: bool,
    /// What is passed for each parameter that takes an image or a sampler.
    pub images: Vec<(usize, Sampling)>,
    /// The work-group size to build it for, if it must be told.
    pub group_size: Option<[u64; 3]>,
}

/// What matters of a sampler, or of an image's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sampling {
    /// The sampler has `CLK_FILTER_LINEAR`.
    pub linear: bool,
    /// The sampler has `CLK_NORMALIZED_COORDS_TRUE`.
    pub normalised: bool,
    /// The largest integer that the image's coarsest channel holds, if its channels are normalised.
    pub levels: Option<u32>,
    /// Its channels are sRGB.
    pub srgb: bool,
    /// Its channels are `half`.
    pub half: bool,
}

/// A kernel with noise. Its last parameter takes [`Seeds::argument`].
#[derive(Clone, Debug)]
pub struct NoisyKernel {
    /// Its program.
    pub program: Rewritten,
    /// How many operations have noise. With none, its floating-point results are the same on every correct device.
    pub operations: usize,
    /// Whether [`Seeds::order`] has an effect.
    pub permutes: bool,
}

/// What one run of a [`NoisyKernel`] varies. A seed of 0 varies nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seeds {
    /// Chooses the errors. An odd one gives each call of a function one error throughout, as a biased library would.
    /// 2 rounds every product up, and 4 down.
    pub rounding: u32,
    /// Chooses the order of work-groups and work-items, if the kernel calls atomic functions. 1 reverses it.
    pub order: u32,
}

impl Seeds {
    /// The `uint4` that noise.cl and order.cl take.
    pub fn argument(self) -> [u32; 4] {
        let Self { rounding, order } = self;
        // A prime that exceeds a count has no factor in common with it, so multiplying by it permutes the indexes.
        let is_prime = |n: &u32| (3..1 << 16).step_by(2).all(|divisor| !n.is_multiple_of(divisor));
        let prime = || (mix(order) >> 2 | 1 << 31 | 1..).step_by(2).find(is_prime).unwrap_or(1);
        [
            if rounding == 0 { 0 } else { mix(!rounding) | 1 },
            match rounding {
                2 | 4 => !(rounding / 2),
                _ if rounding % 2 == 1 => 0,
                _ => u32::MAX,
            },
            if order > 1 { prime() } else { order },
            mix(order.wrapping_add(1 << 31)),
        ]
    }
}

/// Scatters consecutive numbers.
fn mix(number: u32) -> u32 {
    let scattered = (0..3).fold(u64::from(number) + 1, |it, _| (it ^ it >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    (scattered >> 32) as u32
}

/// What a program's options allow.
#[derive(Clone, Copy)]
struct Relaxed {
    /// Sums may be reordered, and functions follow the specification's table for relaxed math.
    unsafe_math: bool,
    /// `-cl-fast-relaxed-math`.
    fast: bool,
    /// A product may be truncated before it is added.
    mad: bool,
    signed_zeros: bool,
    denorms: bool,
    /// The opposite of a liberty: `/` and `sqrt` are correctly rounded.
    exact_division: bool,
}

impl Relaxed {
    fn new(options: &Options) -> Self {
        let fast = options.has("-cl-fast-relaxed-math");
        let unsafe_math = fast || options.has("-cl-unsafe-math-optimizations");
        Self {
            unsafe_math,
            fast,
            mad: unsafe_math || options.has("-cl-mad-enable"),
            signed_zeros: unsafe_math || options.has("-cl-no-signed-zeros") || options.has("-cl-no-signed-zeroes"),
            denorms: unsafe_math || options.has("-cl-denorms-are-zero"),
            exact_division: !unsafe_math && options.has("-cl-fp32-correctly-rounded-divide-sqrt"),
        }
    }
}

/// The walk over a kernel's functions that puts the noise in.
struct Instrumenter<'a> {
    rewriter: Rewriter<'a>,
    program: &'a Program,
    noise: &'a Noise,
    relaxed: Relaxed,
    uses: Uses,
    functions: Functions,
    /// Whether work-items take each other's ids, and whether they do so only within their work-group.
    permutes: Option<bool>,
    /// Whether `FP_CONTRACT` is on, in the block in hand.
    contracts: bool,
    /// How many of the program's pragmas have been passed.
    pragmas: usize,
    operations: usize,
}

impl Program {
    /// `kernel` with noise, for a program that was built with `options`.
    pub fn with_noise(&self, kernel: &[u8], options: &Options, noise: &Noise) -> Result<NoisyKernel, RewriteError> {
        let rewriter = Rewriter::new(self, kernel, "uint4")?;
        let function = self.function(kernel).ok_or(RewriteError::NoKernel)?;
        let mut instrumenter = Instrumenter {
            uses: Uses::find(self, function, &rewriter.functions, &noise.images),
            rewriter,
            program: self,
            noise,
            relaxed: Relaxed::new(options),
            functions: Functions::default(),
            permutes: self.behaviour(kernel).filter(|it| it.atomics).map(|it| it.depends_on_group_size),
            contracts: true,
            pragmas: 0,
            operations: 0,
        };
        for item in &self.unit.items {
            instrumenter.pass_pragmas(item.tokens.start);
            let is_needed = |it: &&_| instrumenter.rewriter.functions.iter().any(|other| std::ptr::eq(*other, *it));
            if let Some(function) = self.unit.function_of(item).filter(is_needed) {
                instrumenter.statement(&function.body)?;
            }
            let outside = instrumenter.contracts;
            instrumenter.pass_pragmas(item.tokens.end - 1);
            instrumenter.contracts = outside;
        }
        let Instrumenter { mut rewriter, mut functions, operations, permutes, .. } = instrumenter;
        if noise.concurrent && permutes.is_some() {
            functions.delay();
            rewriter.edits.replace(function.body.tokens.start, format!("{{ if (clreplay_delay({SETTINGS})) return;"));
        }
        if let Some([x, y, z]) = noise.group_size {
            let name = function.declarator.position;
            rewriter.edits.wrap(name..name + 1, format!("__attribute__((reqd_work_group_size({x}, {y}, {z}))) "), "");
        }
        Ok(NoisyKernel {
            program: rewriter.finish(&functions.text(operations), options)?,
            operations,
            permutes: permutes.is_some(),
        })
    }
}

impl Instrumenter<'_> {
    /// Takes note of the pragmas that come before this token.
    fn pass_pragmas(&mut self, token: usize) {
        while let Some(pragma) = self.program.pragmas.get(self.pragmas).filter(|pragma| pragma.before <= token) {
            self.pragmas += 1;
            if let [_, b"FP_CONTRACT", state] = pragma.text.split(|byte| *byte == b' ').collect::<Vec<_>>()[..] {
                self.contracts = state != b"OFF";
            }
        }
    }

    /// The start of a call of an added function, up to its first operand. Each call gets errors of its own.
    fn opening(&mut self, function: &str) -> Result<String, RewriteError> {
        self.operations += 1;
        if self.rewriter.edits.size > TEXT {
            return Err(RewriteError::TooLarge);
        }
        Ok(format!("{function}({SETTINGS}, {:#x}u, ", mix(self.operations as u32) | 1))
    }
}
